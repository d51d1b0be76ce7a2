"""Scans, masks and channels lie on one grid, or are refused."""

import itertools
import re

import nibabel
import numpy as np
import pytest
from nibabel.affines import from_matvec
from nibabel.eulerangles import euler2mat
from nibabel.orientations import axcodes2ornt, io_orientation, ornt_transform

from stoker import DataError, Loader, SampleError, concat, read_nifti
from stoker.core.errors import Refusal
from stoker.readers.axes import axes_of
from stoker.readers.nifti.reader import version_1_nifti
from tests.samples import assert_same

HEAD = np.arange(4 * 5 * 6, dtype=np.int16).reshape(4, 5, 6)
PLACE = from_matvec(np.diag([0.5, 2, 3]), [10, -20, 30])
ALL_AXES = ["".join(each) for lines in itertools.permutations(["RL", "AP", "SI"]) for each in itertools.product(*lines)]


def image(voxels=HEAD, affine=PLACE, axes=None):
    made = nibabel.Nifti1Image(voxels, affine)
    return made.as_reoriented(ornt_transform(io_orientation(affine), axcodes2ornt(axes))) if axes else made


def save(folder, **images):
    folder.mkdir(parents=True, exist_ok=True)
    for name, each in images.items():
        each.to_filename(folder / f"{name}.nii.gz")
    return folder


def paired(folder, mask, scan=None, **options):
    return read_nifti(save(folder / "images", a=scan or image()), save(folder / "labels", a=mask), **options)


def moved(shift=(0, 0, 0), scale=(1, 1, 1), angle=0):
    """The scan's affine, changed in its own voxels."""
    return PLACE @ from_matvec(euler2mat(angle) @ np.diag(scale), shift)


def with_forms(sform, qform, voxels=HEAD):
    made = nibabel.Nifti1Image(voxels, None)
    made.set_qform(qform, 0 if qform is None else 1)
    made.set_sform(sform, 0 if sform is None else 2)
    return made


def in_units(unit, per_millimetre):
    made = image(affine=np.diag([*[per_millimetre] * 3, 1]) @ PLACE)
    made.header.set_xyzt_units(unit)
    return made


MISPLACED = {
    "origin and spacing": image(affine=from_matvec(np.eye(3) * 2, [50, 50, 50])),
    "a voxel along": image(affine=moved((0, 0, 1))),
    "half a voxel along": image(affine=moved((0.5, 0, 0))),
    "spacing": image(affine=moved(scale=(1, 1.05, 1))),
    "no origin": image(affine=np.diag([0.5, 2, 3, 1])),
    "tilted": image(affine=moved(angle=0.1)),
    "mirrored about its first voxel": image(affine=moved(scale=(-1, 1, 1))),
    "only its qform fits": with_forms(moved((3, 0, 0)), PLACE),
    "a qform alone": with_forms(None, moved((3, 0, 0))),
    "another unit": in_units("meter", 1),
}
FITTING = {
    "rounded": image(affine=moved((0.01, -0.02, 0.01), (1.0001, 1, 1), 1e-4)),
    "never filled in": image(affine=None),
    "the identity": image(affine=np.eye(4)),
    "the identity of ITK": image(affine=np.diag([-1.0, -1, 1, 1])),
    "a qform alone": with_forms(None, PLACE),
    "a stale qform": with_forms(PLACE, moved((3, 0, 0))),
    "in microns": in_units("micron", 1000),
    "four axes": image(HEAD[..., None]),
    "floats": image(HEAD * 1.00001),
}


@pytest.mark.parametrize("kind", MISPLACED)
def test_a_mask_that_lies_elsewhere_is_refused_at_opening(tmp_path, kind):
    with pytest.raises(Refusal, match=r'labels/a\.nii\.gz does not lie where.*origin \(10, -20, 30\).*align="voxels"'):
        paired(tmp_path, MISPLACED[kind], in_units("mm", 1))

    assert_same(paired(tmp_path, MISPLACED[kind], align="voxels")[0]["mask"], HEAD.T.astype(np.int32))


@pytest.mark.parametrize("kind", FITTING)
def test_a_mask_that_differs_only_in_its_header_is_read(tmp_path, kind):
    assert_same(paired(tmp_path, FITTING[kind], in_units("mm", 1))[0]["mask"], HEAD.T.astype(np.int32))


