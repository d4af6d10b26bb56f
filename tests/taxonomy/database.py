"""The shipped nouns in WordNet's own file format, so that NLTK can be the reference anywhere."""

from collections import defaultdict

import numpy as np
from nltk.corpus.reader import CorpusReader, WordNetCorpusReader

from sklearn_semvis.taxonomy import _wordnet


class Reader(WordNetCorpusReader):
    def map_wn(self, version="wordnet"):
        return None  # The default would look for NLTK's downloaded copy of WordNet 3.0.


def open_database(folder, files):
    """Write these files, and any others that NLTK expects as empty ones, and read them."""
    empty = dict.fromkeys([*WordNetCorpusReader._FILES, "index.sense"], "")
    for name, text in (empty | {"lexnames": "00 noun.Tops 1\n"} | files).items():
        (folder / name).write_bytes(text.encode())
    return Reader(str(folder), CorpusReader(str(folder), []))


def shipped_files():
    """All the nouns, and the verb "run". Leaves with capitalised names are made instances."""
    graph, lexicon = _wordnet.load(_wordnet.SHIPPED)
    offsets = [f"{offset:08}" for offset in lexicon.offsets.tolist()]
    leaves = set(range(graph.n_nodes)) - set(graph.parent.tolist())
    pointers, senses = defaultdict(list), defaultdict(dict)
    for child, parent in zip(graph.child.tolist(), graph.parent.tolist(), strict=True):
        if child in leaves and lexicon.is_proper_name(child):
            pointers[child].append(f"@i {offsets[parent]} n 0000")
        else:
            pointers[child].append(f"@ {offsets[parent]} n 0000")
            pointers[parent].append(f"~ {offsets[child]} n 0000")

    # A synset's offset is its position in the file, so each line is padded up to the next one.
    header = "  1 WordNet 3.0 Copyright"
    lines = [header]
    for node, offset in enumerate(offsets):
        span = slice(*lexicon.bounds[node : node + 2])
        for word, sense in zip(lexicon.words[span], lexicon.sense_numbers[span], strict=True):
            senses[word.lower()][sense] = offset
        words = [f"{word} 0" for word in lexicon.words[span]]
        fields = [offset, f"00 n {len(words):02x}", *words, f"{len(pointers[node]):03}"]
        lines.append(" ".join([*fields, *pointers[node], "|"]))
    widths = [*(np.diff(lexicon.offsets, prepend=0) - 1), 0]
    return {
        "data.noun": "\n".join(map(str.ljust, lines, widths)) + "\n",
        "index.noun": "".join(
            f"{word} n {len(found)} 0 {len(found)} 0 {' '.join(map(found.get, sorted(found)))}\n"
            for word, found in senses.items()
        ),
        "data.verb": f"{header:99}\n00000100 00 v 01 run 0 000 01 + 02 00 | move fast\n",
        "index.verb": "run v 1 0 1 0 00000100\n",
        "data.adj": f"{header}\n",
    }
