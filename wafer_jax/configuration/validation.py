"""The values that each config key may take, and the combinations that are invalid."""

import importlib.util
import math
import re
from collections.abc import Collection, Mapping
from typing import Any

from wafer_jax.augmentation import METHODS
from wafer_jax.configuration.components import REGISTRIES
from wafer_jax.data import FOLD_SPLIT_KINDS, SPLIT_KINDS
from wafer_jax.encoders import POLAR_ENCODER_NAMES
from wafer_jax.errors import InputError
from wafer_jax.models import NETWORKS
from wafer_jax.tasks import MULTILABEL, TASKS
from wafer_jax.training import SCHEDULES

BASELINES, ADAPTER = "baselines", "adapter"
# Both bounds are included. For a list, they apply to each item.
_RANGES: dict[str, tuple[float, float]] = {
    "seed": (0, 2**32 - 1),
    "data.limit": (0, math.inf),
    "data.label_fraction": (1e-6, 1),
    "data.simulated_per_class": (3, 100_000),
    "split.seed": (0, 2**32 - 1),
    "split.test_share": (0.001, 0.9),
    "split.validation_share": (0.001, 0.9),
    "split.folds": (0, 100),
    "cnn.conv_widths": (1, 1024),
    "cnn.dense_widths": (1, 4096),
    "wafernet.widths": (1, 1024),
    "wafernet.depths": (0, 16),
    "wafernet.channels": (2, 8),
    "wafernet.decoder_width": (0, 1024),
    "autoencoder.width": (1, 1024),
    "autoencoder.epochs": (1, 100_000),
    "autoencoder.batch_size": (1, 16_384),
    "autoencoder.learning_rate": (1e-12, math.inf),
    "augment.per_class": (0, 200_000),
    "augment.per_map": (0, 100),
    "augment.mix": (0, 1),
    "augment.warp": (0, 4),
    "augment.sigma": (0, 1000),
    "augment.simulated_per_class": (0, 100_000),
    "augment.clean_wafers": (0, 1_000_000),
    "augment.mixtures": (0, 500_000),
    "augment.overlays": (0, 500_000),
    "unlabeled.per_epoch": (0, 1_000_000),
    "unlabeled.start_epoch": (2, 100_000),
    "unlabeled.confident_fraction": (0.01, 1),
    "unlabeled.limit": (1, math.inf),
    "train.epochs": (1, 100_000),
    "train.steps": (0, 10**9),
    "train.batch_size": (1, 16_384),
    "train.learning_rate": (1e-12, math.inf),
    "train.weight_decay": (0, 10),
    "train.class_weight_power": (0, 2),
    "train.focal_gamma": (0, 10),
    "train.label_smoothing": (0, 0.9),
    "train.max_clean_per_shape": (0, math.inf),
    "adapter.replay_count": (50, 100_000),
    "evaluate.false_alarms": (0, 0.5),
    "evaluate.occlusion_maps": (0, math.inf),
}
_LIST_LENGTHS = {"cnn.conv_widths": 3, "cnn.dense_widths": 2, "wafernet.widths": 3, "wafernet.depths": 3}
# Keys that the baselines or the leak study cannot honor, each with the value that it must have there.
_WITHOUT_SYNTHETIC_MAPS = {
    "augment.simulated_per_class": 0,
    "augment.clean_wafers": 0,
    "augment.healed": False,
    "augment.erased": False,
    "augment.mixtures": 0,
    "augment.overlays": 0,
    "unlabeled.per_epoch": 0,
    "train.max_clean_per_shape": 0,
    "train.start_from": "",
    "evaluate.false_alarms": 0,
    "task": "multiclass",
}
_REQUIRED_FOR_BASELINES = _WITHOUT_SYNTHETIC_MAPS | {
    "augment.method": "none",
    "augment.transform": "none",
    "train.loss": "cross_entropy",
    "evaluate.views": 1,
    "evaluate.calibrate": False,
}
_REQUIRED_FOR_LEAK = _WITHOUT_SYNTHETIC_MAPS | {
    "evaluate.on": "test",
    "augment.fresh": False,
    "data.label_fraction": 1,
}


def validate_config(flat: Mapping[str, Any]) -> None:
    """Raise `InputError` for the first error in a complete config, given by its dotted keys."""
    for key, choices in _get_choices().items():
        if flat[key] not in choices:
            raise InputError(f"{key} must be one of {', '.join(map(str, choices))}, got {flat[key]!r}")
    for key, length in _LIST_LENGTHS.items():
        if len(flat[key]) != length or any(type(item) is not int for item in flat[key]):
            raise InputError(f"{key} must be a list of {length} integers, got {flat[key]!r}")
    for key, (low, high) in (_RANGES | {"split.fold": (0, max(flat["split.folds"] - 1, 0))}).items():
        for value in flat[key] if key in _LIST_LENGTHS else [flat[key]]:
            if not (low <= value <= high and value != math.inf):
                hint = f" (split.folds is {flat['split.folds']})" if key == "split.fold" else ""
                raise InputError(f"{key} must be in the range [{low}, {high}], got {value!r}{hint}")
    parse_class_counts(flat["augment.class_counts"])
    _validate_combinations(flat)
    if flat["model"] == BASELINES:
        _require_values(flat, _REQUIRED_FOR_BASELINES, "model=baselines, as it applies to networks only")
    else:
        _validate_network_options(flat)
    if flat["augment.leak"]:
        _validate_leak(flat)


