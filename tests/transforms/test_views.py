import pickle
import tracemalloc
from operator import itemgetter

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms as T
from stoker.columns import pending
from tests.transforms.pictures import dataset, whole_batch

COUNT = 12
PICTURES = np.random.default_rng(0).integers(0, 256, (COUNT, 30, 40, 3), np.uint8)
FLIP, NORMALIZE = T.RandomHorizontalFlip(1), T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)
COLOURS = [
    T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.7),
    T.RandomApply([T.Grayscale(3), T.RandomApply([T.RandomSolarize(100, 1)])], 0.3),
    T.RandomApply([T.RandomRotation(20)], 0.3),
    T.RandomChoice([T.GaussianBlur(5), T.RandomSolarize(128), T.ColorJitter(0.5)]),
]
LARGE, SMALL = ([T.RandomResizedCrop(side), T.RandomHorizontalFlip(), *COLOURS] for side in (24, 10))
DINO = T.Views(a=LARGE, b=LARGE, local=[SMALL] * 3)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """JPEGs and PNGs of several sizes."""
    folder = tmp_path_factory.mktemp("photos")
    for row, picture in enumerate(PICTURES):
        Image.fromarray(picture[row:]).save(folder / f"{row:02}.{'jpg' if row % 3 else 'png'}")
    return stoker.read_images(folder)


def assert_same(batch, other, names=("a", "b", "local")):
    for name in names:
        np.testing.assert_array_equal(batch[name], other[name], strict=True)


def test_each_name_becomes_a_column_in_place_of_the_picture(kernels):
    views = T.Views(same=[], mirrored=[FLIP], stack=[[T.CenterCrop(20)], [T.CenterCrop(20), FLIP], [T.CenterCrop(20)]])
    data = dataset(PICTURES, label=np.arange(COUNT)).transform(views)

    batch, middle = whole_batch(data), PICTURES[:, 5:25, 10:30]

    assert list(data.schema) == ["label", "same", "mirrored", "stack"]
    assert data.schema["stack"].shape == (3, 20, 20, 3)
    assert np.array_equal(batch["same"], PICTURES)
    assert np.array_equal(batch["mirrored"], PICTURES[:, :, ::-1])
    assert np.array_equal(batch["stack"], np.stack([middle, middle[:, :, ::-1], middle], 1))
    assert np.array_equal(data[3]["stack"], batch["stack"][3])


@pytest.mark.parametrize("after", [(), (lambda sample: sample,)], ids=["fused", "after a map"])
def test_channels_come_after_the_views_when_they_are_first(after):
    data = dataset(PICTURES).transform(T.Views(stack=[[], [FLIP]]))
    data = data.map(*after) if after else data

    for steps, scale in (((), 1), ((T.Normalize(),), 255)):
        stacks = whole_batch(data, *steps, channels="first", fields="stack")

        expected = np.stack([PICTURES, PICTURES[:, :, ::-1]], 1).transpose(0, 1, 4, 2, 3) / scale
        np.testing.assert_allclose(stacks, expected, atol=1e-6)


@pytest.mark.parametrize(
    "steps",
    [
        (DINO, NORMALIZE),
        (T.Resize(20), T.ColorJitter(0.3), DINO, T.RandomApply([T.GaussianBlur(3)]), NORMALIZE, T.RandomErasing()),
        (T.Views(a=LARGE, b=[*LARGE, T.RandomErasing()], local=[SMALL]), NORMALIZE),
        (T.Views(a=[NORMALIZE, T.Resize((8, 8))], local=[[*SMALL, NORMALIZE, T.RandomErasing()]] * 2),),
        (T.Views(a=[T.RandAugment(), *LARGE], b=[*LARGE, T.Wrap(np.invert, takes="array")], local=[SMALL] * 2),),
        (T.Views(a=[T.RandomApply([T.Wrap(np.invert, takes="array")]), *LARGE], b=LARGE, local=[SMALL]),),
    ],
)
def test_every_file_is_decoded_once(photos, steps):
    loader = stoker.Loader(photos.transform(*steps), COUNT, workers=0)

    (batch,) = loader

    assert sum(loader.stats.decoded.values()) == COUNT
    assert batch["local"].ndim == 5


