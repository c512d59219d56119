"""R's spellings, what is learned and replayed, and errors that point at their cause."""

import random
from math import log  # noqa: F401  (must not hide R's log)

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import clusterglm as cg
from clusterglm.data import as_data, caller_scope
from clusterglm.formula import learn_variable, parse

SMALL = pd.DataFrame(
    {"i": np.array([3, 100, 120], "int8"), "x": [1.0, np.nan, 4], "g": list("aba")}
)


def values(text, data=SMALL):
    variable, encoded = learn_variable(text, as_data(data), caller_scope())
    if hasattr(variable, "levels"):
        return [None if code < 0 else variable.levels[code] for code in encoded]
    return [None if np.isnan(x) else x for x in encoded]


@pytest.mark.parametrize(
    "text, expected",
    [
        ("I(i^2)", [9, 10_000, 14_400]),
        ("I(i * i + i)", [12, 10_100, 14_520]),
        ("I(-i^2)", [-9, -10_000, -14_400]),
        ("I(i %% 7 + i %/% 7)", [3, 16, 18]),
        ("I(10 * i %/% 7)", [0, 140, 170]),
        ("I(10 * i // 7)", [4, 142, 171]),
        ("I(2^-1 * 2^i^0)", [1, 1, 1]),
        ("I(2 * i %in% c('3', '120'))", [2, 0, 2]),
        ("I(i %in% -1:3)", [True, False, False]),
        ("pmax(i, x, 50)", [50, None, 120]),
        ("cut(i, c(0, seq(50, 110, 60), Inf), labels=FALSE)", [1, 2, 3]),
        ("factor(i, labels=c('p', 'q', 'r'))", ["p", "q", "r"]),
        ("interaction(g, x)", ["a.1", None, "a.4"]),
        ("g.str[:1].map({'a': 1, 'b': 2})", [1, 2, 1]),
        ("I(as.character(i) == 100)", [False, True, False]),
        ("I(i == '3')", [True, False, False]),
        ("I((i > 3) %in% 'TRUE')", [False, True, True]),
        ("I(ordered(g, levels=c('b', 'a')) > 'b')", [True, False, True]),
        ("I(i - min(i, 0))", [3, 100, 120]),
        ("as.numeric(as.character(factor(i)))", [3, 100, 120]),
        ("pmax(x, 2, na.rm=TRUE)", [2, 2, 4]),
        ("log(i)", list(np.log([3.0, 100, 120]))),
        ("np.sqrt(i)", list(np.sqrt([3.0, 100, 120]))),
        ("log(x, 2)", [0, None, 2]),
        ("I(x > 2)", [False, None, True]),
        ("I(x > 2 & i > 50)", [False, None, True]),
        ("I(x > 2 | i > 50)", [False, True, True]),
        ("I(!is.na(x))", [True, False, True]),
        ("I(g %in% c('b', 'z'))", [False, True, False]),
        ("ifelse(x > 2, 1, 0)", [0, None, 1]),
        ("ifelse(is.na(x), 0, x)", [1, 0, 4]),
        ("np.where(x > 2, 'hi', 'lo')", ["lo", None, "hi"]),
        ("scale(x, scale=FALSE)", [-1.5, None, 1.5]),
        ("I(x - mean(x, na.rm=TRUE))", [-1.5, None, 1.5]),
        ("cut(i, c(0, 100, Inf))", ["(0,100]", "(0,100]", "(100,Inf]"]),
        ("factor(g, levels=c('b', 'a'), labels=c('B', 'A'))", ["A", "B", "A"]),
    ],
)
def test_values_are_rs(text, expected):
    assert values(text) == expected


@pytest.mark.parametrize(
    "right, terms",
    [
        (".", "a b.c `d e`"),
        (". - Q('d e') + (a>=1)", "a b.c (a >= 1)"),
        (". - a", "b.c `d e`"),
        (".^2 - a:`d e`", "a b.c `d e` a:b.c b.c:`d e`"),
        ("a:b.c + `a` + C( a )", "a C(a) a:b.c"),
        ("a + b.c %in% a", "a b.c:a"),
        ("a + offset(log(b.c)) - 1", "a"),
    ],
)
def test_terms(right, terms):
    formula = parse(f"log(y) ~ {right}", as_data(dict.fromkeys(["y", "a", "b.c", "d e"], 1)))
    assert " ".join(":".join(term) for term in formula.terms) == terms


def test_thousands_of_terms():
    names = [f"x{j}" for j in range(5_000)]
    assert parse("y ~ " + " + ".join(names), None).variables == tuple(names)


def test_odd_names_are_only_looked_up(tmp_path):
    names = [f"open({str(tmp_path / 'ran')!r}, 'w')", "a`b\\", "lambda", "TRUE", "C", "x.1", 7]
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 8)), columns=["y", *names])
    fit = cg.lm("y ~ .", data)
    design = np.column_stack([np.ones(30), data[names]])
    assert list(fit.coef) == approx(np.linalg.lstsq(design, data["y"])[0])
    fit.save(tmp_path / "fit.json")
    assert list(cg.load(tmp_path / "fit.json").predict(data)) == approx(list(fit.predict()))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "term", ["I(x - x.mean())", "I(x / np.std(x))", "I(x / max(x))", "poly(x, 3)"]
)
def test_what_is_learned_is_replayed(mixed, term):
    fit = cg.lm(f"y ~ 0 + {term}", mixed)
    assert list(fit.predict(mixed.tail(5))) == approx(list(fit.predict().tail(5)))


