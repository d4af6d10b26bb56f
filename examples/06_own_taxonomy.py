"""
Your own taxonomy
=================

A shop's catalogue takes the place of WordNet, for a matrix of semantic similarities and for the
ImageNet distance.
"""

import matplotlib.pyplot as plt

import sklearn_semvis as sv

paths = [
    "Clothing > Tops > t-shirt",
    "Clothing > Tops > shirt",
    "Clothing > Tops > pullover",
    "Clothing > Outerwear > coat",
    "Clothing > dress",
    "Clothing > trouser",
    "Shoes > Closed > sneaker",
    "Shoes > Closed > ankle boot",
    "Shoes > sandal",
    "Accessories > bag",
]
catalogue = sv.Taxonomy.from_paths(paths)
names = [path.rpartition("> ")[2] for path in paths]

figure, ax = plt.subplots(figsize=(6.2, 5), layout="constrained")
figure.colorbar(ax.imshow(catalogue.similarity(names, measure="lin")), label="Lin similarity")
ax.set_xticks(range(len(names)), names, rotation="vertical")
ax.set_yticks(range(len(names)), names)
plt.show()

# %%
# A neighbour that is a shirt now counts as close to one that is a t-shirt.
data = sv.datasets.load_fashion_sample()
gist = sv.GISTTransformer()
pool = sv.BackgroundPool.build(data.background_images, data.background_target, extractor=gist)
model = sv.ImageNetDistance(pool, method="jcn", taxonomy=catalogue).fit(data.images)
print(f"AUC: {model.score(data.images, data.target):.3f}")
