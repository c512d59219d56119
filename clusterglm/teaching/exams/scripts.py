"""Marking a table of students' answers, each row by its own version of the paper."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from clusterglm.errors import ClusterGLMError, listing
from clusterglm.teaching.practice.marking import read_number
from clusterglm.teaching.practice.problem import Problem

_PART = re.compile(r"(?:q|question)?[\s_]*(\d+)[\s._(]*([a-z])\)?")
_ADDED = ("score", "out_of", "comments")


def marked(papers: Mapping[int, Sequence[Problem]], answers: Any) -> pd.DataFrame:
    if not isinstance(answers, pd.DataFrame | Mapping):
        raise ClusterGLMError(
            "Give the answers as a pandas DataFrame, a row for each student. For a file, use "
            "cg.read(path)."
        )
    table = pd.DataFrame(answers).rename(columns=_column_called)
    parts = [f"{i}{letter}" for i, each in enumerate(papers[1], 1) for letter in each.answers]
    _check_columns(list(table.columns), parts)
    kept, rows = [name for name in table if name not in parts], []
    for position, row in enumerate(table.to_dict("records"), start=1):
        version = read_number(row["version"])
        if version not in papers:
            raise ClusterGLMError(
                f"Student {position} in the table has the version {row['version']!r}, but the "
                f"versions are 1 to {len(papers):,}. Copy it from the top of their paper."
            )
        own = {name: row[name] for name in kept} | {"version": int(version)}
        rows.append(own | _scores(papers[int(version)], row))
    return pd.DataFrame(rows, columns=[*kept, *parts, *_ADDED])


def _scores(problems: Sequence[Problem], row: Mapping[Any, Any]) -> dict[str, Any]:
    scores, comments = {}, []
    for number, problem in enumerate(problems, start=1):
        given = {letter: row[f"{number}{letter}"] for letter in problem.answers}
        for letter, part in problem._parts.items():
            score, comment = part.judge(given[letter], given)
            scores[f"{number}{letter}"] = float(score)
            comments += [f"{number}{letter}: {comment}"] * (score < part.marks)
    totals = sum(scores.values()), sum(problem.marks for problem in problems), " ".join(comments)
    return scores | dict(zip(_ADDED, totals, strict=True))


def _column_called(name: Any) -> Any:
    """Q1(a) is 1a."""
    text = str(name).strip().lower()
    if found := _PART.fullmatch(text):
        return found[1] + found[2]
    return text if text == "version" else name


def _check_columns(names: list[Any], parts: list[str]) -> None:
    faults = {
        "lack the columns": [name for name in ("version", *parts) if name not in names],
        "repeat the columns": [name for name in dict.fromkeys(names) if names.count(name) > 1],
        "have parts that this exam has not,": [
            name for name in names if _PART.fullmatch(str(name)) and name not in parts
        ],
        "look marked already, with": [name for name in names if name in _ADDED],
    }
    for fault, found in faults.items():
        if found:
            raise ClusterGLMError(
                f"The answers {fault} {listing(found)}. Lay them out as answer-sheet.csv is: "
                f"version, and then {parts[0]} to {parts[-1]}."
            )
