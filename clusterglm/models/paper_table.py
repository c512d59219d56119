"""`fit.table()`: a model as a paper prints it or, for counts, as an actuary's rating table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from clusterglm.errors import listing
from clusterglm.inference.wald import check_level
from clusterglm.models import term_tests, wording
from clusterglm.models.model import Model
from clusterglm.models.term_rows import ADJUSTED, CRUDE, Tabulation, TermRows
from clusterglm.report import Table, numbers
from clusterglm.report.columns import blank_where


def paper_table(model: Model, crude: bool, labels: wording.Labels | None, level: float) -> Table:
    check_level(level)
    if crude := crude and bool(model.recipe.formula.terms):
        model.training("crude=True")
    labels = wording.checked_labels(labels, [model])
    found = Tabulation(model, wording.variable_names(model, labels), level)
    blocks = [*found.baseline(), *(found.rows(term, crude) for term in model.recipe.formula.terms)]
    frame = pd.concat([block.frame for block in blocks], ignore_index=True)
    counts = [name for name in ("n", "events", "exposure") if name in frame]
    frame = frame.reindex(columns=["variable", "level", *counts, *ADJUSTED, *CRUDE * crude])

    is_first = np.concatenate([np.arange(len(block.frame)) == 0 for block in blocks])
    shown = {"variable": frame["variable"].where(is_first, ""), "level": frame["level"]}
    response = wording.response_name(model, labels)
    headings = {} if model.family.is_binomial or response in frame else {"events": response}
    shown |= {headings.get(c, c): _counts(frame[c]) for c in counts if frame[c].notna().any()}
    sets = {"crude": CRUDE, "adjusted": ADJUSTED} if crude else {_estimate_name(model): ADJUSTED}
    for word, columns in sets.items():
        shown[f"{word} ({100 * level:g}% CI)"] = pd.Series(_cells(found, blocks, columns))
        if model.recipe.formula.terms:
            tests = [cell for block in blocks for cell in _test_cells(block, columns[-1])]
            shown["crude p" if columns is CRUDE else "p"] = pd.Series(tests)
    return Table(
        _title(model, response),
        frame,
        [*_notes(found, blocks, crude), f"Model: {wording.about(model)}"],
        shown=pd.DataFrame(shown),
    )


def _cells(found: Tabulation, blocks: list[TermRows], columns: list[str]) -> list[str]:
    """Levels share their decimals. A covariate has its own, since its unit is arbitrary."""
    is_ratio, cells = found.is_ratio, []
    limits = [b.frame.reindex(columns=ADJUSTED[1:3]).to_numpy().tolist() for b in blocks]
    shared = [x for b, each in zip(blocks, limits, strict=True) if b.has_levels for x in each]
    for block, own in zip(blocks, limits, strict=True):
        if columns[0] not in block.frame:
            cells += [""] * len(block.frame)
            continue
        is_baseline = found.has_baseline and block is blocks[0]
        intervals = shared if block.has_levels else own
        decimals = numbers.decimals_beside(intervals, is_ratio and not is_baseline)
        if is_ratio and found.has_baseline and not is_baseline:
            decimals = max(decimals, 3)  # a rating table's ratios are multiplied together
        values = block.frame[columns[:3]].to_numpy().tolist()
        for (estimate, low, high), is_reference in zip(values, block.is_reference, strict=True):
            beside = numbers.interval(low, high, decimals, is_ratio)
            beside = "(reference)" if is_reference else beside
            cells.append(f"{numbers.fixed(estimate, decimals, is_ratio)} {beside}".strip())
    return cells


def _notes(found: Tabulation, blocks: list[TermRows], crude: bool) -> Iterator[str]:
    model, terms = found.model, found.model.recipe.formula.terms
    if found.has_baseline and terms:
        per = "per unit of exposure " * ("exposure" in blocks[0].frame)
        what = "The base rate is" if model.family.is_for_counts else "The baseline is the mean"
        at = ", ".join(_at(found, name) for name in model.design.numerics)
        where = " and ".join(
            ["the reference levels"] * bool(model.design.factors) + [at][: bool(at)]
        )
        yield f"{what} {per}at {where}. The ratios multiply it."
    if crude:
        yield "Crude estimates are from a model of that variable alone, on the same rows."
    yield from _interaction_notes(found, blocks[-len(terms) :])
    is_untested = any(b.frame["p_value"].isna().all() for b in blocks if "p_value" in b.frame)
    if model.sample.training is None:
        if is_untested:
            yield "A p is NaN where its test needs the training rows, which a saved fit lacks."
    elif any(block.is_tested_jointly for block in blocks):
        yield f"p tests the whole term (type 2). {term_tests.method_note(model, is_untested)}"
        is_plain = model.family.is_linear or not model.follows_likelihood
        if not is_plain and any(
            "p_value" in b.frame and not b.is_tested_jointly and (~b.is_reference).sum() == 1
            for b in blocks
        ):
            yield "A term that is one estimate has the test that goes with its interval."
    if bare := [b.frame["variable"][0] for b in blocks if "estimate" not in b.frame]:
        yield f'No few numbers describe {listing(bare)}. See plot("effects").'
    estimates = pd.concat(
        [b.frame["estimate"] for b in blocks if "estimate" in b.frame] or [pd.Series(dtype=float)]
    )
    is_aliased = any(finding.kind == "aliased" for finding in model.checks)
    if estimates.isna().any() or (is_untested and is_aliased):
        yield wording.UNDETERMINED
    yield from (finding.message for finding in model.checks if finding.kind == "withheld")
    if any(finding.kind in ("single_cluster", "single_row") for finding in model.checks):
        yield (
            f"An estimate that rests on one {model.estimator.unit} has no robust interval, and "
            "its p is NaN."
        )
    if (np.isinf(estimates) | (estimates == 0) & found.is_ratio).any():
        yield (
            f"{'0 or infinity' if found.is_ratio else 'Infinity'}: the outcomes are separated. "
            "Such an estimate's interval, if it has one, is by the score method."
        )


def _interaction_notes(found: Tabulation, blocks: list[TermRows]) -> Iterator[str]:
    terms = found.model.recipe.formula.terms
    for term, block in zip(terms, blocks, strict=False):
        outer = [name for other in terms if term_tests.contains(other, term) for name in other]
        if partners := [_at(found, name) for name in dict.fromkeys(outer) if name not in term]:
            title = " × ".join(found.names[name] for name in term)
            tested = "" if block.is_tested_jointly else " and p"
            yield f"The estimates{tested} for {title} are at {', '.join(partners)}."
    margins = set(map(frozenset, terms))
    shown = [t for t in terms if t[1:] and found.effects.of(t)]
    if any(all(frozenset(t) - {name} in margins for name in t) for t in shown):
        how = "multiply" if found.is_ratio else "are added to"
        yield f"An interaction's estimates {how} those of its parts."


def _at(found: Tabulation, name: str) -> str:
    design, means = found.model.design, found.model.sample.covariate_means
    if name in found.effects.nests:
        return f"the reference {found.names[name]} of each"
    if name in design.factors:
        return f"{found.names[name]} = {design.factors[name].levels[found.effects.base[name]]}"
    if name not in found.effects.held:
        return f"{found.names[name]} = 0"
    variable = design.numerics[name]
    value = means[variable.columns[0]] if variable.width > 1 else found.effects.held[name]
    is_mean = variable.width > 1 or variable.source.column
    return f"{found.names[name]} = {numbers.number(float(value))}" + " (its mean)" * bool(is_mean)


def _estimate_name(model: Model) -> str:
    link = model.family.link.name
    if link in ("log", "logit", "cloglog"):
        return wording.ratio_name(model)
    return "difference" if link == "identity" else f"difference in {link}"


def _title(model: Model, response: str) -> str:
    if not model.recipe.formula.terms:
        return f"Baseline for {response}"
    first, space, rest = _estimate_name(model).partition(" ")
    words = f"{first} ratios" if rest == "ratio" else f"{first}s{space}{rest}"
    return f"{words.capitalize()} for {response}"


def _counts(values: pd.Series) -> pd.Series:
    """Whole numbers as they are, and large totals, such as exposures, to a whole number."""
    known = values.fillna(0)
    is_whole = np.allclose(known, known.round(), rtol=0, atol=1e-6) or values.min() >= 100
    return blank_where(known.round().astype(int) if is_whole else values, values.isna())


def _test_cells(block: TermRows, column: str) -> list[str]:
    first = numbers.p_value(block.frame[column][0]) if column in block.frame else ""
    return [first, *[""] * (len(block.frame) - 1)]
