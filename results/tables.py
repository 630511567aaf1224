"""Rewrites the manual's result tables from the files beside this one: python results/tables.py

A page marks a table's position with two comments that name it. A study's .txt file is a table as it stands.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from wafer_jax.reports.formatting import SCORE_TITLES
from wafer_jax.wafers import CLASSES

RESULTS_DIRECTORY = Path(__file__).absolute().parent
STUDIES_PATH = RESULTS_DIRECTORY / "studies.json"
PAGES = [
    path
    for pattern in ("README.md", "docs/*.md", "results/README.md", "wafer_jax/bundled/README.md")
    for path in sorted(RESULTS_DIRECTORY.parent.glob(pattern))
]
TABLE_MARKER = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.S)

MAIN_SCORE_TITLES = {"accuracy": "Accuracy", "f1": "Macro-F1"}
DIFFERENCE_TITLE = "Difference in macro-F1"

type Selection = tuple[str, dict[str, Any]]  # a study, and the column values of one variant's runs
type PaperRow = tuple[Selection, str, str]  # our runs, and the paper's accuracy and F1


def read_json(name: str) -> Any:
    return json.loads((RESULTS_DIRECTORY / f"{name}.json").read_text(encoding="utf-8"))


def read_studies() -> dict[str, dict[str, str]]:
    return read_json("studies")


def read_runs(study: str, filters: dict[str, Any]) -> pd.DataFrame:
    table = pd.read_csv(RESULTS_DIRECTORY / f"{study}.csv")
    for key, value in filters.items():
        table = table[table[key] == value]
    if table.empty or table.get("seed", pd.Series([0] * len(table))).duplicated().any():
        raise ValueError(f"{study}.csv does not have one run a seed for {filters}")
    return table


def read_variants(study: str) -> list[pd.DataFrame]:
    """In the order of the config's changes."""
    table = pd.read_csv(RESULTS_DIRECTORY / f"{study}.csv")
    return [rows for _, rows in table.groupby(table.groupby("seed").cumcount())]


def format_means(rows: pd.DataFrame, scores: Iterable[str] = MAIN_SCORE_TITLES, digits: int = 4) -> list[str]:
    return [
        f"{rows[key].mean():.{digits}f}" + f" ±{rows[key].std():.{digits}f}" * (len(rows) > 1)
        for key in scores
    ]


def format_difference(rows: pd.DataFrame, first: pd.DataFrame) -> str:
    """The interval is shown only if the study recorded one, since it needs every run's predictions."""
    if rows is first:
        return ""
    text = f"{rows.f1.mean() - first.f1.mean():+.3f}"
    if "f1_difference_low" in rows:
        text += f" ({rows.f1_difference_low.iloc[0]:+.3f}, {rows.f1_difference_high.iloc[0]:+.3f})"
    return text


def format_markdown(header: list[str], rows: Iterable[list[str]], text_column_count: int = 1) -> str:
    lines = [re.sub(" +", " ", f"| {' | '.join(cells)} |") for cells in [header, *rows]]
    lines.insert(1, "|" + "---|" * text_column_count + "--:|" * (len(header) - text_column_count))
    return "\n".join(lines) + "\n"


def format_rate(rate: Mapping[str, Any]) -> str:
    low, high = (f"{100 * bound:.1f}" for bound in rate["interval"])
    return f"{rate['count'] / rate['total']:.1%} of {rate['total']:,} ({low} to {high})"


def build_score_table(first_column: str, selections: dict[str, Selection]) -> str:
    runs = {name: read_runs(*selection) for name, selection in selections.items()}
    rows = ([name, str(len(item)), *format_means(item)] for name, item in runs.items())
    return format_markdown([first_column, "Seeds", *MAIN_SCORE_TITLES.values()], rows)


