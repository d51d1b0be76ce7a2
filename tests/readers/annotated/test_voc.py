from xml.etree import ElementTree

import numpy as np
import pytest

import stoker
from stoker import transforms as T
from stoker.readers.annotated.label_files.reading import LabelFiles
from stoker.readers.annotated.voc.format import VOC
from stoker.readers.detect import format_of
from stoker.readers.late_refusals import late_refusals
from tests.readers.annotated.label_trees import classes_of, column, turned_photo, write, zipped
from tests.readers.contract import ReaderContract

SIDES = ("xmin", "ymin", "xmax", "ymax")


def thing(name="cat", box=(0, 0, 50, 50), more="", tag="object"):
    sides = "".join(f"<{side}>{value}</{side}>" for side, value in zip(SIDES, box, strict=False))
    return f"<{tag}>{more}<name>{name}</name><bndbox>{sides}</bndbox></{tag}>\n"


def xml(*things, size=(100, 100), head=""):
    size = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>\n<filename>other.jpg</filename>{head}{size}\n{''.join(things)}</annotation>\n"


def opened(root, *contents, **options):
    files = {f"{row}.xml": content for row, content in enumerate(contents)}
    return stoker.read_voc(write(root, files | {f"{row}.jpg": None for row in range(len(contents))}), **options)


def tree(pictures, xmls, val="val"):
    """Training has a dog and a fox, and validation a cat and a fox."""
    files = {pictures.format("train") + "a.jpg": None, xmls.format("train") + "a.xml": xml(thing("fox"), thing("dog"))}
    return files | {pictures.format(val) + "b.PNG": None, xmls.format(val) + "b.xml": xml(thing("cat"), thing("fox"))}


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


DEVKIT = tree("JPEGImages/", "Annotations/") | under(
    "ImageSets/Main",
    {"train.txt": "a\r\n", "val.txt": "b", "trainval.txt": "b\n\na\n", "cat_trainval.txt": "a -1\nb  1\n"},
)
LAYOUTS = {
    "devkit": (under("VOCdevkit/VOC2007", DEVKIT), ["cat", "dog", "fox"]),
    "cvat": (
        DEVKIT | {"labelmap.txt": "# label:color\nbackground:0,0,0::\nfox:1,2,3::\nowl:::\ndog:::\ncat:::"},
        ["fox", "owl", "dog", "cat"],
    ),
    "roboflow": (tree("{}/", "{}/", "valid"), ["dog", "fox", "cat"]),
    "kaggle": (tree("{}/images/", "{}/annotations/"), ["dog", "fox", "cat"]),
    "named splits": (tree("pets_{}/", "pets_{}/"), ["dog", "fox", "cat"]),
    "unpacked splits": (tree("{0}_zip/{0}/", "{0}_zip/{0}/"), ["dog", "fox", "cat"]),
    "an export each": (
        tree("{}/VOC/JPEGImages/", "{}/VOC/Annotations/")
        | {"train/VOC/ImageSets/Main/default.txt": "a", "val/VOC/ImageSets/Main/default.txt": "b"},
        ["dog", "fox", "cat"],
    ),
    "splits inside": (tree("images/{}/", "annotations/{}/"), ["dog", "fox", "cat"]),
}


class TestContract(ReaderContract):
    @pytest.fixture
    def case(self, tmp_path):
        data = opened(tmp_path, *(xml(*[thing(box=(count, 1, 20, 30))] * count) for count in range(7)))
        return data, {"boxes": [np.tile([count, 1, 20, 30], (count, 1)) for count in range(7)]}


