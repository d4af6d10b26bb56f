"""Information content: from the hierarchy alone, from counts, or from an NLTK corpus file."""

import os
from collections.abc import Callable, Collection, Hashable, Mapping
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from ._graph import Graph
from ._lexicon import Lexicon
from ._wordnet import WordNetLexicon


def information_content(
    ic: Any,
    nodes: np.ndarray,
    graph: Graph,
    lexicon: Lexicon,
    resolve: Callable[[list[Hashable]], np.ndarray],
) -> np.ndarray:
    """I(x) for each of ``nodes``: finite, and never less than that of an ancestor."""
    if isinstance(ic, str) and ic == "intrinsic":
        return intrinsic(graph, nodes)
    if isinstance(ic, str | os.PathLike):
        return _from_corpus(_read_ic_file(Path(ic)), graph, lexicon, nodes)
    if isinstance(ic, Mapping) and isinstance(ic.get("n"), Mapping):
        return _from_corpus(ic["n"], graph, lexicon, nodes)
    if hasattr(ic, "class_counts"):
        ic = dict(zip(ic.classes, ic.class_counts, strict=True))
    if not hasattr(ic, "items"):
        raise ValueError(
            "ic must be 'intrinsic', a mapping from concepts to counts, a BackgroundPool, or "
            f"NLTK's information content (loaded, or its file), not {type(ic).__name__}."
        )
    concepts, counts = list(ic.keys()), np.array([count for _, count in ic.items()], float)
    for concept, count in zip(concepts, counts.tolist(), strict=True):
        if not 0 <= count < np.inf:
            raise ValueError(f"Counts must be finite and not negative: {concept!r} has {count:g}.")
    if not counts.any():
        raise ValueError("ic holds no count above zero. Give some, or use ic='intrinsic'.")
    # Deselaers and Ferrari's p(S) is the share of all images that lie in S's subtree.
    totals = graph.subtree_sums(resolve(concepts), counts)
    return _negative_log_probability(totals[nodes], totals.max(), counts)


def intrinsic(graph: Graph, nodes: np.ndarray) -> np.ndarray:
    """Zhou et al. (2008), with k = 0.5. Brust and Denzler's eq. 3 omits two of its logarithms.

    The depth is the longest path from the root, which always grows from parent to child.
    """
    if graph.n_nodes == 1:
        return np.zeros(len(nodes))
    breadth = np.log(graph.n_nodes / graph.subtree_sizes[nodes]) / np.log(graph.n_nodes)
    return 0.5 * breadth + 0.5 * np.log1p(graph.depth[nodes]) / np.log1p(graph.max_depth)


def _negative_log_probability(
    counts: np.ndarray, total: float, all_counts: Collection[float]
) -> np.ndarray:
    """-log(counts / total), with a zero count replaced by half the smallest positive count."""
    if not counts.all():
        counts = np.where(counts > 0, counts, min(filter(None, all_counts)) / 2)
    return np.log(np.maximum(total / counts, 1))


def _from_corpus(
    counts: Mapping[int, float], graph: Graph, lexicon: Lexicon, nodes: np.ndarray
) -> np.ndarray:
    """I(x) from NLTK's table, which holds subtree counts by offset, and the total under key 0."""
    if not isinstance(lexicon, WordNetLexicon):
        raise ValueError(
            "NLTK's information content describes WordNet only. For this taxonomy, give a mapping "
            "from concepts to counts, or ic='intrinsic'."
        )
    if not counts.get(0):
        raise ValueError("This information content holds no count for the root of the nouns.")

    def look_up(offsets: np.ndarray) -> np.ndarray:
        return np.fromiter(map(counts.get, offsets.tolist(), repeat(0.0)), float, len(offsets))

    # NLTK's files do not name their version. Between versions, about 1% of the offsets coincide.
    if lexicon.version != "3.0":
        n_known = np.count_nonzero(look_up(lexicon.offsets[lexicon.offsets > 0]))
        if n_known < 0.05 * min(len(counts), graph.n_nodes):
            raise ValueError(
                f"This information content was not counted on WordNet {lexicon.version}: NLTK's "
                "files are for 3.0. Use Taxonomy.wordnet(), or count anew with reader.ic(corpus)."
            )
    return _negative_log_probability(look_up(lexicon.offsets[nodes]), counts[0], counts.values())


def _read_ic_file(path: Path) -> dict[int, float]:
    """The noun counts of a file such as ic-brown.dat, whose lines read ``1740n 1915712 ROOT``."""
    if not path.is_file():
        raise ValueError(
            f"ic={str(path)!r} is neither 'intrinsic' nor a file. For a file that NLTK has "
            "downloaded, pass nltk.corpus.wordnet_ic.ic('ic-brown.dat')."
        )
    counts = {0: 0.0}
    try:
        for line in path.read_text("utf-8-sig").strip().splitlines()[1:]:
            synset, count, *root = line.split()
            if synset.endswith("n"):
                counts[int(synset[:-1])] = float(count)
                counts[0] += float(count) if root else 0
    except ValueError as error:
        raise ValueError(
            f"{path} is not an information content file like NLTK's ic-brown.dat: {error}."
        ) from error
    return counts
