"""Whatever a program does with a lazy picture, it sees what plain Pillow would show it."""

import io
import random
import subprocess
import sys
from functools import partial, wraps

import numpy as np
import pytest
from PIL import Image, ImageOps, JpegImagePlugin

from stoker.integrations.pillow import around, installed, is_lazy, lazily, methods, pixels_of
from stoker.integrations.pillow.plan import Plan
from stoker.kernels import native
from tests.integrations.pillow.programs import assert_as_pillow, difference, files, photo, run

pytestmark = pytest.mark.skipif(native.chosen() == "plain", reason="without the native kernels no picture is lazy")


def opened(name="plain.jpg"):
    return Image.open(io.BytesIO(files()[name]))


@pytest.mark.parametrize("name", files())
def test_random_programs_see_what_pillow_shows(name, tmp_path):
    path = tmp_path / name
    path.write_bytes(files()[name])

    for number in range(40):
        seed, opener = f"{name} {number}", (lambda: Image.open(path)) if number % 2 else (lambda: opened(name))
        expected = run(seed, opener)
        with lazily():
            got = run(seed, opener)

        if got != expected:
            pytest.fail(f"{seed}: {difference(got, expected)}")


@pytest.mark.parametrize("name", ["plain.jpg", "grey.jpg", "plain.png"])
def test_chains_of_geometry_give_pillows_pixels(name, kernels):
    def chain(seed):
        rng, picture = random.Random(seed), opened(name)
        for _ in range(rng.randint(1, 6)):
            left, top = rng.randint(-20, picture.width), rng.randint(-20, picture.height)
            call, *arguments = rng.choice(
                [
                    (picture.crop, (left, top, left + rng.randint(1, 99), top + rng.randint(1, 99))),
                    (picture.resize, (rng.randint(1, 150), rng.randint(1, 150)), rng.randrange(4)),
                    (picture.transpose, rng.randrange(7)),
                    (picture.convert, rng.choice(["L", "RGB"])),
                    (ImageOps.expand, picture, rng.randrange(5)),
                ]
            )
            picture = call(*arguments)
        return np.array(picture)

    for seed in range(60):
        assert_as_pillow(chain, seed)


@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("name", ["plain.jpg", "grey.jpg", "turned.jpg", "mirrored.jpg"])
def test_the_usual_steps_never_make_a_real_picture(name, mode):
    def program():
        picture = ImageOps.exif_transpose(opened(name)).convert(mode).resize((70, 80), 2).copy()
        return np.array(ImageOps.expand(picture, 4).crop((1, 2, 65, 66)).transpose(0).resize((32, 32)).convert("RGB"))

    tally = assert_as_pillow(program)

    assert (tally.opened, tally.fused, tally.fallbacks) == (1, 1, {})


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("mode", ["L", "RGB"])
@pytest.mark.parametrize("name", ["plain.jpg", "grey.jpg", "plain.png"])
def test_pixels_of_looks_up_and_lays_out_in_an_array_of_its_own(name, mode, lazy):
    def made():
        return opened(name).convert(mode).crop((-3, 4, 70, 60)).transpose(0)

    real, lookup = made(), np.random.default_rng(0).random((len(mode), 256), np.float32)
    expected = np.atleast_3d(np.array(real))
    out = np.empty((len(mode), 56, 73), np.float32)

    with lazily():
        picture = made() if lazy else real
        pixels_of(picture)[...] = 0

        assert pixels_of(picture, lookup=lookup, channels_first=True, out=out) is out
        np.testing.assert_array_equal(pixels_of(picture), expected, strict=True)
    np.testing.assert_array_equal(out, lookup[np.arange(len(mode)), expected].transpose(2, 0, 1))


def test_pixels_of_refuses_other_modes():
    with pytest.raises(ValueError, match="mode L or RGB; got P"):
        pixels_of(opened("palette.png"))


def test_edits_never_reach_the_array_that_a_picture_is_around():
    array = np.full((70, 80), 9, np.uint8)

    with lazily():
        picture = around(array, like=opened())
        assert is_lazy(picture)
        picture.paste(0, (0, 0, 80, 70))

    assert (picture.mode, picture.size, picture.info, picture.getextrema()) == ("L", (80, 70), opened().info, (0, 0))
    assert (array == 9).all()


