"""Coordinates in which the separated rows of two crossed factors are difference constraints.

Write η as one factor's *potential* less the other's, with the intercept in the first. The rows that
are not separated tie the levels into connected sets, the *nodes*, whose potentials are free.
A separated row then says that one node's potential is at least another's.
"""

import numpy as np
from scipy import sparse

from clusterglm.design.layout import Layout
from clusterglm.solver.cone import product
from clusterglm.solver.graphs import components


def convert_to_potentials(
    layout: Layout, basis: sparse.csc_array
) -> tuple[sparse.csc_array, np.ndarray]:
    """Return a basis of the same span, and a mask of its vectors that raise one node by 1.

    Most vectors of `basis` already move one node. The others, such as the intercept's, also move an
    arbitrary set of nodes, which is taken out of them here.
    """
    width = basis.shape[1]
    panels = [panel for panel in layout.panels[1:] if panel.products == [()]]
    if len(panels) < 2 or not width:
        return basis, np.zeros(width, dtype=bool)
    *smaller, second, first = sorted(panels, key=lambda panel: panel.cells)
    slots = product(layout.coding, basis)
    # A move of most levels of a smaller factor counts as one of the intercept.
    shifts = [np.median(slots[panel.slots].toarray(), axis=0) for panel in smaller]
    shifts = sparse.csr_array(np.vstack([slots[[0]].toarray(), *shifts]))
    constant = product(sparse.csr_array(np.ones((1, shifts.shape[0]))), shifts)
    add_constant = sparse.hstack([sparse.eye_array(first.cells), np.ones((first.cells, 1))])
    with_constant = product(add_constant, sparse.vstack([slots[first.slots], constant]))
    potentials = sparse.vstack([-slots[second.slots], with_constant], format="csr")

    is_other_slot = np.ones(layout.slot_count, dtype=bool)
    is_other_slot[0] = is_other_slot[first.slots] = is_other_slot[second.slots] = False
    is_node = _count_by_column(slots[is_other_slot]) == 0
    change = _isolate_nodes(potentials, is_node & (_count_by_column(constant) == 0))

    potentials = product(potentials, change).tocsc()
    is_node &= np.diff(potentials.indptr) > 0
    scale = np.ones(width)
    scale[is_node] = 1 / potentials.data[potentials.indptr[:-1][is_node]]
    return product(basis, change @ sparse.diags_array(scale)).tocsc(), is_node


def _isolate_nodes(potentials: sparse.csr_array, is_plain: np.ndarray) -> sparse.csr_array:
    """Return the change after which only a plain vector moves the first level that is its own."""
    plain, others = (product(potentials, _select(mask)) for mask in (is_plain, ~is_plain))
    levels = np.flatnonzero(np.diff(plain.indptr) == 1)
    nodes, first = np.unique(plain.indices[plain.indptr[levels]], return_index=True)
    levels = levels[first]
    entries = 1 / plain.data[plain.indptr[levels]], (nodes, levels)
    identity = sparse.eye_array(len(is_plain), format="csr")
    return identity - sparse.csr_array(entries, potentials.shape[::-1]) @ others


def ground_at_hub(rows: sparse.csr_array, is_node: np.ndarray) -> sparse.csr_array:
    """Return the change that measures potentials from the node in most `rows`, if that is sparser.

    Most separated rows involve the largest node. Once it is fixed at 0, the cone splits into small
    independent families.
    """
    width = len(is_node)
    identity = sparse.eye_array(width, format="csr")
    if not is_node.any():
        return identity
    hub = np.argmax(_count_by_column(rows) * is_node)
    first_columns = rows.indices[rows.indptr[:-1]].repeat(np.diff(rows.indptr))
    labels = components(np.array([first_columns, rows.indices]), width)
    nodes = np.flatnonzero(is_node & (labels == labels[hub]))
    entries = np.full(len(nodes), -1.0), (nodes, np.full(len(nodes), hub))
    change = _select(np.arange(width) != hub) + sparse.csr_array(entries, (width, width))
    return change if product(rows, change).nnz < rows.nnz else identity


def _select(mask: np.ndarray) -> sparse.csr_array:
    return sparse.diags_array(mask.astype(float), format="csr")


def _count_by_column(matrix: sparse.csr_array) -> np.ndarray:
    return np.bincount(matrix.indices, minlength=matrix.shape[1])
