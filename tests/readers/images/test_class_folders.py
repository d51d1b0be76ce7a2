import functools
import http.server
import json
import os
import re
import shutil
import threading
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest

import stoker
from stoker import DataError, StokerWarning, read_images
from stoker.core.errors import Refusal
from stoker.storage.remote import place as remote
from tests.samples import encoded, photo

PICTURE = encoded(photo(8, 8))


def lay_out(root, *names):
    """A picture for each name that has a suffix, an empty folder for each that ends in a slash, else a class."""
    for name in names:
        if name.endswith("/"):
            (root / name).mkdir(parents=True)
            continue
        path = root / name if "." in name else root / name / "0.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(PICTURE)
    return root


def splits(root, **classes):
    return lay_out(root, *(f"{split}/{name}" for split, names in classes.items() for name in names))


def numbers(source, **options):
    """Each class folder's label."""
    data = read_images(source, **options)
    return {path.split("/")[0]: int(label) for path, label in zip(*map(data.column, ("path", "label")), strict=True)}


def pasted(error, pattern):
    return eval(re.search(pattern, str(error.value))[0], {"read_images": read_images})


@pytest.fixture
def web(tmp_path, monkeypatch):
    """Serves tmp_path. `web.statuses` gives other answers for some paths."""
    monkeypatch.setattr(remote, "RETRY_WAITS", (0,))

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            status = server.statuses.get(self.path.rstrip("/"))
            return self.send_error(status) if status else super().send_head()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        server.statuses, server.url = {}, f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("train", "held_out"),
    [
        ("train", "val"),
        ("Train", "Valid"),
        ("TRAINING", "validation"),
        ("training_set", "test_set"),
        ("train2017", "val2017"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("train/train", "test"),
        ("train/images", "val/images"),
        ("train", "test/images"),
        ("petsTrain", "petsDev"),
        ("test_scores_train", "test_scores_test"),
        ("train_augmented", "holdout_clean"),
        ("trainval", "test"),
        ("trn", "tst"),
        ("val", "test"),
    ],
)
def test_a_held_out_split_has_the_numbers_of_its_training_sibling(tmp_path, train, held_out):
    root = splits(tmp_path / "data", **{train: "abc", held_out: "ac"})

    assert numbers(root / train) == {"a": 0, "b": 1, "c": 2}
    assert numbers(root / held_out) == numbers(root / held_out / "*/*.jpg") == {"a": 0, "c": 2}
    assert read_images(root / held_out).classes == ["a", "b", "c"]


def test_siblings_are_found_behind_urls(tmp_path, web):
    splits(tmp_path / "data", train=["a", "b", "c", "aa/", "@eaDir"], val="ac")
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "data")

    for source in (f"zip://val::{archive}", f"zip://val/*/*.jpg::{archive}", f"{web.url}/data/val/"):
        assert numbers(source) == {"a": 0, "c": 2}


def test_a_parent_that_is_not_listed_hides_no_sibling_and_an_outage_is_an_error(tmp_path, web):
    splits(tmp_path / "data", train="abc", val="ac")
    splits(tmp_path / "alone", val="ac")

    web.statuses = {"/data": 403, "/alone": 404}
    assert numbers(f"{web.url}/data/val/") == {"a": 0, "c": 2}
    assert numbers(f"{web.url}/alone/val/") == {"a": 0, "c": 1}
    web.statuses = {"/data": 503}
    with pytest.raises(DataError, match="503"):
        read_images(f"{web.url}/data/val/")


@pytest.mark.parametrize("seed", range(5))
def test_a_class_has_one_number_in_every_split_and_training_keeps_torchvisions(tmp_path, seed):
    from torchvision.datasets import ImageFolder

    rng = np.random.default_rng(seed)
    chosen = {split: ["m", *rng.choice(list("abcxyz"), 3, replace=False)] for split in ("train", "val", "test")}
    root = splits(tmp_path, **chosen)

    pairs = {pair for split in chosen for pair in numbers(root / split).items()}

    assert len(pairs) == len(dict(pairs)) == len({number for _, number in pairs})
    assert numbers(root / "train") == ImageFolder(root / "train").class_to_idx