@pytest.mark.parametrize(("name", "count"), [("VOCdevkit", 5), ("difficult", 10), ("labelimg", 9)])
def test_real_datasets_hold_what_their_xml_says(shared, name, count):
    files = sorted((shared / "det-voc" / name).rglob("*.xml"))

    data = stoker.read(shared / "det-voc" / name, split=None)

    assert len(data) == count
    for sample, file in zip(data, files, strict=True):
        objects = ElementTree.parse(file).findall("object")
        assert sample["path"][:-4] == file.stem
        assert sample["boxes"].tolist() == [
            [float(each.findtext(f"bndbox/{side}")) for side in SIDES] for each in objects
        ]
        assert [classes_of(data)[label] for label in sample["labels"]] == [each.findtext("name") for each in objects]
        assert sample["difficult"].tolist() == [each.findtext("difficult") == "1" for each in objects]


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_found_and_numbers_its_splits_alike(tmp_path, layout, remote):
    files, classes = LAYOUTS[layout]
    source = zipped(write(tmp_path / "set", files)) if remote else write(tmp_path, files)

    val, train = stoker.read(source, split="val"), stoker.read_voc(source, "train")

    assert classes_of(train) == classes_of(val) == classes
    assert (column(train, "path"), column(val, "path")) == (["a.jpg"], ["b.PNG"])
    assert [classes[label] for data in (train, val) for label in data[0]["labels"]] == ["fox", "dog", "cat", "fox"]
    assert len(VOC.splits(str(source))) == 2


@pytest.mark.parametrize(
    ("layout", "part"),
    [
        ("roboflow", "valid"),
        ("kaggle", "val"),
        ("kaggle", "val/annotations"),
        ("splits inside", "annotations/val"),
        ("named splits", "pets_val"),
        ("unpacked splits", "val_zip/val"),
        ("an export each", "val/VOC"),
        ("an export each", "val/VOC/Annotations"),
    ],
)
def test_a_splits_own_folder_is_numbered_as_its_siblings_are(tmp_path, layout, part):
    data = stoker.read_voc(write(tmp_path, LAYOUTS[layout][0]) / part)

    assert (column(data, "labels"), classes_of(data)) == ([[2, 1]], ["dog", "fox", "cat"])


@pytest.mark.parametrize(
    "level", ["", "VOC2007", "VOC2007/Annotations", "VOC2007/JPEGImages", "VOC2007/ImageSets/Main"]
)
def test_a_devkit_opens_at_any_level(tmp_path, level):
    root = write(tmp_path, under("VOC2007", DEVKIT)) / level

    assert column(stoker.read_voc(root), "path") == ["a.jpg", "b.PNG"]
    assert column(stoker.read_voc(root, "trainval"), "path") == ["b.PNG", "a.jpg"]
    assert column(stoker.read_voc(root, "cat_trainval"), "path") == ["b.PNG"]


def test_years_are_joined(tmp_path):
    write(tmp_path, under("VOC2007", DEVKIT | {"ImageSets/Main/test.txt": "b"}) | under("VOC2012", DEVKIT))

    assert column(stoker.read_voc(tmp_path, "train"), "path") == [
        "VOC2007/JPEGImages/a.jpg",
        "VOC2012/JPEGImages/a.jpg",
    ]
    assert column(stoker.read_voc(tmp_path, "test"), "path") == ["b.PNG"]


def test_a_test_split_may_lack_all_its_answers_but_not_some(tmp_path):
    kept_back = DEVKIT | {"ImageSets/Main/test.txt": "c", "JPEGImages/c.jpg": None}
    write(tmp_path, under("VOC2007", DEVKIT | {"ImageSets/Main/test.txt": "b"}) | under("VOC2012", kept_back))

    assert column(stoker.read_voc(tmp_path / "VOC2012", "test"), "boxes") == [[]]
    with pytest.raises(stoker.DataError, match=r"VOC2012.*test\.txt, line 1: 'c' has no XML file"):
        stoker.read_voc(tmp_path, "test")
    assert column(stoker.read_voc(tmp_path, "test", missing="keep"), "labels") == [[0, 2], []]


def test_a_picture_that_is_listed_twice_comes_twice(tmp_path):
    write(tmp_path, DEVKIT | {"ImageSets/Main/val.txt": "b\na\nb"})

    for classes in (None, ["cat", "dog", "fox"]):
        assert column(stoker.read_voc(tmp_path, "val", classes=classes), "labels") == [[0, 2], [2, 1], [0, 2]]


def test_a_turned_box_gives_the_box_around_it(tmp_path):
    attribute = "<attributes><attribute>\n<name>rotation</name>\n<value>{}</value></attribute></attributes>"
    cvat = [xml(thing(box=(30, 40, 70, 60), more=attribute.format(degrees))) for degrees in (0.0, 0.0, 90.0, 330.0)]
    turned = "<robndbox><cx>50</cx><cy>50</cy><w>40</w><h>20</h><angle>2.617994</angle></robndbox>"

    data = opened(tmp_path, *cvat, *[xml(f"<object><name>rotation</name>{turned}</object>")] * 3)

    # At 30 degrees the half sides are 20 cos + 10 sin = 22.32, and 20 sin + 10 cos = 18.66.
    expected = [[30, 40, 70, 60]] * 2 + [[40, 30, 60, 70]] + [[27.68, 31.34, 72.32, 68.66]] * 4
    np.testing.assert_allclose(np.concatenate(column(data, "boxes")), expected, atol=0.01)


