"""Reading images in the forms that people have them. Every descriptor reads through here."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
