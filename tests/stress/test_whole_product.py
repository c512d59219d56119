"""Seeded cases in which the features meet: models, families, weights, errors, sources, results.

Each case fits one model twice, to data that differ in a way that must not matter, and makes the
same calls on both fits. CLUSTERGLM_CASES sets how many.
"""

import os
import pickle
import re
import warnings
from collections import Counter
from functools import cache
from types import SimpleNamespace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import clusterglm as cg
from clusterglm import contrasts

# A refit that crept, a table's findings that were not its people's, and a df of 0.2.
FOUND = [371, 406, 1954, 1204]
SEEDS = sorted({*range(int(os.environ.get("CLUSTERGLM_CASES", 48))), *FOUND})
CALLS_A_CASE = 6

TERMS = {
    "fixed": [
        *["a", "0 + a", "a + b", "a * b", "a + x", "a * x", "a + b + x", "a / b", "0 + a:b"],
        *["a * b + x", "b + a / x", "C(a, Sum) + b", "a + b + poly(x, 2)"],
    ],
    "mixed": ["a + (1 | g)", "a + b + x + (1 | g)", "a + x + (x | g)", "a * b + (1 | g) + (1 | h)"],
    "learned": [
        "a + kmeans(u, v, k=3)",
        "a + x + hclust(u, v, k=3)",
        "a + (1 | kmeans(u, v, k=6))",
    ],
}
MIXED_FAMILIES = ["lm", "binomial", "poisson", "negative_binomial"]
FAMILIES = [*MIXED_FAMILIES * 2, "quasibinomial", "quasipoisson", "gamma", "tweedie", "gaussian"]
COUNTS = ["poisson", "quasipoisson", "negative_binomial", "tweedie"]
LABELS = {"a0": "1 < 2 & co", "a1": "50% _of_ {b}", "a2": "Zoë's, too", "a3": "ü|$"}


