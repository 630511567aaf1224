"""Scratches: a scan of straight segments in 32 directions, and tracing of the best one along its curve."""

from functools import lru_cache

import numpy as np

from wafer_jax.signatures.counts import (
    DieCounts,
    Region,
    Scan,
    compute_priority,
    compute_zone_ratios,
    find_best_interval,
)

_SLOPES = np.arange(-8, 8) / 8  # columns per row; the transposed map gives the other 16 directions
_LOG_SEGMENT_COUNT = 10  # of starts and directions, on a typical map
_LOST_FRACTION = 0.7  # of the good dies on a scratch, under the alternative hypothesis
_MIN_RATE = 0.005  # bounds the weight of one die
_HALF_WIDTHS = np.array([0.5, 0.75, 1, 1.5, 2, 3])
_TRACE_HALF_WIDTH = 0.9
_MAX_TRACE_STEPS = 12
_FLANK_WIDTH = 3
_MIN_FLANK_RATIO = 12  # the log-likelihood ratio of a line against its flanks
_MIN_GAP = 6  # expected fails that are missing; the gaps of a dashed scratch are shorter


def scan_lines(counts: DieCounts) -> Scan:
    """Scan every segment of every line. The seed is (is transposed, line index)."""
    # 16-bit fixed point halves the time. A die's weight is below 5, so a line's sum cannot overflow.
    unit = min(64, 6400 // max(counts.disc.shape))
    weights = np.rint(unit * _compute_weights(counts)).astype(np.int16)
    map_count = len(counts)
    best = []
    for oriented in (weights.transpose(1, 2, 0), weights.transpose(2, 1, 0)[:, ::-1]):
        height, width = oriented.shape[:2]
        # With the map axis last, a step along all lines of all maps is a few contiguous operations.
        padded = np.zeros((height, width + 1, map_count), np.int16)
        padded[:, :width] = oriented
        line_columns = _list_line_columns(height, width)
        running, highest, zeros = np.zeros((3, line_columns.shape[1], map_count), np.int16)
        for row, columns in zip(padded, line_columns, strict=True):
            running += row.take(columns, axis=0, mode="clip")
            np.maximum(running, zeros, out=running)
            np.maximum(highest, running, out=highest)
        best.append((highest.max(0), highest.argmax(0)))
    ratios, lines = np.array(best).transpose(1, 0, 2)
    is_transposed = ratios.argmax(0)
    ratio = ratios.max(0) / unit
    seed = np.column_stack([is_transposed, lines[is_transposed, np.arange(map_count)]]).astype(int)
    priority = compute_priority(ratio, np.array(0.85), np.array(1.0))
    return Scan(ratio - _LOG_SEGMENT_COUNT - counts.size_penalty, priority, seed)


def _compute_weights(counts: DieCounts) -> np.ndarray:
    """Return each interior die's log-likelihood ratio of lying on a scratch, as [map, height, width]."""
    fails, tested = counts.interior
    fail_weight, pass_weight = _compute_die_ratios(counts.background_rate[:, None, None])
    # A die of a stack counts once: a repeater on many wafers is no line.
    return (fails * fail_weight + (tested - fails) * pass_weight) / np.maximum(tested, 1)


def _compute_die_ratios(rate: np.ndarray) -> tuple[np.ndarray, float]:
    return np.log1p(_LOST_FRACTION * (1 - rate) / np.maximum(rate, _MIN_RATE)), float(
        np.log(1 - _LOST_FRACTION)
    )


@lru_cache(maxsize=2)
def _list_line_columns(height: int, width: int) -> np.ndarray:
    """Return each line's column in each row [height, line]; outside the map, the padding column `width`."""
    shifts = np.floor(np.arange(height)[:, None] * _SLOPES + 0.5).astype(np.int16)
    starts = [np.arange(min(0, -shift), max(width, width - shift), dtype=np.int16) for shift in shifts[-1]]
    columns = np.concatenate(starts) + np.repeat(shifts, [len(part) for part in starts], axis=1)
    return np.minimum(columns.view(np.uint16), width)


def locate_line(counts: DieCounts, seed: np.ndarray) -> Region:
    """Trace the segment `seed` on one map: fit a parabola to its fails, extend it, and repeat."""
    points = _find_segment_points(_compute_weights(counts)[0], *seed)
    rows, columns = np.nonzero(counts.tested[0])
    area = np.zeros(counts.disc.shape, bool)
    if len(points) < 2:
        return Region("line", area)
    fails, tested = counts.fails[0, rows, columns], counts.tested[0, rows, columns]
    is_failed = fails > 0.4 * tested
    positions = columns + 1j * rows
    length = 0
    for _ in range(_MAX_TRACE_STEPS):
        along, distance = _fit_curve(points, positions)
        steps = np.rint(along - along.min()).astype(int)
        is_near = distance < _TRACE_HALF_WIDTH
        has_die, has_fail = (
            np.bincount(steps[mask], minlength=steps.max() + 1) > 0 for mask in (is_near, is_near & is_failed)
        )
        hit_weight, miss_weight = _compute_die_ratios(
            1 - (1 - counts.background_rate[0]) ** (2 * _TRACE_HALF_WIDTH)
        )
        start, stop = find_best_interval(np.where(has_fail, hit_weight, 0.7 * miss_weight * has_die))
        in_span = (steps >= start) & (steps < stop)
        points = positions[in_span & is_failed & (distance < 1.3)]
        if stop - start <= length or len(points) < 3:
            break
        length = stop - start
    start, stop = _cut_at_gap(has_fail, has_die, start, stop, max(_MIN_GAP, max(area.shape) / 12))
    in_span = (steps >= start) & (steps < stop)
    bands = in_span & (distance <= _HALF_WIDTHS[:, None])
    ratios = compute_zone_ratios(bands @ fails, bands @ tested, fails.sum(), tested.sum())
    band = bands[ratios.argmax()]
    flanks = in_span & ~band & (distance < distance[band].max(initial=0) + _FLANK_WIDTH)
    strip = band | flanks
    contrast = compute_zone_ratios(band @ fails, band @ tested, strip @ fails, strip @ tested)
    area[rows, columns] = band | in_span & is_near & is_failed
    return Region("line", area, is_distinct=bool(contrast > max(_MIN_FLANK_RATIO, 0.3 * ratios.max())))


def _cut_at_gap(
    has_fail: np.ndarray, has_die: np.ndarray, start: int, stop: int, min_gap: float
) -> tuple[int, int]:
    """Return the larger side of a span's longest gap: two scratches on one line are two signatures."""
    if stop <= start:
        return start, stop
    hits = has_fail[start:stop]
    weights = has_die[start:stop] - 2.0 * hits / hits.mean() * has_die[start:stop].mean()
    gap_start, gap_stop = find_best_interval(weights)
    if weights[gap_start:gap_stop].sum() * hits.mean() < min_gap:
        return start, stop
    is_first_larger = hits[:gap_start].sum() > hits[gap_stop:].sum()
    return (start, start + gap_start) if is_first_larger else (start + gap_stop, stop)


def _find_segment_points(weights: np.ndarray, is_transposed: int, line: int) -> np.ndarray:
    """Return the failed dies of the line's best segment, as column + 1j * row."""
    oriented = weights.T[:, ::-1] if is_transposed else weights
    height, width = oriented.shape
    rows, columns = np.arange(height), _list_line_columns(height, width)[:, line].astype(int)
    line_weights = np.where(columns < width, oriented[rows, columns % width], 0)
    start, stop = find_best_interval(line_weights)
    rows = rows[start:stop][line_weights[start:stop] > 0]
    return rows + 1j * (width - 1 - columns[rows]) if is_transposed else columns[rows] + 1j * rows


def _fit_curve(points: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a parabola to complex `points`; return each position's coordinate along it and distance from it."""
    center = points.mean()
    angle = np.angle(np.sum((points - center) ** 2)) / 2
    points, positions = ((values - center) * np.exp(-1j * angle) for values in (points, positions))
    design = points.real[:, None] ** np.arange(3)
    # The ridge term is a prior on the curvature, so that a short segment is extended in a straight line.
    offset, slope, bend = np.linalg.solve(
        design.T @ design + np.diag([1e-6, 1e-6, 300]), design.T @ points.imag
    )
    along = positions.real
    distance = abs(positions.imag - offset - (slope + bend * along) * along) / np.hypot(
        1, slope + 2 * bend * along
    )
    # A diagonal line has one die in each step of 1.4.
    return along * max(abs(np.cos(angle)), abs(np.sin(angle))), distance
