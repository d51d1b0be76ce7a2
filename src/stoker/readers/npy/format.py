"""The record of NumPy's formats."""

from stoker.readers.format import Format, Later

MAGIC = b"\x93NUMPY"


def _is_npy(head: bytes) -> bool:
    first_member = head[30 : 30 + int.from_bytes(head[26:28], "little")]
    return head.startswith(MAGIC) or (head.startswith(b"PK\x03\x04") and first_member.endswith(b".npy"))


NPY = Format(
    "NumPy",
    (".npy", ".npz"),
    _is_npy,
    reader=Later("stoker.readers.npy.reader", "read_npy"),
    named_arrays=True,
    column="array",
    version_1_reader=Later("stoker.readers.npy.reader", "version_1_npy"),
)