def test_a_view_is_the_same_whichever_others_are_wanted_or_defined(photos):
    whole = whole_batch(photos, DINO)

    for name in ("a", "b", "local"):
        assert np.array_equal(whole_batch(photos, DINO, fields=name), whole[name])
    assert np.array_equal(whole_batch(photos, T.Views(b=LARGE))["b"], whole["b"])
    # Chains that are not equal run apart, and equal ones together.
    apart = whole_batch(photos, T.Views(local=[SMALL, [*SMALL, T.CenterCrop(10)], SMALL]))
    assert np.array_equal(apart["local"], whole["local"])


@pytest.mark.parametrize("is_inside", [True, False], ids=["in the chains", "after them"])
def test_no_two_views_draw_alike(is_inside):
    places = np.broadcast_to(np.arange(250, dtype=np.uint8)[:, None], (400, 1, 250, 1))
    crop, after = ([T.RandomCrop(1)], [])[:: 1 if is_inside else -1]

    batch = whole_batch(dataset(places), T.Views(a=crop, b=crop, local=[crop] * 3), *after)

    drawn = np.column_stack([batch[name].reshape(400, -1) for name in ("a", "b", "local")])
    assert np.abs(np.corrcoef(drawn.T) - np.eye(5)).max() < 0.2
    assert drawn.std(axis=0) == pytest.approx(250 / 12**0.5, rel=0.1)


def test_a_view_that_is_not_wanted_is_not_made(photos):
    def fail(image):
        raise AssertionError

    data = photos.transform(T.Views(a=LARGE, b=[T.Wrap(fail)]))
    loader = stoker.Loader(data, COUNT, fields="path")

    assert whole_batch(data, fields="a").shape == (COUNT, 24, 24, 3)
    assert len(list(loader)) == 1
    assert not any(loader.stats.decoded.values())


def test_parts_that_are_rejoined_have_the_pixels_that_they_have_apart(photos, monkeypatch):
    together = whole_batch(photos, DINO, NORMALIZE)
    monkeypatch.setattr(pending, "rejoined", tuple)

    assert_same(whole_batch(photos, DINO, NORMALIZE), together)


def test_steps_before_are_shared(photos):
    shared = T.RandomResizedCrop(16), T.RandomApply([T.ColorJitter(0.5)]), NORMALIZE

    expected, batch = whole_batch(photos, *shared)["image"], whole_batch(photos, *shared, T.Views(a=[], b=[[FLIP]] * 2))

    assert np.array_equal(batch["a"], expected)
    assert np.array_equal(batch["b"], np.stack([expected[:, :, ::-1]] * 2, 1))


def test_steps_after_reach_every_view():
    after = T.CenterCrop(12), T.RandomApply([T.ColorJitter((0.5, 0.5))], 1), T.Grayscale(), T.Normalize()
    data = dataset(PICTURES).transform(T.Views(a=[], stack=[[]] * 2), *after)

    expected, batch = whole_batch(dataset(PICTURES), *after)["image"], whole_batch(data)

    assert (data.schema["stack"].shape, data.schema["stack"].dtype) == ((2, 12, 12, 1), "float32")
    assert np.array_equal(batch["a"], expected)
    assert np.array_equal(batch["stack"], np.stack([expected] * 2, 1))


def test_a_view_remembers_its_own_steps():
    data = dataset(PICTURES).transform(T.Views(a=[NORMALIZE], b=[]))

    data.transform(T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD, columns="b"))
    with pytest.raises(stoker.StokerError, match="'a'"):
        data.transform(NORMALIZE)
    with pytest.raises(stoker.StokerError, match="Normalize"):
        dataset(PICTURES).transform(T.Views(a=[NORMALIZE, NORMALIZE]))