def test_new_classes_follow_and_a_split_that_shares_none_keeps_its_own(tmp_path):
    root = splits(tmp_path, train="bc", val="ac", test="yz")

    assert (numbers(root / "val"), numbers(root / "test")) == ({"a": 2, "c": 1}, {"y": 0, "z": 1})
    assert numbers(root / "val", classes=["a", "c"]) == {"a": 0, "c": 1}


def test_numbered_folders_keep_their_places(tmp_path):
    root = splits(tmp_path, train=["4", "250", "999"], val=["4", "999"])

    assert (numbers(root / "train"), numbers(root / "val")) == ({"4": 0, "250": 1, "999": 2}, {"4": 0, "999": 2})


def test_an_empty_class_folder_shifts_no_number_between_splits(tmp_path):
    root = splits(tmp_path, train=["a", "b/", "c", "d"], val=["a/", "b", "c"])

    with pytest.warns(StokerWarning, match="hold no samples, so they are not classes: b"):
        assert numbers(root / "train") == {"a": 0, "c": 1, "d": 2}
    assert numbers(root / "val") == {"b": 3, "c": 1}


def test_an_empty_folder_for_a_class_that_a_neighbour_has_is_refused(tmp_path):
    root = splits(tmp_path, north="abc", south=["a", "b/", "c"])

    with pytest.raises(Refusal, match="no samples in b") as error:
        read_images(root / "south")

    assert numbers(root / "north") == {"a": 0, "b": 1, "c": 2}
    assert numbers(root / "south", classes=pasted(error, r"\[.*?\]")) == {"a": 0, "c": 2}


@pytest.mark.parametrize(
    ("north", "empty"), [(["a", "b/", "c"], "b/"), (["b", "x", "y"], "b/"), (["a", "c", "d"], "d/")]
)
def test_an_empty_folder_that_sets_no_neighbours_apart_is_no_class(tmp_path, north, empty):
    root = splits(tmp_path, north=north, south=["a", empty, "c"])

    with pytest.warns(StokerWarning, match="not classes"):
        assert numbers(root / "south") == {"a": 0, "c": 1}


def test_a_kept_glance_at_the_sibling_follows_its_changes(tmp_path):
    root = splits(tmp_path, train=["a/deep", "b/", "c"], val="ac")
    assert numbers(root / "val")["c"] == 1

    lay_out(root, "train/b/deep")

    assert numbers(root / "val")["c"] == 2
    assert len(read_images(root / "train")) == 3
    lay_out(root, "train/a/other.jpg", "train/aa")
    for removed, number in [("a/deep/0.jpg", 3), ("a/other.jpg", 2), ("aa", 1)]:
        assert numbers(root / "val")["c"] >= number
        (shutil.rmtree if removed == "aa" else os.unlink)(root / "train" / removed)
        assert numbers(root / "val")["c"] == number


def test_a_glob_that_picks_classes_picks_them_in_the_sibling_too(tmp_path):
    root = splits(tmp_path, train="abcd", val="abd")

    assert numbers(root / "train/[b-d]/*") == {"b": 0, "c": 1, "d": 2}
    assert numbers(root / "val/[b-d]/*") == {"b": 0, "d": 2}


def test_another_spelling_in_the_sibling_is_the_same_class(tmp_path):
    root = splits(tmp_path, train=["Ant", "Big Bee", "Cafe\u0301"], val=["big_bee", "caf\xe9"])

    assert numbers(root / "val") == {"big_bee": 1, "caf\xe9": 2}


def test_the_nearest_of_several_training_siblings_counts(tmp_path):
    root = splits(tmp_path, train1="abc", train2="ac", val1="c", val2="c", test="ac", birds_val="cxy")

    assert (numbers(root / "val1"), numbers(root / "val2")) == ({"c": 2}, {"c": 1})
    assert numbers(root / "birds_val") == {"c": 0, "x": 1, "y": 2}
    with pytest.raises(Refusal, match=r"train1, .*train2, which number .* classes=train\.classes"):
        read_images(root / "test")
    assert numbers(root / "test", classes=read_images(root / "train1").classes) == {"a": 0, "c": 2}


def test_a_folder_that_only_sounds_held_out_keeps_its_numbers(tmp_path):
    assert numbers(splits(tmp_path, train="abc", contest="ac") / "contest") == {"a": 0, "c": 1}


