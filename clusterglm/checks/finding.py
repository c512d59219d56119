"""What a check reports."""

from dataclasses import dataclass

from clusterglm.errors import warn


@dataclass(frozen=True)
class Finding:
    """Something about a fit that its reader should know.

    Attributes
    ----------
    kind : str
        Such as "separation" or "dropped_rows".
    message : str
        Names the column, level or term, and the remedy.
    warns : bool
        Whether it is also raised as a `ClusterGLMWarning`.
    variable : str or None
        The formula's variable that it is about, if it is about one.

    Examples
    --------
    >>> fit = cg.lm("y ~ x", {"y": [1, 3, 2, None], "x": [1, 2, 3, 4]})
    >>> fit.checks[0].kind
    'dropped_rows'
    """

    kind: str
    message: str
    warns: bool = True
    variable: str | None = None


class Findings(tuple[Finding, ...]):
    """A tuple of findings that prints one to a line."""

    def __repr__(self) -> str:
        return "\n".join(f"{found.kind}: {found.message}" for found in self) or "No findings."

    def warn(self) -> None:
        for found in self:
            if found.warns:
                warn(found.message)
