import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_semvis import ResNet32Classifier
from sklearn_semvis.datasets import load_fashion_sample
from sklearn_semvis.experiments._resnet import augment
from tests.matrix_input import MatrixInput

torch = pytest.importorskip("torch")


@pytest.fixture(autouse=True)
def one_thread():
    """Beside other test processes, PyTorch's threads spend most of their time waiting."""
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(n_threads)


@pytest.fixture(scope="module")
def clothes():
    sample = load_fashion_sample()
    kept = np.isin(sample.target, ["sneaker", "trouser"])
    return sample.images[kept], sample.target[kept]


class RowClassifier(MatrixInput, ResNet32Classifier):
    def fit(self, X, y):
        return super().fit(self.images(X, reset=True), y)

    def predict_proba(self, X):
        return super().predict_proba(self.images(X))

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # It trains for one epoch here.
        return tags


@pytest.fixture
def small(monkeypatch):
    """Smaller images and fewer layers make dozens of fits quick."""
    monkeypatch.setattr("sklearn_semvis.experiments._resnet._SIZE", 8)
    monkeypatch.setattr("sklearn_semvis.experiments._resnet_network._BLOCKS_PER_STAGE", 1)


@parametrize_with_checks([RowClassifier(n_epochs=1, device="cpu")])
def test_scikit_learns_checks(estimator, check, small):
    check(estimator)


def test_it_learns_and_survives_a_pickle(clothes):
    X, y = clothes
    model = ResNet32Classifier(n_epochs=10, batch_size=8, learning_rate=0.02, random_state=0)
    model.fit(X[:32], y[:32])
    assert is_classifier(model)
    assert model.loss_curve_[-1] < model.loss_curve_[0] / 2
    assert model.score(X[32:], y[32:]) > 0.85
    probabilities = model.predict_proba(X[:5])
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_allclose(
        pickle.loads(pickle.dumps(model)).predict_proba(X[4:5]), probabilities[4:], 1e-3
    )


def test_the_seed_settles_the_result(clothes, small):
    X, y = clothes[0][:5], clothes[1][:5]
    model = ResNet32Classifier(n_epochs=1, batch_size=4, learning_rate=0.001, device="cpu")
    first, again, other = (
        clone(model).set_params(random_state=seed).fit(X, y).predict_proba(X) for seed in (0, 0, 1)
    )
    assert_allclose(first, again, atol=1e-5)
    assert not np.allclose(first, other, atol=1e-3)


def test_the_network_has_the_published_size():
    from sklearn_semvis.experiments._resnet_network import make_network

    network = make_network(10, seed=0)
    assert sum(isinstance(m, torch.nn.Conv2d | torch.nn.Linear) for m in network.modules()) == 32
    assert round(sum(p.numel() for p in network.parameters()) / 1e6, 2) == 0.46  # He et al.


def test_augmentation_gives_every_shift_and_mirror_image():
    image = np.random.default_rng(0).integers(1, 256, (32, 32, 3), dtype=np.uint8)
    padded = np.pad(image, ((4, 4), (4, 4), (0, 0)))
    crops = [padded[i : i + 32, j : j + 32] for i in range(9) for j in range(9)]
    expected = {view.tobytes() for crop in crops for view in (crop, crop[:, ::-1])}
    made = augment(np.repeat(image[None], 2000, axis=0), np.random.default_rng(0))
    assert {view.tobytes() for view in made} == expected


def test_bad_input(clothes, small):
    X, y = clothes
    with pytest.raises(NotFittedError):
        ResNet32Classifier().predict(X)
    with pytest.raises(ValueError, match="two classes"):
        ResNet32Classifier().fit(X[:2], ["a", "a"])
    with pytest.raises(ValueError, match="inconsistent"):
        ResNet32Classifier().fit(X, y[:3])
    with pytest.raises(ValueError, match="n_epochs"):
        ResNet32Classifier(n_epochs=0).fit(X, y)
    with pytest.raises(ValueError, match="diverged"):
        ResNet32Classifier(n_epochs=9, learning_rate=1e20, random_state=0).fit(X[:4], y[:4])
