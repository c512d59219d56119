"""Reading a CSV file of 1,000,000 rows, beside pandas.read_csv, which checks nothing."""

import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from clusterglm.io import read


def customers(n: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "cluster": rng.choice([f"segment {i}" for i in range(50)], n),
            "event": rng.choice(["Yes", "No"], n),
            "age": rng.integers(18, 90, n),
            "income": rng.lognormal(10, 0.5, n).round(2),
            "score": np.where(rng.random(n) < 0.02, np.nan, rng.normal(size=n)),
            "spend": rng.gamma(2, 50, n).round(2),
        }
    )


def run(quick: bool) -> list[dict]:
    n = 20_000 if quick else 1_000_000
    table = customers(n)
    cases = {
        "CSV": (table, {}),
        "CSV with semicolons and decimal commas": (table, {"sep": ";", "decimal": ","}),
        "CSV with a text identifier": (table.assign(id=[f"P{i}" for i in range(n)]), {}),
    }
    results = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "customers.csv"
        for work, (rows, dialect) in cases.items():
            rows.to_csv(path, index=False, **dialect)
            peer, ours = partial(pd.read_csv, path, **dialect), partial(read, path)
            results.append(
                {
                    "work": f"read {n:,} rows: {work}",
                    "peer": "pandas.read_csv",
                    "peer_seconds": min(timeit.repeat(peer, number=1, repeat=7)),
                    "our_seconds": min(timeit.repeat(ours, number=1, repeat=7)),
                    "target": 0.7,
                    "agrees": ours().equals(peer()),
                }
            )
    return results
