"""A remote file of rows that is replaced under an open dataset."""

import os
import shutil

import fsspec
import numpy as np
import pytest

import stoker
from stoker import Loader, SampleError
from stoker.storage.remote import web
from tests.faults import formats

OLD, NEW = [10, 20, 30, 40], [110, 120, 130, 140]
READERS = {
    formats.npy: lambda url: stoker.read_npy(url).rename(array="image"),
    formats.hdf5: lambda url: stoker.read_hdf5(url, images="image"),
    formats.tfrecord: stoker.read_tfrecord,
    formats.tar: lambda url: stoker.read_webdataset(url).rename(bmp="image"),
}


def written(write, folder, levels):
    write(folder, levels)
    (path,) = folder.iterdir()
    os.utime(path, (1e9 + levels[0], 1e9 + levels[0]))
    return path


def level(loader, number):
    return int(loader.batch(0, number)["image"].max())


def check_refused(write, publish, **options):
    with Loader(READERS[write](publish(OLD)), 1, **{"workers": 0, **options}) as loader:
        assert [level(loader, 0), level(loader, 1)] == OLD[:2]
        url = publish(NEW)
        with pytest.raises(SampleError, match="has changed since the dataset was opened"):
            loader.batch(0, 2)
    assert READERS[write](url)[2]["image"].max() == NEW[2]


def on_site(site, write):
    return lambda levels: f"{site.url}/{written(write, site.folder, levels).name}"


@pytest.mark.parametrize("write", READERS)
@pytest.mark.parametrize("store", ["web", "s3", "memory", "zip"])
def test_it_is_refused_at_the_next_read(store, write, site, request, tmp_path):
    bucket = request.getfixturevalue("bucket") if store == "s3" else None

    def publish(levels):
        path = written(write, site.folder, levels)
        if store == "s3":
            return f"{bucket.put_tree(site.folder, 'data')}/{path.name}"
        if store == "memory":
            fsspec.filesystem("memory").pipe(f"{tmp_path}/{path.name}", path.read_bytes())
            return f"memory://{tmp_path}/{path.name}"
        if store == "zip":
            os.replace(shutil.make_archive(tmp_path / "new", "zip", site.folder), tmp_path / "all.zip")
            return f"zip://{path.name}::{tmp_path}/all.zip"
        return f"{site.url}/{path.name}"

    check_refused(write, publish)


@pytest.mark.parametrize("heeds", [True, False])
@pytest.mark.parametrize("tells", ["tag", "weak tag", "tag with ranges", "date"])
def test_any_server_will_do_that_tells_versions_apart(site, tells, heeds):
    site.tells, site.heeds_conditions = tells, heeds

    check_refused(formats.npy, on_site(site, formats.npy))


@pytest.mark.parametrize("options", [{"on_error": "replace"}, {"workers": 2}, {"workers": 1, "executor": "processes"}])
def test_it_is_refused_by_any_loader(site, options):
    check_refused(formats.npy, on_site(site, formats.npy), **options)


def test_a_batch_costs_one_request_which_is_conditional(site):
    loader = Loader(READERS[formats.npy](on_site(site, formats.npy)(OLD)), 1, workers=0)
    loader.batch(0, 0)
    site.requests.clear()

    assert level(loader, 1) == OLD[1]
    assert [(method, "If-Match" in headers) for method, _, headers in site.requests] == [("GET", True)]


def test_a_file_that_is_uploaded_again_as_it_was_is_still_read(site, bucket):
    name = written(formats.npy, site.folder, OLD).name
    parts = [READERS[formats.npy](f"{root}/{name}") for root in (site.url, bucket.put_tree(site.folder, "data"))]
    site.age()
    bucket.put_tree(site.folder, "data")

    assert [part[3]["image"].max() for part in parts] == [OLD[3]] * 2


@pytest.mark.parametrize("tells", ["present", None])
def test_a_server_that_tells_no_version_is_held_to_the_size(site, tells, monkeypatch):
    site.tells, waits = tells, []
    monkeypatch.setattr(web, "time", type("Clock", (), {"sleep": waits.append}))
    data = READERS[formats.npy](on_site(site, formats.npy)(OLD))

    assert [data[row]["image"].max() for row in range(4)] == OLD
    assert len(waits) <= 1
    np.save(site.folder / "0.npy", formats.grey(NEW * 2))
    with pytest.raises(SampleError, match="has changed"):
        data[1]


def test_a_local_copy_keeps_the_version_that_was_opened(site):
    data = stoker.read_npy(on_site(site, formats.npy)(OLD), local_copy=True)
    written(formats.npy, site.folder, NEW)

    assert data[3]["array"].max() == OLD[3]


@pytest.mark.parametrize("write", [formats.npy_files, formats.nifti])
def test_a_file_of_one_sample_that_is_read_in_pieces_is_refused_too(site, write):
    write(site.folder, OLD)
    data = stoker.read(site.url)
    data[0]
    write(site.folder, NEW)

    with pytest.raises(SampleError, match="has changed"):
        data[0]
