"""The solution for a fit with random terms: by hand for one random intercept, else in outline."""

from collections.abc import Sequence

import numpy as np

from clusterglm.models.mixed.model import MixedModel
from clusterglm.models.mixed.tables import variance_components
from clusterglm.teaching.fits import groups, precision, words
from clusterglm.teaching.fits.coefficients import coefficient_table, coefficients
from clusterglm.teaching.fits.pooling import Pooling
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.worked import Step, num


def steps(model: MixedModel) -> list[Step]:
    titled: dict[str, Sequence]
    if Pooling.suits(model):
        group = model.random.terms[0].group
        levels = enumerate(group.levels[: groups.MOST_GROUPS])
        titled = {**Pooling(model, {i: words.group(group.title, x) for i, x in levels}).steps}
    else:
        titled = {"Estimate the model": [_method(model), coefficient_table(model)]}
    test = Lines()
    if len(finite := np.flatnonzero(coefficients(model).std_error > 0)):
        precision.test(test, model, int(finite[-1]))
    titled |= {"Precision": test, "Interpretation": _reading(model)}
    return [Step(title, *parts) for title, parts in titled.items() if parts]


def _method(model: MixedModel) -> str:
    how = (
        "Given the variances, the fixed coefficients are those of generalised least squares, "
        "which allows for the likeness of a group's rows."
        if model.family.is_linear
        else "The likelihood averages over the effects that each group might have."
    )
    return (
        f"The variances and the coefficients come from a search, by {words.criterion(model)}, "
        f"which cannot be repeated by hand. {how} Each group's effect is then predicted from its "
        "own rows, and pulled towards zero: the more so, the less those rows say."
    )


def _reading(model: MixedModel) -> Lines:
    table, (term, *others) = variance_components(model), model.random.terms
    lines = Lines(
        [table, "Each sd says how much that effect varies, on the scale of the coefficients."]
    )
    if model.family.is_linear and not others and table.to_frame()["share"].notna().all():
        between, within = (num(sd) ** 2 for sd in table.to_frame()["sd"])
        lines.append(
            f"The share of {term.group.title} is also the correlation between two rows of one "
            "group."
        )
        lines.show("Share between groups", between / (between + within))
    return lines
