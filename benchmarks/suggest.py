"""How often `Taxonomy.suggest` picks the sense that a data set means, from class names alone.

CIFAR-100's synsets are model-labelled. A Tiny ImageNet class is named by the first word of its id.
"""

from sklearn_semvis import Taxonomy
from sklearn_semvis.taxonomy import read_synsets
from tests import real_data


def run():
    wordnet = Taxonomy.wordnet()
    cifar = read_synsets(real_data.DATA / "cifar100-synsets.csv")
    wnids = (real_data.tiny_imagenet() / "wnids.txt").read_text().split()
    for title, names, truth in [
        ("CIFAR-100", list(cifar), wordnet.resolve(cifar.values())),
        ("Tiny ImageNet", [wordnet.name(wnid) for wnid in wnids], wnids),
    ]:
        proposed = wordnet.suggest(names)
        classes = [(n, wordnet.senses(n), true) for n, true in zip(names, truth, strict=True)]
        unclear = [entry for entry in classes if len(entry[1]) != 1]
        for which, entries in ("all", classes), ("with several senses or none", unclear):
            yield {
                "Data set": title,
                "Names": f"{len(entries)}, {which}",
                "`suggest` agrees": sum(
                    name in proposed and wordnet.resolve(proposed[name]) == [true]
                    for name, _, true in entries
                ),
                "The first sense agrees": sum(senses[:1] == [true] for _, senses, true in entries),
            }
