"""Compact letters: all pairwise tests at a glance.

Join two groups when they do not differ. A letter is a clique of that graph, and the letters
together must cover every edge. Listing all maximal cliques can take exponential time, so cliques
are grown only around edges that still need one. A set of groups is held as the bits of an integer.
"""

import string
from collections.abc import Iterator

import numpy as np


def compact_letters(order: np.ndarray, different: np.ndarray) -> list[str]:
    """Letters for each group, such that two groups share one exactly when they do not differ.

    Parameters
    ----------
    order
        Positions of the groups, usually by estimate. The first has the letter a. A group that is
        left out has no letters.
    different
        A symmetric boolean matrix: whether the groups at two positions differ, or were not tested.

    Returns
    -------
    list of str
        One entry per row of `different`. After a to z come A to Z, then a1, b1 and so on.

    Examples
    --------
    >>> different = np.array([[0, 0, 1], [0, 0, 0], [1, 0, 0]], dtype=bool)
    >>> compact_letters(np.array([2, 1, 0]), different)
    ['b', 'ab', 'a']
    """
    alike = ~different[np.ix_(order, order)] | np.eye(len(order), dtype=bool)
    cliques = _without_redundant(sorted(_cover(alike)), len(order))
    letters = [""] * len(different)
    for number, clique in enumerate(cliques):
        lap, position = divmod(number, len(string.ascii_letters))
        for member in clique:
            letters[order[member]] += f"{string.ascii_letters[position]}{lap or ''}"
    return letters


def _cover(alike: np.ndarray) -> Iterator[list[int]]:
    """Maximal cliques that hold every edge and every group, grown greedily in order."""
    neighbours = [int.from_bytes(np.packbits(row, bitorder="little"), "little") for row in alike]
    uncovered = neighbours.copy()
    for group in range(len(alike)):
        while uncovered[group]:
            members, candidates = [group], neighbours[group] ^ (1 << group)
            while candidates:
                choices = candidates & uncovered[group] or candidates
                lowest_bit = choices & -choices
                members.append(lowest_bit.bit_length() - 1)
                candidates &= neighbours[members[-1]] ^ lowest_bit
            clique = sum(1 << member for member in members)
            for member in members:
                uncovered[member] &= ~clique
            yield sorted(members)


def _without_redundant(cliques: list[list[int]], groups: int) -> list[list[int]]:
    """Drop each clique whose every pair shares another."""
    shared = np.zeros((groups, groups), dtype=int)
    for clique in cliques:
        shared[np.ix_(clique, clique)] += 1
    kept = []
    for clique in cliques:
        block = np.ix_(clique, clique)
        if shared[block].min() > 1:
            shared[block] -= 1
        else:
            kept.append(clique)
    return kept