@pytest.mark.parametrize("name", ["unknown", "unlabeled", "images", "test", "test_images", "whatever", "0"])
def test_a_test_folder_without_classes_has_no_label(tmp_path, name):
    data = read_images(splits(tmp_path, train="ab", test=[name]) / "test")

    assert (list(data.schema), len(data)) == (["image", "path"], 1)


@pytest.mark.parametrize("names", [["Unlabelled"], ["JPEGImages"], ["train2017"], ["pets/cat", "pets/dog"]])
def test_a_lone_folder_that_is_no_class_gives_no_label(tmp_path, names):
    assert "label" not in read_images(lay_out(tmp_path / "data", *names)).schema


def test_a_lone_class_keeps_its_label(tmp_path):
    root = splits(tmp_path, train=["bus", "train", "unknown"], val=["train"], test=["unknown"], good=["good"])

    assert [numbers(root / name) for name in ("val", "test", "good")] == [{"train": 1}, {"unknown": 2}, {"good": 0}]


@pytest.mark.parametrize(
    "names",
    [
        ("train", "val"),
        ("seg_train", "seg_test", "seg_pred"),
        ("val", "test"),
        ("train_v2", "test_final"),
        ("train", "unlabeled"),
        ("bounding_box_train", "bounding_box_test", "query", "gt_bbox", "gt_query"),
    ],
)
def test_splits_are_not_classes(tmp_path, names):
    root = splits(tmp_path, **dict.fromkeys(names, "ab"))

    with pytest.raises(Refusal, match="look like splits") as error:
        read_images(root)

    assert pasted(error, r"read_images\(.*?\)").classes == ["a", "b"]
    assert read_images(root, classes=pasted(error, r"\[.*\]")).classes == sorted(names)
    assert "label" not in {*read_images(root, labels=False).schema, *read_images(root / "**/*.jpg").schema}


@pytest.mark.parametrize(
    "names", [("images", "masks"), ("JPEGImages", "SegmentationClass"), ("train", "train_masks"), ("imgs", "GT")]
)
def test_pictures_and_their_masks_are_not_two_classes(tmp_path, names):
    root = lay_out(tmp_path, names[0], f"{names[1]}/")
    (root / names[1] / "0.png").write_bytes(encoded(np.zeros((8, 8), np.uint8), "PNG"))

    with pytest.raises(Refusal, match="pictures and their masks") as error:
        read_images(root)

    assert list(pasted(error, r"read_images\(.*?\)").schema) == ["image", "path", "mask"]
    assert len(read_images(root, classes=pasted(error, r"\[.*\]"))) == 2


MASK = encoded(np.eye(8, dtype=np.uint8) * 255, "PNG")


@pytest.mark.parametrize(
    ("image", "mask", "classes"),
    [
        ("xray/{}.jpg", "masks/{}.png", None),
        ("CXR_png/{}.jpg", "lung_masks/{}_mask.png", None),
        ("img/{}.jpg", "ann/{}.png", None),
        ("{0}/images/1.jpg", "{0}/masks/1.png", ["a", "b"]),
        ("{0}/{0}.jpg", "{0}/{0}_mask.png", ["a", "b"]),
        ("{}.jpg", "{}.jpg.png", None),
        ("{}.jpg", "{}-seg.png", None),
    ],
)
def test_masks_are_no_samples_wherever_they_lie(tmp_path, image, mask, classes):
    root = lay_out(tmp_path / "data", *(name.format(case) for name in (image, mask) for case in "ab"))
    if not image.startswith(("img", "{0}/images")):
        # Photos of masks are pictures like any others.
        assert len(read_images(root)) == 4
    for case in "ab":
        (root / mask.format(case)).write_bytes(MASK)

    with pytest.raises(Refusal, match="pictures and their masks") as error:
        read_images(root)

    paired = pasted(error, r"read_images\(.*?\)")
    assert (paired.column("path").tolist()[1][0], len(paired), paired.classes) == ("b", 2, classes)
    assert paired[1]["mask"].sum() == 8 * 255
    assert len(read_images(root, labels=False)) == 4


@pytest.mark.parametrize("names", [["drawings", "masks", "photos"], ["cooked", "label", "raw"], ["GT", "S"]])
def test_folders_whose_files_do_not_pair_are_classes(tmp_path, names):
    assert read_images(lay_out(tmp_path, *(f"{name}/{name}.jpg" for name in names))).classes == names


