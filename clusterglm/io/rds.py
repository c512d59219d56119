"""R data frames from saveRDS or save. rdata parses the file, and each class is read here."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from clusterglm.errors import ClusterGLMError, listing, optional, warn
from clusterglm.io.assembly import make_unique_names
from clusterglm.io.options import ReadOptions, choose_table
from clusterglm.io.value_labels import with_labels

_ATOMIC = ("LGL", "INT", "REAL", "STR")
# These classes change how a vector prints or combines, but not what its values are.
_TRANSPARENT = {
    *("AsIs", "ts", "mts", "matrix", "array", "table", "difftime", "hms", "glue", "labelled"),
    *("vctrs_vctr", "character", "double", "integer", "numeric", "logical"),
}


@dataclass(frozen=True)
class RVector:
    """A node of the parsed file, with the encoding of any text that does not state its own."""

    node: Any
    encoding: str

    @property
    def classes(self) -> list[str]:
        return self.listed("class")

    def attribute(self, name: str) -> RVector | None:
        return self.unpack_pairs(self.node.attributes).get(name)

    def unpack_pairs(self, pair: Any) -> dict[str, RVector]:
        """Return the entries of a pairlist, in which R keeps attributes and workspaces."""
        entries = {}
        while pair is not None and pair.tag is not None:
            name = (pair.tag.referenced_object or pair.tag).value.value.decode(self.encoding)
            entries[name], pair = replace(self, node=pair.value[0]), pair.value[1]
        return entries

    def listed(self, name: str) -> list[Any]:
        """The values of an attribute; none if it is not set."""
        found = self.attribute(name)
        return found.values().tolist() if found else []

    def items(self) -> list[tuple[str, RVector]]:
        names = self.listed("names") or [""] * len(self.node.value)
        return [(x, replace(self, node=y)) for x, y in zip(names, self.node.value, strict=True)]

    def values(self) -> np.ndarray:
        """Text with None for NA, and numbers with NaN."""
        stored = self.node.value
        if self.node.info.type.name == "STR":
            decode = optional("rdata", "files").conversion.convert_char
            return np.array([decode(x, default_encoding=self.encoding) for x in stored], object)
        if stored.dtype.kind == "f" or np.ma.is_masked(stored):
            numbers = np.ma.filled(stored.astype(float), np.nan)
            # R's NA is a signalling NaN, which would make NumPy warn in arithmetic.
            return np.where(np.isnan(numbers), np.nan, numbers)
        return np.asarray(stored, bool if stored.dtype.kind == "b" else np.int64)


def read_rds(content: bytes, options: ReadOptions) -> pd.DataFrame:
    """Read a data frame, tibble or data.table from `saveRDS()`, or from a workspace."""
    parser = optional("rdata", "files").parser
    mended = {b"compact_intseq": _sequence, b"deferred_string": _numbers_as_text}
    is_workspace = content.startswith(b"RD")
    parsed = parser.parse_data(
        content,
        extension=".rda" if is_workspace else ".rds",
        altrep_constructor_dict={**parser.DEFAULT_ALTREP_MAP, **mended},
    )
    root = RVector(parsed.object, parsed.extra.encoding or "utf-8")
    objects = root.unpack_pairs(root.node) if is_workspace else {"": root}
    frames = [name for name, vector in objects.items() if "data.frame" in vector.classes]
    if not frames:
        raise ClusterGLMError("It holds no data frame. In R, use saveRDS(as.data.frame(x), file).")
    frame = objects[choose_table(frames, options.sheet)]
    columns = [column for name, vector in frame.items() for column in _columns(name, vector)]
    names = make_unique_names({j: name for j, (name, _) in enumerate(columns)})
    table = pd.DataFrame({name: values for name, (_, values) in zip(names, columns, strict=True)})
    rows = frame.attribute("row.names")
    is_named = rows is not None and rows.node.info.type.name == "STR"
    return table.set_axis(frame.listed("row.names")) if is_named else table


def _columns(name: str, vector: RVector) -> Iterator[tuple[str, Any]]:
    """One column; or, named as write.csv names them, those of a matrix or of an inner table."""
    classes, kind = vector.classes, vector.node.info.type.name
    shape = vector.listed("dim")
    is_s4 = (stated := vector.attribute("class")) and stated.attribute("package")
    if "data.frame" in classes:
        for part, inner in vector.items():
            yield from _columns(f"{name}.{part}", inner)
    elif "POSIXlt" in classes:
        yield name, _clock_times(vector)
    elif kind not in _ATOMIC or is_s4 or len(shape) > 2:
        fallback = "list" if kind == "VEC" else "complex" if kind == "CPLX" else "array"
        what = next((x for x in classes if x != "AsIs"), fallback)
        warn(
            f"Column {name!r} is left out, because R's class {what!r} cannot be read. "
            "In R, convert it to numbers, text or a factor."
        )
    elif len(shape) == 2 and shape[1] != 1:
        cells, (rows, width) = _column(name, vector), shape
        for j, part in enumerate(_column_names(vector) or [str(j + 1) for j in range(width)]):
            yield f"{name}.{part}", cells[j * rows : (j + 1) * rows]
    else:
        yield name, _column(name, vector)


def _column_names(matrix: RVector) -> list[str]:
    dimnames = matrix.attribute("dimnames")
    _, names = dimnames.items()[1] if dimnames else (None, None)
    return names.values().tolist() if names and names.node.value else []


def _column(name: str, vector: RVector) -> Any:
    classes = vector.classes
    if "integer64" in classes:  # kept in the bits of doubles, with the lowest standing for NA
        integers = np.array(vector.node.value).view(np.int64)
        return pd.arrays.IntegerArray(integers, mask=integers == np.iinfo(np.int64).min)
    values = vector.values()
    if "factor" in classes:
        levels = vector.listed("levels")
        gap = "<NA>" if "NA" in levels else "NA"  # the level that addNA() makes
        labels = [gap if level is None else level for level in levels]
        codes = np.nan_to_num(values).astype(np.int64) - 1
        return pd.Categorical.from_codes(codes, labels, ordered="ordered" in classes)
    if "Date" in classes:
        return _instants(values * 86_400)
    if "POSIXct" in classes:
        return _instants(values).tz_localize("UTC").tz_convert(_zone(vector))
    if "haven_labelled" in classes or ("labelled" in classes and vector.attribute("labels")):
        return _labelled(name, vector, pd.Series(values))
    if not _TRANSPARENT.issuperset(classes):
        warn(
            f"Column {name!r} has R's class {listing(classes)}, which is not known, so it is read "
            "as unclass() shows it. If that is not its meaning, convert it in R."
        )
    is_logical = vector.node.info.type.name == "LGL"
    return pd.array(values, "boolean") if is_logical and values.dtype != bool else values


def _labelled(name: str, vector: RVector, codes: pd.Series) -> pd.Series:
    """A column from SPSS, Stata or SAS, as haven keeps it."""
    missing = vector.listed("na_values")
    is_missing = codes.isin(missing)
    if span := vector.listed("na_range"):
        is_missing |= codes.between(*span)
    labels = vector.attribute("labels")
    named = dict(zip(labels.values(), labels.listed("names"), strict=True)) if labels else {}
    return with_labels(codes.mask(is_missing).rename(name), named)


def _instants(seconds: np.ndarray) -> pd.DatetimeIndex:
    """In microseconds, since nanoseconds end in 2262 and 9999-12-31 often stands for 'still'."""
    microseconds = np.where(np.isfinite(seconds), np.round(seconds * 1e6), np.nan)
    return pd.DatetimeIndex(microseconds.astype("datetime64[us]"))


def _zone(vector: RVector) -> str:
    return str([*vector.listed("tzone"), ""][0] or "UTC")


def _clock_times(vector: RVector) -> pd.DatetimeIndex:
    """POSIXlt is a list of what calendar and clock show, in years from 1900 and months from 0."""
    part = {name: field.values() for name, field in vector.items()}
    months = (12 * (part["year"] - 70) + part["mon"]).astype("datetime64[M]")
    days = (months - np.datetime64(0, "D")) / np.timedelta64(1, "D") + part["mday"] - 1
    shown = _instants(86_400 * days + 3600 * part["hour"] + 60 * part["min"] + part["sec"])
    is_summer = np.resize(part["isdst"] > 0, len(shown))
    return shown.tz_localize(_zone(vector), ambiguous=is_summer, nonexistent="shift_forward")


def _sequence(state: Any) -> tuple[Any, np.ndarray]:
    """R stores a:b as its length, start and step. rdata's own constructor cannot count down."""
    length, start, step = state.value
    kind = type(state.info.type).INT
    return replace(state.info, type=kind), (start + step * np.arange(length)).astype(np.int32)


def _numbers_as_text(state: Any) -> tuple[Any, list[Any]]:
    """R stores as.character(x) as x. rdata's own constructor spells NA out, and has 17 digits."""
    numbers, scipen = state.value
    parser = optional("rdata", "files").parser
    info = parser.RObjectInfo(parser.RObjectType.CHAR, False, False, False, gp=0, reference=0)
    is_double = numbers.info.type.name == "REAL"
    penalty = scipen.value[0] if is_double else np.inf

    def text(x: float) -> bytes | None:
        if not np.isfinite(x):
            return {np.inf: b"Inf", -np.inf: b"-Inf"}.get(x)
        x = float(f"{x:.15g}") + 0.0
        fixed = np.format_float_positional(x, trim="-")
        powered = np.format_float_scientific(x, trim="-")
        return (fixed if len(fixed) <= len(powered) + penalty else powered).encode()

    distinct, codes = np.unique(RVector(numbers, "ascii").values(), return_inverse=True)
    cells = [parser.RObject(info, text(x), None) for x in distinct]
    return replace(info, type=parser.RObjectType.STR), [cells[code] for code in codes]
