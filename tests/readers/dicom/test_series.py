"""Slices become the volumes that were scanned, or are refused."""

import gzip
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest

from stoker import DataError, concat, read_dicom, read_nifti
from stoker.core.errors import Refusal
from stoker.readers.dicom.version_1 import version_1_dicom
from tests.readers.scans import AXIAL, item, save, scan, write_scan, write_slice
from tests.samples import assert_same

TWO = [[10, 11, 12], [20, 21, 22]]


def firsts(folder, read=read_dicom, **options):
    """The first value of each slice of each volume."""
    return [sample["volume"][:, 0, 0, 0].tolist() for sample in read(folder, True, "stored", **options)]


def write_series(folder, heights, base=0, **elements):
    for number, height in enumerate(heights):
        write_slice(folder / f"{base + number}.dcm", base + number, height, **elements)
    return folder


def write_enhanced(path, frames, **elements):
    """`frames` holds each one's value, height and functional groups."""
    groups = [item(PlanePositionSequence=[item(ImagePositionPatient=[0, 0, z])], **own) for _, z, own in frames]
    shared = [item(PlaneOrientationSequence=[item(ImageOrientationPatient=AXIAL)])]
    pixels = np.array([np.full((2, 2), value) for value, _, _ in frames], np.uint16)
    write_scan(path, pixels, PerFrameFunctionalGroupsSequence=groups, SharedFunctionalGroupsSequence=shared, **elements)


def gradient(number):
    direction = item(DiffusionGradientOrientation=[float(number), 0.0, 0.0])
    return {"MRDiffusionSequence": [item(DiffusionBValue=1000.0, DiffusionGradientDirectionSequence=[direction])]}


GROUPS = {
    "echo": lambda n, z: {"MREchoSequence": [item(EffectiveEchoTime=9.5 * n)]},
    "b-value": lambda n, z: {"MRDiffusionSequence": [item(DiffusionBValue=500.0 * n)]},
    "gradient": lambda n, z: gradient(n),
    "time": lambda n, z: {"FrameContentSequence": [item(TemporalPositionIndex=n)]},
    "stack": lambda n, z: {"FrameContentSequence": [item(StackID=str(n))]},
    "dimension": lambda n, z: {"FrameContentSequence": [item(DimensionIndexValues=[1, z + 1, n])]},
    "phase": lambda n, z: {"MRImageFrameTypeSequence": [item(ComplexImageComponent=["MAGNITUDE", "PHASE"][n - 1])]},
    "heartbeat": lambda n, z: {"CardiacSynchronizationSequence": [item(NominalCardiacTriggerDelayTime=40.0 * n + z)]},
}
ELEMENTS = {
    "echo": lambda n, z: {"EchoNumbers": n},
    "echo time": lambda n, z: {"EchoTime": 5 * n},
    "b-value": lambda n, z: {"DiffusionBValue": 500.0 * n, "AcquisitionNumber": z % 2},
    "acquisition": lambda n, z: {"AcquisitionNumber": n},
    "phase": lambda n, z: {"ImageType": ["ORIGINAL", "PRIMARY", "MP"[n - 1]]},
    "heartbeat": lambda n, z: {"TriggerTime": 40 * n + 30 * z},
    "clock": lambda n, z: {"AcquisitionTime": f"12{n:02}{z:02}"},
    "study": lambda n, z: {"StudyInstanceUID": f"1.{n}"},
}


@pytest.mark.parametrize("kind", GROUPS)
def test_an_enhanced_file_gives_a_volume_for_each_repeat(tmp_path, kind):
    frames = [(10 * n + z, z, GROUPS[kind](n, z)) for z in (1, 0, 2) for n in (2, 1)]
    write_enhanced(tmp_path / "a.dcm", frames)

    assert firsts(tmp_path) == TWO


@pytest.mark.parametrize("kind", ELEMENTS)
def test_a_series_gives_a_volume_for_each_repeat(tmp_path, kind):
    for n in (1, 2):
        for z in range(3):
            write_slice(tmp_path / f"{z}{n}.dcm", 10 * n + z, z, **ELEMENTS[kind](n, z))

    assert firsts(tmp_path) == TWO


