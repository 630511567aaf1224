"""The kinds of signature that can be drawn on a map. Lengths are fractions of the wafer's radius.

A kind's `sample(grid, rng)` returns one [height, width] array of fail probabilities for each separate cluster
or scratch. A class has several kinds: Loc is one cluster or many, and Scratch is continuous or dashed.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wafer_jax.data.simulation.grid import Grid, rotate_coordinates, sample_angle

Instances = list[np.ndarray]


class Kind(NamedTuple):
    """A signature's `pattern` name, its sampler, and its frequency among the kinds of that pattern."""

    pattern: str
    sample: Callable[[Grid, np.random.Generator], Instances]
    weight: float = 1.0


def _sample_log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _sample_fail_rate(rng: np.random.Generator) -> float:
    return 1 - 0.75 * rng.random() ** 3


def _sample_profile(squared_distance: np.ndarray, fail_rate: float, rng: np.random.Generator) -> np.ndarray:
    """Return `fail_rate` inside distance 1, with a border whose width is random and may be 0."""
    border_width = max(rng.uniform(-0.4, 1.2), 1e-6)
    return fail_rate * np.clip(0.5 + (1 - squared_distance) / (2 * border_width), 0, 1)


def _sample_blob(
    grid: Grid, rng: np.random.Generator, offset: float, size: float, angle: float | None = None
) -> np.ndarray:
    """Return a distorted ellipse with a mean semi-axis of `size`, centered at the radius `offset`."""
    angle = sample_angle(rng) if angle is None else angle
    size, elongation = max(size, 1.5 * grid.pitch), np.exp(rng.normal(0, 0.2))
    shifted = grid._replace(x=grid.x - offset * np.cos(angle), y=grid.y - offset * np.sin(angle))
    amplitude = 0.3 * size * rng.random()
    distorted = shifted._replace(
        x=shifted.x + amplitude * np.sin(2.5 * shifted.y / size + sample_angle(rng)),
        y=shifted.y + amplitude * np.sin(2.5 * shifted.x / size + sample_angle(rng)),
    )
    along, across = rotate_coordinates(distorted, sample_angle(rng))
    squared_distance = (along / (size * elongation)) ** 2 + (across * (elongation / size)) ** 2
    return _sample_profile(squared_distance, _sample_fail_rate(rng), rng)


def _sample_center(grid: Grid, rng: np.random.Generator) -> Instances:
    return [_sample_blob(grid, rng, rng.uniform(0, 0.06), _sample_log_uniform(rng, 0.09, 0.45))]


def _sample_cluster(grid: Grid, rng: np.random.Generator) -> Instances:
    size = _sample_log_uniform(rng, 0.05, 0.3)
    return [_sample_blob(grid, rng, rng.uniform(0.25 + 0.6 * size, 0.85 - size), size)]


def _sample_repeated_clusters(grid: Grid, rng: np.random.Generator) -> Instances:
    count = int(rng.choice([2, 2, 2, 3, 3, 4, 5, 6, 8]))
    size = _sample_log_uniform(rng, 0.04, 0.3 / np.sqrt(count))
    angles = sample_angle(rng) + 2 * np.pi * (np.arange(count) + rng.random() * rng.random(count)) / count
    return [_sample_blob(grid, rng, rng.uniform(0.33, 0.85 - size), size, angle) for angle in angles]


def _sample_edge_cluster(grid: Grid, rng: np.random.Generator) -> Instances:
    size = max(_sample_log_uniform(rng, 0.15, 0.5), 2.2 * grid.pitch)
    return [_sample_blob(grid, rng, 1 + size * rng.uniform(-0.25, 0.25), size)]


def _sample_edge_arc(grid: Grid, rng: np.random.Generator) -> Instances:
    depth = max(_sample_log_uniform(rng, 0.06, 0.25), 1.7 * grid.pitch)
    along, _ = rotate_coordinates(grid, sample_angle(rng))
    angular = (1 - along / np.maximum(grid.radius, 1e-6)) / (1 - np.cos(rng.uniform(0.3, 0.95)))
    radial = (np.maximum(1 - grid.radius, 0) / depth) ** 2
    return [_sample_profile(radial + angular**2, rng.uniform(0.75, 1), rng)]


def _sample_edge_clusters(grid: Grid, rng: np.random.Generator) -> Instances:
    return [_sample_blob(grid, rng, 1, max(rng.uniform(0.15, 0.3), 2.2 * grid.pitch)) for _ in range(2)]


def _sample_edge_band(grid: Grid, rng: np.random.Generator, depth: float, fail_rate: float) -> Instances:
    along, _ = rotate_coordinates(grid, sample_angle(rng))
    squared_distance = (np.maximum(1 - grid.radius, 0) / (depth * (1 + 0.3 * rng.random() * along))) ** 2
    return [_sample_profile(squared_distance, fail_rate, rng)]


def _sample_edge_ring(grid: Grid, rng: np.random.Generator) -> Instances:
    depth = max(_sample_log_uniform(rng, 0.03, 0.2), 1.3 * grid.pitch)
    return _sample_edge_band(grid, rng, depth, rng.uniform(0.8, 1))


