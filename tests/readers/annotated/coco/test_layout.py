"""The pictures are found as the usual tools lay them out, and other folders stay what they are."""

import itertools
import pickle
import shutil
import unicodedata

import pytest

import stoker
from stoker import read_coco
from stoker.core.cache_folder import cache_home
from stoker.core.errors import DataError, Refusal, SplitsRefusal
from stoker.doctor import read_anyway
from tests.readers.annotated.coco.sets import annotation, document, image, photo, save, written
from tests.storage.conftest import bucket, relay, server, site  # noqa: F401

# The JSON file, the picture's name in it, the picture, and another split's picture of the same name.
LAYOUTS = {
    "COCO": ("annotations/instances_val2017.json", "a.jpg", "val2017/a.jpg", "val2014/a.jpg"),
    "COCO under images": (
        "annotations/instances_val2017.json",
        "a.jpg",
        "images/val2017/a.jpg",
        "images/train2017/a.jpg",
    ),
    "test-dev": ("annotations/instances_test-dev2017.json", "a.jpg", "test2017/a.jpg", "test2015/a.jpg"),
    "by the split's word": ("val.json", "a.jpg", "valid/a.jpg", "train/a.jpg"),
    "images in the split": ("val.json", "a.jpg", "val/images/a.jpg", "train/images/a.jpg"),
    "Roboflow": ("_annotations.coco.json", "a.jpg", "a.jpg", None),
    "CVAT": ("annotations/instances_default.json", "a.jpg", "images/default/a.jpg", "images/other/a.jpg"),
    "FiftyOne": ("labels.json", "a.jpg", "data/a.jpg", None),
    "Label Studio": ("result.json", "images\\a.jpg", "images/a.jpg", None),
    "Label Studio's own path": ("result.json", "../../media/upload/3/a.jpg", "images/a.jpg", None),
    "another machine": ("annotations/val.json", "D:\\sets\\val\\a.jpg", "val/a.jpg", "train/a.jpg"),
    "LVIS": ("lvis_v1_val.json", "http://images.example/train2017/a.jpg", "train2017/a.jpg", "val2017/b.jpg"),
    "each archive in a folder of its own": (
        "annotations_trainval2017/annotations/instances_val2017.json",
        "a.jpg",
        "val2017/val2017/a.jpg",
        "train2017/train2017/a.jpg",
    ),
    "unpacked": ("export/annotations/instances.json", "a.jpg", "export/images/a.jpg", None),
}


def lay_out(folder, layout):
    file, name, own, other = LAYOUTS[layout]
    photo(folder / own)
    if other:
        photo(folder / other, 8, 8)
    listed = image(name=None, coco_url=name) if layout == "LVIS" else image(name=name)
    return save(folder / file, document(None, [listed]))


def assert_read(data):
    assert (data[0]["image"].shape, data[0]["boxes"].tolist()) == ((40, 60, 3), [[10, 10, 40, 30]])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_read_from_its_file_or_folder(tmp_path, layout):
    path = lay_out(tmp_path, layout)

    for source in (path, tmp_path):
        assert_read(read_coco(source))
        assert_read(stoker.read(source))


@pytest.mark.parametrize("layout", ["COCO", "Roboflow", "Label Studio"])
def test_it_is_read_from_a_server_and_an_archive(tmp_path, site, layout):  # noqa: F811
    path = lay_out(site.folder / "set", layout).relative_to(site.folder).as_posix()
    archive = shutil.make_archive(tmp_path / "set", "zip", site.folder / "set")

    for source in (f"{site.url}/{path}", f"{site.url}/set", f"{site.url}/set/", f"zip://::{archive}"):
        assert_read(pickle.loads(pickle.dumps(stoker.read(source))))


@pytest.mark.parametrize("tells", ["tag", None])
def test_a_server_need_not_list_its_folders_or_tell_versions(site, monkeypatch, tells):  # noqa: F811
    path = lay_out(site.folder, "COCO").relative_to(site.folder).as_posix()
    site.tells = tells
    monkeypatch.setattr(site.RequestHandlerClass, "list_directory", lambda handler, path: handler.send_error(404))

    assert_read(pickle.loads(pickle.dumps(read_coco(f"{site.url}/{path}"))))


