import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.readers.helpers import (
    EXAMPLES,
    A,
    B,
    C,
    assert_maps_equal,
    assert_rejected,
    create_round_map,
    create_zip,
    read_content,
    write_file,
    writers,
)
from wafer_jax import readers
from wafer_jax.errors import InputError
from wafer_jax.readers.formats import parquet
from wafer_jax.readers.labels import apply_labels

LOT = writers.pack_stdf("L", {"1": A})
RESULTS = "source,lot,wafer,dies,failed,yield,pattern\n" + "a,L,1,100,3,0.97,none\n" * 9


def test_scan_paths_continues_after_invalid_file(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    members = {"w10": writers.format_sinf("L", "1", B), "w2": LOT, "notes": "hello", "__MACOSX/._w2": LOT}
    contents = {
        "bad": writers.format_die_csv("L", {"7": A})[:-3],
        "deep/lot.zip": create_zip(**members),
        "empty": "",
        "results.csv": RESULTS,
        ".hidden": LOT,
    }
    paths = [write_file(tmp_path, content, name) for name, content in contents.items()]
    result = readers.scan_paths([tmp_path, paths[1]])
    assert_maps_equal(result.wafers, A, B)
    assert list(result.wafers.source) == [f"{paths[1]}/w2", f"{paths[1]}/w10"]
    assert [(issue.path, issue.wafer) for issue in result.errors] == [(str(paths[0]), "7")]
    assert [Path(issue.path).name for issue in result.skipped] == ["notes", "empty", "results.csv"]
    assert result.files == paths[:4]
    with pytest.raises(InputError, match="bad: wafer 7"):
        readers.read(tmp_path)


def test_named_path_must_hold_a_map(tmp_path):
    for path, cause in ((tmp_path / "*.std", "No such file"), (tmp_path, "holds no wafer map")):
        with pytest.raises(InputError, match=cause):
            readers.read(path)
    assert_rejected(tmp_path, "", "empty")
    assert_rejected(tmp_path, RESULTS, "holds no wafer map")
    assert_rejected(tmp_path, bytes(range(256)) * 9, "format is not one")


def test_read_expands_wildcards_unless_the_path_exists(tmp_path):
    for name, wafer_map in {"w10.csv": A, "w2.csv": B, "w[2].csv": C}.items():
        write_file(tmp_path, writers.format_die_csv("L", {name: wafer_map}), name)
    write_file(tmp_path, "lock file", "~$w2.csv")
    assert_maps_equal(readers.read(tmp_path / "*.csv"), B, A, C)
    assert_maps_equal(readers.read(tmp_path / "w[2].csv"), C)


def test_parse_read_options_parses_flag_text():
    options = readers.parse_read_options("1-3;0A, -1", "X=Die X,y=Die Y", True, "left", "")
    assert options == readers.ReadOptions(
        ("1", "2", "3", "0A", "-1"), {"x": "Die X", "y": "Die Y"}, True, "left"
    )


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"columns": "die=a"}, "'die' is not one of"),
        ({"columns": "DieX"}, "role=header"),
        ({"pass_bins": "4-1"}, "must increase"),
        ({"notch": "180"}, "--notch must be one of"),
        ({"y_axis": "left"}, "--y_axis must be one of"),
    ],
)
def test_parse_read_options_rejects_invalid_flag(flags, cause):
    with pytest.raises(InputError, match=cause):
        readers.parse_read_options(**flags)


def test_read_imports_only_what_the_format_needs(tmp_path):
    lot_path = write_file(tmp_path, LOT)
    parquet.write_table(tmp_path / "table", readers.read(lot_path))
    script = (
        "import sys; from wafer_jax.readers import read\n"
        "heavy = {'jax', 'pandas', 'pyarrow', 'chardet', 'python_calamine'}\n"
        "for path in sys.argv[1:]: read(path); print(sorted(heavy & set(sys.modules)))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, lot_path, tmp_path / "table"], text=True)
    assert output.splitlines() == ["[]", "['pyarrow']"]


@settings(max_examples=15)
@given(st.integers(0, 999), st.tuples(st.integers(6, 30), st.integers(6, 30)), st.floats(0, 0.9))
def test_every_format_gives_the_same_map(tmp_path_factory, seed, shape, fail_fraction):
    wafer_map = create_round_map(seed, shape, fail_fraction)
    for content in (
        writers.pack_stdf("L", {"1": wafer_map}),
        writers.format_die_csv("L", {"1": wafer_map}),
        writers.format_sinf("L", "1", wafer_map),
        writers.format_g85("L", "1", wafer_map),
        "LOT: L\nWAFER: 1\n" + "\n".join(writers.format_grid_rows(wafer_map, " 1X")),
    ):
        assert_maps_equal(read_content(tmp_path_factory.getbasetemp(), content, pass_bins="1"), wafer_map)


def test_example_files_are_read_with_their_labels(tmp_path):
    subprocess.run([sys.executable, "-B", EXAMPLES / "make.py", tmp_path], check=True)
    for directory in (EXAMPLES, tmp_path):
        wafers = apply_labels(readers.read(directory), directory / "labels.csv")
        assert (len(wafers), len(set(wafers.lot)), list(wafers.label).count("none")) == (17, 4, 5)


def test_public_files_give_their_expected_counts():
    if not (directory := os.environ.get("WAFER_JAX_FAB_FILES")):
        pytest.skip("WAFER_JAX_FAB_FILES does not name a directory of public wafer-sort files")
    for name, expected in json.loads(Path(directory, "expected.json").read_text()).items():
        result = readers.scan_paths([Path(directory, name)])
        actual = [
            {"lot": lot, "wafer": wafer_id, "dies": int((grid > 0).sum()), "failed": int((grid == 2).sum())}
            for lot, wafer_id, grid in zip(
                result.wafers.lot, result.wafers.wafer, result.wafers.maps, strict=True
            )
        ]
        assert sorted(actual, key=str) == sorted(expected, key=str), name
        assert bool(result.errors) == (not expected), name
