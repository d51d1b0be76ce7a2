import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import stoker
from stoker import transforms as T
from tests.loading.detection.scenes import loader_of, perfect, results_of, scenes

DUE = [(7, 0, [10, 10, 20, 20]), (7, 1, [48, 4, 48, 32]), (9, 1, [8, 12, 32, 40])]
MOVES = T.RandomApply([T.RandomZoomOut(p=1), T.RandomRotate90()]), T.RandomHorizontalFlip(), T.Letterbox(96)


def plain(results):
    return sorted((own["image_id"], own["category_id"], np.round(own["bbox"], 2).tolist()) for own in results)


def score(file, results, sort="bbox"):
    truth = COCO(file)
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
    ],
)
def test_targets_fed_back_are_the_original_objects(build, style):
    loader = loader_of(build(scenes()), style, 2, shuffle=True)

    assert plain(results_of(loader, style)) == plain(results_of(loader, style)) == DUE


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
        (lambda data: data.map(lambda sample: {"image": sample["image"][:, ::-1]}), "map"),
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
        results = results_of(loader_of(data.transform(*MOVES)))

        due = [(row, sample, at) for row, sample in enumerate(data) for at in range(len(sample["boxes"]))]
        assert len(results) == len(due) > 0
        for result, (row, sample, at) in zip(results, due, strict=True):
            left, top, width, height = result["bbox"]
            np.testing.assert_allclose([left, top, left + width, top + height], sample["boxes"][at], atol=0.01)
            assert (result["image_id"], result["category_id"]) == (row, sample["labels"][at])
            assert result["path"] == data.tree.locate(row)
