"""The search of an inverted file: near cells are scanned, and their best rows are measured.

A score estimates half a squared distance between projected rows. Both steps go on in rounds, and
note how far their outcomes lie from the estimates. A query stops when all that is left is several
standard deviations too far to give a neighbour. So one from another domain, or one that the codes
serve badly, goes further by itself. Each round takes its cells or rows in order, so that they are
fetched from memory once for all queries.

The arguments are plain tuples, which numba receives much faster than named ones. They are made in
`InvertedFile.search`.
"""

import math
from typing import Any

import numpy as np

from .._utils import LINE, compress, kernel, moved_to, prefetch, score_panel, subroutine
from ..pairwise import distance
from ._codes import power_of

# A query's state. Of its candidates: their number; the scores up to which all are listed, and are
# to be measured; the last neighbour's score; and the noise in a score. Then a step's outcomes:
# their number, and their sums. An x goes with each: a cell's radius, and then a row's score.
SIZE, REACH, LIMIT, LAST, NOISE, N, SUM, SQUARES, X_SUM, X_SQUARES, PRODUCTS = range(11)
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
        n = compress(scores, first, limit, numbers, first, out[0], out[1], n)
    return n


@subroutine()
def _sort(work: Any, n_numbers: int) -> None:
    """Turn the queries' lists into jobs, nearly in the order of their numbers, by counting."""
    (scores, numbers), ends, counts, jobs = work
    shift = 0
    while n_numbers >> shift > ends[-1]:
        shift += 1
    for bucket in range((n_numbers >> shift) + 2):
        counts[bucket] = 0
    for j in range(ends[-1]):
        counts[(numbers[j] >> shift) + 1] += 1
    for bucket in range(n_numbers >> shift):
        counts[bucket + 1] += counts[bucket]
    for i in range(len(ends) - 1):
        for j in range(ends[i], ends[i + 1]):
            job, bits = counts[numbers[j] >> shift], np.float32(scores[j]).view(np.uint32)
            jobs[job, 0], jobs[job, 1], jobs[job, 2] = numbers[j], i, bits
            counts[numbers[j] >> shift] = job + 1


@kernel(_nrt=False)
def score_centres(vectors: np.ndarray, terms: np.ndarray, centres: np.ndarray, out: Any) -> None:
    """Write each vector's score for each centre. A few vectors share the load of a panel."""
    for first in range(0, len(vectors), 16):
        for p in range(len(centres)):
            for i in range(first, min(first + 16, len(vectors))):
                score_panel(centres, p, vectors[i], terms[i, 0], terms[i], out[i], p * LINE)


