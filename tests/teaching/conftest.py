"""A reader with a calculator, who sees only the printed page."""

import re
from decimal import Decimal

import numpy as np
import pytest

NUMBER = r"\d[\d.]*(?:e[-+]\d+)?|inf|NaN"
LINE = re.compile(r"^ {5}(\S.*?): {2,}(\S.*)$")


def calculate(side):
    source = re.sub(NUMBER, r"f('\g<0>')", side).replace("×", "*").replace("^", "**")
    with np.errstate(all="ignore"):
        return float(eval(source, {"f": np.float64, "log": np.log, "exp": np.exp, "sqrt": np.sqrt}))


def results_on_the_page(worked):
    """Recalculate every printed equation, and return the results by label."""
    results = {}
    for line in worked.to_text().splitlines():
        if found := LINE.match(line):
            *sides, result = found[2].split(" = ")
            results.setdefault(found[1], []).append(float(result))
            for side in sides:
                if np.isfinite(float(result)):
                    half_unit = 0.5 * 10.0 ** Decimal(result).as_tuple().exponent
                    assert abs(calculate(side) - float(result)) <= half_unit * 1.001, line
                else:
                    np.testing.assert_equal(calculate(side), float(result), line)
    written = sum(hasattr(part, "value") for step in worked.steps for part in step.parts)
    assert sum(map(len, results.values())) == written
    return results


@pytest.fixture(scope="session")
def read():
    return results_on_the_page
