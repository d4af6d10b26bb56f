"""The compiled searches. In an inverted file, near cells are scanned and their best rows measured.

A score estimates half a squared distance between projected rows. Both steps go on in rounds, and
note how far their outcomes lie from the estimates. A query stops when all that is left is several
standard deviations too far to give a neighbour. So one from another domain, or one that the codes
serve badly, goes further by itself. Each round takes its cells or rows in order, so that they are
fetched from memory once for all queries.

The arguments are plain tuples, which numba receives much faster than named ones. They are made in
`InvertedFile.search`. `scan_rows` needs no index, and is exact.
"""

import math
from typing import Any

import numpy as np

from .._utils import LINE, compress, kernel, moved_to, prefetch, score_panel, subroutine
from ..pairwise import distance
from ._codes import COSINE, POWERS, REORDERED, project

# A query's state. Of its candidates: their number; the scores up to which all are listed, and are
# to be measured; the last neighbour's score; and the noise in a score. Then a step's outcomes:
# their number, and their sums. An x goes with each: a cell's radius, and then a row's score.
SIZE, REACH, LIMIT, LAST, NOISE, N, SUM, SQUARES, X_SUM, X_SQUARES, PRODUCTS = range(11)
# One query's look at a cell or a row, and the memory that this reads.
_FIELDS = {"number": "u4", "query": "u4", "score": "f4", "n_bytes": "u4", "address": "i8"}
JOB = np.dtype(list(_FIELDS.items()), align=True)
MAX_CELLS = 4096
_CELL_NUMBERS = np.arange(MAX_CELLS, dtype=np.uint32)
_MIN_MEASURED = 16  # Fewer would give too rough a standard deviation.
# Cells are scanned as if for this many neighbours at least. The very nearest may be a lone row in a
# far cell, which the standard deviation does not foresee.
_MIN_COUNT = 10
_LARGEST = float(np.finfo(np.float32).max)  # Unused places, and those that are done, score above.


@subroutine()
def _margin(n_outcomes: float, n_misses: float) -> float:
    """The standard deviations at which a step may end, if it is allowed so many misses.

    About as many outcomes lie just past its end as before it. Their tail is exponential, with
    constants measured on patch tokens and GIST. As in Student's t, few outcomes widen the margin.
    """
    return (0.45 + 0.37 * math.log(1 + n_outcomes / n_misses)) * (1 + 5 / n_outcomes)


@subroutine()
def _nth(values: np.ndarray, n: int, spare: int, guess: float) -> float:
    """A bound that n of the values are within, and, but for ties, at most ``spare`` more.

    It gallops from the guess and then bisects, on the floats' bits. Counting vectorises, so this is
    quicker than keeping any order.
    """
    low, high, step = -1, 0x7F7FFFFF, 2**20
    probe = int(np.float32(guess if 0 <= guess < _LARGEST else 0.5).view(np.int32))
    while high - low > 1 and len(values) >= n:
        bound, count = np.int32(probe).view(np.float32), np.int32(0)
        for j in range(len(values)):
            count = np.int32(count + (values[j] <= bound))
        if n <= count <= n + spare:
            return np.float64(bound)
        if count < n:
            low, probe = probe, min(probe + step, (probe + high) >> 1)
        else:
            high, probe = probe, max(probe - step, (low + probe) >> 1)
        step = min(2 * step, 2**31)
    return np.float64(np.int32(high).view(np.float32))


@subroutine()
def _list(scores: np.ndarray, numbers: np.ndarray, limit: float, out: Any, n: int) -> int:
    """Append the scores up to ``limit``, and their numbers, to the n in ``out``."""
    for first in range(0, len(scores), LINE):  # The last line must be filled up with infinity.
        n = compress((scores, numbers), first, first, limit, out, n)
    return n


