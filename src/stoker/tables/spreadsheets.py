"""Writing cells that a spreadsheet shows, and does not run."""

import re
from typing import Any

_FORMULA = re.compile(r"(?!-?[0-9]+\Z)(\s*[-=+@]|[\t\r\n])")


def as_cell(value: Any) -> Any:
    """The value, after an apostrophe if it is text that a spreadsheet would take for a formula.

    >>> as_cell("=1+1"), as_cell("r2"), as_cell(-0.5)
    ("'=1+1", 'r2', -0.5)
    """
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value
