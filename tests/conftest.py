from pathlib import Path

import numpy as np
import pandas as pd
import pytest

DATA = Path(__file__).parent / "datasets"


@pytest.fixture(scope="session")
def dataset():
    return lambda name: pd.read_csv(DATA / f"{name}.csv")


@pytest.fixture
def textbook():
    values = {"A": [4, 6, 8], "B": [10, 12, 14], "C": [5, 7, 9, 11]}
    return pd.DataFrame([(g, y) for g, ys in values.items() for y in ys], columns=["g", "y"])


@pytest.fixture
def trials():
    """Rows for groups of 30 with the given numbers of events."""

    def rows(**events):
        outcomes = np.arange(30) < np.array(list(events.values()))[:, None]
        return pd.DataFrame({"g": np.repeat(list(events), 30), "y": outcomes.ravel().astype(int)})

    return rows


@pytest.fixture
def mixed():
    """Two factors, two covariates, and a response of each kind."""
    rng, n = np.random.default_rng(1), 240
    data = pd.DataFrame({"g": rng.choice(list("abcd"), n), "h": rng.choice(list("uv"), n)})
    data["x"], data["z"], data["w"] = (
        rng.normal(size=n),
        rng.uniform(1, 3, n),
        rng.integers(1, 4, n),
    )
    eta = data["x"] / 2 + (data["g"] == "b") - (data["h"] == "v") / 2
    return data.assign(
        y=eta + rng.normal(size=n),
        event=rng.binomial(1, 1 / (1 + np.exp(-eta))),
        count=rng.poisson(data["z"] * np.exp(eta)),
    )