@subroutine()
def _sort(work: Any, n_numbers: int) -> None:
    """Turn the queries' lists into jobs, nearly in the order of their numbers, by counting."""
    (scores, numbers), ends, counts, jobs = work
    shift = math.frexp(float(n_numbers // (ends[-1] + 1)))[1]  # No more buckets than jobs.
    counts[: (n_numbers >> shift) + 2] = 0
    for j in range(ends[-1]):
        counts[(numbers[j] >> shift) + 1] += 1
    for bucket in range(n_numbers >> shift):
        counts[bucket + 1] += counts[bucket]
    for i in range(len(ends) - 1):
        for j in range(ends[i], ends[i + 1]):
            job = jobs[counts[numbers[j] >> shift]]
            job.number, job.query, job.score = numbers[j], i, scores[j]
            counts[numbers[j] >> shift] += 1


@subroutine()
def _start_fetching(jobs: np.ndarray, step: int) -> tuple[Any, int]:
    """Give the first cursor of `_fetch`, and its pace: the bytes for each ``step`` that is read."""
    read = fetched = 0
    for j in range(len(jobs)):
        read += jobs[j].n_bytes
        jobs[j].n_bytes *= j == 0 or jobs[j].number != jobs[j - 1].number  # Once serves for all.
        fetched += jobs[j].n_bytes
    return _fetch(jobs, np.int64(-1), (0, 0), np.int64(8192)), int(1.25 * step * fetched / read)


@subroutine()
def _fetch(jobs: np.ndarray, j: int, cursor: Any, n_bytes: int) -> tuple[int, int]:
    """Prefetch memory for the jobs after j, and give the job and offset to go on from."""
    ahead, offset = cursor if cursor[0] > j else (j + 1, 0)
    while n_bytes > 0 and ahead < min(len(jobs), j + 64):
        while n_bytes > 0 and offset < jobs[ahead].n_bytes:
            prefetch(jobs[ahead].address + offset)
            offset, n_bytes = offset + 64, n_bytes - 64
        ahead, offset = (ahead, offset) if offset < jobs[ahead].n_bytes else (ahead + 1, 0)
    return ahead, offset


@kernel(_nrt=False)
def score_centres(vectors: Any, terms: Any, centres: Any, out: Any, minima: Any) -> None:
    """Write each vector's score for each centre, and its least score in each panel of them."""
    for first in range(0, len(vectors), 16):  # A few vectors share the load of a panel.
        for p in range(len(centres)):
            for i in range(first, min(first + 16, len(vectors))):
                own = terms[i]
                minima[i, p] = score_panel(centres, p, vectors[i], own[0], own, out[i], p * LINE)


@kernel(_nrt=False)
def scan_cells(X: np.ndarray, index: Any, allowed: Any, rule: Any, buffers: Any) -> None:
    """Write into ``buffers`` each query's best scores, the numbers of their rows, and its state."""
    metric, projection, centres, radii, starts, panels = index
    projected, (cell_scores, minima), found, work = buffers
    (vectors, terms), (scores, numbers, states), (lists, ends) = projected[:2], found, work[:2]
    project(metric, True, X, projection, projected)
    score_centres(vectors, terms, centres, cell_scores, minima)
    spare, panel_bytes, room = lists[0], panels.strides[0], scores.shape[1] - 2 * LINE
    states[:] = 0
    for i in range(len(vectors)):
        states[i, REACH], states[i, NOISE] = _LARGEST, terms[i, 3]
    while True:
        for i in range(len(vectors)):
            ends[i + 1] = ends[i]
            if states[i, LIMIT] == 0:
                states[i, SIZE] = _keep_allowed(found, i, int(states[i, SIZE]), allowed)
                query = cell_scores[i], minima[i], scores[i], states[i]
                ends[i + 1] = _next_cells(query, radii, rule, lists, ends[i])
        if ends[-1] == 0:
            return
        _sort(work, len(radii))
        jobs = work[3][: ends[-1]]
        for job in jobs:
            job.address = np.int64(panels.ctypes.data) + starts[job.number] * panel_bytes
            job.n_bytes = (starts[job.number + 1] - starts[job.number]) * panel_bytes
        cursor, pace = _start_fetching(jobs, panel_bytes)
        for j in range(len(jobs)):
            cell, i, centre = jobs[j].number, jobs[j].query, jobs[j].score
            state, n, least = states[i], int(states[i, SIZE]), np.float32(np.inf)
            for p in range(starts[cell], starts[cell + 1]):
                cursor = _fetch(jobs, j, cursor, pace)
                least = min(least, score_panel(panels, p, vectors[i], centre, terms[i], spare, 0))
                last_line, out = ((p + 1) * panels.shape[1] - 1) * LINE, (scores[i], numbers[i])
                n = compress((spare, panels), 0, last_line, state[REACH], out, n)
                if n >= room:
                    n = _keep_allowed(found, i, n, allowed)
                    n = _keep_best(out, n, room // 2, state) if 4 * n > 3 * room else n
            # The outcome is the cosine between the query and the cell's best row, about its centre.
            radius = radii[cell]
            _note(state, (centre + radius - least) / (2 * math.sqrt(centre * radius) + 1e-30))
            state[SIZE], state[X_SUM], cell_scores[i, cell] = n, state[X_SUM] + radius, np.inf


@subroutine(inline="always")
def _note(state: np.ndarray, outcome: float) -> None:
    state[N] += 1
    state[SUM] += outcome
    state[SQUARES] += outcome * outcome


@subroutine()
def _keep_allowed(found: Any, i: int, n: int, allowed: Any) -> int:
    """Move those of a query's n candidates that it may return to the front. Give their number."""
    (mask, groups, own_groups), scores, numbers = allowed, found[0][i], found[1][i]
    kept = np.uint64(0 if len(mask) or len(groups) else n)
    for c in range(kept, np.uint64(n)):
        number = numbers[c]
        scores[kept], numbers[kept] = scores[c], number
        is_other = len(groups) == 0 or groups[number] != own_groups[i]
        kept += np.uint64(is_other and (len(mask) == 0 or mask[number]))
    return int(np.int64(kept))


@subroutine()
def _keep_best(candidates: Any, n: int, count: int, state: np.ndarray) -> int:
    """Move ``count`` or a few more of the n candidates to the front, and give their number."""
    scores, numbers = candidates
    for c in range(n + LINE):  # The last bits are made to differ, so that few scores can tie.
        bits = np.float32(scores[c]).view(np.int32) & ~31 | c & 31
        scores[c] = np.int32(bits).view(np.float32) if c < n else np.float32(np.inf)
    bound = _nth(scores[:n], count, count // 4, np.float64(scores[0]))
    state[REACH] = min(state[REACH], bound)
    return _list(scores[:n], numbers, bound, candidates, np.int64(0))


@subroutine()
def _next_cells(query: Any, radii: np.ndarray, rule: Any, lists: Any, start: int) -> int:
    """List from ``start`` on the nearest cells that may hold a neighbour, and give their end."""
    (cell_scores, minima, scores, state), (listed, numbers), end = query, lists, start
    (count, miss_rate, error, rounding, min_cells, max_cells), single = rule, np.float32
    size, n, depth = int(state[SIZE]), max(state[N], 1), max(count, _MIN_COUNT)
    last = state[LAST] = _nth(scores[:size], depth, depth // 32, state[LAST] if state[N] else 0.5)
    deviation = math.sqrt(max(state[SQUARES] / n - (state[SUM] / n) ** 2, 1e-6))
    # Neighbours in a far cell are missed together, so a rate under 1% needs a wider margin.
    cosine = state[SUM] / n + _margin(n, 4 * miss_rate**1.3 * depth) * deviation
    reach = single(min(last + 1.5 * (error * last + state[NOISE]), _LARGEST))
    wanted = int(min(max(7 * state[N], min_cells), max_cells - state[N]))
    # A centre past this bound is too far at any radius. At first, it need only let enough pass.
    bound = min(reach / max(1 - cosine * cosine, 1e-30), _LARGEST)
    bound = bound if state[N] else _nth(minima, wanted + wanted // 4, wanted, 0.5)
    for p in range(len(minima) if wanted > 0 else 0):
        if minima[p] <= bound:
            end = compress((cell_scores, _CELL_NUMBERS), p * LINE, p * LINE, bound, lists, end)
    for c in range(start, end):
        score, radius = listed[c], radii[numbers[c]]
        is_near = score + radius - single(2 * cosine) * math.sqrt(score * radius) <= reach
        listed[c] = score if is_near else single(np.inf)
    listed[end : end + LINE] = np.inf
    stop = _nth(listed[start:end], wanted, wanted // 4, last) if end > start + wanted else _LARGEST
    kept = _list(listed[start:end], numbers[start:], stop, lists, start)
    if kept > start:
        return kept
    # The scan has ended. The first rows to measure are those within the errors that are foreseen.
    radius = state[X_SUM] / n  # Even a copy of a row scores about a hundredth of this.
    variance = rounding * last * radius + (radius / 100) ** 2 + state[NOISE] ** 2
    noise = state[NOISE] = math.sqrt(variance)
    last = _nth(scores[:size], count, count // 32, last)
    margin = _margin(2.0 * depth, miss_rate * count)
    limit = last + 1.05 * margin * math.sqrt(noise * noise + (error * last) ** 2)
    state[LIMIT] = min(max(limit, _nth(scores[:size], _MIN_MEASURED, 2, last), 1e-30), _LARGEST)
    state[N] = state[SUM] = state[SQUARES] = state[X_SUM] = 0
    scores[size : size + LINE] = np.inf
    return start


@kernel(_nrt=False)
def measure_candidates(rows: Any, rule: Any, found: Any, work: Any, keys: Any) -> Any:
    """Write each query's keys. Give the most that any has, and how many need more candidates."""
    (scores, numbers, states), (lists, ends, _, jobs), firsts = found, work, rows[2][0]
    while True:
        width, n_unsure = rule[0], 0
        for i in range(len(states)):
            state, size = states[i], int(states[i, SIZE])
            if state[N] > 0 and size > 0:
                state[LIMIT] = min(_limit(keys[i], state, rule, POWERS[rows[0]]), _LARGEST)
            width, n_unsure = max(width, int(state[N])), n_unsure + (state[LIMIT] > state[REACH])
            ends[i + 1] = _list(scores[i, :size], numbers[i], state[LIMIT], lists, ends[i])
            state[SIZE], limit = size * (ends[i + 1] > ends[i]), np.float32(state[LIMIT])
            for c in range(int(state[SIZE])):
                scores[i, c] = scores[i, c] if scores[i, c] > limit else np.float32(np.inf)
        if ends[-1] == 0:
            break
        _sort(work, firsts[-1] - firsts[0])
        _measure(rows, jobs[: ends[-1]], states, keys)
    for i in range(len(states)):
        keys[i, int(states[i, N]) : width] = 2**63 - 1
    return width, n_unsure


@subroutine()
def _measure(rows: Any, jobs: np.ndarray, states: np.ndarray, keys: np.ndarray) -> None:
    """Append each job's key to its query's. The rows lie in runs, whose items are ``like``'s."""
    metric, X, (firsts, addresses), like = rows
    row_bytes = X.shape[1] * like.itemsize
    for job in jobs:
        job.number, job.n_bytes = job.number + firsts[0], row_bytes
        run = np.searchsorted(firsts, job.number, "right") - 1
        job.address = addresses[run] + (job.number - firsts[run]) * row_bytes
    cursor, pace = _start_fetching(jobs, row_bytes)
    for j in range(len(jobs)):
        prefetch(jobs[min(j + 16, len(jobs) - 1)].address)  # Finding a row's page takes longest.
        cursor = _fetch(jobs, j, cursor, pace)
        i, row = jobs[j].query, jobs[j].number
        true = np.float32(distance(metric, X, i, moved_to(like, jobs[j].address), 0))
        keys[i, int(states[i, N])] = np.int64(np.float32(true).view(np.int32)) << 32 | row
        x, y = np.float64(jobs[j].score), np.float64(true) ** POWERS[metric]
        _note(states[i], y)
        states[i, X_SUM] += x
        states[i, X_SQUARES] += x * x
        states[i, PRODUCTS] += x * y


@subroutine()
def _limit(keys: np.ndarray, state: np.ndarray, rule: Any, power: int) -> float:
    """The score past which no neighbour is likely, by a line through the measured candidates."""
    (count, miss_rate, error), n, noise = rule[:3], state[N], state[NOISE]
    if not 0 < state[PRODUCTS] < np.inf:
        return _LARGEST
    x, y = state[X_SUM] / n, state[SUM] / n
    xx, xy = state[X_SQUARES] / n - x * x, state[PRODUCTS] / n - x * y
    slope = max(y / x, xy / (xx + noise * noise))
    variance = state[SQUARES] / n - y * y - 2 * slope * xy + slope * slope * xx
    halves = keys[: int(n)].view(np.float32)  # Half of these are indices, and read as nearly zero.
    last = _nth(halves, int(n) + count, count // 64, y if power == 1 else y**0.5) ** power
    deviation = max(math.sqrt(max(variance, 0.0) * n / max(n - 2, 1)), slope * noise)
    fitted = x + (last * 1.0001 + _margin(n, miss_rate * count) * deviation - y) / slope
    # Copies of one row agree in their errors, and so mislead the line. They are also missed
    # together. So the error that was measured in the build sets a floor, as for a few neighbours.
    limit = max(fitted, last * math.exp(_margin(16.0, 4 * miss_rate) * error) * x / y)
    # A round reads its rows from memory anew, which does not pay for a small step further.
    return limit if limit > state[LIMIT] + deviation / slope / 4 else state[LIMIT]


@kernel(fastmath=REORDERED, _nrt=False)
def scan_rows(metric: int, X: Any, Y: Any, listed: np.ndarray, start: int, best: Any) -> None:
    """Merge the ``listed`` rows of Y into one query's sorted keys. ``Y[0]`` is row ``start``."""
    # A cosine in float32 is quicker, and has at most this error in any order of summation.
    error, single, xx = (X.shape[1] + 8) * 2.0**-23, np.float32, 0.0
    for f in range(X.shape[1]):
        xx += np.float64(X[0, f]) ** 2
    for n, j in enumerate(listed):
        ahead = np.int64(Y.ctypes.data) + listed[min(n + 6, len(listed) - 1)] * Y.strides[0]
        for offset in range(0, Y.strides[0], 64):
            prefetch(ahead + offset)
        xy = yy = single(0)
        for f in range(X.shape[1] if metric == COSINE else 0):
            xy, yy = xy + X[0, f] * single(Y[j, f]), yy + single(Y[j, f]) * single(Y[j, f])
        least = 1 - error - np.int32(best[-1] >> 32).view(single)  # NaN until there are enough.
        is_in_range = 1e-12 < xx < 1e18 and 1e-12 < yy < 1e18
        if is_in_range and xy * abs(xy) < least * abs(least) * xx * yy:
            continue
        key = np.int64(single(distance(metric, X, 0, Y, j)).view(np.int32)) << 32 | start + j
        for c in range(len(best) - 1 if key < best[-1] else 0, 0, -1):  # An insertion, vectorised.
            best[np.uint64(c)] = min(best[np.uint64(c)], max(best[np.uint64(c - 1)], key))
        best[0] = min(best[0], key)
