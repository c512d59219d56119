"""Spectral clusters: chains of near neighbours, which may wind around each other."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clusterglm.arguments import SEED, generator, whole
from clusterglm.groups import linkage, lloyd
from clusterglm.groups.averages import has_gaps
from clusterglm.groups.boundaries import pieces
from clusterglm.groups.learning import SearchPlan
from clusterglm.groups.limits import limit_rows
from clusterglm.groups.neighbors import NearestRows, RowSearch
from clusterglm.groups.result import Groups
from clusterglm.groups.search import Found, PointSet, Search
from clusterglm.groups.space import Weights
from clusterglm.report.progress import waiting

# Incomplete rows have no search tree, so every pair is measured.
MOST_ROWS, MOST_INCOMPLETE_ROWS = 50_000, 20_000
# A graph that lies along a line or in a plane has a bandwidth of less than so many times √rows.
FLAT = 6


@dataclass(frozen=True, kw_only=True)
class GraphCut(Search):
    neighbors: int = 10

    method, title = "spectral", "Spectral clustering"
    metrics = ("euclidean", "manhattan", "gower")

    def __post_init__(self) -> None:
        whole("neighbors", self.neighbors)

    def find(self, points: PointSet, k: int, rng: np.random.Generator) -> Found:
        with waiting("Cutting the graph of neighbours"):
            codes = self.partition(points, k, rng)
        nearest = NearestRows.learn(points.x, codes, points.space.norm, counts=points.counts)
        return Found(self.title, codes, nearest)

    def partition(self, points: PointSet, k: int, rng: np.random.Generator) -> np.ndarray:
        return self._cut(_Nodes(points, k), k, rng)

    def partitions(
        self, points: PointSet, ks: Sequence[int], seed: int
    ) -> Iterator[np.ndarray | None]:
        """One graph, and one set of its eigenvectors, serve every k."""
        nodes = _Nodes(points, max(ks, default=1))
        return (self._cut(nodes, k, generator(seed)) if k <= len(nodes) else None for k in ks)

    def _cut(self, nodes: _Nodes, k: int, rng: np.random.Generator) -> np.ndarray:
        """Cut the graph that joins each distinct row to its nearest neighbours."""
        if k in (1, len(nodes)):
            return nodes.copies % k
        # A row with more neighbours than a cluster has rows would be tied to the other clusters.
        neighbors = min(self.neighbors, max(len(nodes) // k - 1, 1))
        parts = nodes.graph(neighbors)[1]
        if parts.max() + 1 >= k:
            return _join_nearest(nodes.distinct, parts, k)[nodes.copies]
        places = nodes.places(neighbors, rng.uniform(-1, 1, len(nodes)))[:, :k]
        if self.rough:
            return lloyd.rough_means(places, k, self.starts, rng)[nodes.copies]
        return lloyd.best_means(places, k, self.starts, rng).codes(places)[nodes.copies]


class _Nodes:
    """The distinct rows, and what has been found of their graph for up to `most` clusters."""

    def __init__(self, points: PointSet, most: int) -> None:
        is_partial = has_gaps(points.x)
        limit_rows(
            points.x,
            MOST_INCOMPLETE_ROWS if is_partial else MOST_ROWS,
            "spectral" + " with incomplete rows" * is_partial,
            "can take time that grows as rows²",
            "kmeans" if is_partial else "kmeans or hclust",
        )
        # Copies of a row would fill each other's lists of neighbours, and could be told apart.
        filled = points.filled
        _, rows, copies = np.unique(filled, axis=0, return_index=True, return_inverse=True)
        self.distinct = PointSet(points.x[rows] - filled[0], None, points.space)
        self.copies, self._most = copies.ravel(), min(most, len(rows) - 1)
        self._graphs: dict[int, tuple[Any, np.ndarray]] = {}
        self._places: dict[int, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.distinct)

    def graph(self, neighbors: int) -> tuple[Any, np.ndarray]:
        """The links, and the separate piece that each node lies in."""
        from scipy.sparse.csgraph import connected_components

        if neighbors not in self._graphs:
            links = _links(self.distinct, neighbors)
            parts = connected_components(links, directed=False)[1]
            self._graphs[neighbors] = (links + links.T) / 2, parts
        return self._graphs[neighbors]

    def places(self, neighbors: int, start: np.ndarray) -> np.ndarray:
        if neighbors not in self._places:
            self._places[neighbors] = _embed(*self.graph(neighbors), self._most, start)
        return self._places[neighbors]


def spectral(
    formula: str,
    data: Any,
    k: int,
    *,
    neighbors: int = 10,
    standardize: bool = True,
    weights: Weights = None,
    row_weights: Any = None,
    missing: str = "skip",
    metric: str = "euclidean",
    seed: int = SEED,
) -> Groups:
    """Link each row to its nearest neighbours, and cut the graph where the links are fewest.

    Parameters
    ----------
    formula, data, k, standardize, weights, row_weights, missing, seed
        As for `kmeans`. At most 50,000 distinct rows, or 20,000 if some are incomplete. Each
        is one node, whatever its weight.
    metric : {"euclidean", "manhattan", "gower"}
    neighbors : int
        The links from each row. It is lowered if it reaches the average size of a cluster.

    Returns
    -------
    Groups
        A new row takes the label of the nearest training row.

    Examples
    --------
    >>> angle = np.arange(100) * 2 * np.pi / 50
    >>> radius = np.repeat([1, 4], 50)
    >>> rings = {"x": radius * np.cos(angle), "y": radius * np.sin(angle)}
    >>> cg.spectral("~ x + y", rings, k=2).assign({"x": [-1, 1, 4], "y": [0, 0, 0]}).tolist()
    [1, 1, 2]
    """
    search = GraphCut(neighbors=neighbors, metric=metric)
    plan = SearchPlan(search, k, standardize, weights, row_weights, missing, seed)
    return plan.learn(Groups, formula, data)


def _links(points: PointSet, neighbors: int) -> Any:
    """A sparse matrix with 1 from each row to its nearest others."""
    from scipy.sparse import csr_matrix

    def nearest(rows: np.ndarray) -> np.ndarray:
        distances = points.space.between(points.x[rows], points.x)
        distances[np.arange(len(rows)), rows] = np.nan  # which sorts last
        return np.argpartition(distances, neighbors - 1, axis=1)[:, :neighbors].ravel()

    if has_gaps(points.x):
        found = np.concatenate([nearest(x) for x in pieces(np.arange(len(points)), len(points))])
    else:
        search = RowSearch(points.x, points.space.norm)
        found = search.nearest(points.x, neighbors + 1)[1][:, 1:].ravel()
    return csr_matrix(
        (np.ones(len(found)), found, np.arange(len(points) + 1) * neighbors),
        shape=(len(points),) * 2,
    )


def _embed(graph: Any, parts: np.ndarray, k: int, start: np.ndarray) -> np.ndarray:
    """The k smoothest functions on the graph: L v = λ D v for the least λ (Shi and Malik, 2000).

    A flat graph is quick to factorise, and its eigenvalues crowd together. In more dimensions the
    factors fill in, but the eigenvalues spread out, and Lanczos' method finds them directly.
    """
    from scipy.sparse.csgraph import laplacian, reverse_cuthill_mckee
    from scipy.sparse.linalg import LinearOperator, eigsh

    normalised, root_degrees = laplacian(graph, normed=True, return_diag=True)
    place = np.argsort(reverse_cuthill_mckee(graph.tocsr(), symmetric_mode=True))
    if np.abs(place[normalised.row] - place[normalised.col]).max() <= FLAT * np.sqrt(len(place)):
        # The least eigenvalue is 0, so the shift is just below it.
        values, vectors = eigsh(normalised.tocsc(), k, sigma=-1e-5, v0=start, rng=SEED)
        return vectors[:, np.argsort(values)] / root_degrees[:, None]
    # Each piece has an eigenvalue of 0, whose repeats Lanczos would miss. So they are set aside.
    known = (parts[:, None] == np.arange(parts.max() + 1)) * root_degrees[:, None]
    known /= np.linalg.norm(known, axis=0)
    matrix, wanted = normalised.tocsr(), k - known.shape[1]
    rest = LinearOperator(
        matrix.shape, lambda x: x - matrix @ x - 2 * (known @ (x @ known)), dtype=float
    )
    room = min(max(2 * k + 1, 40), len(place))
    values, vectors = eigsh(rest, wanted, which="LA", v0=start, ncv=room, tol=1e-10, rng=SEED)
    return np.hstack([known, vectors[:, np.argsort(-values)]]) / root_degrees[:, None]


def _join_nearest(points: PointSet, parts: np.ndarray, k: int) -> np.ndarray:
    """Join a graph's pieces across the narrowest gaps. Eigenvectors would join them at random.

    In each of Borůvka's rounds, every piece joins the one nearest to it.
    """
    from scipy.cluster.hierarchy import DisjointSet

    x, count = points.filled, parts.max() + 1
    if count == k:
        return parts
    joined, found = DisjointSet(range(count)), []
    while joined.n_subsets > 1:
        sets = np.unique([joined[part] for part in range(count)], return_inverse=True)[1][parts]
        gaps, others = _nearest_outside(x, sets, points.space.norm)
        order = np.argsort(gaps)
        for row in order[np.sort(np.unique(sets[order], return_index=True)[1])]:
            if joined.merge(parts[row], parts[others[row]]):
                found.append((gaps[row], parts[row], parts[others[row]]))
    return linkage.cut(linkage.in_order_of_height(found), k)[parts]


def _nearest_outside(x: np.ndarray, sets: np.ndarray, norm: str) -> tuple[np.ndarray, np.ndarray]:
    """Each row's distance to the nearest row of another set, and that row.

    Any two sets' numbers differ in some bit, so the rows are split in two by each bit in turn.
    """
    gaps, others = np.full(len(x), np.inf), np.zeros(len(x), np.intp)
    for bit in range(int(sets.max()).bit_length()):
        sides = [np.flatnonzero(sets >> bit & 1 == side) for side in (0, 1)]
        for own, far in (sides, sides[::-1]):
            distances, places = map(np.ravel, RowSearch(x[far], norm).nearest(x[own], 1))
            gains = distances < gaps[own]
            gaps[own[gains]], others[own[gains]] = distances[gains], far[places[gains]]
    return gaps, others
