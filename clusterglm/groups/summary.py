"""What is kept about the training rows: sums that can be saved, and the rows, which are not."""

import dataclasses
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from clusterglm.data import Data
from clusterglm.formula import Factor
from clusterglm.groups.averages import Counts, group_sizes, some
from clusterglm.groups.inputs import LARGEST, Input, Inputs, values_of
from clusterglm.groups.profiles import Moments, describe
from clusterglm.groups.rule import Rule
from clusterglm.groups.search import PointSet, Search
from clusterglm.storage import MIN_SAVED_ROWS

# Saved files hold this text, and `Summary.withholding_notes` finds it there.
_WITHHELD_NOTE = (
    f"Saved groups do not describe a group of under {MIN_SAVED_ROWS} rows, so statistics that need "
    "it are NaN."
)


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """The table that was given, and each row's group: −1 if it was not learned from.

    `counts` are the people in each row who were learned from, where rows stand for several.
    `order` has the indices of those rows, in the canonical order in which they were learned from.
    Clusters also keep their `search`, and the way to `relearn` them from another table.
    """

    data: Data
    codes: np.ndarray
    response_columns: tuple[str, ...] = ()
    counts: Counts = None
    order: np.ndarray | None = None
    weight_columns: tuple[str, ...] = ()
    search: Search | None = None
    relearn: Callable[..., Any] | None = None

    def describe(self, variable: Input, k: int, statistic: str = "mean") -> list[Moments]:
        return describe(variable, variable.values(self.data), self.codes, k, self.counts, statistic)

    def holds(self, data: Data, inputs: Inputs) -> bool:
        """Whether another table has these very rows, as far as the inputs show."""
        return data.index.equals(self.data.index) and np.array_equal(
            values_of(inputs, data), values_of(inputs, self.data), equal_nan=True
        )

    def sizes(self, k: int) -> np.ndarray:
        return group_sizes(self.codes[self.codes >= 0], k, some(self.counts, self.codes >= 0))

    def points(self, rule: Rule) -> tuple[PointSet, np.ndarray]:
        """The labelled rows in the rule's space, and their codes."""
        rows = np.flatnonzero(self.codes >= 0)
        x = rule.points(self.data)[rows]
        return PointSet(x, some(self.counts, rows), rule.space), self.codes[rows]


