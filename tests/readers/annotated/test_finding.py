"""`stoker.read` treats the three formats alike, and leaves other folders of pictures as they are."""

import pytest

import stoker
from stoker.core.errors import SplitsRefusal
from tests.readers.annotated.coco.sets import document, image, photo, save

XML = (
    b"<annotation><size><width>60</width><height>40</height></size><object><name>cat</name>"
    b"<bndbox><xmin>10</xmin><ymin>10</ymin><xmax>40</xmax><ymax>30</ymax></bndbox></object></annotation>"
)
LAYOUTS = {
    "COCO": lambda split: (f"{split}/{split}.jpg", {f"{split}/c.json": document(None, [image(name=f"{split}.jpg")])}),
    "YOLO": lambda split: (f"images/{split}/{split}.jpg", {f"labels/{split}/{split}.txt": b"0 0.5 0.5 0.5 0.5"}),
    "VOC": lambda split: (
        f"JPEGImages/{split}.jpg",
        {f"Annotations/{split}.xml": XML, f"ImageSets/Main/{split}.txt": split.encode()},
    ),
}


@pytest.mark.parametrize("format", LAYOUTS)
def test_a_folder_of_several_splits_needs_split(tmp_path, format):
    for split in ("train", "val"):
        picture, files = LAYOUTS[format](split)
        photo(tmp_path / picture)
        for name, content in files.items():
            save(tmp_path / name, content)
        if split == "train":
            assert len(stoker.read(tmp_path)[0]["boxes"]) == 1

    with pytest.raises(SplitsRefusal, match='Pass split="train" or split="val"'):
        stoker.read(tmp_path)
    for split in ("train", "val"):
        assert [sample["path"] for sample in stoker.read(tmp_path, split=split)] == [f"{split}.jpg"]


@pytest.mark.parametrize("folder", ["", "cat"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", b"2 cats on a mat"),
        ("a.txt", b"3"),
        ("a.txt", b""),
        ("a.xml", b"<metadata><camera>x</camera></metadata>"),
        ("a.json", {"shapes": [], "imagePath": "a.jpg"}),
        ("config.yaml", b"train: true\nepochs: 3\n"),
        ("classes.txt", b"cat\ndog\n"),
    ],
)
def test_pictures_with_other_files_beside_them_stay_pictures(tmp_path, folder, name, content):
    for stem in "abc":
        photo(tmp_path / folder / f"{stem}.jpg")
    save(tmp_path / folder / name, content)

    assert list(stoker.read(tmp_path).schema) == list(stoker.read_images(tmp_path).schema)
