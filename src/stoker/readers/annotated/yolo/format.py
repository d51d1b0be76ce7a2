"""The record of YOLO datasets."""

from stoker.readers.format import Format, Later

YOLO = Format(
    "YOLO",
    (),
    lambda head: False,
    reader=Later("stoker.readers.annotated.yolo.reader", "read_yolo"),
    layout=Later("stoker.readers.annotated.yolo.layout", "is_yolo"),
    splits=Later("stoker.readers.annotated.yolo.layout", "splits_of"),
    file_is_sample=True,
    checks_early=True,
)
