"""How results look: tables, summaries, worked solutions and plots. No statistics live here."""

from clusterglm.report.table import Report, Table

__all__ = ["Report", "Table"]
