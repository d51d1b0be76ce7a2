import numpy as np
import pytest
import torch
from PIL import Image

import stoker
from stoker import transforms as T


@pytest.fixture
def folders(tmp_path):
    for name, side in {"small": 12, "large": 48}.items():
        (tmp_path / name).mkdir()
        for row, pixels in enumerate(np.random.default_rng(side).integers(0, 256, (3, side, side, 3), np.uint8)):
            Image.fromarray(pixels).save(tmp_path / name / f"{row}.png")
    return tmp_path / "small", tmp_path / "large"


def export(data, inputs, folder):
    loader = stoker.Loader(data.transform(T.Normalize()), 2, to="torch")
    return stoker.train.export(torch.nn.Identity(), loader, folder.parent / "model", inputs=inputs)


@pytest.mark.parametrize("further", ["larger pair", "smaller pair", "lookup"])
def test_a_bundle_takes_the_first_picture_alone(folders, further):
    first, second = folders[::-1] if further == "smaller pair" else folders
    data = stoker.read_images(first, paired={"target": second})
    if further == "lookup":
        data = data.with_columns(partner=[1, 2, 0]).lookup(stoker.read_images(second), rows="partner", into="other")

    bundle = stoker.train.load(export(data.transform(T.CenterCrop(8)), "image", first))

    pixels = np.asarray(Image.open(first / "1.png")).transpose(2, 0, 1) / 255
    middle = slice(pixels.shape[1] // 2 - 4, pixels.shape[1] // 2 + 4)
    np.testing.assert_allclose(bundle.predict([first / "1.png"])[0], pixels[:, middle, middle], atol=1e-6)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [("image", "multiples of 4"), ("low", "read the model's input first"), ("other", "one picture for each sample")],
)
def test_an_input_that_needs_a_second_picture_is_refused(folders, inputs, message):
    data = stoker.read_images(folders[1], paired={"low": folders[0]}).with_columns(partner=[1, 2, 0])
    data = data.lookup(stoker.read_images(folders[1]), rows="partner", into="other")

    with pytest.raises(stoker.StokerError, match=message):
        export(data.transform(T.CenterCrop(20)), inputs, folders[0])
