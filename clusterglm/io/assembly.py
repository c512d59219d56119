"""From a header and the raw cells under it to a data frame, for text files and spreadsheets."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from clusterglm.errors import ClusterGLMError, listing, warn
from clusterglm.io.column_types import (
    TEXT_DTYPE,
    are_clean_labels,
    convert_column,
    downcast_whole_numbers,
)
from clusterglm.io.decimal_marks import DecimalMarks
from clusterglm.io.non_data_rows import drop_non_data_rows
from clusterglm.io.options import ReadOptions
from clusterglm.threads import threaded_map


def build_table(
    names: list[str],
    headings: list[str],
    body: pd.DataFrame,
    marks: DecimalMarks,
    options: ReadOptions,
    float_columns: Collection[int] = (),
) -> pd.DataFrame:
    """Name and convert the columns of `body`, whose index is each row's number in the file.

    `names` are the `headings` made unique. The `float_columns` were written with decimals, and
    stay floats even if they are whole.
    """
    empty = find_empty_rows(body)
    if options.keep_rows:  # only those that end the file are dropped
        empty = empty[empty == np.arange(len(body) - len(empty), len(body))]
    if len(empty):
        body = body.drop(body.index[empty])
    if not options.keep_rows:
        body = drop_non_data_rows(headings, body, marks)
    if body.empty:
        raise ClusterGLMError("It has a header but no rows of data. Check the file, and any skip=.")
    text_columns, missing = options.select_text_columns(names), options.missing_codes
    raw_columns = [body[j].rename(name) for j, name in enumerate(names)]
    with threaded_map() as map_over_cores:
        is_clean = list(map_over_cores(lambda x: are_clean_labels(x, missing), raw_columns))
    columns = {}
    for j, (name, heading) in enumerate(zip(names, headings, strict=True)):
        values = raw_columns[j]
        if not is_clean[j]:
            values = convert_column(values, marks, missing, name in text_columns)
        if heading or values.notna().any():
            values = values if j in float_columns else downcast_whole_numbers(values)
            columns[name] = values.reset_index(drop=True)

    # The row names that R and pandas write are not a variable.
    name, first = next(iter(columns.items()))
    is_unnamed = name not in headings and name not in text_columns
    has_row_names = is_unnamed and len(columns) > 1 and options.header_rows != 0
    if has_row_names and first.dtype.kind in "iO" and not first.hasnans and first.is_unique:
        del columns[name]
        # Row numbers have gaps after na.omit(). Sparser integers may be IDs, years or doses.
        are_row_numbers = first.dtype.kind == "i" and first.between(0, 2 * len(first)).all()
        is_dropped = are_row_numbers and not options.keep_row_names
        index = first.index if is_dropped else pd.Index(first.array)
        return pd.DataFrame(columns, copy=False).set_axis(index)
    return pd.DataFrame(columns, copy=False)


def make_unique_names(headings: Mapping[int, str]) -> list[str]:
    """Return a distinct name for each of `headings`, whose keys are the columns' indexes."""
    names: dict[str, None] = {}
    used, renamed = set(headings.values()), {}
    for j, heading in headings.items():
        name = heading
        if not heading or heading in names:
            name = f"{heading or 'column'}_{j + 1}"
            while name in used:
                name += "_"
            if heading:
                renamed[name] = heading
        names[name] = None
        used.add(name)
    if renamed:
        repeated = listing(dict.fromkeys(renamed.values()))
        warn(f"Two columns are named {repeated}. A later one is renamed: {listing(renamed)}.")
    return list(names)


def find_empty_rows(body: pd.DataFrame) -> np.ndarray:
    """Return the positions of the rows whose cells are all blank."""
    # Numeric columns are the quickest to check, and one of them usually leaves no row to check.
    first, *others = sorted(body, key=lambda j: body[j].dtype.kind == "O")
    empty = np.flatnonzero(_find_blank_cells(body[first]))
    for j in others:
        if len(empty):
            empty = empty[_find_blank_cells(body[j].iloc[empty])]
    return empty


def _find_blank_cells(cells: pd.Series) -> np.ndarray:
    is_blank = cells.isna()
    if cells.dtype.kind == "O":
        is_blank |= cells.astype(TEXT_DTYPE).str.isspace()
    return is_blank.to_numpy()
