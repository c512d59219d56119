"""`clusterglm exam`: write a paper for each student, and later mark their answers."""

import argparse

from clusterglm.cli import files
from clusterglm.cli.arguments import Parser, given
from clusterglm.errors import ClusterGLMError
from clusterglm.io import read
from clusterglm.teaching.exams import Exam, exam
from clusterglm.teaching.exams.papers import ENDINGS
from clusterglm.teaching.exams.versions import SHEET
from clusterglm.teaching.practice import TOPICS

HELP = "write an exam in many versions, or mark one"
DESCRIPTION = f"""\
Write a different paper for each student into a folder, with the key and a table
of answers. Fill in its {SHEET}, and --mark gives each student's marks."""
EXAMPLES = f"""  clusterglm exam anova odds kmeans --versions 30 --seed 81 --folder mock
  clusterglm exam --folder mock --mark mock/{SHEET} --output marks.csv"""

_FOR_WRITING = ("versions", "seed", "title", "format")


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--folder", required=True, help="where the exam is kept")
    add = parser.add_argument_group("writing").add_argument
    add("topics", nargs="*", metavar="TOPIC", help=f"one for each question: {', '.join(TOPICS)}")
    add("--versions", type=int, metavar="N", help="the number of papers; default: 1")
    add("--seed", type=int, help="which papers; for a real exam, keep it to yourself")
    add("--title", help="default: Exam")
    add("--format", choices=list(ENDINGS), help="default: html")
    add = parser.add_argument_group("marking").add_argument
    add("--mark", dest="answers", metavar="FILE", help="the students' answers, a row for each")
    add("--output", metavar="FILE", help="write the marks to a .csv, .xlsx or other table file")


def run(args: argparse.Namespace) -> str:
    if args.answers is not None:
        return _mark(args)
    if args.output or not args.topics:
        raise ClusterGLMError("Name topics to write an exam, or give --mark FILE to mark one.")
    written = exam(args.topics, **given(args, "versions", "seed", "title"))
    written.save(args.folder, **given(args, "format"))
    return f"{written}\nHand out only the files named paper. The rest hold the answers."


def _mark(args: argparse.Namespace) -> str:
    if args.topics or given(args, *_FOR_WRITING):
        raise ClusterGLMError("--mark reads the exam from --folder. Leave out the other options.")
    # As text, since a comma in an answer is always a decimal mark. An answer of NA is not blank.
    answers = read(args.answers, text_columns=True, missing_codes=[])
    marks = Exam.from_folder(args.folder).mark(answers)
    if args.output in (None, "-"):
        return marks.to_csv()
    files.write_table(marks, args.output)
    return ""
