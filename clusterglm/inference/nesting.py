"""Factors whose levels exist only inside another's, as schools do inside their kind.

A factor is nested in another if each of its levels occurs with just one of the other's, or if the
formula has it only beside the other, as `kind / school` does. Both are emmeans' rules.
"""

import itertools
from collections.abc import Mapping

import numpy as np

from clusterglm.data import Block
from clusterglm.design.columns import Term
from clusterglm.formula import Design
from clusterglm.inference.sample import Sample

Nesting = Mapping[str, Term]  # each nested factor's parents

_FIRST_ROWS = 2_000


def find_nesting(design: Design, sample: Sample, by_formula: bool = True) -> Nesting:
    """Of two factors that are the same but for their labels, the later is the nested one."""
    terms = {name: [set(t) for t in design.order if name in t] for name in design.factors}
    by_size = sorted(design.factors, key=lambda name: len(design.factors[name].levels))
    pairs = [
        (parent, child)
        for parent, child in itertools.combinations(by_size, 2)
        if len(design.factors[parent].levels) > 1 and _determines(sample, child, parent)
    ]
    pairs += [
        (parent, child)
        for parent, child in itertools.permutations(by_size, 2)
        if by_formula
        and all(parent in term for term in terms[child])
        and not all(child in term for term in terms[parent])
        and {(parent, child), (child, parent)}.isdisjoint(pairs)
    ]
    return {child: tuple(p for p, c in pairs if c == child) for _, child in pairs}


def nests(nesting: Nesting) -> list[Term]:
    """The sets of factors that nesting ties together, each with its outermost first."""
    found: list[set[str]] = []
    for child, parents in nesting.items():
        touched = [nest for nest in found if not nest.isdisjoint((child, *parents))]
        found = [nest for nest in found if nest not in touched] + [
            {child, *parents}.union(*touched)
        ]
    return [tuple(sorted(nest, key=lambda x: (len(nesting.get(x, ())), x))) for nest in found]


def _determines(sample: Sample, child: str, parent: str) -> bool:
    rows = sample.training and sample.training.rows
    if isinstance(rows, Block):  # the first rows rule out nearly every pair
        inner, outer = (rows.values[name][:_FIRST_ROWS] for name in (child, parent))
        owner = np.zeros(int(inner.max()) + 1, outer.dtype)
        owner[inner] = outer
        if np.any(owner[inner] != outer):
            return False
    inner = sample.combinations((child, parent)).codes[0]
    return len(np.unique(inner)) == len(inner)
