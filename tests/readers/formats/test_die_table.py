import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.readers.helpers import (
    FUZZ_SETTINGS,
    MUTATIONS,
    A,
    B,
    apply_mutations,
    assert_maps_equal,
    assert_rejected,
    assert_scan_is_valid,
    create_round_map,
    format_die_table,
    get_bin_codes,
    read_content,
    replace_cells,
    scan_content,
    writers,
)
from wafer_jax.wafers import Bin, DieCoordinates

CLEAN = writers.format_die_csv("Lé", {"01": A, "02": B})
FAILS = np.where(A == 2, A, 0)
ALL_PASS = np.minimum(A, 1)
PASS_COUNT, FAIL_COUNT = int((A == 1).sum()), int((A == 2).sum())
XY_BIN = format_die_table("x,y,bin", 1, 2)


def format_rows(row, wafer_map=A, passing=1, failing=2):
    return format_die_table("", passing, failing, wafer_map, row)


SAVED_FORMS = {
    "clean": CLEAN,
    **{repr(separator): CLEAN.replace(",", separator) for separator in (";", "\t", "|", "   ", ", ", " , ")},
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")},
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "title": 'Sort of 8" wafers\n"unclosed\n' + "key,value\n" * 60 + CLEAN,
    "title that names columns": "Plot of X against Y by Bin\n" + CLEAN,
    "capitals": CLEAN.replace("lot,wafer,x,y,hard_bin", "LOT_ID,Wafer No.,X_COORD,Die Y,HBin"),
    "other languages": CLEAN.replace("lot,wafer", "Charge,ウェーハ"),
    "aligned words": CLEAN.replace("lot,wafer,x,y,hard_bin", "Lot ID,Wafer No,Die X,Die Y,Hard Bin").replace(
        ",", "  "
    ),
    "units": CLEAN.replace("bin\n", "bin\nUnit,,,,\n"),
    "total": CLEAN + "Total,,3000,2000,999\n",
    "statistics": CLEAN + "Min,,0,0,1\nAverage,,8,7,1.6\nMax,,16,14,5\n",
    "subtotals": CLEAN.replace("Lé,02", "Lé,01 Total,9,9,9\nLé,02", 1) + "Lé,02 Total,9,9,9\n",
    "footer": CLEAN + "End of report",
    "no last line ending": CLEAN.rstrip(),
    "concatenated": writers.format_die_csv("Lé", {"01": A}) + writers.format_die_csv("Lé", {"02": B}),
    "floats": CLEAN.replace(",1\n", ",1.0\n"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "excel text": CLEAN.replace(",01,", ',="01",'),
    "multi-line comment": CLEAN.replace("bin\n", "bin,note\n").replace(
        ",5\n", ',5,"probe mark,\nsee log"\n', 1
    ),
    "unquoted comment": CLEAN.replace("bin\n", "bin,note\n").replace(",5\n", ",5,probe mark, see log\n", 1),
    "row names": "".join(
        f"{index},{line}" if index else line for index, line in enumerate(CLEAN.splitlines(True))
    ),
    "row numbers": "".join(f"{index or 'X'},{line}" for index, line in enumerate(CLEAN.splitlines(True))),
    "quoted lines": "".join(f'"{line}"\n' for line in CLEAN.splitlines()),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "two spellings": CLEAN.replace("Lé,02,8,", "lé,2,8,"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_die_table_gives_same_wafers_in_each_saved_form(tmp_path, form):
    wafers = read_content(tmp_path, SAVED_FORMS[form])
    assert_maps_equal(wafers, A, B)
    assert (list(wafers.lot), list(wafers.wafer)) == (["Lé", "Lé"], ["01", "02"])
    assert wafers.note[0] == "assumed that bin 1 passes"


@pytest.mark.parametrize(
    ("header", "passing", "failing"),
    [
        ("result", "PASS", "FAIL"),
        ("P/F", "p", "f"),
        ("bin", "GO", "NG"),
        ("status", "good", "bad"),
        ("PASSFG", "True", "False"),
        ("pass", "1", "0"),
        ("pass", "1", ""),
        ("fail", "0", "1"),
        ("fail", "", "x"),
        ("result", "", "FAIL"),
        ("result", "PASS", "ABORT"),
        ("defect", "none", "particle"),
        ("defect", "0", "3"),
        ("is_defect", "no", "yes"),
        ("Urteil", "GO", "NG"),
        ("bin,Urteil", "0,OK", "1,NG"),
        ("bin,pass_fail", "7,P", "1,F"),
        ("bin,pass_fail", "7,P", "1,ERROR"),
        ("bin,result", "1,0.5", "2,0.7"),
        ("bin,result", "1,", "2,FAIL"),
        ("bin,status", "1,OK", "2,OK"),
        ("bin,leakage", "1,P", "2,P"),
        ("bin,bin name", "2,Pass", "1,Open"),
        ("bin", "BIN1", "BIN5"),
        ("bin", "0x01", "0x0B"),
        ("Defects", "0", "2"),
        ("结果", "合格", "不合格"),
        ("soft_bin,hard_bin", "100,1", "1,2"),
    ],
)
def test_die_table_resolves_result_columns(tmp_path, header, passing, failing):
    assert_maps_equal(read_content(tmp_path, format_die_table(f"x,y,{header}", passing, failing)), A)


TOTALS = f"Total: {PASS_COUNT + FAIL_COUNT}\nPass: {PASS_COUNT}   87.0%\nFail: {FAIL_COUNT}   13.0%\n"
# The header lines, a row, and the results of a passing and a failing die.
EXPORTS = {
    "limit rows": (
        "Lot,L1\nParameter,SBIN,HBIN,DIE_X,DIE_Y,SITE,TIME,Vth\nUnit,,,,,,sec.,V\nUSL,,,,,,,1.2",
        "PID-{x}{y},{result},{x},{y},1,0.12,0.7",
        ("1,1", "20,5"),
    ),
    "summary above": (
        f"{TOTALS}\nSITE_NUM,PASSFG,SOFT_BIN,T_TIME,X_COORD,Y_COORD,VF\nLimitL,,,,,,0\n",
        "1,{result},120,{x},{y},0.5",
        ("True,1", "False,5"),
    ),
    "prr fields": ("PART_FLG,HARD_BIN,SOFT_BIN,X_COORD,Y_COORD", "{result},{x},{y}", ("0,1,1", "8,5,50")),
    "addresses": ("Serial#,Site#,Bin#,SBin#,XAdr,YAdr", "1,0,{result},{x},{y}", ("1,1", "3,30")),
    "led prober": ("TEST,BIN,PosX,PosY,VF1", "1,{result},{x},{y},3.1", (1, 7)),
    "pandas index": (",x,y,bin", "{x}{y},{x},{y},{result}", (1, 2)),
    "markdown": ("| x | y | bin |\n|---|---|---|", "| {x} | {y} | {result} |", (1, 2)),
    "numpy savetxt": ("# x y bin", "{x}.0e+00 {y}.0e+00 {result}", (1, 2)),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_die_table_reads_export_layouts(tmp_path, name):
    header, row, results = EXPORTS[name]
    assert_maps_equal(read_content(tmp_path, format_die_table(header, *results, row=row)), A)


def test_die_table_applies_columns_and_pass_bins(tmp_path):
    unusual = format_die_table("across,down,grade", 7, 1)
    assert_rejected(tmp_path, unusual, "--columns=x=")
    columns = {"x": "Across", "y": "down", "bin": "grade"}
    for pass_bins in ("07,9", "5-8", "9;7"):
        assert_maps_equal(read_content(tmp_path, unusual, columns=columns, pass_bins=pass_bins), A)
    assert "bin 7 is more frequent" in read_content(tmp_path, unusual, columns=columns).note[0]
    assert_rejected(tmp_path, CLEAN, "no column 'slice'", columns={"wafer": "slice"})
    assert_maps_equal(
        read_content(tmp_path, format_die_table("x,y,result", "PASS", "FAIL"), pass_bins="1"), A
    )
    assert_maps_equal(read_content(tmp_path, format_die_table("x,y,result", "PASS", ""), pass_bins="PASS"), A)


@pytest.mark.parametrize(
    "preamble", ["Good bins: 2-3,7", "Good bins,2,7", "Bin,Name,P/F\n7,Good,P\n1,Open,F"]
)
def test_die_table_reads_pass_bins_from_preamble(tmp_path, preamble):
    assert_maps_equal(read_content(tmp_path, f"{preamble}\n" + format_die_table("x,y,bin", 7, 1)), A)


def format_pair(header, first_row, second_row):
    return f"{header}\n{format_rows(first_row)}{format_rows(second_row, B)}"


REJECTED = {
    "--pass_bins=0": format_die_table("x,y,bin", 0, 1),
    "--pass_bins=100": format_die_table("x,y,bin", 100, 4),
    "map: it has x and y columns but no bin.*such as 'value'": format_die_table("x,y,value", 1, 2),
    "measurements": format_die_table("x,y,result", 0.5, 0.7),
    "two columns": format_die_table("x,y,bin,bin", "1,1", "2,1"),
    "limit is 2,000 a side": "x,y,bin\n0,0,1\n1000000000,0,1\n",
    "line 209 has x=900, y=900": XY_BIN + "900,900,1\n",
    "not on a grid": "x,y,bin\n0,0,1\n0.37,0,1\n",
    "line 3": "x,y,bin\n0,0,1\nseven,0,1\n",
    "no rows": "x,y,bin\n",
    "--columns=wafer=piece": CLEAN.replace("wafer", "piece"),
    "--columns=lot=run": format_pair("run,wafer,x,y,bin", "a,1,{x},{y},{result}", "b,1,{x},{y},{result}"),
    "--columns=step=subdie": format_pair(
        "subdie,wafer,x,y,bin", "1,1,{x},{y},{result}", "2,1,{x},{y},{result}"
    ),
    "two spellings": format_pair("wafer,x,y,bin", "1,{x},{y},{result}", "01,{x},{y},{result}"),
    "no column names the wafer": format_pair("x,y,bin", "{x},{y},{result}", "{x},{y},{result}"),
    "states 503 tested dies": "Pass: 500\nFail: 3\n" + XY_BIN,
    "states 50 good": XY_BIN + "Good dies: 50\n",
    "line 2 has 5 cells": format_die_table("x,y,vth,bin", "0,7,1", "0,9,2"),
    "line 2 has 4 cells but the header has 5 words": format_die_table(
        "x,y,probe card,bin", "7,1", "7,2"
    ).replace(",", " "),
    "line 2 has an unclosed quote": XY_BIN.replace(",1\n", ',1,"see\n', 1),
    "line 209 has #REF!": XY_BIN + "8,7,#REF!\n",
    "line 209 has 1.4": XY_BIN + "8,7,1.4\n",
    "line 416 has no wafer id": CLEAN + "Moyenne,,8,7,1\n",
    "has only line 416": CLEAN + "Moyenne,2,8,7,1\n",
    "'status' and 'bin' disagree": format_die_table("x,y,bin,status", "1,OK", "2,OK") + "0,0,2,NG\n",
    "passes bin 3": format_die_table("x,y,bin,leakage", "1,P", "2,F") + "0,0,3,P\n",
    "several pass/fail columns": format_die_table("x,y,open,short", "GO,GO", "NG,GO"),
    "passes and empty cells": format_die_table("x,y,result", "PASS", ""),
    "order is ambiguous": format_die_table("x,y,bin,date", "1,3/4/2026", "2,3/4/2026")
    + format_rows("{x},{y},1,4/3/2026", FAILS),
    "numbers the rows": "x,y,bin\n" + "".join(f"{index % 9},{index},1\n" for index in range(99)),
    "grid cells for a file of": "wafer,x,y,bin\n"
    + "".join(f"{index},0,0,1\n{index},1999,1999,1\n" for index in range(99)),
}


@pytest.mark.parametrize("cause", REJECTED)
def test_die_table_is_rejected_with_its_cause(tmp_path, cause):
    assert_rejected(tmp_path, REJECTED[cause], cause)


def test_die_table_drops_unlabeled_row_of_sums(tmp_path):
    y, x = np.nonzero(A)
    assert_maps_equal(read_content(tmp_path, f"{XY_BIN}{x.sum()},{y.sum()},{A.sum()}\n"), A)


def test_die_table_skips_bin_summary_below_the_dies(tmp_path):
    assert_maps_equal(read_content(tmp_path, f"{XY_BIN}\nBin,Count,Percent\n1,12,86\n2,2,14\n"), A)


def test_die_table_reads_one_row_per_measurement(tmp_path):
    row = "1,{x},{y},{result},vth\n1,{x},{y},{result},idd"
    assert_maps_equal(read_content(tmp_path, format_die_table("wafer,x,y,bin,test", 1, 2, row=row)), A)


def test_die_table_keeps_lot_named_like_a_statistic(tmp_path):
    assert_maps_equal(read_content(tmp_path, CLEAN.replace("Lé", "MAX")), A, B)


def test_die_table_uses_last_test_and_marks_untested_dies(tmp_path):
    holed = replace_cells(A, (7, 8, 0))
    text = format_die_table("x,y,bin", 1, 2, holed) + "8,7,\n8,6,1\n8,6,2\n8,5,2\n8,5,1\n"
    wafers = read_content(tmp_path, text)
    assert_maps_equal(wafers, replace_cells(holed, (6, 8, 2), (5, 8, 1)))
    assert (wafers.untested[0], wafers.wafer[0]) == (1, "map")
    assert np.argwhere(wafers.untested_mask[0]).tolist() == [[7, 8]]


@pytest.mark.parametrize(
    ("header", "early", "late"),
    [
        ("retest", 0, 1),
        ("retest", "N", "Y"),
        ("insertion", "WS9", "WS10"),
        ("timestamp", "2020-01-09 08:00", "2020-01-10 07:00"),
        ("timestamp", "2020/1/9 8:00:00", "2020/1/10 7:00:00"),
        ("timestamp", "1/9/2020 11:00 AM", "1/9/2020 1:00 PM"),
        ("timestamp", "31.01.2020 08:00", "01.02.2020 07:00"),
        ("timestamp", "31-Dec-19 08:00", "01-Jan-20 07:00"),
        ("date,time", "2020-01-09,9:00", "2020-01-09,10:00"),
    ],
)
def test_die_table_orders_retests_listed_newest_first(tmp_path, header, early, late):
    retests = format_rows(f"{{x}},{{y}},1,{late}", FAILS)
    text = f"x,y,bin,{header}\n{retests}" + format_rows(f"{{x}},{{y}},{{result}},{early}")
    assert_maps_equal(read_content(tmp_path, text), ALL_PASS)


def test_die_table_separates_test_steps(tmp_path):
    wafers = read_content(
        tmp_path, format_pair("x,y,bin,step", "{x},{y},{result},CP1", "{x},{y},{result},CP2")
    )
    assert_maps_equal(wafers, A, B)
    assert list(wafers.step) == ["CP1", "CP2"]


def test_die_table_rejects_unordered_retests_that_only_turn_passes_into_fails(tmp_path):
    text = "x,y,bin\n" + format_rows("{x},{y},1", FAILS) + format_rows("{x},{y},{result}")
    assert_rejected(tmp_path, text, "newest first")
    assert_maps_equal(read_content(tmp_path, text, merge_retests=True), A)


def test_die_table_with_fewer_rows_than_its_stated_dies_is_truncated(tmp_path):
    text = f"Total dies: {np.count_nonzero(A)}\n{XY_BIN}"
    assert not read_content(tmp_path, text).truncated[0]
    assert read_content(tmp_path, "".join(text.splitlines(keepends=True)[:-3])).truncated[0]


def test_die_table_merges_full_retest_on_request(tmp_path):
    assert_maps_equal(read_content(tmp_path, REJECTED["--columns=lot=run"], merge_retests=True), B)


def test_die_table_combines_shot_and_die_coordinates(tmp_path):
    lines = [f"{x // 3},{y // 2},{x % 3},{y % 2},{A[y, x]}\n" for y, x in np.argwhere(A)]
    assert_maps_equal(read_content(tmp_path, "Shot X,Shot Y,Die X,Die Y,Bin\n" + "".join(lines)), A)


def test_die_table_reads_ids_and_totals_of_each_section(tmp_path):
    first = f"Lot ID:,L7\nWafer,3\nTester: T9\n{XY_BIN}Pass: {PASS_COUNT}\nFail: {FAIL_COUNT}\n"
    second = "\n# Wafer: 4\n" + format_die_table("x,y,bin", 1, 2, B)
    wafers = read_content(tmp_path, first + second)
    assert_maps_equal(wafers, A, B)
    assert (list(wafers.lot), list(wafers.wafer), list(wafers.tester)) == (["L7"] * 2, ["3", "4"], ["T9"] * 2)
    result = scan_content(tmp_path, first + second + "Pass: 300\nFail: 2\n")
    assert_maps_equal(result.wafers, A)
    assert [issue.wafer for issue in result.errors] == ["4"]


def test_die_table_keeps_bins_sites_and_attributes(tmp_path):
    header = "x,y,hbin,hbin_name,site,product,probe_card,timestamp"
    text = format_die_table(
        header, "1,Good,0", "12,Leakage,3", row="1{x:02},{y},{result},P7,PC2,2020-01-01 00:01"
    )
    wafers = read_content(tmp_path, text, y_axis="up", notch="left")
    assert_maps_equal(wafers, A[::-1])
    assert wafers.bin_table[0] == (Bin("1", "Good", True), Bin("12", "Leakage", False))
    assert np.array_equal(wafers.sites[0], np.array([-1, 0, 3])[A[::-1]])
    assert wafers.coordinates[0] == DieCoordinates(100, 14, 1, -1)
    assert (wafers.product[0], wafers.probe_card[0], wafers.notch[0]) == ("P7", "PC2", "left")
    assert wafers.start_time[0] == 1577836860


@pytest.mark.parametrize(
    ("unit", "pitch", "format_position"),
    [
        ("mm", 2345, lambda value: f"{value / 1000:.3f}".replace(".", ",")),
        ("mm", 2000, lambda value: value // 1000),
        ("µm", 700, "{:,}".format),
        ("um", 700, lambda value: f"{value:,}".replace(",", ".")),
    ],
)
def test_die_table_divides_positions_by_pitch(tmp_path, unit, pitch, format_position):
    lines = [
        f"{format_position((x - 8) * pitch)};{format_position(y * pitch)};{A[y, x]}"
        for y, x in np.argwhere(A)
    ]
    wafers = read_content(tmp_path, "\n".join([f"X ({unit});Y ({unit});bin", *lines]))
    assert_maps_equal(wafers, A)
    assert wafers.pitch[0] == (pitch, pitch)


def test_die_table_treats_zero_in_full_rectangle_as_no_die(tmp_path):
    lines = [f"{y},{x},{value}" for (y, x), value in np.ndenumerate(A)]
    assert_maps_equal(read_content(tmp_path, "\n".join(["row,col,bin", *lines])), A)


@pytest.mark.parametrize("lost_count", [2, 3, 6, 10])
def test_truncated_die_table_gives_its_complete_wafers(tmp_path, lost_count):
    result = scan_content(tmp_path, CLEAN[:-lost_count])
    assert_maps_equal(result.wafers, A)
    assert "wafer 02: is truncated" in result.errors[0].message


def test_signatures_table_is_not_a_die_table(tmp_path):
    text = (
        "source,lot,wafer,pattern,bin,confidence,die_count,yield_loss,x,y\n"
        + "a,L,1,Loc,1,0.9,9,0.1,3,4\n" * 9
    )
    assert_rejected(tmp_path, text, "holds no wafer map")


@settings(max_examples=60)
@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(6, 70), st.integers(6, 70)),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    headers=st.sampled_from(
        [("Lot", "Wafer", "X", "Y", "Bin", "Vth"), ("LOT_ID", "Slot", "Col", "Row", "HBIN", "Idd")]
    ),
    column_order=st.permutations(range(6)),
    origin=st.tuples(st.integers(-99, 99), st.integers(-99, 99)),
    y_axis=st.sampled_from(["down", "up"]),
)
def test_die_table_round_trips_dies_and_bins(
    tmp_path_factory, seed, shape, separator, quoting, encoding, headers, column_order, origin, y_axis
):
    rng = np.random.default_rng(seed)
    maps = [create_round_map(seed + index, shape) for index in range(2)]
    bin_maps = [np.where(wafer_map == 2, rng.integers(2, 40, shape), wafer_map) for wafer_map in maps]
    y_step = 1 if y_axis == "down" else -1
    rows = [
        ("Ł,1", index, origin[0] + x, origin[1] + y * y_step, bin_map[y, x], rng.random())
        for index, bin_map in enumerate(bin_maps)
        for y, x in rng.permutation(np.argwhere(bin_map))
    ]
    writer = csv.writer(buffer := io.StringIO(), delimiter=separator, quoting=quoting)
    writer.writerows([row[index] for index in column_order] for row in [headers, *rows])
    wafers = read_content(tmp_path_factory.mktemp("table"), buffer.getvalue().encode(encoding), y_axis=y_axis)
    assert_maps_equal(wafers, *maps)
    assert (list(wafers.lot), wafers.coordinates[1]) == (["Ł,1"] * 2, (*origin, 1, y_step))
    for index, bin_map in enumerate(bin_maps):
        assert np.array_equal(get_bin_codes(wafers, index), np.where(bin_map, bin_map.astype(str), ""))


SMALL = create_round_map(1, (6, 7))
FUZZ_SEEDS = [
    writers.format_die_csv("L", {"1": SMALL, "2": SMALL}),
    "Wafer: 1\nGood bins: 1-2\nPass: 2\nFail: 1\nx;y;pass;retest\n1;1;1;0\n1;2;0;0\n2;2;1;1",
    format_die_table(
        "x,y,bin,result,site,date,time,step", "1,P,0", "2,F,1", SMALL, "{x},{y},{result},1/2/20,9:00,a"
    )
    * 2,
    format_die_table("X (um) Y (um) shotx shoty q", "GO", "NG", SMALL, '"{x},000" {y}.5 1 2 {result}'),
]


@settings(FUZZ_SETTINGS, max_examples=3 * FUZZ_SETTINGS.max_examples)
@given(content=st.sampled_from(FUZZ_SEEDS), mutations=MUTATIONS, merge_retests=st.booleans())
def test_mutated_die_table_gives_wafers_or_errors(tmp_path_factory, content, mutations, merge_retests):
    assert_scan_is_valid(
        tmp_path_factory.getbasetemp(), apply_mutations(content, mutations), merge_retests=merge_retests
    )
