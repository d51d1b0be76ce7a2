"""Inside `lazily()`, Pillow's slow loops run on stoker's kernels, and nothing else about them changes."""

import copy
import inspect
import io
import platform
import threading

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from torchvision.transforms import functional as v1
from torchvision.transforms.v2 import functional as v2

from stoker.integrations.pillow import around, lazily, operations
from stoker.kernels import native

AFFINE, BILINEAR, BICUBIC = Image.Transform.AFFINE, Image.Resampling.BILINEAR, Image.Resampling.BICUBIC
NAN, INF = float("nan"), float("inf")
SIZES = [(0, 5), (1, 1), (2, 700), (16, 1), (17, 2), (16, 3), (16, 400), (2600, 2), (32, 32), (91, 67), (300, 19)]
ENHANCERS = [ImageEnhance.Brightness, ImageEnhance.Color, ImageEnhance.Contrast, ImageEnhance.Sharpness]
SHEAR = (1, 0.3, 0, 0, 1, 0)


@pytest.fixture(autouse=True)
def _small_pictures_take_the_shortcuts(monkeypatch):
    suits = operations._suits
    monkeypatch.setattr(operations, "_suits", lambda picture, fewest: suits(picture, 1))


def noise(rng, mode, size):
    """Noise over blocks of one colour, where sums land on whole levels."""
    shape = (*size[::-1], Image.getmodebands(mode))
    pixels = np.where(np.arange(size[0])[:, None] % 23 < 9, rng.choice([0, 77, 255]), rng.integers(0, 256, shape))
    picture = Image.frombytes(mode, size, pixels.astype(np.uint8).tobytes())
    picture.info["dpi"] = (72, 72)
    return picture


def outcome(call, picture):
    try:
        made = call(picture)
        return made.__class__, made.mode, made.size, made.info, bool(made.readonly), made.tobytes()
    except Exception as error:
        return type(error), str(error)


def check(call, picture):
    before, expected = picture.tobytes(), outcome(call, picture)
    with lazily():
        assert outcome(call, picture) == expected
        if picture.mode in ("L", "RGB") and before:
            assert outcome(call, around(np.array(picture), picture)) == expected
    assert picture.tobytes() == before


def drawn_calls(rng):
    sigmas = (rng.uniform(0.1, 2), rng.choice([0, 1e-30, 1, 16, rng.uniform(0, 17)]).item())
    resample, fill = rng.choice([0, 2, 3]).item(), [None, 7, "teal", (1, 2, 3)][rng.integers(4)]
    moved = rng.normal(0, [0.2, 0.2, 9, 0.2, 0.2, 9]).round(rng.choice([0, 1, 15])) * (rng.random(6) < 0.4)
    matrix, size = (np.eye(2, 3).ravel() + moved).tolist(), tuple(rng.integers(50, 150, 2).tolist())
    angle, expand, factor = rng.uniform(-400, 400), rng.random() < 0.2, rng.uniform(-1, 3)
    turn, levels = rng.uniform(-0.5, 0.5), rng.integers(0, 256, 768).tolist()
    return [
        lambda picture: v1.adjust_hue(picture, turn),
        lambda picture: v2.adjust_hue(picture, round(turn * 255) / 255),
        lambda picture: ImageOps.solarize(picture, 100 * factor),
        lambda picture: picture.point(levels[:256] * len(picture.getbands())),
        lambda picture: picture.point(levels),
        lambda picture: picture.filter(ImageFilter.GaussianBlur(sigmas[0])),
        lambda picture: picture.filter(filter=ImageFilter.GaussianBlur(sigmas[1])),
        lambda picture: picture.transform(picture.size, AFFINE, matrix, resample, fillcolor=fill),
        lambda picture: picture.transform(size, AFFINE, data=matrix, resample=resample, fill=0),
        lambda picture: picture.rotate(angle, resample, expand and max(picture.size) < 400, fillcolor=fill),
        *(lambda picture, kind=kind: kind(picture).enhance(factor) for kind in ENHANCERS),
    ]


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_drawn_operations_give_pillows_pictures(kernels, mode):
    rng = np.random.default_rng(0)
    for size in SIZES * 6:
        picture = noise(rng, mode, size)
        for call in drawn_calls(rng):
            check(call, picture)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "CMYK", "HSV", "YCbCr"])
