"""`read_coco` gives what pycocotools reads, laid on the pictures as they are delivered."""

import os
import pickle
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageOps
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

import stoker
from stoker import Loader, read_coco
from stoker import transforms as T
from stoker.core.cache_folder import cache_home
from stoker.core.errors import DataError, Refusal, SampleError
from stoker.readers.annotated.coco.parsing import CocoFile
from tests.readers.annotated.coco.sets import annotation, box_around, document, image, photo, save, written
from tests.readers.contract import ReaderContract
from tests.samples import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


def by_pycocotools(path, crowd=True, masks=False):
    coco = COCO(path)
    objects = [[each for each in coco.imgToAnns[id] if crowd or not each.get("iscrowd")] for id in coco.imgs]
    boxes = [np.reshape([each["bbox"] for each in own], (-1, 4)) for own in objects]
    expected = {
        "image_id": list(coco.imgs),
        "path": [each["file_name"] for each in coco.imgs.values()],
        "boxes": [np.float32(np.hstack([own[:, :2], own[:, :2] + own[:, 2:]])) for own in boxes],
        "labels": [np.int64([each["category_id"] for each in own]) for own in objects],
    }
    if masks:
        shapes = [(-1, each["height"], each["width"]) for each in coco.imgs.values()]
        drawn = zip(objects, shapes, strict=True)
        expected["masks"] = [np.uint8([coco.annToMask(each) for each in own]).reshape(shape) for own, shape in drawn]
    return expected, objects


@pytest.fixture
def varied(tmp_path):
    random = np.random.default_rng(0)
    blob = np.asfortranarray(random.random((40, 60)) < 0.5, np.uint8)
    compressed = {"size": [40, 60], "counts": coco_mask.encode(blob)["counts"].decode()}
    outlines = [compressed, {"size": [40, 60], "counts": [100, 300, 2000]}]
    outlines += [random.uniform(0, 40, (1 + n % 2, 8)).round(1).tolist() for n in range(14)]
    objects = [
        annotation(id=n, image_id=int(random.integers(1, 7)), bbox=[n + 0.25, 2, 10.5, 20], segmentation=outline)
        | {"category_id": [1, 3, 90][n % 3]}
        for n, outline in enumerate(outlines)
    ]
    images = [image(id, f"{id}.{'png' if id == 2 else 'jpg'}") for id in (5, 2, 9, 1, 3, 4, 6)]
    return written(tmp_path, objects, images, [{"id": id, "name": f"c{id}"} for id in (90, 1, 3)])


class TestContract(ReaderContract):
    @pytest.fixture
    def case(self, varied):
        return read_coco(varied, masks=True), by_pycocotools(varied, masks=True)[0]


@pytest.mark.parametrize(
    ("folder", "file", "options"),
    [
        ("det-coco/cvat", "annotations/instances_default.json", {}),
        ("det-coco/roboflow/valid", "_annotations.coco.json", {}),
        ("det-coco/people", "annotations/instances_val2017.json", {"masks": True, "crowd": True, "area": True}),
        ("det-coco/people", "annotations/person_keypoints_val2017.json", {"keypoints": True}),
    ],
)
def test_real_sets_give_what_pycocotools_reads(shared, folder, file, options):
    expected, objects = by_pycocotools(shared / folder / file, "crowd" in options, "masks" in options)
    for name, key in {"crowd": "iscrowd", "area": "area", "keypoints": "keypoints"}.items():
        if name in options:
            expected[name] = [np.float32([each[key] for each in own]) for own in objects]

    samples = list(stoker.read(shared / folder, **options).select(*expected))

    for name, values in expected.items():
        for sample, value in zip(samples, values, strict=True):
            np.testing.assert_array_equal(np.ravel(sample[name]), np.ravel(value), name)


def test_labels_are_the_ids_in_every_split_and_classes_renumbers_them(tmp_path):
    categories = [{"id": 1, "name": "ant"}, {"id": 3, "name": "bee"}, {"id": 90, "name": "cat"}]
    path = written(tmp_path, [annotation(category_id=90)], None, categories)

    data, renumbered = read_coco(path), read_coco(path, classes=["dog", "cat"])

    assert (data[0]["labels"].tolist(), len(data.classes)) == ([90], 91)
    assert (data.classes[90], data.classes[:4]) == ("cat", ["", "ant", "", "bee"])
    assert (renumbered[0]["labels"].tolist(), renumbered.classes) == ([1], ["dog", "cat"])
    assert read_coco(path, classes=data.classes)[0]["labels"].tolist() == [90]
    with pytest.raises(Refusal, match=r"annotations\[0\] \(id 7\): its category 'cat' is not in classes="):
        read_coco(path, classes=["ant"])


