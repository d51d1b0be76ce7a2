"""TFRecord files, read without TensorFlow."""

from stoker.readers.tfrecord.reader import read_tfrecord as read_tfrecord
