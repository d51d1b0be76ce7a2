"""The profile and the batch checks on Keras and tf.data."""

import os
import sys
import time

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import stoker.keras
from stoker import transforms as T
from stoker.doctor.batches.checks import check_batches
from stoker.doctor.speed.profiling import profile
from stoker.doctor.speed.watching import watch

ALPHABET = 35


def alarms(report):
    """Advice on workers depends on the cores, and `slow_storage` on the disk."""
    varying = ("too_few_workers", "too_many_workers", "slow_storage")
    return {f.kind: f for f in report.findings if f.severity != "note" and f.kind not in varying}


def kinds(report):
    return {finding.kind for finding in report.findings}


def check(*args, **options):
    return alarms(check_batches(*args, seconds=600, **options))


@pytest.fixture(scope="module")
def paths(shared):
    return sorted(map(str, shared.glob("flowers/val/*/*.jpg")))[:16]


@pytest.fixture(scope="module")
def pixels(paths):
    return np.stack([np.asarray(Image.open(path).resize((16, 16))) for path in paths]).astype(np.float32)


def convnet(*first, loss="sparse_categorical_crossentropy"):
    layers = keras.layers.Conv2D(2, 3), keras.layers.BatchNormalization(), keras.layers.GlobalAveragePooling2D()
    model = keras.Sequential([keras.Input((16, 16, 3)), *first, *layers, keras.layers.Dense(4)])
    model.compile(loss=loss)
    return model


@pytest.fixture(scope="module")
def model():
    return convnet()


@pytest.mark.parametrize(
    ("spoil", "kind"),
    [
        (lambda x, y: (x / 255, y), None),
        (lambda x, y: (x.astype(float) / 255, y.astype(float)), None),
        (lambda x, y: {"image": x / 255, "label": y, "index": y}, None),
        (lambda x, y: (x, y), "not_scaled"),
        (lambda x, y: (x.astype(np.uint8), y), "not_scaled"),
        (lambda x, y: (x / 255 / 255, y), "scaled_twice"),
        (lambda x, y: (np.moveaxis(x, -1, 1) / 255, y), "channel_order"),
        (lambda x, y: (x[..., :1] / 255, y), "feature_width"),
        (lambda x, y: (x[:, :12] / 255, y), "feature_width"),
        (lambda x, y: (x[:5].swapaxes(0, 1) / 255, y[:5]), "batch_axis"),
        (lambda x, y: (x / 255, y + 1), "label_range"),
        (lambda x, y: (x / 255, np.eye(4)[y]), "wrong_type"),
        (lambda x, y: (x / 255, y.astype(str)), "numbers_as_text"),
    ],
)
def test_each_fault_is_found_and_the_model_is_unchanged(model, pixels, spoil, kind):
    before = model.get_weights()

    assert set(check([spoil(pixels, np.arange(16) % 4)], model)) == ({kind} if kind else set())
    assert all(map(np.array_equal, model.get_weights(), before))
    assert not any("_assert_input_compatibility" in vars(layer) for layer in model.layers)


def test_a_model_that_rescales(pixels):
    model, labels = convnet(keras.layers.Rescaling(1 / 255)), np.arange(16) % 4

    assert check([(pixels, labels)], model) == {}
    assert set(check([(pixels / 255, labels)], model)) == {"scaled_twice"}


def test_subclassed_models_built_or_not():
    class Net(keras.Model):
        def __init__(self, **options):
            super().__init__(**options)
            self.dense = keras.layers.Dense(2)

        def call(self, x):
            return self.dense(x)

    model, batches = Net(), [(np.ones((4, 9), np.float32), np.array([0, 1, 0, 1]))]

    assert check(batches, model) == {} and not model.weights
    model(np.ones((1, 5), np.float32))
    assert "takes 5 features, but is given 9" in check(batches, model)["feature_width"].message


