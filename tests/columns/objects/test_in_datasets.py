"""Objects stay in step through tables, maps and the methods of a dataset, or are refused."""

import csv
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

import stoker
from stoker import transforms as T

BOXES = [[[0, 0, 10, 10], [40, 40, 60, 60]], [], [[30, 30, 50, 50]], [[40, 30, 50, 50], [0, 0, 9, 9], [90, 0, 99, 9]]]
LABELS = [[0, 1], [], [0], [1, 0, 0]]
#: What is left of them in the middle 50 pixels.
CROP, LEFT_BOXES, LEFT = (
    T.CenterCrop(50),
    [[[15, 15, 35, 35]], [], [[5, 5, 25, 25]], [[15, 5, 25, 25]]],
    [[1], [], [0], [1]],
)
CORNERS = ["xmin", "ymin", "xmax", "ymax"]


def pictured(**columns):
    return stoker.from_arrays(image=np.zeros((4, 100, 100, 3), np.uint8), **columns).cast(image=stoker.Image())


def objects(classes=("cat", "dog")):
    return pictured(boxes=BOXES, labels=LABELS).cast(labels=stoker.PerObject(classes=classes), boxes=stoker.Boxes())


def listed(data, name):
    """A column, which is the same in a batch as row by row."""
    batch = stoker.Loader(data, len(data), fields=name, collate={name: list}).batch(0, 0)
    rows = [np.asarray(sample[name]).tolist() for sample in data]
    assert [np.asarray(value).tolist() for value in batch] == rows
    return rows


