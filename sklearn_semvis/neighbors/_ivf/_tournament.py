"""A tournament tree with 16 children to a node, which gives scores in rising order on demand.

A query takes a few dozen of its thousands of scores, so it does not pay to sort them. The tree has
three levels of shape (n, 16): the scores, the least of each of their lines, and the least of those.
"""

from typing import Any

import numpy as np

from ..._utils import LINE, kernel, line_at_most, line_minimum, lowest_bit


@kernel()
def new_tree(n_lines: int) -> Any:
    return (
        np.empty((n_lines, LINE), np.float32),
        np.empty((n_lines // LINE + 1, LINE), np.float32),
        np.empty(((n_lines // LINE + 1) // LINE + 1, LINE), np.float32),
    )


@kernel(_nrt=False)
def _summarise(below: np.ndarray, n_lines: int, above: np.ndarray) -> int:
    n_above = n_lines // LINE + 1
    for i in range(n_above * LINE):
        above[i >> 4, i & 15] = line_minimum(below, i) if i < n_lines else np.inf
    return n_above


@kernel(_nrt=False)
def rank(tree: Any, n_lines: int) -> None:
    """Build the upper levels over the first ``n_lines`` lines of scores."""
    _summarise(tree[1], _summarise(tree[0], n_lines, tree[1]), tree[2])


@kernel(_nrt=False)
def pop(tree: Any, n_lines: int) -> tuple[np.float32, int]:
    """Remove the least score, and give it with its flat position. It is infinite at the end."""
    scores, middle, top = tree
    least, a = np.float32(np.inf), 0
    for i in range((n_lines // LINE + 1) // LINE + 1):
        value = line_minimum(top, i)
        if value < least:
            least, a = value, i
    if least == np.inf:
        return least, 0
    b = a * LINE + lowest_bit(line_at_most(top, a, least))
    c = b * LINE + lowest_bit(line_at_most(middle, b, least))
    lane = lowest_bit(line_at_most(scores, c, least))
    scores[c, lane] = np.inf
    middle[b, c & 15] = line_minimum(scores, c)
    top[a, b & 15] = line_minimum(middle, b)
    return least, c * LINE + lane