def test_it_is_read_from_a_bucket(tmp_path, bucket):  # noqa: F811
    lay_out(tmp_path, "COCO")

    assert_read(stoker.read(bucket.put_tree(tmp_path, "set")))


@pytest.mark.filterwarnings("ignore:Left out 1 annotation")
def test_the_index_keeps_no_secret_of_the_address(site):  # noqa: F811
    written(site.folder, [annotation(), annotation(image_id=2)])
    site.secret = "hunter2"

    assert_read(read_coco(f"http://ada:hunter2@{site.host}/coco.json"))

    kept = b"".join(path.read_bytes() for path in cache_home().rglob("*") if path.is_file())
    assert b"annotations[1]" in kept
    assert b"hunter2" not in kept


def test_an_outage_is_not_taken_for_a_folder_without_annotations(site):  # noqa: F811
    lay_out(site.folder, "Roboflow")
    site.failures["/_annotations"] = 503

    with pytest.raises(DataError, match="503"):
        stoker.read(site.url)


@pytest.mark.parametrize("order", list(itertools.permutations(["images", "annotations", "categories"])))
def test_a_large_file_is_recognised_wherever_its_lists_begin(tmp_path, order):
    content, filling = document([annotation()] * 8000), "x" * 40_000
    photo(tmp_path / "a.jpg")
    save(tmp_path / "coco.json", {"info": filling, **{key: content[key] for key in order}, "licenses": filling})

    assert len(stoker.read(tmp_path)[0]["labels"]) == 8000


@pytest.mark.parametrize(
    "files", [("train/coco.json", "valid/coco.json"), ("annotations/train.json", "annotations/valid.json")]
)
def test_a_folder_of_splits_names_the_file_of_each(tmp_path, files):
    for split, file in zip(("train", "valid"), files, strict=True):
        photo(tmp_path / split / "a.jpg")
        save(tmp_path / file, document())

    with pytest.raises(SplitsRefusal, match='Pass split="train" or split="val') as refusal:
        stoker.read(tmp_path)

    assert list(refusal.value.sources.values()) == [str(tmp_path / file) for file in files]


@pytest.mark.parametrize("file", ["{}/_annotations.coco.json", "annotations/instances_{}.json"])
def test_split_chooses_the_file(tmp_path, file):
    for id, split in enumerate(["train2017", "val2017"]):
        photo(tmp_path / split / "a.jpg")
        path = save(tmp_path / file.format(split), document([annotation(image_id=id)], [image(id)]))

    found = [stoker.read(tmp_path, split=split)[0]["image_id"] for split in ("train", "val", "validation", "val2017")]

    assert found == [0, 1, 1, 1]
    assert_read(read_coco(path, split="val"))
    for source in (tmp_path, path):
        with pytest.raises(DataError, match=r"has no split 'test'\. It has .*'val"):
            read_coco(source, split="test")


def test_a_split_that_lost_its_objects_is_still_one_but_cocos_test_list_is_none(tmp_path):
    written(tmp_path / "export" / "train")
    written(tmp_path / "export" / "valid", [])
    lay_out(tmp_path / "coco", "COCO")
    save(tmp_path / "coco" / "annotations" / "image_info_test2017.json", {"images": [image()]})

    with pytest.raises(SplitsRefusal, match="train, valid"):
        stoker.read(tmp_path / "export")
    assert_read(stoker.read(tmp_path / "coco"))


def test_another_splits_pictures_are_never_taken(tmp_path):
    photo(tmp_path / "train" / "a.jpg")
    path = save(tmp_path / "annotations" / "val.json", document())

    with pytest.raises(Refusal, match="images="):
        read_coco(path)
    assert_read(read_coco(path, tmp_path / "train"))


