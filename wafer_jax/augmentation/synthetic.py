"""New training maps made from real ones: a pattern removed, or the patterns of several maps overlaid.

Simulated fails are independent. Real backgrounds have small clusters and a weak edge, and differ by product.
A pattern on one side of a wafer leaves the other side as a sample of its real background.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import ndimage

from wafer_jax.data.simulation import mixtures
from wafer_jax.data.simulation.mixtures import Mixture
from wafer_jax.geometry import SYMMETRY_COUNT, apply_symmetry, get_bounding_box, resize_nearest
from wafer_jax.wafers import FAIL, LABEL_SEPARATOR, NO_DIE, NONE, PASS, Wafers

ONE_SIDED = ("Edge-Loc", "Loc")
_SMOOTHING = 0.04  # the Gaussian's sigma, as a fraction of the map's side
_MAX_REMAINING_PEAK = 0.7  # as a fraction of the pattern's peak density; above it, a pattern remains
_EIGHT_CONNECTED = np.ones((3, 3), bool)
_MIN_PLAIN_DIE_COUNT = 12
_MIN_PLAIN_CONTRAST = 0.45  # a plain pattern's fail rate, less that of the other dies
_MAX_SECOND_REGION = 0.5  # the size of the second largest dense region, as a fraction of the pattern's
_MAX_SCALE_RATIO = 1.5  # between the sides of overlaid maps; more would break or thicken a scratch
_MAX_ATTEMPTS = 20


def remove_pattern(wafer_map: np.ndarray) -> np.ndarray | None:
    """Return the cropped map with its patterned half replaced by the other half, rotated by 180 degrees.

    The result is None if a pattern remains.
    """
    wafer_map = wafer_map[get_bounding_box(wafer_map)]
    density = _compute_density(wafer_map == FAIL)
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in wafer_map.shape), indexing="ij")
    peak = density.argmax()
    return _replace_with_opposite_dies(wafer_map, y * y.flat[peak] + x * x.flat[peak] > 0, density.max())


def erase_pattern(wafer_map: np.ndarray) -> np.ndarray | None:
    """As `remove_pattern`, but replace only the pattern's neighborhood, so the result is not symmetric."""
    wafer_map = wafer_map[get_bounding_box(wafer_map)]
    density = _compute_density(wafer_map == FAIL)
    background_rate = np.median(density[wafer_map != NO_DIE])
    regions, _ = ndimage.label(density >= 0.75 * background_rate + 0.25 * density.max(), _EIGHT_CONNECTED)
    region = _compute_density(regions == regions.flat[density.argmax()]) > 0.05
    return _replace_with_opposite_dies(wafer_map, region, density.max())


def segment_plain_pattern(wafer_map: np.ndarray, pattern: str) -> Mixture | None:
    """Find the dies of a real map's one labeled `pattern`.

    Returns:
        The cropped map with the pattern's mask, and as its background the map with those dies passing. None
        unless the pattern is plain: one dense region, on a wafer that has no comparable second one.
    """
    wafer_map = wafer_map[get_bounding_box(wafer_map)]
    die_mask, failed = wafer_map != NO_DIE, wafer_map == FAIL
    if not failed.any():
        return None
    region = die_mask
    if pattern not in mixtures.WHOLE_WAFER_PATTERNS:
        region = (
            _find_edge_band(die_mask, failed)
            if pattern == "Edge-Ring"
            else _find_dense_region(die_mask, failed, pattern)
        )
        rest = die_mask & ~region
        if np.count_nonzero(failed & region) < _MIN_PLAIN_DIE_COUNT or not rest.any():
            return None
        if failed[region].mean() - failed[rest].mean() < _MIN_PLAIN_CONTRAST:
            return None
    mask = failed & region
    return Mixture(wafer_map, {pattern: mask}, np.where(mask, np.uint8(PASS), wafer_map))


def segment_wafers(wafers: Wafers) -> list[Mixture]:
    """Return each labeled wafer with its mask if it has one plain pattern, and otherwise with no masks."""
    return [
        (label != NONE and LABEL_SEPARATOR not in label and segment_plain_pattern(wafer_map, label))
        or Mixture(wafer_map, {}, wafer_map)
        for wafer_map, label in zip(wafers.maps, wafers.label, strict=True)
    ]