def test_some_of_the_classes_can_be_read(tmp_path):
    categories = [{"id": 1, "name": "ant"}, {"id": 3, "name": "bee"}]
    path = written(tmp_path, [annotation(), annotation(category_id=3, bbox=[1, 2, 3, 4])], None, categories)

    sample = read_coco(path, classes=["bee"], other_classes="drop", masks=True)[0]

    assert (sample["labels"].tolist(), sample["boxes"].tolist(), len(sample["masks"])) == ([0], [[1, 2, 4, 6]], 1)
    with pytest.raises(Refusal, match=r"""The file has no 'be'\. Pass other_classes="""):
        read_coco(path, classes=["be"])
    for _ in range(2):
        with pytest.warns(stoker.StokerWarning, match="has no category 'be'"):
            read_coco(path, classes=["ant", "be"], other_classes="drop")


@pytest.mark.parametrize("id", [10**6, 10**30, -1, "n0123"])
def test_ids_that_cannot_be_labels_need_classes(tmp_path, id):
    path = written(tmp_path, [annotation(category_id=id)], None, [{"id": id, "name": "cat"}])

    with pytest.raises(Refusal, match=r"classes=\['cat'\]"):
        read_coco(path)
    assert read_coco(path, classes=["cat"])[0]["labels"].tolist() == [0]


@pytest.mark.parametrize("content", [document([]), {"images": [image()]}])
def test_a_picture_without_annotations_has_no_objects_also_after_steps(tmp_path, content):
    photo(tmp_path / "a.jpg")
    save(tmp_path / "image_info_test-dev2017.json", content)
    data = read_coco(tmp_path, masks=True, crowd=True, area=True)

    sample = data.transform(T.RandomHorizontalFlip(1), T.CenterCrop(20))[0]

    assert [sample[name].shape for name in ("boxes", "labels", "masks", "area")] == [(0, 4), (0,), (0, 20, 20), (0,)]


def test_crowds_are_left_out_or_marked(tmp_path):
    crowd = annotation(iscrowd=1, bbox=[0, 0, 2, 2], segmentation={"size": [2, 3], "counts": [1, 2, 3]})
    path = save(tmp_path / "a.json", document([crowd, annotation(bbox=[1, 0, 2, 1])], [image(width=3, height=2)]))
    photo(tmp_path / "a.jpg", 3, 2)

    kept = read_coco(path, masks=True, crowd=True)[0]

    assert (kept["crowd"].tolist(), kept["masks"][0].tolist()) == ([True, False], [[0, 1, 0], [1, 0, 0]])
    assert read_coco(path)[0]["boxes"].tolist() == [[1, 0, 3, 1]]
    with pytest.raises(Refusal, match="Pass crowd=True"):
        read_coco(written(tmp_path, [annotation(iscrowd=1)]))


def test_boxes_are_clipped_and_objects_with_nothing_in_the_picture_go_from_all_columns(tmp_path):
    boxes = [[5, 5, 0, 10], [-3, 30, 10, 20], [60, 5, 4, 4], [1, 2, 3, 4]]
    path = written(tmp_path, [annotation(bbox=box, area=n) for n, box in enumerate(boxes)])

    with pytest.warns(stoker.StokerWarning, match=r"1 object whose box lies wholly outside.*annotations\[2\]"):
        data = read_coco(path, masks=True, area=True)

    assert (data[0]["boxes"].tolist(), len(data[0]["masks"])) == ([[0, 30, 7, 40], [1, 2, 4, 6]], 2)
    assert data.column("area")[0].tolist() == [1, 3]
    assert "Left out 1 object whose box is empty." in data.tree.notes()


@pytest.mark.parametrize(
    "names", [("left_eye", "right_eye"), ("LEye", "REye"), ("eye-l", "eye-r"), ("lefteye", "righteye")]
)
def test_a_flip_swaps_keypoints_by_their_names(tmp_path, names):
    categories = [{"id": 1, "name": "person", "keypoints": ["nose", *names]}]
    objects = [
        annotation(keypoints=[50, 10, 2, 60, 8, 2, 30, 9, 1]),
        annotation(keypoints=[None, 5, 0] * 3),
        annotation(),
    ]
    path = save(tmp_path / "a.json", document(objects, [image(width=100, height=100)], categories))
    photo(tmp_path / "a.jpg", 100, 100)

    points = read_coco(path, keypoints=True).transform(T.RandomHorizontalFlip(1))[0]["keypoints"]

    assert points.tolist() == [[[50, 10, 2], [70, 9, 1], [40, 8, 2]], [[0, 0, 0]] * 3, [[0, 0, 0]] * 3]


