"""Whatever a manifest holds, opening gives the pool that was written or a clear error."""

import copy
import json
import random

import pytest
from numpy.testing import assert_array_equal

from sklearn_semvis import BackgroundPool, ColorHistTransformer

from .helpers import pictures, rows_of
from .test_format import rewrite

VALUES = [None, True, -1, 0, 7, 2**70, 1.5, float("nan"), "", "x", "a\0", "\ud800", [], [1], {}]


@pytest.fixture
def pool(tmp_path):
    colours = ColorHistTransformer(bins=2)
    return BackgroundPool.build(*pictures(8), extractor=colours, path=tmp_path / "p", shard_size=4)


def contents(pool):
    return rows_of(pool).tolist(), pool.labels.tolist(), pool.metric, len(pool.images or pool)


def is_refused(pool, expected):
    try:
        assert contents(BackgroundPool.open(pool.path)) == expected
    except (ValueError, OSError) as error:
        assert str(pool.path) in str(error)
        return True
    return False


def places(value, path=()):
    """The keys that lead to every value inside a JSON document."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield (*path, key)
            yield from places(value[key], (*path, key))


def test_damaged_text(pool):
    path, expected, rng = pool.path / "manifest.json", contents(pool), random.Random(0)
    text, n_refused = path.read_bytes(), 0
    for _ in range(300):
        start, noise = (
            rng.randrange(len(text)),
            rng.choices(b' "{}[],:019-e\0\xff', k=rng.randrange(3)),
        )
        path.write_bytes(text[:start] + bytes(noise) + text[start + rng.choice([0, 1, 9, 9999]) :])
        n_refused += is_refused(pool, expected)
    assert 200 < n_refused < 300
    path.write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))  # As Notepad saves it.
    assert_array_equal(rows_of(BackgroundPool.open(pool.path)), expected[0])


def test_any_value_under_a_valid_fingerprint(pool):
    path, expected, rng = pool.path / "manifest.json", contents(pool), random.Random(0)
    text = path.read_text()
    for *parents, key in places(json.loads(text)):
        for value in rng.sample(VALUES, len(VALUES)):

            def change(manifest, parents=parents, key=key, value=value):
                for parent in parents:
                    manifest = manifest[parent]
                manifest[key] = copy.copy(value)

            path.write_text(text)
            rewrite(pool, change)
            is_refused(pool, expected)
