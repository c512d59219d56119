"""A problem: a story, its data, and lettered parts that each carry marks and a solution."""

import string
from collections.abc import Mapping
from typing import Any

import pandas as pd

from clusterglm.errors import ClusterGLMError, listing
from clusterglm.report import Report, Table
from clusterglm.teaching.practice.marking import Answer, QuestionPart
from clusterglm.teaching.worked import Step, Worked


class Marked(Table):
    """A `Table` of `part, score, marks, comment`, with their total `score` out of `marks`.

    Examples
    --------
    >>> cg.practice("odds", seed=7).mark({"a": "90%"}).score
    1
    """

    def __init__(self, frame: pd.DataFrame) -> None:
        total = float(frame["score"].sum())
        self.score = int(total) if total.is_integer() else total
        self.marks = int(frame["marks"].sum())
        self.comments = dict(zip(frame["part"], frame["comment"], strict=True))
        super().__init__(f"{self.score} out of {self.marks}", frame)


class Problem(Report):
    """A question and its data. It prints and exports without its solution.

    Attributes
    ----------
    data : DataFrame
        Ready for `lm`, `glm` or the method that the problem is about.

    Examples
    --------
    >>> cg.practice("odds").data.columns.tolist()
    ['cluster', 'events', 'others']
    """

    def __init__(self, story: str, data: pd.DataFrame, *parts: QuestionPart) -> None:
        self.data, self._parts = data, dict(zip(string.ascii_lowercase, parts, strict=False))
        super().__init__(story, Table("", data.copy()), "\n".join(map(self._asked, self._parts)))

    def _asked(self, letter: str) -> str:
        part = self._parts[letter]
        return f"({letter}) {part.task} [{part.marks}]"

    @property
    def answers(self) -> dict[str, Answer]:
        """Each part's answer, unrounded, by its letter."""
        return {letter: part.answer for letter, part in self._parts.items()}

    @property
    def marks(self) -> int:
        """The marks of all the parts together."""
        return sum(part.marks for part in self._parts.values())

    def solution(self) -> Worked:
        """The worked answer, with a step for each part.

        Examples
        --------
        >>> cg.practice("odds").solution().steps[1].title
        '(b) Find the odds in cluster A. [1]'
        """
        steps = (
            Step(self._asked(letter), *part.working, f"Answer: {part.written}")
            for letter, part in self._parts.items()
        )
        return Worked("Solution", *steps, numbered=False)

    def mark(self, answers: Mapping[str, Any]) -> Marked:
        """Mark a student's answers, allowing for rounding and naming the usual slips.

        Parameters
        ----------
        answers : dict
            By letter. A number may be text, such as "3/4" or "75%". A part left out scores 0.

        Returns
        -------
        Table
            With `.score`, `.marks`, and `.comments` by letter.

        Examples
        --------
        >>> cg.practice("odds", seed=7).mark({"d": 1.8}).comments["d"]
        'That is the ratio of the probabilities, not of the odds. The answer is 9.'
        """
        if not isinstance(answers, Mapping | pd.Series):
            raise ClusterGLMError('Give the answers by letter, as in {"a": 0.6, "b": "3/2"}.')
        given = {str(key).strip("(). ").lower(): x for key, x in answers.items()}
        if len(given) < len(answers) or not given.keys() <= self._parts.keys():
            raise ClusterGLMError(
                f"The answers are for {listing(answers.keys())}, but the parts are "
                f"{listing(self._parts)}. Give each part at most once, by its letter."
            )
        rows = []
        for letter, part in self._parts.items():
            score, comment = part.judge(given.get(letter), given)
            rows.append({"part": letter, "score": score, "marks": part.marks, "comment": comment})
        return Marked(pd.DataFrame(rows))
