"""Operations on boolean areas. They are several times as fast as SciPy's on small maps."""

import numpy as np

FOUR_NEIGHBORS = np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], bool)
EIGHT_NEIGHBORS = np.ones((3, 3), bool)


def find_neighbors(area: np.ndarray) -> np.ndarray:
    """Return the cells of a boolean [..., height, width] that have a true 4-neighbor."""
    neighbors = np.zeros(area.shape, bool)
    neighbors[..., 1:, :] = area[..., :-1, :]
    neighbors[..., :-1, :] |= area[..., 1:, :]
    neighbors[..., 1:] |= area[..., :-1]
    neighbors[..., :-1] |= area[..., 1:]
    return neighbors


def dilate(area: np.ndarray, step_count: int = 1) -> np.ndarray:
    """Return a boolean [height, width] with the cells added that are up to `step_count` 4-neighbors away."""
    for _ in range(step_count):
        area = area | find_neighbors(area)
    return area


def close_gaps(area: np.ndarray) -> np.ndarray:
    """Return a boolean [height, width] with its gaps of up to two cells filled."""
    return ~dilate(~dilate(area))
