"""Every answer is found again from the printed question, by other libraries."""

import os
import pickle
import re
import warnings

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx
from scipy import special, stats
from scipy.cluster import hierarchy, vq
from sklearn.tree import DecisionTreeRegressor
from statsmodels.stats.proportion import proportion_confint

import clusterglm as cg

SEEDS = int(os.environ.get("PRACTICE_SEEDS", "12"))


def said(pattern, text):
    return float(re.search(pattern.replace("#", r"(-?\d+(?:\.\d+)?)"), text)[1])


def yes(holds):
    return "yes" if holds else "no"


def logistic(data, terms):
    return smf.glm(f"events + others ~ {terms}", data, family=sm.families.Binomial()).fit(tol=1e-12)


def means(data, _):
    alone, against = (
        smf.ols(f"{data.columns[1]} ~ {x}", data).fit() for x in ("0 + cluster", "cluster")
    )
    assert alone.scale == approx(round(alone.scale))
    return [
        alone.params.iloc[0],
        against.params.iloc[1],
        alone.ssr,
        alone.scale,
        alone.bse.iloc[0],
        "no",
    ]


def ids(data, _):
    line, factor = (
        smf.ols(f"{data.columns[1]} ~ {x}", data).fit() for x in ("cluster", "C(cluster)")
    )
    assert abs(line.fittedvalues[2] - factor.fittedvalues[2]) > 3
    return [*line.params[::-1], line.fittedvalues[2], factor.fittedvalues[2], "factor"]


def anova(data, text):
    table = sm.stats.anova_lm(smf.ols(f"{data.columns[1]} ~ cluster", data).fit())
    (df, df_residual), test = table["df"], table.iloc[0]
    q = said("range is #", text)
    assert q == approx(stats.studentized_range.ppf(0.95, df + 1, df_residual), abs=0.005)
    assert said("value is #", text) == approx(stats.f.ppf(0.95, df, df_residual), abs=0.005)
    spread = table["mean_sq"].iloc[1]
    least = q * np.sqrt(spread * (df + 1) / len(data))
    return [*table["sum_sq"], spread, test["F"], yes(test["PR(>F)"] < 0.05), least]


def odds(data, text):
    fit = logistic(data, "0 + cluster")
    (a, b, c), p = fit.params, fit.fittedvalues
    return [
        p[0],
        np.exp(a),
        b,
        np.exp(a - c),
        p[0] / p[2],
        special.expit(said("coefficient #", text)),
    ]


def separation(data, _):
    data = data.set_index("cluster")
    sizes = data.sum(axis=1)
    (empty,), (extreme,) = (
        data.index[sizes == 0],
        data.index[(sizes > 0) & (data.prod(axis=1) == 0)],
    )
    events = data.loc[extreme, "events"]
    limits = proportion_confint(events, sizes[extreme], 2 * stats.norm.sf(1.96), "wilson")
    return [empty, extreme, special.logit(events / sizes[extreme]), limits[int(events == 0)], "no"]


def deviance(data, _):
    null, full = logistic(data, "1"), logistic(data, "cluster")
    fall, p = null.deviance - full.deviance, special.expit(null.params.iloc[0])
    verdict = yes(stats.chi2.sf(fall, full.df_model) < 0.05)
    return [p, p * data.iloc[0, 1:].sum(), fall, full.df_model, verdict, null.aic - full.aic]


def rates(data, text):
    model = smf.glm(
        f"{data.columns[1]} ~ cluster", data, family=sm.families.Poisson(), exposure=data["years"]
    )
    fit = model.fit(method="newton", tol=1e-12)
    (base, b, c), error = fit.params, fit.bse.iloc[1]
    coming = said("expected from #", text) * np.exp(base + c)
    return [np.exp(base), np.exp(b), b, error, np.exp(b + 1.96 * error), coming]


