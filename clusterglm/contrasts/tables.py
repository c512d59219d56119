"""Tables of tests: a plan carried out on a fit's estimates, or on plain numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.contrasts.captions import footnotes, title
from clusterglm.contrasts.estimates import Estimates
from clusterglm.contrasts.hypothesis import Hypothesis
from clusterglm.contrasts.plans import Plan, is_finite, pair_scheme
from clusterglm.contrasts.result import Contrast
from clusterglm.contrasts.scales import Scale
from clusterglm.contrasts.testing import Tests
from clusterglm.errors import ClusterGLMError

_RANGES = {
    "probability": (0, 1, "from 0 to 1"),
    "rate": (0, np.inf, "of zero or more"),
    "mean": (-np.inf, np.inf, "that is finite"),
}


def tested(
    estimates: Estimates,
    plan: Plan,
    hypothesis: Hypothesis,
    meaning: str,
    is_interaction: bool = False,
) -> Contrast:
    """`meaning` opens the footnote, and says what an estimate is."""
    if hypothesis.adjust == "tukey" and not plan.are_pairs:
        raise ClusterGLMError(
            'adjust="tukey" is for pairs. For any set of contrasts, adjust="dunnett" is exact.'
        )
    tests = Tests(estimates, plan, hypothesis)
    columns = estimates.listing.by_columns(plan.family) | plan.columns | tests.columns
    notes = [f"{meaning} {tests.note}".strip(), *footnotes(estimates, is_interaction)]
    frame, scale = pd.DataFrame(columns, copy=False), estimates.scale
    if not any(np.isnan(values).any() for values in tests.columns.values()):
        notes = [note for note in notes if not note.startswith("NaN")]  # of the groups themselves
    return Contrast(title(estimates), frame, notes, scale, hypothesis.level, estimates, plan, tests)


def compared(estimates: Estimates, pairs: Any, reference: Any, hypothesis: Hypothesis) -> Contrast:
    listing = estimates.listing
    plan = Plan.of(listing, *pair_scheme(estimates.grid.title, listing.labels, pairs, reference))
    sense = "minus versus"
    if estimates.scale.is_ratio:
        sense = f"over versus, tested {'against 1 ' * (not hypothesis.margin)}on the log scale"
    return tested(estimates, plan, hypothesis, f"Each estimate is group {sense}.")


def compared_given(given: Mapping[Any, Any], scale: Scale, pairs: Any, reference: Any) -> Contrast:
    """Plain numbers in place of a fit. They carry no sample size, so there is nothing to test."""
    labels = list(given)
    least, most, allowed = _RANGES[
        "rate" if scale.is_ratio and scale.quantity == "mean" else scale.quantity
    ]
    for label, value in given.items():
        if not (is_finite(value) and least <= value <= most):
            raise ClusterGLMError(
                f"{label!r} has {value!r}, but a {scale.quantity} is a number {allowed}."
            )
    weights, columns = pair_scheme("The dict", labels, pairs, reference)[0](np.arange(len(labels)))
    with np.errstate(all="ignore"):
        estimate = weights @ scale.transform.of(np.array(list(given.values()), dtype=float))
    frame = pd.DataFrame(columns | {"estimate": np.exp(estimate) if scale.is_ratio else estimate})
    sense = "over" if scale.is_ratio else "minus"
    note = f"Each estimate is group {sense} versus. Without sample sizes there are no intervals."
    plan = Plan(weights, np.zeros(len(frame), int), columns, "none")
    return Contrast(scale.title, frame, [note], scale, plan=plan, given=dict(given))
