"""`cast` brings boxes, keypoints, masks and labels to one form, from whatever a table holds."""

import pickle

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest

import stoker
from stoker import transforms as T


def pictured(**columns):
    """Images 200 wide and 100 high."""
    count = len(next(iter(columns.values())))
    return stoker.from_arrays(image=np.zeros((count, 100, 200, 3), np.uint8), **columns).cast(image=stoker.Image())


def listed(data, name):
    return [np.asarray(sample[name]).tolist() for sample in data]


@pytest.mark.parametrize(
    ("kind", "box"),
    [
        (stoker.Boxes(), [20, 10, 60, 40]),
        (stoker.Boxes("xywh"), [20, 10, 40, 30]),
        (stoker.Boxes("CXCYWH"), [40, 25, 40, 30]),
        (stoker.Boxes(normalized=True), [0.1, 0.1, 0.3, 0.4]),
        (stoker.Boxes("xywh", normalized=True), [0.1, 0.1, 0.2, 0.3]),
        (stoker.Boxes("cxcywh", normalized=True), [0.2, 0.25, 0.2, 0.3]),
    ],
)
def test_every_format_becomes_corners_in_pixels_once(kind, box):
    data = pictured(boxes=[[box, box], []]).cast(boxes=kind)

    for each in (data, data.cast(boxes=stoker.Boxes()), pickle.loads(pickle.dumps(data))):
        assert each.schema["boxes"] == stoker.Boxes(shape=(None, 4), dtype="float32")
        np.testing.assert_allclose(each[0]["boxes"], [[20, 10, 60, 40]] * 2, rtol=1e-6)
        assert (each[1]["boxes"].shape, each[1]["boxes"].dtype) == ((0, 4), np.float32)
        assert np.array_equal(stoker.Loader(each, 2, fields="boxes").batch(0, 0)[0], each[0]["boxes"])


@pytest.mark.parametrize(
    "cells",
    [
        [[[1, 2, 3, 4]], []],
        [[[1, 2, 3, 4]], None],
        [np.array([[1, 2, 3, 4]], np.uint8), np.zeros((0, 4))],
        [[1, 2, 3, 4], []],
        np.array([[1, 2, 3, 4], [np.nan] * 4]),
        ["[[1, 2, 3, 4]]", "[]"],
        ["[(1, 2, 3.0, 4)]", ""],
        ["[1, 2, 3, 4]", None],
        [["[1, 2, 3, 4]"], [None]],
    ],
    ids=str,
)
def test_boxes_come_from_any_cell(cells):
    assert listed(pictured(boxes=cells).cast(boxes=stoker.Boxes()), "boxes") == [[[1, 2, 3, 4]], []]


@pytest.mark.parametrize(
    ("kind", "cell", "message"),
    [
        (stoker.Boxes(), [[50, 10, 20, 30]], r"\[50, 10, 20, 30\], which as xyxy ends before it starts"),
        (stoker.Boxes("xywh"), [[50, 10, -2, 30]], "ends before it starts"),
        (stoker.Boxes(), [[1, 2, np.nan, 4]], "lacks a number"),
        (stoker.Boxes(), [[1, 2, 3, 4, 5]], r"shape \(1, 5\)"),
        (stoker.Boxes(), [1, 1, 2, 2, 3, 3, 4, 4], r"shape \(8,\)"),
        (stoker.Boxes(), "left", "holds 'left'"),
        (stoker.Boxes(normalized=True), [[10, 10, 20, 20]], "leave out normalized"),
        (stoker.Boxes("xywh"), [[0.6, 0.1, 0.5, 0.5]], "normalized=True"),
        (stoker.Keypoints(), [[[0.6, 0.1, 2], [0, 0, 0]]], "shares of the image"),
    ],
)
def test_what_is_no_box_is_refused_with_its_row(kind, cell, message):
    data = pictured(boxes=[[], cell, []]).cast(boxes=kind)

    with pytest.raises(stoker.SampleError, match=f"(?s)row 1.*{message}"):
        list(data.scan("boxes"))


