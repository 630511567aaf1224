"""Training, validation and test splits, folds and stratified samples. Nothing is fitted before a split."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from wafer_jax.data.duplicates import group_near_duplicates, merge_groups
from wafer_jax.errors import InputError
from wafer_jax.wafers import FAIL, NONE, Wafers

KINDS = ("paper", "lot", "official", "stratified", "shape")
MAP_LEVEL_KINDS = ("paper", "stratified")  # The other kinds keep each lot in one set.
MIN_PER_CLASS = 20  # The number of maps of each class that `subsample_wafers` keeps.
_FOLD_KINDS = ("lot", "stratified")
_PAPER_SEED, _PAPER_TEST_FRACTION = 42, 0.25
_SPARSE_FAILED_COUNT = 5  # Unrelated maps with fewer failed dies are often identical.
_LARGE_GROUP_FRACTION = 0.2


class Split(NamedTuple):
    """Disjoint, sorted arrays of wafer indices that together cover the data set."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray


PARTS = Split._fields


def create_split(
    wafers: Wafers,
    *,
    kind: str,
    seed: int,
    test_share: float,
    validation_share: float,
    folds: int = 0,
    fold: int = 0,
    known_classes: Sequence[str] = (),
) -> Split:
    """Split `wafers` by class. Near duplicates stay together, except across a published test set.

    Args:
        wafers: A label may be several class names joined by `+`; the combination is then the stratum.
        kind: One of `KINDS`. `paper` and `official` have published test sets, which no argument changes.
        seed: Seeds the choice of test maps, folds and validation maps.
        test_share: The test fraction of each class. Unused with folds.
        validation_share: The validation fraction of the maps that are not in the test set.
        folds: With 2 or more, the number of folds. Their test sets hold every map once.
        fold: The index of the fold that is the test set.
        known_classes: Classes of a pretrained model, which may have any number of maps.

    Raises:
        InputError: If a class has fewer than three maps or none for training, or a set would be empty.
    """
    _validate_options(kind, folds, fold)
    class_counts = _count_classes(wafers.label)
    for name in sorted(class_counts.keys() - {*known_classes}):
        if class_counts[name] < len(PARTS):
            raise InputError(
                f"class {name} has too few maps to split: {class_counts[name]}, and it needs {len(PARTS)}"
            )
    rng, strata = np.random.default_rng(seed), _compute_strata(wafers.label)
    groups = _compute_groups(wafers, by_lot=kind not in MAP_LEVEL_KINDS)

    if kind == "paper":
        is_test = _select_paper_test_maps(wafers)
    elif kind == "official":
        is_test = _select_official_test_maps(wafers)
    elif folds >= 2:
        is_test = assign_folds(strata, groups, folds, rng) == fold
    else:
        is_test = _select_held_out_groups(strata, groups, test_share, rng)
    if kind == "shape":  # Measures false alarms on unfamiliar products.
        is_test |= np.isin(groups, groups[(wafers.label == NONE) & (wafers.split == "Test")])
        groups = _compute_ids(tuple(sorted(wafer_map.shape)) for wafer_map in wafers.maps)

    is_validation = np.zeros_like(is_test)
    if not is_test.all():
        is_validation[~is_test] = _select_held_out_groups(
            strata[~is_test], groups[~is_test], validation_share, rng
        )
    split = Split(*map(np.flatnonzero, (~is_test & ~is_validation, is_validation, is_test)))

    trained_classes = {*_count_classes(wafers.label[split.train]), *known_classes}
    if untrained := sorted(class_counts.keys() - trained_classes):
        raise InputError(f"the {kind} split leaves class {untrained[0]} with no training map")
    for split_name, indices in zip(PARTS, split, strict=True):
        if not len(indices):
            remedy = "" if kind == "stratified" else ", or use --config.split.kind=stratified"
            raise InputError(
                f"the {kind} split leaves the {split_name} set empty: there are too few lots or maps "
                f"(those linked by near duplicates count as one). Add more{remedy}"
            )
    return split


