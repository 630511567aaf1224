"""The substituted layers against Flax's own, for values and gradients."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.helpers import sample_normal
from tests.layer_helpers import assert_same_with_gradients, sample_variables
from wafer_jax.runtime import winograd
from wafer_jax.runtime.runtime import create_runtime


@pytest.mark.parametrize(
    ("shape", "layer", "is_substituted"),
    [
        ((3, 7, 5, 1), nn.Conv(6, (3, 3)), True),
        ((2, 6, 6, 3), nn.Conv(6, (3, 3), padding=1, use_bias=False), True),
        ((2, 6, 6, 4), nn.Conv(6, (3, 3), padding=1, use_bias=False), False),
        ((2, 5, 6, 64), nn.Conv(64, (3, 3)), True),
        ((2, 1, 6, 64), nn.Conv(64, (1, 3), padding=((0, 0), (0, 0))), True),
        ((5, 4, 4, 9), nn.Conv(6, (3, 3)), False),
        ((2, 6, 6, 2), nn.Conv(6, (3, 3), strides=2), False),
        ((2, 6, 6, 2), nn.Conv(6, (3, 3), padding="CIRCULAR"), False),
        ((2, 6, 6, 2), nn.Conv(6, (3, 3), kernel_dilation=2), False),
        ((2, 6, 6, 2), nn.Conv(6, (3, 3), feature_group_count=2), False),
    ],
)
def test_conv_matches_flax(shape, layer, is_substituted):
    x, runtime = sample_normal(*shape), create_runtime()
    variables = sample_variables(layer, x)
    assert_same_with_gradients(layer.apply, layer.apply, variables, x)
    has_convolution = "stablehlo.convolution" in runtime.jit(layer.apply).lower(variables, x).as_text()
    assert has_convolution != (is_substituted and runtime.platform == "cpu")


@pytest.mark.parametrize(
    ("shape", "layer"),
    [
        ((3, 7, 5, 3), nn.Conv(6, (3, 3))),
        ((3, 7, 5, 8), nn.Conv(16, (3, 3))),
        ((3, 7, 5, 16), nn.Conv(64, (3, 3))),
        ((3, 4, 7, 48), nn.Conv(32, (3, 3), padding=((1, 1), (0, 0)), use_bias=False)),
        ((3, 1, 6, 48), nn.Conv(32, (1, 3), padding=((0, 0), (0, 0)))),
        ((128, 13, 13, 32), nn.Conv(32, (3, 3))),  # Sums of this length are wrong if they are in bfloat16.
    ],
)
def test_bfloat16_conv_matches_flax_in_float32(shape, layer):
    x = sample_normal(*shape)
    assert_same_with_gradients(layer.apply, layer.apply, sample_variables(layer, x), x, precision="bfloat16")


def test_conv_promotes_a_bfloat16_kernel_for_float32_inputs():
    layer, x = nn.Conv(6, (3, 3)), sample_normal(2, 4, 4, 8)
    variables = jax.tree.map(jnp.bfloat16, sample_variables(layer, x))
    with jax.default_matmul_precision("highest"):
        expected = layer.apply(variables, x)
    np.testing.assert_allclose(create_runtime("bfloat16").jit(layer.apply)(variables, x), expected, atol=1e-4)


@pytest.mark.parametrize("padding", [0, 1])
@pytest.mark.parametrize(("height", "width"), [(26, 26), (13, 13), (6, 10), (1, 6), (2, 3), (15, 23)])
def test_winograd_matches_flax(height, width, padding):
    radius = min(height, 2) - 1
    layer = nn.Conv(5, (2 * radius + 1, 3), padding=(radius, padding), use_bias=False)
    assert_same_with_gradients(
        lambda kernel, x: winograd.convolve(x, kernel, column_padding=padding),
        lambda kernel, x: layer.apply({"params": {"kernel": kernel}}, x),
        sample_normal(2 * radius + 1, 3, 3, 5, seed=3),
        sample_normal(2, height, width, 3),
    )


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("train", [True, False])
def test_batch_norm_matches_flax(train, precision):
    layer, x = nn.BatchNorm(not train, momentum=0.8, epsilon=1e-3), 2 * sample_normal(4, 6, 6, 5) + 1
    variables = jax.tree.map(np.abs, sample_variables(layer, x))

    def compute_output_and_statistics(params, x):
        y, statistics = layer.apply({**variables, "params": params}, x, mutable=["batch_stats"])
        return jnp.concatenate([y.ravel(), *jax.lax.stop_gradient(jax.tree.leaves(statistics))])

    assert_same_with_gradients(
        compute_output_and_statistics,
        compute_output_and_statistics,
        variables["params"],
        x,
        precision=precision,
    )
