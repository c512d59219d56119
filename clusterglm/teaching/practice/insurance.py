"""Problems from insurance: rates with exposure, and credibility."""

import functools
import math
import random

import numpy as np
import pandas as pd

from clusterglm.report.numbers import number
from clusterglm.teaching import credibility as buhlmann
from clusterglm.teaching import textbook
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.practice.marking import QuestionPart
from clusterglm.teaching.practice.problem import Problem
from clusterglm.teaching.practice.stories import stacked, summing_to_zero
from clusterglm.teaching.worked import exp, log, num, sqrt

# Who is observed, what is counted, and the unit of exposure.
_COUNTED = [
    ("policies", "claims", "policy-year"),
    ("patients", "falls", "patient-year"),
    ("machines", "failures", "machine-year"),
]
_RISKS = [("fleet", "claims"), ("scheme", "claims"), ("factory", "accidents")]


def rates(draw: random.Random) -> Problem:
    units, events, year = draw.choice(_COUNTED)
    while True:  # until the rate ratio ends within two decimals
        in_100 = draw.sample([4, 5, 6, 8, 10, 12, 15, 20, 24, 25, 30], 3)
        if 100 * in_100[1] % in_100[0] == 0:
            break
    years = 100 * np.array(draw.sample(range(2, 10), 3))
    counts, coming = years * in_100 // 100, draw.choice([50, 150, 250, 350])

    a = Lines([f"Maximum likelihood makes a cluster's rate its {events} over its exposure."])
    base = a.show("Rate of A", num(counts[0]) / years[0])
    b = Lines()
    rate = b.show("Rate of B", num(counts[1]) / years[1])
    ratio = b.show("Rate ratio, B over A", num(rate) / base)
    b.append(f"For each {year}, B has {number(ratio)} times as many {events} as A.")
    c = Lines(["Under the log link, it is the logarithm of the rate ratio."])
    coefficient = c.show("Coefficient of B", log(ratio))
    d = Lines(
        [
            "The log of a Poisson count has a variance of about 1 over the count. The exposure is "
            "known."
        ]
    )
    error = d.show("Standard error", sqrt(1 / num(counts[0]) + 1 / num(counts[1])))
    e = Lines(["Make the interval on the log scale, and then undo the log."])
    upper = e.show("Upper limit", exp(coefficient + 1.96 * num(error)))
    f = Lines(["Multiply the rate by the exposure."])
    expected = f.show(
        f"Expected {events}", f.show("Rate of C", num(counts[2]) / years[2]) * num(coming)
    )
    return Problem(
        f"Three clusters of {units} had these {events}. The column years gives their exposure in "
        f"{year}s.\nFit the Poisson model {events} ~ C(cluster) + offset(log(years)), whose "
        "reference is A.",
        pd.DataFrame({"cluster": list("ABC"), events: counts, "years": years}),
        QuestionPart(
            f"Find the rate of {events} in cluster A, per {year}.",
            base,
            1,
            a,
            {
                "The ratio is upside down.": 1 / base,
                "That is the intercept, the log of the rate.": math.log(base),
            },
        ),
        QuestionPart(
            "Find the rate ratio of B to A.",
            ratio,
            2,
            b,
            {
                "That is the ratio of the counts, which ignores the exposure.": counts[1]
                / counts[0],
                "That is the rate ratio of A to B.": 1 / ratio,
                "That is the difference.": rate - base,
            },
        ),
        QuestionPart(
            "Find the coefficient of cluster B.",
            coefficient,
            1,
            c,
            {
                "That is B's own log rate. Beside an intercept, it is measured from A's.": math.log(
                    rate
                ),
                "That is the logarithm to base 10. Use the natural one.": math.log10(ratio),
            },
            (np.log, "b"),
        ),
        QuestionPart(
            "Find its standard error.",
            error,
            2,
            d,
            {
                "That is its variance: take the square root.": error**2,
                "Use the counts, not the exposures.": float(np.sqrt(np.sum(1 / years[:2]))),
                "A's count is uncertain too.": counts[1] ** -0.5,
            },
        ),
        QuestionPart(
            "Find the upper 95% limit of the rate ratio, with z = 1.96.",
            upper,
            2,
            e,
            {
                "That is on the log scale: take its exponential.": math.log(upper),
                "Add the margin to the log of the ratio, not to the ratio.": ratio + 1.96 * error,
                "That is the lower limit.": ratio**2 / upper,
            },
            (_upper_limit, "cd"),
        ),
        QuestionPart(
            f"How many {events} are expected from {coming} {year}s in cluster C?",
            expected,
            1,
            f,
            {"That is the rate. Multiply it by the exposure.": expected / coming},
        ),
    )


