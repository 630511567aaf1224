from types import SimpleNamespace

import flax.linen as nn
import jax
import numpy as np
import pytest

from tests.helpers import sample_normal
from tests.layer_helpers import sample_variables
from wafer_jax.runtime.batching import apply_in_batches
from wafer_jax.runtime.runtime import Runtime, create_runtime, select_compute_dtype


@pytest.mark.parametrize(
    ("capability", "expected"),
    [("9.0", "bfloat16"), ("12.0", "bfloat16"), ("7.5", "float32"), ("gfx942", "float32")],
)
def test_compute_dtype_is_bfloat16_only_on_a_gpu_that_has_it(capability, expected):
    device = SimpleNamespace(platform="gpu", process_index=0, compute_capability=capability)
    assert select_compute_dtype([device]) == expected


@pytest.mark.parametrize(
    ("has_instructions", "device_count", "expected"),
    [(True, 1, "bfloat16"), (False, 1, "float32"), (True, 2, "float32")],
)
def test_compute_dtype_is_bfloat16_only_on_one_cpu_that_has_it(
    monkeypatch, has_instructions, device_count, expected
):
    monkeypatch.setattr("wafer_jax.runtime.runtime.has_cpu_bfloat16", lambda: has_instructions)
    assert select_compute_dtype([SimpleNamespace(platform="cpu")] * device_count) == expected


def test_gpu_runtime_requests_full_precision_for_float32():
    class GpuRuntime(Runtime):
        platform = "gpu"

    x, layer = sample_normal(2, 4, 4, 6), nn.Conv(5, (3, 3))
    gradient = GpuRuntime(create_runtime().mesh).jit(
        jax.grad(lambda variables: (layer.apply(variables, x) ** 2).sum())
    )
    lines = [
        line
        for line in gradient.lower(sample_variables(layer, x)).as_text().splitlines()
        if "stablehlo.convolution" in line
    ]
    assert len(lines) == 2
    assert all("HIGHEST" in line for line in lines)


@pytest.mark.parametrize("count", [1, 128, 300])
def test_apply_in_batches_drops_its_padding(count):
    x = sample_normal(count, 2)
    np.testing.assert_array_equal(
        apply_in_batches(lambda batch: 2 * batch["x"], {"x": x}, create_runtime()), 2 * x
    )
