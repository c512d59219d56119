"""Who a problem is about, so that its solution can use the question's own words."""

import random
from typing import NamedTuple

import numpy as np
import pandas as pd


class Setting(NamedTuple):
    people: str
    column: str  # a measurement, and then its meaning
    meaning: str
    happened: str  # an event, after "those who" and after "the odds of"
    happening: str


SETTINGS = [
    Setting("customers", "spend", "weekly spend", "renewed", "renewing"),
    Setting("patients", "stay", "days in hospital", "were readmitted", "being readmitted"),
    Setting("students", "hours", "hours of study a week", "passed", "passing"),
    Setting("drivers", "trips", "trips a week", "made a claim", "making a claim"),
]


def summing_to_zero(draw: random.Random, count: int, reach: int) -> list[int]:
    """Whole deviations from a mean, not all zero."""
    while True:
        gaps = draw.choices(range(-reach, reach + 1), k=count)
        if sum(gaps) == 0 and any(gaps):
            return gaps


def yes_or_no(holds: object) -> str:
    return "yes" if holds else "no"


def stacked(groups: dict[str, np.ndarray], factor: str, response: str) -> pd.DataFrame:
    rows = [(name, int(y)) for name, values in groups.items() for y in values]
    return pd.DataFrame(rows, columns=[factor, response])
