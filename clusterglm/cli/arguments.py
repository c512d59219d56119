"""The options that several commands share, and a parser that complains in one line."""

import argparse
from collections.abc import Sequence
from importlib import metadata
from typing import Any, NoReturn

from clusterglm.report import escape

FORMATS = ("text", "markdown", "html", "latex", "csv")
READ_OPTIONS = (
    *("encoding", "sep", "decimal", "skip", "sheet"),
    *("header_rows", "missing_codes", "text_columns", "keep_rows"),
)


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(formatter_class=layout, allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized") and "~" in message:
            message += ". Put the formula in quotes"
        self.exit(2, f"clusterglm: error: {escape.text(message)}. See {self.prog} --help.\n")


class VersionAction(argparse.Action):
    """Looks the version up only when it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        print("clusterglm", metadata.version("clusterglm"))
        parser.exit()


def add_data_file(parser: Parser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        help="CSV, TSV, xlsx, ods, Parquet, Feather, R, Stata, SPSS, SAS; - for standard input",
    )
    add = parser.add_argument_group("reading FILE").add_argument
    add("--encoding", metavar="NAME", help="of text, such as cp1252; by default it is detected")
    add("--sep", type=_separator, metavar="CHAR", help="the character between cells, or tab")
    add("--decimal", metavar="MARK", help="the decimal mark, . or , where 1,234 could be either")
    add("--skip", type=int, metavar="N", help="the number of rows above the header")
    add("--sheet", metavar="NAME", help="a workbook's sheet, or an R workspace's data frame")
    add("--header-rows", type=int, metavar="N", help="the number of rows in the header; 0 for none")
    add("--missing-codes", action="append", metavar="CODE", help="such as -99; may be repeated")
    add("--text-columns", action="append", metavar="NAME", help="kept as text; may be repeated")
    add("--keep-rows", action="store_true", help="keep totals, notes, units and empty rows")


def add_format(group: Any, choices: Sequence[str] = FORMATS, default: str = "text") -> None:
    group.add_argument("--format", choices=choices, default=default, help=f"default: {default}")


def setting(text: str) -> tuple[str, float | str]:
    """NAME=VALUE, with the value as a number if it is one."""
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError(f"write NAME=VALUE, not {text!r}")
    for kind in (int, float):
        try:
            return name, kind(value)
        except ValueError:
            continue
    return name, value


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The options that the user set, so that the library's defaults apply to the rest."""
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _separator(text: str) -> str:
    return "\t" if text in ("tab", r"\t") else text
