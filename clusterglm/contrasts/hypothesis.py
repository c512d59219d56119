"""What a table's rows are tested against: on which side, by what margin, and in which family."""

from dataclasses import dataclass

import numpy as np

from clusterglm.contrasts.plans import Plan, is_finite
from clusterglm.errors import ClusterGLMError, one_of
from clusterglm.inference.dunnett import MOST_COMPARISONS
from clusterglm.inference.multiplicity import ADJUSTMENTS
from clusterglm.inference.wald import check_level
from clusterglm.report.numbers import number

ALTERNATIVES = {"two-sided": 0, "less": -1, "greater": 1}
_AUTHORS = {
    "tukey": "Tukey's",
    "dunnett": "Dunnett's",
    "holm": "Holm's",
    "bonferroni": "Bonferroni's",
    "sidak": "Šidák's",
    "scheffe": "Scheffé's",
    "fdr": "Benjamini and Hochberg's",
}


@dataclass(frozen=True)
class Hypothesis:
    level: float = 0.95
    adjust: str | None = None
    alternative: str = "two-sided"
    margin: float | None = None
    pool: bool = False
    method: str = "auto"

    def __post_init__(self) -> None:
        check_level(self.level)
        one_of("adjust", self.adjust or "none", ADJUSTMENTS)
        one_of("alternative", self.alternative, ALTERNATIVES)
        one_of("pool", self.pool, (False, True))
        one_of("method", self.method, ("auto", "wald"))
        if self.margin is not None and not (is_finite(self.margin) and self.margin > 0):
            raise ClusterGLMError(
                f"margin={self.margin!r} must be above zero: the least difference that matters, "
                "or for ratios one such as 1.25."
            )

    @property
    def is_one_sided(self) -> bool:
        """Equivalence is the worse of two one-sided tests."""
        return self.alternative != "two-sided" or self.margin is not None

    def sides_and_nulls(
        self, estimate: np.ndarray, is_ratio: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """The direction in which each statistic counts as evidence, and the value it is against."""
        side = ALTERNATIVES[self.alternative] * np.ones(len(estimate))
        if self.alternative == "two-sided":
            side = np.where((estimate > 0) & self.is_one_sided, -1.0, 1.0)
        return side, -side * self._distance(is_ratio)

    def _distance(self, is_ratio: bool) -> float:
        return 0 if self.margin is None else abs(np.log(self.margin)) if is_ratio else self.margin

    def nulls(self, is_ratio: bool) -> list[float]:
        """The values that are tested against, on the reported scale."""
        side = ALTERNATIVES[self.alternative]
        ends = np.unique(self._distance(is_ratio) * np.array([-side] if side else [-1, 1])) + 0.0
        return (np.exp(ends) if is_ratio else ends).tolist()

    def opened(self, limits: np.ndarray) -> np.ndarray:
        """A one-sided test has one limit."""
        if side := ALTERNATIVES[self.alternative]:
            limits[int(side > 0), ~np.isnan(limits).all(axis=0)] = side * np.inf
        return limits

    def choose_adjustment(self, plan: Plan, families: int) -> str:
        """Return `adjust`, else the plan's default, or Šidák's method where that does not apply.

        Tukey's and Scheffé's methods are two-sided, and Tukey's is for one set of all pairs.
        """
        ruled_out = {"tukey", "scheffe"} if self.is_one_sided else set()
        ruled_out |= {"dunnett"} if self.margin and self.alternative == "two-sided" else set()
        ruled_out |= {"tukey"} if (self.pool and families > 1) else set()
        if self.adjust in ruled_out:
            raise ClusterGLMError(
                f'adjust="{self.adjust}" does not apply to these tests. Use adjust="holm" or '
                'adjust="sidak".'
            )
        family_size = len(plan.family) if self.pool else np.bincount(plan.family).max(initial=0)
        if family_size > MOST_COMPARISONS:
            ruled_out.add("dunnett")
        return self.adjust or ("sidak" if plan.adjustment in ruled_out else plan.adjustment)

    @property
    def is_equivalence(self) -> bool:
        return self.margin is not None and self.alternative == "two-sided"

    def intervals(self, adjustment: str, size: int) -> str:
        """What they are called. Simultaneous ones have their confidence all together."""
        level = 2 * self.level - 1 if self.is_equivalence else self.level
        return f"{100 * level:g}% {'simultaneous ' * (size > 1 and adjustment != 'none')}intervals"

    def note(self, adjustment: str, size: int, by: list[str], is_ratio: bool) -> str:
        intervals = self.intervals(adjustment, size)
        sentence = f"{intervals}."
        if size > 1 and adjustment == "none":
            sentence = f"The p-values and {intervals} are not adjusted for multiplicity."
        elif size > 1:
            scope = f" {'across all' if self.pool else 'within each'} {' and '.join(by)}" * bool(by)
            method = f"{_AUTHORS[adjustment]} method"
            adjusted = f"p-values and {intervals} are adjusted by {method}"
            if adjustment in ("holm", "fdr"):
                adjusted = f"p-values are adjusted by {method} and {intervals} by Bonferroni's"
            sentence = f"For {size:,} comparisons{scope}, {adjusted}."
        if not self.is_one_sided:
            return sentence
        nulls = self.nulls(is_ratio)
        low, high = number(nulls[0]), number(nulls[-1])
        claims = {"less": f"below {high}", "greater": f"above {low}"}
        claim = claims.get(self.alternative, f"between {low} and {high}")
        tests = "Two one-sided tests" if self.is_equivalence else "One-sided"
        return f"{tests}: a small p-value shows that it is {claim}. {sentence}"
