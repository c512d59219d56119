"""The spelling of a formula: its tokens, its operands, and names in backticks."""

import itertools
import re
from typing import NamedTuple

from clusterglm.errors import ClusterGLMError

MAX_LENGTH = 1_000_000
MAX_NESTING = 30


_TOKEN = re.compile(
    r"""(?P<space>\s+)
    | (?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')
    | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    | (?P<name>`(?:\\.|[^`\\])*`|(?:[^\W0-9]|\.(?=[^\W0-9]))[\w.]*)
    | (?P<sign>\*\*|//|%in%|%%|%/%|&&|\|\||[<>=!]=|[-+*/^:~.,()\[\]{}<>=!&|%])
    | (?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_PLAIN_NAME = re.compile(r"[^\W\d][\w.]*")
_CLOSING = {"(": ")", "[": "]", "{": "}"}
CONSTANT_WORDS = {
    "TRUE": True,
    "True": True,
    "FALSE": False,
    "False": False,
    "NULL": None,
    "None": None,
}
_WORDS = {*CONSTANT_WORDS, "and", "or", "not", "in"}
_TESTS = {"<", "<=", ">", ">=", "==", "!=", "&", "!"}
FORMULA_OPERATORS = {"+", "-", "*", "/", ":", "^", "**", "%in%", "~"}


class Token(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def tokenize(formula: str) -> list[Token]:
    """Split into tokens, and check that quotes and brackets close."""
    if len(formula) > MAX_LENGTH:
        raise ClusterGLMError(
            f"The formula has {len(formula):,} characters; the limit is {MAX_LENGTH:,}. "
            "A dot (y ~ .) stands for all other columns."
        )
    tokens, open_brackets = [], []
    for match in _TOKEN.finditer(formula):
        token = Token(match.lastgroup or "", match.group(), match.start())
        if token.kind == "other":
            if token.text in "\"'`":
                raise ClusterGLMError("This quote is never closed. Close it.", formula, token.start)
            problem = f"{token.text!r} has no meaning here. Put an odd column name in `backticks`."
            raise ClusterGLMError(problem, formula, token.start)
        if token.text in _CLOSING:
            open_brackets.append(token)
            if len(open_brackets) > MAX_NESTING:
                problem = f"Brackets nest more than {MAX_NESTING} deep. Compute a column instead."
                raise ClusterGLMError(problem, formula, token.start)
        elif token.text in _CLOSING.values() and (
            not open_brackets or _CLOSING[open_brackets.pop().text] != token.text
        ):
            raise ClusterGLMError("This bracket closes nothing. Remove it.", formula, token.start)
        if token.kind != "space":
            tokens.append(token)
    if open_brackets:
        bracket = open_brackets[-1]
        problem = f"This bracket is never closed. Add {_CLOSING[bracket.text]!r}."
        raise ClusterGLMError(problem, formula, bracket.start)
    return tokens


def split(tokens: list[Token], separator: str) -> list[list[Token]]:
    """Split at a sign, except inside brackets."""
    pieces: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token.text in _CLOSING) - (token.text in _CLOSING.values())
        if depth == 0 and token.text == separator:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return pieces


def operands(tokens: list[Token], formula: str) -> list[Token]:
    """Join each call, with its arguments, into one token of kind "variable"."""
    joined: list[Token] = []
    position = 0
    while position < len(tokens):
        token, first = tokens[position], position
        position += 1
        if token.kind == "name" or opens_a_test(tokens, first):
            depth = int(token.text == "(")
            while position < len(tokens):
                text = tokens[position].text
                is_method = text.startswith(".") and tokens[position].kind == "name"
                if depth == 0 and text not in ("(", "[") and not is_method:
                    break
                depth += (text in _CLOSING) - (text in _CLOSING.values())
                position += 1
            token = Token("variable", spell(tokens[first:position]), token.start)
        elif token.kind != "number" and token.text not in FORMULA_OPERATORS | set("()."):
            remedy = {
                **dict.fromkeys(
                    ["|", "||"], "Add a random term by itself, in brackets: + (1 | group)."
                ),
                ",": "Join terms with +.",
            }.get(token.text, "Put a calculation in I(...) and an odd name in `backticks`.")
            raise ClusterGLMError(f"{token.text} cannot join terms. {remedy}", formula, token.start)
        joined.append(token)
    return joined


def opens_a_test(tokens: list[Token], start: int) -> bool:
    """Whether brackets hold a comparison, as in (age >= 65), which is one variable."""
    depth = 0
    for token in itertools.islice(tokens, start, None) if tokens[start].text == "(" else ():
        depth += (token.text in _CLOSING) - (token.text in _CLOSING.values())
        if depth == 0 or (depth == 1 and token.text in _TESTS):
            break
    return depth == 1


def spell(tokens: list[Token]) -> str:
    """The tokens with patsy's spacing, so that C( g ) and C(g) are one variable."""
    if len(tokens) == 1:
        return quote(unquote(tokens[0].text)) if tokens[0].text[0] == "`" else tokens[0].text
    text, previous = "", Token("sign", "(", 0)
    for token in tokens:
        follows_value = previous.kind != "sign" or previous.text in ")]}"
        if token.text == ",":
            text += ", "
        elif token.kind == "sign" and token.text not in "()[]{}^=!~.:" and follows_value:
            text += f" {token.text} "
        elif follows_value and token.kind != "sign" and not token.text.startswith("."):
            text += " " + token.text
        else:
            text += token.text
        previous = token
    return text


def quote(name: str) -> str:
    """A column name as a formula would write it."""
    if _PLAIN_NAME.fullmatch(name) and name not in _WORDS:
        return name
    return "`" + re.sub(r"([`\\])", r"\\\1", name) + "`"


def unquote(name: str) -> str:
    return re.sub(r"\\(.)", r"\1", name[1:-1], flags=re.DOTALL) if name[0] == "`" else name


def call_parts(text: str) -> tuple[str, list[str], dict[str, str]] | None:
    """The function, arguments and keyword arguments of `f(a, b=c)`; None for anything else."""
    if not text.endswith(")"):
        return None
    tokens = tokenize(text)
    whole = len(tokens) > 2 and tokens[0].kind == "name" and tokens[1].text == "("
    depths = [(token.text == "(") - (token.text == ")") for token in tokens[1:-1]]
    if not whole or 0 in itertools.accumulate(depths):
        return None
    positional, named = [], {}
    for piece in filter(None, split(tokens[2:-1], ",")):
        if len(piece) > 2 and piece[1].text == "=":
            named[piece[0].text] = spell(piece[2:])
        else:
            positional.append(spell(piece))
    return tokens[0].text, positional, named


def strip_factor_call(text: str) -> str:
    """Return `zone` for `C(zone)`, which is how `(1 | zone)` is parsed, and else `text`."""
    match = re.fullmatch(r"(?:C|factor)\((\w+)\)", text)
    return match[1] if match else text
