"""The manual's quick examples run, and its links and the tests that it names exist."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

from tests.helpers import ROOT

TABLES = runpy.run_path(str(ROOT / "results/tables.py"))
PAGES = TABLES["PAGES"]
# A score, a percentage with decimals or a ratio. The settings and thresholds in the manual have fewer digits.
FIGURE = re.compile(r"(?<![\w./])(?:0\.\d{3,4}(?![\d%])|\d+\.\d+[%x])")


def find_code_blocks(language):
    pages = [page for page in PAGES if not page.name.startswith("guide-")]  # test_guides.py runs those.
    return [
        code for page in pages for code in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)
    ]


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def test_python_examples_run(example_directory):
    assert find_code_blocks("python")
    for code in find_code_blocks("python"):
        exec(code, {})
    assert Path("runs/trial/metrics.json").exists()


def test_shell_examples_run(example_directory, run_cli):
    lines = [line for code in find_code_blocks("sh") for line in code.splitlines()]
    assert lines
    for line in lines:
        program, *arguments = shlex.split(line, comments=True)
        assert Path(program).name == "wafer-jax"
        assert run_cli(*arguments)[0] == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_named_tests_exist(page):
    text = page.read_text()
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], (
                target
            )
    tests = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    for name in re.findall(r"\b(test_\w{20,})`", text):
        assert f"def {name}(" in tests


def test_result_tables_match_the_stored_results():
    text = "".join(page.read_text() for page in PAGES)
    assert set(re.findall(r"<!-- table: (\w+)", text)) == set(TABLES["TABLES"])
    assert TABLES["fill_tables"](text) == text


def test_every_result_file_has_its_command_commit_and_hardware():
    studies = TABLES["read_studies"]()
    names = {path.stem for path in (ROOT / "results").iterdir() if path.suffix in (".csv", ".txt", ".json")}
    assert names - {"studies", "published"} == set(studies)
    assert all(study["command"] and study["commit"] and study["hardware"] for study in studies.values())


def read_source_numbers(name):
    """Return the numbers of a generated table, or else of the JSON file of that name in results/."""
    is_table = name in TABLES["TABLES"]
    text = TABLES["TABLES"][name]() if is_table else (ROOT / f"results/{name}.json").read_text()
    return [float(number) for number in re.findall(r"\d+\.\d+|\d+", text)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_figures_in_the_text_are_in_the_results_that_their_section_names(page):
    for section in re.split(r"^#+ ", re.sub(r"```.*?```", "", page.read_text(), flags=re.S), flags=re.M):
        names = " ".join(re.findall(r"<!-- (?:table|source): (.*?) -->", section)).split()
        numbers = [number for name in names for number in read_source_numbers(name)]
        for figure in FIGURE.findall(re.sub(r"`.*?`", "", TABLES["TABLE_MARKER"].sub("", section))):
            digits = figure.rstrip("%x")
            candidates = numbers + [100 * number for number in numbers if figure.endswith("%")]
            tolerance = 0.5001 * 10 ** -len(digits.partition(".")[2])
            assert any(abs(number - float(digits)) <= tolerance for number in candidates), figure
