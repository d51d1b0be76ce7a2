"""Values follow PS3.3, in the corners where writers and pydicom's own helpers differ from it."""

import gzip
from pathlib import Path

import nibabel
import numpy as np
import pytest
from pydicom import dcmread, uid
from pydicom.pixels import apply_modality_lut, pixel_array

from stoker import read_dicom
from stoker.core.errors import Refusal
from stoker.readers.dicom.version_1 import version_1_dicom
from tests.readers.facts import whole
from tests.readers.scans import item, save, scan, write_scan
from tests.samples import assert_same

SYNTAXES = [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian]


def flat(data):
    return whole(data, "image").ravel().tolist()


def table(count, first, bits, data, form="US"):
    made = item()
    made.add_new("LUTDescriptor", form, [count, first, bits])
    made.add_new("LUTData", *(("OW", data.tobytes()) if isinstance(data, np.ndarray) else ("US", data)))
    return [made]


def saved(folder, dataset, syntax):
    dataset.file_meta.TransferSyntaxUID = syntax
    return save(folder / "a.dcm", dataset)


def x_ray(folder, relationship, **elements):
    squares = table(256, 0, 16, np.arange(256, dtype="<u2") ** 2)
    pixels = np.array([[0, 51, 102, 255]], np.uint8)
    return write_scan(
        folder / "a.dcm", pixels, PixelIntensityRelationship=relationship, ModalityLUTSequence=squares, **elements
    )


@pytest.mark.parametrize("relationship", ["LOG", "DISP"])
@pytest.mark.parametrize("kind", [uid.XRayAngiographicImageStorage, uid.XRayRadiofluoroscopicImageStorage])
@pytest.mark.parametrize(
    "view",
    [{}, {"WindowCenter": 128, "WindowWidth": 256}, {"VOILUTSequence": table(256, 0, 8, list(range(256)))}],
    ids=["range", "window", "table"],
)
def test_an_angiogram_is_displayed_from_its_stored_values(tmp_path, relationship, kind, view):
    path = x_ray(tmp_path, relationship, SOPClassUID=kind, **view)

    assert flat(read_dicom(path)) == pytest.approx([0, 0.2, 0.4, 1])
    assert flat(read_dicom(path, window=(51, 102))) == [0, 0.5, 1, 1]
    assert flat(read_dicom(path, values="modality")) == [0, 51**2, 102**2, 255**2]


def test_other_x_rays_and_version_1_bundles_apply_the_modality_table(tmp_path):
    squared = pytest.approx([0, 0.04, 0.16, 1])

    assert flat(read_dicom(x_ray(tmp_path, "LOG", Modality="DX"))) == squared
    assert flat(version_1_dicom(x_ray(tmp_path, "LOG", Modality="XA"))) == squared


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize(
    ("dtype", "intercept", "first", "form"),
    [
        ("u2", -1024, -1024, "SS"),
        ("u2", -1024, -1024, "US"),
        ("i2", 0, -1024, "US"),
        ("u2", 0, 40000, "US"),
        ("u2", -1024, 40000, "US"),
        ("i2", 32768, 40000, "US"),
    ],
)
def test_a_display_table_starts_where_its_inputs_can_lie(tmp_path, syntax, dtype, intercept, first, form):
    ramp = table(4096, first % 65536 if form == "US" else first, 12, np.arange(4096, dtype="<u2"), form)
    pixels = (np.array([[0, 819, 4095]]) + first - intercept).astype(dtype)
    dataset = scan(pixels, RescaleSlope=1, RescaleIntercept=intercept, VOILUTSequence=ramp)

    assert flat(read_dicom(saved(tmp_path, dataset, syntax))) == pytest.approx([0, 0.2, 1])


