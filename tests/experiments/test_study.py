import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse
from scipy.spatial.distance import cdist, squareform
from scipy.stats import spearmanr
from skimage.metrics import structural_similarity
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline

from sklearn_semvis import BackgroundPool, ColorHistTransformer, GISTTransformer, Taxonomy
from sklearn_semvis.datasets import load_dataset
from sklearn_semvis.experiments import _sample, study
from sklearn_semvis.experiments._hierarchy import analyze_hierarchy
from sklearn_semvis.experiments._sample import sample_evenly
from sklearn_semvis.experiments._study import _visual
from sklearn_semvis.taxonomy import UnresolvedConceptsError

GROUPS = Taxonomy.from_edges([(f"c{i:02}", f"group{i // 4}") for i in range(16)])
QUICK = {"taxonomy": GROUPS, "n_permutations": 199, "descriptor": "gist"}


def grouped_features(per_class=15):
    """16 classes, whose centres lie in the four groups of the taxonomy."""
    rng = np.random.default_rng(0)
    centres = 2 * rng.normal(size=(4, 8)).repeat(4, axis=0) + 0.5 * rng.normal(size=(16, 8))
    codes = np.arange(16 * per_class) % 16
    return centres[codes] + rng.normal(size=(len(codes), 8)), np.char.mod("c%02d", codes)


def small_images(n=24):
    rng = np.random.default_rng(0)
    y = np.array(["c00", "c01", "c04", "c08", "c00"])[np.arange(n) % 5]
    return rng.integers(0, 256, (n, 12, 12, 3), dtype=np.uint8), y


def means_by_class(values, y):
    return np.array(
        [[values[y == a][:, y == b].mean() for b in np.unique(y)] for a in np.unique(y)]
    )


@pytest.fixture(scope="module")
def result():
    return study(*grouped_features(), **QUICK)


@pytest.mark.parametrize("grey", [False, True])
def test_visual_measures_equal_brute_force(monkeypatch, grey):
    monkeypatch.setattr(_visual, "TILE", 7)  # Classes then straddle tiles.
    X, y = small_images()
    X = X[..., :1].repeat(3, axis=-1) if grey else X
    found = study(X, y, image_size=12, descriptors=(), n_jobs=2, **QUICK).visual
    rows, gist = X.reshape(len(X), -1) / 255, GISTTransformer().transform(X)
    expected = {
        "mse": 1 / (1 + cdist(rows, rows, "sqeuclidean") / rows.shape[1]),
        "mad": 1 / (1 + cdist(rows, rows, "cityblock") / rows.shape[1]),
        "ssim": np.array([[structural_similarity(a, b, channel_axis=-1) for b in X] for a in X]),
        "gist": 1 / (1 + cdist(gist, gist)),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], means_by_class(values, y), atol=1e-6, err_msg=name)


def test_hypotheses_equal_brute_force(result):
    def mean_of_scaled(matrices):
        return np.mean([(m - m.min()) / (m.max() - m.min()) for m in matrices], axis=0).round(12)

    V, S = mean_of_scaled(result.visual.values()), mean_of_scaled(result.semantic.values())
    features, confusion = result.visual["features"], result.visual["confusion"].round(12)
    pairs = [(V, S), (confusion, features), (confusion, S)]
    for found, (a, b) in zip(result.hypotheses, pairs, strict=True):
        assert found["rho"] == pytest.approx(spearmanr(a.ravel(), b.ravel()).statistic)
        assert found["baseline"] == pytest.approx(
            spearmanr(a.ravel(), np.eye(16).ravel()).statistic
        )
        off_diagonal = [squareform(m, checks=False) for m in (a, b)]
        assert found["rho_off_diagonal"] == pytest.approx(spearmanr(*off_diagonal).statistic)
        assert found["verdict"] == "supported"
    assert sorted(result.aggregates["SN"].flat) == sorted(result.aggregates["S"].flat)
    assert abs(result.overview.matrix_off_diagonal[0, 2]) < 0.3


def test_wrong_taxonomy_is_not_supported():
    crossed = Taxonomy.from_edges([(f"c{i:02}", f"group{i % 4}") for i in range(16)])
    found = study(*grouped_features(), taxonomy=crossed)
    assert [h["verdict"] for h in found.hypotheses] == [
        "not supported",
        "supported",
        "not supported",
    ]
    assert "Not shown" in found.findings[0]


def test_link_that_does_not_beat_the_identity_is_weak():
    confusions = 50 * np.eye(16)
    for first in (0, 4, 8, 12):
        confusions[first, first + 1] = 1
    h3 = study(*grouped_features(), confusions=confusions, **QUICK).hypotheses[2]
    assert h3["p_value"] < 0.05
    assert h3["verdict"] == "weak"


