"""What one cell of a text file or a sheet can say: a label, a code, or that it has no value."""

import re
import unicodedata

# A noncharacter that prefixes a quoted "NA", since pandas does not report which cells were quoted.
QUOTED = "\ufdd0"
# What a spreadsheet shows where a formula failed; in English, then German, French and Spanish.
ERROR_CODES = (
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"),
    *("#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOM?", "#NOMBRE!"),
    *("#N/D", "#¡DIV/0!", "#¡VALOR!", "#¡REF!", "#¡NUM!"),
)
# 'None' and '-' are not among these, since they can mean zero.
_MISSING_NUMBERS = {"", "N/A", "NA", "N.A.", "NAN", "NULL", ".", f"{QUOTED}NA", *ERROR_CODES}
# A code such as 007 or 038.9. Two digits, as in a month or an hour, are a number.
ZERO_PADDED = re.compile(r"0[0-9]{2,}(\.[0-9]+)?")


def format_cell(cell: object) -> str:
    """Return `cell` as a label: trimmed, in Unicode's form NFC, and 12 rather than 12.0."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return unicodedata.normalize("NFC", str(cell).strip().replace(QUOTED, ""))


def is_missing_number(cell: object) -> bool:
    """Return whether `cell` is missing when the rest of its column is numeric."""
    return isinstance(cell, str) and cell.upper() in _MISSING_NUMBERS
