import numpy as np
import pandas as pd
import pytest

import sklearn_semvis as sv
from sklearn_semvis.experiments import evaluate_pairs
from sklearn_semvis.experiments._pairs import draw_folds


def clusters(seed, n_classes=20, per_class=8):
    rng = np.random.default_rng(seed)
    y = np.arange(n_classes * per_class) % n_classes
    return np.exp(
        0.3 * rng.normal(size=(n_classes, 10))[y] + 0.4 * rng.normal(size=(len(y), 10))
    ), y


def test_the_papers_pair_counts():
    codes = np.arange(2040) % 102
    for train, test in draw_folds(codes, 10, 2, np.random.default_rng(0)):
        same, _ = sv.metrics.all_pairs(np.zeros((510, 510)), codes[test])
        assert (len(same), same.sum()) == (129_795, 2295)
        assert not set(codes[train]) & set(codes[test])


def test_intervals_cover_the_auc_of_the_population_of_classes():
    X, y = clusters(99, n_classes=400)
    truth = sv.DirectDistance().fit(X).score(X, y)
    results = [evaluate_pairs(*clusters(seed), methods=["direct"], draws=1) for seed in range(30)]
    low, high = np.transpose([result.methods["direct"].auc_interval for result in results])
    assert np.mean((low <= truth) & (truth <= high)) >= 0.8
    assert np.mean(high - low) < 0.2


def test_a_model_never_meets_its_training_images_in_the_test():
    class Spy(sv.DirectDistance):
        def fit(self, X, y):
            self.seen_ = set(X[:, 0])
            return super().fit(X, y)

        def pairwise_distances(self, X, Y=None):
            overlaps.append(self.seen_ & set(X[:, 0]))
            return super().pairwise_distances(X, Y)

    overlaps = []
    result = evaluate_pairs(*clusters(0), methods={"spy": Spy()}, draws=2)
    assert overlaps == [set()] * 4
    plain = evaluate_pairs(*clusters(0), methods=["direct"], draws=2)
    assert result.methods["spy"].auc == plain.methods["direct"].auc
    assert pd.DataFrame(result.records()).method.tolist() == ["spy"]


def test_overlap_and_absent_rows():
    X, y = clusters(0, n_classes=4)
    names = np.array(["Goldfish", "sports_car", "sku-1", "sku-2"])[y]
    background, codes = clusters(1, n_classes=4, per_class=60)
    background[:3] = X[:3]
    labels = np.array(["n01443537", "Sports car", "sku-3", "sku-4"])[codes]
    pool = sv.BackgroundPool.from_features(background, labels)
    result = evaluate_pairs(X, names, background=pool, methods=["imagenet-ch", "imagenet-jc"])
    assert result.pool.shared_labels == ["Goldfish", "sports_car"]
    assert result.pool.n_near_duplicates == 3
    assert list(result.methods) == ["imagenet-ch"]
    assert "WordNet" in result.absent["imagenet-jc"]
    assert max(result.auc_by_k["imagenet-ch"]) == 200


def test_a_plural_is_shared_and_features_of_another_kind_are_not_counted():
    X, y = clusters(0, n_classes=4)
    pool = sv.BackgroundPool.from_features(X[:, :5], np.array(["airplane", "head", "x", "y"])[y])
    names = np.array(["airplanes", "chief", "sku-1", "sku-2"])[y]
    result = evaluate_pairs(X, names, background=pool, methods=["direct"])
    assert result.pool.shared_labels == ["airplanes"]
    assert result.pool.n_near_duplicates is None


def test_the_default_methods_on_features_and_the_sweep_over_k(tmp_path):
    X, y = clusters(0, n_classes=8)
    pool = sv.BackgroundPool.from_features(*clusters(1), path=tmp_path / "pool")
    result = evaluate_pairs(X, y, background=tmp_path / "pool", draws=1)
    assert list(result.methods) == [
        "direct",
        "learned",
        "lmnn",
        "imagenet-ch",
        "imagenet-soft",
        "best",
    ]
    models = {k: sv.ImageNetDistance(pool, n_neighbors=k) for k in (1, 3, 10, 25, 50, 100)}
    refitted = evaluate_pairs(X, y, methods=models, draws=1, sweep_k=False).methods
    assert result.auc_by_k["imagenet-ch"] == pytest.approx({k: refitted[k].auc for k in models})


@pytest.mark.parametrize(
    ("n_classes", "options", "message"),
    [
        (3, {}, "at least 4 classes"),
        (4, {"per_class": 1}, "per_class"),
        (4, {"draws": 0}, "draws"),
        (4, {"methods": ["color"]}, "X holds features"),
        (2000, {}, "limit is 12,000"),
    ],
)
def test_refusals(n_classes, options, message):
    with pytest.raises(ValueError, match=message):
        evaluate_pairs(*clusters(0, n_classes), **options)


def test_the_imagenet_distance_beats_gist_on_caltech(data):
    photos = sv.datasets.load_image_folder(data.caltech())
    background = sv.datasets.load_image_folder(data.tiny_imagenet() / "train")
    pool = sv.BackgroundPool.build(
        background.images, background.target, extractor=sv.GISTTransformer(), n_jobs=2
    )
    methods = evaluate_pairs(
        pool.extractor.transform(photos.images),
        photos.target,
        background=pool,
        methods=["gist", "imagenet-ch"],
        draws=5,
        sweep_k=False,
    ).methods
    assert 0.66 < methods["gist"].auc < 0.695
    assert methods["imagenet-ch"].auc > methods["gist"].auc
