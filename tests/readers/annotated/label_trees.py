"""Writing folders of pictures and label files."""

import zipfile

import numpy as np
from PIL import Image

from tests.samples import encoded

PICTURE = encoded(np.zeros((100, 100, 3), np.uint8))


def turned_photo(height, width, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return encoded(np.zeros((height, width, 3), np.uint8), exif=exif)


def write(root, files):
    """A file whose content is None is a picture of 100x100."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        content = PICTURE if content is None else content
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def zipped(root):
    with zipfile.ZipFile(root.with_suffix(".zip"), "w") as archive:
        for file in filter(lambda path: path.is_file(), root.rglob("*")):
            archive.write(file, file.relative_to(root))
    return f"zip://::{root.with_suffix('.zip')}"


def column(data, name):
    return [np.asarray(sample[name]).tolist() for sample in data]


def classes_of(data):
    return list(data.schema["labels"].classes)
