"""The entry point: groups wafers into lots, and finds each lot's signatures, outliers and losses."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, chain, groupby
from typing import NamedTuple

import numpy as np

from wafer_jax.processes import map_in_processes
from wafer_jax.signatures.lots.bins import count_fail_bins
from wafer_jax.signatures.lots.dies import Finding, LotDies
from wafer_jax.signatures.lots.grouping import group_lots
from wafer_jax.signatures.lots.outliers import find_yield_outliers
from wafer_jax.signatures.lots.patterns import detect_stack_patterns
from wafer_jax.signatures.lots.repeaters import detect_repeaters
from wafer_jax.signatures.lots.results import Lot, LotAnalysis, LotResult, LotSignature
from wafer_jax.signatures.lots.sites import detect_failing_sites
from wafer_jax.signatures.lots.slots import detect_slot_loss, detect_slot_pattern
from wafer_jax.signatures.lots.stacking import get_window, place_arrays, place_maps
from wafer_jax.signatures.signature import RETICLE, STRIPES, WaferSignatures
from wafer_jax.wafers import FAIL, NO_DIE, Wafers

MAX_TESTED_BINS = 6
_BATCH_CELLS = 1 << 19


class _LotOutcome(NamedTuple):
    result: LotResult
    yields: np.ndarray  # [wafer]
    outliers: np.ndarray  # [wafer], boolean


def analyze_lots(
    wafers: Wafers, wafer_signatures: Sequence[WaferSignatures], *, parallel: bool = False
) -> LotAnalysis:
    """Return the signatures, yield outliers and losses of every lot.

    Args:
        wafers: Wafers of any number of lots, in any order.
        wafer_signatures: Each wafer's own signatures, in the order of `wafers`.
        parallel: Whether to use worker processes.
    """
    lots = group_lots(wafers)
    batches = _batch_lots(lots)
    tasks = (_extract_lots(wafers, wafer_signatures, [lots[index] for index in batch]) for batch in batches)
    outcomes = chain.from_iterable(map_in_processes(_analyze_batch, tasks, parallel=parallel))
    results: dict[int, LotResult] = {}
    notes: dict[int, str] = {}
    lot_indices, yields = np.full(len(wafers), -1), np.full(len(wafers), np.nan)
    outliers = np.zeros(len(wafers), bool)
    for index, outcome in zip(chain.from_iterable(batches), outcomes, strict=True):
        lot = lots[index]
        lot_indices[lot.rows] = index
        yields[lot.primary_rows], outliers[lot.primary_rows] = outcome.yields, outcome.outliers
        notes |= _build_notes(lot, outliers, yields)
        first_row = outcome.result.lot.rows[0]
        signatures = (
            replace(signature, rows=tuple(lot.rows[np.array(signature.rows) - first_row].tolist()))
            for signature in outcome.result.signatures
        )
        results[index] = replace(outcome.result, lot=lot, signatures=tuple(signatures))
    return LotAnalysis(
        tuple(results[index] for index in range(len(lots))), lot_indices, outliers, notes, yields
    )


def _batch_lots(lots: Sequence[Lot]) -> list[list[int]]:
    """Return batches of indices. Lots of one shape are adjacent, so that they share the tests' grids."""
    order = sorted(range(len(lots)), key=lambda index: lots[index].shape)
    cell_counts = [len(lots[index].rows) * math.prod(lots[index].shape) for index in order]
    numbered = zip(np.cumsum(cell_counts) // _BATCH_CELLS, order, strict=True)
    return [[index for _, index in batch] for _, batch in groupby(numbered, lambda pair: pair[0])]


def _extract_lots(
    wafers: Wafers, wafer_signatures: Sequence[WaferSignatures], lots: list[Lot]
) -> tuple[Wafers, list[WaferSignatures], list[Lot]]:
    """Return the lots' own wafers and signatures, and the lots with their rows as indices into those."""
    rows = np.concatenate([lot.rows for lot in lots])
    starts = accumulate((len(lot.rows) for lot in lots), initial=0)
    local_lots = [
        replace(lot, rows=start + np.arange(len(lot.rows)), primary_rows=start + lot.primary_records)
        for lot, start in zip(lots, starts, strict=False)
    ]
    return wafers[rows], [wafer_signatures[row] for row in rows], local_lots


def _analyze_batch(
    wafers: Wafers, wafer_signatures: Sequence[WaferSignatures], lots: list[Lot]
) -> list[_LotOutcome]:
    outcomes = []
    for lot in lots:
        maps = place_maps(wafers, lot)
        dies = LotDies(maps == FAIL, maps != NO_DIE)
        fail_counts, tested_counts = dies.count_by_wafer()
        outliers = find_yield_outliers(fail_counts, tested_counts)
        result = _analyze_lot(wafers, lot, dies, wafer_signatures)
        outcomes.append(_LotOutcome(result, 1 - fail_counts / tested_counts, outliers))
    return outcomes


def _analyze_lot(
    wafers: Wafers, lot: Lot, dies: LotDies, wafer_signatures: Sequence[WaferSignatures]
) -> LotResult:
    pattern_masks, excess_fractions = _place_wafer_signatures(wafers, lot, dies, wafer_signatures)
    pareto, bin_masks = count_fail_bins(wafers, lot, dies.failed, MAX_TESTED_BINS)
    findings = _run_tests(wafers, lot, dies, pattern_masks, bin_masks) if lot.wafer_count > 1 else []

    failed_count, tested_count = map(int, map(np.count_nonzero, dies))
    losses: dict[str, float] = defaultdict(float)
    signatures, unclaimed = [], dies.failed
    for finding in findings:
        claimed = unclaimed & finding.region
        if finding.excess_count <= 0 or not claimed.any():
            continue
        unclaimed = unclaimed & ~claimed
        loss = min(finding.excess_count, int(np.count_nonzero(claimed))) / tested_count
        losses[finding.pattern] += loss
        rows = tuple(lot.primary_rows[claimed.any((1, 2))].tolist())
        confidence = float(finding.confidence)
        signatures.append(
            LotSignature(
                finding.pattern, claimed.any(0), confidence, loss, finding.description, finding.bin, rows
            )
        )
    for pattern, mask in pattern_masks.items():
        if die_count := np.count_nonzero(mask & unclaimed):
            losses[pattern] += die_count * excess_fractions[pattern] / tested_count
    return LotResult(
        lot,
        tested_count,
        failed_count,
        tuple(sorted(signatures, key=lambda signature: -signature.yield_loss)),
        {pattern: float(loss) for pattern, loss in sorted(losses.items(), key=lambda item: -item[1])},
        pareto,
    )


def _run_tests(
    wafers: Wafers,
    lot: Lot,
    dies: LotDies,
    pattern_masks: dict[str, np.ndarray],
    bin_masks: dict[str, np.ndarray],
) -> list[Finding]:
    """Run the lot-level tests, each on the dies that the earlier ones leave unexplained."""
    explained, aperiodic = np.zeros((2, *dies.tested.shape), bool)
    for pattern, mask in pattern_masks.items():
        explained |= mask
        if pattern not in (RETICLE, STRIPES):  # a failing site looks periodic on each wafer
            aperiodic |= mask
    findings = []
    if repeaters := detect_repeaters(dies, explained):
        findings.append(repeaters)
        dies = dies.select(~repeaters.region)
    site_arrays = wafers.sites[lot.rows]
    if any(sites is not None for sites in site_arrays):
        sites = place_arrays(wafers, lot, site_arrays.tolist(), np.int16(-1))
        if failing_sites := detect_failing_sites(dies.select(~aperiodic), sites):
            findings.append(failing_sites)
            dies = dies.select(~failing_sites.region)

    slots = lot.slots.tolist()
    residual = dies.select(~_dilate_masks(explained)) if pattern_masks else dies
    stack_findings = detect_stack_patterns(residual, bin_masks)
    if slot_pattern := detect_slot_pattern(dies, slots, pattern_masks, stack_findings):
        covered = slot_pattern.region.any(0)
        stack_findings = [finding for finding in stack_findings if covered[finding.region].mean() < 0.5]
        findings.append(slot_pattern)
        residual = residual.select(~covered)
    for finding in stack_findings:
        findings.append(finding._replace(region=finding.region & residual.tested))
        residual = residual.select(~finding.region)
    if not slot_pattern and (slot_loss := detect_slot_loss(residual, slots)):
        findings.append(slot_loss._replace(region=slot_loss.region & residual.tested))
    return findings


def _dilate_masks(masks: np.ndarray) -> np.ndarray:
    """A mask holds failed dies only; removing its neighbors too keeps the rate of the rest unbiased."""
    for axis in (1, 2):
        source = masks.swapaxes(0, axis)
        dilated = source.copy("K")
        dilated[1:] |= source[:-1]
        dilated[:-1] |= source[1:]
        masks = dilated.swapaxes(0, axis)
    return masks


def _place_wafer_signatures(
    wafers: Wafers, lot: Lot, dies: LotDies, wafer_signatures: Sequence[WaferSignatures]
) -> tuple[dict[str, np.ndarray], dict[str, float]]:
    """Return, by pattern, its failed dies in the lot's grid and the fraction of them that is in excess."""
    masks: dict[str, np.ndarray] = {}
    excess_counts: dict[str, float] = defaultdict(float)
    die_counts: dict[str, int] = defaultdict(int)
    for record in lot.primary_records.tolist():
        row = lot.rows[record]
        for signature in wafer_signatures[row].signatures:
            if signature.pattern not in masks:
                masks[signature.pattern] = np.zeros_like(dies.failed)
            get_window(masks[signature.pattern], lot, record, signature.mask.shape)[signature.mask] = True
            excess_counts[signature.pattern] += signature.yield_loss * np.count_nonzero(wafers.maps[row])
            die_counts[signature.pattern] += signature.die_count
    fractions = {name: min(1.0, excess_counts[name] / max(1, die_counts[name])) for name in masks}
    return {name: mask & dies.failed for name, mask in masks.items()}, fractions


def _build_notes(lot: Lot, outliers: np.ndarray, yields: np.ndarray) -> dict[int, str]:
    notes: dict[int, list[str]] = defaultdict(list)
    for row in lot.primary_rows[outliers[lot.primary_rows]].tolist():
        median = np.median(yields[lot.primary_rows])
        notes[row].append(f"yield outlier: {yields[row]:.1%} against the lot's median of {median:.1%}")
    record_counts = np.bincount(lot.wafer_indices)[lot.wafer_indices]
    for row, count in zip(
        lot.rows[record_counts > 1].tolist(), record_counts[record_counts > 1], strict=True
    ):
        notes[row].append(
            f"one of {count} tests of this wafer, counted once in its lot; --merge_retests merges them"
        )
    return {row: "; ".join(parts) for row, parts in notes.items()}
