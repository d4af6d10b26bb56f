"""Recognising features that come from another extractor than the pool's.

Images from another domain move the features anywhere, so distance from the pool proves nothing.
What an extractor fixes is which columns go together: neighbouring cells, similar colours, similar
words. Rows from any domain keep some of that, while shuffled columns or another vocabulary keep
none. So a batch is refused only when it is indistinguishable from a random permutation of its
columns, and is varied enough that rows of the pool's extractor would have stood out.
"""

import numpy as np
from scipy.stats import rankdata

from .._utils import Arrays, one_blas_thread, sample_rows
from ._stores import LabelledStore

POOL_ROWS, MIN_POOL_ROWS = 512, 16  # In all, and in each half of the classes.
QUERY_ROWS, MIN_QUERY_ROWS = 48, 3
MAX_COLUMNS, MIN_COLUMNS = 2048, 32
MIN_ACTIVE = 4  # A row with fewer non-zero values, such as a blank image's, says nothing.
PARTNERS = 6  # Each column is paired with this many of those that correlate with it most.
# Agreement is the mean product of paired columns, after ranking and standardising each row.
MIN_AGREEMENT = 0.15  # With less among the pool's own rows, there is nothing to test for.
SIGNIFICANT = 3.5  # Standard errors.
KEPT_SHARE = 0.5  # The share of the pool's agreement that another domain typically keeps.
IMAGE_SPREAD = 0.1  # The standard deviation of the agreement between images.
# Other photos keep over half of the similarity among the pool's rows, and clip art a fifth.
KEPT_SIMILARITY, SIMILARITY_SLACK = 0.35, 0.03


def check_same_extractor(store: LabelledStore, X: np.ndarray) -> None:
    """Refuse rows whose columns plainly do not mean what the pool's do."""
    if len(X) < MIN_QUERY_ROWS or X.shape[1] < MIN_COLUMNS:
        return
    with one_blas_thread():  # Idle BLAS threads would spin during the search that follows.
        learned = store.cache.arrays(("column pairs",), lambda: _learn_pairs(store))
        foreign = _is_foreign(X, learned)
    if foreign:
        raise ValueError(
            "These features have the pool's width, but come from another extractor: columns that "
            "go together in the pool are unrelated in them, as with shuffled columns or a refitted "
            "vocabulary. Describe the images with pool.extractor, as in "
            "make_pipeline(pool.extractor, ...), or with whatever made the pool's features."
        )


def _standardised(rows: np.ndarray, axis: int = 1) -> np.ndarray:
    """Zero mean and unit variance along an axis, or zero where constant."""
    centred = rows - rows.mean(axis=axis, keepdims=True)
    return centred / np.maximum(centred.std(axis=axis, keepdims=True), 1e-6)


def _ranks(rows: np.ndarray) -> np.ndarray:
    return _standardised(rankdata(rows, axis=1).astype(np.float32))


def _squared_correlations(rows: np.ndarray) -> np.ndarray:
    """Squared correlations between rows. Copies of one row are no more evidence than one."""
    return np.square(rows @ rows.T / rows.shape[1])


def _similarity(rows: np.ndarray) -> float:
    """The mean squared correlation of two different rows, which no order of the columns changes."""
    return float(_squared_correlations(rows)[np.triu_indices(len(rows), 1)].mean())


def _agreement(rows: np.ndarray, pairs: np.ndarray) -> tuple[float, float]:
    """The mean product of partner columns, and its standard error under a permutation."""
    columns = np.ascontiguousarray(rows.T)
    product = np.vdot(columns[pairs[0]], columns[pairs[1]]) / (len(rows) * pairs.shape[1])
    chance = -np.square(rows).mean() / (rows.shape[1] - 1)
    error = np.sqrt(_squared_correlations(rows).mean() / pairs.shape[1])
    return float(product - chance), float(error)


def _learn_pairs(store: LabelledStore) -> Arrays:
    """Pairs of columns that go together in the pool, if they do so in unseen categories too."""
    nothing = {"columns": np.empty(0, np.intp)}
    sample = sample_rows(len(store), POOL_ROWS)
    rows = store.take(sample)
    held_out = np.unique(store.labels.codes[sample], return_inverse=True)[1] % 2 == 1
    if min(held_out.sum(), (~held_out).sum()) < MIN_POOL_ROWS:
        return nothing
    columns = sample_rows(rows.shape[1], MAX_COLUMNS)
    used = np.flatnonzero(np.count_nonzero(rows[~held_out][:, columns], axis=0) >= 3)
    if len(used) < MIN_COLUMNS:
        return nothing
    ranks = _ranks(rows[:, columns[used]])
    standard = _standardised(ranks[~held_out], axis=0)
    correlation = standard.T @ standard
    np.fill_diagonal(correlation, -np.inf)
    count = min(PARTNERS, len(used) // 8)
    partners = np.argpartition(correlation, -count, axis=1)[:, -count:]
    pairs = np.stack([np.repeat(np.arange(len(used)), count), partners.ravel()])
    pairs = np.unique(np.sort(pairs, axis=0), axis=1)
    agreement, error = _agreement(ranks[held_out], pairs)
    if agreement < max(MIN_AGREEMENT, 2 * SIGNIFICANT * error):
        return nothing
    ranks = _ranks(rows[:, columns])
    return {
        "columns": columns,
        "used": used,
        "pairs": pairs,
        "agreement": np.array([agreement]),
        "active": np.median(np.count_nonzero(rows[:, columns], axis=1), keepdims=True),
        "coverage": rows.any(axis=0).mean(keepdims=True),
        "profile": _standardised(ranks.mean(axis=0), axis=0),
        "similarity": np.array([_similarity(ranks)]),
    }


def _is_foreign(X: np.ndarray, learned: Arrays) -> bool:
    if not len(learned["columns"]):
        return False
    rows = X[sample_rows(len(X), QUERY_ROWS)][:, learned["columns"]]
    active = np.count_nonzero(rows, axis=1)
    rows, active = rows[active >= MIN_ACTIVE], active[active >= MIN_ACTIVE]
    if len(rows) < MIN_QUERY_ROWS:
        return False

    # Any of three signs clears the batch: partners are large together, partners vary together
    # from row to row, or the same columns are large as in the pool.
    known = _ranks(rows[:, learned["used"]])
    for values in (known, known - known.mean(axis=0)):
        agreement, error = _agreement(values, learned["pairs"])
        if abs(agreement) > SIGNIFICANT * error:
            return False
    ranks = _ranks(rows)
    profile = _standardised(ranks.mean(axis=0), axis=0)
    if profile @ learned["profile"] > SIGNIFICANT * ranks.shape[1] ** 0.5:
        return False

    # If the pool leaves columns unused, it cannot judge rows that are denser or much sparser.
    narrow = learned["coverage"][0] < 0.9
    if narrow and not 0.4 < np.median(active) / learned["active"][0] < 1.2:
        return False

    # Images in arbitrary colours, such as clip art, fill a histogram's bins at random and so look
    # shuffled. Unlike shuffled photos, they do not resemble one another.
    sparse = learned["active"][0] < 0.9 * rows.shape[1]
    least_similarity = KEPT_SIMILARITY * learned["similarity"][0] - SIMILARITY_SLACK
    if sparse and _similarity(ranks) < least_similarity:
        return False

    # The agreement of few, sparse or similar rows can fall this far short by chance alone.
    spread = np.sqrt(1 / active + IMAGE_SPREAD**2)
    margin = 2 * np.sqrt((_squared_correlations(ranks) * np.outer(spread, spread)).mean())
    return bool(margin < KEPT_SHARE * learned["agreement"][0])