@pytest.mark.parametrize(
    "names",
    [
        ["train/a", "train/b", "test/a", "test/b", "docs", "figures", "samples"],
        ["augmented_train/a", "augmented_train/b", "test_clean/a", "test_clean/b"],
        ["train", "val", "test", "docs", "figures", "plots", "samples"],
        ["train/a", "train/b", "unseen/a", "unseen/b"],
        ["train/a", "train/b", "query/c", "query/d", "gallery/c", "gallery/d"],
        ["train", "test", "docs", "figures", "samples"],
        ["train/0.jpg", "train/1.jpg", "test", "monday", "rejected", "spare"],
    ],
)
def test_splits_are_no_classes_among_other_folders(tmp_path, names):
    with pytest.raises(Refusal, match="look like splits"):
        read_images(lay_out(tmp_path, *names))


@pytest.mark.parametrize("names", [["bus", "train"], [*"abcdef", "train"], ["control", "test"]])
def test_classes_that_are_divided_alike_are_no_splits(tmp_path, names):
    assert read_images(splits(tmp_path, **dict.fromkeys(names, ("day", "night")))).classes == names


def test_a_project_in_a_folder_called_dev_is_no_split(tmp_path):
    lay_out(tmp_path, "dev/pets/cat", "dev/pets/dog", "dev/screws/good", "training/ant", "training/cat")

    assert (numbers(tmp_path / "dev/pets"), numbers(tmp_path / "dev/screws")) == ({"cat": 0, "dog": 1}, {"good": 0})


def test_a_list_of_classes_or_a_broken_table_leaves_the_folders_as_classes(tmp_path):
    lay_out(tmp_path, "cat/0.jpg", "cat/1.jpg", "dog/2.jpg")

    for text in ("id,label\n0,cat\n1,dog\n", 'id,label\n0,"cat\n'):
        (tmp_path / "labels.csv").write_text(text)
        assert numbers(tmp_path) == {"cat": 0, "dog": 1}


@pytest.mark.parametrize(
    "names",
    [
        ["S"],
        ["bullet train"],
        ["with_mask", "without_mask"],
        ["bus", "test tube", "train"],
        ["invalid", "valid"],
        ["control", "test"],
        ["go", "no", "stop", "test", "train"],
        ["mask", "no_mask"],
        ["face", "face_mask"],
        ["mask", "none", "unknown"],
        ["chart", "image", "label", "table", "text"],
        ["A", "B", "a"],
        ["A", "A+", "A-"],
    ],
    ids=" ".join,
)
def test_classes_that_only_sound_odd_are_classes(tmp_path, names):
    assert read_images(lay_out(tmp_path / "data", *names)).classes == names


def test_two_spellings_of_a_folder_are_refused_unless_both_are_named(tmp_path):
    lay_out(tmp_path, "Cat", "cat", "dog")

    with pytest.raises(Refusal, match=r"'Cat' and 'cat'.*classes="):
        read_images(tmp_path)
    assert numbers(tmp_path, classes=["cat", "dog", "Cat"]) == {"cat": 0, "dog": 1, "Cat": 2}


def test_pictures_without_a_class_are_not_lost(tmp_path):
    lay_out(tmp_path, "cat", "dog/deep", "preview.png")
    with pytest.warns(StokerWarning, match=r"preview\.png beside its class folders"):
        assert len(read_images(tmp_path)) == 2

    lay_out(tmp_path, "1.jpg")
    with pytest.raises(Refusal, match=r"no class: 1\.jpg") as error:
        read_images(tmp_path)
    assert numbers(pasted(error, r"'.*\*'")) == {"cat": 0, "dog": 1}
    assert len(read_images(tmp_path, labels=False)) == 4


def test_what_tools_leave_behind_is_neither_a_sample_nor_a_class(tmp_path):
    folders = ["@eaDir/0.jpg", "#recycle", "#snapshot", "$RECYCLE.BIN", "System Volume Information", "lost+found"]
    folders += ["__pycache__", "_temporary/0", "@Recycle"]
    files = ["Thumbs.db", "~$0.jpg", "0.jpg:Zone.Identifier", "1.jpg.crdownload", "1.jpg.part", "0.jpg_original"]
    files += ["0.jpg.bak", "0.jpg~"]
    junk = [f"{place}{name}" for place in ("", "cat/") for name in [*(f"{name}/x.jpg" for name in folders), *files]]
    root = lay_out(tmp_path / "data", "cat", "_noise_/0.part", "_noise_/@home.jpg", *junk)
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "data")

    for source in (root, root / "**", root / "*/*", f"zip://data::{archive}", f"zip://data/**::{archive}"):
        assert stoker.read(source).column("path").tolist() == ["_noise_/0.part", "_noise_/@home.jpg", "cat/0.jpg"]
    assert len(read_images(root / "cat/0.jpg.bak")) == len(read_images(root / "cat/#recycle")) == 1


