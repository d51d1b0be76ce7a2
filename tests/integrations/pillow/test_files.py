"""Damaged, closed and changed files fail or load at the same call as with plain Pillow."""

import io
import random

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps, JpegImagePlugin

from stoker.integrations.pillow import is_lazy, lazily
from stoker.kernels import native
from tests.integrations.pillow.programs import assert_as_pillow, encoded, files, outcome, photo

pytestmark = pytest.mark.skipif(native.chosen() == "plain", reason="without the native kernels no picture is lazy")

KINDS = [
    "plain.jpg",
    "restarts.jpg",
    "grey.jpg",
    "turned.jpg",
    "progressive.jpg",
    "plain.png",
    "palette.png",
    "plain.webp",
]


def steps(file):
    """The record of each step of the usual recipe, so that an error must come at the same one."""
    calls = [
        Image.open,
        lambda picture: picture.convert("RGB"),
        ImageOps.exif_transpose,
        lambda picture: picture.crop((30, 40, 100, 85)).resize((32, 32)),
        np.array,
    ]
    value, records = io.BytesIO(file) if isinstance(file, bytes) else file, []
    for call in calls:
        value, record = outcome(call, value)
        records.append(record)
        if isinstance(value, tuple):
            break
    return records


def damaged(content, rng):
    at = rng.choice(
        [rng.randrange(len(content)), rng.randrange(min(700, len(content))), len(content) - rng.randint(1, 20)]
    )
    marker = bytes([255, rng.choice([0, 1, 0xC0, 0xC4, 0xD0, 0xD3, 0xD8, 0xD9, 0xDA, 0xDB, 0xE1, 0xFF, 0x42])])
    new = rng.choice([bytes([content[at] ^ 1 << rng.randrange(8)]), rng.randbytes(9), marker, bytes(60)])
    return rng.choice(
        [
            content[:at],
            content[:at] + content[-2:],
            content[:at] + new + content[at:],
            *[content[:at] + new + content[at + len(new) :]] * 3,
        ]
    )


@pytest.mark.parametrize("tolerant", [False, True])
@pytest.mark.parametrize("name", KINDS)
def test_damage_shows_at_the_same_call(name, tolerant, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", tolerant)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100_000)
    rng = random.Random(f"{name} {tolerant}")

    for _ in range(120):
        assert_as_pillow(steps, damaged(files()[name], rng))


@pytest.mark.parametrize("name", files())
def test_a_file_has_pillows_attributes_before_and_after_loading(name):
    def attributes(picture):
        simple = (int, str, bytes, tuple, list, dict, type(None))
        state = {key: value for key, value in vars(picture).items() if key not in ("_im", "_lazy")}
        return {key: repr(value) if isinstance(value, simple) else type(value) for key, value in state.items()}

    def program():
        picture = Image.open(io.BytesIO(files()[name]))
        before = attributes(picture)
        picture.load()
        return before, attributes(picture)

    assert_as_pillow(program)
    assert_as_pillow(program)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("loaded", [False, True])
@pytest.mark.parametrize("event", ["close", "delete", "empty", "overwrite", "replace"])
def test_what_befalls_the_file_after_opening_shows_as_in_pillow(name, loaded, event, tmp_path):
    path, other = tmp_path / name, files()["tall.jpg"]

    def program():
        path.write_bytes(files()[name])
        # What a buffer still holds of a changed file is a matter of chance.
        with path.open("rb", buffering=0) as file:
            picture = Image.open(file)
            if loaded:
                picture.load()
            {
                "close": file.close,
                "delete": path.unlink,
                "empty": lambda: path.write_bytes(b""),
                "overwrite": lambda: path.write_bytes(other),
                "replace": lambda: (path.unlink(), path.write_bytes(other)),
            }[event]()
            copy, record = outcome(picture.copy)
            return record, isinstance(copy, tuple) or np.array(copy), file.closed

    assert_as_pillow(program)


@pytest.mark.parametrize("name", KINDS)
def test_a_buffer_that_is_reused_before_loading_shows_as_in_pillow(name):
    def program():
        buffer = io.BytesIO(files()[name])
        picture = Image.open(buffer)
        buffer.seek(0)
        buffer.write(encoded(photo(seed=5).convert(picture.mode), picture.format))
        return np.array(picture.copy())

    assert_as_pillow(program)


@pytest.mark.parametrize("name", KINDS)
def test_loading_closes_the_file_that_pillow_opened(name, tmp_path):
    (tmp_path / name).write_bytes(files()[name])

    with lazily():
        picture = Image.open(tmp_path / name)
        file = picture.fp
        picture.convert("RGB")

        assert file.closed


@pytest.mark.parametrize("limit", [3_000, 8_000, None])
def test_decompression_bombs_warn_and_raise(limit, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", limit)

    for name in KINDS * 2:
        assert_as_pillow(steps, files()[name])


def test_another_opener_keeps_its_own_pictures(monkeypatch):
    class Inverted(JpegImagePlugin.JpegImageFile):
        def load_end(self):
            self.im = self.im.chop_invert()

    monkeypatch.setitem(Image.OPEN, "JPEG", (Inverted, Image.OPEN["JPEG"][1]))

    assert assert_as_pillow(steps, files()["plain.jpg"]).fused == 0


def test_real_photos_give_pillows_pixels(shared):
    for path in sorted((shared / "imagenet").rglob("*.J*G"))[::25]:
        assert assert_as_pillow(steps, path).fused == 1


def test_hugging_face_images_stay_lazy_up_to_the_transform():
    datasets = pytest.importorskip("datasets")
    names = ["plain.jpg", "turned.jpg", "mirrored.jpg", "grey.jpg", "plain.png", "late-text.png", "plain.webp"]
    rows = {"image": [{"bytes": files()[name], "path": None} for name in names]}
    seen = []

    def transform(batch):
        seen[:] = map(is_lazy, batch["image"])
        return {"pixels": tuple(np.array(image.convert("RGB").resize((32, 32))) for image in batch["image"])}

    data = datasets.Dataset.from_dict(rows, datasets.Features(image=datasets.Image())).with_transform(transform)
    tally = assert_as_pillow(lambda: data[:]["pixels"])

    assert seen == [True] * len(names)
    assert (tally.opened, tally.fused, tally.fallbacks) == (len(names), len(names), {})
