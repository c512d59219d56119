"""Which contrasts follow a summary: those of the family, for as many groups as can be read."""

import argparse
import functools
import math
from collections.abc import Callable
from typing import Any

from clusterglm import contrasts
from clusterglm.cli.arguments import given
from clusterglm.cli.names import matching
from clusterglm.contrasts import Contrast
from clusterglm.contrasts.transformation import transformation_of
from clusterglm.data.matching import as_spelled_in
from clusterglm.errors import ClusterGLMError, listing, suggestion
from clusterglm.families import Family
from clusterglm.models.fit import Fit, model_of
from clusterglm.models.model import Model
from clusterglm.report import Table

_TESTING = ("adjust", "alternative", "margin")
MOST_FACTORS = 4
MOST_FAMILIES = 12  # combinations of other factors, within which one is compared unasked
MOST_LEVELS = 10  # for all pairs, of which there are then 45


def contrasts_for(
    fit: Fit, args: argparse.Namespace
) -> tuple[dict[str, list[Contrast]], list[str]]:
    """For each factor, its groups and then their comparisons; and remarks on what is left out."""
    model = model_of(fit)
    names, levels = _names_and_levels(model)
    grid = given(args, "average", "level") | _grid(args, names, levels)
    asked = args.all_pairs or given(args, "factor", "reference", "by", "at", "average", *_TESTING)
    asked = asked or args.back_transform or args.slope or args.set
    _refuse_conflicts(args)

    factors = [name for name in levels if name not in grid.get("by", ())]
    if args.factor:
        written = {factor.name: factor.title for factor in model.design.factors.values()}
        typed = [matching(name, {*names, *written}) for name in args.factor]
        factors = [written.get(name, name) for name in typed]
    elif args.slope:
        factors = [x for x in factors if _interact(model, [matching(args.slope, names), x])]
        if not factors and (args.all_pairs or args.reference is not None):
            raise ClusterGLMError(
                f"No factor interacts with {args.slope}, so there are no slopes to compare. Write "
                f"{args.slope} * factor in the formula, or name a random factor with --factor."
            )
    elif asked and not factors:
        raise ClusterGLMError(
            "There is no factor to compare. Write C(column) in the formula, and not in --by."
        )
    references = _references(args.reference, {name: levels.get(name, ()) for name in factors})
    if len(factors) > MOST_FACTORS and not (args.factor or args.slope):
        if not references:
            return {}, [f"To compare groups, choose with --factor among {listing(factors, 30)}."]
        factors = list(references)

    each_group, *comparisons = _suited_to(model, args, names)
    if args.slope and not factors:
        return {matching(args.slope, names): [each_group(fit, **grid, **_testing(args))]}, []
    tables: dict[str, list[Contrast]] = {}
    usual, remarks = grid, list[str]()
    for name in factors:
        factor, pairs = _cells(name, names), _testing(args)
        pairs |= {} if args.set else {"reference": references.get(name)}
        pairs |= {"method": "wald"} if args.wald and not (args.set or args.slope) else {}
        if not (usual["by"] or args.slope):
            grid = usual | {"by": _within(model, name, usual, remarks)}
        try:
            tables[name] = [each_group(fit, factor=factor, **grid)]
            labels = tables[name][0].to_frame().loc[:, :"estimate"].iloc[:, len(grid["by"]) : -1]
            count = len(labels.drop(columns="n", errors="ignore").drop_duplicates())
            if count > MOST_LEVELS and not (args.all_pairs or args.set or name in references):
                remarks.append(
                    f"{name} has {count:,} levels. To compare them, add --reference LEVEL or "
                    "--all-pairs."
                )
            elif count > 1:
                tables[name] += [
                    compare(fit, factor=factor, **grid, **pairs) for compare in comparisons
                ]
                if isinstance(factor, list) and _interact(model, factor) and not args.slope:
                    options = grid | _testing(args)
                    options["back_transform"] = _undoes_log(model, args)
                    tables[name].append(contrasts.interactions(fit, factor, **options))
        except ClusterGLMError as error:
            if asked or not 0 < args.level < 1:
                raise
            remarks.append(f"The levels of {name} are not compared. {error}")
    return tables, remarks


def _refuse_conflicts(args: argparse.Namespace) -> None:
    """Options of which one would have to be ignored."""
    chosen = {"--all-pairs": args.all_pairs, "--reference": args.reference is not None}
    options = [name for name, is_given in (chosen | {"--set": args.set}).items() if is_given]
    if options[1:]:
        raise ClusterGLMError(f"{' and '.join(options)} each choose the comparisons. Give one.")
    if args.slope and (args.set or args.back_transform):
        other = "--set" if args.set else "--back-transform"
        raise ClusterGLMError(f"{other} is for means, and --slope replaces them. Give one.")


