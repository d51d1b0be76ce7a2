"""Every reader refuses a folder that holds several splits, and keeps the numbers that its files give as labels."""

import ast
import io
import re
import tarfile

import numpy as np
import pandas as pd
import pytest

import stoker
from stoker import Loader
from stoker.core.errors import Refusal
from tests.samples import encoded, photo, write_classes

IDS = [4, 250, 999]


def write_picture(path):
    path.with_suffix(".jpg").write_bytes(encoded(photo(8, 8)))


def write_dicom(path):
    from pydicom.dataset import Dataset, FileMetaDataset
    from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

    data = Dataset()
    data.file_meta = FileMetaDataset()
    data.SOPClassUID, data.SOPInstanceUID = SecondaryCaptureImageStorage, generate_uid(entropy_srcs=[str(path)])
    data.set_pixel_data(np.arange(16, dtype=np.uint8).reshape(4, 4), "MONOCHROME2", 8, generate_instance_uid=False)
    data.save_as(path.with_suffix(".dcm"), enforce_file_format=True)


def write_nifti(path):
    import nibabel

    nibabel.save(nibabel.Nifti1Image(np.ones((2, 3, 4), np.float32), np.eye(4)), path.with_suffix(".nii"))


def write_array(path):
    np.save(path.with_suffix(".npy"), np.zeros((1, 2)))


def write_table(path, labels=(0,)):
    pd.DataFrame({"x": 0.5, "label": labels}).to_csv(path.with_suffix(".csv"), index=False)


def write_hdf5(path, labels=(0,)):
    import h5py

    with h5py.File(path.with_suffix(".h5"), "w") as file:
        file["label"] = labels


def write_tar(path, labels=(0,)):
    with tarfile.open(path.with_suffix(".tar"), "w") as tar:
        for number, label in enumerate(labels):
            member = tarfile.TarInfo(f"{number}.cls")
            member.size = len(str(label))
            tar.addfile(member, io.BytesIO(str(label).encode()))


FILES = {
    "images": (write_picture, stoker.read_images),
    "dicom": (write_dicom, stoker.read_dicom),
    "nifti": (write_nifti, stoker.read_nifti),
    "npy": (write_array, lambda source: stoker.read_npy(source, sample="file")),
}
SHARDS = {
    "table": (write_table, stoker.read_table),
    "hdf5": (write_hdf5, stoker.read_hdf5),
    "tar": (write_tar, lambda source: stoker.read_webdataset(source).rename(cls="label")),
}
READERS = FILES | SHARDS


def lay_out(root, write, folders):
    for folder in folders:
        (root / folder).mkdir(parents=True)
        write(root / folder / "a")
    return root


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    "folders",
    [
        ["train", "test"],
        ["pets/Training/cat", "pets/Training/dog", "pets/Valid/cat"],
        ["cat/train", "cat/val", "dog/train", "dog/val", "fox/train"],
    ],
    ids=lambda folders: folders[0],
)
def test_split_folders_are_refused_at_any_depth(tmp_path, reader, folders):
    write, read = READERS[reader]
    root = lay_out(tmp_path / "data", write, folders)
    training = sum("train" in folder.lower() for folder in folders)

    with pytest.raises(Refusal, match="look like splits") as error:
        read(root)

    sources = [ast.literal_eval(source) for source in re.findall(r"'/[^']*'", str(error.value))]
    assert training in [len(read(source)) for source in sources]
    assert len(read(root / "**")) == len(folders)


@pytest.mark.parametrize("reader", FILES)
@pytest.mark.parametrize(
    "folders",
    [["p1/test", "p1/retest", "p2/eval", "p2/test"], ["land/bus", "land/train", "lab/test tube"], ["dev1", "dev2"]],
    ids=lambda folders: folders[0],
)
def test_folders_that_only_sound_like_splits_are_read(tmp_path, reader, folders):
    write, read = FILES[reader]

    assert len(read(lay_out(tmp_path / "data", write, folders))) == len(folders)


def test_a_split_inside_each_class_folder_has_the_numbers_of_training(tmp_path):
    root = lay_out(tmp_path / "data", write_picture, ["a/Train", "a/val", "b/Train", "c/Train", "c/val"])

    for pattern in ("*/val", "*/val/*.jpg"):
        assert stoker.read_images(root / pattern).column("label").tolist() == [0, 2]


@pytest.mark.parametrize("reader", SHARDS)
def test_stored_ids_are_never_renumbered(tmp_path, reader):
    write, read = SHARDS[reader]
    write(tmp_path / "a", IDS)

    assert next(iter(Loader(read(tmp_path), 3, fields="label"))).tolist() == IDS


@pytest.mark.parametrize("reader", FILES)
def test_joined_ids_are_never_renumbered(tmp_path, reader):
    write, read = FILES[reader]
    for name in "abc":
        write(tmp_path / name)

    data = read(tmp_path).join({"file": list("cba"), "label": IDS[::-1]}, on="file")

    assert next(iter(Loader(data, 3, fields="label"))).tolist() == IDS


@pytest.mark.parametrize(
    "names", [["bullet train", "test tube"], ["bullet_train", "test_tube"], ["test tube", "train station"]]
)
def test_things_whose_names_hold_a_splits_word_are_classes(tmp_path, names):
    write_classes(tmp_path, dict.fromkeys(names, 1), (8, 8))

    assert list(stoker.read_images(tmp_path).classes) == names
