"""How much worse the fit is without a term: from groups' totals if it can be, else by two fits."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from clusterglm.models.anova_tables import TermTests
from clusterglm.models.model import Model
from clusterglm.models.term_tests import contains
from clusterglm.teaching import textbook
from clusterglm.teaching.fits import groups, words
from clusterglm.teaching.fits.tally import Tally
from clusterglm.teaching.lines import Lines, without_noise
from clusterglm.teaching.worked import Calculation, num

MOST_TESTS = 4


class Change(NamedTuple):
    name: str
    position: int
    numbers: pd.Series  # the table's

    @property
    def size(self) -> float:
        return float(self.numbers.get("sum_sq", self.numbers.get("deviance")))


def of(table: TermTests) -> list[Change]:
    """The rows that test something."""
    frame, is_nested = table.to_frame(), table._kind == "nested"
    tested = (
        len(frame)
        if table._kind in ("nested", "drop1")
        else len(table._models[-1].recipe.formula.terms)
    )
    return [
        Change(_added(*table._models[i - 1 : i + 1]) if is_nested else row["term"], i, row)
        for i, (_, row) in enumerate(frame[:tested].iterrows())
        if row["df"] > 0
    ]


def _added(small: Model, big: Model) -> str:
    inner, outer = ({frozenset(t): t for t in m.recipe.formula.terms} for m in (small, big))
    added = [":".join(term) for key, term in outer.items() if key not in inner]
    return " + ".join(added) if added and inner.keys() <= outer.keys() else big.recipe.formula.text


def work_out(lines: Lines, check: Lines, table: TermTests, shown: list[Change]) -> None:
    """`check` is written only if the working starts from the groups."""
    model, first = table._models[-1], shown[0]
    tally = Tally.of(model) if len(shown) == 1 and _is_against_a_constant(table) else None
    if tally and model.family.is_linear:
        _between_and_within(lines, check, tally)
    elif tally and (model.family.is_binomial or model.family.is_poisson):
        _observed_and_expected(lines, tally, first.name)
        check.append("That must be the null model's deviance less this model's.")
        check.show("Fall in deviance", _fall(model.deviances.null, model.deviances.residual))
    else:
        _from_two_fits(lines, table, shown)


def _is_against_a_constant(table: TermTests) -> bool:
    small, model = table._models[0], table._models[-1]
    if table._kind != "nested":
        return True
    has_same_offsets = small.recipe.formula.offsets == model.recipe.formula.offsets
    return not small.design.variables and small.design.has_constant and has_same_offsets


def _fall(before: float, after: float) -> Calculation:
    before, after = without_noise(np.array([before, after]), 1e3 * max(before, 1e-3))
    return num(before) - after


def _between_and_within(lines: Lines, check: Lines, tally: Tally) -> None:
    model = tally.model
    lines.append(tally.method())
    for level in range(min(len(tally.means), groups.MOST_GROUPS)):
        tally.mean(lines, level)
    grand = lines.show("Overall mean", num(tally.totals.sum()) / tally.sizes.sum())
    between = textbook.between_squares(lines, tally.sizes, tally.means, grand)
    within = groups.listed_squares(lines, tally)
    if within is None:
        lines.append("The rows' squared distances from their groups' means add up to the residual.")
        within = lines.show("Residual sum of squares", model.deviances.residual)
    check.append("Together they must be the rows' squared distances from the overall mean.")
    rows = [tally.rows(level) for level in range(min(len(tally.means), groups.MOST_GROUPS + 1))]
    listed = [each.response for each in rows if each and each.weights is None]
    check.show("Between plus residual", num(between) + within)
    if len(listed) == len(tally.means):
        check.add("Total sum of squares", textbook.squares_about(np.concatenate(listed), grand))
    else:
        check.show("Total sum of squares", model.deviances.null)


def _observed_and_expected(lines: Lines, tally: Tally, term: str) -> None:
    model, count = tally.model, len(tally.means)
    name, is_binomial = words.quantity(model), model.family.is_binomial
    lines.append(
        f"Without {term} all groups share one {name}, which gives each an expected count, E. With "
        "it, each is fitted its observed count, O. The deviance falls by 2 × O × log(O/E) for each "
        f"count{', of those with the outcome and of those without' * is_binomial}. A count of zero "
        "adds nothing."
    )
    pooled = lines.show(f"Pooled {name}", num(tally.totals.sum()) / tally.sizes.sum())
    shares = []
    for level, (size, found) in enumerate(zip(tally.sizes, tally.totals, strict=True)):
        due = size * pooled
        counts = ([found, size - found], [due, size - due]) if is_binomial else ([found], [due])
        shares.append(textbook.deviance_share(*counts))
        if level < groups.MOST_GROUPS:
            lines.show(f"Expected in {tally.name(level)}", num(size) * pooled)
            lines.show(f"From {tally.name(level)}", shares[-1])
    if count > groups.MOST_GROUPS:
        lines.append(f"The other {count - groups.MOST_GROUPS:,} groups work alike.")
    lines.add(f"Deviance of {term}", [share.evaluate() for share in shares])


def _from_two_fits(lines: Lines, table: TermTests, shown: list[Change]) -> None:
    model = table._models[-1]
    left, name = "deviance", "Deviance"
    if model.family.is_linear:
        left, name = "residual sum of squares", "Sum of squares"
    method = f"take the {left} without it less the {left} with it."
    if model.family.free_parameters:
        method = (
            "double the gain in log likelihood. Each fit finds its own θ, so their deviances "
            "cannot be subtracted."
        )
    coding = " The factors are coded to sum to zero." * (table._kind == "3")
    lines.append(f"Fit the model with and without each term, and {method}{coding}")
    for change in shown:
        after, label = _deviance_with(table, change), f"{name} of {change.name}"
        if not model.family.free_parameters:
            lines.show(label, _fall(after + change.size, after))
            continue
        best = model.deviances.log_likelihood - (after - model.deviances.residual) / 2
        lines.show(label, 2 * (num(best) - (best - change.size / 2)))


def _deviance_with(table: TermTests, change: Change) -> float:
    """Of the larger of the two fits, on the scale of the largest model's deviance."""
    model, frame = table._models[-1], table.to_frame()
    terms, residual = list(model.recipe.formula.terms), model.deviances.residual
    if table._kind in ("1", "nested"):
        later = frame[change.position + 1 : len(terms) if table._kind == "1" else None]
        return residual + float(later["sum_sq" if "sum_sq" in later else "deviance"].sum())
    if table._kind != "2":
        return residual
    kept = [term for term in terms if not contains(term, terms[change.position])]
    return residual if kept == terms else model.deviances.of_terms(kept)[0]
