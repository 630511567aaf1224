"""Flax's layers with the settings that the built-in networks share.

Arrays are [batch, height, width, channel].
"""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

KERNEL_INIT = nn.initializers.glorot_uniform()
Conv = partial(nn.Conv, kernel_size=(3, 3), kernel_init=KERNEL_INIT)
Dense = partial(nn.Dense, kernel_init=KERNEL_INIT)
BatchNorm = partial(nn.BatchNorm, momentum=0.9)

# [even or odd output, tap on the small grid, tap on the upsampled grid]: which taps read the same cell.
_UPSAMPLED_TAPS = np.array([[[1, 0, 0], [0, 1, 1], [0, 0, 0]], [[0, 0, 0], [1, 1, 0], [0, 0, 1]]], "f")


def max_pool(x: jax.Array) -> jax.Array:
    """2x2 max-pooling by reshape, which is faster than `reduce_window` and deterministic on a GPU."""
    batch_size, height, width, channel_count = x.shape
    rows = x.reshape(-1, 2, width * channel_count).max(1)  # On a CPU, one axis at a time is twice as fast.
    return (
        rows.reshape(-1, 2, channel_count).max(1).reshape(batch_size, height // 2, width // 2, channel_count)
    )


def merge_patches(x: jax.Array, features: int, patch_shape: tuple[int, int], name: str) -> jax.Array:
    """A convolution whose stride is its size, as a dense layer: strided ones have slow gradients."""
    (batch_size, height, width, _), (patch_height, patch_width) = x.shape, patch_shape
    patches = x.reshape(batch_size, height // patch_height, patch_height, width // patch_width, -1).swapaxes(
        2, 3
    )
    flat_patches = patches.reshape(-1, patch_height * patches.shape[-1])
    return Dense(features, use_bias=False, name=name)(flat_patches).reshape(*patches.shape[:3], features)


def convolve_rings(x: jax.Array, name: str) -> jax.Array:
    """A 3x3 convolution over [ring, sector], circular in the sectors. On a single ring it is 1x3."""
    radius = 1 if x.shape[1] > 1 else 0
    wrapped = jnp.concatenate([x[:, :, -1:], x, x[:, :, :1]], 2)
    padding = (radius, radius), (0, 0)
    return Conv(x.shape[-1], kernel_size=(2 * radius + 1, 3), padding=padding, use_bias=False, name=name)(
        wrapped
    )


def convolve_square(x: jax.Array, name: str) -> jax.Array:
    """A same-padded 3x3 convolution that keeps the channel count."""
    return Conv(x.shape[-1], use_bias=False, name=name)(x)


def apply_residual_layers(
    x: jax.Array, convolve: Callable[[jax.Array, str], jax.Array], depth: int, name: str, train: bool
) -> jax.Array:
    """Batch norm and ReLU, and then `depth` residual layers of `convolve`, batch norm and ReLU."""
    x = nn.relu(BatchNorm(not train, name=f"{name}_norm")(x))
    for layer in range(depth):
        x += nn.relu(BatchNorm(not train, name=f"{name}_norm{layer}")(convolve(x, f"{name}_conv{layer}")))
    return x


def pool_globally(x: jax.Array) -> jax.Array:
    """Return each channel's mean and maximum over the grid, as [batch, 2 * channel]."""
    cells = x.reshape(len(x), -1, x.shape[-1])
    return jnp.concatenate([cells.mean(1), cells.max(1)], -1)


class UpsampledConv(nn.Module):
    """2x nearest-neighbor upsampling and a 3x3 convolution, computed as one convolution on the small grid."""

    features: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        batch_size, height, width, channel_count = x.shape
        kernel = self.param("kernel", KERNEL_INIT, (3, 3, channel_count, self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        folded = jnp.einsum("aiu,bjv,uvco->ijcabo", _UPSAMPLED_TAPS, _UPSAMPLED_TAPS, kernel).astype(
            kernel.dtype
        )
        params = {"kernel": folded.reshape(3, 3, channel_count, -1), "bias": jnp.tile(bias, 4)}
        y = jnp.asarray(Conv(4 * self.features, parent=None).apply({"params": params}, x))
        return (
            y.reshape(batch_size, height, width, 2, -1)
            .swapaxes(2, 3)
            .reshape(batch_size, 2 * height, 2 * width, -1)
        )
