"""Faster forms of `nn.Conv` and `nn.BatchNorm` for XLA's CPU backend, with the same variables and values.

`Runtime.jit` substitutes them while it traces, so networks use standard layers and hold no backend branch.
A layer with any option that these forms do not cover runs as Flax defines it.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from wafer_jax.runtime import cpu_convolution, winograd

_FUSED_ROW_COUNT = 8
_MAX_PATCH_CHANNELS = 3  # With more, patches gain nothing.
_MIN_WINOGRAD_CHANNELS = 64  # With fewer, Winograd's transforms cost more than they save.
_MIN_BFLOAT16_CHANNEL_PAIRS = 1024  # With fewer, copying the shifted operands costs more than it saves.
_CONV_OPTIONS = (
    *("strides", "input_dilation", "kernel_dilation", "feature_group_count", "mask", "dtype", "precision"),
    *("promote_dtype", "conv_general_dilated", "conv_general_dilated_cls"),
)
_BATCH_NORM_OPTIONS = ("axis", "dtype", "use_bias", "use_scale", "axis_name", "use_fast_variance")


def intercept_layer(
    call_layer: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], context: Any
) -> Any:
    """An interceptor for `nn.intercept_methods`."""
    layer = context.module
    substitute = _SUBSTITUTES.get(type(layer))
    if (
        substitute
        and context.method_name == "__call__"
        and len(args) == 1
        and not kwargs
        and not layer.is_initializing()
    ):
        (x,) = args
        if x.dtype in (jnp.float32, jnp.bfloat16) and x.ndim == 4:
            # The barriers keep XLA from fusing across layouts, which computes each index by division.
            y = substitute(layer, jax.lax.optimization_barrier(x))
            if y is not None:
                return jax.lax.optimization_barrier(y)
    return call_layer(*args, **kwargs)


def _apply_conv(layer: nn.Conv, x: jax.Array) -> jax.Array | None:
    if not _has_default_options(layer, _CONV_OPTIONS) or layer.kernel_size not in ((3, 3), (1, 3)):
        return None
    params = layer.variables["params"]
    x, kernel, bias = nn.dtypes.promote_dtype(x, params["kernel"], params.get("bias"))
    radius, (input_count, output_count) = len(kernel) // 2, kernel.shape[2:]
    is_same_padded = layer.padding == "SAME" or (layer.padding == 1 and radius == 1)
    if not (is_same_padded or layer.padding == ((radius, radius), (0, 0))):
        return None
    if is_same_padded and radius and input_count <= _MAX_PATCH_CHANNELS:
        return cpu_convolution.convolve_by_patches(x, kernel, bias)
    column_padding = int(is_same_padded)
    if x.dtype == jnp.bfloat16 and input_count * output_count >= _MIN_BFLOAT16_CHANNEL_PAIRS:
        y = cpu_convolution.convolve_bfloat16(x, kernel, column_padding)
    elif x.dtype == jnp.float32 and min(input_count, output_count) >= _MIN_WINOGRAD_CHANNELS:
        y = winograd.convolve(x, kernel, column_padding=column_padding)
    else:
        y = cpu_convolution.convolve(x, kernel, column_padding)
    if bias is None:
        return y
    rows = _flatten_rows(y)
    return (rows + _broadcast_channels(bias, rows)).astype(y.dtype).reshape(y.shape)


def _apply_batch_norm(layer: nn.BatchNorm, x: jax.Array) -> jax.Array | None:
    if not _has_default_options(layer, _BATCH_NORM_OPTIONS) or layer.use_running_average is None:
        return None
    params, running = layer.variables["params"], layer.variables["batch_stats"]
    rows, mean, variance = _flatten_rows(x), running["mean"], running["var"]
    if not layer.use_running_average:
        mean = _compute_channel_means(rows, len(mean))
        variance = jnp.maximum(0, _compute_channel_means(rows * rows, len(mean)) - mean * mean)
        for name, value in (("mean", mean), ("var", variance)):
            layer.put_variable(
                "batch_stats", name, layer.momentum * running[name] + (1 - layer.momentum) * value
            )
    gain = params["scale"] * jax.lax.rsqrt(variance + layer.epsilon)
    offset = params["bias"] - mean * gain
    y = rows * _broadcast_channels(gain, rows) + _broadcast_channels(offset, rows)
    return y.astype(jnp.result_type(x, params["scale"])).reshape(x.shape)


_SUBSTITUTES: dict[type, Callable[[Any, jax.Array], jax.Array | None]] = {
    nn.Conv: _apply_conv,
    nn.BatchNorm: _apply_batch_norm,
}


def _has_default_options(layer: nn.Module, names: tuple[str, ...]) -> bool:
    fields = layer.__dataclass_fields__
    return all(getattr(layer, name) is fields[name].default for name in names)


@jax.custom_vjp
def _sum_rows(rows: jax.Array) -> jax.Array:
    """Sum float32 [row, column]. XLA fuses a short sum with its input, and multiplies by ones fastest."""
    partial_sums = rows.reshape(-1, math.gcd(len(rows), _FUSED_ROW_COUNT), rows.shape[1]).sum(1)
    return (jnp.ones((1, len(partial_sums))) @ partial_sums)[0]


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def _repeat_row(row: jax.Array, count: int) -> jax.Array:
    # Without the barrier, XLA computes the row again for each element.
    return jnp.broadcast_to(jax.lax.optimization_barrier(row), (count, len(row)))


# Each is the other's transpose.
_sum_rows.defvjp(
    lambda rows: (_sum_rows(rows), rows[:, :0]), lambda empty, row: (_repeat_row(row, len(empty)),)
)
_repeat_row.defvjp(lambda row, count: (_repeat_row(row, count), None), lambda _, __, rows: (_sum_rows(rows),))


def _flatten_rows(x: jax.Array) -> jax.Array:
    """Return float32 [batch and height, width and channel]. A few channels alone do not fill a vector."""
    return x.reshape(-1, x.shape[2] * x.shape[3]).astype(jnp.float32)


def _compute_channel_means(rows: jax.Array, channel_count: int) -> jax.Array:
    return _sum_rows(rows).reshape(-1, channel_count).mean(0) / len(rows)


def _broadcast_channels(values: jax.Array, rows: jax.Array) -> jax.Array:
    return _repeat_row(jnp.tile(values.astype(rows.dtype), rows.shape[1] // len(values)), len(rows))
