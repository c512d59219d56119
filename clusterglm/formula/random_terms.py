"""lme4's random terms, such as (x | g): finding them in a formula, and what each stands for."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from clusterglm.design.columns import Term
from clusterglm.errors import ClusterGLMError
from clusterglm.formula import lexer
from clusterglm.formula.lexer import Token

Expand = Callable[[list[Token]], tuple[bool, list[Term]]]  # to an intercept or none, and terms


class RandomTerm(NamedTuple):
    """Effects that vary together from one level of `group` to the next."""

    group: str  # a variable, as a factor
    title: str  # as it was written
    intercept: bool
    terms: tuple[Term, ...]


def split_off(tokens: list[Token]) -> tuple[list[Token], list[list[Token]]]:
    """The fixed part, and what is inside each pair of brackets that holds a bar."""
    fixed: list[Token] = []
    found = []
    for piece in lexer.split(tokens, "+"):
        head = lexer.split(piece, "-")[0]
        inside = head[1:-1]
        depths = itertools.accumulate((x.text == "(") - (x.text == ")") for x in head[:-1])
        is_bracketed = inside and all(depths)
        has_bar = any(lexer.split(inside, bar)[1:] for bar in ("|", "||"))
        if is_bracketed and has_bar and not lexer.opens_a_test(head, 0):
            found.append(inside)
            fixed += piece[len(head) :]
        else:
            fixed += [Token("sign", "+", piece[0].start if piece else 0), *piece]
    if not found:
        return tokens, []
    return [Token("number", "1", tokens[0].start), *fixed], found


def random_terms(inside: list[Token], text: str, expand: Expand) -> Iterator[RandomTerm]:
    """a/b is a and a:b, and a double bar gives each term an independent effect."""
    bar = "||" if lexer.split(inside, "||")[1:] else "|"
    left, right, *others = lexer.split(inside, bar)
    remedy = "Write (1 | group), or (x | group) for a slope too."
    if others or not (left and right):
        raise ClusterGLMError(
            f"A random term has effects, a bar and a factor. {remedy}", text, inside[0].start
        )
    (intercept, terms), (_, groups) = expand(left), expand(right)
    if not (groups and (intercept or terms)):
        raise ClusterGLMError(
            f"This random term has nothing that varies. {remedy}", text, inside[0].start
        )
    sets = [(intercept, tuple(terms))]
    if bar == "||":
        sets = [(True, ())] * intercept + [(False, (term,)) for term in terms]
    for names, effects in itertools.product(groups, sets):
        yield RandomTerm(_as_factor(names), ":".join(map(lexer.unquote, names)), *effects)


def _as_factor(names: Term) -> str:
    if names[1:]:
        return f'interaction({", ".join(names)}, sep=":", lex_order=TRUE)'
    return names[0] if names[0].endswith(")") else f"C({names[0]})"
