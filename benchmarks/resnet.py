"""A short CPU run of ResNet-32 on CIFAR-100, beside the study's default classifier.

SEMVIS_CIFAR100_TRAIN names a folder with the 50,000 training images: `cifar-100-binary`, or class
folders. Without it they are downloaded. The predictions are cached: delete them to train again.
"""

import os
from pathlib import Path

import joblib
import numpy as np
from sklearn.metrics import confusion_matrix

import sklearn_semvis as sv
from sklearn_semvis.datasets import fetch_cifar100, load_cifar100, load_image_folder
from sklearn_semvis.experiments._study._confusion import default_classifier
from tests import real_data

SETTINGS = {"n_epochs": 6, "batch_size": 64, "mixed_precision": True, "random_state": 0}


def training_set():
    folder = os.environ.get("SEMVIS_CIFAR100_TRAIN")
    if folder and not Path(folder, "train.bin").exists():
        return load_image_folder(folder)
    return fetch_cifar100(split="train", source=folder)


def resnet_predictions(train, test):
    file = real_data.CACHE / f"resnet-{joblib.hash((SETTINGS, train.target))}.npy"
    if not file.exists():
        model = sv.ResNet32Classifier(**SETTINGS, device="cpu", verbose=True)
        np.save(file, model.fit(train.images, train.target).predict(test.images))
    return np.load(file)


def run():
    train, test = training_set(), load_cifar100(real_data.cifar100())
    gist = sv.GISTTransformer(n_jobs=-1)
    train_gist, test_gist = gist.transform(train.images), gist.transform(test.images)
    linear = default_classifier(train_gist).fit(train_gist, train.target)
    trained_on = f"{len(train.images):,} training images"
    resnet = f"ResNet-32, {SETTINGS['n_epochs']} epochs on a CPU"
    for name, data, predictions in [
        ("Default (LDA on GIST)", "The test images, cross-validated", None),
        ("Default (LDA on GIST)", trained_on, linear.predict(test_gist)),
        (resnet, trained_on, resnet_predictions(train, test)),
    ]:
        confusions = None if predictions is None else confusion_matrix(test.target, predictions)
        result = sv.experiments.study(
            test.images,
            test.target,
            mapping=test.synsets,
            confusions=confusions,
            measures=["gist"],
            descriptor="gist",
            descriptors=[],
            n_jobs=-1,
        )
        h3 = result.hypotheses[2]
        yield {
            "Classifier": name,
            "Trained on": data,
            "Test accuracy %": f"{100 * result.accuracy:.1f}",
            "H3 ρ": f"{h3['rho']:.3f}",
            "Off the diagonal": f"{h3['rho_off_diagonal']:.3f}",
            "Identity baseline": f"{h3['baseline']:.3f}",
        }
    yield {
        "Classifier": "The paper: five ResNet-32. Full training needs a GPU and was not run here",
        "Trained on": trained_on,
        "H3 ρ": "0.39",
        "Identity baseline": "0.21",
    }
