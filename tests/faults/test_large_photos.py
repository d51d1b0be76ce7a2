"""A batch of large pictures is never held at its full size, whatever comes before the resize."""

import io
import tarfile
import threading
import tracemalloc

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms as T
from stoker.columns import rendering
from stoker.dataset.nodes import portions
from stoker.kernels import encoded, room
from stoker.kernels.codecs.direct import group

COUNT, HEIGHT, WIDTH = 48, 300, 400
PHOTO = HEIGHT * WIDTH * 3
SMALL = T.Resize((16, 16))


def photo(row):
    y, x = np.indices((HEIGHT, WIDTH), np.uint16)
    return np.stack([x + row, y * 2, x + y + 5 * row], 2).astype(np.uint8)


class Photos:
    def __len__(self):
        return COUNT

    def __getitem__(self, row):
        return {"image": Image.fromarray(photo(row)), "noise": np.random.rand()}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("photos")
    for name in ("jpg", "png", "masks"):
        (root / name / "a").mkdir(parents=True)
    with tarfile.open(root / "all.tar", "w") as tar:
        for row in range(COUNT):
            picture, stored = Image.fromarray(photo(row)), io.BytesIO()
            picture.save(root / f"jpg/a/{row}.jpg")
            picture.save(root / f"png/a/{row}.png", compress_level=1)
            Image.fromarray(photo(row)[..., 0] // 64).save(root / f"masks/a/{row}.png")
            picture.save(stored, "BMP")
            member = tarfile.TarInfo(f"{row}.bmp")
            member.size = stored.tell()
            tar.addfile(member, io.BytesIO(stored.getvalue()))
    return root


def scale_down(monkeypatch):
    """Make the bounds as much smaller as these photos are than those of 12 megapixels."""
    bounds = [(rendering, "_BYTES_BETWEEN_PASSES"), (portions, "_WHOLE_BYTES"), (portions, "_PORTION_BYTES")]
    for module, name in [*bounds, (encoded, "_DECODED_BYTES_AT_ONCE"), (group, "_PIXELS_IN_A_GROUP")]:
        monkeypatch.setattr(module, name, getattr(module, name) // 100)


def jpegs(root, **options):
    return stoker.read_images(root / "jpg", **options)


def jittered(sample, rng):
    return {"image": sample["image"] // 2 + np.uint8(rng.integers(100)), "weight": rng.random()}


STEPS = [
    T.RandomRotation(20),
    T.RandomAffine(10, scale=(0.8, 1.2)),
    T.ColorJitter(0.3, 0.3),
    T.GaussianBlur(3),
    T.Grayscale(3),
    T.RandAugment(),
    T.AutoAugment(),
    T.RandomApply([T.RandomErasing(1), T.Grayscale(3)]),
    T.RandomChoice([T.RandomRotate90(), T.Wrap(np.flipud, takes="array")]),
    T.RandomErasing(),
    T.PadToSize(420, fill=9),
    T.SplitChannels("image", {"image": [2, 1, 0]}),
    T.Wrap(lambda picture: picture.rotate(np.random.uniform(90))),
]
PIPELINES = {
    **{type(step).__name__: lambda root, step=step: jpegs(root).transform(step, SMALL) for step in STEPS},
    "Normalize": lambda root: jpegs(root).transform(T.Grayscale(), T.Normalize(), T.RandomCrop(16)),
    "map": lambda root: jpegs(root).map(jittered, random=True).transform(SMALL, T.Normalize()),
    "a map that shrinks": lambda root: jpegs(root).map(lambda sample: {"image": sample["image"][:9, :9]}),
    "a Wrap that shrinks": lambda root: jpegs(root).transform(T.Wrap(lambda picture: picture.reduce(20))),
    "masks": lambda root: jpegs(root, masks=root / "masks").transform(T.RandomRotation(20), SMALL),
    "tar": lambda root: stoker.read_webdataset(root / "all.tar").transform(T.RandomResizedCrop(16)),
    "from_dataset": lambda root: stoker.from_dataset(Photos()).transform(T.RandomCrop(16)),
    "concat": lambda root: stoker.concat(jpegs(root).head(24), stoker.read_images(root / "png").head(24)).transform(
        T.RandomErasing(), SMALL
    ),
}


def first_batch(data, workers=0):
    return next(iter(stoker.Loader(data, COUNT, shuffle=True, workers=workers)))


def peak_of(task):
    tracemalloc.start()
    try:
        return task(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def assert_same(batch, expected):
    assert list(batch) == list(expected)
    for name, values in expected.items():
        assert type(batch[name]) is type(values)
        np.testing.assert_array_equal(batch[name], values, strict=True)


@pytest.mark.parametrize("name", PIPELINES)
def test_a_few_are_held_and_the_values_are_those_of_the_whole_batch(name, root, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(portions, "_can_be_cut", lambda node: False)
        patch.setattr(rendering, "_BYTES_BETWEEN_PASSES", 1 << 40)
        whole = first_batch(PIPELINES[name](root))
    scale_down(monkeypatch)
    data = PIPELINES[name](root)

    batch, peak = peak_of(lambda: first_batch(data))

    assert_same(batch, whole)
    assert peak < COUNT * PHOTO / 3


def test_threads_that_share_the_portions_give_the_same_batch(root, monkeypatch):
    whole = first_batch(PIPELINES["map"](root))
    scale_down(monkeypatch)

    assert_same(first_batch(PIPELINES["map"](root), workers=3), whole)


def test_large_pictures_after_a_batch_of_small_ones_are_not_held_whole(root, monkeypatch):
    scale_down(monkeypatch)
    data = stoker.concat(jpegs(root).transform(SMALL), jpegs(root)).transform(T.RandomErasing(), SMALL)
    loop = iter(stoker.Loader(data, COUNT, workers=0))
    next(loop)

    assert peak_of(lambda: next(loop))[1] < COUNT * PHOTO / 3


def test_code_that_is_written_for_batches_still_gets_them_whole(root, monkeypatch):
    scale_down(monkeypatch)
    data = jpegs(root).map_batch(lambda batch: {"count": [len(batch["label"])] * len(batch["label"])}, reads="label")

    assert first_batch(data.transform(T.RandomErasing(), SMALL))["count"].tolist() == [COUNT] * COUNT


def test_mixing_pairs_samples_across_the_whole_batch(root, monkeypatch):
    def mixed():
        return jpegs(root).transform(T.RandomApply([T.MixUp()], p=1), T.RandomCrop(16))

    whole = first_batch(mixed())
    scale_down(monkeypatch)

    assert_same(first_batch(mixed()), whole)
    assert not portions._can_be_cut(mixed().tree.root)


def test_a_cache_notices_draws_that_are_made_in_portions(root, monkeypatch, tmp_path):
    scale_down(monkeypatch)
    data = jpegs(root).map(lambda sample: {"image": sample["image"][:9, :9] + np.random.randint(99, dtype=np.uint8)})

    with pytest.raises(stoker.StokerError, match="would freeze one draw"):
        first_batch(data.cache(tmp_path, version=1))


@pytest.mark.parametrize("workers", [0, 1])
def test_the_drop_in_holds_a_few(workers, root, monkeypatch):
    torchvision = pytest.importorskip("torchvision")
    from stoker.torch import DataLoader

    steps = torchvision.transforms
    recipe = steps.Compose([steps.RandomRotation(20), steps.Resize((16, 16)), steps.ToTensor()])
    loader = DataLoader(torchvision.datasets.ImageFolder(root / "jpg", recipe), COUNT, num_workers=workers)
    next(iter(loader))
    scale_down(monkeypatch)

    (images, _), peak = peak_of(lambda: next(iter(loader)))

    assert images.shape == (COUNT, 3, 16, 16)
    assert peak < COUNT * PHOTO / 3


class Scans:
    def __len__(self):
        return COUNT

    def __getitem__(self, row):
        volume = photo(row).reshape(30, 100, 120)
        return {"volume": volume[..., None], "mask": volume // 200, "spacing": np.ones(3)}


def scans():
    data = stoker.from_dataset(Scans()).map(lambda sample: {"volume": sample["volume"][::-1]})
    return data.cast(volume=stoker.Volume(), mask=stoker.Mask(), spacing=stoker.Plain((3,)))


@pytest.mark.parametrize(
    "step",
    [T.Resample(10), T.RandomPatch((4, 4, 4)), T.CropToAspect([(8, 12)]), T.Resize(scale=0.1)],
    ids=lambda step: type(step).__name__,
)
def test_every_step_that_shrinks_takes_the_results_of_a_map_a_few_at_a_time(step, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(portions, "_can_be_cut", lambda node: False)
        whole = first_batch(scans().transform(step))
    scale_down(monkeypatch)

    batch, peak = peak_of(lambda: first_batch(scans().transform(step)))

    assert_same(batch, whole)
    assert peak < COUNT * PHOTO / 3


def test_the_sample_that_is_measured_alone_keeps_its_types():
    def mixed(image):
        return image.astype(np.uint16 if image[0, 0, 0] == 0 else np.float32)

    data = stoker.from_dataset(Photos()).map(lambda sample: {"age": None if sample["image"][0, 0, 0] else 7})
    node = data.transform(T.Wrap(mixed, takes="array")).tree.root

    batch = node.read([0, 1, 2])

    assert [image.dtype for image in batch["image"]] == [np.uint16, np.float32, np.float32]
    assert list(map(type, batch["age"])) == [int, type(None), type(None)]


def test_threads_take_turns_where_memory_is_short_for_as_long_as_others_get_on(monkeypatch):
    monkeypatch.setattr(room, "memory_limit", lambda: 600_000_000)
    monkeypatch.setattr(room, "_MOST_LOOKS", 3)
    shared, inside, seen = room.Room(), [], []

    def hold_a_photo():
        with shared.taken(36_000_000):
            inside.append(1)
            seen.append(len(inside))
            threading.Event().wait(0.02)
            inside.pop()

    threads = [threading.Thread(target=hold_a_photo) for _ in range(48)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert seen == [1] * 48


def test_many_threads_set_aside_a_small_share_of_a_short_memory(monkeypatch):
    monkeypatch.setattr(room, "memory_limit", lambda: 1_500_000_000)
    monkeypatch.setattr(threading, "active_count", lambda: 64)

    assert 1_000_000 < room.share_of_a_thread() < 200_000_000 / 64
