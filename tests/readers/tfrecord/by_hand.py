"""TFRecord files made from the format's description, which is quicker than importing TensorFlow."""

import struct

from stoker.readers.tfrecord.frames import checksum


def varint(number):
    number, encoded = number % 2**64, []
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def field(number, content):
    return bytes([number << 3 | 2]) + varint(len(content)) + content


def feature(values):
    """Bytes, a list of integers in one run, or a tuple of them with a field for each."""
    if isinstance(values, bytes):
        return field(1, field(1, values))
    if isinstance(values, tuple):
        return field(3, b"".join(b"\x08" + varint(value) for value in values))
    return field(3, field(1, b"".join(map(varint, values))))


def records(rows):
    content = b""
    for row in rows:
        example = field(1, b"".join(field(1, field(1, name.encode()) + field(2, feature(row[name]))) for name in row))
        length = struct.pack("<Q", len(example))
        content += length + struct.pack("<I", checksum(length)) + example + struct.pack("<I", checksum(example))
    return content
