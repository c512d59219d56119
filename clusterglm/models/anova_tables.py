"""Tests of terms, laid out as textbooks print them.

The numbers keep one shape for programs: a row for each test, with `statistic` and `p_value`. What
is printed names the statistic, leaves empty what has no meaning, and shows all that goes into F.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.models.model import Model
from clusterglm.report import Table
from clusterglm.report.columns import blank_where
lazy from clusterglm.teaching.worked import Worked

Row = dict[str, Any]
_MEANS = {"sum_sq": "mean_sq", "deviance": "mean_deviance"}


class TermTests(Table):
    """A `Table` of tests that remembers its `kind` ("1", "2", "3", "drop1" or "nested") and its
    models, the largest last."""

    def __init__(
        self,
        title: str,
        frame: pd.DataFrame,
        notes: Sequence[str],
        shown: pd.DataFrame,
        kind: str,
        *models: Model,
        method: str = "auto",
    ) -> None:
        super().__init__(title, frame, notes, shown=shown)
        self._kind, self._models, self._method = kind, models, method

    def explain(self) -> Worked:
        """A worked solution: the sums of squares or deviances, and their tests.

        Examples
        --------
        >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
        >>> "28.2/5.143 = 5.483" in str(cg.lm("y ~ cluster", outcomes).anova().explain())
        True
        """
        from clusterglm.teaching.terms import explain

        return explain(self)


def of_terms(
    title: str, tests: pd.DataFrame, notes: Sequence[str], model: Model, kind: int, method: str
) -> TermTests:
    """In type 1 each term is added to those above it, so that their shares add up."""
    size, in_order = _size_column(tests), kind == 1
    is_over_residuals = bool(size) and _has_f(model)
    tests = _with_means(tests, size) if is_over_residuals else tests
    above, rows = _from_null(tests, model) if size == "deviance" and in_order else ([], tests)
    if not is_over_residuals:
        shown = _shown(model, above, rows, [])
        return TermTests(title, tests, notes, shown, str(kind), model, method=method)

    df, total = int(model.estimator.df), model.deviances.residual
    residuals = {"term": "Residuals", "df": df, size: total, _MEANS[size]: total / (df or np.nan)}
    if size == "deviance":
        pearson = {size: df * model.dispersion, _MEANS[size]: model.dispersion}
        below = [residuals | pearson | {"term": "Pearson χ²"}]
        notes = [
            *notes,
            "F is the mean deviance over the dispersion, which is Pearson's χ² over its df.",
        ]
    else:
        whole = {"term": "Total", "df": df + tests["df"].sum(), size: total + tests[size].sum()}
        below = [residuals, whole] if in_order else [residuals]
    frame = pd.DataFrame(
        {name: [*x.tolist(), residuals.get(name, np.nan)] for name, x in tests.items()}
    )
    return TermTests(title, frame, notes, _shown(model, above, rows, below), str(kind), model)


def of_deletions(
    title: str, tests: pd.DataFrame, notes: Sequence[str], model: Model, dispersion: float
) -> TermTests:
    """Here, as in R, the dispersion comes from the residual deviance."""
    size, below = _size_column(tests), []
    if size and _has_f(model):
        tests, total = _with_means(tests, size), model.deviances.residual
        df = int(model.estimator.df)
        below = [{"term": "Residuals", "df": df, size: total, _MEANS[size]: dispersion}]
    return TermTests(title, tests, notes, _shown(model, [], tests, below), "drop1", model)


def of_nested(
    title: str, tests: pd.DataFrame, notes: Sequence[str], models: Sequence[Model]
) -> TermTests:
    """The first row is the smallest model, which is not tested."""
    largest = models[-1]
    if (size := _size_column(tests)) and _has_f(largest):
        kind = "residual mean square" if size == "sum_sq" else "dispersion"
        notes = [
            *notes,
            f"F is {size}/df over the largest model's {kind}, {largest.dispersion:.5g}.",
        ]
    first = tests.iloc[:1, : list(tests).index("df")].to_dict("records")
    shown = _shown(largest, first, tests.iloc[1:].astype({"df": int}), [])
    return TermTests(
        title, tests, notes, shown.rename(columns={"term": "model"}), "nested", *models
    )


def _from_null(tests: pd.DataFrame, model: Model) -> tuple[list[Row], pd.DataFrame]:
    """The null model's row, and the tests with what is left to explain after each."""
    null, rows = model.deviances.residual + tests["deviance"].sum(), tests.copy()
    left = (null - tests["deviance"].cumsum()).clip(lower=model.deviances.residual)
    place = list(tests).index("statistic")
    rows.insert(place, "residual_deviance", left)
    rows.insert(place, "df_residual", model.df_null - tests["df"].cumsum())
    return [{"term": "Null", "df_residual": model.df_null, "residual_deviance": null}], rows


def _has_f(model: Model) -> bool:
    return bool(np.isfinite(model.estimator.df))


def _size_column(tests: pd.DataFrame) -> str:
    """Wald tests have none."""
    return next((name for name in _MEANS if name in tests), "")


def _with_means(tests: pd.DataFrame, size: str) -> pd.DataFrame:
    tests = tests.copy()
    means = tests[size] / tests["df"].where(tests["df"] > 0)
    tests.insert(list(tests).index(size) + 1, _MEANS[size], means)
    return tests


def _shown(model: Model, above: list[Any], tests: pd.DataFrame, below: list[Row]) -> pd.DataFrame:
    """A term with no degrees of freedom has no test. Any other NaN stays, and has a footnote."""
    is_untested = tests["df"].to_numpy() == 0

    def column(name: str, values: np.ndarray) -> Any:
        over, under = ([row.get(name) for row in rows] for rows in (above, below))
        blanks = [name not in row for row in (*above, *below)]
        blanks[len(above) : len(above)] = (is_untested & pd.isna(values)).tolist()
        return blank_where([*over, *values.tolist(), *under], blanks)

    headings = {"statistic": "F" if _has_f(model) else "χ²"}
    return pd.DataFrame({headings.get(x, x): column(x, tests[x].to_numpy()) for x in tests})
