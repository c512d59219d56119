"""Describing columns by group: counts, means, spreads, quartiles and shares, and their table.

Nothing here knows where the groups came from. They are `codes` from 0 to k − 1, with −1 for none.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clusterglm.errors import listing
from clusterglm.groups.averages import Counts, group_sizes, quantiles, some, weigh
from clusterglm.groups.inputs import Input
from clusterglm.report import Table, numbers

STATISTICS = {"mean": "Mean (standard deviation)", "median": "Median (quartiles)"}


@dataclass(frozen=True, eq=False)
class Moments:
    """One variable, or one level of a factor, in each group. `n` counts those with a value.

    A share has no `sd`. `quartiles` have a row for each group and a last one for all together.
    """

    name: str
    n: np.ndarray
    mean: np.ndarray
    sd: np.ndarray | None
    quartiles: np.ndarray | None = None

    @property
    def overall(self) -> float:
        """The mean of all groups together."""
        return (
            float(np.sum(self.n * self.mean, where=self.n > 0) / self.n.sum())
            if self.n.any()
            else np.nan
        )

    @property
    def between(self) -> float:
        """The sum of squares between the groups."""
        return float(np.sum(self.n * (self.mean - self.overall) ** 2, where=self.n > 0))

    @property
    def within(self) -> float:
        """The sum of squares within them."""
        if self.sd is None:
            return float(np.sum(self.n * self.mean * (1 - self.mean), where=self.n > 0))
        return float(np.sum((self.n - 1) * self.sd**2, where=self.n > 1))

    @property
    def overall_sd(self) -> float:
        n = self.n.sum()
        return float(np.sqrt((self.between + self.within) / (n - 1))) if n > 1 else np.nan

    def cells(self, statistic: str) -> list[str]:
        """Each group's figures as text, and then those of all together."""
        means = np.append(self.mean, self.overall)
        if self.sd is None:
            return ["NaN" if np.isnan(share) else f"{share:.1%}" for share in means]
        # A row's decimals show its typical spread to three digits; more would be noise.
        spread = self.sd[self.sd > 1e-9 * np.abs(self.mean)]
        places = numbers.decimals_for(np.median(spread), 3) if len(spread) else None
        if statistic == "median" and self.quartiles is not None and places is not None:
            # Quartiles of whole numbers end early, and zeros after that say nothing.
            known = np.nan_to_num(self.quartiles)
            places = next((d for d in range(places) if (known.round(d) == known).all()), places)

        def write(x: float) -> str:
            if places is None or places > 6 or not abs(x) < numbers.LARGEST_PLAIN:
                return numbers.number(x)
            return f"{x:z.{places}f}"

        if statistic == "median" and self.quartiles is not None:
            return [f"{write(m)} ({write(low)}, {write(high)})" for low, m, high in self.quartiles]
        sds = np.append(self.sd, self.overall_sd)
        return [f"{write(mean)} ({write(sd)})" for mean, sd in zip(means, sds, strict=True)]

    def columns(self, statistic: str) -> dict[str, Any]:
        """The unrounded figures, by group. `total` is the statistic of all groups together."""
        columns = {"n": self.n, "mean": self.mean, "sd": np.nan if self.sd is None else self.sd}
        if statistic == "mean" or self.quartiles is None:
            return columns | {"total": self.overall}
        low, median, high = self.quartiles[:-1].T
        quartiles = {"median": median, "lower_quartile": low, "upper_quartile": high}
        return columns | {"total": self.quartiles[-1, 1]} | quartiles


