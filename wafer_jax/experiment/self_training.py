"""Training on unlabeled maps: each epoch, the network labels them for its next one."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from wafer_jax.augmentation.methods import AugmentationContext
from wafer_jax.augmentation.pseudo_labels import align_probabilities, select_confident_indices
from wafer_jax.data import duplicates, splits
from wafer_jax.errors import InputError
from wafer_jax.experiment.dataset import UNLABELED, SplitDataset
from wafer_jax.experiment.examples import TrainingExamples
from wafer_jax.geometry import SYMMETRY_COUNT
from wafer_jax.inference.model import TrainedModel
from wafer_jax.runtime.batching import select_examples
from wafer_jax.signatures.detection import compute_test_strengths
from wafer_jax.tasks.task import Batch
from wafer_jax.wafers import NONE, Wafers

_LABELED_FRACTION = 0.5  # Labeled maps are repeated up to this fraction of `unlabeled.per_epoch`.


def select_unlabeled_wafers(config: ConfigDict, dataset: SplitDataset) -> Wafers:
    """Return the maps to train on without labels: those whose label is hidden, and the source's own.

    None has a near duplicate among the validation and test maps, or in a split by lots shares their lot.
    """
    hidden = dataset.get_wafers(UNLABELED).with_columns(label=None)
    wafers = Wafers.concatenate([hidden, dataset.source.unlabeled_wafers])
    held_out = dataset.source.wafers[~np.isin(dataset.split_names, ["train", UNLABELED])]
    indices = np.random.default_rng(config.split.seed).permutation(len(wafers))
    if config.split.kind not in splits.MAP_LEVEL_KINDS:
        lot_indices = splits.compute_lot_indices(Wafers.concatenate([wafers, held_out]))
        indices = indices[~np.isin(lot_indices[indices], lot_indices[len(wafers) :])]
    # Hidden maps come first: they are known to be of the run's classes.
    indices = np.sort(indices[np.argsort(indices >= len(hidden), kind="stable")][: config.unlabeled.limit])
    indices = indices[~duplicates.find_near_duplicates(wafers[indices], held_out)]
    if NONE not in dataset.classes:  # Most unlabeled wafers are clean, and every class would be wrong.
        is_kept = indices < len(hidden)
        is_kept[~is_kept] = compute_test_strengths(wafers[indices[~is_kept]]) > 1
        indices = indices[is_kept]
    if not len(indices):
        raise InputError(
            f"{dataset.source.name}: has no unlabeled map to train on; "
            "set data.label_fraction below 1, or unlabeled.per_epoch=0"
        )
    return wafers[indices]


class SelfTrainingExamples(TrainingExamples):
    """Adds a block of pseudo-labeled maps. It depends only on the weights, so resuming reproduces it."""

    def __init__(
        self, config: ConfigDict, context: AugmentationContext, model_spec: TrainedModel, unlabeled: Wafers
    ) -> None:
        super().__init__(config, context, model_spec)
        self._model_spec, self._inputs = model_spec, context.encoder.encode_maps(unlabeled.maps)

    def get_blocks(self, epoch: int, variables: Any = None) -> list[Batch]:
        settings, context = self.config.unlabeled, self.context
        rng = np.random.default_rng([self.config.seed, *b"unlabeled", epoch])
        repeat_count = max(0, round(_LABELED_FRACTION * settings.per_epoch) - len(context.wafers))
        is_started = epoch >= settings.start_epoch
        indices = np.resize(
            rng.permutation(len(context.wafers)), repeat_count + settings.per_epoch * (not is_started)
        )
        parts = [(select_examples(context.inputs, indices), context.wafers.label[indices])]
        if is_started:
            probabilities = self._predict_unlabeled_maps(epoch, variables)
            confident = select_confident_indices(probabilities, settings.confident_fraction)
            indices = np.resize(rng.permutation(confident), settings.per_epoch)
            labels = np.array(self.task.classes, object)[probabilities[indices].argmax(1)]
            parts.append((select_examples(self._inputs, indices), labels))
        inputs, labels = jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)
        return [*super().get_blocks(epoch), self.create_block(inputs, labels)]

    def _predict_unlabeled_maps(self, epoch: int, variables: Any) -> np.ndarray:
        model, classes = (
            replace(self._model_spec, variables=jax.device_get(variables), views=1),
            self.task.classes,
        )
        # A network that is trained without flips and rotations has never seen another view.
        view_index = epoch % SYMMETRY_COUNT if self.config.augment.transform != "none" else 0
        return align_probabilities(
            model.compute_probabilities(model.encoder.apply_view(self._inputs, view_index)),
            np.bincount(self.context.label_indices, minlength=len(classes)),
            np.array(classes) != NONE,
        )
