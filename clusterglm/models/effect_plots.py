"""The data with the fitted lines: a panel for each covariate and each factor.

What a panel does not show is held fixed: covariates at their means, and factors at their commonest
levels. The data are moved to match, on the link scale, by as much as the model says that holding
those fixed changes each prediction. With nothing else in the model, they do not move.
"""

import functools
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from clusterglm.data import Block, as_data
from clusterglm.errors import ClusterGLMError, suggestion
from clusterglm.formula import Factor
from clusterglm.formula.expressions.expression import Expression
from clusterglm.inference.wald import critical_value
from clusterglm.models import wording
from clusterglm.models.calibration import Experience
from clusterglm.models.model import Model
from clusterglm.report.numbers import number
from clusterglm.report.plots import PALETTE, panels, plain

MOST_PANELS, MOST_LEVELS, MOST_LINES, MOST_POINTS = 12, 40, 7, 3_000
_STEPS = 200  # along a line
_CASES_IN_A_BAND = 15


def plot(model: Model, variables: str | Sequence[str] | None, ax: Any) -> np.ndarray:
    scene = _Scene(model)
    chosen = scene.choose([variables] if isinstance(variables, str) else variables)
    across = 2 if len(chosen) == 4 else 3
    drawn = panels(ax, len(chosen), across, size=(6.4, 4.2) if len(chosen) == 1 else (4.2, 3.4))
    for panel, name in zip(drawn.flat, chosen, strict=True):
        scene.draw(panel, name)
    return drawn


