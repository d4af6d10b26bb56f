"""DINOv2-small on the Caltech pair protocol, directly and through a pool.

The pool is the first 20 images of each class in the Tiny ImageNet sample (4,000).
"""

import numpy as np
from sklearn.pipeline import make_pipeline

import sklearn_semvis as sv
from sklearn_semvis.datasets import load_image_folder
from tests import real_data


def embedded(folder, per_class=20):
    data = load_image_folder(folder)
    rows = np.concatenate([np.flatnonzero(data.target == c)[:per_class] for c in data.target_names])
    return sv.EmbeddingTransformer(verbose=True).transform(data.images[rows]), data.target[rows]


def run():
    X, y = embedded(real_data.caltech())
    background = embedded(real_data.tiny_imagenet() / "train")
    pool = sv.BackgroundPool.from_features(*background)
    direct, lookup = sv.DirectDistance(), sv.ImageNetDistance(pool)
    projected = make_pipeline(sv.PoolProjection(pool), sv.DirectDistance())
    members = [("direct", direct), ("lookup", lookup), ("projected", projected)]
    methods = {
        "Cosine (`deep`)": direct,
        "`ImageNetDistance`": lookup,
        "`PoolProjection`, then cosine": projected,
        "The three combined": sv.CombinedDistance(members),
    }
    result = sv.experiments.evaluate_pairs(X, y, methods=methods, draws=3, sweep_k=False)
    for name, method in result.methods.items():
        yield {
            "Distance on DINOv2-small": name,
            "AUC %": f"{100 * method.auc:.1f}",
            "95% interval": "{:.1f}-{:.1f}".format(*(100 * end for end in method.auc_interval)),
            "Accuracy at equal error %": f"{100 * method.accuracy_at_eer:.1f}",
        }
