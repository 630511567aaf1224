"""Name and describe a region from its geometry alone."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wafer_jax.signatures.counts import DieCounts, Region
from wafer_jax.signatures.disc import Disc, compute_disc_coordinates
from wafer_jax.signatures.signature import RETICLE, STRIPES, UNKNOWN
from wafer_jax.wafers import DieCoordinates

NEAR_FULL_RATE = 0.75
_SECTOR_COUNT = 24
_MIN_RING_COVERAGE = 0.7  # of the angles at which the wafer has tested dies
_MAX_CENTER_RADIUS = 0.2
_MAX_LISTED_POSITIONS = 4
_DIRECTIONS = ("right", "lower right", "bottom", "lower left", "left", "upper left", "top", "upper right")


class Shape(NamedTuple):
    """An area's measurements. Radii are fractions of the wafer's; lengths are in dies."""

    die_count: int
    center: complex  # x + 1j * y on a wafer of radius 1, with y pointing down
    inner_radius: float
    median_radius: float
    outer_radius: float
    coverage: float  # the fraction of the tested angles around the wafer's center that it has dies at
    rim_count: int
    length: float
    width: float


@lru_cache(maxsize=8)
def _compute_sectors(disc: Disc) -> np.ndarray:
    return (compute_disc_coordinates(disc).angle * _SECTOR_COUNT).astype(np.intp).ravel()


def measure_shape(area: np.ndarray, counts: DieCounts) -> Shape:
    """Measure a non-empty boolean [height, width] on the single map of `counts`."""
    coordinates = compute_disc_coordinates(counts.disc)
    cells = np.flatnonzero(area)
    die_count = len(cells)
    radii = np.sort(coordinates.radius.take(cells))
    sectors = _compute_sectors(counts.disc)
    covered_count = np.count_nonzero(np.bincount(sectors.take(cells)))
    tested_count = np.count_nonzero(np.bincount(sectors, counts.tested.ravel()))
    rows, columns = np.divmod(cells, area.shape[1])
    points = columns + 1j * rows
    center = complex(points.sum()) / die_count
    points -= center
    spread, anisotropy = np.vdot(points, points).real / die_count, abs(points @ points) / die_count
    disc = counts.disc
    return Shape(
        die_count,
        complex(
            (center.real - disc.center_column) / disc.column_radius,
            (center.imag - disc.center_row) / disc.row_radius,
        ),
        inner_radius=float(radii[int(0.02 * die_count)]),
        median_radius=float(radii[die_count // 2]),
        outer_radius=float(radii[int(0.98 * die_count)]),
        coverage=covered_count / tested_count,
        rim_count=int(np.count_nonzero(counts.rim.take(cells))),
        length=(6 * (spread + anisotropy) + 1) ** 0.5,
        width=(6 * max(spread - anisotropy, 0) + 1) ** 0.5,
    )


def name_region(region: Region, counts: DieCounts) -> str:
    """Return the standard class that a region's geometry shows, else `Reticle`, `Stripes` or `Unknown`."""
    if region.pitch:
        return STRIPES if 1 in region.pitch else RETICLE
    if region.test == "site":
        return STRIPES
    if region.test == "fail_rate":
        return "Near-full" if counts.fails.sum() > NEAR_FULL_RATE * counts.tested.sum() else "Random"
    if region.test in ("gradient", "join_count") or not region.area.any():
        return UNKNOWN
    shape = measure_shape(region.area, counts)
    die_size = 1 / min(counts.disc.row_radius, counts.disc.column_radius)
    is_at_edge = shape.rim_count >= 0.5 * np.sqrt(shape.die_count) or shape.median_radius > 0.9
    if region.test == "line" and shape.length > 2.5 * shape.width:
        return "Edge-Loc" if shape.median_radius > 1 - 1.6 * die_size else "Scratch"
    if shape.coverage >= _MIN_RING_COVERAGE and shape.inner_radius > max(
        0.3 * shape.outer_radius, 1.5 * die_size
    ):
        return "Edge-Ring" if is_at_edge or shape.median_radius > 0.8 else "Donut"
    if abs(shape.center) < _MAX_CENTER_RADIUS and shape.length < 3 * shape.width:
        return "Center"
    if shape.length > 4 * shape.width and shape.width * die_size < 0.25 and shape.median_radius < 0.85:
        return "Scratch"
    return "Edge-Loc" if is_at_edge else "Loc"


def describe_region(
    region: Region, pattern: str, counts: DieCounts, coordinates: DieCoordinates | None
) -> str:
    """Return one line about a region of the single map of `counts`: its form, position and fail rate.

    Directions are those of the map with its first row at the top. x and y are the file's die coordinates.
    """
    if not region.area.any():
        return "seen by the network; no dies could be outlined"
    rate = counts.fails[0, region.area].sum() / counts.tested[0, region.area].sum()
    form = _describe_form(region, pattern, counts, coordinates or DieCoordinates(0, 0))
    return f"{form}; {rate:.0%} fail there"


def _describe_form(region: Region, pattern: str, counts: DieCounts, origin: DieCoordinates) -> str:
    if region.pitch:
        return _describe_period(region.area, region.pitch, origin)
    if region.sites:
        return f"test site{'s' * (len(region.sites) > 1)} {', '.join(map(str, region.sites))}"
    if region.test == "fail_rate":
        return "across the whole wafer"
    if region.test == "join_count":
        return "fails are adjacent more often than by chance"
    shape = measure_shape(region.area, counts)
    direction = _DIRECTIONS[round(np.angle(shape.center) / (np.pi / 4)) % len(_DIRECTIONS)]
    position = f"toward the {direction}, at {abs(shape.center):.0%} of the radius"
    if region.test == "gradient":
        return f"gradient that rises toward the {direction}"
    if pattern == "Scratch" or region.test == "line":
        return f"line about {shape.length:.0f} dies long, centered {position}"
    if pattern in ("Edge-Ring", "Donut") or (region.test == "ring" and pattern != "Center"):
        radii = f"from {shape.inner_radius:.0%} to {min(shape.outer_radius, 1):.0%} of the radius"
        return (
            f"ring {radii}"
            if shape.coverage >= _MIN_RING_COVERAGE
            else f"arc {radii}, toward the {direction}"
        )
    return f"cluster of {shape.die_count:,} dies {'at the center' if pattern == 'Center' else position}"


def _describe_period(area: np.ndarray, pitch: tuple[int, int], origin: DieCoordinates) -> str:
    rows, columns = np.nonzero(area)
    y_pitch, x_pitch = pitch[0] * abs(origin.y_step), pitch[1] * abs(origin.x_step)
    x, y = (origin.x + columns * origin.x_step) % x_pitch, (origin.y + rows * origin.y_step) % y_pitch
    if 1 in pitch:
        name, axis, values, period = (
            ("rows", "y", y, y_pitch) if pitch[1] == 1 else ("columns", "x", x, x_pitch)
        )
        phases = ", ".join(map(str, np.unique(values)))
        return f"{name} with a period of {max(pitch)}, at {axis} mod {period} = {phases}"
    positions = [str(divmod(code, y_pitch)) for code in np.unique(x * y_pitch + y).tolist()]
    if len(positions) > _MAX_LISTED_POSITIONS:
        positions[_MAX_LISTED_POSITIONS:] = [f"and {len(positions) - _MAX_LISTED_POSITIONS} more"]
    return (
        f"pitch {pitch[1]} x {pitch[0]} dies, at (x mod {x_pitch}, y mod {y_pitch}) = {', '.join(positions)}"
    )
