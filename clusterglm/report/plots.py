"""One look for every plot, set on the axes so that the user's matplotlib settings are untouched."""

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes

from clusterglm.errors import ClusterGLMError
from clusterglm.report import escape

# Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.9, "linestyle": "--"}


def axes(ax: Axes | None = None) -> Axes:
    """The user's own axes as they are, or else styled axes on a new figure.

    Examples
    --------
    >>> axes().spines["top"].get_visible()
    False
    """
    import matplotlib.pyplot as plt

    if isinstance(ax, plt.Axes):
        return ax
    if ax is not None:
        raise ClusterGLMError(
            f"ax= takes matplotlib axes, not a {type(ax).__name__}. Or leave it out."
        )

    return styled(plt.subplots(figsize=(6.4, 4.2), layout="constrained")[1])


def panels(ax: Any, count: int, across: int, size: tuple[float, float]) -> np.ndarray:
    """The user's own array of axes, or else styled ones on a new figure, each of this size."""
    import matplotlib.pyplot as plt

    if ax is None:
        across = min(across, count)
        down = -(-count // across)
        figure = plt.figure(figsize=(size[0] * across, size[1] * down), layout="constrained")
        return np.array([styled(figure.add_subplot(down, across, i + 1)) for i in range(count)])
    given = np.atleast_1d(np.asarray(ax, dtype=object))
    if given.size != count or not all(isinstance(panel, plt.Axes) for panel in given.flat):
        raise ClusterGLMError(
            f"This plot has {count} panel(s). Give ax= as many axes, from plt.subplots(), or "
            "leave it out."
        )
    return given


def styled(ax: Axes) -> Axes:
    """Give the package's look to axes, such as one panel of a larger figure."""
    ax.set_prop_cycle(color=PALETTE)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color="0.92", linewidth=0.8)
    ax.set_axisbelow(True)
    return ax


def plain(text: object) -> str:
    r"""A label that matplotlib draws as written, and never reads as mathematics.

    Examples
    --------
    >>> print(plain("$10 to $20"))
    \$10 to \$20
    """
    return "\n".join(map(escape.text, str(text).split("\n"))).replace("$", r"\$")
