"""Problems on counts of an event: odds, separation, and the deviance test."""

import functools
import math
import operator
import random

import numpy as np
import pandas as pd
from scipy import special

from clusterglm.families.links import LINKS
from clusterglm.report.numbers import number
from clusterglm.teaching import textbook
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.practice.marking import QuestionPart, Quotient
from clusterglm.teaching.practice.problem import Problem
from clusterglm.teaching.practice.stories import SETTINGS, Setting, yes_or_no
from clusterglm.teaching.worked import log, num

# Events in 20 whose odds end within two decimals: 0.25, 1, 1.5, 3, 4 and 9.
_EVENTS_IN_20 = [4, 10, 12, 15, 16, 18]
_FIT = "Fit the logistic model cbind(events, others) ~ 0 + C(cluster)."
_BASE_10 = "That is the logarithm to base 10. Use the natural one."
_CRITICAL = {df: round(float(special.chdtri(df, 0.05)), 2) for df in (1, 2, 3, 4)}


def odds(draw: random.Random) -> Problem:
    while True:  # until the odds ratio of A to C is a whole number of quarters
        first, second, third = draw.sample(_EVENTS_IN_20, 3)
        if 4 * first * (20 - third) % (third * (20 - first)) == 0:
            break
    setting, data = _counts(draw, {"A": first, "B": second, "C": third})
    doing, eta = setting.happening, draw.choice([-1.5, -1.2, -0.8, -0.4, 0.3, 0.6, 1.1, 1.6])

    a = Lines([f"Divide those who {setting.happened} by all the {setting.people} in A."])
    p_a = _probability(a, data, "A")
    b = Lines(["The odds are p/(1 − p)."])
    odds_a = b.odds("Odds of A", p_a)
    c = Lines([f"With no intercept, a coefficient is its cluster's log odds of {doing}."])
    odds_b = c.odds("Odds of B", _probability(c, data, "B"))
    log_b = c.show("Log odds of B", log(odds_b))
    d = Lines()
    p_c = _probability(d, data, "C")
    ratio = d.show("Odds ratio, A over C", num(odds_a) / d.odds("Odds of C", p_c))
    d.append(f"The odds of {doing} in A are {number(ratio)} times those in C.")
    e = Lines(["This is the ratio of the probabilities, which is nearer 1 than the odds ratio."])
    risk = e.show("Risk ratio, A over C", num(p_a) / p_c)
    f = Lines(["Undo the logit."])
    predicted = f.from_link("Probability", LINKS["logit"], eta)
    return Problem(
        f"{_story(setting)}\n{_FIT}",
        data,
        QuestionPart(
            f"Find the probability of {doing} in cluster A.",
            p_a,
            1,
            a,
            {
                "That is the odds. Divide by everyone, not by the others.": odds_a,
                f"That is the probability of not {doing}.": 1 - p_a,
            },
        ),
        QuestionPart(
            "Find the odds in cluster A.",
            odds_a,
            1,
            b,
            {"That is the probability.": p_a, "Those are the odds against.": 1 / odds_a},
            (_odds_of, "a"),
        ),
        QuestionPart(
            "Find the coefficient of cluster B.",
            log_b,
            2,
            c,
            {
                _BASE_10: math.log10(odds_b),
                "That is the odds: take their logarithm.": odds_b,
                "That is the log of the probability, not of the odds.": math.log(second / 20),
            },
        ),
        QuestionPart(
            "Find the odds ratio of A to C.",
            ratio,
            2,
            d,
            {
                "That is the ratio of the probabilities, not of the odds.": risk,
                "That is the odds ratio of C to A.": 1 / ratio,
                "That is its logarithm.": math.log(ratio),
            },
            (Quotient(p_c / (1 - p_c)), "b"),
        ),
        QuestionPart(
            f"How many times as likely is {doing} in A as in C?",
            risk,
            1,
            e,
            {
                "That is the odds ratio. “As likely” compares probabilities.": ratio,
                "That compares C with A.": 1 / risk,
            },
            (Quotient(p_c), "a"),
        ),
        QuestionPart(
            f"A fourth cluster has the coefficient {eta}. Find its probability of {doing}.",
            predicted,
            2,
            f,
            {
                "That is the odds. Divide them by 1 plus themselves.": math.exp(eta),
                "The sign of the coefficient has been reversed.": 1 - predicted,
            },
        ),
    )


