"""Search with words beside the plain cosine of SigLIP in float32, as mean average precision.

A query is "a photo of a {name}.", or the bare name. For the rare ones, every third class in turn
keeps one or two images. The captions are model-labelled, and fit one or two images among a class's
twenty. The 100,000 are the seven sets, and random rows with their mean and covariance; there the
plain cosine is on the index's own rows.
"""

import csv
import re
import tempfile
from pathlib import Path

import numpy as np

import sklearn_semvis as sv
from sklearn_semvis._utils import unit_rows

from ._collection import enlarged, text_rows
from ._network import SIGLIP
from ._sets import SETS, load_set

SATELLITE = (
    "annual crop land, forest, herbaceous vegetation, a highway, industrial buildings, pasture "
    "land, permanent crop land, residential buildings, a river, a sea or lake"
)
DEPTH = 2500  # It cuts only the rankings of 100,000.
PLAIN = sv.EmbeddingTransformer(SIGLIP)


def average_precision(is_right, n_right=None):
    precisions = is_right.cumsum() / np.arange(1, len(is_right) + 1)
    return precisions[is_right].sum() / (n_right or is_right.sum())


def scores(index, texts, answers, rows=None):
    """The plain ranking's and the index's. ``answers`` has each text's right paths."""
    paths, found = np.array(index.paths, object), []
    rows = unit_rows(PLAIN.transform(paths)) if rows is None else rows
    for text, query, right in zip(texts, PLAIN.transform_text(texts), answers, strict=True):
        ours = index.search_text([text], min(DEPTH, len(paths)))[1][0]
        rankings = paths[np.argsort(-(rows @ query))[:DEPTH]], ours
        is_right = np.vectorize(set(right).__contains__)(rankings)
        found.append([average_precision(each, len(right)) for each in is_right])
    return 100 * np.mean(found, axis=0)


def in_new_index(images, *queries):
    with tempfile.TemporaryDirectory() as folder:
        index = sv.ImageIndex.build(images, folder, text=True)
        return [scores(index, *each) for each in queries]


def captions(photos):
    with open(Path(__file__).with_name("caltech101-captions.csv"), newline="") as file:
        rows = list(csv.DictReader(file))
    folder = Path(photos[0]).parents[1]
    answers = [
        [str(folder / row["class"] / f"image_{n:0>4}.jpg") for n in row["numbers"].split()]
        for row in rows
    ]
    return [row["text"] for row in rows], answers


def row(name, figures):
    columns = "Names", "Bare names", "Rare", "Among 100,000"
    cells = ("" if pair is None else "{:.1f} → {:.1f}".format(*pair) for pair in figures)
    return {"Plain SigLIP → index": name, **dict(zip(columns, cells, strict=True))}


def measure(name, large, large_rows):
    X, y, names = load_set(name)
    bare = [re.sub("(?<=[a-z])(?=[A-Z])|[_-]", " ", each) for each in names]
    if name == "satellite":
        bare = [f"satellite view of {each}" for each in SATELLITE.split(", ")]
    texts, answers = [f"a photo of a {each}." for each in bare], [X[y == c] for c in np.unique(y)]
    rare = []
    for turn in range(3):
        kept = [own[: 1 + c % 2] if c % 3 == turn else own for c, own in enumerate(answers)]
        rare += in_new_index(np.concatenate(kept), (texts[turn::3], kept[turn::3]))
    usual = in_new_index(X, (texts, answers), (bare, answers))
    return [*usual, np.mean(rare, axis=0), scores(large, texts, answers, large_rows)]


def run():
    with tempfile.TemporaryDirectory() as scratch:
        large = enlarged(np.concatenate([load_set(name)[0] for name in SETS]), scratch)
        large_rows, measured = text_rows(large), []
        for name in (name for name in SETS if name != "characters"):
            measured.append(measure(name, large, large_rows))
            yield row(name, measured[-1])
        yield row("**Mean** (characters have no names)", np.mean(measured, axis=0))
        yield row("**Worst**", np.min(measured, axis=0))
        photos = load_set("caltech")[0]
        texts, answers = captions(photos)
        [alone] = in_new_index(photos, (texts, answers))
        among_many = scores(large, texts, answers, large_rows)
        yield row(f"{len(texts)} captions of caltech", [None, None, alone, among_many])
