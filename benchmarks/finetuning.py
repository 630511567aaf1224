"""Fine-tune with the documented command, and score the result through `Classifier.predict`.

python benchmarks/finetuning.py TRAIN TRAIN_LABELS TEST TEST_LABELS CLEAN [--config.KEY=VALUE ...]

TRAIN, TEST and CLEAN are wafer files; every wafer of CLEAN is free of patterns. The mirror images are of the
test wafers, top to bottom. The command's time is meaningful only on an idle machine.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import wafer_jax
from wafer_jax.readers.labels import apply_labels
from wafer_jax.wafers import NONE, Wafers


def run_command(source: str, labels: str, workdir: str, flags: list[str]) -> None:
    """Run the fine-tuning command, and print its wall-clock and CPU time."""
    command = [str(Path(sys.executable).with_name("wafer-jax")), "train", "--config=finetune"]
    command += [f"--config.data.source={source}", f"--config.data.labels={labels}", f"--workdir={workdir}"]
    start = time.perf_counter()
    subprocess.run([*command, *flags], check=True, stdout=sys.stderr)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"Command: {time.perf_counter() - start:.0f} s, CPU {usage.ru_utime + usage.ru_stime:.0f} s")


def format_rate(is_hit: np.ndarray) -> str:
    return f"{is_hit.sum()} of {len(is_hit)} ({is_hit.sum() / max(len(is_hit), 1):.1%})"


def print_scores(workdir: str, test: Wafers, clean: Wafers) -> None:
    """Print each new class's recall, the old classes' accuracy and the false alarms."""
    start_from = json.loads(Path(workdir, "config.json").read_text())["train"]["start_from"]
    old, new = map(wafer_jax.Classifier.load, (None if start_from == "bundled" else start_from, workdir))
    before, after = (model.predict(test).pattern.to_numpy() for model in (old, new))
    is_unseen = ~old.model.find_training_maps(test.maps)
    for name in new.classes[len(old.classes) :]:
        is_member = test.label == name
        mirrored = new.predict([np.flipud(wafer_map) for wafer_map in test[is_member].maps]).pattern
        print(f"{name}: recall {format_rate(after[is_member] == name)}", end="; ")
        print(f"mirror images given its name {format_rate(mirrored.to_numpy() == name)}")
    is_old = np.isin(test.label, old.classes)
    for title, mask in (
        ("all", is_old),
        ("not among the starting model's training maps", is_old & is_unseen),
    ):
        hits = [(predicted == test.label)[mask] for predicted in (before, after)]
        print(f"Old classes, {title}: accuracy before {format_rate(hits[0])}, after {format_rate(hits[1])}")
    alarms = [model.predict(clean).pattern.to_numpy() != NONE for model in (old, new)]
    print(f"False alarms: before {format_rate(alarms[0])}, after {format_rate(alarms[1])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("train", "train_labels", "test", "test_labels", "clean"):
        parser.add_argument(name)
    arguments, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as workdir:
        run_command(arguments.train, arguments.train_labels, workdir, flags)
        test = apply_labels(wafer_jax.read(arguments.test), arguments.test_labels)
        print_scores(workdir, test, wafer_jax.read(arguments.clean))


if __name__ == "__main__":
    main()
