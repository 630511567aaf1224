"""The statistical tests alone, on drawn signatures whose dies are known."""

import numpy as np
import pytest

from tests.signatures.drawing import (
    COLUMNS,
    ROWS,
    Z,
    compute_iou,
    create_positions,
    detect,
    draw_map,
    draw_segment,
)
from wafer_jax.signatures.detection import batch_by_disc, detect_signatures
from wafer_jax.signatures.periodicity import locate_periodicity
from wafer_jax.signatures.search import MAX_REGION_COUNT
from wafer_jax.signatures.signature import compute_center
from wafer_jax.signatures.stacks import detect_stack_signatures
from wafer_jax.wafers import FAIL, Bin, DieCoordinates, Wafers

AREAS = {
    "Center": abs(Z) < 0.25,
    "Donut": abs(abs(Z) - 0.5) < 0.1,
    "Edge-Loc": abs(Z - 1j) < 0.35,
    "Edge-Ring": abs(Z) > 0.88,
    "Loc": abs(Z - 0.4 + 0.35j) < 0.16,
    "Scratch": draw_segment(-0.7 + 0.1j, -0.1 - 0.75j),
    "Reticle": (ROWS % 5 == 1) & (COLUMNS % 4 == 3),
    "Stripes": ROWS % 8 == 2,
}


@pytest.mark.parametrize("pattern", AREAS)
def test_detect_signatures_names_outlines_and_costs_each_pattern(pattern):
    wafer_map, background = draw_map(0.9 * AREAS[pattern]), draw_map(0 * Z.real)
    (signature,) = detect(wafer_map).signatures
    assert signature.pattern == pattern
    assert compute_iou(signature.mask, AREAS[pattern] & (wafer_map == FAIL)) > 0.85
    assert signature.yield_loss == pytest.approx(
        np.sum(wafer_map != background) / np.sum(wafer_map > 0), rel=0.12
    )
    assert signature.confidence > 0.95


def test_detect_signatures_separates_patterns_of_one_wafer():
    names = {"Center", "Edge-Ring", "Scratch", "Reticle"}
    wafer_map = draw_map(np.any([AREAS[name] for name in names], axis=0))
    result = detect(wafer_map)
    assert sorted(signature.pattern for signature in result.signatures) == sorted(names)
    assert result.pattern == "Edge-Ring"


@pytest.mark.parametrize("count", [2, 3, 6])
def test_detect_signatures_reports_each_cluster(count):
    centers = 0.55 * np.exp(2j * np.pi * np.arange(count) / count)
    signatures = detect(draw_map(np.any([abs(Z - center) < 0.11 for center in centers], axis=0))).signatures
    assert [signature.pattern for signature in signatures] == ["Loc"] * count
    actual = [Z[signature.mask].mean() for signature in signatures]
    assert all(min(abs(center - found) for found in actual) < 0.03 for center in centers)


def test_detect_signatures_splits_touching_clusters():
    area = (abs(Z - 0.4 - 0.18j) < 0.18) | (abs(Z - 0.4 + 0.18j) < 0.18)
    assert len(detect(draw_map(area, 0.01)).signatures) == 2


def test_detect_signatures_separates_collinear_scratches():
    area = np.any([draw_segment(0.3 * unit, 0.95 * unit) for unit in 1j ** (0.2 + np.arange(4))], axis=0)
    assert [signature.pattern for signature in detect(draw_map(area, 0.01)).signatures] == ["Scratch"] * 4


def test_detect_signatures_joins_dashes_of_a_curved_scratch():
    area = (abs(abs(Z - 1.5j) - 1.2) < 0.026) & (COLUMNS % 5 < 3) & (abs(Z) < 0.9)
    (signature,) = detect(draw_map(area, 0.02)).signatures
    assert signature.pattern == "Scratch"
    assert compute_iou(signature.mask, area) > 0.75


def test_detect_signatures_gives_reticle_position_in_file_coordinates():
    coordinates = DieCoordinates(x=-10, y=30, y_step=-1)
    (signature,) = detect(draw_map(AREAS["Reticle"]), coordinates=coordinates).signatures
    assert signature.description.startswith("pitch 4 x 5 dies, at (x mod 4, y mod 5) = (1, 4);")
    rows, columns = np.nonzero(signature.mask)
    assert compute_center(signature.mask, coordinates) == pytest.approx(
        (columns.mean() - 10, 30 - rows.mean())
    )


def test_locate_periodicity_returns_single_line_as_line():
    area = (COLUMNS == 20) & (ROWS > 30) & (ROWS < 42)
    ((_, counts),) = batch_by_disc(Wafers.of([draw_map(area, 0.01)]))
    region = locate_periodicity(counts, np.array([[1, 12]]))
    assert (region.test, region.pitch) == ("line", None)
    assert np.array_equal(region.area, area)


