"""The record of the TFRecord format."""

from stoker.readers.format import Format, Later
from stoker.readers.tfrecord.frames import starts_a_record
from stoker.storage.files.shards import inflated_head

TFRECORDS = Format(
    "TFRecord",
    tuple(stem + ending for stem in (".tfrecord", ".tfrecords", ".tfrec", ".record") for ending in ("", ".gz")),
    lambda head: starts_a_record(head) or starts_a_record(inflated_head(head)),
    reader=Later("stoker.readers.tfrecord.reader", "read_tfrecord"),
    skips_empty_files=True,
    serving_reader=Later("stoker.readers.tfrecord.reader", "tfrecords_as_trained"),
)
