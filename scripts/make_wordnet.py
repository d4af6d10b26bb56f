"""Write the package's copy of WordNet 3.0's nouns, definitions and licence, from NLTK's corpus.

python -m nltk.downloader wordnet && python scripts/make_wordnet.py
"""

import lzma
import re
import textwrap

import numpy as np
from nltk.corpus import wordnet

from sklearn_semvis.taxonomy import _wordnet


def short_definitions(graph, lexicon):
    """The wheel must stay under 4 MB. Physical things, which images show, get the most room."""
    physical = set(np.concatenate(graph.down.levels(lexicon.candidates("physical_entity.n.01"))))
    for node in range(graph.n_nodes):
        text = re.sub(r"\s*\([^)]*\)", "", lexicon.definition(node)) or lexicon.definition(node)
        width = 80 if node in physical and not lexicon.is_proper_name(node) else 42
        yield textwrap.shorten(text, width, placeholder="…")


def main() -> None:
    if wordnet.get_version() != "3.0":
        raise SystemExit(f"ImageNet's ids need WordNet 3.0, and NLTK has {wordnet.get_version()}.")
    graph, lexicon = _wordnet.read_nltk(wordnet, "eng")
    _wordnet.save(_wordnet.SHIPPED, graph, lexicon)
    definitions = "\n".join(short_definitions(graph, lexicon)).encode()
    text_filter = {"id": lzma.FILTER_LZMA2, "preset": 6, "pb": 0}
    _wordnet.DEFINITIONS.write_bytes(lzma.compress(definitions, filters=[text_filter]))
    with wordnet.open("LICENSE") as file:
        _wordnet.SHIPPED.with_name("WORDNET-LICENSE.txt").write_text(file.read(), "utf-8")
    # The file holds no synset names: they follow from each synset's first word and its sense.
    if _wordnet.load(_wordnet.SHIPPED)[1].synset_names != lexicon.synset_names:
        raise SystemExit("The synset names that follow from the file are not NLTK's.")
    print(f"{graph.n_nodes:,} synsets, {_wordnet.SHIPPED.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