def build_comparison_table(
    study: str, first_column: str, names: list[str], classes: Iterable[str] = ()
) -> str:
    variants, class_keys = read_variants(study), [f"f1_{name}" for name in classes]
    rows = (
        [name, *format_means(item), format_difference(item, variants[0]), *format_means(item, class_keys, 3)]
        for name, item in zip(names, variants, strict=True)
    )
    return format_markdown([first_column, *MAIN_SCORE_TITLES.values(), DIFFERENCE_TITLE, *classes], rows)


def build_paper_table(rows: dict[str, PaperRow]) -> str:
    header = ["Model", *SCORE_TITLES.values(), "The paper's accuracy", "The paper's F1"]
    cells = (
        [name, *format_means(read_runs(*selection), SCORE_TITLES), *paper_scores]
        for name, (selection, *paper_scores) in rows.items()
    )
    return format_markdown(header, cells)


def build_class_table(study: str) -> str:
    runs = read_runs(study, {})
    rows = [["F1", *(f"{runs[f'f1_{name}'].mean():.3f}" for name in CLASSES)]]
    return format_markdown(["Class", *CLASSES], rows)


def build_leakage_table(study: str) -> str:
    rows = []
    for model, title in (("cnn", "CNN, latent noise"), ("mathworks", "MathWorks, flipped copies")):
        valid, real, mixed = (
            read_runs(study, {"config.model": model, "model": name})
            for name in (model, "leaked, real maps", "leaked, all maps")
        )
        rows += [
            [title, "Split, then copy", "real", *format_means(valid), ""],
            ["", "Copy, then split (leaked)", "real", *format_means(real), format_difference(real, valid)],
            ["", "Copy, then split (leaked)", "real and generated", *format_means(mixed), ""],
        ]
    return format_markdown(
        ["Method", "Order", "Test maps", *MAIN_SCORE_TITLES.values(), DIFFERENCE_TITLE], rows, 3
    )


def build_model_card_table() -> str:
    scores = read_json("signatures")
    official, real, drawn = (
        scores[key] for key in ("official_test_none", "real_patterns", "drawn_signatures")
    )
    cross_fitted = {
        "count": round(official["false_alarms"] * official["clean_maps"]),
        "total": official["clean_maps"],
        "interval": official["false_alarms_interval"],
    }
    rates = [
        ("Clean, unfamiliar products, cross-fitted over lots", "false alarms", cross_fitted),
        ("More of those, which set no threshold", "false alarms", scores["extra_none"]),
        ("Clean, familiar products, held-out lots", "false alarms", scores["familiar_none"]),
        ("Simulated scattered fails in one bin", "false alarms", scores["scattered_one_bin"]),
        ("The same in eight bins", "false alarms", scores["scattered_eight_bins"]),
        ("Patterned, held-out lots", "caught", real["caught"]),
        ("Those of the official Test part, which are fainter", "caught", real["caught_by_split"]["Test"]),
        ("Patterned, held-out lots", "main pattern right", real["main_pattern_right_of_all"]),
        ("Those that were caught", "main pattern right", real["main_pattern_right_of_caught"]),
        ("Patterned, held-out lots", "given a second class", real["second_class_added"]),
        (
            "A drawn pattern in one bin, under random loss in others",
            "found in its bin",
            scores["hidden_in_one_bin"]["found_in_its_bin"],
        ),
    ]
    rows = [[wafers, measure, format_rate(rate)] for wafers, measure, rate in rates]
    rows.append(
        [
            f"{len(drawn['kinds'])} kinds of drawn signature on real clean wafers, many never trained on",
            "found: mean; lowest kind",
            f"{drawn['mean']:.1%}; {drawn['lowest']:.1%}",
        ]
    )
    for key, source in (("drawn_mixtures", "benchmark"), ("simulator_mixtures", "simulator")):
        item = scores[key]
        match_rate, loss_error = item["exact_match"]["rate"], item["median_yield_loss_error"]
        rows.append(
            [
                f"Two or three patterns drawn by the {source}",
                "exact match; mask IoU; median error of yield loss",
                f"{match_rate:.2f}; {item['mask_iou']:.2f}; {loss_error:.0%}",
            ]
        )
    return format_markdown(["Wafers", "Measure", "Result (95% interval)"], rows, 2)


