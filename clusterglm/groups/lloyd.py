"""The search for k means: label the rows, move the centres, and repeat (Lloyd's algorithm).

That finds only a local optimum, so the best of several random starts is kept. scikit-learn's
KMeans will not do: it changes the process's thread limits and warning filters, which threads then
restore wrongly, and its OpenMP pool hangs a forked child.
"""

import contextlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from clusterglm.errors import ClusterGLMError
from clusterglm.groups.averages import Counts, group_means, group_sizes, weigh
from clusterglm.groups.boundaries import NearestCenter, pieces, two_smallest
from clusterglm.report.progress import progress
from clusterglm.threads import Map, threaded_map

MOST_STEPS = 10_000
# Above LARGE rows, most steps are taken on about SAMPLE rows that stand in for the rest.
LARGE, SAMPLE = 25_000, 10_000
# Up to SMALL rows, one row moves a centre enough to be worth moving on its own. Each such
# move costs rows × k, so it is tried only for FEW clusters.
SMALL, FEW = 2_000, 30
# A rough search compares its starts on about so many rows.
ROUGH_SAMPLE = 2_000
# A start ends once the centres' squared moves add up to this share of a variable's variance.
ROUGH = 1e-4
# Two starts are alike if each centre is off by less than this share of the way to the next.
ALIKE = 0.05
# On many rows, moves of under CRAWL times that are lengthened by STRIDE, which saves steps. Any
# stride below 2 still lowers the sum of squares, since that is a parabola about the mean.
STRIDE, CRAWL = 1.8, 1_000


class Cloud(NamedTuple):
    """Points about their mean, where sums and squares lose no digits to an offset in the data."""

    points: np.ndarray
    squares: np.ndarray  # of each point's length
    weights: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, origin: np.ndarray, counts: Counts) -> Cloud:
        centered = np.subtract(points, origin, order="C")
        weights = np.ones(len(points)) if counts is None else counts.astype(float)
        return cls(centered, np.einsum("ij,ij->i", centered, centered), weights)

    def sample(self, chances: np.ndarray, rng: np.random.Generator) -> Cloud:
        """Rows drawn with these chances, and weighted to stand in for the rest."""
        rows = np.flatnonzero(rng.random(len(chances)) < chances)
        return Cloud(self.points[rows], self.squares[rows], self.weights[rows] / chances[rows])

    def squares_to(self, centers: np.ndarray) -> np.ndarray:
        """Centres × rows: the squared distances."""
        squares = _beyond_length(centers, self.points)
        squares += self.squares
        return np.maximum(squares, 0, out=squares)


class Run(NamedTuple):
    wss: float
    centers: np.ndarray
    codes: np.ndarray


def best_means(
    points: np.ndarray, k: int, starts: int, rng: np.random.Generator, counts: Counts = None
) -> NearestCenter:
    """The best of `starts` runs of k-means, carried on until no label changes."""
    origin = points.mean(axis=0)
    cloud = Cloud.of(points, origin, counts)
    chances = _sampling_chances(cloud, SAMPLE) if len(points) > LARGE else None
    distinct = _Distinct.of(cloud) if len(points) <= SMALL and k <= FEW else None

    def draw() -> tuple[Cloud, int]:
        return cloud if chances is None else cloud.sample(chances, rng), start_seed(rng)

    def start(drawn: tuple[Cloud, int]) -> Run:
        run = one_start(drawn[0], k, drawn[1])
        return distinct.move_singly(run.codes, k) if distinct else run

    with cores_for(points, k) as over_cores:
        runs = progress(
            over_cores(start, (draw() for _ in range(starts))), "k-means starts", starts
        )
        if chances is not None:
            begun = _unlike(run.centers for run in runs)
            carried_on = over_cores(lambda centers: _descend(cloud, centers, ROUGH), begun)
            runs = progress(carried_on, "k-means on all rows", len(begun))
        codes = _descend(cloud, min(runs, key=lambda run: run.wss).centers, 0).codes
    # The rule that will score rows has the last word, so that each gets its own label back.
    for _ in range(MOST_STEPS):
        boundaries = NearestCenter(group_means(points, codes, k, counts), "euclidean")
        before, codes = codes, boundaries.codes(points)
        if np.array_equal(codes, before):
            return boundaries
    raise ClusterGLMError("k-means did not converge. Try another seed= or a smaller k.")