def test_torchvisions_transforms_are_taken_as_a_dataset_takes_them():
    from torchvision.transforms import v2

    compose = v2.Compose([v2.CenterCrop(20), v2.RandomInvert(1), v2.RandomHorizontalFlip(1)])

    batch = whole_batch(dataset(PICTURES), T.Views(a=compose, b=[v2.CenterCrop(20), FLIP], local=[[compose]] * 2))

    middle = PICTURES[:, 5:25, 10:30][:, :, ::-1]
    assert_same(batch, {"a": 255 - middle, "b": middle, "local": np.stack([255 - middle] * 2, 1)})
    with pytest.raises(TypeError, match=r"\[\[compose\]\] \* 8"):
        T.Views(local=[compose] * 8)


def test_five_crops_are_torchvisions():
    from torchvision.transforms.v2.functional import five_crop

    ends = slice(None, 20), slice(-20, None)
    corners = [[T.Wrap(itemgetter((y, x)), takes="array")] for y in ends for x in ends]

    crops = dataset(PICTURES).transform(T.Views(crops=[*corners, [T.CenterCrop(20)]]))[0]["crops"]

    assert np.array_equal(crops, five_crop(Image.fromarray(PICTURES[0]), [20, 20]))


class Annotated:
    """Two objects in each picture, with a mask and an enlargement."""

    schema = {  # noqa: RUF012
        "image": stoker.Image((30, 40, 3), "uint8"),
        "large": stoker.Image((60, 80, 3), "uint8", of="image"),
        "other": stoker.Image((30, 40, 3), "uint8"),
        "mask": stoker.Mask((30, 40), "uint8"),
        "boxes": stoker.Boxes(),
        "labels": stoker.PerObject(classes=["a", "b"]),
    }

    def __len__(self):
        return COUNT

    def read(self, rows, names):
        pictures, boxes = PICTURES[rows], np.float32([[0, 0, 4, 4], [12, 8, 20, 15]])
        columns = {"image": pictures, "large": pictures.repeat(2, 1).repeat(2, 2), "other": pictures}
        columns |= {"mask": pictures[..., 0], "boxes": [boxes] * len(rows), "labels": [np.arange(2)] * len(rows)}
        return {name: columns[name] for name in names}


def test_what_belongs_to_the_picture_moves_with_each_view():
    data = stoker.Dataset(Annotated()).transform(T.Views(a=[T.CenterCrop(20)], b=[FLIP]))

    sample, picture = data[1], PICTURES[1]

    own = [view + column for view in "ab" for column in ("", "_large", "_mask", "_boxes", "_labels")]
    assert list(data.schema) == ["other", *own]
    assert np.array_equal(sample["other"], picture)
    assert np.array_equal(sample["a_mask"], picture[5:25, 10:30, 0])
    assert np.array_equal(sample["b_large"][::2, ::2], picture[:, ::-1])
    assert (sample["a_boxes"].tolist(), sample["a_labels"].tolist()) == ([[2, 3, 10, 10]], [1])
    assert (sample["b_boxes"].tolist(), sample["b_labels"].tolist()) == ([[36, 0, 40, 4], [20, 8, 28, 15]], [0, 1])
    assert whole_batch(data, fields="a_labels").tolist() == [[1]] * COUNT
    later = data.transform(T.CenterCrop(18, columns="b"))[1]
    assert (later["b_boxes"].tolist(), later["b_labels"].tolist()) == ([[9, 2, 17, 9]], [1])
    assert (later["b_mask"].shape, later["a_mask"].shape) == ((18, 18), (20, 20))


def test_another_picture_can_be_chosen():
    sample = stoker.Dataset(Annotated()).transform(T.Views(column="other", a=[FLIP], b=[[], []]))[0]

    assert sorted(sample) == ["a", "b", "boxes", "image", "labels", "large", "mask"]
    assert np.array_equal(sample["a"], sample["image"][:, ::-1])
    assert np.array_equal(sample["mask"], sample["image"][..., 0])


