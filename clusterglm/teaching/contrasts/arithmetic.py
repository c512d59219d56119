"""The estimates of a contrast, by the route along which they really arise.

Groups alone are ratios of totals. An adjusted group is a sum of coefficients, or an average of
predictions, and never its own rows' mean.
"""

import copy
import operator
from dataclasses import replace

import numpy as np

from clusterglm.contrasts.estimates import Estimates
from clusterglm.contrasts.linear_functions import functions_of
from clusterglm.contrasts.observed import own_rows
from clusterglm.design.layout import Layout
from clusterglm.models.mixed.model import MixedModel
from clusterglm.teaching.contrasts.question import Group, Question, Row, model_behind
from clusterglm.teaching.fits import words
from clusterglm.teaching.fits.coefficients import CoefficientSums
from clusterglm.teaching.fits.pooling import Pooling
from clusterglm.teaching.fits.tally import Tally
from clusterglm.teaching.lines import MOST_TERMS, Lines, without_noise
from clusterglm.teaching.worked import exp, log, num


class Arithmetic:
    """`steps` by title. `by_coefficients` says that the groups' own values were not needed."""

    def __init__(self, question: Question) -> None:
        self.question, estimates = question, question.estimates
        self.steps: dict[str, Lines] = {}
        self.by_coefficients = False
        rows = question.answered
        self.groups = list(dict.fromkeys(g for row in rows for g in row.groups))[:MOST_TERMS]
        self.groups.sort(key=lambda group: group.slot)
        if not rows:
            return
        if estimates is None:
            self._finish({group: question.means[group.slot] for group in self.groups})
        elif isinstance(estimates.basis, MixedModel):
            self._finish(self._with_random_terms(estimates, estimates.basis))
        elif tally := question.tally:
            self._finish(self._ratios_of_totals(estimates, tally))
        elif estimates.observed:
            self._finish(self._averages(estimates))
        elif question.scale.transform is estimates.link:
            self.by_coefficients = not question.is_per_group
            self._from_coefficients(estimates)
        else:
            self._finish(self._predictions(estimates))

    def _step(self, title: str, method: str) -> Lines:
        return self.steps.setdefault(title, Lines([method]))

    def _label(self, row: Row) -> str:
        joint = " of " if self.question.is_per_group else ", "
        return f"{self.question.result}{joint}{row.name}"

    def _ratios_of_totals(self, estimates: Estimates, tally: Tally) -> dict[Group, float]:
        question, model = self.question, tally.model
        lines, called = self._step("Estimate each group", tally.method()), question.quantity
        if estimates.transformation:
            called = f"mean {model.recipe.response.name}"
        elif question.has_exposure:
            called = "rate"
        means = {g: tally.mean(lines, question.cells[g.slot], called, g.name) for g in self.groups}
        if estimates.transformation:
            lines = self._step("Transform back", f"Undo {estimates.transformation.text}.")
            return {g: self._undo(lines, estimates, g, x) for g, x in means.items()}
        if question.has_exposure:
            lines = self._step("Apply the exposure", "Multiply each rate by the chosen exposure.")
            exposures = np.exp(estimates.offset)
            return {
                g: lines.show(f"Mean of {g.name}", num(x) * exposures[g.slot])
                for g, x in means.items()
            }
        return means

    def _with_random_terms(self, estimates: Estimates, model: MixedModel) -> dict[Group, float]:
        question, is_pooled = self.question, bool(model.estimator.pooled)
        if (
            is_pooled
            and Pooling.suits(model)
            and not estimates.transformation
            and estimates.grid.factor
        ):
            codes = {group: int(estimates.codes[group.slot]) for group in self.groups}
            pooling = Pooling(model, {code: group.name for group, code in codes.items()})
            self.steps |= pooling.steps
            return {group: pooling.estimates[code] for group, code in codes.items()}
        source = "the fixed coefficients, for a typical group whose random effects are zero"
        if is_pooled:
            source = (
                "the fixed coefficients and the group's own effects, which are pulled towards zero"
            )
        elif estimates.observed:
            source = "the rows' predictions, each with its own group's effects"
        lines = self._step(
            "Estimate each group",
            f"Each {question.quantity} comes from {source}. The model was fitted by a search, by "
            f"{words.criterion(model)}, so these are quoted; they need not be the rows' own "
            "averages.",
        )
        return {
            group: lines.show(f"{question.quantity} of {group.name}", question.means[group.slot])
            for group in self.groups
        }

    def _undo(self, lines: Lines, estimates: Estimates, group: Group, eta: float) -> float:
        return lines.from_link(f"{self.question.quantity} of {group.name}", estimates.link, eta)

    def _averages(self, estimates: Estimates) -> dict[Group, float]:
        grid, question = estimates.grid, self.question
        model, picking, sizes = model_behind(estimates), own_rows(grid), estimates.sizes
        which = f" with the same {' and '.join(picking)}" if picking else ""
        moved = " and ".join(name for name in grid.focus if name not in picking)
        value = "level" if grid.factors.keys() >= set(grid.focus) else "value"
        start = f"Set {moved} to the group's {value} in" if moved else "Take"
        size = "trials" if model.recipe.response.counts else "weight" * bool(model.recipe.weights)
        is_rate = model.family.link.name == "log" and not estimates.keeps_offsets
        size = "exposure" if model.recipe.offsets and is_rate else size
        each, found = "predict each row", "predictions"
        if estimates.slope:
            each = f"find how fast each row's prediction changes with {estimates.slope}"
            found = "slopes"
        mean = f"and divide the sum of the {found} by the number of rows"
        if size:
            mean = f"multiply by the row's {size}, add, and divide by the total {size}"
        lines = self._step(
            f"Average the {found}", f"{start} every fitted row{which}, {each}, {mean}."
        )
        undone, means = estimates.transformation, {}
        called = f"mean {model.recipe.response.name}" if undone else question.quantity
        for group in self.groups:
            average, count = (
                (estimates.eta if undone else question.means)[group.slot],
                sizes[group.slot],
            )
            means[group] = lines.show(f"{called} of {group.name}", num(average * count) / count)
            if undone:
                means[group] = self._undo(lines, estimates, group, means[group])
        return means

    def _sums(self, estimates: Estimates, rows: list[Row]) -> tuple[Lines, CoefficientSums]:
        model, grid = model_behind(estimates), copy.copy(estimates.grid)
        # The solver may have centred covariates; the reader's coefficients are those as written.
        as_written = replace(model.coefficients, layout=Layout(model.design))
        grid.basis = replace(model, coefficients=as_written)
        functions, multipliers = functions_of(grid, estimates.slope), {}
        for row in rows:
            parts = functions[[group.slot for group in row.groups]]
            found = without_noise(row.weights @ parts, abs(row.weights) @ abs(parts))
            multipliers[row.name] = _without_steps(found) if estimates.slope else found
        sums, method = CoefficientSums(model, multipliers), _on_the_grid(estimates)
        if self.by_coefficients:
            method += " What the groups share cancels in a comparison, which leaves these terms."
        lines = self._step("Combine the coefficients", method)
        lines.append(sums.table())
        return lines, sums

    def _add_up(
        self, lines: Lines, sums: CoefficientSums, row: Row, label: str, limit: float
    ) -> float:
        """The coefficients' part, and then the offset that at= chose."""
        assert self.question.estimates
        offsets = self.question.estimates.offset[row.slots]
        offset = float(without_noise(row.weights @ offsets, np.abs(offsets).max()))
        if not offset:
            return sums.add_up(lines, label, row.name, limit)
        part = sums.add_up(lines, f"Without the offset, {row.name}", row.name, limit - offset)
        return lines.show(label, num(part) + offset)

    def _from_coefficients(self, estimates: Estimates) -> None:
        lines, sums = self._sums(estimates, self.question.answered)
        for row in self.question.answered:
            if self.question.scale.is_ratio:
                limit = log(row.estimate).evaluate()
                gap = self._add_up(lines, sums, row, f"Log {self._label(row)}", limit)
                lines.show(self._label(row), exp(gap))
            else:
                self._add_up(lines, sums, row, self._label(row), row.estimate)

    def _predictions(self, estimates: Estimates) -> dict[Group, float]:
        alone = [Row(g.name, [g], np.ones(1), self.question.rows[0].numbers) for g in self.groups]
        (lines, sums), means = self._sums(estimates, alone), {}
        name = self.question.quantity if estimates.link.name == "identity" else _linear(estimates)
        for group, row in zip(self.groups, alone, strict=True):
            eta = self._add_up(lines, sums, row, f"{name} of {row.name}", estimates.eta[group.slot])
            means[group] = self._undo(lines, estimates, group, eta)
        return means

    def _finish(self, means: dict[Group, float]) -> None:
        """From the groups' means to the table's scale."""
        question, scale = self.question, self.question.scale
        values = means
        if scale.transform.name == "logit":
            lines = self._step("Convert to odds", "The odds are p/(1 − p).")
            values = {g: lines.odds(f"Odds of {g.name}", p) for g, p in means.items()}
            if not scale.is_ratio:
                values = {g: lines.show(f"Log odds of {g.name}", log(x)) for g, x in values.items()}
        elif scale.transform.name != "identity" and not scale.is_ratio:
            link = scale.transform
            lines = self._step("Apply the link", f"Contrasts are on the {link.name} scale.")
            values = {g: lines.to_link(f"Value of {g.name}", link, x) for g, x in means.items()}
        if question.is_per_group:
            return
        name = question.compared
        if question.is_pairwise and scale.is_ratio:
            method = f"Divide the first group's {name} by the second's."
        elif question.is_pairwise:
            method = f"Subtract the second group's {name} from the first's."
        elif is_two_way(question):
            kind = "ratio" if scale.is_ratio else "difference"
            method = f"Find the {kind} within each level, and then the {kind} of the two {kind}s."
        elif scale.is_ratio:
            method = (
                f"Multiply the log of each group's {name} by its weight, add, and undo the log."
            )
        else:
            method = "Multiply each group's value by its weight, and add."
        lines = self._step("Compare", method)
        with np.errstate(all="ignore"):
            others = scale.transform.of(question.means)  # of groups too many to work out
            others = np.exp(others) if scale.is_ratio else others
        if any(group not in values for row in question.answered for group in row.groups):
            lines.append("The other groups' values are found in the same way.")
        for row in question.answered:
            found = np.array([values.get(group, others[group.slot]) for group in row.groups])
            self._compare(lines, row, found)

    def _compare(self, lines: Lines, row: Row, found: np.ndarray) -> None:
        is_ratio, label = self.question.scale.is_ratio, self._label(row)
        against, word = (operator.truediv, "over") if is_ratio else (operator.sub, "minus")
        if is_two_way(self.question):
            names, kind = [g.name for g in row.groups], "Ratio" if is_ratio else "Difference"
            within = [
                lines.show(
                    f"{kind}, {names[i]} {word} {names[i + 1]}",
                    against(num(found[i]), found[i + 1]),
                )
                for i in (0, 2)
            ]
            lines.show(label, against(num(within[0]), within[1]))
        elif not is_ratio:
            lines.weighted_sum(label, row.weights, found)
        elif self.question.is_pairwise:
            lines.show(label, num(found[0]) / found[1])
        else:
            gap = lines.weighted_sum(f"Log {label}", row.weights, found, log)
            lines.show(label, exp(gap))


