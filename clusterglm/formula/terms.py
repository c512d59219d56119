"""From a formula's text to its terms. patsy does the algebra, on placeholders for the variables."""

import contextlib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import patsy

from clusterglm.design.columns import Term
from clusterglm.errors import ClusterGLMError
from clusterglm.formula import lexer
from clusterglm.formula.lexer import Token
from clusterglm.formula.random_terms import RandomTerm, random_terms, split_off

MAX_TERMS = 100_000
MAX_INTERACTION_TERMS = 20_000
MAX_OPERATORS = 400


@dataclass(frozen=True)
class Formula:
    """A model's terms. Each is a tuple of variables, and each variable is its text."""

    text: str
    response: str | None
    intercept: bool
    terms: tuple[Term, ...]  # in R's order: by degree, then as written
    written: tuple[Term, ...]  # the same terms as written, which decides patsy's column order
    offsets: tuple[str, ...] = ()
    powered: tuple[str, ...] = ()  # variables written x^2, which a formula reads as plain x
    removed: tuple[str, ...] = ()  # variables that are mentioned only to be taken out
    calls: tuple[tuple[str, str], ...] = ()  # the name and the text of each term that learns groups
    random: tuple[RandomTerm, ...] = ()
    random_texts: tuple[str, ...] = ()  # as they were written

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for term in self.written for name in term))

    @property
    def every_variable(self) -> tuple[str, ...]:
        """Those of the random terms too."""
        others = (x for each in self.random for term in (*each.terms, [each.group]) for x in term)
        return tuple(dict.fromkeys([*self.variables, *others]))

    def refuse_random(self, purpose: str) -> None:
        if self.random:
            raise ClusterGLMError(
                f"{purpose} takes no random term such as {self.random_texts[0]}. Leave it out."
            )

    def with_terms(self, terms: Sequence[Term], intercept: bool) -> Formula:
        spelled = dict(self.calls)
        right = [":".join(spelled.get(name, name) for name in term) for term in terms]
        right += [*self.offsets, *self.random_texts]
        right = (right or ["1"]) if intercept else ["0", *right]
        text = f"{self.response or ''} ~ {' + '.join(right)}".strip()
        ordered = tuple(sorted(terms, key=len))
        return replace(self, text=text, intercept=intercept, terms=ordered, written=tuple(terms))

    @contextlib.contextmanager
    def pointing_at(self, variable: str) -> Iterator[None]:
        """Give an error that is raised within the place of this variable."""
        try:
            yield
        except ClusterGLMError as error:
            tokens = [token.text for token in lexer.tokenize(variable)]
            written = lexer.tokenize(self.text)
            for i, first in enumerate(written):
                span = written[i : i + len(tokens)]
                if [token.text for token in span] == tokens:
                    error.formula, error.start, error.end = self.text, first.start, span[-1].end
                    break
            raise

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_dict(cls, content: dict[str, Any]) -> Formula:
        terms: dict[str, Any] = {
            key: tuple(map(tuple, content[key])) for key in ("terms", "written", "calls")
        }
        names: dict[str, Any] = {
            key: tuple(content[key]) for key in ("offsets", "powered", "removed")
        }
        names["random_texts"] = tuple(content.get("random_texts", ()))
        names["random"] = tuple(
            RandomTerm(group, title, intercept, tuple(map(tuple, effects)))
            for group, title, intercept, effects in content.get("random", ())
        )
        return cls(**(content | terms | names))


def parse(text: str, data: Any) -> Formula:
    """Expand a formula. `data` is asked only for its `names`, and only by a dot."""
    if not isinstance(text, str):
        raise ClusterGLMError(
            f'The formula must be text, such as "y ~ 0 + C(cluster)", not a {type(text).__name__}. '
            "It comes first, then the data."
        )
    return _parse(text, tuple(data.names) if "." in text else ())


