"""How well predictions match outcomes. Fits, lassos and cross-validation all report these."""

import numpy as np

from clusterglm.data import Block
from clusterglm.families import Family

_LEAST_PROBABILITY = 1e-15  # nearer to 0 or 1 than this is rounding

RULED_OUT = (
    "an outcome occurred that the fit rules out, as an event in a separated group does. Merge "
    "such levels, or compare by brier or mse."
)


def measures_of(family: Family, rows: Block, eta: np.ndarray, are_people: bool) -> dict[str, float]:
    """`n`, the mean `deviance`, and `log_loss`, `auc` and `brier`, or `mse` and `mae`.

    Counts score as the people they stand for.
    """
    y, weights, family = rows.response, rows.weights, family.for_scoring
    counted = are_people and weights is not None
    unless_impossible = np.inf if is_ruled_out(family, y, eta).any() else 0

    def average(values: np.ndarray) -> float:
        return float(np.average(values, weights=weights))

    with np.errstate(all="ignore"):
        mean = family.link.inverse(eta)
        if family.has_zeros:
            most = 1 - _LEAST_PROBABILITY if family.is_binomial else None
            mean = mean.clip(_LEAST_PROBABILITY, most)
        deviance = unless_impossible or average(family.deviance(y, mean))
    n = rows.weigh(np.ones(len(y))).sum() if counted else len(y)
    if not family.is_binomial:
        errors = {"mse": average((y - mean) ** 2), "mae": average(np.abs(y - mean))}
        return {"n": n, "deviance": deviance} | errors
    log_loss = unless_impossible or average(-y * np.log(mean) - (1 - y) * np.log1p(-mean))
    return {
        "n": n,
        "deviance": 2 * log_loss if counted else deviance,
        "log_loss": log_loss,
        "auc": float(auc(y, mean[None], weights)[0]),
        "brier": average(y * (1 - mean) ** 2 + (1 - y) * mean**2),
    }


def is_ruled_out(family: Family, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
    """Where an outcome occurred that the linear predictor calls impossible."""
    with np.errstate(all="ignore"):
        mean = family.link.inverse(eta)
    never = np.isneginf(eta) if family.is_unbounded else ~(mean > 0)
    always = np.isposinf(eta) if family.link.both_tails else (mean >= 1) & family.is_binomial
    return (never & (y > 0) | always & (y < 1)) & (not family.is_signed)


def auc(y: np.ndarray, scores: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """For each row of `scores`, the chance that an event outscores a non-event.

    A tie counts a half. With one class only it is NaN.
    """
    events, others = (part if weights is None else part * weights for part in (y, 1 - y))
    if not (pairs := events.sum() * others.sum()):
        return np.full(len(scores), np.nan)
    order = np.argsort(scores, axis=1)
    mantissa, exponent = np.frexp(np.take_along_axis(scores, order, axis=1))
    ranked = np.ldexp(mantissa.round(12), exponent)  # scores that differ by rounding are ties
    is_new = np.diff(ranked, axis=1, prepend=-np.inf) > 0
    runs = (is_new.cumsum(axis=1) - 1 + len(y) * np.arange(len(scores))[:, None]).ravel()
    events, others = (
        np.bincount(runs, part[order].ravel(), scores.size).reshape(scores.shape)
        for part in (events, others)
    )
    return (events * (others.cumsum(axis=1) - others / 2)).sum(axis=1) / pairs
