"""Clusters at every scale: a scan of square windows, and growth of the best one to the cluster's shape."""

from functools import lru_cache

import numpy as np
from scipy import ndimage

from wafer_jax.signatures.counts import (
    DieCounts,
    Region,
    Scan,
    estimate_rate,
    score_zones,
    select_zone,
)
from wafer_jax.signatures.morphology import EIGHT_NEIGHBORS, FOUR_NEIGHBORS, dilate

_LOG_WINDOW_COUNT = 7  # on a typical map
_MAX_SMALL_WINDOW_SIZE = 25  # Only these are tested against the background rate and not the mean rate.
_MIN_SEED_SCORE = 8
_MIN_SPLIT_RATE = 0.85  # Only a dense cluster has an outline that is exact enough to show a neck.
_MIN_SPLIT_SIZE = 40
_NECK_FRACTION = 0.7  # of the cluster's largest half-width


def scan_clusters(counts: DieCounts) -> Scan:
    """Scan windows from 3 dies a side to 70% of the map. The seed is (top, left, bottom, right)."""
    map_count, height, width = counts.fails.shape
    integral = _compute_integral_images(counts.weighted)
    excess = integral[0] - integral[2]
    windows, positions = _list_windows(height, width), []
    for rows, columns, row_step, column_step in windows.tolist():
        bands = excess[:, rows::row_step] - excess[:, :-rows:row_step]
        sums = bands[..., columns::column_step] - bands[..., :-columns:column_step]
        positions.append(sums.reshape(map_count, -1).argmax(1))
    rows, columns, row_step, column_step = windows.T
    top, left = np.divmod(np.transpose(positions), (width - columns) // column_step + 1)
    top, left = top * row_step, left * column_step
    top, left, bottom, right = corners = np.array([top, left, top + rows, left + columns])
    maps = np.arange(map_count)[:, None]
    sums = integral[:, maps, bottom, right] - integral[:, maps, top, right]
    sums -= integral[:, maps, bottom, left] - integral[:, maps, top, left]
    is_small = (bottom - top) * (right - left) <= _MAX_SMALL_WINDOW_SIZE
    sums[2] -= is_small * (counts.null_rate - counts.background_rate)[:, None] * sums[1]
    scores, priorities = score_zones(counts, sums, counts.totals)
    scan = select_zone(scores - _LOG_WINDOW_COUNT - counts.size_penalty, priorities, _MIN_SEED_SCORE)
    return scan._replace(seed=corners[:, maps[:, 0], scan.seed].T)


def _compute_integral_images(values: np.ndarray) -> np.ndarray:
    """Return [..., height + 1, width + 1], the sums of `values` above and left of each corner."""
    *_, height, width = values.shape
    if height * width < 2**14:  # On small maps float32 is precise enough, and products are faster.
        return _create_summation(height) @ values @ _create_summation(width).T
    return np.pad(values.cumsum(-1, float).cumsum(-2), [(0, 0), (0, 0), (1, 0), (1, 0)])


@lru_cache(maxsize=8)
def _create_summation(size: int) -> np.ndarray:
    return np.tri(size + 1, size, -1, np.float32)


@lru_cache(maxsize=8)
def _list_windows(height: int, width: int) -> np.ndarray:
    """Return [window, 4]: its rows and columns, and the steps between its positions."""
    sides = [3, 4, 5]
    while sides[-1] * 1.35 < 0.7 * max(height, width):
        sides.append(round(sides[-1] * 1.35))
    shapes = [(3, 3), (2, 5), (5, 2), (3, 6), (6, 3), *((side, side) for side in sides[1:])]
    sizes = np.array(
        list(dict.fromkeys((min(rows, height), min(columns, width)) for rows, columns in shapes))
    )
    return np.hstack([sizes, np.maximum(1, sizes // 4)])


def locate_cluster(counts: DieCounts, seed: np.ndarray) -> Region:
    """Grow the window `seed` on one map to the connected area whose smoothed fail rate is high."""
    fails, tested = counts.fails[0], counts.tested[0]
    window = np.zeros(fails.shape, bool)
    window[seed[0] : seed[2], seed[1] : seed[3]] = True
    area = window
    for _ in range(2):  # The second pass has the rates of the whole cluster and of a cleaner background.
        previous_size = int(np.count_nonzero(area))
        fail_count, tested_count = fails[area].sum(), tested[area].sum()
        rate = estimate_rate(fail_count, tested_count)
        background = estimate_rate(fails.sum() - fail_count, tested.sum() - tested_count)
        threshold = background + 0.45 * (rate - background)
        sigma = _select_smoothing(rate, background, tested_count / previous_size, previous_size)
        smoothed = ndimage.gaussian_filter(fails - threshold * tested, sigma, mode="constant", truncate=2.5)
        labels, _ = ndimage.label(smoothed > 0, FOUR_NEIGHBORS)
        overlaps = np.bincount(labels[window], fails[window], minlength=2)[1:]
        if not overlaps.any():
            return Region("cluster", window & (fails > threshold * tested))
        area = labels == overlaps.argmax() + 1
        if np.count_nonzero(area) < 2 * previous_size:
            break
    if area.sum() >= _MIN_SPLIT_SIZE and fails[area].sum() > _MIN_SPLIT_RATE * tested[area].sum():
        # Smoothing fills a neck with passing dies, so it is sought among the failed ones.
        area = _cut_at_neck(ndimage.binary_fill_holes(area & (fails >= threshold * tested)), window)
    return Region("cluster", area | dilate(area) & (fails > threshold * tested))


def _select_smoothing(rate: float, background: float, density: float, size: int) -> float:
    """Return the Gaussian sigma at which both rates are about three standard errors from their midpoint."""
    noise = np.sqrt(rate * (1 - rate)) + np.sqrt(background * (1 - background))
    sample_size = (3.5 * noise / max(rate - background, 1e-3)) ** 2 / max(density, 0.05)
    return float(max(1, min(np.sqrt(sample_size / (4 * np.pi)), np.sqrt(size) / 4)))


def _cut_at_neck(area: np.ndarray, window: np.ndarray) -> np.ndarray:
    """Return the part of `area` that has the window, if the area is several clusters that touch."""
    depth = ndimage.distance_transform_edt(area)
    cores, core_count = ndimage.label(depth > _NECK_FRACTION * depth.max(), EIGHT_NEIGHBORS)
    if not 2 <= core_count <= 3 or depth.max() < 3:
        return area
    nearest = ndimage.distance_transform_edt(cores == 0, return_distances=False, return_indices=True)
    parts = cores[tuple(nearest)] * area
    return parts == np.bincount(parts[window], minlength=2)[1:].argmax() + 1
