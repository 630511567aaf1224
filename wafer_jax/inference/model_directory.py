"""A model directory: model.json and arrays. It names a registered network, so loading it runs no code."""

import logging
import shutil
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wafer_jax import files, outputs
from wafer_jax.errors import InputError, format_error

if TYPE_CHECKING:
    from wafer_jax.inference.model import TrainedModel

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
BUNDLED_DIRECTORY = Path(__file__).parents[1] / "bundled"
_DESCRIPTION = "model.json"
_ARRAY_FILES = ("weights.npz", "autoencoder.npz", "training_maps.npz", "adapters.npz")
_WEIGHTS, _AUTOENCODER, _HASHES, _ADAPTERS = _ARRAY_FILES
# The fields of `TrainedModel` by their keys in model.json. Those after `notes` are absent in version 1.
_STORED_FIELDS = {
    "model": "network_name",
    "settings": "settings",
    "classes": "classes",
    "temperature": "temperature",
    "views": "views",
    "notes": "notes",
    "task": "task_name",
}


def find_model_directory(path: Any) -> Path:
    """Return the model directory that `path` is, or that a run directory holds; for None, the bundled one."""
    directory = BUNDLED_DIRECTORY if path is None else Path(path)
    return (
        directory / "model"
        if not (directory / _DESCRIPTION).exists() and (directory / "model").is_dir()
        else directory
    )


def list_model_files(directory: Path) -> list[Path]:
    """Return the files in `directory` that have the name of a model's file."""
    return [path for name in (_DESCRIPTION, *_ARRAY_FILES) if (path := directory / name).is_file()]


def read_model(path: Any = None) -> "TrainedModel":
    """Return the model at `find_model_directory(path)`, with its checksums verified."""
    import jax

    from wafer_jax.inference.adapter import Adapter
    from wafer_jax.inference.model import TrainedModel
    from wafer_jax.signatures.thresholds import Thresholds
    from wafer_jax.training.weights import read_arrays

    directory = find_model_directory(path)
    if not (directory / _DESCRIPTION).is_file():
        raise InputError(f"{directory}: holds no model; give the directory of a finished network run")
    stored = files.read_versioned_json(directory / _DESCRIPTION, FORMAT_VERSION)
    checksums = stored.get("checksums") or dict.fromkeys(
        [_WEIGHTS, *(file.name for file in directory.glob(_AUTOENCODER))]
    )
    trees = {
        name: read_arrays(directory / name, checksums[name]) for name in _ARRAY_FILES if name in checksums
    }
    try:
        fields = {name: stored[key] for key, name in _STORED_FIELDS.items() if key in stored}
        fields |= {"classes": tuple(fields["classes"]), "notes": tuple(fields["notes"])}
        fields["thresholds"] = Thresholds(
            **{name: float(value) for name, value in stored.get("thresholds", {}).items()}
        )
        hashes = trees.get(_HASHES, {}).get("hashes")
        adapters = trees.get(_ADAPTERS, {})
        model = TrainedModel(
            adapters=tuple(Adapter(**adapters[str(index)]) for index in range(len(adapters))),
            variables=trees[_WEIGHTS],
            training_hashes=hashes,
            autoencoder_variables=trees.get(_AUTOENCODER),
            **fields,
        )
        # Tracing takes a tenth of a command on one wafer, and the bundled model is known to match.
        if directory != BUNDLED_DIRECTORY:
            blank = model.encoder.normalize_inputs(model.encoder.blank)
            jax.eval_shape(model.network.apply, model.variables, blank)
    except InputError as error:
        raise InputError(f"{directory}: {format_error(error)}") from error
    except Exception as error:  # Flax has an exception type for each way that weights can mismatch.
        raise InputError(f"{directory}: {_DESCRIPTION} and {_WEIGHTS} do not describe one model") from error
    return model


def write_model(directory: Path, model: "TrainedModel") -> None:
    """Write the model's files, model.json last, replacing whatever is there."""
    from wafer_jax.training.weights import write_arrays

    hashes = None if model.training_hashes is None else {"hashes": model.training_hashes}
    adapters = {str(index): adapter._asdict() for index, adapter in enumerate(model.adapters)} or None
    trees = {
        _WEIGHTS: model.variables,
        _AUTOENCODER: model.autoencoder_variables,
        _HASHES: hashes,
        _ADAPTERS: adapters,
    }
    checksums = {
        name: write_arrays((directory / name).resolve(), tree)
        for name, tree in trees.items()
        if tree is not None
    }
    stored = {key: getattr(model, name) for key, name in _STORED_FIELDS.items()}
    stored["thresholds"] = asdict(model.thresholds)
    files.write_json(
        (directory / _DESCRIPTION).resolve(),
        {"format_version": FORMAT_VERSION, **stored, "checksums": checksums},
    )


def save_model(directory: Path, model: "TrainedModel", *, overwrite: bool) -> None:
    """`write_model` under the rule of `wafer_jax.outputs`: an earlier model is first copied beside it."""
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory}: is a file, and a model is a directory; choose another name")
    existing_paths = [path for path in list_model_files(directory) if path.stat().st_size]
    if _holds_model(directory):
        backup_directory = outputs.reserve_backup_path(directory.resolve(), Path.mkdir)
        for path in existing_paths:
            shutil.copy2(path, backup_directory)
        logger.warning("Kept the earlier model as %s", backup_directory)
    elif existing_paths and not overwrite:
        raise InputError(
            f"{existing_paths[0]}: exists and is not part of a model; choose another directory, "
            "or pass overwrite=True"
        )
    write_model(directory, model)


def _holds_model(directory: Path) -> bool:
    try:
        return "classes" in files.read_versioned_json(directory / _DESCRIPTION, sys.maxsize)
    except InputError:
        return False
