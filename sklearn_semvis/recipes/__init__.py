"""Ready-made models: the named methods, and the best one without a neural network."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
