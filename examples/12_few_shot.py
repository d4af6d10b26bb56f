"""
A few examples of each class
============================

Learn seven kinds of product from a few pictures each, and answer "unknown" for the other three.
"""

import matplotlib.pyplot as plt
import numpy as np

import sklearn_semvis as sv

data = sv.datasets.load_fashion_sample()
known = ["ankle boot", "bag", "coat", "dress", "sneaker", "t-shirt", "trouser"]
is_known = np.isin(data.target, known)

# GIST needs no download. Given the images themselves, the classifier would use DeepDistance.
gist = sv.GISTTransformer()
X = gist.transform(data.images)


def examples(names, count):
    y = data.background_target
    rows = np.concatenate([np.flatnonzero(y == name)[:count] for name in names])
    return gist.transform(data.background_images[rows]), y[rows]


counts = [1, 2, 5, 10]
models = [sv.FewShotClassifier().fit(*examples(known, count)) for count in counts]
_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
left.plot(counts, [model.score(X[is_known], data.target[is_known]) for model in models], "o-")
left.set(xlabel="Examples of each class", ylabel="Accuracy on the known classes", xticks=counts)

# Sneakers look like ankle boots, so the threshold is strict, and many known images get no name.
rates = [0.1, 0.2, 0.3, 0.5]
models = [sv.FewShotClassifier(unknown_label="unknown", unknown_rate=rate) for rate in rates]
named = np.array([model.fit(*examples(known, 10)).predict(X) != "unknown" for model in models])
right.plot(rates, named[:, is_known].mean(axis=1), "o-", label="Known classes")
right.plot(rates, named[:, ~is_known].mean(axis=1), "o-", label="Other classes")
right.set(xlabel="unknown_rate", ylabel="Share of images that get a name", xticks=rates)
right.legend()
plt.show()

# %%
# A class can be added at any time.
model = sv.FewShotClassifier().fit(*examples(known, 5)).partial_fit(*examples(["sandal"], 5))
print(f"{np.mean(model.predict(X[data.target == 'sandal']) == 'sandal'):.0%} of sandals are found.")
