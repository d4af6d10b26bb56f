"""A fitted distance in plain form: steps from images to rows, and a comparison of such rows.

The form holds only what it takes to compute distances, as JSON and arrays, and names no private
state. An index stores it, so docs/index-format.md defines each step, and none may ever change.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
