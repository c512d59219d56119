import numpy as np
import pandas as pd
import pytest

import clusterglm as cg

pytestmark = pytest.mark.filterwarnings("error")


def wide(dtype):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(0, 3, (90, 40)).astype(dtype)).add_prefix("x")
    return data.assign(cluster=np.arange(90, dtype=dtype) % 3, y=data.x0 + rng.normal(size=90))


@pytest.mark.parametrize("dtype", [int, float])
def test_labels_used_as_numbers_are_found_among_many_columns(dtype):
    data = wide(dtype)
    data.loc[0, "y"] = np.nan
    with pytest.warns(cg.ClusterGLMWarning, match=r"write C\(cluster\)"):
        cg.lasso("y ~ .", data, folds=3)


def test_a_dot_leaves_out_the_folds_and_the_groups():
    data = wide(int).assign(fold=np.arange(90) // 30)
    dotted, spelled = (
        cg.pretrained_lasso(formula, data, "cluster", folds="fold", alphas=[0.5]).coef
        for formula in ("y ~ .", "y ~ . - cluster - fold")
    )
    pd.testing.assert_frame_equal(dotted, spelled)
    assert "fold" in cg.lasso("y ~ . + fold - cluster", data, folds="fold").coef


def test_clusters_in_a_formula_are_learned_and_saved(data, tmp_path):
    wide = data.join(pd.DataFrame(np.eye(180)[:, :40], data.index).add_prefix("e"))
    wide = wide.drop(columns=["event", "count"])
    fit = cg.lasso("y ~ . + kmeans(a, b, k=3)", wide)
    labelled = wide.assign(cluster=cg.kmeans("~ a + b", wide, 3).labels)
    want = cg.lasso("y ~ .", labelled)
    assert fit.coef.to_dict() == pytest.approx(want.coef.to_dict())
    fit.save(tmp_path / "fit.json")
    assert cg.load(tmp_path / "fit.json").predict(wide).tolist() == pytest.approx(
        want.predict().tolist()
    )
    with pytest.raises(cg.ClusterGLMError, match="Grow it on other rows"):
        cg.lasso("y ~ a + tree(b)", data)
