"""A column's type and levels come from what its source declares, and from nothing else."""

import datetime as dt
from decimal import Decimal

import dask.dataframe as dd
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clusterglm.data.sources import as_data, as_source


def test_what_pandas_wrote_comes_back(tmp_path):
    frame = pd.DataFrame(
        {
            "text": pd.Categorical(["z", "a", None], ["z", "q", "a"]),
            "count": pd.array([1, None, 2], "UInt8"),
            "month": pd.period_range("2020", periods=3, freq="M"),
            "x": [0.5, None, 2],
        }
    )
    for index in (pd.Index([7, 7, 2]), pd.Index(list("xyz"), name="id"), pd.RangeIndex(2, 5)):
        frame.set_axis(index).to_parquet(tmp_path / "d.parquet")
        data = as_data(pq.read_table(tmp_path / "d.parquet"))
        assert data.names == list(frame)
        pd.testing.assert_frame_equal(data.to_frame(), frame.set_axis(index))


def test_categories_of_numbers_stay_categories_in_parquet(tmp_path):
    pd.DataFrame({"k": pd.Categorical([3, 1, None])}).to_parquet(tmp_path / "d.parquet")
    assert list(as_data(pq.read_table(tmp_path / "d.parquet"))["k"].cat.categories) == [1, 3]


def test_only_a_declared_order_is_kept(tmp_path):
    kinds = {"loose": pl.Categorical, "declared": pl.Enum(["z", "q", "a"])}
    frame = pl.DataFrame({name: ["z", None, "a"] for name in kinds}, kinds)
    frame.write_parquet(tmp_path / "d.parquet")
    newest = frame.to_arrow(compat_level=pl.CompatLevel.newest())
    for table in (frame, frame.to_arrow(), newest, pq.read_table(tmp_path / "d.parquet")):
        found = as_data(table).to_frame()
        assert [list(found[name].cat.categories) for name in kinds] == [list("az"), list("zqa")]
        assert found["loose"].cat.codes.tolist() == [1, -1, 0]


def test_dictionaries_that_differ_or_hold_a_null():
    chunks = [pa.array(x).dictionary_encode("encode") for x in (["z", None], ["b", "z"])]
    column = as_data(pa.table({"g": pa.chunked_array(chunks)}))["g"]
    assert list(column.cat.categories) == ["b", "z"] and list(column.cat.codes) == [1, -1, 0, 1]


@pytest.mark.parametrize(
    "values, kind, expected",
    [
        ([None, True, False], "b", [True, False]),
        ([None, 2**60, 2**60 + 1], "i", [2**60, 2**60 + 1]),
        ([None, Decimal("0.3"), Decimal("1.15")], "f", [0.3, 1.15]),
        ([None, Decimal(2**60), Decimal(2**60 + 1)], "i", [2**60, 2**60 + 1]),
        ([None, dt.date(9999, 12, 31)], "M", [dt.datetime(9999, 12, 31)]),
        ([None, dt.timedelta(1)], "m", [dt.timedelta(1)]),
    ],
)
def test_every_holder_gives_one_type(values, kind, expected):
    table = pa.table({"v": values})
    objects = pd.DataFrame({"v": pd.Series(values, dtype=object)})
    backed = table.to_pandas(types_mapper=pd.ArrowDtype)
    for source in (table, pl.from_arrow(table), objects, backed, {"v": values}, {"v": table["v"]}):
        column = as_data(source)["v"]
        assert column.dtype.kind == kind and column.isna().iloc[0]
        assert column.iloc[1:].tolist() == expected


def test_ordered_dictionary_with_null_keeps_order():
    array = pa.DictionaryArray.from_arrays([2, 1, 0], ["low", None, "high", "top"], ordered=True)
    column = as_data(pa.table({"g": array}))["g"]
    assert list(column.cat.categories) == ["low", "high", "top"] and column.cat.ordered
    assert list(column.cat.codes) == [1, -1, 0]


@pytest.mark.parametrize("is_ordered", [True, False])
def test_dask_persist_keeps_category_order(tmp_path, is_ordered):
    for index, levels in enumerate([["low", "mid"], ["high"]]):
        column = pd.Categorical(levels, levels, ordered=is_ordered)
        pd.DataFrame({"g": column}).to_parquet(tmp_path / f"{index}.parquet")
    source = as_source(dd.read_parquet(tmp_path).persist(scheduler="synchronous"))
    assert list(source.sample["g"].cat.categories) == ["low", "mid", "high"]
