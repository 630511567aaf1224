"""Fail counts per die, their null model, and the likelihood ratio that every test uses."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from wafer_jax.signatures.disc import Disc
from wafer_jax.signatures.morphology import find_neighbors

# Real clean wafers are not independent noise. Their fail rate varies between zones by about this coefficient
# of variation, so a large zone needs a large effect and not only a small p-value.
ZONE_VARIATION = 0.13
RIM_TOLERANCE = 0.3  # how much higher the fail rate of a clean wafer's outermost dies may be
RIM_WEIGHT = 0.5  # Outermost dies fail in runs on clean wafers, so each is less evidence.
_MIN_NULL_RATE = 0.02
_MAX_FLOORED_DIE_COUNT = 4000  # With more dies, a lower rate is well measured.
_MIN_Z_SQUARED = 4  # A candidate below this is far from any threshold, and its logarithms are skipped.


@dataclass(frozen=True, eq=False)
class DieCounts:
    """Maps on one disc. A single wafer has counts of 0 or 1; a stack of wafers has larger ones.

    Attributes:
        fails: float32 [map, height, width].
        tested: float32 [map, height, width]; 0 where there is no die or a signature already has it.
        rim: boolean [map, height, width], the outermost dies.
        disc: The wafer that the maps lie on.
        sites: integer [map, height, width], each die's test site or -1; None if unknown.
        rim_tolerance: How much the rim's fail rate may exceed the interior's under the null model.
        zone_variation: The coefficient of variation of the fail rate between zones under the null model.
        min_null_rate: The lowest fail rate of the null model, unless the map has very many dies.
    """

    fails: np.ndarray
    tested: np.ndarray
    rim: np.ndarray
    disc: Disc
    sites: np.ndarray | None = None
    rim_tolerance: float = RIM_TOLERANCE
    zone_variation: float = ZONE_VARIATION
    min_null_rate: float = _MIN_NULL_RATE

    def __len__(self) -> int:
        return len(self.fails)

    def select(self, indices: np.ndarray | slice) -> DieCounts:
        """Return the maps at `indices`."""
        sites = None if self.sites is None else self.sites[indices]
        arrays = self.fails[indices], self.tested[indices], self.rim[indices]
        selected = DieCounts(
            *arrays, self.disc, sites, self.rim_tolerance, self.zone_variation, self.min_null_rate
        )
        # For one map, computing these again takes as long as locating a region.
        for name in vars(self).keys() & {"rate", "background_rate"}:
            vars(selected)[name] = getattr(self, name)[indices]
        return selected

    def exclude(self, areas: np.ndarray) -> DieCounts:
        """Return the maps without the dies of the boolean `areas`."""
        return replace(self, fails=self.fails * ~areas, tested=self.tested * ~areas)

    def compute_dispersion(self, variance: np.ndarray) -> np.ndarray:
        """Return the factor by which the null model exceeds the binomial `variance` of a zone's fails."""
        return np.sqrt(1 + np.square(self.zone_variation**2 * variance))

    @cached_property
    def interior(self) -> tuple[np.ndarray, np.ndarray]:
        """`fails` and `tested` without the rim."""
        is_interior = (~self.rim).astype(np.float32)
        return self.fails * is_interior, self.tested * is_interior

    @cached_property
    def rate(self) -> np.ndarray:
        """[map], the interior's fail rate, strictly between 0 and 1."""
        return estimate_rate(*(values.sum((1, 2)) for values in self.interior))

    @cached_property
    def min_rate(self) -> np.ndarray:
        """[map], the lowest null rate. On a nearly perfect wafer, a few nearby fails are no signature."""
        return self.min_null_rate * np.minimum(1, _MAX_FLOORED_DIE_COUNT / (self.tested.sum((1, 2)) + 1))

    @cached_property
    def null_rate(self) -> np.ndarray:
        """[map], the interior's fail rate under the null model."""
        return np.maximum(self.rate, self.min_rate)

    @cached_property
    def background_rate(self) -> np.ndarray:
        """[map], the interior's fail rate among dies with no failed 4-neighbor, 50% to 100% of `rate`.

        It equals `rate` for independent fails. Several scratches or clusters raise `rate`, and would hide
        each other from a test against it.
        """
        is_apart = (~find_neighbors(self.fails > 0)).astype(np.float32).reshape(len(self), -1)
        fails, tested = (np.vecdot(values.reshape(len(self), -1), is_apart) for values in self.interior)
        rate = np.minimum(estimate_rate(fails + np.sqrt(fails), tested), self.rate)
        lowest_rate = np.maximum(self.rate / 2, self.min_rate)
        return np.maximum(rate, lowest_rate)

    @cached_property
    def rim_counts(self) -> tuple[np.ndarray, np.ndarray]:
        """`fails` and `tested` on the rim alone."""
        return self.fails - self.interior[0], self.tested - self.interior[1]

    @cached_property
    def rim_rate(self) -> np.ndarray:
        """[map], the rim's fail rate under the null model."""
        rate = estimate_rate(*(values.sum((1, 2)) for values in self.rim_counts))
        return np.minimum(np.maximum(rate, self.null_rate), self.null_rate + self.rim_tolerance)

    @cached_property
    def weighted(self) -> np.ndarray:
        """[3, map, height, width]: fails, tested dies and expected fails, with the rim weighted."""
        weighted = np.empty((3, *self.fails.shape), np.float32)
        for index in (0, 1):
            np.multiply(self.rim_counts[index], RIM_WEIGHT, weighted[index])
        np.multiply(weighted[1], self.rim_rate[:, None, None], weighted[2])
        weighted[0] += self.interior[0]
        weighted[1] += self.interior[1]
        weighted[2] += self.interior[1] * self.null_rate[:, None, None]
        return weighted

    @cached_property
    def totals(self) -> np.ndarray:
        """[3, map], the sums of `weighted`."""
        return self.weighted.sum((2, 3))

    @property
    def size_penalty(self) -> float:
        """The correction of a local test for its number of positions; 0 on a map of 44 dies a side.

        On larger maps it grows faster than a logarithm: among a million dies, ten adjacent fails are
        significant but are no signature.
        """
        relative_side = float(np.sqrt(self.fails[0].size)) / 44
        return 7 * (relative_side - 1) if relative_side > 1 else max(2 * float(np.log(relative_side)), -1.5)


