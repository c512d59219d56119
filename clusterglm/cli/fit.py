"""`clusterglm fit`: a model's summary, and then the contrasts that suit its family."""

import argparse
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.cli import files
from clusterglm.cli.arguments import Parser, add_data_file, add_format, given, setting
from clusterglm.cli.contrasts import contrasts_for, joint_tests_for
from clusterglm.cli.names import matching, matching_formula
from clusterglm.cli.write_up import Analysis, plot_contrasts, write_report
from clusterglm.contrasts import Contrast
from clusterglm.contrasts.arguments import AVERAGES
from clusterglm.contrasts.hypothesis import ALTERNATIVES
from clusterglm.contrasts.plans import NAMED_SETS
from clusterglm.errors import ClusterGLMError, warn
from clusterglm.families.catalogue import FAMILIES
from clusterglm.inference.multiplicity import ADJUSTMENTS
from clusterglm.inference.vcov import ESTIMATORS
from clusterglm.models import Fit, glm, lm
from clusterglm.models.fit import model_of
from clusterglm.report import Report, Table

MOST_TERMS = 50

HELP = "fit a model, and compare its groups"
DESCRIPTION = """\
Fit a linear or generalised linear model. Print its summary and the tests of its
terms, then for each factor the groups' means, probabilities or rates, and their
differences or ratios."""
EXAMPLES = """  clusterglm fit scores.csv "y ~ 0 + C(cluster)" --explain
  clusterglm fit voters.csv "vote ~ party + age" --family binomial --reference Independent
  clusterglm fit policies.xlsx "claims ~ area + offset(log(years))" --family poisson
  clusterglm fit trial.csv "yield ~ variety * dose" --report trial.docx
  clusterglm fit people.csv "spend ~ 0 + kmeans(income, age, k=3)" --save model.json"""


def add_arguments(parser: Parser) -> None:
    add_data_file(parser)
    parser.add_argument("formula", metavar="FORMULA", help='in quotes, such as "y ~ C(group) + x"')

    add = parser.add_argument_group("the model").add_argument
    families = ", ".join(name for name in FAMILIES if name != "gaussian")
    add("--family", type=str.lower, metavar="NAME", help=f"gaussian (the default), {families}")
    add("--link", type=str.lower, metavar="NAME", help="such as probit or log; default: as in R")
    add("--power", type=float, help="of the tweedie family, such as 1.5")
    add("--event", metavar="LABEL", help="the outcome to model; default: Yes, True or the last")
    add("--weights", metavar="COLUMN", help="prior weights")
    add("--offset", metavar="TEXT", help='a column or a calculation, such as "log(years)"')
    add("--vcov", type=_vcov, metavar="KIND", help="HC0 to HC3, welch, CR1:COLUMN or CR2:COLUMN")
    add("--method", choices=("ml", "reml", "firth"), help="firth is finite under separation")
    add("--asymptotic", action="store_true", default=None, help="z tests with random terms")
    add("--nodes", type=int, help="of the quadrature over a random term; 1 is Laplace's method")

    add = parser.add_argument_group("the contrasts").add_argument
    add("--factor", action="append", metavar="NAME", help="report this factor, or the cells of A:B")
    add("--reference", metavar="LEVEL", help="compare each other level with this one")
    add("--all-pairs", action="store_true", help="compare all pairs, however many levels")
    add("--by", action="append", metavar="NAME", help="report within each level of this factor")
    add(
        "--at",
        action="append",
        type=setting,
        metavar="NAME=VALUE",
        help="hold a variable; repeatable",
    )
    add("--average", choices=AVERAGES, help="over other terms; default: grid")
    add("--adjust", choices=ADJUSTMENTS, help="default: tukey, or dunnett with --reference")
    add("--pool", action="store_true", help="adjust across all the --by groups together")
    add("--alternative", choices=ALTERNATIVES, help="for one-sided tests")
    add("--margin", type=float, help="test for equivalence within this difference or ratio")
    add("--back-transform", action="store_true", help="undo a log, root or reciprocal response")
    add("--slope", metavar="COLUMN", help="report this covariate's slopes in place of the means")
    add("--set", choices=NAMED_SETS, help="test these contrasts in place of pairs")
    add("--joint-tests", action="store_true", help="test terms on the grid, within each --by level")
    add("--wald", action="store_true", help="Wald tests for every comparison, as in emmeans")
    add("--level", type=float, default=0.95, help="of confidence intervals; default: 0.95")

    output = parser.add_argument_group("output")
    add_format(output)
    add = output.add_argument
    add("--explain", action="store_true", help="show the working, step by step")
    add("--plot", metavar="IMAGE", help="draw the contrasts, or if there are none the residuals")
    add("--diagnostics", metavar="IMAGE", help="draw the four residual plots")
    add("--report", metavar="FILE", help="write summary, tables and plots as .html or .docx")
    add("--save", metavar="MODEL", help="write the model as JSON, for clusterglm predict")
    add("--keep-small-levels", action="store_true", help="with --save: also levels of under 3 rows")


