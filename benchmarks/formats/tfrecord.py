"""TFRecord with three raw 256x256 features a record, against tf.data."""

import os
import tempfile
from pathlib import Path

import numpy as np

import stoker
from benchmarks.compare import race, report

RECORDS, BATCH, SIDE, EPOCHS = 2048, 64, 256, 3
FEATURES = ("image", "label", "edges")


def write(tf, folder):
    rng = np.random.default_rng(0)
    paths = [str(folder / f"part-{shard}.tfrecord") for shard in range(4)]
    for path in paths:
        with tf.io.TFRecordWriter(path) as writer:
            for _ in range(RECORDS // len(paths)):
                raw = {name: tf.train.BytesList(value=[rng.bytes(SIDE * SIDE)]) for name in FEATURES}
                features = tf.train.Features(feature={name: tf.train.Feature(bytes_list=raw[name]) for name in raw})
                writer.write(tf.train.Example(features=features).SerializeToString())
    return paths


def tf_data(tf, paths, readers, calls):
    """Parsed a batch at a time, which is tf.data's quickest way. Its shuffle is only within a buffer."""
    spec = {name: tf.io.FixedLenFeature([], tf.string) for name in FEATURES}

    def parse(records):
        raw = tf.io.parse_example(records, spec)
        return {name: tf.reshape(tf.io.decode_raw(raw[name], tf.uint8), (-1, SIDE, SIDE)) for name in FEATURES}

    records = tf.data.TFRecordDataset(paths, num_parallel_reads=readers).shuffle(256)
    return records.batch(BATCH).map(parse, num_parallel_calls=calls).prefetch(tf.data.AUTOTUNE)


def epochs(batches):
    return lambda: sum(len(batch["image"]) for _ in range(EPOCHS) for batch in batches)


def main():
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
    import tensorflow as tf

    with tempfile.TemporaryDirectory() as scratch:
        os.environ["STOKER_CACHE"] = str(Path(scratch, "cache"))
        paths = write(tf, Path(scratch))
        mask = stoker.Mask((SIDE, SIDE), "uint8")
        data = stoker.read_tfrecord(paths).cast(image=stoker.Image((SIDE, SIDE), "uint8"), label=mask, edges=mask)
        with stoker.Loader(data, BATCH, shuffle=True) as loader:
            contenders = {
                "stoker": epochs(loader),
                "tf.data, one reader": epochs(tf_data(tf, paths, None, None)),
                "tf.data, one reader, parallel parsing": epochs(tf_data(tf, paths, None, tf.data.AUTOTUNE)),
                "tf.data, all parallel": epochs(tf_data(tf, paths, tf.data.AUTOTUNE, tf.data.AUTOTUNE)),
            }
            report("TFRecord, three raw 256x256 features, shuffled", race(contenders), unit="Records")
            print(f"\n```text\n{loader.stats}\n```")


if __name__ == "__main__":
    main()
