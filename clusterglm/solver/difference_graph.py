"""Constraints of the form z[i] ≥ z[j], which imply another exactly when a path joins its ends.

One more node, the *ground*, has the value 0. It is the other end of a row with a single entry.
"""

import itertools

import numpy as np
from scipy import sparse

from clusterglm.solver.farkas import ROUNDING

_TARGETS_PER_PASS = 8_192  # the bits in each node's set of reachable targets


def is_difference(rows: sparse.csr_array) -> np.ndarray:
    """Which rows have one entry, or two that cancel."""
    counts = np.diff(rows.indptr)
    cancels = np.abs(rows.sum(axis=1)) <= ROUNDING * abs(rows).sum(axis=1)
    return (counts == 1) | ((counts == 2) & cancels)


class DifferenceGraph:
    """An edge runs from each row's positive entry to its negative one."""

    def __init__(self, rows: sparse.csr_array) -> None:
        from scipy.sparse.csgraph import connected_components

        node_count = rows.shape[1] + 1
        sources, targets = _get_endpoints(rows)
        graph = sparse.coo_array((np.ones(len(sources)), (sources, targets)), (node_count,) * 2)
        self._node_count, self._labels = connected_components(graph, connection="strong")
        edges = self._labels[np.array([sources, targets])]
        self._edges = _sort_edges(edges[:, edges[0] != edges[1]], self._node_count)

    def find_implied(self, functions: sparse.csr_array) -> np.ndarray:
        """Return two rows: which differences are never negative, and which are never positive."""
        ends = self._labels[_get_endpoints(functions)]
        return self._find_paths(ends.ravel(), ends[::-1].ravel()).reshape(2, -1)

    def _find_paths(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return whether each source reaches its target, by transitive closure on bit sets."""
        has_path = np.zeros(len(sources), dtype=bool)
        distinct_targets, target_indices = np.unique(targets, return_inverse=True)
        batches, bits = np.divmod(target_indices, _TARGETS_PER_PASS)
        batched_targets = itertools.batched(distinct_targets, _TARGETS_PER_PASS, strict=False)
        for batch, nodes in enumerate(batched_targets):
            reachable = [0] * self._node_count
            for bit, node in enumerate(nodes):
                reachable[node] = 1 << bit
            for source, target in self._edges:
                reachable[source] |= reachable[target]
            in_batch = batches == batch
            queries = zip(sources[in_batch].tolist(), bits[in_batch].tolist(), strict=True)
            has_path[in_batch] = [reachable[source] >> bit & 1 for source, bit in queries]
        return has_path


def _get_endpoints(rows: sparse.csr_array) -> np.ndarray:
    """Return the nodes of each row's positive and of its negative entry."""
    entries = rows.tocoo()
    endpoints = np.full((2, rows.shape[0]), rows.shape[1])
    endpoints[(entries.data < 0).astype(np.intp), entries.row] = entries.col
    return endpoints


def _sort_edges(edges: np.ndarray, node_count: int) -> list[tuple[int, int]]:
    """Order an acyclic graph's edges so that those out of a node precede those into it."""
    predecessors: list[list[int]] = [[] for _ in range(node_count)]
    for source, target in edges.T.tolist():
        predecessors[target].append(source)
    out_degrees = np.bincount(edges[0], minlength=node_count).tolist()
    stack = [node for node, degree in enumerate(out_degrees) if not degree]
    ordered = []
    while stack:
        target = stack.pop()
        for source in predecessors[target]:
            ordered.append((source, target))
            out_degrees[source] -= 1
            if not out_degrees[source]:
                stack.append(source)
    return ordered