def run(args: argparse.Namespace) -> str:
    if args.explain and args.format == "csv":
        raise ClusterGLMError("A worked solution is not a table. Drop --explain or --format csv.")
    if args.joint_tests and args.format == "csv":
        raise ClusterGLMError("--format csv has no tests of terms. Drop it, or --joint-tests.")
    fit = _fit(files.read_data(args), args)
    tables, remarks = contrasts_for(fit, args)
    is_told = args.report or args.format != "csv"
    analysis = Analysis(
        fit, _tests_of_terms(fit, args) if is_told else "", tables, remarks, vars(args)
    )
    if args.format == "csv":
        # No summary is printed, so even the quiet findings, such as dropped rows, go to stderr.
        for remark in [*(finding.message for finding in fit.checks), *remarks]:
            warn(remark)
        text = _one_table(fit, tables, args.level).to_csv()
    else:
        text = files.render(_parts(analysis, args), args)
    if args.save:
        fit.save(args.save, keep_small_levels=args.keep_small_levels)
    if args.plot and tables:
        with files.picture(args.plot):
            plot_contrasts(list(tables.values()))
    for name in (args.diagnostics, None if tables else args.plot):
        if name:
            with files.picture(name):
                fit.plot()
    if args.report:
        write_report(analysis, args.report, args.level)
    return text


def _vcov(text: str) -> Any:
    typed, _, column = text.replace("=", ":", 1).partition(":")
    name = matching(typed, list(ESTIMATORS))
    if name not in ESTIMATORS or ESTIMATORS[name].needs_clusters != bool(column):
        raise argparse.ArgumentTypeError(
            f"{text!r} is not HC0, HC1, HC2, HC3, welch, CR1:COLUMN or CR2:COLUMN"
        )
    return {name: column} if column else name


def _fit(data: pd.DataFrame, args: argparse.Namespace) -> Fit:
    columns = list(data.columns)
    formula, shared = matching_formula(args.formula, columns), given(args, "weights", "vcov")
    if args.weights:
        shared["weights"] = matching(args.weights, columns)
    if isinstance(args.vcov, dict):
        shared["vcov"] = {name: matching(x, columns) for name, x in args.vcov.items()}
    if args.offset:
        offset = matching(args.offset, columns)
        shared["offset"] = offset if offset in columns else matching_formula(offset, columns)
    only_glm, shared = (
        given(args, "link", "power", "event", "nodes", "asymptotic"),
        shared | given(args, "method"),
    )
    if only_glm or args.method == "firth" or args.family not in (None, "gaussian"):
        return glm(formula, data, args.family, **shared, **only_glm)
    fit = lm(formula, data, **shared)
    response = model_of(fit).in_memory("This")[1].response
    if args.family is None and np.isin(response, (0, 1)).all():
        warn(
            "The response is 0 or 1, and this is a linear model. For probabilities and odds "
            "ratios, add --family binomial."
        )
    return fit


def _tests_of_terms(fit: Fit, args: argparse.Namespace) -> Table | str:
    """Type 2, which does not depend on the order of the terms; or why there are none."""
    if args.joint_tests:
        return joint_tests_for(fit, args)
    count = len(model_of(fit).recipe.formula.terms)
    if count > MOST_TERMS:
        return f"The {count:,} terms are not tested: each takes a refit. In Python, use anova()."
    try:
        return fit.anova(type=2) if count else ""
    except ClusterGLMError as error:
        return f"The terms are not tested. {error}"


def _parts(analysis: Analysis, args: argparse.Namespace) -> list[Any]:
    fit, tables = analysis.fit, analysis.contrasts.values()
    heading, *rest = fit.summary().parts
    shown = [
        *rest,
        analysis.tests,
        *analysis.remarks,
        *(table for each in tables for table in each),
    ]
    parts: list[Any] = [Report(heading, *map(analysis.reworded, shown))]
    if args.explain:
        parts += [fit.explain(), *(table.explain() for each in tables for table in each[1:])]
    return parts


def _one_table(fit: Fit, tables: dict[str, list[Contrast]], level: float) -> Table:
    """Everything under one header. `table` says what a row is, and `term` whose."""
    frames = [fit.tidy(level=level).assign(table="coefficients")]
    for factor, each in tables.items():
        for table in each:
            frame = table.to_frame()
            # As objects, so that whole numbers stay whole beside other tables' empty cells.
            exact = {name: object for name in frame if frame[name].dtype.kind != "f"}
            kind = table.title.partition(" of ")[0].lower().replace(" ", "_")
            frame = frame.astype(exact).rename(columns={"table": "by_table", "term": "by_term"})
            frames.append(frame.assign(table=kind, term=factor))
    whole = pd.concat(frames, ignore_index=True)
    numbers = [*frames[0].columns.drop(["table", "term"])]
    numbers += [x for x in ("df", "raw", "credibility") if x in whole and x not in numbers]
    labels = [name for name in ("group", "versus", "contrast", "n") if name in whole]
    by = whole.columns.drop(["table", "term", *labels, *numbers])
    return Table("", whole[["table", "term", *by, *labels, *numbers]])