@dataclass(frozen=True)
class _Scene:
    """A model's fitted rows, by the things that can go along an axis: columns and factors."""

    model: Model

    @functools.cached_property
    def block(self) -> Block:
        return self.model.in_memory('plot("effects")')[1]

    @functools.cached_property
    def eta(self) -> np.ndarray:
        model = self.model.predicting(random=self.holds_groups)
        return model.linear_predictor(self.block, are_new=False)

    @property
    def holds_groups(self) -> bool:
        """Through a curved link random effects do not average out, so the data lose them."""
        return bool(self.model.recipe.formula.random) and not self.model.family.is_linear

    @functools.cached_property
    def means(self) -> dict[str, float]:
        """Where each covariate is held. One that is a factor too has only its own values."""
        means = self.model.sample.covariate_means
        return means | {c: float(self._column(c).mode().iloc[0]) for c in self.discrete}

    @functools.cached_property
    def discrete(self) -> set[str]:
        columns = {factor.column for factor in self.model.design.factors.values()}
        return {name for name in self.model.sample.covariate_means if name in columns}

    @functools.cached_property
    def factors(self) -> dict[str, Factor]:
        """Those that do not follow from the covariates, as I(age > 40) does."""
        return {
            name: factor
            for name, factor in self.model.design.factors.items()
            if factor.is_learned or not self.means.keys() >= set(factor.columns)
        }

    @functools.cached_property
    def titles(self) -> dict[str, str]:
        """In the order of the formula."""
        names, titles = wording.variable_names(self.model, {}), {}
        for key, variable in self.model.design.variables.items():
            if key in self.factors:
                titles[key] = names[key]
            else:
                titles |= {column: column for column in variable.columns if column in self.means}
        return titles

    def choose(self, asked: Sequence[str] | None) -> list[str]:
        keys = {title: key for key, title in self.titles.items()} | {k: k for k in self.titles}
        for name in asked or ():
            if name not in keys:
                raise ClusterGLMError(f"The model has no {name!r}. {suggestion(name, keys)}")
        wanted = [keys[name] for name in asked] if asked else list(self.titles)
        chosen = [key for key in wanted if self.size_of(key) <= MOST_LEVELS]
        if not chosen or (asked and chosen != wanted):
            raise ClusterGLMError(
                f"A panel needs a covariate, or a factor of up to {MOST_LEVELS} levels. For a "
                "larger factor, plot its contrasts.means()."
            )
        if len(chosen) > MOST_PANELS and not asked:
            raise ClusterGLMError(
                f"There would be {len(chosen)} panels, and {MOST_PANELS} fit on a page. Choose "
                "some with variables=."
            )
        return chosen

    def size_of(self, key: str) -> int:
        return len(self.factors[key].levels) if key in self.factors else 0

    def observed(self, key: str) -> np.ndarray:
        """Each fitted row's code or number."""
        if key in self.factors:
            return self.block.values[key]
        return self._column(key).to_numpy(float, na_value=np.nan)

    def _column(self, name: str) -> pd.Series:
        data, used = self.model.in_memory("This")[0], self.model.training("This").used
        return data[name] if used is None else data[name][used]

    def partner_of(self, key: str) -> str | None:
        """The factor whose levels get a line each: one that interacts or, for a covariate, any."""
        design = self.model.design

        def involves(name: str) -> bool:
            return name == key or (
                name not in self.factors and key in design.variables[name].columns
            )

        few = [name for name in self.factors if name != key and self.size_of(name) <= MOST_LINES]
        crossed = {name for term in design.order if any(map(involves, term)) for name in term}
        others = [] if key in self.factors else few
        return next(iter([name for name in few if name in crossed] + others), None)

    def rows_with(self, size: int, settings: dict[str, np.ndarray]) -> Block:
        """Rows with these codes and numbers, and all else held fixed.

        The offset is 0, or NaN in an interval of cut() that had no rows.
        """
        values, offset = {}, np.zeros(size)
        for name, variable in self.model.design.variables.items():
            if name in self.factors:
                values[name] = settings.get(name, np.full(size, self._commonest(name)))
                continue
            assert isinstance(variable.source, Expression)
            variable.source.require_replayable()
            columns = {
                c: settings[c] if c in settings and c in self.means else self._typical(c, size)
                for c in variable.columns
            }
            if isinstance(variable, Factor):
                codes = variable.encode(as_data(columns), strict=False)
                values[name], offset[codes < 0] = codes.clip(0), np.nan
            else:
                values[name] = variable.encode(as_data(columns))
        return Block(size, values, offset=offset)

    def _typical(self, column: str, size: int) -> Any:
        if column in self.means:
            return np.full(size, self.means[column])
        return self._column(column).mode().array.take(np.zeros(size, int))

    def draw(self, ax: Axes, key: str) -> None:
        partner, x = self.partner_of(key), self.observed(key)
        groups = self.observed(partner) if partner else np.zeros(len(x), int)
        levels = self.factors[partner].levels if partner else [None]
        is_adjusted = bool(self.titles.keys() - {key, partner}) or self.holds_groups
        is_adjusted |= bool(self.model.recipe.offsets) and self.model.family.link.name != "log"
        for code, level in enumerate(levels):
            rows = (groups == code) & ~np.isnan(x)
            if not rows.any():
                continue
            along = np.unique(x[rows])
            if key not in {*self.factors, *self.discrete} and len(along) > 2:
                along = np.linspace(along[0], along[-1], _STEPS)

            def settings(values: np.ndarray, code: int = code) -> Block:
                fixed = {partner: np.full(len(values), code)} if partner else {}
                return self.rows_with(len(values), {key: values} | fixed)

            slot = 0.7 / len(levels) * (key in self.factors)
            shift, ink = slot * (code - (len(levels) - 1) / 2), PALETTE[code]
            held = self.model.linear_predictor(settings(x[rows])) if is_adjusted else None
            self._draw_data(ax, x[rows] + shift, rows, held, slot, ink, len(x))
            self._draw_fit(ax, along + shift, settings(along), bool(slot), ink, level)
        self._label(ax, key, partner, is_adjusted)

    def _draw_data(
        self,
        ax: Axes,
        x: np.ndarray,
        rows: np.ndarray,
        held: np.ndarray | None,
        slot: float,
        ink: str,
        of: int,
    ) -> None:
        """Measurements are drawn singly. Events and counts say little until they are pooled."""
        model, link, random = self.model, self.model.family.link, np.random.default_rng(0)
        totals = Experience.of(model, self.block[rows], self.eta[rows])
        target = None if held is None else totals.exposure * model.mean_at(held)
        if is_pooled := model.family.has_zeros:
            cases = totals.exposure.sum() if model.family.is_binomial else totals.actual.sum()
            count = MOST_LEVELS if slot else int(np.clip(cases // _CASES_IN_A_BAND, 3, 10))
            exposure, (totals, bands) = totals.exposure, totals.in_bands(x, count)
            x = np.bincount(bands, x * exposure) / totals.exposure + slot / 4
            target = None if target is None else np.bincount(bands, target)
        else:
            x = x + slot * random.uniform(-0.3, 0.3, len(x))
        y = totals.actual / totals.exposure
        if target is not None:
            with np.errstate(all="ignore"):
                moved = link.of(y) - link.of(totals.risk) + link.of(target / totals.exposure)
                y = np.where(np.isinf(link.of(y)), y, link.inverse(moved))
        shown = slice(None) if is_pooled else random.random(len(x)) < MOST_POINTS / of
        if is_pooled:
            ax.scatter(x, y, 22, facecolors="none", edgecolors=ink, linewidths=1)
        else:
            size, alpha = (14, 0.5) if of <= 300 else (7, 0.3)
            ax.scatter(x[shown], y[shown], size, ink, alpha=alpha, linewidths=0)

    def _draw_fit(
        self, ax: Axes, x: np.ndarray, rows: Block, are_levels: bool, ink: str, level: Any
    ) -> None:
        model, functions = self.model, self.model.design_rows(rows)
        eta, std_error, _ = model.evaluate(functions)
        eta = eta + rows.offset
        margin = critical_value(model.estimator.df_of(functions), 0.95) * std_error
        low, high = model.family.link.limits(eta, eta - margin, eta + margin)
        label = None if level is None else plain(level)
        if are_levels:
            ax.vlines(x, low, high, ink, linewidth=2)
            ax.plot(
                x,
                model.mean_at(eta),
                "o",
                color=ink,
                markeredgecolor="white",
                markersize=7,
                label=label,
            )
        else:
            ax.fill_between(x, low, high, color=ink, alpha=0.15, linewidth=0)
            ax.plot(x, model.mean_at(eta), color=ink, linewidth=1.8, label=label)

    def _label(self, ax: Axes, key: str, partner: str | None, is_adjusted: bool) -> None:
        what = wording.mean_name(self.model).removeprefix("mean ")
        ax.set(xlabel=plain(self.titles[key]), ylabel=plain(textwrap.fill(what, 36)))
        if key in self.factors:
            levels = [plain(level) for level in self.factors[key].levels]
            is_crowded = len(levels) * max(map(len, levels)) > 40
            slant: dict[str, Any] = {"rotation": 45, "ha": "right", "size": 8} if is_crowded else {}
            ax.set_xticks(range(len(levels)), levels, **slant)
            room = 0.35 * len(levels) * bool(partner)  # for the legend
            ax.set_xlim(-0.6, len(levels) - 0.4 + room)
            ax.grid(False, axis="x")
        if partner:  # given outright, since matplotlib hides a label that starts with _
            names = [str(line.get_label()) for line in ax.lines]
            title = plain(self.titles[partner])
            place: Any = "center right" if key in self.factors else "best"
            ax.legend(
                ax.lines,
                names,
                loc=place,
                title=title,
                fontsize=8,
                title_fontsize=8,
                framealpha=0.7,
            )
        others = [self._held(other) for other in self.titles if other not in (key, partner)]
        others += ["random effects = 0"] * self.holds_groups
        where = ", ".join(others) if len(others) < 7 else "the others' means or commonest levels"
        notes = [f"at {where or 'no offset'}, with the data adjusted to match"] * is_adjusted
        notes += ["circles pool the rows"] * self.model.family.has_zeros
        notes += ["a sample of the rows"] * (
            self.block.size > MOST_POINTS and not self.model.family.has_zeros
        )
        words = textwrap.fill("; ".join(notes), 58)
        ax.set_title(plain(words[:1].upper() + words[1:]), size=8, color="0.35", loc="left")

    def _held(self, key: str) -> str:
        if key in self.factors:
            return f"{self.titles[key]} = {self.factors[key].levels[self._commonest(key)]}"
        return f"{key} = {number(self.means[key], 3)}"

    def _commonest(self, factor: str) -> int:
        return int(np.nan_to_num(self.model.sample.cells(factor).exposure).argmax())