def rough_means(
    points: np.ndarray, k: int, starts: int, rng: np.random.Generator, counts: Counts = None
) -> np.ndarray:
    """Codes from starts that are compared on a sample. Only the best goes on to all rows."""
    cloud = few = Cloud.of(points, points.mean(axis=0), counts)
    if len(points) > max(2 * ROUGH_SAMPLE, 100 * k):
        few = cloud.sample(_sampling_chances(cloud, max(ROUGH_SAMPLE, 50 * k)), rng)
    best = min((one_start(few, k, start_seed(rng)) for _ in range(starts)), key=lambda run: run.wss)
    return best.codes if few is cloud else _descend(cloud, best.centers, ROUGH).codes


def cores_for(points: np.ndarray, k: int) -> contextlib.AbstractContextManager[Map]:
    """Few rows make short steps, in which threads would only wait for the interpreter's lock."""
    return threaded_map() if points.size * k > 2**18 else contextlib.nullcontext(map)


def start_seed(rng: np.random.Generator) -> int:
    """A seed for one random start, so that starts can run in any order."""
    return int(rng.integers(2**32))


def one_start(cloud: Cloud, k: int, seed: int) -> Run:
    """A rough solution from random centres."""
    return _descend(cloud, _spread_seeds(cloud, k, np.random.RandomState(seed)), ROUGH)


def _unlike(solutions: Iterable[np.ndarray]) -> list[np.ndarray]:
    """Without the sets of centres that repeat an earlier one, and so would end where it does."""
    from scipy.spatial.distance import cdist

    kept: list[np.ndarray] = []
    for centers in solutions:
        spacing = (cdist(centers, centers) + np.diag([np.inf] * len(centers))).min(axis=1)
        if not any((cdist(centers, x).min(axis=1) <= ALIKE * spacing).all() for x in kept):
            kept.append(centers)
    return kept


def _spread_seeds(cloud: Cloud, k: int, random: np.random.RandomState) -> np.ndarray:
    """Greedy k-means++: each is the best of a few rows, drawn by squared distance from the rest."""
    gaps, chances = np.full(len(cloud.points), np.inf), cloud.weights
    chosen = []
    for tries in [1, *[2 + int(np.log(k))] * (k - 1)]:
        through = chances.cumsum()
        rows = np.searchsorted(through, random.random_sample(tries) * through[-1])
        trials = np.minimum(gaps, cloud.squares_to(cloud.points[rows]))
        best = (trials @ cloud.weights).argmin()
        chosen.append(rows[best])
        gaps = trials[best]
        chances = gaps * cloud.weights
    return cloud.points[chosen]


