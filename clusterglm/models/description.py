"""`cg.describe`: the first table of a paper. Its figures are those of a profile of groups."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.data import Data, Scope, as_data, caller_scope
from clusterglm.data.identifiers import is_identifier
from clusterglm.errors import ClusterGLMError, listing, one_of, suggestion
from clusterglm.formula import column_factor
from clusterglm.formula.lexer import quote
from clusterglm.groups import Groups, profiles
from clusterglm.groups.averages import Counts, are_survey_weights, group_sizes
from clusterglm.groups.inputs import Input, named_inputs, read_counts
from clusterglm.report import Table

MAX_GROUPS = 50
MOST_LEVELS = 30  # of a column that was not asked for by name
_FIGURES = {"mean": "mean (SD)", "median": "median (quartiles)"}


def describe(
    data: Any,
    by: Any = None,
    *,
    variables: str | Sequence[str] | None = None,
    statistic: str = "mean",
    labels: Mapping[str, str] | None = None,
    row_weights: Any = None,
) -> Table:
    """Counts and shares, means and spreads, and missing values, by group and in total.

    Parameters
    ----------
    data : DataFrame or dict
    by : str, array or Groups, optional
        A column, a label for each row, or learned groups.
    variables : str or list of str, optional
        Columns or calculations. By default every column but identifiers, dates and free text.
    statistic : {"mean", "median"}
    labels : dict, optional
        Words to print for the variables.
    row_weights : str or array, optional
        Whole numbers count people. Others are survey weights.

    Returns
    -------
    Table
        ``to_frame()`` has a row for each variable, level and group. A level's mean is its share.

    Examples
    --------
    >>> people = {"plan": list("aaabb"), "age": [21, 24, 27, 58, None]}
    >>> cg.describe(people, by="plan").to_frame()[["group", "n", "missing", "mean"]].values.tolist()
    [['a', 3, 0, 24.0], ['b', 1, 1, 58.0]]
    """
    one_of("statistic", statistic, _FIGURES)
    data, scope = as_data(data), caller_scope()
    if not len(data):
        raise ClusterGLMError("The data has no rows. Check the filter or file it came from.")
    counts = read_counts(row_weights, data)
    if counts is not None and are_survey_weights(counts):
        counts = counts / counts[counts > 0].mean()
    groups, codes = _groups(by.assign(data) if isinstance(by, Groups) else by, data)
    if variables is None:
        inputs, notes = _usual_inputs(
            data, scope, [x for x in (by, row_weights) if isinstance(x, str)]
        )
    else:
        inputs, notes = list(named_inputs(variables, data, scope)), []
    if not inputs:
        raise ClusterGLMError(" ".join(["There is nothing to describe. Give variables=.", *notes]))
    names, named_by = _names(labels, inputs, data), by if isinstance(by, str) else "group"

    sizes, frames, rows = group_sizes(codes, len(groups), counts), [], []
    for each in inputs:
        name = names.get(each.name, each.name)
        for place, (level, cells, frame) in enumerate(
            _rows(each, data, codes, sizes, counts, statistic)
        ):
            rows.append([name * (place == 0), level, *cells])
            if frame is not None:
                frames.append(
                    pd.DataFrame({"variable": name, "level": level, "group": groups} | frame)
                )
    headings = [
        f"{x} (n = {n:.0f})" for x, n in zip([*groups, "total"], _with_total(sizes), strict=True)
    ]
    shown = pd.DataFrame(rows, columns=["variable", "level", *headings])
    frame = pd.concat(frames, ignore_index=True)
    said = ["Shares are of those in the column whose value is known."] * int(
        frame["count"].notna().any()
    )
    said += ["Counts are weighted, and add up to the number of rows."] * are_survey_weights(counts)
    return Table(
        "Description" if by is None else f"Description by {names.get(named_by, named_by)}",
        frame,
        [*said, *notes],
        shown=shown.iloc[:, [0, 1, -1]] if by is None else shown,
    )


def _groups(by: Any, data: Data) -> tuple[list[Any], np.ndarray]:
    """Rows without a group are a last group, so that the total is of every row."""
    if by is None:
        return ["total"], np.zeros(len(data), np.intp)
    if isinstance(by, list | tuple) and len(by) != len(data):
        raise ClusterGLMError("by= is one column, or one label for each row. Join several first.")
    factor = column_factor("by", by, data)
    codes, levels = factor.encode(data).astype(np.intp), list(factor.levels)
    if codes.min() < 0:
        codes, levels = np.where(codes < 0, len(levels), codes), [*levels, "(missing)"]
    present, codes = np.unique(codes, return_inverse=True)
    if len(present) > MAX_GROUPS:
        raise ClusterGLMError(
            f"by= makes {len(present):,} groups, and a table has room for {MAX_GROUPS}. Cut a "
            "quantity into intervals first."
        )
    return [levels[code] for code in present], codes


def _usual_inputs(data: Data, scope: Scope, leaving: list[str]) -> tuple[list[Input], list[str]]:
    """Every column that can be summed up in a few rows, and notes on the others."""
    inputs, many, notes = [], [], []
    for name in (name for name in data.names if name not in leaving):
        column = data[name]
        try:
            if column.dtype.kind in "mM" or is_identifier(name, column):
                many.append(name)
                continue
            each = Input.learn(quote(name), data, scope)
            each.values(data)
        except ClusterGLMError as error:
            notes.append(f"{name} is left out. {error.message}")
            continue
        if len(each.levels) > MOST_LEVELS:
            many.append(name)
        else:
            inputs.append(each)
    if many:
        notes.append(f"Left out as identifiers, dates or free text: {listing(many)}.")
    return inputs, notes


def _names(labels: Mapping[str, str] | None, inputs: list[Input], data: Data) -> Mapping[str, str]:
    known = [*data.names, *(each.name for each in inputs)]
    for name in labels or ():
        if name not in known:
            raise ClusterGLMError(f"labels= has no column {name!r}. {suggestion(name, known)}")
    return {name: str(label) for name, label in (labels or {}).items()}


def _rows(
    each: Input, data: Data, codes: np.ndarray, sizes: np.ndarray, counts: Counts, statistic: str
) -> Iterator[tuple[str, list[str], dict[str, Any] | None]]:
    """Each printed row's level and cells, and the numbers behind them."""
    values = each.values(data)
    is_binary = not each.levels and set(pd.unique(values[~np.isnan(values)])) == {0, 1}
    figures = profiles.describe(each, values, codes, len(sizes), counts, statistic)
    levels = [*map(str, each.levels)] or ["True" if each.is_flag else "1" if is_binary else ""]
    missing = (sizes - figures[0].n).round(9)
    for level, moments in zip(levels, figures, strict=True):
        numbers = {"n": moments.n, "missing": missing, "count": np.nan} | moments.columns(statistic)
        if level or each.levels:
            count = np.nan_to_num(moments.n * moments.mean).round(6)
            cells = map(_count_and_share, _with_total(count), _with_total(moments.n), strict=False)
            yield level, list(cells), numbers | {"count": count}
        else:
            yield _FIGURES[statistic], moments.cells(statistic), numbers
    if missing.any():
        yield "missing", [f"{n:.0f}" for n in _with_total(missing)], None


def _with_total(values: np.ndarray) -> np.ndarray:
    return np.append(values, values.sum())


def _count_and_share(count: float, known: float) -> str:
    return f"{count:.0f} ({count / known:.1%})" if known else "0"
