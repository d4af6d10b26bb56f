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
_, ax = plt.subplots(figsize=(5.5, 3.6), layout="constrained")
ax.plot(counts, [model.score(X[is_known], data.target[is_known]) for model in models], "o-")
ax.set(xlabel="Examples of each class", ylabel="Accuracy on the known classes", xticks=counts)
plt.show()

# %%
# Sneakers look like ankle boots, so the threshold is strict, and most known images get no name.
model = sv.FewShotClassifier(unknown_label="unknown").fit(*examples(known, 10))
named = model.predict(X) != "unknown"
print(
    f"Named: {named[is_known].mean():.0%} of known images, {named[~is_known].mean():.0%} of others."
)

# %%
# A class can be added at any time.
model = sv.FewShotClassifier().fit(*examples(known, 5)).partial_fit(*examples(["sandal"], 5))
print(f"{np.mean(model.predict(X[data.target == 'sandal']) == 'sandal'):.0%} of sandals are found.")
