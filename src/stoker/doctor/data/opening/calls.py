"""A reader's call, to make and to show as code, and its arguments as people write them."""

import ast
import re
from dataclasses import dataclass, field
from typing import Any

from stoker.core.errors import Refusal
from stoker.dataset.dataset import Dataset
from stoker.readers.caught_warnings import caught_warnings
from stoker.readers.format import Format, Reader
from stoker.readers.late_refusals import late_refusals

_TYPES = {"str": str, "int": int, "float": float, "bool": bool}


@dataclass(eq=False)
class Call:
    """The doctor adds to `options` as it learns what the data needs, so the code is made last."""

    format: Format
    where: str | list[str]
    options: dict[str, Any] = field(default_factory=dict)

    def open(self) -> Dataset:
        return read_anyway(self.format.reader, self.where, **self.options)

    def code(self) -> str:
        reader, arguments = f"stoker.{self.format.reader_name}", [repr(self.where), *spelt(self.options)]
        if self.format.checks_early and self._is_refused():
            reader, arguments = "stoker.doctor.read_anyway", [reader, *arguments]
        return f"{reader}({', '.join(arguments)})"

    def check_options(self) -> None:
        known = self.format.arguments
        if unknown := [name for name in self.options if name not in known]:
            raise ValueError(f"{self.format.reader_name} has no argument {unknown[0]!r}. It has {', '.join(known)}.")

    def _is_refused(self) -> bool:
        try:
            with caught_warnings([]):
                self.format.reader(self.where, **self.options)
        except Refusal:
            return True
        return False


def read_anyway(reader: Reader, source: Any, /, **options: Any) -> Dataset:
    """Open data that its reader refuses for a few of the files, so that those can be left out.

    No file is misread: one that would have been refused at opening is refused when it is read. A faulty
    annotation is left out, so its picture lacks that object.

    Args:
        reader: `stoker.read_images`, `stoker.read_nifti`, or a reader of annotations.
        source: Its first argument.
        **options: Its other arguments.
    """
    with late_refusals():
        return reader(source, **options)


def spelt(options: dict[str, Any]) -> list[str]:
    """Arguments as code.

    >>> spelt({"types": {"zip": str}})
    ["types={'zip': str}"]
    """
    return [re.sub(r"<class '(\w+)'>", r"\1", f"{name}={value!r}") for name, value in options.items()]


def literal(text: str) -> Any:
    """A Python literal, in which a dict's values may be str, int, float or bool. Raises ValueError for other text.

    >>> literal("[3, 2]"), literal("{'zip': str}")
    ([3, 2], {'zip': <class 'str'>})
    """
    try:
        node = ast.parse(text.strip(), mode="eval").body
        if not isinstance(node, ast.Dict):
            return ast.literal_eval(node)
        values = (_TYPES[v.id] if isinstance(v, ast.Name) else ast.literal_eval(v) for v in node.values)
        return dict(zip((key and ast.literal_eval(key) for key in node.keys), values, strict=True))
    except (SyntaxError, KeyError, TypeError) as error:
        raise ValueError(f"{text!r} is no Python literal.") from error