def random_case(seed):
    """Small uneven data, with gaps, empty cells and groups without events, and how to fit it."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    change = list(CHANGES)[seed % len(CHANGES)]
    kind = pick("fixed", "fixed", "fixed", "mixed", *["learned"] * (change != "dask"))
    terms = pick(*TERMS[kind])
    mixed, people = "|" in terms, change in ("expanded", "split")
    family = pick(*MIXED_FAMILIES if mixed else FAMILIES)
    if people:
        family = pick("poisson", *["binomial"] * 2 * (change == "expanded"))
    if change in ("expanded", "dask"):  # poly() learns from rows, and table() needs its quantiles
        terms = terms.replace("poly(x, 2)", "x + I(x^2)")
    if change == "split":  # a row in two halves is two rows to whatever learns from the inputs
        terms = pick(*TERMS["mixed"][:2] if mixed else TERMS["fixed"][:-1])

    n, k = pick(60, 120) if kind != "fixed" else pick(10, 24, 60, 120), pick(2, 3, 4)
    a = np.append(np.arange(k), rng.choice(k, n - k, p=rng.dirichlet([pick(0.7, 3)] * k)))
    b, g, h, blob = (rng.permutation(n) % size for size in (2, 8, 5, 6))
    x, t = rng.normal(size=n), rng.uniform(0.5, 2, n)
    w = rng.integers(1, 4, n)
    eta = rng.normal(size=k)[a] / 2 + b / 3 + x / 3 + rng.normal(size=8)[g] * pick(0, 0.6)
    options, response = {}, "y"
    weighting = "whole" if change == "expanded" else pick(None, None, "whole", "zeros", "real")
    if "binomial" in family and family not in COUNTS:
        options["link"] = pick("logit", "logit", "probit", "cloglog")
        table = pick(False, True)
        y = rng.binomial(w if table else 1, 1 / (1 + np.exp(-eta)))
        if table:
            response, weighting = "cbind(y, w - y)", None
    elif family in COUNTS:
        y = rng.poisson(t * np.exp(eta + pick(-1, 1)) * rng.gamma(4, 1 / 4, n))
        if change == "split" or pick(False, True):
            options["offset"] = "log(t)"
    elif family == "lm":
        y = eta + rng.normal(size=n)
        options |= pick({}, {}, {"offset": "t"})
    else:
        y, options["link"] = rng.gamma(8, np.exp(eta) / 8), "log"
    if y.dtype.kind == "i" and not mixed:
        y = y * pick(1, 1, 1, 1, a != 0, a != k - 1, (a != 1) | (b != 0), b != 0, x == x.max())
        if "binomial" in family and family not in COUNTS:
            full = w if table else 1
            y = pick(*[y] * 6, np.where(a == 1, full, y), (x > 0) * full)
    if family == "tweedie":
        options["power"] = 1.5
    if weighting and change != "split":
        options["weights"] = "w"
        if weighting == "zeros":
            w = w * (rng.random(n) > 0.1)
        elif weighting == "real" and family not in ("binomial", "quasibinomial"):
            w = w * rng.uniform(0.5, 1.5, n)
    if not (mixed or people):
        robust = ["HC0", "HC3", {"CR1": "g"}, {"CR1": "a"}]
        options["vcov"] = pick(*[None] * 6, *robust, *["welch", {"CR2": "g"}] * (family == "lm"))
    if not mixed and family in ("binomial", "poisson") and not options.get("vcov"):
        options["method"] = pick("ml", "ml", "ml", "firth")

    data = pd.DataFrame({"y": y, "x": x + pick(0, 5), "t": t, "w": w})
    # Three distant pairs of blobs, so that the best clusters are beyond doubt.
    data["u"] = blob // 2 * 30 + blob % 2 * 5 + rng.normal(size=n) / 5
    data["v"] = (blob // 2 == 1) * 40 + blob % 2 * 5 + rng.normal(size=n) / 5
    for name, codes in {"a": a, "b": b, "g": g, "h": h}.items():
        data[name] = [f"{name}{code}" for code in codes]
    data = data[pick(*[slice(None)] * 5, (a != 1) | (b != 1))].reset_index(drop=True)
    complete = data.copy()
    if pick(False, False, True):
        data.loc[rng.choice(len(data), 2), pick("x", "b", "x", "u", "t")] = None
    return SimpleNamespace(
        formula=f"{response} ~ {terms}",
        family=family,
        options=options,
        data=data,
        new=complete.tail(20),
        change=change,
        rng=rng,
    )


def fit_of(case, data, formula=None, **options):
    formula, options = formula or case.formula, case.options | options
    if case.family == "lm":
        return cg.lm(formula, data, **options)
    return cg.glm(formula, data, case.family, **options)


# Each change gives a second fit, and the new rows as that fit needs them.


def from_source(convert):
    return lambda case, fit: (fit_of(case, convert(case.data)), case.new)


def edited(edit):
    return lambda case, fit: (fit_of(case, edit(case.data)), edit(case.new))


def loaded(case, fit):
    fit.save(path := case.folder / "fit.json")
    return cg.load(path), case.new


def from_a_file(case, fit):
    case.data.to_csv(path := case.folder / "data.csv", index=False)
    return fit_of(case, cg.read(path)), case.new


def expanded(case, fit):
    """One row for each person whom a weight or a number of trials counts."""

    def people(table):
        rows = table.loc[table.index.repeat(table["w"])]
        if "cbind" in case.formula:
            rows = rows.assign(y=(rows.groupby(level=0).cumcount() < rows["y"]) * 1)
        return rows.reset_index(drop=True)

    case.scored = people(case.new)
    formula = "y ~" + case.formula.partition("~")[2]
    return fit_of(case, people(case.data), formula, weights=None), case.new


def split(case, fit):
    """Each row's exposure in two parts, with its events dealt between them."""
    data, share = case.data, case.rng.uniform(0.2, 0.8, len(case.data))
    first = data.assign(t=data["t"] * share, y=case.rng.binomial(data["y"], share))
    second = data.assign(t=data["t"] - first["t"], y=data["y"] - first["y"])
    return fit_of(case, pd.concat([first, second], ignore_index=True)), case.new


