"""What users stored with any release still opens. Never regenerate tests/stored: add a new version."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import wafer_jax
from tests import helpers

STORED = helpers.STORED / "v1"


@pytest.mark.parametrize("name", ["cnn", "wafernet", "mathworks"])
def test_stored_model_gives_stored_probabilities(name):
    wafers = wafer_jax.read(STORED / "maps.parquet")
    assert len(wafers) == 72
    actual = wafer_jax.Classifier.load(STORED / name).probabilities(wafers.maps)
    with np.load(STORED / "probabilities.npz") as expected:
        np.testing.assert_allclose(actual, expected[name], atol=1e-4)


@pytest.mark.parametrize("name", ["cnn", "mathworks"])
def test_stored_run_draws_its_report(run_cli, tmp_path, name):
    directory = shutil.copytree(STORED / name, tmp_path / "run")
    assert run_cli("report", directory)[0] == 0
    assert "Grad-CAM" in (directory / "report.html").read_text()


@pytest.mark.parametrize("name", ["stopped_cnn", "stopped_wafernet"])
def test_stored_checkpoint_resumes_to_stored_predictions(tmp_path, name):
    directory = shutil.copytree(STORED / name, tmp_path / "run")
    history = (directory / "history.jsonl").read_text()
    wafer_jax.run(json.loads((directory / "config.json").read_text()), directory)
    assert (directory / "history.jsonl").read_text().startswith(history)
    actual, expected = map(pd.read_csv, (directory / "predictions.csv", STORED / f"{name}.predictions.csv"))
    assert actual[["lot", "wafer"]].equals(expected[["lot", "wafer"]])
    np.testing.assert_allclose(actual.filter(like="p_"), expected.filter(like="p_"), atol=5e-3)


def test_stored_sweep_is_extended_without_retraining(tmp_path):
    directory = shutil.copytree(STORED / "sweep", tmp_path / "sweep")
    expected = pd.read_csv(directory / "results.csv")
    actual = wafer_jax.sweep(json.loads((directory / "config.json").read_text()), ["seed=0,1,2"], directory)
    pd.testing.assert_frame_equal(actual[list(expected)][:2], expected)
    assert [path.parent.name[:6] for path in directory.glob("*/checkpoints")] == ["seed=2"]


def test_stored_multilabel_model_with_an_adapter_gives_stored_probabilities():
    wafers, directory = wafer_jax.read(STORED / "maps.parquet"), helpers.STORED / "v2"
    classifier = wafer_jax.Classifier.load(directory / "adapted")
    assert classifier.classes[-1] == "Hook"
    assert len(classifier.model.training_hashes) > 0
    np.testing.assert_allclose(
        classifier.probabilities(wafers.maps), np.load(directory / "probabilities.npy"), atol=1e-4
    )
