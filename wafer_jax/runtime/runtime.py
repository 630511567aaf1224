"""Where and how a run computes. Parameters and data are replicated, and each batch is sharded."""

import os
import platform
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, wraps
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from wafer_jax.runtime.cpu_layers import intercept_layer

_CPU_OPTIONS = {
    # Training is up to 1.4x as fast when YNNPACK gets only the matrix products.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_cpu_copy_insertion_use_region_analysis": True,  # Saves each step a copy of the weights.
}
# Only oneDNN convolves with bfloat16 instructions.
_CPU_BFLOAT16_OPTIONS = {"xla_cpu_experimental_onednn_custom_call": True}


@dataclass(frozen=True)
class Runtime:
    """Created once a run by `create_runtime`, and passed to whatever computes."""

    mesh: Mesh
    compute_dtype: str = "float32"  # of training's activations; weights, statistics and the loss stay float32
    deterministic: bool = True

    @property
    def platform(self) -> str:
        return self.mesh.devices.flat[0].platform

    @property
    def scans_steps(self) -> bool:
        """On a CPU, a convolution's gradient inside a loop primitive is hundreds of times slower."""
        return self.platform != "cpu"

    @property
    def inference_batch_size(self) -> int:
        return (128 if self.platform == "cpu" else 512) * self.mesh.size

    @property
    def compiler_options(self) -> dict[str, Any]:
        if self.platform != "cpu":
            return {"xla_gpu_deterministic_ops": self.deterministic}
        uses_onednn = self.compute_dtype == "bfloat16" and has_cpu_bfloat16()
        return _CPU_OPTIONS | _CPU_BFLOAT16_OPTIONS if uses_onednn else _CPU_OPTIONS

    @property
    def replicated_sharding(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    def replicate(self, tree: Any) -> Any:
        """Copy arrays, which every process holds alike, to every device."""
        return jax.device_put(tree, self.replicated_sharding)

    def shard_batch(self, batch: Any) -> Any:
        """Inside a compiled function, divide the first axis among the devices."""
        return jax.lax.with_sharding_constraint(batch, NamedSharding(self.mesh, PartitionSpec("batch")))

    def jit(self, function: Callable[..., Any], **options: Any) -> Any:
        """`jax.jit` with this backend's options and replicated results. For outermost functions only."""
        on_cpu = self.platform == "cpu"

        @wraps(function)
        def trace_function(*arguments: Any) -> Any:
            # By default a GPU rounds the operands of float32 products to 10 bits.
            with nn.intercept_methods(intercept_layer) if on_cpu else jax.default_matmul_precision("highest"):
                return function(*arguments)

        return jax.jit(
            trace_function,
            compiler_options=self.compiler_options,
            out_shardings=self.replicated_sharding,
            **options,
        )

    def set_training_precision(self) -> AbstractContextManager[None]:
        """In mixed precision, let an optimizer's float32 products, such as Muon's, use tensor cores."""
        return nullcontext() if self.compute_dtype == "float32" else jax.default_matmul_precision("default")

    def describe_devices(self) -> str:
        """Return text such as "1 x cpu (x86_64, 2 cores)"."""
        text = f"{self.mesh.size} x {self.mesh.devices.flat[0].device_kind}"
        if self.platform == "cpu":
            core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
            text += f" ({platform.machine()}, {core_count} cores)"
        process_count = len({device.process_index for device in self.mesh.devices.flat})
        return text + (f" in {process_count} processes" if process_count > 1 else "")


def create_runtime(precision: str = "float32", *, deterministic: bool = True, local: bool = False) -> Runtime:
    """Return a runtime over all devices.

    Args:
        precision: "float32", "bfloat16", or "auto" for the faster of them on this device.
        deterministic: Whether a GPU is restricted to kernels that give bit-identical results.
        local: Whether to use only this process's devices. Otherwise all processes must make the same calls.
    """
    devices = jax.local_devices() if local else jax.devices()
    compute_dtype = select_compute_dtype(devices) if precision == "auto" else precision
    return Runtime(Mesh(np.array(devices), ("batch",)), compute_dtype, deterministic)


def select_compute_dtype(devices: Sequence[Any]) -> str:
    """Return bfloat16 for devices that have instructions for it, and otherwise float32."""
    if devices[0].platform == "cpu":
        # All processes must compile one program, and none can see the others' processors.
        return "bfloat16" if len(devices) == 1 and has_cpu_bfloat16() else "float32"
    local_device = next(device for device in devices if device.process_index == jax.process_index())
    capability = getattr(local_device, "compute_capability", "")
    return "bfloat16" if re.fullmatch(r"\d+\.\d+", capability) and float(capability) >= 8 else "float32"


@cache
def has_cpu_bfloat16() -> bool:
    """Whether the processor has AVX-512 BF16. Only Linux reports it."""
    path = Path("/proc/cpuinfo")
    return path.exists() and "avx512_bf16" in path.read_text().split()
