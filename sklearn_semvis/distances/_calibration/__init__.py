"""Thresholds, error rates and probabilities that hold on classes which a distance has not seen."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
