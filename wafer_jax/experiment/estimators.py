"""The networks and the baselines behind one interface, so that a run has no branch for either."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from ml_collections import ConfigDict

from wafer_jax.augmentation.latent_noise import TrainedAutoencoder
from wafer_jax.encoders.encoder import ONE_HOT, Grids
from wafer_jax.errors import InputError, format_error
from wafer_jax.evaluation.calibration import fit_temperature
from wafer_jax.experiment import examples, report_inputs, stages
from wafer_jax.experiment.dataset import SplitDataset
from wafer_jax.experiment.examples import TrainingExamples
from wafer_jax.experiment.finetuning.notes import describe_uncorrected_labels
from wafer_jax.experiment.results import Predictions, RunResult, TrainingResult
from wafer_jax.experiment.self_training import SelfTrainingExamples, select_unlabeled_wafers
from wafer_jax.inference.model import TrainedModel
from wafer_jax.inference.training_maps import hash_maps
from wafer_jax.runtime.runtime import Runtime
from wafer_jax.storage.report_data import ReportData
from wafer_jax.tasks import TASKS
from wafer_jax.tasks.multiclass import MulticlassTask
from wafer_jax.tasks.task import ClassificationTask
from wafer_jax.training.checkpoints import CheckpointStore
from wafer_jax.training.loop import TrainingCallback, train_model
from wafer_jax.wafers import Wafers

logger = logging.getLogger(__name__)

_MIN_CALIBRATION_MAPS = 50  # With fewer, the temperature would be mostly noise.


class TrainingHooks(NamedTuple):
    create_store: Callable[[str], CheckpointStore]  # by stage name
    callbacks: Sequence[TrainingCallback]


class Estimator(Protocol):
    @property
    def task(self) -> ClassificationTask: ...

    def count_parameters(self) -> int | None: ...

    def fit_and_predict(self, hooks: TrainingHooks) -> TrainingResult:
        """Fit to the training split, and predict the split that `evaluate.on` names."""

    def add_report_data(self, data: ReportData, result: RunResult) -> ReportData:
        """Return `data` with the figures that are particular to this estimator."""


@dataclass
class BaselineEstimator:
    """The scikit-learn models on the paper's 59 features."""

    config: ConfigDict
    dataset: SplitDataset

    @property
    def task(self) -> MulticlassTask:
        return MulticlassTask(self.dataset.classes)

    def count_parameters(self) -> None:
        return None

    def fit_and_predict(self, hooks: TrainingHooks) -> TrainingResult:
        from wafer_jax.baselines import features, models

        def get_examples(split_name: str) -> tuple[np.ndarray, np.ndarray]:
            labels = self.task.encode_targets(self.dataset.get_wafers(split_name).label)["labels"]
            return self.dataset.get_inputs(features.extract_features, split_name), labels

        logger.info("Computing the 59 features and fitting the baselines.")
        scored_split = self.config.evaluate.on
        probabilities = models.fit_baseline_probabilities(
            *get_examples("train"),
            *get_examples("validation"),
            get_examples(scored_split)[0],
            len(self.dataset.classes),
            self.config.seed,
        )
        wafers = self.dataset.get_wafers(scored_split)
        return TrainingResult({name: Predictions(wafers, values) for name, values in probabilities.items()})

    def add_report_data(self, data: ReportData, result: RunResult) -> ReportData:
        return report_inputs.add_feature_data(data)


