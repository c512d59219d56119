"""The design equals patsy's, names and all."""

import pickle

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusterglm.data import as_data
from clusterglm.design.centring import movable
from clusterglm.design.layout import Layout
from clusterglm.formula import Recipe, learn

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": RNG.normal(size=80),
        "a": RNG.choice(list("pqr"), 80),
        "b": pd.Categorical(RNG.choice(list("uv"), 80), ["v", "u"]),
        "c": RNG.integers(1, 5, 80),
        "flag": RNG.random(80) < 0.5,
        "x": RNG.normal(size=80),
        "z": RNG.uniform(1, 2, 80),
    }
)
VARIABLES = ["a", "b", "C(c)", "flag", "x", "z", "C(a, Sum)", "C(c, Treatment(3))", "bs(z, df=4)"]
terms = st.lists(st.sampled_from(VARIABLES), min_size=1, max_size=3, unique=True).map(":".join)
formulas = st.builds(
    lambda start, rest: f"y ~ {start}" + "".join(sign + term for sign, term in rest),
    st.sampled_from("01"),
    st.lists(st.tuples(st.sampled_from([" + ", " + ", " * "]), terms), min_size=1, max_size=3),
).filter(lambda text: not text.startswith(("y ~ 0 *", "y ~ 1 *")))


def assert_equals_patsy(formula):
    training = learn(formula, as_data(DATA), {"np": np})
    expected = patsy.dmatrices(formula, DATA)[1]
    design = training.recipe.design
    assert design.names == expected.design_info.column_names
    np.testing.assert_allclose(training.recipe.matrix(training.rows), expected, atol=1e-12)
    np.testing.assert_allclose(Layout(design).matrix(training.rows).toarray(), expected, atol=1e-12)
    return training


@settings(max_examples=80, derandomize=True, deadline=None)
@given(formulas)
def test_any_terms(formula):
    assert_equals_patsy(formula)


@pytest.mark.parametrize(
    "right",
    [
        "a / x",
        "(a + b + x) ** 2 - a:b",
        "x + a - 1",
        "-1 + x + z + a + b",
        "C(a,Treatment(reference='q')) + np.log( z )",
        "C(c, Poly) + C(a, Helmert) + C(b, Diff)",
        "C(a, levels=['r', 'q', 'p'])",
        "C(a, [[1, 0], [0, 1], [2, 2]])",
        "center(x) + standardize(z) + I(x**2) + I(-x/z)",
        "cr(x, df=4, constraints='center') + cc(z, df=3) + cr(z, df=3)",
        "Q('x') + I(x > 0) + C(c // 2)",
        "np.where(x > 0, z, 0) + a.str.upper()",
    ],
)
def test_patsy_spellings(right):
    recipe = assert_equals_patsy(f"y ~ {right}").recipe
    recipe = pickle.loads(pickle.dumps(recipe))
    if "upper" not in right:
        recipe = Recipe.from_dict(recipe.to_dict())
    replayed = recipe.matrix(recipe.encode(as_data(DATA.tail(3)))[0])
    np.testing.assert_allclose(replayed, patsy.dmatrix(right, DATA)[-3:], atol=1e-12)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(formulas | st.sampled_from(["y ~ a / x", "y ~ 0 + a * x * z", "y ~ a * b + a:b:x"]))
def test_shifting_a_covariate_is_undone_exactly(formula):
    training = learn(formula, as_data(DATA), {})
    design = training.recipe.design
    shifts, undo = movable(design, {"x": 3.0, "z": -7.0})
    moved = Layout(design, shifts).dense(training.rows)
    original = Layout(design).dense(training.rows)
    np.testing.assert_allclose(original if undo is None else original @ undo, moved, atol=1e-9)
