import os
from pathlib import Path

import numpy as np
import pytest

import wafer_jax
from tests.signatures.lots.helpers import (
    CLUSTER,
    RADIUS,
    SIDE,
    analyze_clean_wafers,
    create_signatures,
    get_slots,
    list_patterns,
    simulate_lot,
)
from wafer_jax.signatures.lots.analysis import analyze_lots
from wafer_jax.signatures.lots.outliers import find_yield_outliers
from wafer_jax.wafers import FAIL, Bin, Wafers

SLOTS = get_slots()
REPEATERS = np.zeros((SIDE, SIDE), bool)
REPEATERS[[8, 20, 20], [9, 14, 15]] = True
SITES = np.broadcast_to(np.arange(SIDE, dtype=np.int16) % 4, (SIDE, SIDE))


def analyze_lot(wafers):
    (result,) = analyze_clean_wafers(wafers).lots
    return result


def read_fab_file(name):
    if not os.environ.get("WAFER_JAX_FAB_FILES"):
        pytest.skip("WAFER_JAX_FAB_FILES does not name the public wafer-sort files")
    return wafer_jax.read(Path(os.environ["WAFER_JAX_FAB_FILES"], name))


def add_bins(wafers, bin_maps):
    """Odd wafers list their bins in another order, as separate files do."""
    table = (Bin("1", None, True), Bin("2", "open", False), Bin("7", "leakage", False))
    bins = [np.where(dies == FAIL, indices, 0) for dies, indices in zip(wafers.maps, bin_maps, strict=True)]
    return wafers.with_columns(
        bins=[(2 - indices if row % 2 else indices).astype(np.int16) for row, indices in enumerate(bins)],
        bin_table=[table[:: -1 if row % 2 else 1] for row in range(len(wafers))],
    )


def test_analyze_lots_rarely_reports_random_loss():
    rng, alarm_count = np.random.default_rng(0), 0
    for seed in range(100):
        wafer_count = int(rng.choice([2, 3, 6, 12, 25]))
        rates = rng.uniform(0.01, 0.15) * rng.lognormal(0, 0.2, (wafer_count, 1, 1))
        analysis = analyze_clean_wafers(simulate_lot(rates, wafer_count, seed, sites=[SITES] * wafer_count))
        alarm_count += bool(analysis.lots[0].signatures or analysis.yield_outliers.any())
    assert alarm_count <= 3


def test_analyze_lots_accepts_no_wafers_and_uniform_lots():
    assert analyze_clean_wafers(Wafers.of([])).lots == ()
    for rate in (0, 1):
        result = analyze_lot(simulate_lot(rate, 8, sites=[SITES] * 8))
        assert (result.signatures, result.lot_yield, result.random_loss) == ((), 1 - rate, rate)


@pytest.mark.parametrize("wafer_count", [4, 25])
def test_repeater_has_exactly_the_repeating_dies(wafer_count):
    result = analyze_lot(simulate_lot(np.where(REPEATERS, 1, 0.01), wafer_count))
    (signature,) = result.signatures
    assert signature.pattern == "Repeater"
    np.testing.assert_array_equal(signature.mask, REPEATERS)
    assert signature.yield_loss == pytest.approx(3 * wafer_count / result.tested_count, rel=0.02)
    assert f"3 dies fail on all {wafer_count} wafers" in signature.description


def test_repeater_excludes_the_core_of_a_pattern_on_every_wafer():
    wafers = simulate_lot(np.where(RADIUS < 0.3, 0.95, 0.02))
    (result,) = analyze_lots(wafers, create_signatures(wafers, "Center", RADIUS < 0.3, range(25))).lots
    assert (list_patterns(result), list(result.pattern_losses)) == ([], ["Center"])


def test_stack_shows_a_pattern_that_is_faint_on_each_wafer():
    result = analyze_lot(simulate_lot(0.05 + 0.08 * (RADIUS < 0.35)))
    assert list_patterns(result) == ["Center"]
    assert result.signature_loss == pytest.approx(0.08 * 0.35**2, rel=0.35)


def test_stack_ignores_a_pattern_on_one_wafer():
    assert analyze_lot(simulate_lot(0.01 + CLUSTER * (SLOTS == 7))).signatures == ()


def test_stack_shows_a_faint_pattern_in_one_bin():
    hidden = np.random.default_rng(1).random((25, SIDE, SIDE)) < 0.001 + 0.03 * (RADIUS < 0.35)
    result = analyze_lot(add_bins(simulate_lot(0.25 + hidden), 1 + hidden))
    assert [(signature.pattern, signature.bin) for signature in result.signatures] == [("Center", "7")]


@pytest.mark.parametrize(
    ("rates", "expected_text"),
    [
        (0.02 + 0.2 * CLUSTER * (SLOTS % 2 == 0), "on the even slots"),
        (0.02 + 0.05 * (SLOTS % 2), "on the odd slots"),
        (0.02 + 0.05 * (SLOTS % 3 == 2), "on every third slot from slot 2"),
        (0.02 + 0.1 * (SLOTS <= 3), "on the first 3 wafers"),
        (0.02 + 0.003 * SLOTS, "rising from the first slot"),
    ],
)
def test_slot_names_the_order(rates, expected_text):
    shuffled = simulate_lot(rates)[np.random.default_rng(0).permutation(25)]
    (signature,) = analyze_lot(shuffled).signatures
    assert signature.pattern == "Slot"
    assert expected_text in signature.description


