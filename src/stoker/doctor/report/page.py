"""A report as one HTML page, which loads nothing and runs no script."""

import base64
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

import jinja2

from stoker.core.errors import printable
from stoker.doctor.report.finding import Finding, file_at
from stoker.doctor.report.summary import Splits, duration, tally
from stoker.storage.atomic import atomic_write
from stoker.storage.cache.permissions import mode_showing

_CLASSES_SHOWN = 30


def write_page(
    path: str | os.PathLike[str],
    findings: Sequence[Finding],
    classes: Splits,
    thumbnails: Mapping[str, bytes],
    **texts: object,
) -> None:
    """`texts` are the report's `subject`, `setup`, `stages` and `unit`, which the template shows as they are."""
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(duration=duration, number="{:,}".format)
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    totals = Counter[str]()
    for counts in classes.values():
        totals.update(counts)
    page = template.render(
        **texts,
        findings=findings,
        splits=classes,
        tally=tally(findings),
        pictures={name: base64.b64encode(jpeg).decode() for name, jpeg in thumbnails.items()},
        class_count=len(totals),
        classes=_ends([name for name, _ in totals.most_common()]),
        largest=max((count for counts in classes.values() for count in counts.values()), default=1),
    )
    with atomic_write(Path(path), mode_showing(map(file_at, thumbnails), Path(path))) as file:
        file.write(printable(page).encode())


def _ends(classes: list[str]) -> list[str | None]:
    """The largest and the smallest, with None for those between."""
    half = _CLASSES_SHOWN // 2
    return [*classes] if len(classes) <= _CLASSES_SHOWN else [*classes[:half], None, *classes[-half:]]
