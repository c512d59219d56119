import io
import re
from pathlib import Path

import docx
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from pytest import approx
from statsmodels.stats.anova import anova_lm

import clusterglm as cg

EVENTS = "fit events.csv 'event ~ 0 + C(cluster)' --family binomial"


def rows(done):
    assert done.status == 0, done.err
    return pd.read_csv(io.StringIO(done.out))


def test_textbook_probabilities_differences_and_odds_ratios(run):
    done = run(f"{EVENTS} --format csv")
    estimates = rows(done).groupby("table")["estimate"].agg(list)
    assert estimates["coefficients"] == approx(np.log([18 / 12, 12 / 18, 6 / 24]))
    assert estimates["probabilities"] == approx([0.6, 0.4, 0.2])
    assert estimates["probability_differences"] == approx([0.2, 0.4, 0.2])
    assert estimates["odds_ratios"] == approx([2.25, 6, 8 / 3])
    assert done.err == ""


def test_event_and_reference(run):
    frame = rows(run(f"{EVENTS} --event 0 --reference c --format csv"))
    ratios = frame[frame["table"] == "odds_ratios"]
    assert list(ratios["versus"]) == ["C", "C"]
    assert list(ratios["estimate"]) == approx([1 / 6, 3 / 8])


@pytest.mark.parametrize(
    ("options", "tables"),
    [
        ("", {"means", "mean_differences"}),
        ("--family poisson", {"rates", "rate_ratios"}),
        ("--family Gamma --link log", {"means", "mean_differences", "mean_ratios"}),
    ],
)
def test_contrasts_suit_the_family_for_every_factor(run, options, tables):
    frame = rows(run(f"fit warpbreaks.csv 'breaks ~ wool + tension' {options} --format csv"))
    found = frame[frame["table"] != "coefficients"].groupby("term")["table"].agg(set)
    assert found.to_dict() == {"wool": tables, "tension": tables}


def test_by_gives_cell_means(run):
    frame = rows(run("fit warpbreaks.csv 'breaks ~ wool * tension' --by WOOL --format csv"))
    cells = pd.read_csv("warpbreaks.csv").groupby(["wool", "tension"])["breaks"].mean()
    means = frame[frame["table"] == "means"].set_index(["wool", "group"])["estimate"]
    assert means.to_dict() == approx(cells.to_dict())


def test_weights_and_clustered_errors_match_statsmodels(run):
    frame = rows(run("fit mtcars.csv 'MPG ~ wt' --weights HP --vcov cr1:CARB --format csv"))
    cars = pd.read_csv("mtcars.csv")
    peer = smf.wls("mpg ~ wt", cars, weights=cars.hp).fit("pinv", "cluster", {"groups": cars.carb})
    assert list(frame["std_error"]) == approx(list(peer.bse))


def test_many_levels_or_factors_are_compared_on_request(run):
    pd.DataFrame({"g": np.arange(48) % 12, "y": np.sin(np.arange(48))}).to_csv("many.csv")
    line = "fit many.csv 'y ~ C(g)'"
    assert "--reference LEVEL" in run(line).out
    for option, count in (("", 0), ("--reference 3", 11), ("--all-pairs", 66)):
        frame = rows(run(f"{line} {option} --format csv"))
        assert (frame["table"] == "mean_differences").sum() == count
    line = "fit birthwt.csv 'bwt ~ C(race) + C(smoke) + C(ht) + C(ui) + C(low)'"
    assert "--factor" in run(line).out
    assert set(rows(run(f"{line} --factor Race --format csv")).dropna(subset="group").term) == {
        "race"
    }


@pytest.mark.parametrize(
    ("name", "sign"),
    [("text", "1.5/0.25 = 6"), ("markdown", "| "), ("html", "<table"), ("latex", r"\toprule")],
)
def test_formats_with_the_working(run, name, sign):
    done = run(f"{EVENTS} --explain --format {name}")
    assert sign in done.out and "Worked solution" in done.out


