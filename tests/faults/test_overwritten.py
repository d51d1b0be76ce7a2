"""Remote files and tables that change while they are read."""

import os

import numpy as np
import pytest

import stoker
from stoker import DataError, SampleError
from stoker.tables import opening
from tests.faults import formats
from tests.faults.formats import tarred
from tests.faults.strains import NEW, OLD, aged
from tests.readers.scans import write_scan


def test_a_remote_tar_whose_members_have_moved_fails_at_once(tmp_path):
    (tmp_path / "a.tar").write_bytes(tarred({"0.txt": b"cat", "1.txt": b"dog"}))
    data = stoker.read_webdataset(tmp_path.as_uri())
    assert data[0]["txt"] == "cat"
    (tmp_path / "a.tar").write_bytes(tarred({"1.txt": b"dog", "0.txt": b"cat"}))

    with pytest.raises(SampleError, match=r"a\.tar has changed"):
        data[0]


@pytest.mark.parametrize(
    ("write", "read"),
    [(formats.tar, stoker.read_webdataset), (formats.npy, stoker.read_npy), (formats.hdf5, stoker.read_hdf5)],
)
def test_a_remote_file_with_new_values_in_the_same_places_fails_at_the_next_read(write, read, tmp_path):
    write(tmp_path, OLD)
    aged(tmp_path)
    data = read(next(tmp_path.iterdir()).as_uri())
    data[0]
    write(tmp_path, NEW)

    with pytest.raises(SampleError, match="has changed"):
        data[1]


def test_a_dicom_file_of_many_frames_may_be_touched_but_not_given_another_header(tmp_path):
    frames = np.ones((3, 4, 4), np.uint16)
    path = write_scan(tmp_path / "a.dcm", frames, RescaleSlope=2, RescaleIntercept=0)
    data = stoker.read_dicom(path, values="modality")
    aged(tmp_path)
    assert data[0]["image"].max() == 2
    size = path.stat().st_size

    assert write_scan(path, frames, RescaleSlope=3, RescaleIntercept=0).stat().st_size == size
    with pytest.raises(SampleError, match=r"a\.dcm has changed"):
        data[1]


@pytest.mark.filterwarnings("ignore::stoker.StokerWarning")
@pytest.mark.parametrize("size", [0, 20_001])
def test_a_table_that_is_cut_while_it_is_parsed_raises(size, tmp_path, monkeypatch):
    (path := tmp_path / "a.csv").write_text("a,b\n" + "10,20\n" * 9000)
    parse = opening.read_delimited
    monkeypatch.setattr(opening, "read_delimited", lambda *given: os.truncate(path, size) or parse(*given))

    with pytest.raises(DataError, match=r"a\.csv"):
        stoker.read_table(path)
