"""Combine the tests' regions with a network's classes and masks into named regions."""

from dataclasses import replace
from functools import reduce

import numpy as np
from scipy import ndimage

from wafer_jax.signatures.counts import DieCounts, Region, compute_divergence
from wafer_jax.signatures.disc import compute_disc_coordinates
from wafer_jax.signatures.merging import SINGLE_INSTANCE_PATTERNS, NamedRegion, merge_parts
from wafer_jax.signatures.morphology import EIGHT_NEIGHBORS, close_gaps, dilate
from wafer_jax.signatures.search import TESTS
from wafer_jax.signatures.shapes import NEAR_FULL_RATE, name_region
from wafer_jax.signatures.signature import UNKNOWN
from wafer_jax.wafers import PATTERNS

_WHOLE_WAFER_PATTERNS = ("Random", "Near-full")
_MIN_RANDOM_RATE = 0.27  # Below this, a region that a test outlines is a better answer than `Random`.
_MIN_OVERLAP = 0.25  # the mean mask probability at which a class names a region
_MASK_THRESHOLD = 0.5  # of a mask's highest probability
_MIN_NETWORK_DIE_COUNT = 3
_MAX_NETWORK_REGION_COUNT = 8  # of one class
_MIN_NETWORK_RATIO = 17  # the log-likelihood ratio of a further region that only the network outlines
_MIN_SECOND_JOIN_STRENGTH = 5
# For a network without masks: the test and the radii that outline each class.
_SEARCH_ZONES = {
    "Center": ("cluster", 0, 0.5),
    "Donut": ("ring", 0, 0.85),
    "Edge-Loc": ("cluster", 0.6, np.inf),
    "Edge-Ring": ("ring", 0, np.inf),
    "Scratch": ("line", 0, np.inf),
}


def fuse_regions(
    regions: list[Region], counts: DieCounts, classes: list[str], masks: dict[str, np.ndarray]
) -> list[NamedRegion]:
    """Name the regions of one wafer, add what only the network sees, and merge the parts of one signature.

    Args:
        regions: The tests' regions.
        counts: The wafer, as a batch of one.
        classes: The patterns that the network sees, the main one first; empty if it sees none.
        masks: The network's mask probabilities [height, width] for those of `classes` that have one.
    """
    named = [NamedRegion(region, name_region(region, counts)) for region in regions]
    fail_rate = counts.fails.sum() / max(counts.tested.sum(), 1)
    classes = [name for name in classes if not _is_explained_by_tests(name, named, counts, masks.get(name))]
    if classes or any(region.test != "join_count" for region in regions):
        named = [
            item
            for item in named
            if item.region.test != "join_count" or item.region.strength > _MIN_SECOND_JOIN_STRENGTH
        ]
    local_classes = [name for name in classes if name not in _WHOLE_WAFER_PATTERNS]
    _name_by_network(
        named, counts, local_classes, {name: masks[name] for name in local_classes if name in masks}
    )
    for name in local_classes:
        if name in masks:
            _add_network_areas(named, name, counts, masks)
    if classes[:1] == local_classes[:1] != [] and all(item.pattern != classes[0] for item in named):
        _assign_class(named, classes[0], counts)
    for name in local_classes[1:]:  # A class that fine-tuning added may have no mask.
        unconfirmed = [item for item in named if not item.is_confirmed and not item.is_periodic]
        if unconfirmed and name not in PATTERNS and all(item.pattern != name for item in named):
            _assign_class(unconfirmed, name, counts)
    _rename_repeated_clusters(named, classes)
    whole_wafer = next((name for name in classes if name in _WHOLE_WAFER_PATTERNS), None)
    if whole_wafer or (fail_rate > NEAR_FULL_RATE and not classes):
        named = [item for item in named if item.is_confirmed or item.is_periodic]
        strength = fail_rate / TESTS["fail_rate"].threshold
        rest = Region("fail_rate", counts.tested[0] > 0, float(strength))
        return [
            *merge_parts(named, counts),
            NamedRegion(rest, whole_wafer or "Near-full", bool(whole_wafer)),
        ]
    return merge_parts(named, counts)


def _is_explained_by_tests(
    name: str, named: list[NamedRegion], counts: DieCounts, mask: np.ndarray | None
) -> bool:
    """Whether a standard class is the network's misreading of something else, such as stripes as Scratch."""
    if name not in PATTERNS or not named:
        return False
    fails = counts.fails[0]
    periodic = reduce(np.logical_or, (item.region.area for item in named if item.is_periodic), fails < 0)
    if name in _WHOLE_WAFER_PATTERNS:
        is_outlined = any(
            item.pattern not in _WHOLE_WAFER_PATTERNS and item.region.test != "join_count" for item in named
        )
        return is_outlined and fails[~periodic].sum() < _MIN_RANDOM_RATE * counts.tested[0, ~periodic].sum()
    if not periodic.any() or any(item.pattern == name for item in named):
        return False
    if mask is None:
        return all(item.is_periodic or item.pattern == UNKNOWN for item in named)
    return bool(np.sum(mask * fails * periodic) >= 0.5 * np.sum(mask * fails))


