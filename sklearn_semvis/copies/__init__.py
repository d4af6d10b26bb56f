"""Which images, or rows, are the same picture: by pixels where there are any, or else by rows."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
