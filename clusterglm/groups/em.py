"""Fitting a mixture of Gaussians or latent classes by EM, without letting a component collapse.

A Gaussian likelihood has no maximum: it grows without limit as a component shrinks onto one value
of a rating scale, or onto fewer rows than span the variables. Such a fit is certain of everything
and describes nothing, so its start is discarded. If all are, the covariances are made simpler.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clusterglm.errors import ClusterGLMError
from clusterglm.groups import lloyd
from clusterglm.groups.averages import group_means, overall_means, weigh
from clusterglm.groups.posterior import Completion, Evidence, Posterior, in_blocks
from clusterglm.groups.search import PointSet
from clusterglm.report.progress import progress

# The gain in mean log-likelihood at which steps end, and the most steps.
ROUGH, FINE = (1e-3, 100), (1e-7, 5_000)
# A leap can land short of the top and yet seem flat, so the climb takes a few more.
LAST_LEAPS = 3
# Latent classes climb slowly, and must go further before their starts can be told apart.
ROUGH_CLASSES = (1e-5, 300)
# The share of each row that a start spreads over all classes, so that no chance starts at 0.
DOUBT = 0.3


class Shape(NamedTuple):
    """What the components' covariances may be."""

    shared: bool
    diagonal: bool
    words: str


SHAPES = (
    Shape(False, False, "each has its own covariance"),
    Shape(True, False, "all share one covariance"),
    Shape(False, True, "each has its own variances, without correlations"),
    Shape(True, True, "all share their variances, without correlations"),
)


class Climb(NamedTuple):
    likelihood: float  # for each person, in the points' units and without the 2π
    mixture: Posterior
    converged: bool


class Likeliest(NamedTuple):
    mixture: Posterior
    shape: Shape
    log_likelihood: float  # in the inputs' own units
    parameters: int


def likeliest(
    points: PointSet, k: int, starts: int, rng: np.random.Generator, rough: bool = False
) -> Likeliest:
    """The likeliest start that converges without collapsing, in the freest shape that has one."""
    filled, steps = points.filled, _Steps(points, k)
    cloud = lloyd.Cloud.of(filled, filled.mean(axis=0), points.counts)
    seeds = [lloyd.start_seed(rng) for _ in range(starts)]
    first = ROUGH_CLASSES if steps.blocks and not rough else ROUGH
    for shape in SHAPES:
        begun = (
            steps.begin(lloyd.one_start(cloud, k, seed).codes, k, shape)
            for seed in progress(seeds, "Mixture starts")
        )
        climbs = (steps.climb(mixture, shape, *first) for mixture in begun if mixture)
        # Starts that reached the same fit would end alike, so one of them is carried on.
        distinct = {round(climb.likelihood, 10): climb for climb in climbs if climb}
        for _, climb in sorted(distinct.items(), reverse=True):
            fine = climb if rough else steps.finish(climb.mixture, shape)
            if fine is None or steps.has_constant_group(fine.mixture):
                continue
            if not (fine.converged or rough):
                raise ClusterGLMError("The mixture did not converge. Lower k, or use kmeans.")
            return steps.result(fine, shape)
    raise ClusterGLMError(
        "In every start, and with simpler covariances too, a component of the mixture collapsed "
        "onto a single value of an input. That happens with rating scales, 0/1 inputs and few "
        "rows. Write such inputs as C(name) for latent classes, lower k, or use kmeans."
    )


