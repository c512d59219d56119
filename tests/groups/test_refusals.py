import numpy as np
import pandas as pd
import pytest

from clusterglm.errors import ClusterGLMError
from clusterglm.groups import choose_k, hclust, kmeans, kmedians, knn, mixture, spectral, tree

ROWS = pd.DataFrame(
    {
        "a": [1.0, 2, 3, 8, 9, 9],
        "b": [5, 3, 1, 0, 2, 2],
        "c": [1, 0, 4, 4, 7, 7],
        "g": list("xxyyzz"),
    }
)
SHAPES = {"linkage": "average", "metric": "correlation", "standardize": False}


def many(n):
    return {"a": np.arange(n)}


@pytest.mark.parametrize(
    "message, call",
    [
        ("distinct rows, 5", lambda: kmeans("~ a + b", ROWS, 6)),
        ("k=2.5 must be a whole number", lambda: kmedians("~ a", ROWS, 2.5)),
        ("k=True must", lambda: mixture("~ a", ROWS, True)),
        ("starts=0 must", lambda: kmeans("~ a", ROWS, 2, starts=0)),
        ("seed=-1 must", lambda: kmeans("~ a", ROWS, 2, seed=-1)),
        ("neighbors=0 must", lambda: spectral("~ a", ROWS, 2, neighbors=0)),
        ("True or False", lambda: kmeans("~ a", ROWS, 2, standardize="no")),
        ("has no response", lambda: kmeans("a ~ b", ROWS, 2)),
        ("must be text", lambda: kmeans(("a", "b"), ROWS, 2)),
        ("a:b does not fit", lambda: kmeans("~ a * b", ROWS, 2)),
        ("no variables", lambda: kmeans("~ 1", ROWS, 2)),
        ("several columns", lambda: kmeans("~ poly(a, 2)", ROWS, 2)),
        ("1,001 levels", lambda: kmeans("~ C(a)", many(1_001), 2)),
        ("nominal inputs or incomplete", lambda: hclust("~ .", ROWS, 2, **SHAPES)),
        ("metric='euclidean' is not known", lambda: kmedians("~ a", ROWS, 2, metric="euclidean")),
        ("missing='fill'", lambda: kmeans("~ a", ROWS, 2, missing="fill")),
        ("missing in 'b'", lambda: kmeans("~ a + b", ROWS.assign(b=np.nan), 2, missing="partial")),
        ("negative or missing", lambda: kmeans("~ a", ROWS, 2, row_weights=ROWS.b - 1)),
        ("zero in every row", lambda: kmeans("~ a", ROWS, 2, row_weights=[0] * 6)),
        ("no group 3", lambda: kmeans("~ a", ROWS, 2).rename({3: "x"})),
        ("would be called '2'", lambda: kmeans("~ a", ROWS, 2).rename({1: "2"})),
        ("list of 2 names", lambda: kmeans("~ a", ROWS, 2).rename(["x"])),
        ("does not cluster", lambda: knn("g ~ a", ROWS).stability()),
        ("no distances", lambda: tree("a ~ b", ROWS).distances(ROWS)),
        ("only one group", lambda: kmeans("~ a", ROWS, 1).typing_tool()),
        ("method='qda'", lambda: kmeans("~ a", ROWS, 2).typing_tool(method="qda")),
        ("has no linkage=", lambda: choose_k("~ a", ROWS, linkage="ward")),
        ("log.b. is infinite.* index 3", lambda: kmeans("~ log(b)", ROWS, 2)),
        ("too large", lambda: kmeans("~ a", ROWS[["a"]] * 1e200, 2)),
        ("too small", lambda: kmeans("~ a", ROWS[["a"]] * 1e-200, 2)),
        ("missing in 'b'", lambda: kmeans("~ a + b", ROWS.assign(b=np.nan), 2)),
        ("no rows", lambda: kmeans("~ a", ROWS[:0], 2)),
        ("1 distinct row", lambda: hclust("~ a", ROWS[:1], 1)),
        ("Did you mean 'a'", lambda: kmeans("~ a", ROWS, 2, weights={"A": 2})),
        ("0 or more", lambda: kmeans("~ a", ROWS, 2, weights={"a": -1})),
        ("weight above 0", lambda: kmeans("~ a", ROWS, 2, weights={"a": 0})),
        ("use row_weights=", lambda: kmeans("~ a", ROWS, 2, weights="b")),
        ("k= or height=", lambda: hclust("~ a", ROWS, 2, height=1)),
        ("height=nan must", lambda: hclust("~ a", ROWS, height=np.nan)),
        ("Did you mean 'ward'", lambda: hclust("~ a", ROWS, 2, linkage="ward.D2")),
        ("cannot use metric", lambda: hclust("~ a", ROWS, 2, metric="manhattan")),
        ("at least 3", lambda: hclust("~ a + b", ROWS, 2, **SHAPES)),
        (
            "undefined",
            lambda: hclust("~ a + b + c", ROWS.assign(b=[1, 3, 1, 0, 2, 2]), 2, **SHAPES),
        ),
        ("tells apart, 1", lambda: hclust("~ a + I(2 * a) + I(7 * a)", ROWS, 2, **SHAPES)),
        ("20,000 rows.*ward", lambda: hclust("~ a", many(20_001), 2, linkage="complete")),
        ("200,000 rows.*kmeans", lambda: hclust("~ a", many(200_001), 2)),
        ("50,000 rows.*kmeans", lambda: spectral("~ a", many(50_001), 2)),
        ("labels on the left", lambda: knn("~ a", ROWS)),
        ("from 1 to 6", lambda: knn("g ~ a", ROWS, 7)),
        ("response on the left", lambda: tree("~ a", ROWS)),
        ("'x', 'y' and 'z'", lambda: tree("g ~ a", ROWS, method="anova")),
        ("finite values", lambda: tree("log(b) ~ a", ROWS)),
        ("learned from 'a'", lambda: tree("log(a) ~ a", ROWS)),
        ("from 1 to 30", lambda: tree("a ~ b", ROWS, max_depth=31)),
        ("cp=-1 must", lambda: tree("a ~ b", ROWS, cp=-1)),
        ("has the value 'w'", lambda: tree("a ~ g", ROWS).assign({"g": ["w"]})),
        (r"range\(1, 11\)", lambda: choose_k("~ a", ROWS, 3)),
        ("distinct rows, 5", lambda: choose_k("~ a", ROWS, [2, 9])),
        ("no column 'b'", lambda: kmeans("~ a + b", ROWS, 2).assign(ROWS[["a"]])),
        ("must be numeric", lambda: kmeans("~ a", ROWS, 2).assign({"a": ["1"]})),
        ("a is infinite", lambda: kmeans("~ a", ROWS, 2).assign({"a": [np.inf, np.nan]})),
        ("missing='drop'", lambda: kmeans("~ a", ROWS, 2).assign(ROWS, missing="drop")),
        ("no column 'z'", lambda: kmeans("~ a", ROWS, 2).profile("z")),
        ("kind='dendrogram'", lambda: kmeans("~ a", ROWS, 2).plot("dendrogram")),
        ("numeric variables only", lambda: kmeans("~ a", ROWS, 2).plot(variables="g")),
        (
            "inputs of both",
            lambda: kmeans("~ a", ROWS[["a"]], 2).compare(kmeans("~ b", ROWS[["b"]], 2)),
        ),
        ("takes other Groups", lambda: kmeans("~ a", ROWS, 2).compare(ROWS.g)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_by_name(message, call):
    with pytest.raises(ClusterGLMError, match=message):
        call()
