"""The groups' estimates on the link scale: the one object behind every contrast."""

import functools
from dataclasses import replace

import numpy as np
from scipy import sparse

from clusterglm.contrasts.grid import Grid
from clusterglm.contrasts.linear_functions import functions_of, is_infinite_throughout
from clusterglm.contrasts.listing import Listing
from clusterglm.contrasts.observed import Averager, observed_means
from clusterglm.contrasts.scales import Scale
from clusterglm.contrasts.transformation import Transformation
from clusterglm.errors import listing
from clusterglm.families.links import LINKS
from clusterglm.families.transformations import ChainLink
from clusterglm.inference import score
from clusterglm.inference.basis import Basis, Linear
from clusterglm.inference.estimators import Covariance
from clusterglm.inference.likelihood import Groupwise, Profiles

BY_SCORE = "Rows that involve a separated group use score methods."


class Estimates:
    """`eta` for each group of the grid, and `gradient`, its derivative in the coefficients.

    `link` takes a group's value to its `eta`. It is the family's, or the `transformation` of the
    response, or the identity if the values are each group's `slope` in a covariate.
    """

    def __init__(
        self,
        grid: Grid,
        scale: Scale,
        observed: bool = False,
        transformation: Transformation | None = None,
        slope: str | None = None,
    ) -> None:
        self.grid, self.basis, self.scale, self.listing = grid, grid.basis, scale, Listing(grid)
        self.observed, self.transformation, self.slope = observed, transformation, slope
        self._model_link = LINKS["identity"] if slope else self.basis.family.link
        self.link = transformation.build_link() if transformation else self._model_link
        self.per_unit = scale.quantity == "rate"
        self.offset = np.zeros(grid.count)
        for each in [] if slope and not observed else grid.offsets(self.per_unit):
            self.offset += grid.values(each, grid.groups.places, grid.count)
        self.remarks: dict[str, None] = {}
        if grid.factor and self.listing.group.min() < 0:
            self.remark(f"NaN: {grid.title} has no rows for {listing(grid.factor.empty)}.")
        if observed:
            self.gradient, (self.eta, self.std_error, self.separated) = self._observed()
        else:
            self.gradient = self.functions
            self.eta, self.std_error, self.separated = self.combine(None)
            if np.any(self.separated & np.isnan(self.eta)):
                self.remark(
                    "NaN: the outcomes are separated, and the data do not say to which extreme "
                    "such a group goes. Try a simpler model."
                )
        if isinstance(self.link, ChainLink):
            self._check_range(self.link)

    def _check_range(self, link: ChainLink) -> None:
        """Footnote each η that no response transforms to, and make it NaN if it has no limit."""
        tolerance = 1e-6 * np.nan_to_num(self.std_error)
        is_outside = link.is_out_of_range(self.eta - tolerance)
        is_outside &= link.is_out_of_range(self.eta + tolerance)
        is_unbounded = np.isinf(link.inverse(self.eta))
        cause = f"the model predicts a value that {link.name} cannot take"
        if (is_outside & ~is_unbounded).any():
            self.remark(f"Where {cause}, the mean is the nearest possible response.")
        if is_unbounded.any():
            self.eta = np.where(is_unbounded, np.nan, self.eta)
            self.std_error = np.where(is_unbounded, np.nan, self.std_error)
            self.remark(f"NaN: {cause} at any finite response.")

    def remark(self, footnote: str) -> None:
        """Say, once, which method was used, or why something is NaN or infinite."""
        self.remarks[footnote] = None

    def _observed(self) -> tuple[sparse.csr_array, Linear]:
        link = self._model_link
        self.sizes, means, gradient = observed_means(self._averager(self.basis))
        with np.errstate(all="ignore"):
            eta = link.of(means)
            slopes = np.where(np.isfinite(eta), link.slope(eta, means), np.inf)
        gradient = sparse.csr_array(gradient.multiply(1 / slopes[:, None]))
        std_error = np.where(np.isfinite(eta), self.basis.estimator.std_errors(gradient), np.nan)
        if np.isnan(eta).any():
            self.remark(
                "NaN: the data do not determine the prediction for some of the rows averaged."
            )
        return gradient, Linear(eta, std_error, np.isinf(eta))

    def _averager(self, basis: Basis) -> Averager:
        return Averager(self.grid, basis, self.per_unit, self.offset, self.slope)

    @property
    def is_linear(self) -> bool:
        """Whether the groups, on the scale asked for, are linear in the coefficients."""
        return self.link is self.scale.transform and not self.observed

    @property
    def keeps_offsets(self) -> bool:
        """Whether each row keeps its own."""
        is_set = self.per_unit or self.grid.offsets(self.per_unit)
        return self.observed and bool(self.basis.recipe.offsets) and not is_set

    @functools.cached_property
    def functions(self) -> sparse.csr_array:
        """The groups as linear functions on the reference grid."""
        return functions_of(self.grid, self.slope)

    @functools.cached_property
    def groupwise(self) -> Groupwise | None:
        """Each group's counts, if score methods apply."""
        if self.keeps_offsets or self.transformation or not self.grid.factor:
            return None
        if not (groups := Groupwise.of(self.basis)):
            return None
        (mean, size), exposure = groups.at(self.codes), np.exp(self.offset)
        return Groupwise(groups.binomial, mean * exposure, size / exposure)

    @functools.cached_property
    def codes(self) -> np.ndarray:
        """Each group's level of the factor."""
        assert self.grid.factor
        return self.grid.values(self.grid.factor, self.grid.groups.places, self.grid.count)

    def df_of(self, weights: sparse.csr_array | None) -> np.ndarray | float:
        """Of the groups, or of combinations of their η."""
        estimator = self.basis.estimator
        if estimator.has_one_df:
            return estimator.df
        return estimator.df_of(self.gradient if weights is None else weights @ self.gradient)

    @functools.cached_property
    def covariance(self) -> Covariance:
        """Of the groups' η."""
        return self.basis.estimator.covariance.of(self.gradient)

    def errors_of(self, weights: sparse.csr_array) -> np.ndarray:
        return self.basis.estimator.std_errors(weights, self.covariance)

    def combine(self, weights: sparse.csr_array | None) -> Linear:
        """Combinations of the groups on the link scale. What cancels in them does no harm."""
        coefficients = self.basis.coefficients
        if weights is not None and coefficients.null_space is None and not coefficients.cone:
            return Linear(
                weights @ self.eta, self.errors_of(weights), np.zeros(weights.shape[0], bool)
            )
        functions = self.functions if weights is None else weights @ self.functions
        result = self.basis.evaluate(functions)
        result.estimate[:] += self.offset if weights is None else weights @ self.offset
        if np.any(np.isnan(result.estimate) & ~result.separated):
            self.remark(
                "NaN: not estimable, because it involves a cell without rows or collinear columns. "
                "Try by=, at= or a simpler model."
            )
        if result.separated.any():
            which = np.flatnonzero(result.separated)
            weights = (
                sparse.eye_array(self.grid.count, format="csr") if weights is None else weights
            )
            partly = which[~is_infinite_throughout(self.grid, weights[which], self.slope)]
            result.estimate[partly], result.separated[partly] = np.nan, False
            if len(partly):
                self.remark(
                    "NaN: the grid averages over a separated level of another factor, which would "
                    'force every group to the extreme. Use average="observed" or by=.'
                )
        return result

    def mean_limits(self, groups: np.ndarray, critical: np.ndarray | float) -> np.ndarray:
        """Lower and upper limits for these groups' means."""
        eta, margin = self.eta[groups], critical * self.std_error[groups]
        link, infinite = self.link, self.separated[groups]
        limits = np.array(link.limits(eta, eta - margin, eta + margin))
        if not infinite.any():
            return limits
        groups, critical = groups[infinite], np.broadcast_to(critical, len(groups))[infinite]
        if self.groupwise:
            self.remark(BY_SCORE)
            limits[:, infinite] = score.group_limits(
                self.groupwise.binomial, *self.groupwise.at(groups), critical
            )
            return limits
        profiles = self.profiles(self.functions[groups], self.eta[groups])
        found = link.inverse(profiles.limits(critical) + self.offset[groups])
        if self.observed:  # average the rows again, with the coefficients at the limit
            for (side, i), there in profiles.reached.items():
                averager = self._averager(replace(self.basis, coefficients=there))
                found[side, i] = averager(groups[i])[1]
        limits[:, infinite] = found
        return limits

    def profiles(self, functions: sparse.csr_array, estimates: np.ndarray) -> Profiles:
        profiles = Profiles(self.basis, functions, estimates)
        obstacle = profiles.obstacle
        self.remark(
            f"NaN for a separated group: {obstacle}{profiles.remedy}." if obstacle else BY_SCORE
        )
        return profiles

    def note_blindness(self, estimate: np.ndarray, std_error: np.ndarray) -> None:
        """Say why a finite estimate has no standard error."""
        note = self.basis.estimator.missing_error_note
        if note and np.any(np.isfinite(estimate) & np.isnan(std_error)):
            self.remark(note)