def _within(model: Model, name: str, grid: dict[str, Any], remarks: list[str]) -> list[str]:
    """The factors that this one interacts with. An average over them could hide opposite effects.

    In a/b, the levels of a are not compared within those of b.
    """
    design = model.design
    key = next((key for key, factor in design.factors.items() if factor.title == name), "")
    crossed = dict.fromkeys(other for term in design.order if key in term for other in term)
    partners = [
        factor
        for other in crossed
        if other != key and (factor := design.factors.get(other)) and factor.title not in grid["at"]
        if (other,) in design.order or (key,) not in design.order
    ]
    if not partners or "average" in grid or model.nesting:
        return []
    titles = [factor.title for factor in partners]
    if math.prod(len(factor.levels) for factor in partners) > MOST_FAMILIES:
        remarks.append(f"To compare {name} within each level of {titles[0]}, add --by.")
        return []
    remarks.append(
        f"{name} interacts with {' and '.join(titles)}, so it is compared within each level. "
        "To average over them instead, add --average grid."
    )
    return titles


def _testing(args: argparse.Namespace) -> dict[str, Any]:
    return given(args, *_TESTING, "pool")


def _cells(name: str, names: set[str]) -> str | list[str]:
    """A:B names the cells of two factors, unless a column has that very name."""
    parts = [matching(part.strip(), names) for part in name.split(":")]
    return parts if name not in names and parts[1:] and names.intersection(parts) else name


def _interact(model: Model, columns: list[str]) -> bool:
    design = model.design
    terms = ({c for name in term for c in design.variables[name].columns} for term in design.order)
    return not model.nesting and any(term.issuperset(columns) for term in terms)


def _suited_to(
    model: Model, args: argparse.Namespace, names: set[str]
) -> list[Callable[..., Contrast]]:
    """The function for each group, and then those that compare them."""
    if args.slope:
        both = contrasts.slopes, contrasts.slope_differences
        return [functools.partial(each, covariate=matching(args.slope, names)) for each in both]
    each_group, *comparisons = _for_family(model.family)
    are_ratios = _undoes_log(model, args)
    if args.back_transform and transformation_of(model):
        each_group = functools.partial(contrasts.means, back_transform=True)
        differences = functools.partial(contrasts.mean_differences, back_transform=True)
        comparisons = [contrasts.mean_ratios if are_ratios else differences]
    named = functools.partial(contrasts.custom, contrasts=args.set, exponentiate=are_ratios)
    return [each_group, named] if args.set else [each_group, *comparisons]


def _undoes_log(model: Model, args: argparse.Namespace) -> bool:
    undone = transformation_of(model) if args.back_transform else None
    return undone is not None and undone.is_logarithmic


def _for_family(family: Family) -> list[Callable[..., Contrast]]:
    if family.is_binomial:
        ratios = contrasts.risk_ratios if family.link.name == "log" else contrasts.odds_ratios
        return [contrasts.probabilities, contrasts.probability_differences, ratios]
    if family.is_for_counts:
        return [contrasts.rates, contrasts.rate_ratios]
    if family.link.name == "log":
        return [contrasts.means, contrasts.mean_differences, contrasts.mean_ratios]
    return [contrasts.means, contrasts.mean_differences]


def joint_tests_for(fit: Fit, args: argparse.Namespace) -> Table:
    return contrasts.joint_tests(fit, **_grid(args, *_names_and_levels(model_of(fit))))


def _names_and_levels(model: Model) -> tuple[set[str], dict[str, Any]]:
    whole = model.about([], over_rows=True)  # with any random factors
    levels = {factor.title: factor.levels for factor in whole.design.factors.values()}
    return {*levels, *whole.recipe.columns}, levels


def _grid(args: argparse.Namespace, names: set[str], levels: dict[str, Any]) -> dict[str, Any]:
    at: dict[str, list[Any]] = {}
    for name, value in args.at or ():
        name = matching(name, names)
        at.setdefault(name, []).extend(as_spelled_in(levels.get(name, ()), [value]))
    return {"at": at, "by": [matching(name, names) for name in args.by or ()]}


def _references(label: str | None, levels: dict[str, Any]) -> dict[str, str]:
    """The factors that have this level, and how each spells it."""
    if label is None:
        return {}
    texts = {name: [str(level) for level in each] for name, each in levels.items()}
    spelled = {name: matching(label, each) for name, each in texts.items()}
    found = {name: level for name, level in spelled.items() if level in texts[name]}
    if not found and len(levels) > 1:
        every = [level for each in texts.values() for level in each]
        raise ClusterGLMError(f"No factor has a level {label!r}. {suggestion(label, every)}")
    return found or spelled
