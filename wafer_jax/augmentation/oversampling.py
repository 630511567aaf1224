"""Which training examples to copy, and the copies that need no network."""

from collections.abc import Mapping

import numpy as np

from wafer_jax import geometry

MATHWORKS_SYMMETRIES = (5, 7, 4, 2, 6)  # two flips and three quarter rotations


def sample_oversampling_indices(
    labels: np.ndarray, targets: Mapping[int, int], rng: np.random.Generator
) -> np.ndarray:
    """Return the indices to copy, evenly, so that each label has `targets[label]` examples."""
    members = {label: np.flatnonzero(labels == label) for label in np.unique(labels)}
    return np.concatenate(
        [
            np.resize(rng.permutation(indices), max(0, targets[label] - len(indices)))
            for label, indices in members.items()
        ]
    )


def sample_same_class_indices(
    labels: np.ndarray, indices: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return, for each of `indices`, a random index with the same integer label."""
    counts = np.bincount(labels)
    starts = np.cumsum(counts) - counts
    classes = labels[indices]
    offsets = rng.integers(counts[classes])
    positions = starts[classes] + offsets
    return np.argsort(labels, kind="stable")[positions]


def create_symmetric_copies(grids: np.ndarray) -> np.ndarray:
    """Return MathWorks' five copies of square [map, side, side, channel], one block after another."""
    return np.concatenate([geometry.apply_symmetry(grids, index, (1, 2)) for index in MATHWORKS_SYMMETRIES])
