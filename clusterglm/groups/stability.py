"""Whether clusters come back in other samples: Hennig's bootstrap, as R's fpc::clusterboot.

Each resample is clustered afresh, with a row that was drawn twice kept once. A cluster scores the
Jaccard similarity, |A ∩ B| / |A ∪ B|, of the new cluster that is most like it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.arguments import generator, whole
from clusterglm.errors import ClusterGLMError
from clusterglm.groups.averages import group_sizes
from clusterglm.groups.lloyd import start_seed
from clusterglm.groups.search import PointSet, Search
from clusterglm.report import Table
from clusterglm.report.progress import progress

# Above LARGE distinct rows, the resamples are fewer and each search is rough.
LARGE, RESAMPLES, FEWER_RESAMPLES = 10_000, 100, 25
DISSOLVED = 0.5
READINGS = {0.85: "highly stable", 0.75: "stable", 0.6: "doubtful", 0: "unstable"}


def stability_table(
    search: Search,
    points: PointSet,
    codes: np.ndarray,
    levels: Sequence[Any],
    resamples: Any,
    seed: int,
) -> Table:
    points, order = points.sort()
    points, point_indices = points.count_duplicates()
    row_codes, codes = codes[order], np.empty(len(points), np.intp)
    codes[point_indices] = row_codes
    is_large, rng = len(points) > LARGE, generator(seed)
    usual = FEWER_RESAMPLES if is_large else RESAMPLES
    resamples = usual if resamples is None else whole("resamples", resamples)
    search, k = replace(search, rough=is_large), len(levels)
    draws = (
        jaccards(search, points, {k: codes}, resample(points, rng), start_seed(rng)).get(k)
        for _ in progress(range(resamples), "Resamples")
    )
    scores = np.array([each for each in draws if each is not None])
    if not len(scores):
        raise ClusterGLMError(f"No resample could be split into {k} clusters. Lower k.")
    means = scores.mean(axis=0)
    frame = pd.DataFrame(
        {
            "group": levels,
            "n": group_sizes(codes, k, points.counts),
            "jaccard": means,
            "dissolved": (scores <= DISSOLVED).mean(axis=0),
            "reading": [next(x for least, x in READINGS.items() if m >= least) for m in means],
        }
    )
    notes = [
        "jaccard: the mean overlap with the most similar cluster of a resample. From 0.75 a "
        "cluster is stable; from 0.6 it is a pattern whose members are in doubt. dissolved: the "
        f"share of resamples with an overlap of {DISSOLVED} or less.",
        "Slices of one long cloud can be stable too. choose_k() tests for gaps between them.",
    ]
    if failed := resamples - len(scores):
        notes.append(f"{failed} more resamples held no {k} clusters, which is a sign of too many.")
    return Table(f"Stability over {len(scores):,} bootstrap resamples", frame, notes)


def resample(points: PointSet, rng: np.random.Generator) -> np.ndarray:
    """How many of each row's people are drawn at least once, in n draws from all n."""
    people = points.people
    return rng.binomial(people, 1 - (1 - 1 / people.sum()) ** people.sum())


def jaccards(
    search: Search, points: PointSet, solutions: dict[int, np.ndarray], drawn: np.ndarray, seed: int
) -> dict[int, np.ndarray]:
    """For each k that the `drawn` people can be split into, the score of each of its clusters."""
    some, rows = points.of_people(drawn)
    if len(rows) < 2:
        return {}
    scores = {}
    for k, new in zip(solutions, search.partitions(some, list(solutions), seed), strict=True):
        if new is not None:
            both = group_sizes(solutions[k][rows] * k + new, k * k, some.counts).reshape(k, k)
            either = both.sum(axis=1, keepdims=True) + both.sum(axis=0) - both
            scores[k] = (both / np.where(either > 0, either, 1)).max(axis=1)
    return scores