def test_detect_signatures_finds_long_pitch():
    rows, columns = np.indices((200, 200))
    (signature,) = detect(draw_map((rows % 23 == 5) & (columns % 17 == 2), 0.02)).signatures
    assert signature.description.startswith("pitch 17 x 23 dies, at (x mod 17, y mod 23) = (2, 5);")


@pytest.mark.parametrize(
    ("area", "expected"),
    [
        (ROWS % 8 == 2, "rows with a period of 8, at y mod 8 = 2"),
        (COLUMNS % 4 == 1, "columns with a period of 4, at x mod 4 = 1"),
    ],
)
def test_detect_signatures_gives_stripe_direction_and_period(area, expected):
    assert detect(draw_map(0.6 * area)).signatures[0].description.startswith(expected)


@pytest.mark.parametrize("sites", [ROWS % 4, np.random.default_rng(0).integers(0, 8, Z.shape)])
def test_detect_signatures_names_failing_site(sites):
    (signature,) = detect(draw_map(0.5 * (sites == 3)), sites=sites.astype(np.int16)).signatures
    assert (signature.pattern, signature.description.split(";")[0]) == ("Stripes", "test site 3")


@pytest.mark.parametrize(
    ("probability", "allowed"),
    [
        (0.4 * ((ROWS + COLUMNS) % 2), {"Reticle"}),
        (0.4 * ((ROWS // 3 + COLUMNS // 4) % 2), {"Reticle"}),
        (0.12 * (Z.imag + 1), {"Unknown", "Edge-Loc"}),
        (0.35 * (Z.real > 0), {"Unknown", "Edge-Loc"}),
        (np.kron(np.random.default_rng(0).random((48, 24)) < 0.1, [[1, 1]]), {"Unknown"}),
        (np.full(Z.shape, 0.5), {"Random"}),
        (np.full(Z.shape, 1), {"Near-full"}),
    ],
)
def test_detect_signatures_reports_other_non_random_maps(probability, allowed):
    assert detect(draw_map(probability)).pattern in allowed


@pytest.mark.parametrize("shape", [(12, 12), (24, 70), (300, 300), (1128, 1128)])
def test_detect_signatures_handles_every_size(shape):
    z = create_positions(*shape)
    area = abs(z - 0.45) < 0.3
    rate = 1 if z.size < 10_000 else 0.15
    (signature,) = detect(draw_map(rate * area, 0.02)).signatures
    assert signature.pattern == "Loc"
    assert signature.yield_loss == pytest.approx(0.98 * rate * area.sum() / np.sum(abs(z) <= 1), rel=0.15)


def test_detect_signatures_ignores_few_adjacent_fails_on_large_wafer():
    assert detect(draw_map(abs(create_positions(400) - 0.3) < 0.008, 0.01)).pattern == "none"


@pytest.mark.parametrize(
    "is_tested", [(ROWS + COLUMNS) % 2 == 0, ROWS % 3 == 0, (ROWS % 4 < 2) & (COLUMNS % 3 < 2), ROWS < 26]
)
def test_detect_signatures_keeps_position_on_partly_tested_wafer(is_tested):
    wafer_map = draw_map(abs(Z) < 0.3) * is_tested
    assert detect(wafer_map[: np.flatnonzero(wafer_map.any(1))[-1] + 1]).patterns == ("Center",)


def test_detect_signatures_uses_untested_dies_for_the_outline():
    wafer_map, is_tested = draw_map(abs(Z) < 0.3), (Z.real > -0.2) & (Z.imag > -0.2)
    assert detect(wafer_map * is_tested, untested_mask=(wafer_map > 0) & ~is_tested).patterns == ("Center",)


def _draw_bins(probabilities, seed=0):
    """Return a map and its columns. Bin i + 2 fails with `probabilities[i]`; later bins take precedence."""
    rng = np.random.default_rng(seed)
    bins = np.zeros(Z.shape, np.int16)
    for index, probability in enumerate(probabilities, 1):
        bins[rng.random(Z.shape) < probability] = index
    bins[abs(Z) > 1] = -1
    table = tuple(Bin(str(index + 1), None, index == 0) for index in range(len(probabilities) + 1))
    return np.minimum(bins + 1, 2).astype(np.uint8), {"bins": bins, "bin_table": table}


def test_detect_signatures_finds_pattern_hidden_by_other_bins():
    wafer_map, columns = _draw_bins([0.07, 0.07, 0.07, 0.003 + 0.25 * AREAS["Center"]])
    assert detect(wafer_map).pattern == "none"
    (signature,) = detect(wafer_map, **columns).signatures
    assert (signature.pattern, signature.bin) == ("Center", "5")
    assert np.all(columns["bins"][signature.mask] == 4)


def test_detect_signatures_counts_cluster_of_several_bins_once():
    wafer_map, columns = _draw_bins([0.01 + share * AREAS["Center"] for share in (1, 1 / 2, 1 / 3)])
    (signature,) = detect(wafer_map, **columns).signatures
    assert signature.bin is None
    assert signature.yield_loss == pytest.approx(0.97 * 0.25**2, rel=0.1)


def test_detect_signatures_rarely_flags_independent_fails():
    rng = np.random.default_rng(1)
    maps = [
        draw_map(np.zeros((side, side)), 0.25 * rng.random() ** 2, seed)
        for side in (12, 25, 50)
        for seed in range(300)
    ]
    drawn = [_draw_bins(rng.uniform(0, 0.04, 8), seed) for seed in range(100)]
    binned = Wafers.of(
        [item[0] for item in drawn], **{name: [item[1][name] for item in drawn] for name in drawn[0][1]}
    )
    results = detect_signatures(Wafers.concatenate([Wafers.of(maps), binned]))
    assert sum(result.pattern != "none" for result in results) <= 2
    assert np.median([result.confidence for result in results]) > 0.95


def test_detect_signatures_reports_remainder_beyond_region_limit():
    rng, z = np.random.default_rng(0), create_positions(100)
    centers = rng.uniform(-0.65, 0.65, (90, 2)) @ [1, 1j]
    wafer_map = draw_map(np.any([abs(z - center) < 0.04 for center in centers], axis=0), 0)
    result = detect(wafer_map)
    assert len(result.signatures) <= MAX_REGION_COUNT + 1
    assert result.yield_loss == pytest.approx(np.mean(wafer_map[wafer_map > 0] == FAIL), rel=0.1)


def test_detect_signatures_does_not_depend_on_batch():
    maps = [draw_map(0.8 * area, 0.05, seed) for seed, area in enumerate(AREAS.values())]
    for wafer_map, result in zip(maps, detect_signatures(Wafers.of(maps)), strict=True):
        alone = detect(wafer_map)
        assert (alone.patterns, alone.yield_loss) == (result.patterns, pytest.approx(result.yield_loss))


@pytest.mark.parametrize("seed", range(4))
def test_detect_signatures_keeps_invariants_on_arbitrary_maps(seed):
    rng = np.random.default_rng(seed)
    maps = []
    for _ in range(60):
        block = rng.integers(1, 6, 2)
        values = rng.choice(3, rng.choice([1, 2, 3, 7, 14], 2), p=rng.dirichlet([0.5, 1, 1]))
        maps.append(np.kron(values, np.ones(block, int)))
    for wafer_map, result in zip(maps, detect_signatures(Wafers.of(maps)), strict=True):
        owners = sum(
            (signature.mask.astype(int) for signature in result.signatures), np.zeros_like(wafer_map)
        )
        assert np.all(owners <= (wafer_map == FAIL))
        assert 0 <= result.confidence <= 1
        for signature in result.signatures:
            assert 0 <= signature.yield_loss * np.sum(wafer_map > 0) <= signature.die_count + 1e-3


def test_detect_stack_signatures_finds_edge_loss_that_single_wafers_hide():
    maps = np.array([draw_map(0.15 * (abs(Z) > 0.93), 0.1, seed) for seed in range(25)])
    assert detect(maps[0]).pattern == "none"
    (signature,) = detect_stack_signatures((maps == FAIL).sum(0), (maps > 0).sum(0))
    assert signature.pattern == "Edge-Ring"
    assert signature.yield_loss == pytest.approx(0.15 * 0.9 * (1 - 0.93**2), rel=0.2)


def test_detect_stack_signatures_ignores_independent_fails():
    maps = np.array([draw_map(0 * Z.real, 0.1, seed) for seed in range(25)])
    assert detect_stack_signatures((maps == FAIL).sum(0), (maps > 0).sum(0)) == []


def test_select_keeps_the_rates_of_the_selected_maps():
    ((_, counts),) = batch_by_disc(Wafers.of([draw_map(AREAS[name]) for name in ("Loc", "Donut", "Center")]))
    indices = np.array([2, 1])
    expected = counts.select(indices)  # The batch has computed no rate yet.
    assert len(set(counts.background_rate)) == len(counts)
    actual = counts.select(indices)
    np.testing.assert_array_equal(actual.rate, expected.rate)
    np.testing.assert_array_equal(actual.background_rate, expected.background_rate)
