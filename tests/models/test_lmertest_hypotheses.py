"""anova(method="lmerTest"). lmerTest's own numbers are in fixtures/defaults.json."""

import dask.dataframe as dd
import pandas as pd
import pytest

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("ignore::clusterglm.ClusterGLMWarning")


@pytest.mark.parametrize("kind", [1, 2])
def test_tests_ignore_source_row_order_and_intercept_coding(dataset, kind):
    data = dataset("orthodont").query("index % 7 > 0")
    expected = cg.lm("distance ~ Sex * age + (1 | Subject)", data).anova(kind, method="lmerTest")
    partitions = dd.from_pandas(data.sample(frac=1, random_state=0).reset_index(), 2)
    fit = cg.lm("distance ~ 0 + Sex * age + (1 | Subject)", partitions)
    actual = fit.anova(kind, method="lmerTest")
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame(), rtol=1e-5)
    assert actual.notes[0].startswith("As in lmerTest")


def test_worked_solution_states_lmertest_hypothesis(dataset):
    fit = cg.lm("distance ~ Sex * age + (1 | Subject)", dataset("orthodont"))
    text = " ".join(str(fit.anova(2, method="lmerTest").explain()).split())
    assert "except its interactions with factors" in text


def test_method_is_refused_without_random_terms(textbook):
    with pytest.raises(cg.ClusterGLMError, match="linear model with random terms"):
        cg.lm("y ~ g", textbook).anova(method="lmerTest")
