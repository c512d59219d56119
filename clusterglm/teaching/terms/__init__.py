"""The worked solution of tests of terms and of nested models: what is lost, and is it a lot?"""

from collections.abc import Sequence

from clusterglm.models.anova_tables import TermTests
from clusterglm.report import Table
from clusterglm.report.numbers import p_value
from clusterglm.teaching.fits import words
from clusterglm.teaching.leakage import explain_leakage
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.terms import changes, likelihoods, ratios
from clusterglm.teaching.terms.changes import Change
from clusterglm.teaching.worked import Step, Worked


def explain(table: TermTests) -> Worked:
    for model in table._models:
        if model.leakage_note:
            return explain_leakage(table.title, model, Table("", table._frame, shown=table._shown))
    if "log_likelihood" in table._frame:
        return likelihoods.explain(table)
    model, every = table._models[-1], changes.of(table)
    shown = every[: changes.MOST_TESTS]
    opening = [*words.assumptions(model), _hypothesis(table)]
    if len(shown) < len(every):
        opening.append(f"Here are {len(shown)} of the {len(every):,} tests; all work alike.")
    sizes, check, tests = Lines(), Lines(), Lines()
    if shown and model.follows_likelihood:
        changes.work_out(sizes, check, table, shown)
        ratios.of_changes(tests, table, shown, has_groups=bool(check))
    elif shown:
        ratios.by_wald(tests, model, [(change.name, change.numbers) for change in shown])
    titled: dict[str, Sequence] = {
        "Assumptions and hypothesis": opening,
        "Sums of squares" if model.family.is_linear else "Deviances": sizes,
        "Test": tests,
        "Check": check,
        "Interpretation": [
            Table("", table._frame, table.notes, shown=table._shown),
            *map(_verdict, shown),
        ],
        "Common mistake": [_mistake(table, len(every))],
    }
    steps = (Step(title, *parts) for title, parts in titled.items() if parts)
    title = (
        table.title if table.title.startswith("Wald") else table.title[0].lower() + table.title[1:]
    )
    return Worked(f"Worked solution: {title}", *steps)


def _hypothesis(table: TermTests) -> str:
    if table._kind == "nested":
        return "Each hypothesis is that the smaller model is enough: the larger adds nothing."
    others = {
        "1": "the terms listed above it",
        "2": "all the terms that do not contain it",
    }.get(table._kind, "all the other terms")
    if table._kind == "2" and table._method == "lmerTest":
        others = "all the other terms, except its interactions with factors"
    model = table._models[-1]
    if model.sole_factor:
        title = model.design.factors[model.sole_factor].title
        return f"The hypothesis is that all levels of {title} share one {words.quantity(model)}."
    return f"Each hypothesis is that a term adds nothing to {others}."


def _verdict(change: Change) -> str:
    p = change.numbers["p_value"]
    if not p >= 0:
        return f"There is no test of {change.name}."
    found = "show" if p < 0.05 else "do not show"
    return f"At the 5% level, the data {found} that {change.name} is needed (p-value {p_value(p)})."


def _mistake(table: TermTests, count: int) -> str:
    model = table._models[-1]
    if table._kind == "1" and count > 1:
        return (
            "These tests depend on the order of the terms, unless the design is balanced. To test "
            "each term after the others, ask for type=2."
        )
    if model.sole_factor:
        return (
            "A small p-value says that some groups differ. It does not say that all do, nor which, "
            "nor by how much. For that, compare the groups."
        )
    return (
        "A large p-value does not show that a term has no effect. The rows may be too few, or "
        "another term may carry the same information."
    )
