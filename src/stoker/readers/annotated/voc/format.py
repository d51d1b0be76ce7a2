"""The record of VOC datasets."""

from stoker.readers.format import Format, Later

VOC = Format(
    "VOC",
    (),
    lambda head: False,
    reader=Later("stoker.readers.annotated.voc.reader", "read_voc"),
    layout=Later("stoker.readers.annotated.voc.layout", "is_voc"),
    splits=Later("stoker.readers.annotated.voc.layout", "splits_of"),
    file_is_sample=True,
    checks_early=True,
)