def test_a_scan_at_the_identity_is_compared_with_its_mask_and_one_without_a_place_is_not(tmp_path):
    with pytest.raises(Refusal, match="does not lie where"):
        paired(tmp_path, image(), image(affine=np.eye(4)))

    assert_same(paired(tmp_path, image(), image(affine=None))[0]["mask"], HEAD.T.astype(np.int32))


def test_a_mask_without_a_unit_has_that_of_its_scan(tmp_path):
    scan = in_units("micron", 1000)

    assert_same(paired(tmp_path, image(affine=scan.affine), scan)[0]["mask"], HEAD.T.astype(np.int32))


def test_a_mask_may_follow_the_qform_of_its_scan_unless_that_gives_two_readings(tmp_path):
    registered = with_forms(moved((7, 1, 2), angle=0.2), PLACE)
    assert_same(paired(tmp_path, image(), registered)[0]["mask"], HEAD.T.astype(np.int32))

    torn = with_forms(image(axes="LAS").affine, PLACE)
    with pytest.raises(Refusal, match="sform and qform disagree"):
        paired(tmp_path, image(), torn)
    assert_same(paired(tmp_path, torn, torn)[0]["mask"], HEAD.T.astype(np.int32))


def test_the_rounding_of_a_quaternion_is_no_disagreement(tmp_path):
    dice, voxels = np.random.default_rng(0), np.zeros((512, 512, 1), np.uint8)
    for _ in range(10):
        affine = from_matvec(euler2mat(np.pi, *dice.normal(0, 0.01, 2)) * [0.7, 0.7, 5], dice.normal(0, 200, 3))

        assert len(paired(tmp_path, with_forms(None, affine, voxels), image(voxels, affine))) == 1


def test_a_file_outside_the_first_look_is_refused_when_read_and_never_replaced(tmp_path):
    same = {f"{row:02}": image() for row in range(70)}
    scans = save(tmp_path / "images", **same | {"03": image(axes="LAS")})
    data = read_nifti(scans, save(tmp_path / "labels", **same | {"01": image(affine=moved((2, 0, 0)))}))

    for row, why in ((1, "does not lie where"), (3, 'orient="RAS"')):
        with pytest.raises(SampleError, match=why):
            list(Loader(data.subset([0, row]), 2, on_error="replace"))


def test_one_head_on_two_sets_of_axes_is_refused_and_equal_once_turned(tmp_path):
    save(tmp_path, a=image(affine=np.eye(4)), b=image(affine=np.eye(4), axes="LAS"))

    with pytest.raises(Refusal, match=r'b\.nii\.gz are LAS.*a\.nii\.gz are RAS.*orient="RAS"'):
        read_nifti(tmp_path)
    for sample in read_nifti(tmp_path, orient="RAS"):
        assert_same(sample["volume"][..., 0], HEAD.T.astype(np.float32))
    assert_same(version_1_nifti(tmp_path)[1]["volume"][..., 0], HEAD[::-1].T.astype(np.float32))


def test_a_folder_of_one_orientation_stays_as_stored(tmp_path):
    tilted = image(affine=moved(angle=0.02), axes="LPS")
    save(tmp_path, a=image(axes="LPS"), b=tilted, c=image(HEAD[::-1, ::-1], None))

    assert [sample["volume"][..., 0].T.tolist() for sample in read_nifti(tmp_path)] == [HEAD[::-1, ::-1].tolist()] * 3


@pytest.mark.parametrize("orient", ["RAS", "lps", "SPL", "AIR"])
def test_volumes_masks_and_spacings_turn_as_nibabel_turns_them(tmp_path, orient):
    times = np.stack([HEAD, -HEAD], -1)
    scans = save(tmp_path / "images", **{axes: image(times, axes=axes) for axes in ALL_AXES})
    others = np.random.default_rng(0).permutation(ALL_AXES).tolist()
    masks = save(tmp_path / "labels", **{name: image(axes=axes) for name, axes in zip(ALL_AXES, others, strict=True)})
    expected = image(times, axes=orient.upper())

    data = read_nifti(scans, masks, orient=orient)

    assert data.column("spacing").tolist() == [list(expected.header.get_zooms()[2::-1])] * 48
    for sample in data:
        assert_same(sample["volume"].transpose(2, 1, 0, 3), expected.get_fdata(dtype="f4"))
        assert_same(sample["mask"], sample["volume"][..., 0].astype(np.int32))