def test_version_1_bundles_keep_the_sign_that_pydicom_gives(tmp_path):
    ramp = table(4096, -1024, 12, np.arange(4096, dtype="<u2"), "SS")
    dataset = scan([[0, 819, 4095]], RescaleSlope=1, RescaleIntercept=-1024, VOILUTSequence=ramp)

    assert flat(version_1_dicom(saved(tmp_path, dataset, uid.ImplicitVRLittleEndian))) == [0, 0, 0]


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize(
    ("descriptor", "data", "expected"),
    [
        ((0, 0, 16), np.arange(65536, dtype="<u2")[::-1], [65535, 65534, 65533, 0]),
        ((0, 0, 16), np.arange(65535, dtype="<u2"), [0, 1, 2, 65534]),
        ((4, 0, 8), np.array([5, 6, 7, 8], "u1"), [5, 6, 7, 8]),
        ((4, 0, 8), np.array([5, 6, 7, 8], "<u2"), [5, 6, 7, 8]),
        ((4, 0, 8), [0x0605, 0x0807], [5, 6, 7, 8]),
        ((3, 1, 16), [500, 600, 700], [500, 500, 600, 700]),
        ((1, 0, 16), [9], [9, 9, 9, 9]),
    ],
    ids=["65536", "one short", "bytes", "bytes in words", "bytes as numbers", "numbers", "one"],
)
def test_table_entries_are_read_however_they_are_packed(tmp_path, syntax, descriptor, data, expected):
    dataset = scan([[0, 1, 2, 65535]], ModalityLUTSequence=table(*descriptor, data))

    assert flat(read_dicom(saved(tmp_path, dataset, syntax), values="modality")) == expected


def test_an_empty_display_table_gives_way_to_the_window(tmp_path):
    write_scan(tmp_path / "a.dcm", [[0, 5, 20]], VOILUTSequence=[item()], WindowCenter=5.5, WindowWidth=11)

    assert flat(read_dicom(tmp_path)) == [0, 0.5, 1]


def test_padding_that_is_stated_with_the_wrong_sign_is_still_padding(tmp_path):
    dataset = scan(np.array([[-2000, 0, 50, 100]], np.int16))
    dataset.add_new("PixelPaddingValue", "US", 65536 - 2000)

    assert flat(read_dicom(save(tmp_path / "a.dcm", dataset))) == [0, 0, 0.5, 1]


def test_the_padding_of_floats_does_not_stretch_the_range(tmp_path):
    floats = np.array([-1e9, 0, 1, 2], "<f4").tobytes()
    dataset = scan([[0] * 4], BitsAllocated=32, FloatPixelData=floats, FloatPixelPaddingValue=-1e9)
    del dataset.PixelData, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation

    assert flat(read_dicom(save(tmp_path / "a.dcm", dataset))) == [0, 0, 0.5, 1]


@pytest.mark.parametrize("pixels", [[0x0010, 0xFFF0], [0x0001, 0x0FFF]])
def test_twelve_bits_are_found_under_a_high_bit_of_fifteen(tmp_path, pixels):
    write_scan(tmp_path / "a.dcm", [pixels], BitsStored=12, HighBit=15)

    assert flat(read_dicom(tmp_path, values="stored")) == [1, 4095]


def test_an_inverse_presentation_shape_inverts_once(tmp_path):
    for colours in ("MONOCHROME1", "MONOCHROME2"):
        write_scan(tmp_path / f"{colours}.dcm", [[0, 10]], colours, PresentationLUTShape="INVERSE")

    assert flat(read_dicom(tmp_path)) == [1, 0, 1, 0]


def test_a_dose_is_in_grays_on_its_own_grid(shared):
    path = shared / "dicom-files/rtdose.dcm"

    (sample,) = read_dicom(path, series=True, values="modality")

    np.testing.assert_allclose(sample["volume"][..., 0], pixel_array(path) * 1e-6, rtol=1e-6)
    assert sample["spacing"].tolist() == [5, 10, 10]
    assert version_1_dicom(path, True, "modality")[0]["volume"].max() == 1254000


def test_each_frame_has_its_own_tags(tmp_path):
    frames = [item(MREchoSequence=[item(EffectiveEchoTime=time)]) for time in (5.0, 10.0)] + [item()]
    write_scan(tmp_path / "a.dcm", np.ones((3, 2, 2), "u2"), PerFrameFunctionalGroupsSequence=frames, PatientID="7")

    data = read_dicom(tmp_path, tags=["EffectiveEchoTime", "PatientID", "TransferSyntaxUID"])

    assert_same(data.column("EffectiveEchoTime"), np.array([5, 10, np.nan]))
    assert data.column("PatientID").tolist() == ["7"] * 3
    assert data.column("TransferSyntaxUID").tolist() == [uid.ExplicitVRLittleEndian] * 3


