"""Where the lot report draws each map: in a frame that spans the whole wafer, which a lot's maps share."""

from typing import NamedTuple

import numpy as np

from wafer_jax.geometry import get_bounding_box
from wafer_jax.signatures.disc import fill_outline, fit_disc
from wafer_jax.signatures.lots.results import Lot
from wafer_jax.wafers import NO_DIE, Wafers


class Box(NamedTuple):
    """A rectangle of cells. It may extend beyond its grid."""

    top: int
    left: int
    height: int
    width: int

    @property
    def slices(self) -> tuple[slice, slice]:
        """The index of the box, if it is inside its grid."""
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    def subtract_origin(self, origin: "Box") -> "Box":
        """Return the box in coordinates that start at the first cell of `origin`."""
        return self._replace(top=self.top - origin.top, left=self.left - origin.left)


def get_die_mask(wafers: Wafers, index: int) -> np.ndarray:
    """Return a boolean array in the shape of map `index`, true at its tested and untested dies."""
    is_tested, untested_mask = wafers.maps[index] != NO_DIE, wafers.untested_mask[index]
    return is_tested if untested_mask is None else is_tested | untested_mask


def find_bounding_box(mask: np.ndarray) -> Box:
    """Return the smallest box that contains the true cells; the whole grid if there is none."""
    rows, columns = (range(size)[span] for span, size in zip(get_bounding_box(mask), mask.shape, strict=True))
    return Box(rows.start, columns.start, len(rows), len(columns))


def compute_frames(wafers: Wafers, lot: Lot) -> tuple[Box, list[Box]]:
    """Return the lot's frame in its grid, and the same frame in the grid of each of its records.

    The frame contains every die and the wafer's disc, so a partly tested wafer is not stretched.
    """
    records = list(zip(lot.rows.tolist(), lot.offsets.tolist(), lot.rotations.tolist(), strict=True))
    die_mask, map_boxes = np.zeros(lot.shape, bool), []
    for index, (top, left), rotation in records:
        rotated_mask = np.rot90(get_die_mask(wafers, index), rotation)
        map_boxes.append(Box(top, left, *rotated_mask.shape))
        die_mask[map_boxes[-1].slices] |= rotated_mask
    first_index, _, first_rotation = records[0]
    pitch = wafers.pitch[first_index]
    frame = _enclose_disc(die_mask, pitch[::-1] if pitch and first_rotation % 2 else pitch)
    return frame, [
        _rotate_clockwise(frame.subtract_origin(map_box), map_box.height, map_box.width, rotation)
        for map_box, (_, _, rotation) in zip(map_boxes, records, strict=True)
    ]


def _enclose_disc(die_mask: np.ndarray, pitch: tuple[float, float] | None) -> Box:
    box, disc = find_bounding_box(die_mask), fit_disc(fill_outline(die_mask), pitch)
    centers, radii = (
        np.array([disc.center_row, disc.center_column]),
        np.array([disc.row_radius, disc.column_radius]),
    )
    start = np.minimum(np.rint(centers - radii + 0.5), box[:2]).astype(int)
    disc_end, box_end = np.rint(centers + radii + 0.5), np.add(box[:2], box[2:])
    end = np.maximum(disc_end, box_end).astype(int)
    return Box(*start.tolist(), *(end - start).tolist())


def _rotate_clockwise(box: Box, grid_height: int, grid_width: int, quarter_rotations: int) -> Box:
    for _ in range(quarter_rotations % 4):
        box = Box(box.left, grid_height - box.top - box.height, box.width, box.height)
        grid_height, grid_width = grid_width, grid_height
    return box
