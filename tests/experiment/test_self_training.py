import shutil

import numpy as np
import pytest

import wafer_jax
from tests.helpers import MINIMAL_CNN, format_flags, read_history, read_result_bytes
from wafer_jax.configuration import loading
from wafer_jax.data.simulation import simulate_wafers
from wafer_jax.experiment.dataset import DatasetLoader, create_splits
from wafer_jax.experiment.self_training import select_unlabeled_wafers
from wafer_jax.readers.formats.parquet import write_table
from wafer_jax.wafers import Wafers

LABELED = simulate_wafers(24, seed=1)
EXTRA = simulate_wafers(8, seed=2)
SETTINGS = MINIMAL_CNN | {
    "split.kind": "lot",
    "train.epochs": 3,
    "train.batch_size": 32,
    "unlabeled.per_epoch": 64,
    "unlabeled.start_epoch": 2,
    "report": False,
}


def write_source(path, unlabeled, labeled=LABELED):
    write_table(path, Wafers.concatenate([labeled, unlabeled.with_columns(label=None)]))
    return SETTINGS | {"data.source": str(path)}


def select_wafers(settings):
    config = loading.resolve_config(settings)
    dataset = create_splits(config, DatasetLoader().load_dataset(config))
    return dataset, select_unlabeled_wafers(config, dataset)


def test_unlabeled_maps_share_no_lot_and_no_copy_with_held_out_maps(tmp_path):
    unlabeled = Wafers.concatenate([EXTRA, LABELED.with_columns(lot="copies"), EXTRA.with_columns(lot="new")])
    settings = write_source(tmp_path / "maps.parquet", unlabeled) | {"data.label_fraction": 0.5}
    dataset, selected = select_wafers(settings)
    held_out = Wafers.concatenate([dataset.get_wafers("test"), dataset.get_wafers("validation")])
    assert set(held_out.lot) & set(EXTRA.lot)
    assert not set(held_out.lot) & set(selected.lot)
    assert not set(held_out.fingerprints) & set(selected.fingerprints)
    assert {"copies", "new"} < set(selected.lot)
    assert set(selected.label) == {None}


@pytest.mark.parametrize("include_none", [False, True])
def test_clean_unlabeled_maps_are_used_only_if_none_is_a_class(tmp_path, include_none):
    settings = write_source(tmp_path / "maps.parquet", EXTRA.with_columns(lot="new", wafer=EXTRA.label))
    _, selected = select_wafers(settings | {"data.include_none": include_none})
    assert np.sum(selected.wafer == "none") == 8 * include_none
    assert np.sum(selected.wafer != "none") >= 60


def test_hidden_labels_do_not_affect_the_model(tmp_path):
    settings = write_source(tmp_path / "maps.parquet", EXTRA[:0]) | {"data.label_fraction": 0.3}
    config = loading.resolve_config(settings)
    wafer_jax.run(config, tmp_path / "original")
    dataset = create_splits(config, DatasetLoader().load_dataset(config))
    labels = np.where(dataset.split_names == "unlabeled", "Loc", dataset.source.wafers.label)
    write_source(tmp_path / "maps.parquet", EXTRA[:0], dataset.source.wafers.with_columns(label=labels))
    (tmp_path / "changed").mkdir()
    for name in ("config.json", "split.csv"):
        shutil.copy(tmp_path / "original" / name, tmp_path / "changed")
    wafer_jax.run(config, tmp_path / "changed")
    assert read_result_bytes(tmp_path / "changed")[2] == read_result_bytes(tmp_path / "original")[2]


def test_self_training_resumes_bit_identically_and_rejects_other_unlabeled_maps(tmp_path):
    unlabeled = EXTRA.with_columns(lot="new")
    settings = write_source(tmp_path / "maps.parquet", unlabeled) | {"augment.mixtures": 20}
    metrics = wafer_jax.run(settings, tmp_path / "whole")
    assert "none" not in metrics["classes"]
    assert len({record["maps"] for record in read_history(tmp_path / "whole")}) == 1
    model = wafer_jax.Classifier.load(tmp_path / "whole").model
    assert model.find_training_maps(unlabeled[EXTRA.label == "Center"].maps).all()

    wafer_jax.run(settings | {"train.epochs": 2}, tmp_path / "stopped")
    shutil.copy(tmp_path / "whole/config.json", tmp_path / "stopped")
    (tmp_path / "stopped/metrics.json").unlink()
    wafer_jax.run(settings, tmp_path / "stopped")
    assert read_result_bytes(tmp_path / "stopped") == read_result_bytes(tmp_path / "whole")

    write_source(tmp_path / "maps.parquet", unlabeled[1:])
    with pytest.raises(wafer_jax.InputError, match="other data"):
        wafer_jax.run(settings, tmp_path / "whole")


def test_source_without_unlabeled_maps_is_one_line(run_cli_expecting_error, tmp_path):
    flags = format_flags(write_source(tmp_path / "maps.parquet", EXTRA[:0]))
    assert "has no unlabeled map" in run_cli_expecting_error(*flags, f"--workdir={tmp_path / 'run'}")
