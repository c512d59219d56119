"""Problems on learning groups: a round of k-means, a hierarchy's merges, and a tree's split."""

import itertools
import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from clusterglm.report import Table
from clusterglm.report.numbers import number
from clusterglm.teaching import textbook
from clusterglm.teaching.lines import Lines
from clusterglm.teaching.practice.marking import QuestionPart
from clusterglm.teaching.practice.problem import Problem
from clusterglm.teaching.practice.stories import SETTINGS
from clusterglm.teaching.worked import num, total

_NAMES = np.array(list("ABCDEF"))
_LINKAGES: dict[str, Callable] = {"single": np.min, "complete": np.max, "average": np.mean}


def kmeans(draw: random.Random) -> Problem:
    people = draw.choice(SETTINGS).people
    while True:  # until the centres are in halves, and no row is ever as near to both
        points = np.array(draw.sample(list(itertools.product(range(1, 10), repeat=2)), 6))
        before = _squared(points, points[:2])
        codes = before.argmin(axis=1)
        centres = np.array([points[codes == k].mean(axis=0) for k in (0, 1)])
        after = _squared(points, centres)
        is_clear = np.diff(before).all() and np.diff(after).all()
        if is_clear and np.bincount(codes).min() > 1 and not (2 * centres % 1).any():
            break
    members, kept = _listed(_NAMES[codes == 0]), after.argmin(axis=1)

    a = Lines(["Add up the squares of the gaps in x and in y."])
    squared = a.add("C to centre 2", textbook.gaps(points[2], points[1], 2))
    b = Lines(
        ["Do the same for every row and both centres. The nearer one wins.", _nearest(before)]
    )
    c, d = Lines([f"A centre moves to the mean of its rows: here {members}."]), Lines()
    x = textbook.mean(c, "Mean of x in cluster 1", points[codes == 0, 0])
    y = textbook.mean(d, "Mean of y in cluster 2", points[codes == 1, 1])
    first, second = (f"({number(u)}, {number(v)})" for u, v in centres)
    e = Lines(
        [
            f"The centres are now {first} and {second}. Add up each row's squared distance from "
            "its own."
        ]
    )
    own = [
        e.add(f"{name} to centre {k + 1}", textbook.gaps(point, centres[k], 2))
        for name, point, k in zip(_NAMES, points, codes, strict=True)
    ]
    squares = e.add("Within-cluster sum of squares", own)
    ending = "No row moves, so the search has ended."
    if (kept != codes).any():
        ending = f"The next round moves {_listed(_NAMES[kept != codes])}, so the search goes on."
    f = Lines([_nearest(after), ending])
    return Problem(
        f"Six {people} have the scores x and y.\nRun k-means with k = 2 on these scores as they "
        "are. Centre 1 starts at row A, and centre 2 at row B.",
        pd.DataFrame({"row": _NAMES.tolist(), "x": points[:, 0], "y": points[:, 1]}),
        QuestionPart(
            "Find the squared distance from C to centre 2.",
            squared,
            1,
            a,
            {
                "That is the distance, not its square.": squared**0.5,
                "That is the Manhattan distance.": float(np.abs(points[2] - points[1]).sum()),
                "That is to centre 1.": float(before[2, 0]),
            },
        ),
        QuestionPart(
            "Which rows go to centre 1?",
            members,
            2,
            b,
            {
                "Those go to centre 2.": _listed(_NAMES[codes == 1]),
                "A itself goes to centre 1 too.": _listed(_NAMES[codes == 0][1:]),
            },
        ),
        QuestionPart(
            "Move the centres. Find the new x of centre 1.",
            x,
            1,
            c,
            {
                "The mean includes A, where the centre started.": points[codes == 0, 0][1:].mean(),
                "That is its y.": centres[0, 1],
            },
        ),
        QuestionPart(
            "Find the new y of centre 2.",
            y,
            1,
            d,
            {
                "The mean includes B, where the centre started.": points[codes == 1, 1][1:].mean(),
                "That is its x.": centres[1, 0],
            },
        ),
        QuestionPart(
            "Find those clusters' sum of squares about their new centres.",
            squares,
            2,
            e,
            {
                "That is about the starting centres.": float(before.min(axis=1).sum()),
                "That adds the distances, not their squares.": float(np.sqrt(own).sum()),
            },
        ),
        QuestionPart(
            "Which rows go to centre 1 in the next round?",
            _listed(_NAMES[kept == 0]),
            2,
            f,
            {"Those go to centre 2.": _listed(_NAMES[kept == 1])},
        ),
    )


