"""The two guides run as written, each command in a process of its own."""

import re
import shlex
import shutil
import subprocess
import sys

import pandas as pd

from tests.helpers import EXAMPLES, ROOT

PROGRAMS = {"python": [sys.executable], "wafer-jax": [sys.executable, ROOT / "main.py"]}


def run_guide(name, directory):
    """Save the page's Python files, and run its `sh` blocks."""
    text = (ROOT / "docs" / name).read_text()
    shutil.copytree(EXAMPLES, directory / "examples")
    for code, file_name in re.findall(r"```python\n(# (\S+)\n.*?)```", text, re.S):
        (directory / file_name).write_text(code)
    for line in "".join(re.findall(r"```sh\n(.*?)```", text, re.S)).replace("\\\n", "").splitlines():
        program, *arguments = shlex.split(line)
        process = subprocess.run(
            [*PROGRAMS[program], *arguments], cwd=directory, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stderr


def test_engineer_guide_finds_and_learns_the_notch_cluster(tmp_path):
    run_guide("guide-engineer.md", tmp_path)
    labels = pd.read_csv(tmp_path / "history/labels.csv").set_index(["lot", "wafer"]).label
    before = pd.read_csv(tmp_path / "results.csv").set_index(["lot", "wafer"]).pattern
    matches = pd.read_csv(tmp_path / "matches.csv").query("wafer == 'W01'")
    keys = list(zip(matches.match_lot, matches.match_wafer, strict=True))
    assert (set(labels[keys]), set(before[keys])) == ({"Notch-Loc"}, {"Edge-Loc"})
    assert pd.read_csv(tmp_path / "new.csv").pattern.tolist() == ["Notch-Loc", "none", "Edge-Loc"]


def test_researcher_guide_compares_both_networks_on_every_fold(tmp_path):
    run_guide("guide-researcher.md", tmp_path)
    table = pd.read_csv(tmp_path / "trial/results.csv")
    assert table.groupby("model")["split.fold"].apply(list).to_dict() == {
        "mynet": [0, 1, 2],
        "wafernet": [0, 1, 2],
    }
    assert re.search(r"mynet.*[+\-\N{MINUS SIGN}]\d\.\d+ \(", (tmp_path / "trial/results.md").read_text())
