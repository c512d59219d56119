"""Families by R's names, from a saved fit, and to and from statsmodels' objects."""

import warnings
from dataclasses import fields
from numbers import Real
from typing import Any

from clusterglm.errors import ClusterGLMError, one_of
from clusterglm.families.amounts import Gamma, Gaussian, InverseGaussian, Tweedie
from clusterglm.families.base import Family
from clusterglm.families.binomial import Binomial, QuasiBinomial
from clusterglm.families.counts import NegativeBinomial, Poisson, QuasiPoisson
from clusterglm.families.links import LINKS

FAMILIES: dict[str, type[Family]] = {
    kind.name: kind
    for kind in (
        *(Binomial, QuasiBinomial, Poisson, QuasiPoisson, NegativeBinomial),
        *(Gaussian, Gamma, InverseGaussian, Tweedie),
    )
}

# Where statsmodels' names are not ours in title case.
_THEIR_LINKS = {
    "cloglog": "CLogLog",
    "loglog": "LogLog",
    "cauchit": "Cauchy",
    "inverse": "InversePower",
    "1/mu^2": "InverseSquared",
}
_THEIR_POWER_LINKS = {1: "identity", 0.5: "sqrt", -1: "inverse", -2: "1/mu^2"}
_THEIR_PARAMETERS = {"power": "var_power", "alpha": "alpha"}


def family_named(family: Any, link: str | None = None, power: float | None = None) -> Family:
    """A family from R's name for it, or from a statsmodels family."""
    if isinstance(family, Family):
        return family
    family = family() if isinstance(family, type) else family
    if hasattr(family, "variance") and hasattr(family, "link"):
        content = _from_statsmodels(family)
    else:
        name = str(family).lower().replace(".", "_").replace(" ", "_").removesuffix("()")
        if name.startswith(("nb", "negbin", "neg_bin")):  # its nearest spelling is "binomial"
            raise ClusterGLMError(
                f"family={family!r} is not known. Did you mean 'negative_binomial'?"
            )
        content = {"name": name, "is_estimated": True}
    kind = FAMILIES[one_of("family", content["name"], FAMILIES)]
    if power is not None and (kind is not Tweedie or not isinstance(power, Real)):
        raise ClusterGLMError('power= is a number, for family="tweedie". Otherwise leave it out.')
    content |= {} if power is None else {"power": float(power)}
    if kind is Tweedie and "power" not in content:
        raise ClusterGLMError(
            "Tweedie needs its power, such as power=1.5 for amounts that are often zero."
        )
    link = content.get("link", kind.usual_link) if link is None else link
    chosen = family_from_dict(content | {"link": one_of("link", link, LINKS)})
    if chosen.link.both_tails and not chosen.is_binomial:
        raise ClusterGLMError(
            f'The {link} link is for probabilities. With the {kind.name} family use link="log".'
        )
    return chosen


def family_from_dict(content: dict[str, Any]) -> Family:
    kind = FAMILIES[content["name"]]
    given = {field.name: content[field.name] for field in fields(kind) if field.name in content}
    return kind(**given | {"link": LINKS[content["link"]]})


def _from_statsmodels(family: Any) -> dict[str, Any]:
    kind, link = type(family).__name__.lower(), type(family.link).__name__.lower()
    name = next((name for name in FAMILIES if name.replace("_", "") == kind), kind)
    link = next((ours for ours, theirs in _THEIR_LINKS.items() if theirs.lower() == link), link)
    content = {ours: getattr(family, theirs, None) for ours, theirs in _THEIR_PARAMETERS.items()}
    link = _THEIR_POWER_LINKS.get(getattr(family.link, "power", 0), link)
    return content | {"name": name, "link": link}


def in_statsmodels(family: Family) -> Any:
    from statsmodels.genmod import families

    family = Poisson(family.link) if family.parameters.get("alpha") == 0 else family
    link = getattr(families.links, _THEIR_LINKS.get(family.link.name, family.link.name.title()))()
    kind = getattr(families, family.name.removeprefix("quasi").title().replace("_", ""))
    options = {
        _THEIR_PARAMETERS[x]: family.parameters[x]
        for x in _THEIR_PARAMETERS.keys() & family.parameters
    }
    with warnings.catch_warnings(action="ignore"):  # it warns of links that can leave the range
        return kind(link, check_link=False, **options)
