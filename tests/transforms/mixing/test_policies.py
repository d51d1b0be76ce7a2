from collections import defaultdict

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import stoker
from stoker import transforms as T
from stoker.core.keys import key_of, keys_at
from stoker.transforms.mixing.policies import OPERATIONS
from tests.samples import assert_same, photo
from tests.transforms.pictures import assert_alike, dataset, gaps, on_pillow, on_tensor, whole_batch

PICTURE = photo(47, 66) // 2 + 30
NAMES = {name.lower().replace("color", "saturation"): name for name in v2.RandAugment._AUGMENTATION_SPACE}


def in_torchvision(step, operation, amount):
    """An operation's name and magnitude as torchvision has them."""
    name = NAMES[OPERATIONS[operation].replace("_", "")]
    if name.startswith("Translate") and isinstance(step, T.RandAugment):
        return name, amount * PICTURE.shape[name.endswith("X")]
    if name == "Solarize":
        # A threshold that is a whole level, such as a third of 255, must not round to just above it.
        return name, max(amount - 1e-9, 0)
    return name, amount - (name in ("Brightness", "Color", "Contrast", "Sharpness"))


def compared(step, picture, through, fill):
    """For each picture of a batch, the operation's name and the difference from torchvision's."""
    images = whole_batch(dataset([picture] * 120), step)["image"]
    (operations,), (amounts,) = step._turns(keys_at(key_of(0, 0, 0), np.arange(120)))
    assert len(set(operations)) == 14
    apply, filter = v2.RandAugment()._apply_image_or_video_transform, v2.InterpolationMode(step.interpolation)
    for image, operation, amount in zip(images, operations, amounts.tolist(), strict=True):
        name, magnitude = in_torchvision(step, operation, amount)
        yield name, gaps(image, through(apply, picture, name, magnitude, filter, {"others": fill}))


@pytest.mark.parametrize("step", [T.RandAugment(1, 11, fill=(9, 8, 7)), T.TrivialAugmentWide(fill=(9, 8, 7))])
def test_every_operation_equals_torchvision_on_pillow_pictures(kernels, step):
    for name, gap in compared(step, PICTURE, on_pillow, [9, 8, 7]):
        if name.startswith(("Shear", "Rotate")):
            # Where a position falls exactly between two pixels, rounding decides.
            assert gap.any(axis=2).mean() < 0.03, name
        else:
            assert gap.max() <= (name == "AutoContrast"), name


def test_every_operation_equals_torchvision_on_float_tensors():
    step = T.TrivialAugmentWide(interpolation="bilinear")

    for name, gap in compared(step, PICTURE / np.float32(255), on_tensor, None):
        assert gap.max() < 2e-4, name


@pytest.mark.parametrize(("name", "arguments"), [("RandAugment", (3, 7, 21)), ("TrivialAugmentWide", ())])
def test_operations_and_magnitudes_are_distributed_as_in_torchvision(name, arguments):
    torch.manual_seed(0)
    step, reference = getattr(T, name)(*arguments), getattr(v2, name)(*arguments)
    ours, theirs = defaultdict(list), defaultdict(list)

    def record(image, name, magnitude, **options):
        theirs[name].append(round(magnitude, 3))
        return image

    reference._apply_image_or_video_transform = record
    for _ in range(3000):
        reference(torch.empty(3, *PICTURE.shape[:2]))
    for operation, amount in zip(*map(np.ravel, step._turns(keys_at(1, np.arange(3000)))), strict=True):
        name, magnitude = in_torchvision(step, operation, amount)
        ours[name].append(round(magnitude, 3))

    assert ours.keys() == theirs.keys()
    for name in ours:
        assert len(ours[name]) == pytest.approx(len(theirs[name]), rel=0.3)
        assert (min(ours[name]), max(ours[name])) == pytest.approx((min(theirs[name]), max(theirs[name])), abs=0.002)
        assert_alike(ours[name], theirs[name])


def test_masks_follow_the_moves_and_keep_their_values():
    mask = np.zeros((40, 50), np.int64)
    mask[5:25, 10:30] = 7
    image = np.where(mask == 7, 255, 0).astype(np.uint8)[..., None]

    batch = whole_batch(dataset([image] * 60, [mask] * 60), T.RandAugment(mask_fill=-1))

    assert set(np.unique(batch["mask"])) == {-1, 0, 7}
    assert sum((moved != mask).any() for moved in batch["mask"]) > 20
    for picture, moved in zip(batch["image"][..., 0], batch["mask"], strict=True):
        if picture.any():
            assert np.corrcoef(picture.ravel(), (moved == 7).ravel())[0, 1] > 0.97


def test_no_operations_change_nothing():
    assert_same(whole_batch(dataset([PICTURE]), T.RandAugment(0))["image"][0], PICTURE)


def test_volumes_are_refused():
    data = dataset([PICTURE], scan=np.zeros((1, 2, 3, 4, 1))).cast(scan=stoker.Volume())

    with pytest.raises(stoker.DataError, match="'scan' is a volume"):
        data.transform(T.RandAugment())
