"""Comparing two means through their own limits: the method of variance estimates recovery.

If the first mean can fall by a and the second rise by b, their difference can fall by
√(a² + b² − 2rab), where r is their correlation (Newcombe 1998; Zou and Donner 2008). Limits made
on the link scale are skewed as the estimates are, which a standard error is not. The statistic is
the critical value at which the interval just reaches zero.
"""

import numpy as np
from scipy import sparse, special

from clusterglm.contrasts.estimates import Estimates
from clusterglm.inference.roots import crossing

# Beyond this correlation, what the groups share drives both limits to the edge and then cancels.
MOST_CORRELATION = 0.5
_USUAL_CRITICAL = 1.959963984540054


class RecoveredPairs:
    """`weights` are +1 for each row's `first` group and −1 for its `second`."""

    def __init__(
        self, estimates: Estimates, first: np.ndarray, second: np.ndarray, weights: sparse.csr_array
    ) -> None:
        self._estimates, self._link = estimates, estimates.link
        self._first, self._second = first, second
        errors, apart = estimates.std_error, estimates.errors_of(weights)
        is_separated = estimates.separated[first] | estimates.separated[second]
        self._usual_limits = np.full((2, len(errors)), np.nan)
        if len(extreme := np.intersect1d([first, second], np.flatnonzero(estimates.separated))):
            self._usual_limits[:, extreme] = estimates.mean_limits(extreme, _USUAL_CRITICAL)
        with np.errstate(all="ignore"):
            self._means = self._link.inverse(estimates.eta)
            shared = (errors[first] ** 2 + errors[second] ** 2 - apart**2) / 2
            self.correlation = np.where(is_separated, 0, shared / (errors[first] * errors[second]))
            self._on_link = np.where(is_separated, 2, np.abs(weights @ estimates.eta) / apart)
        self.is_joint = self.correlation > MOST_CORRELATION
        rows = "Rows for groups near 0 or 1" if estimates.scale.is_ratio else "Tests and intervals"
        if not self.is_joint.all():
            estimates.remark(f"{rows} combine the two groups' own limits (the MOVER method).")
        if self.is_joint.any():
            estimates.remark(
                f"Groups whose estimates are correlated above {MOST_CORRELATION} are compared over "
                f"their joint confidence region on the {self._link.name} scale."
            )

    def statistics(self) -> np.ndarray:
        sign = np.sign(self._means[self._first] - self._means[self._second])
        higher, lower = np.where(sign > 0, [self._first, self._second], [self._second, self._first])

        def critical(share: np.ndarray) -> np.ndarray:
            return self._on_link * share / (1 - share)

        def overlap(share: np.ndarray) -> np.ndarray:
            is_settled = self.is_joint | (sign == 0)
            return np.where(is_settled, 0, -self._least(higher, lower, critical(share)))

        share = crossing(overlap, np.zeros(len(sign)), np.ones(len(sign)))
        return np.where(np.isnan(overlap(share)), np.nan, sign * critical(share))

    def limits(self, critical: np.ndarray) -> np.ndarray:
        sides, joint = (self._first, self._second), self.is_joint
        limits = np.array([self._least(*sides, critical), -self._least(*sides[::-1], critical)])
        if joint.any():
            first, second, r, c = (x[joint] for x in (*sides, self.correlation, critical))
            limits[0, joint] = self._least_jointly(first, second, r, c)
            limits[1, joint] = -self._least_jointly(second, first, r, c)
        return limits

    def group_limits(self, groups: np.ndarray, critical: np.ndarray) -> np.ndarray:
        """A separated group's odds, or rate, go with the squared critical value, as Wilson's do."""
        estimates, is_binomial = self._estimates, self._estimates.basis.family.is_binomial
        eta, margin = estimates.eta[groups], critical * estimates.std_error[groups]
        limits = np.array(self._link.limits(eta, eta - margin, eta + margin))
        if (extreme := estimates.separated[groups]).any():
            usual = self._usual_limits[:, groups[extreme]]
            stretch = 2 * np.log(critical[extreme] / _USUAL_CRITICAL) * np.array([[-1], [1]])
            limits[:, extreme] = (
                special.expit(special.logit(usual) + stretch)
                if is_binomial
                else usual * np.exp(stretch)
            )
        return limits if estimates.transformation else limits.clip(0, 1 if is_binomial else None)

    def _least(self, first: np.ndarray, second: np.ndarray, critical: np.ndarray) -> np.ndarray:
        """The lower limit of first minus second, or of the logarithm of their ratio."""
        scale, a, b = self._estimates.scale, self._means[first], self._means[second]
        with np.errstate(all="ignore"):
            a_low, b_high = (
                self.group_limits(first, critical)[0],
                self.group_limits(second, critical)[1],
            )
            if not scale.is_ratio:
                fall, rise, r = a - a_low, b_high - b, self.correlation
                reach = np.sqrt(fall**2 + rise**2 - 2 * r * fall * rise)
                return a - b - np.where(np.isinf(fall) | np.isinf(rise), np.inf, reach)
            a, a_low, b, b_high = np.exp(scale.transform.of(np.array([a, a_low, b, b_high])))
            # A ratio of odds at 1 is a ratio of reciprocal odds at 0, turned over.
            flipped = 1 / np.array([b, b_high, a, a_low])
            sides = np.where(np.isinf(a) | np.isinf(b), flipped, [a, a_low, b, b_high])
            return np.log(_least_ratio(*sides, r=self.correlation))

    def _least_jointly(
        self, first: np.ndarray, second: np.ndarray, correlation: np.ndarray, critical: np.ndarray
    ) -> np.ndarray:
        """The least difference around the confidence ellipse of the two groups' η."""
        eta, errors, lag = (
            self._estimates.eta,
            self._estimates.std_error,
            np.arccos(correlation.clip(-1, 1)),
        )

        def mean(groups: np.ndarray, angle: np.ndarray) -> np.ndarray:
            centre, move = eta[groups], critical * errors[groups] * np.cos(angle)
            ends = self._link.limits(centre, centre + move.clip(max=0), centre + move.clip(0))
            moved = ends[0] + ends[1] - self._means[groups]  # one end has not moved
            return self._estimates.scale.transform.of(moved)

        best, least = np.zeros(len(first)), np.full(len(first), np.inf)
        with np.errstate(all="ignore"):
            for zoom in range(7):
                for angle in best + np.linspace(-np.pi, np.pi, 25)[:, None] / 12**zoom:
                    gap = mean(first, angle) - mean(second, angle - lag)
                    best, least = np.where(gap < least, angle, best), np.fmin(gap, least)
        return least


def _least_ratio(*values: np.ndarray, r: np.ndarray) -> np.ndarray:
    """The least k at which the recovered interval for a − k × b still reaches zero."""
    a, a_low, b, b_high = values
    constant, leading = a_low * (2 * a - a_low), b_high * (2 * b - b_high)
    middle = a * b - np.where(r == 0, 0, r * (a - a_low) * (b_high - b))
    root = constant / (middle + np.sqrt(middle**2 - constant * leading))
    return np.where(a_low == 0, 0, np.where(np.isinf(a), a_low / b_high, root))
