"""
An SVM kernel
=============

``exp(-gamma * distance)`` makes a kernel of any distance. The pipeline is an ordinary classifier
of images, and takes ordinary cross-validation.
"""

import matplotlib.pyplot as plt
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import sklearn_semvis as sv

data = sv.datasets.load_fashion_sample()
chi2 = make_pipeline(sv.GISTTransformer(), sv.DirectDistance("chi2"))
svm = make_pipeline(sv.DistanceTransformer(chi2, output="kernel"), SVC(kernel="precomputed", C=10))
predicted = cross_val_predict(svm, data.images, data.target, cv=5)

_, ax = plt.subplots(figsize=(6, 5.5), layout="constrained")
ConfusionMatrixDisplay.from_predictions(
    data.target, predicted, xticks_rotation="vertical", cmap="Blues", colorbar=False, ax=ax
)
ax.set_title(f"χ² kernel on GIST: {(predicted == data.target).mean():.0%} right")
plt.show()
