"""The worked solution of joint tests on the reference grid."""

from clusterglm.contrasts.joint import JointTests
from clusterglm.report import Table
from clusterglm.teaching.contrasts.question import model_of
from clusterglm.teaching.fits import words
from clusterglm.teaching.leakage import explain_leakage
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.terms import ratios
from clusterglm.teaching.terms.changes import MOST_TESTS
from clusterglm.teaching.worked import Step, Worked


def explain(table: JointTests) -> Worked:
    if table._basis.leakage_note:
        return explain_leakage(table.title, table._basis, Table("", table.to_frame()))
    model, frame = model_of(table._basis), table.to_frame()
    by, rows, tests = list(frame)[: list(frame).index("term")], [], Lines()
    for _, row in frame[:MOST_TESTS].iterrows():
        where = ", ".join(f"{name} {row[name]}" for name in by)
        rows.append((f"{row['term']} ({where})" if by else row["term"], row))
    ratios.by_wald(tests, model, rows)
    hypothesis = (
        f"Take the {words.on_link(model)} in each cell of a term, with other factors weighted "
        "equally and covariates at their means unless at= sets them. A factor's hypothesis is that "
        "its cells are equal; an interaction's, that the differences along one factor are the same "
        "at each level of the other; a covariate's, that its coefficients average zero. The "
        "degrees of freedom count the independent contrasts that this sets to zero."
    )
    within = f"Each level of {' and '.join(by)} has its own tests." * bool(by)
    some = f"Here are {len(rows)} of the {len(frame):,} tests." * (len(rows) < len(frame))
    return Worked(
        f"Worked solution: j{table.title[1:]}",
        Step("Assumptions", *words.assumptions(model)),
        Step("Hypotheses", hypothesis, within, some),
        Step("Test", *tests),
        Step(
            "Interpretation",
            Table("", frame[:MOST_TESTS], table.notes),
            "A small p-value says that at least one of the term's contrasts is not zero.",
        ),
        Step(
            "Common mistake",
            "Beside an interaction, a factor's test is of its average effect, which can be zero "
            "while it has large effects in opposite directions. Test within levels with by=.",
        ),
    )
