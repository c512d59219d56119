"""The coefficients as a solution shows them: a short table, and sums made from them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from clusterglm.inference.basis import Linear
from clusterglm.models.model import Model
from clusterglm.report import Table
from clusterglm.report.numbers import number
from clusterglm.teaching.lines import Lines, first_few, without_noise

MOST_COEFFICIENTS = 10


def coefficients(model: Model) -> Linear:
    """With 0 in place of the 1e-16 that a solver leaves."""
    found = model.each_coefficient()
    size = np.where(np.isfinite(found.std_error), 1e3 * found.std_error, 0)
    return found._replace(estimate=without_noise(found.estimate, size))


def coefficient_table(model: Model, columns: Sequence[int] | None = None) -> Table:
    """Estimates and standard errors: of `columns`, or else of the first few."""
    found = coefficients(model)
    if columns is None:
        notable = np.flatnonzero(~np.isfinite(found.estimate)).tolist()
        columns = first_few(range(model.design.width), notable, MOST_COEFFICIENTS)
    numbers = {"estimate": found.estimate, "std_error": found.std_error}
    return _table(model, list(columns), numbers, model.design.width)


class CoefficientSums:
    """Linear functions of the coefficients, each a row of multipliers for the formula's columns."""

    def __init__(self, model: Model, multipliers: Mapping[str, np.ndarray]) -> None:
        self.model, self.values = model, coefficients(model).estimate
        # An aliased column was left out of the fit, so it adds nothing.
        self.multipliers = {
            name: np.where(model.coefficients.aliased, 0, row) for name, row in multipliers.items()
        }

    def table(self) -> Table | str:
        used = np.flatnonzero(np.any(list(self.multipliers.values()), axis=0))
        numbers = {"coefficient": self.values}
        numbers |= {f"× ({name})": row for name, row in self.multipliers.items()}
        shown = used[:MOST_COEFFICIENTS].tolist()
        return _table(self.model, shown, numbers, len(used)) if shown else ""

    def add_up(self, lines: Lines, label: str, name: str, limit: float) -> float:
        """`limit` is the fitted value, which infinite coefficients may not add up to."""
        used = np.flatnonzero(self.multipliers[name])
        weights, values = self.multipliers[name][used], self.values[used]
        with np.errstate(invalid="ignore"):
            if not np.isnan(weights @ values):
                return lines.weighted_sum(label, weights, values)
        source = "the separation" if np.isinf(limit) else "the rows that are not separated"
        lines.append(
            f"For {name} the coefficients have no finite values to add; {number(limit)} follows "
            f"from {source}."
        )
        return lines.show(label, limit)


def _table(model: Model, columns: list[int], numbers: dict[str, np.ndarray], count: int) -> Table:
    frame = {"term": [model.design.names[j] for j in columns]}
    frame |= {name: values[columns].tolist() for name, values in numbers.items()}
    notes = [f"{len(columns)} of {count:,} terms."] if len(columns) < count else []
    return Table("", pd.DataFrame(frame), notes)
