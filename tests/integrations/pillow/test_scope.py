"""Pictures are lazy only on the thread and in the block that asked, and the tally says what became of them."""

import io
import multiprocessing
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageDraw, JpegImagePlugin

from stoker.integrations.pillow import Tally, is_lazily, is_lazy, lazily, scope, sources
from stoker.kernels import native
from tests.integrations.pillow.programs import encoded, files

pytestmark = pytest.mark.skipif(native.chosen() == "plain", reason="without the native kernels no picture is lazy")


def opened(name="plain.jpg"):
    return Image.open(io.BytesIO(files()[name]))


def thumbnail():
    return opened().convert("RGB").resize((20, 16))


def test_other_threads_and_later_code_get_plain_pillow():
    before = Image.open

    with lazily(), ThreadPoolExecutor(1) as pool:
        assert is_lazily() and is_lazy(opened()) and isinstance(opened(), JpegImagePlugin.JpegImageFile)
        assert pool.submit(lambda: (is_lazily(), type(opened()))).result() == (False, JpegImagePlugin.JpegImageFile)

    assert (is_lazily(), type(opened()), Image.open) == (False, JpegImagePlugin.JpegImageFile, before)


def test_pictures_that_outlive_the_outermost_block_are_real_even_after_an_error():
    with pytest.raises(KeyError), lazily():
        with lazily():
            kept, unloaded = thumbnail(), opened()
        assert is_lazy(kept)
        raise KeyError

    assert (type(kept), type(unloaded), is_lazily()) == (Image.Image, JpegImagePlugin.JpegImageFile, False)
    assert vars(kept).keys() == vars(thumbnail()).keys()
    assert kept == thumbnail() and unloaded == opened()


def test_a_cache_of_thumbnails_does_not_hold_their_sources(monkeypatch):
    monkeypatch.setattr(scope, "_BYTES_BETWEEN_SWEEPS", 50_000)

    with lazily():
        cache = [thumbnail() for _ in range(40)]

        assert not any(map(is_lazy, cache[:30]))
    assert cache == [thumbnail()] * 40


def test_thumbnails_do_not_hold_the_photos_that_small_files_were_decoded_to(monkeypatch):
    monkeypatch.setattr(scope, "_BYTES_BETWEEN_SWEEPS", 5_000_000)
    content, cache = encoded(Image.new("RGB", (1200, 900), "teal"), "JPEG"), []

    with lazily():
        for _ in range(12):
            picture = Image.open(io.BytesIO(content)).convert("RGB")
            picture.crop((0, 0, 9, 9)).tobytes(), picture.crop((9, 9, 18, 18)).tobytes()
            cache.append(picture.resize((20, 16)))

        assert not any(map(is_lazy, cache[:8]))


def test_threads_that_share_a_lazy_picture_all_get_its_pixels(request):
    request.addfinalizer(partial(sys.setswitchinterval, sys.getswitchinterval()))
    sys.setswitchinterval(1e-6)
    uses = [
        Image.Image.tobytes,
        lambda p: p.copy().tobytes(),
        lambda p: p.rotate(9).tobytes(),
        lambda p: p.load()[3, 3],
    ]
    expected = [use(thumbnail()) for use in uses]

    with lazily(), ThreadPoolExecutor(4) as pool:
        for _ in range(60):
            picture = thumbnail()

            assert [future.result() for future in [pool.submit(use, picture) for use in uses]] == expected


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_gets_the_pixels():
    context = multiprocessing.get_context("fork")
    results = context.SimpleQueue()

    with lazily():
        picture = thumbnail()
        child = context.Process(target=lambda: results.put(picture))
        child.start()
        child.join(60)

    assert child.exitcode == 0
    assert results.get() == thumbnail()


def test_many_crops_of_a_photo_decode_it_once(monkeypatch):
    decoded, render = [], sources._render_jpeg
    monkeypatch.setattr(sources, "_render_jpeg", lambda *args: decoded.append(1) or render(*args))

    with lazily():
        for _ in range(5):
            picture = opened().convert("RGB")
            for corner in range(10):
                np.array(picture.crop((corner, corner, 60, 60)))

    # The first photo's first crop cannot know of the others.
    assert len(decoded) in (5, 6)


def test_the_tally_names_the_calls_and_files_that_fell_back():
    total = Tally(opened=1)

    with lazily() as tally:
        np.array(thumbnail())
        thumbnail().histogram()
        opened().convert("RGB").histogram()
        ImageDraw.Draw(opened().convert("RGB"))
        for name in ("plain.bmp", "plain.bmp", "cmyk.jpg", "tiny.jpg"):
            opened(name).load()
    total.add(pickle.loads(pickle.dumps(tally)))

    assert (total.opened, total.fused) == (9, 4)
    assert total.fallbacks == {
        "Image.histogram": 1,
        "ImageDraw.Draw": 1,
        "BMP files": 2,
        "JPEG files of mode CMYK": 1,
        "small pictures": 1,
    }
