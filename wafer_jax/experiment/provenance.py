"""What a run records before it trains: its config, its environment, its data and its split."""

from __future__ import annotations

import hashlib
import json
import platform
from contextlib import suppress
from importlib import metadata
from typing import Any

import pandas as pd
from ml_collections import ConfigDict

from wafer_jax.configuration import loading
from wafer_jax.data.splits import Split
from wafer_jax.experiment.dataset import SplitDataset
from wafer_jax.runtime.runtime import Runtime
from wafer_jax.storage.run_directory import RunDirectory

_PACKAGES = (
    "wafer-jax",
    "jax",
    "jaxlib",
    "flax",
    "optax",
    "orbax-checkpoint",
    "numpy",
    "scipy",
    "scikit-learn",
)
_AUTOENCODER_KEYS = ("seed", "autoencoder", "train.precision", "train.deterministic", "augment.leak")


def collect_metadata(
    config: ConfigDict, dataset: SplitDataset, runtime: Runtime, parameter_count: int | None
) -> dict[str, Any]:
    """Return the content of run.json."""
    source = dataset.source
    run_metadata: dict[str, Any] = {
        "versions": _get_versions(),
        "device": runtime.describe_devices(),
        "precision": None if parameter_count is None else runtime.compute_dtype,
        "data": {
            "name": source.name,
            **source.compute_hashes(config),
            "maps": len(source.wafers),
            "simulated": source.simulated,
        },
        "parameters": parameter_count,
        "counts": {name: dataset.count_labels(dataset.get_wafers(name).label) for name in Split._fields},
    }
    if config.augment.method == "latent":
        # Runs with equal values here train bit-identical autoencoders.
        inputs = [
            run_metadata | {"parameters": None},
            dataset.split_names.tolist(),
            *(config[key] for key in _AUTOENCODER_KEYS),
        ]
        run_metadata["autoencoder_hash"] = hashlib.sha256(
            json.dumps(inputs, default=dict).encode()
        ).hexdigest()
    return run_metadata | ({"leaked": True} if config.augment.leak else {})


def write_provenance(
    run: RunDirectory, config: ConfigDict, dataset: SplitDataset, run_metadata: dict[str, Any]
) -> None:
    run.write_config(loading.serialize_config(config))
    if run.has_metadata:
        # A run that moves to other devices, versions or precision keeps the record of the earlier ones.
        stored = run.metadata
        environment = {key: stored[key] for key in ("versions", "device", "precision") if key in stored}
        has_moved = any(run_metadata[key] != value for key, value in environment.items())
        if earlier := stored.get("resumed_from", []) + [environment] * has_moved:
            run_metadata = run_metadata | {"resumed_from": earlier}
    run.write_metadata(run_metadata)
    wafers = dataset.source.wafers
    table = pd.DataFrame({"lot": wafers.lot, "wafer": wafers.wafer, "part": dataset.split_names})
    run.write_split(table.assign(leaked=True) if config.augment.leak else table)


def _get_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):  # A checkout need not be installed.
            versions[name] = metadata.version(name)
    return versions
