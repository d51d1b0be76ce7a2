import shutil

import numpy as np
import pytest

import stoker
from stoker import DataError
from stoker.core.errors import Refusal
from stoker.readers.detect import format_of
from tests.samples import write_classes

FILES = {
    "read_images": "imagenet/images/n01440764_tench.JPEG",
    "read_dicom": "dicom-files/CT_small.dcm",
    "read_hdf5": "hdf5/coursera/test_catvnoncat.h5",
    "read_tfrecord": "tfrecord/tfrecord_sequence/Split-eval/data_tfrecord_eval.gz",
    "read_webdataset": "webdataset/sample.tgz",
}


@pytest.mark.parametrize("name", ["no suffix", "wrong.npy"])
@pytest.mark.parametrize(("reader", "path"), FILES.items())
def test_a_file_is_known_by_its_content(shared, tmp_path, reader, path, name):
    copy = shutil.copy(shared / path, tmp_path / name)

    assert format_of(shared / path).reader_name == reader
    assert len(stoker.read(copy)) == len(getattr(stoker, reader)(shared / path))


def test_tables_are_read_only_where_there_is_nothing_else(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.csv").write_text("x,y\n1,2\n")
    assert list(stoker.read(tmp_path).schema) == ["x", "y"]

    np.save(tmp_path / "a.npy", np.zeros(3))
    assert "array" in stoker.read(tmp_path).schema


def test_the_commonest_format_is_read_and_a_close_second_is_refused(tmp_path):
    pets = write_classes(tmp_path / "pets", {"cat": 3})
    np.save(pets / "cat/mean.npy", np.zeros(3))
    assert stoker.read(pets, mode="L")[0]["image"].shape[2] == 1

    np.save(pets / "cat/std.npy", np.zeros(3))
    with pytest.raises(Refusal, match="read_images or read_npy"):
        stoker.read(pets)
    assert len(stoker.read_images(pets)) == len(stoker.read(pets / "*/*.jpg")) == 3


def test_a_few_plots_do_not_stand_for_the_large_file_beside_them(tmp_path):
    write_classes(tmp_path, {".": 3})
    (tmp_path / "rows.csv").write_text("x,y\n" + "1,2\n" * 3)
    assert format_of(tmp_path).reader_name == "read_images"

    (tmp_path / "rows.csv").write_text("x,y\n" + "1,2\n" * 30_000)
    with pytest.raises(Refusal, match="read_images or read_table"):
        stoker.read(tmp_path)
    assert format_of(write_classes(tmp_path, {".": 9})).reader_name == "read_images"


def test_an_unknown_format_lists_the_known_ones(tmp_path):
    (tmp_path / "song.mp3").write_bytes(b"ID3")

    for source in (tmp_path, tmp_path / "song.mp3"):
        with pytest.raises(DataError, match=r"song.mp3.*The formats are .*HDF5"):
            stoker.read(source)
