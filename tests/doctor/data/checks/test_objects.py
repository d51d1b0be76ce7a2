import numpy as np
import pytest

import stoker
from stoker import transforms as T
from stoker.doctor import check_data
from tests.doctor.data.verdicts import kinds, one, pasted

COUNT, HEIGHT, WIDTH = 20, 60, 100


def sound_boxes():
    """xyxy, three a picture."""
    corners = np.sort(np.random.default_rng(0).uniform(0, 0.9, (COUNT, 3, 2, 2)), axis=2) + np.c_[[0, 0.1]]
    return (corners * (WIDTH, HEIGHT)).reshape(COUNT, 3, 4).round()


def scenes(boxes, kind=None, classes=("cat", "dog"), labels=(0, 1, 1), seed=1):
    images = np.random.default_rng(seed).integers(0, 256, (COUNT, HEIGHT, WIDTH, 3), np.uint8)
    data = stoker.from_arrays(image=images, boxes=list(boxes), labels=[list(labels[: len(own)]) for own in boxes])
    return data.cast(image=stoker.Image(), boxes=kind or stoker.Boxes(), labels=stoker.PerObject(classes=classes))


def written_as(format, normalized):
    left, top, right, bottom = np.moveaxis(sound_boxes() / ((WIDTH, HEIGHT) * 2 if normalized else 1), -1, 0)
    first = ((left + right) / 2, (top + bottom) / 2) if format == "cxcywh" else (left, top)
    return np.stack([*first, *((right, bottom) if format == "xyxy" else (right - left, bottom - top))], axis=-1)


READINGS = [(format, normalized) for format in ("xyxy", "xywh", "cxcywh") for normalized in (False, True)]


@pytest.mark.parametrize("written", READINGS)
def test_every_wrong_format_and_scale_is_named_and_the_right_one_passes(written):
    for format, normalized in READINGS:
        report = check_data(scenes(written_as(*written), stoker.Boxes(format, normalized=normalized)))

        if (format, normalized) == written:
            assert not report.findings
        else:
            assert kinds(report) == {"box_format"}
            assert pasted(report)["kind"] == stoker.Boxes(written[0], normalized=written[1])


def test_boxes_of_larger_pictures_are_one_finding():
    assert "resized" in one(check_data(scenes(2 * sound_boxes())), "box_format").message


def test_slips_are_named_by_row_and_object_also_through_subsets_and_steps():
    boxes = sound_boxes()
    boxes[3, 0], boxes[4, 1], boxes[5, 2] = (90, 10, 130, 30), (10, 10, 10, 30), boxes[5, 1]
    boxes[6, 0] = -0.5, 0, WIDTH + 1, HEIGHT + 1
    data = scenes([*boxes[:-1], boxes[-1, :0]]).transform(T.RandomCrop(40)).subset(np.arange(1, COUNT))

    report = check_data(data)

    assert {finding.kind: finding.files for finding in report.findings} == {
        "boxes_outside": ("row 2, object 1",),
        "empty_boxes": ("row 3, object 2",),
        "repeated_boxes": ("row 4, object 3",),
        "pictures_without_objects": ("row 18",),
    }
    assert report.classes == {"all": {"cat": 18, "dog": 36}}


def test_the_fixes_of_slips_keep_the_columns_in_step():
    boxes = sound_boxes()
    boxes[3, 0], boxes[4, 1], boxes[5, 2] = (90, 10, 130, 30), (10, 10, 10, 30), boxes[5, 1]

    fixed = pasted(check_data(data := scenes(boxes)), data=data)

    assert [fixed["data"][row]["labels"].tolist() for row in (4, 5, 6)] == [[0, 1], [0, 1], [0, 1, 1]]
    assert fixed["data"].transform(T.RandomHorizontalFlip(1))[5]["boxes"][0, 0] == WIDTH - boxes[5, 0, 2]
    assert len(fixed["trimmed"]) == COUNT - 1


def test_boxes_that_the_users_code_makes_are_judged_on_the_pictures_that_it_gives():
    def enlarged(sample):
        return {"image": sample["image"].repeat(2, 0).repeat(2, 1), "boxes": 2 * sound_boxes()[0, [0, 0]]}

    data = scenes(sound_boxes()).select("image").map(enlarged).cast(boxes=stoker.Boxes())

    assert kinds(check_data(data)) == {"repeated_boxes"}


def test_columns_that_disagree_on_the_number_of_objects_are_an_error():
    data = scenes([*sound_boxes()[1:], np.arange(16).reshape(4, 4)])

    assert one(check_data(data), "bad_annotations").files == ("row 19",)


def test_splits_that_number_their_classes_differently_get_one_list():
    data, val = scenes(sound_boxes()), scenes(sound_boxes(), classes=("dog", "emu"), seed=2)

    report = check_data(data, validation=val)
    fixed = pasted(report, one(report, "split_classes"), data=data, val=val)

    assert [(f.severity, "'emu'" in f.message) for f in report.findings if f.kind == "missing_classes"] == [
        *(("warning", True), ("note", False))
    ]
    assert fixed["val"].schema["labels"].classes == fixed["data"].schema["labels"].classes == ("cat", "dog", "emu")
    assert (fixed["data"][0]["labels"].tolist(), fixed["val"][0]["labels"].tolist()) == ([0, 1, 1], [1, 2, 2])


def test_objects_are_counted_in_the_text_and_the_page_where_names_stay_text(tmp_path):
    report = check_data(scenes(sound_boxes(), classes=("<b>cat</b>", "dog")))
    report.write_html(tmp_path / "page.html")

    page = (tmp_path / "page.html").read_text()
    assert "Objects in each of 2 classes" in page
    assert "&lt;b&gt;cat" in page and "<b>" not in page
    assert ["dog", "40"] in [line.split() for line in str(report).splitlines()]


def test_a_resize_is_advised_once_for_a_pair():
    small = [np.full((8 + row, 8, 3), row, np.uint8) for row in range(6)]
    data = stoker.from_arrays(image=small, target=[each.repeat(2, 0).repeat(2, 1) for each in small])
    data = data.cast(image=stoker.Image(), target=stoker.Image(of="image"))

    assert pasted(check_data(data), data=data)["data"][0]["image"].shape == (10, 8, 3)
