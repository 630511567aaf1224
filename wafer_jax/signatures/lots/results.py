"""A lot, and the results of analyzing lots."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wafer_jax.signatures.signature import Signature
from wafer_jax.wafers import DieCoordinates


@dataclass(frozen=True, eq=False, slots=True)
class Lot:
    """Wafers of one lot, product and test step, placed on a common grid.

    A record is one row of `Wafers`; a retested wafer has several. `np.rot90(map, rotations[i])` of record
    `i` has its first cell at `offsets[i]` in the grid. Where records of a wafer overlap, the last decides.

    Attributes:
        lot: The lot id, or None where the files give none.
        source: The file that holds every record, else their common directory. None if there is neither.
        product: The product, where the files name it.
        step: The test step, where the files name it.
        rows: [record], indices into `Wafers`, by slot and then in the order of testing.
        wafer_indices: [record], the wafer of each record, from 0.
        offsets: [record, 2], row and column.
        rotations: [record], counterclockwise quarter rotations.
        primary_rows: [wafer], the index into `Wafers` of each wafer's record with the most tested dies.
        slots: [wafer], ascending: the number in each wafer's id, else its position from 1.
        shape: The grid's height and width.
        notch: The notch's side in the grid.
        coordinates: The file's die coordinates of the grid.
    """

    lot: str | None
    source: str | None
    product: str | None
    step: str | None
    rows: np.ndarray
    wafer_indices: np.ndarray
    offsets: np.ndarray
    rotations: np.ndarray
    primary_rows: np.ndarray
    slots: np.ndarray
    shape: tuple[int, int]
    notch: str | None
    coordinates: DieCoordinates | None

    @property
    def wafer_count(self) -> int:
        """The number of wafers, with a retested wafer counted once."""
        return len(self.primary_rows)

    @property
    def primary_records(self) -> np.ndarray:
        """[wafer], the index into `rows` of each of `primary_rows`."""
        return np.flatnonzero(self.rows == self.primary_rows[self.wafer_indices])


@dataclass(frozen=True, eq=False, slots=True)
class LotSignature(Signature):
    """A signature of a whole lot: `mask` is in the lot's grid, and `yield_loss` of the lot's tested dies.

    Attributes:
        rows: Indices into `Wafers` of the wafers that have it.
    """

    rows: tuple[int, ...] = ()


class BinCount(NamedTuple):
    """The number of failed dies in one fail bin."""

    code: str
    name: str | None
    die_count: int


@dataclass(frozen=True, eq=False, slots=True)
class LotResult:
    """One lot's yield and what explains its loss.

    Attributes:
        lot: The lot.
        tested_count: Tested dies, over all wafers.
        failed_count: Dies that failed their last test.
        signatures: The lot's own signatures, largest loss first.
        pattern_losses: The fraction of tested dies lost to each pattern, of the lot or of its wafers,
            largest first. No die counts twice.
        bin_pareto: The fail bins, largest first. Empty where the files have no bins.
    """

    lot: Lot
    tested_count: int
    failed_count: int
    signatures: tuple[LotSignature, ...]
    pattern_losses: dict[str, float]
    bin_pareto: tuple[BinCount, ...]

    @property
    def lot_yield(self) -> float:
        """The fraction of tested dies that pass."""
        return 1 - self.failed_count / self.tested_count

    @property
    def signature_loss(self) -> float:
        """The fraction of tested dies lost to signatures."""
        return sum(self.pattern_losses.values())

    @property
    def random_loss(self) -> float:
        """The fraction of tested dies that fail and that no signature explains."""
        return max(0.0, 1 - self.lot_yield - self.signature_loss)


@dataclass(frozen=True, eq=False, slots=True)
class LotAnalysis:
    """The results for every lot.

    Attributes:
        lots: In order of first appearance.
        lot_indices: [row of `Wafers`], an index into `lots`; -1 for a map without a tested die.
        yield_outliers: [row of `Wafers`], boolean.
        notes: For some rows of `Wafers`, text for the `note` column.
        wafer_yields: [row of `Wafers`], the yield after retests at a wafer's primary record, else NaN.
    """

    lots: tuple[LotResult, ...]
    lot_indices: np.ndarray
    yield_outliers: np.ndarray
    notes: dict[int, str]
    wafer_yields: np.ndarray


class Commonality(NamedTuple):
    """A row of the commonality table. Confounded attributes, and their values, are joined by ` or `.

    `rate` and `other_rate` are the fractions of wafers with `pattern`, among the `wafer_count` wafers that
    have the value and among the others. Where `pattern` is `yield`, they are mean yields.
    """

    attribute: str
    value: str
    pattern: str
    wafer_count: int
    rate: float
    other_rate: float
    p_value: float
