"""Large-margin nearest neighbour (Weinberger and Saul, 2009), as in the paper's section 5.2."""

import warnings
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from sklearn.base import ClassNamePrefixFeaturesOutMixin, clone
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning

from .._utils import Seed, as_generator, check_number, kernel, one_blas_thread, row_blocks
from ..metrics import all_pairs, pair_auc
from ..model_selection import ClassLabels, Labels, disjoint_folds
from ..neighbors import neighbor_graph
from ._learned import LearnedDistance
from ._plain import run, step

MAX_DIRECTIONS = 2048  # L-BFGS keeps some 25 square matrices of this size: 0.8 GB.
_MIN_DIRECTIONS = 100  # The paper's.
_ALPHAS = (0.3, 0.03, 0.003)
_AUC_MARGIN = 0.005  # What a smaller alpha must gain, so that noise does not choose it.
_ENOUGH_IMAGES = 500  # For one fold to choose alpha, and to be scored.
Matrix = NDArray[np.float64]
_BLOCK_ROWS = 128
_SAME_CLASS_DISTANCE = 1e30  # At this distance, a row of the same class is never an impostor.
_THREADED_JOB = 4e9  # BLAS threads help only if the Gram matrix needs this many multiplications.
_PATIENCE = 5  # The stopping rule averages the decrease over this many iterations.
_RESTART_ANISOTROPY = 2.5  # Features with a higher anisotropy also get a whitened initialisation.
_RESTART_ITERATIONS = 20  # That second run is stopped if it is not ahead after so many iterations.
_MAX_FLOAT64_SAMPLES = 1500  # More samples are multiplied in float32, which halves the time.


