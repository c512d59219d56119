"""`n` and `raw` describe the rows that an estimate is about. The oracle is pandas."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


@pytest.fixture
def data(mixed):
    index = np.arange(len(mixed))
    return mixed.assign(
        dose=np.float32([0.1, 0.2, 0.7])[index % 3],
        site=index % 7,
        flag=index % 5 == 0,
        y=mixed["y"].where(index % 11 > 0),
    )


def select_rows(data, values_by_column):
    for name, values in values_by_column.items():
        values = np.atleast_1d(values)
        data = data[data[name].isin(np.float32(values) if name == "dose" else values)]
    return data.dropna()


@pytest.mark.parametrize(
    ("terms", "options"),
    [
        ("g * h", {"at": {"h": "v"}}),
        ("g * h", {"at": {"h": "v"}, "average": "observed"}),
        ("g + C(site)", {"at": {"site": [5, 2], "g": ["c", "a"]}}),
        ("g + h + C(site)", {"by": "h", "at": {"site": [5, 2]}}),
        ("g * dose", {"at": {"dose": 0.7}}),
        ("g + log(dose) + h", {"by": "h", "at": {"dose": [0.7, 0.1, 0.4]}}),
        ("g + dose + w", {"by": "dose", "at": {"dose": [0.7, 0.1, 0.7], "w": [1, 3]}}),
        ("g + I(w > 1)", {"at": {"w": 3}}),
        ('g + I(h == "v")', {"at": {"h": "u"}}),
        ('g + I(h == "v")', {"by": "h", "at": {"h": ["v", "u"]}}),
        ("g + I(flag * x)", {"at": {"flag": True}}),
        ("g + offset(w) + h", {"at": {"w": 2}}),
        ("g + h + (1 | site)", {"at": {"site": [1, 4], "h": "u"}}),
        ("h + w + (1 | g)", {"at": {"w": 2}}),
    ],
    ids=str,
)
@pytest.mark.parametrize("partition_count", [0, 2])
def test_n_and_raw_follow_at(data, terms, options, partition_count):
    source = dd.from_pandas(data, partition_count) if partition_count else data
    table = contrasts.means(cg.lm(f"y ~ {terms}", source), "g", **options).to_frame()
    for row in table.to_dict("records"):
        by = {options["by"]: row[options["by"]]} if "by" in options else {}
        rows = select_rows(data, options["at"] | by | {"g": row["group"]})
        assert (row["n"], row["raw"]) == (len(rows), approx(rows["y"].mean()))


def test_raw_is_nan_with_reason_where_no_row_matches(data):
    table = contrasts.means(cg.lm("y ~ g + x", data), at={"x": 0.25})
    assert table.to_frame()["n"].tolist() == [0] * 4
    assert table.to_frame()["raw"].isna().all()
    assert "rows with x = 0.25. Where n is 0" in table.notes[0]


def test_exposure_scales_raw_and_selects_no_rows(data):
    fit = cg.glm("count ~ g + h + offset(log(z))", data, "poisson", weights="w")
    table = contrasts.rates(fit, "g", at={"z": 100, "h": "u"}).to_frame()
    totals = data.loc[data.index.repeat(data["w"])].query("h == 'u'").groupby("g")
    assert table["n"].tolist() == totals.size().tolist()
    assert table["raw"].tolist() == approx(list(100 * totals["count"].sum() / totals["z"].sum()))
    by_exposure = contrasts.rates(fit, "g", by="z", at={"z": [1, 100], "h": "u"}).to_frame()
    assert by_exposure["raw"].tolist() == approx([*table["raw"] / 100, *table["raw"]])


def test_saved_fit_reports_only_totals_that_it_holds(data):
    saved = cg.Fit.from_dict(cg.lm("y ~ g + h + w", data).to_dict())
    for at in ({"h": "u"}, {"w": 2}):
        table = contrasts.means(saved, "g", at=at)
        assert table.to_frame()[["n", "raw"]].isna().all(axis=None)
        assert "a saved fit holds none" in " ".join(table.notes)
    table = contrasts.means(saved, "g", at={"g": ["d", "b"], "h": ["u", "v"]}).to_frame()
    expected = data.groupby("g")["y"].agg(n="count", raw="mean").loc[["d", "b"]]
    pd.testing.assert_frame_equal(table[["n", "raw"]], expected.reset_index(drop=True))
