import json
import shutil
import sys
import threading
from types import SimpleNamespace

import filelock
import flax
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference

import wafer_jax
from tests.helpers import (
    MINIMAL_CNN,
    MINIMAL_CONFIG,
    SIMULATED_DATA,
    format_flags,
    read_history,
    read_metrics,
    read_result_bytes,
)
from wafer_jax import Classifier, InputError, Wafers
from wafer_jax.data.simulation import simulate_wafers
from wafer_jax.readers.formats.parquet import write_table
from wafer_jax.storage.run_directory import RunDirectory
from wafer_jax.wafers import PATTERNS

WAFERS = simulate_wafers(24, seed=0, classes=PATTERNS)
FLAGS = format_flags(MINIMAL_CONFIG)


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_weights(directory):
    return (directory / "model/weights.npz").read_bytes()


def read_losses(directory):
    return np.array([record["loss"] for record in read_history(directory) if record["stage"] == "classifier"])


def test_scores_match_scikit_learn_on_every_test_map(minimal_run):
    table, split, metrics = (
        pd.read_csv(minimal_run / "predictions.csv"),
        pd.read_csv(minimal_run / "split.csv"),
        read_metrics(minimal_run),
    )
    assert (
        table[["lot", "wafer"]].values.tolist()
        == split[split.part == "test"][["lot", "wafer"]].values.tolist()
    )
    assert metrics["accuracy"] == pytest.approx(reference.accuracy_score(table.label, table.predicted))
    assert metrics["macro_f1"] == pytest.approx(
        reference.f1_score(table.label, table.predicted, average="macro")
    )
    auc = reference.roc_auc_score(table.label, table.filter(like="p_"), multi_class="ovr")
    assert metrics["models"]["cnn"]["macro"]["roc_auc"] == pytest.approx(auc)
    assert "simulated" in metrics["notes"][0]


def test_run_directory_holds_history_and_one_checkpoint_per_stage(minimal_run):
    training_count = (pd.read_csv(minimal_run / "split.csv").part == "train").sum()
    assert [(record["stage"], record["epoch"], record["maps"]) for record in read_history(minimal_run)] == [
        *(("autoencoder", epoch, training_count) for epoch in (1, 2)),
        *(("classifier", epoch, 200) for epoch in (1, 2, 3)),
    ]
    assert read_losses(minimal_run)[-1] < read_losses(minimal_run)[0]
    assert sorted(path.name for path in minimal_run.glob("checkpoints/*/[0-9]*")) == ["2", "3"]


def test_saved_model_reproduces_the_predictions(minimal_run):
    table, wafers = (
        pd.read_csv(minimal_run / "predictions.csv", dtype={"wafer": str}),
        simulate_wafers(24, seed=0),
    )
    indices = {ids: index for index, ids in enumerate(zip(wafers.lot, wafers.wafer, strict=True))}
    maps = [wafers.maps[indices[ids]] for ids in zip(table.lot, table.wafer, strict=True)]
    np.testing.assert_allclose(
        Classifier.load(minimal_run).probabilities(maps), table.filter(regex="^p_"), atol=1e-6
    )


def test_seed_determines_the_result_and_not_the_split(minimal_run, tmp_path):
    wafer_jax.run(MINIMAL_CONFIG, tmp_path / "same")
    wafer_jax.run(MINIMAL_CONFIG | {"seed": 1}, tmp_path / "other")
    assert read_result_bytes(tmp_path / "same") == read_result_bytes(minimal_run)
    assert read_weights(tmp_path / "other") != read_weights(minimal_run)
    assert (tmp_path / "other/split.csv").read_bytes() == (minimal_run / "split.csv").read_bytes()


@pytest.mark.parametrize("method", ["latent", "copies"])
def test_held_out_maps_change_no_weight(tmp_path, method):
    def train_on(wafers, name):
        write_table(tmp_path / f"{name}.parquet", wafers)
        wafer_jax.run(
            MINIMAL_CONFIG | {"data.source": str(tmp_path / f"{name}.parquet"), "augment.method": method},
            tmp_path / name,
        )
        return [path.read_bytes() for path in sorted((tmp_path / name).glob("model/[aw]*.npz"))]

    def flip_maps(mask):
        maps = [
            wafer_map[::-1] if selected else wafer_map
            for wafer_map, selected in zip(WAFERS.maps, mask, strict=True)
        ]
        return Wafers.of(maps, lot=WAFERS.lot, wafer=WAFERS.wafer, label=WAFERS.label)

    expected = train_on(WAFERS, "original")
    is_training = pd.read_csv(tmp_path / "original/split.csv").part == "train"
    assert train_on(flip_maps(~is_training), "held_out") == expected
    assert train_on(flip_maps(is_training.cumsum() * is_training == 1), "one") != expected


def test_validation_scoring_scores_no_test_map(tmp_path):
    metrics = wafer_jax.run(MINIMAL_CONFIG | {"evaluate.on": "validation"}, tmp_path)
    scored = pd.read_csv(tmp_path / "predictions.csv").merge(pd.read_csv(tmp_path / "split.csv"))
    assert set(scored.part) == {metrics["part"]} == {"validation"}