def test_faultless_classifier_and_flat_taxonomy_are_untestable():
    flat = Taxonomy.from_edges([(f"c{i:02}", "thing") for i in range(16)])
    found = study(*grouped_features(), taxonomy=flat, confusions=np.eye(16))
    assert {h["verdict"] for h in found.hypotheses} == {"untestable"}
    plain = json.loads(json.dumps(found.to_dict(), allow_nan=False))
    assert plain["correlations"]["h1"]["p_value"] is None
    assert all("cannot be tested" in finding for finding in found.findings[:3])


@pytest.mark.parametrize(
    ("classes", "n_permutations"), [([0, 1, 4], 199), ([0, 1, 4, 5], 199), (range(16), 9)]
)
def test_a_test_that_could_not_succeed_gives_no_verdict(classes, n_permutations):
    X, y = grouped_features()
    rows = np.isin(np.arange(len(y)) % 16, classes)
    found = study(X[rows], y[rows], taxonomy=GROUPS, n_permutations=n_permutations)
    assert found.hypotheses[0]["rho_off_diagonal"] > 0.6
    assert found.hypotheses[0]["verdict"] == "untestable"
    assert "too little data" in found.findings[0]
    assert {c["holds"] for c in found.hierarchy["features", "full"].conclusions} == {None}


def test_random_labels_rarely_support_a_hypothesis():
    (X, y), rng = grouped_features(), np.random.default_rng(0)
    options = {"taxonomy": GROUPS, "n_permutations": 39, "descriptors": (), "cv": 2}
    results = [study(X, rng.permutation(y), random_state=i, **options) for i in range(40)]
    significant = [[h["p_value"] <= 0.05 for h in found.hypotheses] for found in results]
    assert np.sum(significant, axis=0).max() <= 6  # A test at 5% exceeds this once in 300 runs.


def test_classes_too_small_to_split_stay_out_of_the_test_of_h2():
    X, y = grouped_features()
    rows = (y != "c00") | (np.arange(len(y)) < 32)
    assert study(X[rows], y[rows], **QUICK).hypotheses[1]["verdict"] == "supported"
    assert study(X[:32], y[:32], **QUICK).hypotheses[1]["verdict"] == "untestable"


def test_a_misplaced_class_is_in_the_disagreeing_pairs():
    X, y = grouped_features()
    X[y == "c00"] += X[y == "c15"].mean(axis=0) - X[y == "c00"].mean(axis=0)
    found = study(X, y, **QUICK)
    alike, different = (
        found.extreme_pairs(kind, 1)[0] for kind in ("look_alike", "look_different")
    )
    assert (alike["first"], alike["second"]) == ("c00", "c15")
    assert different["first"] == "c00"
    assert different["second"] in ("c01", "c02", "c03")
    assert found.findings[3].startswith("Much more alike to look at than in meaning: c00 and c15")
    gaps = pd.DataFrame(found.pairs).gap.abs()
    assert abs(found.extreme_pairs("agreeing")[0]["gap"]) == gaps.min()
    assert abs(found.extreme_pairs("disagreeing")[0]["gap"]) == gaps.max()


def test_no_prototype_is_among_both_the_best_and_the_worst():
    X, y = grouped_features()
    rows = np.isin(y, ["c00", "c01", "c04", "c05"])
    best, worst = study(X[rows], y[rows], **QUICK).prototypes.values()
    assert (len(best), len(worst)) == (4, 3)  # Four classes, two groups and the root.
    assert max(p["q"] for p in best) < min(p["q"] for p in worst)


def test_pandas_takes_the_results(result):
    assert pd.DataFrame(result.pairs).shape == (120, 7)
    assert pd.DataFrame(result.hypotheses).name.tolist() == ["h1", "h2", "h3"]
    assert not result.sampled
    assert not result.notes


@pytest.mark.parametrize(
    "form",
    [
        lambda X: 1e50 * X,
        lambda X: 1e-50 * X,
        lambda X: X - 1e9,
        sparse.csr_array,
        pd.DataFrame,
        np.asfortranarray,
    ],
)
def test_unit_and_container_of_features_do_not_matter(result, form):
    X, y = grouped_features()
    found = study(form(X), pd.Series(y, dtype="category"), **QUICK)
    np.testing.assert_allclose(found.aggregates["V"], result.aggregates["V"], atol=1e-6)
    scales = [r.hierarchy["features", "full"].categories["scale"] for r in (found, result)]
    np.testing.assert_allclose(*(scale / scale.max() for scale in scales), rtol=1e-6)


