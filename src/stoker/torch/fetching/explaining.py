"""What `explain` says of a dataset that torch fetches from: what stoker does for it, and what would help most."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from torch.utils.data import ConcatDataset, DataLoader, Dataset, IterableDataset

from stoker.devices.cpus import cpu_share
from stoker.integrations.image_readers import reader_named_in
from stoker.torch.fetching.seen import Seen
from stoker.torch.sharing import CAN_SHARE

# Between these two, a batch takes about as long to make as to pass on from a worker.
_SECONDS_WORTH_A_WORKER = 2e-3
_SECONDS_NOT_WORTH_ONE = 1e-4
_DEEPEST = 4
_MOST_WORKERS = 8
#: Calls that say little about where they stand in a recipe.
_NOT_STEPS = ("Image.draft", "Image.load", "Image.im", "Image.resize", "Image.crop", "Image.copy")


def explanation(loader: DataLoader[Any], route: str, seen: Seen) -> str:
    reader = seen.reader if seen.batches else next(filter(None, map(reader_named_in, _code_of(loader.dataset))), None)
    sentences = [route, *(_what_happened(seen) if seen.batches else _what_will_happen(reader))]
    if loader.num_workers and CAN_SHARE:
        sentences.append("stoker brings tensors from the workers at less cost than torch would.")
    return " ".join([*sentences, *islice(_advice(loader, seen, reader), 1)])


def _what_will_happen(reader: str | None) -> Iterator[str]:
    if reader:
        yield f"The dataset's code names {reader}, which stoker does not speed up."
    else:
        yield "If the dataset opens images with Pillow, stoker decodes, crops, resizes and converts those that it can."
    yield "No batch has been loaded yet."


def _what_happened(seen: Seen) -> Iterator[str]:
    pictures = seen.pictures
    if pictures.opened:
        yield f"stoker decoded {pictures.fused:,} of the {_count(pictures.opened, 'image')} that Pillow opened."
    if seen.tensors:
        yield f"stoker made {_count(seen.tensors, 'tensor')} in its fused pass."
    if seen.reader:
        yield f"The dataset calls {seen.reader}, which stoker does not speed up."
    elif not pictures.opened:
        yield "The dataset has opened no image with Pillow."
    if cause := _commonest_fallback(seen):
        yield f"The commonest reason to leave work to Pillow was {cause}."


def _advice(loader: DataLoader[Any], seen: Seen, reader: str | None) -> Iterator[str]:
    """The changes that would help, the best first."""
    seconds = seen.seconds / seen.batches if seen.batches else None
    is_slow = bool(reader) if seconds is None else seconds > _SECONDS_WORTH_A_WORKER
    if not loader.num_workers and is_slow and (cores := cpu_share()) > 1:
        # Each worker would otherwise deliver the whole stream.
        split = ", and give each worker its own share of the stream" * isinstance(loader.dataset, IterableDataset)
        yield f"To go faster, set num_workers={min(cores, _MOST_WORKERS)}{split}."
    if loader.num_workers and seconds is not None and seconds < _SECONDS_NOT_WORTH_ONE:
        yield "To go faster, set num_workers=0: a batch is made sooner than a worker can send it."
    if reader and reader.startswith("torchvision"):
        yield 'To go faster, use Image.open(path).convert("RGB"), and convert to a tensor after cropping and resizing.'
    elif reader:
        source, mode = "content" if reader == "cv2.imdecode" else "path", "BGR" if reader.startswith("cv2") else "RGB"
        yield f'To go faster, read colour images with stoker.imread({source}, "{mode}").'
    cause = _commonest_fallback(seen) or ""
    if " files" in cause:
        yield f"To go faster, save the {cause} as baseline JPEGs."
    if seen.early:
        yield "To go faster, move {} after {}.".format(*seen.early)
    if cause.startswith("Image") and cause not in _NOT_STEPS:
        yield f"If {cause} comes before the crop or resize, moving it after them would be faster."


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


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
