import json

import albumentations as A
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import stoker
from stoker import transforms as T
from tests.loading.detection.scenes import SIZES, loader_of, painted, perfect, results_of, scenes

DUE = [(7, 0, [10, 10, 20, 20]), (7, 1, [48, 4, 48, 32]), (9, 1, [8, 12, 32, 40])]
MOVES = T.RandomApply([T.RandomZoomOut(p=1), T.RandomRotate90()]), T.RandomHorizontalFlip(), T.Letterbox(96)


def plain(results):
    return sorted((own["image_id"], own["category_id"], np.round(own["bbox"], 2).tolist()) for own in results)


def mirror(sample):
    boxes = sample["boxes"][:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (sample["image"].shape[1], 0) * 2
    return {"image": sample["image"][:, ::-1], "boxes": boxes}


def mirror_in_place(sample):
    sample["image"][:], sample["boxes"][:] = mirror(sample).values()
    return sample


def score(file, results, sort="bbox"):
    truth = file if isinstance(file, COCO) else COCO(file)
    # pycocotools takes a match with the annotation 0, which Roboflow writes, for no match.
    for annotation in truth.dataset["annotations"]:
        annotation["id"] += 1
    truth.createIndex()
    scoring = COCOeval(truth, truth.loadRes(json.loads(json.dumps(results))), sort)
    scoring.evaluate(), scoring.accumulate(), scoring.summarize()
    return scoring.stats[0]


@pytest.mark.parametrize("style", ["torchvision", "transformers", "yolo"])
@pytest.mark.parametrize(
    "build",
    [
        lambda data: data.transform(*MOVES),
        lambda data: data.transform(T.Grayscale(3), T.CenterCrop(112)),
        lambda data: data.transform(*MOVES).select("image", "boxes", "labels", "image_id").subset([2, 0]),
        lambda data: stoker.concat(data.head(1).transform(T.Resize(33)), data.subset([1, 2])).transform(*MOVES),
        lambda data: data.transform(T.Resize(50)).rename(image="photo", boxes="box").transform(*MOVES),
        lambda data: data.transform(*MOVES).map(lambda sample: sample, reads="labels").with_columns(x=[1, 2, 3]),
        lambda data: data.cache().transform(*MOVES),
        lambda data: data.transform(*MOVES).map(lambda sample: {"image": 255 - sample["image"]}).transform(*MOVES),
        lambda data: data.map(lambda sample: sample | {"image": sample["image"] // 2}).transform(*MOVES),
        lambda data: data.transform(*MOVES).map_batch(lambda batch: batch | {"image": 255 - batch["image"]}),
        lambda data: data.transform(T.Resize(50), T.Wrap(np.invert, takes="array", columns="image"), *MOVES),
    ],
)
def test_targets_fed_back_are_the_original_objects(build, style):
    loader = loader_of(build(scenes()), style, 2, shuffle=True)

    assert plain(results_of(loader, style)) == plain(results_of(loader, style)) == DUE


@pytest.mark.parametrize(
    "parts",
    [
        [A.NoOp()],
        [A.Resize(30, 70), A.OneOf([A.Blur(), A.ToGray()]), A.ToFloat(), A.pytorch.ToTensorV2()],
        [A.LongestMaxSize(77), A.PadIfNeeded(80, 90, fill=(1, 2, 3))],
        [A.SmallestMaxSize(50), A.Sequential([A.PadIfNeeded(150, 150, position="top_left")], p=1), A.Pad(3)],
        [A.Pad(40), A.CenterCrop(100, 120), A.Crop(2, 3, 118, 99)],
    ],
)
def test_fixed_albumentations_transforms_are_undone(parts):
    data = scenes().transform(T.RandomHorizontalFlip(), T.Wrap(A.Compose(parts)), *MOVES[:2])

    assert plain(results_of(loader_of(data))) == DUE


def test_origins_pass_through_the_users_code_in_other_processes():
    data = scenes().map(dict).transform(T.Wrap(A.Compose([A.LongestMaxSize(50), A.PadIfNeeded(64, 64)])))

    with loader_of(data, executor="processes", workers=1) as loader:
        assert plain(results_of(loader)) == DUE


def test_a_pair_beside_the_boxes_is_cropped_with_its_image(tmp_path):
    for name, picture in {"rgb": Image.new("RGB", (40, 20)), "depths": Image.new("I;16", (20, 10), 999)}.items():
        (tmp_path / name).mkdir()
        picture.save(tmp_path / name / "a.png")
    data = stoker.read_images(tmp_path / "rgb", paired={"depth": tmp_path / "depths"})
    data = data.with_columns(boxes=[[[10, 4, 30, 16]]]).cast(boxes=stoker.Boxes()).transform(T.CenterCrop((16, 24)))
    loader = stoker.Loader(data, fields=(stoker.Detection("torchvision"), "depth"))

    batch, depth = loader.batch(0, 0)

    assert depth.shape == (1, 1, 8, 12)
    assert plain(loader.coco_results(batch, perfect(batch))) == [(0, 0, [10, 4, 20, 12])]


def test_without_ids_images_are_numbered_by_their_rows_in_the_loaders_dataset():
    rows = scenes().select("image", "boxes", "labels")
    loader = loader_of(stoker.concat(rows.subset([2]).transform(T.Resize(20)), rows.subset([1, 0])), shuffle=True)

    due = [(0, *DUE[2][1:]), (2, *DUE[0][1:]), (2, *DUE[1][1:])]
    assert plain(results_of(loader)) == plain(loader.coco_truth().anns.values()) == due


def test_the_truth_has_every_image_and_the_objects_that_transforms_drop():
    class OwnCrop(T.RandomCrop):
        pass

    data = scenes(further=True).transform(OwnCrop(16), T.RandomCrop(8), T.SanitizeBoundingBoxes(99), T.Normalize())

    truth = loader_of(data, "transformers").coco_truth()

    assert plain(truth.anns.values()) == DUE
    assert [(own["id"], own["height"], own["width"]) for own in truth.imgs.values()] == [
        (7 + row, *size) for row, size in enumerate(SIZES)
    ]
    assert [(own["id"], own["iscrowd"], own["area"]) for own in truth.anns.values()] == [
        (1, 0, 400),
        (2, 1, 1536),
        (3, 0, 1280),
    ]
    assert [own["name"] for own in truth.loadCats([0, 1])] == ["cat", "dog"]
    assert truth.anns[1]["keypoints"] == [10, 10, 2, 30, 30, 2]
    np.testing.assert_array_equal(truth.annToMask(truth.anns[3]), painted(2)[0])
    with pytest.raises(stoker.DataError, match="image_id 7"):
        loader_of(stoker.concat(data, data)).coco_truth()


def test_the_users_code_draws_as_without_detection_and_sees_no_origin():
    def noise(sample):
        assert sample.keys() == {"image", "boxes", "labels", "image_id"}
        return {"image": sample["image"] // np.uint8(np.random.randint(1, 9))}

    colours = T.Wrap(A.Compose([A.Resize(16, 16), A.RandomBrightnessContrast(p=1)]))
    data = scenes().map(noise).transform(colours, T.RandomHorizontalFlip())

    due = stoker.Loader(data, 3, channels="first").batch(0, 0)["image"]
    np.testing.assert_array_equal(loader_of(data, "yolo").batch(0, 0)["img"], due)


def test_transformers_predictions_for_padded_images_are_shares_of_their_own():
    assert plain(results_of(loader_of(scenes(), "transformers"), "transformers")) == DUE


def test_a_box_in_a_crop_lands_where_the_crop_was_taken():
    loader = loader_of(scenes().head(1).transform(T.CenterCrop((20, 50)), T.Resize((40, 200))))
    found = {"boxes": [[0, 0, 200, 40], [20, 10, 60, 30]], "labels": [2, 0], "scores": [0.5, 0.25]}

    (result,) = loader.coco_results(loader.batch(0, 0), [found])

    assert result == {"image_id": 7, "path": None, "category_id": 1, "bbox": [25, 10, 50, 20], "score": 0.5}


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda data: data.transform(T.Mosaic(64)), "Mosaic"),
        (lambda data: data.patches(16, 2), "patches"),
        (lambda data: data.map(mirror), "a map"),
        (lambda data: data.subset([1]).map(mirror), "a map"),
        (lambda data: data.map(mirror_in_place), "a map"),
        (lambda data: data.transform(T.Wrap(A.Compose([A.Resize(20, 20), A.HorizontalFlip()]))), "Wrap"),
        (lambda data: data.transform(T.Wrap(A.Compose([A.Resize(20, 20, p=0.5)]))), "Wrap"),
        (lambda data: data.transform(T.Wrap(A.Compose([A.OneOf([A.Resize(20, 20), A.NoOp()], p=1)]))), "Wrap"),
        (lambda data: data.transform(T.Wrap(A.Compose([A.PadIfNeeded(128, 128, position="random")]))), "Wrap"),
        (lambda data: data.transform(T.RandomApply([T.Wrap(np.array, columns="image")])), "RandomApply"),
        (lambda data: data.transform(T.Resize(20)).cache(), "cache"),
        (lambda data: data.map(lambda sample: {"image": np.zeros((99, 99, 3), "u1")}, reads="labels"), "a map"),
    ],
)
def test_without_a_way_back_batches_come_and_results_are_refused(build, cause):
    loader = loader_of(build(scenes().transform(T.Resize(40))).transform(T.Resize((32, 32))))
    batch = loader.batch(0, 0)

    with pytest.raises(stoker.DataError, match=f"since {cause}"):
        loader.coco_results(batch, perfect(batch))


@pytest.mark.parametrize("options", [{}, {"shuffle": True}, {"remainder": "fill"}])
@pytest.mark.filterwarnings("ignore:.*repeats as filler")
def test_ranks_give_each_object_once(options):
    loaders = [loader_of(scenes(), batch_size=2, rank=rank, world_size=2, **options) for rank in range(2)]

    assert plain(result for loader in loaders for result in results_of(loader)) == DUE


def test_a_substitute_gives_no_results():
    def damage(sample):
        return {"x": 1 // int(sample["image_id"] - 8)}

    loader = loader_of(scenes().map(damage, reads="image_id"), on_error="replace")

    with pytest.warns(stoker.StokerWarning, match="substitute"):
        assert plain(results_of(loader)) == DUE


@pytest.mark.parametrize(
    ("style", "spoil", "message"),
    [
        ("torchvision", lambda found: found[:2], "predictions for a batch of 3"),
        ("torchvision", lambda found: [{**own, "labels": own["labels"] + 1} for own in found], "loader has 3"),
        ("transformers", lambda found: {"logits": 0, "pred_boxes": 0}, "post_process_object_detection"),
        ("transformers", lambda found: [{**own, "boxes": own["boxes"] * 99} for own in found], "without target_sizes"),
    ],
)
def test_predictions_of_another_form_are_refused(style, spoil, message):
    loader = loader_of(scenes(), style)
    batch = loader.batch(0, 0)

    with pytest.raises(stoker.DataError, match=message):
        loader.coco_results(batch, spoil(perfect(batch, style)))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("stated", ["stored", "upright", "doubled"])
def test_turned_photos_go_back_to_the_frame_and_the_ids_of_the_file(tmp_path, orientation, stated):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", (100, 40)).save(tmp_path / "a.jpg", exif=exif)
    width, height = (40, 100) if stated == "upright" and orientation > 4 else (100, 40)
    zoom = 1 + (stated == "doubled")
    notes = {
        "images": [{"id": "a-1", "file_name": "a.jpg", "width": width * zoom, "height": height * zoom}],
        "annotations": [{"id": 1, "image_id": "a-1", "category_id": 90, "bbox": [4, 6, 20, 10]}],
        "categories": [{"id": 3, "name": "cat"}, {"id": 90, "name": "dog"}],
    }
    (tmp_path / "notes.json").write_text(json.dumps(notes))
    options = {"exif": stated == "upright"} if 1 < orientation < 5 else {}
    data = stoker.read_coco(tmp_path / "notes.json", classes=["dog", "cat"], resized=True, **options)

    results = results_of(loader_of(data.select("image", "boxes", "labels").transform(*MOVES)))

    assert plain(results) == [("a-1", 90, [4, 6, 20, 10])]


@pytest.mark.parametrize("style", ["torchvision", "transformers", "yolo"])
@pytest.mark.parametrize(
    "file",
    [
        "roboflow/valid/_annotations.coco.json",
        "cvat/annotations/instances_default.json",
        "people/annotations/instances_val2017.json",
    ],
)
def test_real_targets_fed_back_score_1(shared, file, style):
    file = shared / "det-coco" / file
    names = [name for name in dict.fromkeys(stoker.read_coco(file).classes) if name]
    data = stoker.read_coco(file, classes=None if style == "transformers" else names[::-1]).transform(*MOVES)

    assert score(file, results_of(loader_of(data, style, 8), style)) == 1


def test_real_masks_and_keypoints_fed_back_score_1(shared):
    file = shared / "det-coco/people/annotations/person_keypoints_val2017.json"
    data = stoker.read_coco(file, masks=True, keypoints=True).transform(*MOVES[:2])

    results = results_of(loader_of(data))

    assert score(file, results, "segm") == 1
    assert score(file, [own for own in results if any(own["keypoints"])], "keypoints") == 1


def test_yolo_and_voc_sets_get_their_own_pixels_and_class_numbers(shared):
    for data in stoker.read_voc(shared / "det-voc/labelimg"), stoker.read_yolo(shared / "det-yolo/darknet"):
        loader = loader_of(data.transform(*MOVES))
        results = results_of(loader)

        assert score(loader.coco_truth(), results) == 1
        due = [(row, sample, at) for row, sample in enumerate(data) for at in range(len(sample["boxes"]))]
        assert len(results) == len(due) > 0
        for result, (row, sample, at) in zip(results, due, strict=True):
            left, top, width, height = result["bbox"]
            np.testing.assert_allclose([left, top, left + width, top + height], sample["boxes"][at], atol=0.01)
            assert (result["image_id"], result["category_id"]) == (row, sample["labels"][at])
            assert result["path"] == data.tree.locate(row)
