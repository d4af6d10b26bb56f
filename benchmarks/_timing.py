"""Side-by-side timing."""

import time


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def race(ours, peer, repeats=5):
    """The best time of each. Turns alternate, so that noise falls on both alike."""
    times = [(seconds(ours), seconds(peer)) for _ in range(repeats)]
    return tuple(map(min, zip(*times, strict=True)))


def one_by_one(search, X):
    return lambda: [search(query[None]) for query in X]


def duration(value):
    scale, unit = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
    return f"{float(f'{value * scale:.3g}'):g} {unit}"


def speed_row(work, beside, ours, peer, target=None):
    """One row of a speed table, from two times in seconds."""
    return {
        "Work": work,
        "Beside": beside,
        "Ours": duration(ours),
        "Peer": duration(peer),
        "Ratio": f"{float(f'{peer / ours:.3g}'):,g}x",
        "Target": f"{target}x" if target else "",
    }
