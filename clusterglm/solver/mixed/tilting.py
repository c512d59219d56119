"""The moments that expectation propagation matches.

Under the normal posterior a row has η = mean + loading × x + residual, where x is its level's
effect in standard units. In a level's *tilted* distribution, its rows' likelihoods replace their
sites. The rows are taken to be independent given x, so that takes one quadrature inside another.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import special

from clusterglm.data import Block
from clusterglm.families import Family
from clusterglm.solver.mixed.integrator import compute_normal_nodes

_ENTRIES_PER_CHUNK = 2**15


class RowPosterior(NamedTuple):
    codes: np.ndarray  # sorted
    mean: np.ndarray
    loading: np.ndarray
    residual_sd: np.ndarray


class Sites(NamedTuple):
    """For one observation of each row, a quadratic that stands for its log likelihood in η."""

    precision: np.ndarray
    score: np.ndarray  # its slope at the posterior mean


def match_moments(
    family: Family,
    rows: Block,
    posterior: RowPosterior,
    sites: Sites,
    node_counts: tuple[int, ...],
) -> tuple[Sites, float]:
    """Return the new sites, and −2 log of the tilted distributions' normalising constants.

    A new site's score is the least squares line of the likelihood's score on η under the tilted
    distribution. By Stein's identity, that matches the mean and variance of x.
    """
    codes, deviance = posterior.codes, 0.0
    matched = np.empty((2, rows.size))
    step = max(_ENTRIES_PER_CHUNK // node_counts[0], 1)
    edges = np.unique(np.append(np.searchsorted(codes, codes[::step]), rows.size))
    for chunk in itertools.starmap(slice, itertools.pairwise(edges)):  # each holds whole levels
        matched[:, chunk], own_deviance = _match_levels(
            family,
            rows[chunk],
            RowPosterior(*(x[chunk] for x in posterior)),
            Sites(*(x[chunk] for x in sites)),
            node_counts,
        )
        deviance += own_deviance
    return Sites(*matched), deviance


def _match_levels(
    family: Family, rows: Block, posterior: RowPosterior, sites: Sites, node_counts: tuple[int, ...]
) -> tuple[Sites, float]:
    nodes, log_weights = compute_normal_nodes(node_counts[0])
    offsets = np.outer(nodes, posterior.loading)
    logs, moments = _integrate_residuals(family, rows, posterior, sites, offsets, node_counts[1])
    _, starts, owners = np.unique(posterior.codes, return_index=True, return_inverse=True)
    observation_counts = np.maximum(rows.weigh(np.ones(1)), 1)
    logs = np.add.reduceat(logs * observation_counts, starts, axis=1) + log_weights[:, None]
    totals = special.logsumexp(logs, axis=0)
    shares = np.exp(logs - totals)[:, owners]
    shift, square, score, product = (np.sum(shares * x, axis=0) for x in moments)
    # The floor serves a tilted distribution that sits on a single node.
    min_variance = 1e-4 * (posterior.loading**2 + posterior.residual_sd**2)
    variance = np.maximum(square - shift**2, min_variance)
    precision = np.maximum((shift * score - product) / variance, 0)
    return Sites(precision, score + precision * shift), -2 * totals.sum()


def _integrate_residuals(
    family: Family,
    rows: Block,
    posterior: RowPosterior,
    sites: Sites,
    offsets: np.ndarray,
    node_count: int,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """For each of x's nodes and each row, integrate likelihood / site over the residual.

    Return its logarithm, and under that weight the means of δ, δ², the score and δ × score, where
    δ is η less its posterior mean. A row of weight w above 1 is w observations; this is for one.
    """
    assert rows.y is not None
    (nodes, log_weights), sd = compute_normal_nodes(node_count), posterior.residual_sd
    power = np.minimum(rows.weigh(np.ones(1)), 1)
    logs, scores = np.empty((2, node_count, *offsets.shape))
    for index, node in enumerate(nodes):
        offset = offsets + node * sd
        deviance, _, scores[index] = family.working(rows.y, posterior.mean + offset)
        site = offset * (sites.score - sites.precision / 2 * offset)
        logs[index] = log_weights[index] - power * (deviance / 2 + site)
    if not np.isfinite(logs.min()):  # an overflow, far out in a tail
        logs = np.nan_to_num(logs, nan=-1e30, neginf=-1e30)
        scores = np.nan_to_num(scores, posinf=0, neginf=0)
    largest = logs.max(axis=0)
    shares, powers = np.exp(logs - largest), np.vander(nodes, 3, increasing=True).T
    total, first, second = np.tensordot(powers, shares, 1)
    score, product = np.tensordot(powers[:2], shares * scores, 1) / total
    first, second = sd * first / total, sd**2 * second / total
    moments = [
        offsets + first,
        offsets * (offsets + 2 * first) + second,
        score,
        offsets * score + sd * product,
    ]
    return largest + np.log(total), moments