def test_boxes_that_are_all_shares_of_the_picture_are_refused(tmp_path):
    shares = xml(thing(box=(0.1, 0.2, 0.5, 1)))

    with pytest.raises(stoker.DataError, match=r"1\.xml, object 1: all boxes lie between 0 and 1"):
        opened(tmp_path / "a", xml(), shares)
    assert len(opened(tmp_path / "b", shares, xml(thing()))) == 2


def test_only_vocs_own_files_get_its_twenty_classes(tmp_path):
    source = "<source><database>The VOC2007 Database</database></source>"

    original = opened(tmp_path / "a", xml(thing("cat"), thing("person"), head=source))

    assert (column(original, "labels"), len(classes_of(original))) == ([[7, 14]], 20)
    assert classes_of(opened(tmp_path / "b", xml(thing("cat"), thing("person")))) == ["cat", "person"]


def test_classes_and_images_can_be_given(tmp_path):
    write(tmp_path, tree("photos/", "notes/"))

    data = stoker.read_voc(tmp_path / "notes", images=tmp_path / "photos", classes=["fox", "cat", "owl", "dog"])

    assert column(data, "labels") == [[0, 3], [1, 0]]
    with pytest.raises(stoker.DataError, match=r"b\.xml, object 1: 'cat' is not among the classes"):
        stoker.read_voc(tmp_path / "notes", images=tmp_path / "photos", classes=["fox", "dog"])


def test_some_classes_can_be_chosen_however_they_are_spelt(tmp_path):
    content = xml(thing("dog"), thing("Cat", (1, 2, 3, 4)), thing("cat"))

    with pytest.warns(stoker.StokerWarning, match="classes= has owl, but"):
        data = opened(tmp_path, content, xml(thing("dog")), classes=["owl", "cat"], other_classes="drop")

    assert (column(data, "labels"), column(data, "boxes")) == ([[1, 1], []], [[[1, 2, 3, 4], [0, 0, 50, 50]], []])


def test_boxes_are_as_written_and_parts_are_no_objects(tmp_path):
    shuffled = "<object><bndbox><ymax>9.5</ymax><xmin> 1.25 </xmin><xmax>8</xmax><ymin>2</ymin></bndbox>"
    shuffled += "<name>cat</name></object>"
    person = thing("person", more=thing("head", (1, 2, 3, 4), tag="part") + "<difficult>1</difficult>")

    # From the second file with the same tags on, the values are cut out without the XML parser.
    data = opened(tmp_path, *[xml(person, shuffled)] * 3, xml())

    assert column(data, "boxes") == [[[0, 0, 50, 50], [1.25, 2, 8, 9.5]]] * 3 + [[]]
    assert column(data, "difficult") == [[True, False]] * 3 + [[]]
    assert classes_of(data) == ["cat", "person"]
    assert data.transform(T.RandomHorizontalFlip(1))[0]["boxes"][0].tolist() == [50, 0, 100, 50]


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (('<?xml version="1.0" encoding="GBK"?>' + xml(thing("猫"))).encode("gbk"), "猫"),
        (("<?xml version='1.0' encoding='iso-8859-9'?>" + xml(thing("kuş"))).encode("iso-8859-9"), "kuş"),
        (('<?xml version="1.0" encoding="UTF-16"?>' + xml(thing("猫"))).encode("utf-16"), "猫"),
        ('<?xml version="1.0" encoding="UTF-16"?>' + xml(thing("猫")), "猫"),
        ('\ufeff\n<?xml version="1.0"?>\r\n' + xml(thing("\n  cat\n")), "cat"),
        (xml(thing("R&amp;D")), "R&D"),
        (xml(thing("<![CDATA[a<b]]>")), "a<b"),
        (xml(thing("a>b")), "a>b"),
        (xml(f"<!-- {thing('dog')} -->", thing(more="<attributes><name>x</name></attributes><difficult/>")), "cat"),
        (xml(thing(), size=(0, 0)), "cat"),
        (xml(thing(), "<object>\n</object>", size=("100.0", "")), "cat"),
        (('<?xml version="1.0" encoding="UTF-8"?>' + xml(thing("café"))).encode("cp1252"), "café"),
        (f"<annotation verified='yes'>{thing()}</annotation>", "cat"),
    ],
    ids=range(13),
)
def test_files_as_tools_write_them_give_their_objects(tmp_path, content, name):
    data = opened(tmp_path, content, content, content)

    assert (classes_of(data), column(data, "boxes")) == ([name], [[[0, 0, 50, 50]]] * 3)


