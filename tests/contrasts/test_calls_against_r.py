"""Calls beside R's answers, which the scripts that source tests/r/calls.R write."""

import functools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")

TESTS = Path(__file__).parents[1]
CALLS = [
    call
    for name in ("follow_ups", "mixed", "transformations", "defaults")
    for call in json.loads((TESTS / f"fixtures/{name}.json").read_text())
]
NEEDS_ROWS = ("observed", "augment", "drop1", "anova", "profile")


@functools.cache
def fitted(data, prepare, fit):
    names = {"cg": cg, "sm": sm, "smf": smf, "d": pd.read_csv(TESTS / f"datasets/{data}.csv")}
    exec(prepare, names)
    return vars(cg.contrasts) | names | {"fit": eval(fit, names)}


@pytest.mark.parametrize("case", CALLS, ids=lambda case: f"{case['data']}: {case['call']}")
def test_live_and_loaded_fits_agree_with_r(case):
    names = fitted(case["data"], case["prepare"], case["fit"])
    fits = [names["fit"]]
    if not any(word in case["call"] for word in NEEDS_ROWS):
        fits.append(cg.Fit.from_dict(fits[0].to_dict()))
    for fit in fits:
        got = eval(case["call"], names | {"fit": fit})
        got = got.to_frame() if isinstance(got, cg.Table) else got
        for column, want in case["want"].items():
            want, tolerance = np.array(want, float), case["tolerance"]
            # A value near zero is judged beside its column, and a p-value beside 0.1.
            typical = 0.1 if column == "p_value" else np.nanmedian(np.abs(want))
            np.testing.assert_allclose(
                got[column].to_numpy(float), want, tolerance, tolerance * typical, err_msg=column
            )
