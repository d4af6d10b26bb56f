"""The distance between two descriptors as they are."""

import numpy as np
from sklearn.base import OneToOneFeatureMixin

from .._utils import unit_rows
from ..model_selection import Target
from ..pairwise import check_features, resolve_metric
from ._base import BaseDistance
from ._calibration import Traits


class DirectDistance(OneToOneFeatureMixin, BaseDistance):
    """A plain metric between feature rows. ``transform`` returns them unchanged.

    Parameters
    ----------
    metric : {"auto", "chi2", "l1", "l2", "cosine"}, default="auto"
        ``"auto"`` is χ² if the training features are non-negative, and cosine if not.
    false_positive_rate : float or None, default=None
        The share of different-category pairs that the threshold may accept. By default the
        threshold is the equal-error point.
    n_jobs : int or None, default=None
        Number of threads.

    Attributes
    ----------
    metric_ : str
        The metric in use.
    threshold_ : float
        The largest distance that is called the same category. It needs ``y`` in ``fit``.

    Examples
    --------
    >>> from sklearn_semvis import DirectDistance
    >>> X = [[9, 1], [8, 2], [1, 9], [2, 8]]
    >>> model = DirectDistance().fit(X, ["sea", "sea", "sky", "sky"])
    >>> model.predict_pairs([[7, 3], [7, 3]], [[9, 1], [2, 8]])
    array([ True, False])
    """

    def __init__(
        self,
        metric: str = "auto",
        *,
        false_positive_rate: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.metric = metric
        self.false_positive_rate = false_positive_rate
        self.n_jobs = n_jobs

    def _fit(self, X: np.ndarray, y: Target | None) -> None:
        metric = resolve_metric(self.metric, X)
        check_features(X, metric)
        self.metric_, self._steps = metric, []

    def _features(self, X: np.ndarray) -> np.ndarray:
        return check_features(X, self.metric_)

    def _traits(self, X: np.ndarray) -> Traits:
        return super()._traits(unit_rows(X) if self.metric_ == "cosine" else X)
