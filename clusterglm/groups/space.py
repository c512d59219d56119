"""The space in which every method measures distance. It is learned once, and replayed on new rows.

A number or a rank is one coordinate, and a nominal input is one indicator for each level. Each
input then counts alike, before the user's weights:

| metric | a number or rank | a nominal input's indicators |
| gower  | over its range   | halved, so that two different answers are 1 apart |
| others | z-scored         | scaled together to a total variance of 1 |

A missing input is NaN in all its coordinates.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from clusterglm.arguments import non_negative
from clusterglm.errors import ClusterGLMError, listing, suggestion
from clusterglm.groups.averages import (
    Counts,
    are_survey_weights,
    group_means,
    group_medians,
    has_gaps,
    overall_means,
    weigh,
)
from clusterglm.groups.inputs import Inputs
from clusterglm.groups.neighbors import unit_profiles

# SciPy's names. Gower's distance is the Manhattan distance between its own coordinates.
METRICS = {
    "euclidean": "euclidean",
    "manhattan": "cityblock",
    "gower": "cityblock",
    "correlation": "correlation",
}
MOST_LEVELS = 1_000
# Coordinate differences in one block of `pairwise`: a small fraction of a second.
MAX_BLOCK_OPERATIONS = 2**25

Weights = Mapping[str, float] | None


@dataclass(frozen=True, eq=False)
class Space:
    """point = (coordinate − origin) × multiplier. One whose multiplier is 0 is left out.

    `levels` has each input's number of indicators, or 0. `shares` are the points' coordinates'
    parts in a whole distance, by which that of an incomplete pair is scaled up.
    """

    origin: np.ndarray
    multiplier: np.ndarray
    levels: Sequence[int] = ()
    metric: str = "euclidean"
    shares: np.ndarray | None = None

    @classmethod
    def unscaled(cls, inputs: Inputs, all_labels: bool = False) -> Self:
        """The coordinates as they are. With `all_labels`, ranks and flags are nominal too."""
        levels = [
            (len(each.levels) or 2 * each.is_flag) * (each.is_nominal or all_labels)
            for each in inputs
        ]
        if max(levels) > MOST_LEVELS:
            raise ClusterGLMError(
                f"{inputs[np.argmax(levels)].name!r} has {max(levels):,} levels, and an input may "
                f"have {MOST_LEVELS:,}. Merge its rare levels, or leave it out."
            )
        width = np.maximum(levels, 1).sum()
        return cls(np.zeros(width), np.ones(width), levels)

    @classmethod
    def learn(
        cls,
        inputs: Inputs,
        values: np.ndarray,
        counts: Counts,
        metric: str,
        standardize: bool,
        weights: Weights,
        all_labels: bool = False,
    ) -> Self:
        """Learn from rows × inputs, with the n − 1 standard deviation."""
        if not isinstance(standardize, bool | np.bool_):
            raise ClusterGLMError(f"standardize={standardize!r} must be True or False.")
        names, plain = [each.name for each in inputs], cls.unscaled(inputs, all_labels)
        given = read_input_weights(weights, names)
        # Judged by range: the computed standard deviation of a constant is not always 0.
        ranges = np.fmax.reduce(values) - np.fmin.reduce(values)
        used = (given > 0) & (ranges > 0)
        if not used.any():
            raise ClusterGLMError(
                f"There is only 1 distinct row: none of {listing(names)} both varies and has "
                "a weight above 0. Cluster on variables that vary."
            )
        if (tiny := used & (ranges < 1e-100)).any():
            raise ClusterGLMError(
                f"The values of {names[int(tiny.argmax())]!r} are too small to square. Rescale it."
            )
        owners, is_nominal = plain.owners, np.array(plain.levels) > 0
        origin, units = plain.origin, np.ones(len(inputs))
        if metric == "gower":
            units = np.where(is_nominal, 2, ranges) * given.sum()
        elif standardize:
            means, variances = _means_and_variances(plain.expand(values), counts)
            origin = np.where(is_nominal[owners], 0, means)
            units = np.sqrt(np.bincount(owners, variances))
        multiplier = np.where(used, given / np.where(used, units, 1), 0)[owners]
        parts = given ** (2 if metric == "euclidean" else 1) / np.bincount(owners)
        shares = parts[owners][multiplier > 0]
        return cls(origin, multiplier, plain.levels, metric, shares / shares.sum())

    @property
    def owners(self) -> np.ndarray:
        """The input that each coordinate belongs to."""
        widths = np.maximum(self.levels, 1) if any(self.levels) else np.ones(len(self.origin), int)
        return np.repeat(np.arange(len(widths)), widths)

    @property
    def blocks(self) -> list[np.ndarray]:
        """For each nominal input that counts, the places of its indicators in a point."""
        kept = self.owners[self.multiplier > 0]
        return [np.flatnonzero(kept == j) for j, n in enumerate(self.levels) if n and j in kept]

    @property
    def norm(self) -> str:
        """The metric between points, as boundaries know it."""
        return "manhattan" if self.metric == "gower" else self.metric

    def expand(self, values: np.ndarray) -> np.ndarray:
        """Rows × inputs as rows × coordinates, before scaling."""
        if not any(self.levels):
            return values
        columns = [
            np.where(np.isnan(x), np.nan, x == np.arange(n)[:, None]) if n else x
            for x, n in zip(values.T, self.levels, strict=True)
        ]
        return np.vstack(columns).T

    def scale(self, coordinates: np.ndarray) -> np.ndarray:
        points = coordinates - self.origin
        points *= self.multiplier
        return points if self.multiplier.all() else points[:, self.multiplier > 0]

    def apply(self, values: np.ndarray) -> np.ndarray:
        """The points for rows × inputs."""
        return self.scale(self.expand(values))

    def centers(self, points: np.ndarray, codes: np.ndarray, k: int, counts: Counts) -> np.ndarray:
        """Each group's point of least loss: means, or else medians and commonest answers."""
        if self.norm != "manhattan":
            return group_means(points, codes, k, counts)
        centers = group_medians(points, codes, k, counts)
        if self.blocks or has_gaps(centers):
            means = group_means(points, codes, k, counts)
            centers = np.where(np.isnan(centers), means, centers)
        for block in self.blocks:
            is_commonest = block == block[means[:, block].argmax(axis=1), None]
            centers[:, block] = is_commonest * self.multiplier[self.multiplier > 0][block]
        return centers

    def between(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Rows × others. A pair is compared on the inputs that both have, as by dist and daisy.

        It is NaN if they share none.
        """
        from scipy.spatial.distance import cdist

        if self.metric == "correlation":
            return cdist(unit_profiles(rows), unit_profiles(others), "sqeuclidean") / 2
        if not (has_gaps(rows) or has_gaps(others)):
            return cdist(rows, others, METRICS[self.metric])
        middle, power = np.nan_to_num(np.fmin.reduce(others)), 2 if self.norm == "euclidean" else 1
        a, b = np.nan_to_num(rows - middle), np.nan_to_num(others - middle)
        in_a, in_b = 1.0 - np.isnan(rows), 1.0 - np.isnan(others)
        # With gaps as zeros, a value opposite a gap adds its own size, which is taken out again.
        filled = cdist(a, b, "sqeuclidean" if power == 2 else "cityblock")
        sums = filled - np.abs(a) ** power @ (1 - in_b).T - (1 - in_a) @ (np.abs(b) ** power).T
        sums[sums < 1e-13 * filled] = 0
        shared = (in_a * (1 / a.shape[1] if self.shares is None else self.shares)) @ in_b.T
        return (sums / np.where(shared > 0, shared, np.nan)) ** (1 / power)

    def pairwise(self, points: np.ndarray, counts: Counts = None) -> np.ndarray:
        """Every pair's distance, in SciPy's order, computed in blocks that Ctrl-C can interrupt.

        A pair with no input in common has the mean distance between the rows that `counts` weigh.
        """
        point_count, width = points.shape
        distances = np.empty(point_count * (point_count - 1) // 2)
        segments = np.split(distances, np.cumsum(np.arange(point_count - 1, 0, -1)))
        points = np.ascontiguousarray(points)
        block_size = np.clip(MAX_BLOCK_OPERATIONS // (point_count * width), 8, 128)
        for start in range(0, point_count, block_size):
            block = self.between(points[start : start + block_size], points[start:])
            for offset, row in enumerate(block):
                segments[start + offset][:] = row[offset + 1 :]
        if has_gaps(points):
            _fill_with_mean(segments, counts)
        return distances

    def in_words(self, inputs: Inputs, standardize: bool) -> str:
        if self.metric == "gower":
            return "Distances are Gower's"
        units = "z-scores" if standardize else "the inputs' own units"
        alike = standardize and any(each.is_nominal for each in inputs)
        return f"Distances are in {units}" + "; a nominal input counts as one" * alike


def _fill_with_mean(segments: list[np.ndarray], counts: Counts) -> None:
    """Replace NaN in place. `segments[i]` has the distances from point i to the later points."""
    weights = weigh(np.ones(len(segments)), counts)
    total, pair_count = 0.0, 0.0
    if not are_survey_weights(counts):  # the pairs within a point, at distance 0
        pair_count = weights @ (weights - 1) / 2
    for index, segment in enumerate(segments):
        pair_weights = weights[index] * weights[index + 1 :] * ~np.isnan(segment)
        total += np.nansum(segment * pair_weights)
        pair_count += pair_weights.sum()
    for segment in segments:
        segment[np.isnan(segment)] = total / pair_count


def _means_and_variances(values: np.ndarray, counts: Counts) -> tuple[np.ndarray, np.ndarray]:
    if counts is None and not has_gaps(values):
        return values.mean(axis=0), values.var(axis=0, ddof=1)
    means = overall_means(values, counts)
    n = weigh(~np.isnan(values.T), counts).sum(axis=1)
    squares = np.nansum(weigh((values - means).T ** 2, counts), axis=1)
    return means, squares / np.where(n > 1, n - 1, n)


def read_input_weights(weights: Any, names: Sequence[str]) -> np.ndarray:
    """Return the multiplier of each named input, from the argument `weights=`."""
    vector = np.ones(len(names))
    if weights is None:
        return vector
    if not hasattr(weights, "items"):
        raise ClusterGLMError(
            "weights= takes a multiplier for each variable that should count for more or less, "
            f"such as weights={{{names[0]!r}: 2.5}}. To weight the rows, use row_weights=."
        )
    for name, weight in weights.items():
        if name not in names:
            raise ClusterGLMError(
                f"weights= names {name!r}, which is not an input. {suggestion(name, names)}"
            )
        vector[names.index(name)] = non_negative(f"weights[{name!r}]", weight)
    return vector