def test_a_gallerys_thumbnails_are_no_samples_but_other_pictures_of_thumbs_are(tmp_path):
    copies = ["cat/thumbnails/0.jpg", "dog/_thumbs/0.jpg.png", "fox/Thumbs/0_thumb.jpg"]
    root = lay_out(tmp_path / "data", "cat", "dog", "fox", "hand", "hand/thumb/1.jpg", "thumbs", *copies)
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "data")

    for source in (root, root / "**/*.*", f"zip://data::{archive}"):
        paths = read_images(source).column("path").tolist()
        assert paths == ["cat/0.jpg", "dog/0.jpg", "fox/0.jpg", "hand/0.jpg", "hand/thumb/1.jpg", "thumbs/0.jpg"]


def describe(path, /, **columns):
    frame = pd.DataFrame(columns)
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in frame.to_dict("records")))
    else:
        (frame.to_csv if path.suffix == ".csv" else frame.to_parquet)(path, index=False)


DAYS = ["day0/0.jpg", "day0/1.jpg", "day1/0.jpg"]


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl", "metadata.parquet"])
def test_hugging_faces_metadata_gives_the_labels(tmp_path, name):
    root = lay_out(tmp_path / "data", *DAYS)
    describe(root / name, file_name=DAYS[::-1], label=["cat", "cat", "dog"])
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path, "data")

    for source in (root, root / "*/*.jpg", f"zip://data::{archive}"):
        data = read_images(source)
        assert (data.column("path").tolist(), data.column("label").tolist()) == (DAYS, [1, 0, 0])
        assert (data.classes, list(data.schema)) == (["cat", "dog"], ["image", "path", "label"])
    assert read_images(root, classes=["dog", "cat"]).column("label").tolist() == [0, 1, 1]


def test_metadata_in_each_folder_is_numbered_as_in_training(tmp_path):
    for split, labels in {"train": ["ant", "bee", "cat"], "test": ["cat", "ant"]}.items():
        for day, label in enumerate(labels):
            folder = lay_out(tmp_path / split / f"day{day}", "0.jpg")
            describe(folder / "metadata.csv", file_name=["0.jpg"], label=[label])

    assert numbers(tmp_path / "test") == {"day0": 2, "day1": 0}


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("metadata.csv", {"filename": DAYS, "class": ["cat", "dog", "cat"]}),
        ("labels.csv", {"image": DAYS, "label": ["cat", "dog", "cat"]}),
        ("train.csv", {"image": DAYS, "label": ["cat", "dog", "cat"]}),
        ("train_labels.csv", {"image": DAYS, "label": ["cat", "dog", "cat"]}),
        ("Annotations.parquet", {"file_name": DAYS, "label": ["cat", "dog", "cat"]}),
        ("metadata.csv", {"file_name": DAYS[:2], "label": ["cat", "dog"]}),
    ],
)
def test_another_table_that_contradicts_the_folders_is_refused(tmp_path, name, columns):
    describe(lay_out(tmp_path, *DAYS) / name, **columns)

    with pytest.raises(Refusal, match="other labels than the folders") as error:
        read_images(tmp_path)

    assert pasted(error, r"read_images\(.*?\)").classes == ["cat", "dog"]
    assert read_images(tmp_path, classes=pasted(error, r"\[.*\]")).column("label").tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("metadata.csv", {"file_name": DAYS, "text": ["a", "b", "c"]}),
        ("metadata.csv", {"file_name": DAYS, "label": ["day0", "day0", "day1"]}),
        ("metadata.jsonl", {"file_name": DAYS, "label": [0, 0, 1]}),
        ("labels.csv", {"path": DAYS, "class_id": [7, 7, 3]}),
        ("predictions.csv", {"path": DAYS, "label": ["day1", "day0", "day0"]}),
        ("labels.csv", {"id": [0, 1], "label": ["Monday", "Tuesday"]}),
        ("labels.csv", {"name": ["day0", "day1"], "label": ["Monday", "Tuesday"]}),
    ],
)
def test_a_table_that_agrees_or_says_nothing_leaves_the_folders_as_classes(tmp_path, name, columns):
    describe(lay_out(tmp_path, *DAYS) / name, **columns)

    assert read_images(tmp_path).classes == ["day0", "day1"]


