"""`read_coco`: from its arguments to a dataset."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import partial

import numpy as np

from stoker.core.arguments import one_of
from stoker.core.errors import Refusal, counted
from stoker.core.extras import require
from stoker.core.redaction import redacted
from stoker.dataset.dataset import Dataset
from stoker.readers.annotated.annotations import Flaws
from stoker.readers.annotated.coco.document import place_in
from stoker.readers.annotated.coco.layout import Layout
from stoker.readers.annotated.coco.names import looked_for, shortened
from stoker.readers.annotated.coco.parsing import CocoFile
from stoker.readers.annotated.frames import Viewing
from stoker.readers.annotated.index import indexed
from stoker.readers.annotated.label_files.folders import folder_at
from stoker.readers.annotated.source import annotated_dataset
from stoker.storage.files.finding import PathLike
from stoker.storage.files.found import Files

_FORMAT = 2


def read_coco(
    annotations: PathLike,
    images: PathLike | None = None,
    *,
    split: str | None = None,
    masks: bool = False,
    keypoints: bool = False,
    crowd: bool = False,
    classes: Sequence[str] | None = None,
    other_classes: str = "raise",
    area: bool = False,
    missing: str = "raise",
    mode: str | None = "RGB",
    exif: bool | None = None,
    resized: bool | None = None,
    fast_decode: bool = False,
    local_copy: bool = False,
) -> Dataset:
    """A COCO dataset as the columns `image`, `boxes`, `labels`, `image_id` and `path`, with a row for each image.

    Boxes are xyxy in pixels, clipped to the image. An object whose box has nothing within the image is left out.
    `labels` are the file's category ids, and `data.classes` has each name at its id, with "" where there is none.
    The file is parsed once, and later openings map its index. It may have up to 16 GiB and 64 levels of nesting.

    Args:
        annotations: The JSON file, or the dataset's folder, as a path or URL.
        images: The folder of the images. By default it is looked for where COCO, Roboflow, CVAT, Label Studio and
            FiftyOne put it. No file outside it is read, whatever a `file_name` says.
        split: Which split of a folder to read, such as "train" or "val". A folder with only one needs none.
        masks: Add the column `masks`, from polygons and run lengths. They are drawn only when a batch wants them.
        keypoints: Add the column `keypoints`. A flip swaps those whose names differ only in left and right.
        crowd: Keep crowd regions, and add the column `crowd`, which marks them. CVAT's masks are no crowds.
        classes: The names of the categories, in the order that is to number them.
        other_classes: "drop" leaves out the objects whose category is not in `classes`. By default they are refused.
        area: Add the column `area`, as the file states it for COCO's evaluation, or else the box's. Transforms do
            not change it.
        missing: "drop" leaves out images without a file and, with `masks`, objects without a segmentation.
        mode: "RGB" or "L" gives uint8. None keeps the stored channels and type.
        exif: By default photos are upright, and annotations that state a photo's stored size turn with it. Those that
            fit both ways are refused: True says that they are for the upright photo, and False that they are for the
            stored pixels, which it then delivers.
        resized: What to do where an image does not have its stated size. True scales the annotations to it, and False
            takes them as they are. By default it is refused.
        fast_decode: Decode a JPEG smaller if it is at least twice the size of its resized output, which changes
            pixels a little.
        local_copy: Copy each image to the cache folder when it is first read.
    """
    viewing = Viewing(mode, exif, resized, fast_decode)
    one_of("missing", missing, ("raise", "drop"))
    one_of("other_classes", other_classes, ("raise", "drop"))
    for name, flag in {"masks": masks, "keypoints": keypoints, "crowd": crowd, "area": area}.items():
        one_of(name, flag, (True, False))
    if masks:
        require("pycocotools", "detection")
    layout, images = Layout(annotations), None if images is None else folder_at(images)
    drops, path = missing == "drop", layout.file(split, keypoints)
    flags = bool(masks), bool(keypoints), bool(crowd), bool(area)
    file = CocoFile(path, *flags, _checked(classes), other_classes == "drop", masks and drops)
    found = indexed(path, (_FORMAT, {**vars(file), "path": None}), file.version, file.annotations)

    written = os.fsdecode(np.asarray(found.names).tobytes()).split("\0")[:-1]
    folder, dropped = layout.pictures(path, written, images)
    names = shortened(written, dropped)
    if dropped and len(set(names)) < len(set(written)):
        name = Counter(shortened(list(set(written)), dropped)).most_common(1)[0][0]
        raise Refusal(f"{path} has a {name!r} in several folders, and {folder} has one. Pass their folder as images=.")
    names, lost, unnamed = looked_for(names, folder, layout.folders)
    if len(lost) == len(names):
        raise Refusal(f"{path} lists pictures, such as {names[0]}, that are not in {folder}. Pass theirs as images=.")
    flaws, notes = Flaws(), [f"Left out {counted(len(lost), 'image')} without a file."] * bool(lost)
    notes += [f"Left out {counted(unnamed, 'file')} in {folder} that {path} does not list."] * bool(unnamed)
    advice = f'Of its {len(names):,} images, {len(lost):,} lack a file. Pass missing="drop" to leave those out.'
    for row in lost:
        record = flaws.accept if drops else flaws.refuse
        record("picture", f"{redacted(path)}, images[{row}]", f"{names[row]} is not in {redacted(folder)}. {advice}")
    rows = np.delete(np.arange(len(names)), lost) if lost else None
    files = Files.named(folder, names, local_copy)
    return annotated_dataset(found, files, viewing, partial(_place, path), rows, notes, flaws)


def _place(path: str, row: int, number: int) -> str:
    return place_in(path, number - 1)


def _checked(classes: Sequence[object] | None) -> tuple[str, ...] | None:
    if classes is None:
        return None
    if isinstance(classes, str | set | frozenset | dict):
        raise TypeError(f"classes must be a list, whose order numbers them; got {classes!r}.")
    return tuple(map(str, classes))
