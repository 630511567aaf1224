"""WaferNet's input: features computed die by die, at the map's own size, and only then pooled to a grid.

Shrinking a map first would erase a scratch one die wide. Max-pooling the evidence for it does not.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from wafer_jax import geometry
from wafer_jax.components import find_components
from wafer_jax.encoders import polar_grid
from wafer_jax.wafers import FAIL, NO_DIE

CHANNELS = ("wafer", "failed", "cluster8", "cluster4", "ridge", "edge_failed", "dies", "fail_rate")

_LINE_RADIUS = 4  # Ridges are measured along lines of 9 dies,
_FLANK_DISTANCE = 2  # against the parallel lines this far to each side.
_LINE_ANGLES = np.arange(12) * np.pi / 12
_MARGIN = (_LINE_RADIUS + _FLANK_DISTANCE + 1) // 2  # Keeps one map's lines off its neighbors in memory.


def compute_die_features(map_batch: np.ndarray, grid_names: Sequence[str]) -> dict[str, np.ndarray]:
    """Encode maps of one shape.

    Args:
        map_batch: [map, height, width].
        grid_names: Keys of `polar_grid.GRID_SHAPES`.

    Returns:
        For each grid, uint8 [map, grid height, grid width, len(CHANNELS)], where 255 stands for 1.
    """
    die_mask, failed = map_batch != NO_DIE, map_batch == FAIL
    edge = die_mask & ~geometry.find_interior(die_mask)
    summed = _stack_by_die(die_mask, failed, edge, edge & failed).astype("f")
    cluster_sizes = (compute_log_cluster_sizes(failed, diagonal=diagonal) for diagonal in (True, False))
    maximized = _stack_by_die(*cluster_sizes, _compute_ridges(failed))
    die_counts = np.maximum(die_mask.sum((1, 2), dtype="f"), 1)
    size_level = np.clip(40 * (np.log(die_counts) - 4.5), 0, 255)
    root_fail_rate = np.sqrt(failed.sum((1, 2), dtype="f") / die_counts)

    def pool_channels(grid_name: str) -> np.ndarray:
        pooling = polar_grid.create_pooling(map_batch.shape[1:], grid_name)
        area = pooling.weights.sum(1)[:, None]
        die_area, fail_area, edge_area, edge_fail_area = np.hsplit(pooling.compute_sums(summed), 4)
        cluster8, cluster4, ridge = np.hsplit(pooling.compute_maxima(maximized), 3)
        coverage = die_area / area
        channels = [
            255 * coverage,
            255 * fail_area / area,
            cluster8,
            cluster4,
            ridge * (255 // (2 * _LINE_RADIUS + 1)),
            255 * edge_fail_area / np.maximum(edge_area, 1),
            coverage * size_level,
            coverage * 255 * root_fail_rate,
        ]
        encoded = np.empty((len(map_batch), len(area), len(CHANNELS)), np.uint8)
        for index, channel in enumerate(channels):
            encoded[..., index] = (
                channel if channel.dtype == np.uint8 else np.rint(channel).astype(np.uint8)
            ).T
        return encoded.reshape(len(map_batch), *polar_grid.GRID_SHAPES[grid_name], len(CHANNELS))

    return {name: pool_channels(name) for name in grid_names}


def compute_log_cluster_sizes(failed: np.ndarray, *, diagonal: bool) -> np.ndarray:
    """Return uint8 [map, height, width]: at each failed die, the scaled log size of its connected cluster."""
    cells, components = find_components(failed, diagonal=diagonal)
    values = np.minimum(36 * np.log1p(np.bincount(components), dtype="f"), 255).astype(np.uint8)
    sizes = np.zeros(failed.size, np.uint8)
    sizes[cells] = values[components]
    return sizes.reshape(failed.shape)


def _stack_by_die(*batches: np.ndarray) -> np.ndarray:
    """Return several [map, height, width] as one [die, batch and map], which pooling reads row by row."""
    return np.concatenate(batches).reshape(len(batches) * len(batches[0]), -1).T.copy()


@cache
def _compute_cell_offset(distance: int, angle: float) -> list[int]:
    """Return the rows and columns to the cell that is `distance` steps away in the direction `angle`."""
    direction = np.array([np.sin(angle), np.cos(angle)])
    return np.rint(distance * direction / abs(direction).max()).astype(int).tolist()


def _compute_ridges(failed: np.ndarray) -> np.ndarray:
    """Return, at each failed die, how many more dies fail along its best line than along the flanking ones.

    A dashed scratch falls into small clusters, but it is still a ridge.
    """
    padded = np.pad(failed.view(np.int8), ((0, 0), (_MARGIN, _MARGIN), (_MARGIN, _MARGIN)))
    stride = padded.shape[-1]
    max_offset = _LINE_RADIUS * (stride + 1)
    # In the flattened array, a shift in two dimensions is one contiguous slice.
    flat, line_sums = np.pad(padded.ravel(), max_offset), np.zeros(padded.size + 2 * max_offset, np.int8)

    def shift_cells(cells: np.ndarray, distance: int, angle: float) -> np.ndarray:
        row_offset, column_offset = _compute_cell_offset(distance, angle)
        return cells[max_offset + row_offset * stride + column_offset :][: padded.size]

    best = np.zeros(padded.size, np.int8)
    for angle in _LINE_ANGLES:
        line = shift_cells(line_sums, 0, angle)
        line[:] = 0
        for distance in range(-_LINE_RADIUS, _LINE_RADIUS + 1):
            line += shift_cells(flat, distance, angle)
        flanks = (shift_cells(line_sums, sign * _FLANK_DISTANCE, angle + np.pi / 2) for sign in (1, -1))
        flank: np.ndarray = np.maximum(*flanks)
        contrast = line - flank
        np.maximum(best, contrast, out=best)
    return (best.reshape(padded.shape) * padded)[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN].view(np.uint8)