@pytest.mark.parametrize(
    ("folders", "labels"),
    [("ab", "ba"), ("abc", "bac"), ("ab", "bc"), ("01", "10"), (["cat", "dog"], ["Dog", "Cat"])],
)
def test_a_table_that_gives_a_folder_the_name_of_another_is_refused(tmp_path, folders, labels):
    files = [f"{folder}/0.jpg" for folder in folders]
    describe(lay_out(tmp_path, *files) / "labels.csv", image=files, label=list(labels))

    with pytest.raises(Refusal, match="other labels than the folders"):
        read_images(tmp_path)


@pytest.mark.parametrize(
    ("folders", "labels"), [("ab", "xy"), ("ab", "ax"), ("01", "12"), ("12", "01"), (["cat", "dog"], ["Cat", "Dog"])]
)
def test_a_table_may_spell_or_number_the_folders_in_its_own_way(tmp_path, folders, labels):
    files = [f"{folder}/0.jpg" for folder in folders]
    describe(lay_out(tmp_path, *files) / "labels.csv", image=files, label=list(labels))

    assert numbers(tmp_path) == {folder: number for number, folder in enumerate(folders)}


@pytest.mark.parametrize("name", ["val.csv", "test_labels.csv", "val/val_annotations.csv"])
def test_a_held_out_table_has_the_numbers_of_the_training_folders(tmp_path, name):
    root = lay_out(tmp_path / "data", "train/ant", "train/bee", "train/cat", "val/1.jpg", "val/2.jpg")
    describe(root / name, file=["1", "2"], kind=["cat", "ant"], light=["on", "off"], lit=[True, False])

    def read(column):
        return read_images(root / name, path="file", root=root / "val", labels=column)

    assert read("kind").column("label").tolist() == [2, 0]
    assert (read("light").classes, read("lit").classes) == (["off", "on"], ["False", "True"])


def held_out_labels(root, name, labels, **options):
    files = [f"unsorted/{number}.jpg" for number in range(len(labels))]
    describe(lay_out(root, *files) / name, file=files, label=labels)
    return read_images(root / name, path="file", labels="label", **options).column("label").tolist()


@pytest.mark.parametrize(
    ("folders", "labels", "expected"),
    [
        ("123", [1, 3], [0, 2]),
        ("0125", [1, 5], [1, 3]),
        ("123", [1, 3, 4], [0, 2, 3]),
        (["01", "02", "10"], [10, 1], [2, 0]),
        (["-1", "1"], [1, -1], [1, 0]),
        (["0.5", "1.5"], [1.5, 0.5], [1, 0]),
        ("01AB", ["1", "B"], [1, 3]),
        ("012", [2, 1], [2, 1]),
        # These are the folders' places, or have nothing to do with them.
        ("123", [0, 2], [0, 2]),
        ("abc", [2, 1], [2, 1]),
        ("123", [3, 40, 55], [3, 40, 55]),
    ],
)
def test_a_held_out_table_names_numbered_training_folders(tmp_path, folders, labels, expected):
    root = lay_out(tmp_path, *(f"train/{name}/0.jpg" for name in folders))

    assert held_out_labels(root, "val.csv", labels) == expected


@pytest.mark.parametrize("folders", ["123", ["01", "02", "03"]])
def test_labels_that_may_name_the_folders_or_count_them_are_refused(tmp_path, folders):
    root = splits(tmp_path, train=folders)

    with pytest.raises(Refusal, match="or their places") as error:
        held_out_labels(root, "val.csv", [1, 2])

    assert held_out_labels(root, "val.csv", [1, 2], classes=pasted(error, r"\[.*?\]")) == [0, 1]
    assert held_out_labels(root, "val.csv", [1, 2], classes=pasted(error, r"\[[^[]*\](?=\.$)")) == [1, 2]


