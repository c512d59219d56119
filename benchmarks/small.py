"""Exam-sized calls, where overhead is everything."""

import compileall
import itertools
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf
from fits import Shape, close, fixest, simulate
from timing import best_of, in_r, result

import clusterglm as cg

DATA = "{'g': list('AAABBBCCCC'), 'y': [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}"


def hundred_rows(family: str) -> list[dict[str, Any]]:
    shape = Shape("100 rows, 4 levels + 2 covariates", family, levels=4, covariates=2)
    data, their_family = simulate(shape, 100), sm.families.Binomial()
    # Another covariate each time, as in a loop over columns, so that no formula is seen twice.
    names = (f"a{number}" for number in itertools.count())
    cases = [
        (f"y ~ 0 + C(g) + {name} + x1", data.rename(columns={"x0": name}))
        for name in itertools.islice(names, 200)
    ]
    ours, theirs = iter(cases), iter(cases)

    def our_table() -> Any:
        return (cg.lm(*next(ours)) if family == "gaussian" else cg.glm(*next(ours), family)).tidy()

    def their_table() -> Any:
        model = (
            smf.ols(*next(theirs))
            if family == "gaussian"
            else smf.glm(*next(theirs), family=their_family)
        )
        fit = model.fit()
        return fit.params, fit.bse, fit.pvalues, fit.conf_int()

    (seconds, table), (time, (params, errors, *_)) = (
        best_of(our_table, 200),
        best_of(their_table, 200),
    )
    peers = {"statsmodels": (time, close([params, errors], table[["estimate", "std_error"]].T))}
    in_fixest = fixest(shape, data)
    others = {
        "fixest": (in_fixest["seconds"], close(in_fixest["std_error"], table["std_error"][4]))
    }
    return [result(shape.title, seconds, *each) for each in ((peers, 4), (others, 2))]


def all_pairs(groups: int) -> dict[str, Any]:
    data = simulate(Shape("", levels=groups, covariates=0), 25 * groups)
    seconds, table = best_of(
        lambda: cg.contrasts.mean_differences(cg.lm("y ~ g", data)).to_frame(), 30
    )
    theirs = in_r("fits.R", data, task="tukey", formula="y ~ g")
    peers = {"lm + emmeans": (theirs["seconds"], close(theirs["values"], table["p_value"]))}
    return result(f"fit and all pairs with Tukey, {groups} groups", seconds, peers, target=10)


def new_process() -> dict[str, Any]:
    def python(code: str) -> str:
        return subprocess.run(
            [sys.executable, "-c", code], check=True, capture_output=True, text=True
        ).stdout

    compileall.compile_dir(Path(cg.__file__).parent, quiet=1)  # as pip does when it installs
    seconds, ours = best_of(
        lambda: python(f"import clusterglm as cg; print(*cg.lm('y ~ g', {DATA}).tidy()['p_value'])")
    )
    time, theirs = best_of(
        lambda: python(
            f"import statsmodels.formula.api as smf; print(*smf.ols('y ~ g', {DATA}).fit().pvalues)"
        )
    )
    agrees = close(np.array(theirs.split(), float), np.array(ours.split(), float))
    return result(
        "a new process to its first lm table", seconds, {"statsmodels": (time, agrees)}, target=2
    )


def run(quick: bool) -> list[dict[str, Any]]:
    return [
        *hundred_rows("gaussian"),
        *hundred_rows("binomial"),
        all_pairs(4),
        all_pairs(50),
        new_process(),
    ]
