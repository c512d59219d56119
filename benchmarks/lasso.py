"""The lasso and pretraining beside R's cv.glmnet, warm, on the same data and folds.

clusterglm starts from a data frame and a formula, and uses every core. glmnet starts from a ready
matrix and runs with its defaults, which use one core.
"""

import json
import subprocess
import tempfile
import timeit
from pathlib import Path

import numpy as np
import pandas as pd

from clusterglm.penalized import lasso, pretrained_lasso

FORMULA = "y ~ . - fold - group"
SHAPES = [(600, 60), (10_000, 150), (200, 5_000)]


def simulate(rows: int, features: int, family: str, groups: int = 1) -> pd.DataFrame:
    """Features correlated at 0.3. Ten act in every group, and three more in each of several."""
    random = np.random.default_rng(0)
    x = 0.7**0.5 * random.normal(size=(rows, features)) + 0.3**0.5 * random.normal(size=(rows, 1))
    group = np.arange(rows) % groups
    effects = np.zeros((groups, features))
    effects[:, :10] = np.linspace(1, 0.2, 10) * (-1) ** np.arange(10)
    for each in range(groups if groups > 1 else 0):
        effects[each, 10 + 3 * each : 13 + 3 * each] = [0.8, -0.8, 0.5]
    link = np.einsum("ij,ij->i", x, effects[group])
    if family == "gaussian":
        y = link + 1.5 * random.normal(size=rows)
    else:
        y = (link > random.logistic(size=rows)).astype(float)
    known = pd.DataFrame({"y": y, "fold": random.permutation(rows) % 10, "group": group})
    return known.join(pd.DataFrame(x).add_prefix("x"))


def in_r(data: pd.DataFrame, family: str, measure: str, job: str, repeats: int) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "data.bin"
        data.to_numpy(float).T.tofile(file)
        given = [file, len(data), data.shape[1] - 3, family, measure, job, repeats]
        command = ["Rscript", Path(__file__).with_suffix(".R"), *map(str, given)]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def time_lasso(rows: int, features: int, family: str, repeats: int) -> dict:
    data = simulate(rows, features, family)
    peer = in_r(data, family, "deviance", "lasso", repeats)

    def work():
        return lasso(FORMULA, data, family, folds="fold")

    ours, theirs = work().cv.to_frame(), pd.DataFrame(peer["answer"])
    # Where the deviance is about to stall, rounding can end one path a lambda before the other.
    shared = min(len(ours), len(theirs))
    agrees = abs(len(ours) - len(theirs)) <= 1 and np.allclose(
        ours[["lambda", "estimate"]][:shared], theirs[:shared], rtol=2e-3, atol=0
    )
    return {
        "work": f"{family} lasso, {rows:,} × {features:,}, 10 folds",
        "peer": "cv.glmnet",
        "peer_seconds": peer["seconds"],
        "our_seconds": min(timeit.repeat(work, number=1, repeat=repeats)),
        "target": 2,
        "agrees": bool(agrees),
    }


def time_pretraining(rows: int, features: int, measure: str, target: int, repeats: int) -> dict:
    data = simulate(rows, features, "binomial", groups=4)
    peer = in_r(data, "binomial", measure, "pretrain", repeats)

    def work():
        options = {"folds": "fold", "measure": measure, "overall_lambda": "min"}
        return pretrained_lasso(FORMULA, data, "group", "binomial", **options)

    fit = work()
    alphas = {"pretrain": round(10 * fit.alpha), "individual": 10}
    agrees = all(
        np.allclose(fit.predict(model=model, scale="link"), peer["answer"][place], atol=5e-3)
        for model, place in alphas.items()
    )
    return {
        "work": f"pretrained lasso by {measure}, {rows:,} × {features}, 4 groups, 11 alphas",
        "peer": "a loop of cv.glmnet",
        "peer_seconds": peer["seconds"],
        "our_seconds": min(timeit.repeat(work, number=1, repeat=repeats)),
        "target": target,
        "agrees": agrees,
    }


def run(quick: bool) -> list[dict]:
    if quick:
        return [time_lasso(200, 40, "binomial", 1), time_pretraining(240, 22, "deviance", 5, 1)]
    families = ("gaussian", "binomial")
    return [
        *(time_lasso(*shape, family, 5) for shape in SHAPES for family in families),
        time_pretraining(500, 50, "auc", 10, 2),
        time_pretraining(500, 50, "deviance", 5, 2),
    ]