@dataclass(frozen=True, eq=False)
class Summary:
    """Enough to print and profile groups. `centers` is groups × numeric inputs.

    `originals` describe the columns behind calculated inputs, under those inputs' names.
    """

    title: str
    notes: list[str]
    sizes: np.ndarray
    centers: np.ndarray
    wss: float
    moments: list[Moments]
    originals: dict[str, Moments] = field(default_factory=dict)
    row_weights: str | None = None  # their column

    @property
    def has_quartiles(self) -> bool:
        return all(each.sd is None or each.quartiles is not None for each in self.moments)

    def with_quartiles(self, inputs: Inputs, rows: LabelledRows) -> Self:
        moments, originals = describe_inputs(inputs, rows, len(self.sizes), "median")
        return dataclasses.replace(self, moments=moments, originals=originals)

    def shown(self, inputs: Inputs) -> list[tuple[Input, list[Moments]]]:
        """As `by_input`, in the user's own units: `income` takes the place of `log(income)`."""
        own = (
            (each.original, [self.originals[each.name]])
            if each.name in self.originals
            else (each, moments)
            for each, moments in self.by_input(inputs)
        )
        return list({pair[0].name: pair for pair in own}.values())

    def typical(self, inputs: Inputs, statistic: str) -> dict[str, Any]:
        """The groups' centres, by input."""
        columns: dict[str, Any] = {}
        numbers = iter(self.centers.T)
        for each, moments in self.by_input(inputs):
            columns[each.name] = (
                _typical_levels(each, moments) if each.levels else next(numbers).copy()
            )
        originals = {x.name: typical(x, statistic).copy() for x in self.originals.values()}
        return columns | originals

    def as_used(self, inputs: Inputs) -> Iterator[tuple[str, list[Moments]]]:
        """Each input's name and moments, those of an ordered one being of its ranks."""
        for each, moments in self.by_input(inputs):
            yield each.name, [as_ranks(each, moments)] if each.ordered and each.levels else moments

    def by_input(self, inputs: Inputs) -> Iterator[tuple[Input, list[Moments]]]:
        """Each input with its moments: one, or one for each level."""
        moments = iter(self.moments)
        for each in inputs:
            yield each, [next(moments) for _ in each.levels or [None]]

    def without_unused_labels(self, inputs: Inputs) -> tuple[Self, Inputs]:
        """Return copies with a placeholder for each nominal label that no learned row has."""
        saved_inputs, saved_moments = [], []
        for each, moments in self.by_input(inputs):
            unused = [i for i, level in enumerate(moments) if not np.any(level.mean > 0)]
            if not (each.is_nominal and unused):
                saved_inputs.append(each)
                saved_moments += moments
                continue
            levels = list(each.levels)
            for number, index in enumerate(unused, start=1):
                levels[index] = f"(unused {number})"
                moments[index] = dataclasses.replace(
                    moments[index], name=f"{each.name} = {levels[index]}"
                )
            factor = Factor.of(each.variable.name, each.variable.source, levels)
            saved_inputs.append(Input(dataclasses.replace(factor, fallback_index=unused[0])))
            saved_moments += moments
        return dataclasses.replace(self, moments=saved_moments), tuple(saved_inputs)

    @property
    def withholding_notes(self) -> list[str]:
        """The reason for the NaN that `without_small_groups` left, if it left any."""
        return [note for note in self.notes if note == _WITHHELD_NOTE]

    def without_small_groups(self, keeps_centers: bool) -> Self:
        """Return a copy with NaN for the spreads of groups of too few rows, which disclose them.

        Their means and medians go too, unless `keeps_centers` because the rule holds them anyway.
        """
        is_small = (self.sizes > 0) & (self.sizes < MIN_SAVED_ROWS)
        if keeps_centers:
            is_small &= self.sizes > 1  # one row has no spread
        if not is_small.any():
            return self
        hides_center = is_small & (not keeps_centers)
        hides_quartile = np.vstack(
            [np.column_stack([is_small, hides_center, is_small]), [False] * 3]
        )

        def withhold(moments: Moments) -> Moments:
            sd, quartiles = moments.sd, moments.quartiles
            return dataclasses.replace(
                moments,
                mean=np.where(hides_center, np.nan, moments.mean),
                sd=None if sd is None else np.where(is_small, np.nan, sd),
                quartiles=None
                if quartiles is None
                else np.where(hides_quartile, np.nan, quartiles),
            )

        return dataclasses.replace(
            self,
            notes=[*self.notes, _WITHHELD_NOTE],
            centers=np.where(hides_center[:, None], np.nan, self.centers),
            moments=list(map(withhold, self.moments)),
            originals={name: withhold(each) for name, each in self.originals.items()},
        )

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {
            "moments": [Moments(**each) for each in content["moments"]],
            "originals": {key: Moments(**x) for key, x in content.get("originals", {}).items()},
        }
        return cls(**content | fields)


def describe_inputs(
    inputs: Inputs, rows: LabelledRows, k: int, statistic: str
) -> tuple[list[Moments], dict[str, Moments]]:
    """The `moments` and `originals` of a summary."""
    moments, originals = [], {}
    for each in inputs:
        moments += rows.describe(each, k, statistic)
        if (original := each.original).name != each.name and _is_describable(original, rows.data):
            (originals[each.name],) = rows.describe(original, k, statistic)
    return moments, originals


def _is_describable(column: Input, data: Data) -> bool:
    return data[column.name].dtype.kind in "iuf" and not np.any(abs(column.encode(data)) > LARGEST)


def typical(moments: Moments, statistic: str) -> np.ndarray:
    """Each group's mean, or its median where that is asked for and known."""
    if statistic == "mean" or moments.quartiles is None:
        return moments.mean
    return moments.quartiles[:-1, 1]


def _typical_levels(variable: Input, moments: list[Moments]) -> pd.Categorical:
    """Each group's median level if the levels have an order, and else its commonest."""
    shares = np.array([each.mean for each in moments])
    codes = (shares.cumsum(axis=0) >= 0.5 - 1e-12 if variable.ordered else shares).argmax(axis=0)
    levels = pd.Index(variable.levels, tupleize_cols=False)
    return pd.Categorical.from_codes(np.where(np.isnan(shares[0]), -1, codes), levels)


def as_ranks(variable: Input, moments: list[Moments]) -> Moments:
    """An ordered input's levels, as one number: 1 for the first, 2 for the second and so on."""
    shares, n = np.array([each.mean for each in moments]), moments[0].n
    ranks = np.arange(1, len(shares) + 1)[:, None]
    mean = (ranks * shares).sum(axis=0)
    squares = n * ((ranks - mean) ** 2 * shares).sum(axis=0)
    return Moments(variable.name, n, mean, np.sqrt(squares / np.where(n > 1, n - 1, np.nan)))
