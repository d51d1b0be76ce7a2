"""RandomRotate90, Resize(scale=) and the Lanczos filter."""

import json

import numpy as np
import pytest
import torch
from PIL import Image

import stoker
from stoker import transforms as T
from tests.samples import assert_same, encoded, photo
from tests.transforms.pictures import applied, dataset, gaps, on_pillow


def listed(data, *steps):
    data = data.transform(*steps)
    return stoker.Loader(data, len(data), collate=dict.fromkeys(data.schema, list), workers=0).batch(0, 0)


def turns_of(turned, original, axes=(0, 1)):
    (turns,) = (k for k in range(4) if np.array_equal(turned, np.rot90(original, k, axes)))
    return turns


@pytest.mark.parametrize("size", [(9, 9), (7, 300), (2, 3)])
@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("uint8", 1), ("uint16", 5), ("float64", 2)])
def test_quarter_turns_are_numpys_in_images_and_masks(kernels, size, dtype, channels):
    rng = np.random.default_rng(0)
    image, mask = rng.uniform(0, 255, (*size, channels)).astype(dtype), rng.integers(2**62, size=size)

    batch = listed(dataset([image] * 24, [mask] * 24), T.RandomRotate90())

    turns = [turns_of(turned, image) for turned in batch["image"]]
    assert set(turns) == {0, 1, 2, 3}
    assert [turns_of(turned, mask) for turned in batch["mask"]] == turns


@pytest.mark.parametrize("p", [0, 0.4, 1])
def test_turns_are_as_likely_as_in_albumentations(p):
    image = np.arange(4, dtype=np.uint8).reshape(2, 2, 1)

    corners = np.array(listed(dataset([image] * 2000), T.RandomRotate90(p))["image"])[:, 0, 0, 0]

    assert np.bincount(corners, minlength=4) / 2000 == pytest.approx([1 - 0.75 * p, *[p / 4] * 3], abs=0.035)


def test_a_follower_at_an_uneven_scale_turns_exactly():
    image, small = photo(1000, 10), photo(333, 3)
    data = dataset([image] * 12, small=np.array([small] * 12)).cast(small=stoker.Image(of="image"))

    batch = listed(data, T.RandomRotate90())

    assert [turns_of(each, small) for each in batch["small"]] == [turns_of(each, image) for each in batch["image"]]


def test_a_volume_turns_about_its_depth_and_its_spacing_follows():
    volume = np.arange(24, dtype=np.int16).reshape(2, 3, 4, 1)
    data = stoker.from_arrays(volume=np.array([volume] * 12), spacing=[[5.0, 2.0, 1.0]] * 12)

    batch = listed(data.cast(volume=stoker.Volume()), T.RandomRotate90())

    for turned, spacing in zip(batch["volume"], batch["spacing"], strict=True):
        assert spacing.tolist() == ([5, 1, 2] if turns_of(turned, volume, (1, 2)) % 2 else [5, 2, 1])


@pytest.mark.parametrize("scale", [0.5, 0.29, 1 / 3, 2, (0.7, 1.5)])
def test_a_scale_gives_the_size_of_torchs_interpolate_and_pillows_pixels(scale):
    picture = photo(100, 51)
    size = torch.nn.functional.interpolate(torch.empty(1, 1, 100, 51), scale_factor=scale).shape[2:]
    data = dataset([picture], [picture[..., 0]]).transform(T.Resize(scale=scale, interpolation="bicubic"))

    assert_same(data[0]["image"], on_pillow(Image.Image.resize, picture, size[::-1], Image.BICUBIC))
    assert_same(data[0]["mask"], on_pillow(Image.Image.resize, picture[..., :1], size[::-1], Image.NEAREST)[..., 0])
    assert data.schema["image"].shape == (*size, 3)


def test_a_scale_leaves_a_pixel_and_has_a_factor_for_a_volumes_depth():
    volume = stoker.from_arrays(volume=np.zeros((1, 4, 6, 8, 1), np.float32)).cast(volume=stoker.Volume())

    assert applied(photo(3, 40), T.Resize(scale=0.1)).shape == (1, 4, 3)
    assert volume.transform(T.Resize(scale=0.5))[0]["volume"].shape == (4, 3, 4, 1)
    assert volume.transform(T.Resize(scale=(2, 1, 0.5)))[0]["volume"].shape == (8, 6, 4, 1)


@pytest.mark.parametrize("arguments", [{}, {"size": 4, "scale": 2}, {"scale": 0}, {"scale": 2, "max_size": 9}])
def test_a_scale_goes_alone_and_is_positive(arguments):
    with pytest.raises(ValueError, match=r"scale|max_size"):
        T.Resize(**arguments)


def test_steps_that_do_not_use_a_new_keyword_are_saved_without_it():
    resize, erase = json.loads(T.to_json([T.Resize(9), T.RandomErasing()]))["steps"]

    assert list(resize["arguments"]) == ["columns", "size", "interpolation", "max_size", "antialias"]
    assert list(erase["arguments"]) == ["p", "scale", "ratio", "value", "columns"]


@pytest.mark.parametrize("size", [(20, 31), (130, 70)])
def test_lanczos_is_pillows_on_files_and_masks_keep_their_values(kernels, tmp_path, size):
    (tmp_path / "a.jpg").write_bytes(encoded(photo(61, 90)))
    mask = photo(61, 90)[..., 0] // 64 * 7
    data = stoker.read_images(tmp_path).with_columns(mask=mask[None]).cast(mask=stoker.Mask())

    sample = data.transform(T.Resize(size, Image.LANCZOS))[0]

    assert_same(sample["image"], np.asarray(Image.open(tmp_path / "a.jpg").resize(size[::-1], Image.LANCZOS)))
    assert_same(sample["mask"], np.asarray(Image.fromarray(mask).resize(size[::-1], Image.NEAREST)))


@pytest.mark.parametrize(("dtype", "white", "tolerance"), [("float32", 1, 1e-5), ("uint16", 30_000, 1.5)])
def test_lanczos_is_pillows_on_deep_pixels_and_volumes(kernels, dtype, white, tolerance):
    plane = ((photo(40, 50)[..., :1] / 255 + 0.5) * white).astype(dtype)
    expected = on_pillow(Image.Image.resize, plane.astype(np.float32), (70, 17), Image.LANCZOS)
    volume = stoker.from_arrays(volume=np.array([[plane] * 3])).cast(volume=stoker.Volume())

    image = applied(plane, T.Resize((17, 70), "lanczos"))
    slices = volume.transform(T.Resize((5, 17, 70), "lanczos"))[0]["volume"]

    assert image.dtype == slices.dtype == dtype
    for made in (image, *slices):
        assert gaps(made.astype(np.float32), expected).max() <= tolerance
