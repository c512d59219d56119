"""`Groups`: the one result of every method, whatever rule lies behind it."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes

from clusterglm import storage
from clusterglm.arguments import SEED
from clusterglm.data import Data, as_data, caller_scope
from clusterglm.data.matching import places_of
from clusterglm.errors import ClusterGLMError, listing, one_of, suggestion, warn
from clusterglm.formula import Variable
from clusterglm.groups import plots, portraits, silhouettes
from clusterglm.groups.averages import are_survey_weights
from clusterglm.groups.comparison import Comparison, Labelling
from clusterglm.groups.fingerprints import Fingerprint
from clusterglm.groups.inputs import Inputs, columns_of, named_inputs, read_counts
from clusterglm.groups.leakage import create_fingerprint
from clusterglm.groups.profiles import STATISTICS, Profile, Wave, separation
from clusterglm.groups.rule import Rule
from clusterglm.groups.search import PointSet
from clusterglm.groups.stability import stability_table
from clusterglm.groups.summary import LabelledRows, Summary
from clusterglm.report import Report, Table
from clusterglm.report.numbers import number
lazy from clusterglm.groups.typing_tools import TypingTool
lazy from clusterglm.teaching.worked import Worked

MISSING = ("skip", "partial")


class SupervisedLearner(Protocol):
    """How groups were learned from a response, so that a fold can learn them again."""

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads besides the inputs."""

    def relearn(
        self, inputs: Inputs, data: Data, counts: np.ndarray | None, event_column: str | None
    ) -> Groups:
        """Learn from `data`. Any `counts` replace the weights, and `event_column` the response."""