@kernel(_nrt=False)
def scan_cells(queries: Any, cells: Any, allowed: Any, rule: Any, found: Any, work: Any) -> None:
    """Write into ``found`` each query's best scores, the numbers of their rows, and its state."""
    (vectors, terms, cell_scores), (radii, starts, panels, cell_numbers) = queries, cells
    (mask, groups, own_groups), (scores, numbers, states) = allowed, found
    (lists, ends, _, jobs), spare = work, cell_scores[-1]
    for i in range(len(vectors)):
        for field in range(states.shape[1]):
            states[i, field] = 0
        states[i, REACH], states[i, NOISE] = _LARGEST, terms[i, 3]
    while True:
        for i in range(len(vectors)):
            ends[i + 1] = ends[i]
            if states[i, LIMIT] == 0:
                stop = _next_cells(cell_scores[i], radii, spare, scores[i], states[i], rule)
                left = spare[: len(spare) * (stop >= 0)]
                ends[i + 1] = _list(left, cell_numbers, stop, lists, ends[i])
        if ends[-1] == 0:
            return
        _sort(work, len(radii))
        for job in range(ends[-1]):
            cell, i, centre = jobs[job, 0], jobs[job, 1], np.uint32(jobs[job, 2]).view(np.float32)
            state, n, least = states[i], int(states[i, SIZE]), np.float32(np.inf)
            following = jobs[min(job + 1, ends[-1] - 1), 0]
            ahead, end = starts[following], starts[following + 1] * (following != cell)
            for p in range(starts[cell], starts[cell + 1]):
                for offset in range(0, panels.strides[0] if ahead < end else 0, 64):
                    prefetch(panels, ahead * panels.strides[0] + offset)
                least = min(least, score_panel(panels, p, vectors[i], centre, terms[i], spare, 0))
                last_line, before, ahead = ((p + 1) * panels.shape[1] - 1) * LINE, n, ahead + 1
                n = compress(spare, 0, state[REACH], panels, last_line, scores[i], numbers[i], n)
                if len(mask) or len(groups):
                    n, after = before, n
                    for c in range(before, after):
                        scores[i, n], numbers[i, n] = scores[i, c], numbers[i, c]
                        is_other = len(groups) == 0 or groups[numbers[i, c]] != own_groups[i]
                        n += is_other and (len(mask) == 0 or mask[numbers[i, c]])
                if n >= scores.shape[1] - 2 * LINE:
                    n = _keep_half(scores[i], numbers[i], n, state)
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
def _keep_half(scores: np.ndarray, numbers: np.ndarray, n: int, state: np.ndarray) -> int:
    """Move the better half of the n candidates to the front, and give their number."""
    for c in range(n + LINE):  # The last bits are made to differ, so that few scores can tie.
        bits = np.float32(scores[c]).view(np.int32) & ~31 | c & 31
        scores[c] = np.int32(bits).view(np.float32) if c < n else np.float32(np.inf)
    bound = _nth(scores[:n], n // 2, n // 8, np.float64(scores[0]))
    state[REACH] = min(state[REACH], bound)
    return _list(scores[:n], numbers, bound, (scores, numbers), np.int64(0))


@subroutine()
def _next_cells(
    cell_scores: Any, radii: Any, left: Any, scores: Any, state: Any, rule: Any
) -> float:
    """Copy to ``left`` the cells that may hold a neighbour, and give the score to go up to."""
    (count, miss_rate, error, rounding, min_cells, max_cells), single = rule, np.float32
    size, n, depth = int(state[SIZE]), max(state[N], 1), max(count, _MIN_COUNT)
    last = state[LAST] = _nth(scores[:size], depth, depth // 32, state[LAST] if state[N] else 0.5)
    deviation = math.sqrt(max(state[SQUARES] / n - (state[SUM] / n) ** 2, 1e-6))
    twice_cosine = single(2 * (state[SUM] / n + _margin(n, miss_rate * depth) * deviation))
    reach, n_left = single(min(last + 1.5 * (error * last + state[NOISE]), _LARGEST)), np.int32(0)
    wanted = int(min(max(7 * state[N], min_cells), max_cells - state[N]))
    for c in range(len(radii) if wanted > 0 else 0):
        score = cell_scores[c]
        is_near = score + radii[c] - twice_cosine * math.sqrt(score * radii[c]) <= reach
        left[c], n_left = score if is_near else single(np.inf), np.int32(n_left + is_near)
    if n_left:
        return _nth(left, wanted, wanted // 4, last) if n_left > wanted else _LARGEST
    # The scan has ended. The first rows to measure are those within the errors that are foreseen.
    radius = state[X_SUM] / n  # Even a copy of a row scores about a hundredth of this.
    variance = rounding * last * radius + (radius / 100) ** 2 + state[NOISE] ** 2
    noise = state[NOISE] = math.sqrt(variance)
    last = _nth(scores[:size], count, count // 32, last)
    margin = _margin(2.0 * depth, miss_rate * count)
    limit = last + 1.05 * margin * math.sqrt(noise * noise + (error * last) ** 2)
    state[LIMIT] = min(max(limit, _nth(scores[:size], _MIN_MEASURED, 2, last), 1e-30), _LARGEST)
    state[N] = state[SUM] = state[SQUARES] = state[X_SUM] = 0
    for c in range(size, size + LINE):
        scores[c] = np.inf
    return -1.0


@kernel(_nrt=False)
def measure_candidates(rows: Any, rule: Any, found: Any, work: Any, keys: Any, halves: Any) -> Any:
    """Write each query's keys. Give the most that any has, and how many need more candidates."""
    (scores, numbers, states), (lists, ends, _, jobs) = found, work
    while True:
        width, n_unsure = rule[0], 0
        for i in range(len(states)):
            state, size = states[i], int(states[i, SIZE])
            if state[N] > 0 and size > 0:
                state[LIMIT] = min(_limit(halves[i], state, rule, power_of(rows[0])), _LARGEST)
            width, n_unsure = max(width, int(state[N])), n_unsure + (state[LIMIT] > state[REACH])
            ends[i + 1] = _list(scores[i, :size], numbers[i], state[LIMIT], lists, ends[i])
            state[SIZE], limit = size * (ends[i + 1] > ends[i]), np.float32(state[LIMIT])
            for c in range(int(state[SIZE])):
                scores[i, c] = scores[i, c] if scores[i, c] > limit else np.float32(np.inf)
        if ends[-1] == 0:
            break
        _sort(work, rows[2][-1, 0] - rows[2][0, 0])
        _measure(rows, jobs[: ends[-1]], states, keys)
    for i in range(len(states)):
        for c in range(int(states[i, N]), width):
            keys[i, c] = 2**63 - 1
    return width, n_unsure


@subroutine()
def _measure(rows: Any, jobs: np.ndarray, states: np.ndarray, keys: np.ndarray) -> None:
    """Append each job's key to its query's. The rows' items have the type of those of ``like``."""
    metric, X, runs, like = rows
    row_bytes, n_distinct, ahead, offset, address = X.shape[1] * like.itemsize, 1, 0, 0, 0
    for job in range(1, len(jobs)):
        n_distinct += jobs[job, 0] != jobs[job - 1, 0]
    for job in range(len(jobs)):
        # The next rows are fetched a few lines at a time, between the distances.
        for _ in range(2 + row_bytes * n_distinct // (48 * len(jobs))):
            while ahead < min(len(jobs) - 1, job + 64) and (offset >= row_bytes or ahead <= job):
                ahead += 1
                if jobs[ahead, 0] != jobs[ahead - 1, 0]:
                    offset, address = 0, _address(runs, runs[0, 0] + jobs[ahead, 0], row_bytes)
            prefetch(moved_to(like, address), min(offset, row_bytes - 1))
            offset += 64
        row, i, score = runs[0, 0] + jobs[job, 0], jobs[job, 1], np.uint32(jobs[job, 2])
        true = np.float32(distance(metric, X, i, moved_to(like, _address(runs, row, row_bytes)), 0))
        keys[i, int(states[i, N])] = np.int64(np.float32(true).view(np.int32)) << 32 | row
        x, y = np.float64(score.view(np.float32)), np.float64(true)
        _note(states[i], y := y * y if power_of(metric) == 2 else y)
        states[i, X_SUM] += x
        states[i, X_SQUARES] += x * x
        states[i, PRODUCTS] += x * y


@subroutine()
def _address(runs: np.ndarray, row: int, row_bytes: int) -> int:
    """``runs`` holds the first row and the address of each, and then the row at which they end."""
    low, high = 0, len(runs) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if row >= runs[middle, 0] else (low, middle)
    return runs[low, 1] + (row - runs[low, 0]) * row_bytes


@subroutine()
def _limit(halves: np.ndarray, state: np.ndarray, rule: Any, power: int) -> float:
    """The score past which no neighbour is likely, by a line through the measured candidates."""
    (count, miss_rate, error), n, noise = rule[:3], state[N], state[NOISE]
    if not 0 < state[PRODUCTS] < np.inf:
        return _LARGEST
    x, y = state[X_SUM] / n, state[SUM] / n
    xx, xy = state[X_SQUARES] / n - x * x, state[PRODUCTS] / n - x * y
    slope = max(y / x, xy / (xx + noise * noise))
    variance = state[SQUARES] / n - y * y - 2 * slope * xy + slope * slope * xx
    # ``halves`` views the keys as floats. Half of those are indices, which read as nearly zero.
    last = _nth(halves[: 2 * int(n)], int(n) + count, count // 64, y if power == 1 else y**0.5)
    last = last * last if power == 2 else last
    deviation = max(math.sqrt(max(variance, 0.0) * n / max(n - 2, 1)), slope * noise)
    fitted = x + (last * 1.0001 + _margin(n, miss_rate * count) * deviation - y) / slope
    # Copies of one row agree in their errors, and so mislead the line. They are also missed
    # together. So the error that was measured in the build sets a floor, as for a few neighbours.
    limit = max(fitted, last * math.exp(_margin(16.0, 4 * miss_rate) * error) * x / y)
    # A round reads its rows from memory anew, which does not pay for a small step further.
    return limit if limit > state[LIMIT] + deviation / slope / 4 else state[LIMIT]