@pytest.mark.parametrize("names", [[1, 2, 3], ["ant", "bee", "cat"]])
def test_training_folders_come_before_a_validation_table_and_after_a_training_table(tmp_path, names):
    root = splits(tmp_path, train=map(str, names))

    assert held_out_labels(root, "val.csv", names[::2]) == [0, 2]
    assert held_out_labels(root, "test.csv", names[2:]) == [2]
    trained = held_out_labels(root, "train.csv", names[::2])
    assert held_out_labels(root, "val.csv", names[::2]) == trained != [0, 2]


@pytest.mark.parametrize(
    ("train", "test"),
    [("seg_train/seg_train", "seg_test/seg_test"), ("Pets Train/pets_train", "Pets Test"), ("train", "test/test")],
)
def test_a_doubled_folder_has_the_classes_inside_it(tmp_path, web, train, test):
    root = splits(tmp_path / "data", **{train: "abc", test: "ac"})
    archive = shutil.make_archive(tmp_path / "all", "zip", root)

    for inner, labels in [(train, [0, 1, 2]), (test, [0, 2])]:
        name = inner.partition("/")[0]
        globs = [root / name / "**/*.jpg", root / name / ("*/" * inner.count("/") + "*/*.jpg")]
        for source in (root / name, *globs, f"zip://{name}::{archive}", f"{web.url}/data/{quote(name)}/"):
            data = read_images(source)
            assert (data.classes, data.column("label").tolist()) == (["a", "b", "c"], labels)
        assert read_images(root / name).column("path")[0] == f"{inner}/a/0.jpg".partition("/")[2]


def test_a_doubled_folder_is_read_as_the_inner_one_is(tmp_path):
    lay_out(tmp_path, "all/all/train/a", "all/all/test/a", "pred/pred/0.jpg", "pets/pets/cat", "pets/pets/dog")

    with pytest.raises(Refusal, match="look like splits"):
        read_images(tmp_path / "all")
    assert "label" not in {*read_images(tmp_path / "all/**").schema, *read_images(tmp_path / "pred").schema}
    describe(tmp_path / "pets/pets/metadata.csv", file_name=["cat/0.jpg", "dog/0.jpg"], label=["old", "new"])
    assert read_images(tmp_path / "pets").classes == ["new", "old"]


@pytest.mark.parametrize("name", ["scenes", "other"])
def test_classes_may_name_a_lone_folder_or_those_inside_it(tmp_path, name):
    root = lay_out(tmp_path / "scenes", f"{name}/forest", f"{name}/sea")

    assert read_images(root, classes=["sea", "forest"]).column("label").tolist() == [1, 0]
    assert read_images(root, classes=["x", name]).column("label").tolist() == [1, 1]
    with pytest.raises(DataError, match=f"scenes/{name} has folders that are not among the classes given: sea"):
        read_images(root, classes=["forest"])


@pytest.mark.parametrize("name", ["train.csv", "train_labels.parquet", "train/_classes.csv"])
@pytest.mark.parametrize(("kinds", "expected"), [(["cat", "bee", "ant"], [0, 2]), ([7, 3, 0], [0, 7])])
def test_held_out_folders_have_the_numbers_of_the_training_table(tmp_path, web, name, kinds, expected):
    root = lay_out(tmp_path / "data", "train/0.jpg", "train/1.jpg", "train/2.jpg", *(f"val/{k}" for k in kinds[::2]))
    describe(root / name, file=["0", "1", "2"], label=kinds)
    train = read_images(root / name, path="file", root=root / "train", labels="label")

    for source in (root / "val", f"{web.url}/data/val/"):
        assert (list(numbers(source).values()), read_images(source).classes) == (expected, train.classes)


def test_a_training_table_that_names_no_folder_or_numbers_them_twice(tmp_path):
    root = lay_out(tmp_path, "val/0", "val/5", "test/bee", "test/cat")
    describe(root / "train.csv", epoch=[0, 1, 5], state=["cold", "warm", "hot"])
    assert (numbers(root / "val"), numbers(root / "test")) == ({"0": 0, "5": 1}, {"bee": 0, "cat": 1})

    describe(root / "train.csv", said=["ant", "bee", "cat"], seen=["bee", "bee", "cat"])
    with pytest.raises(Refusal, match="number their classes differently"):
        read_images(root / "test")


