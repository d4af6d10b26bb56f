"""The two learners on GIST of 510 Caltech images, without the extra fits for a threshold.

LinearSVC gets the same objective and liblinear's loose tolerance of 0.1. LMNN has `alpha=0`, which
is metric-learn's loss. metric-learn gets a first step 1,000 times its default, and stops after 100
of its 1,000 iterations. The run fails unless our objective is at most the peer's, within 0.1%.
"""

import numpy as np
from sklearn.decomposition import PCA

import sklearn_semvis as sv
from sklearn_semvis.distances._lmnn import lmnn_loss, target_neighbors
from tests import real_data

from ._learners import gist, linear_svc_objective, metric_learn_lmnn
from ._timing import race, seconds, speed_row


def max_margin(X, y):
    model = sv.MaxMarginDistance(positive=False, cv=None).fit(X, y)
    peer = []
    times = race(
        lambda: model.fit(X, y), lambda: peer.append(linear_svc_objective(X, y, model.C)), repeats=2
    )
    assert model.objective_ <= 1.001 * peer[0], (model.objective_, peer)
    work = f"Max-margin on {len(X)} x {X.shape[1]}, objective {model.objective_:.4f}"
    return speed_row(work, f"Pair matrix and `LinearSVC`, {peer[0]:.4f}", *times)


def lmnn(X, y):
    model = sv.LMNN(alpha=0, cv=None).fit(X, y)
    ours = min(seconds(lambda: model.fit(X, y)) for _ in range(3))
    components, peer = metric_learn_lmnn(X, y, init="identity", learn_rate=1e-4, max_iter=100)
    targets = target_neighbors(X, y, 3)
    our_loss, peer_loss = (lmnn_loss(L, X, y, targets)[0] for L in (model.components_, components))
    assert our_loss <= peer_loss, (our_loss, peer_loss)
    work = f"LMNN on {len(X)} x {X.shape[1]}, loss {our_loss:,.0f}"
    return speed_row(work, f"metric-learn, {peer_loss:,.0f}", ours, peer)


def run():
    X, y = gist(real_data.caltech(), 51, 10)
    yield max_margin(X, y)
    yield max_margin(X[:60], y[:60])
    reduced = PCA(100, svd_solver="full").fit_transform(X.astype(np.float64))
    yield lmnn(reduced, y)
    yield lmnn(reduced[:60, :10], y[:60])
