"""Slopes, sets, cells, small samples and random terms, from the command line."""

import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx
from scipy import stats

DATASETS = Path(__file__).parents[1] / "datasets"
BREAKS = "fit warpbreaks.csv 'breaks ~ wool * tension'"


def table(done, name):
    assert done.status == 0, done.err
    frame = pd.read_csv(io.StringIO(done.out))
    return frame[frame["table"] == name]


def cell_means(transform=lambda y: y):
    rows = pd.read_csv("warpbreaks.csv")
    return transform(rows["breaks"]).groupby([rows["wool"], rows["tension"]]).mean().unstack()


@pytest.mark.parametrize(("option", "factors"), [("", ["cyl"]), ("--factor cyl:am", ["am", "cyl"])])
def test_slopes_are_each_groups_own(run, option, factors):
    terms = " * ".join(f"C({name})" for name in factors)
    done = run(f"fit mtcars.csv 'mpg ~ {terms} * wt' --slope WT {option} --format csv")
    groups = pd.read_csv("mtcars.csv").groupby(factors)
    slopes = [np.polyfit(rows["wt"], rows["mpg"], 1)[0] for _, rows in groups]
    assert list(table(done, "slopes")["estimate"]) == approx(slopes)
    assert table(done, "slope_differences")["estimate"].iloc[0] == approx(slopes[0] - slopes[1])


def test_slopes_of_many_groups_are_compared_only_when_asked(run):
    line = "fit vignettes/data/growth.csv 'distance ~ age + (age | child)' --slope age"
    assert len(table(run(f"{line} --format csv"), "slopes")) == 1
    done = run(f"{line} --factor child --format csv")
    assert (len(table(done, "slopes")), len(table(done, "slope_differences"))) == (27, 0)
    assert "--all-pairs" in done.err


def test_a_set_of_a_log_response_is_back_transformed_too(run):
    line = "fit warpbreaks.csv 'log(breaks) ~ tension' --set consecutive --back-transform"
    found = table(run(f"{line} --format csv"), "planned_contrasts")["estimate"]
    assert list(found) == approx(np.exp(np.diff(cell_means(np.log).mean())))


def test_cells_of_a_square_root_interact_on_its_scale(run):
    line = "fit warpbreaks.csv 'sqrt(breaks) ~ wool * tension' --factor wool:tension"
    done, roots = run(f"{line} --back-transform --format csv"), cell_means(np.sqrt)
    assert list(table(done, "means")["estimate"]) == approx(roots.T.to_numpy().ravel() ** 2)
    first = table(done, "interaction_contrasts")["estimate"].iloc[0]
    assert first == approx(roots.diff().diff(axis=1).iloc[1, 1])


def test_joint_tests_by_level(run):
    rows = pd.read_csv("warpbreaks.csv")
    residual = smf.ols("breaks ~ wool * tension", rows).fit().scale
    out = run(f"{BREAKS} --joint-tests --by wool").out
    lines = [x.split() for x in out.splitlines() if x.split()[1:3] == ["tension", "2"]]
    assert [float(x[4]) for x in lines] == approx(
        list(9 * cell_means().var(axis=1) / residual), abs=0.006
    )


def test_an_offset_and_ratios_under_a_log_link(run):
    done = run(
        "fit mtcars.csv 'hp ~ C(am)' --family gamma --link log --offset 'log(WT)' --format csv"
    )
    cars = pd.read_csv("mtcars.csv")
    family = sm.families.Gamma(sm.families.links.Log())
    other = smf.glm("hp ~ am", cars, offset=np.log(cars["wt"]), family=family).fit()
    assert table(done, "mean_ratios")["estimate"].item() == approx(np.exp(-other.params["am"]))


@pytest.mark.parametrize("vcov", ["welch", "cr2:row"])
def test_small_sample_errors_for_two_groups_are_welchs(run, vcov):
    cars = pd.read_csv("mtcars.csv").assign(row=range(32))
    cars.to_csv("cars.csv", index=False)
    found = table(run(f"fit cars.csv 'mpg ~ C(am)' --vcov {vcov} --format csv"), "mean_differences")
    test = stats.ttest_ind(*(y for _, y in cars.groupby("am")["mpg"]), equal_var=False)
    assert found["statistic"].item() == approx(test.statistic)
    # CR2 takes its degrees of freedom from the sizes alone, as if the variances were equal.
    sizes = np.array([19, 13])
    equal = np.sum(1 / sizes) ** 2 / np.sum(1 / sizes**2 / (sizes - 1))
    assert found["df"].item() == approx(test.df if vcov == "welch" else equal)


@pytest.mark.parametrize(("option", "lost"), [("", 1), ("--method ml", 0)])
def test_reml_and_ml_of_a_balanced_design(run, option, lost):
    done = run(f"fit vignettes/data/growth.csv 'distance ~ (1 | child)' {option} --format csv")
    means = pd.read_csv("vignettes/data/growth.csv").groupby("child")["distance"].mean()
    assert table(done, "coefficients")["std_error"].item() == approx(means.sem(ddof=lost), 1e-5)


def test_nodes(run):
    shutil.copy(DATASETS / "bacteria.csv", ".")
    line = "fit bacteria.csv 'y ~ week + (1 | ID)' --family binomial --nodes"
    assert "Laplace" in run(f"{line} 1").out
    assert "9 nodes" in run(f"{line} 9").out


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"{BREAKS} --set poly --reference L", "--reference and --set each choose"),
        (f"{BREAKS} --factor wool:tensio", "Did you mean 'tension'"),
        (f"{BREAKS} --joint-tests --format csv", "no tests of terms"),
        (f"{BREAKS} --family poisson --method reml", "REML is for linear models"),
        ("fit mtcars.csv 'mpg ~ C(am) * wt' --slope wt --set poly", "--set is for means"),
        ("fit mtcars.csv 'log(mpg) ~ wt' --slope wt --back-transform", "is for means"),
        ("fit mtcars.csv 'mpg ~ C(am) + wt' --slope wt --reference 0", "No factor interacts"),
    ],
)
def test_an_option_is_never_ignored(run, line, words):
    done = run(line)
    assert done.status == 1
    assert words in done.err
