"""TFRecord files beside tf.data, and tar shards beside an index made with tarfile."""

import io
import json
import os
import tarfile
from functools import cache, partial

import numpy as np
from PIL import Image

import stoker
from benchmarks.breadth.rows.of_arrays import RANDOM, first_batch, floats, opening
from benchmarks.breadth.workload import Contest, Goal, Items, epoch, loops, workload

SHARDS = 4


@cache
def jpeg(side):
    content = io.BytesIO()
    coarse = Image.fromarray(RANDOM.integers(0, 256, (side // 8, side // 8, 3), np.uint8))
    coarse.resize((side, side), Image.BICUBIC).save(content, "JPEG", quality=90)
    return content.getvalue()


def write_records(folder, count, values, compression=""):
    """Gives what opens them in tf.data: shuffled, and parsed a batch at a time."""
    import tensorflow as tf

    paths, shapes = [str(folder / f"part-{shard}.tfrecord") for shard in range(SHARDS)], {}
    for path in paths:
        with tf.io.TFRecordWriter(path, compression) as writer:
            for row in range(count // SHARDS):
                example = tf.train.Example()
                for name, own in values(row).items():
                    kind = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type(own[0])]
                    getattr(example.features.feature[name], kind).value.extend(own)
                    shapes.setdefault((name, type(own[0])), set()).add(len(own))
                writer.write(example.SerializeToString())
    types = {bytes: tf.string, float: tf.float32, int: tf.int64}
    features = {
        name: tf.io.FixedLenFeature([] if lengths == {1} else [*lengths], types[kind])
        if len(lengths) == 1
        else tf.io.FixedLenSequenceFeature([], types[kind], allow_missing=True)
        for (name, kind), lengths in shapes.items()
    }

    def parsed(records):
        batch = tf.io.parse_example(records, features)
        if "image" in batch:
            batch["image"] = tf.map_fn(
                partial(tf.io.decode_jpeg, channels=3), batch["image"], fn_output_signature=tf.uint8
            )
        return batch

    def opened():
        records = tf.data.TFRecordDataset(paths, compression).shuffle(10_000).batch(64)
        return records.map(parsed, tf.data.AUTOTUNE).prefetch(tf.data.AUTOTUNE)

    return opened


def scalars(width, row):
    return {"label": [row % 10], **{f"f{column}": [row / 7] for column in range(width)}}


def tokens(most, row):
    return {"label": [row % 10], "tokens": RANDOM.integers(0, 50_000, RANDOM.integers(most // 4, most)).tolist()}


def vectors(width, row):
    return {"label": [row % 10], "x": floats(width).tolist()}


def pictures(side, row):
    return {"label": [row % 10], "image": [jpeg(side)]}


for title, values, compression, goal, sizes in (
    ("single numbers", scalars, "", Goal.OWN, {"4 features": (8000, 4), "40": (2000, 40)}),
    ("token lists", tokens, "", Goal.OWN, {"up to 64": (8000, 64), "up to 1,024": (2000, 1024)}),
    ("vectors, in gzip", vectors, "GZIP", Goal.OWN, {"16 floats": (8000, 16), "1,024": (1000, 1024)}),
    ("JPEGs", pictures, "", Goal.OWN, {"32 pixels": (2000, 32), "256": (256, 256)}),
):

    @workload(f"TFRecord, {title}", "read_tfrecord", goal, sizes)
    def records(size, folder, values=values, compression=compression):
        plain = write_records(folder, size[0], partial(values, size[1]), compression)()
        make = partial(stoker.Loader, stoker.read_tfrecord(folder), 64, shuffle=True)
        turns = {"tf.data": lambda: sum(len(batch["label"]) for batch in plain)}
        return Contest(partial(epoch, make()), turns, partial(epoch, make(workers=0)))


def touched(folder):
    """So that its indexes are made again."""
    for path in folder.iterdir():
        os.utime(path)
    return folder


def members(side, row):
    array = io.BytesIO()
    np.save(array, floats(side))
    about = json.dumps({"id": row, "tags": ["a", "b"]}).encode()
    return {"jpg": jpeg(side), "cls": b"%d" % (row % 10), "json": about, "txt": b"a photo", "npy": array.getvalue()}


def write_tars(folder, count, side, suffixes):
    for shard in range(SHARDS):
        with tarfile.open(folder / f"part-{shard}.tar", "w") as archive:
            for row in range(shard, count, SHARDS):
                for suffix, content in members(side, row).items():
                    if suffix in suffixes:
                        member = tarfile.TarInfo(f"{row:06}.{suffix}")
                        member.size = len(content)
                        archive.addfile(member, io.BytesIO(content))


DECODERS = {
    "jpg": lambda content: np.array(Image.open(io.BytesIO(content)).convert("RGB")),
    "cls": int,
    "json": json.loads,
    "txt": bytes.decode,
    "npy": lambda content: np.load(io.BytesIO(content)),
}


def tar_items(folder):
    """Reading members at their offsets is faster than the webdataset package."""
    samples = {}
    for path in sorted(folder.iterdir()):
        with tarfile.open(path) as archive:
            for member in archive:
                key, _, suffix = member.name.partition(".")
                samples.setdefault((path, key), []).append((suffix, member.offset_data, member.size))
    rows = list(samples.items())

    def item(row):
        (path, key), places = rows[row]
        sample = {"__key__": key}
        with open(path, "rb") as file:
            for suffix, offset, size in places:
                file.seek(offset)
                sample[suffix] = DECODERS[suffix](file.read(size))
        return sample

    return Items(len(rows), item)


for title, suffixes, sizes in (
    ("JPEGs and classes", ("jpg", "cls"), {"32 pixels": (1000, 32), "256": (256, 256)}),
    (".npy, .json and .txt", ("npy", "json", "txt"), {"32 floats": (1000, 32), "2,048": (1000, 2048)}),
):

    @workload(f"Tar shards, {title}", "read_webdataset", Goal.OWN, sizes)
    def tars(size, folder, suffixes=suffixes):
        write_tars(folder, *size, suffixes)
        return loops(stoker.read_webdataset(folder), tar_items(folder), 64)


for title, reached in (("for the first time", touched), ("again", str)):

    @workload(f"Opening TFRecord {title}", "read_tfrecord", Goal.OPENING, {"1,000 records": 1000, "20,000": 20_000})
    def opening_records(count, folder, reached=reached):
        opened = write_records(folder, count, partial(tokens, 64))
        ours = first_batch(lambda: stoker.Loader(stoker.read_tfrecord(reached(folder)), 64, shuffle=True))
        return Contest(ours, {"tf.data": first_batch(opened)})

    @workload(f"Opening tar shards {title}", "read_webdataset", Goal.OPENING, {"200 samples": 200, "2,000": 2000})
    def opening_tars(count, folder, reached=reached):
        write_tars(folder, count, 32, ("jpg", "cls"))
        return opening(lambda: stoker.read_webdataset(reached(folder)), partial(tar_items, folder))