def test_oblique_axes_get_the_codes_that_nibabel_gives():
    dice = np.random.default_rng(0)
    for _ in range(200):
        directions = euler2mat(*dice.uniform(-3, 3, 3)) * dice.uniform(0.2, 5, 3) * dice.choice([-1, 1], 3)

        assert axes_of(directions) == "".join(nibabel.aff2axcodes(from_matvec(directions)))


def test_orient_needs_three_axes_and_a_header_that_gives_them(tmp_path):
    save(tmp_path, a=image(affine=None))

    for orient in ("RLS", "RA", "xyz", True):
        with pytest.raises(ValueError, match="orient is"):
            read_nifti(tmp_path, orient=orient)
    with pytest.raises(Refusal, match="does not say which way"):
        read_nifti(tmp_path, orient="RAS")


def test_the_options_of_a_dataset_read_other_scans_onto_its_axes(tmp_path):
    trained = read_nifti(channels(tmp_path / "imagesTr"))
    save(tmp_path / "given", c_0000=image(axes="LPS"), c_0001=image(HEAD + 1, axes="LPS"))

    (given,) = read_nifti(tmp_path / "given", **trained.tree.sources()[0].reader_options(()))

    assert_same(given["volume"], trained[0]["volume"])
    unplaced = read_nifti(save(tmp_path / "mixed", a=image(), b=image(affine=None)))
    assert unplaced.tree.sources()[0].reader_options(())["orient"] is None


def test_a_cache_is_not_served_for_other_axes(tmp_path):
    save(tmp_path, a=image())

    firsts = [read_nifti(tmp_path, orient=axes).cache()[0]["volume"][0, 0, 0, 0] for axes in (None, "LAS")]

    assert firsts == [HEAD[0, 0, 0], HEAD[-1, 0, 0]]


def test_spacing_comes_from_an_sform_that_was_set_alone(tmp_path):
    save(tmp_path, a=with_forms(PLACE, None))

    assert read_nifti(tmp_path)[0]["spacing"].tolist() == [3, 2, 0.5]
    assert version_1_nifti(tmp_path)[0]["spacing"].tolist() == [1, 1, 1]


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("order", "<>")
def test_every_type_and_scaling_gives_what_nibabel_reads(tmp_path, kind, order):
    dice = np.random.default_rng(0)
    for dtype in ("u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f4", "f8"):
        shape = dice.integers(1, 4, dice.integers(1, 7)).tolist()
        limits = np.finfo("f4") if "f" in dtype else np.iinfo(dtype)
        extremes = np.array([limits.min, limits.max, 0, np.nan if "f" in dtype else 1], dtype)
        for voxels in (dice.choice(extremes, shape), dice.normal(5, 100, shape)):
            kind(voxels, PLACE, kind.header_class(endianness=order), dtype=dtype).to_filename(tmp_path / "a.nii")
            expected = nibabel.load(tmp_path / "a.nii", mmap=False).get_fdata().astype("f4")

            assert_same(read_nifti(tmp_path)[0]["volume"].transpose(2, 1, 0, 3).ravel("F"), expected.ravel("F"))


def test_a_mask_that_was_scaled_to_fit_its_type_gives_its_classes(tmp_path):
    classes = HEAD % 4 - 1
    mask = nibabel.Nifti1Image(classes.astype(np.float64), PLACE, dtype=np.uint8)

    assert_same(paired(tmp_path, mask)[0]["mask"], classes.T.astype(np.int32))


@pytest.mark.parametrize("value", [0.5, 1 / 255, np.nan, np.inf, 2.0**31])
def test_a_mask_whose_values_would_change_is_refused(tmp_path, value):
    data = paired(tmp_path, image(np.where(HEAD % 2, value, 0)))

    with pytest.raises(SampleError, match=r"labels/a\.nii\.gz.*holds"):
        list(Loader(data, on_error="replace"))