@pytest.mark.parametrize("dtype", [int, float])
def test_numbered_classes_with_a_mapping(result, dtype):
    X, y = grouped_features()
    names, codes = np.unique(y, return_inverse=True)
    found = study(X, codes.astype(dtype), mapping=dict(enumerate(names)), **QUICK)
    assert found.hypotheses == result.hypotheses
    assert found.concepts == names.tolist()
    assert json.loads(json.dumps(found.to_dict()))["classes"] == list(range(16))


def test_pool_is_sampled_for_pairs_and_streamed_for_the_hierarchy(result):
    pool = BackgroundPool.from_features(*grouped_features())
    np.testing.assert_allclose(
        study(pool, **QUICK).aggregates["V"], result.aggregates["V"], atol=1e-5
    )
    found = study(pool, max_images=100, **QUICK)
    assert (found.n_compared, found.hierarchy["features", "full"].n_images) == (96, 240)


def test_sampling_is_reported_and_prototypes_index_the_whole_data():
    X, y = grouped_features()
    found = study(
        X, y, max_classes=12, max_images=120, max_pairs=2000, confusions=np.eye(16) + 1, **QUICK
    )
    assert found.sampled
    assert (found.n_images, len(found.classes)) == (240, 12)
    assert found.n_pairs <= 2000
    assert [note.startswith("Sampled") for note in found.notes] == [True] * 3
    assert found.accuracy == pytest.approx(2 / 17)
    table = pd.DataFrame(found.hierarchy["features", "full"].categories)
    leaves = table[table.concept.isin(y)]
    assert y[leaves.prototype].tolist() == leaves.concept.tolist()


@pytest.mark.parametrize(
    ("limit", "sizes"), [(20, [2, 5, 6, 6]), (12, [2, 3, 3, 3]), (99, [2, 5, 9, 40])]
)
def test_sampling_cuts_only_the_largest_classes(limit, sizes):
    codes = np.repeat(range(4), [2, 5, 9, 40])
    assert (
        np.bincount(codes[sample_evenly(codes, limit, np.random.default_rng(0))]).tolist() == sizes
    )


@pytest.mark.parametrize("sizes", [[60] * 5, [1, 2, 7, 90, 200]])
def test_sampled_pairs_estimate_all_pairs_without_bias(sizes):
    codes = np.repeat(range(5), sizes)
    X = np.random.default_rng(0).normal(size=(300, 3)) + codes[:, None]
    measure, estimates = _visual.Measure("features", X), []
    for seed in range(40):
        pairs = _visual.Pairs.choose(codes, 3000, np.random.default_rng(seed))
        assert 1500 < len(pairs) <= 3000
        assert len(np.unique(pairs.batches)) > 150  # One batch would hold 77 images.
        estimates.append(pairs.class_means(measure))
    expected = means_by_class(1 / (1 + cdist(X, X)), codes)
    np.testing.assert_allclose(np.mean(estimates, axis=0), expected, atol=0.005)


def test_ten_thousand_images_are_not_sampled():
    pairs = _visual.Pairs.choose(
        np.repeat(range(3), [1, 999, 9000]), 50_000_000, np.random.default_rng(0)
    )
    assert sorted(*pairs.batches) == list(range(10_000))


def test_classifier_gets_images_or_gist_as_it_needs():
    X, y = small_images()
    on_gist, on_images = (
        study(X, y, classifier=model, measures=["gist"], descriptors=(), **QUICK).visual[
            "confusion"
        ]
        for model in (NearestCentroid(), make_pipeline(GISTTransformer(), NearestCentroid()))
    )
    np.testing.assert_array_equal(on_gist, on_images)


def test_mixed_sizes_and_forms(tmp_path):
    X, y = small_images()
    images = [Image.fromarray(x).resize((10 + 9 * i, 40)) for i, x in enumerate(X)]
    images[0].convert("L").save(tmp_path / "grey.png")
    images[:2] = tmp_path / "grey.png", np.asarray(images[1])
    y[-1] = "c12"
    found = study(images, y, descriptors=["gist"], **QUICK)
    assert np.isfinite(found.aggregates["V"]).all()
    assert "32 x 32" in " ".join(found.notes)
    assert "single image" in " ".join(found.notes)
    assert [len(found.examples[label]) for label in ("c00", "c12")] == [4, 1]
    assert found.prototypes["best"][0]["image"].dtype == np.uint8


