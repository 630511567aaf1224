"""One run: load, split, fit, evaluate, write the run directory, and report."""

from __future__ import annotations

import logging
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from wafer_jax.configuration import loading
from wafer_jax.configuration.validation import ADAPTER, BASELINES
from wafer_jax.data.splits import Split
from wafer_jax.errors import InputError, format_error
from wafer_jax.experiment import alarm, provenance, report_inputs, scoring, stages
from wafer_jax.experiment.callbacks import HistoryWriter, ProgressLogger
from wafer_jax.experiment.dataset import EXCLUDED, DatasetLoader, SplitDataset, create_splits, list_classes
from wafer_jax.experiment.estimators import BaselineEstimator, Estimator, NetworkEstimator, TrainingHooks
from wafer_jax.experiment.finetuning.estimator import AdapterEstimator
from wafer_jax.experiment.leakage_study import LeakageStudyEstimator
from wafer_jax.experiment.results import Predictions, RunResult
from wafer_jax.experiment.workdir import check_config, check_data, find_default_directory
from wafer_jax.inference import model_directory
from wafer_jax.inference.model import TrainedModel
from wafer_jax.runtime.runtime import Runtime
from wafer_jax.storage.report_data import ReportData, read_report_data, write_report_data
from wafer_jax.storage.run_directory import RunDirectory
from wafer_jax.training.checkpoints import CheckpointStore
from wafer_jax.training.loop import TrainingCallback

logger = logging.getLogger(__name__)


def run(config: loading.ConfigLike, workdir: str | os.PathLike[str] | None = None) -> dict[str, Any]:
    """Train and score a config, or resume it. A finished run is not trained again.

    Args:
        config: An installed config's name, a file, a ConfigDict, or a dict of the keys that differ from the
            defaults.
        workdir: The run directory. The default is `runs/<config>-<hash of the config>`.

    Returns:
        The content of metrics.json.
    """
    config = loading.resolve_config(config)
    if config.sweep:
        raise InputError(f"{config.name} is a sweep: call wafer_jax.sweep")
    return execute_run(RunDirectory(Path(workdir or find_default_directory(config))), config, DatasetLoader())


def execute_run(
    directory: RunDirectory,
    config: ConfigDict,
    loader: DatasetLoader,
    callbacks: Sequence[TrainingCallback] = (),
    sibling_runs: Sequence[RunDirectory] = (),
) -> dict[str, Any]:
    """`run` for a resolved config. Of several processes only the first writes, and the others return {}.

    A finished one of `sibling_runs` may supply its autoencoder.
    """
    is_leader = jax.process_index() == 0
    check_config(directory, config)
    runtime = stages.create_training_runtime(config)
    dataset, estimator = _prepare_run(directory, config, loader, runtime)
    with directory.acquire_lock() if is_leader else nullcontext():
        check_config(directory, config)  # Another run may have taken the directory while the data loaded.
        check_data(directory, dataset.source.compute_hashes(config))
        result = None
        if directory.is_finished:
            logger.info("This run is finished, and is not trained again.")
        else:
            run_metadata = provenance.collect_metadata(config, dataset, runtime, estimator.count_parameters())
            _log_setup(config, dataset, run_metadata["device"])
            callbacks = [*callbacks, ProgressLogger(config, len(dataset.split_names))]
            if is_leader:
                provenance.write_provenance(directory, config, dataset, run_metadata)
                copy_cached_autoencoder(directory, sibling_runs)
                callbacks.insert(0, HistoryWriter(directory, config))
            hooks = TrainingHooks(
                lambda name: CheckpointStore(directory.get_checkpoint_directory(name)), callbacks
            )
            result = scoring.evaluate_estimator(
                config, dataset, estimator.task, estimator.fit_and_predict(hooks)
            )
            if is_leader:
                _write_run(directory, estimator, result)
        if not is_leader:
            return {}
        if config.report and not directory.report_path.exists():
            _write_report(directory, dataset, estimator, result or _read_run(directory, config, dataset))
    return result.metrics if result else directory.metrics


def redraw_report(directory: RunDirectory) -> None:
    """Draw a finished run's report. That needs the run's data only if it has never been drawn."""
    if not directory.is_finished:
        raise InputError(f"{directory.path}: holds no finished run or sweep")
    with directory.acquire_lock():
        if directory.report_data_path.exists():
            _draw_report(directory, lambda: read_report_data(directory.report_data_path))
        else:
            config = loading.complete_config(directory.config)
            dataset, estimator = _prepare_run(
                directory, config, DatasetLoader(), stages.create_training_runtime(config)
            )
            _write_report(directory, dataset, estimator, _read_run(directory, config, dataset))


