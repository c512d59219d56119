"""After a contrast's arithmetic: a check, its meaning, and its usual misreading."""

import numpy as np

from clusterglm.report import Table
from clusterglm.report.numbers import number
from clusterglm.teaching.contrasts.arithmetic import Arithmetic, is_two_way
from clusterglm.teaching.contrasts.question import Question, Row, model_behind
from clusterglm.teaching.fits import groups, words
from clusterglm.teaching.fits.balance import balance
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.worked import num


def _means(question: Question, row: Row) -> np.ndarray:
    return question.means[row.slots]


def _is_ordinary(question: Question, row: Row) -> bool:
    """Whether both sides of a pair are finite on the scale of the comparison."""
    with np.errstate(all="ignore"):
        values = question.scale.transform.of(_means(question, row))
    return question.is_pairwise and bool(np.isfinite(values).all())


def check(question: Question, arithmetic: Arithmetic) -> Lines:
    row, estimates, tally = question.lead, question.estimates, question.tally
    if row is None:
        return Lines()
    if _is_ordinary(question, row):
        return _from_second_to_first(question, row, arithmetic.by_coefficients)
    if estimates is None or estimates.basis.recipe.formula.random:
        return Lines()
    if tally is None:
        return balance(model_behind(estimates))
    return groups.check(tally, {question.cells[g.slot]: g.name for g in arithmetic.groups[:3]})


def _from_second_to_first(question: Question, row: Row, is_news: bool) -> Lines:
    (first, second), (target, start) = row.groups, _means(question, row)
    name = question.quantity
    opening = f"The model gives {second.name} a {name} of {number(start)}. " * is_news
    lines = Lines(
        [
            f"{opening}Applied to {second.name}, the {question.result} must lead to the {name} of "
            f"{first.name}, {number(target)}."
        ]
    )
    label = f"{name} of {first.name}"
    if question.scale.transform.name == "logit":
        odds = lines.show(f"Odds of {first.name}", row.estimate * num(start / (1 - start)))
        lines.show(label, odds / (1 + num(odds)))
    elif question.scale.is_ratio:
        lines.show(label, row.estimate * num(start))
    else:
        lines.show(label, num(start) + _difference(question, row))
    return lines


def _difference(question: Question, row: Row) -> float:
    return 0.0 if abs(row.estimate) < 1e-12 * np.abs(_means(question, row)).max() else row.estimate


def interpretation(question: Question) -> Lines:
    lines = Lines([Table("", question.frame.iloc[question.positions], question.notes)])
    row, estimates = question.lead, question.estimates
    if row is None:
        lines.append("The data do not determine any of these estimates.")
        return lines
    sentence = _meaning(question, row)
    is_adjusted = estimates and len(estimates.basis.design.variables) > 1 and not question.tally
    if estimates and estimates.slope:
        is_adjusted = not estimates.grid.axes.keys() <= {*estimates.grid.outer, estimates.slope}
    sentence = f"Adjusted for the other terms, {sentence}" if is_adjusted else f"T{sentence[1:]}"
    if question.tests:
        sentence += _verdict(question, row)
    lines.append(f"{sentence} {words.ASSOCIATION}" if question.plan else sentence)
    return lines


def _meaning(question: Question, row: Row) -> str:
    of, name, found = question.outcome, question.compared, question.interval(row)
    value, verb = number(row.estimate), "are" if name == "odds" else "is"
    first, second = row.groups[0].name, row.groups[-1].name
    place = (
        "in"
        if question.estimates is None
        or question.estimates.grid.factors.keys() >= set(question.estimates.grid.focus)
        else "at"
    )
    if question.is_per_group:
        chosen = ", at the chosen offset," * question.has_exposure
        return f"the estimated {question.result}{of} {place} {first}{chosen} is {value}{found}."
    if is_two_way(question):
        a, b, c, d = (group.name for group in row.groups)
        if question.scale.is_ratio:
            return f"the {name} ratio of {a} to {b} is {value} times that of {c} to {d}{found}."
        return (
            f"the gap from {b} to {a}, less the gap from {d} to {c}, is {value}"
            f"{_on_scale(question)}{found}."
        )
    if not question.is_pairwise:
        scale = " after undoing the log" if question.scale.is_ratio else _on_scale(question)
        return f"the contrast “{row.name}” is {value}{scale}{found}."
    if question.scale.is_ratio and row.estimate in (0, np.inf):
        direction = "lower" if row.estimate == 0 else "higher"
        return (
            f"the {name}{of} {verb} {direction} {place} {first} than {place} {second}, by a ratio "
            f"that has no finite estimate{found}."
        )
    if question.scale.is_ratio:
        that = "those" if name == "odds" else "that"
        return (
            f"the {name}{of} {place} {first} {verb} {value} times {that} {place} {second}{found}."
        )
    gap = _difference(question, row)
    size = f"{number(abs(gap))} {'higher' if gap > 0 else 'lower'} {place} {first} than"
    size = size if gap else f"the same {place} {first} as"
    found = found and f", a difference of {number(gap)}{found}"
    return f"the {name}{of} is {size} {place} {second}{found}."


def _on_scale(question: Question) -> str:
    scale = question.scale.transform.name
    return "" if scale == "identity" else f" on the {scale} scale"