def backwards(data):
    return data.assign(a=pd.Categorical(data["a"], sorted(set(data["a"]), reverse=True)))


CHANGES = {
    "polars": from_source(pl.from_pandas),
    "arrow": from_source(pa.Table.from_pandas),
    "dask": from_source(lambda data: dd.from_pandas(data, npartitions=2)),
    "file": from_a_file,
    "shuffled": from_source(lambda data: data.sample(frac=1, random_state=0)),
    "relabelled": edited(lambda data: data.assign(a=data["a"].map(LABELS))),
    "reordered": edited(backwards),
    "units": edited(lambda data: data.assign(x=data["x"] * 1e4, u=data["u"] / 1e3)),
    "loaded": loaded,
    "pickled": lambda case, fit: (pickle.loads(pickle.dumps(fit)), case.new),
    "expanded": expanded,
    "split": split,
}

# A call is named by its own text. What it needs of the model is a pattern in `described`.
EVENTS, RATES = r"^(quasi)?binomial", "poisson|negative|tweedie|gamma"
CALLS = {
    "fit.tidy()": "",
    "fit.tidy(interval='profile', level=0.9)": r"^[^|]*$",
    "fit.glance()": "",
    "fit.summary()": "",
    "[finding.kind for finding in fit.checks]": "",
    "fit.anova()": "",
    "fit.anova(type=2)": "",
    "fit.anova(type=3)": "",
    "fit.drop1()": "",
    "fit.augment()": "",
    "fit.augment(new)": "",
    "fit.predict(new)": "",
    "fit.assess(new)": "",
    "fit.table()": "",
    "fit.table(crude=True)": "",
    "fit.explain()": "",
    "cg.step(fit).glance()": "",
    "cg.model_table([fit, fit])": "",
    "fit.predict(new, scale='link')": "",
    "fit.anova(type=2).explain()": "",
    "fit.variance_components()": r"\|",
    "fit.random_effects('g')": r"\| g",
    "c.means(fit, 'g')": r"\| g",
    "c.means(fit, 'cluster')": r"\+ (kmeans|hclust)",
    "c.means(fit, 'a')": "",
    "c.means(fit, 'a', average='proportional')": "",
    "c.means(fit, 'a', average='observed')": "",
    "c.means(fit, ['a', 'b'])": r"\bb\b",
    "c.means(fit, 'a').explain()": "",
    "c.mean_differences(fit, 'a', adjust='none')": "",
    "c.mean_differences(fit, 'a')": "",
    "c.mean_differences(fit, 'a', average='observed')": "",
    "c.mean_differences(fit, 'a', by='b')": r"\bb\b",
    "c.mean_differences(fit, 'a', alternative='less')": "",
    "c.mean_differences(fit, 'a').letters()": "",
    "c.mean_differences(fit, 'a').explain()": "",
    "c.custom(fit, 'consecutive', 'a')": "",
    "c.interactions(fit, ['a', 'b'])": r"a \* b",
    "c.joint_tests(fit)": "",
    "c.joint_tests(fit, by='b')": r"a \* b",
    "c.mean_differences(fit, 'x', at={'x': [1, 0]})": r"\bx\b",
    "c.slopes(fit, 'x', 'a')": r"\bx\b",
    "c.slopes(fit, 'x', average='observed')": r"\bx\b",
    "c.slope_differences(fit, 'x', 'a')": r"a \* x",
    "c.probabilities(fit, 'a')": EVENTS,
    "c.probability_differences(fit, 'a')": EVENTS,
    "c.odds_ratios(fit, 'a')": EVENTS + ".*logit",
    "c.risk_ratios(fit, 'a')": EVENTS,
    "c.risk_ratios(fit, 'a').explain()": EVENTS,
    "c.rates(fit, 'a')": RATES,
    "c.rates(fit, 'a', average='observed')": RATES,
    "c.rate_ratios(fit, 'a')": RATES,
    "c.rate_ratios(fit, 'a').explain()": RATES,
}

