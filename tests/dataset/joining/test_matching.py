import pytest

from stoker import DataError
from stoker.dataset.joining.mask_pairing import pair_masks
from stoker.dataset.joining.names import AMBIGUOUS, MISSING, match
from stoker.storage.files.found import Files


@pytest.mark.parametrize(
    ("name", "paths", "expected"),
    [
        ("a.png", ["A.png", "a.png"], 1),
        ("A.PNG", ["b.png", "a.png"], 1),
        ("scan", ["scan.nii.gz"], 0),
        ("1.2.3", ["1.2.dcm", "1.2.3.dcm"], 1),
        ("1.2", ["1.2.3"], MISSING),
        ("a.jpg", ["a.png"], MISSING),
        ("a.png", ["x/a.png", "a.png"], 1),
        ("a.png", ["x/a.png", "y/a.png"], AMBIGUOUS),
        ("x\\a", ["x/a.png", "y/a.png"], 0),
        ("a.png", ["banana.png"], MISSING),
        ("caf\xe9", ["cafe\u0301.png"], 0),
        ("\xc9.png", ["e\u0301.png", "E\u0301.png"], 1),
        ("e\u0301", ["x/\xc9.png", "x/\xe9.png"], 1),
        ("7", ["70.png", "007.png"], 1),
        ("7", ["07.png", "007.png"], AMBIGUOUS),
        ("07", ["7.png", "07.png"], 1),
        ("0", ["000.png"], 0),
        ("3/7.dcm", ["003/007.dcm"], 0),
        ("", ["a.png"], MISSING),
    ],
)
def test_a_name_takes_its_closest_file(name, paths, expected):
    assert match([name], paths).files.tolist() == [expected]


@pytest.mark.parametrize(
    ("names", "path"), [(["7", "007"], "007.png"), (["Ab", "aB"], "aB.png"), (["a.png", "x/a.png"], "x/a.png")]
)
def test_a_file_that_has_a_name_is_closed_to_looser_ones(names, path):
    assert match(names, [path, "other.png"]).files.tolist() == [MISSING, 0]


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        (["10.jpg", "2.jpg"], ["10.png", "2.png"]),
        (["a.b.jpg", "a.c.jpg"], ["a.b.png", "a.c.png"]),
        (["a.nii.gz", "b.nii"], ["a.nii", "b.nii.gz"]),
        (["a_0000.nii.gz", "b_0000.nii.gz"], ["a.nii.gz", "b.nii.gz"]),
        (["a.jpg", "b.jpg"], ["a_mask.gif", "b_mask.gif"]),
        (["volume-1.nii", "volume-2.nii"], ["segmentation-1.nii", "segmentation-2.nii"]),
        (["img0001.nii.gz", "img0002.nii.gz"], ["label0001.nii.gz", "label0002.nii.gz"]),
        (["1.jpg", "2.jpg"], ["1mask.png", "2mask.png"]),
        (["img1.jpg", "seg1.jpg"], ["img1.png", "seg1.png"]),
        (["x/1.jpg", "y/1.jpg"], ["x/1.png", "y/1.png"]),
        (["x/1.jpg", "y/2.jpg"], ["1.png", "2.png"]),
    ],
)
def test_masks_pair_by_name_and_not_by_place(images, masks):
    rows, mask_rows = pair_masks(Files.named("/images", images), Files.named("/masks", masks[::-1]))

    assert (rows.tolist(), mask_rows.tolist()) == ([0, 1], [1, 0])


@pytest.mark.parametrize(
    ("images", "masks", "message"),
    [
        (["a.jpg", "b.jpg"], ["a.png", "c.png"], "no mask for 1 of 2 files: b.jpg"),
        (["a.jpg"], ["a.png", "a.gif"], "a.jpg could take a.png or a.gif"),
        (["x/1.jpg", "y/1.jpg"], ["1.png"], "x/1.jpg shares 1.png with another"),
        ([f"{n}.jpg" for n in range(1000)], ["x.png"], "7.jpg and 992 more"),
    ],
)
def test_what_does_not_pair_is_listed(images, masks, message):
    with pytest.raises(DataError, match=message):
        pair_masks(Files.named("/images", images), Files.named("/masks", masks))


@pytest.mark.parametrize(("names", "path"), [(["aB", "Ab"], "ab.png"), (["07", "7"], "007.png")])
def test_two_ids_do_not_share_a_file_that_neither_spells(names, path):
    assert match(names, [path]).files.tolist() == [AMBIGUOUS, AMBIGUOUS]
    assert match([names[0], names[0], f"{names[0]}.png"], [path]).files.tolist() == [0, 0, 0]
