"""Which decimal mark a column has, given the evidence of the other columns."""

import math
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

from clusterglm.data.numerals import DECIMAL_MARKS, parse_number
from clusterglm.io.cells import is_missing_number

_CHOICES = re.compile(r"(1?[1-9]|[12]0)(,(1?[1-9]|[12]0))*")
_SHORT_LIST = re.compile(r"0(,[1-9])*|[1-9]\d?(,[1-9]\d?)*")
# Between commas, and in a sheet's text cells, a comma is more often a list's than a number's.
_LIST_SEPARATORS = (",", None)


@dataclass(frozen=True)
class DecimalMarks:
    proven: str  # the marks without which some column's top rows are not numbers
    is_given: bool = False
    sep: str | None = None

    @classmethod
    def from_columns(
        cls, columns: Iterable[Iterable[str]], given: str | None, sep: str | None = None
    ) -> Self:
        if given:
            return cls(given, is_given=True)
        proven, has_points, has_lists = set(), False, False
        for column in columns:
            cells = {cell for cell in column if not is_missing_number(cell)}
            marks = [mark for mark in DECIMAL_MARKS if all(parse_number(x, mark) for x in cells)]
            has_points |= "." in marks and any("." in cell for cell in cells)
            may_be_lists = sep in _LIST_SEPARATORS and all(map(_is_ascending_list, cells))
            if marks == [","] and (may_be_lists or _are_choices(cells)):
                has_lists = True
            elif len(marks) == 1:
                proven.add(marks[0])
        if has_points and not proven and (sep == "," or (sep == "\t" and has_lists)):
            proven.add(".")
        return cls("".join(sorted(proven)), sep=sep)

    def get_candidates(self, cells: Collection[str]) -> str:
        """Return the marks that a column of `cells` may have."""
        if self.is_given or self.proven == ".":
            return self.proven
        if _are_choices(cells):
            would_merge = any(f"{cell}0" in cells for cell in cells if "," in cell)  # 1,1 and 1,10
            if would_merge or (self.sep in _LIST_SEPARATORS and not self.proven):
                return "."
        if self.proven:  # between commas, decimal commas are too unusual to settle "45,000"
            return DECIMAL_MARKS if self.sep == "," else self.proven
        usual, other = (",", ".") if self.sep == ";" else (".", ",")
        return usual if self.sep and not any(other in cell for cell in cells) else DECIMAL_MARKS

    def parse_cell(self, cell: object) -> float:
        """Return the finite value of `cell` under the first mark that gives it one, or NaN."""
        if isinstance(cell, str):
            numbers = (parse_number(cell.strip(), mark) for mark in self.proven or DECIMAL_MARKS)
            cell = next((number.value for number in numbers if number), None)
        return cell if isinstance(cell, int | float) and math.isfinite(cell) else math.nan


def _is_ascending_list(cell: str) -> bool:
    if not _SHORT_LIST.fullmatch(cell):
        return False
    return all(int(x) < int(y) for x, y in pairwise(cell.split(",")))


def _are_choices(cells: Collection[str]) -> bool:
    """Return whether `cells` can be multiple-choice answers from 1 to 20, and not just halves."""
    has_list = any("," in cell and not cell.endswith(",5") for cell in cells)
    return has_list and all(map(_CHOICES.fullmatch, cells))
