"""The one training loop: epochs of steps, each epoch validated, with checkpoints between them."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import jax
import numpy as np

from wafer_jax.errors import InputError
from wafer_jax.runtime.batching import count_examples
from wafer_jax.runtime.runtime import Runtime
from wafer_jax.tasks.task import Batch
from wafer_jax.training import step
from wafer_jax.training.checkpoints import CheckpointStore, History
from wafer_jax.training.step import Sums, TrainState, TrainStepConfig


@dataclass(frozen=True)
class TrainingStageConfig:
    name: str  # It names the stage's checkpoints and history, and is part of its PRNG seeds.
    step_config: TrainStepConfig
    epochs: int
    batch_size: int
    seed: int
    steps: int = 0  # If set, it replaces `epochs`, and the last epoch may be truncated.

    def create_rng(self, *purpose: int) -> np.random.Generator:
        """Return an independent stream for each seed, stage and purpose."""
        return np.random.default_rng([self.seed, *self.name.encode(), *purpose])

    def create_key_data(self, purpose: int) -> np.ndarray:
        return self.create_rng(0, purpose).integers(1 << 32, size=2, dtype=np.uint32)


@dataclass(frozen=True)
class StageProgress:
    stage_name: str
    epoch_count: int
    step_count: int


class TrainingCallback(Protocol):
    def on_steps(self, progress: StageProgress, completed_steps: int) -> None:
        """Called when more steps have finished."""

    def on_history(self, progress: StageProgress, history: History, *, resumed: bool) -> None:
        """Called with the epochs so far: on resuming, and after each new epoch."""


def train_model(
    stage: TrainingStageConfig,
    get_blocks: Callable[[int, Any], Sequence[Batch]],
    validation: Batch,
    runtime: Runtime,
    store: CheckpointStore,
    callbacks: Sequence[TrainingCallback] = (),
    initial_variables: Any = None,
) -> Any:
    """Train, or resume from the stage's checkpoint, and return the last epoch's variables.

    Args:
        stage: What to train, and for how long.
        get_blocks: Returns the training examples of an epoch, counted from 1, as blocks on the device. It
            also gets the variables that the epoch starts with. Every epoch must have as many examples as the
            first, which must not depend on the variables.
        validation: Examples to evaluate after each epoch.
        runtime: Where to compute.
        store: The stage's checkpoints.
        callbacks: They are told of the progress.
        initial_variables: Replace the random initialization, to start from a trained model.
    """
    example_count = sum(map(count_examples, get_blocks(1, None)))
    steps_per_epoch = math.ceil(example_count / stage.batch_size)
    step_count = stage.steps or stage.epochs * steps_per_epoch
    progress = StageProgress(stage.name, math.ceil(step_count / steps_per_epoch), step_count)
    state = step.create_state_initializer(stage.step_config, runtime)(stage.create_key_data(0))
    if initial_variables is not None:
        state = state._replace(
            variables=jax.tree.map(np.array, initial_variables)
        )  # A copy, as it is donated.
    state, history = store.restore_state(state)
    for callback in callbacks if history else ():
        callback.on_history(progress, history, resumed=True)
    state, validation = runtime.replicate((state, validation))

    for epoch in range(len(history) + 1, progress.epoch_count + 1):
        completed_steps = (epoch - 1) * steps_per_epoch
        entries = batch_entries(stage.create_rng(epoch).permutation(example_count), stage.batch_size)
        entries = entries[: step_count - completed_steps]
        on_chunk = partial(_report_chunk, progress, callbacks, epoch, completed_steps)
        state, totals, seconds = train_epoch(
            stage, step_count, state, get_blocks(epoch, state.variables), entries, runtime, on_chunk
        )
        record = {
            "stage": stage.name,
            "epoch": epoch,
            "maps": int((entries >= 0).sum()),
            "seconds": round(seconds, 3),
        }
        record |= _compute_means([totals])
        record |= {
            f"validation_{name}": mean
            for name, mean in _validate_model(stage, state, validation, runtime).items()
        }
        _check_finite(record["validation_loss"], stage.name, epoch)
        history = [*history, record]
        store.save_if_due(state, history, force=epoch == progress.epoch_count)
        for callback in callbacks:
            callback.on_history(progress, history, resumed=False)
    return state.variables


def train_epoch(
    stage: TrainingStageConfig,
    step_count: int,
    state: TrainState,
    blocks: Sequence[Batch],
    entries: np.ndarray,
    runtime: Runtime,
    on_chunk: Callable[[int, float], None] = lambda steps, loss: None,
) -> tuple[TrainState, dict[str, float], float]:
    """Take a step for each row of `entries`, and return the new state, the sums and the seconds taken.

    A chunk, which is one compiled call, is the whole epoch where the runtime scans steps, and otherwise one
    step. After each, `on_chunk` gets the epoch's finished steps and summed loss. The time excludes
    compilation.
    """
    key_data = runtime.replicate(stage.create_key_data(1))
    chunks = np.split(entries, 1 if runtime.scans_steps else len(entries))
    train_chunk = step.create_chunk_trainer(stage.step_config, step_count, runtime)
    train_chunk.lower(state, blocks, chunks[0], key_data).compile()
    totals: Counter[str] = Counter()
    pending: deque[Sums] = deque()
    start = time.perf_counter()
    for index in range(len(chunks) + 1):
        if index < len(chunks):
            state, sums = train_chunk(state, blocks, chunks[index], key_data)
            pending.append(sums)
        if index:  # Sums are read one chunk late, so that the device never waits for the host.
            totals.update(_read_sums(pending.popleft()))
            on_chunk(index * len(chunks[0]), totals["loss"])
    return jax.block_until_ready(state), dict(totals), time.perf_counter() - start


def batch_entries(indices: np.ndarray, batch_size: int) -> np.ndarray:
    """Return int32 [step, batch]: `indices`, and then `~index` to pad the last batch."""
    padding = ~np.resize(indices, -len(indices) % batch_size)
    return np.concatenate([indices, padding]).astype(np.int32).reshape(-1, batch_size)


def _report_chunk(
    progress: StageProgress,
    callbacks: Sequence[TrainingCallback],
    epoch: int,
    earlier_steps: int,
    steps: int,
    loss: float,
) -> None:
    _check_finite(loss, progress.stage_name, epoch)
    for callback in callbacks:
        callback.on_steps(progress, earlier_steps + steps)


def _validate_model(
    stage: TrainingStageConfig, state: TrainState, validation: Batch, runtime: Runtime
) -> dict[str, float]:
    eval_step = step.create_eval_step(stage.step_config.network, stage.step_config.task, runtime)
    example_count = count_examples(validation)
    entries = batch_entries(np.arange(example_count), min(example_count, runtime.inference_batch_size))
    return _compute_means(map(_read_sums, [eval_step(state.variables, [validation], row) for row in entries]))


def _read_sums(sums: Sums) -> dict[str, float]:
    return {name: float(value) for name, value in jax.device_get(sums).items()}


def _compute_means(parts: Iterable[Any]) -> dict[str, float]:
    totals: Counter[str] = Counter()
    for sums in parts:
        totals.update(sums)
    weight = totals.pop(step.WEIGHT)
    return {name: total / weight for name, total in totals.items()}


def _check_finite(loss: Any, stage_name: str, epoch: int) -> None:
    if not math.isfinite(loss):
        raise InputError(f"the {stage_name}'s loss became {loss} in epoch {epoch}; lower the learning rate")
