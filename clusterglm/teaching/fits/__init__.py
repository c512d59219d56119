"""The worked solution of a fit: the method, its arithmetic, a check and a reading.

A model of groups alone has estimates in closed form, and gets them from the groups' totals. Any
other model is solved numerically, so its solution shows what the coefficients satisfy and give.
"""

import pandas as pd

from clusterglm.models.mixed.model import MixedModel
from clusterglm.models.model import Model
from clusterglm.report import Table
from clusterglm.teaching.fits import groups, mixed, regression, words
from clusterglm.teaching.fits.goodness import goodness
from clusterglm.teaching.fits.ids import numeric_ids
from clusterglm.teaching.fits.tally import Tally
from clusterglm.teaching.leakage import explain_leakage
from clusterglm.teaching.worked import Step, Worked


def explain(model: Model) -> Worked:
    if model.leakage_note:
        estimates = pd.DataFrame(
            {"term": model.design.names, "estimate": model.coefficients.reported()[0]}
        )
        return explain_leakage(model.recipe.formula.text, model, Table("", estimates))
    title = f"Worked solution: {model.recipe.formula.text}"
    opening = Step("Model and assumptions", *words.assumptions(model))
    if isinstance(model, MixedModel):
        closing = Step("Common mistake", words.mistake(model))
        return Worked(title, opening, *mixed.steps(model), closing)
    tally = Tally.of(model)
    steps = groups.steps(tally) if tally else regression.steps(model)
    if fit := goodness(model):
        steps.insert(-1, Step("Goodness of fit", *fit))
    closing = Step("Common mistake", *(numeric_ids(model) or [words.mistake(model)]))
    return Worked(title, opening, *steps, closing)
