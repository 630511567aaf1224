"""Writes the example files from simulated wafers: python examples/make.py [OUTPUT_DIRECTORY]"""

import gzip
import sys
from pathlib import Path

import numpy as np
import writers

from wafer_jax.data.simulation import simulate_map, simulate_outline
from wafer_jax.wafers import FAIL

BACKGROUND_FAIL_RATE = 0.02  # the fraction of dies that fail at random
FIELD_SHAPE = (5, 4)  # of the exposure field, in dies
REPEATER_DIES = ([9, 20, 33], [14, 35, 24])  # rows and columns that fail on every wafer of SIM-A
PATTERNS = {
    "SIM-A": "none Center+Scratch none Edge-Ring Scratch none Donut Loc Reticle Edge-Loc Random none",
    "SIM-B": "Edge-Loc none Center",
    "SIM-C": "Scratch",
    "SIM-D": "Edge-Ring",
}


def simulate_wafer(label: str, die_mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if label != "Reticle":
        maps = [simulate_map(pattern, die_mask, BACKGROUND_FAIL_RATE, rng) for pattern in label.split("+")]
        return np.max(maps, axis=0)
    wafer_map = simulate_map("none", die_mask, BACKGROUND_FAIL_RATE, rng)
    field_dies = wafer_map[2 :: FIELD_SHAPE[0], 1 :: FIELD_SHAPE[1]]
    field_dies[(field_dies > 0) & (rng.random(field_dies.shape) < 0.9)] = FAIL
    return wafer_map


def simulate_lots() -> dict[str, dict[str, np.ndarray]]:
    """Return the maps by lot and wafer id. The wafers of a lot share one outline, as a real lot's do."""
    rng = np.random.default_rng(1)
    lots = {}
    for lot, patterns in PATTERNS.items():
        shape = simulate_outline(rng, (40, 48) if lot != "SIM-B" else (28, 32))
        lots[lot] = {
            f"W{slot:02}": simulate_wafer(pattern, shape, rng)
            for slot, pattern in enumerate(patterns.split(), 1)
        }
    for wafer_map in lots["SIM-A"].values():
        wafer_map[REPEATER_DIES] = FAIL
    return lots


def write_examples(output_directory: Path) -> None:
    lots = simulate_lots()
    stdf = writers.pack_stdf("SIM-A", lots["SIM-A"])
    labels = [
        f"{lot},{wafer},{pattern}\n"
        for lot, patterns in PATTERNS.items()
        for wafer, pattern in zip(lots[lot], patterns.split(), strict=True)
    ]
    (output_directory / "lot.stdf.gz").write_bytes(gzip.compress(stdf, mtime=0))
    (output_directory / "dies.csv").write_text(writers.format_die_csv("SIM-B", lots["SIM-B"]))
    (output_directory / "wafer.sinf").write_text(writers.format_sinf("SIM-C", "W01", lots["SIM-C"]["W01"]))
    (output_directory / "wafer.g85.xml").write_text(writers.format_g85("SIM-D", "W01", lots["SIM-D"]["W01"]))
    (output_directory / "labels.csv").write_text("lot,wafer,label\n" + "".join(labels))


if __name__ == "__main__":
    write_examples(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
