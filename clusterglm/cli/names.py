"""Names typed at a prompt: each finds the one column that differs from it only in letter case."""

from collections.abc import Collection

from clusterglm.formula.expressions.namespace import listed
from clusterglm.formula.lexer import Token, quote, tokenize, unquote


def matching(name: str, columns: Collection[str]) -> str:
    """The column meant. If there is none, or more than one, the name is left for others to refuse.

    Examples
    --------
    >>> matching("AGE", ["age", "sex"]), matching("AGE", ["age", "Age"])
    ('age', 'AGE')
    """
    if name in columns:
        return name
    alike = [column for column in columns if column.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else name


def matching_formula(formula: str, columns: Collection[str]) -> str:
    """The formula with its columns spelled as the file spells them.

    Examples
    --------
    >>> matching_formula("Y ~ log(AGE) + C(g, Sum) + Q('Net Pay')", ["y", "age", "sum", "net pay"])
    "y ~ log(age) + C(g, Sum) + Q('net pay')"
    """
    edge = Token("sign", "", 0)
    tokens = [edge, edge, *tokenize(formula), edge]
    for position in reversed(range(2, len(tokens) - 1)):
        function, before, token, after = tokens[position - 2 : position + 2]
        in_q = token.kind == "text" and (function.text, before.text) == ("Q", "(")
        if in_q or _could_be_column(before, token, after):
            typed = token.text[1:-1] if in_q else unquote(token.text)
            if (column := matching(typed, columns)) != typed:
                written = repr(column) if in_q else quote(column)
                formula = formula[: token.start] + written + formula[token.end :]
    return formula


def _could_be_column(before: Token, token: Token, after: Token) -> bool:
    """Not a function, a keyword or its value, a truth value, or a coding such as Sum."""
    is_coding = before.text == "," and isinstance(listed(token.text), type)
    return (
        token.kind == "name"
        and after.text not in ("(", "=")
        and before.text != "="
        and token.text not in ("TRUE", "FALSE", "True", "False", "and", "or", "not", "in")
        and not is_coding
    )
