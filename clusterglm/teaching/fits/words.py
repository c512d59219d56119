"""What a model's quantities are called, what it assumes, and how it is usually misread."""

import math

from clusterglm.formula.lexer import call_parts
from clusterglm.models.mixed.model import MixedModel
from clusterglm.models.mixed.tables import method_of
from clusterglm.models.model import Model
from clusterglm.report.numbers import number

ASSOCIATION = "This is an association; by itself it does not show cause."

_ABOUT_THE_ROWS = ("dropped_rows", "split_rows", "empty_level", "aliased")
_DOUBTS = ("overdispersion", "unequal_variance", "non_integer", "perfect_fit")
_ABOUT_THE_CLUSTERS = ("few_clusters", "single_cluster", "single_row", "singular")


def quantity(model: Model) -> str:
    """What the inverse link gives, with any offset at zero."""
    if model.family.is_binomial:
        return "probability"
    return "rate" if model.recipe.offsets and model.family.link.name == "log" else "mean"


def on_link(model: Model) -> str:
    """What the linear predictor is."""
    name, link = quantity(model), model.family.link.name
    named = {"identity": name, "logit": "log odds", "log": f"log {name}"}
    return named.get(link, "linear predictor")


def outcome(model: Model) -> str:
    response = model.recipe.response
    if response.outcomes:
        return f"{response.name} = {response.outcomes[1]}"
    counted = call_parts(response.name) if response.counts else None
    if counted and counted[1]:  # the first column of cbind()
        return f"“{counted[1][0]}”"
    return f"“{response.name}”" if model.family.is_binomial else response.name


def group(title: str, level: object) -> str:
    """A bare number would read as part of the arithmetic, so it gets the factor's name."""
    is_words = isinstance(level, str | tuple) and str(level)[:1].isalpha()
    if is_words:
        return str(level)
    return f"{title} {number(level, 7) if isinstance(level, float) else level}"


def assumptions(model: Model) -> list[str]:
    cluster, family = model.estimator.cluster, model.family
    subject = f"{quantity(model)} of {outcome(model)}"
    if isinstance(model, MixedModel):
        form = _with_random_terms(model)
    elif model.sole_factor:
        title = model.design.factors[model.sole_factor].title
        form = f"Each level of {title} has its own {subject}."
    elif not model.design.variables:
        form = f"All rows share one {subject}."
    else:
        scale = {"identity": subject, "log": f"log {subject}"}
        scale["logit"] = f"log odds of {outcome(model)}"
        left = scale.get(family.link.name, f"{subject}, on the {family.link.name} scale,")
        form = f"The {left} is a sum of coefficients, each times its column."
    units = f"Clusters of {cluster}" if cluster else "Rows"
    units = "Given those effects, rows" if isinstance(model, MixedModel) else units
    sentences = [form, f"{units} are independent{_spread(model)}.", *model.footnotes]
    if "theta" in family.shape:
        sentences.append(_about_theta(model))
    if model.recipe.weights:
        sentences.append(f"Each row counts in proportion to {model.recipe.weights.name}.")
    if offsets := " + ".join(offset.name for offset in model.recipe.offsets):
        sentences.append(f"The term {offsets} has its coefficient fixed at 1.")
    for factor in model.design.factors.values():
        if factor.is_learned:
            sentences.append(f"The learned groups of {factor.title} are taken as given.")
    findings = [
        f.message for f in model.checks if f.kind in _ABOUT_THE_ROWS + _DOUBTS + _ABOUT_THE_CLUSTERS
    ]
    return [" ".join(sentences), *findings]


def _with_random_terms(model: MixedModel) -> str:
    titles = " and ".join(dict.fromkeys(term.group.title for term in model.random.terms))
    return (
        f"The {on_link(model)} of {outcome(model)} has a fixed part that all rows share, plus "
        f"effects for each level of {titles}. Those are drawn from a normal distribution about "
        "zero, whatever the fixed terms' values."
    )


def _about_theta(model: Model) -> str:
    family = model.family
    theta = family.shape["theta"]
    if math.isinf(theta):
        return "The counts vary no more than Poisson counts, so θ is infinite: the Poisson limit."
    variance = f"A count with mean μ has variance μ + μ²/θ, and θ = {number(theta)}"
    if not family.free_parameters:
        return f"{variance} is given."
    return (
        f"{variance} is found by a search for the greatest likelihood."
    ) + " The standard errors then treat it as known." * (not model.recipe.formula.random)


def _spread(model: Model) -> str:
    family = model.family
    if model.estimator.is_robust:
        return ""
    if family.is_linear:
        variance = "variance σ²/weight" if model.recipe.weights else "one variance"
        return f", and for tests and intervals their errors are normal with {variance}"
    if family.known_dispersion:
        name = family.name.replace("_", " ").replace("poisson", "Poisson")
        return f", and their outcomes follow the {name} distribution"
    if family.is_signed:
        return ", with one variance"
    return f", with variance proportional to {family.variance_in_words}"


def criterion(model: Model) -> str:
    """The name of the fitting method."""
    if isinstance(model, MixedModel):
        return ("" if model.family.is_linear else "maximum likelihood with ") + method_of(model)
    if model.method.firth:
        return "Firth's bias-reduced likelihood"
    if model.family.is_linear:
        return "Weighted least squares" if model.recipe.weights else "Least squares"
    return "Quasi-likelihood" if model.family.is_quasi else "Maximum likelihood"


def mistake(model: Model) -> str:
    link, design = model.family.link.name, model.design
    if isinstance(model, MixedModel):
        if model.family.link.name != "identity":
            return (
                "The coefficients describe a typical group, whose random effects are zero. Undoing "
                "the link does not give the average over all groups."
            )
        return (
            "Rows of one group are alike, so they say less than as many independent rows would. A "
            "fit without the random term gets its standard errors wrong, often much too small."
        )
    if model.coefficients.cone:
        return (
            "An infinite coefficient does not mean that the outcome is impossible or certain, nor "
            "that the data say nothing. Report the finite end of its interval, and not a "
            "Wald test, whose standard error is infinite too."
        )
    if any(len(term) > 1 for term in design.order):
        return (
            "Beside an interaction, a main effect is not an overall effect. It applies where the "
            "columns that it interacts with are zero."
        )
    if link == "logit":
        return (
            "A coefficient is on the scale of log odds, not of probability. The exponential of a "
            "difference is an odds ratio, which is not a ratio of probabilities."
        )
    if link != "identity":
        return (
            f"A coefficient is on the {link} scale. It is not a {quantity(model)}, nor a "
            "difference between two: undo the link first."
        )
    if not model.sole_factor:
        return (
            "A coefficient belongs to this model and these rows. It can change when a term is "
            "added or dropped, and it says nothing outside the range of the data."
        )
    if model.recipe.formula.intercept:
        return (
            f"With an intercept, a group's coefficient is a difference, not its {quantity(model)}. "
            f"Write 0 + in the formula to get each {quantity(model)} as a coefficient."
        )
    return (
        f"Without an intercept, each coefficient's p-value tests whether that {quantity(model)} is "
        "zero, not whether the groups differ. For that, compare the groups."
    )