@dataclass
class NetworkEstimator:
    """A network, trained after the autoencoder if its augmentation needs one."""

    config: ConfigDict
    dataset: SplitDataset
    runtime: Runtime
    pretrained_model: TrainedModel | None = None
    model_spec: TrainedModel = field(init=False)
    unlabeled_wafers: Wafers = field(init=False)  # those that it trains on

    def __post_init__(self) -> None:
        self.model_spec = stages.create_model_spec(self.config, self.dataset.classes, self.pretrained_model)
        examples.get_class_counts(self.config, self.dataset.classes)
        self._check_network()
        self.unlabeled_wafers = (
            select_unlabeled_wafers(self.config, self.dataset)
            if self.config.unlabeled.per_epoch
            else Wafers.of([])
        )

    @property
    def task(self) -> ClassificationTask:
        """The task that predictions are scored by. A pretrained multi-label model is trained by its own."""
        return TASKS[self.config.task](self.dataset.classes)

    @property
    def augmentation_dataset(self) -> SplitDataset:
        """The dataset whose training split the autoencoder and the augmentation see."""
        return self.dataset

    def count_parameters(self) -> int:
        return self.model_spec.network.count_parameters()

    def fit_and_predict(self, hooks: TrainingHooks) -> TrainingResult:
        config, spec = self.config, self.model_spec
        autoencoder = self._train_autoencoder(hooks) if config.augment.method == "latent" else None
        context = examples.create_augmentation_context(
            config, self.augmentation_dataset, spec.encoder, autoencoder, self.runtime
        )
        training = self.create_examples(context)
        example_counts = self.dataset.count_labels(training.labels)
        stage = stages.create_classifier_stage(config, spec, list(example_counts.values()))
        validation = {
            "inputs": self.dataset.get_inputs(spec.encoder.encode_maps, "validation"),
            **spec.task.encode_targets(self.dataset.get_wafers("validation").label),
        }
        initial_variables = self.pretrained_model and spec.network.widen_variables(
            self.pretrained_model.variables
        )
        store = hooks.create_store(stage.name)
        variables = train_model(
            stage, training.get_blocks, validation, self.runtime, store, hooks.callbacks, initial_variables
        )
        model = replace(
            spec,
            variables=jax.device_get(variables),
            autoencoder_variables=autoencoder and jax.device_get(autoencoder.variables),
        )
        # Validation maps count, since they calibrate the model.
        is_fitted = np.isin(self.augmentation_dataset.split_names, ["train", "validation"])
        source = self.dataset.source
        fitted_wafers = Wafers.concatenate([source.wafers[is_fitted], self.unlabeled_wafers])
        model = record_training_maps(
            model, self.pretrained_model, fitted_wafers, is_simulated=source.simulated
        )
        if config.evaluate.calibrate:
            model = self._calibrate_model(model, validation["inputs"])
        predictions = self.predict_split(model, training)
        notes = describe_uncorrected_labels(config, self.pretrained_model, self.task, predictions)
        if len(self.unlabeled_wafers):
            notes = (
                *notes,
                f"The network was also trained on {len(self.unlabeled_wafers):,} unlabeled maps.",
            )
        return TrainingResult(predictions, model, example_counts, notes)

    def create_examples(self, context: Any) -> TrainingExamples:
        if len(self.unlabeled_wafers):
            return SelfTrainingExamples(self.config, context, self.model_spec, self.unlabeled_wafers)
        return TrainingExamples(self.config, context, self.model_spec)

    def predict_split(self, model: TrainedModel, training: TrainingExamples) -> dict[str, Predictions]:
        wafers = self.dataset.get_wafers(self.config.evaluate.on)
        inputs = self.dataset.get_inputs(model.encoder.encode_maps, self.config.evaluate.on)

        def predict_wafers(scored_model: TrainedModel) -> Predictions:
            output, task = (
                scored_model.compute_calibrated_output(inputs),
                TASKS[self.config.task](scored_model.classes),
            )
            padding = (0, 0), (0, len(model.classes) - len(scored_model.classes))
            return Predictions(
                wafers, np.pad(task.compute_probabilities(output.logits, output.pattern_logits), padding)
            )

        if self.pretrained_model is None:
            return {model.network_name: predict_wafers(model)}
        return {"before": predict_wafers(self.pretrained_model), "after": predict_wafers(model)}

    def add_report_data(self, data: ReportData, result: RunResult) -> ReportData:
        return report_inputs.add_network_data(data, self.config, self.task, result)

    def _check_network(self) -> None:
        """Trace the network once, so that an error in a user's module is one line before any work."""
        class_count = len(self.dataset.classes)
        try:
            shape = self.model_spec.network.compute_output_shapes().logits.shape
        except Exception as error:
            raise InputError(f"model={self.config.model}: {format_error(error)}") from error
        if shape != (1, class_count):
            raise InputError(
                f"model={self.config.model}: the logits of one map must have shape (1, "
                f"{class_count}), got {shape}"
            )

    def _calibrate_model(self, model: TrainedModel, validation_inputs: Grids) -> TrainedModel:
        """Fit the softmax's temperature on the validation maps that have one class."""
        labels = self.dataset.get_wafers("validation").label
        is_single = np.isin(labels, model.classes)
        if is_single.sum() < _MIN_CALIBRATION_MAPS:
            return model
        indices = MulticlassTask(model.classes).encode_targets(labels[is_single])["labels"]
        logits = model.compute_logits(validation_inputs)[is_single]
        return replace(model, temperature=fit_temperature(logits, indices))

    def _train_autoencoder(self, hooks: TrainingHooks) -> TrainedAutoencoder:
        stage = stages.create_autoencoder_stage(self.config)
        blocks = self.runtime.replicate(
            [{"inputs": self.augmentation_dataset.get_inputs(ONE_HOT.encode_maps, "train")}]
        )
        validation = {"inputs": self.dataset.get_inputs(ONE_HOT.encode_maps, "validation")}
        variables = train_model(
            stage,
            lambda *_: blocks,
            validation,
            self.runtime,
            hooks.create_store(stage.name),
            hooks.callbacks,
        )
        return TrainedAutoencoder(stage.step_config.network.module, variables)


def record_training_maps(
    model: TrainedModel, pretrained_model: TrainedModel | None, wafers: Wafers, *, is_simulated: bool
) -> TrainedModel:
    """Return `model` with the hashes of the `wafers` that it was fitted to, and with its notes.

    Both include those of `pretrained_model`.
    """
    hashes, notes = np.unique(hash_maps(wafers.maps)), pretrained_model.notes if pretrained_model else ()
    if pretrained_model and pretrained_model.training_hashes is not None:
        hashes = np.union1d(hashes, pretrained_model.training_hashes)
    if is_simulated:
        notes += ("This model was trained on simulated wafers.",)
    return replace(model, training_hashes=hashes, notes=tuple(dict.fromkeys(notes)))