def test_step_budget_truncates_the_last_epoch(minimal_run, tmp_path):
    wafer_jax.run(MINIMAL_CONFIG | {"train.steps": 21, "train.epochs": 1}, tmp_path / "whole")
    assert read_weights(tmp_path / "whole") == read_weights(minimal_run)  # three epochs of seven steps
    wafer_jax.run(MINIMAL_CONFIG | {"train.steps": 9}, tmp_path / "truncated")
    assert [record["maps"] for record in read_history(tmp_path / "truncated")[2:]] == [200, 64]


def test_mixed_precision_stays_close_and_stores_float32(tmp_path):
    for precision in ("float32", "bfloat16"):
        wafer_jax.run(SIMULATED_DATA | MINIMAL_CNN | {"train.precision": precision}, tmp_path / precision)
        assert json.loads((tmp_path / precision / "run.json").read_text())["precision"] == precision
    assert 0 < abs(read_losses(tmp_path / "float32") - read_losses(tmp_path / "bfloat16")).max() < 0.02
    with np.load(tmp_path / "bfloat16/model/weights.npz") as stored:
        assert {array.dtype for array in stored.values()} == {np.dtype("f")}


def test_fresh_copies_differ_after_the_first_epoch_and_resume_identically(tmp_path):
    settings = MINIMAL_CONFIG | {"augment.per_map": 2, "augment.sample": True, "augment.mix": 0.5}
    wafer_jax.run(settings, tmp_path / "once")
    settings |= {"augment.fresh": True}
    wafer_jax.run(settings, tmp_path / "fresh")
    assert (read_losses(tmp_path / "once") == read_losses(tmp_path / "fresh")).tolist() == [
        True,
        False,
        False,
    ]

    wafer_jax.run(settings | {"train.epochs": 2}, tmp_path / "stopped")
    shutil.copy(tmp_path / "fresh/config.json", tmp_path / "stopped")
    (tmp_path / "stopped/metrics.json").unlink()
    wafer_jax.run(settings, tmp_path / "stopped")
    assert read_weights(tmp_path / "stopped") == read_weights(tmp_path / "fresh")


def test_class_counts_override_the_oversampling_target(tmp_path):
    settings = {
        "augment.method": "repeat",
        "augment.class_counts": "Scratch=60, Donut=0",
        "train.loss": "weighted",
    }
    counts = wafer_jax.run(MINIMAL_CONFIG | settings, tmp_path)["augmented_counts"]
    assert (counts["Scratch"], counts["Center"]) == (60, 25)
    assert counts["Donut"] == json.loads((tmp_path / "run.json").read_text())["counts"]["train"]["Donut"]


def test_pretrained_model_is_not_scored_on_its_training_maps(minimal_run, tmp_path):
    settings = SIMULATED_DATA | {"train.start_from": str(minimal_run), "split.seed": 1, "train.epochs": 1}
    metrics = wafer_jax.run(settings, tmp_path)
    scored = pd.read_csv(tmp_path / "predictions.csv").merge(pd.read_csv(minimal_run / "split.csv"))
    assert set(scored.part) == {"test"}
    assert (
        metrics["pretraining_maps_excluded"]
        == (pd.read_csv(tmp_path / "split.csv").part == "excluded").sum()
        > 0
    )


@pytest.mark.parametrize("moment", ["autoencoder 1/2", "classifier 1/3"])
def test_killed_run_resumes_bit_identically(start_cli_process, run_cli, minimal_run, tmp_path, moment):
    process = start_cli_process(*FLAGS, f"--workdir={tmp_path}")
    assert any(line.startswith(moment) for line in process.stdout)
    process.kill()
    process.wait()
    earlier_history = read_history(tmp_path)
    assert not RunDirectory(tmp_path).is_finished
    status, output, _ = run_cli(*FLAGS, f"--workdir={tmp_path}")
    assert status == 0
    assert "resuming after epoch" in output
    assert read_history(tmp_path)[: len(earlier_history)] == earlier_history
    assert read_result_bytes(tmp_path) == read_result_bytes(minimal_run)


def test_full_disk_is_one_line_and_the_run_resumes(run_cli_expecting_error, minimal_run, tmp_path):
    free_bytes = iter([1 << 40] * 3 + [0])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=next(free_bytes)))
        assert "No space left on device" in run_cli_expecting_error(*FLAGS, f"--workdir={tmp_path}")
    (tmp_path / "checkpoints/classifier/2.orbax-checkpoint-tmp").mkdir()  # as a kill while saving leaves
    wafer_jax.run(MINIMAL_CONFIG, tmp_path)
    assert read_result_bytes(tmp_path) == read_result_bytes(minimal_run)


def test_finished_run_is_not_trained_again(minimal_run):
    expected = read_all_files(minimal_run)
    assert wafer_jax.run(MINIMAL_CONFIG, minimal_run) == read_metrics(minimal_run)
    assert read_all_files(minimal_run) == expected


