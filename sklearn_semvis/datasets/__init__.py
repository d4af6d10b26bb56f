"""Labelled images: your own folders and tables, the standard data sets, and an embedded sample."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
