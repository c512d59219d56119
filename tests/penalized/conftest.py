import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def data():
    """Three sites that share the effect of a, and differ in that of b."""
    random = np.random.default_rng(3)
    frame = pd.DataFrame(random.normal(size=(180, 4)), columns=list("abcd"))
    frame["site"] = np.repeat(["east", "north", "west"], 60)
    link = 1.5 * frame.a + np.repeat([1.5, 0, -1.5], 60) * frame.b
    frame["y"] = link + random.normal(size=180)
    frame["event"] = (link > random.logistic(size=180)).astype(int)
    frame["count"] = random.poisson(np.exp(link / 3))
    frame["fold"] = np.arange(180) % 5
    return frame.set_axis(frame.index[::-1] + 1000)