def parse_class_counts(text: str) -> dict[str, int]:
    """Return `augment.class_counts`, such as "Scratch=4000,Donut=2000", as a dict."""
    pairs = [item.rpartition("=") for item in text.split(",") if item.strip()]
    limit = _RANGES["augment.per_class"][1]
    if not all(
        name.strip() and count.strip().isdecimal() and int(count) <= limit for name, _, count in pairs
    ):
        raise InputError(
            f"augment.class_counts must be CLASS=COUNT pairs with counts up to {limit}, got {text!r}"
        )
    return {name.strip(): int(count) for name, _, count in pairs}


def require_extra(module: str, extra: str) -> None:
    """Raise `InputError` unless the optional dependency `module` is installed."""
    if importlib.util.find_spec(module) is None:
        raise InputError(f"this needs the {extra} extra, which is not installed: pip install {module}")


def _get_choices() -> dict[str, Collection[Any]]:
    return {
        **REGISTRIES,
        "model": (*NETWORKS, BASELINES),
        "task": TASKS,
        "ablation": ("none", "no_conv3", "no_dense1"),
        "split.kind": SPLIT_KINDS,
        "augment.method": METHODS,
        "train.schedule": ("auto", *SCHEDULES),
        "train.method": ("network", ADAPTER),
        "train.precision": ("auto", "float32", "bfloat16"),
        "evaluate.on": ("test", "validation"),
        "evaluate.views": (1, 2, 4, 8),
    }


def _validate_combinations(flat: Mapping[str, Any]) -> None:
    if not re.fullmatch(r"[^/\\]+", flat["name"]):
        raise InputError(f"name must be a valid directory name, got {flat['name']!r}")
    if not flat["data.source"]:
        raise InputError("data.source: give your wafer files, with --config.data.source=PATH")
    if flat["ablation"] != "none" and (flat["model"] != "cnn" or flat["train.start_from"]):
        raise InputError(f"ablation={flat['ablation']} applies only to a new cnn, got model={flat['model']}")
    if flat["split.folds"] == 1 or (flat["split.folds"] and flat["split.kind"] not in FOLD_SPLIT_KINDS):
        raise InputError("split.folds must be 2 or more, with split.kind=lot or split.kind=stratified")
    for key in ("augment.clean_wafers", "augment.healed", "augment.erased", "evaluate.false_alarms"):
        if flat[key] and not flat["data.include_none"]:
            raise InputError(f"{key}: needs data.include_none=true")
    for key in ("augment.scaled", "augment.mix", "augment.warp", "augment.sample"):
        if flat[key] and flat["augment.method"] != "latent":
            raise InputError(f"{key}: needs augment.method=latent")
    for key in ("wafernet.decoder_width", "augment.overlays"):
        if flat[key] and flat["task"] != MULTILABEL:
            raise InputError(f"{key}: needs task={MULTILABEL}")
    if flat["unlabeled.per_epoch"]:
        _require_values(flat, {"task": "multiclass", "train.method": "network"}, "unlabeled.per_epoch")
        if not flat["train.steps"] and flat["train.epochs"] < flat["unlabeled.start_epoch"]:
            raise InputError(
                f"unlabeled.start_epoch must be at most train.epochs ({flat['train.epochs']}), "
                f"got {flat['unlabeled.start_epoch']}"
            )
    if flat["wafernet.decoder_width"] and not flat["wafernet.square"]:
        raise InputError("wafernet.decoder_width: needs wafernet.square=true")
    if flat["train.method"] == ADAPTER and not flat["train.start_from"]:
        raise InputError(
            f"train.method={ADAPTER}: needs a model in train.start_from; or set train.method=network"
        )
    if flat["train.method"] == ADAPTER and flat["evaluate.false_alarms"]:
        _require_values(flat, {"adapter.refit": False}, "evaluate.false_alarms, which needs held-out maps")
    if flat["tensorboard"]:
        require_extra("tensorboardX", "tensorboard")


def _validate_network_options(flat: Mapping[str, Any]) -> None:
    model = flat["model"]
    settings = {key.partition(".")[2]: value for key, value in flat.items() if key.startswith(f"{model}.")}
    is_polar = NETWORKS[model].select_encoder(settings) in POLAR_ENCODER_NAMES
    if is_polar and flat["augment.method"] == "copies":
        raise InputError(
            f"augment.method: {model} sees a flipped or rotated copy as the same map; use repeat"
        )
    if not is_polar and flat["augment.transform"] == "warps":
        raise InputError(f"augment.transform=warps needs a polar input, as wafernet has, got model={model}")
    costs = flat["train.cost_matrix"]
    if flat["train.loss"] == "cost" and not (
        costs and all(_is_cost_row(row, index, len(costs)) for index, row in enumerate(costs))
    ):
        raise InputError(
            f"train.cost_matrix must be square, with positive costs off its diagonal, got {costs!r}"
        )


def _is_cost_row(row: Any, row_index: int, length: int) -> bool:
    if (
        not isinstance(row, tuple)
        or len(row) != length
        or any(type(cost) not in (int, float) for cost in row)
    ):
        return False
    return all(0 < cost < math.inf for index, cost in enumerate(row) if index != row_index)


def _validate_leak(flat: Mapping[str, Any]) -> None:
    if flat["name"] != "leak_study":
        raise InputError("augment.leak: only the leak_study config may augment before it splits")
    if flat["augment.method"] == "none":
        raise InputError("augment.leak: needs an augment.method that makes copies")
    _require_values(flat, _REQUIRED_FOR_LEAK, "augment.leak")


def _require_values(flat: Mapping[str, Any], required: Mapping[str, Any], context: str) -> None:
    for key, value in required.items():
        if flat[key] != value:
            raise InputError(f"{key} must be {value!r} with {context}, got {flat[key]!r}")
