"""Compiled loops of agglomerative clustering: the nearest-neighbor chain and Prim's algorithm.

Both are described by Müllner (2011), "Modern hierarchical, agglomerative clustering algorithms".
Compiled code cannot handle a signal, so each kernel does at most `search_count` searches for a
nearest cluster, leaves its state in the caller's arrays, and returns the number of active clusters.

Slots below that number hold the active clusters, and `ids` has a member point of each. A merge is
written to the next row of `merges` as (dissimilarity, id, id).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from clusterglm.compilation import compile_cached

WARD, COMPLETE, AVERAGE, SINGLE = range(4)
# Distances are accumulated for this many slots at a time, which fit in the L1 cache.
_BLOCK_SIZE = 1024


def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    """Without fastmath, so that ties are broken identically on every CPU."""
    return compile_cached(function, nogil=True, error_model="numpy")


@_compile
def advance_chain_on_points(
    active_count: int,
    search_count: int,
    merges: ndarray,
    ids: ndarray,
    chain: ndarray,
    sizes: ndarray,
    centers: ndarray,
) -> int:
    """Ward's linkage in linear memory. `centers` is coordinates × slots; `sizes` is by slot."""
    distances = np.empty(active_count)
    for _ in range(search_count):
        if active_count == 1:
            break
        tip = _get_tip(chain)
        _fill_distances(centers, tip, False, distances[:active_count])
        size = sizes[tip]
        for slot in range(active_count):
            distances[slot] *= 2 * (size * sizes[slot]) / (size + sizes[slot])
        partner = _extend_chain(chain, distances[:active_count])
        if partner < 0:
            continue
        _record_merge(merges, active_count, distances[partner], ids[tip], ids[partner])
        active_count -= 1
        sizes[partner] += size
        for row in centers:
            row[partner] += size / sizes[partner] * (row[tip] - row[partner])
            row[tip] = row[active_count]
        ids[tip], sizes[tip] = ids[active_count], sizes[active_count]
        for link in range(1, chain[0] + 1):
            if chain[link] == active_count:
                chain[link] = tip
    return active_count


@_compile
def advance_chain_on_matrix(
    active_count: int,
    search_count: int,
    merges: ndarray,
    ids: ndarray,
    chain: ndarray,
    sizes: ndarray,
    matrix: ndarray,
    linkage: int,
) -> int:
    """Any linkage, by Lance and Williams' updates of a condensed `matrix`. `sizes` is by id.

    `ids` stays sorted, so that the rows of the matrix are read sequentially.
    """
    distances, point_count = np.empty(active_count), len(ids)
    for _ in range(search_count):
        if active_count == 1:
            break
        tip = _get_tip(chain)
        for slot in range(active_count):
            if slot != tip:
                distances[slot] = matrix[_get_pair_index(ids[tip], ids[slot], point_count)]
        partner = _extend_chain(chain, distances[:active_count])
        if partner < 0:
            continue
        height, tip_size, partner_size = distances[partner], sizes[ids[tip]], sizes[ids[partner]]
        _record_merge(merges, active_count, height, ids[tip], ids[partner])
        for slot in range(active_count):
            if slot == tip or slot == partner:  # noqa: SIM109 (faster to compile)
                continue
            pair = _get_pair_index(ids[partner], ids[slot], point_count)
            to_tip, to_partner = distances[slot], matrix[pair]
            if linkage == COMPLETE:
                matrix[pair] = max(to_tip, to_partner)
            elif linkage == SINGLE:
                matrix[pair] = min(to_tip, to_partner)
            else:
                size = sizes[ids[slot]] if linkage == WARD else 0.0
                total = (tip_size + size) * to_tip + (partner_size + size) * to_partner
                matrix[pair] = (total - size * height) / (tip_size + partner_size + size)
        sizes[ids[partner]] += tip_size
        active_count -= 1
        for slot in range(tip, active_count):
            ids[slot] = ids[slot + 1]
        for link in range(1, chain[0] + 1):
            if chain[link] > tip:
                chain[link] -= 1
    return active_count


@_compile
def advance_spanning_tree(
    active_count: int,
    search_count: int,
    merges: ndarray,
    ids: ndarray,
    tree_distances: ndarray,
    tree_neighbors: ndarray,
    points: ndarray,
    is_manhattan: bool,
) -> int:
    """Single linkage in linear memory. `points` is coordinates × slots.

    The last active slot has the point that was added to the tree last. Each other slot has its
    distance to the tree, and the id of the nearest point there.
    """
    distances = np.empty(active_count)
    for _ in range(min(search_count, active_count - 1)):
        newest, nearest, smallest = active_count - 1, 0, np.inf
        _fill_distances(points, newest, is_manhattan, distances[:newest])
        for slot in range(newest):
            if distances[slot] < tree_distances[slot]:
                tree_distances[slot], tree_neighbors[slot] = distances[slot], ids[newest]
            if tree_distances[slot] < smallest:
                nearest, smallest = slot, tree_distances[slot]
        _record_merge(merges, active_count, smallest, ids[nearest], tree_neighbors[nearest])
        active_count, last = newest, newest - 1
        for row in points:
            row[nearest], row[last] = row[last], row[nearest]
        ids[nearest], ids[last] = ids[last], ids[nearest]
        tree_distances[nearest], tree_neighbors[nearest] = (
            tree_distances[last],
            tree_neighbors[last],
        )
    return active_count


@_compile
def _fill_distances(points: ndarray, origin: int, is_manhattan: bool, out: ndarray) -> None:
    """Write the Manhattan or squared Euclidean distance from slot `origin` to the first slots."""
    for start in range(0, len(out), _BLOCK_SIZE):
        block = out[start : start + _BLOCK_SIZE]
        for i in range(len(block)):
            block[i] = 0.0
        for coordinate in range(len(points)):
            values, center = points[coordinate, start:], points[coordinate, origin]
            if is_manhattan:
                for i in range(len(block)):
                    block[i] += abs(values[i] - center)
            else:
                for i in range(len(block)):
                    block[i] += (values[i] - center) * (values[i] - center)


@_compile
def _get_tip(chain: ndarray) -> int:
    """Return the last slot of the chain. `chain[0]` is its length; an empty one restarts at 0."""
    if chain[0] == 0:
        chain[0], chain[1] = 1, 0
    return chain[chain[0]]


@_compile
def _extend_chain(chain: ndarray, distances: ndarray) -> int:
    """Push the tip's nearest slot and return −1, or pop a reciprocal pair and return the partner.

    A tie goes to the previous link. An earlier link can be nearer only by rounding error, so that
    counts as a tie too.
    """
    length = chain[0]
    distances[chain[length]] = np.inf
    nearest, smallest = -1, np.inf
    if length > 1:
        nearest, smallest = chain[length - 1], distances[chain[length - 1]]
    for slot in range(len(distances)):
        if distances[slot] < smallest:
            nearest, smallest = slot, distances[slot]
    for link in range(length - 1, 0, -1):
        if chain[link] == nearest:
            chain[0] = length - 2
            return chain[length - 1]
    chain[0], chain[length + 1] = length + 1, nearest
    return -1


@_compile
def _record_merge(
    merges: ndarray, active_count: int, dissimilarity: float, first_id: int, second_id: int
) -> None:
    row = len(merges) + 1 - active_count
    merges[row, 0], merges[row, 1], merges[row, 2] = dissimilarity, first_id, second_id


@_compile
def _get_pair_index(first_id: int, second_id: int, point_count: int) -> int:
    low, high = min(first_id, second_id), max(first_id, second_id)
    return low * (2 * point_count - low - 3) // 2 + high - 1
