"""Problems on linear models: group means, IDs as numbers, and the analysis of variance."""

import random

import numpy as np
import pandas as pd
from scipy import special

from clusterglm.inference.tukey import tukey
from clusterglm.report.numbers import number
from clusterglm.teaching import textbook
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.practice.marking import QuestionPart, Quotient
from clusterglm.teaching.practice.problem import Problem
from clusterglm.teaching.practice.stories import SETTINGS, stacked, summing_to_zero, yes_or_no
from clusterglm.teaching.worked import num, sqrt, total

# Deviations that sum to zero, and are alike enough in size to share one variance.
_DEVIATIONS = [(-2, 0, 2), (-3, 1, 2), (-2, -1, 3), (-3, 0, 3), (-3, -1, 1, 3), (-2, -1, 1, 2)]


def means(draw: random.Random) -> Problem:
    people, y, meaning, *_ = draw.choice(SETTINGS)
    while True:  # until the residual variance is a whole number
        deviations = draw.choices(_DEVIATIONS, k=3)
        every = [d for group in deviations for d in group]
        if sum(d * d for d in every) % (len(every) - 3) == 0:
            break
    each = zip("ABC", draw.sample(range(5, 21), 3), deviations, strict=True)
    groups = {name: mean + np.array(gaps) for name, mean, gaps in each}
    rows, size = len(every), len(groups["A"])

    a = Lines(["With no intercept, least squares makes each coefficient its cluster's mean."])
    first = textbook.mean(a, "Mean of A", groups["A"])
    b = Lines(["The intercept is then the mean of A, and B's coefficient is its gap from that."])
    second = textbook.mean(b, "Mean of B", groups["B"])
    gap = b.show("Coefficient of B", num(second) - first)
    c = Lines()
    textbook.mean(c, "Mean of C", groups["C"])
    squares = textbook.within_squares(c, groups)
    d = Lines(["Each of the three means uses up one degree of freedom."])
    variance = d.show("Residual variance", num(squares) / (num(rows) - 3))
    e = Lines([f"The pooled variance serves every cluster, and A has {size} {people}."])
    error = e.show("Standard error", sqrt(num(variance) / size))
    f = Lines(
        [f"It tests whether the mean of {y} in A is zero. To compare clusters, test a difference."]
    )
    return Problem(
        f"Some {people} are in three clusters, and the column {y} gives their {meaning}.\n"
        f"Fit {y} ~ 0 + C(cluster).",
        stacked(groups, "cluster", y),
        QuestionPart(
            "Find the coefficient of cluster A.",
            first,
            1,
            a,
            {"That is the total, not the mean.": first * size},
        ),
        QuestionPart(
            f"Find the coefficient of cluster B in {y} ~ C(cluster), whose reference is A.",
            gap,
            2,
            b,
            {"That is B's mean. Beside an intercept, it is measured from A's.": second},
        ),
        QuestionPart(
            "Find the residual sum of squares.",
            squares,
            2,
            c,
            {"That is the total sum of squares, about the overall mean.": _total_squares(groups)},
        ),
        QuestionPart(
            "Estimate the residual variance.",
            variance,
            1,
            d,
            {
                "Divide by the rows less 3, not by the rows.": squares / rows,
                "Divide by the rows less 3, not less 1.": squares / (rows - 1),
                "That is the standard deviation.": variance**0.5,
            },
            (Quotient(rows - 3), "c"),
        ),
        QuestionPart(
            "Find the standard error of the mean of A.",
            error,
            2,
            e,
            {
                "That is its variance: take the square root.": variance / size,
                "Divide by the size of A, not by all the rows.": (variance / rows) ** 0.5,
                "That uses A's own variance, not the pooled one.": groups["A"].std(ddof=1)
                / size**0.5,
            },
            (Quotient(size, 0.5), "d"),
        ),
        QuestionPart(
            "In the first model, does A's p-value test whether the clusters differ, yes or no?",
            "no",
            1,
            f,
        ),
    )


def ids(draw: random.Random) -> Problem:
    people, y, meaning, *_ = draw.choice(SETTINGS)
    # Multiples of 6 give a whole slope and intercept. The middle ID is highest or lowest.
    low, middle, high = sorted(draw.sample(range(6, 43, 6), 3))
    odd_one, others = draw.choice([(high, [low, middle]), (low, [middle, high])])
    first, last = draw.choices(others, k=2)
    pairs = zip((first, odd_one, last), draw.choices([1, 2, 3], k=3), strict=True)
    values = np.array([mean + side * spread for mean, spread in pairs for side in (-1, 1)])
    x = np.array([1, 1, 2, 2, 3, 3])

    a = Lines(["The slope is Sxy/Sxx, from the deviations about the two means. The mean ID is 2."])
    grand = textbook.mean(a, f"Mean of {y}", values)
    sxy = a.show(
        "Sxy", total(num(i - 2) * (value - grand) for i, value in zip(x, values, strict=True))
    )
    sxx = a.add("Sxx", textbook.squares_about(x, 2))
    slope = a.show("Slope", num(sxy) / sxx)
    b = Lines(["The line passes through the two means."])
    intercept = b.show("Intercept", grand - num(slope) * 2)
    c = Lines()
    on_line = c.show("Line at ID 2", intercept + num(slope) * 2)
    d = Lines(["As a factor, each cluster is fitted its own mean."])
    own = textbook.mean(d, "Mean of cluster 2", values[2:4])
    e = Lines(
        [
            "IDs are labels, not a scale. As numbers they force the clusters onto a straight line, "
            f"which misses cluster 2 by {number(abs(own - on_line))} and would change if the "
            "clusters were numbered otherwise."
        ]
    )
    return Problem(
        f"A clustering program has given six {people} the IDs 1, 2 and 3, and the column {y} gives "
        f"their {meaning}.\nAn analyst fits {y} ~ cluster, leaving the IDs as numbers.",
        pd.DataFrame({"cluster": x, y: values}),
        QuestionPart(
            "Find the slope.",
            slope,
            2,
            a,
            {
                "That is Sxy: divide it by Sxx.": sxy,
                "That is the rise over two steps of the ID, not one.": 2 * slope,
            },
        ),
        QuestionPart(
            "Find the intercept.",
            intercept,
            1,
            b,
            {"That is the line at ID 1, not at 0.": intercept + slope},
        ),
        QuestionPart(
            "Find the fitted value for ID 2.",
            on_line,
            1,
            c,
            {"That is the cluster's own mean, which the line misses.": own},
            (_line_at_2, "ab"),
        ),
        QuestionPart(
            f"Find the fitted value for ID 2 under {y} ~ C(cluster).",
            own,
            1,
            d,
            {"That is the line's value. A factor fits each cluster's mean.": on_line},
        ),
        QuestionPart("Should the IDs enter as a number or as a factor?", "factor", 1, e),
    )