class Scan(NamedTuple):
    """A test's best candidate on each map.

    Attributes:
        score: [map], a log-likelihood ratio less the logarithm of the number of candidates.
        priority: [map]. Of several significant tests, the one with the highest priority explains its dies.
        seed: [map, ...], what the test needs to locate that candidate.
    """

    score: np.ndarray
    priority: np.ndarray
    seed: np.ndarray


@dataclass(frozen=True, eq=False)
class Region:
    """The dies that one test explains, passing dies included.

    Attributes:
        test: The test's name, or `network`.
        area: boolean [height, width].
        strength: The test's score as a multiple of its threshold.
        pitch: (rows, columns) of a periodic region.
        sites: The test sites of a region that follows them.
        bin_index: The fail bin's index in the wafer's bin table; None for all fail bins together.
        is_distinct: False if the dies around it fail too, so that it may be a part of a wider region.
    """

    test: str
    area: np.ndarray
    strength: float = 0.0
    pitch: tuple[int, int] | None = None
    sites: tuple[int, ...] = ()
    bin_index: int | None = None
    is_distinct: bool = True


def estimate_rate[Count: (float, np.ndarray)](fail_count: Count, tested_count: Count) -> Count:
    """Return the Jeffreys estimate of a fail rate, which is never 0 or 1."""
    return (fail_count + 0.5) / (tested_count + 1)