@pytest.mark.parametrize("series", [False, True])
def test_a_siemens_mosaic_is_refused_by_name(tmp_path, series):
    packed = Path(nibabel.__file__).parent / "nicom/tests/data/siemens_dwi_0.dcm.gz"
    write_scan(tmp_path / "b.dcm", [[1]], ImageType=["ORIGINAL", "PRIMARY", "M", "ND"], Manufacturer="SIEMENS")
    assert len(read_dicom(tmp_path, series)) == 1
    (tmp_path / "a.dcm").write_bytes(gzip.decompress(packed.read_bytes()))

    with pytest.raises(Refusal, match=r'(?s)a\.dcm: it is a Siemens mosaic.*irregular="drop"'):
        read_dicom(tmp_path, series)
    data = read_dicom(tmp_path, series, irregular="drop")
    assert data.column("path").tolist() == ["b.dcm"]
    assert set(data.schema["volume" if series else "image"].shape) == {1}
    assert len(read_dicom(tmp_path, series, irregular="keep")) == 2


def test_colours_that_are_not_converted_are_refused(tmp_path):
    write_scan(tmp_path / "a.dcm", np.ones((2, 2, 3), "u1"), "RGB", PhotometricInterpretation="HSV")

    with pytest.raises(Refusal, match="colours are HSV"):
        read_dicom(tmp_path)


@pytest.mark.parametrize("syntax", [*SYNTAXES, uid.DeflatedExplicitVRLittleEndian, uid.RLELossless])
def test_every_depth_and_rescaling_gives_what_pydicom_reads(tmp_path, syntax):
    dice = np.random.default_rng(0)
    for number, dtype in enumerate(["u1", "i1", "u2", "i2"] * 4):
        bits = 8 * int(dtype[1]) - int(dice.integers(7))
        lowest = -(2 ** (bits - 1)) if dtype[0] == "i" else 0
        pixels = dice.choice([lowest, 0, 1, lowest + 2**bits - 1], dice.integers(2, 5, 3)).astype(dtype)
        slope, intercept = dice.choice([1, -2, 1e-5]), dice.choice([0, -1024, 0.25])
        dataset = scan(pixels, bits=bits, RescaleSlope=slope, RescaleIntercept=intercept)
        if syntax.is_compressed:
            dataset.compress(syntax, encoding_plugin="pydicom")
        path = saved(tmp_path / str(number), dataset, syntax)

        assert_same(whole(read_dicom(path, values="stored"), "image")[..., 0], pixels)
        expected = apply_modality_lut(dcmread(path).pixel_array, dataset).astype(np.float32)
        assert_same(whole(read_dicom(path, values="modality"), "image")[..., 0], expected)


def test_a_slope_of_zero_does_not_blank_the_image(tmp_path):
    path = write_scan(tmp_path / "a.dcm", [[3, 5]], RescaleSlope=0, RescaleIntercept=-1)

    assert flat(read_dicom(path, values="modality")) == [2, 4]
    assert flat(version_1_dicom(path, values="modality")) == [-1, -1]


@pytest.mark.parametrize("syntax", [*SYNTAXES, uid.RLELossless])
def test_frames_that_the_header_does_not_count_are_not_lost(tmp_path, syntax):
    dataset = scan(np.ones((3, 4, 4), np.uint16))
    if syntax.is_compressed:
        dataset.compress(syntax)
    assert len(read_dicom(saved(tmp_path / "counted", dataset, syntax))) == 3
    del dataset.NumberOfFrames
    path = saved(tmp_path, dataset, syntax)

    with pytest.raises(Refusal, match="holds 3 frames, but its header gives 1"):
        read_dicom(path)
    assert len(read_dicom(path, irregular="keep")) == 1


@pytest.mark.parametrize("syntax", [*SYNTAXES, uid.DeflatedExplicitVRLittleEndian])
@pytest.mark.parametrize("size", [(3, 5), (4, 4), (7, 7)])
def test_frames_of_one_bit_need_not_start_on_a_byte(tmp_path, syntax, size):
    frames = np.random.default_rng(0).integers(0, 2, (9, *size), np.uint8)
    file = dcmread(write_scan(tmp_path / "a.dcm", frames[0]))
    file.NumberOfFrames, file.BitsAllocated, file.BitsStored, file.HighBit = 9, 1, 1, 0
    file.PixelData, file.file_meta.TransferSyntaxUID = np.packbits(frames, bitorder="little").tobytes(), syntax
    file.save_as(tmp_path / "a.dcm", enforce_file_format=True)

    assert flat(read_dicom(tmp_path, values="stored")) == flat(read_dicom(tmp_path)) == frames.ravel().tolist()
