"""The classifier whose confusions Brust and Denzler study."""

import copy
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, check_scalar
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._utils import ReleaseMixin, Seed, as_generator, check_number, progress_bar, resolve_device
from ..images import Samples, check_images, read_image

_SIZE = 32
_SHIFT = 4
_PREDICTION_BATCH = 256


class ResNet32Classifier(ClassifierMixin, ReleaseMixin, BaseEstimator):
    """ResNet-32 for small images, trained from scratch. It needs the extra ``deep``.

    Images are resized to 32 x 32. Training follows He et al. (2016): random shifts of up to four
    pixels and mirror images, and SGD with momentum 0.9 whose rate falls tenfold after half and
    after three quarters of the steps. The default length needs a GPU.

    Parameters
    ----------
    n_epochs : int, default=164
        Passes over the images. The default is He et al.'s 64,000 steps on 50,000 images.
    batch_size : int, default=128
        Images in each step.
    learning_rate : float, default=0.1
        The initial rate.
    weight_decay : float, default=1e-4
        The L2 penalty.
    mixed_precision : bool, default=False
        Train in bfloat16, which is faster only on hardware made for it. Prediction is in float32.
    image_shape : tuple of int, optional
        The shape of one image, where ``X`` holds flattened rows.
    device : str, optional
        A PyTorch device. By default a GPU where there is one.
    random_state : int, RandomState instance or None, default=None
        Seeds the weights, the order of the images and their augmentation.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    network_ : torch.nn.Module
        The trained network, on the CPU so that a saved model loads anywhere.
    mean_, scale_ : ndarray of shape (3,)
        Each channel's mean and standard deviation in the training images.
    loss_curve_ : list of float
        The mean training loss in each epoch.

    Examples
    --------
    >>> from sklearn_semvis import ResNet32Classifier
    >>> from sklearn_semvis.datasets import fetch_cifar100
    >>> train = fetch_cifar100(split="train")  # doctest: +SKIP
    >>> model = ResNet32Classifier().fit(train.images, train.target)  # doctest: +SKIP
    """

    def __init__(
        self,
        *,
        n_epochs: int = 164,
        batch_size: int = 128,
        learning_rate: float = 0.1,
        weight_decay: float = 1e-4,
        mixed_precision: bool = False,
        image_shape: tuple[int, ...] | None = None,
        device: str | None = None,
        random_state: Seed = None,
        verbose: bool = False,
    ) -> None:
        self.n_epochs = n_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.mixed_precision = mixed_precision
        self.image_shape = image_shape
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Samples, y: ArrayLike) -> Self:
        """Train on the images ``X`` and their classes ``y``."""
        from ._resnet_network import make_network, torch

        check_number(self.n_epochs, "n_epochs", 1)
        check_number(self.batch_size, "batch_size", 1)
        check_scalar(
            self.learning_rate, "learning_rate", Real, min_val=0, include_boundaries="neither"
        )
        check_number(self.weight_decay, "weight_decay", 0.0)
        device = resolve_device(torch, self.device)
        images, labels = check_images(X, self.image_shape), column_or_1d(y, warn=True)
        check_consistent_length(images, labels)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise ValueError("ResNet32Classifier needs at least two classes, but got one class.")

        pixels = _read(images)
        self.mean_, self.scale_ = _channel_statistics(pixels)
        rng = as_generator(self.random_state)
        network = make_network(len(classes), seed=int(rng.integers(2**31))).to(device)
        self.loss_curve_ = self._train(network, pixels, codes, rng)
        self.network_ = network.cpu().eval()
        self.classes_ = classes
        return self

    def predict_proba(self, X: Samples) -> np.ndarray:
        """The probability of each class for each image, in the order of ``classes_``."""
        check_is_fitted(self, "network_")
        from ._resnet_network import torch

        images = check_images(X, self.image_shape)
        device = resolve_device(torch, self.device)
        network = self.network_ if device.type == "cpu" else copy.deepcopy(self.network_).to(device)
        probabilities = np.empty((len(images), len(self.classes_)))
        with torch.inference_mode():
            for start in range(0, len(images), _PREDICTION_BATCH):
                rows = slice(start, start + _PREDICTION_BATCH)
                batch = torch.as_tensor(self._standardised(_read(images[rows])), device=device)
                probabilities[rows] = network(batch).cpu().double().softmax(dim=1).numpy()
        return probabilities

    def predict(self, X: Samples) -> np.ndarray:
        """The likeliest class of each image."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        return tags

    def _train(
        self, network: Any, pixels: np.ndarray, codes: np.ndarray, rng: np.random.Generator
    ) -> list[float]:
        from ._resnet_network import torch

        device = next(network.parameters()).device
        starts = range(0, len(pixels), self.batch_size)
        n_steps = self.n_epochs * len(starts)
        optimizer = torch.optim.SGD(
            network.parameters(), self.learning_rate, momentum=0.9, weight_decay=self.weight_decay
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: 0.1 ** ((step >= n_steps / 2) + (step >= n_steps * 3 / 4))
        )
        losses = []
        epochs = progress_bar(range(self.n_epochs), "ResNet-32", shown=bool(self.verbose))
        for _ in epochs:
            order = rng.permutation(len(pixels))
            total = torch.zeros((), device=device)
            for start in starts:
                rows = order[start : start + self.batch_size]
                batch = self._standardised(augment(pixels[rows], rng))
                with torch.autocast(device.type, torch.bfloat16, enabled=self.mixed_precision):
                    scores = network(torch.as_tensor(batch, device=device))
                target = torch.as_tensor(codes[rows], device=device)
                loss = torch.nn.functional.cross_entropy(scores.float(), target)
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                schedule.step()
                total += loss.detach() * len(rows)
            losses.append(total.item() / len(pixels))
            if not np.isfinite(losses[-1]):
                raise ValueError(f"Training diverged: lower learning_rate={self.learning_rate}.")
            epochs.set_postfix(loss=losses[-1])
        optimizer.zero_grad()  # Gradients would double the size of a saved model.
        return losses

    def _standardised(self, pixels: np.ndarray) -> np.ndarray:
        return ((pixels - self.mean_) / self.scale_).transpose(0, 3, 1, 2)


def augment(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random crop of each zero-padded image, mirrored half of the time."""
    n = len(pixels)
    padded = np.pad(pixels, ((0, 0), (_SHIFT, _SHIFT), (_SHIFT, _SHIFT), (0, 0)))
    rows, columns = rng.integers(2 * _SHIFT + 1, size=(2, n, 1)) + np.arange(_SIZE)
    columns = np.where(rng.random((n, 1)) < 0.5, columns[:, ::-1], columns)
    return padded[np.arange(n)[:, None, None], rows[:, :, None], columns[:, None, :]]


def _read(images: Any) -> np.ndarray:
    return np.stack([read_image(image, size=_SIZE) for image in images])


def _channel_statistics(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and standard deviation, from a few thousand evenly spaced images."""
    sample = pixels[:: max(1, len(pixels) // 2000)].reshape(-1, 3)
    return sample.mean(0).astype(np.float32), np.maximum(sample.std(0), 1).astype(np.float32)
