"""What netCDF, AnnData, pandas and MATLAB mean by the datasets and attributes that they write."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from stoker.core.conversion import converted
from stoker.core.values import Array, Indices
from stoker.readers.hdf5 import packing
from stoker.readers.hdf5.packing import text_of
from stoker.readers.ndarrays.columns import Box, Column, Contents
from stoker.readers.ndarrays.computed import Computed, with_room_for_nan
from stoker.readers.ndarrays.coordinates import Coordinates, Meaning, coordinates
from stoker.readers.ndarrays.sparse import join_sparse

Attributes = Mapping[str, Any]
#: The way and the coordinates of each scale that has been read, by its file's number and its name.
Scales = dict[tuple[Any, str], tuple[str, Coordinates | None]]

_KNOWN = {
    *packing.ATTRIBUTES,
    *("NAME", "encoding-type", "pandas_type", "format", "shape", "h5sparse_format", "h5sparse_shape"),
    *("MATLAB_class", "MATLAB_sparse", "MATLAB_empty", "MATLAB_object_decode"),
}
#: The attributes that may bear on values.
MEANINGFUL = {*_KNOWN, "CLASS", "DIMENSION_LIST"}
_FIRST_AXIS, _LATER_AXES, _COORDINATES, _SPELT = "first axis", "later axes", "coordinates", "spelt"
_LEVELS = ("level", "lev", "plev", "pressure_level", "isobaricInhPa")
_PRESSURES = ("Pa", "hPa", "mbar", "millibar", "millibars")
_MOST_COORDINATES = 1 << 16
_TEXT_OR_NONE = np.dtypes.StringDType(na_object=None)
_NO_VARIABLE = "This is a netCDF dimension but not a netCDF variable"
# AnnData's groups whose rows are not the observations.
_NOT_OBSERVATIONS = ("var/", "varm/", "varp/", "obsp/", "uns/", "raw/var/", "raw/varm/")


def attributes_of(item: Any, seen: Scales) -> Attributes:
    """Those of a group's or dataset's attributes that bear on its values, with what its dimension scales say."""
    stored = item.attrs
    keys = set(stored)
    attributes = {}
    for key in keys & _KNOWN:
        # One of a type that h5py cannot read is not from the writers that are known here.
        with suppress(OSError, TypeError):
            attributes[key] = stored[key]
    if "CLASS" in keys and getattr(item, "is_scale", False):
        attributes[_FIRST_AXIS] = {item.name}
        # A coordinate is its own scale, so it lists no dimensions.
        attributes[_SPELT] = item.dtype == "S1" and item.ndim == 2
    elif "DIMENSION_LIST" in keys and (scales := {scale.name for scale in item.dims[0].values()}):
        attributes[_FIRST_AXIS] = scales
    if "DIMENSION_LIST" in keys and item.ndim > 1:
        later = [(axis, scale) for axis in range(1, item.ndim) for scale in item.dims[axis].values()]
        read = [(axis, scale.name.rpartition("/")[2], *_read_once(scale, seen)) for axis, scale in later]
        attributes[_LATER_AXES] = {name: f"{way} on axis {axis}" for axis, name, way, _ in read if way}
        attributes[_COORDINATES] = {name: found for _, name, _, found in read if found}
        attributes[_SPELT] = item.dtype == "S1" and any(axis == item.ndim - 1 and _is_bare(s) for axis, s in later)
    return attributes


def _read_once(scale: Any, seen: Scales) -> tuple[str, Coordinates | None]:
    """A file's variables share their scales."""
    key = scale.id.fileno, scale.name
    if key not in seen:
        seen[key] = _way(scale), _coordinates(scale)
    return seen[key]


def _is_bare(scale: Any) -> bool:
    return text_of(scale.attrs.get("NAME")).startswith(_NO_VARIABLE)


def _way(scale: Any) -> str:
    """By most of its steps, since longitudes may wrap round."""
    if scale.ndim != 1 or len(scale) < 2 or scale.dtype.kind not in "iuf" or _is_bare(scale):
        return ""
    values = scale[()]
    return "falling" if 2 * (values[1:] < values[:-1]).sum() > len(values) - 1 else "rising"


def _coordinates(scale: Any) -> Coordinates | None:
    if not 0 < scale.size <= _MOST_COORDINATES or _is_bare(scale):
        return None
    if scale.ndim == 2 and scale.dtype == "S1":
        return coordinates("names", tuple(text_of(b"".join(letters)) for letters in scale[()]))
    if scale.ndim != 1 or scale.dtype.kind not in "iufSO":
        return None
    if scale.dtype.kind in "SO":
        return coordinates("names", tuple(map(text_of, scale[()])))
    name, units = scale.name.rpartition("/")[2], text_of(scale.attrs.get("units"))
    meaning: Meaning = "numbers"
    if name in _LEVELS or units in _PRESSURES or "positive" in scale.attrs:
        meaning = "levels"
    elif name in ("lon", "longitude") or units == "degrees_east":
        meaning = "longitudes"
    return coordinates(meaning, scale[()].astype(np.float64).tobytes())


