"""Fails that repeat: with the exposure field, in rows or columns, or with a test site."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from wafer_jax.signatures.counts import (
    DieCounts,
    Region,
    Scan,
    compute_chi_squared_bound,
    compute_priority,
    compute_zone_ratios,
    find_best_interval,
    score_zones,
)

_MAX_SCANNED_PITCH = 12  # A longer pitch is taken from the autocorrelation.
_MIN_REPEATS = 3
_MAX_LINE_FRACTION = 0.6  # With more of its excess fails in one line, a pattern does not repeat.
_MIN_LONG_PITCH_SIDE = 56
_SITE_PRIORITY = 2  # A test site explains stripes better than their period does.


class _Folding(NamedTuple):
    """How one axis is summed by phase. The first axis of an array is the map, or has length 1."""

    phases: np.ndarray  # [map, phase, side], the summation matrix from indices to phases
    groups: np.ndarray  # [pitch, phase], from phases to the pitch that they belong to
    pitches: np.ndarray  # [map, pitch]


def scan_periodicity(counts: DieCounts) -> Scan:
    """Scan every pitch and position in the field. The seed is two candidate pitches, each (rows, columns)."""
    foldings = [_create_short_folding(side) for side in counts.disc.shape]
    if min(counts.disc.shape) >= _MIN_LONG_PITCH_SIDE:
        fails, tested = counts.interior
        residuals = fails - tested * counts.rate[:, None, None]
        foldings = [_add_pitch(foldings[axis - 1], _find_long_pitch(residuals, axis)) for axis in (1, 2)]
    return _scan_pitches(counts, *foldings)


def _find_long_pitch(residuals: np.ndarray, axis: int) -> np.ndarray:
    """Return, for each map, the shortest lag along `axis` at which the autocorrelation has a full peak."""
    side = residuals.shape[axis]
    size = fft.next_fast_len(side + side // _MIN_REPEATS + 2, real=True)
    correlation = fft.irfft((abs(fft.rfft(residuals, size, axis)) ** 2).sum(3 - axis), size)
    lags = np.arange(_MAX_SCANNED_PITCH + 1, side // _MIN_REPEATS + 1)
    peaks = 2 * correlation[:, lags] - correlation[:, lags - 2] - correlation[:, lags + 2]
    return lags[np.argmax(peaks >= 0.8 * peaks.max(1, keepdims=True), axis=1)]


@lru_cache(maxsize=64)
def _create_short_folding(side: int) -> _Folding:
    folding = _Folding(
        np.zeros((1, 0, side), np.float32), np.zeros((0, 0), np.float32), np.zeros((1, 0), int)
    )
    for pitch in range(1, min(max(side // _MIN_REPEATS, 1), _MAX_SCANNED_PITCH) + 1):
        folding = _add_pitch(folding, np.array([pitch]))
    return folding


def _add_pitch(folding: _Folding, pitches: np.ndarray) -> _Folding:
    """Append a pitch for each map. A shorter one than the longest has empty phases, which score 0."""
    (_, phase_count, side), map_count, added_count = folding.phases.shape, len(pitches), pitches.max()
    added = np.arange(side) % pitches[:, None, None] == np.arange(added_count)[:, None]
    groups = np.zeros((len(folding.groups) + 1, phase_count + added_count), np.float32)
    groups[:-1, :phase_count], groups[-1, phase_count:] = folding.groups, 1
    return _Folding(
        np.concatenate([folding.phases.repeat(map_count, 0), added], 1),
        groups,
        np.column_stack([folding.pitches.repeat(map_count, 0), pitches]),
    )


def _scan_pitches(counts: DieCounts, row_folding: _Folding, column_folding: _Folding) -> Scan:
    rate, map_count, maps = counts.rate, len(counts), np.arange(len(counts))
    row_pitches, column_pitches = (
        np.broadcast_to(folding.pitches, (map_count, len(folding.groups)))
        for folding in (row_folding, column_folding)
    )
    row_groups, column_groups = row_folding.groups, column_folding.groups
    sums = np.empty((3, map_count, row_groups.shape[1], column_groups.shape[1]), np.float32)
    for index, values in enumerate(counts.interior):
        np.matmul(row_folding.phases, values @ column_folding.phases.mT, sums[index])
    np.multiply(sums[1], rate[:, None, None], sums[2])
    totals = sums[:, :, 0, 0]  # the only phase of the pitch (1, 1)

    # One position in the field: of each pitch's row phases, the most deviant cell is scored exactly.
    deviations = sums[2] * (1 - rate[:, None, None])
    z_scores = sums[0] - sums[2]
    z_scores /= np.sqrt(np.maximum(deviations, 1, out=deviations), out=deviations)
    columns = z_scores.argmax(2)
    scores, priorities = score_zones(
        counts, sums[:, maps[:, None], np.arange(columns.shape[1]), columns], totals
    )
    rows = scores.argmax(1)
    single_pitch = [
        row_pitches[maps, row_groups.argmax(0)[rows]],
        column_pitches[maps, column_groups.argmax(0)[columns[maps, rows]]],
    ]
    single_score = scores[maps, rows] - np.log(np.maximum(single_pitch[0] * single_pitch[1], 8) * 100)

    # Many positions, as in a checkerboard of shots: the Chernoff bound of a chi-squared test of each pitch.
    chi_squared = (row_groups @ z_scores**2 @ column_groups.T).reshape(map_count, -1)
    freedom = (row_pitches[:, :, None] * column_pitches[:, None]).reshape(map_count, -1)
    variance = (totals[2] * (1 - rate))[:, None]
    bounds = compute_chi_squared_bound(
        chi_squared / freedom / counts.compute_dispersion(variance / 4 / freedom), freedom
    )
    best = bounds.argmax(1)
    row_index, column_index = np.divmod(best, len(column_groups))
    many_pitch = [row_pitches[maps, row_index], column_pitches[maps, column_index]]
    many_score = bounds[maps, best] - np.log(freedom.shape[1])
    explained = np.maximum(chi_squared[maps, best] - freedom[maps, best], 0)
    many_priority = compute_priority(
        explained / 2, 2 * np.sqrt(explained * variance[:, 0]), totals[1] - totals[2]
    )
    return Scan(
        np.maximum(single_score, many_score),
        np.maximum(priorities[maps, rows] * (single_score > 0), many_priority * (many_score > 0)),
        np.transpose([single_pitch, many_pitch], (2, 0, 1)),
    )


def locate_periodicity(counts: DieCounts, seed: np.ndarray) -> Region:
    """Return the positions in the field that fail on one map, at the better of the pitches in `seed`."""
    height, width = counts.disc.shape
    candidates = []
    for rows, columns in seed.tolist():
        phases = np.arange(height)[:, None] % rows * columns + np.arange(width) % columns
        ratio, selected = _select_groups(phases, *(values[0] for values in counts.interior))
        candidates.append((ratio, Region("periodicity", np.isin(phases, selected), pitch=(rows, columns))))
    region = max(candidates, key=lambda candidate: candidate[0])[1]
    return _find_single_line(region.area & (counts.tested[0] > 0), counts) or region


def _find_single_line(area: np.ndarray, counts: DieCounts) -> Region | None:
    """Return the segment of one row or column that has most of the excess fails of `area`, if any has."""
    excess = area * (counts.fails[0] - counts.rate[0] * counts.tested[0])
    for axis in (0, 1):
        index = int(excess.sum(axis).argmax())
        values = excess.take(index, 1 - axis)
        if values.sum() > _MAX_LINE_FRACTION * excess.sum() > 0:
            line = np.zeros(area.shape, bool)
            np.moveaxis(line, axis, 0)[slice(*find_best_interval(values - 0.2)), index] = True
            return Region("line", line)
    return None


def _select_groups(groups: np.ndarray, fails: np.ndarray, tested: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the penalized log-likelihood ratio and the indices of the groups with excess fails."""
    fails, tested = (np.bincount(groups.ravel(), values.ravel()) for values in (fails, tested))
    rate = fails.sum() / max(tested.sum(), 1)
    order = np.argsort(-(fails + rate) / (tested + 1), kind="stable")
    ratios = compute_zone_ratios(fails[order].cumsum(), tested[order].cumsum(), fails.sum(), tested.sum())
    # The logarithm of the number of subsets of each size.
    sizes = np.arange(1, len(order) + 1)
    ratios -= np.cumsum(np.log((len(order) - sizes + 1) / sizes))
    return float(ratios.max()), order[: ratios.argmax() + 1]