def test_a_value_beyond_float32_is_refused(tmp_path):
    with pytest.raises(SampleError, match=r"1e\+300, which float32 cannot"):
        read_nifti(save(tmp_path, a=image(np.full((2, 2), 1e300))))[0]


def channels(folder, cases="ab", count=2):
    return save(folder, **{f"{case}_{number:04}": image(HEAD + number) for case in cases for number in range(count)})


def firsts(data):
    return [sample["volume"][0, 0, 0].tolist() for sample in data]


@pytest.mark.parametrize("cases", [["case"], ["a", "b"], ["case_0000", "case_0001"], ["liver.a", "liver.b"]])
@pytest.mark.parametrize("count", [1, 2])
def test_numbered_files_with_one_mask_are_channels(tmp_path, cases, count):
    masks = save(tmp_path / "m", **{case: image(HEAD + row) for row, case in enumerate(cases)})

    data = read_nifti(channels(tmp_path / "s", cases, count), masks)

    assert firsts(data) == [list(range(count))] * len(cases)
    assert [sample["mask"][0, 0, 0] for sample in data] == list(range(len(cases)))
    assert data.column("path").tolist() == [f"{case}_0000.nii.gz" for case in cases]


def test_channels_may_share_a_folder_with_their_masks_or_be_chosen_by_a_glob(tmp_path):
    save(channels(tmp_path, count=3), a_seg=image(), b_seg=image())

    assert firsts(read_nifti(tmp_path, tmp_path)) == [[0, 1, 2]] * 2
    assert firsts(read_nifti(f"{tmp_path}/*_000[12].nii.gz", f"{tmp_path}/*_seg.nii.gz")) == [[1, 2]] * 2


@pytest.mark.parametrize("cases", ["a", "ab"])
def test_the_test_folder_of_nnunet_has_channels_without_masks(tmp_path, cases):
    assert firsts(read_nifti(channels(tmp_path / "imagesTs", cases))) == [[0, 1]] * len(cases)


def test_scans_that_are_simply_numbered_stay_apart(tmp_path):
    scans = channels(tmp_path / "imagesTr", ["scan"], 3)

    assert firsts(read_nifti(scans, channels(tmp_path / "m", ["scan"], 3))) == [[0], [1], [2]]
    assert len(read_nifti(tmp_path / "m")) == 3
    assert len(read_nifti(channels(tmp_path / "classes", ["ill", "well"], 3))) == 6


def test_numbers_that_could_be_either_are_refused(tmp_path):
    with pytest.raises(Refusal, match="channel_files=True or channel_files=False"):
        read_nifti(channels(tmp_path))

    assert firsts(read_nifti(tmp_path, channel_files=True)) == [[0, 1]] * 2
    assert firsts(read_nifti(tmp_path, channel_files=False)) == [[0], [1]] * 2
    assert len(read_nifti(save(tmp_path, a_0001=image(HEAD[:2])))) == 4


@pytest.mark.parametrize("lost", ["a_0000", "b_0001", "b_0002"])
def test_a_missing_channel_is_named(tmp_path, lost):
    (channels(tmp_path / "imagesTr", count=3) / f"{lost}.nii.gz").unlink()

    for masks in (None, save(tmp_path / "labelsTr", a=image(), b=image())):
        with pytest.raises(Refusal, match=rf"missing: {lost}\."):
            read_nifti(tmp_path / "imagesTr", masks)


def test_a_channel_is_turned_onto_the_first_or_refused(tmp_path):
    scans = save(channels(tmp_path / "imagesTs"), b_0001=image(HEAD + 1, axes="SLP"))
    assert_same(read_nifti(scans)[1]["volume"], read_nifti(scans)[0]["volume"])

    with pytest.raises(Refusal, match=r"b_0001\.nii\.gz does not lie where"):
        read_nifti(save(scans, b_0001=image(affine=moved((1, 0, 0)))))


def test_the_advice_for_a_missing_mask_works(tmp_path):
    scans, masks = channels(tmp_path / "s"), save(tmp_path / "m", b=image())

    with pytest.raises(DataError, match='missing="drop"'):
        read_nifti(scans, masks)
    assert read_nifti(scans, masks, missing="drop").column("path").tolist() == ["b_0000.nii.gz"]