def sample_stratified_indices(labels: np.ndarray, size: int, seed: int, min_per_class: int = 1) -> np.ndarray:
    """Return sorted indices of a sample of `labels` [n] that keeps the class fractions.

    The sample has `size` elements, or more if `min_per_class` of each class needs more. For one `seed`, a
    smaller sample is a subset of a larger one.
    """
    order = np.random.default_rng(seed).permutation(len(labels))
    class_ids = _compute_ids(labels)[order]
    priorities = np.empty(len(order))
    for class_id, count in enumerate(np.bincount(class_ids)):
        ranks = np.arange(count)
        priorities[class_ids == class_id] = np.where(ranks < min_per_class, 0, ranks / count)
    sample_size = max(size, np.count_nonzero(priorities == 0))
    return np.sort(order[np.argsort(priorities, kind="stable")[:sample_size]])


def sample_balanced_indices(labels: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Sample equally many maps of each class, about `size` in all; every map if `size` is 0.

    Returns:
        Indices into the class indices `labels` [n], and weights that restore the class counts.
    """
    if size == 0 or size >= len(labels):
        return np.arange(len(labels)), np.ones(len(labels))
    indices = sample_stratified_indices(labels, 0, seed=0, min_per_class=size // len(np.unique(labels)))
    sampled_labels = labels[indices]
    return indices, np.bincount(labels)[sampled_labels] / np.bincount(sampled_labels)[sampled_labels]


def select_labeled_indices(labels: np.ndarray, fraction: float, seed: int) -> np.ndarray:
    """Return sorted indices of the `fraction` of `labels` [n] that stay visible, at least one per class."""
    return sample_stratified_indices(labels, round(fraction * len(labels)), seed)


def subsample_wafers(wafers: Wafers, limit: int, seed: int) -> Wafers:
    """Return a stratified sample of `limit` wafers in file order, with `MIN_PER_CLASS` of each class."""
    return wafers[sample_stratified_indices(wafers.label, limit, seed, MIN_PER_CLASS)]


def count_duplicates(scored: Wafers, training: Wafers) -> int:
    """Return the number of `scored` maps that have an exact duplicate in `training`."""
    fingerprints = set(training.fingerprints)
    return sum(fingerprint in fingerprints for fingerprint in scored.fingerprints)


def compute_lot_indices(wafers: Wafers) -> np.ndarray:
    """Return each wafer's lot index, [len(wafers)]. Wafers without a lot are grouped by source file."""
    return _compute_ids(
        (None, source) if lot is None else lot for lot, source in zip(wafers.lot, wafers.source, strict=True)
    )


def _validate_options(kind: str, folds: int, fold: int) -> None:
    if kind not in KINDS:
        raise InputError(f"split.kind must be one of {', '.join(KINDS)}, got {kind}")
    if folds >= 2 and kind not in _FOLD_KINDS:
        raise InputError(f"split.folds needs split.kind={' or '.join(_FOLD_KINDS)}, got {kind}")
    if not 0 <= fold < max(folds, 1):
        raise InputError(
            f"split.fold must be in the range [0, {max(folds - 1, 0)}] for split.folds={folds}, got {fold}"
        )


def _compute_ids(values: Iterable[Hashable]) -> np.ndarray:
    """Number the distinct values in order of first appearance."""
    ids: dict[Hashable, int] = {}
    return np.array([ids.setdefault(value, len(ids)) for value in values], np.intp)


def _count_classes(labels: np.ndarray) -> Counter[str]:
    return Counter(name for label in labels if label is not None for name in str(label).split("+"))


def _compute_strata(labels: np.ndarray) -> np.ndarray:
    """Return a stratum ID per label. Combinations of classes that are too rare to split share one."""
    combinations = ["+".join(sorted(str(label).split("+"))) for label in labels]
    names, strata, counts = np.unique(combinations, return_inverse=True, return_counts=True)
    is_rare = (counts < len(PARTS)) & (np.strings.find(names, "+") >= 0)
    return np.where(is_rare[strata], len(names), strata)


def _compute_groups(wafers: Wafers, *, by_lot: bool) -> np.ndarray:
    """Return the IDs of the groups that a split keeps whole: maps or lots, linked by near duplicates."""
    indices, duplicate_ids = np.arange(len(wafers)), group_near_duplicates(wafers)
    units = compute_lot_indices(wafers) if by_lot else indices
    groups = merge_groups(units, indices, duplicate_ids)
    if np.bincount(groups).max() <= _LARGE_GROUP_FRACTION * len(wafers):
        return groups
    # At a high yield every lot has a map with almost no failed die, and those would link all the lots.
    failed_counts = np.array([np.count_nonzero(wafer_map == FAIL) for wafer_map in wafers.maps])
    is_dense = failed_counts >= _SPARSE_FAILED_COUNT
    return merge_groups(units, indices[is_dense], duplicate_ids[is_dense])


def _select_paper_test_maps(wafers: Wafers) -> np.ndarray:
    """Apply the paper's split to the defect maps in file order, and separately to the `none` maps."""
    from sklearn.model_selection import train_test_split  # Slow to import.

    is_test = np.zeros(len(wafers), bool)
    for indices in map(np.flatnonzero, (wafers.label != NONE, wafers.label == NONE)):
        if len(indices) > 1:
            _, test_indices = train_test_split(
                indices, test_size=_PAPER_TEST_FRACTION, random_state=_PAPER_SEED
            )
            is_test[test_indices] = True
    return is_test


def _select_official_test_maps(wafers: Wafers) -> np.ndarray:
    if unmarked_count := np.count_nonzero((wafers.split != "Training") & (wafers.split != "Test")):
        raise InputError(
            f"the official split needs each map marked Training or Test, and {unmarked_count} are not"
        )
    return wafers.split == "Test"


def _count_strata_by_group(strata: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return map counts [group, stratum], and each map's row index in them."""
    _, strata = np.unique(strata, return_inverse=True)
    _, groups = np.unique(groups, return_inverse=True)
    counts = np.zeros((groups.max() + 1, strata.max() + 1))
    np.add.at(counts, (groups, strata), 1)
    return counts, groups


def assign_folds(
    strata: np.ndarray, groups: np.ndarray, fold_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return a fold index per map. Each group, largest first, joins the fold with least of its strata."""
    counts, groups = _count_strata_by_group(strata, groups)
    counts = np.column_stack([counts, counts.sum(1)])  # The total balances the folds' sizes.
    fractions = counts / counts.sum(0)
    fold_fractions = np.zeros((fold_count, counts.shape[1]))
    fold_indices = np.empty(len(counts), np.intp)
    # The random factor makes the folds depend on the seed even if all groups differ in size.
    for group in np.argsort(-fractions.max(1) * rng.uniform(0.5, 1, len(counts))):
        fold_indices[group] = np.argmin(fold_fractions @ fractions[group])
        fold_fractions[fold_indices[group]] += fractions[group]
    return fold_indices[groups]


def _select_held_out_groups(
    strata: np.ndarray, groups: np.ndarray, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """Return a mask of whole groups that hold about `fraction` of each stratum, and never all of one.

    Groups are visited in random order, and selected if they reduce the squared relative error of the counts.
    """
    counts, groups = _count_strata_by_group(strata, groups)
    totals = counts.sum(0)
    targets = np.maximum(fraction * totals, 1)
    gains = counts / targets**2
    available, missing = totals.copy(), targets.copy()
    is_selected = np.zeros(len(counts), bool)
    order = rng.permutation(len(counts))
    for group in order:
        # With few groups, any one exceeds the target, so the first is selected regardless.
        is_required = len(counts) < 1 / fraction and not is_selected.any()
        is_useful = is_required or gains[group] @ (2 * missing - counts[group]) > 0
        if is_useful and (counts[group] < available).all():
            is_selected[group] = True
            missing -= counts[group]
            available -= counts[group]
    # Groups selected for a rare stratum add to the common ones too, so some earlier groups are deselected.
    for group in order[is_selected[order]]:
        if gains[group] @ (2 * missing + counts[group]) < 0 and is_selected.sum() > 1:
            is_selected[group] = False
            missing += counts[group]
    return is_selected[groups]