def compute_log_likelihood_ratio(sums: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the Bernoulli log-likelihood ratio of zones against the rest of their map; 0 without an excess.

    Args:
        sums: [3, ...], the fails, tested dies and expected fails of each zone.
        totals: The same for the whole map, broadcastable to `sums`.
    """
    rest = totals - sums
    # A map with fewer fails than the null model expects is no evidence for any zone.
    rest[2] -= np.maximum(totals[2] - totals[0], 0)
    inside, outside = (compute_divergence(values[0], values[1], values[2]) for values in (sums, rest))
    return (sums[0] > sums[2]) * (inside + outside * (rest[0] < rest[2]))


def compute_divergence(fails: np.ndarray, tested: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return the binomial log-likelihood ratio of `fails` among `tested` dies against `expected` fails."""
    return _compute_divergence_term(fails, expected) + _compute_divergence_term(
        tested - fails, tested - expected
    )


def _compute_divergence_term(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    observed, expected = np.maximum(observed, 1e-3), np.maximum(expected, 1e-3)
    return observed * np.log(observed / expected)


def compute_zone_ratios(fails: np.ndarray, tested: np.ndarray, fail_total: float, total: float) -> np.ndarray:
    """Return the log-likelihood ratio of each of one map's zones against a uniform fail rate."""
    rate = fail_total / max(total, 1)
    totals = np.array([fail_total, total, fail_total]).reshape((3,) + (1,) * np.ndim(fails))
    return compute_log_likelihood_ratio(np.array([fails, tested, tested * rate], float), totals)


def score_zones(counts: DieCounts, sums: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the scores and priorities [map, zone] of candidate zones, not corrected for their number.

    Args:
        counts: The maps.
        sums: [3, map, zone], the fails, tested dies and expected fails of each zone.
        totals: [3, map], the same for the whole map.
    """
    excess = sums[0] - sums[2]
    variance = sums[2] * (1 - totals[2] / (totals[1] + 1))[:, None] * (1 - sums[1] / (totals[1, :, None] + 1))
    indices = np.flatnonzero(excess * abs(excess) > _MIN_Z_SQUARED * variance + 1)
    scores, priorities = np.zeros((2, *excess.shape), np.float32)
    if not len(indices):
        return scores, priorities
    selected, totals = (
        sums.reshape(3, -1).take(indices, 1).astype(float),
        totals.take(indices // excess.shape[1], 1),
    )
    ratio = compute_log_likelihood_ratio(selected, totals)
    scores.put(indices, ratio / counts.compute_dispersion(variance.take(indices)))
    # The expected fails are those at the rate outside the zone.
    outside_excess = excess.take(indices) / (1 - selected[1] / (totals[1] + 1))
    priorities.put(
        indices, compute_priority(ratio, outside_excess, selected[1] - selected[0] + outside_excess)
    )
    return scores, priorities


def compute_chi_squared_bound(relative: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Return the Chernoff bound on -log(p) of a chi-squared value that is `relative` times its mean."""
    relative = np.maximum(relative, 1)
    return freedom * (relative - 1 - np.log(relative)) / 2


def compute_priority(ratio: np.ndarray, excess: np.ndarray, expected_passes: np.ndarray) -> np.ndarray:
    """Weight a log-likelihood ratio by the squared fraction of the zone's good dies that were lost.

    A wide zone around several dense clusters has a higher ratio than any of them, but a lower priority.
    """
    return ratio * (excess / np.maximum(expected_passes, 1e-3)).clip(0, 1) ** 2


def select_zone(scores: np.ndarray, priorities: np.ndarray, min_score: float) -> Scan:
    """Return each map's highest score, seeded by the zone of highest priority that reaches `min_score`."""
    best = scores.max(1)
    eligible = np.where(scores >= np.minimum(best, min_score)[:, None], priorities, -1)
    return Scan(best, eligible.max(1), eligible.argmax(1))


def find_best_interval(weights: np.ndarray) -> tuple[int, int]:
    """Return the start and stop of the slice of the 1-D `weights` with the largest sum."""
    cumulative = np.concatenate([[0], weights.cumsum()])
    stop = int((cumulative - np.minimum.accumulate(cumulative)).argmax())
    return stop - int(cumulative[stop::-1].argmin()), stop
