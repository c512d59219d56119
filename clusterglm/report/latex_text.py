"""Users' text as LaTeX source that pdfLaTeX compiles with its default fonts."""

import re
import unicodedata

_GREEK = {
    unicodedata.lookup(f"GREEK {case} LETTER {name.replace('ambda', 'amda').upper()}"): "\\" + name
    for case, names in [
        ("SMALL", "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi"),
        ("SMALL", "rho sigma tau upsilon phi chi psi omega"),
        ("CAPITAL", "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"),
    ]
    for name in names.split()
}
# TeX has no command for a Greek letter that looks like a Latin one.
_GREEK |= {
    greek: rf"\mathrm{{{latin}}}"
    for greek, latin in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True)
}
_GREEK |= {
    "ο": "o", "ς": r"\varsigma", "ϑ": r"\vartheta", "ϕ": r"\phi", "ϵ": r"\epsilon",
    "ϖ": r"\varpi", "ϱ": r"\varrho", "ϰ": r"\kappa", "ϐ": r"\beta",
}  # fmt: skip
# Signs that LaTeX's default text font lacks, or prints as something else.
_MATHS = _GREEK | {
    "<": "<", ">": ">", "|": "|", "−": "-", "≤": r"\le", "≥": r"\ge", "≠": r"\ne",
    "≈": r"\approx", "∞": r"\infty", "√": r"\surd", "∈": r"\in", "~": r"\sim", "∑": r"\sum",
    "\\": r"\backslash", "′": "'", "∆": r"\Delta", "ʹ": "'", "΄": "'", "≡": r"\equiv",
}  # fmt: skip
_TRANSLATION = str.maketrans(
    {sign: f"${command}$" for sign, command in _MATHS.items()}
    | {sign: "\\" + sign for sign in "&%$#_{}"}
    # After the \\ that ends a row, a bare [ or * would be read as its argument.
    | {sign: "{" + sign + "}" for sign in "[]*"}
    | {"^": r"\textasciicircum{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}"}
    | {sign: f"$_{digit}$" for digit, sign in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | {sign: f"$^{digit}$" for digit, sign in zip("0456789", "⁰⁴⁵⁶⁷⁸⁹", strict=True)}
    | {"⁻": "$^-$", "⁺": "$^+$", "\u2009": r"\,", "\u202f": r"\,"}
)

# Each combining mark's template in maths (for a Greek letter) and in text (for a Latin one).
_ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": (r"\grave{%s}", r"\`{%s}"),
    "\N{COMBINING ACUTE ACCENT}": (r"\acute{%s}", r"\'{%s}"),
    "\N{COMBINING CIRCUMFLEX ACCENT}": (r"\hat{%s}", r"\^{%s}"),
    "\N{COMBINING TILDE}": (r"\tilde{%s}", r"\~{%s}"),
    "\N{COMBINING MACRON}": (r"\bar{%s}", r"\={%s}"),
    "\N{COMBINING OVERLINE}": (r"\bar{%s}", r"\={%s}"),
    "\N{COMBINING BREVE}": (r"\breve{%s}", r"\u{%s}"),
    "\N{COMBINING DOT ABOVE}": (r"\dot{%s}", r"\.{%s}"),
    "\N{COMBINING DIAERESIS}": (r"\ddot{%s}", r"\"{%s}"),
    "\N{COMBINING CARON}": (r"\check{%s}", r"\v{%s}"),
    "\N{COMBINING DOT BELOW}": (None, r"\d{%s}"),
    "\N{COMBINING MACRON BELOW}": (None, r"\b{%s}"),
    "\N{COMBINING GREEK PERISPOMENI}": (r"\tilde{%s}", None),
    "\N{COMBINING GREEK YPOGEGRAMMENI}": (r"{%s}_\iota", None),
    "\N{COMBINING COMMA ABOVE}": (r"\mbox{'}{%s}", None),  # smooth breathing
    "\N{COMBINING REVERSED COMMA ABOVE}": (r"\mbox{`}{%s}", None),  # rough breathing
}
_CHARACTER_WITH_MARKS = re.compile(".[\u0300-\u036f]*", re.DOTALL)
_BELOW = 220  # Unicode's combining class of the marks under a letter
_LAST_NATIVE_LATIN = "\u017f"  # LaTeX's UTF-8 input defines the accented letters up to here


def translate_text(text: str) -> str:
    """Return `text`, which has no control characters, as LaTeX for use outside maths."""
    if text.isascii():
        source = text.translate(_TRANSLATION)
    else:
        composed = unicodedata.normalize("NFC", text)
        source = _CHARACTER_WITH_MARKS.sub(lambda match: _translate_character(match[0]), composed)
    return re.sub("-(?=-)", "-{}", source)


def _translate_character(character: str) -> str:
    """Translate one character with its combining marks. An unknown one is left for XeLaTeX."""
    base, *marks = list(unicodedata.normalize("NFD", character))
    is_greek = base in _GREEK
    is_native = len(character) == 1 and character <= _LAST_NATIVE_LATIN
    needs_accent_commands = is_greek or (base.isascii() and base.isalpha() and not is_native)
    source = _GREEK.get(base, base)
    # TeX cannot place an accent above a letter that already has one below.
    for mark in sorted(marks, key=lambda mark: unicodedata.combining(mark) == _BELOW):
        in_maths, in_text = _ACCENTS.get(mark, (None, None))
        template = in_maths if is_greek else in_text
        if template is None:
            return character.translate(_TRANSLATION)
        source = template % source
    if not needs_accent_commands:
        return character.translate(_TRANSLATION)
    return f"${source}$" if is_greek else source
