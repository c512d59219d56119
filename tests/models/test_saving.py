"""Saved fits come back whole, hold no rows, and run no code."""

import json
import random
from pathlib import Path

import pandas as pd
import pytest

import clusterglm as cg
from clusterglm import contrasts
from clusterglm.storage import read_model, write_model

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "fit_format_1.json"


@pytest.mark.parametrize(
    "formula, options",
    [
        ("y ~ C(g, Sum) * h + poly(x, 2) + I(z - mean(z))", {"family": "gaussian", "vcov": "HC3"}),
        ("count ~ g + cr(x, df=3) + cut(z, 3) + offset(log(w))", {"family": "quasipoisson"}),
        ("h ~ g * I(x + 1e9) + kmeans(y, z, k=2)", {"family": "binomial", "link": "probit"}),
        ("I(event * (g != 'a')) ~ g", {"family": "binomial", "weights": "w"}),
        ("event ~ g + w + C(w)", {"family": "binomial", "vcov": {"CR1": "count"}}),
    ],
)
def test_round_trip(mixed, tmp_path, formula, options):
    fit = cg.glm(formula, mixed, **options)
    fit.save(tmp_path / "fit.json")
    again = cg.load(tmp_path / "fit.json")
    assert str(again.summary()) == str(fit.summary())
    pd.testing.assert_frame_equal(again.augment(mixed), fit.augment(mixed))
    for function in (contrasts.means, contrasts.mean_differences):
        pd.testing.assert_frame_equal(
            function(again, "g").to_frame(), function(fit, "g").to_frame()
        )
    assert again.to_dict().keys() == fit.to_dict().keys()
    for needs_rows in (again.predict, again.anova, again.augment, lambda: cg.step(again)):
        with pytest.raises(cg.ClusterGLMError, match="training rows"):
            needs_rows()


def test_comparisons_that_cannot_be_profiled_still_count_in_the_family(mixed):
    fit = cg.glm("I(event * (g != 'd')) ~ g + x", mixed, "binomial")
    ours, loaded = (
        contrasts.odds_ratios(f, "g").to_frame() for f in (fit, cg.Fit.from_dict(fit.to_dict()))
    )
    pd.testing.assert_frame_equal(*(table[table["versus"] != "d"] for table in (ours, loaded)))


def test_tuples_as_levels(mixed, tmp_path):
    data = mixed.assign(cell=list(zip(mixed["g"], mixed["h"], strict=True)))
    fit = cg.lm("y ~ cell", data)
    fit.save(tmp_path / "fit.json")
    assert cg.load(tmp_path / "fit.json").predict(data).equals(fit.predict(data))


def test_the_file_does_not_grow_with_the_rows(mixed, tmp_path):
    cg.lm("y ~ g + scale(x)", pd.concat([mixed] * 50)).save(tmp_path / "fit.json")
    assert (tmp_path / "fit.json").stat().st_size < 4_000


@pytest.mark.parametrize(
    "code",
    [
        "z.to_csv('ran')",
        "np.save('ran', z)",
        "Q('z').to_csv('ran')",
        "open('ran', 'w')",
        "np.add.reduce(z)",
    ],
)
def test_edited_formulas_are_not_run(mixed, tmp_path, monkeypatch, code):
    monkeypatch.chdir(tmp_path)
    cg.lm("y ~ log(z)", mixed).save("fit.json")
    kind, content = read_model("fit.json")
    content["recipe"]["variables"][0][1]["expression"]["text"] = f"log({code})"
    write_model("fit.json", kind, content)
    with pytest.raises(cg.ClusterGLMError, match="will not be run"):
        cg.load("fit.json")
    assert [path.name for path in tmp_path.iterdir()] == ["fit.json"]


def test_code_cannot_hide_behind_a_learned_value(mixed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content = cg.lm("y ~ scale(z)", mixed).to_dict()
    edited = {"text": "scale(z.to_csv('ran'))", "learned": [[1, 0.0]]}
    content["recipe"]["variables"][0][1]["expression"] |= edited
    write_model("fit.json", "fit", content)
    with pytest.raises(cg.ClusterGLMError, match="will not be run"):
        cg.load("fit.json")


def places(node):
    for key in node if isinstance(node, dict) else range(min(len(node), 6)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def test_any_damage_is_refused_but_reformatting_is_not(tmp_path):
    rng, path = random.Random(0), tmp_path / "fit.json"
    path.write_text(json.dumps(json.loads(FORMAT_1.read_text()), indent=2, sort_keys=True))
    assert cg.load(path).coef.equals(cg.load(FORMAT_1).coef)
    for _ in range(200):
        content = json.loads(FORMAT_1.read_text())
        node, key = rng.choice(list(places(content)))
        node[key] = rng.choice([x for x in (None, "text", -1, 0.5, [], {}) if x != node[key]])
        path.write_text(json.dumps(content))
        with pytest.raises(cg.ClusterGLMError):
            cg.load(path)
