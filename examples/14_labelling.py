"""
From no labels to a labelled set
================================

Choose twenty pictures to label, and spread their labels over the rest. The first run downloads
DINOv2-small, which has 88 MB.
"""

import matplotlib.pyplot as plt
import numpy as np

import sklearn_semvis as sv

data = sv.datasets.load_fashion_sample()
model = sv.DeepDistance(n_patches=64)  # These pictures are small.
X = model.descriptor().transform(data.images)

asked = sv.select_images(X, 20, model=model)
labels = np.full(len(X), None)
labels[asked] = data.target[asked]  # This stands in for you.

classifier = sv.FewShotClassifier(model).fit(X, labels)
rest = np.delete(np.arange(len(X)), asked)
guesses, chances = classifier.predict(X[rest]), classifier.predict_proba(X[rest]).max(axis=1)
right, sure = guesses == data.target[rest], chances >= 0.9
print(
    f"Right: {right.mean():.0%} of {len(rest)}, and {right[sure].mean():.0%} of {sure.sum()} sure."
)

# %%
# The least sure guesses are the ones to check. Those in red are wrong.
order = np.argsort(-chances)
figure = plt.figure(figsize=(8, 3.2), layout="constrained")
parts = {"The surest": order[:8], "The least sure": order[-8:]}
for panel, (title, shown) in zip(figure.subfigures(2), parts.items(), strict=True):
    panel.suptitle(title)
    for ax, row in zip(panel.subplots(1, 8), shown, strict=True):
        ax.imshow(data.images[rest[row]], cmap="gray_r")
        colour = "black" if right[row] else "firebrick"
        ax.set_title(f"{guesses[row]}\n{chances[row]:.0%}", size=9, color=colour)
        ax.set_axis_off()
plt.show()