@functools.lru_cache(maxsize=256)
def _parse(text: str, columns: tuple[str, ...]) -> Formula:
    sides = lexer.split(lexer.tokenize(text), "~")
    if len(sides) != 2 or not sides[1]:
        raise ClusterGLMError(
            f'The formula {text[:200]!r} needs one ~ with terms after it, as in "y ~ 0 + '
            'C(cluster)".'
        )
    left, right = sides
    response = lexer.spell(left) if left else None
    # The dot leaves out every column on the left. It spells a column as Q() does, if Q() names it.
    right, barred = split_off(right)
    on_left = _columns_in(left)
    for inside in barred:  # nor is a grouping factor any part of it
        on_left |= _columns_in(lexer.split(lexer.split(inside, "||")[-1], "|")[-1])
    as_written = {column: text for column, text in _columns_in(right).items() if text[:2] == "Q("}
    others = [as_written.get(c, lexer.quote(c)) for c in dict.fromkeys(columns) if c not in on_left]
    tokens = list(_without_dots(lexer.operands(right, text), others, text))
    powered = [a.text for a, b in itertools.pairwise(tokens) if b.text in ("^", "**")]
    intercept, terms = _expand(tokens, text)
    kept = {name for term in terms for name in term}
    removed = dict.fromkeys(t.text for t in tokens if t.kind == "variable" and t.text not in kept)

    offsets = [term for term in terms if any(name.startswith("offset(") for name in term)]
    if any(len(term) > 1 for term in offsets):
        problem = "An offset cannot be part of an interaction. Add it on its own: + offset(...)."
        raise ClusterGLMError(problem, text, text.find("offset"))
    if any(name.startswith("offset(") for name in removed):
        problem = "An offset cannot be subtracted. Write + offset(-x), or leave it out."
        raise ClusterGLMError(problem, text, text.rfind("offset"))
    terms = [term for term in terms if term not in offsets]
    if any(response in term for term in terms):
        problem = f"{response} is on both sides of the formula. Remove it from the right."
        raise ClusterGLMError(problem, text, text.rfind(response or "~"))
    expand = functools.partial(_expand_part, text)
    random = [term for inside in barred for term in random_terms(inside, text, expand)]
    return Formula(
        text.strip(),
        response,
        intercept,
        terms=tuple(sorted(terms, key=len)),
        written=tuple(terms),
        offsets=tuple(term[0] for term in offsets),
        powered=tuple(name for name in powered if name != ")"),
        removed=tuple(removed),
        random=tuple(dict.fromkeys(random)),
        random_texts=tuple(f"({text[x[0].start : x[-1].end]})" for x in barred),
    )


def _expand_part(text: str, tokens: list[Token]) -> tuple[bool, list[Term]]:
    return _expand(list(_without_dots(lexer.operands(tokens, text), [], text)), text)


def _columns_in(tokens: list[Token]) -> dict[str, str]:
    """The names that may be columns, and how each is spelled."""
    found = {}
    for i, token in enumerate(tokens):
        after = tokens[i + 1 : i + 4]
        if token.text == "Q" and [t.kind for t in after] == ["sign", "text", "sign"]:
            found[after[1].text[1:-1]] = lexer.spell([token, *after])
        elif token.kind == "name" and not (after and after[0].text in ("(", "=")):
            found.setdefault(lexer.unquote(token.text), token.text)
    return found


def _without_dots(tokens: list[Token], others: list[str], text: str) -> Iterator[Token]:
    for position, token in enumerate(tokens):
        if token.text != ".":
            yield token
            continue
        if not others:
            problem = "The dot stands for the other columns, but the data has none."
            raise ClusterGLMError(problem, text, token.start)
        bracketed = not _is_summand(tokens, position)
        yield from [Token("sign", "(", token.start)] * bracketed
        for number, name in enumerate(others):
            yield from [Token("sign", "+", token.start)] * (number > 0)
            yield Token("variable", name, token.start)
        yield from [Token("sign", ")", token.start)] * bracketed


def _is_summand(tokens: list[Token], position: int) -> bool:
    before = tokens[position - 1].text if position else "+"
    after = tokens[position + 1].text if position + 1 < len(tokens) else "+"
    return before == "+" and after in ("+", "-")


