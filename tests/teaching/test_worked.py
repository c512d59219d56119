import operator
import pickle
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusterglm.report import Table
from clusterglm.teaching.worked import Equation, Step, Worked, exp, log, num, sqrt, total


def calculate(text):
    """What a reader gets by typing one side of a printed equation into a calculator."""
    source = re.sub(r"[\d.]+(e[-+]\d+)?|inf|NaN", r"f('\g<0>')", text)
    names = {"f": np.float64, "log": np.log, "exp": np.exp, "sqrt": np.sqrt}
    with np.errstate(all="ignore"):
        return float(eval(source.replace("×", "*").replace("^", "**"), names))


def assert_holds(text):
    *sides, result = text.split(" = ")
    for side in sides:
        if np.isfinite(float(result)):
            half_unit = 0.5 * 10.0 ** Decimal(result).as_tuple().exponent
            assert abs(calculate(side) - float(result)) <= half_unit * 1.001, text
        else:
            np.testing.assert_equal(calculate(side), float(result), text)


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        (total([4, 6, 8]), "4 + 6 + 8 = 18"),
        (num(18) / 3, "18/3 = 6"),
        (num(0.6 / 0.4) / (0.2 / 0.8), "1.5/0.25 = 6"),
        (num(6.000000000000001) - 6, "6 - 6 = 0"),
        (num(123.45) + 1.111, "123.45 + 1.111 = 124.561"),
        (total([0.1, 0.2, -0.3]), "0.1 + 0.2 + (-0.3) = 0"),
        (log(1.5), "log(1.5) = 0.4055"),
        (1 / (1 + exp(-num(-2))), "1/(1 + exp(-(-2))) = 0.1192"),
        (num(-3) ** 2 - (num(1) - 2), "(-3)^2 - (1 - 2) = 10"),
        ((num(18) / 12) / (num(6) / 24), "(18/12)/(6/24) = 6"),
        (np.float64(2) * sqrt(total([9, 16])), "2 × sqrt(9 + 16) = 10"),
        (num(1e9 + 0.5) - 1e9, "1000000000.5 - 1000000000 = 0.5"),
        (log(num(0) / 30), "log(0/30) = -inf"),
        (total([7]), "7"),
    ],
)
def test_equations_read_as_written_by_hand(expression, text):
    assert Equation("", expression).text() == text


def test_close_operands_get_more_digits():
    assert (
        Equation("", num(1000 + 1 / 3) - (1000 + 1 / 7)).text()
        == "1000.33333 - 1000.14286 = 0.1905"
    )


def test_residuals_sum_to_zero():
    y = np.array([1e5 + 1, 1e5 + 3, 1e5 + 3])
    text = Equation("", total(y - y.mean())).text()
    assert text.endswith(" = 0")
    assert_holds(text)


def test_unequal_sides_are_refused():
    with pytest.raises(ValueError, match="differ"):
        Equation("", num(1) + 1, num(1) + 2)


def grown(smaller):
    binary = st.sampled_from([operator.add, operator.sub, operator.mul, operator.truediv])
    unary = st.sampled_from([log, exp, sqrt, operator.neg, lambda x: x**2, lambda x: x**-1])
    return (
        st.builds(lambda f, a, b: f(a, b), binary, smaller, smaller)
        | st.builds(lambda f, a: f(a), unary, smaller)
        | st.lists(smaller, max_size=4).map(total)
    )


NUMBERS = st.integers(-50, 50) | st.floats(-100, 100) | st.floats(-1e15, 1e15) | st.floats(0, 1e-6)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.recursive(NUMBERS.map(num), grown, max_leaves=6))
def test_every_equation_holds_to_the_digits_shown(expression):
    assert_holds(Equation("", expression).text())


def test_latex_of_each_operation():
    equation = Equation("", sqrt(num(1) / 4) * log(2e-9) - num(-2) ** 2)
    assert equation.latex() == (
        r"\sqrt{\frac{1}{4}} \times \log\left(2 \times 10^{-9}\right) - \left(-2\right)^{2}"
        " = -14.02"
    )


def test_one_structure_gives_three_formats_and_labels_stay_text():
    label = "<b>$5_ & up"
    table = Table("", pd.DataFrame({"group": [label], "n": [3]}))
    worked = Worked(label, Step(label, label, table, Equation(label, num(18) / 3)))
    worked = pickle.loads(pickle.dumps(worked))
    assert str(worked).count(label) == 5 and "18/3 = 6" in str(worked)
    assert worked._repr_markdown_().count(r"&lt;b>\$5\_ & up") == 5
    assert worked.to_latex().count(r"$<$b$>$\$5\_ \& up") == 5
    assert r"\frac{18}{3} = 6" in worked.to_latex()