def credibility(draw: random.Random) -> Problem:
    (risk, losses), count, size = draw.choice(_RISKS), draw.choice([3, 3, 4]), draw.choice([3, 4])
    while True:  # until the variance within is whole, and the credibility is far from 0 and 1
        shifts = np.array(summing_to_zero(draw, count, 4))
        gaps = np.array([summing_to_zero(draw, size, 4) for _ in shifts])
        pooled = (gaps**2).sum() / (count * (size - 1))
        if pooled % 1 == 0 and shifts[0] and 0.3 < 1 - pooled / size / shifts.var(ddof=1) < 0.9:
            break
    overall = draw.randint(9, 20)
    groups = dict(zip("ABCD", overall + shifts[:, None] + gaps, strict=False))

    a = Lines()
    means = np.array([textbook.mean(a, f"Mean of {name}", x) for name, x in groups.items()])
    squares = textbook.within_squares(a, groups)
    within = buhlmann.process_variance(a, squares, count, size)
    b, c = Lines(), Lines()
    between = buhlmann.variance_of_means(b, means, within, size)
    observed = between + within / size
    weight = buhlmann.factor(c, within, between, size)
    d = Lines([f"Give the weight Z to the {risk}'s own mean, and the rest to the overall mean."])
    premium = buhlmann.estimate(d, "Estimate for A", weight, means[0], overall)
    e = Lines(["The ratio k stays as it is, and n doubles."])
    later = e.show("Credibility then", 2 * size / (2 * size + num(within / between)))
    data = stacked(groups, risk, losses)
    data.insert(1, "year", np.tile(np.arange(1, size + 1), count))
    return Problem(
        f"An insurer has the number of {losses} from each {risk} in each of {size} years.\n"
        f"Use Bühlmann's credibility, which is the model {losses} ~ 1 + (1 | {risk}).",
        data,
        QuestionPart(
            f"Estimate the expected process variance, that within a {risk}.",
            within,
            2,
            a,
            {
                f"Each {risk}'s variance has the divisor n − 1, not n.": squares / (count * size),
                "That is the sum of squares. Divide by its degrees of freedom.": squares,
            },
        ),
        QuestionPart(
            "Estimate the variance of the hypothetical means.",
            between,
            3,
            b,
            {
                "That is the variance of the observed means, chance included.": observed,
                "Take off the variance within over n, not all of it.": observed - within,
            },
        ),
        QuestionPart(
            "Find the credibility factor Z.",
            weight,
            2,
            c,
            {
                "That is k.": within / between,
                "That is 1 − Z, the weight on the overall mean.": 1 - weight,
                "The ratio k is upside down.": size / (size + between / within),
            },
            (functools.partial(_factor, size), "ab"),
        ),
        QuestionPart(
            f"Estimate next year's {losses} for {risk} A.",
            premium,
            2,
            d,
            {
                "The two weights are the wrong way round.": (1 - weight) * means[0]
                + weight * overall,
                "That is its own mean, with full credibility.": means[0],
            },
            (functools.partial(_blend, means[0], overall), "c"),
        ),
        QuestionPart(
            f"With the same variances, what would Z be after {2 * size} years?",
            later,
            1,
            e,
            {"Z does not grow in proportion to n.": 2 * weight},
            (functools.partial(_factor, 2 * size), "ab"),
        ),
    )


def _upper_limit(coefficient: float, std_error: float) -> float:
    return float(np.exp(coefficient + 1.96 * std_error))


def _factor(size: int, within: float, between: float) -> float:
    return size / (size + within / between)


def _blend(own: float, overall: float, weight: float) -> float:
    return weight * own + (1 - weight) * overall