def test_volumes_have_views_with_their_own_masks_and_spacing():
    volumes = np.random.default_rng(0).random((2, 4, 6, 8, 1), np.float32)
    data = stoker.from_arrays(volume=volumes, mask=np.uint8(volumes[..., 0] > 0.5), spacing=np.ones((2, 3)))
    data = data.cast(volume=stoker.Volume(), mask=stoker.Mask())

    batch = whole_batch(data, T.RandomDepthFlip(1), T.Views(a=[FLIP], b=[T.Resize((4, 3, 2))]))

    assert np.array_equal(batch["a"], volumes[:, ::-1, :, ::-1])
    assert np.array_equal(batch["a_mask"], batch["a"][..., 0] > 0.5)
    assert (batch["a_spacing"].tolist(), batch["b_spacing"].tolist()) == ([[1, 1, 1]] * 2, [[1, 2, 4]] * 2)
    with pytest.raises(stoker.DataError, match="stacks only images"):
        data.select("volume").transform(T.Views(stack=[[], []]))


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        ([T.Views(label=[])], "another column has that name"),
        ([T.Views(a=[[T.CenterCrop(8)], [T.CenterCrop(9)]])], "cannot be stacked"),
        ([T.Views(a=[[], [NORMALIZE]])], "cannot be stacked"),
        ([T.Views(a=[[T.MixUp(num_classes=COUNT)]])], "would need 'label'"),
        ([T.Views(a=[[], []]), T.MixUp(num_classes=COUNT)], "MixUp cannot act on 'a'"),
        ([T.Views(a=[], b=[]), T.Views(c=[])], "Choose one with column="),
    ],
)
def test_what_cannot_be_done_is_refused_at_once(steps, message):
    with pytest.raises(stoker.DataError, match=message):
        dataset(PICTURES, label=np.arange(COUNT)).transform(*steps)


def test_a_stack_refuses_to_leave_a_mask_behind():
    with pytest.raises(stoker.DataError, match="leave 'mask' out with select"):
        dataset(PICTURES, PICTURES[..., 0]).transform(T.Views(a=[[FLIP]]))
    late = dataset(PICTURES).transform(T.Views(a=[[], []])).with_columns(mask=PICTURES[..., 0])
    with pytest.raises(stoker.DataError, match="'mask' cannot follow 'a'"):
        late.cast(mask=stoker.Mask(of="a")).transform(FLIP)


@pytest.mark.parametrize("views", [{}, {"a": 3}, {"a": [FLIP, [FLIP]]}, {"a": [[[FLIP]]]}, {"a": [T.Normalize]}])
def test_bad_arguments_are_refused(views):
    with pytest.raises(TypeError, match="list of transforms"):
        T.Views(**views)


def test_stacks_may_differ_in_size_between_samples_but_not_within_one(photos):
    stacks = whole_batch(photos, T.Views(a=[[], [FLIP]]), collate={"a": list}, fields="a")

    assert [stack.shape for stack in stacks] == [(2, 30 - row, 40, 3) for row in range(COUNT)]
    with pytest.raises(stoker.SampleError, match=r"(?s)00\.png.*cannot be stacked|cannot be stacked.*00\.png"):
        whole_batch(photos, T.Views(a=[[], [T.Resize(8)]]))


def test_it_saves_prints_and_pickles(photos):
    (loaded,) = T.from_json(T.to_json(DINO))

    assert loaded == DINO == pickle.loads(pickle.dumps(DINO))
    assert_same(whole_batch(photos, loaded), whole_batch(photos, DINO))
    assert repr(T.Views(a=[], b=[[FLIP]] * 8)) == "Views(a=[], b=[[RandomHorizontalFlip(p=1.0)]] * 8)"


def test_batches_are_the_same_from_a_cache_from_processes_and_after_resuming(photos, tmp_path):
    def loader(data, **options):
        return stoker.Loader(data.transform(DINO, NORMALIZE), 4, shuffle=True, seed=3, **options)

    first = loader(photos, workers=0)
    expected, batches = list(loader(photos, workers=0)), iter(first)
    next(batches)
    resumed = loader(photos, workers=2)
    resumed.load_state_dict(first.state_dict())

    for other in (loader(photos.cache(tmp_path)), loader(photos, executor="processes", workers=1), resumed):
        with other:
            for batch, same in zip(other, expected[other is resumed :], strict=True):
                assert_same(batch, same)


