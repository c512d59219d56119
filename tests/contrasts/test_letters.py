import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clusterglm as cg
from clusterglm.contrasts.letters import compact_letters


def apart(means, gap):
    return np.abs(np.subtract.outer(means, means)) > gap


def at_random(groups, share, seed):
    upper = np.triu(np.random.default_rng(seed).random((groups, groups)) < share, 1)
    return upper | upper.T


def share_a_letter(letters):
    sets = [set(re.findall(r"[a-zA-Z]\d*", text)) for text in letters]
    return np.array([[bool(one & other) for other in sets] for one in sets])


def test_letters_run_along_the_order():
    means = np.array([3, 1, 9, 2, 4])
    different = apart(means, 1.5)
    assert compact_letters(np.argsort(means), different) == ["bc", "a", "d", "ab", "c"]
    assert compact_letters(np.argsort(-means), different) == ["bc", "d", "a", "cd", "b"]


def test_a_group_left_out_of_the_order_has_no_letter():
    assert compact_letters(np.array([2, 0]), np.zeros((3, 3), bool)) == ["a", "", "a"]
    assert compact_letters(np.array([], int), np.zeros((1, 1), bool)) == [""]


def test_letters_go_on_past_the_alphabet():
    letters = compact_letters(np.arange(60), apart(np.arange(60), 0.5))
    assert letters[25:27] + letters[51:54] == ["z", "A", "Z", "a1", "b1"]


def test_equal_precision_gives_one_letter_to_each_longest_run():
    letters = compact_letters(np.arange(30), apart(np.arange(30), 9.5))
    assert len(set("".join(letters))) == 21


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 14), st.floats(0, 1), st.integers(0, 1000))
def test_groups_share_a_letter_exactly_when_they_do_not_differ(groups, share, seed):
    different = at_random(groups, share, seed)
    order = np.random.default_rng(seed).permutation(groups)
    letters = compact_letters(order, different)
    assert (share_a_letter(letters) == ~different).all()
    assert letters[order[0]].startswith("a")
    for letter in set("".join(letters)):
        assert (share_a_letter([text.replace(letter, "") for text in letters]) == different).any()


@pytest.mark.parametrize("share", [0.01, 0.5])
def test_two_hundred_groups_in_no_pattern(share):
    different = at_random(200, share, seed=0)
    assert (share_a_letter(compact_letters(np.arange(200), different)) == ~different).all()


def test_untested_pair_shares_no_letter():
    """Welch's test is undefined between the two groups that have no variance."""
    data = {
        "g": np.repeat(["none", "noisy", "all"], 3),
        "y": [0, 0, 0, -40, 50, 140, 100, 100, 100],
    }
    fit = cg.lm("y ~ g", data, vcov="welch")
    comparisons = cg.contrasts.mean_differences(fit)
    assert comparisons.to_frame()["p_value"].isna().tolist() == [False, True, False]
    display = comparisons.letters()
    assert display.to_frame()["letters"].tolist() == ["a", "ab", "b"]
    assert display.notes[-1].endswith("could not be tested: all and none.")
    ax = cg.contrasts.means(fit).plot(letters=True)
    assert any("could not be tested" in text.get_text() for text in ax.texts)
    plt.close(ax.figure)