def _squared(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return ((points[:, None] - centres) ** 2).sum(axis=2)


def _nearest(squared: np.ndarray) -> Table:
    columns = {"row": _NAMES, "to centre 1": squared[:, 0], "to centre 2": squared[:, 1]}
    frame = pd.DataFrame(columns | {"nearer": squared.argmin(axis=1) + 1})
    return Table("", frame, ["Squared distances."])


def _listed(names: np.ndarray) -> str:
    return ", ".join(sorted(names))


class _Merge(NamedTuple):
    first: list[int]
    second: list[int]
    height: float


def hclust(draw: random.Random) -> Problem:
    people, column, meaning, *_ = draw.choice(SETTINGS)
    linkage, other = draw.sample(list(_LINKAGES), 2)
    while True:  # until no linkage meets a tie
        x = np.array(draw.sample(range(1, 31), 5))
        every = {name: _merges(x, name) for name in _LINKAGES}
        if all(every.values()):
            break
    merges, names = every[linkage], _NAMES[:5]
    distances = pd.DataFrame(np.abs(x[:, None] - x), columns=names)
    distances.insert(0, "from", names)

    def slips(step: int, used: str) -> dict[str, float]:
        return {
            f"That is by {name} linkage.": every[name][step].height
            for name in every
            if name != used
        }

    a = Lines(
        [
            "Find the distance between every two rows. The least is the first merge.",
            Table("", distances),
        ]
    )
    _work(a, x, merges, linkage, [0])
    b, c = Lines([f"The distance between two clusters is {textbook.LINKAGES[linkage]}."]), Lines()
    _work(b, x, merges, linkage, [1, 2])
    _work(c, x, merges, linkage, [3])
    with_a, rest = sorted(merges[-1][:2], key=min)
    d = Lines([f"Undo the last merge. That leaves {_set(with_a)} and {_set(rest)}."])
    e = Lines([f"Start again, and now take {textbook.LINKAGES[other]}."])
    _work(e, x, every[other], other, [1, 2, 3])
    return Problem(
        f"For five {people}, the column {column} gives their {meaning}.\n"
        f"Cluster them hierarchically with {linkage} linkage, on these values as they are.",
        pd.DataFrame({"row": names.tolist(), column: x}),
        QuestionPart(
            "Which two rows merge first?", _listed(names[merges[0].first + merges[0].second]), 1, a
        ),
        QuestionPart(
            "Find the height of the third merge.",
            merges[2].height,
            3,
            b,
            slips(2, linkage) | {"That is the second merge.": merges[1].height},
        ),
        QuestionPart(
            "Find the height of the last merge.", merges[3].height, 1, c, slips(3, linkage)
        ),
        QuestionPart(
            "Cut the hierarchy into two clusters. List the rows of the one that holds A.",
            _listed(names[with_a]),
            1,
            d,
            {"That is the other cluster.": _listed(names[rest])},
        ),
        QuestionPart(
            f"Find the height of the last merge under {other} linkage.",
            every[other][3].height,
            2,
            e,
            slips(3, other),
        ),
    )


def _merges(x: np.ndarray, linkage: str) -> list[_Merge]:
    """Empty if two merges ever tie for first."""
    clusters, found = [[row] for row in range(len(x))], []
    while len(clusters) > 1:
        choices = [
            _Merge(a, b, float(_LINKAGES[linkage](np.abs(x[a, None] - x[b]))))
            for a, b in itertools.combinations(clusters, 2)
        ]
        best, *others = sorted(choices, key=lambda merge: merge.height)
        if others and others[0].height < best.height + 1e-9:
            return []
        clusters = [each for each in clusters if each not in best[:2]] + [best.first + best.second]
        found.append(best)
    return found


def _work(
    lines: Lines, x: np.ndarray, merges: list[_Merge], linkage: str, steps: list[int]
) -> None:
    for step in steps:
        first, second, _ = merges[step]
        pairs = sorted(
            itertools.product(x[first], x[second]), key=lambda pair: abs(pair[0] - pair[1])
        )
        deciding = pairs[-1 if linkage == "complete" else 0]
        height = num(max(deciding)) - min(deciding)
        if linkage == "average" and len(pairs) > 1:
            height = total(abs(a - b) for a, b in pairs) / len(pairs)
        lines.show(f"Merge {step + 1}, {_set(first)} with {_set(second)}", height)


def _set(rows: list[int]) -> str:
    return f"{{{_listed(_NAMES[rows])}}}" if rows[1:] else str(_NAMES[rows[0]])


def tree(draw: random.Random) -> Problem:
    people, column, meaning, *_ = draw.choice(SETTINGS)
    while True:  # until the means are whole, and one cut is clearly the best
        size, low, high = draw.choice([2, 3, 4]), *draw.sample(range(5, 17), 2)
        y = np.array([mean + draw.randint(-3, 3) for mean in [low] * size + [high] * (6 - size)])
        age = np.array(sorted(draw.sample(range(18, 61, 2), 6)))
        cuts = pd.DataFrame(textbook.cuts("age", age, y))
        best, runner_up = np.argsort(cuts["total"].to_numpy())[:2]
        are_whole = not any(side.mean() % 1 for side in (y, y[:size], y[size:]))
        if (
            are_whole
            and best == size - 1
            and 0 < cuts["total"][best] < cuts["total"][runner_up] - 1
        ):
            break
    newcomer = draw.choice([int(age[0]) + 1, int(age[-1]) - 1])
    sides = {"below": y[:size], "above": y[size:]}

    a = Lines()
    grand = textbook.mean(a, f"Mean of {column}", y)
    whole = a.add("Sum of squares", textbook.squares_about(y, grand))
    b = Lines([textbook.CUTS, Table("", cuts), "The least total wins."])
    cut = b.show("Best cut", (num(age[size - 1]) + age[size]) / 2)
    c = Lines()
    means = {name: textbook.mean(c, f"Mean {name}", side) for name, side in sides.items()}
    left = c.add(
        "Sum of squares left",
        [
            c.add(f"Squares {name}", textbook.squares_about(side, means[name]))
            for name, side in sides.items()
        ],
    )
    d = Lines()
    share = d.show("Share explained", 1 - num(left) / whole)
    side, opposite = ("below", "above") if newcomer < cut else ("above", "below")
    e = Lines([f"Age {newcomer} is {side} the cut, so the prediction is the mean {side} it."])
    textbook.mean(e, "Prediction", sides[side])
    return Problem(
        f"For six {people}, the column {column} gives their {meaning}.\n"
        f"Grow a regression tree for {column} ~ age with one split. A leaf may have a single row.",
        pd.DataFrame({"age": age, column: y}),
        QuestionPart(
            "Find the sum of squares before any split.",
            whole,
            1,
            a,
            {
                "That is the variance, not the sum of squares.": whole / 5,
                "Subtract the mean before squaring.": float(y @ y),
            },
        ),
        QuestionPart(
            "At what age is the best cut? Give the midpoint of the two ages beside it.",
            cut,
            3,
            b,
            {
                "That is the age just below. Give the midpoint.": float(age[size - 1]),
                "That is the age just above. Give the midpoint.": float(age[size]),
            },
        ),
        QuestionPart(
            "Find the sum of squares that this split leaves.",
            left,
            2,
            c,
            {"That is what it gains, not what it leaves.": whole - left},
        ),
        QuestionPart(
            "What share of the sum of squares does it explain?",
            share,
            1,
            d,
            {"That is the share left unexplained.": 1 - share},
            (_explained, "ac"),
        ),
        QuestionPart(
            f"Predict {column} at age {newcomer}.",
            means[side],
            1,
            e,
            {
                "That is the mean of the other leaf.": means[opposite],
                "That is the overall mean.": grand,
            },
        ),
    )


def _explained(whole: float, left: float) -> float:
    return 1 - left / whole