def test_labels_that_differ_by_a_trailing_zero(tmp_path):
    table = lay_out(tmp_path, "a.jpg", "b.jpg", "c.jpg") / "all.csv"
    table.write_text("file,section,size\na.jpg,1.1,1.10\nb.jpg,1.10,2\nc.jpg,1.2,2.0\n")

    def labels(source, column="section", **options):
        return read_images(source, path="file", labels=column, **options).column("label").tolist()

    for source, classes in [(table, None), (stoker.read_table(table), ["1.1", "1.10", "1.2"])]:
        with pytest.raises(Refusal, match=r"1\.1 and 1\.10 would be one"):
            labels(source, classes=classes)
    assert labels(table, classes=["1.2", "1.1", "1.10"]) == [1, 2, 0]
    assert labels(stoker.read_table(table, types={"section": str})) == [0, 1, 2]
    assert labels(stoker.read_table(table, types={"section": float})) == pytest.approx([1.1, 1.1, 1.2])
    assert labels(table, "size") == pytest.approx([1.1, 2, 2])

    (tmp_path / "train.csv").write_text("file,label\na.jpg,1.1\nb.jpg,1.10\nc.jpg,1.2\n")
    (tmp_path / "val.csv").write_text("file,label\nc.jpg,1.2\n")
    with pytest.raises(Refusal, match="would be one"):
        labels(tmp_path / "val.csv", "label")
    assert labels(stoker.read_table(tmp_path / "val.csv", types={"label": str}), "label") == [2]


def test_a_zip_file_is_refused_with_the_way_into_it(tmp_path):
    archive = shutil.make_archive(tmp_path / "all", "zip", lay_out(tmp_path / "data", "cat", "dog"))

    with pytest.raises(DataError, match="inside it") as error:
        read_images(archive)

    assert numbers(pasted(error, "'zip:.*'")) == {"cat": 0, "dog": 1}


def test_a_table_beside_a_folder_of_images_can_be_joined(tmp_path):
    describe(lay_out(tmp_path, "images/a.jpg", "images/b.jpg") / "labels.csv", file=["b", "a"], label=[5, 6])

    assert read_images(tmp_path).join(tmp_path / "labels.csv", on="file")[0]["label"] == 6


def test_classes_filed_under_their_initials_are_refused_and_the_advice_reads_them(tmp_path):
    scenes = ["a/abbey", "a/arena/indoor", "a/arena/outdoor", "b/barn", "t/t_junction"]
    root = lay_out(tmp_path, *scenes)

    with pytest.raises(Refusal, match="under their initials") as error:
        read_images(root)

    data = read_images(root, classes=pasted(error, r"sorted\(.*\}\)"))
    assert (data.classes, data.column("label").tolist()) == (scenes, [0, 1, 2, 3, 4])
    assert numbers(root, classes=pasted(error, r"\['.*?\]")) == {"a": 0, "b": 1, "t": 2}


@pytest.mark.parametrize(
    "folders", [["a", "b"], ["a/anna", "a/bob", "b/bob"], ["a/a_left", "b/b_left"], ["a/A1", "b/B1"], ["a/alt", "b"]]
)
def test_letters_are_classes_however_they_are_divided(tmp_path, folders):
    assert numbers(lay_out(tmp_path, *folders)) == {"a": 0, "b": 1}


def test_a_file_takes_the_deepest_folder_that_classes_names(tmp_path):
    root = lay_out(tmp_path, "bird/hen", "bird/owl/night", "cat")

    assert read_images(root, classes=["cat", "bird/owl", "bird"]).column("label").tolist() == [2, 1, 0]
    with pytest.raises(DataError, match="not among the classes given: bird"):
        read_images(root, classes=["cat", "bird/owl"])


@pytest.mark.filterwarnings("ignore:.*hold no samples")
@pytest.mark.parametrize("second", [["a/", "b", "c"], ["a", "b/", "c"], ["a/", "b/", "c"]])
def test_concat_refuses_sites_whose_numbers_an_empty_folder_shifted(tmp_path, second):
    sites = [splits(tmp_path / "site1", train="abc") / "train", splits(tmp_path / "site2", train=second) / "train"]

    with pytest.raises(DataError, match="same classes="):
        stoker.concat(*map(read_images, sites))

    both = stoker.concat(*(read_images(site, classes=list("abc")) for site in sites))
    assert ["abc"[label] for label in both.column("label")] == [path[0] for path in both.column("path")]