def test_lock_directory_waits_for_release(tmp_path):
    holder = filelock.FileLock(tmp_path / ".lock", thread_local=False)
    holder.acquire()
    threading.Timer(0.3, holder.release).start()
    with RunDirectory(tmp_path).acquire_lock():
        assert not holder.is_locked


def test_foreign_directory_is_rejected_and_unchanged(run_cli_expecting_error, minimal_run, tmp_path):
    expected = read_all_files(minimal_run)
    assert "seed is 0, not 1" in run_cli_expecting_error(
        *FLAGS, "--config.seed=1", f"--workdir={minimal_run}"
    )
    assert "holds a single run" in run_cli_expecting_error(
        *FLAGS, "--sweep=seed=0", f"--workdir={minimal_run}"
    )
    with RunDirectory(minimal_run).acquire_lock():
        assert "another process" in run_cli_expecting_error(*FLAGS, f"--workdir={minimal_run}")
    assert read_all_files(minimal_run) == expected
    (tmp_path / "thesis.txt").write_text("mine")
    assert "is not empty" in run_cli_expecting_error(*FLAGS, f"--workdir={tmp_path}")
    assert [path.name for path in tmp_path.iterdir()] == ["thesis.txt"]


def test_directory_of_other_data_is_rejected(tmp_path):
    config = MINIMAL_CONFIG | {"data.source": str(tmp_path / "maps.parquet")}
    write_table(tmp_path / "maps.parquet", WAFERS)
    wafer_jax.run(config, tmp_path / "run")
    expected = read_all_files(tmp_path / "run")
    write_table(tmp_path / "maps.parquet", WAFERS.with_columns(label=WAFERS.label[::-1]))
    with pytest.raises(InputError, match="other data"):
        wafer_jax.run(config, tmp_path / "run")
    assert read_all_files(tmp_path / "run") == expected


@pytest.mark.parametrize("content", [None, b"", b"PAR1 truncated", b"\x89PNG\r\n\x1a\n\0\0"])
def test_invalid_data_file_is_named(run_cli_expecting_error, tmp_path, monkeypatch, content):
    if content is not None:
        (tmp_path / "maps.parquet").write_bytes(content)
    monkeypatch.setenv("WAFER_JAX_DATA", str(tmp_path / "maps.parquet"))
    assert "maps.parquet" in run_cli_expecting_error("--config=cnn", f"--workdir={tmp_path / 'run'}")
    assert not (tmp_path / "run").exists()


def test_non_finite_loss_stops_the_run(run_cli_expecting_error, tmp_path):
    assert "loss became" in run_cli_expecting_error(
        *FLAGS, "--config.train.learning_rate=1e30", f"--workdir={tmp_path}"
    )
    assert not RunDirectory(tmp_path).is_finished


def test_default_directory_is_printed_first_and_follows_the_config(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, again, other = (run_cli(*FLAGS, f"--config.seed={seed}")[1].splitlines()[0] for seed in (0, 0, 1))
    assert first == again != other
    assert (tmp_path / first).match("runs/cnn-*")
    assert RunDirectory(tmp_path / first).is_finished


def test_default_directory_is_found_by_its_stored_config(minimal_run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    directory = shutil.copytree(minimal_run, tmp_path / "runs/cnn-0123456789")
    config = json.loads((directory / "config.json").read_text())
    del config["train"]["steps"]
    (directory / "config.json").write_text(json.dumps(config))
    wafer_jax.run(MINIMAL_CONFIG)
    assert list((tmp_path / "runs").iterdir()) == [directory]


def test_failed_report_loses_nothing_and_is_redrawn(run_cli, run_cli_expecting_error, minimal_run, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wafer_jax.reports.run_report.write_run_report", lambda *_: 1 / 0)
        assert "wafer-jax report" in run_cli_expecting_error(
            *FLAGS, "--config.report=true", f"--workdir={tmp_path}"
        )
    assert read_result_bytes(tmp_path) == read_result_bytes(minimal_run)
    (tmp_path / "exhibits.npz").unlink()
    shutil.rmtree(tmp_path / "checkpoints")
    assert run_cli("report", tmp_path)[0] == 0
    page = (tmp_path / "report.html").read_text()
    assert all(word in page for word in ("Grad-CAM", "cclusion", "econstruction", "simulated"))


def test_history_is_written_to_tensorboard(tmp_path):
    pytest.importorskip("tensorboardX")
    wafer_jax.run(MINIMAL_CONFIG | {"tensorboard": True}, tmp_path)
    (events,) = (tmp_path / "tensorboard").iterdir()
    assert events.read_bytes().count(b"classifier/validation_accuracy") == 3


def test_metadata_records_the_imported_version(tmp_path, monkeypatch):
    shadowed = tmp_path / "later/flax-0.0.1.dist-info"
    shadowed.mkdir(parents=True)
    (shadowed / "METADATA").write_text("Name: flax\nVersion: 0.0.1\n")
    monkeypatch.setattr(sys, "path", [*sys.path, str(shadowed.parent)])
    wafer_jax.run(MINIMAL_CONFIG, tmp_path / "run")
    assert json.loads((tmp_path / "run/run.json").read_text())["versions"]["flax"] == flax.__version__