def test_pictures_and_the_saved_model(run):
    assert run(f"{EVENTS} --plot a.png --diagnostics b.pdf --save m.json").status == 0
    assert run("fit mtcars.csv 'mpg ~ wt' --plot c.svg").status == 0
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    assert Path("b.pdf").read_bytes().startswith(b"%PDF")
    assert "Leverage" in Path("c.svg").read_text()
    assert list(cg.load("m.json").predict({"cluster": ["C"]})) == approx([0.2])


def test_a_finding_is_warned_once_and_names_the_option(run):
    done = run("fit warpbreaks.csv 'breaks ~ wool' --family poisson")
    (line,) = done.err.splitlines()
    assert done.status == 0 and line.startswith("clusterglm: warning:")
    assert "--family quasipoisson" in line and "family=" not in done.out


def test_a_linear_model_of_events_suggests_the_family(run):
    assert "--family binomial" in run("fit events.csv 'event ~ cluster'").err
    assert run("fit events.csv 'event ~ cluster' --family gaussian").err == ""


def test_csv_output_loses_no_finding(run):
    Path("gaps.csv").write_text("g,y\na,0\na,0\na,0\nb,1\nb,0\nb,1\nb,\n")
    lines = run("fit gaps.csv 'y ~ g' --family binomial --format csv").err.splitlines()
    assert len(lines) == 2 and "Separation" in lines[0] and "missing" in lines[1]


def test_terms_are_tested_after_the_summary(run):
    out = run("fit warpbreaks.csv 'breaks ~ wool * tension'").out
    peer = smf.ols("breaks ~ wool * tension", pd.read_csv("warpbreaks.csv")).fit()
    (row,) = [line for line in out.splitlines() if line.startswith("wool:tension ")]
    assert float(row.split()[-2]) == approx(anova_lm(peer, typ=2).F["wool:tension"], abs=1e-3)


def test_factors_that_interact_are_compared_within_levels_unless_averaged(run):
    line, data = (
        "fit warpbreaks.csv 'breaks ~ wool * tension' --format csv",
        pd.read_csv("warpbreaks.csv"),
    )
    done = run(line)
    means = rows(done).query("table == 'means' and term == 'tension'").set_index(["wool", "group"])
    assert means["estimate"].to_dict() == approx(
        data.groupby(["wool", "tension"]).breaks.mean().to_dict()
    )
    assert "--average grid" in done.err
    means = rows(run(f"{line} --average grid")).query("table == 'means' and term == 'tension'")
    assert list(means["estimate"]) == approx(list(data.groupby("tension").breaks.mean()))


def test_the_report_is_one_document(run):
    Path("odd.csv").write_text(Path("events.csv").read_text().replace("A,", "<i>A,"))
    assert run("fit odd.csv 'event ~ cluster' --family binomial --report r.html").status == 0
    page = Path("r.html").read_text("utf-8")
    assert (
        "<i>" not in page
        and page.count("<img") == 4
        and "0.44 (0.16–1.25)" in re.sub("<.*?>", "", page)
    )
    assert run("fit mtcars.csv 'mpg ~ wt' --report r.docx").status == 0
    document = docx.Document("r.docx")
    headings = [p.text for p in document.paragraphs if p.style.name == "Heading 2"]
    assert headings == ["Summary", "Checks", "Tests of terms", "Effects", "How well it fits"]
    assert (len(document.tables), len(document.inline_shapes)) == (3, 2)


def test_a_report_says_what_it_leaves_out_and_harms_no_input(run):
    Path("exact.csv").write_text("g,y\na,3\nb,5\n")
    assert run("fit exact.csv 'y ~ g' --family poisson --report r.html").status == 0
    assert "The residual plots: left out" in Path("r.html").read_text("utf-8")
    assert "would overwrite" in run(f"{EVENTS} --report events.csv").err
    assert ".html or .docx" in run(f"{EVENTS} --report r.pdf").err
