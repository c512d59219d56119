"""An exam is its topics and a seed, from which every version is drawn again whenever needed."""

import os
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import pandas as pd

from clusterglm import storage
from clusterglm.arguments import whole
from clusterglm.errors import ClusterGLMError, listing, one_of
from clusterglm.report import Table
from clusterglm.report.saving import FORMATS
from clusterglm.teaching.exams import papers, scripts
from clusterglm.teaching.practice import TOPICS, check_seed, topic_called
from clusterglm.teaching.practice.problem import Problem
from clusterglm.writing import as_path, write_whole

MOST_VERSIONS = 1_000
MOST_QUESTIONS = 20
RECORD, ANSWERS, SHEET = "exam.json", "answers.csv", "answer-sheet.csv"

_FILE_EXTENSIONS = {*FORMATS, ".txt", ".pdf", ".json", ".xml", ".zip"}
_TRIES = 20  # for a question whose answers no earlier paper has


class Exam:
    """Versions of one paper, which ask the same things of different numbers.

    Attributes
    ----------
    papers : dict
        Each version's problems, by its number from 1.
    marks : int
        Of a whole paper; the same for every version.

    Examples
    --------
    >>> cg.exam(["means", "odds"], versions=3)
    Exam: 3 versions of 2 questions (means, odds), 18 marks
    """

    def __init__(self, topics: Sequence[str], versions: int, seed: int, title: str) -> None:
        self.topics, self.seed, self.title = list(topics), seed, title
        seen: set[str] = set()
        self.papers = {
            version: [
                _fresh(topic, f"{seed} {version} {i}", seen) for i, topic in enumerate(topics)
            ]
            for version in range(1, versions + 1)
        }
        self.marks = sum(problem.marks for problem in self.papers[1])

    def __repr__(self) -> str:
        versions, questions = len(self.papers), len(self.topics)
        return (
            f"{self.title}: {versions:,} version{'s' * (versions > 1)} of {questions} "
            f"question{'s' * (questions > 1)} ({', '.join(self.topics)}), {self.marks} marks"
        )

    def answers(self) -> Table:
        """A row for each `version`, and a column for each part: `1a`, `1b` and so on.

        Examples
        --------
        >>> list(cg.exam("ids", versions=2).answers().to_frame())
        ['version', '1a', '1b', '1c', '1d', '1e']
        """
        rows = [
            {"version": version}
            | {
                f"{i}{letter}": x
                for i, each in enumerate(problems, 1)
                for letter, x in each.answers.items()
            }
            for version, problems in self.papers.items()
        ]
        return Table(f"{self.title}: answers", pd.DataFrame(rows))

    def mark(self, answers: Any) -> Table:
        """Mark a table of students' answers.

        Parameters
        ----------
        answers : DataFrame or dict
            A row for each student, laid out as `answers()` is. Other columns, such as a name, are
            kept.

        Returns
        -------
        Table
            Those columns, `version`, each part's score, `score`, `out_of` and `comments`.

        Examples
        --------
        >>> exam = cg.exam("ids", versions=2)
        >>> exam.mark(exam.answers().to_frame()).to_frame()["score"].tolist()
        [6.0, 6.0]
        """
        return Table(f"{self.title}: marks", scripts.marked(self.papers, answers))

    def save(self, folder: str | os.PathLike[str], format: str = "html") -> None:
        """Write each paper, the key, the answers, and a sheet for the students' answers.

        The folder is made if need be. One that holds another exam is refused, and a sheet that is
        already there is left alone.

        Parameters
        ----------
        folder : path
        format : {"html", "latex", "docx", "markdown", "text"}

        Examples
        --------
        >>> folder = getfixture("tmp_path")
        >>> cg.exam("odds", versions=2).save(folder, format="latex")
        >>> sorted(path.name for path in folder.glob("*.tex"))
        ['key.tex', 'paper-1.tex', 'paper-2.tex']
        """
        ending, place = papers.ENDINGS[one_of("format", format, papers.ENDINGS)], as_path(folder)
        if place.suffix.lower() in _FILE_EXTENSIONS and not place.is_dir():
            raise ClusterGLMError(
                f"An exam is saved as a folder of files, and '{folder}' names a {place.suffix} "
                "file. Leave the extension out, and choose the papers' type with format=."
            )
        width, answers = len(str(len(self.papers))), self.answers()
        files = {
            f"paper-{version:0{width}}{ending}": papers.paper(self.title, version, problems, format)
            for version, problems in self.papers.items()
        }
        files[f"key{ending}"] = papers.key(self.title, self.papers, format)
        files[ANSWERS] = answers.to_csv().encode()
        self._claim(place, [*files, SHEET])
        if not (place / SHEET).exists():
            blank = answers.to_frame()[["version"]].reindex(
                columns=["student", *answers.to_frame()]
            )
            files[SHEET] = Table("", blank).to_csv().encode()
        for name, content in files.items():
            write_whole(place / name, content)

    def _claim(self, folder: Path, names: list[str]) -> None:
        """Record this exam in the folder, unless that would put other files at risk."""
        if (folder / RECORD).exists():
            if _read(folder) | {"title": self.title} != self._record():
                raise ClusterGLMError(
                    f"'{folder}' holds another exam, whose key would be lost. Name a new folder."
                )
        elif taken := [name for name in names if (folder / name).exists()]:
            raise ClusterGLMError(f"'{folder}' already holds {listing(taken)}. Name a new folder.")
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ClusterGLMError(
                f"Cannot make the folder '{folder}': {error.strerror}. Name another."
            ) from error
        storage.write_model(folder / RECORD, "exam", self._record())

    def _record(self) -> dict[str, Any]:
        key = [
            [part.written for each in problems for part in each._parts.values()]
            for problems in self.papers.values()
        ]
        return {"topics": self.topics, "seed": self.seed, "title": self.title, "key": key}

    @classmethod
    def from_folder(cls, folder: str | os.PathLike[str]) -> Self:
        """The exam that `save` wrote there. It is refused unless its answers come out the same."""
        record = _read(as_path(folder))
        found = cls(record["topics"], len(record["key"]), record["seed"], record["title"])
        if found._record() != record:
            raise ClusterGLMError(
                f"This release of clusterglm sets other problems than those in '{folder}'. Mark "
                "them with the release that wrote them."
            )
        return found


