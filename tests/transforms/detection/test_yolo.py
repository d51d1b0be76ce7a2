"""Letterboxes and mosaics."""

import itertools

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms as T
from tests.transforms.detection.scenes import SCHEMA, Samples, loader_of, samples_of, scene, scenes

ZOOMED = T.Mosaic(48, 0.7, scale=0.5, translate=0.1, output_size=48)


def assert_close(samples, others):
    for sample, other in zip(samples, others, strict=True):
        for name in other:
            np.testing.assert_allclose(sample[name], other[name], atol=1e-4, strict=True)


def resized(image, height, width):
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))


@pytest.mark.parametrize(
    ("options", "size", "inner", "corner"),
    [
        ({"size": 64}, (64, 64), (43, 64), (10, 0)),
        ({"size": 64, "center": False}, (64, 64), (43, 64), (0, 0)),
        ({"size": 64, "scaleup": False}, (64, 64), (20, 30), (22, 17)),
        ({"size": 15, "scaleup": False}, (15, 15), (10, 15), (2, 0)),
        ({"size": 64, "auto": True, "stride": 16}, (48, 64), (43, 64), (2, 0)),
        ({"size": (10, 40)}, (10, 40), (10, 15), (0, 12)),
    ],
)
def test_a_letterbox_is_pillow_s_resize_on_grey(options, size, inner, corner):
    image = scene(1)["image"][:20, :30]
    data = stoker.Dataset(Samples([{"image": image, "boxes": np.float32([[0, 0, 30, 20]])}]))
    (top, left), (bottom, right), expected = corner, np.add(corner, inner), np.full((*size, 3), 114)
    expected[top:bottom, left:right] = resized(image, *inner)

    sample = data.transform(T.Letterbox(**options))[0]

    assert np.array_equal(sample["image"], expected)
    assert sample["boxes"].tolist() == [[left, top, right, bottom]]


def test_a_mosaic_is_four_resized_images_that_meet_at_a_point():
    given = scene(3)
    data = stoker.Dataset(
        Samples([{**given, "image": given["image"][:40, :30], "boxes": np.float32([[0, 0, 15, 40]])}])
    )
    tile, expected = resized(given["image"][:40, :30], 20, 15), np.full((40, 40, 3), 114)
    expected[:32, :27] = np.tile(tile, (2, 2, 1))[8:, 3:]

    sample = data.select("image", "boxes").transform(T.Mosaic(20, center_range=(0.6, 0.6)))[0]

    assert np.array_equal(sample["image"], expected)
    assert sample["boxes"].tolist() == [[0, 0, 4.5, 12], [12, 0, 19.5, 12], [0, 12, 4.5, 32], [12, 12, 19.5, 32]]


@pytest.mark.parametrize("p", [0, 0.5, 1])
def test_zooming_and_cropping_in_the_mosaic_gives_the_middle_of_a_larger_one(p):
    data = scenes()

    ours = samples_of(data.transform(T.Mosaic(32, p, scale=(1.5, 1.5), output_size=32)))

    assert_close(ours, samples_of(data.transform(T.Mosaic(48, p), T.CenterCrop(32))))


def test_the_canvas_is_zoomed_and_shifted_over_the_whole_ranges():
    sample = {"image": np.zeros((8, 8, 3), np.uint8), "boxes": np.float32([[0, 0, 8, 8]])}
    data = stoker.Dataset(Samples([sample] * 400)).transform(T.Mosaic(100, 0, scale=0.5, translate=0.1))

    boxes = np.concatenate([own["boxes"] for own in samples_of(data, "boxes")])

    assert np.percentile(boxes[:, 2] - boxes[:, 0], [0, 50, 100]) == pytest.approx([50, 100, 150], abs=6)
    assert np.percentile(boxes[:, 2:] + boxes[:, :2], [0, 50, 100]) / 2 == pytest.approx([80, 100, 120], abs=2)


def test_a_sample_without_a_mosaic_is_a_letterbox_once_it_is_cropped():
    data = scenes()

    ours = samples_of(data.transform(T.Mosaic(48, 0), T.CenterCrop(48)))

    assert_close(ours, samples_of(data.transform(T.Letterbox(48))))


def test_the_first_tile_is_the_sample_and_the_others_come_from_all_rows():
    data = scenes().transform(T.Mosaic(16, center_range=(1, 1), interpolation="nearest"))

    rows = np.array([[own["image"][15:17, 15:17, 1].ravel() for own in samples_of(data, epoch=n)] for n in range(8)])

    assert (rows[..., 0] == range(16)).all()
    assert set(rows[..., 1:].flat) == set(range(16))
    assert (rows[0] != rows[1]).any()


