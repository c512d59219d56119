"""Sparse matrices as plain data, for saved models."""

from typing import Any

from scipy import sparse


def sparse_to_dict(matrix: sparse.sparray | None) -> dict[str, Any] | None:
    if matrix is None:
        return None
    entries = sparse.coo_array(matrix)
    return {
        "shape": entries.shape,
        "rows": entries.row,
        "columns": entries.col,
        "values": entries.data,
    }


def sparse_from_dict(content: dict[str, Any] | None) -> Any:
    if content is None:
        return None
    entries = content["values"], (content["rows"], content["columns"])
    return sparse.csr_array(entries, shape=tuple(content["shape"]))