def test_the_callers_values_are_kept(mixed):
    power, outside = 2, mixed["z"].to_numpy()  # noqa: F841
    fit = cg.lm("y ~ I(x^power) + outside", mixed)
    power = 3  # noqa: F841
    assert list(fit.coef) == approx(list(cg.lm("y ~ I(x^2) + z", mixed).coef))
    assert list(fit.predict(mixed.assign(outside=mixed["z"]))) == approx(list(fit.predict()))


def test_a_function_of_all_rows_is_not_replayed(mixed, tmp_path):
    def ranks(column):
        return column.rank()

    fit = cg.lm("y ~ ranks(x)", mixed)
    with pytest.raises(cg.ClusterGLMError, match="all the training rows"):
        fit.predict(mixed.head(3))
    with pytest.raises(cg.ClusterGLMError, match="cannot be saved"):
        fit.save(tmp_path / "fit.json")


@pytest.mark.parametrize(
    "left", ["relevel(said, ref='Yes')", "relevel(said, 2)", "factor(event, levels=c('1', '0'))"]
)
def test_an_order_written_on_the_left_chooses_the_event(mixed, left):
    fit = cg.glm(
        f"{left} ~ x", mixed.assign(said=np.where(mixed["event"], "Yes", "No")), "binomial"
    )
    assert list(fit.coef) == approx(list(-cg.glm("event ~ x", mixed, "binomial").coef))


def test_the_order_of_levels_is_replayed_and_saved(mixed):
    data = mixed.astype({"g": pd.CategoricalDtype(list("cabd"), ordered=True)})
    knots = mixed["x"].quantile([0.5])  # noqa: F841
    fit = cg.lm(
        "y ~ I(g > 'a') + factor(w, labels=c('p', 'q', 'r')) + C(h, levels=mixed.h.unique()) + "
        "bs(x, knots=knots)",
        data,
    )
    again, rows = cg.Fit.from_dict(fit.to_dict()), mixed.query("g == 'c' and w == 3")
    assert list(again.predict(rows)) == approx(list(fit.predict()[rows.index]))


def test_a_callers_list_is_not_reused_for_new_rows(mixed):
    outside = list(mixed["z"])  # noqa: F841
    with pytest.raises(cg.ClusterGLMError, match="outside"):
        cg.lm("y ~ log(outside)", mixed).predict(mixed[::-1])
    table = cg.cross_validate(
        {"list": "y ~ log(outside)", "column": "y ~ log(z)"}, mixed
    ).to_frame()
    assert table["mse"][0] == table["mse"][1]


def test_a_spline_continues_its_end_piece(mixed):
    with pytest.warns(cg.ClusterGLMWarning, match="beyond"):
        beyond = cg.lm("y ~ bs(z, df=3)", mixed).predict({"z": [0, 5]})
    assert list(beyond) == approx(list(cg.lm("y ~ poly(z, 3)", mixed).predict({"z": [0, 5]})))


def test_a_bare_power_warns(mixed):
    with pytest.warns(cg.ClusterGLMWarning, match=r"I\(x\^2\)"):
        assert list(cg.lm("y ~ x^2", mixed).coef.index) == ["Intercept", "x"]


@pytest.mark.parametrize(
    "formula, words, marked",
    [
        ("y ~ g + log(xx)", "Did you mean 'x'", "log(xx)"),
        ("y ~ . - evnt", "Did you mean 'event'", "evnt"),
        ("y ~ sqr(z)", "Did you mean 'sqrt'", "sqr(z)"),
        ("y ~ log(g)", "holds text", "log(g)"),
        ("y ~ np.add(x, 1, z)", "takes 2", "np.add(x, 1, z)"),
        ("y ~ I(0 < x < 1)", "cannot be read", "I(0 < x < 1)"),
        (
            "y ~ factor(w, levels=2:3, labels=1:2)",
            "1 is not among",
            "factor(w, levels=2:3, labels=1:2)",
        ),
        ("y ~ x - offset(z)", "subtracted", "o"),
        ("y ~ C(g", "never closed", "("),
        ("y ~ g h", "operator", "h"),
        ("y ~ x +", "missing", "+"),
        ("y ~ x + 2", "numbers", "2"),
        ("y ~ g:offset(x)", "offset", "o"),
        ("y ~ poly(w, 3)", "distinct", "poly(w, 3)"),
        ("y ~ relevel(g, ref='k')", "no level 'k'", "relevel(g, ref='k')"),
    ],
)
def test_errors_point_at_the_place(mixed, formula, words, marked):
    with pytest.raises(cg.ClusterGLMError, match=words) as caught:
        cg.lm(formula, mixed)
    *_, shown, marks = str(caught.value).splitlines()
    assert "".join(c for c, mark in zip(shown, marks, strict=False) if mark == "^") == marked


@pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
def test_any_text_fits_or_is_refused(mixed):
    pieces = [*"xzghw+-*/:^(),.01`'[]=<&!~ ", "C(", "I(", "log(", "poly(", "scale(", "bs(", "cut("]
    pieces += ["factor(", "offset(", "kmeans(", "Q(", "relevel(", "k=2", ", 2)", ")", " + ", "Sum"]
    rng, fitted = random.Random(0), 0
    for _ in range(3_000):
        try:
            cg.lm("y ~ " + "".join(rng.choices(pieces, k=rng.randint(1, 6))), mixed.head(30))
            fitted += 1
        except cg.ClusterGLMError:
            pass
    assert fitted > 30
