"""The estimator: its parameters, the reduction by PCA, and the choice of ``alpha``."""

from typing import Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, clone
from sklearn.decomposition import PCA

from ..._utils import Seed, as_generator, check_number
from ...metrics import all_pairs, pair_auc
from ...model_selection import ClassLabels, Labels, Target, disjoint_folds
from .._calibration import LabelledPairs
from .._learned import LearnedDistance
from .._plain import run, step
from ._solver import solve_lmnn, target_neighbors

MAX_DIRECTIONS = 2048  # L-BFGS keeps some 25 square matrices of this size: 0.8 GB.
_MIN_DIRECTIONS = 100  # The paper's.
_ALPHAS = (0.3, 0.03, 0.003)
_AUC_MARGIN = 0.005  # What a smaller alpha must gain, so that noise does not choose it.
_ENOUGH_IMAGES = 500  # For one fold to choose alpha, and to be scored.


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

    def _fit(self, X: np.ndarray, y: Target) -> LabelledPairs:  # type: ignore[override]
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
        return super()._fit(X, y)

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
                distances = (
                    model._learn(X[train], labels.subset(train))._embedding(X[test]).pairwise()
                )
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
