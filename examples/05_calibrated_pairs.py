"""
A calibrated pair classifier
============================

``PairClassifier`` takes labelled pairs, and calibration turns its distances into probabilities.
They hold for the share of positive pairs that was seen in training, here one in ten.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.calibration import CalibratedClassifierCV, CalibrationDisplay
from sklearn.metrics import RocCurveDisplay

import sklearn_semvis as sv

data = sv.datasets.load_fashion_sample()
gist = sv.GISTTransformer()
pool = sv.BackgroundPool.build(data.background_images, data.background_target, extractor=gist)
features = pool.extractor.transform(data.images)


def labelled_pairs(rows):
    pairs = rows[np.transpose(np.triu_indices(len(rows), 1))[::3]]
    return features[pairs], data.target[pairs[:, 0]] == data.target[pairs[:, 1]]


# No image is in both a training pair and a test pair.
train, test = map(labelled_pairs, np.split(np.random.default_rng(0).permutation(300), 2))
classifier = sv.PairClassifier(sv.ImageNetDistance(pool, n_neighbors=30))
calibrated = CalibratedClassifierCV(classifier, method="isotonic", cv=sv.ImageDisjointKFold(2))
calibrated.fit(*train)

_, (left, right) = plt.subplots(1, 2, figsize=(9, 4.2), layout="constrained")
RocCurveDisplay.from_estimator(calibrated, *test, name="ImageNet distance", ax=left)
CalibrationDisplay.from_estimator(calibrated, *test, name="ImageNet distance", ax=right)
plt.show()
