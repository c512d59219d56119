"""The solution for a model of groups alone, from each group's totals to its coefficient."""

import numpy as np

from clusterglm.report.numbers import number
from clusterglm.teaching import textbook
from clusterglm.teaching.fits import precision, words
from clusterglm.teaching.fits.coefficients import coefficient_table
from clusterglm.teaching.fits.tally import Tally
from clusterglm.teaching.lines import Lines, first_few
from clusterglm.teaching.worked import Step, exp, log, num

MOST_GROUPS = 5


def steps(tally: Tally) -> list[Step]:
    model, levels = tally.model, tally.factor.levels
    with np.errstate(all="ignore"):
        extreme = np.flatnonzero(np.isinf(model.family.link.of(tally.means))).tolist()
    columns = _columns(tally)
    # The reference level leads, since the other coefficients are measured from it.
    order = list(range(len(levels))) if columns is None else list(columns)
    shown = first_few(order, [level for level in order if level in extreme], MOST_GROUPS)

    estimates = Lines([tally.method()])
    if len(shown) < len(levels):
        estimates.append(f"Here are {len(shown)} of the {len(levels):,} groups; all work alike.")
    means = {level: tally.mean(estimates, level) for level in shown}
    coefficients = Lines()
    etas = _on_link(coefficients, tally, means)
    _coefficients(coefficients, tally, etas, columns)

    spread = Lines()
    precision.dispersion(spread, model, listed_squares(spread, tally))
    finite = [level for level in shown if level not in extreme]
    if columns is not None and finite:
        is_gap = model.recipe.formula.intercept and len(finite) > 1
        weights = {finite[1]: 1.0, finite[0]: -1.0} if is_gap else {finite[0]: 1.0}
        working = precision.ErrorByHand.of(tally, weights, model.family.link.name)
        precision.test(spread, model, columns[finite[is_gap]], working)
    return [
        Step("Estimate each group", *estimates),
        Step("Coefficients", *coefficients),
        *([Step("Precision", *spread)] if spread else []),
        Step("Check", *check(tally, {x: tally.name(x) for x in (finite or shown)[:3]})),
        Step("Interpretation", _reading(tally)),
    ]


def _columns(tally: Tally) -> dict[int, int] | None:
    """Each level's coefficient, in their order; None unless the columns are indicators."""
    factor, intercept = tally.factor, tally.model.recipe.formula.intercept
    chosen = (factor.reduced if intercept else factor.full).chosen
    if chosen is None:
        return None
    levels = [*np.setdiff1d(np.arange(len(factor.levels)), chosen).tolist(), *chosen.tolist()]
    return {level: column for column, level in enumerate(levels)}


def _on_link(lines: Lines, tally: Tally, means: dict[int, float]) -> dict[int, float]:
    link, name, etas = tally.model.family.link, words.on_link(tally.model), {}
    if link.name == "logit":
        lines.append("The odds are p/(1 − p), and the logit link is their natural logarithm.")
    elif link.name != "identity":
        lines.append(f"Apply the {link.name} link.")
    for level, mean in means.items():
        label = tally.name(level)
        if link.name == "logit":
            odds = lines.odds(f"Odds of {label}", mean)
            etas[level] = lines.show(f"Log odds of {label}", log(odds))
        else:
            etas[level] = lines.to_link(f"{name} of {label}", link, mean)
    if np.isinf(list(etas.values())).any():
        lines.append(
            "An infinite value is separation: all of that group's outcomes are the same, so the "
            "likelihood keeps rising as its value runs off, and the limit is reported."
        )
    return etas


def _coefficients(
    lines: Lines, tally: Tally, etas: dict[int, float], columns: dict[int, int] | None
) -> None:
    model, name = tally.model, words.on_link(tally.model)
    if columns is None:
        lines.append(f"The factor's coding writes each group's {name} in these coefficients.")
    elif model.recipe.formula.intercept:
        (reference, base), *others = etas.items()
        lines.append(
            f"The intercept is the {name} of {tally.name(reference)}, the reference. "
            "Each other coefficient is a group's difference from it."
        )
        for level, eta in others:
            lines.show(f"Coefficient of {tally.name(level)}", num(eta) - base)
        if model.family.link.name == "log" and others:
            lines.append(
                f"Its exponential is the group's {words.quantity(model)} over the reference's."
            )
            for level, eta in others:
                lines.show(
                    f"{tally.name(level)} relative to {tally.name(reference)}", exp(num(eta) - base)
                )
    else:
        lines.append(f"There is no intercept, so each coefficient is one group's {name}.")
    shown = None if columns is None else [columns[level] for level in etas]
    lines.append(coefficient_table(model, shown))


def listed_squares(lines: Lines, tally: Tally) -> float | None:
    """The residual sum of squares, written out if every row of a linear model can be."""
    model, levels = tally.model, tally.factor.levels
    if not model.family.is_linear or model.recipe.weights or len(levels) > MOST_GROUPS:
        return None
    blocks = [rows for level in range(len(levels)) if (rows := tally.rows(level))]
    if len(blocks) < len(levels) or not model.df_residual:
        return None
    groups = {tally.name(level): rows.response for level, rows in enumerate(blocks)}
    return textbook.within_squares(lines, groups)


def check(tally: Tally, labels: dict[int, str]) -> Lines:
    """Undo the link for these levels or, if there is none to undo, add up their residuals."""
    model, link = tally.model, tally.model.family.link
    if link.name == "identity":
        weighted = "weighted " * bool(model.recipe.weights)
        lines = Lines([f"Within a group the {weighted}residuals must sum to zero."])
        for level, label in labels.items():
            tally.residuals(lines, level, label)
        return lines
    name = words.quantity(model)
    lines = Lines([f"Undoing the {link.name} link must return the {name}."])
    for level, label in labels.items():
        with np.errstate(all="ignore"):
            lines.from_link(f"{name} of {label}", link, link.of(tally.means)[level])
    return lines


def _reading(tally: Tally) -> str:
    model, factor = tally.model, tally.factor
    subject = f"The estimated {words.quantity(model)} of {words.outcome(model)}"
    high, low = int(tally.means.argmax()), int(tally.means.argmin())
    if np.isclose(tally.means[high], tally.means[low], rtol=1e-12, atol=0):
        return f"{subject} is {number(tally.means[high])} at every level of {factor.title}."
    return (
        f"{subject} is highest where {factor.title} is {factor.levels[high]}, at "
        f"{number(tally.means[high])}, and lowest where it is {factor.levels[low]}, at "
        f"{number(tally.means[low])}. {words.ASSOCIATION}"
    )
