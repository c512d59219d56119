import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import clusterglm as cg
from clusterglm import contrasts

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def events(counts, declared=None):
    groups = pd.Categorical(np.repeat(list(counts), 30), declared or list(counts))
    y = [int(row < count) for count in counts.values() for row in range(30)]
    return cg.glm("y ~ g", {"g": groups, "y": y}, "binomial")


def drawn(ax):
    """The x of the dots, the left arrows and the right arrows."""
    ax.figure.canvas.draw()
    return [np.asarray(marks.get_offsets())[:, 0].tolist() for marks in ax.collections[1:]]


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_groups_are_drawn_with_their_intervals_and_labels_as_text():
    table = contrasts.probabilities(events({"A": 18, r"$\oops$": 6}))
    given = plt.subplots()[1]
    ax = table.plot(given)
    assert ax is given and not ax.lines
    assert drawn(ax) == [approx([0.6, 0.2]), [], []]
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    assert ends == approx(table.to_frame()[["conf_low", "conf_high"]].to_numpy())


def test_ratios_have_a_log_axis_and_arrows_for_infinity():
    ax = contrasts.odds_ratios(events({"A": 18, "B": 0, "C": 6}, list("ABCD"))).plot()
    dots, left, right = drawn(ax)
    assert ax.get_xscale() == "log" and ax.lines[0].get_xdata()[0] == 1
    assert dots == approx([6]) and len(left) == len(right) == 1
    assert ax.get_xlim()[0] < left[0] < right[0] < ax.get_xlim()[1]
    assert [text.get_text() for text in ax.texts].count("not estimable") == 3


def test_plain_probabilities_and_planned_contrasts():
    ax = contrasts.probability_differences({"A": 0.5, "B": 0.2}).plot()
    assert drawn(ax)[0] == approx([0.3]) and labels(ax) == ["A − B"]
    ax = contrasts.custom(events({"A": 18, "C": 6}), {"gap": {"A": 1, "C": -1}}).plot()
    assert drawn(ax)[0] == approx([np.log(6)]) and ax.lines[0].get_xdata()[0] == 0


def test_by_columns_and_many_rows():
    rows = {"g": np.arange(400) % 100, "s": np.repeat(["f", "m"], 200), "y": np.sin(range(400))}
    fit = cg.lm("y ~ C(g) + s", rows)
    ax = contrasts.means(fit, "g", by="s", at={"g": [7]}).plot()
    assert labels(ax) == ["s = f:  7", "s = m:  7"]
    table = contrasts.mean_differences(fit, "g", adjust="none")
    dots, estimates = drawn(table.plot())[0], table.to_frame()["estimate"]
    assert len(dots) == 2_000 and (dots[0], dots[-1]) == (estimates.max(), estimates.min())


def test_letters_stand_beside_their_groups():
    fit = cg.lm("y ~ g", {"g": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]})
    means = cg.contrasts.means(fit)
    assert [text.get_text() for text in means.plot(letters=True).texts[:3]] == ["a", "b", "ab"]
    lenient = cg.contrasts.mean_differences(fit, adjust="none", level=0.9)
    assert [text.get_text() for text in means.plot(letters=lenient).texts[:3]] == ["a", "b", "a"]
    other = cg.contrasts.mean_differences(cg.lm("y ~ g", {"g": list("uuvv"), "y": [1, 2, 4, 6]}))
    with pytest.raises(cg.ClusterGLMError, match="same groups"):
        means.plot(letters=other)


def test_simultaneous_intervals_say_so():
    fit = cg.lm("y ~ g", {"g": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]})
    for table, is_simultaneous in (
        (cg.contrasts.mean_differences(fit), True),
        (cg.contrasts.mean_differences(fit, adjust="none"), False),
        (cg.contrasts.mean_differences(fit, pairs=[("A", "B")]), False),
        (cg.contrasts.means(fit), False),
    ):
        assert ("simultaneous" in table.notes[0]) == is_simultaneous
        assert ("simultaneous" in table.plot().texts[-1].get_text()) == is_simultaneous


@pytest.mark.parametrize(
    ("options", "lines"),
    [
        ({"margin": 2}, [0.5, 2]),
        ({"margin": 2, "alternative": "greater"}, [0.5]),
        ({"alternative": "less"}, [1]),
    ],
)
def test_dashed_lines_are_at_the_values_tested_against(options, lines):
    ax = contrasts.odds_ratios(events({"A": 15, "B": 14}), **options).plot()
    assert [line.get_xdata()[0] for line in ax.lines] == approx(lines)
    assert ax.get_xlim()[0] < lines[0] <= lines[-1] < ax.get_xlim()[1]


def test_a_covariate_is_drawn_to_scale_with_the_legend_clear_of_it():
    rows = {"g": list("aaabbb"), "x": [1, 2, 4, 1, 3, 5], "y": [1, 3, 4, 2, 7, 9]}
    ax = contrasts.means(cg.lm("y ~ g * x", rows), ["x", "g"], at={"x": [10, 0, 1]}).plot()
    for line, slope in zip(ax.lines, [13 / 14, 7 / 4], strict=True):
        x, y = map(np.asarray, line.get_data())
        assert np.diff(x) == approx([1, 9])
        assert np.diff(y) / np.diff(x) == approx([slope, slope])
    ax.figure.canvas.draw()
    assert ax.get_legend().get_window_extent().x0 >= ax.get_window_extent().x1
