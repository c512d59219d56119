"""Every listed function that R has gives R's values and levels. See tests/r/functions.R."""

import json
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import clusterglm as cg
from clusterglm.data import as_data, as_source
from clusterglm.formula import learn_variable, variable_from_dict
from clusterglm.formula.variables import define_variable

R = json.loads((Path(__file__).parents[1] / "fixtures" / "functions.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


def column(saved):
    if "numbers" in saved:
        return np.array(saved["numbers"], dtype=float)
    if "declared" in saved:
        return pd.Categorical(saved["labels"], saved["declared"], saved["ordered"])
    return saved.get("truths") or saved["labels"]


DATA = pd.DataFrame({name: column(saved) for name, saved in R["data"].items()})


def as_r_prints(label):
    """Python writes True, and 1.0 beside 0.5. R pads an infinite end of an interval."""
    if isinstance(label, bool):
        return str(label).upper()
    return (
        str(label).removesuffix(".0")
        if isinstance(label, float)
        else str(label).replace(",Inf", ", Inf")
    )


@pytest.mark.parametrize("text", R["results"])
def test_values(text):
    expected = R["results"][text]
    variable, values = learn_variable(text, as_data(DATA), {})
    if "numbers" in expected:
        np.testing.assert_allclose(
            values.ravel("F"),
            column(expected),
            rtol=1e-11,
            atol=1e-13 * text.startswith(("bs", "ns", "poly")),
        )
        return
    labels = [None if code < 0 else variable.levels[code] for code in values]
    if "truths" in expected:
        assert labels == expected["truths"]
        return
    assert [None if x is None else as_r_prints(x) for x in labels] == expected["labels"]
    assert [as_r_prints(x) for x in variable.levels if x in labels] == expected["levels"]


@pytest.mark.parametrize(
    "text", [x for x, r in R["results"].items() if any(r.get("truths") or r.get("levels", ()))]
)
def test_factors_are_the_same_in_partitions_and_a_row_at_a_time(text):
    variable, values = learn_variable(text, as_data(DATA), {})
    loaded = variable_from_dict(variable.to_dict())
    for row in (0, 1, DATA["g"].isna().argmax(), DATA["k"].isna().argmax()):
        alone = {name: DATA[name].tolist()[row : row + 1] for name in variable.columns}
        assert loaded.encode(as_data(alone))[0] == values[row]
    if "quantile" not in text:
        with dask.config.set({"scheduler": "sync", "dataframe.convert-string": False}):
            parts = as_source(dd.from_pandas(DATA[list(variable.columns)], npartitions=7))
            assert define_variable(text, parts, {}).levels == variable.levels


@pytest.mark.parametrize("text", R["fits"])
def test_codings(text):
    np.testing.assert_allclose(cg.lm(f"z ~ {text}", DATA).coef, R["fits"][text], rtol=1e-9)