def overlay_patterns(plain: Sequence[Mixture], count: int, rng: np.random.Generator) -> Iterator[Mixture]:
    """Yield `count` real maps, each with one or two more patterns, whose masks are known.

    An added pattern is a drawn one, the map's own in another pose, or that of another map of about the same
    size. Only a pattern's dies are copied, so the background stays that of one real wafer.

    Args:
        plain: Results of `segment_plain_pattern`. Every class among them is sampled equally often.
        count: The number of maps. None is yielded if `plain` holds only whole-wafer patterns.
        rng: The source of randomness.
    """
    by_pattern: dict[str, list[Mixture]] = {}
    for mixture in plain:
        (pattern,) = mixture.masks
        if pattern not in mixtures.WHOLE_WAFER_PATTERNS:
            by_pattern.setdefault(pattern, []).append(mixture)
    patterns = list(by_pattern)

    def sample_plain_map(pattern: str) -> Mixture:
        return by_pattern[pattern][rng.integers(len(by_pattern[pattern]))]

    for _ in range(count if patterns else 0):
        result = original = sample_plain_map(rng.choice(patterns))
        for method in rng.choice(["drawn", "own", "other"], rng.choice([1, 1, 2]), p=[0.3, 0.1, 0.6]):
            if method == "drawn":
                for kind in mixtures.sample_kinds(1, rng, patterns):
                    result = mixtures.add_kind(result, kind, rng)
                continue
            pattern = rng.choice(patterns)
            for _ in range(_MAX_ATTEMPTS):
                source = original if method == "own" else sample_plain_map(pattern)
                if (overlaid := _copy_pattern(source, result, rng)) is not None:
                    result = overlaid
                    break
        yield result


def _copy_pattern(source: Mixture, target: Mixture, rng: np.random.Generator) -> Mixture | None:
    """Add the pattern of `source` in a random pose. None if the scales differ or it hides a pattern."""
    ((pattern, mask),) = source.masks.items()
    mask, die_mask = apply_symmetry(mask, int(rng.integers(SYMMETRY_COUNT))), target.wafer_map != NO_DIE
    # Nearest-neighbor downsampling drops rows, and with them parts of a thin line.
    min_ratio = 0.95 if pattern in ("Scratch", "Edge-Ring") else 1 / _MAX_SCALE_RATIO
    if not all(
        min_ratio <= new / old <= _MAX_SCALE_RATIO
        for new, old in zip(die_mask.shape, mask.shape, strict=True)
    ):
        return None
    mask = resize_nearest(mask, die_mask.shape) & die_mask
    added_count = np.count_nonzero(mask & (target.wafer_map == PASS))
    if added_count < _MIN_PLAIN_DIE_COUNT or mixtures.hides_pattern(target, mask):
        return None
    return mixtures.add_mask(target, pattern, mask)


def _find_edge_band(die_mask: np.ndarray, failed: np.ndarray) -> np.ndarray:
    """Return the outermost dies, and the dense regions near the edge that adjoin them."""
    depth = ndimage.distance_transform_edt(np.pad(die_mask, 1))[1:-1, 1:-1]
    is_dense = (depth < 0.12 * min(die_mask.shape)) & (_compute_local_rate(die_mask, failed) > 0.5)
    outermost = die_mask & (depth < 1.2)
    return ndimage.binary_propagation(outermost, mask=outermost | (die_mask & is_dense))


def _find_dense_region(die_mask: np.ndarray, failed: np.ndarray, pattern: str) -> np.ndarray:
    """Return the largest dense region, or no dies if the second largest is comparable."""
    dense = failed
    if pattern != "Scratch":
        rate = _compute_local_rate(die_mask, failed)
        dense = die_mask & (rate > 0.6 * np.quantile(rate[die_mask], 0.3) + 0.4 * rate[die_mask].max())
    regions, _ = ndimage.label(dense, _EIGHT_CONNECTED)
    sizes = np.bincount(regions.ravel(), minlength=3)[1:]
    if np.sort(sizes)[-2] > _MAX_SECOND_REGION * sizes.max():
        return np.zeros_like(die_mask)
    return regions == sizes.argmax() + 1


def _replace_with_opposite_dies(
    wafer_map: np.ndarray, region: np.ndarray, peak_density: float
) -> np.ndarray | None:
    opposite = wafer_map[::-1, ::-1]
    replacements = np.maximum(opposite, PASS)
    is_replaced = region & (wafer_map != NO_DIE)
    result = np.where(is_replaced, replacements, wafer_map)
    return result if _compute_density(result == FAIL).max() < _MAX_REMAINING_PEAK * peak_density else None


def _compute_local_rate(die_mask: np.ndarray, failed: np.ndarray) -> np.ndarray:
    return _compute_density(failed, 0.025) / np.maximum(_compute_density(die_mask, 0.025), 1e-6)


def _compute_density(cells: np.ndarray, smoothing: float = _SMOOTHING) -> np.ndarray:
    sigma = np.maximum(smoothing * np.array(cells.shape), 1)
    return ndimage.gaussian_filter(cells.astype("f"), sigma, mode="constant")
