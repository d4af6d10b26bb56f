"""Write the package's copy of WordNet 3.0's nouns, and its licence, from NLTK's corpus.

python -m nltk.downloader wordnet && python scripts/make_wordnet.py
"""

from nltk.corpus import wordnet

from sklearn_semvis.taxonomy import _wordnet


def main() -> None:
    if wordnet.get_version() != "3.0":
        raise SystemExit(f"ImageNet's ids need WordNet 3.0, and NLTK has {wordnet.get_version()}.")
    graph, lexicon = _wordnet.read_nltk(wordnet, "eng")
    _wordnet.save(_wordnet.SHIPPED, graph, lexicon)
    with wordnet.open("LICENSE") as file:
        _wordnet.SHIPPED.with_name("WORDNET-LICENSE.txt").write_text(file.read(), "utf-8")
    # The file holds no synset names: they follow from each synset's first word and its sense.
    if _wordnet.load(_wordnet.SHIPPED)[1].synset_names != lexicon.synset_names:
        raise SystemExit("The synset names that follow from the file are not NLTK's.")
    print(f"{graph.n_nodes:,} synsets, {_wordnet.SHIPPED.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
