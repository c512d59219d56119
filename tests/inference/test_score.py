import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.stats.proportion import proportion_confint
from statsmodels.stats.rates import confint_poisson

from clusterglm.inference.score import group_limits, group_statistic, pair_limits, pair_statistic

Z = stats.norm.ppf(0.975)
SCALES = [
    (True, "difference"),
    (True, "log"),
    (True, "logit"),
    (False, "difference"),
    (False, "log"),
]


def test_group_limits_agree_with_statsmodels():
    events = np.arange(31)
    wilson = proportion_confint(events, 30, method="wilson")
    assert_allclose(group_limits(True, events / 30, 30, Z), wilson, atol=1e-14)
    poisson = confint_poisson(events, 2.5, method="score")
    assert_allclose(group_limits(False, events / 2.5, 2.5, Z), poisson, atol=1e-14)


def test_limits_on_the_boundary_are_exact():
    sizes = np.arange(1, 500)
    assert (group_limits(True, 0.0, sizes, Z)[0] == 0).all()
    assert (group_limits(True, 1.0, sizes, Z)[1] == 1).all()


@pytest.mark.parametrize("binomial", [True, False])
def test_the_group_statistic_is_critical_at_the_limits(binomial):
    limits = np.array(group_limits(binomial, 0.3, 20, Z))
    assert_allclose(group_statistic(binomial, 0.3, 20, limits), [Z, -Z])


def test_the_pair_statistic_is_the_signed_root_of_pearsons():
    table = stats.chi2_contingency([[0, 30], [18, 7]], correction=False)
    assert pair_statistic(True, 0.0, 30, 18 / 25, 25) == pytest.approx(-(table.statistic**0.5))
    counts = stats.chisquare([9, 0], [3, 6])
    assert pair_statistic(False, 4.5, 2, 0.0, 4) == pytest.approx(counts.statistic**0.5)
    assert list(pair_statistic(True, np.array([0.0, 1]), 5, np.array([0.0, 1]), 8)) == [0, 0]


def pearson_at(contrast, binomial, scale, means, sizes):
    """Pearson's statistic at the most likely means with this contrast, by direct search."""

    def pair(second):
        if scale == "logit":
            return np.array([special.expit(special.logit(second) + contrast), second])
        return np.array(
            [second * np.exp(contrast) if scale == "log" else second + contrast, second]
        )

    def loss(second):
        mu = pair(second)
        rest = special.xlogy(1 - means, 1 - mu) if binomial else -mu
        return -sizes @ (special.xlogy(means, mu) + rest)

    top = 1 if binomial else 50
    bounds = {
        "difference": (max(0, -contrast), min(top, top - contrast)),
        "log": (0, min(top, top / np.exp(contrast))),
        "logit": (0, 1),
    }[scale]
    mu = pair(optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 1e-13}).x)
    return sizes @ ((means - mu) ** 2 / (mu * (1 - binomial * mu)))


@pytest.mark.parametrize(("binomial", "scale"), SCALES)
@pytest.mark.parametrize("events", list(itertools.product([0, 1, 7, 12], [0, 4, 30])))
def test_pair_limits_invert_the_score_test(binomial, scale, events):
    sizes = np.array([12, 30])
    means = np.array(events) / sizes
    low, high = pair_limits(binomial, scale, means[0], sizes[0], means[1], sizes[1], Z)
    assert low < high
    for limit, (falling, rising) in [(low, means), (high, means[::-1])]:
        if scale != "difference" and (falling == 0 or (scale == "logit" and rising == 1)):
            assert np.isinf(limit)
        elif binomial and (falling, rising) == (0, 1):
            assert abs(limit) == 1
        else:
            assert pearson_at(limit, binomial, scale, means, sizes) == pytest.approx(Z**2, 1e-5)


@pytest.mark.parametrize(("binomial", "scale"), SCALES)
def test_intervals_exclude_zero_exactly_when_the_test_rejects(binomial, scale):
    rng = np.random.default_rng(0)
    sizes = (10 ** rng.uniform(0, 8, (2, 5000))).round()
    means = rng.binomial(sizes.astype(int), rng.beta(0.2, 0.2, 5000)) / sizes
    pair = means[0], sizes[0], means[1], sizes[1]
    low, high = pair_limits(binomial, scale, *pair, Z)
    z = pair_statistic(binomial, *pair)
    assert ((low > 0) == (z > Z)).all()
    assert ((high < 0) == (z < -Z)).all()


@pytest.mark.parametrize(("binomial", "scale"), SCALES)
def test_a_group_without_rows_gives_nan(binomial, scale):
    pair = np.array([np.nan]), np.array([0.0]), 0.5, 10
    assert np.isnan(pair_limits(binomial, scale, *pair, Z)).all()
    assert np.isnan(pair_statistic(binomial, *pair)).all()
    assert np.isnan(group_limits(binomial, *pair[:2], Z)).all()
