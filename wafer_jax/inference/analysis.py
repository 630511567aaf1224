"""Run a model and the statistical tests on wafers, once for every table and report."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from wafer_jax.inference.evidence import compute_evidence
from wafer_jax.inference.model import TrainedModel
from wafer_jax.inference.results import Analysis, get_outline_reasons
from wafer_jax.processes import map_in_processes
from wafer_jax.signatures.detection import detect_signatures, fit_discs
from wafer_jax.signatures.disc import Disc, complete_map
from wafer_jax.signatures.lots.analysis import analyze_lots
from wafer_jax.signatures.signature import NetworkEvidence
from wafer_jax.signatures.thresholds import Thresholds
from wafer_jax.wafers import Wafers

# These bound the memory that mask probabilities take, and give every worker process some chunks.
_MAX_CHUNK_SIZE = 512
_MAX_CHUNK_CELLS = 1 << 20
# Starting the worker processes takes as long as about 500 typical wafers.
_MIN_PARALLEL_CELLS = 4_000_000
_CELLS_PER_WAFER = 2000  # the fixed cost of a wafer


def analyze_wafers(model: TrainedModel, wafers: Wafers) -> Analysis:
    """Return the signatures of each wafer and of each lot."""
    probabilities = np.empty((len(wafers), len(model.classes)))
    signatures, reasons = np.empty((2, len(wafers)), object)
    order: list[int] = []

    def generate_tasks() -> Iterator[tuple[Wafers, list[NetworkEvidence], Thresholds]]:
        for indices, chunk, discs, evidence in iterate_evidence(model, wafers):
            order.extend(indices)
            probabilities[indices] = [item.probabilities for item in evidence]
            for index, wafer_map, disc in zip(indices, chunk.maps, discs, strict=True):
                reasons[index] = get_outline_reasons(wafer_map, disc, wafers.untested[index])
            yield chunk, evidence, model.thresholds

    parallel = sum(wafer_map.size + _CELLS_PER_WAFER for wafer_map in wafers.maps) >= _MIN_PARALLEL_CELLS
    results = list(
        chain.from_iterable(map_in_processes(detect_signatures, generate_tasks(), parallel=parallel))
    )
    signatures[order] = results
    lots = analyze_lots(wafers, signatures.tolist(), parallel=parallel)
    return Analysis(wafers, model.classes, probabilities, signatures.tolist(), reasons.tolist(), lots)


def iterate_evidence(
    model: TrainedModel, wafers: Wafers
) -> Iterator[tuple[list[int], Wafers, list[Disc], list[NetworkEvidence]]]:
    """Yield indices into `wafers`, those wafers, their discs and the network's outputs, a chunk at a time.

    The network sees a partly tested wafer completed to a whole disc, so that it is not stretched.
    """
    for indices in _split_into_chunks(wafers.maps):
        chunk = wafers[indices]
        discs = fit_discs(chunk)
        maps, windows = zip(*map(complete_map, chunk.maps, discs), strict=True)
        evidence = compute_evidence(model, maps, chunk.notch)
        yield indices, chunk, discs, list(map(_undo_completion, evidence, windows))


def _split_into_chunks(maps: Sequence[np.ndarray]) -> Iterator[list[int]]:
    """Yield lists of indices in an order that keeps maps of one shape together."""
    indices: list[int] = []
    for index in sorted(range(len(maps)), key=lambda index: (maps[index].size, maps[index].shape)):
        if len(indices) >= min(_MAX_CHUNK_SIZE, _MAX_CHUNK_CELLS / maps[index].size):
            yield indices
            indices = []
        indices.append(index)
    if indices:
        yield indices


def _undo_completion(evidence: NetworkEvidence, window: tuple[slice, slice] | None) -> NetworkEvidence:
    """Crop the masks to the original map. Filling inflates chance clumps, so only the main class is kept."""
    if window is None or evidence.mask_probabilities is None:
        return evidence
    masks = {name: mask[window] for name, mask in evidence.mask_probabilities.items()}
    return replace(evidence, pattern_probabilities=None, mask_probabilities=masks)
