"""A run's maps and their split. What is costly to compute is kept for the next run of a sweep."""

from __future__ import annotations

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from wafer_jax import readers
from wafer_jax.configuration.validation import ADAPTER
from wafer_jax.data import simulation, splits, wm811k
from wafer_jax.errors import InputError
from wafer_jax.evaluation.metrics import collect_class_names
from wafer_jax.experiment import stages
from wafer_jax.inference.analysis import analyze_wafers
from wafer_jax.inference.model_directory import read_model
from wafer_jax.readers.labels import apply_labels
from wafer_jax.runtime.batching import select_examples
from wafer_jax.signatures.signature import RETICLE, STRIPES, UNKNOWN
from wafer_jax.tasks import MULTILABEL
from wafer_jax.wafers import CLASSES, LABEL_SEPARATOR, NONE, Wafers, split_label

logger = logging.getLogger(__name__)

# Beside `splits.Split._fields`, a map's split name may be one of these.
UNLABELED = "unlabeled"  # `data.label_fraction` hides its label
EXCLUDED = "excluded"  # it would be scored, but the pretrained model was fitted to it


@dataclass(eq=False)
class Dataset:
    """The maps that a config's `data` section selects."""

    name: str
    wafers: Wafers  # the labeled maps
    unlabeled_wafers: Wafers
    source_label_counts: dict[str | None, int]  # before any map was filtered out
    _encoded: dict[Callable[..., Any], Any] = field(default_factory=dict)

    @cached_property
    def content_hash(self) -> str:
        wafers = self.wafers
        columns = [column.tolist() for column in (wafers.lot, wafers.wafer, wafers.label, wafers.split)]
        return _hash_wafers(wafers, columns)

    @cached_property
    def unlabeled_hash(self) -> str:
        return _hash_wafers(self.unlabeled_wafers, self.unlabeled_wafers.lot.tolist())

    def compute_hashes(self, config: ConfigDict) -> dict[str, str]:
        """Return the hashes of the maps that a run with `config` reads, by their keys in run.json."""
        unlabeled = {"unlabeled_hash": self.unlabeled_hash} if config.unlabeled.per_epoch else {}
        return {"hash": self.content_hash, **unlabeled}

    @property
    def simulated(self) -> bool:
        return self.name == "simulated"

    def encode_wafers(self, encode_maps: Callable[[Sequence[np.ndarray]], Any]) -> Any:
        """Encoders see one map at a time and fit nothing, so all splits can be encoded together."""
        if encode_maps not in self._encoded:
            self._encoded[encode_maps] = encode_maps(self.wafers.maps)
        return self._encoded[encode_maps]


@dataclass(frozen=True, eq=False)
class SplitDataset:
    source: Dataset
    classes: tuple[str, ...]
    split_names: np.ndarray  # for each of `source.wafers`

    def get_wafers(self, split_name: str) -> Wafers:
        return self.source.wafers[self.split_names == split_name]

    def get_inputs(self, encode_maps: Callable[[Sequence[np.ndarray]], Any], split_name: str) -> Any:
        return select_examples(self.source.encode_wafers(encode_maps), self.split_names == split_name)

    def count_labels(self, labels: Sequence[str] | np.ndarray) -> dict[str, int]:
        """Return how many of the label names hold each class."""
        counts: Counter[str] = Counter()
        for label, count in Counter(labels).items():
            counts.update(
                dict.fromkeys([label] if label in self.classes else label.split(LABEL_SEPARATOR), count)
            )
        return {name: counts[name] for name in self.classes}

    def reassign_maps(self, mask: np.ndarray, split_name: str) -> SplitDataset:
        """Return a copy in which the maps of the boolean `mask` belong to `split_name`."""
        return replace(self, split_names=np.where(mask, split_name, self.split_names))


class DatasetLoader:
    """Loads datasets, and keeps the latest one."""

    def __init__(self) -> None:
        self._latest: tuple[Any, Dataset] | None = None

    def load_dataset(self, config: ConfigDict) -> Dataset:
        key = (
            config.data.to_dict() | {"label_fraction": None},
            config.split.seed if config.data.limit else None,
            config.train.method,
            config.train.start_from if config.data.labels else None,
        )
        if self._latest is None or self._latest[0] != key:
            self._latest = None  # Frees the old maps before the new ones are read.
            self._latest = key, _read_dataset(config)
        return self._latest[1]


def select_task_name(config: ConfigDict, dataset: Dataset) -> str:
    """Return the task that a run is scored by. An adapter suits both tasks, so its labels decide."""
    has_several = any(len(names := split_label(label)) > 1 and all(names) for label in dataset.wafers.label)
    return MULTILABEL if config.train.method == ADAPTER and has_several else config.task