class _Spelt:
    """netCDF's text of fixed length, which is stored as single bytes along a last axis."""

    def __init__(self, letters: Column) -> None:
        self.letters = letters
        self.shape, self.dtype = letters.shape[:-1], np.dtype(f"S{letters.shape[-1]}")

    def take(self, rows: Indices) -> Array:
        return self._joined(self.letters.block.take(rows))

    def box(self, box: Box) -> Array:
        return self._joined(self.letters.block.box((*box, slice(0, self.letters.shape[-1]))))

    def _joined(self, letters: Array) -> Array:
        return np.ascontiguousarray(letters).view(self.dtype)[..., 0]


def interpret(contents: Contents, described: Mapping[str, Attributes], times: bool, images: Collection[str]) -> None:
    """Turn stored arrays into what they stand for. `described` holds the attributes of groups and datasets."""
    groups = {name: attributes for name, attributes in described.items() if name not in contents.columns}
    for name in described.keys() - groups.keys():
        attributes = described[name]
        # Steps scale pixels by their type, so bytes must not become floats only to make room for NaN.
        if name in images and contents.columns[name].dtype == np.uint8 and not packing.factors_of(attributes):
            attributes = {key: value for key, value in attributes.items() if key not in packing.FILLS}
        if "MATLAB_object_decode" in attributes:
            del contents.columns[name]
            contents.unread[name] = (
                f"it is a MATLAB {text_of(attributes.get('MATLAB_class')) or 'object'}, "
                "which only MATLAB can read. Save it as numbers"
            )
        else:
            _interpret_dataset(contents, name, attributes, times)
    for name, attributes in groups.items():
        _interpret_group(contents, name, attributes)
    join_sparse(contents, lambda name: _declared_rows(contents, name, groups.get(name, {})))
    if text_of(groups.get("", {}).get("encoding-type")) == "anndata":
        for name in [*contents.columns, *contents.refused]:
            if name.startswith(_NOT_OBSERVATIONS):
                contents.aside.setdefault(name, "it does not describe one observation a row")


def _interpret_dataset(contents: Contents, name: str, attributes: Attributes, times: bool) -> None:
    if _FIRST_AXIS in attributes:
        contents.first_axes[name] = attributes[_FIRST_AXIS]
    if attributes.get(_SPELT) and contents.columns[name].shape[-1]:
        contents.add(name, _Spelt(contents.columns[name]))
        contents.interpreted.add(name)
    elif _LATER_AXES in attributes:
        contents.directions[name] = attributes[_LATER_AXES]
        contents.coordinates[name] = attributes[_COORDINATES]
    if text_of(attributes.get("NAME")).startswith(_NO_VARIABLE):
        contents.aside[name] = None
    if "MATLAB_empty" in attributes:
        contents.aside[name] = contents.blocked[name] = "it is an empty MATLAB array, of which only the shape is stored"
    if _FIRST_AXIS in attributes:
        attributes = packing.with_default_fill(contents, name, attributes)
    packing.unpack(contents, name, attributes, times)


def _interpret_group(contents: Contents, name: str, attributes: Attributes) -> None:
    encoding = text_of(attributes.get("encoding-type"))
    if "pandas_type" in attributes:
        contents.refused[name] = (
            "it is a table of pandas' HDFStore, whose column names and text are stored as pickles. "
            f"Pass pandas.read_hdf(path, {name!r}) to read_table"
        )
    elif encoding == "categorical" and {f"{name}/codes", f"{name}/categories"} <= contents.columns.keys():
        codes, categories = contents.columns[f"{name}/codes"], contents.columns[f"{name}/categories"]
        dtype = _nullable(categories.dtype)
        # The code -1 stands for a missing value, and picks the last.
        table = cache(lambda: _filled(f"{name!r}", *_with_a_gap(categories.whole())))
        contents.put(name, Computed((codes,), lambda numbers: table()[numbers], dtype))
    elif encoding.startswith("nullable-") and {f"{name}/values", f"{name}/mask"} <= contents.columns.keys():
        values, mask = contents.columns[f"{name}/values"], contents.columns[f"{name}/mask"]
        contents.put(name, Computed((values, mask), partial(_filled, f"{name!r}"), _nullable(values.dtype)))
    else:
        return
    contents.aside.update((part, None) for part in contents.columns if part.startswith(f"{name}/"))


def _nullable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return _TEXT_OR_NONE if dtype.kind == "T" else with_room_for_nan(dtype)


def _with_a_gap(values: Array) -> tuple[Array, Array]:
    return np.concatenate([values, np.zeros(1, values.dtype)]), np.arange(len(values) + 1) == len(values)


def _filled(what: str, values: Array, missing: Array) -> Array:
    is_text = values.dtype.kind == "T"
    filled = values.astype(_TEXT_OR_NONE) if is_text else converted(values, _nullable(values.dtype), what).copy()
    filled[missing] = None if is_text else np.nan
    return filled


def _declared_rows(contents: Contents, name: str, attributes: Attributes) -> tuple[int, ...] | None:
    """The shape of a group that its attributes call a CSR matrix. MATLAB's columns are rows in HDF5's order."""
    if "MATLAB_sparse" in attributes and f"{name}/jc" in contents.columns:
        return contents.columns[f"{name}/jc"].shape[0] - 1, attributes["MATLAB_sparse"]
    if any(text_of(attributes.get(key)).startswith("csr") for key in ("encoding-type", "h5sparse_format", "format")):
        return tuple(np.ravel(attributes.get("shape", attributes.get("h5sparse_shape", ()))))
    return None
