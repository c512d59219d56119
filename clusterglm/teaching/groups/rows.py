"""The training rows as a reader meets them: named, and placed where distances are measured."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from clusterglm.groups.inputs import values_of
from clusterglm.groups.result import Groups
from clusterglm.report import Table
from clusterglm.teaching.lines import Lines, without_noise
from clusterglm.teaching.worked import num

MOST_ROWS = 8
MOST_COORDINATES = 4
NO_ROWS = "Saved groups keep no rows, so the steps cannot be worked. Learn them again for that."


class Placed(NamedTuple):
    x: np.ndarray  # rows × coordinates, with NaN for a missing input
    codes: np.ndarray
    counts: np.ndarray | None
    rows: np.ndarray  # their places in the table

    @classmethod
    def of(cls, groups: Groups) -> Placed | None:
        if (training := groups._training) is None:
            return None
        points, codes = training.points(groups._rule)
        x = without_noise(points.x, np.nanmax(np.abs(points.x), axis=0))
        return cls(x, codes, points.counts, np.flatnonzero(training.codes >= 0))

    def name(self, row: int) -> str:
        return f"row {self.rows[row] + 1}"


def coordinates(groups: Groups) -> list[str]:
    rule, names = groups._rule, []
    for position, each in enumerate(rule.inputs):
        is_nominal = any(rule.space.levels) and rule.space.levels[position]
        names += [f"{each.name} = {level}" for level in each.levels] if is_nominal else [each.name]
    return [name for name, used in zip(names, rule.space.multiplier > 0, strict=True) if used]


def scaling(groups: Groups, placed: Placed | None) -> Lines:
    """How distances are measured, and the first few rows' coordinates."""
    space, names = groups._rule.space, coordinates(groups)
    lines = Lines([groups._summary.notes[0]])
    if placed is None or groups._training is None:
        return Lines([*lines, NO_ROWS])
    used = space.multiplier > 0
    if np.any(space.multiplier[used] != 1):
        lines.append("Each input is shifted and divided by its unit, so that they are comparable.")
        raw = space.expand(values_of(groups._rule.inputs, groups._training.data)[placed.rows[:1]])
        each = zip(names, raw[0, used], space.origin[used], space.multiplier[used], strict=True)
        for name, value, origin, multiplier in list(each)[:MOST_COORDINATES]:
            if not np.isnan(value):
                gap = num(value) - origin if origin else num(value)
                lines.show(f"Scaled {name} of {placed.name(0)}", gap / (1 / multiplier))
    frame = pd.DataFrame(placed.x[:MOST_ROWS, :MOST_COORDINATES], columns=names[:MOST_COORDINATES])
    frame.insert(0, "row", placed.rows[:MOST_ROWS] + 1, allow_duplicates=True)
    notes = [f"The first {MOST_ROWS} of {len(placed.x):,} rows."] * (len(placed.x) > MOST_ROWS)
    if len(names) > MOST_COORDINATES:
        notes.append(f"The first {MOST_COORDINATES} of {len(names):,} coordinates.")
    lines.append(Table("", frame, notes))
    return lines


def sizes(groups: Groups) -> Table:
    frame = groups.centers.iloc[:MOST_ROWS, :MOST_COORDINATES]
    frame.insert(0, "n", groups.sizes, allow_duplicates=True)
    frame = frame.reset_index(allow_duplicates=True)
    is_whole = len(groups.levels) <= MOST_ROWS and groups.centers.shape[1] <= MOST_COORDINATES
    rest = " profile() has the rest." * (not is_whole)
    return Table("", frame, [f"Each group's centre, in the inputs' own units.{rest}"])
