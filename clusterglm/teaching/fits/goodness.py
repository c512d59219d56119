"""Whether counts fit their model: the deviance, and its test where that can be trusted."""

from scipy import special

from clusterglm.models.model import Model
from clusterglm.report.numbers import number, p_value
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.worked import num


def goodness(model: Model) -> Lines:
    if (found := model.deviances.goodness) is None:
        return Lines()
    lines = Lines(
        [
            "The deviance adds up 2 × (O × log(O/E) − (O − E)) over the observed counts, O, and "
            "the fitted ones, E. These are large enough for it to be about χ² if the model is "
            "right, and so to be near its degrees of freedom."
        ]
    )
    lines.show("Deviance per degree of freedom", num(found.deviance) / found.df)
    p = float(found.p_values[0])
    lines.append(
        f"The 5% critical value on {found.df:,} is {number(special.chdtri(found.df, 0.05))}, and "
        f"the p-value is {p_value(p)}: there is {'no ' * (p >= 0.05)}evidence of a poor fit."
    )
    return lines
