"""The `clusterglm` command: arguments in, tables out, and each problem in one line."""

import io
import os
import sys
import warnings
from collections.abc import Sequence

from clusterglm.cli import exam, files, fit, groups, practice, predict
from clusterglm.cli.arguments import Parser, VersionAction
from clusterglm.cli.messages import in_one_line
from clusterglm.data.sources import hide_caller_scope
from clusterglm.errors import ClusterGLMError, ClusterGLMWarning

__all__ = ["main"]

_EXAMPLES = """examples:
  clusterglm fit voters.csv "vote ~ 0 + C(party)" --family binomial
  clusterglm groups people.csv "~ income + age" --k 3 --save groups.json
  clusterglm predict groups.json newcomers.csv
  clusterglm practice odds --seed 4 --solution
  clusterglm exam anova odds --versions 30 --folder mock

clusterglm COMMAND --help describes each command."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 0, or 1 after an error. Bad usage exits with 2.

    Examples
    --------
    >>> outcomes = {"cluster": list("AAABBBCCCC"), "y": [4, 6, 8, 10, 12, 14, 5, 7, 9, 11]}
    >>> path = getfixture("tmp_path") / "data.csv"
    >>> pd.DataFrame(outcomes).to_csv(path)
    >>> main(["fit", str(path), "y ~ 0 + cluster"])
    Linear model: y ~ 0 + cluster
    ...
    0
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    parser = _parser()
    args = parser.parse_args(argv)
    if "run" not in args:
        parser.error("Name a command: fit, groups, predict, practice or exam")
    said: set[str] = set()

    def say(kind: str, message: object) -> None:
        line = f"clusterglm: {kind}: {in_one_line(message, vars(args))}"
        if line not in said:
            said.add(line)
            print(line, file=sys.stderr)

    try:
        with warnings.catch_warnings(action="always", category=ClusterGLMWarning):
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            files.check_outputs(args)
            with hide_caller_scope():
                text = args.run(args)
        sys.stdout.write(text.rstrip("\n") + "\n" if text else "")
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as head, has all it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        expected = isinstance(error, ClusterGLMError | OSError)
        say("error", error if expected else f"{type(error).__name__}: {error}")
        return 1
    return 0


def _parser() -> Parser:
    parser = Parser(
        prog="clusterglm",
        description="Learn groups, fit models from R-style formulas, and compare the groups.",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--version", action=VersionAction, nargs=0, help="show the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for module in (fit, groups, predict, practice, exam):
        command = commands.add_parser(
            module.__name__.rpartition(".")[2],
            help=module.HELP,
            description=module.DESCRIPTION,
            epilog=f"examples:\n{module.EXAMPLES}",
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser
