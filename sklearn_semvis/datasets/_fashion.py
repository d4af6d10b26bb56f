"""The sample of Fashion-MNIST that ships in the package."""

import numpy as np
from sklearn.utils import Bunch

from ._bunch import PACKAGE_DATA, labelled_images, shipped_synsets


def load_fashion_sample() -> Bunch:
    """Load 3,000 small grey images of clothes, for demonstrations and tests.

    They come from Fashion-MNIST (Zalando Research, MIT licence). The background has the same ten
    categories as the queries, which is easier than Deselaers and Ferrari's protocol.

    Returns
    -------
    Bunch
        ``images`` (uint8, 300 x 28 x 28), ``target`` (class names), ``target_names``,
        ``background_images`` (2,700 others), ``background_target``, ``synsets`` (class names to
        WordNet 3.0 ids, model-labelled) and ``DESCR``. ``boxes`` is None.

    Examples
    --------
    >>> from sklearn_semvis.datasets import load_fashion_sample
    >>> sample = load_fashion_sample()
    >>> sample.images.shape, sample.background_images.shape
    ((300, 28, 28), (2700, 28, 28))
    >>> sample.synsets["sandal"]
    'n04133789'
    """
    synsets = shipped_synsets("fashion-synsets.csv")
    names = np.array(list(synsets))  # The table is in the order of Fashion-MNIST's label codes.
    with np.load(PACKAGE_DATA / "fashion-sample.npz") as arrays:
        return labelled_images(
            arrays["images"],
            names[arrays["labels"]],
            synsets=synsets,
            background_images=arrays["background_images"],
            background_target=names[arrays["background_labels"]],
            DESCR=(PACKAGE_DATA / "fashion-sample.txt").read_text("utf-8"),
        )
