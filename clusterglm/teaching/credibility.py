"""Bühlmann's credibility for groups of equal size, as an actuarial exam works it.

Its estimates of the two variances are those of the analysis of variance, and so REML's when
positive. Z = n/(n + k), where k is the variance within groups over that between them.
"""

import numpy as np

from clusterglm.teaching import textbook
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.worked import num


def process_variance(lines: Lines, squares: float, count: int, size: int) -> float:
    lines.append(
        "The variance within groups, or expected process variance, is their pooled variance."
    )
    return lines.show("Variance within", num(squares) / (count * (num(size) - 1)))


def variance_of_means(lines: Lines, means: np.ndarray, within: float, size: int) -> float:
    """Negative if the means differ less than chance would make them."""
    lines.append(
        "The variance between groups, or variance of the hypothetical means, is the variance of "
        "their observed means less the part that chance alone would give."
    )
    grand = lines.show("Overall mean", num(means.sum()) / len(means))
    squares = lines.add("Squares of the means about it", textbook.squares_about(means, grand))
    observed = lines.show("Variance of the means", num(squares) / (num(len(means)) - 1))
    return lines.show("Variance between", observed - num(within) / size)


def ratio(lines: Lines, within: float, between: float) -> float:
    lines.append(
        "The credibility of a group's own n values is Z = n/(n + k), where k is the variance "
        "within over the variance between."
    )
    return lines.show("Ratio k", num(within) / between)


def factor(lines: Lines, within: float, between: float, size: float) -> float:
    k = ratio(lines, within, between)
    return lines.show("Credibility Z", size / (size + num(k)))


def estimate(lines: Lines, label: str, weight: float, own: float, overall: float) -> float:
    return lines.show(label, num(weight) * own + (1 - num(weight)) * overall)
