import re

import numpy as np
import pytest
from PIL import Image

from stoker import DataError, read_images


def lay_out(root, names, image_ending, *mask_endings):
    """Each image holds its own number, as does its first mask. Further masks hold 100 more."""
    for number, name in enumerate(names):
        files = {f"images/{name}{image_ending}": number}
        files.update({f"masks/{name}{ending}": number + 100 * at for at, ending in enumerate(mask_endings)})
        for path, level in files.items():
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.full((4, 6), level, np.uint8)).save(root / path)


def pairs(data):
    return sorted((sample["image"].max(), sample["mask"].max()) for sample in data)


def test_globs_say_which_endings_the_names_differ_in(tmp_path):
    names = ["bonn/bonn_01_19", "ulm/ulm_01_19", "ulm/ulm_02_19"]
    lay_out(tmp_path, names, "_leftImg8bit.png", "_gtFine_labelIds.png", "_gtFine_instanceIds.png")

    data = read_images(tmp_path / "images/*/*_leftImg8bit.png", masks=tmp_path / "masks/*/*_gtFine_labelIds.png")

    assert pairs(data) == [(0, 0), (1, 1), (2, 2)]


@pytest.mark.parametrize(("folder", "pattern"), [("", ""), ("", "*.png"), ("x/", ""), ("x/", "*"), ("x/", "*/*.png")])
@pytest.mark.parametrize("endings", [("_sat.png", "_roads.png"), (".png", "_L.png"), ("_flipped.png", "_mask.png")])
def test_other_endings_are_not_guessed_and_the_advice_pairs_them(tmp_path, folder, pattern, endings):
    lay_out(tmp_path, [f"{folder}{name}" for name in ("1", "10", "2")], *endings)

    with pytest.raises(DataError, match="only in their endings") as error:
        read_images(tmp_path / "images" / pattern, masks=tmp_path / "masks" / pattern)

    images, masks = re.search(r"'(.*)', masks='(.*)'", str(error.value)).groups()
    assert pairs(read_images(images, masks=masks)) == [(0, 0), (1, 1), (2, 2)]


def test_a_glob_that_only_selects_masks_leaves_them_with_their_own_images(tmp_path):
    lay_out(tmp_path, ["a_night", "b_night", "a", "b", "c"], ".png", ".png")

    data = read_images(tmp_path / "images", masks=tmp_path / "masks/*_night.png", missing="drop")

    assert pairs(data) == [(0, 0), (1, 1)]
