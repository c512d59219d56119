"""What every benchmark shares: a stopwatch, a way to run R, and the shape of a result."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

HERE = Path(__file__).parent


def best_of(work: Callable[[], Any], repeats: int = 5, budget: float = 6) -> tuple[float, Any]:
    """The least time of several runs, fewer if they outlast the budget, and the last result."""
    times: list[float] = []
    while len(times) < repeats and (len(times) < 2 or sum(times) < budget):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    time.sleep(0.1)  # BLAS and OpenMP threads spin for a while after their work
    return min(times), result


def in_r(script: str, data: pd.DataFrame, **request: Any) -> dict[str, Any]:
    """Run an R script on this data. R times its own work, so start-up and reading do not count."""
    with tempfile.TemporaryDirectory() as folder:
        plain = data.astype(dict.fromkeys(data.select_dtypes("category"), object))
        csv.write_csv(pa.Table.from_pandas(plain, preserve_index=False), f"{folder}/data.csv")
        return _run_peer("Rscript", script, folder, request)


def run_glum(data: pd.DataFrame, **request: Any) -> dict[str, Any]:
    """As `in_r`, in the interpreter that the environment variable GLUM_PYTHON names."""
    with tempfile.TemporaryDirectory() as directory:
        data.to_feather(f"{directory}/data.feather")
        return _run_peer(os.environ["GLUM_PYTHON"], "glum_peer.py", directory, request)


def _run_peer(interpreter: str, script: str, directory: str, request: Any) -> dict[str, Any]:
    Path(directory, "request.json").write_text(json.dumps(request))
    subprocess.run([interpreter, HERE / script, directory], check=True, capture_output=True)
    return json.loads(Path(directory, "answer.json").read_text())


def r_peer(
    data: pd.DataFrame, setup: str, work: str, values: str, ours: Any, rtol: float = 2e-3
) -> tuple[float, bool]:
    """The time of some work in R, and whether those values of its result are ours."""
    answer = in_r("timed.R", data, setup=setup, work=work, values=values)
    theirs = np.array(answer["values"], dtype=float)
    return answer["seconds"], bool(np.allclose(theirs, np.asarray(ours, dtype=float), rtol, 1e-5))


def result(
    work: str, ours: float, peers: dict[str, tuple[float, bool]], target: float
) -> dict[str, Any]:
    """One row of the report: our time beside the fastest peer's. Every peer must agree with us."""
    fastest = min(peers, key=lambda name: peers[name][0])
    differing = [name for name, (_, agrees) in peers.items() if not agrees]
    return {
        "work": work + "".join(f" ({name} differs)" for name in differing),
        "peer": fastest,
        "peer_seconds": peers[fastest][0],
        "our_seconds": ours,
        "target": target,
        "agrees": not differing,
    }
