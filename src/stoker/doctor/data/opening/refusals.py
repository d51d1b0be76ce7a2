"""Files that no reader opens, alone or together, as findings."""

import re
from collections.abc import Callable

from stoker.core.errors import DataError, counted, is_refusal
from stoker.core.redaction import redacted_within
from stoker.dataset.dataset import Dataset
from stoker.doctor.data.checks.damage import cause_of
from stoker.doctor.data.wording import quoted, shell_path, without_cwd
from stoker.doctor.report import Finding

_ABSENT = re.compile("there is no file or folder at|no file matches")
_LINE = re.compile(r", line \d+")


def refusal(error: DataError, file: str) -> Finding:
    """No code makes up what a file lacks, so the fix checks it again. A path that is not there raises."""
    if _ABSENT.match(str(error)):
        raise error
    why, file = without_cwd(str(error)), redacted_within(file)
    kind = "unreadable" if is_refusal(error) else cause_of(why, file)
    line = _LINE.match(why.removeprefix(file))
    message = (why if file in why else f"{file}: {why}").removesuffix(".") + "."
    message += " Copy, download or save it again." * (kind != "unreadable")
    return Finding(kind, "error", message, [file + (line[0] if line else "")], f"stoker doctor {shell_path(file)}")


def unlike_shards(groups: list[dict[str, Dataset]], call: Callable[[list[str]], str]) -> list[Finding]:
    """Files whose names differ only by a number, in `groups` by their columns. `call` words the reading of some."""
    if len(groups) < 2 or len({re.sub(r"\d+", "", path) for group in groups for path in group}) > 1:
        return []
    usual = max(groups, key=len)
    columns = set(next(iter(usual.values())).schema)
    odd = {path: columns ^ set(data.schema) for group in groups for path, data in group.items()}
    # Files that have little in common are no shards.
    if not (files := [path for path in odd if odd[path] and 2 * len(odd[path] & columns) <= len(columns)]):
        return []
    message = (
        f"{counted(len(files), 'file has', 'files have')} other columns than the rest. "
        f"{files[0]} differs in {quoted(sorted(odd[files[0]]))}."
    )
    return [Finding("odd_columns", "error", message, files, f"alike = {call(list(usual))}")]
