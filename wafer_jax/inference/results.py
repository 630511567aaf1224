"""The results and signatures tables, and the reasons that a person should review a wafer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from wafer_jax.signatures.disc import MIN_TESTED_FRACTION, Disc, compute_disc_coordinates
from wafer_jax.signatures.lots.results import LotAnalysis
from wafer_jax.signatures.signature import Signature, WaferSignatures, compute_center
from wafer_jax.wafers import FAIL, NONE, DieCoordinates, Wafers

if TYPE_CHECKING:
    import pandas as pd

COLUMNS = (
    *("source", "lot", "wafer", "dies", "failed", "yield"),
    *("pattern", "confidence", "runner_up", "review", "note"),
    *("patterns", "yield_loss", "yield_outlier", "step"),
)
SIGNATURE_COLUMNS = (
    *("source", "lot", "wafer", "pattern", "bin", "confidence"),
    *("die_count", "yield_loss", "x", "y", "description"),
)
REVIEW_CONFIDENCE_THRESHOLD = 0.7
MIN_DIE_COUNT = 250  # The smallest product of WM-811K with more than a few labeled wafers has about 500.
MAX_OUTSIDE_FRACTION = 0.1  # of the dies, outside the inscribed ellipse; a full rectangle has 0.21
MAX_CLEAN_FAIL_RATE = 0.3  # 99% of WM-811K's `none` maps stay below 0.28.
_DECIMALS = {"yield": 4, "confidence": 4, "yield_loss": 6, "x": 1, "y": 1}


@dataclass(frozen=True, eq=False)
class Analysis:
    """Everything that a model finds on some wafers. Tables and reports are views of it.

    Attributes:
        wafers: The input.
        classes: The model's classes.
        probabilities: [wafer, class], the network's distribution for the main pattern.
        wafer_signatures: The signatures of each wafer.
        outline_reasons: For each wafer, what `get_outline_reasons` returns.
        lots: The lots' own results.
    """

    wafers: Wafers
    classes: tuple[str, ...]
    probabilities: np.ndarray
    wafer_signatures: Sequence[WaferSignatures]
    outline_reasons: Sequence[tuple[str, ...]]
    lots: LotAnalysis

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        """A dict with the keys `COLUMNS` for each wafer, not rounded."""
        ranked = np.argsort(-self.probabilities, axis=1, kind="stable")[:, :2].copy()
        return [
            self._build_row(index, [self.classes[rank] for rank in ranks])
            for index, ranks in enumerate(ranked)
        ]

    def build_results_table(self) -> pd.DataFrame:
        """Return a row for each wafer, with the columns `COLUMNS`."""
        import pandas as pd

        return pd.DataFrame(self.rows, columns=COLUMNS).round(_DECIMALS)

    def build_signatures_table(self) -> pd.DataFrame:
        """Return a row for each signature of a wafer, then of a lot, with `SIGNATURE_COLUMNS` and `mask`."""
        import pandas as pd

        wafers = self.wafers
        rows = [
            (
                wafers.source[index],
                wafers.lot[index],
                wafers.wafer[index],
                *_list_values(signature, wafers.coordinates[index]),
            )
            for index, result in enumerate(self.wafer_signatures)
            for signature in result.signatures
        ]
        rows += [
            (result.lot.source, result.lot.lot, None, *_list_values(signature, result.lot.coordinates))
            for result in self.lots.lots
            for signature in result.signatures
        ]
        return pd.DataFrame(rows, columns=(*SIGNATURE_COLUMNS, "mask")).round(_DECIMALS)

    def _build_row(self, index: int, top_classes: list[str]) -> dict[str, Any]:
        wafers, result, wafer_map = self.wafers, self.wafer_signatures[index], self.wafers.maps[index]
        die_count, fail_count = int(np.count_nonzero(wafer_map)), int(np.count_nonzero(wafer_map == FAIL))
        is_outlier = bool(self.lots.yield_outliers[index])
        reasons = [*self.outline_reasons[index], *["truncated file"] * bool(wafers.truncated[index])]
        bins = wafers.bins[index]
        if not fail_count and bins is not None and len(np.unique(bins[wafer_map > 0])) > 1:
            reasons.append("no die fails, though they are in several bins; check --pass_bins")
        row = dict.fromkeys(COLUMNS)
        if die_count:
            runner_up = next((name for name in top_classes if name != result.pattern), None)
            reasons += _get_pattern_reasons(result, runner_up, fail_count / die_count)
            row.update(pattern=result.pattern, confidence=result.confidence, runner_up=runner_up)
            row.update(patterns="+".join(result.patterns) or NONE, yield_loss=result.yield_loss)
            row["yield"] = 1 - fail_count / die_count
        row.update(source=wafers.source[index], lot=wafers.lot[index], wafer=wafers.wafer[index])
        row.update(dies=die_count, failed=fail_count, yield_outlier=is_outlier, step=wafers.step[index])
        notes = [*reasons, self.lots.notes.get(index), wafers.note[index]]
        row.update(review=bool(reasons) or is_outlier, note="; ".join(filter(None, notes)))
        return row


def _list_values(signature: Signature, coordinates: DieCoordinates | None) -> tuple[Any, ...]:
    return (
        *(signature.pattern, signature.bin, signature.confidence, signature.die_count, signature.yield_loss),
        *(*compute_center(signature.mask, coordinates), signature.description, signature.mask),
    )


def _get_pattern_reasons(result: WaferSignatures, runner_up: str | None, fail_rate: float) -> list[str]:
    reasons = ["zero yield"] if fail_rate == 1 else []
    if result.confidence < REVIEW_CONFIDENCE_THRESHOLD:
        reasons.append(f"unsure: could be {runner_up}")
    if result.pattern == NONE and fail_rate > MAX_CLEAN_FAIL_RATE:
        reasons.append(f"no pattern, but {fail_rate:.0%} of the dies fail")
    return reasons


def get_outline_reasons(wafer_map: np.ndarray, disc: Disc, untested_count: int | None) -> tuple[str, ...]:
    """Return how a map, which lies on `disc`, differs from the whole wafers that a model is trained on."""
    die_count = np.count_nonzero(wafer_map)
    if die_count == 0:
        return ("no tested dies",)
    reasons = [f"too few dies ({die_count})"] if die_count < MIN_DIE_COUNT else []
    inside_count = np.count_nonzero(wafer_map[compute_disc_coordinates(disc).radius <= 1])
    if untested_count and die_count < MIN_TESTED_FRACTION * (die_count + untested_count):
        reasons.append(f"partly tested ({untested_count} of {die_count + untested_count} dies were not)")
    elif die_count - inside_count > MAX_OUTSIDE_FRACTION * die_count:
        reasons.append("not round")
    elif inside_count < MIN_TESTED_FRACTION * disc.area:
        reasons.append(f"partly tested or not round (dies cover {inside_count / disc.area:.0%} of the disc)")
    return tuple(reasons)
