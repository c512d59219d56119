import pickle
from pathlib import Path

import pandas as pd
import pytest
from matplotlib.figure import Figure

from clusterglm.errors import ClusterGLMError
from clusterglm.groups import Groups, hclust, kmeans, kmedians, knn, mixture, spectral, tree
from clusterglm.storage import read_model

PETALS = "~ log(Petal.Length) + Petal.Width"
LEARNERS = {
    "kmeans": lambda iris: kmeans(PETALS, iris, 3, weights={"Petal.Width": 2}),
    "kmedians": lambda iris: kmedians(PETALS, iris, 3),
    "hclust": lambda iris: hclust(PETALS, iris, 3),
    "mixture": lambda iris: mixture(PETALS, iris, 3),
    "spectral": lambda iris: spectral(PETALS, iris, 3),
    "knn": lambda iris: knn(f"Species {PETALS}", iris, 3),
    "tree": lambda iris: tree("Sepal.Width ~ Species + Petal.Width", iris, min_leaf=3),
}
every_method = pytest.mark.parametrize("method", LEARNERS)


@every_method
def test_saved_and_pickled_groups_behave_the_same(method, iris, tmp_path):
    groups, new = LEARNERS[method](iris[::2]), iris[1::2].copy()
    new.iloc[::5, 3] = None
    groups.assign(new)
    groups.save(tmp_path / "groups.json")
    kind, content = read_model(tmp_path / "groups.json")
    loaded, pickled = Groups.from_dict(content), pickle.loads(pickle.dumps(groups))
    for copy in (loaded, pickled):
        assert kind == "groups" and type(copy) is type(groups)
        assert (str(copy), str(copy.profile())) == (str(groups), str(groups.profile()))
        for missing in ("skip", "partial"):
            pd.testing.assert_series_equal(copy.assign(new, missing), groups.assign(new, missing))
    pd.testing.assert_series_equal(pickled.labels, groups.labels)

    for name, call in {
        "labels": lambda: loaded.labels,
        "profile": lambda: loaded.profile("Species"),
        "compare": lambda: loaded.compare(loaded),
        "plot": lambda: loaded.plot("scatter"),
    }.items():
        with pytest.raises(ClusterGLMError, match=f"{name}.* needs the training rows"):
            call()
    if method in ("hclust", "tree"):
        assert loaded.plot(ax=Figure().subplots()).lines


@pytest.mark.parametrize("method", ["kmeans", "kmedians", "mixture", "tree"])
def test_a_file_does_not_grow_with_the_rows(method, iris, tmp_path):
    sizes = []
    for copies in (4, 20):
        LEARNERS[method](pd.concat([iris] * copies)).save(tmp_path / "groups.json")
        sizes.append((tmp_path / "groups.json").stat().st_size)
    assert sizes[1] < 1.05 * sizes[0]


@every_method
def test_format_1_files_still_open(method, iris):
    """The file holds each of LEARNERS on every fifth row, and its labels. Never rewrite it."""
    _, saved = read_model(Path(__file__).parents[1] / "fixtures" / "groups_format_1.json")
    groups = Groups.from_dict(saved[method]["groups"])
    assert list(groups.assign(iris)) == saved[method]["labels"]
    assert (
        groups.sizes.sum() == 30 and "30 rows" in str(groups) and "30 rows" in str(groups.profile())
    )
