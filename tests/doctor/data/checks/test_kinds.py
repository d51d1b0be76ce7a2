"""Columns whose steps are deferred, that name their image, or whose kind is the user's."""

import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms as T
from stoker.doctor import check_batches, check_data, profile, without
from tests.doctor.data.verdicts import kinds, names, one

RASTERS = pytest.mark.parametrize(("kind", "axes"), [(stoker.Image(), 2), (stoker.Volume(), 3)])


class Points(stoker.Kind):
    collate = stoker.Pad(-1)

    def follow(self, points, record):
        return record.move(points)


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


@RASTERS
def test_a_crop_that_does_not_fit_one_sample_is_found(kind, axes):
    values = list(noise(12, *[12] * axes, 1))
    values[3] = values[3][:6]
    data = stoker.from_arrays(x=values).cast(x=kind).transform(T.RandomCrop((8,) * axes))

    finding = one(check_data(data), "step_fails")

    assert finding.files == ("row 3",) and "cannot crop" in finding.message
    assert len(without(data, "step_fails")) == 11


def test_a_crop_that_does_not_fit_one_file_is_found(tmp_path):
    for number, pixels in enumerate((255 * noise(6, 20, 20, 3)).astype(np.uint8)):
        Image.fromarray(pixels[: 10 if number == 4 else 20]).save(tmp_path / f"{number}.png")

    report = check_data(stoker.read_images(tmp_path).transform(T.CenterCrop(20), T.RandomCrop(16)))
    assert "step_fails" not in kinds(report)

    report = check_data(stoker.read_images(tmp_path).transform(T.RandomCrop(16)))
    assert names(one(report, "step_fails")) == {"4.png"}


@RASTERS
def test_nan_counts_only_if_it_is_left_after_deferred_steps(kind, axes):
    values = noise(12, *[8] * axes, 1)
    values[2].flat[0] = np.nan
    data = stoker.from_arrays(x=values).cast(x=kind)
    filled = data.map(lambda sample: {"x": np.nan_to_num(sample["x"])}, reads="x")

    assert one(check_data(data.transform(T.RandomHorizontalFlip())), "nan").files == ("row 2",)
    assert kinds(check_data(filled.transform(T.RandomHorizontalFlip()))) == set()


def test_a_mask_is_compared_with_its_own_image_unless_it_names_it():
    large = noise(12, 16, 16, 3)
    data = stoker.from_arrays(wide=large, image=large[:, :8, :8], mask=(large[:, :8, :8, 0] > 0.5).astype(np.uint8))
    data = data.cast(wide=stoker.Image(), image=stoker.Image(), mask=stoker.Mask())

    assert kinds(check_data(data)) == set()
    assert kinds(check_data(data.select("wide", "mask"))) == {"mask_size"}
    assert kinds(check_data(data.select("wide", "mask").cast(mask=stoker.Mask(of="wide")))) == set()


def test_a_sample_may_have_any_number_of_the_users_points():
    eyes = [30 * points[: 3 if row % 20 else row // 20] for row, points in enumerate(noise(40, 3, 2))]
    data = stoker.from_arrays(image=noise(40, 32, 32, 3), eyes=eyes).cast(image=stoker.Image(), eyes=Points())
    cropped = data.transform(T.RandomCrop(20))

    assert kinds(check_data(cropped)) == kinds(check_data(data.select("eyes"))) == set()
    assert kinds(check_batches(stoker.Loader(cropped, 4))) == set()
    assert "RandomCrop" in profile(cropped, batches=3).stages


def test_a_resize_is_advised_only_if_the_boxes_follow_it():
    images = [pixels[: 8 + row] for row, pixels in enumerate(noise(6, 16, 16, 3))]
    data = stoker.from_arrays(image=images, boxes=8 * noise(6, 2, 2)).cast(image=stoker.Image())

    assert "a resize would not move the boxes" in one(check_data(data), "mixed_sizes").fix
    assert "Resize" in one(check_data(data.cast(boxes=Points())), "mixed_sizes").fix
