"""Find every signature of each wafer, from the statistical tests and a network's evidence."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit

from wafer_jax.signatures.accounting import build_signatures, compute_test_confidence
from wafer_jax.signatures.bins import find_bin_regions, remove_duplicate_regions, select_bin
from wafer_jax.signatures.counts import DieCounts, Region
from wafer_jax.signatures.disc import Disc, fill_outline, find_rim, fit_disc
from wafer_jax.signatures.fusion import fuse_regions
from wafer_jax.signatures.search import find_regions
from wafer_jax.signatures.signature import UNKNOWN, NetworkEvidence, WaferSignatures
from wafer_jax.signatures.thresholds import DEFAULT_THRESHOLDS, Thresholds
from wafer_jax.wafers import FAIL, NO_DIE, NONE, PATTERNS, Wafers, batch_by_shape

_MAX_BATCH_CELLS = 1 << 17  # The tests are fastest while a batch fits the processor's cache.
_MIN_NAMING_MARGIN = -1  # Above this the network names what the tests find, though it raises no alarm itself.
_MIN_SECOND_PROBABILITY = 0.8
_MIN_PROBABILITY = 1e-30
_UNREACHABLE_SCALE = 2.0**30  # No score is significant at this scale, so no time goes into locating regions.


def _group_by_disc(wafers: Wafers) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, Disc]]:
    """Yield the indices, maps, filled outlines and disc of wafers that have the same shape and disc."""
    for indices, map_batch in batch_by_shape(wafers.maps, _MAX_BATCH_CELLS):
        outlines = map_batch != NO_DIE
        for outline, untested in zip(outlines, wafers.untested_mask[indices], strict=True):
            if untested is not None:
                outline |= untested
        outlines = fill_outline(outlines)
        groups: dict[Disc, list[int]] = defaultdict(list)
        for position, index in enumerate(indices):
            groups[fit_disc(outlines[position], wafers.pitch[index])].append(position)
        for disc, positions in groups.items():
            yield indices[positions], map_batch[positions], outlines[positions], disc


def fit_discs(wafers: Wafers) -> list[Disc]:
    """Return the disc that each wafer's dies lie on, untested dies included."""
    discs = {index: disc for indices, _, _, disc in _group_by_disc(wafers) for index in indices.tolist()}
    return [discs[index] for index in range(len(wafers))]


def batch_by_disc(wafers: Wafers) -> Iterator[tuple[np.ndarray, DieCounts]]:
    """Yield the indices and the counts of wafers that have the same shape and disc."""
    for indices, map_batch, outlines, disc in _group_by_disc(wafers):
        sites, site_batch = wafers.sites[indices], None
        if any(values is not None for values in sites):
            site_batch = np.array([np.full(disc.shape, -1) if values is None else values for values in sites])
        fails, tested = (mask.astype(np.float32) for mask in (map_batch == FAIL, map_batch != NO_DIE))
        yield indices, DieCounts(fails, tested, find_rim(outlines, disc), disc, site_batch)


def run_tests(wafers: Wafers, scale: float = 1) -> Iterator[tuple[int, DieCounts, list[Region], float]]:
    """Yield each wafer's index, counts, regions and highest strength, over all fail bins and each one."""
    for indices, batch in batch_by_disc(wafers):
        found, strengths = find_regions(batch, scale)
        for position, index in enumerate(indices.tolist()):
            counts = batch.select(slice(position, position + 1))
            regions, strength = found[position], float(strengths[position])
            if (bins := wafers.bins[index]) is not None:
                bin_regions, bin_strength = find_bin_regions(counts, bins, scale)
                if bin_regions:
                    regions = remove_duplicate_regions(regions + bin_regions, counts, bins)
                strength = max(strength, bin_strength)
            yield index, counts, regions, strength


def compute_test_strengths(wafers: Wafers) -> np.ndarray:
    """Return [wafer], the highest score of any test as a multiple of that test's base threshold."""
    strengths = np.zeros(len(wafers))
    for index, _, _, strength in run_tests(wafers, _UNREACHABLE_SCALE):
        strengths[index] = strength * _UNREACHABLE_SCALE
    return strengths


