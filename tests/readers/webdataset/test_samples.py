"""Which members of a tar file form a sample, and which suffixes a column."""

import numpy as np
import pytest

from stoker import Loader, SampleError, StokerWarning, read_webdataset
from stoker.core.errors import Refusal
from tests.readers.webdataset.test_webdataset import write_tar
from tests.samples import assert_same, encoded, photo

PIXELS = [photo(8, 9, row) for row in range(4)]


def picture(row, format="PNG"):
    return encoded(PIXELS[row], format)


def texts(path, *names):
    return write_tar(path / "a.tar", [(name, name.encode()) for name in names])


@pytest.mark.parametrize("shards", [1, 2, 4])
def test_pictures_in_several_formats_are_one_column(tmp_path, shards):
    suffixes = ["png", "JPG", "jpeg", "bmp"]
    for shard, rows in enumerate(np.array_split(range(4), shards)):
        members = [(f"{row}.{suffixes[row]}", picture(row)) for row in rows]
        members += [(f"{row}.seg.{suffixes[-(row % 2)]}", encoded(PIXELS[row][..., 0], "PNG")) for row in rows]
        write_tar(tmp_path / f"{shard}.tar", members)
    data = read_webdataset(tmp_path, masks="seg.png")

    assert list(data.schema) == ["__key__", "jpg", "seg.bmp"]
    assert_same([sample["jpg"] for sample in data], PIXELS)
    assert_same([sample["seg.bmp"] for sample in data], [pixels[..., 0] for pixels in PIXELS])


def test_two_pictures_of_one_sample_stay_two_columns(tmp_path):
    members = [("a.jpg", picture(0)), ("a.png", picture(1)), ("b.jpeg", picture(2)), ("b.png", picture(3))]
    data = read_webdataset(write_tar(tmp_path / "a.tar", members))

    assert_same([sample[name] for sample in data for name in ("jpg", "png")], PIXELS)


@pytest.mark.parametrize(
    "keys", [["take 1.5", "take 1.7", "plain"], ["v1", "v1.5", "v2"], ["Mr. Smith", "Jones", "a.b.c"]], ids=str
)
@pytest.mark.parametrize("suffixes", [["txt"], ["txt", "text"]])
def test_dots_belong_to_the_names_where_plain_names_show_it(tmp_path, keys, suffixes):
    data = read_webdataset(texts(tmp_path, *(f"{key}.{suffix}" for key in keys for suffix in suffixes)))

    assert list(data) == [{"__key__": key, **{suffix: f"{key}.{suffix}" for suffix in suffixes}} for key in keys]


@pytest.mark.parametrize(
    "keys",
    [["take 1.5", "take 1.7"], ["a_jpg.rf.f00", "b_jpg.rf.ba7"], [f"{pet}.{n}" for pet in "cd" for n in range(3)]],
    ids=str,
)
def test_dots_that_could_be_either_are_refused(tmp_path, keys):
    path = texts(tmp_path, *(f"{key}.txt" for key in keys))

    with pytest.raises(Refusal, match=r'dot="last".*dot="first"'):
        read_webdataset(path)
    assert read_webdataset(path, dot="last").column("__key__").tolist() == keys
    assert len(read_webdataset(path, dot="first")) == len({key.partition(".")[0] for key in keys})


@pytest.mark.parametrize(
    ("names", "samples"),
    [
        ("a.en.txt a.de.txt", 1),
        ("a.en.txt a.de.txt b.en.txt", 2),
        ("a.txt a.de.txt b.txt c.txt", 3),
        ("a.0.txt a.1.txt b.0.txt b.1.txt c.0.txt c.1.txt", 3),
        ("a.text a.0.txt a.1.txt a.2.txt b.text b.0.txt", 2),
    ],
)
def test_suffixes_of_two_parts_are_columns(tmp_path, names, samples):
    data = read_webdataset(texts(tmp_path, *names.split()))

    assert len(data) == samples
    assert set(data.schema) == {"__key__", *(name[2:] for name in names.split())}


@pytest.mark.parametrize("names", ["a.txt a.txt a.text a.text", "a.txt a.text b.txt b.text a.text"])
def test_a_repeated_name_is_not_paired_by_chance(tmp_path, names):
    with pytest.raises(Refusal, match=r"a\.te?xt more than once"):
        read_webdataset(texts(tmp_path, *names.split()))


def test_whole_samples_may_share_a_key(tmp_path):
    data = read_webdataset(texts(tmp_path, "a.txt", "a.text", "a.bin", "b.txt", "a.txt", "a.text"))

    assert data.column("__key__").tolist() == ["a", "b", "a"]


def test_a_sample_without_its_label_is_never_replaced_and_can_be_left_out(tmp_path):
    members = [(f"{row}.png", picture(row)) for row in range(4)] + [(f"{row}.cls", b"%d" % row) for row in (3, 0, 1)]
    path = write_tar(tmp_path / "a.tar", members)

    with pytest.raises((Refusal, SampleError), match='missing="drop"'):
        list(Loader(read_webdataset(path), 4, on_error="replace"))
    data = read_webdataset(path, missing="drop")
    assert data.column("cls").tolist() == [0, 1, 3]
    assert_same(data[2]["png"], PIXELS[3])


