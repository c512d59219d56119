"""The worked solution of a table whose model has leakage, and so has no errors to work out."""

from clusterglm.inference.basis import Basis
from clusterglm.report import Table
from clusterglm.teaching.worked import Step, Worked


def explain_leakage(title: str, basis: Basis, table: Table) -> Worked:
    reason = (
        "A test assumes that its groups were fixed before the response was seen. These were chosen "
        "from many possible groupings because they differed most on these rows, so the estimates "
        "overstate their differences, and the usual formulas would find them significant."
    )
    remedy = (
        "Learn the groups on some rows and test them on others. tree(...) in a model's formula "
        "splits the rows for you."
    )
    return Worked(
        f"Worked solution: {title}",
        Step("Estimates", table),
        Step("Why there is no test", basis.leakage_note, reason),
        Step("What to do instead", remedy),
    )
