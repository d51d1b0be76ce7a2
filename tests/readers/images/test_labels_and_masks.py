import numpy as np
import pandas as pd
import pytest
from PIL import Image

from stoker import DataError, Loader, SampleError, StokerWarning, read_images, read_table
from stoker import transforms as T
from stoker.core.errors import Refusal
from tests.readers.contract import ReaderContract
from tests.samples import photo


def paint(root, names):
    """A flat picture for each name. The n-th has the level 10n."""
    for number, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (6, 4), 10 * number).save(root / name)
    return root


def levels(data, column="image"):
    return [int(sample[column].flat[0]) // 10 for sample in data]


class TestContract(ReaderContract):
    @pytest.fixture(params=["folder", "table"])
    def case(self, request, tmp_path):
        images = [photo(9 + n, 12, n) for n in range(6)]
        masks = [image[..., 0] // 64 for image in images]
        for number in range(6):
            Image.fromarray(images[number]).save(tmp_path / f"{number}.bmp")
            Image.fromarray(masks[number]).save(tmp_path / f"{number}.png")
        if request.param == "folder":
            return read_images(tmp_path, masks=tmp_path), {"image": images, "mask": masks}
        data = read_images({"n": [5, 4, 3, 2, 1, 0]}, path="n", root=tmp_path, masks=tmp_path)
        return data, {"image": images[::-1], "mask": masks[::-1], "n": [5, 4, 3, 2, 1, 0]}


def test_one_error_lists_the_missing_and_the_ambiguous_rows(tmp_path):
    paint(tmp_path, ["day 1/A.JPG", "b.png", "d.jpg", "d.png"])
    (tmp_path / "t.csv").write_text("file,n\nday 1/A.JPG,1\nb,2\nc,3\nd,4\n")

    with pytest.raises(DataError) as error:
        read_images(tmp_path / "t.csv", path="file", root=tmp_path)

    _, missing, ambiguous, _ = str(error.value).split("\n")
    assert missing.endswith(f"1 of 4 rows: 'c' ({tmp_path}/t.csv, line 4).")
    assert ambiguous.endswith(f"'d' ({tmp_path}/t.csv, line 5) could take d.jpg or d.png.")
    three = read_table(tmp_path / "t.csv").subset([0, 1, 2])
    assert levels(read_images(three, path="file", root=tmp_path, missing="drop")) == [0, 1]


@pytest.mark.parametrize("root", [True, False])
def test_names_without_a_root_count_from_the_table(tmp_path, root):
    paint(tmp_path, ["x/a.png", "x/b.png", "y/c.png", "y/d.png", "y/e.png"])
    (tmp_path / "t.csv").write_text(f"file,n\nx\\b.png,1\n./x/a.png,2\n{tmp_path}/y/c.png,3\nY/D,4\ne,5\n")

    assert levels(read_images(tmp_path / "t.csv", path="file", root=tmp_path if root else None)) == [1, 0, 2, 3, 4]


def test_paths_may_leave_the_tables_folder(tmp_path, monkeypatch):
    paint(tmp_path, ["x/a.png", "y/b.png", "here/c.png"])
    monkeypatch.chdir(tmp_path / "here")

    assert levels(read_images({"file": ["../y/b.png", str(tmp_path / "x/a.png"), "c.png"]}, path="file")) == [1, 0, 2]
    with pytest.raises(DataError, match=r"no file for 1 of 2 rows: '.*z.png'"):
        read_images({"file": ["../y/b.png", "z.png"]}, path="file")


@pytest.mark.parametrize(("stored", "typed"), [("e\u0301", "\xe9"), ("\xe9", "e\u0301")])
def test_accents_match_however_they_are_stored(tmp_path, monkeypatch, stored, typed):
    paint(tmp_path, ["here/a.png", f"{stored}/{stored}.png"])
    monkeypatch.chdir(tmp_path / "here")
    table = {"file": [f"../{typed}/{typed}.png", "a.png"], "kind": [stored, typed]}

    data = read_images(table, path="file", labels="kind")

    assert (levels(data), data.classes) == ([1, 0], ["\xe9"])


def test_the_name_of_a_picture_without_a_mask_does_not_pass_to_another(tmp_path):
    paint(tmp_path, ["images/7.png", "images/007.png", "masks/007.png"])

    with pytest.raises(DataError, match="no file with a mask for 1 of 1 rows: '7'"):
        read_images({"file": ["7"]}, path="file", root=tmp_path / "images", masks=tmp_path / "masks")


def test_a_row_without_a_label_is_named(tmp_path):
    with pytest.raises(DataError, match="no label at the table, row 1"):
        read_images({"f": ["a", "a"], "k": ["x", None]}, path="f", root=paint(tmp_path, ["a.png"]), labels="k")


def test_a_name_in_another_folder_does_not_match(tmp_path):
    paint(tmp_path, ["train/a.png", "train/b.png"])

    with pytest.raises(DataError, match=r"1 of 2 rows: 'val/a.png'"):
        read_images({"file": ["val/a.png", "train/b.png"]}, path="file", root=tmp_path / "train")


def test_given_classes_number_the_labels_and_refuse_others(tmp_path):
    paint(tmp_path, ["a.png", "b.png", "c.png"])
    table = read_table({"image": ["a", "b", "c"], "label": ["ant", "zebra", "owl"]})

    data = read_images(table.subset([0, 1]), path="image", root=tmp_path, classes=["zebra", "ant"])

    assert (data.column("label").tolist(), data.classes, data[0]["path"]) == ([1, 0], ["zebra", "ant"], "a")
    assert read_images(table, path="image", root=tmp_path, labels="label").column("label").tolist() == [0, 2, 1]
    with pytest.raises(DataError, match=r"'owl' \(the table, row 2\)"):
        read_images(table, path="image", root=tmp_path, classes=["zebra", "ant"])


def test_a_table_needs_its_column_named(tmp_path):
    with pytest.raises(DataError, match='path="column"'):
        read_images(tmp_path / "labels.csv")


def test_a_picture_with_several_rows_stays_in_one_part(tmp_path):
    data = read_images({"file": list("aabb")}, path="file", root=paint(tmp_path, ["a.png", "b.png"]))

    with pytest.raises(DataError, match="group="):
        data.split(0.5, 0.5)
    assert sorted(map(levels, data.split(0.5, 0.5, group="file"))) == [[0, 0], [1, 1]]


def test_a_broken_picture_is_named_and_not_the_table(tmp_path):
    (tmp_path / "a.png").write_bytes(b"")

    with pytest.raises(SampleError) as error:
        read_images({"file": ["a"]}, path="file", root=tmp_path)[0]

    assert error.value.file == str(tmp_path / "a.png")


def test_counts_arrive_as_numbers_and_no_picture_is_in_both_parts(tmp_path):
    paint(tmp_path, [f"{n}.png" for n in range(20)])
    (tmp_path / "t.csv").write_text("file,cells\n" + "".join(f'{n}.png," {n} "\n' for n in reversed(range(20))))
    train, test = read_images(tmp_path).join(tmp_path / "t.csv", on="file").split(0.9, 0.1)

    ((images, cells),) = Loader(train.transform(T.RandomHorizontalFlip()), 18, fields=("image", "cells"), shuffle=True)

    np.testing.assert_array_equal(cells, images[:, 0, 0, 0].astype(np.int64) // 10, strict=True)
    assert sorted([*cells, *levels(test)]) == list(range(20))


def test_a_data_frame_gives_pictures_features_and_labels_in_step(tmp_path):
    paint(tmp_path, ["a.png", "b.png", "c.png"])
    rows = [(str(tmp_path / f"{'abc'[n]}.png"), [n + 0.5] * 7576, "xyz"[n]) for n in (2, 0, 1)]
    data = read_images(pd.DataFrame(rows, columns=["file", "features", "kind"]), path="file", labels="kind")

    (((images, features), labels),) = Loader(data, 3, shuffle=True, fields=(("image", "features"), "label"))

    assert features.shape == (3, 7576)
    assert (images[:, 0, 0, 0] // 10).tolist() == (features[:, -1] - 0.5).tolist() == labels.tolist()


def test_class_folders_label_pictures_that_have_masks(tmp_path):
    paint(tmp_path, ["cat/1.jpg", "cat/1.png", "dog/1.jpg", "dog/1.png", "dog/2.jpg"])

    with pytest.raises(DataError, match=r"no mask for 1 of 3 files: dog/2\.jpg"):
        read_images(tmp_path, masks=tmp_path)
    data = read_images(tmp_path, masks=tmp_path, missing="drop")

    assert (data.column("label").tolist(), levels(data, "mask")) == ([0, 1], [1, 3])


def test_masks_may_lie_in_a_folder_among_the_pictures(tmp_path):
    paint(tmp_path, ["a.png", "b.png", "masks/b.png", "masks/a.png", "masks/c.png"])

    with pytest.warns(StokerWarning, match=r"1 masks .* have no image: c\.png"):
        data = read_images(tmp_path, masks=tmp_path / "masks")

    assert (list(data.schema), levels(data, "mask")) == (["image", "path", "mask"], [3, 2])


def test_which_suffix_holds_the_masks_is_judged_by_content(tmp_path):
    Image.fromarray(photo(20, 20)[..., 0]).save(tmp_path / "a.png")
    Image.new("L", (20, 20), 10).save(tmp_path / "a.tif")

    assert read_images(tmp_path, masks=tmp_path)[0]["path"] == "a.png"
    Image.new("L", (20, 20), 10).save(tmp_path / "a.png")
    with pytest.raises(DataError, match="cannot tell the masks from the images"):
        read_images(tmp_path, masks=tmp_path)


@pytest.mark.parametrize("ending", [".png", "_mask.png"])
def test_a_mask_may_have_the_whole_name_of_its_picture(tmp_path, ending):
    names = ["a.bmp", "a.png", "b.png"]
    paint(tmp_path / "images", names)
    paint(tmp_path / "masks", [name + ending for name in reversed(names)])

    assert levels(read_images(tmp_path / "images", masks=tmp_path / "masks"), "mask") == [2, 1, 0]


def test_a_mask_with_the_whole_name_of_another_picture_is_not_taken(tmp_path):
    paint(tmp_path, ["images/a.bmp", "images/b.bmp", "masks/a.bmp.png", "masks/b.jpg.png"])

    with pytest.raises(DataError, match=r"no mask for 1 of 2 files: b\.bmp"):
        read_images(tmp_path / "images", masks=tmp_path / "masks")


def test_a_second_mask_of_a_picture_is_not_left_out(tmp_path):
    paint(tmp_path, ["images/a.png", "masks/a_mask.png", "masks/a_mask_1.png"])

    with pytest.raises(Refusal, match=r"a_mask\.png and a_mask_1\.png look like two masks"):
        read_images(tmp_path / "images", masks=tmp_path / "masks")
    assert levels(read_images(tmp_path / "images", masks=tmp_path / "masks/*_mask.png"), "mask") == [1]


def test_the_mask_of_an_absent_picture_is_no_second_mask(tmp_path):
    paint(tmp_path, ["images/a.png", "masks/a.png", "masks/a_1.png"])

    assert levels(read_images(tmp_path / "images", masks=tmp_path / "masks", missing="drop"), "mask") == [1]


def test_names_that_were_read_as_floats_do_not_take_each_others_file(tmp_path):
    paint(tmp_path, ["1.1.png", "1.2.png"])
    assert levels(read_images({"id": [1.2, 1.1]}, path="id", root=tmp_path)) == [1, 0]

    paint(tmp_path, ["1.1.png", "1.2.png", "1.10.png"])
    (tmp_path / "t.csv").write_text("id,n\n1.10,1\n1.1,2\n")
    with pytest.raises(Refusal, match=r'types={"id": str}'):
        read_images(pd.read_csv(tmp_path / "t.csv"), path="id", root=tmp_path)
    assert levels(read_images(read_table(tmp_path / "t.csv", types={"id": str}), path="id")) == [2, 0]


def test_a_row_without_a_name_takes_no_picture(tmp_path, monkeypatch):
    paint(tmp_path, ["here/a.png", "here.png"])
    monkeypatch.chdir(tmp_path / "here")

    assert levels(read_images({"file": ["a.png", None, "../here.png"]}, path="file", missing="drop")) == [0, 1]