def test_tiny_boxes_are_not_taken_for_shares():
    cells = [[[0, 0, 1, 1]], [[0, 0, 0.5, 0.5], [1, 1, 9, 9]]]

    assert listed(pictured(boxes=cells).cast(boxes=stoker.Boxes()), "boxes") == cells


def test_labels_that_do_not_match_their_boxes_are_refused_without_any_transform():
    data = pictured(boxes=[[[1, 2, 3, 4]] * 2], labels=[[1]]).cast(boxes=stoker.Boxes(), labels=stoker.PerObject())

    with pytest.raises(stoker.SampleError, match="have 1 and 2"):
        data[0]


def test_a_format_is_not_applied_twice_unless_a_map_has_rewritten_the_boxes():
    data = pictured(boxes=[[[10, 10, 30, 30]]]).cast(boxes=stoker.Boxes())

    with pytest.raises(stoker.DataError, match="already holds Boxes"):
        data.cast(boxes=stoker.Boxes("xywh"))
    rewritten = data.map(lambda sample: {"boxes": [[10, 10, 5, 5]]}).cast(boxes=stoker.Boxes("xywh"))
    assert listed(rewritten, "boxes") == [[[10, 10, 15, 15]]]


POINTS = [[1, 2, 1], [3, 4, 1], [5, 6, 1], [7, 8, 1], [9, 10, 1]]


@pytest.mark.parametrize(
    "cell",
    [[POINTS], [np.array(POINTS)[:, :2]], [np.ravel(POINTS)], np.ravel(POINTS), range(1, 11), POINTS, str([POINTS])],
    ids=str,
)
def test_keypoints_come_nested_or_flat_with_or_without_visibility(cell):
    data = pictured(points=[cell if isinstance(cell, str) else np.array(cell)]).cast(points=stoker.Keypoints())

    assert listed(data, "points") == [[POINTS]]


def test_flat_keypoints_of_two_meanings_need_a_shape():
    data = pictured(points=[range(1, 7), []])

    with pytest.raises(stoker.SampleError, match="shape="):
        data.cast(points=stoker.Keypoints())[0]
    data = data.cast(points=stoker.Keypoints(shape=(None, 3, 2)))
    assert data[0]["points"].tolist() == [POINTS[:3]]
    assert data[1]["points"].shape == (0, 3, 3)


def test_lists_of_points_of_any_length_hold_one_for_each_object():
    data = pictured(heads=[[[10, 20], [90, 50]], [[95, 55]], []]).cast(heads=stoker.Keypoints())

    assert listed(data.transform(T.CenterCrop(100)), "heads") == [[[[0, 0, 0]], [[40, 50, 1]]], [[[45, 55, 1]]], []]


def test_points_that_a_table_leaves_out_are_absent_and_casting_again_only_adds_options():
    data = pictured(points=[[[[np.nan, np.nan], [-1, -1], [5, 6]]]]).cast(points=stoker.Keypoints())
    again = data.cast(points=stoker.Keypoints(flip_pairs=[(0, 1)])).cast(points=stoker.Keypoints())

    assert listed(data, "points") == listed(again, "points") == [[[[0, 0, 0], [0, 0, 0], [5, 6, 1]]]]
    assert again.schema["points"].flip_pairs == ((0, 1),)


@pytest.mark.parametrize("on", [True, np.uint8(255), np.float32(1)])
def test_masks_become_ones_and_zeros(on):
    masks = np.eye(100, 200, dtype=bool)[None].repeat(2, 0)

    data = pictured(masks=[masks * on, masks[:0] * on]).cast(masks=stoker.ObjectMasks())

    assert data[0]["masks"].dtype == np.uint8
    assert np.array_equal(data[0]["masks"], masks)
    assert data[1]["masks"].shape == (0, 100, 200)


def test_a_map_of_instance_numbers_is_not_taken_for_one_mask():
    with pytest.raises(stoker.SampleError, match="several values"):
        pictured(masks=np.arange(20_000).reshape(1, 100, 200) % 3).cast(masks=stoker.ObjectMasks())[0]


