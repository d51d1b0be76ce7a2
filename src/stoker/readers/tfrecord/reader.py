"""`read_tfrecord`: from its arguments to a dataset."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stoker.columns.kinds import Kind
from stoker.columns.kinds import Sequence as Ragged
from stoker.core.arguments import one_of
from stoker.core.values import Indices
from stoker.dataset.dataset import Dataset
from stoker.kernels.codecs.options import PixelOptions
from stoker.readers.format import Trained
from stoker.readers.sharded import Decoding, as_names, served_files, shard_files
from stoker.readers.tfrecord.format import TFRECORDS
from stoker.readers.tfrecord.source import TFRecords
from stoker.storage.files.finding import Where


def read_tfrecord(
    source: Where,
    *,
    mode: str | None = "RGB",
    masks: str | Sequence[str] = (),
    raw: str | Sequence[str] = (),
    lists: str | Sequence[str] = (),
    missing: str = "raise",
    exif: bool | None = None,
    background: str | int | Sequence[int] | None = "white",
    pages: str | None = None,
    bands: int | Sequence[int] | None = None,
    mask_colors: Mapping[Any, int] | None = None,
    stretch_masks: bool = False,
    local_copy: bool = False,
) -> Dataset:
    """Examples or SequenceExamples, plain or compressed, with a column for each feature.

    Encoded images, text, and the arrays of `tf.io.serialize_tensor` and `np.save` are decoded. Other bytes stay
    bytes until `cast` gives them a shape and a type. A number that a record lacks is NaN.

    Args:
        source: A file, folder, glob, list, braces or URL.
        mode: How images are decoded: "RGB", "L", or None for the stored channels and type.
        masks: The features of images that hold class numbers.
        raw: The features to leave as bytes.
        lists: The features that are lists, which may be empty, even where no record has more values than another.
        missing: What becomes of a record without its label, image or array: "raise", "drop" to leave it out, or
            "keep" to make a label NaN.
        exif: True turns photos upright and False keeps them as stored. By default they are upright, and a mask
            that fits only the stored frame turns with its photo.
        background: What transparent pixels are laid on in "RGB" and "L". None drops alpha.
        pages: For an image of several pages, "first", "channels", "CHW" or "HWC", as in `read_images`.
        bands: Which of an image's bands to read, counted from 0.
        mask_colors: The class of each colour in the masks, as in {(0, 0, 0): 0, (255, 0, 0): 1}.
        stretch_masks: Resize each mask to its image's size, whatever its own shape.
        local_copy: Whether to keep a copy of each shard in the cache folder.
    """
    one_of("missing", missing, ("raise", "drop", "keep"))
    pixels = PixelOptions(exif, background, pages, bands, mask_colors, stretch_masks)
    decoding = Decoding(mode, as_names(masks), as_names(raw), missing, pixels)
    records = TFRecords(shard_files(source, TFRECORDS, local_copy), decoding, as_names(lists))
    return _Castable(records, np.flatnonzero(records.complete) if missing == "drop" else None)


def tfrecords_as_trained(source: Where, trained: Trained) -> Dataset:
    """A few records may not show that a feature is a list, or that its bytes are no array. Training's kinds do."""
    files = served_files(source, TFRECORDS, trained)
    found = TFRecords(files, Decoding.as_trained(trained, "keep"), ())
    kinds = {name: kind for name, kind in trained.kinds.items() if name in found.schema}
    raw = tuple(name for name, kind in kinds.items() if kind.dtype == "bytes")
    lists = tuple(name for name, kind in kinds.items() if isinstance(kind, Ragged) and found.schema[name].shape == ())
    return Dataset(TFRecords(files, Decoding.as_trained(trained, "keep", raw), lists) if raw or lists else found)


class _Castable(Dataset):
    """A `cast` straight after reading has raw bytes copied once, from the file into the batch, and not three times."""

    def __init__(self, source: TFRecords, kept: Indices | None) -> None:
        super().__init__(source if kept is None else Dataset(source).tree.taken(kept).tree.root)
        self._source, self._kept = source, kept

    def cast(self, /, **kinds: Kind) -> Dataset:
        data = Dataset(self._source.suited_to(kinds).giving_arrays(kinds))
        return (data if self._kept is None else data.tree.taken(self._kept)).cast(**kinds)
