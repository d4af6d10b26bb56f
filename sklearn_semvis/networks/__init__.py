"""Pretrained vision transformers and their text towers: their files, and one way to run them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