@pytest.mark.parametrize("name", ["../secret/a.jpg", "{}/secret/a.jpg", "x/../../secret/a.jpg"])
def test_no_name_leads_out_of_the_folder_unless_images_says_so(tmp_path, name):
    photo(tmp_path / "secret" / "a.jpg")
    path = save(tmp_path / "set" / "coco.json", document(None, [image(name=name.format(tmp_path))]))

    with pytest.raises(Refusal, match="images="):
        read_coco(path)
    assert_read(read_coco(path, tmp_path / "secret"))


def test_names_that_differ_only_in_folders_that_are_gone_are_refused(tmp_path):
    photo(tmp_path / "a.jpg")

    with pytest.raises(Refusal, match=r"'a\.jpg' in several folders"):
        read_coco(save(tmp_path / "coco.json", document(None, [image(1, "x/a.jpg"), image(2, "y/a.jpg")])))


def test_accents_may_be_stored_in_the_other_form(tmp_path):
    photo(tmp_path / unicodedata.normalize("NFD", "é.jpg"))
    photo(tmp_path / "b.jpg")

    assert_read(read_coco(save(tmp_path / "coco.json", document(None, [image(1, "é.jpg"), image(2, "b.jpg")]))))


def test_a_missing_picture_is_refused_dropped_or_listed(tmp_path):
    path = written(tmp_path, None, [image(2, "b.jpg"), image()])
    (tmp_path / "b.jpg").unlink()

    with pytest.raises(DataError, match=r'coco\.json, images\[0\]: b\.jpg is not in .*missing="drop"'):
        read_coco(path)
    assert_read(read_coco(path, missing="drop"))
    assert [flaw.kind for flaw in read_anyway(read_coco, path).tree.sources()[0].flaws] == ["picture"]


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("coco.json", "cat/a.jpg"),
        ("coco.json", "a.jpg"),
        ("annotations/all.json", "cat/a.jpg"),
        ("train/coco.json", "a.jpg"),
    ],
)
@pytest.mark.filterwarnings("ignore:these folders", "ignore:.* is read as class folders")
def test_class_folders_with_a_stray_file_stay_class_folders(tmp_path, file, name):
    for label in ("cat", "train"):
        photo(tmp_path / label / "a.jpg")
    save(tmp_path / file, document(None, [image(name=name)]))

    assert stoker.read(tmp_path).classes == ["cat", "train"]


@pytest.mark.parametrize(
    "content",
    [document(), document(None, [image(name="x.jpg")]), document([{"image_id": 1, "caption": "a cat"}]), b"{", [1]],
)
def test_pictures_with_a_stray_file_stay_pictures(tmp_path, content):
    for name in "abc":
        photo(tmp_path / f"{name}.jpg")
    save(tmp_path / "stray.json", content)

    assert list(stoker.read(tmp_path).schema) == ["image", "path"]


def test_options_of_the_files_own_reader_choose_it(tmp_path):
    path = written(tmp_path)

    assert list(stoker.read(tmp_path, labels=False).schema) == ["image", "path"]
    assert stoker.read(path, key="categories")[0]["name"] == "cat"


def test_a_folder_of_masks_chooses_the_reader_of_pictures(tmp_path):
    written(tmp_path / "images")
    photo(tmp_path / "masks" / "a.png")

    assert set(stoker.read(tmp_path / "images", masks=tmp_path / "masks").schema) == {"image", "mask", "path"}


def test_a_mistyped_option_is_for_the_layouts_reader_to_refuse(tmp_path):
    with pytest.raises(TypeError, match=r"read_coco.*'mask'"):
        stoker.read(written(tmp_path).parent, mask=True)


def test_class_folders_that_a_file_annotates_point_to_read_coco(tmp_path):
    written(tmp_path, None, [image(1, "batch_1/a.jpg"), image(2, "batch_2/a.jpg")])

    with pytest.warns(stoker.StokerWarning, match=r"coco\.json, use read_coco"):
        assert stoker.read(tmp_path).classes == ["batch_1", "batch_2"]
    assert_read(read_coco(tmp_path))
