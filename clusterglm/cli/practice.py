"""`clusterglm practice`: a problem to work by hand and, on request, its solution."""

import argparse

from clusterglm.cli import files
from clusterglm.cli.arguments import Parser, add_format, given
from clusterglm.teaching.practice import TOPICS, practice

HELP = "make a problem to work by hand"
DESCRIPTION = """\
Print a problem with hand-friendly numbers. Each seed gives another, and the same
seed with --solution shows its working."""
EXAMPLES = """  clusterglm practice odds --seed 4
  clusterglm practice odds --seed 4 --solution --format latex"""


def add_arguments(parser: Parser) -> None:
    topics = ", ".join(f"{name} ({topic.about})" for name, topic in TOPICS.items())
    parser.add_argument(
        "topic", nargs="?", default="means", metavar="TOPIC", help=f"{topics}; default: means"
    )
    parser.add_argument("--seed", type=int, help="which problem")
    parser.add_argument("--solution", action="store_true", help="print the worked solution too")
    add_format(parser, ("text", "markdown", "html", "latex"))


def run(args: argparse.Namespace) -> str:
    problem = practice(args.topic, **given(args, "seed"))
    return files.render([problem, problem.solution()] if args.solution else [problem], args)
