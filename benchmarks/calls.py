"""Every public call at an everyday size, then with ten times the rows or ten times the groups.

run.py shows the worst of each kind. Run this file itself to see every call.
"""

import contextlib
import io
import shlex
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import clusterglm as cg
from clusterglm import cli
from clusterglm.sklearn import FormulaClassifier, FormulaRegressor, GroupTransformer

ROWS, GROUPS = 5_000, 10
# Each line may use the names that earlier ones assign.
CALLS = {
    "fits": """
        lm = cg.lm("y ~ g * h + x", d)
        logit = cg.glm("e ~ g + h + x", d, "binomial")
        counts = cg.glm("n ~ g + x", d, "poisson", offset="log(w)")
        sloped = cg.lm("y ~ g * x + ns(z, 4)", d, weights="w")
        cg.glm("n ~ g + x", d, "negative_binomial")
        cg.glm("e ~ g + x", d, "binomial", method="firth")
        cg.glm("(x > 1) ~ g + x", d, "binomial").summary()
        cg.glm("I(e * (g != 'g1')) ~ g + x", d, "binomial").tidy()
        cg.lm("y ~ g + x", d, vcov="HC3").anova(type=2)
        cg.lm("y ~ g + x", d, vcov={"CR1": "site"}).tidy()
        cg.lm("y ~ g + x", d, vcov={"CR2": "site"}).tidy()
        cg.contrasts.mean_differences(cg.lm("y ~ g", d, vcov="welch"))
        cg.lm("y ~ kmeans(x, z, k=4) + tree(u, v, name='leaf') + lump(g, min_rows=9)", d)
        mixed = cg.lm("y ~ h + x + (x | g) + (1 | site)", d)
        pooled = cg.glm("e ~ h + x + (1 | g)", d, "binomial")
    """,
    "a fit's results": """
        [str(x) for x in (logit.summary(), logit.tidy(), logit.glance(), logit.cov, logit.checks)]
        logit.tidy(interval="profile")
        logit.table(crude=True)
        logit.predict(d), logit.augment(), logit.augment(d), logit.assess(d)
        lm.augment(d, "prediction")
        [lm.anova(type=kind) for kind in (1, 2, 3)]
        [logit.anova(type=kind) for kind in (1, 2, 3)], logit.drop1()
        cg.anova(cg.lm("y ~ g", d), lm)
        cg.step(logit, direction="both")
        cg.cross_validate({"g": "e ~ g", "both": "e ~ g + x"}, d, "binomial")
        cg.model_table([lm, sloped]).to_latex()
        logit.to_statsmodels()
        logit.save("fit.json"), cg.load("fit.json").predict(d)
        mixed.summary(), mixed.anova(), mixed.random_effects("g"), mixed.augment()
        mixed.variance_components(interval="profile")
        pooled.summary(), pooled.drop1(), pooled.predict(d)
        pooled.variance_components(interval="profile")
    """,
    "contrasts": """
        means = cg.contrasts.means(lm, "g")
        pairs = cg.contrasts.mean_differences(lm, "g")
        pairs.letters()
        cg.contrasts.mean_differences(lm, "g", by="h", reference="g0")
        cg.contrasts.mean_differences(mixed, "g"), cg.contrasts.probabilities(pooled, "g")
        cg.contrasts.interactions(lm, ["g", "h"])
        cg.contrasts.joint_tests(lm), cg.contrasts.joint_tests(lm, by="h")
        cg.contrasts.custom(lm, "effect", "g"), cg.contrasts.custom(lm, "consecutive", "g")
        cg.contrasts.slopes(sloped, "x", "g"), cg.contrasts.slope_differences(sloped, "x", "g")
        cg.contrasts.slopes(logit, "x", "g", average="observed")
        cg.contrasts.probabilities(logit, "g"), cg.contrasts.log_odds(logit, "g")
        cg.contrasts.odds_ratios(logit, "g"), cg.contrasts.risk_ratios(logit, "g")
        cg.contrasts.probability_differences(logit, "g")
        cg.contrasts.probability_differences(logit, "g", average="observed")
        cg.contrasts.probability_differences(cg.glm("e ~ g", d, "binomial"))
        cg.contrasts.rates(counts), cg.contrasts.rate_ratios(counts),
        cg.contrasts.mean_ratios(counts)
    """,
    "groups": """
        groups = cg.kmeans("~ x + z + u + v", d, 4)
        cg.kmeans("~ x + z + g", d, 4)
        cg.kmedians("~ x + z + u + v", d, 4)
        ward = cg.hclust("~ x + z + u + v", d, 4)
        cg.mixture("~ x + z + u + v", d, 4)
        cg.mixture("~ g + h + C(e)", d, 3)
        cg.spectral("~ x + z", d, 4).assign(d)
        cg.knn("h ~ x + z + u", d).assign(d)
        tree = cg.tree("y ~ g + x + z", d)
        cg.tree("h ~ g + x + z", d)
        cg.choose_k("~ x + z + u + v", d, range(1, 7))
        groups.assign(d), groups.distances(d), ward.assign(d), tree.assign(d)
        groups.profile(["g", "y"], data=d), groups.importance(), groups.compare(ward)
        groups.stability()
        groups.typing_tool(2), groups.typing_tool(2, "svm")
        groups.rename({1: "a"}).save("groups.json"), cg.load("groups.json")
        ward.save("groups.json"), cg.load("groups.json")
    """,
    "lasso and scikit-learn": """
        lasso = cg.lasso("e ~ g + h + x + z + u + v", d, "binomial")
        lasso.summary(), lasso.predict(d), lasso.assess(d), lasso.path, lasso.save("fit.json")
        pretrained = cg.pretrained_lasso("y ~ x + z + u + v", d, "g")
        pretrained.summary(), pretrained.predict(d), pretrained.assess(d)
        FormulaRegressor("~ g + x").fit(d, d["y"]).predict(d)
        FormulaClassifier("~ g + x").fit(d, d["e"]).predict_proba(d)
        GroupTransformer().fit_transform(d[["x", "z"]])
    """,
    "tables, plots and working": """
        cg.describe(d, by="h")
        str(pairs), pairs.to_html(), pairs.to_latex(), pairs.to_markdown(), pairs.to_csv()
        pairs.save("table.xlsx")
        pairs.save("table.docx")
        drawn(logit.plot())
        drawn(logit.plot("effects"))
        drawn(logit.plot("calibration", d)), drawn(logit.plot("lift", d))
        drawn(means.plot()), drawn(pooled.random_effects().plot())
        drawn(groups.plot()), drawn(groups.plot("profile")), drawn(groups.plot("densities"))
        drawn(ward.plot()), drawn(tree.plot()), drawn(lasso.plot("path")), drawn(pretrained.plot())
        [str(x.explain()) for x in (lm, logit, counts, mixed, means, pairs, lm.anova())]
        [str(x.explain()) for x in (groups, ward, tree)]
        cg.exam(["anova", "odds"], len(d) // 500).save(f"exam{time.time_ns()}")
    """,
    "files and the command line": """
        cg.read("d.csv"), cg.read("d.parquet")
        run('fit d.csv "y ~ g * h + x"')
        run('fit d.csv "e ~ g + x" --family binomial --save fit.json --report report.html')
        run('fit d.csv "y ~ x + (1 | g)" --format csv')
        run('groups d.csv "~ x + z" --k 4 --save groups.json')
        run("predict fit.json d.csv"), run("predict groups.json d.csv")
    """,
}


