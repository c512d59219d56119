import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="session")
def r():
    """What tests/r/groups.R wrote, with its data sets as DataFrames."""
    content = json.loads((FIXTURES / "groups.json").read_text())
    content["data"] = {name: pd.DataFrame(columns) for name, columns in content["data"].items()}
    for name, levels in content["ordered"].items():
        esoph = content["data"]["esoph"]
        esoph[name] = pd.Categorical(esoph[name], levels, ordered=True)
    return content


@pytest.fixture
def swiss(r):
    return r["data"]["swiss"].copy()


@pytest.fixture
def iris(r):
    return r["data"]["iris"].copy()


@pytest.fixture
def same_partition():
    def check(one, other):
        return np.array_equal(pd.factorize(np.asarray(one))[0], pd.factorize(np.asarray(other))[0])

    return check


@pytest.fixture
def people():
    """Ages and sexes that repeat, and a response that depends on both."""

    def draw(seed, n=300):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame({"age": rng.integers(20, 70, n), "sex": rng.choice(["F", "M"], n)})
        return frame.assign(y=(frame.age > 50) * (2 + 2 * (frame.sex == "M")) + rng.normal(size=n))

    return draw


@pytest.fixture(scope="session")
def segments():
    """What tests/r/segments.R wrote, with its data sets as DataFrames."""
    content = json.loads((FIXTURES / "segments.json").read_text())
    content["data"] = {name: pd.DataFrame(columns) for name, columns in content["data"].items()}
    survey = content["data"]["survey"]
    for name, levels in content["ordered"].items():
        survey[name] = pd.Categorical(survey[name], levels, ordered=True)
    return content


@pytest.fixture
def survey(segments):
    """Numeric, nominal and ordered answers, with gaps."""
    return segments["data"]["survey"].copy()


@pytest.fixture
def blobs():
    """Three clusters in a and b; c and d are noise."""
    rng = np.random.default_rng(4)
    centers = np.array([[0, 0, 0, 0], [8, 0, 0, 0], [4, 7, 0, 0]])[
        np.repeat([0, 1, 2], [120, 100, 80])
    ]
    return pd.DataFrame(centers + rng.normal(size=(300, 4)), columns=list("abcd"))
