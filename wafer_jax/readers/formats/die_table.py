"""Die tables: one row per test, with x, y and a bin or a result, as delimited text or in a worksheet."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from wafer_jax.errors import InputError
from wafer_jax.readers import delimited
from wafer_jax.readers.base import ReaderOutput, ReadOptions, Source, WaferError
from wafer_jax.readers.formats import die_columns, die_coordinates, die_results, die_retests, die_summaries
from wafer_jax.readers.formats.die_rows import Column, DieRows, parse_number, read_die_rows
from wafer_jax.readers.formats.die_sections import Sections
from wafer_jax.readers.header import LOT_KEYS, WAFER_KEYS
from wafer_jax.readers.identifiers import get_id_key
from wafer_jax.readers.limits import CellBudget, check_grid_size
from wafer_jax.readers.records import UNTESTED, WaferRecord, rasterize_dies
from wafer_jax.wafers import FAIL, MAX_SIDE, NO_DIE, PASS

_MAX_HEADER_CANDIDATES = 8
_MIN_WAFER_ROWS = 50  # After wafers of this size, a last wafer of one row is not plausible.
_MAX_ROWS_BEFORE_DIES = 100  # of units and limits

type TableFinder = Callable[[Callable[[list[str]], bool]], Iterator[delimited.Table]]


def read_wafers(source: Source, options: ReadOptions) -> ReaderOutput:
    """Yield the wafers of a die table in delimited text, and nothing for other text."""
    yield from parse_text(source.text, CellBudget(source.size), options)


def parse_text(text: str, budget: CellBudget, options: ReadOptions) -> ReaderOutput:
    """Yield the wafers of the die table in `text`, if there is one."""
    if re.match(r'("[^"\n]*[,;\t][^"\n]*"\n){3}', text):  # Excel quotes each line that it did not split.
        text = re.sub(r'(?m)^"([^"\n]*)"$', r"\1", text)
    hint = "" if "y" in options.columns else die_columns.HEADER_HINT
    if table := select_table(lambda is_header: delimited.find_tables(text, is_header, hint), options):
        yield from parse_table(table, budget, options)


def select_table(find_tables: TableFinder, options: ReadOptions) -> delimited.Table | None:
    """Return the first table whose header has dies below it. A title can also mention x, y and bin."""
    fallback, partial = None, None
    candidates = find_tables(lambda cells: die_columns.has_coordinates(cells, options))
    for table in itertools.islice(candidates, _MAX_HEADER_CANDIDATES):
        is_complete = die_columns.is_header(table.headers, options)
        try:
            first_block = next(table.blocks, None)
        except delimited.UnclosedQuoteError:
            is_source_code = table.separator == " " or re.search(r'[="]|\):', "".join(table.headers))
            if is_complete and not is_source_code:
                raise
            continue
        table = table._replace(blocks=itertools.chain(filter(None, [first_block]), table.blocks))
        has_dies = first_block is not None and _has_dies(table, first_block, options)
        if has_dies and is_complete:
            return table
        if has_dies:
            partial = partial or table  # Its result column may be recognized by its values.
        elif is_complete:
            fallback = fallback or table
    return partial or fallback


def parse_table(table: delimited.Table, budget: CellBudget, options: ReadOptions) -> ReaderOutput:
    """Yield a record or an error for each wafer in `table`, in the order of their first rows."""
    parser = _TableParser(die_summaries.remove_summary_rows(read_die_rows(table, options)), options)
    items: list[tuple[np.ndarray, WaferRecord | WaferError]] = []
    for indices in parser.wafer_rows:
        height, width = (int(np.ptp(values[indices])) + 1 for values in (parser.y, parser.x))
        budget.reserve(height * width * (max(height, width) <= MAX_SIDE))
        try:
            items += parser.build_records(indices)
        except InputError as error:
            items.append((indices, WaferError(parser.get_id("wafer", indices[0]), error)))
    messages, error_indices = [""], np.zeros(len(parser.x), np.int32)
    for scope, message in parser.find_errors():
        error_indices[scope] = len(messages)
        messages.append(message)
    for indices, item in items:
        message = messages[error_indices[indices].max()]
        yield WaferError(item.wafer, message) if message and isinstance(item, WaferRecord) else item


def _has_dies(table: delimited.Table, block: delimited.RowBlock, options: ReadOptions) -> bool:
    """Whether a row with numeric coordinates comes before any further header."""
    indices = die_columns.find_columns(table.headers, options)
    for index in range(min(len(block.lengths), _MAX_ROWS_BEFORE_DIES)):
        cells = block.get_row(index)
        # R writes row names in a first column that has no header.
        for offset in range(1 + (len(cells) > len(table.headers))):
            values = [cells[column] for axis in "xy" if (column := indices[axis] + offset) < len(cells)]
            if len(values) == 2 and not any(math.isnan(parse_number(value)) for value in values):
                return True
        if die_columns.is_header(cells, options):
            break
    return False


class _TableParser:
    """The columns of one die table, from which it builds a record for each wafer."""

    def __init__(self, rows: DieRows, options: ReadOptions) -> None:
        self.rows, self.options, self.sections = rows, options, Sections(rows)
        self.ids = {"lot": self._read_ids("lot", LOT_KEYS), "wafer": self._read_ids("wafer", WAFER_KEYS)}
        self.wafer_rows = _group_rows(*map(_encode_ids, self.ids.values()))
        x_axis, y_axis = (die_coordinates.parse_axis(rows, axis) for axis in "xy")
        self.x, self.y = x_axis.indices, y_axis.indices
        self.pitch = (x_axis.pitch, y_axis.pitch) if x_axis.pitch and y_axis.pitch else None
        self.notes = [*x_axis.notes, *y_axis.notes]
        self._expand_fields()
        self.results = die_results.resolve_results(rows, self.sections, self._find_rectangle(), options)
        self.notes[:0] = self.results.notes
        if rows.unplaced_count:
            self.notes.append(f"{rows.unplaced_count} of the file's rows have no coordinates")
        self.final_statuses = self.results.statuses.copy()
        self.order = die_retests.parse_test_order(rows)
        self.sites = _parse_sites(rows.columns.get("site"))

    def get_id(self, role: str, row_index: int) -> str | None:
        column = self.ids[role]
        return column.texts[column.indices[row_index]] or None

    def build_records(self, indices: np.ndarray) -> list[tuple[np.ndarray, WaferRecord]]:
        """Return the record of the wafer in rows `indices`, or one for each test step, each with its rows."""
        die_summaries.check_outliers(self.x[indices], self.y[indices], self.rows.line_numbers[indices])
        check_grid_size(np.ptp(self.y[indices]) + 1, np.ptp(self.x[indices]) + 1)
        groups, step_column = [indices], self._get_step_column()
        if step_column and np.ptp(step_column.indices[indices]):
            repeats = die_retests.find_repeats(self.x, self.y, self._sort_rows(indices)[0])
            if "step" in self.options.columns or die_retests.separates_tests(
                step_column, repeats, self.results.statuses
            ):
                groups = [indices[group] for group in _group_rows(step_column.indices[indices])]
        return [(group, self._build_record(group, step_column)) for group in groups]

    def find_errors(self) -> Iterator[tuple[slice, str]]:
        """Yield the rows of each error that is not confined to one wafer. Call it after `build_records`."""
        row_count = len(self.x)
        if self.rows.is_truncated:
            yield slice(row_count - 1, row_count), "is truncated in the file's last line, and is left out"
        *others, last = self.wafer_rows
        is_lone_row = len(last) == 1 and last[0] == row_count - 1 and not self.options.merge_retests
        if is_lone_row and others and min(map(len, others)) >= _MIN_WAFER_ROWS:
            yield (
                slice(row_count - 1, row_count),
                f"has only line {self.rows.line_numbers[-1]}; delete it if it is a summary row",
            )
        if not self.rows.unplaced_count:
            yield from self.sections.check_totals(self.results.statuses, self.final_statuses, self.options)

    def _build_record(self, indices: np.ndarray, step_column: Column | None) -> WaferRecord:
        orderings = self._sort_rows(indices)
        record = self._rasterize(orderings[0])
        notes = list(self.notes)
        if np.count_nonzero(record.statuses) < np.count_nonzero(self.results.statuses[indices]):
            notes += self._check_repeats(orderings, record)
        gross_count = self.sections.get_headers(indices[0])[1].get_count("total(die|dies|dice|chips)") or 0
        if gross_count > len(self.x):
            record.truncated = True
            notes.append(
                f"the file states {gross_count} dies but has {len(self.x)} rows; it may be truncated"
            )
        record.lot, record.wafer = (self.get_id(role, indices[0]) for role in ("lot", "wafer"))
        record.notes = tuple(notes)
        attributes: dict[str, Any] = {}
        for header in dict.fromkeys(self.sections.get_headers(indices[0])):
            attributes |= header.get_attributes() | (
                {"notch": header.get_notch()} if header.get_notch() else {}
            )
        columns = {role: self.rows.columns.get(role) for role in die_columns.ATTRIBUTE_ROLES} | {
            "step": step_column
        }
        for name, column in columns.items():
            if not column:
                continue
            text_indices = column.indices[indices]
            if not np.ptp(text_indices) and (text := column.texts[int(text_indices[0])]):
                attributes[name] = text
        if self.order.times is not None and 1e8 < (start_time := self.order.times[indices].min()) < 1e10:
            attributes["start_time"] = int(start_time)
        vars(record).update(attributes | ({"pitch": self.pitch} if self.pitch else {}))
        return record

    def _check_repeats(self, orderings: list[np.ndarray], record: WaferRecord) -> list[str]:
        """Verify that the repeated dies are retests in a known order, and return notes on them."""
        statuses = self.results.statuses
        repeats = die_retests.find_repeats(self.x, self.y, orderings[0][statuses[orderings[0]] != NO_DIE])
        has_result = statuses[repeats.later] != UNTESTED
        self.final_statuses[repeats.earlier[has_result]] = NO_DIE
        if not self.options.merge_retests:
            die_retests.check_retests(self.rows, repeats, statuses, self.order)
            if any(
                not np.array_equal(self._rasterize(other).statuses, record.statuses)
                for other in orderings[1:]
            ):
                raise InputError(
                    f"its retests depend on the column {self.order.header!r}, whose order is ambiguous; "
                    "write dates as YYYY-MM-DD, or name a column of test numbers with --columns=order=HEADER"
                )
            earlier, later = statuses[repeats.earlier], statuses[repeats.later]
            if not self.order.readings[0] and (later == FAIL).all() and np.count_nonzero(earlier == PASS) > 2:
                raise InputError(
                    "every repeated die fails in its later row, so the retests may be listed newest first; "
                    "name their order with --columns=order=HEADER, or give --merge_retests if a later row is "
                    "a later test"
                )
        return [f"{len(repeats.later)} rows are retests, and each die's last test is used"]

    def _sort_rows(self, indices: np.ndarray) -> list[np.ndarray]:
        """Return `indices` in test order, for each reading of the order columns."""
        orderings = []
        for keys in self.order.readings:
            values = [key[indices] for key in keys]
            order = np.lexsort(values) if values else np.arange(len(indices))
            orderings.append(indices[order])
        return orderings

    def _rasterize(self, indices: np.ndarray) -> WaferRecord:
        bin_column = self.results.bin_column
        record = rasterize_dies(
            self.x[indices],
            self.y[indices],
            self.results.statuses[indices],
            y_step=self.options.y_step,
            bins=bin_column.indices[indices] if bin_column else None,
            sites=None if self.sites is None else self.sites[indices],
            bin_codes=bin_column.codes if bin_column else (),
            bin_names=bin_column.names if bin_column else {},
        )
        if bin_column and record.bins is not None and "" in bin_column.counts:
            record.bins[record.bins == bin_column.codes.index("")] = -1
        return record

    def _read_ids(self, role: str, key_patterns: Iterable[str]) -> Column:
        """Return the lot or wafer id of each row. An empty cell repeats the one above it."""
        column = self.rows.columns.get(role) or Column(role, *self.sections.get_ids(key_patterns))
        has_id = np.array(list(map(bool, column.texts)))[column.indices]
        if has_id.all() or not has_id.any():
            return column
        if role in self.rows.columns and not has_id[-1] and has_id.mean() > 0.9:
            line_number = self.rows.line_numbers[np.flatnonzero(has_id)[-1] + 1]
            raise InputError(
                f"line {line_number} has no {role} id, unlike the others; delete it if it is a summary row"
            )
        return column._replace(
            indices=column.indices[np.maximum.accumulate(np.where(has_id, np.arange(len(has_id)), 0))]
        )

    def _get_step_column(self) -> Column | None:
        column = self.rows.columns.get("order")  # `Insertion` may hold steps, such as CP1 and CP2.
        if (
            column
            and column.header.lower().startswith("insertion")
            and column.texts[column.indices[0]][:1].isalpha()
        ):
            return self.rows.columns.get("step", column)
        return self.rows.columns.get("step")

    def _expand_fields(self) -> None:
        if expanded := die_coordinates.expand_fields(self.rows, self.x, self.y):
            indices = self.wafer_rows[0]
            die_counts = [
                die_retests.find_repeats(x, y, indices).die_count for x, y in ((self.x, self.y), expanded)
            ]
            if die_counts[1] > die_counts[0]:
                self.x, self.y = expanded
                self.pitch = None
                self.notes.append("x and y are combined with the shot or subdie coordinates")

    def _find_rectangle(self) -> np.ndarray | None:
        """Return the first wafer's row indices as a grid, if its rows fill one."""
        indices = self.wafer_rows[0]
        x, y = self.x[indices], self.y[indices]
        shape = int(np.ptp(y)) + 1, int(np.ptp(x)) + 1
        return indices[np.lexsort((x, y))].reshape(shape) if math.prod(shape) == len(indices) else None


def _encode_ids(column: Column) -> np.ndarray:
    """Return an integer for each row's id, equal for spellings such as `01` and `1`."""
    index_by_key: dict[str, int] = {}
    lookup = [index_by_key.setdefault(get_id_key(text), len(index_by_key)) for text in column.texts]
    return np.array(lookup, np.min_scalar_type(len(lookup)))[column.indices]


def _group_rows(*keys: np.ndarray) -> list[np.ndarray]:
    """Return the row indices for each combination of `keys`, in the order of their first rows."""
    order = np.lexsort(keys)
    is_boundary = np.logical_or.reduce([np.diff(key[order]) != 0 for key in keys])
    return sorted(np.split(order, np.flatnonzero(is_boundary) + 1), key=lambda indices: indices[0])


def _parse_sites(column: Column | None) -> np.ndarray | None:
    if column is None:
        return None
    numbers = map(parse_number, column.texts)
    return np.array([int(site) if 0 <= site < 1 << 15 else -1 for site in numbers], np.int16)[column.indices]