# What a change rightly alters: in calls that match a pattern, these columns, or else everything.
DEVIANCES = ["deviance", "null_deviance", "log_likelihood", "aic", "bic"]
ROW_COUNTS = ["n", "nobs", "df_residual", *DEVIANCES]
IN_UNITS = ["estimate", "std_error", "conf_low", "conf_high", "sd"]
ALTERED = {
    "shuffled": {r"augment\(\)": None},
    "reordered": {r"tidy|table|custom|less|letters|differences|ratios|interactions": None},
    "units": {
        "at=|model_table": None,
        r"tidy|table|slope|random_eff|variance": IN_UNITS,
        "crude": ["crude", "crude_low", "crude_high"],
        "augment": ["x", "u"],
        "glance": ["log_likelihood", "aic", "bic"],  # REML's depends on the columns' scale
    },
    "expanded": {
        r"augment\(\)|model_table": None,
        "glance": ROW_COUNTS,
        "drop1": ["aic"],
        "table": ["exposure"],
    },
    "split": {
        r"augment\(\)|checks|model_table|(means|differences|slopes).*observed": None,
        "glance": ROW_COUNTS,
        "drop1": ["aic"],
        "table|means|rates": ["n"],
        "means": ["raw"],
    },
}
# The refusals that the manual gives for one of two equal fits.
NEEDS_ROWS = {"loaded": "saved|loaded", "dask": "Dask"}
REASONS = "NaN|separated|near 0 or 1|saved fit"  # some footnote must explain a NaN


def described(case):
    return f"{case.family} {case.options.get('link', '')} {case.formula}"


def attempt(function, *arguments):
    """The answer or the refusal. Any other exception, or another library's warning, is a fault."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", cg.ClusterGLMWarning)
        try:
            return function(*arguments)
        except cg.ClusterGLMError as error:
            assert len(error.message.split()) > 5, error
            return error


def refused(answer):
    return isinstance(answer, cg.ClusterGLMError)


def answer_to(call, fit, new):
    """The call's result as a frame, if it has numbers, after writing it in every format."""
    result = eval(call, {"fit": fit, "new": new, "c": contrasts, "cg": cg})
    for export in ("to_text", "to_markdown", "to_html", "to_latex", "to_csv"):
        if hasattr(result, export) and not isinstance(result, pd.DataFrame | pd.Series):
            text = getattr(result, export)()
            assert not re.search(r"\bnan\b|np\.float", text), text
    if isinstance(result, list):
        return pd.DataFrame(1, [0], sorted(set(result)))
    if isinstance(result, pd.Series):
        return result.to_frame().T.infer_objects()
    if isinstance(result, cg.Table):
        frame = result.to_frame()
        # The last column may be `raw`, which a cell whose n is 0 plainly lacks.
        if re.search(r"\bNaN\b" + "(?!$)" * ("raw" in frame), result.to_text(), re.MULTILINE):
            assert re.search(REASONS, " ".join(result.notes)), f"NaN without a reason\n{result}"
        frame.attrs["lacks_rows"] = "saved fit" in " ".join(result.notes)
        return frame
    return result if isinstance(result, pd.DataFrame) else pd.DataFrame()


def check_inference(call, case, table):
    """An interval holds its estimate and agrees with its p-value; what is unknown has neither."""
    if "p_value" in table:
        assert table["p_value"].dropna().between(0, 1).all()
    if not {"estimate", "conf_low"} <= set(table):
        return
    estimate, low, high = table["estimate"], table["conf_low"], table["conf_high"]
    slack = 1e-9 * estimate.abs().clip(upper=1e300)
    assert not ((low > estimate + slack) | (high < estimate - slack)).any(), "outside its interval"
    is_one_cluster = case.options.get("vcov") == {"CR1": "a"} and re.search("[~+] a$", case.formula)
    if is_one_cluster and "std_error" in table:
        assert not np.isfinite(table["std_error"]).any(), "an error from a single cluster"
    if "std_error" in table:
        errors = table["std_error"]
        assert not np.isfinite(errors[~np.isfinite(estimate)]).any(), "an error without an estimate"
        assert not (errors < 0).any()
    # Holm's p-values go with Bonferroni's intervals, a profile or a term's test with none.
    if "p_value" in table and not re.search("profile|table|interactions", call):
        null, p = int("ratios" in call), table["p_value"]
        clear = p.notna() & low.notna() & high.notna() & ((p - 0.05).abs() > 1e-3)
        assert (((low > null) | (high < null)) == (p < 0.05))[clear].all(), "p against interval"