def separation(draw: random.Random) -> Problem:
    events = [*draw.sample(_EVENTS_IN_20, 2), draw.choice([0, 20]), None]
    draw.shuffle(events)
    in_20 = dict(zip("ABCD", events, strict=True))
    setting, data = _counts(draw, in_20)
    empty = next(name for name, count in in_20.items() if count is None)
    extreme = next(name for name, count in in_20.items() if count in (0, 20))
    is_none, doing = in_20[extreme] == 0, setting.happening
    size = int(data.set_index("cluster").loc[extreme].sum())

    a = Lines([f"Cluster {empty} has no {setting.people}, so the data say nothing about it."])
    b = Lines(
        [
            f"{'None' if is_none else 'All'} of the {setting.people} in {extreme} "
            f"{setting.happened}, so the likelihood keeps rising as its coefficient runs off."
        ]
    )
    c = Lines()
    limit = c.show(
        f"Log odds of {extreme}", log(c.odds(f"Odds of {extreme}", _probability(c, data, extreme)))
    )
    d = Lines(
        [
            "The score method keeps each p that is within z standard errors of the estimate, "
            f"taking the variance p(1 − p)/n at that p. At an estimate of {1 - is_none}, this "
            f"solves to {'z²' if is_none else 'n'}/(n + z²)."
        ]
    )
    z2 = num(1.96) ** 2
    end = d.show("Other end", (z2 if is_none else num(size)) / (size + z2))
    low, high = map(number, sorted([end, 1 - is_none]))
    e = Lines([f"The data allow any probability from {low} to {high}."])
    return Problem(
        f"{_story(setting)}\n{_FIT}",
        data,
        QuestionPart(
            "For which cluster can nothing be estimated?",
            empty,
            1,
            a,
            {"That cluster has data, and a probability can be estimated for it.": extreme},
        ),
        QuestionPart(
            "Which cluster is separated?",
            extreme,
            1,
            b,
            {"That cluster is empty, not separated.": empty},
        ),
        QuestionPart(
            "What does the separated cluster's coefficient tend to?",
            limit,
            1,
            c,
            {"That is the probability, not the log odds.": 1.0 - is_none},
        ),
        QuestionPart(
            "One end of the 95% score interval for its probability is the estimate. Find the "
            "other, with z = 1.96.",
            end,
            3,
            d,
            {
                "That is Wald's interval, which has no width here.": 1.0 - is_none,
                "That is for the opposite outcome.": 1 - end,
            },
        ),
        QuestionPart(
            f"Do the data show that {doing} is {'impossible' if is_none else 'certain'} there, yes "
            "or no?",
            "no",
            1,
            e,
        ),
    )


