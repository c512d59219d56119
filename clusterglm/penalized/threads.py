"""Folds are independent, so threads share them."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from clusterglm import threads
from clusterglm.penalized.paths import solver
from clusterglm.report.progress import progress

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Any]


@contextlib.contextmanager
def threaded_map() -> Iterator[Mapper]:
    """A `map` over the cores that shows progress."""
    solver()  # compiled once, before the threads need it
    with threads.threaded_map() as over_cores:
        yield lambda work, jobs: list(progress(over_cores(work, jobs), "Lasso paths", len(jobs)))
