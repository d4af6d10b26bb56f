"""Pictures that match only in what many others have too: a form's lines, a fixed camera's view."""

from collections import defaultdict

import numpy as np
from PIL import Image

from .._utils import parallel_map
from ..images import read_image
from ._candidates import components, nearest_pairs
from ._copies import difference
from ._filters import blurred
from ._survey import Survey
from ._versions import Match

MIN_SHARING = 8  # Fewer different pictures than this may as well be marked versions of one.
_IN_PLACE = 0.03  # The share of a side by which a fixed camera may move.
_VISIBLE = 0.1  # A smaller share of the detail may differ through resampling alone.
# To be one picture, a pair must agree in most of the cells in which other partners differ.
_MIN_OWN_CELLS, _MIN_AGREEMENT = 8, 0.7
_CLOSER_SIDE, _NOISE, _SKETCH_SIZE, _N_CLOSEST = 640, 8, 251, 3


def closest_pairs(survey: Survey, rows: list[int]) -> list[Match]:
    """The likeliest copies among images that look the same at a small size.

    Each is sketched again at a larger size, by where it clearly differs from the first of them.
    """
    first = read_image(survey.images[rows[0]], max_side=_CLOSER_SIDE, grey=True)
    template = blurred(first.astype(np.float32), 1.0)
    signs = np.random.default_rng(0).choice([-1, 1], template.size)

    def sketch(row: int) -> np.ndarray:
        grey = Image.fromarray(survey.full(row)).convert("L").resize(template.shape[::-1])
        own = difference(blurred(np.asarray(grey, np.float32), 1.0), template).ravel()
        own -= own.clip(-_NOISE, _NOISE)
        return np.bincount(np.arange(own.size) % _SKETCH_SIZE, signs * own, _SKETCH_SIZE)

    sketches = np.array(parallel_map(sketch, rows, n_jobs=survey.n_jobs), np.float32)
    # With a large constant beside them, the cosine ranks sketches as their distance does.
    constant = np.full(len(rows), np.linalg.norm(sketches, axis=1).max() + 1)
    pairs = nearest_pairs(np.c_[sketches, constant], [2] * _N_CLOSEST, survey.n_jobs)
    return [Match(rows[first], rows[second]) for first, second in pairs]


def through_template(
    survey: Survey, pairs: list[Match], alike: np.ndarray, keepers: np.ndarray
) -> np.ndarray:
    """Which of the matches a template explains. Images with one keeper count as one picture.

    ``alike`` has the pairs of images that resemble each other as wholes, in place and in tone.
    """
    sharing, errors = [], defaultdict(list)
    for index, pair in enumerate(pairs):
        if pair.errors is None or keepers[pair.first] == keepers[pair.second]:
            continue
        # A page may lie anywhere on a scanner, but photos that move are shots of one scene.
        is_page = survey.records["is_plain"][[pair.first, pair.second]].all()
        is_fixed = is_page or np.abs(pair.warp - np.eye(3)).max() < _IN_PLACE
        if is_fixed and pair.errors.max() > _VISIBLE:
            sharing.append(pair[:2])
        for row, cells in zip(pair[:2], pair.errors, strict=True):
            errors[row].append((index, cells.ravel()))
    matched = keepers[np.array(sharing, int).reshape(-1, 2)]
    links = np.unique(np.sort(np.r_[matched, keepers[alike]]), axis=0)
    n_partners = np.bincount(links[np.not_equal(*links.T)].ravel(), minlength=len(keepers))
    # An image is compared with only a few others, so those that its partners match count too.
    chains = components(matched, len(keepers))
    n_sharing = np.maximum(1 + n_partners, np.bincount(chains)[chains])
    explained = np.zeros(len(pairs), bool)
    for row, found in errors.items():
        if n_sharing[keepers[row]] >= MIN_SHARING:
            indices, cells = map(np.array, zip(*found, strict=True))
            usual = np.median(cells, axis=0)
            n_agreeing = np.sum((cells < usual / 4) & (usual > _VISIBLE), axis=1)
            needed = max(_MIN_OWN_CELLS, _MIN_AGREEMENT * np.sum(usual > _VISIBLE))
            explained[indices] |= n_agreeing < needed
    return explained