def _expand(tokens: list[Token], text: str) -> tuple[bool, list[Term]]:
    """Hand the operators to patsy. A long plain sum travels as one placeholder: patsy recurses."""
    uses = Counter(token.text for token in tokens)
    stands_for: dict[str, list[str]] = {}
    placeholders: dict[str, str] = {}
    code: list[Token] = []
    depth, in_sum = 0, False
    for position, token in enumerate(tokens):
        depth += (token.text == "(") - (token.text == ")")
        if token.kind != "variable":
            in_sum &= token.text == "+"
            code.append(token._replace(text={"^": "**", "%in%": ":"}.get(token.text, token.text)))
            continue
        alone = depth == 0 and uses[token.text] == 1 and _is_summand(tokens, position)
        if alone and in_sum and code[-2].kind == "variable":
            code.pop()
            stands_for[code[-1].text].append(token.text)
        else:
            placeholder = placeholders.setdefault(token.text, f"v{len(placeholders)}")
            stands_for[placeholder] = [token.text]
            code.append(token._replace(text=placeholder))
        in_sum = alone
    _check_shape(code, text)
    if len(code) > 2 * MAX_OPERATORS or _most_terms(iter(code)) > MAX_INTERACTION_TERMS:
        raise ClusterGLMError(
            f"The formula is too intricate: the limits are {MAX_OPERATORS} operators outside a "
            f"plain sum and {MAX_INTERACTION_TERMS:,} interactions. Use fewer interactions."
        )
    try:
        expanded = _expanded_by_patsy(" ".join(token.text for token in code))
    except patsy.PatsyError as error:
        offset = error.origin.start if error.origin else 0
        place = code[min(error.origin.code[:offset].count(" "), len(code) - 1)]
        problem = f"The formula cannot be read here: {error.message}. Put arithmetic in I(...)."
        raise ClusterGLMError(problem, text, place.start) from None
    terms: list[Term] = []
    for term in expanded:
        names = [stands_for[placeholder] for placeholder in term]
        terms += [(name,) for name in names[0]] if len(names) == 1 else [sum(map(tuple, names), ())]
    if len(terms) > MAX_TERMS:
        raise ClusterGLMError(f"The formula has more than {MAX_TERMS:,} terms. Use fewer.")
    return () in terms, [term for term in terms if term]


@functools.lru_cache(maxsize=256)
def _expanded_by_patsy(code: str) -> list[Term]:
    """Formulas that differ only in their names have the same placeholders, and share this."""
    terms = patsy.ModelDesc.from_formula(code).rhs_termlist
    return [tuple(factor.name() for factor in term.factors) for term in terms]


def _check_shape(code: list[Token], text: str) -> None:
    """Operands and operators must alternate, or patsy would read `a b` as Python."""
    wants_operand = True
    for token in code:
        is_operand = token.kind != "sign" or token.text == "("
        if is_operand and not wants_operand:
            problem = (
                "An operator such as + is missing here. Put a name with spaces in `backticks`."
            )
            raise ClusterGLMError(problem, text, token.start)
        if wants_operand and not is_operand and token.text not in ("+", "-"):
            raise ClusterGLMError("A term is missing before this.", text, token.start)
        wants_operand = token.kind == "sign" and token.text != ")"
    if wants_operand:
        raise ClusterGLMError("A term is missing after this.", text, code[-1].start)


def _most_terms(code: Iterator[Token]) -> float:
    """An upper bound on the number of terms, found without expanding them."""
    total, product, last, operator = 0.0, 0.0, 0.0, "+"
    for token in code:
        if token.text == ")":
            break
        if token.kind == "sign" and token.text != "(":
            operator = token.text
            continue
        if operator == "**":
            degree = int(token.text) if token.text.isdigit() else 1
            count = int(min(last, MAX_TERMS))
            size = sum(math.comb(count, k) for k in range(1, min(degree, count, 20) + 1))
            product, last = product * size / max(last, 1), size
            continue
        last = _most_terms(code) if token.text == "(" else 1
        if operator in ("+", "-"):
            total, product = total + product, last
        else:
            product = product * last if operator == ":" else (product + 1) * (last + 1) - 1
        product = min(product, 1e12)
    return total + product