def check_same(call, case, first, second):
    dropped = []
    if second.attrs.get("lacks_rows") and len(first) == len(second):  # NaN, with a footnote
        first = first.mask(second.isna().reindex_like(first).fillna(False).astype(bool))
    for pattern, columns in ALTERED.get(case.change, {}).items():
        if re.search(pattern, call):
            if columns is None:
                return False
            dropped += columns
    if case.change == "expanded" and "cbind" in case.formula and "checks" in call:
        dropped += ["overdispersion", "poor_fit"]  # rows of one trial have no spread to judge
    if case.change == "loaded" and "poly" in case.formula and "table" in call:
        return False  # the curve is shown at quantiles of the rows
    if case.change == "reordered":
        # As in lmerTest, Satterthwaite's df for a whole term depend a little on its coding.
        if "|" in case.formula and "df_denominator" in first:
            dropped += ["df_denominator", "p_value"]
        keys = [name for name in ("group", "a", "b", "level") if name in first and "c." in call]
        first, second = (
            t.astype(dict.fromkeys(keys, str)).sort_values(keys) for t in (first, second)
        )
    first, second = (
        table.drop(columns=dropped, errors="ignore").select_dtypes("number").astype(float)
        for table in (first, second)
    )
    close = {"rtol": 2e-3, "atol": 2e-4} if "|" in case.formula else {"rtol": 1e-5, "atol": 1e-7}
    if "observed" in call:  # a separated group's is taken where the search stops, within 1e-4
        close["rtol"] = max(close["rtol"], 3e-4)
    pd.testing.assert_frame_equal(*(t.reset_index(drop=True) for t in (first, second)), **close)
    return not first.empty


def check_call(call, case, fit, twin, new):
    """Hold one call on both fits to the rules, and say what came of it."""
    new = getattr(case, "scored", new) if "assess" in call else new
    first, second = attempt(answer_to, call, fit, case.new), attempt(answer_to, call, twin, new)
    if refused(first) or refused(second):
        excused = refused(second) and re.search(NEEDS_ROWS.get(case.change, "$^"), second.message)
        assert refused(first) == refused(second) or excused, f"{first}\n{second}"
        return "refused"
    check_inference(call, case, first)
    check_inference(call, case, second)
    return "compared" if check_same(call, case, first, second) else "answered"


def calls_of(case):
    suited = [call for call, needs in CALLS.items() if re.search(needs, described(case))]
    return case.rng.choice(suited, CALLS_A_CASE, replace=False).tolist()


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")

    @cache
    def run(seed):
        case = random_case(seed)
        case.folder = folder
        print(case.change, described(case), case.options)
        if refused(fit := attempt(fit_of, case, case.data)):
            return Counter(refused=CALLS_A_CASE)
        other = attempt(CHANGES[case.change], case, fit)
        assert not refused(other), other
        return Counter(check_call(call, case, fit, *other) for call in calls_of(case))

    return run


@pytest.mark.parametrize("seed", SEEDS)
def test_what_must_not_matter_changes_no_answer(outcomes, seed):
    assert outcomes(seed).total() == CALLS_A_CASE


def test_most_calls_answer_and_are_compared(outcomes):
    tally = sum(map(outcomes, SEEDS), Counter())
    print(tally)
    assert tally["refused"] < 0.1 * tally.total()
    assert tally["compared"] > 0.6 * tally.total()
