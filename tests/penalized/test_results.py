"""Saving, pickling and drawing. The format-1 files came from `fits`, and must never change."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx

from clusterglm.errors import ClusterGLMError
from clusterglm.groups import kmeans
from clusterglm.penalized import Lasso, PretrainedLasso, lasso, pretrained_lasso
from clusterglm.storage import read_model

FIXTURES = Path(__file__).parents[1] / "fixtures"
KINDS = {"lasso": Lasso, "pretrained_lasso": PretrainedLasso}
NEW = {"a": [-1.0, 2.0], "b": [0.5, -1.0], "c": [1.0, -1.0], "site": ["west", "east"]}


def fits(data):
    formula, groups = "event ~ a + site + scale(b)", kmeans("~ c", data, k=2)
    return {
        "lasso": lasso(formula, data, "binomial", lambdas=[0.2, 0.05, 0.01], folds="fold"),
        "pretrained_lasso": pretrained_lasso(formula, data, groups, "binomial", alphas=[0.2, 0.6]),
    }


def load(path):
    kind, content = read_model(path)
    return KINDS[kind].from_dict(content)


@pytest.mark.parametrize("kind", KINDS)
def test_saving_and_pickling_change_nothing(data, tmp_path, kind):
    fit = fits(data)[kind]
    fit.save(tmp_path / "model.json")
    for copy in (load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        assert copy.predict(data).equals(fit.predict(data))
        assert (str(copy), str(copy.assess(data))) == (str(fit), str(fit.assess(data)))
    with pytest.raises(ClusterGLMError, match="no training rows"):
        load(tmp_path / "model.json").predict()


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("lasso", [0.23764355, 0.85283703]), ("pretrained_lasso", [0.19189969, 0.93579342])],
)
def test_format_1_still_opens(kind, expected):
    assert load(FIXTURES / f"{kind}_format_1.json").predict(NEW).tolist() == approx(expected)


def test_the_curve_shows_the_table_and_both_choices(data):
    fit = lasso("y ~ a + b + c", data)
    lines = fit.plot(ax=Figure().subplots()).get_lines()
    assert list(lines[0].get_ydata()) == fit.cv.to_frame()["estimate"].tolist()
    assert [line.get_xdata()[0] for line in lines[-2:]] == [fit.lambda_min, fit.lambda_1se]


@pytest.mark.parametrize("lambdas", [None, [1, 0.1, 0], [0], [99]])
def test_paths_draw_with_any_lambdas_and_names(data, lambdas):
    fit = lasso("y ~ `$\\\\a$` + b", data.rename(columns={"a": "$\\a$"}), lambdas=lambdas)
    ax = fit.plot("path", ax=Figure().subplots())
    ax.figure.draw_without_rendering()
    drawn = [line.get_ydata()[-1] for line in ax.get_lines()[:-2]]
    assert sorted(drawn) == sorted(value for value in fit.path.iloc[-1, 1:] if value)


def test_performance_is_drawn_against_alpha(data):
    fit = pretrained_lasso("y ~ a + b", data, "site")
    curve, _, individual, chosen = fit.plot(ax=Figure().subplots()).get_lines()
    assert list(curve.get_xdata()) == approx(np.linspace(0, 1, 11))
    assert individual.get_ydata()[0] == approx(curve.get_ydata()[-1])
    assert chosen.get_xdata()[0] == fit.alpha
