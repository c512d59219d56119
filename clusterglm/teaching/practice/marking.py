"""Reading what a student wrote, and judging it: right, right but rough, a known slip, or wrong."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from clusterglm.report.numbers import number
from clusterglm.teaching.lines import Lines

# Working to three or four digits at each step moves a result by less than this share of it.
TOLERANCE = 0.005
FOLLOWING_ON = 0.5  # of a part's marks, for the right method on the student's own wrong figures
INSTRUCTION = "Give numbers to at least three significant digits. Logarithms are natural."

_LONGEST = 200  # characters in an answer
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,3})?"
_SYNONYMS = {"y": "yes", "true": "yes", "n": "no", "false": "no", "numeric": "number"}
_FILLERS = {"and", "a", "as", "the", "cluster", "clusters", "row", "rows"}

Answer = float | str


class Verdict(NamedTuple):
    score: float
    comment: str


@dataclass(frozen=True)
class Quotient:
    """For `QuestionPart.follows`: one answer over `divisor` and any other, to a `power`."""

    divisor: float
    power: float = 1

    def __call__(self, top: float, bottom: float = 1) -> float:
        return (top / self.divisor / bottom) ** self.power


@dataclass(frozen=True)
class QuestionPart:
    """One lettered task, with one answer: a number, a word, or labels as in "A, C".

    `slips` are wrong answers under what they show. `follows` is a function and the letters of its
    arguments, by which this answer comes from earlier ones.
    """

    task: str
    answer: Answer
    marks: int
    working: Lines
    slips: Mapping[str, Answer] = field(default_factory=dict)
    follows: tuple[Callable[..., float], str] | None = None

    @property
    def written(self) -> str:
        if isinstance(self.answer, str):
            return self.answer
        return number(self.answer).replace("inf", "infinity").replace("-i", "minus i")

    def judge(self, given: Any, others: Mapping[str, Any]) -> Verdict:
        """`others` are the student's answers to all the parts, by letter."""
        if is_blank(given):
            return Verdict(0, "No answer.")
        if _matches(given, self.answer):
            return Verdict(self.marks, "Correct.")
        if self._follows_from(given, others):
            return Verdict(self.marks * FOLLOWING_ON, "The method is right, from an earlier error.")
        return Verdict(0, f"{self._diagnosis(given)} The answer is {self.written}.")

    def _follows_from(self, given: Any, others: Mapping[str, Any]) -> bool:
        if self.follows is None:
            return False
        function, letters = self.follows
        figures = np.array([read_number(others.get(letter)) for letter in letters])
        with np.errstate(all="ignore"):
            own = float(function(*figures))
        return math.isfinite(own) and not _is_near(own, float(self.answer)) and _matches(given, own)

    def _diagnosis(self, given: Any) -> str:
        for comment, slip in self.slips.items():
            if _matches(given, slip):
                return comment
        if isinstance(self.answer, str):
            return "Incorrect."
        if math.isnan(x := read_number(given)):
            return "This cannot be read as one number."
        if _matches(-x, self.answer):
            return "The sign is wrong."
        if 0 < self.answer < 1 and _matches(x / 100, self.answer):
            return "A percentage needs its % sign."
        if math.isfinite(self.answer) and any(x == round(self.answer, d) != 0 for d in range(4)):
            return "This is rounded too far."
        return "Incorrect."


def is_blank(given: Any) -> bool:
    if isinstance(given, str):
        return not given.strip()
    return bool(pd.api.types.is_scalar(given) and pd.isna(given))


def read_number(given: Any) -> float:
    """From 0.75, "0,75", "3/4", "75%" or "−∞"; NaN for anything else."""
    text = str(given)[:_LONGEST].strip().lower().lstrip("=≈ ").replace("−", "-").replace(",", ".")
    text = re.sub(r"^minus\s*|^-\s+", "-", re.sub("∞|infinit[ye]", "inf", text))
    if re.fullmatch(rf"{_NUMBER}|[-+]?inf", text):
        return float(text)
    if found := re.fullmatch(rf"({_NUMBER})\s*%", text):
        return float(found[1]) / 100
    found = re.fullmatch(rf"({_NUMBER})\s*/\s*({_NUMBER})", text)
    return float(found[1]) / float(found[2]) if found and float(found[2]) else math.nan


def _matches(given: Any, answer: Answer) -> bool:
    if isinstance(answer, str):
        return _words(given, answer) == _words(answer, answer)
    x = read_number(given)
    if not (math.isfinite(x) and math.isfinite(answer)):
        return x == answer
    if x.is_integer() and math.isclose(answer, round(answer), abs_tol=1e-9):
        return x == round(answer)  # 401 is no rounding of 400
    return _is_near(x, answer) or any(_is_rounding(x, answer, d) for d in range(1, 6))


def _is_near(x: float, answer: float) -> bool:
    return abs(x - answer) <= TOLERANCE * abs(answer) + 1e-9


def _is_rounding(x: float, answer: float, decimals: int) -> bool:
    """To these decimals, with two significant digits left. A half may go either way."""
    unit = 10.0**-decimals
    return x == round(x, decimals) and abs(x) > 9.5 * unit and abs(x - answer) <= unit * 0.500001


def _words(given: Any, answer: str) -> set[str]:
    """In any order and case. Labels are single capitals, which may be run together."""
    words = set(re.findall(r"[^\W_]+", str(given)[:_LONGEST].lower()))
    if answer.isupper():
        return set("".join(words - (_FILLERS - {"a"})))
    return {_SYNONYMS.get(word, word) for word in words - _FILLERS}
