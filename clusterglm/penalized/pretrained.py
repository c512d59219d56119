"""`PretrainedLasso`: the overall, pretrained and individual models of some groups."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
lazy from matplotlib.axes import Axes

from clusterglm import storage
from clusterglm.checks.data import redact_empty_levels
from clusterglm.data import Data
from clusterglm.errors import ClusterGLMError, one_of
from clusterglm.families import family_named
from clusterglm.formula import Factor, Recipe, variable_from_dict
from clusterglm.groups import Groups
from clusterglm.groups.people import People, size_in_words
from clusterglm.penalized import plots
from clusterglm.penalized.crossval import LEAKAGE_NOTE
from clusterglm.penalized.features import GROUPS, FeatureRows, column_names
from clusterglm.penalized.losses import Measure
from clusterglm.penalized.performance import Scoreboard, performance
from clusterglm.penalized.procedure import LassoProcedure
from clusterglm.penalized.scoring import heading, predictions, rows_to_assess, rows_to_predict
from clusterglm.report import Report, Table

MODELS = ("overall", "pretrain", "individual")


@dataclass(frozen=True, eq=False, repr=False)
class PretrainedLasso:
    """What `pretrained_lasso` returns. Printing it gives a summary.

    It holds three models. ``"overall"`` is one lasso with an intercept for each group,
    ``"individual"`` is a lasso for each group alone, and ``"pretrain"`` lies between them.

    Attributes
    ----------
    alpha : float
        The α that cross-validation chose.
    recipe : Recipe
        The formula as it was learned.
    grouping : Factor
        The groups. `predict` needs its ``columns`` and the recipe's.
    procedure
        How `cross_validate` fits it again; None once it is loaded from a file.

    Examples
    --------
    >>> data = {"x": range(24), "site": ["a", "b"] * 12, "y": np.arange(24) * ([1, 3] * 12)}
    >>> cg.pretrained_lasso("y ~ x", data, "site", alphas=[0.5]).alpha
    0.5
    """

    alpha: float
    recipe: Recipe
    grouping: Factor
    _measure: Measure
    _coefficients: dict[str, ndarray]  # for each model, groups × columns
    _alphas: list[float]
    _by_alpha: ndarray  # cross-validated performance
    _by_model: ndarray
    _sizes: ndarray
    _description: str
    _notes: list[str]
    _training: FeatureRows | Data | None
    procedure: LassoProcedure | None = None

    @property
    def coef(self) -> pd.DataFrame:
        """The pretrained model's coefficients, with a column for each group."""
        return self.coefficients("pretrain")

    @property
    def cv(self) -> Table:
        """The cross-validated measure at each α, over all groups and in each."""
        title = f"Cross-validated {self._measure.title}"
        return self._scoreboard.table(title, "alpha", self._alphas, self._by_alpha)

    def coefficients(self, model: str = "pretrain") -> pd.DataFrame:
        """A model's coefficients in each group, with the overall model's share added in.

        Examples
        --------
        >>> data = {"x": range(24), "site": ["a", "b"] * 12, "y": np.arange(24) * ([1, 3] * 12)}
        >>> fit = cg.pretrained_lasso("y ~ x", data, "site")
        >>> fit.coefficients("individual").loc["x"].round().to_dict()
        {'a': 1.0, 'b': 3.0}
        """
        values = self._coefficients[one_of("model", model, MODELS)].T
        groups = pd.Index(self.grouping.levels, name=self.grouping.title, tupleize_cols=False)
        return pd.DataFrame(values, column_names(self.recipe), groups, copy=True)

    def predict(
        self, data: Any = None, model: str = "pretrain", scale: str = "response"
    ) -> pd.Series:
        """One prediction for each row, by its group's model; NaN if it lacks a feature or group.

        Parameters
        ----------
        data : table, optional
            By default the training rows. A group that training did not see is an error.
        model : {"pretrain", "overall", "individual"}
        scale : {"response", "link"}

        Examples
        --------
        >>> data = {"x": range(24), "site": ["a", "b"] * 12, "y": np.arange(24) * ([1, 3] * 12)}
        >>> fit = cg.pretrained_lasso("y ~ x", data, "site")
        >>> fit.predict({"x": [12, 12], "site": ["a", "b"]}).round().tolist()
        [12.0, 36.0]
        """
        sample = rows_to_predict(self.recipe, data, self._training, self.grouping)
        link = self._link(sample, one_of("model", model, MODELS))
        return predictions(sample, link, self._measure.family, scale)

    def assess(self, data: Any, measure: str | None = None) -> Table:
        """Compare the three models on rows whose outcomes are known.

        Parameters
        ----------
        data : table
        measure : str, optional
            By default the one that the fit used.

        Returns
        -------
        Table
            ``model, all_groups, mean, weighted_mean`` and a column for each group.

        Examples
        --------
        >>> data = {"x": range(24), "site": ["a", "b"] * 12, "y": np.arange(24) * ([1, 3] * 12)}
        >>> cg.pretrained_lasso("y ~ x", data, "site").assess(data).to_frame().columns.tolist()
        ['model', 'all_groups', 'mean', 'weighted_mean', 'a', 'b']
        """
        family, levels = self._measure.family, self.grouping.levels
        chosen = self._measure if measure is None else Measure.of(measure, family)
        sample = rows_to_assess(self.recipe, data, family, self.grouping)
        weighed = sample.weights > 0
        people = People.of(sample.block[weighed], family)
        rows = np.flatnonzero(weighed)[people.rows]
        links = np.array([self._link(sample, model)[rows] for model in MODELS])
        groups, exact = sample.block.values[GROUPS][rows], replace(chosen, exact=True)
        values = performance(exact, links, people.y, people.weights, groups, len(levels))
        size = size_in_words(people.counts.sum(), int(weighed.sum()))
        title = f"Performance on {size}: {chosen.title}"
        return Scoreboard(chosen, levels).table(title, "model", MODELS, values)

    def support(self, model: str = "pretrain") -> Table:
        """The features that a model uses: ``term``, ``kind`` and the ``groups`` that use it.

        A feature is *common* if the overall model selected it, and otherwise *specific*.

        Examples
        --------
        >>> data = {"x": range(24), "site": ["a", "b"] * 12, "y": np.arange(24) * ([1, 3] * 12)}
        >>> cg.pretrained_lasso("y ~ x", data, "site").support().to_frame().values.tolist()
        [['x', 'common', 'a, b']]
        """
        used = self._used(one_of("model", model, MODELS))
        labels = np.array([str(level) for level in self.grouping.levels])
        frame = pd.DataFrame(
            {
                "term": column_names(self.recipe)[1:],
                "kind": np.where(self._common, "common", "specific"),
                "groups": [", ".join(labels[users]) for users in used.T],
            }
        )
        frame = frame[used.any(axis=0)].sort_values("kind", kind="stable")
        common = np.count_nonzero(frame["kind"] == "common")
        note = f"{common:,} common and {len(frame) - common:,} group-specific."
        return Table(f"Features of the {model} model", frame, [note])

    def summary(self) -> Report:
        """The chosen α, the three models' cross-validated performance, and their supports' sizes.

        Examples
        --------
        >>> data = {"x": range(24), "site": ["a", "b"] * 12, "y": np.arange(24) * ([1, 3] * 12)}
        >>> print(cg.pretrained_lasso("y ~ x", data, "site", alphas=[0.5]).summary())
        Pretrained lasso: y ~ x
        ...
        2 groups by site; alpha = 0.5
        ...
        """
        levels, count = self.grouping.levels, len(self._alphas)
        chosen = f", the best of {count} values" * (count > 1)
        groups = f"{len(levels):,} groups by {self.grouping.title}; alpha = {self.alpha:g}{chosen}"
        caveat = "The same folds chose lambda and alpha, so judge the models by assess(new_rows)."
        title = f"Cross-validated {self._measure.title}"
        used, common = self._used("pretrain"), self._common
        sizes = pd.DataFrame(
            {
                "group": levels,
                "n": self._sizes,
                "common": used[:, common].sum(axis=1),
                "specific": used[:, ~common].sum(axis=1),
                "individual": self._used("individual").sum(axis=1),
            }
        )
        note = (
            f"The overall model selects {common.sum():,}. A group's pretrained model uses the "
            "common ones from among those, and the specific ones besides; individual counts what "
            "the group selects alone."
        )
        return Report(
            heading("Pretrained lasso", self.recipe, f"{self._description}\n{groups}"),
            self._scoreboard.table(title, "model", MODELS, self._by_model, caveat),
            Table("Features selected", sizes, [note]),
            "\n".join(note for note in self._notes if note != LEAKAGE_NOTE),  # it is a footnote
        )

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw cross-validated performance against α, beside the overall and individual models.

        Examples
        --------
        >>> data = {"x": range(24), "site": ["a", "b"] * 12, "y": np.arange(24) * ([1, 3] * 12)}
        >>> cg.pretrained_lasso("y ~ x", data, "site").plot().get_ylabel()
        'Cross-validated mean deviance'
        """
        if self.grouping.has_leakage:
            raise ClusterGLMError(LEAKAGE_NOTE)
        overall, _, individual = self._by_model[:, 0]
        return plots.alphas(self.cv, self.alpha, {"overall": overall, "individual": individual}, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit and its learned groups as JSON, which ``cg.load`` opens.

        Examples
        --------
        >>> data = {"x": range(24), "site": ["a", "b"] * 12, "y": np.arange(24) * ([1, 3] * 12)}
        >>> path = getfixture("tmp_path") / "pretrained.json"
        >>> cg.pretrained_lasso("y ~ x", data, "site").save(path)
        >>> path.exists()
        True
        """
        storage.write_model(path, "pretrained_lasso", self.to_dict())

    def to_dict(self) -> dict[str, Any]:
        """What `save` writes, as plain values and arrays.

        Examples
        --------
        >>> data = {"x": range(24), "site": ["a", "b"] * 12, "y": np.arange(24) * ([1, 3] * 12)}
        >>> cg.pretrained_lasso("y ~ x", data, "site").to_dict()["sizes"].tolist()
        [12, 12]
        """
        return {
            "alpha": self.alpha,
            "recipe": self.recipe.to_dict(),
            "grouping": self.grouping.to_dict(),
            "family": self._measure.family.name,
            "link": self._measure.family.link.name,
            **self._measure.family.parameters,
            "measure": self._measure.name,
            "coefficients": self._coefficients,
            "alphas": self._alphas,
            "by_alpha": self._by_alpha,
            "by_model": self._by_model,
            "sizes": self._sizes,
            "description": self._description,
            "notes": [redact_empty_levels(note, self.recipe) for note in self._notes],
        }

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> PretrainedLasso:
        """The fit that `to_dict` described.

        Examples
        --------
        >>> data = {"x": range(24), "site": ["a", "b"] * 12, "y": np.arange(24) * ([1, 3] * 12)}
        >>> fit = cg.pretrained_lasso("y ~ x", data, "site")
        >>> cg.PretrainedLasso.from_dict(fit.to_dict()).coef.equals(fit.coef)
        True
        """
        grouping = variable_from_dict(content["grouping"], Groups.from_dict)
        if not isinstance(grouping, Factor):
            raise TypeError("the groups are not labels")
        fields = "coefficients", "alphas", "by_alpha", "by_model", "sizes", "description", "notes"
        fit = cls(
            content["alpha"],
            Recipe.from_dict(content["recipe"], Groups.from_dict),
            grouping,
            Measure.of(
                content["measure"],
                family_named(content["family"], content.get("link"), content.get("power")),
            ),
            **{f"_{field}": content[field] for field in fields},
            _training=None,
        )
        # Parts that do not fit together fail now, rather than at a later prediction.
        fit.summary(), fit.cv, [fit.coefficients(model) for model in MODELS]
        return fit

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def _scoreboard(self) -> Scoreboard:
        return Scoreboard(self._measure, self.grouping.levels, self.grouping.has_leakage)

    @property
    def _common(self) -> ndarray:
        return self._used("overall").sum(axis=0) > 0

    def _used(self, model: str) -> ndarray:
        return self._coefficients[model][:, 1:] != 0

    def _link(self, sample: FeatureRows, model: str) -> ndarray:
        groups, link = sample.block.values[GROUPS], sample.offset
        for group in np.unique(groups):
            rows, coefficients = groups == group, self._coefficients[model][group]
            # The intercept can be infinite, so it stays out of the product.
            link[rows] += coefficients[0] + coefficients[1:] @ sample.x[1:, rows]
        return link
