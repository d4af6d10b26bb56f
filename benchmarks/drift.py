"""False alarms of `DriftDetector`, and how often it finds a change in a batch of 100 images.

The reference is up to 500 other images of the set. A set has eleven clean batches, eleven mixed
ones, which have ten images of one of the other kinds, and five of each edit. Blur has a radius of a
hundredth of the image, and darkness is 60% of the brightness.
"""

import numpy as np

import sklearn_semvis as sv

from ._kinds import UNTUNED, blurred, darkened, load_kind
from ._sets import SETS

KINDS = SETS + UNTUNED


def measure(name, data):
    X, clean, mixed, spoiled = data[name], [], [], {blurred: [], darkened: []}
    spare = np.random.default_rng(0).permutation(len(X))[:120]  # So that few are spoiled.
    versions = {edit: sv.images.image_array(list(map(edit, X[spare]))) for edit in spoiled}
    for seed, other in enumerate(kind for kind in KINDS if kind != name):
        rng = np.random.default_rng(seed)
        order = rng.permutation(len(X))
        detector = sv.DriftDetector().fit(X[order[100:600]])
        result = detector.test(X[order[:100]])
        clean.append((result.flagged.mean(), result.p_value < 0.05))
        mixed.append(detector.test([*X[order[:90]], *rng.choice(data[other], 10, False)]).p_value)
        if seed < 5:
            batch = rng.permutation(120)[:100]
            detector.fit(X[rng.permutation(np.setdiff1d(order, spare[batch]))[:500]])
            for edit, found in spoiled.items():
                found.append(detector.test(versions[edit][batch]).p_value)
    return [
        *np.mean(clean, axis=0),
        *(np.mean(np.less(p, 0.01)) for p in [mixed, *spoiled.values()]),
    ]


def run():
    data, measured = {name: load_kind(name)[0] for name in KINDS}, {}
    titles = "Images flagged %", "Batches with p < 0.05 %", "Mixed: p < 0.01 %", "Blurred", "Dark"
    for name in KINDS:
        measured[name] = 100 * np.array(measure(name, data))
        print(name, measured[name].round(1), flush=True)
    for title, names in ("Seven sets", SETS), ("Other kinds", UNTUNED):
        figures = np.array([measured[name] for name in names])
        worst = np.r_[figures.max(axis=0)[:2], figures.min(axis=0)[2:]]
        cells = (f"{a:.1f} ({b:.1f})" for a, b in zip(figures.mean(axis=0), worst, strict=True))
        yield {"Mean (worst set)": title, **dict(zip(titles, cells, strict=True))}