@dataclass(eq=False, repr=False)
class Groups:
    """Groups learned from some rows, and the rule that puts any other row into one of them.

    Attributes
    ----------
    method : str
        The function that made them, such as ``"kmeans"``.
    levels : tuple
        The labels. Clusters are 1…k by decreasing size.

    Examples
    --------
    >>> people = {"age": [21, 24, 27, 58, 62], "visits": [9, 8, 10, 2, 4]}
    >>> groups = cg.kmeans("~ age + visits", people, k=2)
    >>> groups.levels, groups.sizes.tolist()
    ((1, 2), [3, 2])
    """

    method: str
    levels: tuple[Any, ...]
    _rule: Rule
    _summary: Summary
    _training: LabelledRows | None
    _: KW_ONLY
    _fingerprint: Fingerprint | None = (
        None  # of the training rows, once supervised groups are loaded
    )
    _learner: SupervisedLearner | None = None

    _subclasses: ClassVar[dict[str, type[Groups]]] = {}
    _plots: ClassVar[tuple[str, ...]] = ("scatter", "distributions", "densities", "profile")

    def __init_subclass__(cls, method: str) -> None:
        Groups._subclasses[method] = cls

    @property
    def labels(self) -> pd.Series:
        """The label of each training row, on its index. A row that was left out has none."""
        training = self._rows("labels")
        return self._series(training.codes, training.data.index)

    @property
    def sizes(self) -> pd.Series:
        """The training rows in each group, or their people or weight, if they have any."""
        return pd.Series(self._summary.sizes, self._index, name="n", copy=True)

    @property
    def centers(self) -> pd.DataFrame:
        """Each group's mean (for k-medians, median), or its commonest or median level.

        After the inputs come the columns behind calculations: ``income`` for ``log(income)``.
        """
        return pd.DataFrame(self._summary.typical(self._rule.inputs, self._statistic), self._index)

    @property
    def wss(self) -> float:
        """The within-group sum of squares: of the scaled inputs, or the deviance of a tree."""
        return self._summary.wss

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The inputs as they were learned, each with its ``name`` and any ``levels``."""
        return tuple(each.variable for each in self._rule.inputs)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that a table must have for its rows to be assigned."""
        return columns_of(self._rule.inputs)

    def assign(self, data: Any, missing: str | None = None) -> pd.Series:
        """Put rows into the groups, by the boundaries of the method that learned them.

        It warns of values far outside those that the groups were learned from.

        Parameters
        ----------
        data : table
            Columns are matched by name. A Dask DataFrame gives a lazy Dask Series.
        missing : {"skip", "partial"}, optional
            Whether a row with a missing input gets no label, or one from the inputs it has. By
            default, as when learning.

        Returns
        -------
        Series
            Categorical, with one entry for each row, on its index.

        Examples
        --------
        >>> groups = cg.kmeans("~ a + b", {"a": [1, 2, 3, 8, 9], "b": [1, 1, 2, 7, 7]}, k=2)
        >>> new = {"a": [7, 0], "b": [6, np.nan]}
        >>> groups.assign(new).tolist(), groups.assign(new, missing="partial").tolist()
        ([2, nan], [2, 1])
        """
        missing = self._missing(missing)
        if hasattr(data, "dask") and hasattr(data, "columns"):
            return self._assign_lazily(data, missing)
        data = as_data(data)
        codes = self._rule.codes(data, missing, wary=True)
        self._check_assigned(data)
        return self._series(codes, data.index)

    def codes(self, data: Any, *, wary: bool = False) -> np.ndarray:
        """Like `assign`, as positions in `levels` (−1 for no label). If `wary`, far values warn.

        Examples
        --------
        >>> cg.kmeans("~ a", {"a": [1, 2, 9]}, k=2).codes({"a": [8, np.nan, 0]}).tolist()
        [1, -1, 0]
        """
        return self._rule.codes(as_data(data), wary=wary)

    def distances(self, data: Any = None, missing: str | None = None) -> pd.DataFrame:
        """Each row's distance from each group, and its silhouette in its own.

        A distance is to the centre, or to the nearest member where neighbours score the rows. A
        silhouette near 1 is a row well inside its group, and one near 0 a row between two.

        Parameters
        ----------
        data : table, optional
            By default the training rows.
        missing
            As for `assign`. A row without a label has NaN.

        Examples
        --------
        >>> groups = cg.kmeans("~ x", {"x": [1, 2, 3, 10, 12]}, k=2, standardize=False)
        >>> groups.distances({"x": [4, 7]}).round(2)
             1    2  silhouette
        0  2.0  7.0        0.71
        1  5.0  4.0        0.20
        """
        self._require_distances()
        rows = self._rows("distances()") if data is None else self._scored(data, missing)
        points, codes = rows.points(self._rule)
        if self._training is None:
            warn("Saved groups keep no rows, so the silhouettes are those among the rows given.")
        members: tuple[PointSet, np.ndarray] = (self._training or rows).points(self._rule)
        table = np.full((len(rows.data), len(self.levels) + 1), np.nan)
        if len(codes):
            table[rows.codes >= 0, :-1] = silhouettes.distances(self._rule, self._summary, points.x)
            table[rows.codes >= 0, -1] = silhouettes.silhouettes(points.x, codes, *members)
        return pd.DataFrame(table, rows.data.index, [*self.levels, "silhouette"])

    def rename(self, names: Mapping[Any, Any] | Sequence[Any]) -> Self:
        """The same groups under other names: a dict from the old ones, or one for each group.

        Examples
        --------
        >>> groups = cg.kmeans("~ age", {"age": [21, 24, 27, 58, 62]}, k=2)
        >>> groups.rename({1: "Young", 2: "Old"}).assign({"age": [55]}).tolist()
        ['Old']
        """
        if isinstance(names, Mapping):
            levels = list(self.levels)
            for old, place in zip(names, places_of(list(names), levels), strict=True):
                if place < 0:
                    raise ClusterGLMError(
                        f"There is no group {old!r}. {suggestion(old, self.levels)}"
                    )
                levels[place] = names[old]
        else:
            levels = list(names) if pd.api.types.is_list_like(names) else []
        if len(levels) != len(self.levels) or not all(
            isinstance(x, str | Real) and x == x for x in levels
        ):
            raise ClusterGLMError(
                f'rename() takes a dict such as {{{self.levels[0]!r}: "Savers"}}, or a list of '
                f"{len(self.levels)} names. Each name is text or a number."
            )
        if repeated := [name for name, n in Counter(map(str, levels)).items() if n > 1]:
            raise ClusterGLMError(f"Two groups would be called {listing(repeated)}. Rename one.")
        return replace(self, levels=tuple(levels))

    def relearned(self, data: Any, counts: np.ndarray | None = None) -> Groups:
        """The same clustering of other rows, each of which may stand for `counts` of people.

        Trees, `knn`, typing tools and loaded groups stay as they are.

        Examples
        --------
        >>> groups = cg.kmeans("~ x", {"x": [1, 2, 3, 11, 13]}, k=2)
        >>> groups.relearned({"x": [0, 2, 50]}).centers["x"].tolist()
        [1.0, 50.0]
        """
        relearn = self._training and self._training.relearn
        return relearn(as_data(data), counts) if relearn else self

    def stability(self, resamples: int | None = None, *, seed: int = SEED) -> Table:
        """How well each cluster comes back when bootstrap resamples are clustered afresh.

        Parameters
        ----------
        resamples : int, optional
            By default 100, or 25 above 10,000 distinct rows.
        seed : int

        Returns
        -------
        Table
            ``group, n, jaccard, dissolved, reading``. A mean Jaccard overlap of 0.75 is stable.

        Examples
        --------
        >>> groups = cg.kmeans("~ x", {"x": [*range(20), *range(100, 110)]}, k=2)
        >>> groups.stability(20).to_frame()["jaccard"].tolist()
        [1.0, 1.0]
        """
        rows = self._rows("stability()")
        if rows.search is None:
            raise ClusterGLMError(
                f"stability() clusters resamples afresh, and {self.method}() does not cluster. "
                "Judge these groups on held-out rows instead."
            )
        return stability_table(rows.search, *rows.points(self._rule), self.levels, resamples, seed)

    def typing_tool(
        self,
        items: int | Sequence[str] = 5,
        method: str = "lda",
        *,
        folds: int = 5,
        seed: int = SEED,
    ) -> TypingTool:
        """Find the few inputs that recover the groups, and points to score new rows by hand.

        Parameters
        ----------
        items : int or list of str
            The most inputs to choose, or the columns to use, which need not be inputs.
        method : {"lda", "svm"}
            Linear discriminants, or a linear support vector machine.
        folds, seed
            The accuracy is that of rows held out from the choice of items and from the fit.

        Returns
        -------
        Groups
            With ``.items``, ``.coefficients``, ``.accuracy``, ``.full_accuracy``, ``.accuracies``
            and ``.confusion``.

        Examples
        --------
        >>> rows = {"a": [1, 2, 3, 2, 1, 8, 9, 7, 8], "b": [1, 2, 1, 2, 1, 2, 1, 2, 1]}
        >>> tool = cg.kmeans("~ a + b", rows, k=2, standardize=False).typing_tool(items=1)
        >>> tool.assign({"a": [3, 7]}).tolist()
        [1, 2]
        """
        from clusterglm.groups.typing_tools import build  # whose result is a kind of Groups

        return build(
            self._rule, self._rows("typing_tool()"), self.levels, items, method, folds, seed
        )

    def importance(self) -> Table:
        """The inputs by how well they separate the groups: ``variable, separation``.

        Examples
        --------
        >>> rows = {"a": [1, 2, 1, 2], "b": [1, 1, 9, 9]}
        >>> cg.kmeans("~ a + b", rows, k=2, standardize=False).importance().to_frame()
          variable  separation
        0        b         1.0
        1        a         0.0
        """
        shares = [(name, separation(x)) for name, x in self._summary.as_used(self._rule.inputs)]
        frame = pd.DataFrame(shares, columns=["variable", "separation"])
        note = (
            "The share of each input's variance that lies between the groups. The groups were made "
            "to differ on their inputs, so this is no test."
        )
        ranked = frame.sort_values("separation", ascending=False, kind="stable")
        notes = [note, *self._summary.withholding_notes]
        return Table("Inputs by how well they separate the groups", ranked, notes)

    def profile(
        self,
        also: str | Sequence[str] = (),
        *,
        data: Any = None,
        statistic: str | None = None,
        row_weights: Any = None,
    ) -> Table:
        """Each group's size, and each variable's middle and spread or shares, with a total.

        Parameters
        ----------
        also : str or list of str
            Other columns to describe, or ``"."`` for all but dates.
        data : table, optional
            A new wave, to assign and to show beside the training rows.
        statistic : {"mean", "median"}, optional
            By default the mean, or for k-medians the median.
        row_weights : str or array, optional
            Of the new wave. By default its column of the name that learning used, if it has one.

        Returns
        -------
        Table
            Shown with a column for each group. ``to_frame()`` has the unrounded numbers, as
            ``variable, group, n, mean, sd, total``.

        Examples
        --------
        >>> people = {"age": [21, 24, 27, 58, 62], "plan": ["a", "a", "b", "b", "b"]}
        >>> cg.kmeans("~ age", people, k=2).profile("plan").to_frame()["mean"].round(2).tolist()
        [24.0, 60.0, 0.67, 0.0, 0.33, 1.0]
        """
        statistic = one_of(
            "statistic", self._statistic if statistic is None else statistic, STATISTICS
        )
        summary, k = self._summary, len(self.levels)
        if statistic == "median" and not summary.has_quartiles:
            summary = summary.with_quartiles(self._rule.inputs, self._rows("profile() of medians"))
        shown, described = zip(*summary.shown(self._rule.inputs), strict=True)
        first, scope = [each for moments in described for each in moments], caller_scope()
        known = {each.name for each in shown}
        if np.size(also) and (data is None or self._training):
            training = self._rows("profile() of other columns")
            names = [
                x for x in np.atleast_1d(also) if data is None or x == "." or x in training.data
            ]
            for each in named_inputs(names, training.data, scope, leaving=known):
                first += training.describe(each, k, statistic)
        notes = summary.withholding_notes
        if data is None:
            wave = Wave(summary.sizes, first)
            return Profile(summary.title, self.levels, wave, statistic, notes=notes)
        rows = self._scored(data, None, row_weights)
        if not (rows.codes >= 0).any():
            raise ClusterGLMError("No row of the new wave could be assigned. Check its inputs.")
        variables = (*shown, *named_inputs(also, rows.data, scope, leaving=known))
        new = Wave(
            rows.sizes(k), [x for each in variables for x in rows.describe(each, k, statistic)]
        )
        if left_out := np.count_nonzero(rows.codes < 0):
            notes.append(f"{left_out:,} new rows have no group, and are left out.")
        return Profile(
            summary.title, self.levels, new, statistic, Wave(summary.sizes, first), notes
        )

    def compare(self, other: Groups, data: Any = None) -> Comparison:
        """What changes from this solution to another, such as a reweighted one or a later wave's.

        Parameters
        ----------
        other : Groups
        data : table, optional
            The rows to compare them on. By default the other's training rows, or else these.

        Returns
        -------
        Comparison
            Two tables: ``.variables``, how well each variable is separated before and after, and
            ``.crosstab``, how the rows moved. ``.agreement`` is the adjusted Rand index,
            and ``.plot()`` draws each group's densities before and after.

        Examples
        --------
        >>> rows = {"a": [0, 0, 0, 5, 5, 5], "b": [1, 2, 9, 1, 8, 9]}
        >>> plain = cg.kmeans("~ a + b", rows, k=2)
        >>> by_b = cg.kmeans("~ a + b", rows, k=2, weights={"b": 3})
        >>> plain.compare(by_b).variables.to_frame()["range_after"].round(2).tolist()
        [1.67, 7.33]
        """
        if not isinstance(other, Groups):
            raise ClusterGLMError(f"compare() takes other Groups, not a {type(other).__name__}.")
        if data is None:
            columns = {*self.columns, *other.columns}
            tables = [each._training.data for each in (other, self) if each._training]
            data = next((x for x in tables if all(name in x for name in columns)), None)
        if data is None:
            raise ClusterGLMError(
                "compare() needs the training rows of one solution, with the inputs of both. "
                "Give it such rows as data=."
            )
        data = as_data(data)
        return Comparison(self._labelling(data), other._labelling(data))

    def plot(
        self,
        kind: str | None = None,
        variables: str | Sequence[str] = (),
        *,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the groups, and return the axes.

        Parameters
        ----------
        kind : {"scatter", "distributions", "densities", "profile", "dendrogram", "tree"}, optional
            By default a hierarchy draws its dendrogram, a tree itself, and others a scatter plot.
            ``"profile"`` is a heatmap, and ``"densities"`` has a panel for each variable.
        variables : str or list of str, optional
            Columns of the training table, in place of the inputs. A scatter plot of more
            than two shows their first two principal components.
        ax : matplotlib Axes, optional

        Examples
        --------
        >>> groups = cg.kmeans("~ a + b", {"a": [1, 2, 3, 8, 9], "b": [1, 1, 2, 7, 7]}, k=2)
        >>> groups.plot().get_xlabel()
        'a'
        """
        kind = one_of("kind", self._plots[0] if kind is None else kind, self._plots)
        if kind not in Groups._plots:
            return self._plot_structure(ax)
        if kind == "profile" and not np.size(variables):
            for note in self._summary.withholding_notes:
                warn(f"{note} Numeric inputs have no colours for that reason.")
            return portraits.heatmap(self._summary.shown(self._rule.inputs), self.sizes, ax)
        rows = self._rows(f"plot({kind!r})")
        named = named_inputs(variables, rows.data, caller_scope())
        if kind == "profile":
            described = ((each, rows.describe(each, len(self.levels))) for each in named)
            return portraits.heatmap(described, self.sizes, ax)
        if kind == "densities":
            return portraits.densities(named or self._rule.inputs, {"": (rows, self.levels)}, ax)
        return plots.of_rows(kind, self._rule, rows, named, self.levels, ax)

    def explain(self) -> Worked:
        """A worked solution: a round of k-means, a hierarchy's merges or a tree's first split.

        Examples
        --------
        >>> groups = cg.kmeans("~ x", {"x": [1, 2, 6, 20, 22]}, k=2, standardize=False)
        >>> "9/3 = 3" in str(groups.explain())
        True
        """
        from clusterglm.teaching.groups import explain

        return explain(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the groups as JSON, which ``cg.load`` opens.

        The file holds no training rows, except the reference points of a method that scores by
        neighbours. Loaded groups assign, print and profile.

        Examples
        --------
        >>> path = getfixture("tmp_path") / "groups.json"
        >>> cg.kmeans("~ a", {"a": [1, 2, 9]}, k=2).save(path)
        >>> path.exists()
        True
        """
        storage.write_model(path, "groups", self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        """What `save` writes, as plain values and arrays.

        Examples
        --------
        >>> cg.kmeans("~ a", {"a": [1, 2, 9]}, k=2).to_dict()["method"]
        'kmeans'
        """
        summary = self._summary
        if self._training and not summary.has_quartiles:
            summary = summary.with_quartiles(self._rule.inputs, self._training)
        inputs = self._rule.inputs
        if self._training:
            summary, inputs = summary.without_unused_labels(inputs)
        if self._training and self.method not in ("hclust", "spectral", "knn"):  # they keep rows
            summary = summary.without_small_groups(keeps_centers=self.method != "tree")
        fingerprint = self._get_fingerprint()
        return {
            "fingerprint": fingerprint and fingerprint.to_dict(),
            "method": self.method,
            "levels": self.levels,
            "rule": replace(self._rule, inputs=inputs).to_dict(),
            "summary": summary.to_dict(),
            "details": self._details(),
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Groups:
        """Groups of any method, from what `to_dict` gave.

        Examples
        --------
        >>> content = cg.hclust("~ a", {"a": [1, 2, 9]}, k=2).to_dict()
        >>> cg.Groups.from_dict(content).assign({"a": [7]}).tolist()
        [2]
        """
        kind = Groups._subclasses.get(content["method"], Groups)
        rule, summary = Rule.from_dict(content["rule"]), Summary.from_dict(content["summary"])
        details = {f"_{name}": value for name, value in content["details"].items()}
        fingerprint = content.get("fingerprint")
        if sketches := details.pop("_sketches", None):  # a tree in format 1 or 2
            fingerprint = {"sketches": sketches}
        details["_fingerprint"] = fingerprint and Fingerprint.from_dict(fingerprint)
        details = kind._decode_details(details)
        return kind(content["method"], tuple(content["levels"]), rule, summary, None, **details)

    def __repr__(self) -> str:
        return repr(self._report())

    def _repr_html_(self) -> str:
        return self._report()._repr_html_()

    def _report(self) -> Report:
        centers = self.centers[[each.name for each, _ in self._summary.shown(self._rule.inputs)]]
        frame = pd.concat([self.sizes, centers], axis=1)
        frame.insert(0, "group", self.levels, allow_duplicates=True)
        notes = [f"Within-group sum of squares: {number(self.wss)}.", *self._summary.notes]
        return Report(Table(self._summary.title, frame, notes))

    def _assign_lazily(self, frame: Any, missing: str) -> Any:
        frame = frame[[key for key in frame.columns if str(key) in self.columns]]
        # A missing column is refused now, not when the result is computed.
        empty = as_data(pd.DataFrame(columns=frame.columns))
        for name in self.columns:
            empty[name]
        meta = ("cluster", pd.CategoricalDtype(self._index.rename(None)))
        return frame.map_partitions(self._for_workers().assign, missing, meta=meta)

    @property
    def _statistic(self) -> str:
        """Format 1 kept no medians of a profile."""
        return "median" if self.method == "kmedians" and self._summary.has_quartiles else "mean"

    @property
    def _response_columns(self) -> Sequence[str]:
        """The columns of the response that the groups were learned from; none for clusters."""
        known = self._training or self._fingerprint
        return known.response_columns if known else ()

    def _get_fingerprint(self) -> Fingerprint | None:
        if self._training is not None and self._response_columns:
            return create_fingerprint(self._training, self.columns)
        return self._fingerprint

    def _missing(self, given: str | None) -> str:
        return one_of("missing", self._rule.missing if given is None else given, MISSING)

    def _scored(self, data: Any, missing: str | None, row_weights: Any = None) -> LabelledRows:
        """Other rows with their groups, weighted by the column that weighted the training rows."""
        data = as_data(data)
        codes = self._rule.codes(data, self._missing(missing), wary=True).astype(np.intp)
        if row_weights is None and self._summary.row_weights in data:
            row_weights = self._summary.row_weights
        counts = read_counts(row_weights, data)
        if counts is not None and are_survey_weights(counts) and counts[codes >= 0].any():
            counts = counts / counts[(codes >= 0) & (counts > 0)].mean()
        return LabelledRows(data, codes, counts=counts)

    def _labelling(self, data: Data) -> Labelling:
        """The training labels, if these are the training rows, and else the assigned ones."""
        rows = self._training
        if rows is None or not rows.holds(data, self._rule.inputs):
            return Labelling(self.levels, self._rule.inputs, self._scored(data, None), True)
        return Labelling(self.levels, self._rule.inputs, replace(rows, data=data), False)

    def _rows(self, purpose: str) -> LabelledRows:
        if self._training is None:
            raise ClusterGLMError(
                f"{purpose} needs the training rows, which saved groups do not keep. "
                "Use assign(data) for labels, or learn the groups again."
            )
        return self._training

    @property
    def _index(self) -> pd.Index:
        return pd.Index(self.levels, name="cluster", tupleize_cols=False)

    def _series(self, codes: np.ndarray, index: pd.Index) -> pd.Series:
        labels = pd.Categorical.from_codes(codes, self._index.rename(None), validate=False)
        return pd.Series(labels, index, name="cluster", copy=False)

    # What a subclass may add to:

    def _details(self) -> dict[str, Any]:
        """The subclass's own fields, for saving."""
        return {}

    @classmethod
    def _decode_details(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Return the constructor's keyword arguments, given the saved values."""
        return fields

    def _check_assigned(self, data: Data) -> None:
        """Warn if these rows should not be used with these groups."""

    def _require_distances(self) -> None:
        """Refuse, if these groups are in no space."""

    def _for_workers(self) -> Groups:
        return replace(self, _training=None)

    def _plot_structure(self, ax: Axes | None) -> Axes:
        raise NotImplementedError