def list_exam_files(directory: str | os.PathLike[str]) -> list[Path]:
    """Return the paths of the files that `Exam.save` has written in `directory`, in any format."""
    patterns = [RECORD, ANSWERS, SHEET]
    for extension in papers.ENDINGS.values():
        patterns += [f"key{extension}", f"paper-[0-9]*{extension}"]
    return [path for pattern in patterns for path in as_path(directory).glob(pattern)]


def _read(folder: Path) -> dict[str, Any]:
    kind, record = storage.read_model(folder / RECORD)
    if kind != "exam":
        raise ClusterGLMError(f"'{folder / RECORD}' is not an exam. Name the folder of its papers.")
    return record


def _fresh(topic: str, seed: str, seen: set[str]) -> Problem:
    draw = random.Random(seed)
    for _ in range(_TRIES):
        problem = TOPICS[topic].write(draw)
        if (answers := repr(problem.answers)) not in seen:
            break
    seen.add(answers)
    return problem


def exam(
    topics: str | Sequence[str], versions: int = 1, *, seed: int = 0, title: str = "Exam"
) -> Exam:
    """An exam with one question on each topic, and different numbers in each version.

    Parameters
    ----------
    topics : str or list of str
        As for `practice`. A topic may come twice.
    versions : int
        The number of papers. Asking for more leaves the earlier ones as they were.
    seed : int
        The same topics and seed give the same papers, to anyone. For a real exam choose your own,
        and keep it to yourself.
    title : str

    Returns
    -------
    Exam
        With `save(folder)`, `answers()` and `mark(table)`.

    Examples
    --------
    >>> cg.exam(["anova", "rates", "kmeans"], versions=30, seed=81, title="Mock")
    Mock: 30 versions of 3 questions (anova, rates, kmeans), 28 marks
    """
    asked = list(topics) if pd.api.types.is_list_like(topics) else [topics]
    if not 0 < len(asked) <= MOST_QUESTIONS:
        raise ClusterGLMError(
            f"An exam has from 1 to {MOST_QUESTIONS} questions. Give a topic for each, as in "
            '["means", "odds"].'
        )
    check_seed(seed)
    count = whole("versions", versions, most=MOST_VERSIONS)
    return Exam(list(map(topic_called, asked)), count, int(seed), str(title))