def test_a_table_with_a_row_for_each_box(shared):
    folder = shared / "csv-bccd"
    data = stoker.read_images(folder / "JPEGImages").join(folder / "test.csv", on="filename", gather=True)
    classes = ["Platelets", "RBC", "WBC"]
    with (folder / "test.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["filename"] == Path(data[0]["path"]).name]

    with pytest.raises(stoker.DataError, match=r"per_item=True\), and cast"):
        data.transform(CROP)
    data = data.transform(T.Stack(CORNERS, into="boxes", per_item=True))
    data = data.cast(boxes=stoker.Boxes(), cell_type=stoker.PerObject(classes=classes))
    sample = data.transform(T.RandomHorizontalFlip(1))[0]

    flipped = [[640 - int(r["xmax"]), int(r["ymin"]), 640 - int(r["xmin"]), int(r["ymax"])] for r in rows]
    assert sample["boxes"].tolist() == flipped
    assert sample["cell_type"].tolist() == [classes.index(row["cell_type"]) for row in rows]
    assert sum(map(len, listed(data.select("boxes"), "boxes"))) == 1339


@pytest.mark.parametrize(
    ("names", "format", "message"),
    [
        (["xmin", "xmax", "ymin", "ymax"], "xywh", r"Stack \['xmin', 'ymin', 'xmax', 'ymax'\]"),
        (["y1", "x1", "y2", "x2"], "xyxy", r"Stack \['x1', 'y1', 'x2', 'y2'\]"),
        (CORNERS, "xywh", 'its format is "xyxy"'),
    ],
)
def test_columns_whose_names_show_another_order_or_format_are_refused(names, format, message):
    def stacked(names):
        return pictured(**{name: [5] * 4 for name in names}).transform(T.Stack(names, into="boxes"))

    with pytest.raises(stoker.DataError, match=message):
        stacked(names).cast(boxes=stoker.Boxes(format))
    assert stacked(["xmin", "ymin", "w", "h"]).cast(boxes=stoker.Boxes("xywh"))[0]["boxes"].tolist() == [[5, 5, 10, 10]]


def test_an_image_with_no_row_or_a_blank_one_has_no_objects(tmp_path):
    for name in "abc":
        PIL.Image.new("RGB", (100, 100)).save(tmp_path / f"{name}.png")
    (table := tmp_path / "t.csv").write_text("f,pet,xmin,ymin,xmax,ymax\na,cat,0,0,9,9\na,dog,40,40,60,60\nb,,,,,\n")

    data = stoker.read_images(tmp_path).join(table, on="f", missing="keep", gather=True)
    data = data.transform(T.Stack(CORNERS, into="boxes", per_item=True).fit(data))
    data = data.cast(boxes=stoker.Boxes(), pet=stoker.PerObject(classes=["cat", "dog"])).transform(CROP)

    assert (listed(data, "boxes"), listed(data, "pet")) == ([[[15, 15, 35, 35]], [], []], [[1], [], []])


@pytest.mark.parametrize("kinds", [{}, {"pet": stoker.PerObject()}])
def test_rows_that_say_no_finding_beside_blank_boxes_are_no_objects(tmp_path, kinds):
    for name in "abc":
        PIL.Image.new("RGB", (100, 100)).save(tmp_path / f"{name}.png")
    rows = ["a,cat,0,0,9,9", "a,dog,40,40,60,60", "b,none,,,,", "b,none,,,,", "c,cat,30,30,50,50"]
    (table := tmp_path / "t.csv").write_text("\n".join(["f,pet,xmin,ymin,xmax,ymax", *rows]))

    data = stoker.read_images(tmp_path).join(table, on="f", gather=True)
    data = data.transform(T.Stack(CORNERS, into="boxes", per_item=True)).cast(boxes=stoker.Boxes(), **kinds)

    assert listed(data.transform(CROP), "pet") == [["dog"], [], ["cat"]]
    named = data.cast(pet=stoker.PerObject(classes=["cat", "dog"]))
    assert listed(named, "pet") == [[0, 1], [], [0]]
    assert named.filter(lambda sample: len(sample["pet"])).indices.tolist() == [0, 2]


def test_gathered_boxes_are_refused_until_they_are_cast(tmp_path):
    for name in "ab":
        PIL.Image.new("RGB", (100, 100)).save(tmp_path / f"{name}.png")
    table = {"file": ["a", "b"], "box": BOXES[0]}

    data = stoker.read_images(tmp_path).join(table, on="file", gather=True)

    with pytest.raises(stoker.DataError, match=r"cast\(box=stoker.Boxes"):
        data.transform(CROP)
    assert listed(data.cast(box=stoker.Boxes()).transform(CROP), "box") == [[], [[15, 15, 35, 35]]]


def test_dicts_of_objects_are_refused_until_a_map_takes_them_apart():
    datasets = pytest.importorskip("datasets")
    image = PIL.Image.new("RGB", (100, 100))
    rows = [{"image": image, "objects": {"bbox": b, "category": c}} for b, c in zip(BOXES, LABELS, strict=True)]

    for data in map(stoker.from_dataset, (rows, datasets.Dataset.from_list(rows))):
        with pytest.raises(stoker.SampleError, match="Make a column of its 'bbox'"):
            data.transform(CROP)[0]
        data = data.map(lambda sample: sample["objects"], reads="objects").cast(bbox=stoker.Boxes())
        data = data.transform(CROP)
        assert (listed(data, "bbox"), listed(data, "category")) == (LEFT_BOXES, LEFT)


@pytest.mark.parametrize(
    "columns",
    [{"boxes": BOXES}, {"objects.bbox": BOXES}, {"box_2d": np.eye(4) * 9}, {"bbox": list(map(str, BOXES))}],
    ids=lambda columns: next(iter(columns)),
)
@pytest.mark.parametrize(
    "step", [CROP, T.RandomApply([CROP]), T.RandomPatch(9, foreground=0), T.Resize(9, columns="image")], ids=str
)
def test_boxes_that_were_never_cast_are_refused_until_they_are_plain(columns, step):
    data, (name,) = pictured(**columns), columns

    with pytest.raises((stoker.DataError, stoker.SampleError), match=r"cast\(.*stoker.Boxes"):
        data.transform(step)[0]
    plain = data.cast(**{name: stoker.Plain()})
    assert np.array_equal(stoker.concat(plain, plain.head(1)).transform(step)[0][name], data[0][name])
    assert np.array_equal(data.transform(T.Normalize())[0][name], data[0][name])


def test_columns_that_only_look_like_boxes_pass():
    data = pictured(
        box=["PO 1"] * 4,
        mailbox=np.ones((4, 4)),
        quaternion=np.ones((4, 4)),
        box_office=[1, 2, 3, 4],
        num_boxes=[1, None, "many", 4],
        box_scores=LABELS,
        boxes=[1, 2, 3, 4],
        x1=LABELS,
        x2=LABELS,
        ymin=[1, 2, 3, 4],
    )

    assert data.transform(CROP)[0]["image"].shape == (50, 50, 3)


@pytest.mark.parametrize(
    "made",
    [
        lambda row: {"boxes": BOXES[row]},
        lambda row: {"gt_boxes": BOXES[row] or None},
        lambda row: {"face_bbox": np.reshape(BOXES[row], (-1, 4))},
        lambda row: {"target": {"boxes": BOXES[row]}},
        lambda row: {"target": [{"bbox": box} for box in BOXES[row]]},
    ],
)
@pytest.mark.parametrize("step", [CROP, T.RandomApply([CROP]), T.Resize(9)], ids=str)
def test_boxes_that_a_map_makes_are_refused_when_they_are_read(made, step):
    data, (name,) = pictured(row=[1, 0, 2, 3]).map(lambda sample: made(sample["row"])), made(0)

    with pytest.raises(stoker.SampleError, match=r"cast\(.*stoker.Boxes"):
        list(stoker.Loader(data.transform(step), 1, collate={name: list}, workers=0))
    assert name in data.transform(T.ColorJitter(0.1))[1]
    assert name in data.cast(**{name: stoker.Plain()}).transform(step)[1]
    assert len(stoker.Loader(data.transform(step), 4, fields="row").batch(0, 0)) == 4


@pytest.mark.parametrize("cells", [np.full((4, 4), 9), ["[1, 2, 3, 4]"] * 4], ids=["array", "text"])
def test_one_box_beside_a_class_passes_in_batches_that_leave_it_out(cells):
    data = pictured(label=[0, 1, 0, 1], bbox=cells).transform(CROP)

    assert stoker.Loader(data, 4, fields=("image", "label")).batch(0, 0)[0].shape == (4, 50, 50, 3)
    with pytest.raises(stoker.SampleError, match="leave the boxes in 'bbox'"):
        list(stoker.Loader(data, 2, on_error="replace"))


@pytest.mark.parametrize(("prefix", "shape"), [("", 4), ("image/object/bbox/", (4, 1))])
def test_corners_beside_a_class_are_refused_only_if_they_are_asked_for(prefix, shape):
    names = [prefix + name for name in CORNERS]

    def batch(corner, step, fields):
        data = pictured(label=[0, 1, 0, 1], **dict.fromkeys(names, np.full(shape, corner)))
        return stoker.Loader(data.transform(step), 4, fields=fields).batch(0, 0)

    assert batch(9, CROP, None)["image"].shape == batch(9, CROP, ("image", "label"))[0].shape == (4, 50, 50, 3)
    assert (batch(0.5, T.Resize(9), ("image", *names))[1] == 0.5).all()
    for corner, step in ((9, T.Resize(9)), (0.5, CROP)):
        with pytest.raises(stoker.SampleError, match=r"T.Stack.*and cast"):
            batch(corner, step, ("image", *names))


@pytest.mark.parametrize("step", [CROP, T.RandomApply([T.ColorJitter(0.1), T.Resize(9)])], ids=str)
def test_objects_cannot_be_cast_once_their_image_has_moved(step):
    moved = pictured().transform(step).with_columns(found=BOXES)

    with pytest.raises(stoker.DataError, match="has already moved 'image'"):
        moved.cast(found=stoker.Boxes())
    for data in (moved.map(lambda sample: {"found": sample["found"]}), pictured(found=BOXES).transform(T.Normalize())):
        assert listed(data.cast(found=stoker.Boxes()), "found") == BOXES


def test_a_saved_step_keeps_running_beside_boxes_that_were_never_cast(tmp_path):
    T.save([CROP], tmp_path / "steps.json")

    assert pictured(boxes=BOXES).transform(*T.load(tmp_path / "steps.json"))[0]["image"].shape == (50, 50, 3)


@pytest.mark.parametrize("item", [int, str, lambda label: {"id": label}, lambda label: [[7] * (1 + label)]])
@pytest.mark.parametrize("step", [CROP, T.RandomApply([CROP], 1), T.SanitizeBoundingBoxes(10.5)], ids=str)
def test_lists_that_were_never_cast_lose_their_items_with_the_objects(item, step):
    labels = [list(map(item, row)) for row in LABELS]
    data = pictured(boxes=BOXES, labels=labels).cast(boxes=stoker.Boxes())

    assert list(stoker.Loader(data.transform(step), 4, fields="labels").batch(0, 0)[0]) == [item(1)]
    assert list(data.cast(labels=stoker.Plain()).transform(step)[3]["labels"]) == labels[3]


@pytest.mark.parametrize(("boxes", "labels"), [(BOXES, list(map(str, LABELS))), (BOXES[:1] * 4, np.ones((4, 2)))])
def test_what_may_or_may_not_be_about_the_objects_is_refused(boxes, labels):
    with pytest.raises(stoker.DataError, match=r"cast\(labels=stoker.PerObject"):
        pictured(boxes=boxes, labels=labels).cast(boxes=stoker.Boxes()).transform(CROP)


@pytest.mark.parametrize("kind", [stoker.Sequence(), stoker.Plain(classes=["cat", "dog"])], ids=str)
def test_lists_that_were_cast_to_be_padded_or_named_lose_their_items_too(kind):
    data = pictured(boxes=BOXES, labels=LABELS).cast(boxes=stoker.Boxes(), labels=kind)

    assert listed(stoker.concat(data, data).transform(CROP), "labels") == 2 * LEFT
    assert listed(data.cast(labels=stoker.Plain()).cast(labels=stoker.Sequence()).transform(CROP), "labels") == LABELS


@pytest.mark.parametrize("nothing", [[], None])
def test_lists_are_found_where_few_images_have_objects(nothing):
    def sparse(count):
        boxes, labels = [nothing] * count, [nothing] * count
        boxes[1], labels[1] = BOXES[0], LABELS[0]
        data = stoker.from_arrays(image=np.zeros((count, 100, 100, 1), np.uint8), boxes=boxes, labels=labels)
        return data.cast(image=stoker.Image(), boxes=stoker.Boxes()).transform(CROP)

    assert sparse(100)[1]["labels"].tolist() == [1]
    with pytest.raises(stoker.DataError, match=r"cast\(labels=stoker.PerObject"):
        sparse(1000)


@pytest.mark.parametrize("name", ["keypoints", "segmentation", "head_boxes"])
def test_lists_of_places_are_not_taken_for_plain_values_of_objects(name):
    with pytest.raises(stoker.DataError, match="cast, as Boxes, Keypoints"):
        objects().map(lambda sample: {name: sample["boxes"]}).transform(CROP)


def test_lists_and_labels_of_the_image_itself_pass():
    data = pictured(boxes=[[[30, 30, 50, 50]]] * 4, captions=[["a"], ["b", "c"]] * 2, label=["a", 1, None, 2])

    assert data.cast(boxes=stoker.Boxes()).transform(CROP)[1]["captions"] == ["b", "c"]


def test_objects_follow_their_owners_through_renaming_and_selecting():
    renamed = objects().rename(image="photo", boxes="bbox").with_columns(image=np.zeros((4, 60, 60, 3), np.uint8))
    renamed = renamed.cast(image=stoker.Image())

    assert listed(renamed.transform(CROP), "labels") == LEFT
    for names in (("image", "bbox"), ("photo", "labels")):
        with pytest.raises(stoker.DataError, match="belongs to"):
            renamed.select(*names).transform(CROP)
    with pytest.raises(stoker.DataError, match="belongs to 'image'"):
        objects().with_columns(depth=np.zeros((4, 9, 9))).cast(depth=stoker.Image()).select("depth", "boxes").transform(
            CROP
        )


def test_labels_stay_with_the_points_when_the_boxes_are_left_out():
    centres = [np.reshape(boxes, (-1, 2, 2)).mean(axis=1, keepdims=True) for boxes in BOXES]
    data = objects().with_columns(points=centres).cast(points=stoker.Keypoints())

    data = data.select("image", "points", "labels").transform(CROP)

    assert (data.schema["labels"].of, listed(data, "labels")) == ("points", LABELS)
    assert listed(data, "points")[0] == [[[0, 0, 0]], [[25, 25, 1]]]


def test_concat_takes_further_classes_and_refuses_other_ones():
    both = stoker.concat(objects(), objects(("cat", "dog", "eel")).transform(CROP))

    assert both.classes == ["cat", "dog", "eel"]
    assert listed(both, "labels") == LABELS + LEFT
    with pytest.raises(stoker.DataError, match="classes of 'labels' differ"):
        stoker.concat(objects(), objects(("dog", "cat")))
    with pytest.raises(stoker.DataError, match="different numbers of points"):
        stoker.concat(*(pictured(k=np.ones((4, 1, n, 3))).cast(k=stoker.Keypoints()) for n in (2, 3)))


def test_a_cache_patches_and_buckets_keep_objects(tmp_path):
    for _ in range(2):
        assert listed(objects().cache(tmp_path).transform(CROP), "boxes") == LEFT_BOXES
    assert listed(objects().patches(100, 2), "labels") == [labels for labels in LABELS for _ in range(2)]
    assert listed(objects().bucket([(100, 200)]), "boxes")[0] == [[80, 30, 120, 70]]


@pytest.mark.parametrize("by_batch", [False, True])
def test_what_a_map_returns_is_brought_back_to_form(by_batch):
    def dogs(sample):
        return {name: sample[name][sample["labels"] == 1].tolist() for name in ("boxes", "labels")}

    def all_dogs(batch):
        rows = [dogs({"boxes": b, "labels": n}) for b, n in zip(batch["boxes"], batch["labels"], strict=True)]
        return {name: [row[name] for row in rows] for name in rows[0]}

    data = objects().map_batch(all_dogs) if by_batch else objects().map(dogs)

    assert (data[1]["boxes"].shape, data[0]["boxes"].dtype, data[1]["labels"].dtype) == ((0, 4), "float32", "int64")
    assert listed(data.transform(CROP), "labels") == [[1], [], [], [1]]
    assert data.classes == ["cat", "dog"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda sample: {"boxes": sample["boxes"][1:]}, "have 2 and 1"),
        (lambda sample: {"boxes": sample["boxes"][:, ::-1]}, "ends before it starts"),
        (lambda sample: {"boxes": sample["boxes"][:, :3]}, "under another name"),
        (lambda sample: {"image": sample["image"][::2, ::2]}, "changes the size of 'image'"),
    ],
)
def test_a_map_that_breaks_the_objects_is_refused(function, message):
    with pytest.raises(stoker.SampleError, match=message):
        objects().map(function).transform(CROP)[0]


