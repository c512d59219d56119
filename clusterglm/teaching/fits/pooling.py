"""One random intercept and nothing else: each group's mean is blended with the overall mean.

The weight on its own is Z = n/(n + k), where n is its rows or weight. The two variances in k have
a closed form only for groups of equal size, by REML.
"""

import numpy as np

from clusterglm.data import Block
from clusterglm.models.mixed.model import MixedModel
from clusterglm.models.model import Model
from clusterglm.teaching import credibility
from clusterglm.teaching.fits import groups, words
from clusterglm.teaching.fits.tally import Tally
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.worked import num


class Pooling:
    """`steps` by title, which end in the `estimates` of the levels that were asked for."""

    def __init__(self, model: MixedModel, labels: dict[int, str]) -> None:
        (term,) = model.random.terms
        own = model if model.recipe.included else model.about([term.group.title])
        assert isinstance(own, Model)
        self.model, self.tally = model, Tally(own, (term.group.name,))
        self._between = (
            0.0 if model.random.is_singular(term) else model.random.covariance(term)[0, 0]
        )
        self._is_balanced = not (np.ptp(self.tally.sizes) or model.recipe.weights)
        means = Lines(["Start from each group's own mean."])
        for level, label in labels.items():
            self.tally.mean(means, level, "own mean", label)
        variances, weights = Lines(), Lines()
        self._variances(variances)
        self.estimates = self._blend(weights, labels)
        self.steps = {
            "Each group alone": means,
            "The two variances": variances,
            "Credibility": weights,
        }

    @staticmethod
    def suits(model: MixedModel) -> bool:
        formula, (term, *others) = model.recipe.formula, model.random.terms
        is_plain = formula.intercept and not (formula.terms or formula.offsets or others)
        is_intercept = list(term.effects.names) == ["Intercept"]
        is_known = model.sample.has_every_total(term.group.name)
        return bool(model.family.is_linear and is_plain and is_intercept and is_known)

    def _variances(self, lines: Lines) -> None:
        model, tally, training = self.model, self.tally, self.model.sample.training
        if not (self._is_balanced and model.is_reml and training and self._between):
            lines.append(f"The variances come from a search, by {words.criterion(model)}.")
            lines.show("Variance within", model.dispersion)
            lines.show("Variance between", self._between)
            return

        def add_up(block: Block) -> float:
            return float(np.sum((block.response - tally.means[tally.cells(block.values)]) ** 2))

        lines.append("With groups of equal size, REML's estimates are Bühlmann's.")
        squares = groups.listed_squares(lines, tally)
        if squares is None:
            squares = lines.show("Squares about the groups' means", training.rows.total(add_up))
        size = int(tally.sizes[0])
        within = credibility.process_variance(lines, squares, len(tally.means), size)
        credibility.variance_of_means(lines, tally.means, within, size)

    def _blend(self, lines: Lines, labels: dict[int, str]) -> dict[int, float]:
        tally, within, between = self.tally, self.model.dispersion, self._between
        weights = tally.sizes * between / (tally.sizes * between + within)
        if not between:
            lines.append(
                "The groups differ no more than chance would make them, so their own means get no "
                "credibility: Z = 0."
            )
            overall = lines.show("Overall mean", num(tally.totals.sum()) / tally.sizes.sum())
        elif self._is_balanced:
            credibility.factor(lines, within, between, tally.sizes[0])
            overall = lines.show("Overall mean", num(tally.means.sum()) / len(weights))
        else:
            k = credibility.ratio(lines, within, between)
            for level, label in labels.items():
                size = tally.sizes[level]
                lines.show(f"Credibility of {label}", size / (size + num(k)))
            lines.append("The overall mean weights each group's mean by its credibility.")
            overall = lines.show("Overall mean", num(weights @ tally.means) / weights.sum())
        lines.append("Give the weight Z to a group's own mean, and the rest to the overall mean.")
        return {
            level: credibility.estimate(
                lines, f"Mean of {label}", weights[level], tally.means[level], overall
            )
            for level, label in labels.items()
        }
