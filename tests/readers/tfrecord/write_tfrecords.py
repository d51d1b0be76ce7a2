"""Has TensorFlow write the files of test_tfrecord.py into the folder that is its argument."""

import io
import sys
from pathlib import Path

import numpy as np

from tests.samples import encoded, photo

INTEGERS = [0, -1, 127, 128, 2**63 - 1, -(2**63), 300]


def mixed(row):
    return {
        "label": [row % 3],
        "big": [INTEGERS[row % 7], row],
        "weight": [row / 4],
        "name": [f"café {row}".encode()],
        "story": [b"word " * 40 * row],
        "picture": [encoded(photo(8 + row, 9, row), "PNG")],
        "outline": [encoded(outline(row), "PNG")],
        "blob": [bytes([0, 255]) * row],
        "tokens": list(range(row % 4)),
        "tags": [b"a", b"bc"][: row % 3],
        **({"note": [b"odd"]} if row % 2 else {}),
    }


def outline(row):
    return (photo(8 + row, 9, row)[..., 0] > 128).astype(np.uint8) * 7


def scene(row):
    """An image, its labels and its edges, each of which tells its row."""
    rng = np.random.default_rng(row)
    return rng.integers(0, 256, (12, 16, 3), np.uint8), np.full((12, 16), row, np.int32), rng.random((12, 16), "f")


def tensors(row):
    """Arrays of every type, with its extreme values, and of shapes that are fixed, vary, or are empty."""
    rng = np.random.default_rng(row)
    arrays = {
        dtype: np.frombuffer(rng.bytes(6 * np.dtype(dtype).itemsize), dtype).reshape(2, 3)
        for dtype in ("f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "c8", "c16")
    }
    return arrays | {
        "flags": rng.random(3) < 0.5,
        "scalar": np.array(row, "i4"),
        "steps": rng.random((row * 70, 2), "f4"),
        "grid": rng.random((row + 1, row + 2)),
    }


def with_gap(name, values, gap):
    """Four records, of which the third has `gap` as the feature's list, or lacks it if that is None."""
    rows = [{"row": [row], name: values} for row in range(4)]
    rows[2] = {"row": [2]} if gap is None else {"row": [2], name: gap}
    return rows


GAPS = {
    "absent label": ("label", [1], None),
    "empty label": ("image/class/label", [1], []),
    "absent target": ("target", [0.5, 1.5], None),
    "absent int": ("age", [17031839100], None),
    "empty float": ("fare", [1.5], []),
    "absent vector": ("embedding", [0.5, 1.5], None),
    "empty list": ("tokens", [4, 5], []),
    "no objects": ("image/object/class/label", [3], []),
    "absent text": ("name", [b"cat"], None),
    "absent text label": ("label", [b"cat"], None),
    "absent camel label": ("classId", [3], None),
    "absent picture": ("image", [encoded(photo(8, 9, 0), "PNG")], None),
    "huge id": ("id", [2**60 + 1], None),
}


def main(folder):
    import tensorflow as tf

    def feature(values):
        if values and isinstance(values[0], bytes):
            return tf.train.Feature(bytes_list={"value": values})
        kind = "float_list" if values and isinstance(values[0], float) else "int64_list"
        return tf.train.Feature(**{kind: {"value": values}})

    def features(row):
        return {"feature": {name: feature(values) for name, values in row.items()}}

    def write(name, rows, compression=""):
        with tf.io.TFRecordWriter(str(folder / name), compression) as writer:
            for row in rows:
                message = tf.train.Example(features=features(row)) if isinstance(row, dict) else row
                writer.write(message if isinstance(message, bytes) else message.SerializeToString())

    def sequence(context, **lists):
        steps = {name: {"feature": [feature(values) for values in rows]} for name, rows in lists.items()}
        return tf.train.SequenceExample(context=features(context), feature_lists={"feature_list": steps})

    for compression in ("", "GZIP", "ZLIB"):
        (folder / f"mixed{compression}").mkdir()
        for shard, rows in enumerate([range(4), [], range(4, 9)]):
            write(f"mixed{compression}/part-{shard:05}-of-00003", map(mixed, rows), compression)
    names = ("image", "label", "edges")
    write("scenes.tfrecord", ({n: [a.tobytes()] for n, a in zip(names, scene(r), strict=True)} for r in range(260)))
    write("five.tfrecord", ({"row": [row], "bytes": [bytes([row]) * 20]} for row in range(5)))
    write("gaps.tfrecord", [{"x": [4, 5]}, {"x": []}, {}, {"x": [9]}])
    for name, gap in GAPS.items():
        write(f"{name}.tfrecord", with_gap(*gap))
    write("no label in context.tfrecord", [sequence({"label": [1]}, x=[[1.0]]), sequence({}, x=[[2.0]])])

    def serialized(values):
        return tf.io.serialize_tensor(values).numpy()

    def saved(values):
        np.save(file := io.BytesIO(), np.asarray(values, order="F"))
        return file.getvalue()

    for name, pack in (("tensors", serialized), ("saved", saved)):
        write(f"{name}.tfrecord", ({n: [pack(a)] for n, a in tensors(row).items()} for row in range(3)))
    write("other tensors.tfrecord", [{"x": [serialized(tf.ones(3, tf.bfloat16))], "words": [serialized(["a", "b"])]}])
    write("bare tensors.tfrecord", [serialized([1.0, 2.0])])
    write("like tensors.tfrecord", [{"x": [serialized([1.0, 2.0]) + bytes(2)]}])
    write("printable.tfrecord", [{"x": [b"123"]}])
    write("kinds.tfrecord", [{"x": [1]}, {"x": [1.5]}])
    write("foreign.tfrecord", [{"x": [1]}, b"plain words, not a message", {"x": [3]}])
    write("lines.tfrecord", [b"plain words, not a message"])
    frames = [[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]]
    first = sequence({"id": [1]}, frames=frames, id=[[7], [8]], words=[[b"a"], [b"b"]], boxes=[[1, 2], [], [3]])
    write("frames.tfrecord", [first, sequence({"id": [2]}, frames=[[7.0, 8.0]], id=[])])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