@pytest.mark.parametrize("names", [[["1", "2"]], [["left_a", "right_b"]], [["l_a", "r_a"], ["tip", "tail"]]])
def test_pairs_stay_unknown_where_the_names_do_not_tell(tmp_path, names):
    categories = [{"id": id, "name": str(id), "keypoints": own} for id, own in enumerate(names, 1)]
    path = written(tmp_path, [annotation(keypoints=[1, 2, 2, 3, 4, 2])], None, categories)

    assert read_coco(path, keypoints=True).schema["keypoints"].flip_pairs is None


def painted(folder, orientation, on_stored, scale=1):
    """A photo with a bright rectangle, which is annotated in one of its two frames."""
    pixels = np.zeros((40, 60, 3), np.uint8)
    pixels[4:14, 10:30] = 255
    photo(folder / "a.png", orientation=orientation, pixels=pixels)
    frame = pixels if on_stored else np.asarray(ImageOps.exif_transpose(Image.open(folder / "a.png")))
    left, top, right, bottom = (int(side) * scale for side in box_around(frame[..., 0]))
    drawn = annotation(
        bbox=[left, top, right - left, bottom - top],
        segmentation=[[left, top, right, top, right, bottom, left, bottom]],
        keypoints=[left, top, 2, right, bottom, 2, 0, 0, 0],
    )
    stated = image(name="a.png", height=frame.shape[0] * scale, width=frame.shape[1] * scale)
    return save(folder / "a.json", document([drawn], [stated]))


def assert_on_the_rectangle(path, **options):
    sample = read_coco(path, masks=True, keypoints=True, **options)[0]
    bright, points = sample["image"][..., 0] > 0, sample["keypoints"][0]

    assert sample["boxes"].tolist() == [box_around(bright)]
    assert [*points[:2, :2].min(axis=0), *points[:2, :2].max(axis=0), *points[2]] == [*box_around(bright), 0, 0, 0]
    np.testing.assert_array_equal(sample["masks"][0], bright)
    return bright.shape


@pytest.mark.parametrize("on_stored", [True, False])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_the_stated_size_tells_which_frame_of_a_turned_photo_is_annotated(tmp_path, orientation, on_stored):
    path = painted(tmp_path, orientation, on_stored)

    assert [assert_on_the_rectangle(path, exif=exif) for exif in (None, True, False)] == [(60, 40), (60, 40), (40, 60)]


@pytest.mark.parametrize("on_stored", [True, False])
@pytest.mark.parametrize("orientation", [2, 3, 4])
def test_annotations_that_fit_both_frames_need_exif(tmp_path, orientation, on_stored):
    path = painted(tmp_path, orientation, on_stored)

    with pytest.raises(Refusal, match=r"a\.png.*exif=True"):
        read_coco(path)
    assert_on_the_rectangle(path, exif=not on_stored)


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_picture_that_was_resized_afterwards_needs_resized(tmp_path, orientation):
    path = painted(tmp_path, orientation, True, scale=3)

    with pytest.raises(Refusal, match=r"a\.png.*for one of 180x120.*resized=True"):
        read_coco(path)
    assert_on_the_rectangle(path, resized=True)


def test_a_wrong_stated_size_can_be_ignored(tmp_path):
    path = written(tmp_path, None, [image(width=5, height=5)])

    with pytest.raises(Refusal, match="resized=False"):
        read_coco(path)
    assert read_coco(path, resized=False)[0]["boxes"].tolist() == [[10, 10, 40, 30]]


def test_a_wrong_size_outside_the_sample_is_refused_when_read_and_never_replaced(tmp_path):
    path = written(tmp_path, [annotation(image_id=n) for n in range(40)], [image(n, f"{n}.jpg") for n in range(40)])
    photo(tmp_path / "1.jpg", 30, 20)
    (tmp_path / "3.jpg").write_bytes(b"damaged")
    data = read_coco(path)

    with pytest.raises(SampleError, match=r"1\.jpg(?s:.*)resized=True"):
        list(Loader(data, 40, fields="boxes", on_error="replace"))
    with pytest.warns(stoker.StokerWarning):
        assert [boxes.shape for boxes in Loader(data.subset(range(2, 40)), 38, fields="boxes", on_error="replace")] == [
            (38, 1, 4)
        ]


def test_results_do_not_depend_on_what_is_wanted_or_on_the_executor(varied):
    data = read_coco(varied, masks=True).transform(T.RandomResizedCrop(16), T.RandomHorizontalFlip())
    names = ("image", "boxes", "labels", "masks")

    with Loader(data, 7, fields=names, executor="processes", workers=1) as loader:
        (together,) = loader

    assert_same([next(iter(Loader(data, 7, fields=name))) for name in names], list(together))


