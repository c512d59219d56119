import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from clusterglm.data.row_order import convert_to_sort_key, find_canonical_order


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.integers(0, 3_000),
    st.lists(st.sampled_from([1, 2, 7, 300, 10**9]), min_size=1, max_size=6),
    st.booleans(),
)
def test_order_matches_numpy_lexsort(row_count, cardinalities, has_missing):
    rng = np.random.default_rng(row_count)
    keys = np.array([rng.integers(count, size=row_count) - 3.0 for count in cardinalities])
    if has_missing:
        keys[rng.random(keys.shape) < 0.1] = np.nan
    order = find_canonical_order(iter(keys), row_count)
    assert sorted(order) == list(range(row_count))
    np.testing.assert_array_equal(keys[:, order], keys[:, np.lexsort(keys[::-1])])


def test_keys_are_not_read_once_all_rows_are_distinct():
    keys = iter([np.array([3.0, 1.0, 2.0]), None, "unread"])
    assert find_canonical_order(keys, 3).tolist() == [1, 2, 0]
    assert list(keys) == [None, "unread"]


def test_sort_key_ignores_the_storage_type():
    text = pd.Series(["b", None, "a", "c"])
    for column in (text, text.astype(object), text.astype(pd.CategoricalDtype(["c", "a", "b"]))):
        np.testing.assert_array_equal(convert_to_sort_key(column), [1, np.nan, 0, 2])
