"""Which directory belongs to a config, and rejecting one that holds other work."""

from __future__ import annotations

import glob
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from ml_collections import ConfigDict

from wafer_jax.configuration import loading
from wafer_jax.errors import InputError
from wafer_jax.storage.directory import WorkDirectory
from wafer_jax.storage.run_directory import RunDirectory

_REMEDY = "choose another --workdir"
_MAX_NAME_LENGTH = 24  # Keeps a run's paths under Windows' limit of 260 characters.


def find_default_directory(config: ConfigDict, suffix: str = "") -> Path:
    """Return the directory under `runs/` that holds this config, or else a new one."""
    config_hash, stem = loading.hash_config(loading.serialize_config(config)), config.name[:_MAX_NAME_LENGTH]
    candidates = map(
        WorkDirectory, sorted(Path("runs").glob(f"{glob.escape(stem)}*{suffix}-{'?' * len(config_hash)}"))
    )
    matches = index_by_config_hash(
        directory
        for directory in candidates
        if directory.is_sweep == bool(suffix)
        and directory.path.name.rpartition("-")[0] in (stem + suffix, config.name + suffix)
    )
    return (
        matches[config_hash].path if config_hash in matches else Path("runs", f"{stem}{suffix}-{config_hash}")
    )


def index_by_config_hash[T: WorkDirectory](directories: Iterable[T]) -> dict[str, T]:
    """Hash each stored config anew. The hash in a directory's name changes with each new config key."""
    index = {}
    for directory in directories:
        with suppress(InputError):
            index[loading.hash_config(directory.config)] = directory
    return index


def check_config(directory: WorkDirectory, config: ConfigDict) -> None:
    """Raise `InputError` if the directory holds anything but this config's work."""
    path, expects_sweep = directory.path, not isinstance(directory, RunDirectory)
    if path.exists() and not path.is_dir():
        raise InputError(f"{path}: is a file, not a directory; {_REMEDY}")
    if not directory.has_config:
        if not directory.is_empty:
            raise InputError(f"{path}: is not empty, and is not a run directory; {_REMEDY}")
        return
    if expects_sweep != directory.is_sweep:
        raise InputError(f"{path}: holds {'a single run' if expects_sweep else 'a sweep'}; {_REMEDY}")
    for key, stored, current in loading.find_differences(directory.config, config):
        if key == "source_hashes":
            raise InputError(
                f"{path}: was made with another version of a registered component's code; {_REMEDY}"
            )
        raise InputError(f"{path}: holds another config ({key} is {stored!r}, not {current!r}); {_REMEDY}")


def check_data(run: RunDirectory, hashes: dict[str, str]) -> None:
    """Raise `InputError` if the run was started on other data."""
    if run.has_metadata and not hashes.items() <= (data := run.metadata["data"]).items():
        raise InputError(f"{run.path}: was made from other data ({data['name']}, as it was then); {_REMEDY}")
