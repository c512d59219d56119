"""Awkward mixed models from cold starts: our likelihood is never below lmerTest's or glmmTMB's.

CLUSTERGLM_MIXED=500 pytest tests/stress/test_random_mixed_models.py    # with Rscript on the PATH
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")

COUNT = int(os.environ.get("CLUSTERGLM_MIXED", 24))
RANDOM = [
    "(1 | g)",
    "(x | g)",
    "(x || g)",
    "(1 | g) + (1 | h)",
    "(1 | g / f)",
    "(0 + f | g)",
    "(x | g) + (1 | h)",
    "(x + z | g)",
]
FAMILIES = [
    "gaussian",
    "gaussian",
    "binomial",
    "poisson",
    "gaussian",
    "negative_binomial",
    "binomial",
]


def case(seed):
    """Uneven groups, variances that are often zero, and a covariate of any size and origin."""
    rng, levels = np.random.default_rng(seed), 6 + seed * 7 % 35
    n = levels * int(rng.integers(8, 25))
    g, h = rng.choice(levels, n, p=rng.dirichlet(np.ones(levels))), rng.integers(7, size=n)
    (x, z), f = rng.normal(size=(2, n)), rng.integers(2, size=n)
    family, sd = FAMILIES[seed % len(FAMILIES)], rng.choice([0, 0.1, 0.5, 1], 4)
    effects = rng.normal(size=(3, levels))[:, g] * sd[:3, None]
    eta = (
        0.3 * x + effects[0] + (effects[1] * x + effects[2] * f) / 2 + sd[3] * rng.normal(size=7)[h]
    )
    y = {
        "gaussian": lambda: (
            (eta + rng.normal(size=n) * rng.choice([0.05, 1])) * 10.0 ** rng.integers(-3, 5)
        ),
        "binomial": lambda: (eta > rng.logistic(size=n)) * 1,
        "poisson": lambda: rng.poisson(np.exp(eta)),
        "negative_binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, n)),
    }[family]()
    x = (x + rng.choice([0, 0, 3, 400])) * 10.0 ** rng.integers(-2, 4)
    labels = {
        name: np.char.add(name, codes.astype(str))
        for name, codes in {"g": g, "h": h, "f": f}.items()
    }
    return (
        f"y ~ x + f + {RANDOM[seed % len(RANDOM)]}",
        family,
        pd.DataFrame(labels | {"x": x, "z": z, "y": y}),
    )


def ours(formula, family, data):
    fit = cg.lm(formula, data) if family == "gaussian" else cg.glm(formula, data, family, nodes=1)
    assert np.isfinite(fit.tidy()["std_error"]).all()
    return fit.glance()["log_likelihood"]


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    if not (shutil.which("Rscript") and "CLUSTERGLM_MIXED" in os.environ):
        pytest.skip("the comparison needs R, and CLUSTERGLM_MIXED")
    folder, cases = tmp_path_factory.mktemp("mixed"), list(map(case, range(COUNT)))
    for seed, (_, _, data) in enumerate(cases):
        data.to_csv(folder / f"{seed}.csv", index=False)
    (folder / "models.json").write_text(json.dumps([each[:2] for each in cases]))
    subprocess.run(["Rscript", Path(__file__).parents[1] / "r/random_mixed.R", folder], check=True)
    return pd.read_csv(folder / "answers.csv")


@pytest.mark.parametrize("seed", range(COUNT))
def test_the_order_of_the_rows_does_not_matter(seed):
    formula, family, data = case(seed)
    assert ours(formula, family, data) == pytest.approx(ours(formula, family, data[::-1]), abs=1e-4)


@pytest.mark.parametrize("seed", range(COUNT))
def test_our_likelihood_is_never_lower(theirs, seed):
    assert not ours(*case(seed)) < theirs.iloc[seed].max() - 1e-3
