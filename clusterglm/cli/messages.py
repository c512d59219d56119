"""The library's messages speak Python. On the command line they must name options instead."""

import re
import shlex
from collections.abc import Collection

from clusterglm.errors import ClusterGLMError
from clusterglm.report import escape

_KEYWORD = re.compile(
    r"""(?<![\w'"`(-])(\w+)=(?:"([^"]*)"|'([^']*)'|(-?\d+(?:\.\d+)?|True|False)|(?=[\s.,:;]|$))"""
)


def with_options(text: str, options: Collection[str]) -> str:
    """Rewrite each keyword that the command has as its option.

    Examples
    --------
    >>> with_options('Give encoding="cp1252" or sep=, not k=3.', ["encoding", "sep"])
    'Give --encoding cp1252 or --sep, not k=3.'
    """

    def as_option(found: re.Match[str]) -> str:
        name, *values = found.groups()
        if name not in options:
            return found[0]
        words = [f"--{name.replace('_', '-')}", *(x for x in values if x not in (None, "True"))]
        return shlex.join(words)

    return _KEYWORD.sub(as_option, text)


def in_one_line(problem: object, options: Collection[str]) -> str:
    """A message for the terminal. A place in the formula is quoted, where Python marks it."""
    message, place = str(problem), ""
    if isinstance(problem, ClusterGLMError) and problem.formula is not None:
        quoted = problem.formula[problem.start : problem.end or problem.start + 20]
        message, place = problem.message, f" (In the formula, at: {quoted[:60]})"
    return escape.text((with_options(message, options) + place).replace("\n", " "))
