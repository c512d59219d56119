"""Learning and scoring groups, beside scikit-learn and fastcluster on the same numbers.

Our times start from a DataFrame and end with labels and summaries; the peers are given a ready
array.
"""

import timeit
from collections.abc import Callable
from typing import Any

import fastcluster
import numpy as np
import pandas as pd
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.metrics import adjusted_rand_score as rand
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture

from clusterglm.groups import choose_k, hclust, kmeans, kmedians, mixture, spectral

K, STARTS = 6, 10


def planted(rows: int, spread: float, width: int = 5) -> tuple[pd.DataFrame, np.ndarray]:
    """Variables around K centres, `spread` standard deviations apart, and each row's centre."""
    rng = np.random.default_rng(0)
    centers, labels = spread * rng.normal(size=(K, width)), rng.integers(K, size=rows)
    values = centers[labels] + rng.normal(size=(rows, width))
    return pd.DataFrame(values, columns=list("abcdef")[:width]), labels


def table(rows: int, spread: float, width: int = 5) -> pd.DataFrame:
    return planted(rows, spread, width)[0]


def z_scores(frame: pd.DataFrame, like: pd.DataFrame) -> np.ndarray:
    return np.ascontiguousarray((frame - like.mean()) / like.std())


def race(
    work: str,
    peer: str,
    theirs: Callable[[], Any],
    ours: Callable[[], Any],
    agree: Callable[[Any, Any], Any],
    target: float,
    repeats: int,
) -> dict[str, Any]:
    """The best of `repeats` times for each side, taken in turns."""
    results: dict[Any, Any] = {}
    times = [
        [timeit.timeit(lambda f=f: results.update({f: f()}), number=1) for f in (theirs, ours)]
        for _ in range(repeats)
    ]
    peer_seconds, our_seconds = np.min(times, axis=0).tolist()
    return {
        "work": work,
        "peer": peer,
        "peer_seconds": peer_seconds,
        "our_seconds": our_seconds,
        "target": target,
        "agrees": bool(agree(results[theirs], results[ours])),
    }


def learning(rows: int, spread: float, shape: str) -> dict[str, Any]:
    frame = table(rows, spread)
    z = z_scores(frame, frame)
    return race(
        f"k-means, {rows:,} rows, {shape}",
        "scikit-learn",
        lambda: KMeans(K, n_init=STARTS, random_state=0).fit(z),
        lambda: kmeans("~ .", frame, K, starts=STARTS),
        # Random starts end in different local optima, so the sums of squares are compared.
        lambda model, groups: np.isclose(groups.wss, model.inertia_, rtol=1e-3),
        target=2,
        repeats=3,
    )


def ward(rows: int) -> dict[str, Any]:
    frame = table(rows, 2)
    z = z_scores(frame, frame)
    return race(
        f"Ward, {rows:,} rows",
        "fastcluster",
        lambda: fastcluster.linkage_vector(z, "ward"),
        lambda: hclust("~ .", frame, K),
        lambda merges, groups: np.allclose(merges[:, 2], groups.heights),
        target=2,
        repeats=1,
    )


def mixing(rows: int) -> dict[str, Any]:
    frame = table(rows, 0.7, 6)
    x = frame.to_numpy()
    return race(
        f"mixture, {rows:,} × 6, overlapping",
        "scikit-learn",
        lambda: GaussianMixture(K, n_init=STARTS, random_state=0).fit(x),
        lambda: mixture("~ .", frame, K, starts=STARTS),
        # scikit-learn stops sooner, so ours must be at least as likely.
        lambda model, groups: groups.log_likelihood >= model.score(x) * rows,
        target=1,
        repeats=2,
    )


def medians(rows: int) -> dict[str, Any]:
    frame = table(rows, 0.7, 6)
    z = z_scores(frame, frame)

    def loss(labels: np.ndarray) -> float:
        return np.abs(z - pd.DataFrame(z).groupby(labels).transform("median").to_numpy()).sum()

    return race(
        f"k-medians, {rows:,} × 6, overlapping",
        "scikit-learn's k-means",
        lambda: KMeans(K, n_init=STARTS, random_state=0).fit(z),
        lambda: kmedians("~ .", frame, K, starts=STARTS),
        lambda model, groups: loss(groups.labels.to_numpy()) <= loss(model.labels_),
        target=0.5,
        repeats=3,
    )


