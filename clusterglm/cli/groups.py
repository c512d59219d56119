"""`clusterglm groups`: learn groups, print their profile, and keep their labels or their rule."""

import argparse
import inspect
from collections.abc import Callable
from typing import Any

from clusterglm import groups
from clusterglm.cli import files
from clusterglm.cli.arguments import Parser, add_data_file, add_format, given, setting
from clusterglm.cli.names import matching, matching_formula
from clusterglm.errors import ClusterGLMError
from clusterglm.groups.choosing import SEARCHES

HELP = "learn groups, and print their profile"
DESCRIPTION = """\
Learn groups from numeric and categorical columns, or grow a tree's groups for a
response, and print their profile. Without --k, a clustering prints a table that helps
to choose it."""
EXAMPLES = """  clusterglm groups people.csv "~ income + age" --k 3 --labels labelled.csv
  clusterglm groups people.csv "~ income + age" --k 4 --method hclust --weights age=2
  clusterglm groups survey.csv "~ ." --k 3 --missing partial --stability --typing-tool 5
  clusterglm groups people.csv "spend ~ age + sex" --method tree --plot tree.png"""

_METHODS = ("kmeans", "kmedians", "hclust", "mixture", "spectral", "knn", "tree")
_SETTINGS = (
    *("k", "height", "linkage", "metric", "max_depth", "min_leaf", "cp"),
    *("weights", "row_weights", "missing", "seed"),
)
# Options that need one solution, rather than the table that helps to choose k.
_OF_ONE = ("k", "height", "labels", "save", "also", "names", "typing_tool", "statistic", "wave")


def add_arguments(parser: Parser) -> None:
    add_data_file(parser)
    parser.add_argument("formula", metavar="FORMULA", help='in quotes, such as "~ a + b"')

    add = parser.add_argument_group("the groups").add_argument
    add("--k", "-k", type=int, help="the number of groups; for knn, of neighbours")
    add("--method", choices=_METHODS, default="kmeans", help="default: kmeans")
    add("--weights", action="append", type=setting, metavar="NAME=W", help="multiply a z-score")
    add("--row-weights", metavar="COLUMN", help="counts of people, or survey weights")
    add("--missing", choices=("skip", "partial"), help="partial keeps incomplete rows")
    add("--no-standardize", action="store_true", help="measure distances in original units")
    add("--seed", type=int, help="for the random starts")
    add("--height", type=float, help="hclust: cut here, in place of --k")
    add("--linkage", metavar="NAME", help="hclust: ward (the default), complete, average or single")
    add("--metric", metavar="NAME", help="euclidean, manhattan, gower or correlation")
    add("--max-depth", type=int, metavar="N", help="tree: default 3")
    add("--min-leaf", type=int, metavar="N", help="tree: the fewest rows in a leaf; default 20")
    add("--cp", type=float, help="tree: the least gain of a split; default 0.01")

    output = parser.add_argument_group("output")
    add_format(output)
    add = output.add_argument
    add("--also", action="append", metavar="COLUMN", help="profile this column too; . for all")
    add("--statistic", choices=("mean", "median"), help="of the profile")
    add("--wave", metavar="FILE", help="profile these rows beside the first")
    add("--names", metavar="A,B,...", help="a name for each group, in order")
    add("--importance", action="store_true", help="rank the inputs by separation")
    add("--stability", action="store_true", help="cluster bootstrap resamples afresh")
    add("--typing-tool", type=int, metavar="N", help="score from N inputs; --save then saves that")
    add("--typing-method", choices=("lda", "svm"), default="lda", help="default: lda")
    add("--labels", metavar="FILE", help="write the rows with their labels; - prints only them")
    add("--plot", metavar="IMAGE", help="draw a scatter plot, the dendrogram or the tree")
    add("--plot-kind", metavar="KIND", help="another plot: profile, densities, distributions, gap")
    add("--save", metavar="MODEL", help="write the groups as JSON, for clusterglm predict")


def run(args: argparse.Namespace) -> str:
    is_one = given(args, *_OF_ONE) or args.stability or args.importance
    choosing = args.method in SEARCHES and not is_one
    learn = groups.choose_k if choosing else getattr(groups, args.method)
    options = _options(learn, args) | ({"method": args.method} if choosing else {})
    data = files.read_data(args, keep_row_names=bool(args.labels))
    columns = list(data.columns)
    if args.weights:
        options["weights"] = {matching(name, columns): weight for name, weight in args.weights}
    if args.row_weights:
        options["row_weights"] = matching(args.row_weights, columns)
    formula = args.formula if "~" in args.formula else f"~ {args.formula}"
    learned: Any = learn(matching_formula(formula, columns), data, **options)

    if args.names:
        learned = learned.rename([name.strip() for name in args.names.split(",")])
    parts, saved = [learned] if choosing else _tables(learned, columns, args), learned
    if args.typing_tool is not None:
        saved = learned.typing_tool(args.typing_tool, args.typing_method, **given(args, "seed"))
        parts += [saved.accuracies, saved.confusion, saved.coefficients]
    text = files.render(parts, args)
    if args.plot:
        with files.picture(args.plot):
            learned.plot(*given(args, "plot_kind").values())
    if args.save:
        saved.save(args.save)
    if args.labels:
        labelled = files.with_columns(data, learned.labels.to_frame())
        if args.labels == "-":
            return labelled.to_csv()
        files.write_rows(labelled, args.labels)
    return text


def _tables(learned: Any, columns: list[str], args: argparse.Namespace) -> list[Any]:
    also = [matching(name, columns) for name in args.also or ()]
    wave = (
        files.read_data(argparse.Namespace(**vars(args) | {"file": args.wave}))
        if args.wave
        else None
    )
    tables = [learned.rules] if args.method == "tree" and args.format != "csv" else []
    tables.append(
        learned.profile("." if "." in also else also, data=wave, statistic=args.statistic)
    )
    if args.importance:
        tables.append(learned.importance())
    if args.stability:
        tables.append(learned.stability(**given(args, "seed")))
    return tables


def _options(learn: Callable[..., Any], args: argparse.Namespace) -> dict[str, Any]:
    options = given(args, *_SETTINGS) | ({"standardize": False} if args.no_standardize else {})
    parameters = inspect.signature(learn).parameters
    for name in options:
        if name not in parameters:
            option = name.replace("standardize", "no-standardize").replace("_", "-")
            raise ClusterGLMError(f"--method {args.method} has no --{option}. Leave it out.")
    if "k" in parameters and parameters["k"].default is inspect.Parameter.empty and args.k is None:
        raise ClusterGLMError("Give the number of groups, such as --k 3.")
    return options
