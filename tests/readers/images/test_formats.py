import sys

import numpy as np
import pytest
from PIL import Image

from stoker import read_images
from stoker.core.errors import Refusal
from tests.kernels.codecs.files import assert_aligned, corner, only_image, shown
from tests.kernels.jpegs import oriented
from tests.samples import assert_same, encoded, photo


def write_heic(path, pixels, **options):
    pytest.importorskip("pillow_heif").from_pillow(Image.fromarray(pixels)).save(path, quality=95, **options)


@pytest.mark.parametrize("name", ["b.heic", "b.HEIC", "b.heif", "b.jpg", "b"])
def test_heic_photos_among_jpegs_are_read_or_refused(tmp_path, monkeypatch, name):
    (tmp_path / "a.jpg").write_bytes(encoded(photo(32, 48)))
    write_heic(tmp_path / name, photo(32, 48))
    theirs = np.array(sys.modules["pillow_heif"].open_heif(tmp_path / name))

    data = read_images(tmp_path)

    assert data.column("path").tolist() == ["a.jpg", name]
    assert_same(data[1]["image"], theirs)
    assert ".heic" not in Image.registered_extensions()
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(Exception, match=r'pip install "\.\[heic\]"') as error:
        list(read_images(tmp_path))
    assert isinstance(error.value.__cause__ if name == "b.jpg" else error.value, Refusal)


@pytest.mark.parametrize("orientation", [1, 3, 5, 6, 8])
def test_a_heic_photo_is_turned_once_and_its_mask_with_it(tmp_path, orientation):
    stored = corner(32, 48)
    write_heic(tmp_path / "a.heic", np.dstack([stored * 255] * 3), exif=oriented(orientation).tobytes())

    assert_aligned(only_image(tmp_path), shown(stored, orientation))
    Image.fromarray(stored).save(tmp_path / "a_mask.png")
    sample = read_images(tmp_path, masks=tmp_path, exif=False)[0]
    assert_aligned(sample["image"], stored)
    assert_same(sample["mask"], stored)


@pytest.mark.parametrize("suffix", ["jp2", "tga", "qoi", "pcx", "ppm", "dds", "apng"])
def test_rarer_formats_are_read(tmp_path, suffix):
    Image.fromarray(photo(16, 16)).save(tmp_path / f"a.{suffix}")

    assert_same(only_image(tmp_path), photo(16, 16))


@pytest.mark.parametrize("suffix", ["jxl", "exr", "CR2", "dng", "psd"])
def test_no_picture_is_left_out_but_the_original_of_one_that_is_read(tmp_path, suffix):
    (tmp_path / "a.jpg").write_bytes(encoded(photo(8, 8)))
    (tmp_path / f"a.{suffix}").write_bytes(b"II*\0" + bytes(40))
    assert len(read_images(tmp_path)) == 1
    (tmp_path / f"b.{suffix}").write_bytes(b"II*\0" + bytes(40))

    with pytest.raises(Refusal, match=rf"1 picture that stoker does not decode, such as b\.{suffix}") as error:
        read_images(tmp_path)

    assert len(read_images(str(error.value).split("'")[-2])) == 1
    assert len(read_images({"file": ["a.jpg"]}, path="file", root=tmp_path)) == 1
    with pytest.raises(Refusal, match="does not decode"):
        read_images({"file": ["a", "b"]}, path="file", root=tmp_path, missing="drop")


def test_headers_of_other_data_are_no_pictures(tmp_path):
    (tmp_path / "a.jpg").write_bytes(encoded(photo(8, 8)))
    (tmp_path / "cube.hdr").write_text("ENVI\nsamples = 8\n")

    assert len(read_images(tmp_path)) == 1


def test_a_picture_of_the_same_name_in_another_class_is_no_export(tmp_path):
    for name in ("cat/1.jpg", "cat/RAW/1.cr2", "dog/2.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(encoded(photo(8, 8)) if name.endswith("jpg") else b"II*\0" + bytes(40))
    assert len(read_images(tmp_path)) == 2
    (tmp_path / "dog/1.cr2").write_bytes(b"II*\0" + bytes(40))

    with pytest.raises(Refusal, match=r"dog/1\.cr2"):
        read_images(tmp_path)
