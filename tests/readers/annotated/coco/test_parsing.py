"""Harmless flaws change nothing, and a bad annotation is refused with its file and place."""

import json
import re

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from stoker import StokerWarning, read_coco
from stoker.core.errors import DataError
from stoker.doctor import read_anyway
from stoker.readers.annotated.coco.document import MOST_BYTES
from tests.readers.annotated.coco.sets import TRIANGLE, annotation, document, image, save, written
from tests.samples import assert_same

NAN = float("nan")
TEXT = json.dumps(document())


def changed(**fields):
    return document([annotation(**fields)])


HARMLESS = {
    "ids as text": changed(image_id="1", category_id="1", id="a"),
    "ids as floats": document([annotation(image_id=1.0, category_id=1.0)], [image(1.0)], [{"id": "1", "name": "cat"}]),
    "numbers as text": document([annotation(bbox=["10", "10.0", 30, 20])], [image(width="60", height=40.0)]),
    "no size": document(None, [image(width=None, height=0)]),
    "iscrowd": changed(iscrowd="0", area=None, id=None),
    "NaN": {**changed(area=NAN, score=float("inf")), "info": {"year": NAN}},
    "degenerate polygons": changed(segmentation=[[], [1, 2, 3, 4], TRIANGLE, [5]]),
    "a bare polygon": changed(segmentation=TRIANGLE),
    "a list for each point": changed(segmentation=[[TRIANGLE[:2], TRIANGLE[2:4], TRIANGLE[4:]]]),
    "only a list for each point": changed(segmentation=[TRIANGLE[:2], TRIANGLE[2:4], TRIANGLE[4:]]),
    "an empty object": document([annotation(bbox=[5, 5, 0, 0], segmentation=[]), annotation()]),
    "listed twice": document(None, [image(), image()], [{"id": 1, "name": "cat"}] * 2),
    "brackets in text": {**document(), "info": ["\\", '"', "[" * 100, '\\"' + "{" * 100]},
    "a dot": document(None, [image(name=".\\a.jpg")]),
    "a byte order mark": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "indented": json.dumps(document(), indent=4).replace("\n", "\r\n").encode(),
}


@pytest.mark.parametrize("flaw", HARMLESS)
def test_a_harmless_flaw_changes_nothing(tmp_path, flaw):
    expected = list(read_coco(written(tmp_path), masks=True))
    save(tmp_path / "coco.json", HARMLESS[flaw])

    assert_same(list(read_coco(tmp_path, masks=True)), expected)


@pytest.mark.parametrize("segmentation", [None, [], [[]], {}, ""])
def test_objects_may_share_an_id_and_lack_outlines_unless_masks_are_wanted(tmp_path, segmentation):
    path = written(tmp_path, [annotation(), annotation(segmentation=segmentation)])

    assert len(read_coco(path)[0]["boxes"]) == 2
    with pytest.raises(DataError, match=r'annotations\[1\].*no segmentation. Pass missing="drop"'):
        read_coco(path, masks=True)
    assert len(read_coco(path, masks=True, missing="drop")[0]["boxes"]) == 1


@pytest.mark.parametrize("box", [None, [], [0, 0, 0, 0]])
def test_a_box_that_is_not_written_is_that_of_the_polygons(tmp_path, box):
    path = written(tmp_path, [annotation(bbox=box, segmentation=[[2, 3, 9, 4, 5, 8], [1, 5, 2, 5, 2, 9]])])

    assert read_coco(path)[0]["boxes"].tolist() == [[1, 3, 9, 9]]


def test_a_box_that_is_not_written_is_that_of_the_run_lengths(tmp_path):
    masks = np.zeros((40, 60, 4), np.uint8, "F")
    masks[3:9, 5:20, 0] = masks[0, 0, 1] = masks[39, 59, 2] = masks[38:, 7, 3] = masks[:2, 8, 3] = 1
    encoded = coco_mask.encode(masks)
    outlines = [{**each, "counts": each["counts"].decode()} for each in encoded]

    boxes = read_coco(written(tmp_path, [annotation(bbox=None, segmentation=each) for each in outlines]))[0]["boxes"]

    assert np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist() == coco_mask.toBbox(encoded).tolist()


