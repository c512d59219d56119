"""Testing weighted sums of the groups: on a scale, by a method that holds, in families."""

import functools

import numpy as np
from scipy import sparse

from clusterglm.contrasts.estimates import Estimates
from clusterglm.contrasts.hypothesis import Hypothesis
from clusterglm.contrasts.listing import listed
from clusterglm.contrasts.mover import RecoveredPairs
from clusterglm.contrasts.plans import Plan, sides
from clusterglm.contrasts.score_tests import CountedPairs, Refitted
from clusterglm.inference import multiplicity
from clusterglm.inference.basis import Linear
from clusterglm.inference.roots import crossing

FEW_NON_EVENTS = 5
_FAR = 40.0  # a statistic whose p-value underflows
_MOST_RANKED = 2_000
_INTERDEPENDENT_ADJUSTMENTS = ("holm", "fdr", "dunnett")  # each result depends on every member


class Tests:
    """`columns` are the table's numbers, and `note` says how they were tested and adjusted.

    Rows that Wald's method would not serve take `other`, at their place in `other_rows`, which is
    −1 for the rest.
    """

    def __init__(self, estimates: Estimates, plan: Plan, hypothesis: Hypothesis) -> None:
        self._estimates, self.hypothesis = estimates, hypothesis
        self._weights, places = _on_groups(plan.weights, estimates.listing.group)
        estimate, std_error, self._separated = self._evaluate()
        side, null = hypothesis.sides_and_nulls(estimate, estimates.scale.is_ratio)
        with np.errstate(divide="ignore", invalid="ignore"):
            statistic = (estimate - null) / std_error

        estimates.note_blindness(np.where(self._separated, np.nan, estimate), std_error)
        if np.any(self._separated & np.isnan(estimate)):
            estimates.remark(
                "NaN: both sides are at the same extreme, so their ratio is undefined."
            )
        if np.any((std_error == 0) & np.isnan(statistic)):
            estimates.remark(
                "NaN: the model makes this exactly zero, as when it has no term for it or a "
                "variance is estimated as zero, so there is nothing to test."
            )
        may_differ = plan.are_pairs and hypothesis.method != "wald"
        is_skewed = may_differ and _is_skewed(estimates, self._weights)
        which = np.flatnonzero((self._separated | is_skewed) & ~np.isnan(estimate))
        if estimates.basis.leakage_note:  # No other method is valid either.
            which = which[:0]
        self.other = self._other_method(which, estimate, plan.are_pairs) if len(which) else None
        statistic[which] = self._other_statistics(estimate[which], null[which])

        df = estimates.df_of(self._gradient)
        df = np.where(np.isnan(statistic), np.nan, df) if isinstance(df, np.ndarray) else df
        family = plan.family[places >= 0] * (not hypothesis.pool)
        self.adjustment = method = hypothesis.choose_adjustment(plan, estimates.listing.families)
        # A comparison that exists but could not be tested still counts in its family.
        untested = np.isnan(statistic) & ~np.isnan(estimate)
        p_value, critical, size = self._adjust(
            np.where(untested, 0, statistic * side), df, family, method
        )
        p_value[untested] = np.nan
        if method in _INTERDEPENDENT_ADJUSTMENTS and estimates.basis.estimator.withholding_notes:
            # Dunnett's method needs the other members' correlations, but not their p-values.
            is_withheld = untested if method == "dunnett" else untested | np.isnan(df)
            is_lost = np.isin(family, family[is_withheld & ~np.isnan(estimate)])
            p_value[is_lost] = np.nan
            if method == "dunnett":
                critical[is_lost] = np.nan
            if is_lost.any():
                estimates.remark(
                    f'NaN: adjust="{method}" needs every comparison of a family, and this saved '
                    'fit cannot test them all. Use adjust="sidak".'
                )
        limits = np.array([estimate - critical * std_error, estimate + critical * std_error])
        if self.other:
            limits[:, which] = self.other.limits(critical[which])
        limits = hypothesis.opened(limits)
        others = np.full(len(estimate) + 1, -1)
        others[which] = np.arange(len(which))
        self.other_rows, self.critical = others[places], listed(critical, places)
        if estimates.scale.is_ratio:
            with np.errstate(over="ignore"):
                estimate, limits = np.exp(estimate), np.exp(limits)
            std_error = std_error * estimate

        numbers = {"estimate": estimate, "std_error": std_error, "statistic": statistic}
        if isinstance(df, np.ndarray) or np.isfinite(df):
            numbers["df"] = np.broadcast_to(df, len(estimate))
        numbers |= {"p_value": p_value, "conf_low": limits[0], "conf_high": limits[1]}
        self.columns = {name: listed(values, places) for name, values in numbers.items()}
        self.intervals = hypothesis.intervals(method, size)
        self.note = hypothesis.note(method, size, estimates.grid.by, estimates.scale.is_ratio)

    def _other_method(
        self, rows: np.ndarray, estimate: np.ndarray, are_pairs: bool
    ) -> CountedPairs | Refitted | RecoveredPairs | None:
        estimates, weights = self._estimates, self._weights[rows]
        if are_pairs and estimates.groupwise:
            return CountedPairs(estimates, *sides(weights))
        if estimates.is_linear:
            return Refitted(estimates, weights, estimate[rows])
        if are_pairs:
            return RecoveredPairs(estimates, *sides(weights), weights)
        estimates.remark('NaN for a separated group: use average="grid".')
        return None

    def _other_statistics(self, estimate: np.ndarray, null: np.ndarray) -> np.ndarray | float:
        """Against a margin, it is the critical value at which the nearer limit reaches that."""
        if (other := self.other) is None or not null.any():
            return other.statistics() if other else np.nan
        sign = np.sign(estimate - null)

        def beyond(critical: np.ndarray) -> np.ndarray:
            low, high = other.limits(critical)
            return np.where(sign > 0, null - low, high - null)

        critical = crossing(beyond, np.zeros(len(null)), np.full(len(null), _FAR))
        return np.where(np.isnan(beyond(critical)), np.nan, sign * critical)

    def _evaluate(self) -> Linear:
        """A contrast on the link scale is linear; any other goes by the delta method."""
        estimates, weights = self._estimates, self._weights
        if estimates.is_linear:
            self._gradient = weights
            return estimates.combine(weights)
        value, slope = estimates.scale.of(estimates.link, estimates.eta)
        self._gradient = sparse.csr_array(weights.multiply(np.nan_to_num(slope, posinf=0)))
        estimate, std_error = weights @ value, estimates.errors_of(self._gradient)
        unknown = abs(weights) @ np.isnan(estimates.eta) > 0
        separated = (abs(weights) @ estimates.separated > 0) & ~unknown
        std_error[unknown | separated] = np.nan
        return Linear(estimate, std_error, separated)

    def _adjust(
        self, statistic: np.ndarray, df: np.ndarray | float, family: np.ndarray, method: str
    ) -> tuple[np.ndarray, np.ndarray, int]:
        """Each row's p-value and critical value, and the size of the largest family."""
        p_value, critical, size = np.empty_like(statistic), np.empty_like(statistic), 0
        for rows in np.split(np.arange(len(statistic)), np.flatnonzero(np.diff(family)) + 1):
            members = rows[~np.isnan(statistic[rows])]
            p_value[rows], critical[rows] = multiplicity.adjust(
                method,
                statistic[rows],
                df[rows] if isinstance(df, np.ndarray) else df,
                self.hypothesis.level,
                groups=self._dimensions(members, method),
                correlation=functools.partial(self._correlation, members),
                one_sided=self.hypothesis.is_one_sided,
            )
            size = max(size, len(members))
        return p_value, critical, size

    def _dimensions(self, members: np.ndarray, method: str) -> int:
        """How many groups these rows involve; for Scheffé's method, their rank plus one."""
        if method not in ("tukey", "scheffe"):
            return 0
        weights = (
            self._weights if len(members) == self._weights.shape[0] else self._weights[members]
        )
        used = np.flatnonzero(np.bincount(weights.indices))
        if method == "tukey" or not 0 < len(used) <= _MOST_RANKED:
            return len(used)
        return (
            int(
                np.linalg.matrix_rank(
                    (weights.T @ weights)[used][:, used].toarray(), hermitian=True
                )
            )
            + 1
        )

    def _correlation(self, members: np.ndarray) -> np.ndarray:
        matrix = self._estimates.covariance.of(self._gradient[members]).matrix()
        with np.errstate(divide="ignore", invalid="ignore"):
            spread = np.where(self._separated[members], np.nan, np.sqrt(matrix.diagonal()))
            return matrix / spread / spread[:, None]


