"""Labels for unlabeled maps, from a model's own predictions."""

import numpy as np

# A bounded correction moves ambiguous maps only, so the unlabeled maps may have another mix of classes.
_MAX_ALIGNMENT_FACTOR = 4
_ALIGNMENT_STEP_COUNT = 30


def align_probabilities(
    probabilities: np.ndarray, class_counts: np.ndarray, is_pattern: np.ndarray
) -> np.ndarray:
    """Scale the patterns' probabilities toward the class fractions of the labeled maps.

    Without this, self-training lets a common class absorb its rarer neighbor. The probability of `none` is
    not changed: people label a far higher fraction of patterned wafers than of clean ones.

    Args:
        probabilities: [map, class].
        class_counts: [class], the number of labeled maps.
        is_pattern: Boolean [class], false for `none`.
    """
    patterns = np.maximum(probabilities[:, is_pattern], 1e-12)
    totals, factors = patterns.sum(1, keepdims=True), np.ones(patterns.shape[1])
    expected_sums = class_counts[is_pattern] / max(class_counts[is_pattern].sum(), 1) * totals.sum()
    scaled = patterns
    for _ in range(_ALIGNMENT_STEP_COUNT):
        factors = np.clip(
            factors * expected_sums / scaled.sum(0), 1 / _MAX_ALIGNMENT_FACTOR, _MAX_ALIGNMENT_FACTOR
        )
        scaled = patterns * factors
        scaled *= totals / scaled.sum(1, keepdims=True)
    aligned = probabilities.copy()
    aligned[:, is_pattern] = scaled
    return aligned


def select_confident_indices(probabilities: np.ndarray, fraction: float) -> np.ndarray:
    """Return the sorted indices of the most confident `fraction` of each predicted class's maps.

    One threshold for all classes would select almost only the easiest class.
    """
    predicted, order = probabilities.argmax(1), np.argsort(-probabilities.max(1), kind="stable")
    members = (order[predicted[order] == index] for index in np.unique(predicted))
    return np.sort(np.concatenate([indices[: max(1, round(fraction * len(indices)))] for indices in members]))
