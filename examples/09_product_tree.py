"""
Cheaper mistakes in a shop's catalogue
======================================

A classifier that knows the product tree suggests related products first, and names the department
where it cannot name the product.
"""

from collections import Counter

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_semvis as sv

table = pd.DataFrame(
    [
        *(["clothing", "tops", name] for name in ("t-shirt", "shirt", "pullover", "coat")),
        *(["clothing", "full length", name] for name in ("dress", "trouser")),
        *(["shoes", "closed shoes", name] for name in ("sneaker", "ankle boot")),
        ["shoes", "sandal"],
        ["accessories", "bag"],
    ],
    columns=["department", "aisle", "product"],
)
catalogue = sv.Taxonomy.from_paths(table)

data = sv.datasets.load_fashion_sample()
rows = sv.GISTTransformer().fit_transform(data.background_images)
X, X_rest, y, y_rest = train_test_split(
    rows, data.background_target, train_size=500, random_state=0
)
X_held, X_test, y_held, y_test = train_test_split(X_rest, y_rest, test_size=0.5, random_state=0)
plain = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=500)).fit(X, y)

# %%
# The classifier is frozen, so nothing is trained again. Only its ranking changes.
model = sv.TaxonomyClassifier(FrozenEstimator(plain), catalogue).fit(X_held, y_held)
rankings = {
    "By probability": plain.classes_[np.argsort(-plain.predict_proba(X_test))],
    "By expected cost": model.predict_top_k(X_test, 10),
}
_, ax = plt.subplots(figsize=(5.5, 3.6), layout="constrained")
for name, ranking in rankings.items():
    costs = [sv.metrics.mistake_severity(y_test, ranking[:, :k], catalogue) for k in range(1, 7)]
    ax.plot(range(1, 7), costs, "o-", label=f"{name}: {np.mean(ranking[:, 0] == y_test):.0%} right")
ax.set(xlabel="Suggestions shown", ylabel="Mean height of the common ancestor")
ax.legend()
plt.show()

# %%
# With a confidence, the held-out images decide how often it must answer with a broader category.
model.set_params(confidence=0.95).fit(X_held, y_held)
print(f"{model.score(X_test, y_test):.1%} of the answers are right.")
print("Shirts are called:", dict(Counter(model.predict(X_test[y_test == "shirt"]).tolist())))