@pytest.mark.parametrize(
    "names",
    [
        ["imagesTr/a_0000", "imagesTr/a_0001", "imagesTs/b_0000", "imagesTs/c_0000", "labelsTr/a"],
        ["north/images/a", "north/masks/a", "south/images/a", "south/masks/a"],
        ["a", "a_seg"],
        ["volume-1", "segmentation-1"],
    ],
)
def test_masks_are_not_read_as_scans_and_the_advice_pairs_them(tmp_path, names):
    for name in names:
        save((tmp_path / name).parent, **{name.rpartition("/")[2]: image(HEAD % 3)})

    with pytest.raises(Refusal, match="look like masks") as refusal:
        read_nifti(tmp_path)

    assert ["mask" in sample for sample in eval(re.search(r"read_nifti\(.*\)", str(refusal.value))[0])] == [True]
    assert len(read_nifti(f"{tmp_path}/**/*.nii.gz")) == len(names)


def test_scans_that_are_only_named_like_masks_and_masks_alone_are_read(tmp_path):
    assert len(read_nifti(save(tmp_path / "a", asl_label=image(HEAD / 7), asl_control=image(HEAD / 7)))) == 2
    assert len(read_nifti(save(tmp_path / "b", a_seg=image(), b_seg=image()))) == 2


def test_a_pair_of_header_and_image_is_not_left_out_unseen(tmp_path):
    (save(tmp_path, a=image()) / "sky.hdr").write_text("#?RADIANCE")
    assert len(read_nifti(tmp_path)) == 1

    nibabel.Nifti1Pair(HEAD, PLACE).to_filename(tmp_path / "b.img")
    with pytest.raises(Refusal, match=r"\.hdr and \.img"):
        read_nifti(tmp_path)
    assert len(read_nifti(f"{tmp_path}/*.nii.gz")) == 1


@pytest.mark.parametrize(("scan", "mask"), [("imaging", "segmentation"), ("{}_t1", "{}_seg")])
def test_a_scan_and_a_mask_that_have_a_folder_to_themselves_are_a_pair(tmp_path, scan, mask):
    for number, case in enumerate("abc"):
        save(tmp_path / case, **{scan.format(case): image(HEAD + number), mask.format(case): image(HEAD * 0 + number)})
    scans, masks = (str(tmp_path / "*" / f"{name.format('*')}.nii.gz") for name in (scan, mask))

    assert [(row["volume"].min(), row["mask"].max()) for row in read_nifti(scans, masks)] == [(0, 0), (1, 1), (2, 2)]
    (tmp_path / "b" / f"{mask.format('b')}.nii.gz").unlink()
    with pytest.raises(DataError, match="no mask for 1 of 3"):
        read_nifti(scans, masks)
    assert [row["mask"].max() for row in read_nifti(scans, masks, missing="drop")] == [0, 2]


def test_concat_refuses_scans_on_other_axes(tmp_path):
    ras, las = (read_nifti(save(tmp_path / axes, a=image(axes=axes))) for axes in ("RAS", "LAS"))
    unplaced = read_nifti(save(tmp_path / "none", a=with_forms(None, None)))

    for other in (las, las.subset([0]).map(lambda sample: {}), concat(unplaced, las)):
        with pytest.raises(Refusal, match='orient="RAS"'):
            concat(ras, other)
    turned = concat(ras, read_nifti(tmp_path / "LAS", orient="RAS"), unplaced)
    assert_same(turned[0]["volume"], turned[1]["volume"])
    assert len(concat(ras.select("path"), las.select("path"))) == 2


@pytest.mark.parametrize(
    ("sform", "codes", "spacing"),
    [
        (PLACE, (1, 1), [3, 2, 0.5]),
        (PLACE, (2, 0), [3, 2, 0.5]),
        (PLACE, (4, 1), [7] * 3),
        (np.eye(4), (2, 0), [7] * 3),
    ],
)
def test_spacing_follows_an_sform_that_was_changed_without_the_voxel_sizes(tmp_path, sform, codes, spacing):
    made = nibabel.Nifti1Image(HEAD, None)
    made.header.set_qform(np.diag([7, 7, 7, 1]), codes[1])
    made.header.set_sform(sform, codes[0])

    assert read_nifti(save(tmp_path, a=made))[0]["spacing"].tolist() == spacing