def _name_by_network(
    named: list[NamedRegion], counts: DieCounts, classes: list[str], masks: dict[str, np.ndarray]
) -> None:
    """Give each region the class whose mask covers it. The geometric name wins where it is about as good."""
    for item in named:
        item.is_confirmed = item.pattern in classes
        failed = item.region.area & (counts.fails[0] > 0)
        if (
            item.is_periodic
            or item.region.test in ("fail_rate", "join_count")
            or not masks
            or not failed.any()
        ):
            continue
        overlaps = {name: mask[failed].mean() * (1 + (name == item.pattern)) for name, mask in masks.items()}
        best = max(overlaps, key=overlaps.__getitem__)
        if overlaps[best] > _MIN_OVERLAP:
            item.pattern, item.is_confirmed = best, True


def _add_network_areas(
    named: list[NamedRegion], name: str, counts: DieCounts, masks: dict[str, np.ndarray]
) -> None:
    """Add the dies of a class's mask that no region of it has: to a region they touch, or as a new one."""
    fails, tested = counts.fails[0], counts.tested[0]
    own = [item for item in named if item.pattern == name]
    mask = masks[name] * (fails > 0)
    failed = (mask > _MASK_THRESHOLD * mask.max()) & (mask >= reduce(np.maximum, masks.values()))
    for item in named:
        if item.is_periodic or item.pattern == name or (own and item.pattern not in masks):
            failed &= ~item.region.area
        elif own:  # A test's region may run on into another pattern, which its own class's mask then lacks.
            failed &= ~(item.region.area & (masks[item.pattern] > 0.5 * mask))
    if np.count_nonzero(failed) < _MIN_NETWORK_DIE_COUNT:
        return
    labels, label_count = (close_gaps(failed) & (tested > 0) & (failed | (fails == 0))).astype(int), 1
    if name not in SINGLE_INSTANCE_PATTERNS:
        components, label_count = ndimage.label(dilate(failed, 1 + (name == "Scratch")), EIGHT_NEIGHBORS)
        labels *= components
    fail_counts, die_counts = (
        np.bincount(labels.ravel(), values.ravel(), label_count + 1)[1:] for values in (fails, tested)
    )
    ratios = compute_divergence(fail_counts, die_counts, counts.background_rate[0] * die_counts)
    for rank, index in enumerate(np.argsort(-ratios)[:_MAX_NETWORK_REGION_COUNT]):
        area = labels == index + 1
        surroundings = dilate(area, 2)
        neighbor = next((item for item in own if np.any(item.region.area & surroundings)), None)
        if not (neighbor or ratios[index] > _MIN_NETWORK_RATIO or not (own or rank)):
            continue
        for item in named:
            item.region = replace(item.region, area=item.region.area & ~area)
        if neighbor:
            neighbor.absorb(area)
        else:
            named.append(NamedRegion(Region("network", area), name, True))
    named[:] = [item for item in named if np.any(item.region.area & (fails > 0))]


def _assign_class(named: list[NamedRegion], name: str, counts: DieCounts) -> None:
    """Give a class without a region the strongest one, or else the best candidate below the threshold."""
    candidates = [item for item in named if name not in PATTERNS or not item.is_periodic]
    if candidates:
        strongest = max(candidates, key=lambda item: (not item.is_confirmed, item.region.strength))
        for item in [item for item in candidates if item.pattern == strongest.pattern]:
            item.pattern, item.is_confirmed = name, True
        return
    test_name, inner, outer = _SEARCH_ZONES.get(name, ("cluster", 0, np.inf))
    radius = compute_disc_coordinates(counts.disc).radius
    zone = replace(counts.exclude((radius < inner) | (radius > outer)), rim_tolerance=0)
    test = TESTS[test_name]
    area = test.locate(zone, test.scan(zone).seed[0]).area & (zone.tested[0] > 0)
    named.append(NamedRegion(Region("network", area), name, True))


def _rename_repeated_clusters(named: list[NamedRegion], classes: list[str]) -> None:
    """Name clusters of one size `Loc` if several are, wherever each lies: they have a common cause."""
    sizes = np.array([np.count_nonzero(item.region.area) for item in named if item.pattern == "Loc"])
    if len(sizes) < 2:
        return
    for item in named:
        if item.pattern in ("Center", "Edge-Loc") and item.region.test == "cluster":
            ratios = sizes / np.count_nonzero(item.region.area)
            if np.count_nonzero((ratios > 0.8) & (ratios < 1.25)) >= 2:
                item.pattern, item.is_confirmed = "Loc", "Loc" in classes
