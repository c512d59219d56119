"""Findings about the data, the design and the fit: what would otherwise be silently wrong."""

from clusterglm.checks.finding import Finding, Findings

__all__ = ["Finding", "Findings"]
