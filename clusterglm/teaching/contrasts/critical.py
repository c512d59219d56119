"""Where a row's critical value comes from: its distribution, its sides and its family of tests."""

import numpy as np
from scipy import special

from clusterglm.inference.wald import critical_value
from clusterglm.report.numbers import number
from clusterglm.teaching.contrasts.question import Question, Row, model_behind
from clusterglm.teaching.fits import precision
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.worked import num, sqrt

_BY_BONFERRONI = ("bonferroni", "holm", "fdr")


class Critical:
    """`value` standard errors, for one of `size` tests that are adjusted together by `method`."""

    def __init__(self, question: Question, row: Row) -> None:
        estimates, plan, tests = question.estimates, question.plan, question.tests
        assert estimates
        self.question, self.df = question, question.df(row)
        self.method, self.size = "none", 1
        if tests is None or plan is None:
            self.value = float(critical_value(self.df, question.level))
            return
        is_member = question.frame["estimate"].notna().to_numpy()
        if not tests.hypothesis.pool:
            is_member = is_member & (plan.family == plan.family[row.position])
        self._weights = plan.weights[np.flatnonzero(is_member)]
        self.value, self.size = float(tests.critical[row.position]), int(is_member.sum())
        if not self._leaves(1 - question.level):
            self.method = tests.adjustment
        if self.method == "dunnett" and self._leaves((1 - question.level) / self.size):
            self.method = "bonferroni"  # which stands in for some one-sided tests

    def _leaves(self, error_rate: float) -> bool:
        sides = 2 - self.question.hypothesis.is_one_sided
        return bool(np.isclose(self.value, -special.stdtrit(self.df, error_rate / sides), 1e-5))

    def explain(self, lines: Lines) -> None:
        question, among = self.question, precision.distribution(self.df)
        assert question.estimates
        kind = "one-sided " * (len(question.sides) == 1)
        opening = f"For a {kind}{question.confidence} interval"
        closing = precision.own_df(model_behind(question.estimates))
        if self.method == "none":
            lines.append(
                f"{opening} the critical value is {number(self.value)}, by {among}.{closing}"
            )
            return
        opening += f" that holds for all {self.size:,} comparisons at once"
        if question.hypothesis.pool and question.estimates.grid.by:
            opening += f", at every {' and '.join(question.estimates.grid.by)} together"
        on_df = f" on {number(self.df)} degrees of freedom" * bool(np.isfinite(self.df))
        if self.method == "tukey":
            groups, q = len(np.unique(self._weights.indices)), self.value * np.sqrt(2)
            lines.append(
                f"{opening}, Tukey's method takes the studentized range of {groups:,} groups"
                f"{on_df}, q = {number(q)}.{closing}"
            )
            lines.show("Critical value", num(q) / sqrt(2))
        elif self.method == "scheffe":
            self._scheffe(lines, opening, closing)
        elif self.method == "dunnett":
            lines.append(
                f"{opening}, Dunnett's method takes the largest of that many correlated statistics"
                f"{on_df}. Numerical integration gives {number(self.value)}.{closing}"
            )
            lines.show("Critical value", self.value)
        else:
            is_divided = self.method in _BY_BONFERRONI
            lines.append(
                f"{opening}, {'Bonferroni' if is_divided else 'Šidák'}'s method shares out the "
                f"error rate. The critical value at that rate is from {among}.{closing}"
            )
            alpha, root = num(1 - question.level), num(question.level) ** (num(1) / self.size)
            lines.show("Error rate for each", alpha / self.size if is_divided else 1 - root)
            lines.show("Critical value", self.value)

    def _scheffe(self, lines: Lines, opening: str, closing: str) -> None:
        # value² / rank is F's point, which rises with the rank: the rank is where they meet.
        ranks, level = np.arange(1, self.size + 1), self.question.level
        if np.isinf(self.df):
            squares = special.chdtri(ranks, 1 - level)
        else:
            squares = ranks * special.fdtri(ranks, self.df, level)
        rank = int(ranks[np.abs(squares - self.value**2).argmin()])
        has_f, square = np.isfinite(self.df), squares[rank - 1]
        point = f"F on {rank:,} and {number(self.df)}" if has_f else f"χ² on {rank:,}"
        lines.append(
            f"{opening}, Scheffé's method covers every combination of the {rank:,} that are "
            f"independent. It takes the {100 * level:g}% point of {point} degrees of freedom."
            f"{closing}"
        )
        lines.show("Critical value", sqrt(rank * num(square / rank) if has_f else square))

    @property
    def p_value_name(self) -> str:
        is_one_sided = self.question.hypothesis.is_one_sided
        by = {"holm": " by Holm's method", "fdr": " by Benjamini and Hochberg's method"}
        adjusted = f", adjusted{by.get(self.method, ' likewise')}," * (self.method != "none")
        return f"{'one' if is_one_sided else 'two'}-sided p-value{adjusted}"
