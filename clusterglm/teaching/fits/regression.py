"""The solution for any model: how the coefficients were found, and what they say of one row."""

from typing import NamedTuple

import numpy as np

from clusterglm.data import Block
from clusterglm.design.layout import Layout
from clusterglm.formula import Factor
from clusterglm.models.model import Model
from clusterglm.report.numbers import number
from clusterglm.teaching.fits import precision, words
from clusterglm.teaching.fits.balance import balance
from clusterglm.teaching.fits.coefficients import CoefficientSums, coefficient_table, coefficients
from clusterglm.teaching.fits.ids import id_variable
from clusterglm.teaching.lines import MOST_TERMS, Lines, without_noise
from clusterglm.teaching.worked import Step, exp, num, total


class Effect(NamedTuple):
    """A coefficient, less a `baseline` one if given, that can be read without the others."""

    change: str
    column: int
    baseline: int | None = None


def steps(model: Model) -> list[Step]:
    if not model.coefficients.rank:
        return [Step("Estimate the coefficients", "There are none to estimate.")]
    estimates, effect = Lines(), _effect(model)
    if not _straight_line(estimates, model):
        estimates.append(_method(model))
    estimates.append(coefficient_table(model))
    spread = Lines()
    precision.dispersion(spread, model)
    finite = np.flatnonzero(coefficients(model).std_error > 0)
    if len(finite):
        precision.test(spread, model, effect.column if effect else int(finite[-1]))
    titled = {
        "Estimate the coefficients": estimates,
        "Predict one row": _prediction(model),
        "Precision": spread,
        "Check": balance(model),
        "Interpretation": _reading(model, effect),
    }
    if ids := id_variable(model):
        titled["Interpretation"].append(
            f"The slope of {ids.name} means something only if its values are amounts, and they "
            "look like IDs."
        )
        if len(model.design.variables) == 1:  # the lesson is the mistake, not this slope's test
            del titled["Predict one row"], titled["Precision"]
    return [Step(title, *lines) for title, lines in titled.items() if lines]


def _method(model: Model) -> str:
    if model.family.is_linear:
        how = "solves the normal equations, one for each coefficient, together"
    else:
        how = "finds the coefficients together, repeating weighted least squares until they settle"
    method = f"{words.criterion(model)} {how}."
    if model.coefficients.cone:
        method += (
            " Some rows are separated: the fit to them improves without end as a coefficient runs "
            "off, so its limit is reported. The finite coefficients come from the other rows."
        )
    return method


def _straight_line(lines: Lines, model: Model) -> bool:
    """Write out the formulas for an intercept and one slope, if that is the model."""
    design = model.design
    is_line = design.width == 2 == model.coefficients.rank and design.order[0] == ()
    is_plain = model.family.is_linear and not (design.factors or model.recipe.offsets)
    if not (is_line and is_plain and len(design.variables) == 1 and model.solution):
        return False
    (name,), rows = design.variables, model.training("This").rows

    def moments(x0: float, y0: float) -> np.ndarray:
        def add_up(block: Block) -> np.ndarray:
            x, y = block.values[name].astype(float).ravel() - x0, block.response - y0
            return np.array([block.weigh(z).sum() for z in (x**0, x, y, x * x, x * y, abs(x * y))])

        return rows.total(add_up)

    size, x_total, y_total = moments(0, 0)[:3]
    sxx, sxy, spread = moments(x_total / size, y_total / size)[3:]
    lines.append(
        f"{words.criterion(model)} gives the slope Sxy/Sxx, where Sxy adds up the products of the "
        f"deviations of {name} and {words.outcome(model)} from their means, and Sxx the squared "
        f"deviations of {name}. The line passes through the two means."
    )
    x_mean = lines.show(f"Mean of {name}", num(x_total) / size)
    y_mean = lines.show(f"Mean of {words.outcome(model)}", num(y_total) / size)
    if isinstance(rows, Block) and rows.size <= MOST_TERMS and rows.weights is None:
        dx = without_noise(rows.values[name].ravel() - x_mean, abs(x_mean))
        dy = without_noise(rows.response - y_mean, abs(y_mean))
        lines.show("Sxy", total(num(a) * b for a, b in zip(dx, dy, strict=True)))
        lines.show("Sxx", total(num(a) ** 2 for a in dx))
    slope = lines.show("Slope", num(float(without_noise(sxy, spread))) / sxx)
    lines.show("Intercept", y_mean - num(slope) * x_mean)
    return True