def test_a_shard_without_the_others_labels_is_refused_and_without_their_captions_is_not(tmp_path):
    write_tar(tmp_path / "0.tar", [(f"{key}.{suffix}", b"1") for key in "ab" for suffix in ("cls", "txt")])
    write_tar(tmp_path / "1.tar", [("c.cls", b"1")])
    with pytest.warns(StokerWarning, match=r"every sample of 0\.tar has 'txt', and none of 1\.tar does"):
        assert read_webdataset(tmp_path)[2]["txt"] is None

    write_tar(tmp_path / "2.tar", [("d.txt", b"1")])
    with pytest.raises(Refusal, match=r"has 'cls', and none of 2\.tar does.*missing=\"drop\""):
        read_webdataset(tmp_path)
    assert len(read_webdataset(tmp_path, missing="drop")) == 3


def test_shards_come_in_natural_order_and_splits_are_not_mixed(tmp_path):
    for part in range(12):
        write_tar(tmp_path / f"train-{part}.tar", [(f"{part}.cls", b"%d" % part)])
    assert read_webdataset(tmp_path).column("cls").tolist() == list(range(12))

    write_tar(tmp_path / "test-0.tar", [("a.cls", b"0")])
    with pytest.raises(Refusal, match=r"look like splits.*train\*\.tar"):
        read_webdataset(tmp_path)


@pytest.mark.parametrize("top", ["", "pets/"])
def test_splits_within_one_file_are_not_mixed(tmp_path, top):
    path = texts(tmp_path, f"{top}test/cat/0.txt", f"{top}train/cat/0.txt", f"{top}train/dog/1.txt")

    with pytest.raises(Refusal, match="look like splits") as error:
        read_webdataset(path)
    pasted = {"np": np, "read_webdataset": read_webdataset}
    exec(str(error.value).partition("from that: ")[2], pasted)

    assert pasted["data"].column("__key__").tolist() == [f"{top}train/cat/0", f"{top}train/dog/1"]


@pytest.mark.parametrize("folders", [["train", "train/more"], ["bus", "car", "train", "test tube", "van"]], ids=str)
def test_folders_of_one_split_or_of_classes_are_read(tmp_path, folders):
    assert len(read_webdataset(texts(tmp_path, *(f"{folder}/0.txt" for folder in folders)))) == len(folders)


def test_a_readme_beside_pictures_is_no_sample_and_one_among_texts_is(tmp_path):
    members = [("data/README.md", b"Pets"), ("LICENSE.txt", b"MIT"), ("data/a.png", picture(0)), ("data/a.txt", b"cat")]
    data = read_webdataset(write_tar(tmp_path / "b.tar", members))

    assert (len(data), list(data.schema)) == (1, ["__key__", "png", "txt"])
    assert len(read_webdataset(texts(tmp_path, "README.txt", "story.txt"))) == 2


def test_suffixes_that_differ_only_in_case_are_not_taken_for_two_samples(tmp_path):
    with pytest.raises(Refusal, match=r"a\.X\.txt and a\.x\.txt"):
        read_webdataset(texts(tmp_path, "a.X.txt", "a.x.txt", "b.X.txt", "b.x.txt"))
    assert len(read_webdataset(texts(tmp_path, "a.TXT", "A.txt", "b.txt"))) == 3


def numbered(*suffixes, count=12):
    return [(f"{n}.{end}", picture(n % 4) if end == "png" else b"%d" % n) for n in range(count) for end in suffixes]


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize("suffixes", [("png", "cls"), ("png", "txt", "json"), ("wav", "txt")], ids=str)
@pytest.mark.parametrize(
    "strays",
    [
        "labels.csv",
        "metadata.json classes.txt",
        "meta/_annotations.coco.json",
        "pets_v2.csv",
        "sources.txt",
        "labels.npy",
    ],
)
def test_a_file_about_the_dataset_is_no_sample(tmp_path, strays, suffixes, missing):
    members = [(name, b"a,b") for name in strays.split()] + numbered(*suffixes)
    data = read_webdataset(write_tar(tmp_path / "a.tar", members), missing=missing)

    assert set(data.schema) == {"__key__", *suffixes}
    assert [(sample["__key__"], int(sample[suffixes[1]])) for sample in data] == [(str(n), n) for n in range(12)]
    assert strays.split()[0] in " ".join(data.tree.root.notes())


@pytest.mark.parametrize(
    ("suffixes", "rest"),
    [
        ("png cls", "12.cls"),
        ("png cls", "labels.cls"),
        ("png txt", "12.txt"),
        ("png txt", "b7.txt"),
        ("png", "12.json"),
    ],
)
def test_a_sample_that_lost_its_picture_is_not_taken_for_such_a_file(tmp_path, suffixes, rest):
    data = read_webdataset(write_tar(tmp_path / "a.tar", [*numbered(*suffixes.split()), (rest, b"1")]))

    with pytest.raises((Refusal, SampleError), match="has no png member"):
        data[12]


def test_samples_may_be_named_by_any_word(tmp_path):
    members = [("labels.png", picture(0)), ("labels.txt", b"a"), ("cat.png", picture(1)), ("dog.txt", b"b")]

    assert read_webdataset(write_tar(tmp_path / "b.tar", members)).column("__key__").tolist() == [
        "labels",
        "cat",
        "dog",
    ]


def test_a_label_in_each_samples_folder_is_not_left_out(tmp_path):
    members = [member for n in range(3) for member in [(f"{n}/image.png", picture(n)), (f"{n}/label.txt", b"cat")]]

    assert "txt" in read_webdataset(write_tar(tmp_path / "a.tar", members)).schema


def test_among_texts_only_a_file_of_another_format_is_about_the_dataset(tmp_path):
    data = read_webdataset(texts(tmp_path, "notes.txt", "story.txt", "poem.md", "metadata.csv"))

    assert data.column("__key__").tolist() == ["notes", "story", "poem"]