def test_private_b_values_part_a_series(tmp_path):
    for n in (1, 2):
        for z in range(3):
            dataset = scan([[10 * n + z]], ImagePositionPatient=[0, 0, z], ImageOrientationPatient=AXIAL)
            dataset.private_block(0x43, "GEMS_PARM_01", create=True).add_new(0x39, "IS", [500 * n, 8, 0, 0])
            save(tmp_path / f"{n}{z}.dcm", dataset)

    assert firsts(tmp_path) == TWO


def test_slices_that_nothing_parts_are_refused(tmp_path):
    write_enhanced(tmp_path / "a.dcm", [(10 * n + z, z, {}) for z in range(3) for n in (1, 2)])

    with pytest.raises(Refusal, match=r'(?s)a\.dcm \(frame 0\) and a\.dcm \(frame 1\) lie in the same.*="keep"'):
        read_dicom(tmp_path, series=True)
    assert firsts(tmp_path, irregular="keep") == [[10, 20, 11, 21, 12, 22]]


def test_version_1_bundles_get_the_volumes_that_they_were_trained_on(tmp_path):
    write_enhanced(tmp_path / "a.dcm", [(10 * n + z, z, GROUPS["echo"](n, z)) for z in range(2) for n in (1, 2)])
    write_series(tmp_path / "b", [0, 2, 6])

    assert firsts(tmp_path, version_1_dicom) == [[10, 20, 11, 21], [0, 1, 2]]
    assert version_1_dicom(tmp_path, True).column("spacing")[:, 0].tolist() == [1, 2]


def test_an_echo_that_lacks_its_last_slice_is_refused(tmp_path):
    write_series(tmp_path, range(3), 10, EchoNumbers=1)
    write_series(tmp_path, range(2), 20, EchoNumbers=2)

    with pytest.raises(Refusal, match=r"20\.dcm has 2 slices.*EchoNumbers"):
        read_dicom(tmp_path, series=True)


def test_acquisitions_may_cover_different_lengths(tmp_path):
    write_series(tmp_path, range(3), 10, AcquisitionNumber=1)
    write_series(tmp_path, range(2), 20, AcquisitionNumber=2)

    assert firsts(tmp_path) == [[10, 11, 12], [20, 21]]


def test_labels_that_change_along_one_volume_do_not_part_it(tmp_path):
    for z in range(4):
        labels = {"AcquisitionNumber": z // 2, "StudyInstanceUID": f"1.{z}", "TriggerTime": z, "EchoTime": z % 2}
        write_slice(tmp_path / f"{z // 2}/{z}.dcm", z, z, **labels)

    assert firsts(tmp_path) == [[0, 1, 2, 3]]


def test_echoes_without_places_are_parted(tmp_path):
    for number in range(6):
        z, echo = number % 3, number // 3 + 1
        write_scan(tmp_path / f"{number}.dcm", [[10 * echo + z]], InstanceNumber=number, EchoNumbers=echo)

    assert firsts(tmp_path) == TWO


def test_the_time_slots_of_a_gated_scan_are_parted(tmp_path):
    write_scan(tmp_path / "a.dcm", np.array(TWO, "u2").reshape(6, 1, 1), TimeSlotVector=[1, 1, 1, 2, 2, 2])

    assert firsts(tmp_path) == TWO


def test_stacks_that_lie_apart_are_volumes_of_their_own(tmp_path):
    frames = [(10 * n + z, 50 * n + z, GROUPS["stack"](n, z)) for n in (1, 2) for z in range(3)]
    write_enhanced(tmp_path / "a.dcm", frames)

    assert firsts(tmp_path) == TWO


def test_the_files_of_a_concatenation_are_one_volume(tmp_path):
    for part in (0, 1):
        frames = [(z, z, {}) for z in (part, part + 2)]
        write_enhanced(tmp_path / f"{part}", frames, ConcatenationUID="1.5", ConcatenationFrameOffsetNumber=2 * part)

    assert firsts(tmp_path) == [[0, 1, 2, 3]]


def test_a_localizer_in_the_plane_of_its_series_stays_out(tmp_path):
    write_slice(write_series(tmp_path, range(3)) / "scout.dcm", 9, 3, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])

    assert firsts(tmp_path) == [[0, 1, 2], [9]]


