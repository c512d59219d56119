"""How many clusters? One method for each candidate, judged in several ways."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from clusterglm.arguments import SEED, generator, whole
from clusterglm.errors import ClusterGLMError, listing, one_of
from clusterglm.groups import gap, plots, stability
from clusterglm.groups.averages import within_squares
from clusterglm.groups.centers import KMeans, KMedians
from clusterglm.groups.hierarchy import Merging
from clusterglm.groups.learning import SearchPlan
from clusterglm.groups.limits import cluster_count, distinct_rows
from clusterglm.groups.lloyd import start_seed
from clusterglm.groups.mixtures import Mixing
from clusterglm.groups.search import PointSet, Search
from clusterglm.groups.silhouettes import mean_silhouettes
from clusterglm.groups.space import Weights
from clusterglm.groups.spectral_clusters import GraphCut
from clusterglm.report import Table
from clusterglm.report.progress import progress

SEARCHES = {kind.method: kind for kind in (KMeans, KMedians, Merging, Mixing, GraphCut)}
USUAL = range(1, 11)
SILHOUETTE_ROWS, REFITTED_ROWS, ROUGH_STARTS = 5_000, 2_000, 3
# Kaufman and Rousseeuw's mark for "no substantial structure".
WEAK = 0.25
# At an elbow, the log of the sum of squares has fallen this many times as far as it falls next.
SHARP = 3


class Candidates(Table):
    """The table of ``k, wss, silhouette, gap, gap_se, stability``, and the choices it suggests.

    A mixture's also has ``bic``.

    Attributes
    ----------
    gap_k : int or None
        The gap statistic's choice, which is 1 for a single cloud. None without resamples.
    best : int
        The k with the largest mean silhouette, which is never 1.
    elbow : int or None
        The k after which the sum of squares most sharply stops falling, if any does.
    bic_k : int or None
        For a mixture, the k with the lowest BIC.

    Examples
    --------
    >>> cg.choose_k("~ x", {"x": [1, 2, 3, 11, 12, 13]}).elbow
    2
    """

    def __init__(
        self, title: str, frame: pd.DataFrame, gap_k: int | None, notes: list[str]
    ) -> None:
        k, silhouette = frame["k"].to_numpy(), frame["silhouette"].to_numpy()
        self.gap_k, self.elbow = gap_k, _elbow(k, frame["wss"].to_numpy())
        self.best = int(k[np.nan_to_num(silhouette, nan=-np.inf).argmax()])
        self.bic_k = int(k[frame["bic"].argmin()]) if "bic" in frame else None
        verdict = [self._choice("BIC is lowest at", self.bic_k, k)]
        if gap_k == 1:
            verdict.append("The gap statistic finds one cloud, so any clusters are slices of it.")
        else:
            verdict.append(self._choice("The gap statistic chooses", gap_k, k))
        verdict.append(self._choice("The silhouette is largest at", self.best, k))
        if not (silhouette > WEAK).any():
            verdict.append(f"None is above {WEAK}, so there may be no real clusters.")
        elbow = f"The sum of squares bends at k = {self.elbow}."
        verdict.append(elbow if self.elbow else "The sum of squares has no clear elbow.")
        super().__init__(title, frame, [" ".join(filter(None, verdict)), *notes])

    @staticmethod
    def _choice(words: str, chosen: int | None, ks: np.ndarray) -> str:
        at_edge = ", the most that was tried" * bool(chosen == ks[-1])
        return f"{words} k = {chosen}{at_edge}." if chosen else ""

    def plot(self, kind: str = "elbow", *, ax: Axes | None = None) -> Axes:
        """Draw ``"elbow"``, the sum of squares and silhouette; or ``"gap"``, with the stability.

        Examples
        --------
        >>> cg.choose_k("~ x", {"x": [1, 2, 3, 11, 12, 13]}).plot().get_ylabel()
        'Within-cluster sum of squares'
        """
        curves = {
            "elbow": {"wss": self.elbow, "silhouette": self.best},
            "gap": {"gap": self.gap_k, "stability": None},
            "bic": {"bic": self.bic_k, "silhouette": self.best},
        }
        frame = self.to_frame()
        known = [name for name, columns in curves.items() if set(columns) <= set(frame)]
        return plots.candidates(frame, curves[one_of("kind", kind, known)], ax)


def choose_k(
    formula: str,
    data: Any,
    k: Iterable[int] = USUAL,
    *,
    method: str = "kmeans",
    resamples: int = 20,
    starts: int = 10,
    standardize: bool = True,
    weights: Weights = None,
    row_weights: Any = None,
    missing: str = "skip",
    metric: str | None = None,
    linkage: str | None = None,
    neighbors: int | None = None,
    seed: int = SEED,
) -> Candidates:
    """Cluster for each k, and tabulate the evidence for each.

    Parameters
    ----------
    formula, data, starts, standardize, weights, row_weights, missing, seed
        As for `kmeans`. The method gives the same clusters for the same arguments.
    k : iterable of int
        The candidates: by default 1 to 10, or as many as there are distinct rows.
    method : {"kmeans", "kmedians", "hclust", "mixture", "spectral"}
    resamples : int
        The reference samples of the gap statistic, and the bootstrap samples of `stability`, which
        is that of the least stable cluster. 0 leaves both out, and is much faster.
    metric, linkage, neighbors : optional
        For the methods that have them.

    Returns
    -------
    Table
        With ``.gap_k``, ``.best``, ``.elbow``, ``.bic_k`` and ``.plot()``.

    Examples
    --------
    >>> cg.choose_k("~ x", {"x": [1, 2, 3, 11, 12, 13, 21, 22, 23]}).best
    3
    """
    search = _search(method, starts=starts, metric=metric, linkage=linkage, neighbors=neighbors)
    rows, points = SearchPlan(search, k, standardize, weights, row_weights, missing, seed).read(
        formula, data
    )
    points, _ = points.count_duplicates()
    if k is USUAL:
        k = USUAL[: distinct_rows(points.filled, len(USUAL))]
    ks = sorted({cluster_count(x, points.filled) for x in k}) if isinstance(k, Iterable) else []
    if max(ks, default=0) < 2:
        raise ClusterGLMError(f"k={k!r} must list numbers of clusters, as in k=range(1, 11).")
    if whole("resamples", resamples, least=0) == 1:
        raise ClusterGLMError("resamples=1 gives no standard error. Use 0, or 2 or more.")
    found = {k: (codes, bic) for k, codes, bic in _solutions(search, points, ks, seed)}
    if failed := [k for k in ks if k not in found]:
        rows.notes.append(f"The rows hold no such clusters for k = {listing(failed)}.")
    judged, which = points.sample(SILHOUETTE_ROWS, generator(seed))
    frame = pd.DataFrame({"k": list(found)})
    frame["wss"] = [within_squares(points.x, x, k, points.counts) for k, (x, _) in found.items()]
    frame["silhouette"] = mean_silhouettes(judged, [codes[which] for codes, _ in found.values()])
    gap_k, n = None, points.people.sum()
    if n > SILHOUETTE_ROWS:
        rows.notes.append(f"Silhouettes are those of a random {SILHOUETTE_ROWS:,} rows.")
    if resamples:
        labels = {k: codes for k, (codes, _) in found.items()}
        refits, gap_k, notes = _refits(search, points, labels, resamples, seed)
        frame = frame.join(refits, on="k")
        sample = f" of a random {REFITTED_ROWS:,} rows" * bool(n > REFITTED_ROWS)
        notes.append(
            f"stability is the least stable cluster's, over {resamples} resamples{sample}."
        )
        rows.notes[:0] = notes
    if isinstance(search, Mixing):
        frame["bic"] = [bic for _, bic in found.values()]
    return Candidates(f"{search.title} for each number of clusters", frame, gap_k, rows.notes)


def _search(method: str, **options: Any) -> Search:
    kind = SEARCHES[one_of("method", method, SEARCHES)]
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() - kind.__dataclass_fields__.keys():
        raise ClusterGLMError(f"method={method!r} has no {name}=. Leave it out.")
    return kind(metric=given.pop("metric", kind.metrics[0]), **given)


def _solutions(
    search: Search, points: PointSet, ks: Sequence[int], seed: int
) -> Iterator[tuple[int, Any, float]]:
    """Each k that the method can find, with its codes and any BIC."""
    if isinstance(search, Merging | GraphCut):
        cuts = zip(
            progress(ks, "Numbers of clusters"), search.partitions(points, ks, seed), strict=True
        )
        yield from ((k, codes, np.nan) for k, codes in cuts if codes is not None)
        return
    any_found = False
    for k in progress(ks, "Numbers of clusters"):
        try:
            found = search.find(points, k, generator(seed))
        except ClusterGLMError:
            if k == ks[-1] and not any_found:
                raise
            continue
        any_found |= k > 1
        yield k, found.codes, found.details.get("_bic", np.nan)


def _refits(
    search: Search, points: PointSet, labels: dict[int, Any], resamples: int, seed: int
) -> tuple[pd.DataFrame, int, list[str]]:
    """The gap statistic and the stability by k, the former's choice, and any note on it."""
    rng, ks = generator(seed), sorted({1, *labels})
    is_whole = points.counts is None and len(points) <= REFITTED_ROWS
    points = points.sample(REFITTED_ROWS, rng)[0]
    rough = replace(search, rough=True, starts=min(search.starts, ROUGH_STARTS))
    if not is_whole:
        labels = dict(zip(ks, search.partitions(points, ks, seed), strict=True))
    solutions = {k: codes for k, codes in labels.items() if codes is not None and k > 1}
    references, overlaps = [], []
    for _ in progress(range(resamples), "Resamples"):
        references.append(gap.log_squares(rough, gap.reference(points, rng), ks, start_seed(rng)))
        drawn = stability.resample(points, rng)
        overlaps.append(stability.jaccards(rough, points, solutions, drawn, start_seed(rng)))
    # The rows get the same rough search as their references, or they would seem the tighter.
    expected = pd.DataFrame(references, columns=ks)
    gaps = expected.mean() - gap.log_squares(rough, points, ks, seed)
    errors = expected.std() * np.sqrt(1 + 1 / expected.count().clip(lower=1))
    scores = {k: [each[k] for each in overlaps if k in each] for k in solutions}
    least = {k: np.mean(each, axis=0).min() for k, each in scores.items() if each}
    gaps, errors = gaps.round(12) + 0, errors.round(12)  # Shuffling leaves one cluster as it was.
    frame = pd.DataFrame(
        {"gap": gaps, "gap_se": errors, "stability": pd.Series(least, dtype=float)}
    )
    chosen = gap.chosen_k(ks, gaps.to_numpy(), errors.to_numpy())
    if chosen > 1 and not gap.beats_a_normal_cloud(rough, points, chosen, resamples, rng):
        note = f"The gap is larger at k = {chosen}, but one Gaussian cloud would divide as well."
        return frame, 1, [note]
    return frame, chosen, []


def _elbow(ks: np.ndarray, wss: np.ndarray) -> int | None:
    """Each k is judged by its two neighbours alone, so the range searched does not move it."""
    falls = -np.diff(np.log(np.fmax(wss, 1e-300))) / np.diff(ks)
    # A fall that is small anyway, or a poor local optimum after it, makes no elbow.
    sharpness = falls[:-1] / np.maximum(falls[1:], 0.05 / ks[1:-1])
    return int(ks[1:-1][sharpness.argmax()]) if sharpness.max(initial=0) > SHARP else None
