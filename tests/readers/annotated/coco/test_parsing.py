"""Harmless flaws change nothing, and a bad annotation is refused with its file and place."""

import json
import re

import pytest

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


def test_a_box_that_is_not_written_is_that_of_the_polygons(tmp_path):
    path = written(tmp_path, [annotation(bbox=[], segmentation=[[2, 3, 9, 4, 5, 8], [1, 5, 2, 5, 2, 9]])])

    assert read_coco(path)[0]["boxes"].tolist() == [[1, 3, 9, 9]]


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