def _prediction(model: Model) -> Lines:
    if model.solution is None:
        return Lines()
    rows = model.training("This").rows
    heads = [rows[:1]] if isinstance(rows, Block) else rows.total(lambda block: [block[:1]])
    row = next(head for head in heads if head.size)
    offset = 0.0 if row.offset is None else float(row.offset[0])
    limit = float(model.linear_predictor(row, are_new=False)[0]) - offset
    sums = CoefficientSums(model, {"row 1": Layout(model.design).matrix(row).toarray()[0]})
    lines = Lines(["For the first row fitted, multiply each coefficient by its column."])
    lines.append(sums.table())
    link = model.family.link
    label = "Fitted value" if link.name == "identity" else "Linear predictor"
    eta = sums.add_up(lines, label if row.offset is None else "Sum", "row 1", limit)
    if row.offset is not None:
        eta = lines.show(f"{label}, with the offset", num(eta) + offset)
    fitted = lines.from_link("Fitted value", link, eta)
    lines.show("Residual", num(row.response[0]) - fitted)
    return lines


def _effect(model: Model) -> Effect | None:
    """The first main effect whose data columns enter no other term."""
    design, estimate = model.design, coefficients(model).estimate
    if model.coefficients.aliased.any():  # a coefficient may then stand for other columns too
        return None
    learned = {name for name, f in design.factors.items() if f.is_learned}
    for term in design.order:
        others = [name for other in design.order if other != term for name in other]
        if len(term) != 1 or term[0] in others:
            continue
        variable, columns = design.variables[term[0]], design.columns_of(term).tolist()
        shared = {c for name in set(others) - learned for c in design.variables[name].columns}
        if shared.intersection(variable.columns) and term[0] not in learned:
            continue
        if isinstance(variable, Factor):
            effect = _first_gap(variable, columns)
        elif variable.width == 1:
            effect = Effect(_rise(model, term[0]), columns[0])
        else:
            continue
        if effect and np.isfinite(estimate[[j for j in effect[1:] if j is not None]]).all():
            return effect
    return None


def _rise(model: Model, name: str) -> str:
    """A column of zeros and ones is a yes or a no, not an amount."""
    if name in model.sample.indicators:
        return f"Having {name} = 1 instead of 0"
    return f"An increase of 1 in {name}"


def _first_gap(factor: Factor, columns: list[int]) -> Effect | None:
    is_full, levels = len(columns) == len(factor.levels), factor.levels
    chosen = (factor.full if is_full else factor.reduced).chosen
    if chosen is None or len(levels) < 2:
        return None
    level = chosen[int(is_full)]
    reference = 0 if is_full else np.setdiff1d(np.arange(len(levels)), chosen)[0]
    change = f"Having {factor.title} {levels[level]} instead of {levels[reference]}"
    return Effect(change, columns[1], columns[0]) if is_full else Effect(change, columns[0])


def _reading(model: Model, effect: Effect | None) -> Lines:
    name, outcome, link = words.quantity(model), words.outcome(model), model.family.link
    estimate, lines = coefficients(model).estimate, Lines()
    if not model.design.variables:
        value = lines.from_link(name, link, estimate[0])
        lines.append(f"The estimated {name} of {outcome} is {number(value)}.")
        return lines
    if effect is None:
        lines.append(
            "These coefficients are hard to read one at a time, so read the model through its "
            "predictions or contrasts. They describe association, and do not show cause."
        )
        return lines
    size = estimate[effect.column]
    if effect.baseline is not None:
        size = lines.show("Difference of coefficients", num(size) - estimate[effect.baseline])
    if link.name in ("logit", "log"):
        name = "odds" if link.name == "logit" else name
        ratio = lines.show(f"{name} ratio", exp(size))
        result = f"{number(ratio)} times the {name} of {outcome}"
    elif size == 0:
        result = f"no change in the {name} of {outcome}"
    else:
        scale = "" if link.name == "identity" else f" on the {link.name} scale"
        direction = "higher" if size > 0 else "lower"
        result = f"a {name} of {outcome} that is {number(abs(size))} {direction}{scale}"
    held = ", with the other terms held fixed" * (len(model.design.variables) > 1)
    lines.append(f"{effect.change} goes with {result}{held}. {words.ASSOCIATION}")
    return lines
