"""Nothing that outlasts an outage may rest on it."""

import pytest

import stoker
from stoker import DataError, Loader
from tests.faults import formats

LEVELS = [10, 20, 30, 40]
READERS = {
    formats.jpegs: stoker.read_images,
    formats.npy: stoker.read_npy,
    formats.npy_files: stoker.read_npy,
    formats.hdf5: stoker.read_hdf5,
    formats.tar: stoker.read_webdataset,
    formats.tfrecord: stoker.read_tfrecord,
    formats.dicom: stoker.read_dicom,
    formats.nifti: stoker.read_nifti,
}


def check_state(read, go_down, come_back):
    loader = Loader(read(), 2, workers=0)
    go_down()
    try:
        state = loader.state_dict()
    except DataError:
        come_back()
        state = loader.state_dict()
    else:
        come_back()
    Loader(read(), 2, workers=0).load_state_dict(state)


@pytest.mark.parametrize("write", READERS)
@pytest.mark.parametrize("failure", [{"/": 503}, {"/": 403}, {"/": 404}, {"/0": 503}])
def test_a_state_that_is_saved_while_a_server_is_down_raises_or_loads_later(site, write, failure):
    write(site.folder, LEVELS)

    check_state(lambda: READERS[write](site.url), lambda: site.failures.update(failure), site.failures.clear)


@pytest.mark.parametrize("write", READERS)
def test_a_state_that_is_saved_while_a_drive_is_away_raises_or_loads_later(tmp_path, write):
    (drive := tmp_path / "drive").mkdir()
    read = write(drive, LEVELS)

    check_state(read, lambda: drive.rename(tmp_path / "away"), lambda: (tmp_path / "away").rename(drive))


@pytest.mark.parametrize("status", [403, 404])
def test_a_file_that_is_lost_for_good_keeps_no_state_from_being_saved(site, status):
    formats.jpegs(site.folder, LEVELS)
    site.failures["/0.jpg"] = status
    first, second = (Loader(stoker.read_images(site.url), 2, on_error="replace") for _ in range(2))

    second.load_state_dict(first.state_dict())


@pytest.mark.parametrize("write", [formats.npy_files, formats.nifti])
def test_a_header_that_cannot_be_had_is_not_taken_for_a_damaged_one(site, write):
    write(site.folder, LEVELS)
    site.failures["/3"] = 503

    with pytest.raises(DataError, match="503"):
        READERS[write](site.url)


def test_a_table_is_not_read_without_a_log_that_cannot_be_had(site):
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table({"x": [1]}), site.folder / "part-0.parquet")
    assert len(stoker.read_table(site.url)) == 1
    (site.folder / "_delta_log").mkdir()
    site.failures["/_delta_log"] = 503

    with pytest.raises(DataError, match="503"):
        stoker.read_table(f"{site.url}/*.parquet")
