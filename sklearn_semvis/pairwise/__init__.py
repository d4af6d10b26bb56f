"""Distances between rows of features: χ², L1, L2 and cosine."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