def simulate(rows: int, groups: int) -> pd.DataFrame:
    rng = np.random.default_rng(rows + groups)
    g, h = rng.integers(groups, size=rows), rng.integers(3, size=rows)
    points = rng.normal(size=(rows, 4)) + 2 * np.eye(4)[rng.integers(4, size=rows)]
    data = pd.DataFrame(points, columns=list("xzuv"))
    eta = rng.normal(0, 0.4, groups)[g] + 0.2 * h + 0.3 * data["x"] - 0.4
    return data.assign(
        g=[f"g{i}" for i in g],
        h=[f"h{i}" for i in h],
        site=rng.integers(40, size=rows),
        w=rng.integers(1, 4, rows),
        y=rng.normal(eta),
        e=1 * (rng.logistic(eta) > 0),
        n=rng.poisson(np.exp(eta) * rng.gamma(4, 1 / 4, rows)),
    )


def drawn(axes: Any) -> None:
    np.ravel(axes)[0].figure.canvas.draw()
    plt.close("all")


def command(line: str) -> None:
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        assert not cli.main(shlex.split(line)), line


def times(rows: int, groups: int) -> Iterator[tuple[str, str, float]]:
    tools = {"cg": cg, "time": time, "drawn": drawn, "run": command}
    estimators = {x.__name__: x for x in (FormulaClassifier, FormulaRegressor, GroupTransformer)}
    names = tools | estimators | {"d": (data := simulate(rows, groups))}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        data.to_csv("d.csv", index=False)
        data.to_parquet("d.parquet")
        for kind, lines in CALLS.items():
            for call in map(str.strip, lines.strip().splitlines()):
                start = time.perf_counter()
                exec(call, names)
                yield kind, call, time.perf_counter() - start


def every_call(rows: int) -> pd.DataFrame:
    sizes = {"warm": (1_000, 4), "everyday": (rows, GROUPS)}
    sizes |= {"rows": (10 * rows, GROUPS), "groups": (rows, 10 * GROUPS)}
    plt.switch_backend("Agg")
    with warnings.catch_warnings(action="ignore"):
        found = {name: {x[:2]: x[2] for x in times(*size)} for name, size in sizes.items()}
    return pd.DataFrame(found).drop(columns="warm")


def run(quick: bool) -> list[dict[str, str]]:
    def worst(own: pd.DataFrame, size: str) -> str:
        growth = own[size] / own["everyday"]
        return f"{own[size].max():.2g} s; {growth.max():.1f}×"

    return [
        {
            "calls": f"{kind} ({len(own)})",
            "median": f"{1000 * own['everyday'].median():.0f} ms",
            "slowest": f"{own['everyday'].max():.2g} s",
            "10× rows: slowest; most growth": worst(own, "rows"),
            "10× groups: slowest; most growth": worst(own, "groups"),
        }
        for kind, own in every_call(1_000 if quick else ROWS).groupby(level=0, sort=False)
    ]


if __name__ == "__main__":
    for (_, text), row in every_call(int(sys.argv[1]) if sys.argv[1:] else ROWS).iterrows():
        print(*(f"{1000 * seconds:7.0f}" for seconds in row), " ms ", text)
