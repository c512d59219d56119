"""Frames of any kind to typed columns, labels and row blocks."""

from clusterglm.data.rows import Block, Rows
from clusterglm.data.sources import Data, Scope, Source, as_data, as_source, caller_scope

__all__ = ["Block", "Data", "Rows", "Scope", "Source", "as_data", "as_source", "caller_scope"]
