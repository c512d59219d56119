"""A term's coefficients as sum-to-zero coding would give them, without recoding the design."""

import math

import numpy as np
from scipy import sparse

from clusterglm.design.columns import Columns, Term


def is_hierarchical(design: Columns) -> bool:
    """Whether every term has the terms inside it, and so is coded by differences alone."""
    return (
        design.whole
        and not design.kept
        and not any(part.full or part.variables != part.term for part in design.parts)
    )


def averaged_effect(design: Columns, term: Term) -> sparse.csr_array:
    """The term's coefficients, plus each interaction's averaged over its other factors' levels."""
    (own,) = (part for part in design.parts if part.term == term)
    strides, shape = design.strides(own), (math.prod(design.shape(own)), design.width)
    total = sparse.csr_array(shape)
    for part, span in design.spans.items():
        others = set(part.term) - set(term)
        if not (set(term) <= set(part.term) and others <= design.factors.keys()):
            continue
        columns = np.arange(span.start, span.stop)
        rows, values = np.zeros_like(columns), np.ones(len(columns))
        places = np.unravel_index(columns - span.start, design.shape(part), order="F")
        for name, place in zip(part.variables, places, strict=True):
            if name in others:
                values *= design.coding(part, name).as_sparse().mean(axis=0)[place]
            else:
                rows += strides[name] * place
        total += sparse.csr_array((values, (rows, columns)), shape)
    return total
