"""Which file systems change a folder's times when a file is added to it. Mounted buckets and FAT do not."""

import os
import re

_MOUNTS = "/proc/self/mounts"
# How a space in a name is written.
_OCTAL = re.compile(r"\\([0-7]{3})")
_KEEPING = "ext2 ext3 ext4 xfs btrfs zfs f2fs bcachefs tmpfs overlay nfs nfs4 lustre gpfs beegfs ceph wekafs"


def keeps_folder_times(folder: str) -> bool:
    try:
        with open(_MOUNTS, "rb") as file:
            mounts = [os.fsdecode(line).split(" ") for line in file]
    except OSError:
        # On macOS and Windows, only the disk with the user's own files is known to.
        home = os.path.expanduser("~")
        return os.path.isdir(home) and os.stat(home).st_dev == os.stat(folder).st_dev
    # A later mount hides an earlier one at the same place.
    kinds = {_OCTAL.sub(lambda code: chr(int(code[1], 8)), place).rstrip("/"): kind for _, place, kind, *_ in mounts}
    real = os.path.join(os.path.realpath(folder), "")
    nearest = max((place for place in kinds if real.startswith(f"{place}/")), key=len, default="")
    return kinds.get(nearest) in _KEEPING.split()
