"""Nearest neighbours: exact and approximate search, the neighbour graph, and small clusters."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
