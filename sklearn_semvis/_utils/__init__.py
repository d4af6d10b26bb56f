"""What every other package builds on: threads, compilation, the cache, keys and validation."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
