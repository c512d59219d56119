"""What a table for a paper calls a model's variables, its coefficients and its estimates."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from clusterglm.errors import ClusterGLMError, suggestion
from clusterglm.formula import Factor, Variable, lexer
from clusterglm.models.mixed.model import MixedModel
from clusterglm.models.mixed.tables import variance_components
from clusterglm.models.model import Model
from clusterglm.report.numbers import number

Labels = Mapping[str, str]
UNDETERMINED = "NaN: the rows do not determine it, as with an empty cell or collinear columns."
_RATIOS = {"logit": "odds ratio", "cloglog": "hazard ratio"}


def checked_labels(labels: Labels | None, models: Iterable[Model]) -> Labels:
    """A label for a name that no model has is a slip, which would otherwise go unseen."""
    if not isinstance(labels, Mapping | None):
        raise ClusterGLMError('labels= is a dict from columns to words: {"lwt": "Weight"}.')
    known = {
        name: None
        for model in models
        for each in (*model.design.variables.values(), model.recipe.response)
        for name in (*each.columns, each.name)
    }
    for name in labels or ():
        if name not in known:
            raise ClusterGLMError(
                f"labels= has {name!r}, which is not in the model. {suggestion(name, known)}"
            )
    return {name: str(label) for name, label in (labels or {}).items()}


def spelled_out(text: str, labels: Labels) -> str:
    """A calculation with each column under its label: log(Income) for log(inc)."""
    if text in labels:
        return labels[text]
    if (call := lexer.call_parts(text)) and call[0] in ("I", "Q") and len(call[1]) == 1:
        text = call[1][0] if call[0] == "I" else lexer.quote(call[1][0][1:-1])
    for token in reversed(lexer.tokenize(text)):
        if token.kind == "name" and not text[token.end :].startswith("("):
            name = lexer.unquote(token.text)
            text = text[: token.start] + labels.get(name, name) + text[token.end :]
    return text


def variable_names(model: Model, labels: Labels) -> dict[str, str]:
    """A factor or a curve goes by its column, unless another variable would too."""
    variables = model.design.variables
    columns = {key: _sole_column(variable) for key, variable in variables.items()}
    uses = Counter(column or key for key, column in columns.items())

    def name(key: str) -> str:
        column, variable = columns[key], variables[key]
        if key in labels or (isinstance(variable, Factor) and variable.is_learned):
            return labels.get(key, key)
        if column and uses[column] == 1:
            return labels.get(column, column)
        return spelled_out(key, labels)

    return {key: name(key) for key in variables}


def _sole_column(variable: Variable) -> str | None:
    if len(variable.columns) != 1:
        return None
    if not isinstance(variable, Factor):
        return variable.columns[0] if variable.width > 1 else None
    is_test = not variable.column and all(isinstance(x, bool) for x in variable.levels)
    return None if is_test or variable.is_learned else variable.columns[0]


def reference_of(factor: Factor) -> int:
    """The level that treatment coding leaves out; under any other coding, the first."""
    chosen = factor.reduced.chosen
    return 0 if chosen is None else int(np.setdiff1d(np.arange(len(factor.levels)), chosen)[0])


def coefficient_names(model: Model, labels: Labels) -> list[str]:
    """`Alcohol: 40-79 vs 0-39` for `alcgp[T.40-79]`, in the order of the coefficients."""
    design, names, result = model.design, variable_names(model, labels), []
    for part in design.parts:
        pieces = []
        for key in reversed(part.variables):
            variable = design.variables[key]
            if not isinstance(variable, Factor):
                pieces.append([spelled_out(key, labels) + end for end in variable.suffixes])
            elif (coding := design.coding(part, key)).chosen is None:
                pieces.append([spelled_out(key, labels) + end for end in coding.suffixes])
            else:
                levels = variable.levels
                versus = "" if key in part.full else f" vs {levels[reference_of(variable)]}"
                pieces.append([f"{names[key]}: {levels[i]}{versus}" for i in coding.chosen])
        result += [" × ".join(row[::-1]) or "Intercept" for row in itertools.product(*pieces)]
    return result if len(set(result)) == len(result) else design.names


def response_name(model: Model, labels: Labels) -> str:
    """Of `cbind(cases, controls)`, the cases."""
    response = model.recipe.response
    text, call = response.name, lexer.call_parts(response.name)
    if response.counts and call and call[1] and text not in labels:
        text = call[1][0]
    event = str(response.outcomes[1]) if response.outcomes else "True"
    return spelled_out(text, labels) + f" = {event}" * (event != "True")


def ratio_name(model: Model) -> str:
    """What the exponential of a difference of linear predictors is."""
    family = model.family
    of_means = "rate ratio" if family.is_for_counts else "ratio of means"
    of_logs = "risk ratio" if family.is_binomial else of_means
    return _RATIOS.get(family.link.name, of_logs if family.link.name == "log" else "ratio")


def about(model: Model) -> str:
    """The model in a footnote, with what its summary would warn of."""
    family = model.family
    facts = [f"{family.name}, {family.link.name} link" if model.method.is_glm else "linear model"]
    if isinstance(model, MixedModel):
        facts.append("mixed, by REML" if model.is_reml else "mixed")
    facts += ["Firth's bias reduction"] * model.method.firth
    if model.recipe.weights:
        facts.append(f"weighted by {model.recipe.weights.name}")
    sentences = [f"{model.recipe.formula.text}; {', '.join(facts)}.", *model.footnotes]
    if isinstance(model, MixedModel):
        sentences.append(_spreads(model))
    if kinds := dict.fromkeys(finding.kind.replace("_", " ") for finding in model.checks):
        sentences.append(f"Its summary reports: {', '.join(kinds)}.")
    return " ".join(sentences)


def _spreads(model: MixedModel) -> str:
    sizes = {term.group.title: len(term.group.levels) for term in model.random.terms}
    parts = []
    for group, rows in variance_components(model).to_frame().groupby("group", sort=False):
        each = (
            f"{term} {number(sd, 3)}" for term, sd in zip(rows["term"], rows["sd"], strict=True)
        )
        whose = f"{group} ({sizes[group]:,} levels): " if group in sizes else "residual"
        parts.append(whose + ", ".join(each))
    scale = "" if model.family.is_linear else f" on the {model.family.link.name} scale"
    return f"Standard deviations{scale}: {'; '.join(parts)}."


def has_exposure(model: Model) -> bool:
    """Whether the model is of counts, or amounts that can be zero, per unit of something."""
    family, recipe = model.family, model.recipe
    is_offset = bool(recipe.offsets) and family.link.name == "log"
    return family.has_zeros and not family.is_binomial and (is_offset or bool(recipe.weights))


def mean_name(model: Model) -> str:
    """What a prediction is of, for an axis."""
    response = response_name(model, {})
    if model.family.is_binomial:
        return f"probability of {response}"
    is_offset = model.recipe.offsets and model.family.link.name == "log"
    return f"{response} per unit of exposure" if is_offset else f"mean {response}"
