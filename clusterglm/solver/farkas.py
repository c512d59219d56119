"""Which linear functions are non-negative throughout the cone {z: A z ≥ 0}.

By Farkas' lemma, those that are non-negative combinations of the rows of A.
"""

import numpy as np
from scipy import sparse

ROUNDING = 1e-7
_SPREADINGS = 4
_SAMPLE = 20_000
_MAX_LOCAL_COORDINATES = 300  # with more, a sparse linear program is faster


def find_implied(rows: np.ndarray, functions: np.ndarray) -> np.ndarray:
    """Which functions are non-negative combinations of the rows.

    Each answer comes with a proof, the rows used or a direction that refutes it, and one proof
    usually settles many functions.
    """
    # The answer is the same in any coordinates. Spreading the rows evenly opens up a thin cone.
    sample, change = rows[:: len(rows) // _SAMPLE + 1], np.eye(rows.shape[1])
    for _ in range(_SPREADINGS):
        _, lengths, axes = np.linalg.svd(
            np.vstack([normalize_rows(sample @ change), 1e-9 * np.eye(len(change))]),
            full_matrices=False,
        )
        change = change @ (axes.T / lengths)
    rows, functions = normalize_rows(rows @ change), normalize_rows(functions @ change)
    active = rows[:: len(rows) // (4 * len(change) + 200) + 1]
    implied, waiting = np.zeros(len(functions), dtype=bool), np.arange(len(functions))
    while len(waiting):
        some = functions[waiting]
        amounts = _nearest_combination(active, some[0])
        gap = amounts @ active - some[0]
        # Few of many rows matter. Others join the active ones when they contradict a refutation.
        slack = rows @ gap if np.linalg.norm(gap) >= ROUNDING else np.zeros(0)
        broken = np.flatnonzero(
            slack < min(-ROUNDING * np.linalg.norm(gap), 2 * (active @ gap).min())
        )
        if len(broken):
            active = np.vstack(
                [active, rows[broken[np.argsort(slack[broken])[: 50 + len(change)]]]]
            )
            continue
        if np.linalg.norm(gap) < ROUNDING:
            used = active[amounts > 0]
            mixes = some @ np.linalg.pinv(used)
            settled = (mixes >= 0).all(axis=1) & (
                np.abs(mixes @ used - some).max(axis=1) < ROUNDING
            )
            settled[0] = True
            implied[waiting[settled]] = True
        else:
            settled = some @ gap < -ROUNDING * np.linalg.norm(gap)
            settled[0] = True
        waiting = waiting[~settled]
    return implied


def normalize_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def _nearest_combination(rows: np.ndarray, target: np.ndarray) -> np.ndarray:
    from scipy.optimize import lsq_linear, nnls

    amounts, _ = nnls(rows.T, target, maxiter=50 * max(rows.shape))
    gap = amounts @ rows - target
    # On degenerate rows nnls can stop short while reporting success, so its optimality is checked.
    if np.linalg.norm(gap) < ROUNDING or (rows @ gap).min() > -ROUNDING * np.linalg.norm(gap):
        return amounts
    return lsq_linear(rows.T, target, (0, np.inf), method="bvls", tol=1e-14).x


def select_essential_rows(rows: np.ndarray) -> np.ndarray:
    """A few of the rows that together imply the rest."""
    kept, batch = rows[:0], 64
    while len(rows):
        step = len(rows) // batch + 1
        kept = np.vstack([kept, rows[::step]])
        rows = np.delete(rows, slice(None, None, step), axis=0)
        rows, batch = rows[~find_implied(kept, rows)], batch + batch // 2
    return kept


def find_implied_sparse(rows: sparse.csr_array, functions: sparse.csr_array) -> np.ndarray:
    """As `find_implied`, for many coordinates of which each row has few.

    Each function starts with no active rows, and takes in those that contradict its refutation.
    The work therefore depends on the function's neighborhood in the cone, not on the cone's size.
    """
    rows = sparse.diags_array(1 / np.sqrt((rows * rows).sum(axis=1)), format="csr") @ rows
    implied = np.zeros(functions.shape[0], dtype=bool)
    for index in range(len(implied)):
        entries = slice(*functions.indptr[index : index + 2])
        function = np.zeros(rows.shape[1])
        function[functions.indices[entries]] = functions.data[entries]
        implied[index] = _is_implied_locally(rows, function / np.linalg.norm(function))
    return implied


def _is_implied_locally(rows: sparse.csr_array, function: np.ndarray) -> bool:
    active, gap = np.arange(0), -function
    while (length := np.linalg.norm(gap)) >= ROUNDING:
        slack = rows @ gap
        slack[active] = 0
        violated = np.flatnonzero(slack < -ROUNDING * length)
        if not len(violated):
            return False
        active = np.append(active, violated[np.argsort(slack[violated])[: 8 + len(active)]])
        local = rows[active]
        columns = np.union1d(local.indices, np.flatnonzero(function))
        if len(columns) > _MAX_LOCAL_COORDINATES:
            return _is_implied_by_program(rows, function)
        dense = np.zeros((len(active), len(columns)))
        row_indices = np.arange(len(active)).repeat(np.diff(local.indptr))
        dense[row_indices, np.searchsorted(columns, local.indices)] = local.data
        gap[columns] = _nearest_combination(dense, function[columns]) @ dense - function[columns]
    return True


def _is_implied_by_program(rows: sparse.csr_array, function: np.ndarray) -> bool:
    from scipy.optimize import linprog

    result = linprog(function, A_ub=-rows, b_ub=np.zeros(rows.shape[0]), bounds=(-1, 1))
    return bool(result.success and result.fun > -10 * ROUNDING)


def find_tight_rows(rows: sparse.csr_array, function: sparse.csr_array) -> np.ndarray:
    """Return a mask of the rows that are 0 throughout the part of the cone where `function` is 0.

    The linear program maximizes Σ min(1, row · z), which leaves a row below 1 only if it must be 0.
    """
    from scipy.optimize import linprog

    row_count, width = rows.shape
    result = linprog(
        np.append(np.zeros(width), -np.ones(row_count)),
        A_ub=sparse.hstack([-rows, sparse.eye_array(row_count)]),
        b_ub=np.zeros(row_count),
        A_eq=sparse.hstack([function / abs(function).max(), sparse.csr_array((1, row_count))]),
        b_eq=np.zeros(1),
        bounds=[(None, None)] * width + [(0, 1)] * row_count,
    )
    # Calling a row tight only keeps it in the refits, so that is safe if the program fails.
    return result.x[width:] < 0.5 if result.success else np.ones(row_count, dtype=bool)
