"""Cosine search among a random 1% or 50% of 200,000 patch tokens, beside faiss with an id selector.

There are 1,000 queries, with k = 10 and two threads. Each faiss index gets the least effort that
reaches a recall of 0.99 on these very queries, and the quickest is reported, with whichever of one
and two threads suits it. Its selector is made beforehand. Ours is given ``recall=0.99``.
"""

from functools import partial

import faiss
import numpy as np

from sklearn_semvis.neighbors import MatrixRows, kneighbors

from . import _descriptors
from .speed_index import RECALL, K, faiss_index, faiss_search, quickest_setting, race_rows

FAISS_SETUPS = ["IVF1024,PQ96x4fs", "IVF1024,PQ192x4fs"]


def run():
    rows, X = _descriptors.patch_tokens(200_000, 1000)
    faiss.normalize_L2(rows), faiss.normalize_L2(X)
    indexes = {factory: faiss_index(factory, rows)[0] for factory in FAISS_SETUPS}
    flat, searched = faiss.IndexFlatIP(rows.shape[1]), MatrixRows(rows, "cosine")
    flat.add(rows)
    for share in 0.01, 0.5:
        among = np.random.default_rng(0).random(len(rows)) < share
        bits = np.packbits(among, bitorder="little")
        selector = faiss.IDSelectorBitmap(bits)
        ours = partial(kneighbors, searched, n_neighbors=K, among=among, recall=RECALL, n_jobs=2)
        true, searches = ours(X, recall=1)[1], {}
        if share < 0.1:  # For more rows it is far behind.
            parameters = faiss.SearchParameters(sel=selector)
            searches["faiss `Flat`: recall 1"] = partial(faiss_search, flat, parameters)
        for factory, index in indexes.items():
            if found := quickest_setting(index, X, true, selector):
                searches[f"faiss `{factory},RFlat`, {found[0]}"] = found[1]
        outcome = f"among {share:.0%}: recall {_descriptors.recall(ours(X)[1], true):.4f}"
        yield from race_rows(ours, searches, X, outcome)
