"""Laplace's approximation to the marginal deviance, with its exact gradient.

At the effects' mode b it is deviance + b'Ψ⁻¹b + log det. The determinant depends on the
coefficients through the weights. If g is that gradient, the whole has the gradients

    −2X'score + g_X − X'WZ Σ g_Z   in the fixed effects, and
    M − uu' + (g_Z − Z'WZ Σ g_Z)u'   in Ψ, where u = Ψ⁻¹b.
"""

from collections.abc import Iterator
from typing import Self

from clusterglm.solver.mixed.integrator import MarginalValue
from clusterglm.solver.mixed.modes import Mode


class Laplace:
    name, node_counts, gradient_error = "Laplace's method", (1,), 0.0

    def integrate(self, mode: Mode, state: None, is_precise: bool) -> MarginalValue:
        passes, expansion, factor, coefficients, pulls = mode
        variances, step = factor.variances, mode.step
        drift = passes.drift(coefficients, factor)
        left = drift - expansion.sums.times(factor.solve(drift, with_fixed=False))
        pushed = expansion.sums.times(step)
        deviance = expansion.deviance + step @ (pushed - 2 * expansion.score + drift)
        penalty = coefficients[: variances.count] @ pulls
        each = zip(
            factor.information(False), variances.split(pulls), variances.split(left), strict=True
        )
        return MarginalValue(
            float(deviance + penalty + factor.log_determinant(False)),
            variances.slopes(factor.theta, [m + (g - u).T @ u for m, u, g in each]),
            left - 2 * (expansion.score - pushed),
        )

    def generate_refinements(self) -> Iterator[Self]:
        yield from ()
