import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.pipeline import make_pipeline

import sklearn_semvis as sv
from sklearn_semvis.tasks import _selection
from tests.photos import FIRST, SECOND

from .test_clustering import COSINE, draw

X, y = draw([30, 26, 22, 18, 16, 14])


@pytest.mark.parametrize("model", [None, COSINE, sv.DirectDistance("l1")])
def test_each_class_gives_a_typical_image_and_the_largest_is_first(model):
    chosen = sv.select_images(X, 6, model=model)
    assert y[chosen].tolist() == list(range(6))
    for row in chosen:
        gaps = np.linalg.norm(X - X[y == y[row]].mean(axis=0), axis=1)
        assert gaps[row] < np.median(gaps[y == y[row]])


known = np.isin(np.arange(len(y)), [0, 30, 56])


@pytest.mark.parametrize(
    "labelled",
    [
        known,
        known.tolist(),
        [0, 30, 56],
        np.where(known, y, -1),
        np.where(known, y.astype(str), ""),
        [str(label) if is_known else None for label, is_known in zip(y, known, strict=True)],
        pd.Series(y).where(known),
        pd.Series(y, dtype="string").where(known),
    ],
)
def test_the_next_images_are_of_the_classes_that_have_no_label(labelled):
    assert sorted(y[sv.select_images(X, 3, labelled=labelled)]) == [3, 4, 5]


def test_labels_draw_the_choice_to_where_they_leave_doubt():
    rows, classes = draw([40, 40], noise=0.3)
    between = rows[:6] + rows[40:46]
    labels = np.r_[np.where(np.arange(80) % 40 == 0, classes, -1), [-1] * 6]
    assert sv.select_images(np.vstack([rows, between]), 2, labelled=labels, model=COSINE)[0] >= 80


def test_copies_of_rows_are_chosen_once_and_not_if_one_is_labelled():
    with pytest.warns(UserWarning, match="Chose 30 images and not 40"):
        chosen = sv.select_images(np.tile(X[::4], (3, 1)), 40, labelled=[33, 70])
    assert sorted(chosen % 32) == sorted(set(range(32)) - {1, 6})


def test_near_duplicate_images_are_never_both_chosen():
    originals = [Image.open(path).convert("RGB").resize((160, 120)) for path in [*FIRST, *SECOND]]
    images = [*originals, *(each.transpose(Image.FLIP_LEFT_RIGHT) for each in originals)]
    model = make_pipeline(sv.GISTTransformer(), sv.DirectDistance())
    with pytest.warns(UserWarning, match="near duplicates"):
        chosen = sv.select_images(images, 9, labelled=[8], model=model)
    assert sorted(chosen % 8) == list(range(1, 8))


def test_a_large_collection_is_sampled(monkeypatch):
    monkeypatch.setattr(_selection, "_MAX_CANDIDATES", 80)
    assert sorted(y[sv.select_images(X, 5, labelled=[125], model=COSINE)]) == list(range(5))


def test_none_may_be_asked_for_or_left():
    assert sv.select_images(X, 0).tolist() == []
    with pytest.warns(UserWarning, match="Chose 0 images"):
        assert sv.select_images(X, 2, labelled=y).tolist() == []


@pytest.mark.parametrize("labelled", [[True, False], [-1, 0], [len(X)], ["cat"], [[0]], 3])
def test_other_forms_of_labelled_are_refused(labelled):
    with pytest.raises(ValueError, match="labelled must hold"):
        sv.select_images(X, 2, labelled=labelled)