def build_studies_table() -> str:
    rows = (
        [f"`{name}`", f"`{study['command']}`", study["commit"], study["seeds"], study["hardware"]]
        for name, study in read_studies().items()
    )
    return format_markdown(["Study", "Command", "Commit", "Seeds", "Hardware"], rows, 5)


def read_output(path: Path) -> str:
    text = path.read_text(encoding="utf-8")
    return text if text.startswith("|") else f"```text\n{text}```\n"


PAPER_CNN: Selection = ("table4", {"augment.method": "none"})
PAPER_CNN_WITH_NOISE: Selection = ("table4", {"augment.method": "latent"})
VOTE: Selection = ("baselines", {"model": "voting"})
TABLE4_ROWS: dict[str, PaperRow] = {
    "Logistic regression": (("baselines", {"model": "logistic_regression"}), "0.7176", "0.5137"),
    "SVM": (("baselines", {"model": "svm"}), "0.7770", "0.7283"),
    "Random forest": (("baselines", {"model": "random_forest"}), "0.8125", "0.7318"),
    "Their vote": (VOTE, "0.7951", "0.7519"),
    "CNN": (PAPER_CNN, "about 0.85, on validation", ""),
    "CNN, one seed on a CPU": (("cnn_cpu", {}), "", ""),
    "CNN with latent noise": (PAPER_CNN_WITH_NOISE, "0.9856", "0.9877"),
}
TABLE5_ROWS: dict[str, PaperRow] = {
    "CNN with latent noise": (("table5", {"ablation": "none"}), "0.9856", "0.9855"),
    "`no_conv3`": (("table5", {"ablation": "no_conv3"}), "0.9796", "0.9794"),
    "`no_dense1`": (("table5", {"ablation": "no_dense1"}), "0.9784", "0.9784"),
}
RIVALS_NAMES = [
    "None",
    "Plain repeats",
    "Flips and quarter rotations",
    *(f"Latent noise, sigma {sigma}, {dies}" for sigma in (0.1, 1) for dies in ("soft", "snapped")),
]
LATENT_SEARCH_NAMES = [
    "None",
    "Fresh noise, sigma 0.1",
    "Fresh noise as large as the latent's spread",
    "The same, with dies sampled",
    "Two latents mixed, dies sampled",
    "A latent 4 channels wide, dies sampled",
    "The latent warped, three copies a map",
    "Flips and quarter rotations",
    "Flips and rotations by any angle",
    "Flips, and noise as large as the spread, dies sampled",
    "Flips, and two latents mixed, dies sampled",
    "Flips, and the latent warped, three copies a map",
    "The same, snapped",
    "Flips, and the latent warped to fill each class to 10,000",
]
LATENT_GAIN_NAMES = [
    "None",
    "The latent warped, three copies a map",
    "Flips and quarter rotations",
    "Flips and rotations by any angle",
    "Flips, and the latent warped to fill each class to 10,000",
]
WAFERNET_PARTS_NAMES = [
    "None",
    "Only `wafer` and `failed`",
    "Only those and the two cluster channels",
    "Add the square tower",
    "No rotations, flips or warps",
    "Rotations and flips, but no warps",
    "Adam at a constant 0.003, in place of Muon",
    "Repeat rare classes up to 1,500 maps",
    "The paper's latent noise up to 1,500 maps, from a 5-epoch autoencoder",
]
LOSS_NAMES = ["`cross_entropy`", "`weighted`", "`focal`", "`cost`"]
RARE_CLASSES = ("Donut", "Near-full", "Random", "Scratch")
PAPER_SPLIT, ONE_PERCENT = {"split.kind": "paper"}, {"data.label_fraction": 0.01}
HEADLINE_ROWS: dict[str, Selection] = {
    "WaferNet, unseen lots": ("wafernet", {}),
    "WaferNet from 1% of the labels, unseen lots": ("few_labels", ONE_PERCENT),
    "WaferNet, the paper's split": ("wafernet_splits", PAPER_SPLIT),
    "A vote of three models on 59 features, the paper's split": VOTE,
    "The paper's CNN, its split": PAPER_CNN,
    "The same with its latent noise": PAPER_CNN_WITH_NOISE,
}
NETWORK_ROWS: dict[str, Selection] = {
    "WaferNet, `lot`": ("wafernet", {}),
    "`wafernet_fast`, `lot`": ("precision", {"train.precision": "bfloat16"}),
    "ResNet-18, `lot`": ("resnet18", {}),
    "WaferNet, `paper`": ("wafernet_splits", PAPER_SPLIT),
    "WaferNet, `official`": ("wafernet_splits", {"split.kind": "official"}),
}
FEW_LABELS_ROWS: dict[str, Selection] = {
    f"{fraction:.0%}, {title}": (study, {"data.label_fraction": fraction})
    for fraction in (0.01, 0.1)
    for title, study in (
        ("`wafernet_fast` on those alone", "few_labels_supervised"),
        ("`few_labels`", "few_labels"),
    )
}
LATENT_GAIN_ROWS: dict[str, Selection] = {
    "None": PAPER_CNN,
    LATENT_GAIN_NAMES[1]: ("latent_gain", {"augment.transform": "none"}),
    LATENT_GAIN_NAMES[2]: ("latent_gain", {"augment.method": "none"}),
    LATENT_GAIN_NAMES[4]: ("latent_gain", {"augment.transform": "flips", "augment.method": "latent"}),
}
TABLES: dict[str, Callable[[], str]] = {
    "headline": partial(build_score_table, "Model", HEADLINE_ROWS),
    "networks": partial(build_score_table, "Network and split", NETWORK_ROWS),
    "few_labels": partial(build_score_table, "Labels", FEW_LABELS_ROWS),
    "losses": partial(build_comparison_table, "losses", "`train.loss`", LOSS_NAMES, RARE_CLASSES),
    "precision": partial(
        build_comparison_table, "precision", "`train.precision`", ["`float32`", "`bfloat16`"]
    ),
    "wafernet_parts": partial(build_comparison_table, "wafernet_parts", "Change", WAFERNET_PARTS_NAMES),
    "mixedwm38": partial(build_score_table, "Model", {"Multi-label WaferNet": ("mixedwm38", {})}),
    "mixedwm38_classes": partial(build_class_table, "mixedwm38"),
    "table4": partial(build_paper_table, TABLE4_ROWS),
    "table5": partial(build_paper_table, TABLE5_ROWS),
    "leak_study": partial(build_leakage_table, "leak_study"),
    "leak_study_narrow": partial(build_leakage_table, "leak_study_narrow"),
    "rivals": partial(build_comparison_table, "rivals", "Augmentation", RIVALS_NAMES),
    "latent_search": partial(build_comparison_table, "latent_search", "Augmentation", LATENT_SEARCH_NAMES),
    "latent_gain": partial(build_score_table, "Augmentation", LATENT_GAIN_ROWS),
    "latent_gain_narrow": partial(
        build_comparison_table, "latent_gain_narrow", "Augmentation", LATENT_GAIN_NAMES
    ),
    "model_card": build_model_card_table,
    "studies": build_studies_table,
    **{path.stem: partial(read_output, path) for path in RESULTS_DIRECTORY.glob("*.txt")},
}


def fill_tables(text: str) -> str:
    return TABLE_MARKER.sub(lambda match: match[1] + TABLES[match[2]]() + match[3], text)


def rewrite_pages() -> None:
    for page in PAGES:
        page.write_text(fill_tables(page.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    rewrite_pages()