def kmeans(data, _):
    points = data[["x", "y"]].to_numpy(float)
    centres, codes = vq.kmeans2(points, points[:2], iter=1, minit="matrix")
    first, second = (", ".join(data["row"][x == 0]) for x in (codes, vq.vq(points, centres)[0]))
    squares = ((points - centres[codes]) ** 2).sum()
    return [
        vq.vq(points[2:3], points[1:2])[1][0] ** 2,
        first,
        centres[0, 0],
        centres[1, 1],
        squares,
        second,
    ]


def hclust(data, text):
    merges, other = (
        hierarchy.linkage(data.iloc[:, 1:], x) for x in re.findall(r"(\w+) linkage", text)
    )
    codes = hierarchy.fcluster(merges, 2, "maxclust")
    first, with_a = (
        ", ".join(data["row"][x]) for x in (merges[0, :2].astype(int), codes == codes[0])
    )
    return [first, merges[2, 2], merges[3, 2], with_a, other[3, 2]]


def tree(data, text):
    x, y = data[["age"]].to_numpy(), data.iloc[:, 1]
    stump = DecisionTreeRegressor(max_depth=1).fit(x, y)
    squares = stump.tree_.impurity * stump.tree_.n_node_samples
    predicted = stump.predict([[said(r"Predict \w+ at age #", text)]])[0]
    return [squares[0], stump.tree_.threshold[0], squares[1:].sum(), stump.score(x, y), predicted]


def credibility(data, _):
    risk, _, losses = data.columns
    n, fit = data["year"].max(), smf.ols(f"{losses} ~ {risk}", data).fit()
    within, between = fit.mse_resid, (fit.mse_model - fit.mse_resid) / n
    # The best linear predictor of A's own mean, from the covariance of its rows.
    weights = np.linalg.solve(within * np.eye(n) + between, np.full(n, between))
    later = np.linalg.solve(within * np.eye(2 * n) + between, np.full(2 * n, between))
    overall = data[losses].mean()
    return [
        within,
        between,
        weights.sum(),
        overall + weights @ (data[losses][:n] - overall),
        later.sum(),
    ]


ORACLES = [means, odds, ids, separation, anova, deviance, rates, kmeans, hclust, tree, credibility]
TOPICS = [oracle.__name__ for oracle in ORACLES]


@pytest.mark.parametrize("oracle", ORACLES, ids=TOPICS)
def test_answers_agree_with_other_libraries_and_every_equation_holds(read, oracle):
    for seed in range(SEEDS):
        with warnings.catch_warnings(action="error"):
            problem = cg.practice(oracle.__name__, seed=seed)
            read(problem.solution())
        with warnings.catch_warnings(action="ignore"):  # statsmodels, of saturated models
            expected = oracle(problem.data, " ".join(problem.to_text().split()))
        expected = [x if isinstance(x, str) else approx(x, 1e-6, 1e-8) for x in expected]
        assert list(problem.answers.values()) == expected, seed
        steps, printed = problem.solution().steps, {}
        for (letter, answer), step in zip(problem.answers.items(), steps, strict=True):
            assert step.title.startswith(f"({letter}) ")
            printed[letter] = step.parts[-1].removeprefix("Answer: ")
            if not isinstance(answer, str):
                assert [x.value for x in step.parts if hasattr(x, "value")][-1] == approx(answer)
        three_digits = {
            k: x if isinstance(x, str) else f"{x:.3g}" for k, x in problem.answers.items()
        }
        for answers in (problem.answers, printed, three_digits):
            assert problem.mark(answers).score == problem.marks, (seed, answers)


