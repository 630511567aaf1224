"""Test each fail bin on its own, so that one bin's pattern does not hide under the random loss of others."""

from dataclasses import replace

import numpy as np

from wafer_jax.signatures.counts import DieCounts, Region
from wafer_jax.signatures.search import TESTS, find_regions

MIN_BIN_DIE_COUNT = 6
MAX_BIN_COUNT = 32  # of one wafer, the largest first
_MIN_NULL_RATE = 0.008  # One bin has only a part of a clean wafer's fails.
_MAX_BATCH_CELLS = 1 << 17
# A bin's overall rate is no spatial pattern, and the test of all bins together already has it.
_BIN_TESTS = {name: test for name, test in TESTS.items() if name != "fail_rate"}


def select_bin(counts: DieCounts, bins: np.ndarray | None, bin_index: int | None) -> DieCounts:
    """Return the single map of `counts` with only one bin's dies as fails; unchanged for None."""
    return counts if bin_index is None else replace(counts, fails=counts.fails * (bins == bin_index))


def find_bin_regions(counts: DieCounts, bins: np.ndarray, scale: float) -> tuple[list[Region], float]:
    """Return the regions of each fail bin of one wafer, and the highest strength of any test.

    Args:
        counts: The wafer, as a batch of one.
        bins: [height, width], each die's bin index or -1.
        scale: The factor on every test's threshold.
    """
    is_failed = counts.fails[0] > 0
    failed_bins = bins[is_failed]
    indices, die_counts = np.unique(failed_bins, return_counts=True)
    order = np.argsort(-die_counts, kind="stable")[:MAX_BIN_COUNT]
    indices = indices[order][(die_counts[order] >= MIN_BIN_DIE_COUNT) & (indices[order] >= 0)]
    regions: list[Region] = []
    highest = 0.0
    if len(die_counts) < 2:
        return regions, highest
    step = max(1, _MAX_BATCH_CELLS // bins.size)
    for start in range(0, len(indices), step):
        chunk = indices[start : start + step]
        layers = replace(
            counts.select(np.zeros(len(chunk), int)),
            fails=counts.fails * (bins == chunk[:, None, None]),
            min_null_rate=_MIN_NULL_RATE,
        )
        found, strengths = find_regions(layers, scale, np.full(len(chunk), len(indices)), _BIN_TESTS)
        regions += [
            replace(region, bin_index=int(index))
            for index, part in zip(chunk, found, strict=True)
            for region in part
        ]
        highest = max(highest, float(strengths.max()))
    return regions, highest


def remove_duplicate_regions(regions: list[Region], counts: DieCounts, bins: np.ndarray) -> list[Region]:
    """Keep, of a bin's region and a region of all bins that have the same excess fails, the stronger one."""
    kept: list[Region] = []
    tested = counts.tested[0]
    claimed = np.zeros(tested.shape, bool)
    for region in sorted(regions, key=lambda region: -region.strength * TESTS[region.test].threshold):
        fails = select_bin(counts, bins, region.bin_index).fails[0]
        area = region.area
        background = fails[~area & ~claimed].sum() / max(tested[~area & ~claimed].sum(), 1)
        residuals = fails - background * tested
        if not kept or residuals[area & ~claimed].sum() > 0.5 * residuals[area].sum():
            kept.append(region)
            claimed |= area & (fails > 0)
    return [region for region in regions if region in kept]