def _is_skewed(estimates: Estimates, pairs: sparse.csr_array) -> np.ndarray | bool:
    """Whether a comparison's standard error moves with its estimate, which misleads Wald."""
    family, link, transform = estimates.basis.family, estimates.link, estimates.scale.transform.name
    is_curved = estimates.transformation and not estimates.transformation.is_affine
    if family.is_signed and not is_curved:
        return False
    if not (estimates.groupwise or link.name != transform):
        return False
    if transform == "log" and family.is_binomial:  # log p is skewed where p is near 1
        with np.errstate(all="ignore"):
            p, q, slope = link.tails(estimates.eta)
            non_events = p * (q / (slope * estimates.std_error)) ** 2
        return abs(pairs) @ (non_events < FEW_NON_EVENTS - 1e-6) > 0
    return transform == "identity"


def _on_groups(
    weights: sparse.csr_array, groups: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """Weights on the grid's groups rather than the listed rows, and each contrast's place there.

    A contrast that names a level without rows has no weights, and the place −1.
    """
    if groups.min() >= 0:
        return weights, np.arange(weights.shape[0])
    is_usable = abs(weights) @ (groups < 0) == 0
    kept = weights[np.flatnonzero(is_usable)][:, np.flatnonzero(groups >= 0)]
    return kept, np.where(is_usable, np.cumsum(is_usable) - 1, -1)
