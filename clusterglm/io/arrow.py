"""Parquet and Feather files. Their columns mean what they would in an Arrow table in memory."""

import io
from typing import Any

import pandas as pd

from clusterglm.data.sources import as_data
from clusterglm.errors import optional
from clusterglm.io.options import ReadOptions


def read_parquet(content: bytes, _: ReadOptions) -> pd.DataFrame:
    return _as_frame(optional("pyarrow.parquet", "files").read_table(io.BytesIO(content)))


def read_feather(content: bytes, _: ReadOptions) -> pd.DataFrame:
    return _as_frame(optional("pyarrow.ipc", "files").open_file(content).read_all())


def _as_frame(table: Any) -> pd.DataFrame:
    """A named index that pandas saved becomes columns."""
    frame = as_data(table).to_frame()
    named = [name for name in frame.index.names if name is not None and name not in frame]
    return frame.reset_index(named) if named else frame
