"""
Same category, and why
======================

Look two images up in a labelled pool, and see what their neighbours have in common.
"""

import matplotlib.pyplot as plt

import sklearn_semvis as sv

data = sv.datasets.load_fashion_sample()
gist = sv.GISTTransformer()
pool = sv.BackgroundPool.build(data.background_images, data.background_target, extractor=gist)

# These images are like the pool's, so with no labels the threshold comes from its categories.
model = sv.ImageNetDistance(pool, n_neighbors=50).fit(data.images)
a, b = data.images[data.target == "sneaker"][:2]
print("Same category:", sv.same_category(model, [a], [b])[0])

sv.plotting.SharedNeighborsDisplay.from_estimator(model, a, b)

# %%
# The neighbours were found by GIST: the strength of edges, by scale and direction, on a grid.
sv.plotting.GISTDisplay.from_image(a)
plt.show()