def _verdict(question: Question, row: Row) -> str:
    hypothesis, is_ratio = question.hypothesis, question.scale.is_ratio
    low, high, p = row.numbers[["conf_low", "conf_high", "p_value"]]
    if not hypothesis.is_one_sided:
        if not low <= is_ratio <= high:
            return ""
        verdict = f" The interval includes {is_ratio:d}, so "
        if p < 1 - question.level:  # Holm's p-values are sharper than Bonferroni's intervals
            return f"{verdict}the direction rests on the p-value alone, whose method is sharper."
        return f"{verdict}the direction is not established."
    if np.isnan(p):
        return ""
    nulls = hypothesis.sides_and_nulls(np.array([-1, 1]), is_ratio)[1] + 0
    below, above = map(number, np.exp(nulls) if is_ratio else nulls)
    claims = {"less": f"below {above}", "greater": f"above {below}"}
    claim = claims.get(hypothesis.alternative, f"between {below} and {above}")
    shows = "shows" if p < 1 - question.level else "does not show"
    subject = "contrast" if question.is_interaction else question.result
    size = 100 * (1 - question.level)
    return f" At the {size:g}% level, the test {shows} that the {subject} is {claim}."


def mistake(question: Question) -> Lines:
    row = question.lead
    if row is None:
        return Lines(["NaN is not zero. It says that the data hold no answer."])
    if warning := _about_the_question(question):
        return Lines([warning])
    if question.is_per_group:
        return Lines([_about_a_group(question, row)])
    if not question.is_pairwise:
        return Lines(
            [
                "A contrast compares groups only if its weights sum to zero, and its p-value holds "
                "only if it was chosen before the data were seen."
            ]
        )
    first, second = _means(question, row)
    lines, is_known = Lines(), np.isfinite([first, second]).all() and second > 0
    if question.scale.transform.name == "logit":
        lines.append(
            "An odds ratio is not a ratio of probabilities, so it does not say how many times as "
            "likely the event is. It exaggerates that ratio, except for rare events."
        )
        if is_known:
            lines.show(f"Ratio of probabilities, {row.name}", num(first) / second)
    elif question.quantity == "probability" and question.scale.is_ratio:
        lines.append("A risk ratio is relative. How much probability is gained is the difference.")
        if is_known:
            lines.show(f"Difference, {row.name}", num(first) - second)
    elif question.quantity == "probability":
        lines.append("A difference of probabilities is in percentage points, not in per cent.")
        if is_known:
            gap = _difference(question, row)
            lines.show("Percentage points", 100 * num(gap))
            lines.show(f"Per cent of {row.groups[1].name}", 100 * (num(gap) / second))
    elif question.scale.is_ratio and question.scale.quantity == "mean":
        lines.append("The difference of two logs is the log of a ratio, not of a difference.")
    elif question.scale.is_ratio:
        lines.append(
            "A rate ratio is not a ratio of totals, which would also reflect how large the groups "
            "are and how long they were exposed."
        )
    else:
        lines.append(
            "Whether two groups' own intervals overlap is not a test of their difference. They can "
            "overlap while the interval for the difference excludes zero."
        )
    return lines


def _about_the_question(question: Question) -> str:
    """The mistake that goes with an unusual hypothesis or quantity, if this is one."""
    estimates = question.estimates
    if question.hypothesis.margin:
        return (
            "Failing to find a difference does not show that there is none; that takes a margin. "
            "The margin must be chosen before the data are seen."
        )
    if question.hypothesis.is_one_sided:
        return (
            "The side must be chosen before the data are seen. Choosing it to suit the estimate "
            "doubles the chance of a false finding."
        )
    if question.is_interaction:
        return (
            "A difference that is significant at one level and not at another does not show an "
            "interaction. Only a test of the two differences against each other does."
        )
    if estimates and (undone := estimates.transformation) and not undone.is_affine:
        comparison = ", which is larger" if undone.is_logarithmic else ""
        return (
            f"A {question.quantity} is not the ordinary mean of {undone.response}{comparison}. "
            "Do not multiply it by the number of rows to get a total."
        )
    if estimates and estimates.slope and question.is_pairwise:
        return (
            "One slope can be significant and another not, although they hardly differ. Test "
            "their difference, as here."
        )
    if estimates and estimates.slope:
        return (
            f"A slope is a rate of change, in the units of {estimates.slope}. Where the fit is "
            "curved, on the scale of the slope, it is not the change over a whole unit or more."
        )
    return ""


def _about_a_group(question: Question, row: Row) -> str:
    assert question.estimates
    name = question.result
    if question.estimates.separated.any():
        return (
            "A separated group's estimate is at the edge, but that does not make the outcome "
            "impossible or certain there. Report the other end of its interval."
        )
    if "credibility" in row.numbers:
        return (
            f"A pooled {name} is not the group's own, which the column raw gives. Part of any "
            "group's distance from the others is luck, so its own figure predicts it less well."
        )
    if question.estimates.basis.recipe.formula.random and not question.estimates.observed:
        return words.mistake(model_behind(question.estimates))
    if not np.isnan(row.numbers.get("raw", np.nan)):
        return (
            f"An adjusted {name} is a prediction from the model, not a summary of the group's own "
            f"rows. For {row.name} it is {number(row.estimate)}; the rows alone give "
            f"{number(row.numbers['raw'])}."
        )
    if question.quantity == "probability":
        return (
            "Probability, odds and log odds are three scales. A log odds of zero is a probability "
            "of one half, and a negative one is a probability below that."
        )
    return f"The interval is for the group's {name}. Single rows vary much more widely."
