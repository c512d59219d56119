"""What a tree inside a model should predict: the risk that remains once the offset is allowed for.

Counts with exposure are split as by rpart(method="poisson"). Anything else is split by weighted
least squares: on the response itself, or on the working response of the offset's model, y ~ 1.
"""

import numpy as np

from clusterglm.data import Block
from clusterglm.design.columns import Columns, Part
from clusterglm.errors import ClusterGLMError
from clusterglm.families import Family
from clusterglm.groups.cart import Target
from clusterglm.groups.people import People
from clusterglm.inference.outcomes import survey
from clusterglm.solver.solve import Solver

LARGEST_LOG_OFFSET = 150


def target_of(people: People, offset: np.ndarray | None, family: Family) -> tuple[Target, str]:
    """The target, and a sentence on what the nodes' figures are if they are not plain means."""
    y, link = people.y, family.link.name
    weights, counts = (None if (x == 1).all() else x for x in (people.weights, people.counts))
    if offset is not None and link == "log" and np.abs(offset).max() > LARGEST_LOG_OFFSET:
        raise ClusterGLMError(
            f"The offset reaches {np.abs(offset).max():,.0f}, too much for a logarithm. Under a "
            "log link, write offset(log(exposure))."
        )
    is_count = (
        family.is_poisson or (family.is_for_counts and not family.is_binomial)
    ) and y.min() >= 0
    if is_count and (offset is None or link == "log"):
        exposure = np.ones(len(y)) if offset is None else np.exp(offset)
        per = "" if offset is None else " per unit of exposure"
        note = f"Means are rates{per}, shrunk as in rpart; deviances are Poisson's."
        return Target(y / exposure, people.weights * exposure, counts, rates=True), note
    if offset is None:
        return Target(y, weights, counts), ""
    if family.is_linear:
        return Target(y - offset, weights, counts), "Means are of the response less the offset."
    if family.has_zeros and np.ptp(y) == 0 and family.escape(y).any():  # no fit is finite
        return Target(np.zeros(len(y)), weights, counts), ""
    intercept = _intercept(Block(len(y), {}, y, people.weights, offset), family)
    # A row's working residual moves η from the intercept; the link's slope makes that a mean.
    exact = link in ("log", "identity")
    eta = np.array([intercept + (0 if exact else np.average(offset, weights=weights))])
    mean = family.link.inverse(eta)
    slope = family.link.slope(eta, mean)
    _, information, score = family.working(y, intercept + offset)
    information = np.maximum(information, 1e-100)
    precision = people.weights * information
    note = "at an offset of 0" if exact else "at the average offset, to first order"
    target = Target(
        mean + slope * score / information,
        precision * (people.weights.sum() / precision.sum()),
        counts,
    )
    return target, f"Means are {note}."


def _intercept(rows: Block, family: Family) -> float:
    """The coefficient of y ~ 1 + offset."""
    mean = survey(rows, family, "of the tree").mean
    solver = Solver(rows, rows.size, family, mean, {}, has_offset=True)
    return float(solver.solve(Columns({}, {}, (Part((), ()),), ((),))).coefficients.values[0])
