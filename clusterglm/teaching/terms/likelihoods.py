"""The worked solution of nested models with random terms, which compare by their likelihoods."""

import itertools

from scipy import special

from clusterglm.report import Table
from clusterglm.report.numbers import number, p_value
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.terms.changes import MOST_TESTS
from clusterglm.teaching.worked import Step, Worked, num


def explain(table: Table) -> Worked:
    lines = Lines()
    for small, big in itertools.pairwise(table.to_frame()[: MOST_TESTS + 1].to_dict("records")):
        if not big["df"]:
            continue
        lines.append(f"Test {big['term']} against {small['term']}.")
        best = max(big["log_likelihood"], small["log_likelihood"])
        statistic = lines.show("Statistic", 2 * (num(best) - small["log_likelihood"]))
        df = lines.show("Degrees of freedom", num(big["parameters"]) - small["parameters"])
        plain = float(special.chdtrc(df, statistic))
        if abs(plain - big["p_value"]) > 1e-6 * plain:
            lines.append(
                f"The tail of χ² on {number(df)} is {number(plain)}. A variance cannot be below "
                "zero, so take the mean of that and the tail on one fewer."
            )
            fewer = float(special.chdtrc(df - 1, statistic) if df > 1 else statistic < 1e-6)
            lines.show("P-value", (num(plain) + fewer) / 2)
        else:
            lines.append(f"By χ² on that many, the p-value is {p_value(plain)}.")
    return Worked(
        "Worked solution: comparison of nested models",
        Step(
            "Hypothesis",
            "Each hypothesis is that the smaller model is enough. The statistic is twice the gain "
            "in log likelihood, with a degree of freedom for each coefficient, variance or "
            "correlation that is added.",
        ),
        Step("Test", *lines),
        Step("Interpretation", Table("", table._frame, table.notes, shown=table._shown)),
        Step(
            "Common mistake",
            "REML's likelihoods cannot be compared between models with different fixed terms. "
            "These are full likelihoods.",
        ),
    )