def test_a_pillow_that_resizes_otherwise_does_the_resizing(monkeypatch, request):
    resize = Plan.resize
    monkeypatch.setattr(Plan, "resize", lambda plan, size, filter, halfway: resize(plan, size, "nearest"))
    installed._order.cache_clear()
    request.addfinalizer(installed._order.cache_clear)

    assert assert_as_pillow(lambda: np.array(opened().resize((50, 40), 2))).fused == 1


@pytest.mark.parametrize("tall", [100, 10**9], ids=["Pillow 12.3", "Pillow 11.3"])
@pytest.mark.parametrize("size", [(60, 40), (2, 700)])
def test_an_older_pillows_order_of_passes_is_followed(size, tall, monkeypatch, request):
    with lazily():
        hooked = Image.Image.resize.__kwdefaults__
    resize, *others = hooked["_stokers"]

    def older(picture, size, resample):
        is_tall = picture.height > tall * picture.width and size[1] < picture.height
        first = (picture.width, size[1]) if is_tall else (size[0], picture.height)
        return resize(resize(picture, first, resample), size, resample)

    monkeypatch.setitem(hooked, "_stokers", (older, *others))
    installed._order.cache_clear()
    request.addfinalizer(installed._order.cache_clear)
    array = np.random.default_rng(0).integers(0, 256, (*size[::-1], 3), np.uint8)

    for after in [(55, 9), (9, 35), (70, 39), (1, 699)]:
        with lazily():
            made = around(array).resize(after, 2)
            assert is_lazy(made)

        assert made == older(Image.fromarray(array), after, 2)


@pytest.mark.parametrize("name", ["convert", "crop", "resize", "transpose", "tobytes", "load"])
def test_a_method_that_the_program_has_patched_is_called(name, monkeypatch):
    with lazily():
        calls, original = [], getattr(Image.Image, name)
    patched = wraps(original)(lambda *args: calls.append(name) or original(*args))
    monkeypatch.setattr(Image.Image, name, patched)

    def program():
        calls.clear()
        np.array(opened().convert("RGB").crop((1, 2, 99, 88)).resize((70, 70)).transpose(0))
        return tuple(calls)

    assert assert_as_pillow(program).fallbacks == {"a patch of Pillow's functions": 1}


def test_a_method_that_was_patched_with_any_callable_is_left_alone(monkeypatch):
    monkeypatch.setattr(Image.Image, "copy", partial(Image.new, "L", (2, 2)))
    methods.install()

    assert_as_pillow(lambda: np.array(opened().convert("RGB")))


def test_a_lazy_picture_is_of_pillows_own_class():
    with lazily():
        pictures = opened(), opened().convert("RGB")

        assert list(map(type, pictures)) == [JpegImagePlugin.JpegImageFile, Image.Image]
        assert all(map(is_lazy, pictures))


def test_functions_that_were_taken_before_the_first_block_can_be_pickled_after_it():
    program = (
        "import pickle; from PIL import Image, ImageOps; from stoker.integrations.pillow import lazily\n"
        "taken = [ImageOps.expand, Image.Image.resize, Image.Image.filter, Image.Image.convert]\n"
        "with lazily(): assert pickle.loads(pickle.dumps(taken)) == taken"
    )

    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_picture_can_be_given_another_class():
    class Own(Image.Image):
        pass

    def program():
        picture = opened().resize((50, 40))
        picture.__class__ = Own
        return type(picture), np.array(picture)

    assert_as_pillow(program)


def test_a_subclass_can_take_over_a_pictures_attributes():
    class Own(Image.Image):
        def __init__(self, picture):
            super().__init__()
            self.__dict__.update(picture.__dict__)

    for use in (np.array, Image.Image.histogram, lambda picture: np.array(picture.rotate(9))):
        assert_as_pillow(lambda use=use: use(Own(opened().resize((50, 40)))))


def test_a_crop_that_is_a_decompression_bomb_warns_and_raises(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 20_000)

    assert_as_pillow(lambda: opened().crop((0, 0, 150, 150)))
    assert_as_pillow(lambda: opened().crop((0, 0, 300, 300)))


def test_a_picture_from_an_array_keeps_the_values_that_it_had():
    def program():
        array = np.array(photo(200, 160))
        picture = Image.fromarray(array)
        array[...] = 0
        return picture, np.array(picture.crop((5, 5, 150, 150)).resize((64, 64)))

    assert_as_pillow(program)
