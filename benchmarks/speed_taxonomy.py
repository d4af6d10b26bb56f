"""Semantic matrices beside NLTK's loop, on one thread.

The concepts are seeded random nouns that the Brown corpus has counted. NLTK has its synsets loaded
and its caches warm, and its time for 1,000 x 1,000 is scaled from 3 rows. Ours includes looking up
the synset names. Loading is timed in fresh processes, after the imports.
"""

import os
import random
import subprocess
import sys
import warnings
from functools import partial

import nltk
from nltk.corpus import wordnet, wordnet_ic

from sklearn_semvis import Taxonomy
from tests import real_data

from ._timing import race, speed_row

NLTK_ROWS = 3
METHODS = {"path": "path", "wup": "wup", "lch": "lch", "jcn": "jcn", "lin": "lin", "resnik": "res"}


def first_use(setup, statement):
    timed = f"start = time.perf_counter(); {statement}; print(time.perf_counter() - start)"
    code = f"import time; {setup}; {timed}"
    env = os.environ | {"NLTK_DATA": str(real_data.nltk_data())}
    return float(subprocess.check_output([sys.executable, "-W", "ignore", "-c", code], env=env))


def nltk_loop(rows, columns, measure, brown):
    method = getattr(type(rows[0]), f"{METHODS[measure]}_similarity")
    ic = (brown,) if measure in ("jcn", "lin", "resnik") else ()
    return [[method(a, b, *ic) for b in columns] for a in rows]


def run():
    nltk.data.path.insert(0, str(real_data.nltk_data()))
    warnings.filterwarnings("ignore", "The multilingual functions")
    taxonomy, brown = Taxonomy.wordnet(), wordnet_ic.ic("ic-brown.dat")
    # Spares `lch` its one-off scan of all nouns.
    wordnet._max_depth["n", False] = taxonomy.max_depth
    offsets = random.Random(0).sample(sorted(brown["n"].keys() - {0}), 1000)
    synsets = [wordnet.synset_from_pos_and_offset("n", offset) for offset in offsets]
    names = [synset.name() for synset in synsets]

    for size, measures in (1000, METHODS), (10, ["path", "resnik"]):
        rows = synsets[: NLTK_ROWS if size == 1000 else size]
        for measure in measures:
            ours = partial(taxonomy.similarity, names[:size], measure=measure, ic=brown)
            peer = partial(nltk_loop, rows, synsets[:size], measure, brown)
            ours(), peer()
            ours_seconds, peer_seconds = race(ours, peer)
            work = f"`{measure}`, {size:,} x {size:,}"
            yield speed_row(work, "NLTK's loop", ours_seconds, peer_seconds * size / len(rows))

    peer = first_use("from nltk.corpus import wordnet", "wordnet.synsets('cheetah')")
    for work, statement in [
        ("`Taxonomy.wordnet()`", "Taxonomy.wordnet()"),
        ("The same, then a first name", "Taxonomy.wordnet().senses('cheetah')"),
    ]:
        ours = first_use("from sklearn_semvis import Taxonomy", statement)
        yield speed_row(work, "NLTK's first look-up", ours, peer)
