"""The record of COCO datasets."""

from stoker.readers.format import Format, Later

COCO = Format(
    "COCO",
    (),
    lambda head: False,
    reader=Later("stoker.readers.annotated.coco.reader", "read_coco"),
    layout=Later("stoker.readers.annotated.coco.layout", "is_coco"),
    splits=Later("stoker.readers.annotated.coco.layout", "splits_of"),
    file_is_sample=True,
    checks_early=True,
)
