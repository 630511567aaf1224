"""Wafer maps of any shapes, with what is known about each. NumPy only."""

from __future__ import annotations

import hashlib
import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from wafer_jax.errors import InputError

NO_DIE, PASS, FAIL = 0, 1, 2
NONE = "none"
PATTERNS = ("Center", "Donut", "Edge-Loc", "Edge-Ring", "Loc", "Near-full", "Random", "Scratch")
CLASSES = (*PATTERNS, NONE)
MAX_SIDE = 2000
NOTCH_SIDES = ("down", "up", "left", "right")
LABEL_SEPARATOR = "+"


class Bin(NamedTuple):
    """A bin of one wafer. A code has two entries if the file passes some of its dies and fails others."""

    code: str
    name: str | None
    passes: bool


class DieCoordinates(NamedTuple):
    """The cell at [row, column] of a map is the file's die (x + column * x_step, y + row * y_step)."""

    x: int
    y: int
    x_step: int = 1
    y_step: int = 1


@dataclass(frozen=True, eq=False, repr=False)
class Wafers:
    """One map per wafer (2-D uint8: 0 no die, 1 pass, 2 fail), and columns that hold None where unknown.

    Build one with `Wafers.of`. A label of None means unlabeled, which is not the class `none`.
    """

    maps: list[np.ndarray]
    lot: np.ndarray
    wafer: np.ndarray
    label: np.ndarray  # several class names are joined by LABEL_SEPARATOR
    split: np.ndarray  # the data set's own "Training" or "Test"
    source: np.ndarray  # the file that it was read from
    note: np.ndarray  # what the reader assumed
    notch: np.ndarray  # "up", "down", "left" or "right", with the map's first row at the top
    untested: np.ndarray  # how many product dies the file marks as not tested; they are 0 in the map
    untested_mask: np.ndarray  # a boolean array in the map's shape: where those dies are
    bins: np.ndarray  # an int16 array in the map's shape: each die's index into `bin_table`, else -1
    bin_table: np.ndarray  # a tuple of `Bin`
    sites: np.ndarray  # an int16 array in the map's shape: each die's test site, else -1
    coordinates: np.ndarray  # the file's `DieCoordinates`
    pitch: np.ndarray  # (die width, die height) in micrometers
    step: np.ndarray  # the test step, such as "CP1"
    sublot: np.ndarray
    product: np.ndarray
    program: np.ndarray
    tester: np.ndarray
    probe_card: np.ndarray
    start_time: np.ndarray  # seconds since 1970
    truncated: np.ndarray  # True if the file ends before the wafer does, so that dies are missing

    @classmethod
    def of(cls, maps: Iterable[Any], **columns: Any) -> Wafers:
        """Validate maps and their columns.

        Args:
            maps: 2-D arrays of 0, 1 and 2.
            **columns: for each column a sequence with one value per map, or one scalar for all maps.
                A label may be a sequence of class names.

        Raises:
            InputError: if a map or a value is invalid. The message names the wafer.
        """
        maps = list(maps)
        given_names = [name for name in _VALIDATORS if columns.get(name) is not None]
        arrays = {name: _create_column(name, columns.pop(name, None), len(maps)) for name in COLUMNS}
        if columns:
            raise TypeError(f"unknown columns: {', '.join(columns)}")
        for index, value in enumerate(maps):
            try:
                maps[index] = _validate_map(value)
                for name in given_names:
                    if arrays[name][index] is not None:
                        arrays[name][index] = _validate_value(name, arrays[name][index], maps[index].shape)
                if "bins" in given_names and arrays["bins"][index] is not None:
                    _check_bin_indices(arrays["bins"][index], arrays["bin_table"][index])
            except ValueError as error:
                source, wafer_id = arrays["source"][index], arrays["wafer"][index]
                subject = f"wafer {wafer_id}" if wafer_id is not None else f"map {index + 1}"
                raise InputError(f"{f'{source}: ' if source else ''}{subject} {error}") from error
        return cls(maps, **arrays)

    @classmethod
    def concatenate(cls, parts: Sequence[Wafers]) -> Wafers:
        """Return the wafers of all `parts`, in order."""
        if not parts:
            return cls.of([])
        columns = {name: np.concatenate([getattr(part, name) for part in parts]) for name in COLUMNS}
        return cls([wafer_map for part in parts for wafer_map in part.maps], **columns)

    def __len__(self) -> int:
        return len(self.maps)

    def __repr__(self) -> str:
        return f"Wafers({len(self)} maps)"

    def __getitem__(self, key: Any) -> Wafers:
        """Return the wafers at an index, a slice, an array of indices or a boolean mask."""
        # Selecting a few of many wafers by their indices must not take time for each of the others.
        is_index_array = isinstance(key, np.ndarray) and key.dtype.kind == "i"
        indices = np.atleast_1d(key if is_index_array else np.arange(len(self))[key])
        columns = {name: getattr(self, name)[indices] for name in COLUMNS}
        return Wafers([self.maps[index] for index in indices], **columns)

    def with_columns(self, **columns: Any) -> Wafers:
        """Return a copy with `columns` replaced. Their values are not validated."""
        arrays: dict[str, Any] = {
            name: _create_column(name, value, len(self)) for name, value in columns.items()
        }
        return replace(self, **arrays)

    @cached_property
    def fingerprints(self) -> list[bytes]:
        """A hash of each map, equal only for identical maps."""
        return [hashlib.sha256(b"%d,%d," % grid.shape + grid.tobytes()).digest()[:16] for grid in self.maps]


