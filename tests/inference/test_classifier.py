"""The bundled model, through the library."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.helpers import create_disc
from tests.signatures.drawing import COLUMNS, ROWS, Z, draw_map
from wafer_jax import Classifier, InputError, Wafers
from wafer_jax.data import simulation
from wafer_jax.data.simulation import mixtures
from wafer_jax.data.simulation.kinds import KINDS
from wafer_jax.inference import analysis
from wafer_jax.inference.model_directory import BUNDLED_DIRECTORY
from wafer_jax.signatures.lots import analysis as lot_analysis
from wafer_jax.signatures.thresholds import Thresholds
from wafer_jax.wafers import CLASSES, DieCoordinates


@pytest.fixture(scope="module")
def model():
    return Classifier.load()


def test_bundled_model_is_small_and_has_nine_classes(model):
    assert model.classes == CLASSES
    assert sum(path.stat().st_size for path in BUNDLED_DIRECTORY.iterdir()) < 5e6


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(1, 3), st.booleans(), st.integers(0, 5))
def test_probabilities_ignore_flips_rotations_and_padding(model, seed, rotations, flip, padding):
    maps = simulation.simulate_wafers(1, seed, sides=(3, 90)).maps
    moved = [
        np.pad(np.rot90(wafer_map[::-1] if flip else wafer_map, rotations), ((padding, 0), (1, padding)))
        for wafer_map in maps
    ]
    assert np.array_equal(model.probabilities(maps), model.probabilities(moved))


@pytest.mark.parametrize("side", [60, 300, 1000])
def test_thin_scratch_is_classified_and_explained(model, side):
    wafer_map, along = create_disc(side), np.arange(side // 4, 3 * side // 4)
    wafer_map[along, side // 4 + along // 3] = 2
    assert model.predict([wafer_map, create_disc(side)]).pattern.tolist() == ["Scratch", "none"]
    (heat,) = model.attention([wafer_map], np.array([CLASSES.index("Scratch")]))
    assert heat[wafer_map == 2].mean() > 3 * heat[wafer_map == 1].mean()


def test_clean_wafers_of_any_size_raise_no_alarm(model):
    rng = np.random.default_rng(0)
    sides = rng.integers(12, 120, 300)
    maps = [create_disc(side) * (1 + (rng.random((side, side)) < rng.uniform(0, 0.08))) for side in sides]
    assert np.mean(model.predict(maps).pattern != "none") <= 0.01


def test_unfamiliar_wafers_go_to_review_with_the_reason(model):
    half = create_disc(40)
    half[:, 14:26] = 0
    maps = [create_disc(40), create_disc(9), np.ones((30, 13)), half, create_disc(40), np.zeros((5, 5))]
    table = model.predict(Wafers.of(maps, untested=[0, 0, 0, 0, 400, 0]))
    assert table.review.tolist() == [False] + [True] * 5
    reasons = ["", "too few dies", "not round", "partly tested", "partly tested", "no tested dies"]
    assert all(note.startswith(reason) for note, reason in zip(table.note, reasons, strict=True))
    assert pd.isna(table.pattern[5])


def test_predict_flags_none_with_many_fails(model):
    rates = np.array([0.1, 0.33])[:, None, None]
    wafers = Wafers.of(create_disc(60) * (1 + (np.random.default_rng(0).random((2, 60, 60)) < rates)))
    low, high = Classifier(replace(model.model, thresholds=Thresholds(99, 1.3))).analyze(wafers).rows
    assert (low["review"], high["review"]) == (False, True)
    assert high["note"] == f"no pattern, but {1 - high['yield']:.0%} of the dies fail"


def test_predict_flags_a_wafer_on_which_several_bins_all_pass(model):
    disc = create_disc(40)
    bins = [disc.astype(int) - 1, np.where(disc, np.eye(40, dtype=int), -1)]
    bin_table = [[("1", None, True), ("7", None, True)]] * 2
    table = model.predict(Wafers.of([disc, disc], lot=["A", "B"], bins=bins, bin_table=bin_table))
    assert table.review.tolist() == [False, True]


def test_predict_flags_zero_yield_and_truncated_files(model):
    table = model.predict(
        Wafers.of([2 * create_disc(40), create_disc(40)], lot=["A", "B"], truncated=[False, True])
    )
    assert table[["pattern", "review", "note"]].to_numpy().tolist() == [
        ["Near-full", True, "zero yield"],
        ["none", True, "truncated file"],
    ]


@pytest.mark.parametrize("is_tested", [(ROWS + COLUMNS) % 2 == 0, ROWS < 24])
@pytest.mark.parametrize(("area", "expected"), [(abs(Z) < 0.28, "Center"), (abs(Z) > 0.88, "Edge-Ring")])
def test_predict_does_not_stretch_partly_tested_wafer(model, is_tested, area, expected):
    wafer_map = draw_map(area) * is_tested
    row = model.predict(wafer_map[wafer_map.any(1)]).iloc[0]
    assert (row.patterns, row.review) == (expected, True)
    assert "partly tested" in row.note


def test_detect_signatures_agrees_with_predict(model):
    cluster, reticle = abs(Z - 0.5) < 0.18, (ROWS % 5 == 0) & (COLUMNS % 4 == 0)
    maps = [draw_map(cluster | reticle), draw_map(0 * Z.real, seed=1)]
    wafers = Wafers.of(
        maps, lot=["A", "B"], wafer="1", step="CP1", coordinates=[DieCoordinates(100, 0, 1, -1)] * 2
    )
    results, signatures = model.predict(wafers), model.detect_signatures(wafers)
    assert results.columns[-4:].tolist() == ["patterns", "yield_loss", "yield_outlier", "step"]
    assert results[["patterns", "step"]].to_numpy().tolist() == [["Loc+Reticle", "CP1"], ["none", "CP1"]]
    assert signatures[["lot", "pattern"]].to_numpy().tolist() == [["A", "Loc"], ["A", "Reticle"]]
    assert results.yield_loss.tolist() == pytest.approx([signatures.yield_loss.sum(), 0], abs=1e-5)
    assert signatures.die_count.tolist() == [mask.sum() for mask in signatures["mask"]]
    assert (signatures.x[0], signatures.y[0]) == pytest.approx((135.5, -23.5), abs=0.5)


def test_save_keeps_thresholds(model, tmp_path):
    Classifier(replace(model.model, thresholds=Thresholds(1.25, 1.1))).save(tmp_path / "model")
    assert Classifier.load(tmp_path / "model").model.thresholds == Thresholds(1.25, 1.1)


@settings(max_examples=5)
@given(st.integers(0, 999))
def test_adding_visible_signature_never_gives_none(model, seed):
    rng = np.random.default_rng(seed)
    before = [
        item for item in mixtures.simulate_mixtures(16, rng) if item.masks and item.wafer_map.size < 8000
    ]
    after = [mixtures.add_kind(item, rng.choice(list(KINDS)), rng).wafer_map for item in before]
    # A wafer's own pattern, repeated on the opposite side, is the case that a network alone calls `none`.
    mirrored = [
        np.where((item.wafer_map > 0) & np.any(list(item.masks.values()), 0)[::-1, ::-1], 2, item.wafer_map)
        for item in before
    ]
    patterns = model.predict([*(item.wafer_map for item in before), *after, *mirrored]).pattern
    is_none = (patterns == "none").to_numpy().reshape(3, -1)
    assert not np.any(is_none[1:] & ~is_none[0])


def test_predict_accepts_arrays_and_rejects_other_values(model):
    wafer_map = create_disc(30)
    assert [
        len(model.predict(x))
        for x in (wafer_map, wafer_map.tolist(), [wafer_map] * 2, np.stack([wafer_map] * 3), [])
    ] == [*(1, 1, 2, 3, 0)]
    with pytest.raises(InputError, match="die value 3"):
        model.predict(3 * wafer_map)


def test_worker_processes_give_the_same_tables(monkeypatch):
    wafers, classifier = simulation.simulate_wafers(12, seed=5), Classifier.load()
    expected = classifier.analyze(wafers)
    monkeypatch.setattr(analysis, "_MIN_PARALLEL_CELLS", 0)
    monkeypatch.setattr(lot_analysis, "_BATCH_CELLS", 20_000)
    actual = classifier.analyze(wafers)
    pd.testing.assert_frame_equal(actual.build_results_table(), expected.build_results_table())
    pd.testing.assert_frame_equal(actual.build_signatures_table(), expected.build_signatures_table())
