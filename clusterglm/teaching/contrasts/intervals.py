"""How sure a contrast is: one row worked by its own method, and a separated row too."""

import numpy as np

from clusterglm.contrasts.estimates import Estimates
from clusterglm.families.links import Link
from clusterglm.inference.wald import critical_value
from clusterglm.report.numbers import number, p_value
from clusterglm.teaching.contrasts import differences
from clusterglm.teaching.contrasts.critical import Critical
from clusterglm.teaching.contrasts.question import Question, Row, model_behind
from clusterglm.teaching.fits import precision
from clusterglm.teaching.fits.precision import ErrorByHand
from clusterglm.teaching.lines import Lines, without_noise
from clusterglm.teaching.worked import exp, log, num


def intervals(question: Question) -> Lines:
    lines, estimates = Lines(), question.estimates
    if estimates is None or question.lead is None or precision.is_exact(model_behind(estimates)):
        return lines
    for row in [question.lead, *question.answered]:
        error, *limits = row.numbers[["std_error", *question.sides.values()]].to_numpy(float)
        is_open = row.numbers["conf_low"] < row.numbers["conf_high"]
        if np.isfinite([error, *limits]).all() and error > 0 and is_open:
            tests = question.tests
            if tests is None:
                _group(lines, question, estimates, row)
            elif tests.other_rows[row.position] < 0:
                _comparison(lines, question, estimates, row)
            else:
                differences.work_through(lines, question, row)
            break
    for row in question.answered:
        is_separated = estimates.separated[row.slots].any()
        if is_separated and np.isnan(row.numbers["std_error"]):
            _separated(lines, question, estimates, row)
            break
    return lines


def _working(question: Question, estimates: Estimates, row: Row, scale: Link) -> ErrorByHand:
    if question.tally is None:
        return ErrorByHand()
    if estimates.transformation:  # the tally is of the response as it was modelled
        if scale is not estimates.link:
            return ErrorByHand()
        scale = estimates.basis.family.link
    cells = question.cells[row.slots].tolist()
    is_rescaled = question.has_exposure and scale.name != "log"
    if is_rescaled or len(set(cells)) < len(cells):
        return ErrorByHand()
    return ErrorByHand.of(question.tally, dict(zip(cells, row.weights, strict=True)), scale.name)


def _group(lines: Lines, question: Question, estimates: Estimates, row: Row) -> None:
    model, transform, slot = model_behind(estimates), question.scale.transform, row.groups[0].slot
    scale, centre, error = estimates.link, estimates.eta[slot], estimates.std_error[slot]
    centre = float(without_noise(centre, 1e3 * error))
    working, found = _working(question, estimates, row, scale), Critical(question, row)
    detour = f", on the {scale.name} scale, where it is {number(centre)}" * (scale is not transform)
    lines.append(f"Take {row.name}{detour}. {working.source(model)}")
    working.show(lines, model, "Standard error", error, found.df)
    if scale is not transform:
        lines.append(
            f"The table's standard error is that times the rate at which the {question.result} "
            f"changes on the {scale.name} scale: the delta method."
        )
        lines.show("Table's standard error", num(error) * (row.numbers["std_error"] / error))
    found.explain(lines)
    critical = found.value
    ends = [num(centre) - num(critical) * error, num(centre) + num(critical) * error]
    if scale.is_decreasing:
        ends.reverse()
    for side, end, column in zip(("Lower", "Upper"), ends, ("conf_low", "conf_high"), strict=True):
        limit, label = row.numbers[column], f"{side} limit"
        with np.errstate(all="ignore"):
            reached = transform.of(scale.inverse(np.array(end.evaluate())))
        if not np.isclose(end.evaluate() if scale is transform else reached, limit, rtol=1e-6):
            lines.show(f"{label}, cut off at the edge of what is possible", limit)
        elif scale is transform:
            lines.show(label, end)
        else:
            eta = lines.show(f"{side} end, {scale.name} scale", end)
            halfway = label if transform.name == "identity" else f"{side} end, as a probability"
            lines.to_link(label, transform, lines.from_link(halfway, scale, eta))


def _comparison(lines: Lines, question: Question, estimates: Estimates, row: Row) -> None:
    model, is_ratio = model_behind(estimates), question.scale.is_ratio
    centre, error = row.estimate, row.numbers["std_error"]
    if is_ratio:
        centre, error = np.log(centre), error / centre
    critical, centre = Critical(question, row), float(without_noise(centre, 1e3 * error))
    working = _working(question, estimates, row, question.scale.transform)
    source = working.source(model)
    if not (
        working.formula
        or estimates.is_linear
        or (model.family.link.name == "identity" and not estimates.transformation)
    ):
        source = source.replace(
            " of the coefficients.", " of the coefficients, by the delta method."
        )
    lines.append(f"Take {row.name}{', on the log scale' * is_ratio}. {source}")
    if is_ratio:
        lines.show("Log of the ratio", log(row.estimate))
    working.show(lines, model, "Standard error" + " of the log" * is_ratio, error, critical.df)
    _statistic(lines, question, centre, error, precision.statistic_name(critical.df))
    critical.explain(lines)
    reach = num(critical.value) * error
    for side in question.sides:
        end = centre - reach if side == "Lower" else centre + reach
        lines.show(f"{side} limit", exp(end) if is_ratio else end)
    lines.append(f"The {critical.p_value_name} is {p_value(row.numbers['p_value'])}.")


def _statistic(lines: Lines, question: Question, centre: float, error: float, name: str) -> None:
    is_ratio = question.scale.is_ratio
    (null,) = question.hypothesis.sides_and_nulls(np.array([centre]), is_ratio)[1]
    if not null:
        lines.show(name, num(centre) / error)
        return
    bound = log(np.exp(null)) if is_ratio else num(null)
    lines.append(
        "Equivalence needs two one-sided tests, one at each end of the margin. The nearer end "
        "gives the weaker evidence, and so decides."
        if question.is_equivalence
        else "The test measures the estimate from the margin, not from no difference."
    )
    lines.show(name, (centre - bound) / error)


def _separated(lines: Lines, question: Question, estimates: Estimates, row: Row) -> None:
    model, tally, found = model_behind(estimates), question.tally, question.interval(row)
    opening = f"For {row.name}, separation leaves no standard error."
    if not found:
        lines.append(opening)
        return
    if not estimates.groupwise or not (question.is_per_group or question.is_pairwise):
        lines.append(
            f"{opening} Its limits rest on score tests, for which the model is refitted with the "
            f"separated estimate held at each value in turn{found}."
        )
        return
    lines.append(
        f"{opening} The score method takes the variance at the hypothesis instead of at the "
        f"estimate, and keeps the values that it does not reject{found}."
    )
    if tally is None or not model.family.known_dispersion:
        return
    (means, sizes), is_binomial = question.counts(row), model.family.is_binomial
    if question.is_per_group:
        z2, size = num(critical_value(model.estimator.df, question.level)) ** 2, num(sizes[0])
        if means[0] == 0:
            limit = z2 / (size + z2 if is_binomial else size)
            lines.show(f"Highest {question.quantity} kept", limit)
        else:
            lines.show("Lowest probability kept", size / (size + z2))
    elif means[0] != means[1] and not question.hypothesis.margin:
        differences.score_statistic(lines, question, row)