def test_small_files_are_decoded_once_with_the_same_result(tmp_path, monkeypatch):
    X, y = small_images()
    files = [tmp_path / f"{i}.png" for i in range(len(X))]
    for i, (x, file) in enumerate(zip(X, files, strict=True)):
        Image.fromarray(x).convert("L" if i % 2 else "RGB").resize((20 + 15 * i, 20)).save(file)
    options = {"boxes": [(2, 2, 15, 15)] * 24, "descriptors": ["gist", "color"], **QUICK}
    real, opened = Image.open, []
    monkeypatch.setattr(Image, "open", lambda file: opened.append(file.name) or real(file))
    held = study(files, y, **options)
    assert opened.count(str(files[1])) == 1
    monkeypatch.setattr(_sample, "MAX_PRELOADED_BYTES", 0)
    assert held.to_dict() == study(files, y, **options).to_dict()


def test_boxes_are_clipped_or_reported():
    X, y = small_images()
    boxes = [(2, 2, 99, 9), (5, 5, 5, 9), (20, 20, 30, 30), None] + [(2, 2, 12, 9)] * 20
    with pytest.warns(UserWarning, match="2 box"):
        found = study(X, y, boxes=boxes, descriptors=["color"], measures=["gist"], **QUICK)
    (note,) = found.notes
    assert "21 of 24" in note
    assert "clipped to their image: 1." in note
    assert "2, such as row 1" in note
    rows = np.r_[0, 4:24]
    crops = ColorHistTransformer().transform(X[rows, 2:9, 2:])
    expected = analyze_hierarchy(crops, y[rows], taxonomy=GROUPS, metric="chi2")
    box = found.hierarchy["color", "box"]
    np.testing.assert_allclose(
        box.distance_curve["visual_distance"], expected.distance_curve["visual_distance"]
    )
    np.testing.assert_array_equal(
        box.categories["prototype"], rows[expected.categories["prototype"]]
    )


def test_boxes_of_too_few_classes_are_reported():
    X, y = small_images()
    found = study(
        X, y, boxes=[None] * 24, descriptors={"mine": GISTTransformer(n_blocks=2)}, **QUICK
    )
    assert list(found.hierarchy) == [("mine", "full")]
    assert "crops were not analysed" in found.notes[-1]


def test_unknown_names_fail_before_any_image_is_read():
    with pytest.raises(UnresolvedConceptsError, match="label,synset"):
        study(["missing.jpg"] * 3, ["tiger", "cheetah", "xyzzy"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": None}, "needs labels"),
        ({"y": ["c00"] * 3}, "24 images but 3 labels"),
        ({"y": ["c00", "c01"] * 12}, "at least 3 classes"),
        ({"y": ["c00", "c01", None] * 8}, "none missing"),
        ({"y": [0, 1, 2, np.nan] * 6}, "none missing"),
        ({"X": np.eye(3), "y": ["c00", "c01", "c04"]}, "single image"),
        ({"X": np.full((24, 2), np.nan)}, "NaN"),
        ({"X": np.ones((24, 2)), "boxes": np.ones((24, 4))}, "Pass the images"),
        ({"boxes": np.ones((23, 4))}, r"\(24, 4\)"),
        ({"boxes": [(0, 0.1, 0.5, 1)] * 24}, "fractions"),
        ({"taxonomy": "tree.csv"}, "from_csv"),
        ({"measures": ["psnr"]}, "measures must"),
        ({"descriptors": ["hog"]}, "'hog'"),
        ({"classifier": LinearRegression()}, "must be a scikit-learn classifier"),
        ({"classifier": NearestCentroid(), "confusions": np.eye(4)}, "not both"),
        ({"descriptor": "hog"}, "'hog'"),
        ({"cv": 1}, "cv must"),
        ({"image_size": 6}, "image_size must"),
        ({"max_pairs": 0}, "max_pairs must"),
    ],
)
def test_bad_input(change, message):
    X, y = small_images()
    with pytest.raises(ValueError, match=message):
        study(**{"X": X, "y": y, **QUICK, **change})


def test_cifar100_reproduces_the_paper(data):
    """Only the all-pairs measures are sampled here. The benchmark has all 50 million pairs."""
    cifar = load_dataset(data.cifar100())
    found = study(
        cifar.images,
        cifar.target,
        mapping=cifar.synsets,
        max_pairs=3_000_000,
        descriptor="gist",
        descriptors=(),
        n_jobs=2,
    )
    h1, h2, h3 = found.hypotheses
    assert found.semantic_agreement.rho == pytest.approx(0.89, abs=0.02)
    assert h1["rho"] == pytest.approx(0.23, abs=0.03)
    assert h2["rho"] == pytest.approx(0.21, abs=0.06)
    assert h3["rho"] >= 0.30
    for kind, label in [("look_alike", "forest"), ("look_different", "orchid")]:
        assert any(label in (p["first"], p["second"]) for p in found.extreme_pairs(kind, 10))
    assert {h["verdict"] for h in found.hypotheses} == {"supported"}
