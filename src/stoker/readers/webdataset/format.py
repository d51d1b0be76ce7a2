"""The record of WebDataset shards."""

from stoker.readers.format import Format, Later
from stoker.storage.files.shards import inflated_head


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


TARS = Format(
    "tar",
    (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"),
    lambda head: is_tar(head) or is_tar(inflated_head(head)),
    reader=Later("stoker.readers.webdataset.reader", "read_webdataset"),
    serving_reader=Later("stoker.readers.webdataset.reader", "tars_as_trained"),
)
