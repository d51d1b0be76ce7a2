import io
import struct
import tarfile
from pathlib import Path

from stoker.readers.tfrecord.frames import checksum
from tests.samples import encoded, photo


def field(number, content):
    size = len(content)
    return bytes([number << 3 | 2, *([size] if size < 128 else [size & 127 | 128, size >> 7])]) + content


Path("scenes").mkdir()
with open("scenes/train-00000-of-00001", "wb") as file:
    for row in range(8):
        pixels = photo(32, 32, row)
        values = {
            b"image": (1, pixels.tobytes()),
            b"edges": (1, (pixels[..., 0] > 128).tobytes()),
            b"label": (3, b"\1"),
        }
        entries = (field(1, name) + field(2, field(kind, field(1, value))) for name, (kind, value) in values.items())
        record = field(1, b"".join(field(1, entry) for entry in entries))
        for part in (struct.pack("<Q", len(record)), record):
            file.write(part + struct.pack("<I", checksum(part)))

for shard in range(2):
    with tarfile.open(f"pets-{shard:03}.tar", "w") as archive:
        for row in range(4):
            for suffix, content in [("jpg", encoded(photo(32, 32, row))), ("cls", b"%d" % shard)]:
                member = tarfile.TarInfo(f"{shard}{row}.{suffix}")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
