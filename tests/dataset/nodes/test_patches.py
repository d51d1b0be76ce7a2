"""Several patches from one read."""

import tracemalloc
from collections import Counter

import nibabel
import numpy as np
import pytest

import stoker
from stoker import transforms as T
from stoker.readers.nifti import files

COUNT, SHAPE, SIZE = 6, (10, 12, 14), (4, 5, 6)


def write(folder, count, shape):
    """Each voxel holds its scan's number and its own, and a mask has one voxel of foreground."""
    for number in range(count):
        volume = (np.arange(np.prod(shape)) % 10_000 + 10_000 * number).astype(np.float32).reshape(shape)
        for part, values in (("images", volume), ("labels", (volume % 10_000 == 900).astype(np.uint8))):
            (folder / part).mkdir(exist_ok=True)
            nibabel.save(nibabel.Nifti1Image(values.T, np.eye(4)), folder / part / f"case{number:02}.nii.gz")
    return stoker.read_nifti(folder / "images", masks=folder / "labels").with_columns(label=np.arange(count))


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    return write(tmp_path_factory.mktemp("scans"), COUNT, SHAPE)


@pytest.fixture
def inflations(monkeypatch):
    paths, inflated = [], files._inflated
    monkeypatch.setattr(files, "_inflated", lambda file, grid: paths.append(grid.path) or inflated(file, grid))
    return paths