@pytest.mark.parametrize(("size", "box"), [((100, 40), [30, 0, 40, 20]), ((40, 100), [0, 0, 20, 10])])
def test_boxes_turn_with_a_photo_whose_stored_size_is_stated(tmp_path, size, box):
    write(tmp_path, {"a.jpg": turned_photo(40, 100, 6), "a.xml": xml(thing(box=(0, 0, 20, 10)), size=size)})

    assert column(stoker.read_voc(tmp_path), "boxes") == [[box]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (xml(thing(), thing(box=(1, 2, 3))), ", object 2: its <bndbox> has no number as <ymax>"),
        (xml(thing(box=(1, "x", 3, 4))), ", object 1: its <bndbox> has no number as <ymin>"),
        (xml(thing(box=(30, 0, 10, 9))), ", object 1: its box .* ends before it begins"),
        (xml(thing("")), ", object 1: it has no name"),
        (xml(thing())[:-9], ", line 4: it is not valid XML"),
        (xml(thing()) + "more", ", line 5: it is not valid XML"),
        ("", ", line 1: it is not valid XML"),
        (xml(thing(tag="item")), ": it has a <bndbox> that is in no <object>"),
        ("<annotations/>", ": it holds <annotations>"),
        ('<!DOCTYPE a [<!ENTITY e "cat">]>' + xml(thing("&e;")), ": it declares entities"),
        (xml("<a>" * 32 + "</a>" * 32), ": it passes the limit of 32 levels"),
        (b'<?xml version="1.0" encoding="none"?><annotation>\xe9</annotation>', ": it is not text in none"),
    ],
    ids=range(12),
)
def test_a_bad_annotation_is_refused_with_its_file_and_place(tmp_path, content, message):
    with pytest.raises(stoker.DataError, match=r"2\.xml" + message):
        opened(tmp_path, xml(thing()), xml(thing()), content)


@pytest.mark.parametrize(
    ("files", "split", "message"),
    [
        (DEVKIT, "test", "no split 'test' with XML files. It has 'train', 'trainval', 'val', 'cat_trainval'"),
        (LAYOUTS["roboflow"][0], None, "would be mixed. Choose one, as in split='train'"),
        (DEVKIT | {"ImageSets/Main/val.txt": "b\nc"}, "val", r"val\.txt, line 2: 'c' has no picture"),
        (DEVKIT | {"ImageSets/Main/val.txt": "c", "JPEGImages/c.jpg": None}, "val", "'c' has no XML file"),
        (LAYOUTS["named splits"][0], None, "would be mixed. Choose one, as in split='pets_train'"),
        (LAYOUTS["an export each"][0], "default", "would be mixed. Choose one, as in split='train'"),
        ({"images/a.jpg": None, "xml/a.xml": xml(), "old/a.xml": xml()}, None, "has an XML file in each of"),
        (under("one", DEVKIT) | {"two/a.jpg": None, "two/a.xml": xml()}, None, "holds several datasets"),
        (tree("photos/", "notes/"), None, "images="),
        ({"a.xml": xml(), "a.jpg": None, "a.png": None}, None, "several pictures of its name"),
        ({"a.xml": xml(thing("Cat"), thing("cat")), "a.jpg": None}, None, "'Cat' and 'cat'"),
    ],
)
def test_a_folder_that_would_be_misread_is_refused(tmp_path, files, split, message):
    with pytest.raises(stoker.DataError, match=message):
        stoker.read_voc(write(tmp_path, files), split)


