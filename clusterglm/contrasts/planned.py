"""The functions that test other weighted sums of the groups, on the link scale."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from clusterglm.contrasts.arguments import (
    Fitted,
    Names,
    Settings,
    basis_of,
    estimates_for,
    hypothesis_for,
)
from clusterglm.contrasts.captions import scale_called
from clusterglm.contrasts.estimates import Estimates
from clusterglm.contrasts.plans import (
    Plan,
    choose_custom_adjustment,
    custom_scheme,
    interaction_scheme,
)
from clusterglm.contrasts.result import Contrast
from clusterglm.contrasts.scales import Scale
from clusterglm.contrasts.tables import tested
from clusterglm.contrasts.transformation import transformation_of
from clusterglm.errors import ClusterGLMError
from clusterglm.families.links import LINKS
from clusterglm.inference.basis import Basis


def custom(
    fit: Fitted,
    contrasts: Mapping[str, Mapping[Any, float]] | str,
    factor: Names = None,
    *,
    by: Names = None,
    at: Settings = None,
    average: str = "grid",
    level: float = 0.95,
    adjust: str | None = None,
    alternative: str = "two-sided",
    margin: float | None = None,
    pool: bool = False,
    exponentiate: bool = False,
) -> Contrast:
    """Planned contrasts: weighted sums of the groups, on the link scale.

    Parameters
    ----------
    contrasts : dict, or {"poly", "consecutive", "effect"}
        For each contrast's name, its levels' weights; those left out have weight zero. The cells
        of several factors are keyed by tuples. "poly" is the trends along equally spaced levels,
        "consecutive" each level minus the one before, and "effect" each minus the mean of all.
    fit, factor, by, at, average, level
        As for `means`.
    adjust : {"none", "dunnett", "holm", "bonferroni", "sidak", "scheffe", "fdr"}
        "dunnett" is the exact adjustment for any set of contrasts. As in emmeans, it is the
        default for "consecutive", "fdr" is the default for "effect", and "none" for the rest.
    alternative, margin, pool
        As for `mean_differences`.
    exponentiate : bool
        Give ratios, under a log or logit link or for a log response.

    Examples
    --------
    >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
    >>> plan = {"B - rest": {"B": 1, "A": -0.5, "C": -0.5}}
    >>> table = cg.contrasts.custom(cg.lm("y ~ cluster", outcomes), plan)
    >>> table.to_frame()["estimate"].round(4).tolist()
    [5.0]
    """
    given = locals()
    estimates = _on_link("Planned contrasts", given, exponentiate)
    listing = estimates.listing
    present = np.bincount(listing.label, listing.group >= 0, len(listing.labels)) > 0
    scheme = custom_scheme(estimates.grid.title, listing.labels, contrasts, present)
    plan = Plan.of(listing, scheme, choose_custom_adjustment(contrasts, len(listing.labels)))
    if not len(plan.family):
        raise ClusterGLMError(f"{estimates.grid.title} has a single level here, so no contrasts.")
    if np.any(np.abs(plan.weights.sum(axis=1)) > 1e-8 * abs(plan.weights).sum(axis=1)):
        estimates.remark("Some weights do not sum to zero, so those rows are not comparisons.")
    if contrasts == "poly":
        estimates.remark("The levels are taken to be equally spaced, in their order.")
    opening = "Exponentials of contrasts on" if exponentiate else "On"
    meaning = f"{opening} the {scale_called(estimates.basis, estimates.scale.transform.name)}."
    return tested(estimates, plan, hypothesis_for(given), meaning)


def interactions(
    fit: Fitted,
    factor: Names = None,
    *,
    by: Names = None,
    at: Settings = None,
    average: str = "grid",
    level: float = 0.95,
    adjust: str | None = None,
    alternative: str = "two-sided",
    margin: float | None = None,
    pool: bool = False,
    back_transform: bool = False,
) -> Contrast:
    """How the differences along one factor change along another, for all pairs of both.

    Each is (a1 − a2 at b1) − (a1 − a2 at b2); under a log or logit link, a ratio of ratios.

    Parameters
    ----------
    factor : list of str
        Two factors or more. By default, the model's two.
    fit, by, at, average, level, adjust, alternative, margin, pool
        As for `mean_differences`. The default adjustment is Holm's.
    back_transform : bool
        For a log response, give ratios of ratios of geometric means.

    Examples
    --------
    >>> cells = {"a": list("xxxxyyyy"), "b": list("uuvvuuvv"), "y": [1, 3, 2, 4, 1, 3, 7, 9]}
    >>> fit = cg.lm("y ~ a * b", cells)
    >>> cg.contrasts.interactions(fit).to_frame()["estimate"].round(4).tolist()
    [5.0]
    """
    given, basis = locals(), basis_of(fit)
    titles = list(dict.fromkeys(each.title for each in basis.design.factors.values()))
    factor = titles if factor is None and len(titles) == 2 else factor
    if not isinstance(factor, list | tuple) or len(factor) < 2:
        raise ClusterGLMError('An interaction is between factors. Name them: factor=["a", "b"].')
    is_ratio = back_transform or basis.family.link.name in ("log", "logit")
    estimates = _on_link("Interaction contrasts", given | {"factor": factor}, is_ratio, basis)
    first, second, *_ = focus = estimates.grid.focus
    scheme = interaction_scheme(focus, estimates.listing.labels, "/" if is_ratio else "-")
    plan, link = Plan.of(estimates.listing, scheme, "holm"), estimates.link.name
    if not len(plan.family):
        raise ClusterGLMError(
            f"{estimates.grid.title} each need two levels here. Give more in at=."
        )
    if not any(set(focus) <= set(term) for term in estimates.grid.axes_by_term()):
        raise ClusterGLMError(
            f"The model has no term in which {estimates.grid.title} interact, so on its link scale "
            f"they cannot. Fit {' * '.join(focus)}."
        )
    kind = "odds ratio" if link == "logit" else "ratio" if is_ratio else "difference"
    meaning = (
        f"Each estimate is the {kind} along {first} at the first level of {second}, "
        f"{'over' if is_ratio else 'minus'} that at the second"
        + f", on the {link} scale"
        * (link != "identity" and not is_ratio)
    )
    meaning += f", and so on along {' and '.join(focus[2:])}." if focus[2:] else "."
    return tested(estimates, plan, hypothesis_for(given), meaning, is_interaction=True)


def _on_link(
    title: str, given: Mapping[str, Any], is_ratio: Any, basis: Basis | None = None
) -> Estimates:
    basis = basis or basis_of(given["fit"])
    link = basis.family.link
    is_inverted = given.get("back_transform") or (is_ratio and link.name == "identity")
    undone = transformation_of(basis) if is_inverted else None
    if is_ratio and not (undone.is_logarithmic if undone else link.name in ("log", "logit")):
        raise ClusterGLMError(
            "Ratios need a log or logit link, or a log response with no constant added inside "
            "the log. Ask for differences instead."
        )
    scale = Scale(title, "contrast", LINKS["log"] if undone else link, bool(is_ratio))
    return estimates_for(scale, {**given, "back_transform": bool(undone)}, basis)