@pytest.mark.parametrize(
    ("rows", "expected"), [(range(1, 25, 2), ["Slot"]), (range(2), ["Slot"]), ([2, 7, 8, 19], [])]
)
def test_slot_takes_over_the_loss_of_wafer_signatures_that_follow_it(rows, expected):
    wafers = simulate_lot(0.02 + 0.9 * CLUSTER * np.isin(SLOTS - 1, rows))
    (result,) = analyze_lots(wafers, create_signatures(wafers, "Loc", CLUSTER, rows)).lots
    assert list_patterns(result) == expected
    assert [signature.rows for signature in result.signatures] == [tuple(rows)] * len(expected)
    assert result.random_loss == pytest.approx(0.02, abs=0.002)


def test_failing_site_is_named():
    result = analyze_lot(simulate_lot(0.03 + 0.04 * (SITES == 2), sites=[SITES] * 25))
    (signature,) = result.signatures
    assert (signature.pattern, signature.description[:17]) == ("Stripes", "test site 2 fails")
    assert signature.yield_loss == pytest.approx(0.01, rel=0.2)


def test_losses_count_no_die_twice():
    rates = np.where(
        REPEATERS, 1, 0.03 + 0.05 * (SITES == 2) + 0.9 * (RADIUS < 0.3) * np.isin(SLOTS, [4, 9, 17])
    )
    wafers = simulate_lot(rates, sites=[SITES] * 25)
    (result,) = analyze_lots(wafers, create_signatures(wafers, "Center", RADIUS < 0.3, [3, 8, 16])).lots
    assert set(result.pattern_losses) == {"Repeater", "Stripes", "Center"}
    assert result.failed_count == np.sum(np.array(wafers.maps) == FAIL)
    assert result.random_loss == pytest.approx(0.03, abs=0.002)


def test_bin_pareto_matches_bins_by_code():
    wafers = simulate_lot(0.1, 4)
    bin_maps = 1 + (np.random.default_rng(1).random((4, SIDE, SIDE)) < 0.7)
    counts = np.bincount(bin_maps[np.array(wafers.maps) == FAIL])
    expected = (("7", "leakage", counts[2]), ("2", "open", counts[1]))
    assert analyze_lot(add_bins(wafers, bin_maps)).bin_pareto == expected


def test_retest_counts_once_and_gets_a_note():
    wafers = simulate_lot(0.05, 6)
    retest = Wafers.of([wafers.maps[2] * (wafers.maps[2] == FAIL)], lot="L1", wafer="W3")
    analysis = analyze_clean_wafers(Wafers.concatenate([wafers, retest]))
    assert analysis.lots[0].lot.wafer_count == 6
    assert analysis.lots[0].lot_yield == analyze_lot(wafers).lot_yield
    assert not analysis.yield_outliers.any()
    assert sorted(analysis.notes) == [2, 6]
    assert "--merge_retests" in analysis.notes[6]


@pytest.mark.parametrize(
    ("yields", "expected"),
    [
        ([97, 73, 96], [1]),
        ([95, 99, 73], [2]),
        ([97, 93, 95], []),
        ([97, 50], []),
        ([80, 99, 81], []),
        ([99.9] * 10 + [98.5], []),
        ([98.6, 95.5] * 11 + [73, 0, 60], [22, 23, 24]),
        (list(range(50, 95, 2)), []),
    ],
)
def test_find_yield_outliers_flags_only_wafers_far_below_the_lot(yields, expected):
    fail_counts = np.rint(20 * (100 - np.array(yields)))
    assert np.flatnonzero(find_yield_outliers(fail_counts, np.full(len(yields), 2000))).tolist() == expected


def test_real_lot_has_its_repeating_dies():
    wafers = read_fab_file("DKJR5.1_CP1.map.zip")
    (repeater,) = (
        signature for signature in analyze_lot(wafers).signatures if signature.pattern == "Repeater"
    )
    assert repeater.mask[(np.array(wafers.maps) == FAIL).all(0)].sum() == 12
    assert "12 dies fail on all 25 wafers (24%" in repeater.description


def test_real_lot_has_its_edge_signature():
    assert "Edge-Ring" in list_patterns(analyze_lot(read_fab_file("wafer.hardbin.csv")))


def test_analyze_lots_gives_signatures_the_rows_of_interleaved_lots():
    lots = [simulate_lot(0.02 + REPEATERS, 6 + seed, seed, lot=f"L{seed}") for seed in range(3)]
    wafers = Wafers.concatenate(lots)
    wafers = wafers[np.random.default_rng(0).permutation(len(wafers))]
    results = analyze_clean_wafers(wafers).lots
    assert len(results) == len(lots)
    for result in results:
        (signature,) = result.signatures
        assert sorted(signature.rows) == np.flatnonzero(wafers.lot == result.lot.lot).tolist()
