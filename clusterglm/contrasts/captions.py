"""A table's title, and the footnotes that say what was held fixed and what was averaged."""

from collections.abc import Iterator

import numpy as np

from clusterglm.contrasts.estimates import Estimates
from clusterglm.contrasts.grid import Grid
from clusterglm.contrasts.observed import own_rows
from clusterglm.contrasts.transformation import is_computed
from clusterglm.inference.basis import Basis
from clusterglm.report.numbers import number


def title(estimates: Estimates) -> str:
    response, undone = estimates.basis.recipe.response, estimates.transformation
    subject = undone.response if undone else str(estimates.basis.recipe.formula.response)
    subject += f" = {response.outcomes[1]}" if response.outcomes else ""
    subject += f" in {estimates.slope}" if estimates.slope else ""
    groups = estimates.grid.title
    return f"{estimates.scale.title} of {subject}" + f" by {groups}" * bool(groups)


def footnotes(estimates: Estimates, is_interaction: bool = False) -> list[str]:
    grid, basis, notes = estimates.grid, estimates.basis, []
    if estimates.transformation:
        notes.append(estimates.transformation.footnote)
    if estimates.slope:
        scale = scale_called(basis, "identity" if estimates.observed else basis.family.link.name)
        notes.append(f"A slope is the change for one unit of {estimates.slope}, on the {scale}.")
    if settings := _settings(estimates):
        notes.append(f"Estimates are {'; '.join(settings)}.")
    if others := _interacting(grid, estimates.slope, is_interaction):
        remedy = "by=" if all(name in grid.factors for name in others) else "by= and at="
        those = "those" if others[1:] else "that"
        claim = f"{grid.title} interacts with {_first_few(others)}, so how its groups differ "
        claim += f"depends on {those}"
        if grid.focus[1:]:
            subject = f"{grid.title} interact" if is_interaction else "these cells differ"
            claim = f"How {subject} depends on {_first_few(others)}"
        notes.append(f"{claim}. Use {remedy} to see how.")
    return [*notes, *basis.footnotes, *estimates.remarks]


def scale_called(basis: Basis, link: str) -> str:
    """To an R user "the response scale" of log(y) is that of y, so a computed one is named."""
    response = str(basis.recipe.formula.response)
    if link != "identity":
        return f"{link} scale"
    is_named = is_computed(basis) and not basis.family.is_binomial
    return f"scale of {response}" if is_named else "response scale"


def _settings(estimates: Estimates) -> list[str]:
    grid, link, settings = estimates.grid, estimates.basis.family.link.name, []
    nested = [name for nest in grid.nests for name in nest.places]
    settled = {*grid.leaders, *_implied(grid)}
    averaged = [name for name in grid.averaged if name not in settled]
    if estimates.observed:
        rows = "each group's own" if set(grid.focus) & set(own_rows(grid)) else "the fitted"
        settings.append(f"averaged over {rows} rows on the {scale_called(grid.basis, 'identity')}")
    elif averaged:
        weights = "weights in proportion to the rows" if grid.proportional else "equal weights"
        scale = "" if link == "identity" else f" on the {link} scale"
        cells = ", in the nested cells that exist" * (not set(nested).isdisjoint(averaged))
        settings.append(f"averaged with {weights} over {_first_few(averaged)}{scale}{cells}")
    if grid.leaders and not estimates.observed:
        settings.append(f"at each cluster's own average of {_first_few(list(grid.leaders))}")
    held = [
        f"{name} = {number(values[0]) if isinstance(values[0], float) else values[0]}"
        for name, values in (grid.fixed if estimates.observed else grid.axes).items()
        if len(values) == 1 and name not in (*grid.outer, *grid.leaders)
    ]
    if held:
        settings.append(f"at {_first_few(held)}")
    offsets = estimates.basis.recipe.offsets
    if estimates.slope and any(estimates.slope in offset.columns for offset in offsets):
        settings.append("with the offset held fixed")
    elif len(grid.offsets(estimates.per_unit)) < len(offsets) and not estimates.keeps_offsets:
        settings.append("with the offset at zero (one unit of exposure)")
    return settings


def _implied(grid: Grid) -> Iterator[str]:
    """The nested axes on which each group has just one level, as a school has its kind."""
    for nest in grid.nests:
        own = [nest.places[name] for name in nest.places if name in grid.outer]
        for name, places in nest.places.items() if own else ():
            if np.unique([*own, places], axis=1).shape[1] == np.unique(own, axis=1).shape[1]:
                yield name


def _interacting(grid: Grid, slope: str | None, is_interaction: bool) -> list[str]:
    """The axes that change the groups' differences, and that no `by` or `at` pins down."""
    terms = (
        axes
        for term, axes in zip(grid.basis.design.order, grid.axes_by_term(), strict=True)
        if term[1:]
    )
    needed = len(grid.focus) if is_interaction else 1
    relevant = (t for t in terms if len({*grid.focus} & {*t}) >= needed and slope in (None, *t))
    pinned = {*grid.outer, *grid.leaders, slope, *(a for a, x in grid.fixed.items() if len(x) == 1)}
    pinned.update(*(nest.places for nest in grid.nests if set(grid.focus) & set(nest.places)))
    return [
        axis for axis in dict.fromkeys(x for term in relevant for x in term) if axis not in pinned
    ]


def _first_few(phrases: list[str], most: int = 8) -> str:
    rest = f" and {len(phrases) - most} more" if len(phrases) > most else ""
    return ", ".join(phrases[:most]) + rest