def _sample_faint_edge_ring(grid: Grid, rng: np.random.Generator) -> Instances:
    # The outermost dies fail often on clean wafers too, so a faint ring is at least 2.5 dies deep.
    depth = max(rng.uniform(0.05, 0.22), min(2.5 * grid.pitch, 0.25))
    return _sample_edge_band(grid, rng, depth, max(_sample_log_uniform(rng, 0.1, 0.7), 9 * grid.pitch))


def _sample_donut(grid: Grid, rng: np.random.Generator) -> Instances:
    radius = rng.uniform(0.3, 0.62)
    half_width = max(radius * rng.uniform(0.12, 0.42), 0.9 * grid.pitch)
    along, across = rotate_coordinates(grid, sample_angle(rng))
    distance = np.sqrt((along - rng.uniform(0, 0.08)) ** 2 + (across * rng.uniform(0.9, 1.1)) ** 2)
    # Real donuts are often weak on one side, or open.
    gap = np.clip(1.6 * rng.random() ** 2 * along / np.maximum(grid.radius, 1e-6) - 0.3, 0, 1)
    return [_sample_profile(((distance - radius) / half_width) ** 2, _sample_fail_rate(rng), rng) * (1 - gap)]


def _rasterize_curve(
    grid: Grid, curve: Callable[[np.ndarray], np.ndarray], width: float, rng: np.random.Generator
) -> np.ndarray:
    """Return the cells on `curve`, which maps [0, 1] to the complex x + iy. `width` is in dies."""
    row_count, column_count = grid.radius.shape

    def compute_cell_coordinates(point_count: int) -> np.ndarray:
        points = curve(np.linspace(0, 1, point_count)) + 1 + 1j
        return np.stack([points.imag * row_count, points.real * column_count]) / 2

    # One point a die gives an 8-connected line, and more give a 4-connected one.
    die_count = abs(np.diff(compute_cell_coordinates(32))).max(0).sum()
    coordinates = compute_cell_coordinates(int(die_count * rng.choice([1.05, 1.3, 3])) + 2)
    offsets = np.linspace(0, width - 1, int(np.ceil(width)))
    rows, columns = np.floor([coordinates[0] + offsets[:, None], coordinates[1] + offsets[:, None]])
    if abs(np.ptp(coordinates[0])) > abs(np.ptp(coordinates[1])):
        rows[:] = rows[0]
    else:
        columns[:] = columns[0]
    inside = (rows >= 0) & (rows < row_count) & (columns >= 0) & (columns < column_count)
    cells = np.zeros(grid.radius.shape, bool)
    cells[rows[inside].astype(int), columns[inside].astype(int)] = True
    return cells


def _sample_line_width(grid: Grid, rng: np.random.Generator) -> float:
    return 1 + (rng.random() < 0.35) * rng.uniform(0, 0.03 / grid.pitch + 0.3)


def _sample_scratch(grid: Grid, rng: np.random.Generator, *, dashed: bool = False) -> Instances:
    length = max(rng.uniform(0.8 if dashed else 0.45, 1.7), 10 * grid.pitch)
    offset, shift, direction = rng.uniform(0, 0.7), rng.uniform(-0.4, 0.4), np.exp(1j * sample_angle(rng))
    bend = rng.uniform(-0.6, 0.6) * (rng.random() < 0.7)

    def compute_points(position: np.ndarray) -> np.ndarray:
        along = length * (position - 0.5)
        return direction * (along + shift + 1j * (offset + bend * along**2))

    cells = _rasterize_curve(grid, compute_points, _sample_line_width(grid, rng), rng)
    if dashed:
        along, _ = rotate_coordinates(grid, float(np.angle(direction)))
        period = max(rng.uniform(2, 8) * grid.pitch, rng.uniform(0, 0.2))
        cells &= along / period % 1 < rng.uniform(0.5, 0.75)
    return [cells * (1.0 if dashed else min(rng.uniform(0.75, 1.15), 1))]


def _sample_several_scratches(grid: Grid, rng: np.random.Generator) -> Instances:
    return [_sample_scratch(grid, rng)[0] for _ in range(rng.choice([2, 2, 2, 3, 3, 4, 6]))]


def _sample_spokes(grid: Grid, rng: np.random.Generator) -> Instances:
    count, inner, outer = int(rng.integers(3, 9)), rng.uniform(0.1, 0.4), rng.uniform(0.85, 1.1)
    directions = np.exp(1j * (sample_angle(rng) + 2 * np.pi * np.arange(count) / count))
    width, twist = _sample_line_width(grid, rng), rng.normal(0, 0.25) * (rng.random() < 0.4)

    def rasterize_spoke(direction: complex) -> np.ndarray:
        return _rasterize_curve(
            grid, lambda t: direction * np.exp(1j * twist * t) * (inner + t * (outer - inner)), width, rng
        )

    return [rasterize_spoke(direction).astype(float) for direction in directions]