def test_a_batch_opens_each_picture_once(varied, monkeypatch):
    data, opened, real = read_coco(varied).transform(T.RandomResizedCrop(16)), [], os.open

    def open_for_the_last_time(path, *arguments, **options):
        file = real(path, *arguments, **options)
        if str(path).endswith((".jpg", ".png")):
            opened.append(os.unlink(path))
        return file

    monkeypatch.setattr(os, "open", open_for_the_last_time)

    assert len(data[0]["image"]) == len(data[1]["image"]) == 16
    assert len(opened) == 2


def test_the_file_is_parsed_once_until_it_changes_or_its_index_is_damaged(tmp_path, monkeypatch):
    path, parsed, parse = written(tmp_path), [], CocoFile.annotations
    monkeypatch.setattr(CocoFile, "annotations", lambda file: parsed.append(1) or parse(file))

    stamps = {read_coco(path).tree.sources()[0].stamp() for _ in range(2)}
    assert len(parsed) == len(stamps) == 1

    save(path, document([annotation(bbox=[11, 10, 30, 20])]))
    assert read_coco(path)[0]["boxes"].tolist() == [[11, 10, 41, 30]]
    assert read_coco(path).tree.sources()[0].stamp() not in stamps

    (index,) = cache_home().glob("indexes/*/*/*.index")
    index.write_bytes(index.read_bytes().replace(np.float32(41).tobytes(), np.float32(42).tobytes()))
    assert (read_coco(path)[0]["boxes"].tolist(), len(parsed)) == ([[11, 10, 41, 30]], 3)


@pytest.mark.parametrize(("filling", "is_coarse"), [(0, False), (2 << 20, True)])
def test_a_rewrite_within_one_tick_of_the_disks_clock_is_noticed(tmp_path, monkeypatch, filling, is_coarse):
    path, real, now = written(tmp_path), os.stat, int(time.time()) + (0 if is_coarse else 0.5)

    def stat(name, **options):
        times = {"st_ctime": float(now), "st_mtime_ns": 1, "st_ctime_ns": 1}
        return os.stat_result(real(name, **options), times) if str(name) == str(path) else real(name, **options)

    monkeypatch.setattr(os, "stat", stat)
    monkeypatch.setattr(time, "time", lambda: now + 0.25)

    for left in (11, 12):
        save(path, {**document([annotation(bbox=[left, 10, 30, 20])]), "info": "x" * filling})
        assert read_coco(path)[0]["boxes"][0, 0] == left


def test_a_pickle_holds_no_annotations_and_outlives_the_cache_but_not_a_change(tmp_path):
    path = written(tmp_path, [annotation()] * 2000)
    pickled = pickle.dumps(read_coco(path, masks=True))
    shutil.rmtree(cache_home())

    assert len(pickled) < 5000
    assert len(pickle.loads(pickled).column("labels")[0]) == 2000
    save(path, document())
    shutil.rmtree(cache_home())
    with pytest.raises(DataError, match="has changed"):
        pickle.loads(pickled)


def test_it_needs_no_cache_folder(varied, monkeypatch):
    expected = list(read_coco(varied, masks=True))
    monkeypatch.setenv("STOKER_CACHE", str(varied / "under a file"))

    assert_same(list(pickle.loads(pickle.dumps(read_coco(varied, masks=True)))), expected)


def test_image_ids_that_are_text_stay_so(tmp_path):
    path = written(tmp_path, [annotation(image_id="007")], [image("x", "x.jpg"), image("007")])

    ids, labels = next(iter(Loader(read_coco(path), 2, fields=("image_id", "labels"))))

    assert (list(ids), labels.shape) == (["x", "007"], (2, 1))


def test_those_who_open_a_file_together_parse_it_once(varied, monkeypatch):
    parsed, parse = [], CocoFile.annotations
    monkeypatch.setattr(CocoFile, "annotations", lambda file: parsed.append(time.sleep(0.05)) or parse(file))

    with ThreadPoolExecutor(4) as pool:
        assert set(map(len, pool.map(read_coco, [varied] * 4))) == {7}

    assert len(parsed) == 1


def test_objects_stay_with_their_pictures_through_split_concat_and_cache(varied):
    data, expected = read_coco(varied, masks=True), by_pycocotools(varied, masks=True)[0]

    for sample in stoker.concat(*data.split(4, 3)).cache():
        row = expected["image_id"].index(sample["image_id"])

        assert_same(
            *([own[name] for name in ("boxes", "masks")] for own in (sample, {n: v[row] for n, v in expected.items()}))
        )
