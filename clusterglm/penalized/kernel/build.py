"""Compiling the solver takes some seconds, so it is done once, announced, and kept on disk."""

import sys
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numba.core import event
from numpy import ndarray

from clusterglm.compilation import compile_cached
from clusterglm.penalized.kernel.likelihood import Likelihood
from clusterglm.penalized.kernel.path import walk
from clusterglm.penalized.kernel.vectors import OPTIONS

SIGNATURE = (
    "int64(int64, float64, float64[:, ::1], float64[::1], float64[::1], float64[::1], "
    "float64[::1], float64, float64[::1], boolean, float64[:, ::1])"
)


class Announcer(event.Listener):
    """Says why the first fit is slow. Numba does not call it when the cache has the solver."""

    announced = False

    def on_start(self, _: event.Event) -> None:
        if not self.announced:
            print("clusterglm is compiling its lasso solver (a few seconds)...", file=sys.stderr)
        self.announced = True

    def on_end(self, _: event.Event) -> None:
        pass


def build() -> Callable[..., int]:
    """The solver as machine code that runs without the interpreter's lock."""
    # Numba's cache notices changes to this file and to closure variables, but not to the modules
    # that `solve` calls. Closing over their checksum keeps an old solver from being loaded.
    sources = sorted(Path(__file__).parent.glob("*.py"))
    checksum = zlib.crc32(b"".join(source.read_bytes() for source in sources))

    def solve(
        family: int,
        power: float,
        x: ndarray,
        y: ndarray,
        weights: ndarray,
        offset: ndarray,
        penalty: ndarray,
        l1_ratio: float,
        lambdas: ndarray,
        relative: bool,
        coefficients: ndarray,
    ) -> int:
        _ = checksum
        width, rows = x.shape
        scratch = np.empty(width), np.empty(width), np.empty(rows), np.empty(rows)
        model = Likelihood(family, power, x, y, weights, offset, *scratch)
        return walk(model, penalty, l1_ratio, lambdas, relative, coefficients)

    with event.install_listener("numba:compile", Announcer()):
        return compile_cached(solve, SIGNATURE, **OPTIONS)
