"""A bundle reads files with the options that training read them with."""

import tarfile

import h5py
import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image

import stoker
from stoker import transforms as T
from stoker.train import export, load
from tests.train.serving.test_bundle import Echo


@pytest.fixture
def served(tmp_path):
    return lambda data, **options: load(export(Echo(), data, tmp_path / "out", **options))


@pytest.mark.parametrize(("options", "level"), [({}, 255), ({"background": "black"}, 0), ({"background": None}, 90)])
def test_transparent_pixels_are_laid_on_trainings_background(served, tmp_path, options, level):
    picture = Image.fromarray(np.uint8([[[90, 0], [7, 255]]]))
    picture.save(file := tmp_path / "a.png")
    with tarfile.open(tmp_path / "a.tar", "w") as shard:
        shard.add(file, "a.png")

    from_files = served(stoker.read_images(file, mode="L", **options))
    from_shards = served(stoker.read_webdataset(tmp_path / "a.tar", mode="L", **options))

    for bundle in (from_files, from_shards):
        assert [bundle.predict(raw).tolist() for raw in (file, file.read_bytes(), picture)] == [[[level, 7]]] * 3


def test_bands_and_pages_are_trainings(served, tmp_path):
    pages = np.arange(3 * 2 * 5, dtype=np.uint8).reshape(3, 1, 2, 5)
    tifffile.imwrite(file := tmp_path / "a.tif", pages, photometric="minisblack", planarconfig="contig")

    rows = served(stoker.read_images(file, mode=None, bands=[4], pages="rows"))
    volume = served(stoker.read_images(file, mode=None, bands=[1], pages="volume"))

    assert rows.predict(file).tolist() == pages[:, 0, :, 4].tolist()
    assert volume.predict(file).tolist() == [pages[..., 1].ravel().tolist()]
    with pytest.raises(stoker.StokerError, match="3 pages"):
        rows.predict(file.read_bytes())


@pytest.mark.parametrize(("pages", "axes"), [("HWC", (0, 1, 2)), ("CHW", (1, 2, 0))])
def test_an_arrays_axes_are_trainings(served, tmp_path, pages, axes):
    values = np.arange(5 * 5 * 6, dtype=np.uint8).reshape(5, 5, 6)
    tifffile.imwrite(file := tmp_path / "a.tif", values)
    with tarfile.open(tmp_path / "a.tar", "w") as shard:
        shard.add(file, "a.tif")

    for read, source in [(stoker.read_images, file), (stoker.read_webdataset, tmp_path / "a.tar")]:
        bundle = served(read(source, mode=None, bands=[4], pages=pages))
        assert bundle.predict(file).tolist() == [values.transpose(axes)[..., 4].ravel().tolist()]


@pytest.mark.parametrize(("unpack", "values"), [(True, [11, 12]), (False, [2, 4])])
def test_hdf5_is_unpacked_as_in_training(served, tmp_path, unpack, values):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = np.int16([[2, 4]])
        file["x"].attrs.update(scale_factor=0.5, add_offset=10.0)

    assert served(stoker.read_hdf5(tmp_path / "a.h5", unpack=unpack)).predict(tmp_path / "a.h5").tolist() == [values]


def test_scans_are_turned_to_trainings_axes_and_their_spacing_follows_a_resize(served, tmp_path):
    voxels = np.float32([1, 2, 3, 4]).reshape(4, 1, 1)
    nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), tmp_path / "ras.nii")
    nibabel.save(nibabel.Nifti1Image(voxels[::-1], np.diag([-1, 1, 1, 1])), tmp_path / "las.nii")
    scans = stoker.read_nifti(tmp_path / "ras.nii")

    assert served(scans, inputs="volume").predict(tmp_path / "las.nii").tolist() == [[1, 2, 3, 4]]
    halved = served(scans.transform(T.Resize((1, 1, 2))), inputs="spacing")
    assert halved.predict(tmp_path / "ras.nii").tolist() == [[1, 1, 2]]


