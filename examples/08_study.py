"""
Does it look the way its labels say?
====================================

Both papers' studies ask whether classes that are close in WordNet also look alike.
"""

import matplotlib.pyplot as plt

import sklearn_semvis as sv

data = sv.datasets.load_fashion_sample()
result = sv.experiments.study(data.images, data.target, mapping=data.synsets, descriptors=["gist"])
print(*result.conclusion, *result.findings, sep="\n")

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4.6), layout="constrained")
sv.plotting.ClassSimilarityDisplay.from_result(result, "S", ax=left)
sv.plotting.ClassSimilarityDisplay.from_result(result, "summary", ax=right)
left.set_title("Meaning")
right.set_title("Appearance")

# %%
# The pairs of classes on which meaning and appearance disagree most.
sv.plotting.ClassPairsDisplay.from_result(result, "disagreeing")
plt.show()