class Plates(keras.utils.PyDataset):
    def __init__(self, paths, divisions, opener=open):
        super().__init__()
        self.paths, self.divisions, self.opener = paths, divisions, opener

    def __len__(self):
        return len(self.paths) // 4

    def __getitem__(self, number):
        images = []
        for path in self.paths[4 * number : 4 * number + 4]:
            with self.opener(path, "rb") as file:
                images.append(np.asarray(Image.open(file).resize((128, 128))))
        return np.stack(images) / 255**self.divisions, np.eye(ALPHABET)[np.arange(28).reshape(4, 7)]


def test_licence_plates_on_a_mounted_drive_divided_twice(paths):
    def drive_open(path, mode):
        time.sleep(0.05)
        return open(path, mode)

    assert "slow_storage" in kinds(profile(Plates(paths, 2, drive_open), batches=3, seconds=60))
    assert set(check(Plates(paths, 2))) == {"scaled_twice"}
    assert alarms(profile(Plates(paths, 1), seconds=60)) == check(Plates(paths, 1)) == {}


def test_records_whose_iterator_is_advanced_twice(tmp_path):
    path = str(tmp_path / "records.tfrecord")
    with tf.io.TFRecordWriter(path) as writer:
        for number in range(260):
            writer.write(np.full(12, number % 256, np.uint8).tobytes())

    def batches(twice):
        records = tf.data.TFRecordDataset(path).as_numpy_iterator()
        for record in records:
            image, label = (
                np.frombuffer(data, np.uint8)[None] for data in (record, next(records) if twice else record)
            )
            yield image, label

    message = check(batches(twice=True), samples=260)["wrong_length"].message
    assert "130 samples, where 260" in message and "advanced twice" in message
    assert check(batches(twice=False), samples=260) == {}


def decode(path):
    return tf.image.resize(tf.io.decode_jpeg(tf.io.read_file(path), 3), (16, 16)) / 255, 0


def flip(image, label):
    return tf.image.random_brightness(image, 0.1), label


def test_a_healthy_tf_data_pipeline_is_timed_by_function(paths, model):
    files = tf.data.Dataset.from_tensor_slices(paths)
    dataset = files.shuffle(16).map(decode, num_parallel_calls=2).map(flip).batch(4).prefetch(1)

    report = profile(dataset, seconds=60)

    assert alarms(report) == check(dataset, model) == {}
    assert {"map: decode", "map: flip"} <= {stage.partition(" (test_on_keras.py:")[0] for stage in report.stages}


def test_python_inside_tf_data_is_traced_on_its_threads(tmp_path):
    def samples():
        for number in range(32):
            yield len(os.listdir(tmp_path)) + number

    def slow(number):
        total = 0
        for step in range(20_000):
            total += step
        return np.int64(total)

    listing = tf.data.Dataset.from_generator(samples, output_signature=tf.TensorSpec((), tf.int64)).batch(4)
    looping = tf.data.Dataset.range(8).map(lambda number: tf.numpy_function(slow, [number], tf.int64)).batch(2)

    assert "os.listdir(tmp_path)" in alarms(profile(listing, seconds=60))["listing_per_sample"].message
    assert set(alarms(profile(looping, seconds=60))) == {"gil_bound"}


def test_tf_data_augmentation_that_repeats(pixels):
    dataset = tf.data.Dataset.from_tensor_slices((np.tile(pixels / 255, (2, 1, 1, 1)), np.zeros(32)))
    fixed = dataset.map(lambda x, y: (tf.image.stateless_random_brightness(x, 0.1, (1, 2)), y))

    assert "before cache()" in check(dataset.map(flip).cache().batch(8))["repeated_augmentation"].message
    assert set(check(fixed.batch(8))) == {"repeated_augmentation"}
    assert check(dataset.cache().map(flip).batch(8)) == {}


