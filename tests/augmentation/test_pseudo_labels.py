import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from wafer_jax.augmentation.pseudo_labels import align_probabilities, select_confident_indices

IS_PATTERN = np.array([True, True, True, False])


@given(st.integers(0, 999))
def test_alignment_reaches_the_labeled_fractions_and_keeps_none(seed):
    probabilities = np.random.default_rng(seed).dirichlet([1, 1, 1, 1], 300)
    aligned = align_probabilities(probabilities, np.array([50, 30, 20, 900]), IS_PATTERN)
    np.testing.assert_allclose(aligned.sum(1), 1)
    np.testing.assert_array_equal(aligned[:, 3], probabilities[:, 3])
    np.testing.assert_allclose(aligned[:, :3].sum(0) / aligned[:, :3].sum(), [0.5, 0.3, 0.2], atol=1e-3)


def test_alignment_keeps_confident_predictions_when_a_labeled_class_is_absent():
    probabilities = np.tile([0.01, 0.97, 0.01, 0.01], (50, 1))
    assert set(align_probabilities(probabilities, np.array([99, 1, 0, 0]), IS_PATTERN).argmax(1)) == {1}


def test_confident_maps_are_selected_within_each_class():
    first = np.array([0.99, 0.96, 0.98, 0.97, 0.4, 0.3])
    assert select_confident_indices(np.column_stack([first, 1 - first]), 0.5).tolist() == [0, 2, 5]