@pytest.mark.parametrize(
    ("cells", "classes", "expected"),
    [
        ([[1, 0], []], None, [[1, 0], []]),
        ([[1, 0], None], ["cat", "dog"], [[1, 0], []]),
        ([["dog", "cat"], []], ["cat", "dog"], [[1, 0], []]),
        ([["dog", "cat"], [None]], ["cat", "dog"], [[1, 0], []]),
        (["['dog', 'cat']", "[]"], ["cat", "dog"], [[1, 0], []]),
        (["[1, 0]", ""], None, [[1, 0], []]),
        (["dog", None], ["cat", "dog"], [[1], []]),
        ([1, 0], None, [[1], [0]]),
        ([["dog", "cat"], []], ["", "cat", "", "dog"], [[3, 1], []]),
        ([[3, 1], []], ["", "cat", "", "dog"], [[3, 1], []]),
        ([["dog", "cat"], []], None, [["dog", "cat"], []]),
    ],
    ids=str,
)
def test_labels_come_from_numbers_or_names(cells, classes, expected):
    data = pictured(labels=cells).cast(labels=stoker.PerObject(classes=classes))

    assert listed(data, "labels") == listed(data.cast(labels=stoker.PerObject()), "labels") == expected
    assert data.classes == classes
    assert expected[0][0] == "dog" or {sample["labels"].dtype for sample in data} == {np.dtype(np.int64)}


@pytest.mark.parametrize(("cell", "message"), [(["cow"], "holds 'cow'"), ([2], "holds 2")])
def test_a_label_beyond_the_classes_is_refused(cell, message):
    with pytest.raises(stoker.SampleError, match=message):
        pictured(labels=[cell]).cast(labels=stoker.PerObject(classes=["cat", "dog"]))[0]


def test_a_source_may_declare_any_format():
    class Shares:
        def __init__(self):
            self.schema = {"image": stoker.Image(), "boxes": stoker.Boxes("cxcywh", normalized=True)}

        def __len__(self):
            return 1

        def read(self, rows, names):
            return {"image": np.zeros((1, 100, 200, 3), np.uint8), "boxes": [[[0.25, 0.5, 0.5, 0.5]]]}

    assert listed(stoker.Dataset(Shares()).transform(T.RandomHorizontalFlip(1)), "boxes") == [[[100, 25, 200, 75]]]


def turned_photo(folder, orientation, box, **options):
    """Stored 100 wide and 40 high, and white from (60, 10) to (90, 30)."""
    pixels, exif = np.zeros((40, 100), np.uint8), PIL.Image.Exif()
    pixels[10:30, 60:90], exif[0x112] = 255, orientation
    PIL.Image.fromarray(pixels).save(folder / "a.jpg", exif=exif, quality=100)
    data = stoker.read_images(folder, **options).with_columns(boxes=[[box]], points=[[[box[:2], box[2:]]]])
    return data.cast(boxes=stoker.Boxes(), points=stoker.Keypoints())


def white_box(image):
    return list(PIL.Image.fromarray(image[..., 0] > 127).getbbox())


@pytest.mark.parametrize("orientation", [1, 5, 6, 7, 8])
def test_objects_that_fit_only_the_stored_photo_turn_with_it(tmp_path, orientation):
    sample = turned_photo(tmp_path, orientation, [60, 10, 90, 30])[0]

    assert sample["boxes"].tolist() == [white_box(sample["image"])]
    assert np.sort(sample["points"][0, :, :2], axis=0).ravel().tolist() == white_box(sample["image"])


def test_objects_that_fit_only_the_upright_photo_stay(tmp_path):
    sample = turned_photo(tmp_path, 6, [10, 60, 30, 90])[0]

    assert sample["boxes"].tolist() == [white_box(sample["image"])] == [[10, 60, 30, 90]]


@pytest.mark.parametrize("orientation", [3, 6])
def test_objects_that_fit_either_way_need_exif(tmp_path, orientation):
    with pytest.raises(stoker.SampleError, match="exif=True"):
        turned_photo(tmp_path, orientation, [5, 5, 30, 30])[0]
    for exif in (True, False):
        assert turned_photo(tmp_path, orientation, [5, 5, 30, 30], exif=exif)[0]["boxes"].tolist() == [[5, 5, 30, 30]]
