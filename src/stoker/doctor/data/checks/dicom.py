"""What only DICOM headers tell: the polarity, and the bit depth as stored."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from stoker.doctor.data.scanning.scan import Scan
from stoker.doctor.data.wording import short, verb
from stoker.doctor.report import Finding
from stoker.readers.dicom.header import Header
from stoker.readers.dicom.sources import Frames, Volumes


def note_depths(scan: Scan) -> None:
    """Replace the type that every file is rendered to with the bits that each one stores."""
    for name, _, row, header in _headers(scan):
        seen, layout = scan.columns[name], header.layout
        colours = "grey" if layout["photometric_interpretation"].startswith("MONOCHROME") else "colour"
        seen.codes[row] = scan.code(seen, colours, f"{layout.get('bits_stored') or layout['bits_allocated']}-bit")


def check_polarity(scans: list[Scan]) -> Iterator[Finding]:
    inverted, plain, as_stored = defaultdict(list), 0, None
    for scan in scans:
        for _, source, row, header in _headers(scan):
            if header.inverted:
                inverted[scan].append(row)
                as_stored = as_stored or (source if source.rendering.values != "display" else None)
                example = scan.part, as_stored or source
            else:
                plain += header.layout["photometric_interpretation"] == "MONOCHROME2"
    count = sum(map(len, inverted.values()))
    if not count or not plain:
        return
    part, source = example
    message = (
        f"The DICOM polarity is mixed: {count:,} {verb(count, 'image is', 'images are')} stored with white as the "
        f"lowest value (MONOCHROME1 or inverse), and {plain:,} with black (MONOCHROME2). "
    )
    if as_stored:
        message += f'With values="{source.rendering.values}", the first kind come out as negatives.'
    else:
        message += "stoker's values=\"display\" turns them all one way; pydicom's pixel_array does not."
    where = part.path or short(source.index.files.root)
    series = ", series=True" * isinstance(source, Volumes)
    # Reading the same dataset again would undo the fixes before this one.
    fix = f"{part.variable if as_stored else 'displayed'} = stoker.read_dicom({where!r}{series}, values='display')"
    files = [place for scan, rows in inverted.items() for place in scan.part.places(np.array(rows))]
    yield Finding("mixed_polarity", "error" if as_stored else "warning", message, files, fix)


def _headers(scan: Scan) -> Iterator[tuple[str, Frames | Volumes, int, Header]]:
    for name in scan.part.pictures:
        if not scan.columns[name].glimpsed:
            for source, slots, own in scan.part.raw.tree.origins(name, scan.rows):
                if isinstance(source, Frames | Volumes):
                    for row, file in zip(scan.rows[slots].tolist(), source.leading[own].tolist(), strict=True):
                        yield name, source, row, source.index.header(file)
