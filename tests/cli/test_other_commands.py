import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import clusterglm as cg


def rows(done):
    assert done.status == 0, done.err
    return pd.read_csv(io.StringIO(done.out))


@pytest.mark.parametrize("method", ["kmeans", "kmedians", "hclust", "mixture", "spectral"])
def test_saved_groups_give_their_rows_the_same_labels(run, method):
    line = f"groups mtcars.csv '~ MPG + wt' --k 2 --method {method}"
    line += " --weights WT=2" * (method != "mixture")
    profile = rows(run(f"{line} --labels l.csv --save g.json --format csv"))
    labelled = pd.read_csv("l.csv")
    means = labelled.groupby("cluster")["mpg"].mean()
    assert list(profile.query("variable == 'mpg'")["mean"]) == approx(list(means))
    pd.testing.assert_frame_equal(rows(run("predict g.json mtcars.csv")), labelled)
    pd.testing.assert_frame_equal(rows(run(f"{line} --labels -")), labelled)


def test_a_tree_prints_its_rules_and_no_k_prints_the_choices(run):
    done = run("groups mtcars.csv 'mpg ~ wt' --method tree --min-leaf 5 --plot t.png")
    assert "wt < " in done.out and Path("t.png").exists()
    assert list(rows(run("groups mtcars.csv 'mpg + wt' --format csv"))["k"]) == [*range(1, 11)]


def test_predict_keeps_every_row_and_its_own_columns(run):
    run("fit events.csv 'event ~ cluster' --family binomial --save m.json")
    Path("new.csv").write_text(",CLUSTER,fitted\nann,C,x\nbo,,y\ncy,A,z\n")
    frame = rows(run("predict m.json new.csv"))
    assert list(frame) == ["row", "CLUSTER", "fitted_data", "fitted"]
    assert list(frame["fitted"]) == approx([0.2, np.nan, 0.6], nan_ok=True)
    assert rows(run("predict m.json new.csv --scale link"))["fitted"][0] == approx(np.log(0.25))
    assert run("predict m.json new.csv --interval confidence -o out.csv").out == ""
    margin = 1.959964 * np.sqrt(1 / 6 + 1 / 24)
    assert pd.read_csv("out.csv")["conf_low"][0] == approx(1 / (1 + 4 * np.exp(margin)))
    assert "--missing is not for" in run("predict m.json new.csv --missing partial").err


def test_predict_with_lassos(run):
    cars = pd.read_csv("mtcars.csv")
    cars.rename(columns=str.upper).to_csv("upper.csv", index=False)
    for model in (
        cg.lasso("mpg ~ wt + hp", cars, folds=3),
        cg.pretrained_lasso("mpg ~ wt + hp", cars, "am", folds=3, alphas=[0.5]),
    ):
        model.save("m.json")
        fitted = rows(run("predict m.json upper.csv"))["fitted"]
        assert list(fitted) == approx(list(model.predict(cars)))


@pytest.mark.parametrize("topic", ["means", "odds", "ids", "separation"])
def test_practice_shows_the_solution_only_on_request(run, topic):
    problem = cg.practice(topic, seed=3)
    assert run(f"practice {topic} --seed 3").out.strip() == problem.to_text().strip()
    assert (
        problem.solution().to_latex()
        in run(f"practice {topic} --seed 3 --solution --format latex").out
    )


def test_codes_and_whole_numbers_come_back_as_written(run):
    Path("old.csv").write_text(
        "zip,kids,y\n02134,1,1\n02134,3+,4\n90210,1,3\n90210,3+,6\n90210,1,3\n"
    )
    done = run("fit old.csv 'y ~ C(zip) + C(kids)' --save m.json --factor kids --at zip=02134")
    assert done.status == 0, done.err
    # Alone, both factors read as numbers.
    Path("new.csv").write_text("id,visits,zip,kids\n007,12,90210,1\n008,,90210,\n")
    done = run("predict m.json new.csv")
    assert done.out.splitlines()[1].startswith("007,12,90210,1,")
    assert list(rows(done)["fitted"]) == approx([3, np.nan], nan_ok=True)


def test_a_row_of_na_gets_its_own_line(run):
    run("fit mtcars.csv 'mpg ~ wt' --save m.json")
    Path("new.csv").write_text("wt\n2\nNA\n3\n")
    assert list(rows(run("predict m.json new.csv"))["fitted"].isna()) == [False, True, False]


def test_segments_from_a_file_to_a_typing_tool(run):
    line = "groups mtcars.csv '~ mpg + wt + C(cyl)' --k 2 --row-weights carb --missing partial"
    line += " --names Heavy,Light --stability --importance --typing-tool 1 --wave mtcars.csv"
    done = run(f"{line} --save tool.json --labels l.csv --plot p.png --plot-kind profile")
    for words in ("jaccard", "separation", "Accuracy on held-out", "(start)", "first"):
        assert words in done.out
    typed = rows(run("predict tool.json mtcars.csv"))["cluster"]
    assert (typed == pd.read_csv("l.csv")["cluster"]).mean() > 0.9 and "Heavy" in set(typed)
    assert "bic" in rows(run("groups mtcars.csv '~ wt' --method mixture --format csv"))