def is_two_way(question: Question) -> bool:
    return question.is_interaction and len(question.rows[0].groups) == 4


def _linear(estimates: Estimates) -> str:
    """What the sum of the coefficients is."""
    model = model_behind(estimates)
    if estimates.transformation:
        return f"mean {model.recipe.response.name}"
    return words.on_link(model).replace("rate", "mean" if estimates.offset.any() else "rate")


def _on_the_grid(estimates: Estimates) -> str:
    grid, name = estimates.grid, _linear(estimates)
    method = f"Each {name} is the sum of each coefficient times its column."
    if estimates.slope:
        method = (
            f"The slope of the {name} is the sum of each coefficient times the rate at which its "
            f"column changes with {estimates.slope}."
        )
    if averaged := [axis for axis in grid.averaged if axis not in grid.leaders]:
        weights = "by their shares of the rows" if grid.proportional else "equally"
        over = " and ".join(averaged)
        method += f" The columns are averaged over {over}, with the levels weighted {weights}."
    if any(set(nest.places) & set(averaged) for nest in grid.nests):
        method += " Only the nested levels that exist within a group count for it."
    if grid.leaders:
        method += " A learned cluster's inputs are at its own averages."
    if estimates.basis.sample.covariate_means.keys() - {*grid.fixed, *grid.leaders}:
        method += " A covariate is at its mean unless at= gives a value."
    if estimates.offset.any():
        method += " The offset is added at its chosen value."
    return method


def _without_steps(multipliers: np.ndarray) -> np.ndarray:
    """Slopes come from a small step each way, which turns 1 into 1.0000000002."""
    kept = without_noise(multipliers, 1e3 * np.abs(multipliers).max(initial=0))
    return np.array([float(f"{x:.9g}") for x in kept])
