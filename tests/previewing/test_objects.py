import numpy as np
import pytest
from PIL import ImageFont

import stoker
from stoker import transforms as T
from stoker.previewing import fonts, preview

GREY, RED, GREEN = [100] * 3, [255, 0, 0], [0, 255, 74]
# A tile of 356 pixels has its corner here, and shows each of the 89 pixels of a side as 4.
LEFT, TOP = 4, 18


def scenes(**columns):
    columns = {"boxes": [[[10, 20, 40, 60], [50, 30, 80, 70]]] * 2, "labels": [[0, 1]] * 2, **columns}
    kinds = {"boxes": stoker.Boxes(), "labels": stoker.PerObject(classes=["cat", "dog"])}
    kinds |= {"masks": stoker.ObjectMasks(), "keypoints": stoker.Keypoints(flip_pairs=())}
    data = stoker.from_arrays(image=np.full((2, 89, 89, 3), 100, np.uint8), **columns)
    return data.cast(image=stoker.Image(), **{name: kinds[name] for name in columns})


def at(sheet, x, y):
    return np.asarray(sheet)[TOP + 4 * y, LEFT + 4 * x].tolist()


@pytest.fixture
def rows(monkeypatch):
    monkeypatch.setattr(preview, "draw_sheet", lambda rows, *_: rows)
    return stoker.preview


def test_boxes_are_drawn_where_the_steps_leave_them_in_their_class_s_colour():
    steps = T.RandomHorizontalFlip(1), T.Normalize(T.IMAGENET_MEAN, T.IMAGENET_STD)

    sheet = stoker.preview(stoker.Loader(scenes().transform(*steps), 2))
    alone = stoker.preview(scenes(boxes=[[[50, 30, 80, 70]]] * 2, labels=[[1]] * 2))

    assert [at(sheet, 49, 40), at(sheet, 9, 50), at(sheet, 60, 40), at(sheet, 80, 65)] == [RED, GREEN, GREY, GREY]
    assert at(alone, 50, 50) == GREEN


def test_masks_are_tinted_and_absent_keypoints_are_not_drawn():
    masks = np.zeros((2, 2, 89, 89), np.uint8)
    masks[:, 0, 30:40, 20:30] = 1
    points = [[[[25, 50, 2], [30, 55, 0]], [[0, 0, 0], [0, 0, 0]]]] * 2

    sheet = stoker.preview(scenes(masks=masks, keypoints=np.array(points, np.float32)))

    np.testing.assert_allclose(at(sheet, 25, 35), [170, 55, 55], atol=1)
    assert [at(sheet, 25, 50), at(sheet, 30, 55), at(sheet, 0, 0)] == [RED, GREY, GREY]


def test_a_padding_loader_shows_only_real_objects_with_their_names(rows):
    data = scenes(boxes=[[[1, 2, 3, 4], [5, 6, 7, 8]], []], labels=[[1, 0], []])

    ((_, tiles),) = rows(stoker.Loader(data, 2, fields=("image", "boxes")))

    assert [[each.name for each in tile.objects] for tile in tiles] == [["dog", "cat"], []]


def test_views_stand_side_by_side_with_their_own_boxes_and_normalize(rows):
    views = T.Views(a=[T.Normalize(0.5, 0.5)], local=[[T.Normalize(0.2, 0.1)]] * 2)

    (_, tiles), *_ = rows(stoker.Loader(scenes().select("image").transform(views), 1))
    (_, boxed), *_ = rows(stoker.Loader(scenes().transform(T.Views(a=[], b=[T.RandomHorizontalFlip(1)])), 1))

    assert [(tile.label, tile.pixels[0, 0, 0]) for tile in tiles] == [("a", 100), ("local 0", 100), ("local 1", 100)]
    assert [tile.objects[0].box.tolist() for tile in boxed] == [[10, 20, 40, 60], [49, 20, 79, 60]]


def test_looked_up_pictures_stand_beside_their_sample_and_lose_their_own_normalize(rows):
    greys = stoker.from_arrays(image=np.broadcast_to(np.uint8([40, 200])[:, None, None, None], (2, 8, 8, 3)))
    greys = greys.cast(image=stoker.Image())
    data = greys.with_columns(other=[1, 0]).transform(T.Normalize(0.5, 0.5))
    data = data.lookup(greys.transform(T.Normalize(0.2, 0.1)), rows="other", into="partner")

    ((_, tiles),) = rows(stoker.Loader(data, 2))

    assert [(tile.label, tile.pixels[0, 0, 0]) for tile in tiles] == [
        *(("image", 40), ("partner", 200), ("image", 200), ("partner", 40))
    ]


@pytest.mark.parametrize(("style", "warns"), [("torchvision", False), ("transformers", False), ("yolo", True)])
def test_mixed_sizes_are_a_fault_only_for_a_style_that_stacks_them(rows, style, warns):
    data = stoker.concat(scenes(), scenes().transform(T.Resize(40)))

    ((caption, _),) = rows(stoker.Loader(data, 4, fields=stoker.Detection(style)))

    assert ("do not stack" in caption) == warns


def test_a_name_that_no_font_can_write_gets_its_number(rows, monkeypatch):
    monkeypatch.setattr(fonts, "_FILES", ())
    data = stoker.from_arrays(image=np.zeros((1, 9, 9, 1), np.uint8), boxes=[[[1, 2, 3, 4]] * 3], labels=[[0, 1, 2]])
    data = data.cast(image=stoker.Image(), boxes=stoker.Boxes(), labels=stoker.PerObject(classes=["cat", "猫", ""]))

    ((_, (tile,)),) = rows(stoker.Loader(data, 1))

    assert [each.name for each in tile.objects] == ["cat", "1: 猫", "2"]


def test_names_in_other_scripts_are_written_with_an_installed_font():
    try:
        ImageFont.truetype("DejaVuSans.ttf")
    except OSError:
        pytest.skip("DejaVu Sans is not installed")

    assert fonts.font_for("собака", 13).getname()[0] == "DejaVu Sans"