def test_a_last_map_may_give_a_model_its_own_format_and_layout():
    data = objects().map(lambda sample: {"image": sample["image"].transpose(2, 0, 1)})

    assert data.map(lambda sample: {"boxes": sample["boxes"][:, ::-1]})[2]["boxes"].tolist() == [[50, 50, 30, 30]]


def test_classes_are_unknown_once_a_map_renumbers_them():
    shifted = objects().map(lambda sample: {"labels": sample["labels"] + 1})

    assert shifted.classes is None
    assert shifted.cast(labels=stoker.PerObject(classes=["none", "cat", "dog"])).classes == ["none", "cat", "dog"]


def test_filter_sees_objects_after_the_steps_that_are_not_random():
    assert objects().filter(lambda sample: len(sample["boxes"]) > 1).indices.tolist() == [0, 3]
    assert objects().filter(lambda sample: 0 in sample["labels"]).indices.tolist() == [0, 2, 3]
    assert objects().transform(CROP).filter(lambda sample: 0 in sample["labels"]).indices.tolist() == [2]
    with pytest.raises(stoker.DataError, match="not stored in memory"):
        objects().transform(T.RandomCrop(50)).filter(lambda sample: len(sample["boxes"]))


@pytest.mark.parametrize("seed", range(5))
def test_a_stratified_split_shares_out_the_rarest_classes(seed):
    labels = [["car", "car"]] * 10 + [["car", "bus"]] * 4 + [["tram", "car", "bus"]] * 2 + [[]] * 4

    for part in stoker.from_arrays(y=labels).cast(y=stoker.PerObject()).split(0.5, 0.5, seed=seed, stratify="y"):
        assert [sample["y"] for sample in part] == labels[::2]


