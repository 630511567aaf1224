"""The bundled model, through the commands that a yield engineer uses."""

import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import wafer_jax
from tests.helpers import EXAMPLES
from tests.reports.helpers import create_map
from wafer_jax import Classifier
from wafer_jax.inference.model_directory import BUNDLED_DIRECTORY
from wafer_jax.readers.formats.parquet import write_table
from wafer_jax.wafers import Wafers

COLUMNS = (
    "source lot wafer dies failed yield pattern confidence runner_up review note "
    "patterns yield_loss yield_outlier step"
)
SIGNATURE_COLUMNS = "source lot wafer pattern bin confidence die_count yield_loss x y description"
COMMONALITY_COLUMNS = "attribute value pattern wafer_count rate other_rate p_value"


def write_lots(path, maps, lot_size):
    """Write `maps` as a wafer table, in lots L0, L1, ... of wafers 1, 2, ..."""
    lots, slots = np.divmod(np.arange(len(maps)), lot_size)
    write_table(
        path, Wafers.of(maps, lot=[f"L{lot}" for lot in lots], wafer=[str(slot + 1) for slot in slots])
    )
    return path


def create_clean_maps(count):
    return [create_map(36, 36, fail_rate=0.02, seed=seed) for seed in range(count)]


def test_classify_predicts_the_simulated_patterns_of_the_examples(run_cli, tmp_path):
    assert run_cli("classify", EXAMPLES, "--out", tmp_path / "r.csv", "--report", tmp_path / "r.html")[0] == 0
    table = pd.read_csv(tmp_path / "r.csv")
    assert list(table) == COLUMNS.split()
    merged = table.merge(pd.read_csv(EXAMPLES / "labels.csv"), on=["lot", "wafer"])
    assert len(merged) == 17
    assert [set(names.split("+")) for names in merged.patterns] == [
        set(names.split("+")) for names in merged.label
    ]
    assert "Repeater" in run_cli("classify", EXAMPLES / "lot.stdf.gz")[1]
    assert "SIM-A" in (tmp_path / "r.html").read_text()


def test_classify_writes_the_same_tables_in_every_format_and_to_standard_output(run_cli, tmp_path):
    path = EXAMPLES / "dies.csv"
    classifier, wafers = Classifier.load(), wafer_jax.read(path)
    columns = ["wafer", "pattern", "yield_loss"]
    expected = {"out": classifier.predict(wafers), "signatures": classifier.detect_signatures(wafers)}
    for extension, read in (("csv", pd.read_csv), ("json", pd.read_json), ("parquet", pd.read_parquet)):
        paths = {flag: tmp_path / f"{flag}.{extension}" for flag in (*expected, "commonality")}
        for names in (paths, paths):  # The second command must recognize the first one's outputs.
            assert run_cli("classify", path, *(f"--{name}={paths[name]}" for name in names))[0] == 0
        assert list(read(paths["signatures"])) == SIGNATURE_COLUMNS.split()
        assert read(paths["commonality"]).empty
        for flag, table in expected.items():
            pd.testing.assert_frame_equal(read(paths[flag])[columns], table[columns], check_dtype=False)
    assert not list(tmp_path.glob("*backup*"))
    status, output, messages = run_cli("classify", path, "--signatures", "-")
    assert status == 0
    assert output == (tmp_path / "signatures.csv").read_text()
    assert messages.startswith("Lot SIM-B: 3 wafers")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--report=lot.png"], ".html"),
        (["--signatures=signatures.html"], ".parquet"),
        (["--out=-", "--commonality=-"], "two outputs"),
        (["--attributes=tools.csv", "--commonality=tools.csv", "--overwrite"], "is an input"),
        (["--attributes=missing.csv"], "missing.csv"),
    ],
)
def test_classify_rejects_invalid_paths(run_cli_expecting_error, tmp_path, monkeypatch, flags, expected):
    monkeypatch.chdir(tmp_path)
    Path("tools.csv").write_text("lot,wafer,tool\nSIM-C,W01,T1\n")
    assert expected in run_cli_expecting_error("classify", EXAMPLES / "wafer.sinf", *flags)
    assert [path.name for path in tmp_path.iterdir()] == ["tools.csv"]


@pytest.mark.parametrize(
    ("finding", "expected_status"), [("nothing", 0), ("cluster", 3), ("repeater", 3), ("outlier", 3)]
)
def test_fail_on_signature_sets_exit_status(run_cli, tmp_path, finding, expected_status):
    maps = create_clean_maps(8)
    if finding == "cluster":
        maps[3][8:15, 8:15] = 2
    elif finding == "repeater":
        for wafer_map in maps:
            wafer_map[20, 9] = 2
    elif finding == "outlier":
        maps[3] = create_map(36, 36, fail_rate=0.15)
    path = write_lots(tmp_path / "lot.parquet", maps, 8)
    assert run_cli("classify", path, "--fail_on_signature")[0] == expected_status
    assert run_cli("classify", path)[0] == 0
    assert run_cli("classify", path, tmp_path / "missing.stdf", "--fail_on_signature")[0] == 1


