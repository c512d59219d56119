import datetime as dt
import json
import os
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest

from clusterglm.errors import ClusterGLMError
from clusterglm.storage import read_model, write_model


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def round_trip(path, value):
    write_model(path, "fit", {"value": value})
    json.loads(path.read_text(), parse_constant=pytest.fail)
    return read_model(path)[1]["value"]


@pytest.mark.parametrize(
    "value",
    [
        [None, True, 1, 1.0, 0.1 + 0.2, 2**70, "inf", "é", np.inf, -np.inf, np.nan, pd.NA, pd.NaT],
        {1: "a", "1": "b", (2, "c"): None},
        {"$": "float", "value": ["1"]},
        [dt.date(2024, 2, 29), dt.time(1, 2), dt.timedelta(1, 2, 3), dt.datetime(2024, 1, 1, 5)],
        dt.datetime(2024, 7, 1, tzinfo=ZoneInfo("Europe/Oslo")),
        [pd.Timestamp("2024-01-01 00:00:00.000000001"), pd.Timestamp("2024", tz="Europe/Oslo")],
        [pd.Timedelta(5, "ns"), pd.Period("2024Q1"), np.datetime64("2024-01-31")],
        [pd.Interval(0, 5), pd.Interval(1.5, np.inf, "left"), Decimal("1.50"), b"\xff"],
    ],
    ids=lambda value: type(value).__name__,
)
def test_labels_come_back_as_they_went_in(path, value):
    assert repr(round_trip(path, value)) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        np.array([[1 / 3, np.nan], [np.inf, -np.inf]]).T,
        np.zeros((0, 3)),
        np.int8([1, -1]),
        np.array([True, False]),
        np.array(["a", "long"]),
        np.array([1, "a", pd.Interval(0, 1)], dtype=object),
        np.array(["2024-01-31", "NaT"], dtype="datetime64[s]"),
    ],
)
def test_arrays_keep_their_shape_and_type(path, array):
    np.testing.assert_array_equal(round_trip(path, array), array, strict=True)


def test_numpy_scalars_and_tuples_come_back_plain(path):
    assert repr(round_trip(path, (np.int64(3), np.bool_(True), np.str_("a")))) == "[3, True, 'a']"


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    write_model(path, "fit", {"a": 1})
    with pytest.raises(ClusterGLMError, match="cannot be saved"):
        write_model(path, "fit", {"a": object()})
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(ClusterGLMError, match="No space left"):
        write_model(path, "fit", {"a": 2})
    assert read_model(path) == ("fit", {"a": 1}) and list(path.parent.iterdir()) == [path]


def test_bad_paths_are_named(path):
    for target in (path.parent, path / "deeper.json"):
        with pytest.raises(ClusterGLMError, match="Cannot save"):
            write_model(target, "fit", {})
    with pytest.raises(ClusterGLMError, match="Cannot open"):
        read_model(path)


def saved(value):
    return '{"clusterglm_format":1,"kind":"fit","content":{"a":' + value + "}}"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[1]",
        '{"clusterglm_format":"1"}',
        saved("1")[:-5],
        saved("[" * 5000 + "]" * 5000),
        saved('{"$":"eval","value":["1"]}'),
        saved('{"$":"array","value":["<U999999999",[1],["a"]]}'),
        saved('{"$":"array","value":["<f8",[99999999999],[1]]}'),
        saved('{"$":"timestamp","value":["2024-01-01T00:00+01:00","Europe"]}'),
    ],
    ids=lambda text: text[-30:],
)
def test_damaged_files_are_refused(path, text):
    path.write_text(text)
    with pytest.raises(ClusterGLMError, match="truncated or damaged"):
        read_model(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    path.write_text('{"clusterglm_format":99}')
    with pytest.raises(ClusterGLMError, match="newer clusterglm, in format 99"):
        read_model(path)
