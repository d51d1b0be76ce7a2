"""Real tables, boxes, captions and masks against the values recorded beside them."""

import ast
import hashlib
import json
import re
from collections import Counter

import numpy as np
import pytest

from stoker import Loader, read_images, read_table
from stoker import transforms as T

CSV = "AirQualityUCI adult-test heart housing stocks titanic weather winequality-red"
TABLES = [
    *(f"tables/{name}.csv" for name in CSV.split()),
    "tables/AirQualityUCI.xlsx",
    "tables/chicago-taxi/data.parquet",
    "csv-bccd/counts.csv",
    "csv-bccd/test.csv",
    "seg-wbc/Class Labels of Dataset 1.csv",
]


def facts_of(folder):
    return json.loads((folder / "facts.json").read_text())


def short_hash(array):
    return hashlib.sha256(np.ascontiguousarray(array).tobytes()).hexdigest()[:16]


@pytest.mark.parametrize("name", TABLES)
def test_tables(shared, name):
    folder, _, file = name.partition("/")
    facts = facts_of(shared / folder)[file]
    facts = next(iter(facts["sheets"].values())) if "sheets" in facts else facts

    data = read_table(shared / name)

    assert [len(data), len(data.schema)] == facts["shape"]
    assert list(data.schema) == [f"column_{c}" if "adult" in name else c for c in facts["columns"]]
    for column, fact in zip(data.schema, facts["columns"].values(), strict=True):
        values, dtype = data.column(column), fact.partition(",")[0]
        present = [value for value in values.tolist() if value is not None and value == value]
        assert data.schema[column].dtype == (dtype if dtype in ("int64", "float64", "bool") else "str")
        assert len(values) - len(present) == int((re.search(r"(\d+) missing", fact) or "00")[1])
        if mean := re.search(r"mean (-?[0-9.]+)", fact):
            assert np.mean(present) == pytest.approx(float(mean[1]), abs=1e-4)
        if distinct := re.search(r"(\d+) distinct", fact):
            assert len(set(present)) == int(distinct[1])
        if counts := re.search(r"\{.*\}", fact):
            assert Counter(map(str, present)) == {k.strip(): n for k, n in ast.literal_eval(counts[0]).items()}


@pytest.mark.parametrize(
    ("folder", "images", "masks", "count"),
    [
        ("seg-membrane", "image", "label", 12),
        ("seg-voc-palette", "JPEGImages", "SegmentationClass", 3),
        ("seg-voc-palette", "JPEGImages", "SegmentationObject", 3),
        ("seg-wbc", "Dataset 1", "Dataset 1", 75),
        ("seg-wbc", "Dataset 1/*.bmp", "Dataset 1/*.png", 75),
    ],
)
def test_masks(shared, folder, images, masks, count):
    facts = facts_of(shared / folder)

    data = read_images(shared / folder / images, masks=shared / folder / masks, mode=None)

    assert len(data) == count
    for sample in data:
        image = facts[f"{images.partition('/')[0]}/{sample['path']}"]
        mask = facts[f"{masks.partition('/')[0]}/{sample['path'].rpartition('.')[0]}.png"]
        assert sample["image"].mean() == pytest.approx(image["mean"], abs=0.05)
        assert (list(sample["mask"].shape), short_hash(sample["mask"])) == (mask["shape"], mask["array_sha256"])


def test_ids_find_zero_padded_files_beside_their_masks(shared):
    cells, table = shared / "seg-wbc/Dataset 1", shared / "seg-wbc/Class Labels of Dataset 1.csv"

    joined = read_images(cells, masks=cells).join(table, on="image ID")
    named = read_images(table, path="image ID", root=cells, masks=cells, labels="class label")

    assert [f"{number:03}.bmp" for number in joined.column("image ID")] == joined.column("path").tolist()
    assert (named.classes, np.bincount(named.column("label")).tolist()) == (list("01234"), [0, 44, 13, 12, 6])
    assert short_hash(named[0]["mask"]) == facts_of(shared / "seg-wbc")["Dataset 1/001.png"]["array_sha256"]


def test_cell_counts_meet_their_pictures_and_their_boxes(shared):
    folder, facts = shared / "csv-bccd", facts_of(shared / "csv-bccd")

    counted = read_images(folder / "counts.csv", path="filename")
    boxed = read_images(folder / "JPEGImages").join(folder / "test.csv", on="filename", gather=True)

    assert len(counted) == len(boxed) == 80
    for sample, types in zip(counted, boxed.column("cell_type"), strict=True):
        assert sample["image"].mean() == pytest.approx(facts[f"JPEGImages/{sample['filename']}"]["mean"], abs=0.05)
        assert [sample[name] for name in ("RBC", "WBC", "Platelets")] == [
            types.count(n) for n in ("RBC", "WBC", "Platelets")
        ]


def test_coco_gives_a_sample_a_caption(shared):
    folder, facts = shared / "coco", facts_of(shared / "coco")
    path = folder / "annotations/captions_train2017.json"
    annotations = json.loads(path.read_text())["annotations"]
    images = read_images(read_table(path, key="images"), path="file_name", root=folder / "train2017")
    captions = read_table(path, key="annotations").select("image_id", "caption").rename(caption="captions")

    data = (
        read_images(folder / "train2017").join(captions, on="image_id", gather=True).spread("captions", into="caption")
    )

    for sample in images.subset(slice(0, 50, 7)):
        assert list(sample["image"].shape) == [sample["height"], sample["width"], 3]
        assert sample["image"].mean() == pytest.approx(facts[f"train2017/{sample['file_name']}"]["mean"], abs=0.05)
    pairs = zip(data.column("path").tolist(), data.column("caption").tolist(), strict=True)
    assert sorted(pairs) == sorted((f"{a['image_id']:012}.jpg", a["caption"]) for a in annotations)
    batch = next(iter(Loader(data.transform(T.Resize((8, 8))), 6)))
    assert batch["captions"][0] == batch["caption"][:5]


def test_coco_boxes(shared):
    path = shared / "coco/annotations/instances_train2017.json"
    boxes = read_table(path, key="annotations", columns=["image_id", "bbox"])

    data = read_images(shared / "coco/train2017").join(boxes, on="image_id", gather=True, missing="drop")

    (batch,) = Loader(data, len(data), fields=("bbox", "bbox_length"))
    assert (len(data), batch[0].shape[2], batch[1].sum()) == (49, 4, 470)
    assert len(read_table(path, key="categories")) == 80