def test_scans_that_were_anonymised_alike_stay_apart_by_folder(tmp_path):
    write_series(tmp_path / "a", [0, 2, 4], 10)
    write_series(tmp_path / "b", [0.5, 2.5, 4.5], 20)

    assert firsts(tmp_path) == TWO


@pytest.mark.parametrize(("start", "expected"), [(0, TWO), (3, [TWO[0] + TWO[1]])])
def test_folders_that_fit_together_are_one_series_only_if_they_carry_on_its_count(tmp_path, start, expected):
    for z in range(3):
        write_slice(tmp_path / f"a/{z}.dcm", 10 + z, z, InstanceNumber=z)
        write_slice(tmp_path / f"b/{z}.dcm", 20 + z, 3 + z, InstanceNumber=start + z)

    assert firsts(tmp_path) == expected


def test_two_modalities_are_not_one_series(tmp_path):
    write_series(tmp_path, range(3), 10, series="", Modality="CT")
    write_series(tmp_path, range(3, 6), 20, series="", Modality="MR")

    assert firsts(tmp_path) == TWO


def test_the_views_of_an_x_ray_are_no_slices_and_those_of_tomosynthesis_are(tmp_path):
    for view in (1, 2):
        write_scan(tmp_path / f"{view}.dcm", [[view]], Modality="MG", SeriesInstanceUID="1.5", InstanceNumber=view)
    write_series(tmp_path / "slices", range(3), 10, Modality="MG")

    assert firsts(tmp_path) == [[1], [2], [10, 11, 12]]
    assert firsts(tmp_path, version_1_dicom) == [[1, 2], [10, 11, 12]]


@pytest.mark.parametrize("series", [False, True])
def test_no_file_falls_on_both_sides_of_a_split(tmp_path, series):
    for name in "ab":
        write_enhanced(tmp_path / f"{name}.dcm", [(z, z, GROUPS["echo"](n, z)) for z in range(2) for n in (1, 2)])
        write_slice(tmp_path / f"single/{name}.dcm", 0, 0, series=f"1.{ord(name)}")
    data = read_dicom(f"{tmp_path}/*.dcm", series)

    with pytest.raises(DataError, match="group="):
        data.split(0.5, 0.5)
    assert [len(set(part.column("path"))) for part in data.split(0.5, 0.5, group="path")] == [1, 1]
    assert list(map(len, read_dicom(tmp_path / "single", series).split(0.5, 0.5))) == [1, 1]


def test_a_copy_of_a_file_is_left_out_and_another_image_in_its_place_is_refused(tmp_path):
    copy = Path(shutil.copy(write_series(tmp_path, range(3)) / "1.dcm", tmp_path / "copy.dcm"))
    assert firsts(tmp_path) == [[0, 1, 2]]
    assert read_dicom(tmp_path, series=True).tree.root.notes() == ["Left out 1 duplicate file: copy.dcm."]

    copy.write_bytes(copy.read_bytes()[:-1] + b"\7")
    with pytest.raises(Refusal, match=r"1\.dcm and copy\.dcm lie in the same place"):
        read_dicom(tmp_path, series=True)


@pytest.mark.parametrize(
    ("places", "why", "step"),
    [
        ([0, 2, 6, 8], r"gap of 4 mm between 1\.dcm and 2\.dcm, where 2 is usual", np.nan),
        ([0, 0.05, 0.15, 0.2], "gap of 0.1 mm", np.nan),
        ([0, 2.5, 5, 10, 15], "gap of 5 mm", np.nan),
        (np.cumsum([5] * 10 + [5.4] * 10).tolist(), "gap of", np.nan),
        ([[9 * (z > 1), 0, z] for z in range(4)], "3 mm to the side", 1),
    ],
    ids=["missing", "missing and thin", "two thicknesses", "drifting", "two stations"],
)
def test_a_series_off_an_even_grid_is_refused_kept_or_dropped(tmp_path, places, why, step):
    write_series(tmp_path, places)
    write_series(tmp_path / "even", range(2), 50, series="1.9")

    with pytest.raises(Refusal, match=rf'(?s){why}.*irregular="keep".*irregular="drop"'):
        read_dicom(tmp_path, series=True)

    assert firsts(tmp_path, irregular="keep") == [list(range(len(places))), [50, 51]]
    assert_same(read_dicom(tmp_path, True, irregular="keep")[0]["spacing"], np.float32([step, 0.5, 0.75]))
    assert firsts(tmp_path, irregular="drop") == [[50, 51]]