@pytest.mark.parametrize("order", [stoker.Balanced("labels"), stoker.ByClass(column="labels")], ids=str)
def test_orders_that_need_one_class_a_sample_refuse_objects(order):
    with pytest.raises(stoker.DataError, match="a value for each object"):
        next(iter(stoker.Loader(objects(), 2, order=order)))


def test_encoded_labels_stay_with_their_objects():
    names = [[("cat", "dog")[label] for label in labels] for labels in LABELS]
    data = pictured(boxes=BOXES, labels=names).cast(boxes=stoker.Boxes(), labels=stoker.PerObject())
    ordinal, one_hot = (data.transform(step("labels").fit(data)) for step in (T.Ordinal, T.OneHot))

    assert listed(data.transform(CROP), "labels") == [["dog"], [], ["cat"], ["dog"]]
    assert ordinal.classes == ["cat", "dog"]
    assert listed(ordinal.transform(T.Cast("labels", "int32"), CROP), "labels") == LEFT
    assert listed(one_hot.transform(CROP), "labels") == [[[0, 1]], [], [[1, 0]], [[0, 1]]]
    with pytest.raises(stoker.DataError, match="'labels' belongs to"):
        data.transform(T.Standardize("boxes", mean=0, std=1), CROP)


@pytest.mark.parametrize(
    "step",
    [
        T.PadToSize(120, padding_mode="reflect"),
        T.RandomCrop(50, 4, padding_mode="symmetric"),
        T.RandomApply([T.RandomRotation(9, fill_mode="wrap")]),
    ],
    ids=str,
)
def test_margins_that_would_show_unlisted_copies_are_refused(step):
    with pytest.raises(stoker.DataError, match="copies of objects"):
        objects().transform(step)


def test_mixing_windows_and_volumes_refuse_objects():
    with pytest.raises(stoker.DataError, match="windows would part 'boxes'"):
        objects().windows(2)
    for step in (T.MixUp(num_classes=2), T.CutMix(num_classes=2)):
        with pytest.raises(stoker.DataError, match="cannot move"):
            objects().with_columns(label=[0, 1, 0, 1]).transform(step)
    scans = stoker.from_arrays(scan=np.zeros((4, 3, 100, 100, 1)), boxes=BOXES)
    with pytest.raises(stoker.DataError, match="cannot follow a volume"):
        scans.cast(scan=stoker.Volume(), boxes=stoker.Boxes()).transform(CROP)
