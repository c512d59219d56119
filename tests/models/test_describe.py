from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import clusterglm as cg

BIRTHS = pd.read_csv(Path(__file__).parents[1] / "datasets/birthwt.csv")
BIRTHS = BIRTHS[["low", "age", "smoke"]].assign(
    race=BIRTHS.race.map({1: "white", 2: "black", 3: "other"}).mask(BIRTHS.index % 20 == 0),
    lwt=BIRTHS.lwt.mask(BIRTHS.index % 9 == 0),
)


def test_the_figures_are_those_of_pandas():
    table = cg.describe(BIRTHS, by="low", labels={"lwt": "Weight"})
    rows, groups = table.to_frame().groupby("variable"), BIRTHS.groupby("low")
    weight, race = rows.get_group("Weight"), rows.get_group("race")
    assert weight[["n", "mean", "sd"]].to_numpy() == approx(
        groups.lwt.agg(["count", "mean", "std"]).to_numpy()
    )
    assert weight["missing"].sum() == BIRTHS.lwt.isna().sum()
    crossed = pd.crosstab(BIRTHS.race, BIRTHS.low)
    assert race["count"].tolist() == crossed.to_numpy().ravel().tolist()
    assert race["mean"].tolist() == approx((crossed / crossed.sum()).to_numpy().ravel())
    assert f"{BIRTHS.lwt.mean():.1f} ({BIRTHS.lwt.std():.1f})" in str(table)
    assert f"{BIRTHS.smoke.sum()} ({BIRTHS.smoke.mean():.1%})" in str(table)


def test_medians_of_chosen_variables_without_groups():
    frame = cg.describe(BIRTHS, variables=["log(lwt)"], statistic="median").to_frame()
    quartiles = frame[["lower_quartile", "median", "upper_quartile"]].to_numpy()[0]
    assert quartiles == approx(np.log(BIRTHS.lwt).quantile([0.25, 0.5, 0.75]).to_numpy())


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_counts_are_described_as_their_people(statistic):
    counted = BIRTHS.assign(w=np.arange(len(BIRTHS)) % 4)
    people = BIRTHS.loc[counted.index.repeat(counted.w)]
    assert str(cg.describe(counted, "low", statistic=statistic, row_weights="w")) == str(
        cg.describe(people, "low", statistic=statistic)
    )


def test_rows_without_a_group_stay_in_the_total():
    text = str(cg.describe(BIRTHS, by=BIRTHS.race, variables="age"))
    assert "(missing) (n = 10)" in text and "total (n = 189)" in text


def test_what_is_left_out_is_named():
    data = BIRTHS.assign(id=range(189), day=pd.Timestamp("2020-01-01"), wild=np.inf, none=None)
    table = cg.describe(data)
    assert not {"id", "day", "wild"} & set(table.to_frame()["variable"])
    assert "wild is left out" in table.notes[1] and "'id' and 'day'" in table.notes[2]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"by": "lo"}, "Did you mean 'low'"),
        ({"by": "lwt"}, "room for 50"),
        ({"by": ["low", "race"]}, "one column"),
        ({"labels": {"agee": "Age"}}, "Did you mean 'age'"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(cg.ClusterGLMError, match=words):
        cg.describe(BIRTHS, **options)
