"""What `explain` says of a dataset that torch fetches from: what stoker does for it, and what would help most."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from torch.utils.data import ConcatDataset, DataLoader, Dataset, IterableDataset

from stoker.core.errors import counted
from stoker.devices.cpus import cpu_share
from stoker.integrations.image_readers import reader_named_in
from stoker.torch.fetching.seen import Seen
from stoker.torch.shared_blocks import CAN_SHARE

_DEEPEST = 4
_MOST_WORKERS = 8
_PROMISE = "stoker will speed up decoding and transforming the images that the dataset opens with Pillow, if any."
#: Calls that say little about where they stand in a recipe.
_NOT_STEPS = ("Image.draft", "Image.load", "Image.im", "Image.resize", "Image.crop", "Image.copy")


def explanation(loader: DataLoader[Any], reason: str, seen: Seen) -> str:
    """`reason` says why the engine does not make whole batches."""
    reader = seen.reader if seen.batches else next(filter(None, map(reader_named_in, _code_of(loader.dataset))), None)
    sentences = [_gains(seen) if seen.batches else _PROMISE]
    if loader.num_workers and CAN_SHARE:
        sentences.append("stoker passes tensors from the workers faster.")
    if reader:
        sentences.append(f"The dataset uses {reader}, which runs at its usual speed.")
    if cause := _commonest_fallback(seen):
        sentences.append(f"Some work was left to Pillow, mostly because of {cause}.")
    sentences.append(f"torch still fetches the samples, since {reason}.")
    return " ".join([*sentences, *islice(_advice(loader, seen, reader), 1)])


def _gains(seen: Seen) -> str:
    pictures, gains = seen.pictures, []
    if pictures.fused:
        gains.append(f"decoding {pictures.fused:,} of {counted(pictures.opened, 'image')}")
    if seen.tensors:
        gains.append(f"converting {counted(seen.tensors, 'image')} to {'tensors' if seen.tensors > 1 else 'a tensor'}")
    if gains:
        return f"stoker sped up {' and '.join(gains)}."
    if pictures.opened:
        return f"stoker decoded none of the {counted(pictures.opened, 'image')} that the dataset opened."
    return "stoker found no Pillow image files to speed up."


def _advice(loader: DataLoader[Any], seen: Seen, reader: str | None) -> Iterator[str]:
    """The changes that would help, the best first."""
    is_slow = 2 * seen.slow > seen.batches if seen.batches else bool(reader)
    if not loader.num_workers and is_slow and (cores := cpu_share()) > 1:
        # Each worker would otherwise deliver the whole stream.
        split = ", and give each worker its own share of the stream" * isinstance(loader.dataset, IterableDataset)
        yield f"To go faster, set num_workers={min(cores, _MOST_WORKERS)}{split}."
    if loader.num_workers and 2 * seen.quick > seen.batches:
        yield "To go faster, set num_workers=0: a batch is made sooner than a worker can send it."
    if reader and reader.startswith("torchvision"):
        yield 'To go faster, use Image.open(path).convert("RGB"), and convert to a tensor after cropping and resizing.'
    elif reader and reader.startswith("cv2"):
        call = f'stoker.imread({"content" if reader == "cv2.imdecode" else "path"}, "BGR", background=None)'
        yield f"If the files are JPEG or PNG photos, read as 8-bit colour, {call} is faster. It never gives None."
    elif reader:
        # matplotlib gives a PNG as floats.
        files = "RGB JPEGs" if reader.startswith("matplotlib") else "8-bit RGB JPEGs or PNGs"
        yield f'If the files are {files}, stoker.imread(path, "RGB", exif=False) is faster.'
    cause = _commonest_fallback(seen) or ""
    if seen.early:
        yield "To go faster, move {} after {}.".format(*seen.early)
    if cause.startswith("Image") and cause not in _NOT_STEPS and "__" not in cause:
        yield f"If {cause} comes before the crop or resize, moving it after them would be faster."
    # JPEG would spoil masks.
    if " files" in cause:
        yield f"If the {cause} are photos, saving them as baseline JPEGs would be faster."


def _commonest_fallback(seen: Seen) -> str | None:
    """One that is rare is not worth a change."""
    # The thread that pins batches may be adding to the counts.
    cause, times = max(dict(seen.pictures.fallbacks).items(), key=lambda item: item[1], default=(None, 0))
    return cause if 10 * times >= seen.pictures.opened else None


def _code_of(dataset: Any, depth: int = 0) -> Iterator[Any]:
    """The functions that load a sample, as far as they can be told without running any."""
    own = getattr(dataset, "__dict__", {})
    yield from (getattr(type(dataset), name, None) for name in ("__getitem__", "__iter__"))
    yield own.get("loader")
    for part in dataset.datasets if isinstance(dataset, ConcatDataset) else own.values():
        if isinstance(part, Dataset) and depth < _DEEPEST:
            yield from _code_of(part, depth + 1)