def joined(batches):
    batches = list(batches)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def test_a_batch_is_ordinary_patches_with_their_masks_and_labels(scans):
    epoch = joined(stoker.Loader(scans.patches(SIZE, 4, foreground=1), 5, shuffle=True, remainder="fill"))

    assert sorted(epoch["index"][epoch["valid"]]) == list(range(4 * COUNT))
    assert np.array_equal(epoch["label"], epoch["index"] // 4)
    assert (epoch["mask"].sum(axis=(1, 2, 3)) == 1).all()
    for volume, mask, label in zip(epoch["volume"][..., 0], epoch["mask"], epoch["label"], strict=True):
        corner = np.unravel_index(int(volume[0, 0, 0]) % 10_000, SHAPE)
        box = tuple(map(slice, corner, np.add(corner, SIZE)))
        assert np.array_equal(volume, np.arange(np.prod(SHAPE)).reshape(SHAPE)[box] + 10_000 * label)
        assert np.array_equal(mask, volume % 10_000 == 900)


def test_each_patch_has_its_own_place_and_later_draws_and_shares_earlier_ones(scans):
    data = scans.transform(T.RandomDepthFlip()).patches(SIZE, 16, foreground=0).transform(T.RandomHorizontalFlip())
    loader = stoker.Loader(data, 6)

    first, second = (joined(loader)["volume"].reshape(COUNT, 16, *SIZE) for _ in range(2))

    early, late = first[:, :, 0, 0, 0] > first[:, :, 1, 0, 0], first[:, :, 0, 0, 0] > first[:, :, 0, 0, 1]
    assert set(early.sum(axis=1)) == {0, 16}
    assert (late.any(axis=1) & ~late.all(axis=1)).all()
    assert all(len(set(own.min(axis=(1, 2, 3)))) > 12 for own in first)
    assert (first != second).mean() > 0.9


@pytest.mark.parametrize("batch_size", [1, 3, 4, 8, 50])
@pytest.mark.parametrize("workers", [None, 0, 3])
def test_a_shuffled_epoch_inflates_each_file_once(scans, inflations, batch_size, workers):
    data = scans.transform(T.Resample(0.8), T.NormalizeIntensity(), T.RandomDepthFlip()).patches(SIZE, 4)

    labels = joined(stoker.Loader(data.transform(T.RandomVerticalFlip()), batch_size, shuffle=True, workers=workers))

    assert list(Counter(inflations).values()) == [1] * 2 * COUNT
    assert labels["label"].tolist() != sorted(labels["label"])


def test_so_does_one_of_parts_and_subsets_and_of_the_users_code(scans, inflations):
    parts = (part.map(lambda sample: {"volume": -sample["volume"]}).patches(SIZE, 3) for part in scans.split(4, 2))
    data = stoker.concat(*parts).subset(slice(1, None))
    inflations.clear()

    assert len(joined(stoker.Loader(data, 2, shuffle=True, workers=0))["label"]) == 17
    assert list(Counter(inflations).values()) == [1] * 2 * COUNT


def test_a_batch_depends_on_its_position_alone(scans):
    data = scans.transform(T.RandomDepthFlip(), T.RescaleIntensity()).patches(SIZE, 4).transform(T.RandomDepthFlip())

    def loader(batch_size=6, **options):
        return stoker.Loader(data, batch_size, shuffle=True, seed=3, **options)

    wanted, stopped, resumed = list(loader(workers=0)), loader(), loader()
    for _ in zip(range(1), stopped, strict=False):
        state = stopped.state_dict()
    resumed.load_state_dict(state)
    ranks = [list(loader(3, rank=rank, world_size=2)) for rank in range(2)]

    np.testing.assert_equal(list(resumed), wanted[1:])
    np.testing.assert_equal(list(loader(workers=2, executor="processes")), wanted)
    np.testing.assert_equal(joined(map(joined, zip(*ranks, strict=True))), joined(wanted))
    np.testing.assert_equal(loader().batch(0, 2), wanted[2])
    for name in ("volume", "mask", "label", "spacing"):
        np.testing.assert_equal(list(loader(fields=name)), [batch[name] for batch in wanted])


@pytest.mark.parametrize("channels", ["first", "last"])
def test_channels_keep_their_order(channels):
    volumes = np.random.default_rng(0).random((2, 3, 4, 5, 3), np.float32)
    data = stoker.from_arrays(volume=volumes).cast(volume=stoker.Volume()).patches((3, 4, 5), 2, foreground=0)

    for steps, wanted in (([], volumes), ([T.RandomHorizontalFlip(1)], volumes[:, :, :, ::-1])):
        batch = stoker.Loader(data.transform(*steps), 3, fields="volume", channels=channels).batch(0, 0)

        assert batch.flags.c_contiguous
        assert np.array_equal(np.moveaxis(batch, 1, -1) if channels == "first" else batch, wanted[[0, 0, 1]])


def test_images_have_patches_too():
    images = np.arange(2 * 9 * 9, dtype=np.uint8).reshape(2, 9, 9, 1)
    data = stoker.from_arrays(image=images, mask=images[..., 0] % 81 == 40, name=["a", "b"])

    batch = stoker.Loader(data.cast(image=stoker.Image(), mask=stoker.Mask()).patches(3, 2, foreground=1), 4).batch(
        0, 0
    )

    assert np.array_equal(batch["image"], images[[0, 0, 1, 1], 3:6, 3:6])
    assert list(batch["name"]) == ["a", "a", "b", "b"]


def test_patches_are_neither_split_nor_cached(scans):
    data = scans.patches(SIZE, 2)

    for call in (lambda: data.split(0.5, 0.5), lambda: data.folds(2), lambda: data.split(0.5, 0.5, group="label")):
        with pytest.raises(stoker.DataError, match="Split first"):
            call()
    with pytest.raises(stoker.DataError, match="Call cache"):
        data.cache()


def test_resampled_and_scaled_scans_can_be_cached_before_their_patches(scans, inflations, tmp_path):
    ready = scans.transform(T.Resample(1.3), T.NormalizeIntensity(nonzero=True))
    cached = stoker.Loader(ready.cache(tmp_path).patches(SIZE, 2), 4)

    epochs = [joined(cached) for _ in range(2)]

    assert len(inflations) == 2 * COUNT
    np.testing.assert_equal(epochs[0], joined(stoker.Loader(ready.patches(SIZE, 2), 4)))


def test_a_damaged_scan_is_named_or_replaced(tmp_path):
    data = write(tmp_path, 3, SHAPE).patches(SIZE, 2)
    (path := tmp_path / "images" / "case01.nii.gz").write_bytes(path.read_bytes()[:-50])

    with pytest.raises(stoker.SampleError, match=r"case01\.nii\.gz \(row 2\)"):
        list(stoker.Loader(data, 3))
    epoch = joined(stoker.Loader(data, 3, on_error="replace"))

    assert epoch["valid"].tolist() == [True, True, False, False, True, True]


@pytest.fixture(scope="module")
def large_scans(tmp_path_factory):
    return write(tmp_path_factory.mktemp("large"), 24, (64, 64, 64))


@pytest.mark.parametrize(
    "cut",
    [
        lambda data: data.patches(SIZE, 2),
        lambda data: data.map(lambda sample: {}).patches(SIZE, 2),
        lambda data: data.transform(T.RandomPatch(SIZE)),
        lambda data: data.transform(T.NormalizeIntensity(), T.Resample(0.9), T.RandomCrop(SIZE)),
        lambda data: data.transform(T.RandomRotation(10), T.Resize(SIZE)),
    ],
)
def test_only_a_few_volumes_are_held_at_their_full_size(large_scans, cut):
    loader = stoker.Loader(data := cut(large_scans), len(data), workers=0)

    tracemalloc.start()
    loader.batch(0, 0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 8 * 4 * 64**3


def test_a_later_map_may_change_in_place_what_the_patches_of_a_sample_share():
    def marked(sample):
        sample["findings"][0] += 1
        sample["photo"] += 1
        return sample

    data = stoker.from_arrays(
        volume=np.zeros((2, 4, 4, 4, 1)), photo=np.zeros((2, 3, 3, 1)), findings=[np.zeros(1), np.zeros(2)]
    ).cast(volume=stoker.Volume(), photo=stoker.Image())

    for batch in stoker.Loader(data.patches((2, 2, 2), 4, foreground=0).map(marked), 2, workers=0):
        assert [findings[0] for findings in batch["findings"]] == [1, 1]
        assert np.array_equal(batch["photo"], np.ones((2, 3, 3, 1)))
