"""Runs studies again, and rewrites their files and the manual's tables.

    python results/regenerate.py STUDY... [--workdir runs/studies]

studies.json has each study's command. A sweep becomes STUDY.csv, and a benchmark's output STUDY.txt. Runs
that are finished in the work directory are not trained again.
"""

import argparse
import json
import platform
import shlex
import subprocess
import sys
from collections import defaultdict
from importlib import metadata
from pathlib import Path

import pandas as pd
import tables

from wafer_jax.reports.sweep_statistics import SweepRun, Variant, read_results
from wafer_jax.reports.sweep_tables import build_run_table
from wafer_jax.runtime.runtime import create_runtime
from wafer_jax.storage.sweep_directory import SweepDirectory

ROOT = tables.RESULTS_DIRECTORY.parent
# Variants are compared only with one that has the same values here.
_UNPAIRED_KEYS = ("model", "split.kind", "data.label_fraction")


def build_study_table(directory: SweepDirectory) -> pd.DataFrame:
    """Return results.csv with each class's scores, and each variant's paired difference from the first."""
    entries = directory.read_index()
    results = read_results(
        [SweepRun(directory.get_run(item["folder"]), item["settings"]) for item in entries]
    )
    groups = defaultdict(list)
    for result in results:
        groups[repr(result.settings | {"seed": None}), result.model_name].append(result)
    columns, baselines = {}, {}
    for group in groups.values():
        variant, first = Variant("", group), group[0]
        baseline = baselines.setdefault(
            (*map(first.settings.get, _UNPAIRED_KEYS), first.test_set_key), variant
        )
        differences = {} if baseline is variant else variant.compare_scores(baseline)
        for result in group:
            scores = result.metrics
            columns[id(result)] = {
                "maps": scores["maps"],
                "distinct_accuracy": scores.get("without_duplicates", {}).get("accuracy"),
                **{f"f1_{name}": values["f1"] for name, values in scores["per_class"].items()},
                **{
                    f"{key}_difference_{field}": value
                    for key, difference in differences.items()
                    for field, value in difference._asdict().items()
                },
            }
    added = pd.DataFrame([columns[id(result)] for result in results])
    return build_run_table(results).drop(columns=["run", "notes"]).join(added)


def describe_hardware(device: str, precision: str | None, versions: dict[str, str]) -> str:
    suffix = " with bfloat16" if precision == "bfloat16" else ""
    return f"{device}{suffix}, Python {versions['python']}, jax {versions['jax']}"


def regenerate_study(name: str, command: str, workdir: Path) -> dict[str, str]:
    """Run the study and write its file. Return what is known of the run."""
    arguments = [sys.executable, *shlex.split(command)[1:]]
    if arguments[1] != "main.py":
        output = subprocess.run(arguments, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
        if not (tables.RESULTS_DIRECTORY / f"{name}.json").exists():  # Such a benchmark writes its own file.
            (tables.RESULTS_DIRECTORY / f"{name}.txt").write_text(output, encoding="utf-8")
        versions = {"python": platform.python_version(), "jax": metadata.version("jax")}
        runtime = create_runtime("auto")
        return {"hardware": describe_hardware(runtime.describe_devices(), runtime.compute_dtype, versions)}
    directory = SweepDirectory((workdir / name).absolute())
    subprocess.run([*arguments, "--config.report=false", f"--workdir={directory.path}"], cwd=ROOT, check=True)
    table = build_study_table(directory)
    table.to_csv(tables.RESULTS_DIRECTORY / f"{name}.csv", index=False, float_format="%.6g")
    run = directory.get_run(directory.read_index()[-1]["folder"]).metadata
    seeds = ",".join(map(str, table.seed.unique()))
    return {
        "seeds": seeds,
        "hardware": describe_hardware(run["device"], run.get("precision"), run["versions"]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="+", choices=tables.read_studies(), metavar="STUDY")
    parser.add_argument("--workdir", type=Path, default=ROOT / "runs/studies")
    options = parser.parse_args()
    commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], cwd=ROOT, text=True).strip()
    for name in options.names:
        outcome = regenerate_study(name, tables.read_studies()[name]["command"], options.workdir)
        studies = tables.read_studies()
        studies[name] |= {"commit": commit, **outcome}
        tables.STUDIES_PATH.write_text(json.dumps(studies, indent=2) + "\n", encoding="utf-8")
    tables.rewrite_pages()


if __name__ == "__main__":
    main()
