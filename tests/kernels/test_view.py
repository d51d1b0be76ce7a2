"""Margins and warps that wait for the last pass give what they give when each change is made at once."""

import numpy as np
import pytest

from stoker.kernels.levels import bytes_of
from stoker.kernels.pictures import Decoded
from stoker.kernels.view import View
from stoker.kernels.warp import warp

COUNT = 3


def change(view, pictures, random):
    """One random change of the view, and the pictures after the same, made without one where NumPy can."""
    sizes, kind = view.sizes, random.choice(["pad", "pad", "crop", "crop", "flip", "resize", "warp"])
    if kind == "pad":
        (before, after), fill = random.integers(0, 9, (2, 2, COUNT)), int(random.choice([0, 7, 114]))
        view.pad(before, after, "constant", fill)
        margins = np.stack([before.T, after.T], axis=2).tolist()
        return [np.pad(one, [*own, (0, 0)], constant_values=fill) for one, own in zip(pictures, margins, strict=True)]
    if kind == "crop":
        box, beyond = random.integers(1, sizes + 1), random.choice([0, 0, 9])
        corners = random.integers(-beyond, sizes - box + beyond + 1)
        view.crop(corners, box)
        spans = np.stack([corners.T, (corners + box).T], axis=2) + 9
        wider = (np.pad(one, [(9, 9), (9, 9), (0, 0)]) for one in pictures)
        return [one[slice(*down), slice(*across)] for one, (down, across) in zip(wider, spans, strict=True)]
    if kind == "flip":
        axis, chosen = int(random.choice([-1, -2])), random.random(COUNT) < 0.5
        view.flip(axis, chosen)
        return [np.flip(one, axis + 2) if flips else one for one, flips in zip(pictures, chosen, strict=True)]
    after = random.integers(5, 40, (2, COUNT))
    if kind == "resize":
        view.resize(after, "bilinear")
        (alone := View(Decoded(pictures), False)).resize(after, "bilinear")
        return alone.pixels()
    matrices = np.eye(2, 3) + random.normal(size=(COUNT, 2, 3)) * 0.3
    view.warp(matrices.transpose(1, 2, 0), after, np.ones(COUNT, bool), "bilinear", "constant", 9)
    return warp(pictures, matrices, after, "bilinear", "constant", view.pixel(9))


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 3), ("uint8", 1), ("uint16", 2), ("float32", 3)])
def test_any_chain_gives_the_pixels_of_its_changes_one_by_one(kernels, dtype, channels):
    for seed in range(40):
        random = np.random.default_rng(seed)
        pictures = [
            random.integers(0, 256, (*size, channels)).astype(dtype) for size in random.integers(9, 40, (COUNT, 2))
        ]
        view, is_first = View(Decoded(pictures), False), seed % 2 == 1
        scale, bias = np.float32([[0.5, 2, 4], [1, -3, 8]])[:, :channels] if seed % 3 else (None, None)

        for _ in range(1 + seed % 5):
            pictures = change(view, pictures, random)
        expected = [one if scale is None else one.astype(np.float32) * scale + bias for one in pictures]
        expected = [one.transpose(2, 0, 1) for one in expected] if is_first else expected
        outs = [np.empty(one.shape, one.dtype) for one in expected]
        view.render(outs, scale, bias, is_first)

        np.testing.assert_equal(outs, expected, err_msg=f"seed {seed}")


def test_a_canvas_that_is_cropped_is_never_made():
    view = View(Decoded([np.zeros((10, 10, 3), np.uint8)]), False, most=1000)

    view.pad(np.full((2, 1), 5000), np.full((2, 1), 5000), "constant", (1, 2, 3))
    view.crop([[4999], [4999]], [[1], [2]])
    view.resize([[1], [1]], "bilinear")

    assert view.pixels()[0].tolist() == [[[1, 2, 3]]]


@pytest.mark.parametrize("channels", [1, 3])
def test_a_turned_grey_picture_goes_to_the_kernels_without_gaps(channels):
    picture = np.broadcast_to(np.arange(35, dtype=np.uint16).reshape(5, 7).T[..., None], (7, 5, channels))

    assert bytes_of(picture).flags.c_contiguous
    assert np.array_equal(bytes_of(picture).view(np.uint16), picture)
