import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageFilter
from scipy.sparse import coo_matrix, csr_array
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline

import sklearn_semvis as sv
from tests.copies.lookalikes import bar
from tests.photos import FIRST, SECOND

COSINE = sv.DirectDistance("cosine")


def classes(n_classes=12, size=15, noise=0.6):
    rng, y = np.random.default_rng(0), np.arange(size * n_classes) // size
    return rng.normal(size=(n_classes, 99))[y] + noise * rng.normal(size=(len(y), 99)), y


def test_a_clean_set_has_no_findings():
    result = sv.audit(*classes())
    assert not any(result.counts().values()) and result.label_doubt.max() < 0.1
    assert repr(result) == "<Audit of 180 images. No findings>"


@pytest.mark.parametrize("model", [None, COSINE, FrozenEstimator(clone(COSINE).fit(classes()[0]))])
def test_wrong_labels_come_with_the_right_one_and_its_neighbors(model):
    X, y = classes()
    names, wrong = np.array(list("abcdefghijkl")), [3, 50, 51, 170]
    given = y.copy()
    given[wrong] = (y[wrong] + 1) % 12
    result = sv.audit(X, names[given], model=model)
    assert sorted(result.wrong_labels) == wrong
    assert np.all(np.diff(result.label_doubt[result.wrong_labels]) <= 0)
    assert_array_equal(result.likely_label, names[y])
    assert (given[result.neighbors] == y[:, None]).all()
    assert (result.neighbors != np.arange(180)[:, None]).all()


def test_an_images_own_label_does_not_change_the_class_that_it_fits():
    X, y = classes(4, 5, noise=5)  # Small, mixed classes, where its own vote would decide.
    verdicts = []
    for label in range(4):
        y[0] = label
        result = sv.audit(X, y)
        verdicts.append([result.likely_label[0], *result.neighbors[0]])
    assert verdicts == verdicts[:1] * 4


def test_strays_and_classes_to_merge_or_split():
    X, y = classes(size=20)
    y[y == 4] = 3
    y[0:20:2] = 4
    X[100] = np.random.default_rng(1).normal(size=99)
    result = sv.audit(X, y, model=COSINE)
    assert result.outliers.tolist() == [100] and not len(result.wrong_labels)
    assert [merge.labels for merge in result.classes_to_merge] == [(0, 4)]
    (split,) = result.classes_to_split
    assert split.label == 3
    assert sorted(map(sorted, split.parts)) == [list(range(60, 80)), list(range(80, 100))]


def test_wrong_labels_are_no_reason_to_merge_or_split():
    X, y = classes()
    y[0:15:2] = 12
    rng = np.random.default_rng(2)
    wrong = 15 + rng.choice(165, 50, replace=False)
    y[wrong] = 1 + (y[wrong] + rng.integers(10, size=50)) % 11
    result = sv.audit(X, y, model=COSINE)
    assert set(result.wrong_labels) == set(wrong) and not result.classes_to_split
    assert [merge.labels for merge in result.classes_to_merge] == [(0, 12)]


def test_a_class_of_odds_and_ends_neither_loses_its_labels_nor_hides_a_stray():
    X, y = classes()
    X[y == 0] = np.random.default_rng(1).normal(size=(15, 99))
    X[100] = np.random.default_rng(2).normal(size=99)
    result = sv.audit(X, y, model=COSINE)
    assert 100 in result.outliers and result.label_doubt[y == 0].max() < 0.1


def test_a_large_tight_class_makes_no_outliers_of_the_others():
    rng, y = np.random.default_rng(0), np.r_[np.zeros(300, int), np.arange(1, 9).repeat(15)]
    noise = np.where(y == 0, 0.3, 2)[:, None] * rng.normal(size=(len(y), 99))
    assert len(sv.audit(rng.normal(size=(9, 99))[y] + noise, y, model=COSINE).outliers) < 3


def test_copies_leaks_and_bad_files(tmp_path):
    sample = sv.datasets.load_fashion_sample()
    kept = np.concatenate([np.flatnonzero(sample.target == n)[:10] for n in ("bag", "trouser")])
    photo = Image.open(FIRST[0]).resize((100, 100))
    X = [*sample.images[kept], sample.images[kept[0]], sample.images[kept[10]][:, ::-1]]
    X += [photo, photo.crop((9, 9, 99, 99)), np.zeros((9, 9)), np.zeros((9, 9)), tmp_path / "a.png"]
    y = [*sample.target[kept], "trouser", "trouser", "?", "bag", "bag", "bag", "coat"]
    splits = ["test" if row in (21, 22) else "train" for row in range(27)]
    model = make_pipeline(sv.GISTTransformer(), sv.DirectDistance())
    result = sv.audit(X, y, model=model, splits=splits, unlabelled="?")
    assert [group.tolist() for group in result.copies] == [[0, 20], [22, 23]]
    assert [group.tolist() for group in result.near_duplicates] == [[10, 21]]  # A mirrored sign.
    assert [group.tolist() for group in result.leaks] == [[10, 21], [22, 23]]
    assert [group.tolist() for group in result.conflicts] == [[0, 20]]
    assert result.blank.tolist() == [24, 25] and "a.png" in result.unreadable[26]
    assert np.flatnonzero(~result.judged).tolist() == [22, 24, 25, 26]
    assert 20 in result.wrong_labels and 0 not in result.neighbors[20]


