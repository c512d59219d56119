"""The plain search for k centres: label the rows, move the centres, and repeat.

It serves k-medians, and k-means on incomplete rows, where each row's loss is taken over the
coordinates that it has. `lloyd` is the fast search for complete rows under squared distance.
"""

from dataclasses import replace

import numpy as np

from clusterglm.errors import ClusterGLMError
from clusterglm.groups import lloyd
from clusterglm.groups.averages import Counts, has_gaps, weigh
from clusterglm.groups.boundaries import NearestCenter
from clusterglm.groups.medians import SortedColumns
from clusterglm.groups.search import PointSet
from clusterglm.report.progress import progress

# Above so many rows, it pays to sort the columns once for all the medians.
MANY = 500


def best_centers(points: PointSet, k: int, starts: int, rng: np.random.Generator) -> NearestCenter:
    """The best of `starts` runs. Each begins on rows whose gaps are filled with means."""
    points = replace(points, x=np.ascontiguousarray(points.x))
    filled, counts = points.filled, points.counts
    is_manhattan = points.space.norm == "manhattan"
    is_plain = is_manhattan and not (points.space.blocks or has_gaps(points.x))
    columns = SortedColumns(filled, counts) if is_plain and len(points) > MANY else None

    def draw() -> np.ndarray:
        if is_manhattan:
            return _spread_seeds(filled, k, rng, counts)
        return points.space.centers(
            points.x, lloyd.rough_means(filled, k, 1, rng, counts), k, counts
        )

    def run(centers: np.ndarray) -> tuple[float, NearestCenter]:
        found = _descend(points, filled, columns.descend(centers) if columns else centers)
        return weigh(found.losses(points.x, found.codes(points.x)), counts).sum(), found

    with lloyd.cores_for(filled, k) as over_cores:
        runs = progress(over_cores(run, (draw() for _ in range(starts))), "Random starts", starts)
        return min(runs, key=lambda run: run[0])[1]


def descend(points: PointSet, codes: np.ndarray, k: int) -> NearestCenter:
    """Carry on from these labels until none changes."""
    return _descend(points, points.filled, points.space.centers(points.x, codes, k, points.counts))


def _spread_seeds(
    points: np.ndarray, k: int, rng: np.random.Generator, counts: Counts
) -> np.ndarray:
    """k distinct rows, each drawn in proportion to its distance from those already drawn."""
    through = np.cumsum(weigh(np.ones(len(points), dtype=np.int64), counts))
    seeds = [points[np.searchsorted(through, rng.integers(np.ceil(through[-1])), side="right")]]
    gaps = np.full(len(points), np.inf)
    while len(seeds) < k:
        gaps = np.minimum(gaps, weigh(np.abs(points - seeds[-1]).sum(axis=1), counts))
        seeds.append(points[rng.choice(len(points), p=gaps / gaps.sum())])
    return np.array(seeds)


def _descend(points: PointSet, filled: np.ndarray, centers: np.ndarray) -> NearestCenter:
    for _ in range(lloyd.MOST_STEPS):
        boundaries = NearestCenter(centers, points.space.norm)
        codes = boundaries.codes(points.x)
        sizes = np.bincount(codes, minlength=len(centers))
        if sizes.all():
            centers = points.space.centers(points.x, codes, len(centers), points.counts)
        elif (losses := boundaries.losses(points.x, codes)).any():
            # A centre that has lost all its rows starts again at the worst-served row.
            centers = centers.copy()
            centers[sizes.argmin()] = filled[losses.argmax()]
        else:
            break
        if np.array_equal(centers, boundaries.centers):
            return boundaries
    raise ClusterGLMError(
        f"The search found no {len(centers)} centres that all keep some rows. Try a smaller k or "
        "another seed=."
    )