def test_a_picture_that_cvat_lists_without_a_file_has_no_objects(tmp_path):
    write(tmp_path, LAYOUTS["cvat"][0] | {"ImageSets/Main/default.txt": "c 1\na", "JPEGImages/c 1.jpg": None})

    assert column(stoker.read_voc(tmp_path, "default"), "labels") == [[], [0, 2]]


def test_lines_without_their_files_can_be_dropped(tmp_path):
    write(tmp_path, DEVKIT | {"ImageSets/Main/val.txt": "c\nb\nd", "JPEGImages/c.jpg": None})

    assert column(stoker.read_voc(tmp_path, "val", missing="drop"), "path") == ["b.PNG"]


def test_unlabelled_pictures_and_files_without_a_picture_are_left_out(tmp_path):
    write(tmp_path, {"a.jpg": None, "a.xml": xml(thing()), "later.jpg": None, "gone.xml": xml(thing())})

    with pytest.warns(stoker.StokerWarning, match=r"1 XML file without a picture .*gone\.xml"):
        assert column(stoker.read_voc(tmp_path), "path") == ["a.jpg"]
    assert column(stoker.read_voc(tmp_path, missing="keep"), "labels") == [[0], []]


def test_keeping_unlabelled_pictures_takes_none_of_another_split(tmp_path):
    write(tmp_path, tree("images/", "annotations/{}/") | {"images/sky.jpg": None})

    assert column(stoker.read_voc(tmp_path, "train", missing="keep"), "path") == ["a.jpg", "sky.jpg"]


def test_a_split_tells_of_files_that_belong_to_none(tmp_path):
    data = stoker.read_voc(write(tmp_path, DEVKIT | {"new/c.jpg": None, "new/c.xml": xml()}), "val")

    assert next(iter(data.tree.sources())).notes == ["Left out 1 XML file in folders that belong to no split."]


def test_a_flaw_stops_only_its_own_split_and_the_doctor_gets_them_all(tmp_path):
    bad = {"valid/b.xml": "<annotation>", "valid/c.xml": xml(thing(box=(9, 9, 1, 1)), thing("")), "valid/c.jpg": None}
    write(tmp_path, LAYOUTS["roboflow"][0] | bad)

    with late_refusals():
        flaws = next(iter(stoker.read_voc(tmp_path, "val").tree.sources())).annotations.flaws

    assert [flaw.kind for flaw in flaws] == ["other", "box", "class"]
    assert len(stoker.read_voc(tmp_path, "train")) == 1
    with pytest.raises(stoker.DataError, match=r"b\.xml, line 1"):
        stoker.read_voc(tmp_path, "val")


def test_files_are_parsed_once_for_all_splits_and_again_when_one_changes(tmp_path, monkeypatch):
    stoker.read_voc(write(tmp_path, DEVKIT), "train")
    with monkeypatch.context() as patch:
        patch.delattr(LabelFiles, "pieces")
        assert column(stoker.read_voc(tmp_path, "val"), "labels") == [[0, 2]]

    write(tmp_path, {"Annotations/a.xml": xml(thing("ant"), thing("dog"))})
    assert column(stoker.read_voc(tmp_path, "val"), "labels") == [[1, 3]]
    write(tmp_path, {"Annotations/c.xml": xml(thing("bee")), "JPEGImages/c.jpg": None})
    assert column(stoker.read_voc(tmp_path), "labels") == [[0, 3], [2, 4], [1]]
    (tmp_path / "Annotations/a.xml").unlink()
    assert column(stoker.read_voc(tmp_path), "labels") == [[1, 2], [0]]


@pytest.mark.parametrize(
    "files",
    [
        {"a.jpg": None, "a.xml": "<metadata><size>1</size></metadata>"},
        {"train/a.jpg": None, "train/a.xml": xml(thing("train")), "bus/b.jpg": None, "car/c.jpg": None},
    ],
)
def test_other_folders_of_pictures_are_not_taken_for_voc(tmp_path, files):
    assert format_of(write(tmp_path, files)).reader_name == "read_images"


def test_a_folder_without_splits_is_for_training_and_no_other_split(tmp_path):
    assert len(opened(tmp_path, xml(thing()), xml(thing("dog")), split="train")) == 2
    with pytest.raises(stoker.DataError, match="has no split 'val'"):
        stoker.read(tmp_path, split="val")
