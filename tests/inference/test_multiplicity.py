import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from statsmodels.stats.multitest import multipletests

from clusterglm.errors import ClusterGLMError
from clusterglm.inference.dunnett import MOST_COMPARISONS
from clusterglm.inference.multiplicity import ADJUSTMENTS, adjust

MVTNORM = json.loads((Path(__file__).parents[1] / "fixtures/multiplicity.json").read_text())


def tukey(t, groups, df, level=0.95):
    return adjust("tukey", np.asarray(t, float), df, level, groups=groups)


def dunnett(t, correlation, df):
    """P-values at `t`, whatever its length, for a family with this correlation."""
    count = len(correlation)
    answers = [
        adjust("dunnett", np.resize(part, count), df, 0.95, groups=0, correlation=correlation.copy)
        for part in np.split(np.asarray(t, float), range(count, len(t), count))
    ]
    return np.concatenate([p for p, _ in answers])[: len(t)], answers[0][1]


def product_form(loadings):
    correlation = np.outer(loadings, loadings)
    np.fill_diagonal(correlation, 1)
    return correlation


def plain(t, df):
    return 2 * stats.t.sf(np.abs(t), df)


@pytest.mark.parametrize("df", [1, 2.5, 12, 300, np.inf])
@pytest.mark.parametrize("groups", [3, 12, 2000])
def test_tukey_agrees_with_scipy(groups, df):
    t = np.array([0.4, 2, 3.5, 4.8, 9])
    p_values, critical = tukey(t, groups, df)
    want = stats.studentized_range.sf(np.append(t, critical) * 2**0.5, groups, df)
    assert_allclose([*p_values, 0.05], want, rtol=0, atol=1e-7)


@pytest.mark.parametrize("df", [1e4, 1e9, np.inf])
def test_far_in_the_tail_tukey_becomes_bonferroni(df):
    t = np.array([15, 22, 30])
    assert_allclose(tukey(t, 10, df)[0], 45 * plain(t, df), rtol=1e-7)


def test_with_one_degree_of_freedom_the_tail_is_set_by_the_mean_range():
    # P(S < s) → s √(2 / π), and three normals have a mean range of 3 / √π.
    t = np.array([1e6, 1e15, 1e200])
    assert_allclose(tukey(t, 3, 1)[0], 3 / np.pi / t, rtol=1e-8)


@pytest.mark.parametrize(("groups", "df"), [(5, 1), (50, 96), (2000, 4), (2000, 1e6)])
def test_long_families_get_the_p_values_of_short_ones(groups, df):
    t = np.linspace(0, 30, 40_000)
    p_values = tukey(t, groups, df)[0]
    assert_allclose(p_values[::200], tukey(t[::200], groups, df)[0], rtol=1e-7)
    assert p_values[0] == pytest.approx(1)
    assert p_values.max() <= 1


@pytest.mark.parametrize("level", [0.01, 0.5, 0.9, 0.999999])
def test_the_critical_value_is_where_the_p_value_meets_the_level(level):
    critical = tukey([1], 8, 5, level)[1]
    assert tukey([critical], 8, 5)[0] == pytest.approx(1 - level, rel=1e-6)


