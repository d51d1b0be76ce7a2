import numpy as np
import pytest
import torch
from scipy import ndimage
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

import stoker
from stoker import transforms as T
from stoker.core.keys import key_of, keys_at
from tests.samples import assert_same, photo
from tests.transforms.pictures import KEYS, applied, assert_alike, dataset, gaps, on_pillow, on_tensor, whole_batch

WILD = {"degrees": 170, "translate": (0.2, 0.3), "scale": (0.6, 1.5), "shear": (-20, 25, -10, 15)}
SCIPY_MODES = {"constant": "grid-constant", "nearest": "nearest", "reflect": "reflect", "wrap": "grid-wrap"}


def fixed(angle, zoom=1.0, **options):
    return T.RandomAffine((angle, angle), scale=(zoom, zoom), **options)


@pytest.mark.parametrize("center", [None, (10, 30)])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
def test_the_drawn_amounts_move_pixels_as_in_torchvision(kernels, interpolation, center):
    picture, step = photo(41, 56), T.RandomAffine(**WILD, interpolation=interpolation, center=center)
    amounts = step._amounts(np.array([[41], [56]]), keys_at(key_of(0, 0, 0), np.arange(12)))

    images = whole_batch(dataset([picture] * 12), step)["image"]

    for image, angle, shift, zoom, shear in zip(images, *(values.T.tolist() for values in amounts), strict=True):
        options = {"interpolation": v2.InterpolationMode(interpolation), "center": center, "fill": None}
        gap = gaps(image, on_tensor(F.affine, picture, angle, shift, zoom, shear, **options))
        # Nearest pixels differ only where a position falls between two, to within rounding.
        assert gap.max() <= 1 if interpolation == "bilinear" else gap.any(axis=2).mean() < 0.002


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "int64", "float16", "float32", "float64"])
@pytest.mark.parametrize("mode", SCIPY_MODES)
def test_every_fill_mode_and_pixel_type_equals_scipy(kernels, mode, dtype):
    picture = (photo(23, 31).astype(int) * (1 if dtype == "uint8" else 4) - 500 * (dtype == "int16")).astype(dtype)
    turn = np.radians(17)
    inverse = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]) / 0.23
    offset = (11, 15) - inverse @ (11, 15)

    for order, interpolation in enumerate(["nearest", "bilinear"]):
        image = applied(picture, fixed(17, 0.23, interpolation=interpolation, fill=(125, 0, 9), fill_mode=mode))

        planes = [
            ndimage.affine_transform(plane, inverse, offset, order=order, mode=SCIPY_MODES[mode], cval=fill)
            for plane, fill in zip(np.moveaxis(picture, 2, 0).astype(float), (125, 0, 9), strict=True)
        ]
        assert image.dtype == dtype
        np.testing.assert_allclose(image, np.stack(planes, 2), atol=0.02 if dtype in ("float32", "float64") else 0.52)


def test_bicubic_enlarging_equals_pillows_resize(kernels):
    from PIL import Image

    picture = photo(20, 20)[..., :1].astype(np.float32)

    image = applied(picture, fixed(0, 2, interpolation="bicubic"))

    enlarged = np.asarray(Image.fromarray(picture[..., 0]).resize((40, 40), Image.Resampling.BICUBIC))
    np.testing.assert_allclose(image[..., 0], enlarged[10:30, 10:30], atol=1e-3)


@pytest.mark.parametrize("expand", [False, True])
@pytest.mark.parametrize("angle", [0, 17, -61, 133, 180])
def test_rotation_equals_torchvision(angle, expand):
    picture = photo(40, 57)

    image = applied(picture, T.RandomRotation((angle, angle), expand=expand, fill=125))

    assert gaps(image, on_pillow(F.rotate, picture, angle, expand=expand, fill=125)).any(axis=2).mean() < 0.005


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("turns", range(5))
def test_quarter_turns_lose_nothing(kernels, turns, interpolation):
    picture = photo(12, 17)

    image = applied(picture, T.RandomRotation((90 * turns, 90 * turns), interpolation, expand=True))

    assert_same(image, np.rot90(picture, turns))


def test_amounts_are_distributed_as_in_torchvision():
    torch.manual_seed(0)
    step, image = v2.RandomAffine(**WILD), torch.empty(3, 200, 300)
    draws = [step.make_params([image]) for _ in KEYS]
    theirs = np.array([[d["angle"], *d["translate"], d["scale"], *d["shear"]] for d in draws]).T

    ours = np.vstack(T.RandomAffine(**WILD)._amounts(np.array([[200], [300]]), KEYS))

    for mine, other in zip(ours, theirs, strict=True):
        assert_alike(mine, other)
    assert np.abs(np.corrcoef(ours) - np.eye(6)).max() < 0.1
    assert_alike(T.RandomRotation(170)._angles(KEYS), theirs[0])


@pytest.mark.parametrize("dtype", ["uint8", "int64"])
def test_a_rotated_and_resized_mask_keeps_its_values_and_its_place(kernels, dtype):
    mask = np.zeros((90, 120), dtype)
    mask[10:50, 20:70] = 7
    image = np.where(mask == 7, 200, 100).astype(np.uint8)[..., None]
    steps = T.RandomRotation((17, 17), "bilinear", mask_fill=255), T.Resize((64, 75))

    sample = dataset([image], [mask]).transform(*steps)[0]

    assert set(np.unique(sample["mask"])) == {0, 7, 255}
    for value, level in [(0, 100), (7, 200), (255, 0)]:
        area = sample["mask"] == value
        assert (sample["image"][ndimage.binary_erosion(area, iterations=2)] == level).all()
        assert area[sample["image"][..., 0] == level].mean() > 0.995


def test_real_photos_and_their_masks_move_together(shared):
    root = shared / "seg-voc-palette"
    data = stoker.read_images(root / "JPEGImages", masks=root / "SegmentationClass")
    twin = data.map(lambda sample: {"image": sample["mask"][..., None]})
    step = T.RandomAffine(**WILD, fill=99, mask_fill=99)

    for row in range(len(data)):
        assert_same(data.transform(step)[row]["mask"], twin.transform(step)[row]["image"][..., 0])


def test_a_misspelt_fill_mode_fails_where_it_is_written():
    with pytest.raises(ValueError, match=r"'nearest', 'reflect', 'wrap'; got 'contrast'. Did you mean 'constant'\?"):
        T.RandomAffine(40, (0.2, 0.2), (0.8, 1.2), 0.2, fill=125, fill_mode="contrast")


@pytest.mark.parametrize(
    "wrong",
    [
        {"degrees": -5},
        {"degrees": (10, -10)},
        {"degrees": "30"},
        {"degrees": float("nan")},
        {"translate": 0.1},
        {"translate": (20, 20)},
        {"scale": 0.2},
        {"scale": (0, 1)},
        {"shear": 90},
        {"shear": (1, 2, 3)},
        {"interpolation": "linear"},
        {"fill": "grey"},
        {"center": (1, (2, 3))},
        {"mask_fill": 0.5},
    ],
    ids=str,
)
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises((ValueError, TypeError), match=f"^{next(iter(wrong))} must"):
        T.RandomAffine(**{"degrees": 10, **wrong})


@pytest.mark.parametrize(("fill", "message"), [(300, "does not fit"), (0.5, "does not fit"), ((1, 2), "2 channels")])
def test_a_fill_that_does_not_suit_the_pixels_is_refused(fill, message):
    with pytest.raises(stoker.SampleError, match=f"(?s)RandomRotation failed.*{message}"):
        applied(photo(8, 8), T.Resize(9), T.RandomRotation(10, fill=fill))
