"""Wafer-scale zones: rings and their arcs, and a gradient across the wafer."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from wafer_jax.signatures.counts import (
    RIM_WEIGHT,
    DieCounts,
    Region,
    Scan,
    compute_priority,
    compute_zone_ratios,
    estimate_rate,
    find_best_interval,
    score_zones,
    select_zone,
)
from wafer_jax.signatures.disc import Disc, compute_disc_coordinates

_SECTOR_COUNT = 12
_MAX_BAND_COUNT = 64
_BAND_WIDTHS = (1, 2, 3, 4, 6, 8, 11, 16, 22)
_MIN_INNER_RADIUS = 0.15  # A zone that reaches further in is a cluster.
_MIN_SEED_SCORE = 8
_ARC_STEP_COUNT = 48
_ARC_ORDERS = np.add.outer(range(_ARC_STEP_COUNT), range(_ARC_STEP_COUNT)) % _ARC_STEP_COUNT  # [start, step]
_MIN_GAP_RATIO = 8  # the log-likelihood ratio at which a gap in a ring is more than chance
_GRADIENT_BASE_FRACTION = 0.2  # of the dies: the low end, which defines a gradient's background rate


class _PolarGrid(NamedTuple):
    bands: np.ndarray  # [height, width], each cell's radial band
    summation: sparse.csr_array  # [band * sector, cell]
    intervals: np.ndarray  # [interval, band]; the last band is the rim
    arcs: np.ndarray  # [sector, arc]
    sector_cells: np.ndarray  # [cell, sector]
    penalties: np.ndarray  # [interval * arc], the logarithm of the number of candidates like it
    angle_steps: np.ndarray  # [height, width], for fitting an arc
    radial_steps: np.ndarray  # [height, width], three to a band


@lru_cache(maxsize=8)
def _create_polar_grid(disc: Disc) -> _PolarGrid:
    coordinates = compute_disc_coordinates(disc)
    band_count = int(np.clip(min(disc.row_radius, disc.column_radius), 3, _MAX_BAND_COUNT))
    bands = np.minimum(coordinates.radius * band_count, band_count - 1).astype(int)
    sectors = (coordinates.angle * _SECTOR_COUNT).astype(int) % _SECTOR_COUNT
    cells = np.arange(bands.size)
    summation = sparse.csr_array(
        (np.ones(bands.size, np.float32), ((bands * _SECTOR_COUNT + sectors).ravel(), cells)),
        shape=(band_count * _SECTOR_COUNT, bands.size),
    )
    indices = np.arange(band_count + 1)
    intervals = [
        (indices >= stop - width) & (indices < stop)
        for width in _BAND_WIDTHS
        for stop in range(band_count + 1, 0, -max(1, width // 3))
        if stop - width >= _MIN_INNER_RADIUS * band_count and width <= max(2, band_count / 2)
    ]
    offsets = np.arange(_SECTOR_COUNT)
    arcs = [offsets >= 0, *((offsets - start) % _SECTOR_COUNT < size for size in (3, 6) for start in offsets)]
    candidate_counts = len(intervals) * np.where(np.arange(len(arcs)), len(arcs), 1)
    return _PolarGrid(
        bands,
        summation,
        np.array(intervals, np.float32),
        np.array(arcs, np.float32).T.copy(),
        np.eye(_SECTOR_COUNT, dtype=np.float32)[sectors.ravel()],
        np.tile(np.log(candidate_counts, dtype=np.float32), len(intervals)),
        (coordinates.angle * _ARC_STEP_COUNT).astype(int) % _ARC_STEP_COUNT,
        np.minimum(coordinates.radius * (3 * band_count), 3 * band_count - 1).astype(int),
    )


def scan_rings(counts: DieCounts) -> Scan:
    """Scan annuli, and their halves and quarters. The seed is the index of the radial interval."""
    grid = _create_polar_grid(counts.disc)
    map_count, arc_count = len(counts), grid.arcs.shape[1]
    interior, outer = (
        np.reshape(values, (2 * map_count, -1)) for values in (counts.interior, counts.rim_counts)
    )
    polar = (grid.summation @ interior.T).T.reshape(2, map_count, -1, _SECTOR_COUNT)
    # Only counts go through the products. Their sums are exact, so zones with the same dies tie exactly,
    # however a BLAS library orders its additions.
    sums = np.empty((3, map_count, len(grid.intervals), arc_count), np.float32)
    np.matmul(grid.intervals[:, :-1] @ polar, grid.arcs, sums[:2])
    np.multiply(sums[1], counts.null_rate[:, None, None], sums[2])
    rim = RIM_WEIGHT * (outer @ grid.sector_cells @ grid.arcs).reshape(2, map_count, 1, arc_count)
    sums[:, :, np.flatnonzero(grid.intervals[:, -1])] += [*rim, rim[1] * counts.rim_rate[:, None, None]]
    scores, priorities = score_zones(counts, sums.reshape(3, map_count, -1), counts.totals)
    scan = select_zone(scores - grid.penalties, priorities, _MIN_SEED_SCORE)
    return scan._replace(seed=scan.seed // arc_count)


def locate_ring(counts: DieCounts, seed: np.ndarray) -> Region:
    """Return the annulus `seed` on one map, less any gap, with its radii fitted to a fraction of a die."""
    grid = _create_polar_grid(counts.disc)
    fails, tested, rim = counts.fails[0], counts.tested[0], counts.rim[0]
    band_count = grid.intervals.shape[1] - 1
    annulus, angles = (grid.intervals[seed] > 0).take(np.where(rim, band_count, grid.bands)), grid.angle_steps
    arc = _fit_arc(
        *(np.bincount(angles[annulus], values[annulus], _ARC_STEP_COUNT) for values in (fails, tested))
    )
    in_arc = arc.take(angles)
    zone = annulus & in_arc
    rate = fails[zone].sum() / max(tested[zone].sum(), 1)
    background = fails[~zone].sum() / max(tested[~zone].sum(), 1)
    step_count = 3 * band_count
    radii = np.where(rim, step_count, grid.radial_steps)
    weights = np.bincount(
        radii[in_arc], (fails - (0.4 * rate + 0.6 * background) * tested)[in_arc], step_count + 1
    )
    # Bands away from the seed belong to other signatures.
    seed_bands = np.flatnonzero(grid.intervals[seed]).tolist()
    low = max(0, 3 * (seed_bands[0] - len(seed_bands)))
    start, stop = find_best_interval(weights[low : 3 * (seed_bands[-1] + 1 + len(seed_bands))])
    return Region("ring", in_arc & (radii >= low + start) & (radii < low + stop))


def _fit_arc(fails: np.ndarray, tested: np.ndarray) -> np.ndarray:
    """Return which angular steps of an annulus have the pattern: all, unless one arc has nearly all fails."""
    steps = np.arange(_ARC_STEP_COUNT)
    arc_fails, arc_tested = fails.take(_ARC_ORDERS).cumsum(1), tested.take(_ARC_ORDERS).cumsum(1)
    ratios = compute_zone_ratios(arc_fails, arc_tested, fails.sum(), tested.sum())
    start, last = np.unravel_index(ratios.argmax(), ratios.shape)
    arc_rate = arc_fails[start, last] / max(arc_tested[start, last], 1)
    gap_rate = (fails.sum() - arc_fails[start, last]) / max(tested.sum() - arc_tested[start, last], 1)
    if ratios[start, last] < _MIN_GAP_RATIO or gap_rate > 0.5 * arc_rate:
        return steps >= 0
    return (steps - start) % len(steps) <= last


def scan_gradient(counts: DieCounts) -> Scan:
    """Test for a linear trend of the fail rate. The seed is the slope along (y, x)."""
    y, x = (values.ravel() for values in compute_disc_coordinates(counts.disc)[:2])
    fails, tested, expected = counts.weighted.reshape(3, len(counts), -1)
    residuals = fails - expected
    basis = np.array([y, x, y * y, y * x, y * x, x * x]).T
    die_count, moments = tested.sum(1) + 1e-3, tested @ basis
    mean = moments[:, :2] / die_count[:, None]
    scatter = moments[:, 2:].reshape(-1, 2, 2) - die_count[:, None, None] * mean[:, None] * mean[..., None]
    covariance = residuals @ basis[:, :2] - residuals.sum(1)[:, None] * mean
    slope = np.linalg.solve(scatter + 0.1 * np.eye(2), covariance[..., None])[..., 0]
    fail_totals, tested_totals, expected_totals = counts.totals
    rate = estimate_rate(np.maximum(fail_totals, expected_totals), tested_totals)
    variance = rate * (1 - rate)
    ratio = np.sum(slope * covariance, axis=1) / (2 * variance)
    score = ratio / counts.compute_dispersion(die_count * variance / 4)
    return Scan(score, compute_priority(ratio, np.hypot(*slope.T), 1 - counts.rate), slope)


def locate_gradient(counts: DieCounts, seed: np.ndarray) -> Region:
    """Return the high side of one map: beyond a step if that fits best, else all but the low end."""
    coordinates = compute_disc_coordinates(counts.disc)
    position = seed[0] * coordinates.y + seed[1] * coordinates.x
    has_die = counts.tested[0] > 0
    order = np.argsort(-position[has_die])
    fails, tested, positions = (
        values[has_die][order] for values in (counts.fails[0], counts.tested[0], position)
    )
    step_ratios = compute_zone_ratios(fails.cumsum(), tested.cumsum(), fails.sum(), tested.sum())
    rate = counts.rate[0]
    ramp = np.clip(rate + positions - np.average(positions, weights=tested), rate / 8, 1 - (1 - rate) / 8)
    ramp_ratio = fails @ np.log(ramp / rate) + (tested - fails) @ np.log((1 - ramp) / (1 - rate))
    if step_ratios.max() > ramp_ratio + 3:  # The step has one more parameter.
        return Region("cluster", position >= positions[step_ratios.argmax()])
    return Region("gradient", position >= np.quantile(positions, _GRADIENT_BASE_FRACTION))