@pytest.mark.parametrize("turned", [np.fliplr, np.rot90])
def test_a_mirror_is_a_fault_unless_it_tells_two_classes_apart(turned):
    photos = [sv.images.read_image(photo, size=96) for photo in [*FIRST[:3], SECOND[2]]]
    model = make_pipeline(sv.GISTTransformer(), sv.DirectDistance())
    result = sv.audit([*photos, turned(photos[0])], list("bbbbd"), model=model)
    assert [group.tolist() for group in result.conflicts] == [[0, 4]]
    # The last one is misfiled, since it lies as the other class does.
    X = [*photos, *map(turned, photos), photos[1][4:, 4:]]
    result = sv.audit(X, list("bbbbddddd"), model=model)
    assert [group.tolist() for group in result.copies] == [[1, 8]]
    assert "no copies: b and d." in result.notes[-1]


def test_copies_do_not_vouch_for_each_other(tiny_dinov2):
    images = list(sv.datasets.load_fashion_sample().images[::15])
    y, model = [0, 1] * 10, sv.DeepDistance(model=tiny_dinov2, n_patches=36)
    result = sv.audit(images + images[:1] * 5, y + y[:1] * 5, model=model)
    assert not {0, 20, 21, 22, 23, 24} & set(result.neighbors[[0, 20]].ravel())
    assert_allclose(result.label_doubt[20:], result.label_doubt[0], atol=1e-5)


@pytest.mark.parametrize("y", [[0] * 8, [0] * 5 + [1], list(range(8)), [0, 0, 1, 1], [0]])
def test_too_little_to_judge_is_said(y):
    result = sv.audit(classes()[0][: len(y)], y)
    assert (
        not result.label_doubt.any()
        and "two classes of at least two pictures each" in result.notes[-1]
    )


@pytest.mark.parametrize(("sparse", "model"), [(csr_array, None), (coo_matrix, COSINE)])
def test_sparse_rows_are_judged_as_dense_ones(sparse, model):
    X, y = classes(6)
    X[X < 0], y[3] = 0, 1
    result = sv.audit(sparse(X), y, model=model)
    assert result.wrong_labels.tolist() == [3]
    assert_allclose(result.label_doubt, sv.audit(X, y, model=model).label_doubt, atol=1e-3)


def test_a_class_of_one_is_not_judged():
    X, y = classes(3, 3)
    y[0] = 7
    result = sv.audit(X, y)
    assert result.judged.tolist() == [False] + [True] * 8 and "such as 7" in result.notes[-1]


def test_bad_input():
    X, y = classes()
    with pytest.raises(ValueError, match="180 images but 3 labels"):
        sv.audit(X, y[:3])
    with pytest.raises(ValueError, match="splits must"):
        sv.audit(X, y, splits=["train"])
    with pytest.raises(ValueError, match="None of the images"):
        sv.audit(["no.jpg", "nor.jpg"], [0, 1])


@pytest.mark.parametrize("n_wrong", [5, 12])
def test_images_of_a_large_class_are_found_in_a_small_one(n_wrong):
    X, y = classes(8, 200, noise=1.5)
    kept = (y == 0) | (np.arange(len(y)) % 200 < 10)
    X, y = X[kept], y[kept]
    y[:n_wrong] = 1
    assert sorted(sv.audit(X, y).wrong_labels) == list(range(n_wrong))


def test_a_fifth_of_all_labels_may_have_moved_to_the_next_class():
    X, y = classes(6, 30, noise=1.8)
    moved = np.arange(180) % 5 == 0
    found = sv.audit(X, (y + moved) % 6).wrong_labels
    assert moved[found].all() and len(found) >= 0.8 * moved.sum()


def test_poor_pictures_are_judged_against_their_own_set():
    photos = [Image.fromarray(sv.images.read_image(path, size=96)) for path in FIRST + SECOND]
    spoilers = [
        lambda photo: photo.point(lambda value: value // 10),
        lambda photo: photo.point(lambda value: value + 170),
        lambda photo: photo.filter(ImageFilter.GaussianBlur(3)),
    ]
    spoilt = [spoil(photo) for spoil, photo in zip(spoilers, photos, strict=False)]
    result = sv.audit(spoilt + photos)
    assert [rows.tolist() for rows in (result.dark, result.blown_out, result.blurred)] == [
        [0],
        [1],
        [2],
    ]
    for spoil in spoilers:
        alike = sv.audit(list(map(spoil, photos)), [""] * 8, unlabelled="")
        assert not any(alike.counts().values())


def test_near_duplicates_and_parts_of_one_file_leak_but_are_no_copies():
    photo = Image.fromarray(sv.images.read_image(FIRST[0], size=120))
    boxes = [sv.images.Crop(str(FIRST[1]), (0, 0, right, 200)) for right in (200, 180)]
    X = [photo.resize((60, 60)), bar(photo, np.random.default_rng(0)), photo, *boxes]
    result = sv.audit(X, [""] * 5, splits=list("abaab"), unlabelled="")
    assert result.groups.tolist() == [0, 0, 0, 1, 1]
    assert [group.tolist() for group in result.copies] == [[2, 0]]
    assert [group.tolist() for group in result.near_duplicates] == [[0, 1, 2]]
    assert [group.tolist() for group in result.leaks] == [[0, 1, 2], [3, 4]]