def compute_network_margins(probabilities: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Return the best pattern's logit less that of `none`, for [..., class]; infinity without a `none`."""
    if NONE not in classes:
        return np.full(probabilities.shape[:-1], np.inf)
    logits, none_index = np.log(np.maximum(probabilities, _MIN_PROBABILITY)), classes.index(NONE)
    return logits[..., np.arange(len(classes)) != none_index].max(-1) - logits[..., none_index]


def detect_signatures(
    wafers: Wafers,
    evidence: Sequence[NetworkEvidence] | None = None,
    thresholds: Thresholds = DEFAULT_THRESHOLDS,
) -> list[WaferSignatures]:
    """Return the signatures of each wafer. A wafer has none only if the network and every test agree.

    Args:
        wafers: The maps, with their bins, test sites, untested dies and coordinates where known.
        evidence: A network's outputs for each wafer. Without it only the tests run.
        thresholds: The model's alarm thresholds.
    """
    results = {
        index: _build_result(
            wafers, index, counts, regions, strength, evidence[index] if evidence else None, thresholds
        )
        for index, counts, regions, strength in run_tests(wafers, thresholds.test_scale)
    }
    return [results[index] for index in range(len(wafers))]


def _build_result(
    wafers: Wafers,
    index: int,
    counts: DieCounts,
    regions: list[Region],
    strength: float,
    evidence: NetworkEvidence | None,
    thresholds: Thresholds,
) -> WaferSignatures:
    test_confidence = compute_test_confidence(strength)
    none_confidence = 1 - test_confidence
    confidences: dict[str, float] = {}
    masks: dict[str, np.ndarray] = {}
    if evidence:
        margin = float(compute_network_margins(evidence.probabilities, evidence.classes))
        none_confidence = min(none_confidence, float(expit(thresholds.network_margin - margin)))
        if margin > thresholds.network_margin or (regions and margin > _MIN_NAMING_MARGIN):
            confidences = _select_classes(evidence, thresholds, test_confidence)
            masks = {
                name: mask
                for name, mask in (evidence.mask_probabilities or {}).items()
                if name in confidences
            }
    if not (regions or confidences) or not counts.tested.any():
        return WaferSignatures((), none_confidence)

    classes = list(confidences)
    named = fuse_regions(regions, counts, classes, masks)
    signatures = build_signatures(
        named, partial(select_bin, counts, wafers.bins[index]), wafers.coordinates[index]
    )
    for position, (item, signature) in enumerate(zip(named, signatures, strict=True)):
        is_known = not evidence or item.pattern not in PATTERNS or item.pattern in evidence.classes
        bin_index = item.region.bin_index
        signatures[position] = replace(
            signature,
            pattern=item.pattern if is_known else UNKNOWN,
            confidence=confidences[item.pattern] if item.is_confirmed else signature.confidence,
            bin=None if bin_index is None else wafers.bin_table[index][bin_index].code,
        )
    signatures.sort(key=lambda signature: (signature.pattern not in classes[:1], -signature.yield_loss))
    return WaferSignatures(
        (signatures[0], *(other for other in signatures[1:] if other.mask.any())), none_confidence
    )


def _select_classes(
    evidence: NetworkEvidence, thresholds: Thresholds, test_confidence: float
) -> dict[str, float]:
    """Return the confidence of each pattern that the network sees, the main one first."""
    is_pattern = np.array([name != NONE for name in evidence.classes])
    logits = np.log(np.maximum(evidence.probabilities, _MIN_PROBABILITY))
    logits += thresholds.network_margin * ~is_pattern
    probabilities = np.exp(logits[is_pattern] - np.logaddexp.reduce(logits))
    # Where the tests are surer than the network that there is a pattern, only its class remains in doubt.
    probabilities *= max(1, test_confidence / probabilities.sum())
    names = [name for name in evidence.classes if name != NONE]
    main = int(probabilities.argmax())
    confidences = {names[main]: float(probabilities[main])}
    if (sigmoids := evidence.pattern_probabilities) is not None:
        others = [
            index
            for index in np.argsort(-sigmoids)
            if index != main and sigmoids[index] > _MIN_SECOND_PROBABILITY
        ]
        if others:  # The distribution is divided among several patterns, so it understates each.
            confidences = {names[index]: float(sigmoids[index]) for index in (main, *others)}
    return confidences