@pytest.mark.parametrize(
    ("box", "points", "expected"),
    [
        (None, [5, 6, 2, 9, 8, 1, 0, 0, 0], [5, 6, 9, 8]),
        ([5, 6, 4, 0], [5, 6, 2, 9, 6, 2], [5, 5.5, 9, 6.5]),
        ([5, 6, 0, 0], [5, 6, 2], [4.5, 5.5, 5.5, 6.5]),
    ],
)
def test_keypoints_are_kept_though_their_box_is_absent_or_empty(tmp_path, box, points, expected):
    path = written(tmp_path, [annotation(bbox=box, segmentation=None, keypoints=points)])

    sample = read_coco(path, keypoints=True)[0]

    assert (sample["boxes"].tolist(), sample["keypoints"].ravel().tolist()) == ([expected], points)


def test_a_file_of_only_empty_boxes_is_warned_of(tmp_path):
    with pytest.warns(StokerWarning, match=r"all 2 objects.*annotations\[0\]"):
        read_coco(written(tmp_path, [annotation(bbox=[5, 5, 0, 0])] * 2))


def test_cvats_rotated_rectangle_gives_the_box_around_it(tmp_path):
    # That of a 3-4-5 triangle turns 10 by 5 into 8 + 3 by 6 + 4.
    angles = [0.0, 90, np.degrees(np.arctan2(3, 4)), 360 - np.degrees(np.arctan2(3, 4)), 180]
    turned = [{"occluded": False, "rotation": angle} for angle in angles]
    objects = [annotation(bbox=[10, 10, 10, 5], segmentation=[], attributes=each) for each in turned]
    # The box of a polygon is already around it, and another tool's attribute may mean anything.
    objects.append(annotation(bbox=[10, 10, 10, 5], attributes=turned[1]))
    objects += [annotation(bbox=[10, 10, 10, 5], segmentation=[], attributes=each) for each in ({"rotation": 90}, [1])]

    boxes = read_coco(written(tmp_path, objects))[0]["boxes"]

    level, slanted = [10, 10, 20, 15], [9.5, 7.5, 20.5, 17.5]
    np.testing.assert_allclose(boxes, [level, [12.5, 7.5, 17.5, 17.5], slanted, slanted, *[level] * 4])


def test_cvats_painted_masks_are_objects_though_it_marks_them_as_crowds(tmp_path):
    painted = {"iscrowd": 1, "segmentation": {"size": [40, 60], "counts": [100, 300, 2000]}}
    path = written(
        tmp_path, [annotation(), annotation(**painted, attributes={"occluded": False}), annotation(**painted)]
    )

    assert [mask.sum() for mask in read_coco(path, masks=True)[0]["masks"][1:]] == [300]
    assert read_coco(path, crowd=True)[0]["crowd"].tolist() == [False, False, True]


