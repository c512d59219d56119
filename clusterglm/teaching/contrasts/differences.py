"""The test and interval of a comparison by the score method, or from the groups' own limits."""

import numpy as np

from clusterglm.contrasts.mover import RecoveredPairs
from clusterglm.contrasts.score_tests import CountedPairs
from clusterglm.inference.roots import crossing
from clusterglm.report.numbers import number, p_value
from clusterglm.teaching.contrasts.critical import Critical
from clusterglm.teaching.contrasts.question import Question, Row
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.worked import Calculation, num, sqrt


def work_through(lines: Lines, question: Question, row: Row) -> None:
    tests, critical = question.tests, Critical(question, row)
    assert tests
    lines.append(f"Take {row.name}. Its standard error moves with its estimate, so it is not used.")
    critical.explain(lines)
    if isinstance(tests.other, RecoveredPairs):
        _recovered(lines, question, row, tests.other, critical.value)
        return
    lines.append("The score method takes the variance at the hypothesis, not at the estimates.")
    if not question.hypothesis.margin:
        score_statistic(lines, question, row)
    _score_limits(lines, question, row)
    if question.hypothesis.margin:
        _by_inversion(lines, question, row)


def score_statistic(lines: Lines, question: Question, row: Row) -> None:
    means, sizes = question.counts(row)
    totals = means * sizes
    lines.append(f"If the groups do not differ, they share one {question.quantity}.")
    both = (num(totals[0]) + totals[1]) / (num(sizes[0]) + sizes[1])
    pooled = num(lines.show(f"Pooled {question.quantity}", both))
    shared = _variance(question, pooled) * (1 / num(sizes[0]) + 1 / num(sizes[1]))
    lines.show("Score statistic", (num(means[0]) - means[1]) / _error(question, row, shared))
    lines.append(f"The table's p-value, {p_value(row.numbers['p_value'])}, comes from this.")


def _score_limits(lines: Lines, question: Question, row: Row) -> None:
    means, sizes = question.counts(row)
    if question.scale.is_ratio:
        lines.append("The limits are the ratios at which the statistic reaches that value.")
        _found_limits(lines, question, row)
        return
    lines.append(
        "The limits are the differences at which the statistic reaches the critical value. They "
        "are found by search, and checked at the likeliest pair of values with that difference."
    )
    for side, column in question.sides.items():
        limit = lines.show(f"{side} limit", float(row.numbers[column]))
        first, second = map(num, _likeliest(question, means, sizes, limit))
        variance = _variance(question, first) / sizes[0] + _variance(question, second) / sizes[1]
        lines.show("Statistic there", (num(row.estimate) - limit) / _error(question, row, variance))


def _found_limits(lines: Lines, question: Question, row: Row) -> None:
    for side, column in question.sides.items():
        lines.show(f"{side} limit", float(row.numbers[column]))


def _by_inversion(lines: Lines, question: Question, row: Row) -> None:
    null = "at the margin" if question.hypothesis.margin else f"{question.scale.is_ratio:d}"
    lines.append(
        f"The statistic, {number(row.numbers['statistic'])}, is the critical value at which a "
        f"limit would be {null}. It gives the table's p-value, {p_value(row.numbers['p_value'])}."
    )


def _variance(question: Question, mean: Calculation) -> Calculation:
    return mean * (1 - mean) if question.quantity == "probability" else mean


def _error(question: Question, row: Row, variance: Calculation) -> Calculation:
    """With the dispersion, or with Miettinen and Nurminen's factor n / (n − 1)."""
    tests, estimates = question.tests, question.estimates
    assert tests and estimates and isinstance(tests.other, CountedPairs)
    if not estimates.basis.family.known_dispersion:
        return sqrt(estimates.basis.dispersion * variance)
    factor, trials = (
        tests.other.factor[tests.other_rows[row.position]],
        question.counts(row)[1].sum(),
    )
    return sqrt(variance if factor == 1 else variance * (num(trials) / (trials / factor)))


def _likeliest(
    question: Question, means: np.ndarray, sizes: np.ndarray, difference: float
) -> np.ndarray:
    """The two groups' values of greatest likelihood, given their difference."""
    assert question.estimates
    family, gaps = question.estimates.basis.family, np.array([difference, 0])

    def against(second: np.ndarray) -> np.ndarray:
        return np.array([sizes @ ((second + gaps - means) / family.variance(second + gaps))])

    most = min(1, 1 - difference) if family.is_binomial else means.max() + abs(difference)
    return crossing(against, np.array([max(0.0, -difference)]), np.array([float(most)])) + gaps


def _recovered(
    lines: Lines, question: Question, row: Row, method: RecoveredPairs, critical: float
) -> None:
    assert question.tests and question.estimates
    place, link = question.tests.other_rows[row.position], question.estimates.link
    slots, r = row.slots, float(method.correlation[place])
    if method.is_joint[place]:
        lines.append(
            f"The two estimates have correlation {number(r)}. The limits are the least and "
            f"greatest value over their joint confidence region on the {link.name} scale."
        )
        _found_limits(lines, question, row)
        _by_inversion(lines, question, row)
        return
    r = 0.0 if abs(r) < 1e-9 else r
    lines.append(
        f"The MOVER method starts from each group's own limits, made on the {link.name} scale with "
        f"that critical value. The two estimates have correlation {number(r)}."
    )
    means, (lows, highs) = question.means[slots], method.group_limits(slots, np.full(2, critical))
    falls, rises = [], []
    for group, mean, low, high in zip(row.groups, means, lows, highs, strict=True):
        falls.append(num(lines.show(f"{group.name} can fall by", num(mean) - low)))
        rises.append(num(lines.show(f"{group.name} can rise by", num(high) - mean)))

    def reach(a: Calculation, b: Calculation) -> Calculation:
        return sqrt(a**2 + b**2 - 2 * num(r) * a * b if r else a**2 + b**2)

    if question.scale.is_ratio:
        lines.append("The limits are the k at which first − k × second can just reach zero.")
        _found_limits(lines, question, row)
    else:
        ends = {
            "Lower": num(row.estimate) - reach(falls[0], rises[1]),
            "Upper": num(row.estimate) + reach(rises[0], falls[1]),
        }
        for side in question.sides:
            lines.show(f"{side} limit", ends[side])
    _by_inversion(lines, question, row)
