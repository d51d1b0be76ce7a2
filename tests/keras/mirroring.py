"""TensorFlow's strategies split each batch, and read ahead on threads of their own."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from stoker.keras import Feed
from tests.keras.feeding import QUIET, identity, shuffled

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


def check_two_devices_get_each_batch_once(folder):
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        model = identity(metrics=[keras.metrics.MeanMetricWrapper(lambda y, _: y, name="y")])
    feed, batches = Feed(shuffled()), [shuffled().batch(n // 3, n % 3)[1] for n in range(6)]

    history = model.fit(feed, epochs=3, steps_per_epoch=2, validation_data=Feed(shuffled()), **QUIET).history

    assert history["y"] == pytest.approx([np.concatenate(batches[n : n + 2]).mean() for n in (0, 2, 4)])
    assert (history["val_y"], feed.loader.epoch) == (pytest.approx([4.5] * 3), 2)
