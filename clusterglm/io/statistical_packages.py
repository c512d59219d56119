"""Stata, SPSS and SAS files. pyreadstat unpacks them, and their formats are applied here."""

import io
import re

import numpy as np
import pandas as pd

from clusterglm.data.columns import typed
from clusterglm.io.column_types import downcast_whole_numbers
from clusterglm.io.options import ReadOptions
from clusterglm.io.value_labels import with_labels

_POWERS_OF_TEN = 10.0 ** np.arange(-1, 54)
_STATA_DATE_FORMAT = re.compile(r"%-?(?:t([cCdwmqhy])|d)")
# SPSS and SAS show these dates as a month, quarter or week, and pyreadstat takes them for numbers.
_PERIOD_FORMATS = ["MOYR", "QYR", "WKYR", "MONYY", "YYMON", "YYMM", "YYMMN", "YYQ"]
_MONTHS_PER_PERIOD = {"m": 1, "q": 3, "h": 6}


def read_package_file(function_name: str, content: bytes, options: ReadOptions) -> pd.DataFrame:
    """Read `content` with a function of pyreadstat. Value labels become levels, in code order."""
    import pyreadstat

    arguments = {"encoding": options.encoding} if options.encoding else {}
    is_stata = function_name == "read_dta"  # pyreadstat knows few of Stata's date formats
    table, metadata = getattr(pyreadstat, function_name)(
        io.BytesIO(content),
        disable_datetime_conversion=is_stata,
        extra_date_formats=_PERIOD_FORMATS,
        **arguments,
    )
    columns = {}
    for name, values in table.items():
        values, stored_type = typed(values), metadata.readstat_variable_types[name]
        if stored_type == "string":
            values = values.mask(values == "")
        elif match := _STATA_DATE_FORMAT.match(metadata.original_variable_types[name] or ""):
            values = _convert_stata_dates(values.to_numpy(float), match[1] or "d").rename(name)
        elif stored_type == "float":
            values = pd.Series(_as_typed(values.to_numpy(np.float32, na_value=np.nan)), name=name)
        elif not is_stata:  # SPSS and SAS store every number as a double
            values = downcast_whole_numbers(values)
        columns[name] = with_labels(values, metadata.variable_value_labels.get(name, {}))
    return pd.DataFrame(columns)


def _convert_stata_dates(counts: np.ndarray, unit: str) -> pd.Series:
    """Return the start of each period. Stata counts periods from 1960, and 52 weeks to a year."""
    day_count = np.zeros(len(counts))
    if unit in "cCd":
        month_count, day_count = day_count, counts if unit == "d" else counts / 86_400_000
    elif unit == "w":
        month_count, day_count = counts // 52 * 12, counts % 52 * 7
    else:
        month_count = (counts - 1960) * 12 if unit == "y" else counts * _MONTHS_PER_PERIOD[unit]
    months = np.datetime64("1960-01") + month_count.astype("timedelta64[M]")
    return pd.Series(months + np.round(day_count * 86_400_000).astype("timedelta64[ms]"))


def _as_typed(singles: np.ndarray) -> np.ndarray:
    """The short decimal that each single-precision number stands for: 0.1, not 0.10000000149."""
    exact = typed = singles.astype(float)
    has_fraction = np.abs(exact - np.round(exact)) > 0
    magnitude = np.floor(np.log10(np.where(has_fraction, np.abs(exact), 1)))
    # Eight significant digits, then seven, then the six that single precision always keeps.
    for places in (7, 6, 5):
        scale = _POWERS_OF_TEN[1 + places - magnitude.astype(int)]
        rounded = np.round(exact * scale) / scale
        typed = np.where(has_fraction & (rounded.astype(np.float32) == singles), rounded, typed)
    return typed