def test_a_scan_is_resampled_and_scaled_by_its_own_spacing_and_values(served, tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.float32([1, 2, 3, 9]).reshape(4, 1, 1), np.eye(4)), tmp_path / "a.nii")
    nibabel.save(nibabel.Nifti1Image(np.float32([10, 50]).reshape(2, 1, 1), np.diag([2, 1, 1, 1])), tmp_path / "b.nii")
    scans = stoker.read_nifti(tmp_path / "a.nii").transform(T.Resample(1), T.RescaleIntensity())

    assert served(scans, inputs="volume").predict(tmp_path / "b.nii").tolist() == [[0, 0.25, 0.75, 1]]


def test_windows_that_training_took_by_their_dates_are_served_so(served, tmp_path):
    (tmp_path / "a.csv").write_text("date,x\n2024-01-03,3\n2024-01-02,2\n2024-01-01,1\n")
    bundle = served(stoker.read_table(tmp_path / "a.csv").windows(2), inputs="x")

    assert bundle.predict(tmp_path / "a.csv").tolist() == [[1, 2], [2, 3]]
    assert bundle.predict({"date": ["2025-05-01", "2025-05-02"], "x": [8, 9]}).tolist() == [[8, 9]]


def test_windows_that_were_trained_oldest_first_follow_the_dates_of_an_input_that_has_them(served, tmp_path):
    (tmp_path / "a.csv").write_text("date,x\n2024-01-01,1\n2024-01-02,2\n2024-01-03,3\n")
    (tmp_path / "b.csv").write_text("date,x\n2024-01-03,3\n2024-01-02,2\n2024-01-01,1\n")
    (tmp_path / "c.csv").write_text("x\n1\n2\n3\n")
    table, newest = stoker.read_table(tmp_path / "a.csv"), stoker.read_table(tmp_path / "b.csv")
    columns = {name: newest.column(name).tolist() for name in ("date", "x")}

    for data in (table, table.rename(date="day"), table.select("x")):
        bundle = served(data.windows(2), inputs="x")
        for raw in (*(tmp_path / f"{name}.csv" for name in "ab"), newest, columns):
            assert bundle.predict(raw).tolist() == [[1, 2], [2, 3]]
        for raw in (tmp_path / "c.csv", {"x": [1, 2, 3]}):
            with pytest.warns(stoker.StokerWarning, match="no times in 'date'"):
                assert bundle.predict(raw).tolist() == [[1, 2], [2, 3]]
    with pytest.raises(stoker.DataError, match="List them oldest first"):
        bundle.predict({"date": ["2025-05-02", "2025-05-01", "2025-05-03"], "x": [2, 1, 3]})
    assert served(table.windows(2, by=False), inputs="x").predict(newest).tolist() == [[3, 2], [2, 1]]


def test_served_windows_heed_hours_and_numbered_times(served):
    days = {"date": ["2024-01-02"] * 2 + ["2024-01-01"] * 2, "hour": [0, 12] * 2, "x": [3, 4, 1, 2]}
    for rows in ([0, 1, 2, 3], [2, 3, 0, 1]):
        data = stoker.read_table({name: [values[row] for row in rows] for name, values in days.items()})
        assert served(data.windows(4), inputs="x").predict(days).tolist() == [[1, 2, 3, 4]]

    bundle = served(stoker.from_arrays(timestamp=[1, 2], x=[[1], [2]]).windows(2), inputs="x")
    with pytest.raises(stoker.DataError, match="order of 'timestamp'"):
        bundle.predict({"timestamp": [2, 1], "x": [[2], [1]]})


def test_what_training_took_for_one_series_is_served_as_one(served):
    days = [f"2024-01-0{day}" for day in (3, 3, 2, 2, 1, 1)]
    raw = {"date": days, "x": [1, 2, 1, 2, 1, 2]}
    for dates in (days, days[::-1]):
        bundle = served(stoker.read_table({"date": dates, "x": range(6)}).windows(6), inputs="x")
        assert bundle.predict(raw).tolist() == [[2, 1, 2, 1, 2, 1]]
    assert served(stoker.read_table(raw).windows(6, by=False), inputs="x").predict(raw).tolist() == [raw["x"]]


def test_class_names_that_a_map_has_outdated_are_not_kept(served):
    data = stoker.from_arrays(x=[[1.0]] * 3, label=[0, 1, 2]).cast(label=stoker.Plain(classes=["ant", "cat", "dog"]))

    assert served(data, inputs="x").classes == ["ant", "cat", "dog"]
    assert served(data.map(lambda row: {"label": int(row["label"] > 0)}), inputs="x").classes is None