class _Steps:
    def __init__(self, points: PointSet, k: int) -> None:
        self.points, self.blocks = points, points.space.blocks
        self.is_answer = np.zeros(points.x.shape[1], dtype=bool)
        for block in self.blocks:
            self.is_answer[block] = True
        self.origin = overall_means(points.x, points.counts) * ~self.is_answer
        self.rows = Evidence.of(points.x - self.origin, self.is_answer)
        # Levels × levels: whether two belong to the same input.
        owners = points.space.owners[points.space.multiplier > 0][self.is_answer]
        self.rivals = 1.0 * (owners == owners[:, None])
        self.counts = weigh(np.ones(len(points)), points.counts)
        self.weights = self.counts / self.counts.sum()
        parts = in_blocks(np.arange(len(points)), k, len(self.rows.numbers))
        self.parts = [Evidence.of(points.x[i] - self.origin, self.is_answer) for i in parts]
        self.part_weights = [self.weights[i] for i in parts]
        self.values = [np.unique(x[~np.isnan(x)]) for x in self.rows.numbers]
        if any(len(values) < 2 for values in self.values):
            raise ClusterGLMError("A number in the mixture has only one value. Leave it out.")
        self.usual_gaps = [np.median(np.diff(values)) for values in self.values]
        self.variances = overall_means(self.rows.numbers.T**2, points.counts)

    def begin(self, codes: np.ndarray, k: int, shape: Shape) -> Posterior | None:
        """The components of these labels, with each gap at its input's mean."""
        doubt = DOUBT * bool(self.blocks)
        means = group_means(np.nan_to_num(self.rows.numbers).T, codes, k)
        labels, sums = in_blocks(codes, *means.shape), []
        for rows, weights, some in zip(self.parts, self.part_weights, labels, strict=True):
            masses = ((some == np.arange(k)[:, None]) * (1 - doubt) + doubt / k) * weights
            filled = Completion(np.zeros(0), np.nan_to_num(rows.numbers) - means[:, :, None], [])
            sums.append(_sums(rows, masses, filled))
        return self._estimate(sums, means, shape)

    def step(self, mixture: Posterior, shape: Shape) -> tuple[float, Posterior | None]:
        """This mixture's likelihood, and the next mixture of EM, unless that has collapsed."""
        likelihood, sums = 0.0, []
        completions = mixture.complete(self.parts)
        for rows, weights, each in zip(self.parts, self.part_weights, completions, strict=True):
            top = each.log_joint.max(axis=0)
            joint = np.exp(np.maximum(each.log_joint - top, -300))  # Subnormal numbers are slow.
            density = joint.sum(axis=0)
            likelihood += float(weights @ (top + np.log(density)))
            sums.append(_sums(rows, joint * (weights / density), each))
        return likelihood, self._estimate(sums, mixture.means, shape)

    def climb(self, start: Posterior, shape: Shape, tolerance: float, most: int) -> Climb | None:
        """EM, or None if a component collapses."""
        mixture, likelihood = start, -np.inf
        for step in range(most + 1):
            before, (likelihood, better) = likelihood, self.step(mixture, shape)
            if likelihood - before < tolerance or step == most:
                break
            if better is None:
                return None
            mixture = better
        return Climb(likelihood, mixture, likelihood - before < tolerance)

    def finish(self, start: Posterior, shape: Shape) -> Climb | None:
        """EM to the top, with the leaps of Varadhan and Roland's SQUAREM where it crawls.

        If two steps are r and r + v, those still to come add up to about 2 a r + a² v, where
        a = ‖r‖/‖v‖. A leap is kept only if it gains.
        """
        (tolerance, most), mixture, reach = FINE, start, 4.0
        flat_rounds = 0
        for _ in range(most):
            before, second = self.step(mixture, shape)
            if second is None:
                return None
            likelihood, third = self.step(second, shape)
            flat_rounds = flat_rounds + 1 if likelihood - before < tolerance else 0
            if flat_rounds > LAST_LEAPS or (flat_rounds and third is None):
                return Climb(likelihood, second, True)
            if third is None:
                return None
            leap, length = self._leap([mixture, second, third], reach)
            height, landing = self.step(leap, shape) if leap else (-np.inf, None)
            if landing and height >= likelihood:
                mixture, reach = landing, max(reach, 2 * length)
            else:
                mixture, reach = third, max(length / 2, 2)
        return Climb(likelihood, mixture, False)

    def result(self, climb: Climb, shape: Shape) -> Likeliest:
        mixture, space = climb.mixture, self.points.space
        k, width = mixture.means.shape
        # Each known number adds its density's constant, and the Jacobian of its scaling.
        units = space.multiplier[space.multiplier > 0][~self.is_answer] / np.sqrt(2 * np.pi)
        constant = np.log(units) @ ~np.isnan(self.rows.numbers) @ self.counts
        spreads = width if shape.diagonal else width * (width + 1) // 2
        chances = int(self.rows.answers.any(axis=1).sum()) - len(self.blocks)
        return Likeliest(
            replace(mixture, means=mixture.means + self.origin[~self.is_answer]),
            shape,
            float(climb.likelihood * self.counts.sum() + constant),
            k - 1 + k * (width + chances) + spreads * (1 if shape.shared else k),
        )

    def has_constant_group(self, mixture: Posterior) -> bool:
        codes = np.hstack([each.log_joint.argmax(axis=0) for each in mixture.complete(self.parts)])
        groups = (self.rows.numbers.T[codes == code] for code in np.unique(codes))
        return any((np.fmax.reduce(rows) == np.fmin.reduce(rows)).any() for rows in groups)

    def _estimate(
        self, sums: list[tuple[np.ndarray, ...]], about: np.ndarray, shape: Shape
    ) -> Posterior | None:
        """From each block's `_sums` of deviations `about` some means."""
        shares, shifts, squares, given = (np.sum(x, axis=0) for x in zip(*sums, strict=True))
        if not shares.all():
            return None
        shifts = shifts / shares[:, None]
        means = about + shifts
        covariances = squares / shares[:, None, None] - shifts[:, :, None] * shifts[:, None, :]
        if shape.shared:
            covariances[:] = np.tensordot(shares, covariances, 1)
        if shape.diagonal:
            covariances *= np.eye(len(self.values))
        mixture = Posterior(shares, means, covariances)
        if self.blocks:
            mixture = replace(mixture, chances=self._chances(given), is_answer=self.is_answer)
        return None if self._has_collapsed(mixture) else mixture

    def _chances(self, given: np.ndarray) -> np.ndarray:
        return given / np.maximum(given @ self.rivals, 1e-300)

    def _leap(self, path: list[Posterior], reach: float) -> tuple[Posterior | None, float]:
        """Where three steps are heading, if that is a sound mixture, and the leap's length."""
        names = ["shares", "means", "covariances", "chances"][: 3 + (path[0].chances is not None)]
        values = [np.array([getattr(each, name) for each in path]) for name in names]
        r, v = ([np.diff(x, order, axis=0)[0] for x in values] for order in (1, 2))
        speed, bend = (sum(np.square(x).sum() for x in each) for each in (r, v))
        a = min(max(np.sqrt(speed / max(bend, 1e-300)), 1), reach)
        ahead = {name: values[i][0] + 2 * a * r[i] + a * a * v[i] for i, name in enumerate(names)}
        if ahead["shares"].min() <= 0:
            return None, a
        if (
            "chances" in ahead
        ):  # EM never lifts a chance from 0, so one that overshoots stays behind.
            chances = ahead["chances"]
            ahead["chances"] = self._chances(np.where(chances > 0, chances, values[3][2]))
        leap = replace(path[0], **ahead)
        return None if self._has_collapsed(leap) else leap, a

    def _has_collapsed(self, mixture: Posterior) -> bool:
        """Whether a component is narrower, in any direction, than the data are recorded.

        Rounding to steps of h alone gives a variance of h²/12. The step is the usual gap between
        an input's values, or the gap at the component's mean where they lie closer.
        """
        if not self.values:
            return False
        gaps = np.empty_like(mixture.means)
        for j, (values, usual) in enumerate(zip(self.values, self.usual_gaps, strict=True)):
            above = 1 + values[1:-1].searchsorted(mixture.means[:, j])
            gaps[:, j] = np.minimum(values[above] - values[above - 1], usual)
        # An input that is nearly always one value has less than h²/12 in all.
        least = np.minimum(gaps**2 / 12, self.variances / 2)
        rounding = 1e-10 * np.abs(mixture.covariances.diagonal(axis1=1, axis2=2))
        unit = np.sqrt(least + rounding)
        relative = mixture.covariances / (unit[:, :, None] * unit[:, None, :])
        return bool(np.linalg.eigvalsh(relative).min() < 1)


def _sums(rows: Evidence, masses: np.ndarray, seen: Completion) -> tuple[np.ndarray, ...]:
    """Each component's mass, and its weighted sums of deviations, their products and answers.

    The products include what the component does not know of the gaps.
    """
    weighted = seen.deviations * masses[:, None, :]
    squares = weighted @ seen.deviations.swapaxes(1, 2)
    for (some, places), spreads in zip(rows.gaps, seen.spreads, strict=False):
        cells: Any = np.s_[:, places[:, :, None], places[:, None, :]]
        np.add.at(squares, cells, spreads * masses[:, some, None, None])
    return masses.sum(axis=1), weighted.sum(axis=2), squares, masses @ rows.answers.T