class LMNN(ClassNamePrefixFeaturesOutMixin, LearnedDistance):
    """A linear map that pulls each image's nearest classmates in and pushes other classes out.

    This is Weinberger and Saul's loss, minimised by L-BFGS. ``transform`` applies the map, after
    which the distance is Euclidean.

    Parameters
    ----------
    n_neighbors : int, default=3
        The number of classmates that each image pulls in. A smaller class uses all that it has.
    n_components : int or None, default=None
        The width of the output. The features are first reduced by PCA to this many, and the paper
        uses 100. For fewer, the map is learned on 100, and its leading directions are kept.
        ``None`` keeps all features. At most 2,048 directions can be learned.
    alpha : float or "auto", default="auto"
        How strongly the map is held to a multiple of the identity. 0 gives the original loss, which
        overfits a few hundred images. ``"auto"`` takes whichever of 0.3, 0.03 and 0.003 has the
        best AUC on held-out classes.
    tol : float, default=1e-4
        Stop once the objective, a logarithm, falls by less than this an iteration.
    max_iter : int, default=1000
        The most iterations.
    cv : int or None, default=2
        The number of class-disjoint folds that are fitted to place the threshold. ``None`` spares
        those fits and uses the training pairs, which gives an optimistic threshold.
    false_positive_rate : float or None, default=None
        The share of different-category pairs that the threshold may accept. By default the
        threshold is the equal-error point.
    random_state : int, RandomState or None, default=0
        Seeds the folds, and the PCA of large inputs.
    n_jobs : int or None, default=None
        Number of threads for computing distances. Fitting uses BLAS's threads.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The map, PCA included: ``transform(X)`` is ``(X - mean_) @ components_.T``.
    mean_ : ndarray of shape (n_features,)
        The mean training row.
    alpha_ : float
        The ``alpha`` in use.
    n_iter_ : int
        Iterations of L-BFGS.
    threshold_ : float
        The largest distance that is called the same category.

    Notes
    -----
    The objective is ``log(1 + loss) + alpha * directions² / images * log(1 + anisotropy)``, where
    the anisotropy is the logarithm of the arithmetic over the geometric mean of the metric's
    eigenvalues. An image that is alone in its class is only pushed.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_semvis import LMNN
    >>> X, y = load_wine(return_X_y=True)
    >>> model = LMNN(n_components=2).fit(X[::2], y[::2])
    >>> model.transform(X).shape, round(model.score(X[1::2], y[1::2]), 1)
    ((178, 2), 0.9)
    """

    metric_ = "l2"

    def __init__(
        self,
        n_neighbors: int = 3,
        n_components: int | None = None,
        *,
        alpha: float | str = "auto",
        tol: float = 1e-4,
        max_iter: int = 1000,
        cv: int | None = 2,
        false_positive_rate: float | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.alpha = alpha
        self.tol = tol
        self.max_iter = max_iter
        self.cv = cv
        self.false_positive_rate = false_positive_rate
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def components_(self) -> np.ndarray:
        """The map as one matrix, made on demand: it is square if all features are kept."""
        linear = self._steps[1]
        return linear["axes"] if "axes" in linear else run([linear], np.eye(len(self.mean_))).T

    def _check_parameters(self, X: np.ndarray) -> None:
        check_number(self.n_neighbors, "n_neighbors", 1)
        check_number(self.n_components, "n_components", 1, also=[None])
        check_number(self.alpha, "alpha", 0.0, also=["auto"])
        check_number(self.tol, "tol", 0.0)
        check_number(self.max_iter, "max_iter", 1)
        width = self.n_components or X.shape[1]
        if width > X.shape[1]:
            raise ValueError(
                f"n_components={width} is more than the {X.shape[1]} feature(s) of X. Lower it, or "
                "pass None to keep them all."
            )
        if min(width, len(X)) > MAX_DIRECTIONS:
            raise ValueError(
                f"LMNN learns at most {MAX_DIRECTIONS} directions, and this would take "
                f"{min(width, len(X))}. Set n_components, for example to 100."
            )

    def _fold_model(self) -> Self:
        return clone(self).set_params(alpha=self.alpha_)

    def _chosen_alpha(self, X: np.ndarray, labels: ClassLabels) -> float:
        rng = as_generator(self.random_state)
        folds = disjoint_folds(labels, 2, rng)[: 1 if len(X) > 2 * _ENOUGH_IMAGES else 2]
        scores = np.zeros(len(_ALPHAS))
        for train, test in folds:
            test = test[labels.subset(test).sample(_ENOUGH_IMAGES)]
            for k, alpha in enumerate(_ALPHAS):
                # Telling the candidates apart takes only a rough fit.
                model = clone(self).set_params(alpha=alpha, tol=10 * self.tol)
                model._learn(X[train], labels.subset(train))
                distances = model._embedding(X[test]).pairwise()
                scores[k] += pair_auc(*all_pairs(distances, labels.codes[test])) / len(folds)
        return _ALPHAS[np.argmax(scores >= scores.max() - _AUC_MARGIN)]

    def _learn(self, X: np.ndarray, labels: Labels) -> Self:
        assert isinstance(labels, ClassLabels)
        self.alpha_ = self._chosen_alpha(X, labels) if self.alpha == "auto" else float(self.alpha)
        self.mean_ = X.mean(axis=0, dtype=np.float64)
        basis = self._principal_directions(X)
        reduced = (X - self.mean_) @ basis.T
        L, self.n_iter_ = np.empty((0, 0)), 0
        if len(basis):  # Constant features leave nothing to learn.
            targets = target_neighbors(reduced, labels.codes, self.n_neighbors)
            L, self.n_iter_ = solve_lmnn(
                reduced,
                labels.codes,
                targets,
                alpha=self.alpha_,
                tol=self.tol,
                max_iter=self.max_iter,
            )
        self._n_features_out = width = self.n_components or X.shape[1]
        if self.n_components is not None:
            mapped = reduced @ L.T
            leading = np.linalg.eigh(mapped.T @ mapped)[1][:, ::-1][:, :width]
            axes = np.pad(leading.T @ L @ basis, [(0, width - leading.shape[1]), (0, 0)])
            linear = step("project", axes=axes)
        else:
            # New images also vary where the training rows did not. That gets the mean stretch.
            stretch = np.exp(np.linalg.slogdet(L)[1] / max(1, len(L)))
            back = basis.T @ (L - stretch * np.eye(len(L)))
            if 2 * len(basis) > width:
                linear = step("project", axes=back @ basis + stretch * np.eye(width))
            else:  # Two narrow matrices are smaller than a square one.
                learned = [step("project", axes=basis), step("project", axes=back)]
                linear = step("sum", branches=[learned, [step("multiply", values=stretch)]])
        self._steps = [step("add", values=-self.mean_), linear]
        return self

    def _principal_directions(self, X: np.ndarray) -> np.ndarray:
        """Orthonormal rows, without those along which ``X`` varies by rounding alone."""
        if (X[0] == X).all():
            return np.empty((0, X.shape[1]))
        size = min(*X.shape, max(self.n_components or X.shape[1], _MIN_DIRECTIONS))
        pca = PCA(
            size,
            svd_solver="randomized" if min(X.shape) > max(600, 4 * size) else "full",
            random_state=as_generator(self.random_state).integers(2**31),
        ).fit(X - self.mean_)
        # A direction's noise comes from the features that it draws on, whatever the others' size.
        noise = np.abs(pca.components_) @ (np.abs(X).max(axis=0) * np.finfo(X.dtype).eps)
        spread = np.sqrt(pca.explained_variance_)
        kept = spread > np.maximum(noise, 1e-11 * spread[0])
        kept[0] = True
        return pca.components_[kept]


def target_neighbors(X: Matrix, codes: NDArray[Any], n_neighbors: int) -> NDArray[np.intp]:
    """Each row's nearest rows of its own class. A class that is too small is padded with -1."""
    counts = np.bincount(codes)
    targets = np.full((len(X), min(n_neighbors, counts.max() - 1)), -1, dtype=np.intp)
    for members in np.split(np.argsort(codes, kind="stable"), np.cumsum(counts)[:-1]):
        if (k := min(n_neighbors, len(members) - 1)) > 0:
            offsets = X[members] - X[members[0]]  # They are compared in float32.
            nearest = neighbor_graph(offsets / (np.abs(offsets).max() or 1), k, metric="l2")[1]
            targets[members, :k] = members[nearest]
    return targets


def lmnn_loss(
    L: Matrix, X: Matrix, codes: NDArray[Any], targets: NDArray[Any]
) -> tuple[float, Matrix]:
    """Their eq. 13 with μ = 1/2, and its gradient in ``L``. Products are made in X's precision.

    Triplets are never listed: a block of inner products becomes a block of pair weights W, and
    the loss's gradient is that of ``Σ W[i, j] |z_i - z_j|²``. Each pair is visited once.
    """
    Z = X @ L.T.astype(X.dtype)
    norms, n_samples = np.einsum("ij,ij->i", Z, Z), len(Z)
    present = targets.T >= 0
    target_distances = np.array([np.square(Z - Z[column]).sum(axis=1) for column in targets.T])
    # An impostor is a row of another class within the perimeter: a target's squared distance plus
    # the margin of 1. A missing target has the perimeter -1, and so no impostors.
    perimeters = np.where(present, target_distances + 1, -1).astype(Z.dtype)
    n_impostors = np.zeros_like(perimeters)
    loss = float(target_distances[present].sum())
    degree, gradient = np.zeros_like(norms), np.zeros_like(Z)
    for rows in row_blocks(n_samples, n_samples * Z.itemsize, max_rows=_BLOCK_ROWS):
        later = slice(rows.start, None)
        block = Z[rows] @ Z[later].T
        loss += _weigh_impostors(block, rows.start, norms, codes, perimeters, n_impostors, degree)
        gradient[rows] -= block @ Z[later]
        gradient[later] -= block.T @ Z[rows]
    gradient += degree[:, None] * Z
    _pull_targets(Z, targets, n_impostors, gradient)
    return loss / 2, (gradient.T @ X).astype(np.float64)


@kernel(fastmath=True)
def _weigh_impostors(
    block: Any, start: int, norms: Any, codes: Any, perimeters: Any, n_impostors: Any, degree: Any
) -> float:
    """Replace inner products by the weights of pairs (i, j > i), and sum those pairs' hinges.

    The weights are added to both ends' ``degree``, and the active hinges to ``n_impostors``.
    """
    real = block.dtype.type
    buffer = np.empty(block.shape[1], block.dtype)
    loss = 0.0
    for row in range(len(block)):
        i = start + row
        block[row, : row + 1] = 0
        # The loops run over slices, because they vectorise only if the index starts from zero.
        weights, distances = block[row, row + 1 :], buffer[row + 1 :]
        norm, code, other_norms, other_codes = norms[i], codes[i], norms[i + 1 :], codes[i + 1 :]
        for j in range(len(weights)):
            distance = max(norm + other_norms[j] - real(2) * weights[j], real(0))
            distances[j] = distance if other_codes[j] != code else real(_SAME_CLASS_DISTANCE)
            weights[j] = 0
        for k in range(len(perimeters)):
            own, theirs = perimeters[k, i], perimeters[k, i + 1 :]
            their_counts = n_impostors[k, i + 1 :]
            hinge, count = real(0), real(0)
            for j in range(len(weights)):
                in_own, in_theirs = real(distances[j] < own), real(distances[j] < theirs[j])
                hinge += max(own - distances[j], real(0)) + max(theirs[j] - distances[j], real(0))
                count += in_own
                their_counts[j] += in_theirs
                weights[j] -= in_own + in_theirs
            n_impostors[k, i] += count
            loss += hinge
        other_degrees, total = degree[i + 1 :], real(0)
        for j in range(len(weights)):
            other_degrees[j] += weights[j]
            total += weights[j]
        degree[i] += total
    return loss


@kernel(fastmath=True)
def _pull_targets(Z: Any, targets: Any, n_impostors: Any, gradient: Any) -> None:
    """Add each target pair's gradient, weighted by 1 plus the number of its impostors."""
    for i in range(len(Z)):
        for k, target in enumerate(targets[i]):
            for d in range(Z.shape[1] if target >= 0 else 0):
                pull = (1 + n_impostors[k, i]) * (Z[i, d] - Z[target, d])
                gradient[i, d] += pull
                gradient[target, d] -= pull


def anisotropy(L: Matrix) -> tuple[float, Matrix]:
    """The log of the arithmetic over the geometric mean of LᵀL's eigenvalues, and its gradient.

    It is zero for the Euclidean distance at any scale, and positive for all others.
    """
    size, square = len(L), np.sum(L * L)
    value = np.log(square / size) - 2 * np.linalg.slogdet(L)[1] / size
    return float(value), 2 * L / square - 2 * np.linalg.inv(L).T / size


def objective(
    L: Matrix, X: Matrix, codes: NDArray[Any], targets: NDArray[Any], strength: float
) -> tuple[float, Matrix]:
    """``log(1 + loss) + strength * log(1 + anisotropy)``, and its gradient.

    The first logarithm makes the penalty's weight independent of how many impostors there are.
    The second lets clear evidence, such as a feature in the wrong unit, overrule the penalty.
    """
    loss, gradient = lmnn_loss(L, X, codes, targets)
    value, gradient = float(np.log1p(loss)), gradient / (1 + loss)
    if strength:
        penalty, penalty_gradient = anisotropy(L)
        value += strength * np.log1p(penalty)
        gradient += strength * penalty_gradient / (1 + penalty)
    return value, gradient


def solve_lmnn(
    X: Matrix,
    codes: NDArray[Any],
    targets: NDArray[Any],
    *,
    alpha: float,
    tol: float,
    max_iter: int,
) -> tuple[Matrix, int]:
    """The square map that minimises :func:`objective`, and the number of iterations.

    The columns of ``X`` are principal components.
    """
    n_samples, size = X.shape
    strength = alpha * size**2 / n_samples  # The penalty grows with the parameters per sample.
    unit = np.sqrt(X.var(axis=0).sum())
    X = np.ascontiguousarray(X / unit, float if n_samples <= _MAX_FLOAT64_SAMPLES else np.float32)
    variances = X.var(axis=0, dtype=np.float64)

    def descend(diagonal: Matrix, best_value: float) -> Any:
        # As a diagonal preconditioner, L-BFGS optimises L / step, whose columns have about equal
        # curvature.
        step = 1 / np.sqrt(variances + 0.04 * strength / size / diagonal**2)
        history: list[float] = []

        def evaluate(flat: Matrix) -> tuple[float, Matrix]:
            L = flat.reshape(size, size) * step
            value, gradient = objective(L, X, codes, targets, strength)
            return value, (gradient * step).ravel()

        # SciPy's stopping rule looks at one step, which may be short because of a hinge's kink.
        def stop(intermediate_result: Any) -> None:
            history.append(value := intermediate_result.fun)
            if len(history) > _PATIENCE and history[-1 - _PATIENCE] - value < _PATIENCE * tol:
                raise StopIteration
            if len(history) >= _RESTART_ITERATIONS and value > best_value - 10 * tol:
                raise StopIteration

        limits = {"maxiter": max_iter, "maxfun": 20 * max_iter, "maxcor": 6, "ftol": 0, "gtol": 0}
        start = np.diag(diagonal / step).ravel()
        # NumPy and SciPy each bring a BLAS, and the idle threads of one slow down the other.
        with one_blas_thread() if n_samples**2 * size < _THREADED_JOB else nullcontext():
            found = minimize(
                evaluate, start, jac=True, method="L-BFGS-B", callback=stop, options=limits
            )
        return found.fun, found.x.reshape(size, size) * step / unit, found.nit, found.status == 1

    best = descend(np.full(size, 2.0), np.inf)
    # If a few directions dominate the variance, the Euclidean start can end in a local minimum.
    if strength and np.log(variances.mean()) - np.log(variances).mean() > _RESTART_ANISOTROPY:
        other = descend(2 / np.sqrt(size * variances), best[0])
        best = other if other[0] < best[0] else best
    _, L, n_iter, hit_max_iter = best
    if hit_max_iter:
        warnings.warn(
            f"LMNN stopped after max_iter={max_iter} iterations, with its loss still falling. "
            "Raise max_iter or tol.",
            ConvergenceWarning,
            stacklevel=3,
        )
    return L, int(n_iter)