def on_neighbors(k: int, **options: Any) -> SpectralClustering:
    """On the graph that we use. scikit-learn counts a row as its own neighbour."""
    return SpectralClustering(k, affinity="nearest_neighbors", n_neighbors=11, **options)


def cutting(rows: int, peer: str, model: SpectralClustering) -> dict[str, Any]:
    """The clusters touch, so that the graph is in one piece and its eigenvectors are needed."""
    frame, truth = planted(rows, 1.5, 6)
    z = z_scores(frame, frame)
    return race(
        f"spectral, {rows:,} rows",
        peer,
        lambda: model.set_params(random_state=0).fit_predict(z),
        lambda: spectral("~ .", frame, K),
        # The default's graph is another, so ours must recover the planted clusters about as well.
        lambda labels, groups: rand(truth, groups.labels) > rand(truth, labels) - 0.01,
        target=2,
        repeats=1,
    )


def choosing(rows: int, method: str, resamples: int) -> dict[str, Any]:
    """No peer has the whole table, so scikit-learn makes its fits, silhouettes and refits."""
    frame, ks, rng = table(rows, 1.5, 6), range(2, 11), np.random.default_rng(0)
    z, few = z_scores(frame, frame), min(rows, 2_000)
    model = {"kmeans": KMeans, "spectral": on_neighbors}[method]

    def by_hand() -> dict[int, float]:
        labels = [model(k, n_init=STARTS, random_state=0).fit_predict(z) for k in ks]
        widths = [silhouette_score(z[:5_000], each[:5_000]) for each in labels]
        for _ in range(resamples):
            reference = rng.uniform(z.min(axis=0), z.max(axis=0), z[:few].shape)
            for x in (reference, z[np.unique(rng.integers(few, size=few))]):
                for k in ks:
                    model(k, n_init=3, random_state=0).fit(x)
        return dict(zip(ks, widths, strict=True))

    return race(
        f"choose_k by {method}, {rows:,} rows, {resamples} resamples",
        "scikit-learn, in a loop",
        by_hand,
        lambda: choose_k("~ .", frame, method=method, resamples=resamples),
        # Each side takes its silhouettes on 5,000 rows of its own, which can break a tie otherwise.
        lambda widths, candidates: widths[candidates.best] > max(widths.values()) - 0.005,
        target=1,
        repeats=1,
    )


def resampling(rows: int) -> dict[str, Any]:
    frame = table(rows, 3)
    groups = kmeans("~ .", frame, K)
    return race(
        f"stability of k-means, {rows:,} rows, clear clusters",
        "one fit of our own",
        lambda: kmeans("~ .", frame, K),
        groups.stability,
        lambda _, scores: scores.to_frame()["jaccard"].min() > 0.9,
        target=0.1,
        repeats=3,
    )


def scoring(rows: int) -> dict[str, Any]:
    frame = table(rows, 2)
    train = frame.head(10_000)
    groups, z = kmeans("~ .", train, K), z_scores(frame, train)
    model = KMeans(K, init=z_scores(groups.centers, train), n_init=1).fit(z[:10_000])
    return race(
        f"scoring by centres, {rows:,} rows",
        "scikit-learn",
        lambda: model.predict(z),
        lambda: groups.assign(frame),
        lambda codes, labels: np.array_equal(codes, labels.cat.codes),
        target=0.5,
        repeats=7,
    )


def run(quick: bool) -> list[dict[str, Any]]:
    shrink = 10 if quick else 1
    return [
        learning(200_000 // shrink, 3, "clear clusters"),
        learning(200_000 // shrink, 0.5, "overlapping clusters"),
        ward(60_000 // shrink),
        mixing(50_000 // shrink),
        medians(50_000 // shrink),
        cutting(8_000 // shrink, "scikit-learn's default", SpectralClustering(K)),
        cutting(8_000 // shrink, "scikit-learn, same graph", on_neighbors(K)),
        choosing(50_000 // shrink, "kmeans", 2 if quick else 20),
        choosing(2_700 // shrink, "spectral", 2 if quick else 5),
        resampling(100_000 // shrink),
        scoring(1_000_000 // shrink),
    ]
