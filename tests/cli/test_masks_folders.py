"""A folder of images/ and masks/ is pictures with masks in every command, and never two classes."""

import json

import numpy as np
import pytest
from PIL import Image

from tests.cli.test_doctor_command import run
from tests.cli.test_opening import QUICKLY, elsewhere  # noqa: F401
from tests.samples import photo, write_classes

LAYOUTS = {
    "plain": ["{}"],
    "in splits": ["train/{}", "val/{}"],
    "of splits": ["{}/train", "{}/val"],
    "in classes": ["cat/{}", "dog/{}"],
}


def write_pairs(root, folders=("{}",)):
    """Four pictures in each folder. The masks of the first folder hold 1, and those of the second 2."""
    for value, folder in enumerate(folders, 1):
        for name in ("images", "masks"):
            (root / folder.format(name)).mkdir(parents=True)
        for row in range(4):
            Image.fromarray(photo(32, 32, 4 * value + row)).save(root / folder.format("images") / f"{row}.png")
            Image.fromarray(np.tri(32, dtype=np.uint8) * value).save(root / folder.format("masks") / f"{row}.png")
    return root


def report(command, *arguments):
    return json.loads(run(command, *arguments, *QUICKLY.get(command, []), "--json").stdout)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_pictures_are_paired_with_their_masks(tmp_path, layout):
    write_pairs(tmp_path, LAYOUTS[layout])
    classes = {"cat": 4, "dog": 4} if layout == "in classes" else {}

    found, sheet = report("inspect", tmp_path), report("preview", tmp_path)

    assert (found["samples"], found["classes"]) == (4 * len(LAYOUTS[layout]), classes)
    assert found["columns"]["mask"]["kind"] == "mask"
    assert sheet["mask_values"] == ([1, 2] if classes else [1])
    assert report("demo", tmp_path)["samples"] == (8 if classes else 4)
    assert "pictures and their masks" in " ".join(report("bench", tmp_path)["warnings"])
    assert not {"images", "masks"} & {
        name for split in report("doctor", tmp_path)["classes"].values() for name in split
    }


def test_photos_of_people_in_masks_are_a_class(tmp_path):
    write_classes(tmp_path, {"masks": 3, "faces": 3}, (32, 32))

    assert report("inspect", tmp_path)["classes"] == {"faces": 3, "masks": 3}