def deviance(draw: random.Random) -> Problem:
    setting, count = draw.choice(SETTINGS), draw.choice([2, 3, 3, 4])
    while True:  # until the pooled probability is in tenths, and the verdict is not a near thing
        sizes, centre = np.array(draw.choices([20, 30, 40, 50], k=count)), draw.uniform(0.3, 0.7)
        events = np.array([round(n * (centre + draw.uniform(-0.22, 0.22))) for n in sizes])
        due = sizes * events.sum() / sizes.sum()
        cells = np.array([events, sizes - events]), np.array([due, sizes - due])
        size = 2 * special.rel_entr(*cells).sum()
        is_clear = (
            size > 1
            and abs(size / _CRITICAL[count - 1] - 1) > 0.05
            and abs(size - 2 * (count - 1)) > 1
        )
        if 10 * events.sum() % sizes.sum() == 0 and is_clear:
            break
    names, df = list("ABCD"[:count]), count - 1

    a = Lines([f"Pool the clusters, and divide those who {setting.happened} by everyone."])
    pooled = a.show("Pooled probability", num(events.sum()) / sizes.sum())
    b = Lines()
    expected = b.show("Expected in A", num(sizes[0]) * pooled)
    c = Lines(
        [
            "The model with clusters fits each observed count, O. The null model expects E. The "
            f"deviance falls by 2 × O × log(O/E) for each count, of those who {setting.happened} "
            "and of the others."
        ]
    )
    for name, n in zip(names[1:], sizes[1:], strict=True):
        c.show(f"Expected in {name}", num(n) * pooled)
    shares = [
        c.show(f"From {name}", textbook.deviance_share(cells[0][:, j], cells[1][:, j]))
        for j, name in enumerate(names)
    ]
    fall = c.add("Fall in deviance", shares)
    d = Lines([f"The clusters have {count} coefficients, and the null model has 1."])
    d.show("Degrees of freedom", num(count) - 1)
    differ = fall > _CRITICAL[df]
    e = Lines(
        [
            f"The fall is {'above' if differ else 'below'} {_CRITICAL[df]}, so the data "
            f"{'' if differ else 'do not '}show that the probability of {setting.happening} "
            "differs."
        ]
    )
    f = Lines(["AIC charges 2 for each coefficient. The model with the lower AIC is preferred."])
    aic = f.show("Difference in AIC", fall - 2 * num(df))
    points = ", ".join(map(str, _CRITICAL.values()))
    return Problem(
        f"{_story(setting)}\nCompare the logistic model cbind(events, others) ~ C(cluster) with "
        "the null model, ~ 1.",
        pd.DataFrame({"cluster": names, "events": events, "others": sizes - events}),
        QuestionPart(
            f"Find the null model's probability of {setting.happening}.",
            pooled,
            1,
            a,
            {
                "That averages the clusters' probabilities. Pool their counts.": float(
                    np.mean(events / sizes)
                ),
                "That is the odds.": pooled / (1 - pooled),
            },
        ),
        QuestionPart(
            f"Under the null model, find the expected number in cluster A who {setting.happened}.",
            expected,
            1,
            b,
            {"That is the observed count.": float(events[0])},
            (Quotient(1 / sizes[0]), "a"),
        ),
        QuestionPart(
            "By how much do the clusters lower the deviance?",
            fall,
            3,
            c,
            {
                "The factor of 2 is missing.": fall / 2,
                _BASE_10: fall / math.log(10),
                "That counts only the events. Add the terms of the others.": 2
                * special.rel_entr(events, due).sum(),
                "That is Pearson's statistic, not the deviance.": float(
                    ((cells[0] - cells[1]) ** 2 / cells[1]).sum()
                ),
            },
        ),
        QuestionPart(
            "On how many degrees of freedom is that fall?",
            df,
            1,
            d,
            {"The null model has a coefficient too.": count},
        ),
        QuestionPart(
            f"The 5% points of χ² on 1 to 4 degrees of freedom are {points}. Do the data show that "
            "the clusters differ, yes or no?",
            yes_or_no(differ),
            1,
            e,
        ),
        QuestionPart(
            "Find the null model's AIC less that of the model with clusters.",
            aic,
            1,
            f,
            {
                "AIC charges 2 for a coefficient, not 1.": fall - df,
                "The charge counts against the larger model.": fall + 2 * df,
            },
            (functools.partial(operator.add, -2 * df), "c"),
        ),
    )


def _counts(
    draw: random.Random, events_in_20: dict[str, int | None]
) -> tuple[Setting, pd.DataFrame]:
    """None makes a cluster without members."""
    setting, rows = draw.choice(SETTINGS), []
    for name, events in events_in_20.items():
        twenties = 0 if events is None else draw.randint(1, 5)
        rows.append((name, twenties * (events or 0), twenties * (20 - (events or 0))))
    return setting, pd.DataFrame(rows, columns=["cluster", "events", "others"])


def _story(setting: Setting) -> str:
    return (
        f"In each cluster of {setting.people}, the column events counts those who "
        f"{setting.happened}, and others the rest."
    )


def _probability(lines: Lines, data: pd.DataFrame, cluster: str) -> float:
    events, others = data.set_index("cluster").loc[cluster]
    return lines.show(f"Probability of {cluster}", events / (num(events) + others))


def _odds_of(probability: float) -> float:
    return probability / (1 - probability)