def test_the_slices_of_a_tilted_gantry_are_stacked_as_they_were_scanned(tmp_path):
    write_series(tmp_path, [0, 5, 10, 15], orientation=[1, 0, 0, 0, 0.96, -0.28])

    assert firsts(tmp_path) == [[0, 1, 2, 3]]
    assert read_dicom(tmp_path, series=True)[0]["spacing"].tolist() == pytest.approx([4.8, 0.5, 0.75])


def test_a_slice_missing_between_two_folders_is_a_gap(tmp_path):
    write_series(tmp_path / "a", [0, 1])
    write_series(tmp_path / "b", [3, 4])

    with pytest.raises(Refusal, match="gap of 2 mm"):
        read_dicom(tmp_path, series=True)


def test_rounded_positions_and_oblique_directions_are_even(tmp_path):
    write_series(tmp_path / "a", np.round(0.625 * np.arange(17), 1).tolist())
    across, down, normal = nibabel.eulerangles.euler2mat(0.1, 0.2, 0.3)
    places = np.round(np.outer(np.arange(40), 5 * normal) + 100, 2).tolist()
    write_series(tmp_path / "b", places, series="1.9", orientation=np.round([*across, *down], 4).tolist())

    assert read_dicom(tmp_path, series=True).column("spacing")[:, 0].tolist() == pytest.approx([0.625, 5], 2e-3)


def test_slices_of_another_pixel_spacing_are_refused(tmp_path):
    for z, size in enumerate([0.5, 0.50001, 0.7]):
        place = {"ImagePositionPatient": [0, 0, z], "ImageOrientationPatient": AXIAL}
        write_scan(tmp_path / f"{z}.dcm", [[z]], PixelSpacing=[size, size], **place)

    with pytest.raises(Refusal, match=r"1\.dcm and 2\.dcm differ in PixelSpacing"):
        read_dicom(tmp_path, series=True)


@pytest.mark.parametrize(("numbers", "why"), [([None, None], "no position or number"), ([1, 2, 4], "InstanceNumber")])
def test_slices_without_places_need_their_numbers(tmp_path, numbers, why):
    for slot, number in enumerate(numbers):
        write_scan(tmp_path / f"{slot}.dcm", [[slot]], InstanceNumber=number)

    with pytest.raises(Refusal, match=why):
        read_dicom(tmp_path, series=True)
    with pytest.raises(Refusal, match="Leave out orient="):
        read_dicom(tmp_path, series=True, irregular="keep", orient="LPS")


def write_head(folder, head, series):
    """A nibabel image as DICOM, whose x and y point the other way."""
    affine = np.diag([-1, -1, 1, 1]) @ head.affine
    sizes = np.linalg.norm(affine[:3, :3], axis=0)
    plane = {
        "ImageOrientationPatient": (affine[:3, :2] / sizes[:2]).T.ravel().tolist(),
        "PixelSpacing": [sizes[1], sizes[0]],
    }
    for k, pixels in enumerate(np.asarray(head.dataobj).T):
        position = (affine @ [0, 0, k, 1])[:3].tolist()
        write_scan(folder / f"{k}.dcm", pixels, ImagePositionPatient=position, SeriesInstanceUID=series, **plane)


def test_series_that_are_mirrored_in_one_plane_are_refused_and_equal_once_turned(tmp_path):
    head = nibabel.Nifti1Image(np.arange(24, dtype="u2").reshape(2, 3, 4), np.diag([0.5, 2, 3, 1]))
    for number, axes in enumerate(["LPS", "PIR", "LIP"]):
        write_head(tmp_path / axes, head.as_reoriented(turn_to(axes)), f"1.{number}")
    assert len(read_dicom(tmp_path, series=True)) == 3
    write_head(tmp_path / "RAS", head, "1.9")

    with pytest.raises(Refusal, match='orient="LPS"'):
        read_dicom(tmp_path, series=True)
    for axes in ("LPS", "RAS", "SLA"):
        data, expected = read_dicom(tmp_path, True, "stored", orient=axes), head.as_reoriented(turn_to(axes))
        assert data.schema["volume"].shape[3] == 1
        assert data.column("spacing").tolist() == [list(expected.header.get_zooms()[::-1])] * 4
        for sample in data.cache():
            assert_same(sample["volume"][..., 0].T, np.asarray(expected.dataobj))