def describe(
    variable: Input,
    values: np.ndarray,
    codes: np.ndarray,
    k: int,
    counts: Counts = None,
    statistic: str = "mean",
) -> list[Moments]:
    """Summarise the rows that have both a value and a group. Only medians need a sort."""
    if not (known := (codes >= 0) & ~np.isnan(values)).all():
        values, codes, counts = values[known], codes[known], some(counts, known)
    n = group_sizes(codes, k, counts)
    size = np.where(n > 0, n, np.nan)
    if variable.levels:
        cells = values.astype(np.intp) * k + codes
        by_level = group_sizes(cells, len(variable.levels) * k, counts).reshape(-1, k)
        return [
            Moments(f"{variable.name} = {level}", n, count / size, None)
            for level, count in zip(variable.levels, by_level, strict=True)
        ]
    mean = np.bincount(codes, weigh(values, counts), k) / size
    if variable.is_flag:
        return [Moments(variable.name, n, mean, None)]
    squares = np.bincount(codes, weigh((values - mean[codes]) ** 2, counts), k)
    sd = np.sqrt(squares / np.where(n > 1, n - 1, np.nan))
    if statistic == "mean":
        return [Moments(variable.name, n, mean, sd)]
    members = np.split(np.argsort(codes, kind="stable"), group_sizes(codes, k).cumsum()[:-1])
    quartiles = [
        quantiles(values[rows], some(counts, rows), [0.25, 0.5, 0.75])
        for rows in (*members, np.arange(len(values)))
    ]
    return [Moments(variable.name, n, mean, sd, np.array(quartiles))]


def separation(moments: Sequence[Moments]) -> float:
    """The share of a variable's variance that lies between groups. A factor pools its levels."""
    between, within = sum(each.between for each in moments), sum(each.within for each in moments)
    is_constant = between + within <= 1e-24 * sum(np.nansum(m.n * m.mean**2) for m in moments)
    return np.nan if is_constant else between / (between + within)


class Wave(NamedTuple):
    """Some rows, described: the size of each group, and its variables."""

    sizes: np.ndarray
    moments: Sequence[Moments]

    @property
    def counts(self) -> list[str]:
        return [f"{n:.0f}" for n in (*self.sizes, self.sizes.sum())]


class Profile(Table):
    """A column for each group and a total, with ``mean (sd)`` or a percentage in each cell.

    ``to_frame()`` and ``to_csv()`` give the unrounded numbers, one row for each variable and
    group: ``variable, group, n, mean, sd, total``. The mean of a level is its share. Medians add
    ``median, lower_quartile, upper_quartile``, and a new wave adds the first's as ``mean_first``
    and so on.

    Examples
    --------
    >>> cg.kmeans("~ x", {"x": [1, 2, 3, 11, 13]}, k=2).profile().to_frame()["mean"].tolist()
    [2.0, 12.0]
    """

    def __init__(
        self,
        title: str,
        levels: Sequence[Any],
        wave: Wave,
        statistic: str = "mean",
        first: Wave | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        self._levels, self._moments, self._statistic = levels, wave.moments, statistic
        self._first = {each.name: each for each in first.moments} if first else {}
        headings = [*map(str, levels), "total"]
        if first:
            frame = pd.DataFrame(self._paired(first, wave), columns=["variable", "wave", *headings])
        else:
            headings = [f"{x} (n = {n})" for x, n in zip(headings, wave.counts, strict=True)]
            rows = [[each.name, *each.cells(statistic)] for each in wave.moments]
            frame = pd.DataFrame(rows, columns=["variable", *headings])
        said = [f"{STATISTICS[statistic]}, or share of the group.", *notes]
        if gaps := [each.name for each in wave.moments if (each.n < wave.sizes - 1e-6).any()]:
            names = dict.fromkeys(name.partition(" = ")[0] for name in gaps)
            said.append(f"Missing values are left out of {listing(names)}.")
        super().__init__(title, frame, said)

    def _paired(self, first: Wave, new: Wave) -> list[list[str]]:
        rows: list[list[str]] = []
        for name, wave in {"first": first, "new": new}.items():
            sizes = np.append(wave.sizes, wave.sizes.sum())
            cells = [f"{n:.0f} ({n / sizes[-1]:.1%})" for n in sizes]
            rows.append(["" if rows else "n", name, *cells])
        for each in new.moments:
            if before := self._first.get(each.name):
                rows.append([each.name, "first", *before.cells(self._statistic)])
            rows.append(["" if before else each.name, "new", *each.cells(self._statistic)])
        return rows

    def to_frame(self) -> pd.DataFrame:
        frames = []
        for each in self._moments:
            columns = {"variable": each.name, "group": self._levels} | each.columns(self._statistic)
            if before := self._first.get(each.name):
                columns |= {f"{key}_first": x for key, x in before.columns(self._statistic).items()}
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames, ignore_index=True)