def anova(draw: random.Random) -> Problem:
    people, y, meaning, *_ = draw.choice(SETTINGS)
    count, size = draw.choice([(3, 3), (3, 4), (4, 3)])
    df, rows = count * (size - 1), count * size
    critical = round(float(special.fdtri(count - 1, df, 0.95)), 2)
    while True:  # until the residual mean square is whole, and the verdict is not a near thing
        shifts = np.array(summing_to_zero(draw, count, draw.choice([2, 4])))
        gaps = np.array([summing_to_zero(draw, size, 3) for _ in shifts])
        ratio = size * (shifts @ shifts) / (count - 1) / ((gaps**2).sum() / df)
        if (gaps**2).sum() % df == 0 and abs(ratio / critical - 1) > 0.05:
            break
    groups = dict(zip("ABCD", draw.randint(8, 20) + shifts[:, None] + gaps, strict=False))
    q = round(tukey(count).critical(0.05, df) * 2**0.5, 2)

    a = Lines()
    found = np.array([textbook.mean(a, f"Mean of {name}", x) for name, x in groups.items()])
    grand = textbook.mean(a, "Overall mean", found)
    between = textbook.between_squares(a, np.full(count, size), found, grand)
    b = Lines()
    within = textbook.within_squares(b, groups)
    c = Lines(["Each cluster's mean uses up one degree of freedom."])
    spread = c.show("Residual mean square", num(within) / (num(rows) - count))
    d = Lines([f"The {count} clusters have {count - 1} degrees of freedom between them."])
    square = d.show("Mean square between", num(between) / (count - 1))
    statistic = d.show("F", num(square) / spread)
    differ = statistic > critical
    e = Lines(
        [
            f"F is {'above' if differ else 'below'} {critical}, so the data "
            f"{'' if differ else 'do not '}show that the clusters differ in their mean {y}."
        ]
    )
    f = Lines(["Multiply the studentized range by the standard error of one cluster's mean."])
    least = f.show("Least difference", q * sqrt(num(spread) / size))
    return Problem(
        f"Some {people} are in {count} clusters, and the column {y} gives their {meaning}.\n"
        f"Carry out the analysis of variance of {y} ~ C(cluster).",
        stacked(groups, "cluster", y),
        QuestionPart(
            "Find the sum of squares between clusters.",
            between,
            2,
            a,
            {
                "Multiply each square by the size of its cluster.": between / size,
                "That is the mean square, not the sum.": square,
            },
        ),
        QuestionPart(
            "Find the residual sum of squares.",
            within,
            2,
            b,
            {"That is the total sum of squares.": between + within},
        ),
        QuestionPart(
            "Find the residual mean square.",
            spread,
            1,
            c,
            {
                f"Divide by the rows less {count}, not less 1.": within / (rows - 1),
                f"Divide by the rows less {count}, not by the rows.": within / rows,
            },
            (Quotient(df), "b"),
        ),
        QuestionPart(
            "Find F.",
            statistic,
            2,
            d,
            {
                "That is the ratio of the sums of squares, not of the mean squares.": between
                / within,
                "The ratio is upside down.": 1 / statistic,
                f"There are {count - 1} degrees of freedom between {count} clusters.": between
                / count
                / spread,
            },
            (Quotient(count - 1), "ac"),
        ),
        QuestionPart(
            f"The 5% critical value is {critical}. Do the data show that the clusters differ, yes "
            "or no?",
            yes_or_no(differ),
            1,
            e,
        ),
        QuestionPart(
            f"The 5% point of the studentized range is {q}. By Tukey's method, how far apart must "
            "two means be to differ?",
            least,
            2,
            f,
            {
                "The studentized range goes with the error of one mean, not of a difference.": least
                * 2**0.5
            },
        ),
    )


def _total_squares(groups: dict[str, np.ndarray]) -> float:
    values = np.concatenate(list(groups.values()))
    return float(values.var() * len(values))


def _line_at_2(slope: float, intercept: float) -> float:
    return intercept + 2 * slope