COLUMNS = tuple(field.name for field in fields(Wafers) if field.name != "maps")


def convert_to_wafers(value: Wafers | Iterable[Any]) -> Wafers:
    """Return `Wafers`, one 2-D array, or several such arrays, as `Wafers`."""
    if isinstance(value, Wafers):
        return value
    maps = list(value)
    return Wafers.of([maps] if maps and np.ndim(maps[0]) == 1 else maps)


def split_label(label: str | None) -> tuple[str, ...]:
    """Return the class names in a label such as "Center+Scratch". An unlabeled wafer has none."""
    return tuple(label.split(LABEL_SEPARATOR)) if label else ()


def batch_by_shape(
    maps: Sequence[np.ndarray], max_cells: int = 1 << 20
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield (indices, stacked maps) for maps of one shape: at most `max_cells` cells, or one map."""
    indices_by_shape = defaultdict(list)
    for index, wafer_map in enumerate(maps):
        indices_by_shape[wafer_map.shape].append(index)
    for (height, width), indices in indices_by_shape.items():
        batch_size = max(1, max_cells // (height * width))
        for start in range(0, len(indices), batch_size):
            batch_indices = indices[start : start + batch_size]
            yield np.array(batch_indices), np.array([maps[index] for index in batch_indices])


def _create_column(name: str, value: Any, length: int) -> np.ndarray:
    column = np.empty(length, object)
    if not (value is None or np.isscalar(value)) and len(value) != length:
        raise InputError(f"{name} has {len(value)} values for {length} maps")
    column[:] = value if value is None or np.isscalar(value) else np.fromiter(value, object, length)
    return column


def _validate_map(value: Any) -> np.ndarray:
    grid = np.asarray(value)
    if grid.ndim != 2 or grid.size == 0 or grid.dtype.kind not in "iuf":
        raise ValueError(f"is not a 2-D array of numbers (it has shape {grid.shape} and type {grid.dtype})")
    if max(grid.shape) > MAX_SIDE:
        raise ValueError(f"is {grid.shape[0]}x{grid.shape[1]} dies; the limit is {MAX_SIDE} a side")
    if grid.dtype != np.uint8 or grid.max() > FAIL:
        invalid = grid[(grid != NO_DIE) & (grid != PASS) & (grid != FAIL)]
        if invalid.size:
            raise ValueError(f"has the die value {invalid[0]}; use 0 (no die), 1 (pass) and 2 (fail)")
    return grid.astype(np.uint8, copy=False)


def _validate_value(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    try:
        value = _VALIDATORS[name](value)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"has an invalid value for {name}: {error}") from error
    if isinstance(value, np.ndarray) and value.shape != shape:
        raise ValueError(f"has {name} of shape {value.shape}, but its map has shape {shape}")
    return value


def _check_bin_indices(bins: np.ndarray, bin_table: tuple[Bin, ...] | None) -> None:
    if bins.max() >= len(bin_table or ()):
        raise ValueError(
            f"has the bin index {bins.max()}, but its bin_table has {len(bin_table or ())} entries"
        )


def _validate_index_grid(value: Any) -> np.ndarray:
    grid = np.asarray(value)
    if grid.dtype.kind not in "iu" or grid.min() < -1 or grid.max() > np.iinfo(np.int16).max:
        raise ValueError("expected integers from -1 to 32767")
    return grid.astype(np.int16, copy=False)


def _validate_coordinates(value: Any) -> DieCoordinates:
    coordinates = DieCoordinates(*map(operator.index, value))
    if abs(coordinates.x_step) != 1 or abs(coordinates.y_step) != 1:
        raise ValueError("x_step and y_step must be 1 or -1")
    return coordinates


def _validate_pitch(value: Any) -> tuple[float, float]:
    width, height = map(float, value)
    if not (0 < width < np.inf and 0 < height < np.inf):
        raise ValueError(f"expected a positive width and height, got {width} and {height}")
    return width, height


_VALIDATORS: dict[str, Callable[[Any], Any]] = {
    "label": lambda value: LABEL_SEPARATOR.join(value) or None if isinstance(value, list | tuple) else value,
    "untested_mask": lambda value: np.asarray(value, bool),
    "bin_table": lambda value: tuple(Bin(str(code), name, bool(passes)) for code, name, passes in value),
    "bins": _validate_index_grid,
    "sites": _validate_index_grid,
    "coordinates": _validate_coordinates,
    "pitch": _validate_pitch,
    "start_time": int,
}
