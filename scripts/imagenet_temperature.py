"""Find the temperature at which ImageNetClassifier names concepts, on CIFAR-100's test set.

It is the lowest, and so the most specific, at which both confidences below hold. The manual reports
on Caltech-101, which has no part in this.

python -m scripts.imagenet_temperature
"""

import numpy as np

import sklearn_semvis as sv
from benchmarks._imagenet import described, judged, senses
from sklearn_semvis.distances._imagenet import _classifier

CONFIDENCES = 0.9, 0.95

if __name__ == "__main__":
    (X, y), right = described("cifar"), senses("cifar")
    models = [sv.TaxonomyClassifier(sv.ImageNetClassifier(), confidence=c) for c in CONFIDENCES]
    for temperature in np.arange(0.7, 1.25, 0.05).round(2):
        _classifier._TEMPERATURE = temperature
        shares = [judged(model.fit().predict(X), y, right)[0] for model in models]
        print(f"{temperature}: right {np.round(shares, 3)}")
        if np.greater_equal(shares, CONFIDENCES).all():
            break
