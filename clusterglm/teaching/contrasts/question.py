"""What a table of contrasts asked, as a few rows that are each a weighted sum of named groups."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clusterglm.contrasts.estimates import Estimates
from clusterglm.contrasts.grid import Grid
from clusterglm.contrasts.hypothesis import Hypothesis
from clusterglm.contrasts.naming import Cell
from clusterglm.contrasts.plans import Plan
from clusterglm.contrasts.scales import SLOPES, Scale
from clusterglm.contrasts.testing import Tests
from clusterglm.errors import ClusterGLMError
from clusterglm.inference.basis import Basis
from clusterglm.models.model import Model
from clusterglm.report.numbers import number
from clusterglm.teaching.fits import words
from clusterglm.teaching.fits.tally import Tally
from clusterglm.teaching.lines import first_few

MOST_ROWS = 4


def model_of(basis: Basis) -> Model:
    if not isinstance(basis, Model):
        raise ClusterGLMError("Worked solutions are for fits from cg.lm or cg.glm.")
    return basis


def model_behind(estimates: Estimates) -> Model:
    return model_of(estimates.basis)


class Group(NamedTuple):
    name: str
    slot: int  # among the estimates, or −1 for a level without rows


class Row(NamedTuple):
    name: str
    groups: list[Group]
    weights: np.ndarray
    numbers: pd.Series  # the table's
    position: int = 0

    @property
    def estimate(self) -> float:
        return float(self.numbers["estimate"])

    @property
    def slots(self) -> np.ndarray:
        return np.array([group.slot for group in self.groups])


@dataclass
class Question:
    """The fields are those of `Contrast`."""

    title: str
    frame: pd.DataFrame
    notes: Sequence[str]
    scale: Scale
    level: float
    estimates: Estimates | None
    plan: Plan | None
    given: dict[Any, float] | None
    tests: Tests | None

    @property
    def is_per_group(self) -> bool:
        return self.plan is None or self.scale is SLOPES

    @property
    def is_pairwise(self) -> bool:
        return self.plan is not None and self.plan.are_pairs

    @property
    def is_interaction(self) -> bool:
        return self.plan is not None and not (
            self.is_per_group or self.is_pairwise or "contrast" in self.plan.columns
        )

    @property
    def quantity(self) -> str:
        """What a group's mean is called."""
        estimates, quantity = self.estimates, self.scale.quantity
        if estimates is None or estimates.slope:
            return quantity
        if estimates.transformation:
            return estimates.transformation.quantity
        if estimates.basis.family.is_binomial:
            return "probability"
        if quantity == "contrast" and not (self.has_exposure or estimates.keeps_offsets):
            return words.quantity(model_behind(estimates))
        return "mean" if quantity == "contrast" or self.has_exposure else quantity

    @property
    def compared(self) -> str:
        """What a ratio or a difference is of."""
        return "odds" if self.scale.transform.name == "logit" else self.quantity

    @property
    def outcome(self) -> str:
        """What follows the quantity's name, as in "of y"."""
        if (estimates := self.estimates) is None:
            return ""
        model, undone = model_behind(estimates), estimates.transformation
        subject = undone.response if undone else words.outcome(model)
        if not estimates.slope:
            return f" of {subject}"
        scale = words.quantity(model) if estimates.observed else words.on_link(model)
        subject = subject if scale == "mean" else f"the {scale} of {subject}"
        return f" of {subject} against {estimates.slope}"

    @property
    def result(self) -> str:
        """What one row is called."""
        if not (self.is_per_group or self.is_pairwise):
            return "contrast"
        name = self.scale.title.lower()
        if self.is_per_group and self.scale.transform.name == "identity":
            return self.quantity
        return name if name == "log odds" else name.replace("ties", "ty").removesuffix("s")

    @property
    def has_exposure(self) -> bool:
        """Whether at= has moved the offset from zero."""
        return bool(self.estimates and self.estimates.offset.any())

    @functools.cached_property
    def tally(self) -> Tally | None:
        """The totals of the model's cells, if each group is one and its estimate is their ratio."""
        estimates = self.estimates
        if estimates is None or estimates.keeps_offsets or estimates.slope:
            return None
        grid = estimates.grid
        is_cell = grid.factors.keys() <= set(grid.outer)
        if not is_cell or len(grid.factors) < len(estimates.basis.design.factors):
            return None
        return Tally.of_cells(model_behind(estimates))

    @functools.cached_property
    def cells(self) -> np.ndarray:
        """By slot: its cell in the tally."""
        assert self.estimates and self.tally
        grid = self.estimates.grid
        return self.tally.cells(
            {f.name: grid.values(f, grid.groups.places, grid.count) for f in self.tally.factors}
        )

    def counts(self, row: Row) -> tuple[np.ndarray, np.ndarray]:
        """The means of a row's groups, and their sizes in units of the chosen exposure."""
        assert self.estimates and self.tally
        exposures = np.exp(self.estimates.offset[row.slots])
        return self.means[row.slots], self.tally.sizes[self.cells[row.slots]] / exposures

    @functools.cached_property
    def means(self) -> np.ndarray:
        """By slot."""
        if (estimates := self.estimates) is None:
            return np.array(list((self.given or {}).values()), dtype=float)
        with np.errstate(all="ignore"):
            if self.tally and not estimates.transformation:
                return self.tally.means[self.cells] * np.exp(estimates.offset)
            return estimates.link.inverse(estimates.eta)

    @property
    def hypothesis(self) -> Hypothesis:
        return self.tests.hypothesis if self.tests else Hypothesis(self.level)

    @property
    def is_equivalence(self) -> bool:
        return self.hypothesis.is_one_sided and self.hypothesis.alternative == "two-sided"

    @property
    def confidence(self) -> str:
        """Two one-sided tests at 5% go with a 90% interval."""
        return f"{100 * (2 * self.level - 1 if self.is_equivalence else self.level):g}%"

    @property
    def sides(self) -> dict[str, str]:
        """The limits that an interval has, with their columns."""
        lacking = {"greater": "Upper", "less": "Lower"}.get(self.hypothesis.alternative)
        both = {"Lower": "conf_low", "Upper": "conf_high"}
        return {side: column for side, column in both.items() if side != lacking}

    def interval(self, row: Row) -> str:
        """In brackets, to follow the estimate."""
        limits = [row.numbers.get(column, np.nan) for column in self.sides.values()]
        if np.isnan(limits).any():
            return ""
        kind = "interval" if limits[1:] else f"{next(iter(self.sides)).lower()} limit"
        return f" ({self.confidence} {kind} {' to '.join(map(number, limits))})"

    def df(self, row: Row) -> float:
        assert self.estimates
        return float(row.numbers.get("df", self.estimates.basis.estimator.df))

    @functools.cached_property
    def positions(self) -> list[int]:
        """The rows to work: the first few that have an answer, with a separated one if any is."""
        known = self.frame["estimate"].notna().to_numpy()
        errors = self.frame.get("std_error", self.frame["estimate"])
        notable = np.flatnonzero(known & errors.isna().to_numpy())[:1].tolist()
        order = np.argsort(~known, kind="stable")[:MOST_ROWS].tolist()
        return sorted(first_few(order, notable, MOST_ROWS))

    @functools.cached_property
    def rows(self) -> list[Row]:
        return [self._row(position) for position in self.positions]

    @functools.cached_property
    def answered(self) -> list[Row]:
        return [row for row in self.rows if not np.isnan(row.estimate)]

    @functools.cached_property
    def lead(self) -> Row | None:
        """The row to interpret: for choice, one whose groups are ordinary and differ."""

        def is_dull(row: Row) -> tuple[bool, bool]:
            means = self.means[row.slots]
            is_extreme = (means == 0) | (means == 1) & (self.quantity == "probability")
            return bool(is_extreme.any()), len(means) > 1 and bool(np.allclose(means, means[0]))

        return min(self.answered, key=is_dull, default=None)

    def _row(self, position: int) -> Row:
        estimates, numbers, plan = self.estimates, self.frame.iloc[position], self.plan
        members, weights = np.array([position]), np.ones(1)
        if plan:
            own = plan.weights[[position]]
            order = np.argsort(-own.data if plan.are_pairs else own.indices)
            members, weights = own.indices[order], own.data[order]
        if estimates is None:
            labels, where = list(self.given or {}), ""
            called, slots = [str(labels[i]) for i in members], members
        else:
            listing, where = estimates.listing, _where(estimates, members[0])
            called = [_called(estimates.grid, listing.labels[listing.label[i]]) for i in members]
            slots = listing.group[members]
        name = (" over " if self.scale.is_ratio else " minus ").join(called)
        if plan and not (self.is_per_group or self.is_pairwise):
            texts = [str(numbers[column]) for column in plan.columns]
            name = " by ".join(f"({text})" for text in texts) if texts[1:] else texts[0]
        groups = [Group(x + where, int(slot)) for x, slot in zip(called, slots, strict=True)]
        return Row(f"{name}{where}", groups, weights, numbers, position)


def _called(grid: Grid, label: Any) -> str:
    if not grid.focus:
        return "the whole sample"
    levels = zip(grid.focus, label if isinstance(label, Cell) else [label], strict=True)
    return ":".join(words.group(x if x in grid.factors else f"{x} =", at) for x, at in levels)


def _where(estimates: Estimates, row: int) -> str:
    values = estimates.listing.by_columns(estimates.listing.family[[row]])
    said = [
        f"{by} {number(x) if isinstance(x, float) else x}"
        for by, (x,) in zip(estimates.grid.by, values.values(), strict=True)
    ]
    return f" ({', '.join(said)})" if said else ""