@pytest.mark.parametrize("memory_format", [None, "channels_last"])
def test_a_device_that_normalises_gets_stacks_as_uint8(photos, monkeypatch, memory_format):
    from stoker.devices.torch_targets import TorchTarget

    sent, send = [], TorchTarget.send
    monkeypatch.setattr(TorchTarget, "normalises", True)
    monkeypatch.setattr(TorchTarget, "send", lambda self, values, axis: sent.append(values) or send(self, values, axis))

    stacks = whole_batch(photos, DINO, NORMALIZE, fields="local", to="torch", memory_format=memory_format)

    assert [pixels.array.dtype for pixels in sent] == [np.uint8]
    assert np.array_equal(stacks, whole_batch(photos, DINO, NORMALIZE, fields="local", channels="first"))
    assert stacks.flatten(0, 1).stride(1) == (1 if memory_format else 100)


def test_a_damaged_file_is_named_or_replaced_in_all_its_views(tmp_path):
    for row in range(4):
        Image.fromarray(PICTURES[row]).save(tmp_path / f"{row}.png")
    data = stoker.read_images(tmp_path).transform(T.Views(a=[], b=[[], [FLIP]]))
    (tmp_path / "2.png").write_bytes((tmp_path / "2.png").read_bytes()[:200])

    with pytest.raises(stoker.SampleError, match=r"2\.png"):
        whole_batch(data)
    (batch,) = stoker.Loader(data, 4, workers=0, on_error="replace")

    assert batch["valid"].tolist() == [True, True, False, True]
    assert np.array_equal(batch["a"][batch["valid"]], PICTURES[[0, 1, 3]])
    assert np.array_equal(batch["b"], np.stack([batch["a"], batch["a"][:, :, ::-1]], 1))


def test_stacks_go_through_a_concat_and_a_choice():
    mirrored, plain = T.Views(a=[[], [FLIP]]), T.Views(a=[[], []])
    parts = dataset(PICTURES[:5]).transform(mirrored), dataset(PICTURES[5:]).transform(mirrored)

    batch = whole_batch(stoker.concat(*parts), shuffle=True)
    chosen = whole_batch(dataset(PICTURES), T.RandomChoice([mirrored, plain]), fields="a")

    assert np.array_equal(batch["a"], np.stack([PICTURES, PICTURES[:, :, ::-1]], 1)[batch["index"]])
    assert np.array_equal(chosen[:, 0], PICTURES)
    assert {np.array_equal(a, b) + 2 * np.array_equal(a[:, ::-1], b) for a, b in chosen} == {1, 2}


def test_views_that_draw_nothing_can_be_cached(photos, tmp_path):
    data = photos.transform(T.Resize((8, 8)), T.Views(a=[[], [T.CenterCrop(4), T.Resize(8)]]))

    cached = whole_batch(data.cache(tmp_path), NORMALIZE, channels="first")

    assert_same(cached, whole_batch(data, NORMALIZE, channels="first"), "a")