def list_classes(config: ConfigDict, dataset: Dataset, known_classes: Sequence[str]) -> tuple[str, ...]:
    """Return the class names in the order of the logits. A pretrained model's `known_classes` come first."""
    present = set(dataset.wafers.label)
    if select_task_name(config, dataset) == MULTILABEL:
        present = {*collect_class_names(dataset.wafers.label), NONE}
    adds_clean_maps = any(config.augment[key] for key in ("clean_wafers", "healed", "erased")) or (
        config.augment.mixtures and config.data.include_none
    )
    if adds_clean_maps and config.train.method != ADAPTER:
        present.add(NONE)
    classes = tuple(
        dict.fromkeys([*known_classes, *(name for name in CLASSES if name in present), *sorted(present)])
    )
    if len(classes) < 2:
        raise InputError(f"{dataset.name}: training needs two classes, and every map is {classes[0]}")
    return classes


def create_splits(config: ConfigDict, dataset: Dataset, known_classes: Sequence[str] = ()) -> SplitDataset:
    """Split the dataset as the config says, and hide the labels that `data.label_fraction` does not keep."""
    classes = list_classes(config, dataset, known_classes)
    try:
        split = splits.create_split(dataset.wafers, known_classes=known_classes, **config.split)
    except InputError as error:
        raise InputError(f"{dataset.name}: {error}") from error
    split_names = np.full(len(dataset.wafers), UNLABELED, "U10")
    for split_name, indices in split._asdict().items():
        if split_name != "test" and config.data.label_fraction < 1:
            labels = dataset.wafers.label[indices]
            indices = indices[
                splits.select_labeled_indices(labels, config.data.label_fraction, config.split.seed)
            ]
        split_names[indices] = split_name
    return SplitDataset(dataset, classes, split_names)


def _hash_wafers(wafers: Wafers, column_values: list[Any]) -> str:
    return hashlib.sha256(b"".join(wafers.fingerprints) + json.dumps(column_values).encode()).hexdigest()


def _read_dataset(config: ConfigDict) -> Dataset:
    data, name = config.data, config.data.source
    if name == "simulated":
        wafers = simulation.simulate_wafers(data.simulated_per_class, seed=0)
    elif name == "wm811k":
        wafers = wm811k.load_wm811k()
        name = Path(wafers.source[0]).name
    else:
        options = readers.parse_read_options(
            data.pass_bins, data.columns, data.merge_retests, data.notch or None, data.y_axis or None
        )
        wafers = readers.read(name, **vars(options))
        name = Path(name).name
    if data.labels:
        wafers = apply_labels(wafers, data.labels, partial(_compute_results, config))
    if config.train.method == ADAPTER:
        wafers = _remove_unlearnable_names(wafers)
    is_unlabeled = np.array([label is None for label in wafers.label], bool)
    labeled = wafers[~is_unlabeled & (data.include_none | (wafers.label != NONE))]
    if not len(labeled):
        raise InputError(f"{name}: no wafer is labeled with a pattern; give --config.data.labels=FILE.csv")
    if data.limit:
        labeled = splits.subsample_wafers(labeled, data.limit, config.split.seed)
    return Dataset(name, labeled, wafers[is_unlabeled], dict(Counter(wafers.label)))


def _compute_results(config: ConfigDict, wafers: Wafers) -> list[dict[str, Any]]:
    """Return the rows that `classify` writes with the starting model or, without one, the bundled model."""
    return analyze_wafers(stages.load_pretrained_model(config) or read_model(), wafers).rows


def _remove_unlearnable_names(wafers: Wafers) -> Wafers:
    """Remove the names in a results table that are not classes: `Unknown`, and a test's rare patterns."""
    counts = Counter(name for label in wafers.label for name in split_label(label))
    removed = [name for name in (RETICLE, STRIPES) if 0 < counts[name] < len(splits.PARTS)]
    for name in removed:
        logger.warning(
            "Ignoring the label %s: a class needs %d wafers, got %d", name, len(splits.PARTS), counts[name]
        )
    if counts[UNKNOWN]:
        removed.append(UNKNOWN)
        logger.warning("Ignoring the label %s, which is not a class (count: %d)", UNKNOWN, counts[UNKNOWN])
    kept = ([name for name in split_label(label) if name not in removed] for label in wafers.label)
    return wafers.with_columns(label=[LABEL_SEPARATOR.join(names) or None for names in kept])
