"""Writes simulated lots for the engineer's guide: python examples/history.py OUTPUT_DIRECTORY

`lots/` gets eight STDF files, and `labels.csv` what an engineer would call their wafers. Some wafers have a
cluster beside the notch, `Notch-Loc`, which is not a class of the bundled model. So does one in `new.stdf`.
"""

import sys
from pathlib import Path

import numpy as np
import writers

from wafer_jax.data.simulation import simulate_map, simulate_outline
from wafer_jax.geometry import compute_normalized_coordinates
from wafer_jax.wafers import FAIL

LOT_COUNT = 8
LABELS = ("Notch-Loc", "none", "Edge-Loc", "Notch-Loc", "Scratch", "none", "Edge-Loc", "Center")
BACKGROUND_FAIL_RATE = 0.03


def simulate_wafer(label: str, die_mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if label not in ("Notch-Loc", "Edge-Loc"):
        return simulate_map(label, die_mask, BACKGROUND_FAIL_RATE, rng)
    y, x = compute_normalized_coordinates(die_mask.shape)
    # The angle is measured from the notch, which is at the bottom.
    angle = rng.normal(0, 0.05) if label == "Notch-Loc" else rng.uniform(0.8, 2 * np.pi - 0.8)
    is_near = np.hypot(y - np.cos(angle), x - np.sin(angle)) < rng.uniform(0.3, 0.45)
    wafer_map = simulate_map("none", die_mask, BACKGROUND_FAIL_RATE, rng)
    wafer_map[die_mask & is_near & (rng.random(die_mask.shape) < 0.9)] = FAIL
    return wafer_map


def write_history(output_directory: Path) -> None:
    rng, rows = np.random.default_rng(0), ["lot,wafer,label"]
    die_mask = simulate_outline(rng, (34, 40))
    (output_directory / "lots").mkdir(parents=True, exist_ok=True)
    for lot in (f"SIM-{number}" for number in range(1, LOT_COUNT + 1)):
        labels = {f"W{slot:02}": label for slot, label in enumerate(rng.permutation(LABELS).tolist(), 1)}
        maps = {wafer: simulate_wafer(label, die_mask, rng) for wafer, label in labels.items()}
        (output_directory / "lots" / f"{lot}.stdf").write_bytes(writers.pack_stdf(lot, maps))
        rows += [f"{lot},{wafer},{label}" for wafer, label in labels.items()]
    (output_directory / "labels.csv").write_text("\n".join(rows) + "\n")
    maps = {f"W{slot:02}": simulate_wafer(label, die_mask, rng) for slot, label in enumerate(LABELS[:3], 1)}
    (output_directory / "new.stdf").write_bytes(writers.pack_stdf("SIM-NEW", maps))


if __name__ == "__main__":
    write_history(Path(sys.argv[1]))