def test_the_options_of_a_dataset_read_other_series_onto_its_axes(tmp_path):
    head = nibabel.Nifti1Image(np.arange(24, dtype="u2").reshape(2, 3, 4), np.diag([0.5, 2, 3, 1]))
    write_head(tmp_path / "trained", head, "1.1")
    write_head(tmp_path / "given", head.as_reoriented(turn_to("LPS")), "1.2")
    trained = read_dicom(tmp_path / "trained", series=True, window=(10, 20))

    given = read_dicom(tmp_path / "given", **trained.tree.sources()[0].reader_options(()))

    assert_same(given[0]["volume"], trained[0]["volume"])


def turn_to(axes):
    return nibabel.orientations.ornt_transform(*map(nibabel.orientations.axcodes2ornt, ("RAS", axes)))


def test_a_real_enhanced_scan_is_one_even_volume(tmp_path):
    packed = Path(nibabel.__file__).parent / "nicom/tests/data/philips_mprage.dcm.gz"
    (tmp_path / "a.dcm").write_bytes(gzip.decompress(packed.read_bytes()))

    data = read_dicom(tmp_path, series=True)

    assert data.schema["volume"].shape == (176, 256, 256, 1)
    assert data.column("spacing").tolist() == [pytest.approx([1, 1, 1], 1e-3)]


def test_slices_that_were_each_given_a_series_of_their_own_are_one_volume(tmp_path):
    for n in range(4):
        write_slice(tmp_path / f"anonymised/{n}.dcm", n, 2 * n, f"1.2.{n}", InstanceNumber=n + 1)
        write_slice(tmp_path / f"planned/{n}.dcm", n, 2 * n, f"1.2.{n}", InstanceNumber=1)
        write_slice(tmp_path / f"numbered/{n}.dcm", n, 2 * n, f"1.2.{n}", InstanceNumber=n + 1, SeriesNumber=n + 1)

    assert firsts(tmp_path / "anonymised") == [[0, 1, 2, 3]]
    assert firsts(tmp_path / "planned") == firsts(tmp_path / "numbered") == [[0], [1], [2], [3]]
    assert len(firsts(tmp_path / "anonymised", version_1_dicom)) == 4


def test_concat_refuses_series_that_are_mirrored_and_takes_other_planes(tmp_path):
    head = nibabel.Nifti1Image(np.arange(24, dtype="u2").reshape(2, 3, 4), np.diag([0.5, 2, 3, 1]))
    head.to_filename(tmp_path / "ras.nii")
    for axes in ("LPS", "PIR", "RAS"):
        write_head(tmp_path / axes, head.as_reoriented(turn_to(axes)), "1.1")
    axial, sagittal, mirrored = (read_dicom(tmp_path / axes, series=True) for axes in ("LPS", "PIR", "RAS"))

    for other in (mirrored, read_nifti(tmp_path / "ras.nii")):
        with pytest.raises(Refusal, match="cannot concat: the axes of the scans in dataset 1 are RAS"):
            concat(concat(sagittal, axial), other)
    turned = concat(*(read_dicom(tmp_path / axes, series=True, orient="LPS") for axes in ("LPS", "RAS")))
    assert_same(turned[0]["volume"], turned[1]["volume"])


@pytest.mark.parametrize("heights", [(3, 4), (1, 2)])
def test_a_segment_of_one_slice_is_a_volume_of_its_own(tmp_path, heights):
    places = [(1, 0), (1, 1), (1, 2), (2, heights[0]), (3, heights[1])]
    frames = [(n, z, {"SegmentIdentificationSequence": [item(ReferencedSegmentNumber=n)]}) for n, z in places]
    write_enhanced(tmp_path / "a.dcm", frames)

    assert firsts(tmp_path) == [[1, 1, 1], [2], [3]]