def copy_cached_autoencoder(directory: RunDirectory, sibling_runs: Sequence[RunDirectory]) -> None:
    """Copy the last checkpoint of a finished run whose autoencoder is bit-identical to this run's."""
    target = directory.get_checkpoint_directory(stages.AUTOENCODER)
    autoencoder_hash = directory.metadata.get("autoencoder_hash")
    if target.exists() or not autoencoder_hash:
        return
    for sibling in sibling_runs:
        with suppress(InputError, OSError):  # It can always be trained instead.
            if (
                sibling.is_finished
                and sibling.metadata.get("autoencoder_hash") == autoencoder_hash
                and "resumed_from" not in sibling.metadata
            ):
                temporary_path = target.with_suffix(".partial")
                shutil.copytree(
                    sibling.get_checkpoint_directory(stages.AUTOENCODER), temporary_path, dirs_exist_ok=True
                )
                temporary_path.rename(target)
                return


def _prepare_run(
    directory: RunDirectory, config: ConfigDict, loader: DatasetLoader, runtime: Runtime
) -> tuple[SplitDataset, Estimator]:
    pretrained_model = stages.load_pretrained_model(config)
    dataset = _load_split_dataset(directory, config, loader, pretrained_model)
    if config.evaluate.false_alarms:
        alarm.select_alarm_maps(dataset.get_wafers(config.evaluate.on))
    if config.model == BASELINES:
        return dataset, BaselineEstimator(config, dataset)
    if pretrained_model and config.train.method == ADAPTER:
        return dataset, AdapterEstimator(config, dataset, pretrained_model)
    estimator_class = LeakageStudyEstimator if config.augment.leak else NetworkEstimator
    return dataset, estimator_class(config, dataset, runtime, pretrained_model)


def _load_split_dataset(
    directory: RunDirectory, config: ConfigDict, loader: DatasetLoader, pretrained_model: TrainedModel | None
) -> SplitDataset:
    source, known_classes = loader.load_dataset(config), pretrained_model.classes if pretrained_model else ()
    check_data(directory, source.compute_hashes(config))
    # A run keeps its stored split, whatever a later release would draw, or it would score maps that it
    # trained on.
    if (stored := directory.read_split()) is not None:
        if (
            "part" not in stored
            or len(stored) != len(source.wafers)
            or list(stored.wafer) != [name or "" for name in source.wafers.wafer]
        ):
            raise InputError(
                f"{directory.path}: its stored split was edited, and no longer lists the run's maps in order"
            )
        return SplitDataset(source, list_classes(config, source, known_classes), stored.part.to_numpy(str))
    dataset = create_splits(config, source, known_classes)
    if pretrained_model is None:
        return dataset
    is_seen = dataset.split_names == config.evaluate.on
    is_seen[is_seen] = pretrained_model.find_training_maps(dataset.get_wafers(config.evaluate.on).maps)
    dataset = dataset.reassign_maps(is_seen, EXCLUDED)
    if config.evaluate.on not in dataset.split_names:
        raise InputError(
            f"train.start_from: that model was trained on every {config.evaluate.on} map, "
            "so none is left to score"
        )
    return dataset


def _log_setup(config: ConfigDict, dataset: SplitDataset, device: str) -> None:
    sizes = ", ".join(f"{np.sum(dataset.split_names == name):,} {name}" for name in Split._fields)
    logger.info(
        "Data: %s, %d classes, %s split: %s",
        dataset.source.name,
        len(dataset.classes),
        config.split.kind,
        sizes,
    )
    logger.info("Device: %s", device)


def _write_run(directory: RunDirectory, estimator: Estimator, result: RunResult) -> None:
    if result.model:
        model_directory.write_model(directory.model_directory, result.model)
    if not result.model or result.model.adapters:
        directory.write_history([])
    directory.write_scores(
        scoring.build_predictions_table(estimator.task, result.predictions), result.metrics
    )


def _read_run(directory: RunDirectory, config: ConfigDict, dataset: SplitDataset) -> RunResult:
    """Return the result of a run that an earlier process finished, with its main model's predictions."""
    name, stored = list(directory.predictions.items())[-1]
    model = None if config.model == BASELINES else model_directory.read_model(directory.model_directory)
    return RunResult(
        directory.metrics,
        {name: Predictions(dataset.get_wafers(config.evaluate.on), stored.probabilities)},
        model,
    )


def _write_report(
    directory: RunDirectory, dataset: SplitDataset, estimator: Estimator, result: RunResult
) -> None:
    def create_report_data() -> ReportData:
        data = estimator.add_report_data(
            report_inputs.collect_report_data(dataset, estimator.task, result.main_predictions), result
        )
        write_report_data(directory.report_data_path, data)
        return data

    _draw_report(directory, create_report_data)


def _draw_report(directory: RunDirectory, get_report_data: Callable[[], ReportData]) -> None:
    from wafer_jax.reports.run_report import write_run_report  # It imports Matplotlib.

    try:
        write_run_report(directory, get_report_data())
    except Exception as error:  # Whatever failed in drawing, the user must learn that the run is safe.
        raise InputError(
            f"{directory.path}: the model and scores are saved, but the report was not drawn: "
            f"{format_error(error)}. `wafer-jax report {directory.path}` tries again"
        ) from error
    logger.info("Report: %s", directory.report_path)
