"""How well each row sits in its group: its distance from every group, and its silhouette."""

from dataclasses import replace

import numpy as np

from clusterglm.groups.averages import are_survey_weights, has_gaps, some, weigh
from clusterglm.groups.boundaries import NearestCenter, pieces
from clusterglm.groups.inputs import Input
from clusterglm.groups.neighbors import NearestRows
from clusterglm.groups.profiles import Moments
from clusterglm.groups.rule import Rule
from clusterglm.groups.search import PointSet
from clusterglm.groups.summary import Summary, as_ranks
from clusterglm.report.progress import progress

# Above MOST_MEMBERS rows, each group is stood for by a random SAMPLE of its own.
MOST_MEMBERS, SAMPLE = 10_000, 1_000


def distances(rule: Rule, summary: Summary, x: np.ndarray) -> np.ndarray:
    """Rows × groups: to the nearest member where neighbours decide, and else to the centre."""
    boundaries, space, order = rule.boundaries, rule.space, np.argsort(rule.ranks)
    if isinstance(boundaries, NearestRows):
        members = [boundaries.points[boundaries.labels == code] for code in order]
        return np.vstack(
            [
                np.column_stack([space.between(rows, each).min(axis=1) for each in members])
                for rows in progress(pieces(x, len(boundaries.points)), "Distances")
            ]
        )
    if isinstance(boundaries, NearestCenter):
        return space.between(x, boundaries.centers[order])
    levels = space.levels or [0] * len(rule.inputs)
    described = zip(summary.by_input(rule.inputs), levels, strict=True)
    return space.between(x, space.scale(np.vstack([_means(*each, n) for each, n in described]).T))


def _means(variable: Input, moments: list[Moments], indicators: int) -> list[np.ndarray]:
    """The groups' means of each of an input's coordinates."""
    if variable.is_flag and indicators:
        return [1 - moments[0].mean, moments[0].mean]
    if variable.levels and not indicators:
        return [as_ranks(variable, moments).mean - 1]
    return [each.mean for each in moments]


def silhouettes(
    x: np.ndarray, codes: np.ndarray, members: PointSet, labels: np.ndarray
) -> np.ndarray:
    """The silhouette of each of the rows `x`, among the `members` of the groups."""
    members, labels = _few(members, labels)
    return np.concatenate(
        [
            _widths(members.space.between(x[rows], members.x), codes[rows], members, labels)
            for rows in progress(pieces(np.arange(len(x)), len(members)), "Silhouettes")
        ]
    )


def mean_silhouettes(points: PointSet, solutions: list[np.ndarray]) -> np.ndarray:
    """The mean silhouette of each way of labelling the same points."""
    blocks = []
    for rows in pieces(np.arange(len(points)), len(points)):
        table = points.space.between(points.x[rows], points.x)
        blocks.append([_widths(table, codes[rows], points, codes) for codes in solutions])
    means = np.average(np.hstack(blocks), axis=1, weights=points.counts)
    return np.where([len(np.unique(codes)) < len(codes) for codes in solutions], means, np.nan)


def _widths(
    table: np.ndarray, codes: np.ndarray, members: PointSet, labels: np.ndarray
) -> np.ndarray:
    """(b − a) / max(a, b), as R's silhouette, from rows × members of distances.

    A row's mean distance to the rest of its group is a, and to the nearest other group b. A member
    at a distance of 0 is taken to be the row itself, and a row that is alone scores 0.
    """
    k, own = max(labels.max(initial=0), codes.max(initial=0)) + 1, (np.arange(len(codes)), codes)
    weights = weigh(np.ones(len(members)), members.counts)
    belonging = (labels[:, None] == np.arange(k)) * weights[:, None]
    sizes, totals = np.tile(belonging.sum(axis=0), (len(codes), 1)), table @ belonging
    if has_gaps(totals):
        sizes, totals = ~np.isnan(table) @ belonging, np.nan_to_num(table) @ belonging
    twins, member = np.divmod(np.flatnonzero(table == 0), max(len(members), 1))
    is_itself, itself = labels[member] == codes[twins], np.zeros(len(codes))
    itself[twins[is_itself]] = (
        weights[member[is_itself]] if are_survey_weights(members.counts) else 1
    )
    sizes[own] -= itself
    means = totals / np.where(sizes > 1e-9, sizes, np.nan)
    a, means[own] = means[own], np.nan
    b = np.fmin.reduce(means, axis=1)
    return np.where(np.isnan(a), 0 * b, (b - a) / np.maximum(np.maximum(a, b), 1e-300))


def _few(members: PointSet, labels: np.ndarray) -> tuple[PointSet, np.ndarray]:
    if len(members) <= MOST_MEMBERS:
        return members, labels
    members, order = members.sort(labels)
    labels = labels[order]
    order = np.random.default_rng(0).permutation(len(members))
    rows = np.concatenate([order[labels[order] == code][:SAMPLE] for code in np.unique(labels)])
    return replace(members, x=members.x[rows], counts=some(members.counts, rows)), labels[rows]