def test_tf_data_that_decodes_large_files_into_small_samples(tmp_path):
    path = tmp_path / "large.jpg"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (600, 600, 3), np.uint8)).save(path, quality=95)
    dataset = tf.data.Dataset.from_tensor_slices([str(path)] * 6).map(decode)

    assert set(alarms(profile(dataset.batch(2), seconds=60))) == {"repeated_decoding"}
    assert alarms(profile(dataset.cache().batch(2), seconds=60)) == {}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells how long threads wait for a core")
def test_tf_data_that_sleeps_while_it_reads_in_its_own_operations(paths):
    from tensorflow.python.data.experimental.ops.testing import sleep

    dataset = tf.data.Dataset.from_tensor_slices(paths[:3]).map(tf.io.read_file).apply(sleep(300_000))

    assert "slow_storage" in kinds(profile(dataset, seconds=60))


@pytest.mark.parametrize(("kind", "group"), [("PyDataset", 1), ("tf.data", 1), ("tf.data", 2)])
def test_a_watched_fit_trains_as_an_unwatched_one(kind, group):
    x, y = np.random.default_rng(0).random((12, 2), np.float32), np.arange(12) % 2

    class Rows(keras.utils.PyDataset):
        def __len__(self):
            return 3

        def __getitem__(self, number):
            return x[4 * number : 4 * number + 4], y[4 * number : 4 * number + 4]

    def source():
        if kind == "tf.data":
            # The filter hides its length.
            return tf.data.Dataset.from_tensor_slices((x, y)).filter(lambda x, y: True).batch(4)
        return Rows()

    def fitted(train, held_out):
        model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, kernel_initializer="ones")])
        model.compile("sgd", "mse", run_eagerly=True, steps_per_execution=group)
        options = {"class_weight": {0: 1.0, 1: 5.0}, "shuffle": False, "verbose": 0}
        return model.fit(train, validation_data=held_out, epochs=2, **options).history

    train, held_out = watch(source()), watch(source())

    assert fitted(train, held_out) == fitted(source(), source())
    assert train.batches >= 6 and 0 < train.wait_share < 1 and kinds(train.report()) == {"data_wait"}


def test_an_image_data_generators_flow_has_an_end_and_keeps_its_place(pixels):
    from keras.src.legacy.preprocessing.image import ImageDataGenerator

    flow = ImageDataGenerator(rescale=1 / 255).flow(pixels / 255, np.arange(16) % 4, 4)

    assert kinds(check_batches(flow, seconds=20)) == {"scaled_twice"}
    assert profile(flow, seconds=60).stages and flow.total_batches_seen == 0


def test_embeddings_are_not_taken_for_class_scores_unless_the_loss_says_so():
    x, people = np.linspace(-1, 1, 360, dtype=np.float32).reshape(60, 6), np.arange(60) % 30

    def dense(width, loss=None, **options):
        model = keras.Sequential([keras.Input((6,)), keras.layers.Dense(width, **options)])
        model.compile(loss=loss)
        return model

    def triplet_loss(labels, embeddings):
        return keras.ops.mean(embeddings)

    for model in (dense(12, activation="relu"), dense(12, name="embedding"), dense(2), dense(64, triplet_loss)):
        assert check([(x, people)], model) == check([(x, np.eye(30)[people])], model) == {}
    assert set(check([(x, people)], dense(12))) == {"label_range"}
    assert set(check([(x, people)], dense(2, "sparse_categorical_crossentropy"))) == {"label_range"}
    assert set(check([(x, np.eye(30)[people])], dense(64, "categorical_crossentropy"))) == {"label_range"}


def test_a_feed_is_checked_through_its_loader(shared, model):
    data = stoker.read_images(shared / "flowers/val").transform(T.Resize((16, 16)), T.Normalize())

    found = check(stoker.keras.Feed(stoker.Loader(data, 32, fields=("image", "label"))), model)

    assert set(found) == {"label_range"} and found["label_range"].fix == "num_classes = 5"
    with pytest.raises(TypeError, match=r"feed\.loader\.stats"):
        watch(stoker.keras.Feed(stoker.Loader(data, fields="image")))