def test_tukey_needs_no_heavy_library():
    script = (
        "import sys, numpy; from clusterglm.inference.multiplicity import adjust;"
        "adjust('tukey', numpy.ones(3), 9, 0.95, groups=3);"
        "assert not {'scipy.stats', 'scipy.optimize', 'statsmodels'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("name", MVTNORM)
def test_dunnett_agrees_with_mvtnorm(name):
    case = {key: np.array(value) for key, value in MVTNORM[name].items()}
    p_values, _ = dunnett(case["t"], case["correlation"], float(case["df"]))
    allowed = 1e-7 if name in ("unequal_sizes", "small_reference") else 1e-4
    assert (np.abs(p_values - case["p_value"]) < allowed + 2 * case["error"]).all()


@pytest.mark.parametrize(
    "loadings", [[0.6, -0.8], [0, 0.5, 0.9], [0.1, 0.7, 0.9999], np.linspace(0.3, 0.95, 400)]
)
def test_dunnett_in_product_form_agrees_with_adaptive_quadrature(loadings):
    loadings = np.array(loadings)
    spread = np.sqrt(1 - loadings**2)

    def integrand(z, w):
        outside = special.ndtr((np.outer([z, -z], loadings) - w) / spread).sum(axis=0)
        return -np.expm1(special.log1p(-outside).sum()) * np.sqrt(2 / np.pi) * np.exp(-(z**2) / 2)

    t = [1, 2.5, 4, 12]
    want = [integrate.quad(integrand, 0, w + 9, (w,), points=[w], epsabs=0)[0] for w in t]
    assert_allclose(dunnett(t, product_form(loadings), np.inf)[0], want, rtol=2e-6)


def test_dunnett_without_correlation_is_sidak():
    t = np.array([0.3, 1, 2, 3, 8, 20])
    p_values, critical = dunnett(t, np.eye(6), np.inf)
    want, want_critical = adjust("sidak", t, np.inf, 0.95, groups=0)
    assert_allclose([*p_values, critical], [*want, want_critical], rtol=1e-6)


def test_copies_of_one_comparison_count_once():
    t = np.array([0.5, 2, 3, 9])
    assert_allclose(dunnett(t, np.ones((4, 4)), 7)[0], plain(t, 7), rtol=1e-5)
    two_pairs = np.kron(np.eye(2), [[1, -1], [-1, 1]])
    assert_allclose(dunnett(t, two_pairs, 7)[0], dunnett(t, np.eye(2), 7)[0], rtol=1e-3)


@pytest.mark.parametrize(("groups", "rtol"), [(4, 1e-3), (9, 2e-3), (30, 2e-2)])
@pytest.mark.parametrize("rounding", [0, 1e-8])
def test_dunnett_over_all_pairs_is_tukey(groups, rtol, rounding):
    first, second = np.triu_indices(groups, 1)
    rows = np.eye(groups)[first] - np.eye(groups)[second]
    correlation = rows @ rows.T / 2 - rounding * (1 - np.eye(len(rows)))
    t = [1, 2.5, 3.5, 4.5, 6, 12]
    p_values, critical = dunnett(t, correlation, 40)
    want, want_critical = tukey(t, groups, 40)
    assert_allclose([*p_values, critical], [*want, want_critical], rtol=rtol)


def test_dunnett_gives_the_same_answer_twice():
    correlation = np.array(MVTNORM["covariate"]["correlation"])
    assert dunnett([2], correlation, 9) == dunnett([2], correlation, 9)


def test_an_unknown_correlation_counts_as_zero():
    unknown = np.full((3, 3), np.nan)
    assert_allclose(dunnett([1, 2, 3], unknown, 9)[0], dunnett([1, 2, 3], np.eye(3), 9)[0])


def test_too_many_for_dunnett_is_refused_before_the_correlation_is_formed():
    with pytest.raises(ClusterGLMError, match="holm"):
        adjust("dunnett", np.ones(MOST_COMPARISONS + 1), 9, 0.95, groups=0, correlation=pytest.fail)


@pytest.mark.parametrize("df", [6, np.inf])
@pytest.mark.parametrize("method", ["holm", "bonferroni", "sidak", "fdr"])
def test_simple_adjustments_agree_with_statsmodels(method, df):
    t = np.array([2.5, -0.3, 4, 2.5, -3, 1.9, 0.01, 7])
    p_values, critical = adjust(method, t, df, 0.9, groups=0)
    _, want, sidak, bonferroni = multipletests(plain(t, df), 0.1, method.replace("fdr", "fdr_bh"))
    assert_allclose(p_values, want, rtol=1e-10)
    assert plain(critical, df) == pytest.approx(sidak if method == "sidak" else bonferroni)


@pytest.mark.parametrize("method", ADJUSTMENTS)
def test_nan_is_outside_the_family_and_infinity_inside(method):
    def run(*t):
        return adjust(method, np.array(t), 9, 0.95, groups=3, correlation=lambda: np.eye(3))

    p_values, critical = run(np.nan, 2, -np.inf, np.nan, 0)
    want, want_critical = run(2, 1e30, 0)
    assert_allclose(p_values, [np.nan, want[0], 0, np.nan, 1])
    assert critical == want_critical


@pytest.mark.parametrize("method", ADJUSTMENTS)
def test_families_of_one_or_none_are_not_adjusted(method):
    p_values, critical = adjust(method, np.array([2.0, np.nan]), 9, 0.95, groups=2)
    assert_allclose([*p_values, critical], [plain(2, 9), np.nan, stats.t.ppf(0.975, 9)])
    assert np.isnan(adjust(method, np.array([np.nan]), 9, 0.95, groups=0)[0]).all()


def test_without_degrees_of_freedom_there_is_no_inference():
    p_values, critical = tukey([1, 2, 3], 3, 0)
    assert np.isnan([*p_values, critical]).all()


def test_an_unknown_method_is_named():
    with pytest.raises(ClusterGLMError, match="Did you mean 'tukey'"):
        adjust("tuckey", np.ones(3), 9, 0.95, groups=3)


@pytest.mark.parametrize("df", [np.inf, 12])
@pytest.mark.parametrize(
    "weights",
    [
        np.eye(4)[1:] - np.eye(4)[0],
        np.diff(np.eye(5), axis=0),
        np.kron(np.eye(2), np.eye(3)[1:] - np.eye(3)[0]),
    ],
    ids=["one reference", "consecutive", "two families"],
)
def test_one_sided_dunnett_is_exact_whatever_the_correlation(weights, df):
    correlation, t = weights @ weights.T / 2, np.array([0.65, 2.4, -0.5, 1.5])[: len(weights)]
    options = {"groups": 0, "correlation": correlation.copy, "one_sided": True}
    p_values, critical = adjust("dunnett", t, df, 0.95, **options)
    joint = stats.multivariate_t(shape=correlation, df=min(df, 1e6), seed=0)
    tails = [1 - joint.cdf(np.full(len(t), x), maxpts=50_000) for x in (*t, critical)]
    assert_allclose([*p_values, 0.05], tails, atol=3e-4)


def test_one_sided_dunnett_of_opposite_contrasts_is_the_two_sided_test():
    options = {"groups": 0, "correlation": np.array([[1.0, -1], [-1, 1]]).copy, "one_sided": True}
    p_values, critical = adjust("dunnett", np.array([2.0, -2.0]), 10, 0.95, **options)
    assert_allclose(p_values, [2 * stats.t.sf(2, 10), 1], atol=3e-4)
    assert_allclose(critical, stats.t.isf(0.025, 10), atol=1e-3)
