"""Each object is painted in its own shade. After any chain of steps, its box, mask and point still find that shade."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import stoker
from stoker import transforms as T

COUNT = 6
NEAREST = {"interpolation": "nearest"}
UPRIGHT = [
    T.CenterCrop((70, 110)),
    T.CropToAspect([(60, 100), (100, 60)], **NEAREST),
    T.Letterbox((96, 128), 0, **NEAREST),
    T.Mosaic(72, 0.8, fill=0, **NEAREST),
    T.PadToSize((120, 101)),
    T.RandomCrop(72, (1, 2, 3, 4), pad_if_needed=True),
    T.RandomHorizontalFlip(),
    T.RandomIoUCrop(0.6),
    T.RandomPatch((64, 90), foreground=0),
    T.RandomResizedCrop((90, 80), (0.4, 1.0), **NEAREST),
    T.RandomRotate90(),
    T.RandomShortestSize([70, 90], 130, **NEAREST),
    T.RandomVerticalFlip(),
    T.RandomZoomOut(0, (1, 1.5)),
    T.Resize((75, 113), **NEAREST),
    T.Resize((90, 90), fit="contain", **NEAREST),
    T.SanitizeBoundingBoxes(),
    T.ScaleJitter((100, 100), (0.8, 1.3), **NEAREST),
]
SLANTED = [T.RandomAffine(30, (0.1, 0.1), (0.8, 1.2), (-9, 9, -9, 9)), T.RandomRotation(180, expand=True)]
POLICIES = [T.AutoAugment(), T.RandAugment(3, 15), T.RandAugment("rand-m9-n3"), T.TrivialAugmentWide()]


def painted(random):
    """Up to four objects an image, each in a quarter of its own. Their labels are their shades."""
    columns = {name: [] for name in ("image", "boxes", "masks", "keypoints", "labels")}
    for row in range(COUNT):
        half, count = random.integers(40, 60, 2), row % 5
        starts = np.array([[0, 0], [1, 1], [1, 0], [0, 1]])[:count] * half + random.integers(0, 8, (count, 2))
        boxes = np.hstack([starts, starts + random.integers(24, 33, (count, 2))])
        masks, labels = np.zeros((count, *2 * half[::-1]), np.uint8), 1 + 4 * row + np.arange(count)
        for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
            mask[top:bottom, left:right] = 1
        image = np.tensordot(labels, masks, 1).astype(np.uint8)[..., None].repeat(3, 2)
        for name, value in zip(
            columns, (image, boxes, masks, boxes.reshape(-1, 2, 2).mean(1)[:, None], labels), strict=True
        ):
            columns[name].append(value)
    return stoker.from_arrays(**columns).cast(
        image=stoker.Image(),
        boxes=stoker.Boxes(),
        masks=stoker.ObjectMasks(),
        keypoints=stoker.Keypoints(),
        labels=stoker.PerObject(),
    )


def chain(random, steps):
    for _ in range(random.integers(1, 5)):
        first, second = (steps[at] for at in random.integers(len(steps), size=2))
        yield [first, first, T.RandomApply([first, second]), T.RandomChoice([first, second])][random.integers(4)]


@pytest.mark.parametrize("seed", range(140))
def test_a_box_holds_its_pixels_after_any_chain(seed):
    random, is_upright = np.random.default_rng(seed), seed < 80 and seed % 2
    steps = list(chain(random, UPRIGHT if is_upright else UPRIGHT + 4 * (SLANTED if seed < 80 else POLICIES)))
    data = painted(random)
    if seed >= 80:
        # Policies change colours, so a mask of classes keeps the shades.
        data = data.with_columns(shades=[sample["image"][..., 0] for sample in data]).cast(shades=stoker.Mask())
    data = data.transform(*steps)
    names = tuple(data.schema)

    batch = stoker.Loader(data, COUNT, seed=seed, fields=names, collate=dict.fromkeys(names, list), workers=0).batch(
        0, 0
    )

    assert any(map(len, batch[1]))
    for image, boxes, masks, keypoints, labels, *kept in zip(*batch, strict=True):
        shades, listed = kept[0] if kept else image[..., 0], np.zeros(image.shape[:2], bool)
        assert (boxes >= 0).all()
        assert (boxes[:, 2:] <= shades.shape[::-1]).all()
        for box, mask, ((x, y, visible),), label in zip(boxes, masks, keypoints, labels, strict=True):
            assert (shades[mask == 1] == label).all()
            listed |= mask == 1
            centres = np.argwhere(mask)[:, ::-1] + 0.5
            # Each resampling moves an edge by up to half a pixel, which later ones may enlarge.
            assert ((box[:2] - 2 < centres) & (centres < box[2:] + 2)).all()
            if is_upright and (box[2:] - box[:2]).min() > 3:
                assert box == pytest.approx([*centres.min(axis=0) - 0.5, *centres.max(axis=0) + 0.5], abs=2)
            if visible:
                assert np.abs(centres - (x, y)).max(axis=1).min(initial=9) < 2
        # Rounding may leave a line of an object whose box has just gone. RandomIoUCrop drops more on purpose.
        unlisted = sliding_window_view((shades > 0) & ~listed, (3, 3)).all(axis=(2, 3))
        assert not unlisted.any() or "RandomIoUCrop" in str(steps)