def _create_uniform_sampler(low: float, high: float) -> Callable[[Grid, np.random.Generator], Instances]:
    return lambda grid, rng: [np.full(grid.radius.shape, rng.uniform(low, high))]


def _sample_lift_pins(grid: Grid, rng: np.random.Generator) -> Instances:
    offset, size = rng.uniform(0.45, 0.75), max(rng.uniform(0.05, 0.09), 2 * grid.pitch)
    directions = (
        rotate_coordinates(grid, angle) for angle in sample_angle(rng) + np.arange(3) * 2 * np.pi / 3
    )
    return [1.0 * (np.hypot(along - offset, across) < size) for along, across in directions]


def _sample_dead_shots(grid: Grid, rng: np.random.Generator) -> Instances:
    rows, columns = np.arange(grid.radius.shape[0])[:, None], np.arange(grid.radius.shape[1])
    height, width = rng.integers(3, 7, 2).tolist()
    shots = rows // height * grid.x.size + columns // width
    chosen = rng.choice(shots[(grid.radius > 0.3) & (grid.radius < 0.75)], int(rng.integers(2, 7)))
    return [1.0 * (shots == shot) for shot in np.unique(chosen)]


def _sample_spiral(grid: Grid, rng: np.random.Generator) -> Instances:
    start, sweep = sample_angle(rng), rng.choice([-1, 1]) * rng.uniform(2, 4) * np.pi

    def compute_points(t: np.ndarray) -> np.ndarray:
        radius, angle = 0.15 + 0.75 * t, start + sweep * t
        direction = np.exp(1j * angle)
        return radius * direction

    cells = _rasterize_curve(grid, compute_points, 1, rng)
    return [cells * rng.uniform(0.9, 1)]


def _sample_half_moon(grid: Grid, rng: np.random.Generator) -> Instances:
    along, _ = rotate_coordinates(grid, sample_angle(rng))
    return [(along > rng.uniform(0, 0.3)) * rng.uniform(0.3, 0.6)]


def _sample_gradient(grid: Grid, rng: np.random.Generator) -> Instances:
    along, _ = rotate_coordinates(grid, sample_angle(rng))
    return [np.clip((along + 1) / 2, 0, 1) ** 2 * rng.uniform(0.35, 0.6)]


def _sample_reticle(grid: Grid, rng: np.random.Generator) -> Instances:
    pitch = rng.integers(3, 8, 2)
    cells = np.zeros(grid.radius.shape)
    cells[rng.integers(pitch[0]) :: pitch[0], rng.integers(pitch[1]) :: pitch[1]] = rng.uniform(0.8, 1)
    return [cells]


def _sample_stripes(grid: Grid, rng: np.random.Generator) -> Instances:
    period, indices = rng.choice([3, 4, 6, 8]), np.indices(grid.radius.shape)[int(rng.integers(2))]
    return [(indices % period == rng.integers(period)) * rng.uniform(0.5, 1)]


def _sample_checkerboard(grid: Grid, rng: np.random.Generator) -> Instances:
    fields = np.indices(grid.radius.shape) // rng.choice([1, 1, 2, 3, 4])
    return [(fields.sum(0) % 2 == rng.integers(2)) * rng.uniform(0.35, 0.7)]


TRAINING_KINDS = {
    "center": Kind("Center", _sample_center),
    "donut": Kind("Donut", _sample_donut),
    "edge_cluster": Kind("Edge-Loc", _sample_edge_cluster),
    "edge_arc": Kind("Edge-Loc", _sample_edge_arc),
    "edge_clusters": Kind("Edge-Loc", _sample_edge_clusters, 0.3),
    "edge_ring": Kind("Edge-Ring", _sample_edge_ring),
    "faint_edge_ring": Kind("Edge-Ring", _sample_faint_edge_ring, 0.7),
    "cluster": Kind("Loc", _sample_cluster),
    "repeated_clusters": Kind("Loc", _sample_repeated_clusters, 0.7),
    "near_full": Kind("Near-full", _create_uniform_sampler(0.8, 1)),
    "random": Kind("Random", _create_uniform_sampler(0.32, 0.6)),
    "scratch": Kind("Scratch", _sample_scratch),
    "dashed_scratch": Kind("Scratch", lambda grid, rng: _sample_scratch(grid, rng, dashed=True), 0.5),
    "several_scratches": Kind("Scratch", _sample_several_scratches, 0.4),
    "spokes": Kind("Scratch", _sample_spokes, 0.2),
}
# No network is trained on these, so they measure how a signature of an unfamiliar kind is handled.
HELD_OUT_KINDS = {
    "lift_pins": Kind("Loc", _sample_lift_pins),
    "dead_shots": Kind("Loc", _sample_dead_shots),
    "spiral": Kind("Scratch", _sample_spiral),
    "half_moon": Kind("Unknown", _sample_half_moon),
    "gradient": Kind("Unknown", _sample_gradient),
    "reticle": Kind("Reticle", _sample_reticle),
    "checkerboard": Kind("Reticle", _sample_checkerboard),
    "stripes": Kind("Stripes", _sample_stripes),
}
KINDS = TRAINING_KINDS | HELD_OUT_KINDS
