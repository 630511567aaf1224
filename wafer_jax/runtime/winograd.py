"""Winograd's convolution (Lavin and Gray, arXiv 1509.09308), written as matrix products.

A tile of m outputs and its three taps are evaluated at m + 2 points, multiplied there, and interpolated
back. On 26x26 cells that takes 1,296 products for each pair of channels, where the direct form takes 6,084.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

# Rounding errors triple with each added cell. At this size they reach 3e-5 of the largest output.
_MAX_TILE_SIZE = 7


class _Tiling(NamedTuple):
    """One axis in tiles, and the matrices that transform a tile."""

    tile_count: int
    input_transform: np.ndarray  # [point, input cell]
    kernel_transform: np.ndarray  # [point, tap]
    output_transform: np.ndarray  # [output cell, point]


def convolve(x: jax.Array, kernel: jax.Array, *, column_padding: int) -> jax.Array:
    """Convolve [batch, height, width, channel] with a 3x3 or 1x3 kernel, keeping the height.

    `column_padding` zeros, 0 or 1, are added at each end of a row.
    """
    batch_size, height, _, channel_count = x.shape
    width = x.shape[2] + 2 * column_padding - 2
    rows, columns = _create_tiling(height, kernel.shape[0]), _create_tiling(width, 3)
    tile_size, point_count = columns.output_transform.shape
    row_inputs, row_outputs = _compute_axis_transforms(rows, height)

    # Each product reads its operand in memory order, so the batch is transposed only on entry and exit.
    tiles = _extract_tiles(x, columns.tile_count, tile_size, column_padding)
    spectra = columns.input_transform @ tiles.reshape(point_count, -1)
    spectra = _multiply_each(row_inputs, spectra.reshape(point_count, height, -1))
    weights = np.kron(columns.kernel_transform, rows.kernel_transform) @ kernel.swapaxes(0, 1).reshape(
        -1, kernel[0, 0].size
    )
    y = spectra.reshape(len(weights), -1, channel_count) @ weights.reshape(len(weights), channel_count, -1)
    y = _multiply_each(row_outputs, y.reshape(point_count, len(row_inputs), -1))
    y = columns.output_transform @ y.reshape(point_count, -1)
    y = y.reshape(tile_size, height, columns.tile_count, batch_size, -1).transpose(3, 1, 2, 0, 4)
    # Without the barrier, XLA fuses the gradient's padding into its transposition, which is then scalar code.
    y = jax.lax.optimization_barrier(y.reshape(batch_size, height, columns.tile_count * tile_size, -1))
    return y[:, :, :width]


def _extract_tiles(x: jax.Array, tile_count: int, tile_size: int, padding: int) -> jax.Array:
    """Return [cell of the tile, row, tile, batch, channel], each tile with one more cell on either side."""
    batch_size, height, width, channel_count = x.shape
    x = jnp.pad(x, ((0, 0), (0, 0), (padding, (tile_count + 1) * tile_size - width - padding), (0, 0)))
    x = x.reshape(batch_size, height, tile_count + 1, tile_size, channel_count).transpose(3, 1, 2, 0, 4)
    return jnp.concatenate([x[:, :, :-1], x[:2, :, 1:]])


def _multiply_each(matrix: np.ndarray, batch: jax.Array) -> jax.Array:
    return jnp.broadcast_to(matrix, (len(batch), *matrix.shape)) @ batch


@lru_cache(maxsize=64)
def _create_tiling(size: int, tap_count: int) -> _Tiling:
    def count_products(tile_size: int) -> int:
        return math.ceil(size / tile_size) * (tile_size + tap_count - 1)

    tile_size = min(range(2, _MAX_TILE_SIZE + 1), key=count_products) if tap_count > 1 else 1
    point_count = tile_size + tap_count - 1
    # Points spread evenly over the projective line, infinity included, keep the rounding errors small.
    angles = np.pi * np.arange(point_count)[:, None] / point_count

    def compute_powers(count: int) -> np.ndarray:
        return np.sin(angles) ** np.arange(count) * np.cos(angles) ** np.arange(count)[::-1]

    matrices = (
        np.linalg.inv(compute_powers(point_count)).T,
        compute_powers(tap_count),
        compute_powers(tile_size).T,
    )
    return _Tiling(math.ceil(size / tile_size), *(matrix.astype("f") for matrix in matrices))


def _compute_axis_transforms(tiling: _Tiling, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the transforms over all tiles of a zero-padded axis: [point and tile, cell], and the reverse."""
    tile_size, point_count = tiling.output_transform.shape
    inputs = np.zeros(
        (point_count, tiling.tile_count, (tiling.tile_count - 1) * tile_size + point_count), "f"
    )
    outputs = np.zeros((tiling.tile_count * tile_size, point_count, tiling.tile_count), "f")
    for index in range(tiling.tile_count):
        inputs[:, index, index * tile_size : index * tile_size + point_count] = tiling.input_transform
        outputs[index * tile_size : (index + 1) * tile_size, :, index] = tiling.output_transform
    radius = (point_count - tile_size) // 2
    return inputs[..., radius : radius + size].reshape(-1, size), outputs[:size].reshape(size, -1)