def test_a_large_file_of_another_kind_is_refused_by_its_first_bytes(tmp_path):
    with open(path := save(tmp_path / "coco.bin", b"\x89HDF"), "ab") as file:
        file.truncate(MOST_BYTES)

    with pytest.raises(DataError, match=r"coco\.bin is no COCO file"):
        read_coco(path)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"bbox": [1, 2, 3]}, "not left, top, width and height"),
        ({"bbox": [1, 2, 3, 4, 45]}, "not left, top, width and height"),
        ({"bbox": None, "segmentation": None}, "not left, top, width and height"),
        ({"bbox": [1, 2, "wide", 4]}, r"got str in bbox\[2\]"),
        ({"bbox": [1, 2, NAN, 4]}, r"got null in bbox\[2\]"),
        ({"bbox": [1, 2, "nan", 4]}, "not four numbers"),
        ({"bbox": [9, 9, -5, 4]}, "negative width"),
        ({"category_id": 2}, "category_id 2 is not among"),
        ({"category_id": None}, "got null in category_id"),
        ({"iscrowd": 2}, "iscrowd is 2"),
        ({"segmentation": [[*TRIANGLE, 1]]}, "not pairs of x and y"),
        ({"segmentation": [[*TRIANGLE, 1, 1e30]]}, "not pairs of x and y"),
        ({"segmentation": [[*TRIANGLE, 1, NAN]]}, "neither polygons nor run lengths"),
        ({"segmentation": "mask.png"}, "neither polygons nor run lengths"),
        ({"segmentation": {"size": [40, 60], "counts": [1, 2]}}, "add up to the 2400 pixels"),
        ({"segmentation": {"size": [60, 40], "counts": [2400]}}, r"have the size \(60, 40\)"),
        ({"segmentation": {"size": [40, 60], "counts": "b'12'"}}, "damaged"),
        ({"keypoints": [1, 2, 2, 3]}, "4 numbers"),
        ({"keypoints": [1, NAN, 2]}, "marked as present"),
    ],
)
def test_a_bad_annotation_is_refused_with_its_place_and_listed_for_the_doctor(tmp_path, fields, cause):
    path = written(tmp_path, [annotation(keypoints=[1, 1, 2]), annotation(**fields), annotation(**fields)])
    options = {"masks": True, "keypoints": True}

    data = read_anyway(read_coco, path, **options)

    assert [re.findall(r"\[(\d)\]", flaw.place) for flaw in data.tree.sources()[0].flaws] == [["1"], ["2"]]
    assert data[0]["boxes"][0].tolist() == [10, 10, 40, 30]
    with pytest.raises(DataError, match=rf"coco\.json, annotations\[1\].*{cause}"):
        read_coco(path, **options)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT[:-20].encode(), "line 1 is not valid JSON at column"),
        (b"", "line 1 is not valid JSON"),
        (TEXT.replace('"cat"', '"café"').encode("cp1252"), "Save it as UTF-8"),
        (b'{"info":' + b"[" * 100_000, "deeper than the limit of 64 levels"),
        ([annotation()], "is not a COCO file"),
        (document([{"image_id": 1, "segments_info": []}]), "panoptic"),
        (document([{"image_id": 1, "caption": "a cat"}]), "has captions"),
        (document(None, []), "lists no images"),
        (document(None, [image(), image(1, "b.jpg")]), r"images\[1\]: 'b.jpg' has the id 1"),
        (document(None, [image(name=None)]), r"images\[0\].*no file_name"),
        (document(None, [image(width=1e300)]), r"images\[0\].*limit"),
        (document(None, None, [{"id": 1, "name": "a"}, {"id": 1, "name": "b"}]), r"categories\[1\]"),
        (changed(image_id=2), "image_id 2 is not among the images"),
        (changed(bbox=[0.1, 0.2, 0.5, 0.5]), "shares of the picture's sides"),
        (document([annotation(bbox=[30, 20, 50, 35])] * 3), "left, top, right and bottom"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name(tmp_path, content, message):
    with pytest.raises(DataError, match=rf"coco\.json.*{message}"):
        read_coco(save(written(tmp_path), content))


def test_boxes_that_only_resemble_another_format_are_read(tmp_path):
    path = written(tmp_path, [annotation(bbox=[5, 5, 56, 36])] * 4)

    assert read_coco(path)[0]["boxes"].tolist() == [[5, 5, 60, 40]] * 4


def test_a_file_beyond_the_limit_is_not_read(tmp_path):
    with open(path := written(tmp_path), "ab") as file:
        file.truncate(MOST_BYTES + 1)

    with pytest.raises(DataError, match="limit of 16 GiB"):
        read_coco(path)


def test_annotations_of_images_that_were_cut_from_the_list_are_left_out_with_a_warning(tmp_path):
    path = written(tmp_path, [annotation(image_id=2), annotation()])

    for _ in range(2):
        with pytest.warns(StokerWarning, match=r"1 annotation, such as .*annotations\[0\] \(id 7\)"):
            assert len(read_coco(path)[0]["boxes"]) == 1


@pytest.mark.parametrize("option", ["masks", "keypoints"])
def test_asking_for_what_the_file_lacks_is_refused(tmp_path, option):
    with pytest.raises(DataError, match=r"no segmentation|no keypoints"):
        read_coco(written(tmp_path, [annotation(segmentation=[])]), **{option: True})
