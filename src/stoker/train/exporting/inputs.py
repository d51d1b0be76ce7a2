"""Finding which of a loader's fields are the model's inputs, and what its classes are called."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from stoker.columns.fields import names_in
from stoker.columns.kinds import Image, Mask, Sequence, Volume
from stoker.columns.pad import Pad
from stoker.columns.schema import Schema
from stoker.core.errors import StokerError, some
from stoker.core.protocols import describe
from stoker.dataset.dataset import Dataset
from stoker.loading.loader import Loader
from stoker.train.serving.signature import LENGTH, Signature, mapped

_LABELS = ("label", "labels", "target", "targets", "y")
_BOOKKEEPING = ("index", "valid", "path")


class Parameters(NamedTuple):
    """What is known of how a model is called."""

    #: The names that it takes inputs by.
    names: list[str]
    #: How many positional arguments it needs, and how many it can take.
    least: int
    most: int
    channels: str


def signature_for(source: Any, inputs: Any, parameters: Parameters) -> tuple[Dataset, Signature, list[str] | None]:
    """The dataset, the form of the model's inputs, and the class names of the columns that are not inputs."""
    source = getattr(source, "loader", source)
    if isinstance(source, Loader):
        data, given = source.dataset, source.engine.settings
        if given.detection:
            raise StokerError(
                "cannot export with fields=Detection: a bundle's model takes and gives arrays with a row a sample, and "
                "a detector has lists of objects. Save its weights, or use its own library's export."
            )
        fields, collate = given.fields, given.collate
        channels, dtype = "first" if given.channels_first else "last", given.dtype
    elif isinstance(source, Dataset):
        data, fields, collate, channels, dtype = source, None, None, parameters.channels, None
    else:
        raise TypeError(f"export takes the validation data as a stoker Loader or Dataset; got {describe(source)}.")
    if not len(data):
        raise StokerError("cannot export with an empty dataset: the result is checked on some of its samples.")
    nesting = _inputs(fields, data.schema, parameters) if inputs is None else inputs
    functions: dict[str, Any] = {name: Pad() for name in data.schema.named(Sequence)} | dict(collate or {})
    names = list(names_in(nesting))
    pads = {name: function for name, function in functions.items() if name in names or name + LENGTH in names}
    for name, function in pads.items():
        if type(function) is not Pad:
            raise StokerError(
                f"cannot export {describe(function)}, which collates the model's input {name!r}: it is Python code, "
                "and a bundle holds none. Use stoker.Pad, or move it into the model."
            )
    rounded = {name: dtype for name in data.schema.named(Image, Volume) if dtype and name in names}
    signature = Signature(mapped(nesting, str, list), pads, channels, rounded)
    listed = ["label", *data.schema.named(Mask)] if fields is None or isinstance(fields, str) else names_in(fields)
    others = [name for name in listed if name not in names and name in data.schema]
    return data, signature, _classes(data, sorted(others, key="label".__ne__))


def other_fields(source: Any, wanted: frozenset[str]) -> list[str]:
    """The columns that a loader's fields name besides the model's inputs."""
    source = getattr(source, "loader", source)
    fields = source.engine.settings.fields if isinstance(source, Loader) else None
    names = names_in(fields) if fields else ()
    return [name for name in names if name not in wanted and name in source.dataset.schema]


def columns_of(signature: Signature) -> frozenset[str]:
    """The dataset's columns that the inputs are made of."""
    lengths = {name + LENGTH for name in signature.pads}
    return frozenset(names_in(signature.nesting)).difference(lengths).union(signature.pads)


def _inputs(fields: Any, schema: Schema, parameters: Parameters) -> Any:
    if isinstance(fields, str):
        return fields
    if isinstance(fields, tuple | list):
        parts = [part for part in fields if part not in _BOOKKEEPING]
        if not isinstance(parts[0], str):
            return parts[0]
        # An optional argument may or may not have been given the next field.
        if parameters.most <= parameters.least or len(parts) <= parameters.least + 1:
            return parts[0] if parameters.least == 1 else parts[: parameters.least]
        raise _unclear(list(names_in(fields)))
    offered = dict(fields) if isinstance(fields, Mapping) else {name: name for name in schema}
    if fields is None:
        offered |= {name + LENGTH: name + LENGTH for name in schema.named(Sequence)}
    offered = {key: part for key, part in offered.items() if key not in (*_LABELS, *_BOOKKEEPING)}
    if named := {key: part for key, part in offered.items() if key in parameters.names}:
        return named
    names = [name for part in offered.values() for name in names_in(part)]
    pictures = [name for name in names if name in schema.named(Image, Volume)]
    rest = [name for name in names if name in schema and name not in schema.named(Mask)]
    for choice in (pictures, [name for name in names if name == "features"], rest):
        if len(choice) == 1 and parameters.least == 1:
            return choice[0]
    raise _unclear(names)


def _unclear(names: list[str]) -> StokerError:
    return StokerError(
        f"cannot tell which of {some(map(repr, names), 30)} the model takes. "
        'Name them, as in inputs="image" or inputs=("tokens", "tokens_length").'
    )


def _classes(data: Dataset, columns: list[str]) -> list[str] | None:
    for column in columns:
        kind = data.schema[column]
        if names := kind.classes or getattr(kind, "categories", None):
            # After a map that regroups the labels, these names would be wrong.
            return list(map(str, names)) if not kind.classes or data.tree.keeps_classes(column) else None
    return None
