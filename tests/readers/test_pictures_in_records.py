"""Pictures inside other files get the pixels that their own files would."""

import io
import tarfile

import numpy as np
import pytest
import tifffile

import stoker
from stoker import SampleError
from tests.kernels.codecs.files import assert_aligned, corner, noise, pasted, photo_of, shown
from tests.samples import assert_same, encoded

MASK = corner(40, 60)


def from_tar(folder, picture, mask, **options):
    with tarfile.open(folder / "a.tar", "w") as archive:
        for name, content in [("0.jpg", picture), ("0.seg.png", mask)]:
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    data = stoker.read_webdataset(folder / "a.tar", masks="seg.png", **options)
    return data.rename(**{"jpg": "image", "seg.png": "mask"})


def from_tfrecord(folder, picture, mask, **options):
    (folder / "a.tfrecord").write_bytes(record_of(image=picture, mask=mask))
    return stoker.read_tfrecord(folder / "a.tfrecord", masks="mask", **options)


def record_of(**features):
    """A TFRecord file of one Example of bytes, by the specification."""

    def field(number, content):
        size, length = len(content), b""
        while size > 127:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        return bytes([number << 3 | 2]) + length + bytes([size]) + content

    def checked(content):
        crc = 0xFFFFFFFF
        for byte in content:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
        crc ^= 0xFFFFFFFF
        return content + (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")

    entries = [field(1, name.encode()) + field(2, field(1, field(1, value))) for name, value in features.items()]
    example = field(1, b"".join(field(1, entry) for entry in entries))
    return checked(len(example).to_bytes(8, "little")) + checked(example)


def from_parquet(folder, picture, mask):
    pytest.importorskip("pandas").DataFrame({"image": [picture], "mask": [mask]}).to_parquet(folder / "a.parquet")
    return stoker.read_table(folder / "a.parquet").cast(mask=stoker.Mask(), image=stoker.Image())


def from_hugging_face(folder, picture, mask):
    datasets = pytest.importorskip("datasets")
    features = datasets.Features(image=datasets.Image(mode="RGB"), mask=datasets.Image())
    cells = {"image": [{"bytes": picture, "path": None}], "mask": [{"bytes": mask, "path": None}]}
    return stoker.from_dataset(datasets.Dataset.from_dict(cells, features)).cast(mask=stoker.Mask())


RECORDS = [from_tar, from_tfrecord]
COLUMNS = [from_parquet, from_hugging_face]


@pytest.mark.parametrize("read", RECORDS + COLUMNS)
@pytest.mark.parametrize("mask", [MASK, shown(MASK, 6)], ids=["stored", "upright"])
def test_a_mask_turns_with_its_photo(tmp_path, read, mask):
    data = read(tmp_path, photo_of(MASK, 6), encoded(mask, "PNG"))

    assert_aligned(data[0]["image"], data[0]["mask"])
    assert_same(data.select("mask")[0]["mask"], shown(MASK, 6))


@pytest.mark.parametrize("read", RECORDS + COLUMNS)
def test_transparency_is_white_and_a_mask_has_its_stored_values(tmp_path, read):
    file = io.BytesIO()
    tifffile.imwrite(file, MASK > 0)

    sample = read(tmp_path, encoded(np.dstack([0 * MASK, 255 * MASK]), "PNG"), file.getvalue())[0]

    assert_same(sample["image"], np.dstack([255 - 255 * MASK] * 3))
    assert_same(sample["mask"], MASK)


def doubtful():
    bands, pages = io.BytesIO(), io.BytesIO()
    tifffile.imwrite(bands, noise((40, 60, 5), "uint8"), photometric="minisblack", planarconfig="contig")
    tifffile.imwrite(pages, np.stack([MASK] * 2))
    mask = encoded(MASK, "PNG")
    return {
        "exif": (photo_of(MASK, 3), mask, 0),
        "mask_colors": (photo_of(MASK), encoded(MASK * 255), 0),
        "bands": (bands.getvalue(), mask, 0),
        "pages": (pages.getvalue(), mask, 1),
    }


@pytest.mark.parametrize("read", RECORDS)
@pytest.mark.parametrize("argument", doubtful())
def test_the_advice_works_in_readers_of_records(tmp_path, read, argument):
    picture, mask, choice = doubtful()[argument]

    with pytest.raises(SampleError) as error:
        read(tmp_path, picture, mask)[0]

    assert_same(read(tmp_path, picture, mask, **pasted(error, argument, choice))[0]["mask"], MASK)


@pytest.mark.parametrize("read", COLUMNS)
@pytest.mark.parametrize("argument", doubtful())
def test_no_argument_is_advised_where_there_is_none(tmp_path, read, argument):
    with pytest.raises(SampleError, match="yourself in map") as error:
        read(tmp_path, *doubtful()[argument][:2])[0]

    assert f"{argument}=" not in str(error.value)


@pytest.mark.parametrize("format", ["tar", "tfrecord"])
def test_masks_in_records_that_mark_their_object_differently(tmp_path, format):
    def read(*masks, **options):
        contents = [encoded(mask, "PNG") for mask in masks]
        if format == "tfrecord":
            (tmp_path / "a.tfrecord").write_bytes(b"".join(record_of(png=content) for content in contents))
            return [s["png"] for s in stoker.read_tfrecord(tmp_path / "a.tfrecord", masks="png", **options)]
        with tarfile.open(tmp_path / "a.tar", "w") as archive:
            for number, content in enumerate(contents):
                member = tarfile.TarInfo(f"{number}.png")
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
        return [s["png"] for s in stoker.read_webdataset(tmp_path / "a.tar", masks="png", **options)]

    masks = [MASK] * 9 + [MASK * 255]
    with pytest.raises(SampleError, match="marks its object") as error:
        read(*masks)

    assert_same(read(*masks, **pasted(error, "mask_colors")), [MASK] * 10)
    assert_same(read(MASK * 0, MASK * 255), [MASK * 0, MASK * 255])


def test_a_mask_that_is_declared_before_its_photo_turns_with_it():
    def read(orientation):
        data = stoker.from_arrays(image=[photo_of(MASK, orientation)], mask=[encoded(MASK, "PNG")])
        return data.cast(mask=stoker.Mask()).cast(image=stoker.Image())

    assert_aligned(read(6)[0]["image"], read(6)[0]["mask"])
    assert_same(read(6).select("mask")[0]["mask"], shown(MASK, 6))
    with pytest.raises(SampleError, match="fits it both"):
        read(3)[0]


@pytest.mark.parametrize("mask", [MASK, 0 * MASK], ids=["corner", "empty"])
def test_a_picture_that_a_map_made_a_mask_keeps_its_width(tmp_path, mask):
    (tmp_path / "a.png").write_bytes(encoded(mask, "PNG"))

    data = stoker.read_images(tmp_path).map(lambda sample: {"image": sample["image"][..., 0]})

    assert_same(data.cast(image=stoker.Mask())[0]["image"], mask)
