"""Epochs of Keras's `fit` on JPEGs, against tf.data and a PyDataset. The model is tiny, so loading sets the pace."""

import os
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import stoker
from benchmarks.compare import race, report
from stoker import transforms as T
from stoker.cli.shapes import write_shapes
from stoker.devices.cpus import cpu_share

BATCH, SIDE = 64, 224


def tf_data(tf, paths, labels):
    def load(path, label):
        pixels = tf.io.decode_jpeg(tf.io.read_file(path), 3)
        return tf.image.resize(pixels, (SIDE, SIDE), antialias=True) / 255, label

    rows = tf.data.Dataset.from_tensor_slices((paths, labels)).shuffle(len(paths))
    return rows.map(load, num_parallel_calls=tf.data.AUTOTUNE).batch(BATCH).prefetch(tf.data.AUTOTUNE)


def py_dataset(keras, paths, labels):
    class Photos(keras.utils.PyDataset):
        def __len__(self):
            return len(paths) // BATCH

        def __getitem__(self, n):
            rows = slice(n * BATCH, (n + 1) * BATCH)
            pixels = [Image.open(path).resize((SIDE, SIDE), Image.Resampling.BILINEAR) for path in paths[rows]]
            return np.stack(pixels) / np.float32(255), labels[rows]

    return Photos(workers=cpu_share())


def main():
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="2", KERAS_BACKEND="tensorflow")
    import keras
    import tensorflow as tf

    layers = [keras.Input((SIDE, SIDE, 3)), keras.layers.MaxPooling2D(1, 32), keras.layers.Flatten()]
    model = keras.Sequential([*layers, keras.layers.Dense(4, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    with tempfile.TemporaryDirectory() as scratch:
        data = stoker.read_images(write_shapes(Path(scratch), each=64))
        data = stoker.concat(*[data] * 4).transform(T.Resize((SIDE, SIDE)), T.Normalize(0, 1))
        paths, labels = [str(Path(scratch, path)) for path in data.column("path")], data.column("label")
        loader = stoker.Loader(data, BATCH, shuffle=True, fields=("image", "label"))
        inputs = {
            "stoker": stoker.keras.Feed(loader),
            "stoker through tf.data": stoker.tensorflow.as_dataset(loader),
            "tf.data": tf_data(tf, paths, labels),
            "PyDataset with Pillow, on threads": py_dataset(keras, paths, labels),
        }

        def epoch(batches):
            return lambda: model.fit(batches, shuffle=False, verbose=0) and len(data)

        report("Keras's fit on JPEGs", race({name: epoch(x) for name, x in inputs.items()}, 3), unit="Images")


if __name__ == "__main__":
    main()