@pytest.mark.parametrize(
    ("letter", "given", "score", "comment"),
    [
        ("a", 0.9, 1, "Correct"),
        ("a", "90 %", 1, "Correct"),
        ("a", "36/40", 1, "Correct"),
        ("a", " 0,9", 1, "Correct"),
        ("a", 90, 0, "% sign"),
        ("a", 9, 0, "is the odds"),
        ("a", 0.89, 0, "Incorrect"),
        ("a", "about a lot", 0, "cannot be read"),
        ("a", "1/0", 0, "cannot be read"),
        ("a", np.nan, 0, "No answer"),
        ("a", " ", 0, "No answer"),
        ("a", [0.9], 0, "cannot be read"),
        ("c", 1.386, 2, "Correct"),
        ("c", 1.39, 2, "Correct"),
        ("c", 1.4, 2, "Correct"),
        ("c", 1, 0, "rounded too far"),
        ("c", 1.3, 0, "Incorrect"),
        ("c", "−1.39", 0, "sign"),
        ("c", 0.602, 0, "base 10"),
        ("d", 8.99, 2, "Correct"),
        ("d", 1.8, 0, "of the probabilities"),
        ("d", "1/9", 0, "C to A"),
        ("e", 9, 0, "is the odds ratio"),
    ],
)
def test_marking_numbers(letter, given, score, comment):
    marked = cg.practice("odds", seed=7).mark({letter: given})  # A, B and C have 0.9, 0.8 and 0.5
    assert marked.score == score and comment in marked.comments[letter]


def test_an_error_carried_forward_earns_half():
    problem = cg.practice("odds", seed=7)
    assert problem.mark({"a": 0.8, "b": 4, "d": 4}).to_frame()["score"].tolist()[:4] == [
        0,
        0.5,
        0,
        1,
    ]
    assert problem.mark({"a": 0.9, "b": 4}).score == 1


def test_marking_words_labels_and_infinity():
    problem = cg.practice("kmeans", seed=1)
    rows = problem.answers["b"].split(", ")
    for given in (" and ".join(rows[::-1]), "".join(rows).lower(), "rows {" + ";".join(rows) + "}"):
        assert problem.mark({"(B)": given}).score == 2
    assert problem.mark({"b": "ABCDEF"}).score == problem.mark({"b": rows[0]}).score == 0
    assert cg.practice("ids").mark({"e": "As a factor."}).score == 1
    assert cg.practice("ids").mark({"e": "number or factor"}).score == 0
    assert [cg.practice("means").mark({"f": x}).score for x in ("N", False, "yes")] == [1, 1, 0]
    problem = cg.practice("separation")
    scores = [problem.mark({"c": x}).score for x in ("minus infinity", "−∞", "+inf", -np.inf)]
    assert scores == ([1, 1, 0, 1] if problem.answers["c"] < 0 else [0, 0, 1, 0])


@pytest.mark.parametrize("answers", [{"z": 1}, {"a": 1, "A": 2}, [0.9]])
def test_answers_to_no_part_are_refused(answers):
    with pytest.raises(cg.ClusterGLMError, match="letter"):
        cg.practice("odds").mark(answers)


@pytest.mark.parametrize("topic", TOPICS)
def test_a_seed_fixes_the_problem(topic):
    problem = cg.practice(topic, seed=4)
    assert problem.to_text() == cg.practice(topic, seed=np.int64(4)).to_text()
    assert len({cg.practice(topic, seed=seed).to_text() for seed in range(8)}) > 5
    assert (
        pickle.loads(pickle.dumps(problem)).solution().to_latex() == problem.solution().to_latex()
    )
    assert "(a)" in problem.to_markdown() and r"\toprule" in problem.to_latex()


@pytest.mark.parametrize(
    ("said", "topic"),
    [("Group means", "means"), ("odds_ratios", "odds"), ("log-odds", "odds"),
     ("numeric IDs", "ids"), ("empty levels", "separation"), ("k-means", "kmeans"),
     ("analysis of variance", "anova"), ("Bühlmann", "credibility")],
)  # fmt: skip
def test_synonyms(said, topic):
    assert cg.practice(said).to_text() == cg.practice(topic).to_text()


@pytest.mark.parametrize("topic", ["lasso", "", None, "means and odds"])
def test_an_unknown_topic_lists_the_known(topic):
    with pytest.raises(cg.ClusterGLMError, match=r"'means', 'odds', 'ids', .* and 'credibility'"):
        cg.practice(topic)


def test_a_seed_is_a_whole_number():
    with pytest.raises(cg.ClusterGLMError, match="seed"):
        cg.practice("means", seed=0.5)