def test_commonality_names_the_chamber_in_table_terminal_and_page(run_cli, tmp_path):
    maps = create_clean_maps(40)
    for wafer_map in maps[::2]:
        wafer_map[8:15, 8:15] = 2
    rows = [f"L{index // 4},{index % 4 + 1},C{index % 2},T{index // 20}\n" for index in range(len(maps))]
    (tmp_path / "tools.csv").write_text("lot,wafer,chamber,tool\n" + "".join(rows))
    status, output, messages = run_cli(
        *("classify", write_lots(tmp_path / "lots.parquet", maps, 4), "--attributes", tmp_path / "tools.csv"),
        *("--commonality", "-", "--report", tmp_path / "lot.html"),
    )
    table = pd.read_csv(io.StringIO(output))
    assert status == 0
    assert list(table) == COMMONALITY_COLUMNS.split()
    assert table.iloc[0, :4].tolist() == ["chamber", "C0", "Loc", 20]
    assert set(table.attribute) == {"chamber"}
    assert "chamber" in messages
    assert "chamber" in (tmp_path / "lot.html").read_text(encoding="utf-8")


def test_report_lists_rejected_and_skipped_files(run_cli, tmp_path):
    directory = tmp_path / "lot"
    directory.mkdir()
    shutil.copy(EXAMPLES / "wafer.sinf", directory)
    (directory / "truncated.stdf.gz").write_bytes((EXAMPLES / "lot.stdf.gz").read_bytes()[:30])
    (directory / "readme.txt").write_text("No map here.\n")
    assert run_cli("classify", directory, "--report", tmp_path / "lot.html")[0] == 1
    page = (tmp_path / "lot.html").read_text(encoding="utf-8")
    assert all(text in page for text in ("1 rejected, 1 skipped", "truncated.stdf.gz", "readme.txt"))


def test_classify_imports_no_plotting_or_fitting_library(tmp_path):
    program = f"""
import sys
from wafer_jax import cli
assert cli.main(["classify", {str(EXAMPLES)!r}, "--report=lot.html", "--commonality=-"]) == 0
assert not {{"matplotlib", "sklearn", "scipy.stats"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True, stderr=subprocess.STDOUT)


def test_classify_counts_the_dies_of_a_public_file(run_cli, tmp_path):
    if not os.environ.get("WAFER_JAX_FAB_FILES"):
        pytest.skip("WAFER_JAX_FAB_FILES does not name the public wafer-sort files")
    lot = Path(os.environ["WAFER_JAX_FAB_FILES"]) / "lot2.stdf.gz"
    assert run_cli("classify", lot, f"--out={tmp_path / 'r.csv'}")[0] == 0
    assert pd.read_csv(tmp_path / "r.csv")[["dies", "failed"]].values.tolist() == [[1456, 67]]


def test_classify_continues_after_an_invalid_file(run_cli_expecting_error, tmp_path):
    (tmp_path / "truncated.stdf.gz").write_bytes((EXAMPLES / "lot.stdf.gz").read_bytes()[:30])
    line = run_cli_expecting_error(
        "classify", tmp_path / "truncated.stdf.gz", EXAMPLES / "wafer.sinf", "--out", tmp_path / "r.csv"
    )
    assert "truncated.stdf.gz" in line
    assert len(pd.read_csv(tmp_path / "r.csv")) == 1


def test_classify_gives_equal_results_after_convert_and_scores_labels(run_cli, tmp_path):
    model = Classifier.load()
    assert run_cli("convert", EXAMPLES, "--out", tmp_path / "maps.parquet")[0] == 0
    converted = wafer_jax.read(tmp_path / "maps.parquet")
    direct, stored = (model.predict(w).drop(columns="source") for w in (wafer_jax.read(EXAMPLES), converted))
    pd.testing.assert_frame_equal(direct, stored)
    labels = ["Donut" if name == "none" else name for name in direct.pattern]
    write_table(tmp_path / "maps.parquet", converted.with_columns(label=labels, wafer="=cmd|x"))
    output = run_cli("classify", tmp_path / "maps.parquet", "--out", tmp_path / "r.csv")[1]
    assert f"{np.mean(direct.pattern != 'none'):.4f}" in output
    assert set(pd.read_csv(tmp_path / "r.csv").wafer) == {"'=cmd|x"}


def test_classify_rejects_corrupt_or_newer_model_in_one_line(run_cli_expecting_error, tmp_path):
    directory = shutil.copytree(BUNDLED_DIRECTORY, tmp_path / "model")
    arguments = ("classify", EXAMPLES / "wafer.sinf", "--model", directory)
    stored = json.loads((directory / "model.json").read_text())
    (directory / "model.json").write_text(json.dumps(stored | {"classes": ["a", "b"]}))
    assert "do not describe one model" in run_cli_expecting_error(*arguments)
    (directory / "weights.npz").write_bytes(b"PK")
    assert "weights.npz: is corrupt" in run_cli_expecting_error(*arguments)
    (directory / "model.json").write_text(json.dumps(stored | {"format_version": 99}))
    assert "upgrade" in run_cli_expecting_error(*arguments)