def scan_sites(counts: DieCounts) -> Scan:
    """Test each test site against the others. Maps without sites score 0."""
    map_count = len(counts)
    if counts.sites is None:
        return Scan(*np.zeros((3, map_count)))
    sites, groups = np.unique(counts.sites, return_inverse=True)
    groups = (groups.reshape(map_count, -1) + len(sites) * np.arange(map_count)[:, None]).ravel()
    sums = np.array(
        [np.bincount(groups, values.ravel(), map_count * len(sites)) for values in counts.weighted]
    )
    sums = sums.reshape(3, map_count, -1) * (sites >= 0)
    scores, priorities = score_zones(counts, sums, sums.sum(2))
    site_counts = np.maximum(np.count_nonzero(sums[1], axis=1), 1)
    return Scan(scores.max(1) - np.log(site_counts), _SITE_PRIORITY * priorities.max(1), np.zeros(map_count))


def locate_sites(counts: DieCounts, seed: np.ndarray) -> Region:
    """Return the dies of the test sites that fail more than the others on one map."""
    assert counts.sites is not None
    sites = counts.sites[0]
    _, selected = _select_groups(
        np.maximum(sites, 0), counts.fails[0] * (sites >= 0), counts.tested[0] * (sites >= 0)
    )
    return Region("site", np.isin(sites, selected), sites=tuple(sorted(selected.tolist())))
