"""Saved models as strict JSON, so that any release can read them and reading runs no code.

JSON has no infinity, array or date. Each is written as ``{"$": type, "value": ...}``, and only
the types named here are rebuilt.
"""

import datetime as dt
import hashlib
import json
import math
import os
import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from clusterglm.errors import ClusterGLMError
from clusterglm.writing import as_path, write_whole

FORMAT = 3
MIN_SAVED_ROWS = 3  # of a level, cell or group whose own statistics are saved
_OTHER_FORMATS = re.compile(
    r"\.(xls[xmb]?|ods|[ct]sv|parquet|feather|arrow|dta|z?sav|por|sas7bdat|xpt|rds|rdata|rda"
    r"|docx?|odt|rtf|pptx?|pdf|html?|xml|tex|md|png|svg|jpe?g|ya?ml|toml|py|r|ipynb|sql|db|sqlite"
    r"|pkl|pickle|joblib|np[yz]|h5|mat|onnx|pmml|gz|bz2|xz|zst|zip|tar)",
    re.IGNORECASE,
)


def check_model_path(path: str | os.PathLike[str]) -> None:
    """Refuse an extension that names another format. Any other, such as .fit, is allowed."""
    if _OTHER_FORMATS.fullmatch(extension := as_path(path).suffix):
        raise ClusterGLMError(
            f"A model is saved as JSON, so '{path}' must end in .json, not {extension}. To write a "
            "table as Excel, Word or CSV, call that table's own save()."
        )


def write_model(path: str | os.PathLike[str], kind: str, content: dict[str, Any]) -> None:
    """Write a model. The file at `path` is either replaced whole or left as it was.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "model.json"
    >>> write_model(path, "fit", {"coef": np.array([0.5, -np.inf])})
    >>> read_model(path)
    ('fit', {'coef': array([ 0.5, -inf])})
    """
    check_model_path(path)
    encoded = _encode(content)
    saved = {
        "clusterglm_format": FORMAT,
        "kind": kind,
        "checksum": _checksum(encoded),
        "content": encoded,
    }
    text = json.dumps(saved, allow_nan=False, separators=(",", ":"))
    write_whole(path, f"{text}\n".encode("ascii"))


def read_model(path: str | os.PathLike[str]) -> tuple[str, dict[str, Any]]:
    """The kind and the content that `write_model` was given. Tuples come back as lists."""
    try:
        text = as_path(path).read_bytes()
    except OSError as error:
        raise ClusterGLMError(f"Cannot open '{path}': {error.strerror}. Check the path.") from error
    try:
        saved = json.loads(text)
        version = saved["clusterglm_format"]
        if version in range(1, FORMAT + 1) and saved["checksum"] == _checksum(saved["content"]):
            kind, content = saved["kind"], _decode(saved["content"])
            if isinstance(kind, str) and isinstance(content, dict):
                return kind, content
        newer = version > FORMAT
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError, OSError) as error:
        raise _damaged(path) from error
    if newer:
        raise ClusterGLMError(
            f"'{path}' was saved by a newer clusterglm, in format {version}; this one reads "
            f"up to format {FORMAT}. Upgrade clusterglm to load it."
        )
    raise _damaged(path)


def _checksum(encoded: Any) -> str:
    """One changed digit would otherwise load, and predict wrongly. Layout does not count."""
    return hashlib.sha256(json.dumps(encoded, sort_keys=True).encode()).hexdigest()[:16]


def _damaged(path: object) -> ClusterGLMError:
    return ClusterGLMError(
        f"'{path}' is not a saved clusterglm model, or it is truncated or damaged. "
        "Write it again with save()."
    )


def _tagged(kind: str, *value: Any) -> dict[str, Any]:
    return {"$": kind, "value": _encode(value)}


def _encode(value: Any) -> Any:
    match value:
        case np.datetime64() | np.timedelta64():
            return _tagged("numpy_time", value.dtype.str, value.astype(np.int64))
        case np.generic():
            return _encode(value.item())
        case None | str() | int():
            return value
        case float():
            return value if math.isfinite(value) else _tagged("float", str(value))
        case list() | tuple():
            return [_encode(item) for item in value]
        case dict() if "$" not in value and all(isinstance(key, str) for key in value):
            return {key: _encode(item) for key, item in value.items()}
        case dict():
            return _tagged("dict", *value.items())
        case np.ndarray() if value.dtype.kind in "biufmMUO":
            flat = value.astype(np.int64) if value.dtype.kind in "mM" else value
            dtype = "U" if value.dtype.kind == "U" else value.dtype.str
            return _tagged("array", dtype, value.shape, flat.ravel().tolist())
        case _ if value is pd.NA or value is pd.NaT:
            return _tagged("missing", str(value))
        case pd.Timestamp() | dt.datetime():
            kind = "timestamp" if isinstance(value, pd.Timestamp) else "datetime"
            # A zone's name is `key` in zoneinfo and `zone` in pytz; an offset is in the text.
            zone = getattr(value.tzinfo, "key", getattr(value.tzinfo, "zone", None))
            return _tagged(kind, value.isoformat(), zone)
        case dt.date():
            return _tagged("date", value.isoformat())
        case dt.time():
            return _tagged("time", value.isoformat())
        case pd.Timedelta():
            return _tagged("pandas_timedelta", value.to_timedelta64())
        case dt.timedelta():
            return _tagged("timedelta", value.days, value.seconds, value.microseconds)
        case pd.Period():
            return _tagged("period", value.ordinal, value.freqstr)
        case pd.Interval():
            return _tagged("interval", value.left, value.right, value.closed)
        case Decimal():
            return _tagged("decimal", str(value))
        case bytes():
            return _tagged("bytes", value.hex())
    raise ClusterGLMError(
        f"{value!r} cannot be saved, because it is a {type(value).__name__}. "
        "Turn such labels into text or numbers, and fit again."
    )


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "$" in value:
        return _BUILDERS[value["$"]](*_decode(value["value"]))
    return {key: _decode(item) for key, item in value.items()}


def _array(dtype: str, shape: list[int], items: list[Any]) -> np.ndarray:
    if dtype == "|O":
        return np.fromiter(items, dtype=object).reshape(shape)
    # A file must not choose how many bytes each item takes.
    if dtype != "U" and np.dtype(dtype).kind not in "biufmM":
        raise ValueError(f"unknown array type {dtype!r}")
    return np.array(items, dtype=dtype).reshape(shape)


def _timestamp(text: str, zone: str | None) -> pd.Timestamp:
    return pd.Timestamp(text).tz_convert(ZoneInfo(zone)) if zone else pd.Timestamp(text)


def _datetime(text: str, zone: str | None) -> dt.datetime:
    moment = dt.datetime.fromisoformat(text)
    return moment.astimezone(ZoneInfo(zone)) if zone else moment


def _key(key: Any) -> Any:
    return tuple(map(_key, key)) if isinstance(key, list) else key


_BUILDERS: dict[str, Callable[..., Any]] = {
    "float": float,
    "dict": lambda *pairs: {_key(key): item for key, item in pairs},
    "array": _array,
    "numpy_time": lambda dtype, ticks: _array(dtype, [], [ticks])[()],
    "missing": {str(pd.NA): pd.NA, str(pd.NaT): pd.NaT}.__getitem__,
    "timestamp": _timestamp,
    "datetime": _datetime,
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "pandas_timedelta": pd.Timedelta,
    "timedelta": dt.timedelta,
    "period": lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    "interval": pd.Interval,
    "decimal": Decimal,
    "bytes": bytes.fromhex,
}
