"""One operand's tokens as a tree, by R's precedence, with Python's lists, methods and indexing.

The nodes are those of Python's `ast`, but Python never parses or runs the text. A dotted name such
as `np.log` or `Heart.rate` is a single Name.
"""

import ast
from collections.abc import Callable
from typing import Any

from clusterglm.errors import ClusterGLMError
from clusterglm.formula.lexer import CONSTANT_WORDS, Token, tokenize, unquote

MAX_TOKENS = 600

# Binding powers, loosest first. R's %op% binds more tightly than * and /, unlike Python's %.
_OR, _AND, _NOT, _COMPARE, _ADD, _MULTIPLY, _PERCENT, _RANGE, _SIGN, _POWER = range(1, 11)
_INFIX: dict[str, tuple[int, type | None]] = {
    **dict.fromkeys(["|", "||", "or"], (_OR, ast.Or)),
    **dict.fromkeys(["&", "&&", "and"], (_AND, ast.And)),
    "==": (_COMPARE, ast.Eq),
    "!=": (_COMPARE, ast.NotEq),
    "<": (_COMPARE, ast.Lt),
    "<=": (_COMPARE, ast.LtE),
    ">": (_COMPARE, ast.Gt),
    ">=": (_COMPARE, ast.GtE),
    "in": (_COMPARE, ast.In),
    "+": (_ADD, ast.Add),
    "-": (_ADD, ast.Sub),
    "*": (_MULTIPLY, ast.Mult),
    "/": (_MULTIPLY, ast.Div),
    "%": (_MULTIPLY, ast.Mod),
    "//": (_MULTIPLY, ast.FloorDiv),
    "%%": (_PERCENT, ast.Mod),
    "%/%": (_PERCENT, ast.FloorDiv),
    "%in%": (_PERCENT, ast.In),
    ":": (_RANGE, None),
    **dict.fromkeys(["^", "**"], (_POWER, ast.Pow)),
}
_PREFIX = {
    **dict.fromkeys(["!", "not"], (_NOT, ast.Not)),
    "~": (_SIGN, ast.Not),
    "-": (_SIGN, ast.USub),
    "+": (_SIGN, ast.UAdd),
}
_END = Token("end", "", 0)


def parse_operand(text: str) -> ast.expr:
    return _Parser(text).whole()


class _Parser:
    """Precedence climbing."""

    def __init__(self, text: str) -> None:
        self._text, self._waiting = text, [_END, *reversed(tokenize(text))]
        if len(self._waiting) > MAX_TOKENS:
            raise ClusterGLMError(
                f"{text[:40]}… has more than {MAX_TOKENS} parts. Compute a column instead."
            )

    def whole(self) -> ast.expr:
        tree = self._expression()
        self._expect("")
        return tree

    def _expression(self, looser_than: int = 0, has_ranges: bool = True) -> ast.expr:
        """In an index or a dict, a colon is Python's and not R's 1:3."""
        if self._next in _PREFIX:
            power, sign = _PREFIX[self._waiting.pop().text]
            left: ast.expr = ast.UnaryOp(sign(), self._expression(power, has_ranges))
        else:
            left = self._with_suffixes(self._atom())
        previous = 0
        while self._next in _INFIX and (has_ranges or self._next != ":"):
            power, kind = _INFIX[self._next]
            if power <= looser_than:
                break
            if power == previous == _COMPARE:
                raise self._unreadable()  # a < b < c means one thing in Python and none in R
            self._waiting.pop()
            right = self._expression(power - (power == _POWER), has_ranges)  # ^ groups rightwards
            left, previous = _joined(kind, left, right), power
        return left

    def _atom(self) -> ast.expr:
        token = self._waiting[-1]
        if token.kind in ("sign", "end") and token.text not in ("(", "[", "{"):
            raise self._unreadable()
        self._waiting.pop()
        if token.kind == "number":
            digits = token.text.removesuffix("L")
            return ast.Constant(int(digits) if digits.isdigit() else float(digits))
        if token.kind == "text":
            return ast.Constant(ast.literal_eval(token.text.replace("\n", "\\n")))
        if token.kind == "name":
            is_constant = token.text in CONSTANT_WORDS
            return (
                ast.Constant(CONSTANT_WORDS[token.text])
                if is_constant
                else ast.Name(unquote(token.text))
            )
        if token.text == "{":
            entries = self._until("}", self._entry)
            return ast.Dict([key for key, _ in entries], [value for _, value in entries])
        items = self._until(")" if token.text == "(" else "]", self._expression)
        return items[0] if token.text == "(" and len(items) == 1 else ast.List(items)

    def _with_suffixes(self, node: ast.expr) -> ast.expr:
        """Calls, indexes and attributes."""
        while True:
            if self._accept("("):
                arguments = self._until(")", self._argument)
                named = [a for a in arguments if isinstance(a, ast.keyword)]
                node = ast.Call(node, [a for a in arguments if isinstance(a, ast.expr)], named)
            elif self._accept("["):
                indexes = self._until("]", self._index)
                node = ast.Subscript(node, indexes[0] if len(indexes) == 1 else ast.Tuple(indexes))
            elif self._waiting[-1].kind == "name" and self._next.startswith("."):
                for attribute in self._waiting.pop().text.split(".")[1:]:
                    node = ast.Attribute(node, attribute)
            else:
                return node

    def _argument(self) -> ast.expr | ast.keyword:
        if self._waiting[-1].kind == "name" and self._waiting[-2].text == "=":
            name, _ = self._waiting.pop().text, self._waiting.pop()
            return ast.keyword(name.replace(".", "_"), self._expression())
        return self._expression()

    def _index(self) -> ast.expr:
        parts: list[ast.expr | None] = []
        while not parts or self._accept(":"):
            parts.append(
                None if self._next in (":", ",", "]") else self._expression(has_ranges=False)
            )
        return parts[0] if len(parts) == 1 and parts[0] else ast.Slice(*[*parts, None, None][:3])

    def _entry(self) -> tuple[ast.expr, ast.expr]:
        key = self._expression(has_ranges=False)
        self._expect(":")
        return key, self._expression()

    def _until[Item](self, closing: str, item: Callable[[], Item]) -> list[Item]:
        items = []
        while not self._accept(closing):
            items.append(item())
            if self._next != closing:
                self._expect(",")
        return items

    @property
    def _next(self) -> str:
        return self._waiting[-1].text

    def _accept(self, text: str) -> bool:
        return self._next == text and bool(self._waiting.pop())

    def _expect(self, text: str) -> None:
        if not self._accept(text):
            raise self._unreadable()

    def _unreadable(self) -> ClusterGLMError:
        return ClusterGLMError(
            f"{self._text} cannot be read at {self._next or 'its end'}. Check its commas and "
            "operators, and put a name with spaces in `backticks`."
        )


def _joined(kind: Any, left: ast.expr, right: ast.expr) -> ast.expr:
    if kind is None:
        return ast.Call(ast.Name("seq"), [left, right], [])
    if issubclass(kind, ast.boolop):
        return ast.BoolOp(kind(), [left, right])
    if issubclass(kind, ast.cmpop):
        return ast.Compare(left, [kind()], [right])
    return ast.BinOp(left, kind(), right)
