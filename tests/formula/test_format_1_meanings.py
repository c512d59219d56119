"""Models that release 0.1.0 saved predict as they did, though their functions now follow R.

The fixture holds that release's files and predictions, and is never written again.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import clusterglm as cg

OLD = json.loads((Path(__file__).parents[1] / "fixtures" / "expressions_format_1.json").read_text())


@pytest.mark.parametrize("term", OLD["models"])
def test_predictions_survive_loading_and_saving_again(term, tmp_path):
    old, path = OLD["models"][term], tmp_path / "model.json"
    path.write_text(json.dumps(old["saved"]))
    for _ in range(2):
        fit = cg.load(path)
        np.testing.assert_allclose(
            fit.predict(OLD["data"]), np.array(old["predicted"], float), atol=1e-12
        )
        fit.save(path)


def test_a_new_model_keeps_the_new_meaning(tmp_path):
    cg.lm("y ~ round(p, 1)", {"p": [0.1, 0.2, 0.3], "y": [1, 2, 3.0]}).save(tmp_path / "model.json")
    assert cg.load(tmp_path / "model.json").predict({"p": [0.15]}).iloc[0] == pytest.approx(1)
