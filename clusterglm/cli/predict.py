"""`clusterglm predict`: a saved model of any kind, applied to the rows of a file."""

import argparse
from collections.abc import Iterator
from typing import Any

import pandas as pd

from clusterglm.cli import files
from clusterglm.cli.arguments import FORMATS, Parser, add_data_file, given
from clusterglm.cli.names import matching
from clusterglm.data.matching import as_spelled_in
from clusterglm.errors import ClusterGLMError
from clusterglm.formula import Factor, Variable
from clusterglm.groups import Groups
from clusterglm.io import load
from clusterglm.models.fit import Fit, model_of
from clusterglm.penalized import PretrainedLasso

HELP = "apply a saved model to new rows"
DESCRIPTION = """\
Print every row of FILE with its prediction (fitted) or, from saved groups, its label
(cluster). The cell is empty where an input is missing."""
EXAMPLES = """  clusterglm predict model.json new.csv > predicted.csv
  clusterglm predict model.json new.xlsx --interval confidence --format text
  clusterglm predict groups.json new.csv --missing partial --output labelled.csv"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a saved fit, groups or lasso")
    add_data_file(parser)
    group = parser.add_argument_group("predictions")
    either = group.add_mutually_exclusive_group().add_argument
    either("--scale", choices=("response", "link"), help="fits and lassos; default: response")
    either("--interval", choices=("confidence", "prediction"), help="fits: add 95%% limits")
    either("--missing", choices=("skip", "partial"), help="groups: partial labels rows with gaps")
    group.add_argument(
        "--format", choices=FORMATS, help="default: as the extension of --output says, or else csv"
    )
    group.add_argument(
        "--output", "-o", metavar="PATH", help="write a .csv, .xlsx or other table file"
    )


def run(args: argparse.Namespace) -> str:
    model, data = load(args.model), files.read_data(args, keep_row_names=True)
    inputs = _as_learned(data, list(_variables_of(model)))
    table = files.with_columns(data, _predictions(model, inputs, args))
    if args.output in (None, "-"):
        args.format = args.format or "csv"
        return files.render([table], args)
    files.write_rows(table, args.output, args.format)
    return ""


def _variables_of(model: Any) -> Iterator[Variable]:
    """All that a model reads from a row, down to the inputs of any groups that it learned."""
    if isinstance(model, Groups):
        yield from model.variables
        return
    recipe = (model_of(model) if isinstance(model, Fit) else model).recipe
    others = [recipe.weights, model.grouping if isinstance(model, PretrainedLasso) else None]
    for variable in (*recipe.design.variables.values(), *recipe.offsets, *filter(None, others)):
        if isinstance(variable.source, Groups):
            yield from variable.source.variables
        else:
            yield variable


def _as_learned(data: pd.DataFrame, variables: list[Variable]) -> pd.DataFrame:
    """Spell columns and levels as the model does. Without a 3+, 1 and 2 read as numbers."""
    needed = {name for variable in variables for name in variable.columns}
    spare = [name for name in data.columns if name not in needed]
    data = data.rename(columns={matching(name, spare): name for name in needed if name not in data})
    for variable in variables:
        if isinstance(variable, Factor) and variable.column in data:
            found = data[variable.column].dropna().unique().tolist()
            if (meant := as_spelled_in(variable.levels, found)) != found:
                data[variable.column] = data[variable.column].map(
                    dict(zip(found, meant, strict=True))
                )
    return data


def _predictions(model: Any, data: pd.DataFrame, args: argparse.Namespace) -> pd.DataFrame:
    options = given(args, "scale", "interval", "missing")
    if isinstance(model, Groups) and options.keys() <= {"missing"}:
        return model.assign(data, **options).to_frame("cluster")
    if isinstance(model, Fit) and args.interval:
        return model.augment(data, **options)[["fitted", "conf_low", "conf_high"]]
    if not isinstance(model, Groups) and options.keys() <= {"scale"}:
        return model.predict(data, **options).to_frame("fitted")
    raise ClusterGLMError(f"--{next(iter(options))} is not for this kind of model. Leave it out.")
