"""A run's training examples: its training maps, and the additional ones that the config makes from them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from wafer_jax.augmentation import METHODS, synthetic
from wafer_jax.augmentation.latent_noise import LatentPerturbation, TrainedAutoencoder
from wafer_jax.augmentation.methods import AugmentationContext
from wafer_jax.configuration.validation import parse_class_counts
from wafer_jax.data import simulation
from wafer_jax.data.simulation.mixtures import PATTERN_COUNT_PROBABILITIES, Mixture, simulate_mixtures
from wafer_jax.encoders.encoder import Encoder, Grids
from wafer_jax.encoders.masks import encode_masks
from wafer_jax.errors import InputError
from wafer_jax.experiment.dataset import SplitDataset
from wafer_jax.inference.model import TrainedModel
from wafer_jax.runtime.batching import select_examples
from wafer_jax.runtime.runtime import Runtime
from wafer_jax.tasks import MULTILABEL
from wafer_jax.tasks.task import Batch
from wafer_jax.wafers import CLASSES, LABEL_SEPARATOR, NONE

_SIMULATED_SIDE_RANGE = (12, 300)
_SINGLE_PATTERN_PROBABILITIES = (0.1, 0.9)  # of 0 and 1 patterns, for a single-label task
_SIMULATED_BACKGROUND_FRACTION = 0.35  # of `augment.mixtures`; the rest are drawn on the run's clean maps
_MAX_BACKGROUND_CELLS = (
    150 * 150
)  # Drawing time grows with the area, and simulated backgrounds cover large wafers.


class TrainingExamples:
    """The blocks of examples of each epoch, on the device. Each block keeps its own compact dtype."""

    def __init__(self, config: ConfigDict, context: AugmentationContext, model_spec: TrainedModel) -> None:
        self.config, self.context, self.task = config, context, model_spec.task
        self.labels: list[str] = []  # of the first epoch's examples
        self._epoch = 1
        self._is_multilabel = model_spec.task_name == MULTILABEL
        mask_logits = model_spec.network.compute_output_shapes().mask_logits if self._is_multilabel else None
        self._mask_shape = None if mask_logits is None else mask_logits.shape[1:3]
        real = synthetic.segment_wafers(context.wafers) if self._mask_shape or config.augment.overlays else []
        self._plain = [mixture for mixture in real if mixture.masks]
        self._real_block = self._create_counted_block(*self.get_real_examples(), real)
        self._added_blocks = self._create_added_blocks()

    def get_blocks(self, epoch: int, variables: Any = None) -> list[Batch]:
        if self.config.augment.fresh and epoch != self._epoch:
            self._epoch, self._added_blocks = epoch, []  # Frees the old blocks before the new ones are made.
            self._added_blocks = self._create_added_blocks()
        return [self._real_block, *self._added_blocks]

    def get_real_examples(self) -> tuple[Grids, np.ndarray]:
        return self.context.inputs, self.context.wafers.label

    def create_copies(self, rng: np.random.Generator) -> tuple[Grids, np.ndarray]:
        copies = METHODS[self.config.augment.method](self.context, rng)
        return copies.inputs, self.context.wafers.label[copies.indices]

    def _create_added_blocks(self) -> list[Batch]:
        rng = np.random.Generator(np.random.PCG64([self.config.seed, *b"augment"]).jumped(self._epoch - 1))
        inputs, copy_labels = self.create_copies(rng)
        blocks = [self._create_counted_block(inputs, copy_labels, [])] if len(copy_labels) else []
        labels, mixtures = self._create_synthetic_examples(rng)
        if labels:
            inputs = self.context.encoder.encode_maps([mixture.wafer_map for mixture in mixtures])
            blocks.append(self._create_counted_block(inputs, labels, mixtures))
        return blocks

    def _create_counted_block(
        self, inputs: Grids, labels: Sequence[str] | np.ndarray, mixtures: Sequence[Mixture]
    ) -> Batch:
        if self._epoch == 1:
            self.labels.extend(labels)
        return self.create_block(inputs, labels, mixtures)

    def create_block(
        self, inputs: Grids, labels: Sequence[str] | np.ndarray, mixtures: Sequence[Mixture] = ()
    ) -> Batch:
        """Without `mixtures` the masks are all zero, for which the mask loss is zero."""
        block = {"inputs": inputs, **self.task.encode_targets(labels)}
        if self._mask_shape:
            maps = [mixture.wafer_map for mixture in mixtures] or [np.zeros((1, 1), np.uint8)] * len(labels)
            masks = [mixture.masks for mixture in mixtures] or [{}] * len(labels)
            block["masks"] = encode_masks(
                self.context.encoder, maps, masks, self.task.classes, self._mask_shape
            )
        return self.context.runtime.replicate(block)

    def _create_synthetic_examples(self, rng: np.random.Generator) -> tuple[list[str], list[Mixture]]:
        settings, real = self.config.augment, self.context.wafers
        classes = [name for name in CLASSES if name in self.task.classes]
        seed = int(rng.integers(1 << 32))
        simulated = simulation.simulate_wafers(
            settings.simulated_per_class, seed, classes, _SIMULATED_SIDE_RANGE
        )
        clean_maps = simulation.simulate_clean_wafers(settings.clean_wafers, real, _SIMULATED_SIDE_RANGE, rng)
        one_sided = real[np.isin(real.label, synthetic.ONE_SIDED)].maps
        for remove in [synthetic.remove_pattern] * settings.healed + [
            synthetic.erase_pattern
        ] * settings.erased:
            clean_maps += [clean for clean in map(remove, one_sided) if clean is not None]

        mixtures = [Mixture(wafer_map, {}, wafer_map) for wafer_map in (*simulated.maps, *clean_maps)]
        backgrounds = [
            wafer_map
            for wafer_map in (*real[real.label == NONE].maps, *clean_maps)
            if wafer_map.size <= _MAX_BACKGROUND_CELLS
        ]
        simulated_count = round(_SIMULATED_BACKGROUND_FRACTION * settings.mixtures)
        count_probabilities = (
            PATTERN_COUNT_PROBABILITIES if self._is_multilabel else _SINGLE_PATTERN_PROBABILITIES
        )
        drawn = [
            *simulate_mixtures(simulated_count, rng, (), count_probabilities, classes),
            *simulate_mixtures(
                settings.mixtures - simulated_count, rng, backgrounds, count_probabilities, classes
            ),
            *synthetic.overlay_patterns(self._plain, settings.overlays, rng),
        ]
        if NONE not in self.task.classes:
            drawn = _replace_clean_mixtures(drawn)
        drawn_labels = [LABEL_SEPARATOR.join(mixture.masks) or NONE for mixture in drawn]
        return [*simulated.label, *[NONE] * len(clean_maps), *drawn_labels], [*mixtures, *drawn]


def _replace_clean_mixtures(mixtures: list[Mixture]) -> list[Mixture]:
    """Repeat patterned wafers in place of the clean ones, so that every epoch has as many examples."""
    patterned = [mixture for mixture in mixtures if mixture.masks]
    return list(islice(cycle(patterned), len(mixtures)))


def create_augmentation_context(
    config: ConfigDict,
    dataset: SplitDataset,
    encoder: Encoder,
    autoencoder: TrainedAutoencoder | None,
    runtime: Runtime,
) -> AugmentationContext:
    """Return the context for the training split alone."""
    kept = _select_training_maps(config, dataset)
    wafers = dataset.get_wafers("train")[kept]
    label_indices = {
        name: index for index, name in enumerate(dict.fromkeys([*dataset.classes, *wafers.label]))
    }
    class_counts = get_class_counts(config, dataset.classes)
    return AugmentationContext(
        wafers=wafers,
        inputs=select_examples(dataset.get_inputs(encoder.encode_maps, "train"), kept),
        label_indices=np.array([label_indices[label] for label in wafers.label]),
        encoder=encoder,
        target_counts={
            index: class_counts.get(name, config.augment.per_class) for name, index in label_indices.items()
        },
        copies_per_map=config.augment.per_map,
        perturbation=create_latent_perturbation(config.augment),
        autoencoder=autoencoder,
        runtime=runtime,
    )


def get_class_counts(config: ConfigDict, classes: Sequence[str]) -> dict[str, int]:
    """Return `augment.class_counts`, after checking its names against `classes`."""
    class_counts = parse_class_counts(config.augment.class_counts)
    for name in class_counts.keys() - set(classes):
        raise InputError(f"augment.class_counts: a class must be one of {', '.join(classes)}, got {name!r}")
    return class_counts


def create_latent_perturbation(settings: ConfigDict) -> LatentPerturbation:
    return LatentPerturbation(
        settings.sigma, settings.scaled, settings.mix, settings.warp, settings.sample, settings.snap
    )


def _select_training_maps(config: ConfigDict, dataset: SplitDataset) -> np.ndarray | slice:
    """Return an index of the training maps, less the `none` maps past the limit for their shape."""
    if not (limit := config.train.max_clean_per_shape):
        return slice(None)
    wafers, shape_counts = dataset.get_wafers("train"), Counter[tuple[int, ...]]()
    kept = np.ones(len(wafers), bool)
    for index in np.random.default_rng(config.seed).permutation(np.flatnonzero(wafers.label == NONE)):
        shape_counts[wafers.maps[index].shape] += 1
        kept[index] = shape_counts[wafers.maps[index].shape] <= limit
    return kept