def _descend(cloud: Cloud, centers: np.ndarray, tolerance: float) -> Run:
    """Lloyd's steps, on only the rows whose label may have changed.

    A step narrows the gap between a row's two nearest centres by at most the two longest moves.
    `drift` adds these up, and a row is `safe_until` it has grown by the row's gap.
    """
    points, squares, weights = cloud
    k, total = len(centers), weights @ squares
    enough = tolerance * total / (weights.sum() * points.shape[1])
    codes, safe_until, drift = np.full(len(points), k), np.zeros(len(points)), 0.0
    sums, sizes = np.zeros((k, points.shape[1])), np.zeros(k)
    lightest, moves = weights.min(), np.full(k, np.inf)

    def relabel(rows: np.ndarray, new: np.ndarray) -> None:
        change, places, moving = np.zeros((k + 1, len(rows))), np.arange(len(rows)), weights[rows]
        change[codes[rows], places], change[new, places] = -moving, moving
        sums[:] += change[:k] @ points.take(rows, axis=0)
        sizes[:] += change[:k].sum(axis=1)
        codes[rows] = new

    for _ in range(MOST_STEPS):
        for rows in pieces(np.flatnonzero(safe_until <= drift), 4 * k):
            new, *nearest = two_smallest(_beyond_length(centers, points.take(rows, axis=0)))
            first, second = np.sqrt(np.maximum(nearest + squares[rows], 0))
            safe_until[rows] = drift + second - first
            if len(moved := np.flatnonzero(new != codes[rows])):
                relabel(rows[moved], new[moved])
        if moves.sum() <= enough and sizes.min() >= lightest / 2:
            break
        if sizes.min() < lightest / 2:  # An empty cluster starts again at the worst-served row.
            misfit = ((points - centers[codes]) ** 2).sum(axis=1)
            for empty in np.flatnonzero(sizes < lightest / 2):
                has_company = np.bincount(codes, minlength=k)[codes] > 1
                row = np.argmax(np.where(has_company, misfit, -1), keepdims=True)
                relabel(row, np.array([empty]))
                safe_until[row] = 0
        before, centers = centers, sums / np.maximum(sizes, lightest / 2)[:, None]
        moves = ((centers - before) ** 2).sum(axis=1)
        stride = STRIDE if len(points) > LARGE and enough < moves.sum() < CRAWL * enough else 1
        if stride > 1:
            centers = before + stride * (centers - before)
        drift += stride * np.sqrt(np.sort(moves)[-2:]).sum()
    errors = points - centers.take(codes, axis=0)
    return Run(float(weights @ np.einsum("ij,ij->i", errors, errors)), centers, codes)


def _beyond_length(centers: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Centres × rows: ‖x − c‖² − ‖x‖²."""
    table = (-2 * centers) @ points.T
    table += (centers * centers).sum(axis=1, keepdims=True)
    return table


def _sampling_chances(cloud: Cloud, size: int) -> np.ndarray:
    """Half even, half by squared distance from the mean, so that small, far clusters are seen."""
    far = cloud.weights * cloud.squares
    return np.minimum(1, size / 2 * (cloud.weights / cloud.weights.sum() + far / far.sum()))


class _Distinct(NamedTuple):
    """The distinct points, the people at each, a row of each, and each row's point."""

    points: np.ndarray
    counts: np.ndarray | None
    rows: np.ndarray
    places: np.ndarray

    @classmethod
    def of(cls, cloud: Cloud) -> _Distinct:
        points, rows, places = np.unique(cloud.points, True, True, axis=0)
        counts = np.bincount(places.ravel(), cloud.weights)
        return cls(points, counts if (counts != 1).any() else None, rows, places.ravel())

    def move_singly(self, codes: np.ndarray, k: int) -> Run:
        """Hartigan's step, as in R: it escapes many of the local optima where Lloyd's stops.

        The w people at a point move together. At squared distance d from the mean of n, they add
        w·d·n/(n + w) to the sum of squares by joining, and take away w·d·n/(n − w) by leaving.
        """
        from scipy.spatial.distance import cdist

        points, counts, codes = self.points, self.counts, codes[self.rows]
        every, w = np.arange(len(codes)), 1 if counts is None else counts
        centers, sizes = group_means(points, codes, k, counts), group_sizes(codes, k, counts)
        squares = weigh(cdist(centers, points, "sqeuclidean"), counts)
        while True:
            own, staying = squares[codes, every], sizes[codes] - w
            joining = squares * (sizes[:, None] / (sizes[:, None] + w))
            joining[codes, every] = np.inf
            leaving = own * sizes[codes] / np.where(staying > 1e-9, staying, np.inf)
            savings = leaving - joining.min(axis=0)
            point = savings.argmax()
            if savings[point] <= 1e-9 * own.sum():
                return Run(own.sum(), centers, codes[self.places])
            pair = np.array([codes[point], joining[:, point].argmin()])
            change = np.array([-1, 1]) * (1 if counts is None else counts[point])
            codes[point] = pair[1]
            sizes[pair] += change
            centers[pair] += (change / sizes[pair])[:, None] * (points[point] - centers[pair])
            squares[pair] = weigh(cdist(centers[pair], points, "sqeuclidean"), counts)
