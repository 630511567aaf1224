"""Direct forms of a 3x3 or 1x3 convolution for XLA's CPU backend. Arrays are [batch, height, width, channel].

Each keeps the height, and adds `column_padding` zeros, 0 or 1, at each end of a row.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np


def convolve(x: jax.Array, kernel: jax.Array, column_padding: int) -> jax.Array:
    """XLA's own convolution, with its own gradients."""
    padding = [(len(kernel) // 2,) * 2, (column_padding,) * 2]
    return jax.lax.conv_general_dilated(
        x, kernel, (1, 1), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )  # type: ignore[arg-type]


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def convolve_bfloat16(x: jax.Array, kernel: jax.Array, column_padding: int) -> jax.Array:
    """`convolve`, with gradients in the forms that oneDNN computes with bfloat16 instructions."""
    return convolve(x, kernel, column_padding)


def _compute_gradients(
    column_padding: int, operands: tuple[jax.Array, jax.Array], cotangent: jax.Array
) -> tuple[jax.Array, jax.Array]:
    x, kernel = operands
    x_gradient = convolve(cotangent, kernel[::-1, ::-1].swapaxes(2, 3), 2 - column_padding)
    # Three column shifts of the input against three row shifts of the cotangent give all taps in one product.
    columns = _stack_shifts(x, axis=2, padding=column_padding, shift_count=3)
    rows = _stack_shifts(cotangent, axis=1, padding=len(kernel) // 2, shift_count=len(kernel))
    taps = jnp.einsum("nc,no->co", columns, rows).reshape(3, x.shape[-1], len(kernel), -1)
    return x_gradient, taps.transpose(2, 0, 1, 3)[::-1]


convolve_bfloat16.defvjp(
    lambda x, kernel, padding: (convolve(x, kernel, padding), (x, kernel)), _compute_gradients
)


def _stack_shifts(x: jax.Array, *, axis: int, padding: int, shift_count: int) -> jax.Array:
    """Return [cell, shift and channel]."""
    padded = jnp.pad(x, [(padding * (index == axis),) * 2 for index in range(x.ndim)])
    size = padded.shape[axis] - shift_count + 1
    shifts = [jax.lax.slice_in_dim(padded, start, start + size, axis=axis) for start in range(shift_count)]
    return jnp.concatenate(shifts, -1).reshape(-1, shift_count * x.shape[-1])


def convolve_by_patches(x: jax.Array, kernel: jax.Array, bias: jax.Array | None) -> jax.Array:
    """One matrix product over same-padded 3x3 patches: XLA's convolution is slow with very few channels."""
    batch_size, height, width, _ = x.shape
    # Channels first, so that each tap is copied in whole rows. The bias is the weight of a plane of ones.
    padded = jnp.pad(jnp.moveaxis(x, -1, 0), ((0, 0), (0, 0), (1, 1), (1, 1)))
    planes = [padded[:, :, row : row + height, column : column + width] for row, column in np.ndindex(3, 3)]
    weights = kernel.reshape(-1, kernel.shape[-1])
    if bias is not None:
        planes.append(jnp.ones((1, batch_size, height, width), x.dtype))
        weights = jnp.concatenate([weights, bias[None]])
    patches = jnp.concatenate(planes).reshape(len(weights), -1)
    return (patches.T @ weights).reshape(batch_size, height, width, -1)
