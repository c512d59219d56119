"""Moving covariates that sit far from zero, such as timestamps, and moving the answer back.

The solver sees x − m. A column x·z then equals its shifted self plus m·z, so the fit is the same
whenever the model also spans z. In that case X = X̃ (I + m P), where P expresses each such z in
the model's columns, and the coefficients are b = (I − m P) b̃.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from clusterglm.design.columns import Columns, Part

# A covariate is far when its distance from zero is this many times its range.
_FAR = 5


def is_far(low: float, high: float) -> bool:
    return high - low < abs(low) / _FAR


def constant_columns(design: Columns) -> np.ndarray:
    """Columns that add up to 1 in every row, and so take back a shift of the response."""
    for part, span in design.spans.items():
        is_full = part.full == set(part.variables)
        if is_full and all(design.coding(part, name).chosen is not None for name in part.full):
            return np.arange(span.start, span.stop)
    return np.arange(0)


def far_covariates(samples: Mapping[str, np.ndarray]) -> dict[str, tuple[float, float]]:
    """The middle value and the range of each far covariate, from a sample of its values."""
    far = {}
    for name, values in samples.items():
        low, high = float(values.min()), float(values.max())
        # A range lost in rounding is a constant column, which is left to be found aliased.
        if is_far(low, high) and 1e-13 * abs(low) < high - low:
            far[name] = float(np.sort(values)[len(values) // 2]), high - low
    return far


def movable(
    design: Columns, shifts: Mapping[str, float]
) -> tuple[dict[str, float], sparse.csr_array | None]:
    """The shifts that leave this model the same, and the matrix that undoes them."""
    kept, undo = {}, None
    for name, shift in shifts.items():
        pieces: list[Any] = [
            _without(design, part, name) for part in design.parts if name in part.variables
        ]
        if pieces and all(piece is not None for piece in pieces):
            step = sparse.eye_array(design.width, format="csr") - shift * sum(pieces[1:], pieces[0])
            kept[name], undo = shift, step if undo is None else step @ undo
    return kept, undo


def _without(design: Columns, part: Part, numeric: str) -> sparse.csr_array | None:
    """The part's columns with `numeric` set to 1, in terms of the design's columns."""
    if part in design.kept:
        return None
    shape = dict(zip(part.variables, design.shape(part), strict=True))
    maps = {name: sparse.eye_array(width) for name, width in shape.items() if name != numeric}
    return _express(design, part, set(maps) - part.full, set(part.full), maps)


def _express(
    design: Columns, part: Part, reduced: set[str], full: set[str], maps: dict[str, sparse.sparray]
) -> sparse.csr_array | None:
    """Find columns that span a product of `reduced` and `full` codings.

    `maps[name]` takes that coding's columns to the columns of `name` in `part`.
    """
    plain = {name for name, factor in design.factors.items() if factor.full.chosen is not None}
    for host in (host for host in design.parts if host not in design.kept):
        widened = host.full - full  # indicators of every level span any coding, and the constant
        if reduced | full <= set(host.variables) <= reduced | host.full and widened <= plain:
            maps = dict(maps)
            for name in widened:
                factor = design.factors[name]
                inner = (
                    factor.reduced.as_sparse()
                    if name in reduced
                    else np.ones((len(factor.levels), 1))
                )
                maps[name] = sparse.coo_array(inner) @ maps.get(name, sparse.eye_array(1))
            return _kronecker(design, host, part, maps)
    for name in sorted(full & plain)[:1]:
        # Level k's indicator is its treatment column; the reference's is 1 minus them all.
        coding = design.factors[name].reduced.as_sparse()
        reference = sparse.coo_array(1 - coding.sum(axis=1)[None])
        others = coding.T - sparse.coo_array(np.ones((coding.shape[1], 1))) @ reference
        first = _express(
            design, part, reduced | {name}, full - {name}, maps | {name: others @ maps[name]}
        )
        second = _express(
            design, part, reduced, full - {name}, maps | {name: reference @ maps[name]}
        )
        return None if first is None or second is None else first + second
    return None


def _kronecker(
    design: Columns, host: Part, part: Part, maps: dict[str, sparse.sparray]
) -> sparse.csr_array:
    rows, columns, values = [design.spans[host].start], [design.spans[part].start], np.ones(1)
    for name, matrix in maps.items():
        entries = sparse.coo_array(matrix)
        rows = np.add.outer(entries.row * design.strides(host).get(name, 0), rows).ravel()
        columns = np.add.outer(entries.col * design.strides(part).get(name, 0), columns).ravel()
        values = np.multiply.outer(entries.data, values).ravel()
    return sparse.csr_array((values, (rows, columns)), shape=(design.width, design.width))
