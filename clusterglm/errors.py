"""The package's one error and one warning, and helpers that make their messages useful."""

import difflib
import importlib
import re
import sys
import warnings
from collections.abc import Collection, Iterable
from types import FrameType, ModuleType


class ClusterGLMError(ValueError):
    """Input that cannot give a right answer. The message names the cause and the remedy.

    If the cause lies in a `formula`, it is at the characters from `start` up to `end`. The error
    then prints as its `message`, the formula, and a mark under that place.

    Examples
    --------
    >>> try:
    ...     cg.lm("y ~ grup", {"y": [1, 2], "group": ["a", "b"]})
    ... except cg.ClusterGLMError as error:
    ...     print(error.message, error.start)
    There is no column 'grup'. Did you mean 'group'? 4
    """

    def __init__(
        self, message: str, formula: str | None = None, start: int = 0, end: int | None = None
    ) -> None:
        super().__init__(message)
        self.message, self.formula, self.start, self.end = message, formula, start, end

    def __str__(self) -> str:
        if self.formula is None:
            return self.message
        first, last = max(0, self.start - 50), self.start + 60
        shown = re.sub(r"\s", " ", self.formula[first:last])
        mark = " " * (self.start - first) + "^" * max(1, min(self.end or 0, last) - self.start)
        return f"{self.message}\n    {shown}\n    {mark}"


class ClusterGLMWarning(UserWarning):
    """A result that is computed as asked but is easy to misread.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=cg.ClusterGLMWarning):
    ...     fit = cg.lm("y ~ cluster", {"y": [1, 5, 2, 4], "cluster": [1, 2, 3, 3]})
    """


def calling_frame() -> tuple[FrameType, int]:
    """The innermost frame outside this package, and how many frames up from our caller it is."""
    frame, depth = sys._getframe(1), 0
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == __package__:
        frame, depth = frame.f_back, depth + 1
    return frame, depth


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in the package the cause was found."""
    warnings.warn(message, ClusterGLMWarning, stacklevel=calling_frame()[1] + 1)


def listing(items: Iterable[object], most: int = 6) -> str:
    """Quote the first few items for a message: 'a', 'b' and 3 more."""
    shown = [repr(str(item)) if isinstance(item, str) else str(item) for item in items]
    if len(shown) > most:
        shown = [*shown[:most], f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def suggestion(name: object, options: Iterable[object]) -> str:
    """A sentence that offers the nearest option, or else lists them."""
    options = list(options)
    folded = {str(option).casefold(): option for option in options}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    if close:
        return f"Did you mean {listing([folded[close[0]]])}?"
    return f"The choices are {listing(options, most=12)}." if options else "There are none."


def one_of[Option](argument: str, value: Option, options: Collection[object]) -> Option:
    """Return `value` if it is among `options`; otherwise refuse it by name."""
    if not (isinstance(value, str | int) and value in options):
        raise ClusterGLMError(f"{argument}={value!r} is not known. {suggestion(value, options)}")
    return value


def optional(module: str, extra: str) -> ModuleType:
    """Import a module that belongs to an extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ClusterGLMError(
            f"This needs {module}, which is not installed. "
            f'In a clone of clusterglm, run: pip install ".[{extra}]"'
        ) from error
