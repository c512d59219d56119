"""A table gives the same fit, or the same error, whichever library or file it arrives in."""

import datetime as dt
import io
import warnings
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import rdata
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import clusterglm as cg

# Each kind of column: its values, and its type in pandas and in polars.
KINDS = {
    "float": ([0.1, -2.5, 3.0, 1e-3], float, pl.Float64),
    "single": ([0.1, 2.5, 3.0, 0.7], np.float32, pl.Float32),
    "integer": ([10, 2, -1, 0], "Int64", pl.Int64),
    "byte": ([100, 2, 90, 0], "Int8", pl.Int8),
    "long": ([2**60 + 1, 2**60, 2**60 + 2], "Int64", pl.Int64),
    "decimal": ([Decimal(x) for x in ("0.30", "1.15", "2.00")], object, pl.Decimal(5, 2)),
    "truth": ([True, False], object, pl.Boolean),
    "text": (["well", "ill", "None", "Zoë, B"], object, pl.String),
    "category": (["well", "ill", "dead"], "category", pl.Categorical),
    "declared": (["low", "mid", "high"], "category", pl.Enum(["low", "mid", "high"])),
    "date": ([dt.date(2020, 3, 1), dt.date(1999, 12, 31)], object, pl.Date),
    "time": ([dt.datetime(2020, 3, 1, 9), dt.datetime(2020, 1, 2, 17)], "M8[us]", pl.Datetime),
}
FORMULAS = [
    "y ~ v",
    "y ~ C(v)",
    "y ~ 0 + factor(v) + x",
    "y ~ v * x",
    "y ~ addNA(v)",
    "y ~ relevel(factor(v), ref=2)",
    "y ~ ifelse(is.na(v), 'gap', 'known')",
    "y ~ I(v * v)",
    "v ~ x",
]
# The kinds that a format has no way to state.
CANNOT_HOLD = {
    "csv": {"category", "declared", "date", "time", "single"},
    "xlsx": {"category", "declared", "long", "single"},
    "dta": {"long", "truth"},
    "rds": {"long", "single", "date", "time"},  # rdata writes no classes; R's are in tests/io
}


def in_pandas(kind, columns):
    values, dtype, _ = KINDS[kind]
    dtype = pd.CategoricalDtype(values) if kind == "declared" else dtype
    return pd.DataFrame(columns | {"v": pd.Series(columns["v"], dtype=dtype)})


def in_files(kind, frame, polars):
    plain = frame.astype({"v": float}) if kind == "decimal" else frame
    dates = {"v": {"date": "td", "time": "tc"}[kind]} if kind in ("date", "time") else None
    stata = frame.astype({"v": "M8[us]"}) if dates else plain
    writers = {
        "csv": lambda file: frame.to_csv(file, index=False),
        "xlsx": lambda file: plain.to_excel(file, index=False),
        "dta": lambda file: stata.to_stata(file, convert_dates=dates, version=118),
        "rds": lambda file: rdata.unparser.unparse_fileobj(file, as_r(kind, plain)),
        "parquet": frame.to_parquet,
        "feather": frame.to_feather,
        "parquet by polars": polars.write_parquet,
        "feather by polars": polars.write_ipc,
    }
    for name, write in writers.items():
        if kind not in CANNOT_HOLD.get(name, ()):
            write(file := io.BytesIO())
            yield name, cg.read(io.BytesIO(file.getvalue()))


def as_r(kind, frame):
    dtype = {"truth": "boolean", "integer": "Int32", "byte": "Int32"}.get(kind, frame.v.dtype)
    return rdata.conversion.convert_python_to_r_data(frame.astype({"v": dtype}))


def sources(kind, columns, cut, folder):
    frame = in_pandas(kind, columns)
    polars = pl.DataFrame(columns, schema_overrides={"v": KINDS[kind][2]})
    pieces = [{k: v[rows] for k, v in columns.items()} for rows in (slice(cut), slice(cut, None))]
    parts = [dask.delayed(in_pandas(kind, piece)) for piece in pieces]
    frame.to_parquet(file := folder / "table.parquet", row_group_size=cut)
    yield "pandas", frame
    yield "polars", polars
    yield "Arrow", polars.to_arrow()
    yield "Arrow from pandas", pa.Table.from_pandas(frame)
    yield "Arrow from Parquet", pq.read_table(file)
    yield "Dask from Parquet", dd.read_parquet(file, split_row_groups=True)
    with dask.config.set({"dataframe.convert-string": False}):  # or Dask makes text of objects
        yield "Dask", dd.from_pandas(frame, npartitions=3)
        yield "Dask, typed by partition", dd.from_delayed(parts, frame[:0], verify_meta=False)
    if kind not in ("declared", "category"):  # pandas would take a dictionary's order
        yield "pandas backed by Arrow", polars.to_pandas(use_pyarrow_extension_array=True)
    yield from in_files(kind, frame, polars)


def outcome(formula, data):
    try:
        fit = cg.lm(formula, data) if formula[0] == "y" else cg.glm(formula, data, "binomial")
    except cg.ClusterGLMError as error:
        return str(error)
    return {"rows": fit.glance()["nobs"], **fit.coef}


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=3, derandomize=True, deadline=None, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32))
def test_every_source_gives_one_answer(tmp_path_factory, kind, seed):
    folder = tmp_path_factory.mktemp("table")
    rng = np.random.default_rng([seed, *kind.encode()])
    formula, rows = rng.choice(FORMULAS).item(), rng.integers(12, 40)
    pool = KINDS[kind][0][: rng.integers(2, 5)]
    gaps = rng.random(rows) < rng.choice([0, 0.2, 0.6])
    v = [pool[0], *(None if gap else pool[rng.integers(len(pool))] for gap in gaps[1:])]
    columns = {"y": rng.normal(size=rows).round(2), "x": rng.normal(size=rows).round(2), "v": v}
    # Sorted rows give partitions that lack a level, or hold nothing but gaps.
    order = rng.permutation(rows) if rng.random() < 0.5 else np.argsort([*map(str, v)])[::-1]
    shuffled = {name: [values[i] for i in order] for name, values in columns.items()}
    with warnings.catch_warnings(action="ignore"), dask.config.set(scheduler="synchronous"):
        expected = outcome(formula, in_pandas(kind, columns))
        for name, data in sources(kind, shuffled, int(rng.integers(1, rows)), folder):
            found = outcome(formula, data)
            if isinstance(expected, str):
                assert found == expected, name
            else:
                assert list(found) == list(expected), name
                assert found == pytest.approx(expected, rel=1e-6, abs=1e-8, nan_ok=True), name
