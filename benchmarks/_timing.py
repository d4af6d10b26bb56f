"""Side-by-side timing."""

import time

from llvmlite.binding import get_host_cpu_features, get_host_cpu_name

# The fastest first. They decide what int8 gains over float32.
_INSTRUCTIONS = {
    "avx512vnni": "AVX-512 with VNNI",
    "avxvnni": "AVX2 with VNNI",
    "avx512f": "AVX-512 without VNNI",
    "avx2": "AVX2 without VNNI",
    "neon": "NEON",
}


def processor():
    """The kind of processor, and LLVM's name for its design."""
    features = get_host_cpu_features()
    kinds = (kind for feature, kind in _INSTRUCTIONS.items() if features.get(feature))
    return f"{next(kinds, 'an older processor')} ({get_host_cpu_name()})"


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


def speed_row(work, beside, ours, peer):
    """One row of a speed table, from two times in seconds."""
    return {
        "Work": work,
        "Beside": beside,
        "Ours": duration(ours),
        "Peer": duration(peer),
        "Ratio": f"{float(f'{peer / ours:.3g}'):,g}x",
    }
