import numpy as np
import pandas as pd
import pytest

from clusterglm.data.identifiers import are_numbered_labels, is_identifier

RNG = np.random.default_rng(0)
SCATTERED = RNG.choice(10**6, 40, replace=False)


@pytest.mark.parametrize(
    "name, values, expected",
    [
        ("customer_id", SCATTERED, True),
        ("CustomerID", np.repeat([4.0, 9, 11, np.nan], 3), True),
        ("custid", SCATTERED, True),
        ("Policy No.", pd.array([7, 8, None, 12], "Int64"), True),
        ("respondent", SCATTERED, True),
        ("Unnamed: 0", [0, 1, 5], True),
        ("X", RNG.permutation(40) + 1, True),
        ("name", [f"person {i}" for i in range(40)], True),
        ("paid", SCATTERED, False),
        ("rank", np.arange(40) + 1, False),
        ("age", np.arange(20, 60), False),
        ("index", RNG.normal(size=40), False),
        ("number", [1, 2, 2, 3], False),
        ("visits_per_id", SCATTERED, False),
        ("has_id", [0, 1, 1, 0], False),
        ("plan", list("abcd") * 10, False),
    ],
)
def test_identifiers(name, values, expected):
    assert is_identifier(name, pd.Series(values)) == expected


@pytest.mark.parametrize(
    "name, values, expected",
    [
        ("cluster", [1, 2, 3, np.nan], True),
        ("siteID", [1, 2, 3], True),
        ("cluster", [1, 2, 2], False),
        ("cluster", [1, 2, 3.5], False),
        ("n_per_site", [1, 2, 3], False),
    ],
)
def test_numbered_labels(name, values, expected):
    assert are_numbered_labels(name, values) == expected
