"""The worked solution of a contrast: each group's value, the comparison, and how sure it is."""

from collections.abc import Sequence

from clusterglm.report import Table
from clusterglm.teaching.contrasts import reading
from clusterglm.teaching.contrasts.arithmetic import Arithmetic
from clusterglm.teaching.contrasts.intervals import intervals
from clusterglm.teaching.contrasts.question import Question, model_behind
from clusterglm.teaching.fits import words
from clusterglm.teaching.leakage import explain_leakage
from clusterglm.teaching.worked import Step, Worked

__all__ = ["Question", "explain"]


def explain(question: Question) -> Worked:
    if question.estimates and question.estimates.basis.leakage_note:
        return explain_leakage(question.title, question.estimates.basis, Table("", question.frame))
    if question.estimates:
        assumptions = words.assumptions(model_behind(question.estimates))
    else:
        assumptions = ["The numbers are taken as given. Without sample sizes there are no tests."]
    shown, count = len(question.rows), len(question.frame)
    if shown < count:
        assumptions.append(f"Here are {shown} of the table's {count:,} rows; all work alike.")
    arithmetic = Arithmetic(question)
    titled: dict[str, Sequence] = {
        "Assumptions": assumptions,
        **arithmetic.steps,
        "Precision": intervals(question),
        "Check": reading.check(question, arithmetic),
        "Interpretation": reading.interpretation(question),
        "Common mistake": reading.mistake(question),
    }
    title = question.title[:1].lower() + question.title[1:]
    steps = (Step(name, *parts) for name, parts in titled.items() if parts)
    return Worked(f"Worked solution: {title}", *steps)
