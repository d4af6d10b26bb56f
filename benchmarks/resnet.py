"""Brust and Denzler's three hypotheses on CIFAR-100, with five ResNet-32 as in their paper.

The networks are `ResNet32Classifier`s at their defaults, with the seeds 0 to 4. They take a GPU to
train, so their confusions on the test set are read from the test data.
"""

import numpy as np

import sklearn_semvis as sv
from tests import real_data


def run():
    test = sv.datasets.load_cifar100(real_data.cifar100())
    confusions = real_data.resnet_confusions(test.target_names)
    accuracies = 100 * np.trace(confusions, axis1=1, axis2=2) / len(test.target)
    result = sv.experiments.study(
        test.images,
        test.target,
        mapping=test.synsets,
        confusions=confusions,
        descriptor="gist",
        descriptors=(),
        n_jobs=-1,
    )
    assert not result.sampled
    for paper, h in zip(["0.23", "0.21", "0.39"], result.hypotheses, strict=True):
        yield {
            "Figure": h["name"].upper(),
            "Paper": paper,
            "Here": f"{h['rho']:.3f}",
            "Off the diagonal": f"{h['rho_off_diagonal']:.3f}",
            "Mantel p": f"{h['p_value']:.3f}",
        }
    baseline = f"{result.hypotheses[2]['baseline']:.3f}"
    yield {"Figure": "Confusion with the identity baseline", "Paper": "0.21", "Here": baseline}
    spread = f"{accuracies.min():.1f}% to {accuracies.max():.1f}%"
    yield {"Figure": "Accuracy of the networks", "Here": spread}
