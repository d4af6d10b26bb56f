"""A fitted distance in plain form: steps from images to rows, and a comparison of such rows.

The form holds only what it takes to compute distances, as JSON and arrays, and names no private
state. An index stores it, so docs/index-format.md defines each step, and none may ever change.
"""

from ._distance import PlainDistance
from ._steps import Step, own_step, step
from ._transformers import is_built_in, linear_classifier_steps, transformer_steps

__all__ = [
    "PlainDistance",
    "Step",
    "is_built_in",
    "linear_classifier_steps",
    "own_step",
    "step",
    "transformer_steps",
]
