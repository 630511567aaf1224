"""Rejecting a command-line override that would affect no run, which is nearly always a mistake."""

import inspect
import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from wafer_jax.configs import base
from wafer_jax.configuration.components import REGISTRIES
from wafer_jax.configuration.validation import ADAPTER, BASELINES
from wafer_jax.errors import InputError
from wafer_jax.models import NETWORKS
from wafer_jax.training import OPTIMIZERS

logger = logging.getLogger(__name__)

type _Condition = Callable[[Mapping[str, Any]], bool]


def _takes_weight_decay(flat: Mapping[str, Any]) -> bool:
    name = flat["train.optimizer"]
    return (
        name in OPTIMIZERS.builtin_names or "weight_decay" in inspect.signature(OPTIMIZERS[name]).parameters
    )


# (keys, or sections if they end in a dot; the condition in words; the condition under which they have an
# effect)
_CONDITIONS: list[tuple[tuple[str, ...], str, _Condition]] = [
    (
        ("train.", "tensorboard", "evaluate.occlusion_maps"),
        "a network as the model",
        lambda flat: flat["model"] != BASELINES,
    ),
    (
        ("autoencoder.", "augment.sigma", "augment.snap"),
        "augment.method=latent",
        lambda flat: flat["augment.method"] == "latent",
    ),
    (
        ("augment.per_class", "augment.class_counts", "augment.per_map"),
        "augment.method=latent or repeat",
        lambda flat: flat["augment.method"] in ("latent", "repeat"),
    ),
    (
        ("augment.per_class", "augment.class_counts"),
        "augment.per_map=0",
        lambda flat: not flat["augment.per_map"],
    ),
    (
        ("augment.fresh",),
        "copies or simulated wafers to regenerate",
        lambda flat: bool(
            flat["augment.method"] in ("latent", "repeat")
            or any(
                flat[f"augment.{key}"]
                for key in ("simulated_per_class", "clean_wafers", "mixtures", "overlays")
            )
        ),
    ),
    (
        ("unlabeled.start_epoch", "unlabeled.confident_fraction", "unlabeled.limit"),
        "unlabeled.per_epoch above 0",
        lambda flat: bool(flat["unlabeled.per_epoch"]),
    ),
    (("adapter.",), f"train.method={ADAPTER}", lambda flat: flat["train.method"] == ADAPTER),
    (("train.epochs",), "train.steps=0", lambda flat: not flat["train.steps"]),
    (("train.weight_decay",), "an optimizer with a weight_decay parameter", _takes_weight_decay),
    (("train.class_weight_power",), "train.loss=weighted", lambda flat: flat["train.loss"] == "weighted"),
    (("train.focal_gamma",), "train.loss=focal", lambda flat: flat["train.loss"] == "focal"),
    (("train.cost_matrix",), "train.loss=cost", lambda flat: flat["train.loss"] == "cost"),
    (("data.simulated_per_class",), "data.source=simulated", lambda flat: flat["data.source"] == "simulated"),
    (
        ("data.pass_bins", "data.columns", "data.merge_retests", "data.notch", "data.y_axis"),
        "a path as data.source",
        lambda flat: flat["data.source"] not in ("simulated", "wm811k"),
    ),
    (
        ("split.test_share",),
        "a lot, stratified or shape split without folds",
        lambda flat: flat["split.kind"] not in ("paper", "official") and not flat["split.folds"],
    ),
]


def check_overrides(keys: Iterable[str], flat_configs: Sequence[Mapping[str, Any]]) -> None:
    """Raise `InputError` if one of the overridden or swept `keys` affects none of the runs' configs."""
    for key in keys:
        unmet = [_find_unmet_condition(key, flat) for flat in flat_configs]
        if all(unmet):
            raise InputError(f"{key}: has no effect on this command's runs; it needs {unmet[0]}")
        # Not an error, since the finetune config has always taken these keys.
        if _is_network_training_key(key) and all(flat["train.method"] == ADAPTER for flat in flat_configs):
            logger.warning("%s: has no effect, since train.method=%s trains no network", key, ADAPTER)


def _is_network_training_key(key: str) -> bool:
    prefixes = (
        "train.",
        "augment.",
        "tensorboard",
        "evaluate.views",
        "evaluate.calibrate",
        "evaluate.occlusion",
    )
    return key.startswith(prefixes) and key not in ("train.start_from", "train.method")


def _find_unmet_condition(key: str, flat: Mapping[str, Any]) -> str | None:
    section = key.partition(".")[0]
    if section in NETWORKS or section in base.COMPONENT_DEFAULTS:
        selector = next(selector for selector, registry in REGISTRIES.items() if section in registry)
        if flat[selector] != section:
            return f"{selector}={section}"
        if selector == "model" and flat["train.start_from"]:
            return "a new network, without train.start_from"
    for keys, description, holds in _CONDITIONS:
        if (key in keys or f"{section}." in keys) and not holds(flat):
            return description
    return None