def test_other_modes_are_pillows(mode):
    rng = np.random.default_rng(1)
    for call in drawn_calls(rng):
        check(call, noise(rng, mode, (91, 67)))


@pytest.mark.parametrize("kind", ENHANCERS)
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_an_enhancer_can_be_looked_into_changed_and_used_again(mode, kind):
    def changed(picture, change):
        enhancer = kind(picture := picture.copy())
        first = enhancer.enhance(0.4)
        change(enhancer, picture)
        return Image.merge("LA", [each.getchannel(0) for each in (first, enhancer.enhance(1.7))])

    class Halving(kind):
        def __init__(self, image):
            super().__init__(image)
            self.degenerate = self.degenerate.point(lambda level: level // 2)

    picture = noise(np.random.default_rng(2), mode, (91, 67))
    for change in [
        lambda enhancer, picture: None,
        lambda enhancer, picture: picture.paste(9, (0, 0, 40, 40)),
        lambda enhancer, picture: picture.close(),
        lambda enhancer, picture: enhancer.degenerate.paste(9, (0, 0, 40, 40)),
        lambda enhancer, picture: setattr(enhancer, "degenerate", ImageOps.invert(picture)),
        lambda enhancer, picture: setattr(enhancer, "image", ImageOps.mirror(picture)),
        lambda enhancer, picture: enhancer.intermediate_mode,
    ]:
        check(lambda picture, change=change: changed(picture, change), picture)
    check(lambda picture: Halving(picture).enhance(0.5), picture)
    check(lambda picture: copy.deepcopy(kind(picture)).enhance(0.5), picture)
    picture.info["transparency"] = 7 if mode == "L" else (7, 80, 9)
    check(lambda picture: kind(picture).enhance(0.5), picture)


class Twice(ImageFilter.GaussianBlur):
    def filter(self, image):
        return super().filter(super().filter(image))


ODD_CALLS = [
    *(
        lambda picture, radius=radius: picture.filter(ImageFilter.GaussianBlur(radius))
        for radius in (0, (0, 0), -1, 40, True, "2", None, (1,), [1, 2], (1, 2, 3), np.float32(1), np.float64(1))
    ),
    *(
        lambda picture, matrix=matrix: picture.transform((60, 60), AFFINE, matrix, BICUBIC)
        for matrix in (None, SHEAR[:5], (*SHEAR, 1), np.array(SHEAR), ("1", *SHEAR[1:]), (0,) * 6, (1e9,) * 6)
    ),
    *(
        lambda picture, size=size: picture.transform(size, AFFINE, SHEAR, BICUBIC)
        for size in (
            None,
            60,
            (60,),
            [60, 60],
            (60.0, 60),
            (0, 60),
            (-1, 60),
            (NAN, 60),
            (True, 60),
            np.array([60, 60]),
        )
    ),
    *(
        lambda picture, fill=fill: picture.transform((60, 60), AFFINE, SHEAR, BILINEAR, fillcolor=fill)
        for fill in (300, -1, 1.5, "no colour", (1, 2), (1, 2, 3, 4), [1, 2, 3], NAN)
    ),
    *(lambda picture, resample=resample: picture.rotate(9, resample) for resample in (0, 1, 2.0, "bicubic", None)),
    *(
        lambda picture, kind=kind, factor=factor: kind(picture).enhance(factor)
        for kind in ENHANCERS
        for factor in (0, 1, 1e-50, -1e30, 1e300, NAN, INF, "1", None, np.float32(0.3))
    ),
    lambda picture: picture.transform((60, 60), AFFINE, (1, 0, INF, 0, 1, 0), BILINEAR),
    lambda picture: picture.transform((60, 60), Image.Transform.EXTENT, SHEAR, BILINEAR),
    lambda picture: picture.transform((60, 60), AFFINE, SHEAR, BILINEAR, colour=1),
    lambda picture: picture.filter(Twice(1)),
    lambda picture: picture.filter(ImageFilter.GaussianBlur),
    lambda picture: picture.filter(),
    lambda picture: picture.filter(ImageFilter.GaussianBlur(1), picture=1),
    *(
        lambda picture, turn=turn: v1.adjust_hue(picture, turn)
        for turn in (0, 0.5, -0.5, 0.6, NAN, "0", np.float32(0.2))
    ),
    *(
        lambda picture, lut=lut, count=count: picture.point(lut * count)
        for lut in ([], [300] * 256, [-1] * 256, [1.6] * 256, [True] * 256, [5] * 255, (5,) * 256)
        for count in (1, 3)
    ),
    lambda picture: picture.point([5] * 256, "F"),
]


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_odd_and_bad_arguments_do_what_they_do_in_pillow(mode):
    picture = noise(np.random.default_rng(3), mode, (91, 67))
    for call in ODD_CALLS:
        check(call, picture)


def test_pictures_in_borrowed_memory_and_in_files_are_read_right(tmp_path):
    rng = np.random.default_rng(4)
    grey = rng.integers(0, 256, (70, 80), np.uint8)
    Image.fromarray(grey).save(tmp_path / "mapped.bmp")
    noise(rng, "RGB", (140, 130)).save(content := io.BytesIO(), "JPEG")

    def closed():
        with Image.open(tmp_path / "mapped.bmp") as picture:
            return picture

    sources = [
        lambda: Image.frombuffer("L", (76, 70), grey, "raw", "L", 80, -1),
        lambda: Image.open(tmp_path / "mapped.bmp"),
        lambda: Image.open(io.BytesIO(content.getvalue())),
        lambda: Image.open(io.BytesIO(content.getvalue()[:-900])),
        closed,
    ]
    for call in drawn_calls(rng):
        for source in sources:
            check(lambda _, call=call, source=source: call(source()), Image.new("1", (1, 1)))


@pytest.mark.parametrize(
    ("name", "call"),
    [("point", ImageOps.solarize), ("filter", lambda picture: picture.filter(ImageFilter.GaussianBlur(1)))],
)
def test_a_programs_own_patch_of_pillow_is_called_as_often_as_before(monkeypatch, name, call):
    calls, original = [], inspect.unwrap(getattr(Image.Image, name))
    monkeypatch.setattr(Image.Image, name, lambda *args: calls.append(name) or original(*args))
    operations.install()

    with lazily():
        call(around(np.zeros((96, 96, 3), np.uint8)))

    assert calls == [name]


class Spy:
    """Kernels that note their calls, and can get one bit wrong."""

    def __init__(self, kernels):
        self.kernels, self.calls, self.faulty = kernels, [], False

    def __getattr__(self, name):
        def call(*args):
            self.calls.append(name)
            getattr(self.kernels, name)(*args)
            for out in args[1] if isinstance(args[1], list) else [args[1]]:
                out[9, 9, 0] ^= self.faulty

        return call


@pytest.fixture
def spy(monkeypatch):
    if native.augment_kernels() is None or platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("needs the native kernels, and a Pillow without fused multiply-adds")
    spy = Spy(native.augment_kernels())
    monkeypatch.setattr(native, "augment_kernels", lambda: spy)
    operations._agree.cache_clear()
    yield spy
    operations._agree.cache_clear()


SHORTCUTS = [
    (lambda picture: v1.adjust_hue(picture, 0.1), ["adjust"]),
    (lambda picture: v2.adjust_hue(picture, 0.1), ["adjust"]),
    (lambda picture: picture.filter(ImageFilter.GaussianBlur(1.5)), ["box_blur"]),
    (lambda picture: picture.rotate(10, BICUBIC), ["affine"]),
    *((lambda picture, kind=kind: kind(around(np.array(picture))).enhance(1.5), ["adjust"]) for kind in ENHANCERS),
]


@pytest.mark.parametrize(("call", "expected"), SHORTCUTS)
def test_the_kernels_run_only_on_the_thread_that_is_inside(spy, call, expected):
    picture = noise(np.random.default_rng(6), "RGB", (96, 96))
    with lazily():
        call(picture)
        spy.calls.clear()
        other = threading.Thread(target=call, args=[picture])
        other.start()
        other.join()
        call(picture)
    call(picture)

    assert spy.calls == expected


@pytest.mark.parametrize("call", [call for call, _ in SHORTCUTS])
def test_a_kernel_that_differs_from_pillow_by_one_bit_is_not_used(spy, call):
    spy.faulty = True

    check(call, noise(np.random.default_rng(7), "RGB", (96, 96)))

    assert spy.calls


@pytest.mark.parametrize("faulty", [False, True])
def test_the_steps_can_ask_whether_their_kernels_give_pillows_pixels(spy, faulty):
    spy.faulty = faulty

    assert operations.augments_alike() is not faulty