def test_further_rows_are_read_only_for_the_samples_that_become_mosaics():
    class Counting(Samples):
        rows = 0

        def read(self, rows, names):
            self.rows += len(rows)
            return super().read(rows, names)

    source = Counting([{"image": np.zeros((8, 8, 1), np.uint8)}] * 200)
    data = stoker.Dataset(source).transform(T.Mosaic(8, 0.25, center_range=(1, 1)))
    source.rows = 0

    mosaics = sum(not own["image"].any() for own in samples_of(data))

    assert 30 < mosaics < 70
    assert source.rows == 200 + 3 * mosaics


def test_resuming_and_ranks_give_the_same_mosaics():
    data = scenes().transform(T.RandomHorizontalFlip(), ZOOMED)
    whole, first, resumed = (loader_of(data, "image", "boxes", batch_size=4, shuffle=True) for _ in range(3))
    expected = list(whole)

    list(itertools.islice(first, 2))
    resumed.load_state_dict(first.state_dict())
    halves = [list(loader_of(data, "image", batch_size=2, shuffle=True, rank=n, world_size=2)) for n in range(2)]

    np.testing.assert_equal(list(resumed), expected[2:])
    for batch, *parts in zip(expected, *halves, strict=True):
        assert {one.tobytes() for part in parts for one in part["image"]} == {one.tobytes() for one in batch["image"]}


@pytest.mark.parametrize("hold_out", [lambda data: data.subset([0]), lambda data: data.split(0.5, 0.5)])
def test_no_rows_can_be_held_out_after_a_mosaic(hold_out):
    with pytest.raises(stoker.DataError, match="cannot follow Mosaic"):
        hold_out(scenes().transform(ZOOMED))


def test_a_column_that_cannot_be_merged_is_refused():
    class Points(stoker.Kind):
        def follow(self, points, record):
            return record.move(points)

    data = stoker.Dataset(Samples([{**scene(1), "points": np.zeros((1, 2))}], {**SCHEMA, "points": Points(of="image")}))

    with pytest.raises(stoker.DataError, match="cannot merge 'points'"):
        data.transform(ZOOMED)


def test_images_of_different_channels_are_refused():
    data = stoker.Dataset(Samples([{"image": np.zeros((8, 8, channels), np.uint8)} for channels in (1, 3) * 4]))

    with pytest.raises(stoker.SampleError, match=r"differ in their channels \(1 of uint8 and 3 of uint8\)"):
        samples_of(data.transform(T.Mosaic(8)))


@pytest.fixture
def files(tmp_path):
    for row, (folder, name) in itertools.product(range(8), [("images", "image"), ("depth", "mask")]):
        (tmp_path / folder).mkdir(exist_ok=True)
        pixels = scene(row)[name]
        Image.fromarray(pixels if name == "image" else pixels.astype(np.uint16)).save(tmp_path / folder / f"{row}.png")
    return tmp_path


def test_a_depth_map_becomes_the_same_mosaic(files):
    data = stoker.read_images(files / "images", paired={"depth": files / "depth"}).select("image", "depth")

    for sample in samples_of(data.transform(T.Mosaic(48, fill=0, interpolation="nearest"))):
        assert np.array_equal(sample["depth"].squeeze(), sample["image"][..., 0])


def test_a_damaged_further_image_is_named_or_replaced(files):
    data = stoker.read_images(files / "images").select("image").transform(T.Mosaic(16))
    (files / "images" / "5.png").write_bytes(b"no image")

    with pytest.raises(stoker.SampleError, match=r"5\.png"):
        [samples_of(data, batch_size=5, epoch=epoch) for epoch in range(4)]
    assert len(samples_of(data, on_error="replace")) == 8


def test_values_that_are_no_numbers_stay_in_their_lists():
    labels = [scene(row)["labels"].tolist() for row in range(8)]
    made = {"name": str, "code": lambda label: bytes([label, 0]), "tags": lambda label: ["a"] * (label % 4 + 1)}
    columns = {name: [list(map(make, own)) for own in labels] for name, make in made.items()}
    data = scenes(8).with_columns(**columns).cast(**dict.fromkeys(made, stoker.PerObject()))

    for sample in data.transform(T.Mosaic(64)):
        assert isinstance(sample["name"], list)
        for name, make in made.items():
            assert list(map(list, sample[name])) == [list(make(label)) for label in sample["labels"].tolist()]
