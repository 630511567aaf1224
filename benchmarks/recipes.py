"""Whether simulated wafers, weight averaging, an ensemble or distillation improve a network on all labels.

    python benchmarks/recipes.py [--config wafernet_fast] [--seeds 3]

It scores the validation maps of the config's split, which are 30% of those outside the test set.
"""

import argparse
import tempfile
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import jax
import numpy as np
import optax
import workers

from wafer_jax.configuration import loading
from wafer_jax.evaluation.intervals import compute_paired_difference
from wafer_jax.experiment import examples, stages
from wafer_jax.experiment.dataset import DatasetLoader, create_splits
from wafer_jax.training.checkpoints import CheckpointStore
from wafer_jax.training.loop import train_model

AVERAGED_EPOCH_COUNT = 3
MIXTURE_COUNT = 4000


@dataclass(frozen=True)
class DistillationTask:
    """`labels` are distributions over the classes."""

    def compute_loss(self, output, batch):
        heads = output.logits[:, None] if output.auxiliary_logits is None else output.auxiliary_logits
        return {"loss": optax.softmax_cross_entropy(heads, batch["labels"][:, None]).mean(1)}


def train_epoch_models(config, dataset, soft_labels=None):
    """Return the model after each epoch. `soft_labels` replace the training maps' labels."""
    runtime, spec = stages.create_training_runtime(config), stages.create_model_spec(config, dataset.classes)
    context = examples.create_augmentation_context(config, dataset, spec.encoder, None, runtime)
    blocks = examples.TrainingExamples(config, context, spec).get_blocks(1)
    stage = stages.create_classifier_stage(config, spec, [1] * len(dataset.classes))
    if soft_labels is not None:
        blocks = [blocks[0] | {"labels": runtime.replicate(soft_labels.astype("f"))}]
        stage = replace(stage, step_config=replace(stage.step_config, task=DistillationTask()))
    snapshots = []

    def get_blocks(epoch, variables):
        if epoch > 1:
            snapshots.append(jax.tree.map(np.array, variables))
        return blocks

    with tempfile.TemporaryDirectory() as directory:
        monitored = jax.tree.map(lambda array: array[:128], blocks[0])
        variables = train_model(stage, get_blocks, monitored, runtime, CheckpointStore(Path(directory)))
    return [replace(spec, variables=item) for item in (*snapshots, jax.device_get(variables))]


def average_weights(models):
    variables = jax.tree.map(lambda *arrays: np.mean(arrays, 0), *(model.variables for model in models))
    return replace(models[0], variables=variables)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--config", default="wafernet_fast")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    workers.environment.configure_process()
    base = loading.apply_overrides(loading.resolve_config(options.config), {"split.validation_share": 0.3})
    dataset = create_splits(base, DatasetLoader().load_dataset(base))
    configs = [loading.apply_overrides(base, {"seed": seed}) for seed in range(options.seeds)]

    def predict_split(model, split_name="validation"):
        return model.compute_probabilities(dataset.get_inputs(model.encoder.encode_maps, split_name))

    runs, teachers = defaultdict(list), []
    for config in configs:
        models = train_epoch_models(config, dataset)
        runs["Unchanged"].append(predict_split(models[-1]))
        averaged = average_weights(models[-AVERAGED_EPOCH_COUNT:])
        runs[f"Weights averaged over the last {AVERAGED_EPOCH_COUNT} epochs"].append(predict_split(averaged))
        teachers.append(predict_split(models[-1], "train"))
        simulated = loading.apply_overrides(config, {"augment.mixtures": MIXTURE_COUNT})
        runs[f"{MIXTURE_COUNT:,} simulated wafers added"].append(
            predict_split(train_epoch_models(simulated, dataset)[-1])
        )
    runs["An ensemble of the seeds"].append(np.mean(runs["Unchanged"], 0))
    for config in configs:
        student = train_epoch_models(config, dataset, np.mean(teachers, 0))[-1]
        runs["Distilled from that ensemble"].append(predict_split(student))
    print_table(dataset, {name: np.array(dataset.classes)[np.argmax(runs[name], -1)] for name in runs})


def print_table(dataset, predicted):
    from sklearn.metrics import f1_score

    wafers = dataset.get_wafers("validation")
    labels, lots = wafers.label.astype(str), np.unique(wafers.lot, return_inverse=True)[1]
    print("| Change | Accuracy | Macro-F1 | Difference in macro-F1 |\n|---|--:|--:|--:|")
    for name, rows in predicted.items():
        gain = compute_paired_difference(labels, rows, predicted["Unchanged"], lots)["macro_f1"]
        text = "" if name == "Unchanged" else "{value:+.3f} ({low:+.3f}, {high:+.3f})".format(**gain)
        f1 = np.mean([f1_score(labels, row, average="macro") for row in rows])
        print(f"| {name} | {np.mean(rows == labels):.4f} | {f1:.4f} | {text} |")


if __name__ == "__main__":
    main()
