"""The table that every contrast function returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.contrasts.estimates import Estimates
from clusterglm.contrasts.hypothesis import Hypothesis
from clusterglm.contrasts.letters import compact_letters
from clusterglm.contrasts.listing import listed
from clusterglm.contrasts.plans import Plan, sides
from clusterglm.contrasts.scales import Scale
from clusterglm.contrasts.testing import Tests
from clusterglm.errors import ClusterGLMError
from clusterglm.report import Table
lazy from clusterglm.teaching.worked import Worked

MAX_LETTERED_GROUPS = 300
_MAX_NAMED_PAIRS = 5
_UNTESTED = "Some pairs share no letter only because they could not be tested"


class Contrast(Table):
    """A `Table` of group estimates or comparisons that remembers how it was made.

    Examples
    --------
    >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
    >>> table = cg.contrasts.means(cg.lm("y ~ 0 + C(cluster)", outcomes))
    >>> table.to_frame()["n"].tolist()
    [3, 3, 4]
    """

    def __init__(
        self,
        title: str,
        frame: pd.DataFrame,
        notes: Sequence[str],
        scale: Scale,
        level: float = 0.95,
        estimates: Estimates | None = None,
        plan: Plan | None = None,
        tests: Tests | None = None,
        given: dict[Any, float] | None = None,  # plain numbers in place of `estimates`
    ) -> None:
        super().__init__(title, frame, notes)
        self._scale, self._level, self._estimates = scale, level, estimates
        self._plan, self._given, self._tests = plan, given, tests

    def explain(self) -> Worked:
        """A worked solution for the table's rows, or for the first few of many.

        Examples
        --------
        >>> print(cg.contrasts.odds_ratios({"A": 0.6, "C": 0.2}).explain())
        Worked solution: odds ratios
        ...
             Odds ratio, A over C:  1.5/0.25 = 6
        ...
        """
        from clusterglm.teaching.contrasts import Question, explain

        asked = self._scale, self._level, self._estimates, self._plan, self._given
        return explain(Question(self.title, self._frame, self.notes, *asked, self._tests))

    def plot(self, ax: Any = None, *, letters: bool | Contrast = False) -> Any:
        """The estimates and their intervals, on a log axis for ratios. Returns the axes.

        For the cells of several factors it is the interaction plot: the first factor along x, and
        a line for each level of the others.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw; a new figure by default.
        letters : bool or Contrast
            Mark the groups with the `letters` of the default tests of all pairs, or of these.

        Examples
        --------
        >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
        >>> ax = cg.contrasts.means(cg.lm("y ~ cluster", outcomes)).plot()
        """
        from clusterglm.contrasts import plots

        frame, grid = self.to_frame(), self._estimates and self._estimates.grid
        by = len(grid.by) if grid else 0
        caption = self._tests.intervals if self._tests else f"{100 * self._level:g}% intervals"
        caption *= "conf_low" in frame
        if letters is not False:
            display = self._letters_from(letters)
            frame["(letters)"] = display._frame.sort_index()["letters"].to_numpy()
            caption += "; groups that share a letter were not found to differ"
            caption += f"\nLetters hold within each {', '.join(frame.columns[:by])}" * bool(by)
            if any(note.startswith(_UNTESTED) for note in display.notes):
                caption += f"\n{_UNTESTED}"
        shared = frame, self.title, caption, self._scale, by
        if grid and grid.focus[1:] and self._plan is None:
            is_covariate = grid.focus[0] in grid.basis.sample.covariate_means.keys() - grid.factors
            return plots.interaction_plot(*shared, len(grid.focus), is_covariate, ax)
        hypothesis = self._tests.hypothesis if self._tests else Hypothesis()
        is_tested = "versus" in frame or "p_value" in frame
        return plots.plot(*shared, hypothesis.nulls(self._scale.is_ratio) * is_tested, ax)

    def _letters_from(self, pairs: bool | Contrast) -> Table:
        """Return the letter display of `pairs`, whose index is this table's."""
        from clusterglm.contrasts.tables import compared

        if self._estimates is None or self._plan is not None:
            raise ClusterGLMError(
                "Letters go on the groups' own estimates, as in means(fit).plot(letters=True)."
            )
        if pairs is True:
            pairs = compared(self._estimates, None, None, Hypothesis(self._level))
        labels = list(self._estimates.listing.label_columns())
        if isinstance(pairs, Contrast):
            display = pairs.letters()
            if display._frame.sort_index().reindex(columns=labels).equals(self._frame[labels]):
                return display
        raise ClusterGLMError(
            "letters= is True, or a comparison of these same groups, such as mean_differences(fit)."
        )

    def letters(self) -> Table:
        """The groups in rising order, sharing a letter where no difference was found.

        Examples
        --------
        >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
        >>> table = cg.contrasts.mean_differences(cg.lm("y ~ cluster", outcomes)).letters()
        >>> table.to_frame()[["group", "letters"]].values.tolist()
        [['A', 'a'], ['C', 'ab'], ['B', 'b']]
        """
        estimates, plan = self._estimates, self._plan
        sizes = np.bincount(estimates.listing.family) if estimates else np.zeros(1, int)
        if sizes.max() > MAX_LETTERED_GROUPS:
            raise ClusterGLMError(
                f"Letters are limited to {MAX_LETTERED_GROUPS} groups. Choose some with at=."
            )
        pairs = (
            np.sort(sides(plan.weights), axis=0) if plan and plan.are_pairs else np.zeros((2, 0))
        )
        is_whole = np.unique(pairs, axis=1).shape[1] == np.sum(sizes * (sizes - 1) // 2)
        if (
            not (estimates and plan and is_whole and self._tests)
            or self._tests.hypothesis.is_one_sided
        ):
            raise ClusterGLMError(
                "Letters need two-sided tests of all pairs of a fit's groups. Ask for a "
                "comparison, such as mean_differences(fit), without pairs= or reference=."
            )
        with np.errstate(all="ignore"):
            means = listed(estimates.link.inverse(estimates.eta), estimates.listing.group)
        p_values, letters, rows = self._frame["p_value"].to_numpy(), [], []
        for family, (start, count) in enumerate(zip(sizes.cumsum() - sizes, sizes, strict=True)):
            table, own = np.full((count, count), np.nan), np.flatnonzero(plan.family == family)
            first, second = pairs[:, own] - start
            table[first, second] = table[second, first] = p_values[own]
            order = np.argsort(means[start : start + count], kind="stable")
            is_tested = ~np.isnan(table[order]).all(axis=1)
            # A shared letter reports a test that found no difference, which a NaN is not.
            is_unshared = np.isnan(table) | (table < 1 - self._level)
            letters += compact_letters(order[is_tested], is_unshared)
            rows += list(start + order)
        columns = estimates.listing.label_columns() | {"estimate": means, "letters": letters}
        frame = pd.DataFrame(columns).iloc[rows]
        note = (
            f"Groups that share a letter were not found to differ at the {1 - self._level:.3g} "
            "level, which does not show that they are equal. Each estimate is the group's "
            f"{self._scale.quantity}."
        )
        notes = [note]
        if np.isnan(p_values).any() or np.isnan(means).any():
            notes.append(
                "Some means or tests are NaN, for reasons given under the comparisons. A group "
                "that could be tested against no other has no letter."
            )
        has_letters = np.array(letters) != ""
        if (is_untested := np.isnan(p_values) & has_letters[pairs].all(axis=0)).any():
            notes.append(self._describe_untested(is_untested, estimates))
        return Table(f"Letters for {estimates.grid.title}", frame, notes)

    def _describe_untested(self, is_untested: np.ndarray, estimates: Estimates) -> str:
        """Return the footnote that names the pairs whose p-value is NaN."""
        by_columns, names = self._frame.columns[: len(estimates.grid.by)], []
        for row in self._frame[is_untested].head(_MAX_NAMED_PAIRS).to_dict("records"):
            within = "".join(f" at {name} = {row[name]}" for name in by_columns)
            names.append(f"{row['group']} and {row['versus']}{within}")
        if (remaining := is_untested.sum() - len(names)) > 0:
            names.append(f"{remaining:,} more")
        return f"{_UNTESTED}: {'; '.join(names)}."