@pytest.mark.parametrize("first", [[], [T.Wrap(np.invert, takes="array")]], ids=["fused", "wrapped"])
def test_large_photos_are_held_a_few_at_a_time(tmp_path, first):
    Image.fromarray(PICTURES[0]).resize((2000, 1500)).save(tmp_path / "large.jpg")
    data = stoker.read_images(tmp_path).subset([0] * 24)
    chain = [*first, T.RandomCrop(16)]

    tracemalloc.start()
    batch = whole_batch(data, T.Views(a=chain, local=[chain] * 2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert batch["local"].shape == (24, 2, 16, 16, 3)
    assert peak < 10 * 2000 * 1500 * 3


def darkened(image):
    return image // 2 + np.random.randint(0, 128, image.shape, np.uint8)


WRAPPED = T.Wrap(darkened, takes="array")


@pytest.mark.parametrize(
    "step",
    [WRAPPED, T.RandomApply([WRAPPED], 1), T.RandomErasing(1), T.RandAugment(6)],
    ids=lambda step: type(step).__name__,
)
def test_any_step_after_draws_anew_for_each_view(step):
    data = dataset(PICTURES).transform(T.Views(a=[], b=[], stack=[[], []]), step)

    batch = whole_batch(data)

    assert len({views.tobytes() for views in (batch["a"], batch["b"], *batch["stack"].swapaxes(0, 1))}) == 4
    assert_same(whole_batch(data, fields={"b": "b", "stack": "stack"}), batch, ("b", "stack"))


def test_views_of_a_volume_draw_anew_and_their_spacing_follows():
    volumes = np.random.default_rng(0).random((8, 4, 6, 8, 1), np.float32)
    data = stoker.from_arrays(volume=volumes, mask=np.uint8(volumes[..., 0] > 0.5), spacing=np.ones((8, 3)))
    data = data.cast(volume=stoker.Volume(), mask=stoker.Mask()).transform(T.Views(a=[], b=[]))

    cropped, resized = whole_batch(data, T.RandomCrop((2, 3, 3))), whole_batch(data, T.Resize((4, 3, 2)))

    assert (cropped["a"] != cropped["b"]).any()
    assert np.array_equal(cropped["b_mask"], cropped["b"][..., 0] > 0.5)
    assert resized["a_spacing"].tolist() == resized["b_spacing"].tolist() == [[1, 2, 4]] * 8


def test_flips_that_always_happen_can_be_cached(tmp_path):
    data = dataset(PICTURES).transform(T.Views(both=[[], [FLIP]], b=[T.RandomVerticalFlip(1)])).cache(tmp_path)

    batch = whole_batch(data)

    np.testing.assert_array_equal(batch["both"], np.stack([PICTURES, PICTURES[:, :, ::-1]], axis=1))
    np.testing.assert_array_equal(batch["b"], PICTURES[:, ::-1])
    with pytest.raises(stoker.DataError, match="after a random step"):
        dataset(PICTURES).transform(T.Views(both=[[FLIP], [T.RandomHorizontalFlip()]])).cache(tmp_path)


def test_ranks_share_out_the_same_views(photos):
    data = photos.transform(DINO, T.RandomErasing())
    whole = stoker.Loader(data, COUNT).batch(0, 0)

    halves = [stoker.Loader(data, COUNT // 2, rank=rank, world_size=2).batch(0, 0) for rank in (0, 1)]

    order = np.concatenate([half["path"] for half in halves]).argsort()
    assert_same({name: np.concatenate([half[name] for half in halves])[order] for name in ("a", "b", "local")}, whole)


def test_a_mask_that_names_no_image_goes_with_the_only_view():
    data = dataset(PICTURES).transform(T.Views(a=[])).with_columns(mask=PICTURES[..., 0]).cast(mask=stoker.Mask())

    batch = whole_batch(data, T.RandomCrop(8))

    np.testing.assert_array_equal(batch["mask"], batch["a"][..., 0])


def test_each_view_is_cropped_by_its_own_boxes():
    painted = np.zeros((COUNT, 40, 40, 3), np.uint8)
    painted[:, 10:30, 15:25] = 255
    boxes = np.tile(np.float32([15, 10, 25, 30]), (COUNT, 1, 1))
    data = dataset(painted, boxes=boxes).cast(boxes=stoker.Boxes())

    samples = list(data.transform(T.Views(a=[], b=[]), T.RandomApply([T.RandomIoUCrop()], 1)))

    assert any(sample["a"].shape != sample["b"].shape for sample in samples)
    for sample, name in ((sample, name) for sample in samples for name in "ab"):
        for left, top, right, bottom in sample[f"{name}_boxes"].astype(int):
            assert sample[name][top:bottom, left:right].min() == 255
            assert sample[name].sum() == sample[name][top:bottom, left:right].sum()
