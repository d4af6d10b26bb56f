"""The check that scikit-learn expects of ``get_feature_names_out``."""

from typing import Any

from sklearn.base import OneToOneFeatureMixin


def check_input_features(estimator: Any, input_features: Any) -> None:
    """Refuse names that differ from those seen in ``fit``. Images have none to check."""
    if hasattr(estimator, "n_features_in_"):
        OneToOneFeatureMixin.get_feature_names_out(estimator, input_features)
