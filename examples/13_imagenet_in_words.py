"""
What two images have in common
==============================

With a classifier of ImageNet's 21,843 categories, the ImageNet distance needs no pool, and says in
words why two images are near. Where the network does not know, it says that. The first run
downloads the classifier, which has 120 MB.
"""

import textwrap

import matplotlib.pyplot as plt
from skimage import data

import sklearn_semvis as sv

fashion = sv.datasets.load_fashion_sample()
shoes = fashion.images[fashion.target == "sneaker"][:2]
pairs = [(data.chelsea(), ~data.horse()), shoes, (data.coffee(), data.page())]
model = sv.ImageNetDistance(classifier=sv.ImageNetClassifier()).fit(pairs[0])

_, axes = plt.subplots(len(pairs), 3, figsize=(8, 5.5), layout="constrained")
for (left, right, words), (a, b) in zip(axes, pairs, strict=True):
    why = model.explain(a, b)
    left.imshow(a, cmap="gray")
    right.imshow(b, cmap="gray")
    words.text(0, 0.5, textwrap.fill(why.text, 32), va="center")
    for ax in left, right, words:
        ax.set_axis_off()
