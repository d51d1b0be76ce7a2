import io
import os
import re
import subprocess
import sys
from functools import partial

import fsspec
import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi, apply_windowing, convert_color_space

from stoker import DataError, Kind, Loader, SampleError, read_dicom
from stoker import transforms as T
from stoker.readers.dicom import decoding, header, index, sources
from tests.readers.contract import ReaderContract
from tests.readers.facts import facts_of, short_hash, whole
from tests.readers.scans import AXIAL, item, save, scan, write_scan, write_slice
from tests.samples import assert_same, photo

RAMP = np.arange(48 * 64, dtype=np.uint16).reshape(48, 64)
# JPEG allows decoders to round differently, and the reference values are those of another than libjpeg-turbo.
ROUNDED_OTHERWISE = ("JPGExtended.dcm", "SC_rgb_dcmtk_+eb+cr.dcm", "examples_ybr_color.dcm")
OTHER_DECODERS = ("pylibjpeg", "libjpeg", "openjpeg", "rle", "jpeg_ls", "gdcm")


def flat(path, **options):
    return whole(read_dicom(path, **options), "image").ravel().tolist()


def firsts(data):
    """The first value of each slice of each volume."""
    return [sample["volume"][:, 0, 0, 0].tolist() for sample in data]


def compressed(pixels, syntax, encode, colours="MONOCHROME2"):
    dataset = scan(pixels, colours)
    dataset.PixelData = encapsulate([encode(pixels)])
    dataset["PixelData"].VR, dataset["PixelData"].is_undefined_length = "OB", True
    dataset.file_meta.TransferSyntaxUID = syntax
    return dataset


def lossless(pixels):
    encode = lambda pixels: imagecodecs.jpeg8_encode(pixels, lossless=True, predictor=1, bitspersample=16)  # noqa: E731
    return compressed(pixels, uid.JPEGLosslessSV1, encode)


class TestContract(ReaderContract):
    @pytest.fixture(params=["images", "remote", "series"])
    def case(self, request, tmp_path):
        if request.param == "series":
            for row in range(6):
                for z in range(3):
                    write_slice(tmp_path / f"{row}/{z}", 10 * row + z, -z, f"1.{row}")
            volumes = [np.broadcast_to(10 * row + np.c_[[2, 1, 0]][..., None, None], (3, 2, 3, 1)) for row in range(6)]
            return read_dicom(tmp_path, True, "stored"), {"volume": volumes, "path": list("012345")}
        write_scan(tmp_path / "a.dcm", np.stack([RAMP, RAMP + 1, RAMP + 2]), PatientID="007")
        for row in (3, 4, 5):
            save(tmp_path / f"b/{row}.dcm", lossless(RAMP + row))
        if request.param == "remote":
            fsspec.filesystem("memory").put(str(tmp_path), f"/{tmp_path.name}", recursive=True)
        source = f"memory://{tmp_path.name}" if request.param == "remote" else tmp_path
        return read_dicom(source, values="modality", tags="PatientID"), {
            "image": [RAMP[..., None] + row for row in range(6)],
            "path": ["a.dcm"] * 3 + ["b/3.dcm", "b/4.dcm", "b/5.dcm"],
            "frame": [0, 1, 2, 0, 0, 0],
            "PatientID": ["007"] * 3 + [""] * 3,
        }


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_real_files_give_their_reference_values(shared):
    facts = facts_of(shared / "dicom-files")
    del facts["rtplan.dcm"]
    for name, fact in facts.items():
        stored = whole(read_dicom(shared / "dicom-files" / name, values="stored"), "image")

        if name in ROUNDED_OTHERWISE:
            summary = stored.mean(), stored.min(), stored.max()
            assert summary == pytest.approx((fact["mean"], fact["min"], fact["max"]), abs=0.02), name
        else:
            assert short_hash(stored) == fact["array_sha256"], name
        assert [size for size in stored.shape if size > 1] == fact["shape"], name
        assert stored.dtype == np.dtype(fact["dtype"]).newbyteorder("="), name

    data = read_dicom(shared / "dicom-files")
    assert len(data) == sum(fact.get("frames", 1) for fact in facts.values())
    assert "Left out 1 DICOM object without pixels: rtplan.dcm." in data.tree.root.notes()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_real_files_are_rescaled_and_shown_as_pydicom_does_it(shared):
    windowed = 0
    for name in facts_of(shared / "dicom-files").keys() - {"rtplan.dcm"}:
        path = shared / "dicom-files" / name
        dataset, shown = pydicom.dcmread(path), whole(read_dicom(path), "image")
        assert shown.dtype == np.float32 and 0 <= shown.min() < shown.max() <= 1, name
        stored = whole(read_dicom(path, values="stored"), "image").squeeze()
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            expected = apply_color_lut(stored, dataset) / 65535
        elif dataset.SamplesPerPixel == 3:
            expected = stored / (2**dataset.BitsStored - 1)
        else:
            values = apply_modality_lut(stored, dataset) * float(dataset.get("DoseGridScaling", 1))
            ours = whole(read_dicom(path, values="modality"), "image")
            np.testing.assert_allclose(ours.squeeze(), values, rtol=1e-6, err_msg=name)
            if "WindowCenter" not in dataset:
                continue
            low, high = apply_windowing(np.array([-1e9, 1e9]), dataset)
            expected = (apply_windowing(values, dataset) - low) / (high - low)
            expected = 1 - expected if dataset.PhotometricInterpretation == "MONOCHROME1" else expected
            windowed += 1
        np.testing.assert_allclose(shown.squeeze(), expected, atol=1e-6, err_msg=name)
    assert windowed >= 10


def test_the_real_series_is_in_order_of_height(shared):
    facts = [fact for fact in facts_of(shared / "dicom-series-ct").values() if "z" in fact]
    (sample,) = read_dicom(shared / "dicom-series-ct", series=True, values="stored", tags="Modality")
    hashes = [fact["array_sha256"] for fact in sorted(facts, key=lambda fact: fact["z"])]

    assert [short_hash(pixels) for pixels in sample["volume"]] == hashes
    assert (sample["path"], sample["Modality"], sample["spacing"][0]) == ("S2010", "CT", 5)
    modality = read_dicom(shared / "dicom-series-ct", series=True, values="modality")[0]["volume"]
    assert_same(modality, sample["volume"].astype(np.float32) - 1024)


def test_monochrome1_is_inverted_for_display_and_not_as_stored(tmp_path):
    write_scan(tmp_path / "1.dcm", [[0, 1000, 4095]], "MONOCHROME1", 12, PresentationLUTShape="INVERSE")
    write_scan(tmp_path / "2.dcm", [[4095, 3095, 0]], "MONOCHROME2", 12)

    assert flat(tmp_path / "1.dcm") == flat(tmp_path / "2.dcm") == pytest.approx([1, 3095 / 4095, 0])
    assert flat(tmp_path, values="stored") == [0, 1000, 4095, 4095, 3095, 0]


def test_each_slice_has_its_own_slope_and_intercept(tmp_path):
    for z, (slope, intercept) in enumerate([(1, -1024), (2, 0), (0.125, 0)]):
        write_slice(tmp_path / f"{z}.dcm", 100, z, RescaleSlope=slope, RescaleIntercept=intercept)

    assert flat(tmp_path, values="modality")[::6] == [-924, 200, 12.5]
    assert firsts(read_dicom(tmp_path, series=True, values="modality")) == [[-924, 200, 12.5]]


def test_signed_pixels_of_twelve_bits_are_extended(tmp_path):
    write_scan(tmp_path / "a.dcm", [[0x0FFF, 0x0800, 0xA7FF]], BitsStored=12, HighBit=11, PixelRepresentation=1)

    assert flat(tmp_path, values="stored") == [-1, -2048, 2047]


def test_spare_bits_of_unsigned_pixels_are_ignored(tmp_path):
    write_scan(tmp_path / "a.dcm", [[0x0FFF, 0x1001, 0xA7FF]], BitsStored=12, HighBit=11)

    assert flat(tmp_path, values="stored") == [4095, 1, 2047]


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
@pytest.mark.parametrize("width", [1, 401])
@pytest.mark.parametrize("colours", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.filterwarnings("ignore:overflow")
def test_windows_follow_the_standard(tmp_path, function, width, colours):
    dataset = scan(RAMP, colours, WindowCenter=[900, 5], WindowWidth=[width, 5], VOILUTFunction=function)
    expected = apply_windowing(RAMP, dataset).ravel() / 65535

    shown = flat(save(tmp_path / "a.dcm", dataset))

    np.testing.assert_allclose(shown, 1 - expected if colours == "MONOCHROME1" else expected, atol=1e-6)


def test_a_given_window_replaces_the_files_own(tmp_path):
    write_scan(tmp_path / "a.dcm", [[0, 864, 1064, 1264, 3000]], RescaleIntercept=-1024, WindowCenter=0, WindowWidth=9)

    assert flat(tmp_path, window=(40, 400)) == [0, 0, 0.5, 1, 1]
    for options in ({"window": (40, 0)}, {"window": (40, 400), "values": "stored"}, {"values": "hounsfield"}):
        with pytest.raises(ValueError, match=r"window|values"):
            read_dicom(tmp_path, **options)


def test_a_display_table_is_applied(tmp_path):
    table = item(LUTDescriptor=[1000, 100, 12])
    table.add_new("LUTData", "OW", (np.sqrt(np.linspace(0, 1, 1000)) * 4095).astype("<u2").tobytes())
    dataset = scan(RAMP, VOILUTSequence=[table])

    np.testing.assert_allclose(flat(save(tmp_path / "a.dcm", dataset)), apply_voi(RAMP, dataset).ravel() / 4095, 1e-6)


def test_padding_does_not_stretch_the_range(tmp_path):
    dataset = scan(np.array([[-2000, 0, 50, 100]], np.int16))
    dataset.add_new("PixelPaddingValue", "SS", -2000)

    assert flat(save(tmp_path / "a.dcm", dataset)) == [0, 0, 0.5, 1]


def test_enhanced_frames_have_their_own_values_and_places(tmp_path):
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[0, 0, z])],
            PixelValueTransformationSequence=[item(RescaleSlope=slope, RescaleIntercept=0)],
        )
        for z, slope in [(4, 1), (0, 2), (2, 3)]
    ]
    shared = item(PlaneOrientationSequence=[item(ImageOrientationPatient=AXIAL)])
    groups = {"PerFrameFunctionalGroupsSequence": frames, "SharedFunctionalGroupsSequence": [shared]}
    write_scan(tmp_path / "a.dcm", np.full((3, 2, 2), 10, np.uint16), **groups)

    assert flat(tmp_path, values="modality")[::4] == [10, 20, 30]
    assert firsts(read_dicom(tmp_path, series=True, values="modality")) == [[20, 30, 10]]


def test_a_multi_frame_file_is_one_volume(shared):
    for name in ("emri_small_RLE.dcm", "rtdose.dcm"):
        (sample,) = read_dicom(shared / "dicom-files" / name, series=True, values="stored")
        assert short_hash(sample["volume"]) == facts_of(shared / "dicom-files")[name]["array_sha256"]


def test_jpeg_lossless_gives_the_same_pixels_or_names_its_extra(tmp_path):
    path = save(tmp_path / "a.dcm", lossless(RAMP))
    code = (
        "import sys; sys.modules.update(dict.fromkeys(sys.argv[2:])); import stoker\n"
        "print(stoker.read_dicom(sys.argv[1], values='stored')[0]['image'].sum())"
    )

    def run(*absent):
        return subprocess.run([sys.executable, "-c", code, path, *absent], capture_output=True, text=True)

    assert flat(path, values="stored") == RAMP.ravel().tolist()
    assert run(*OTHER_DECODERS).stdout == f"{RAMP.sum()}\n"
    error = run("imagecodecs", *OTHER_DECODERS).stderr
    assert "JPEG Lossless" in error and "'dicom' extra" in error


def test_imagecodecs_alone_decodes_every_syntax_that_pydicom_knows():
    known = [
        syntax for syntax in uid.AllTransferSyntaxes if syntax in pydicom.pixels.decoders.base._PIXEL_DATA_DECODERS
    ]

    assert [syntax.name for syntax in known if syntax.is_compressed and not decoding.is_available(syntax)] == []


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["SC_rgb_dcmtk_+eb+cr.dcm", "examples_ybr_color.dcm"])
def test_lossy_colour_jpeg_gives_the_pixels_of_pillow(shared, name):
    path = shared / "dicom-files" / name
    expected = pydicom.pixels.pixel_array(path, decoding_plugin="pillow")

    assert_same(whole(read_dicom(path, values="stored"), "image").squeeze(), expected)


@pytest.mark.parametrize("colours", ["RGB", "YBR_FULL"])
@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, partial(imagecodecs.jpeg2k_encode, codecformat="j2k", reversible=True, mct=False)),
        (uid.JPEGLosslessSV1, partial(imagecodecs.jpeg8_encode, lossless=True, colorspace="RGB", outcolorspace="RGB")),
    ],
)
def test_lossless_colour_is_converted_once(tmp_path, syntax, encode, colours):
    pixels = photo(16, 12)
    # pydicom believes a stream that names its components R, G and B, so these are numbered.
    numbered = lambda pixels: re.sub(rb"(?s)R(..|.)G(..|.)B", b"\1\\1\2\\2\3", encode(pixels), count=2)  # noqa: E731
    dataset = compressed(pixels, syntax, numbered if syntax == uid.JPEGLosslessSV1 else encode, colours)

    (sample,) = read_dicom(save(tmp_path / "a.dcm", dataset), values="stored")

    assert_same(sample["image"], convert_color_space(pixels, colours, "RGB"))


def test_a_syntax_without_a_decoder_is_named(tmp_path):
    save(tmp_path / "a.dcm", compressed(RAMP, uid.MPEG2MPML, lambda pixels: b"film"))

    with pytest.raises(DataError, match=r"a\.dcm.*MPEG2"):
        read_dicom(tmp_path)


@pytest.mark.parametrize("implicit", [True, False])
def test_a_file_without_preamble_or_suffix_loads_and_text_does_not(tmp_path, implicit):
    dataset = scan(RAMP)
    del dataset.file_meta
    dataset.save_as(tmp_path / "IM1", implicit_vr=implicit, little_endian=True)
    (tmp_path / "README").write_text("DICM 1.2.840.10008 " * 40)

    assert read_dicom(tmp_path).column("path").tolist() == ["IM1"]
    assert flat(tmp_path, values="stored") == RAMP.ravel().tolist()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("share", [0, 0.02, 0.06, 0.8])
@pytest.mark.parametrize("make", [scan, lossless])
def test_a_file_cut_short_fails_by_name(tmp_path, share, make):
    noise = np.random.default_rng(0).integers(0, 65536, (48, 64), np.uint16)
    paths = [save(tmp_path / f"{name}.dcm", make(noise)) for name in "abc"]
    os.truncate(paths[1], int(share * paths[1].stat().st_size))
    data = read_dicom(tmp_path, tags=["Rows", "PatientID"])

    with pytest.raises(SampleError, match=r"b\.dcm \(row 1\)"):
        list(Loader(data, 3))
    assert [batch["valid"].tolist() for batch in Loader(data, 3, on_error="replace")] == [[True, False, True]]


def test_a_folder_without_images_says_what_it_holds(shared):
    with pytest.raises(DataError, match=r"without pixels: rtplan\.dcm"):
        read_dicom(shared / "dicom-files/rtplan.dcm")


def test_tags_become_typed_columns(tmp_path):
    write_slice(tmp_path / "a.dcm", 0, 1, PatientID="007", InstanceNumber=0, KVP=120, ImageType=["ORIGINAL", "AXIAL"])
    write_slice(tmp_path / "b.dcm", 0, 2, InstanceNumber=2)
    tags = ["PatientID", "InstanceNumber", "KVP", "PixelSpacing", "ImageType", "TransferSyntaxUID"]

    data = read_dicom(tmp_path, tags=tags)

    assert data.column("PatientID").tolist() == ["007", ""]
    assert data.column("ImageType").tolist() == ["ORIGINAL\\AXIAL", ""]
    assert data[0]["TransferSyntaxUID"] == uid.ExplicitVRLittleEndian
    assert_same(data.column("InstanceNumber"), np.array([0, 2]))
    assert_same(data.column("KVP"), np.array([120, np.nan]))
    assert_same(data.column("PixelSpacing"), np.array([[0.5, 0.75]] * 2))
    with pytest.raises(ValueError, match="Did you mean 'PatientID'"):
        read_dicom(tmp_path, tags="patient_id")
    with pytest.raises(ValueError, match="raw bytes"):
        read_dicom(tmp_path, tags="PixelData")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_skimmed_headers_equal_those_that_pydicom_parses(shared, tmp_path, monkeypatch):
    nested = item(ReferencedImageSequence=[item(Rows=7)], Rows=9)
    dataset = scan(RAMP, SpecificCharacterSet="ISO_IR 192", PatientName="Zoë", SourceImageSequence=[nested])
    dataset["SourceImageSequence"].is_undefined_length = nested.is_undefined_length_sequence_item = True
    dataset.add_new("PixelPaddingValue", "US", 5)
    paths = [*shared.glob("dicom-files/*.dcm"), *shared.glob("dicom-series-ct/*/*"), save(tmp_path / "a", dataset)]
    dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    paths.append(save(tmp_path / "b", dataset))
    files = [io.BytesIO(path.read_bytes()) for path in paths]
    tags = ["PatientName", "StudyDate", "KVP", "ImageType", "SmallestImagePixelValue", "ImplementationClassUID"]

    skimmed = [header.read_header(file, tags, series=True) for file in files]
    assert sum(header.skim(file, None) is not None for file in files) >= 60
    monkeypatch.setattr(header, "skim", lambda file, parsed: None)

    assert skimmed == [header.read_header(file, tags, series=True) for file in files]
    assert skimmed[-1].tags["PatientName"] == "Zoë"


def test_headers_are_read_once_and_again_after_a_change(tmp_path, monkeypatch):
    write_scan(tmp_path / "a.dcm", [[1]], RescaleSlope=2)
    assert flat(tmp_path, values="modality") == [2]
    write_scan(tmp_path / "a.dcm", [[1]], RescaleSlope=3)
    assert flat(tmp_path, values="modality") == [3]

    monkeypatch.setattr(index, "read_header", None)

    assert flat(tmp_path, values="modality") == [3]


def test_a_cache_is_not_served_for_other_values(tmp_path):
    write_scan(tmp_path / "a.dcm", [[0, 10]])

    for options, expected in [({}, 1), ({"values": "modality"}, 10), ({"window": (10, 4)}, 0.5)]:
        assert read_dicom(tmp_path, **options).transform(T.CenterCrop((1, 2))).cache()[0]["image"].max() == expected


def test_series_follow_their_geometry_and_not_names_or_numbers(tmp_path):
    sagittal = [0, 1, 0, 0, 0, -1]
    for number, x in enumerate([3, 9, 0, 6]):
        write_slice(tmp_path / f"{number}.dcm", x, [x, 0, number], "1.1", sagittal, InstanceNumber=number)
        write_slice(tmp_path / f"{number}b.dcm", 100 + x, x, "1.2")
    write_slice(tmp_path / "scout.dcm", 55, 0, "1.1")

    data = read_dicom(tmp_path, series=True, values="stored")

    assert firsts(data) == [[9, 6, 3, 0], [100, 103, 106, 109], [55]]
    assert data[0]["spacing"].tolist() == [3, 0.5, 0.75]
    assert data.column("path").tolist() == ["1.dcm", "2b.dcm", "scout.dcm"]


def test_patients_whose_series_were_given_one_uid_stay_apart(tmp_path):
    for patient, heights in [("a", (0, 2)), ("b", (1, 3))]:
        for z in heights:
            write_slice(tmp_path / f"{patient}/{z}.dcm", z, z, PatientID=patient)

    assert firsts(read_dicom(tmp_path, series=True, values="stored")) == [[0, 2], [1, 3]]


def test_slices_without_geometry_follow_their_numbers(tmp_path):
    for name, number in zip("abc", (10, 8, 9), strict=True):
        write_scan(tmp_path / f"{name}.dcm", [[number]], InstanceNumber=number)

    assert firsts(read_dicom(tmp_path, series=True, values="stored")) == [[8, 9, 10]]
    assert firsts(read_dicom(tmp_path, series=True)) == [[0, 0.5, 1]]


def test_a_damaged_slice_is_named(tmp_path):
    paths = [write_slice(tmp_path / f"{z}.dcm", z, z) for z in range(3)]
    os.truncate(paths[2], paths[2].stat().st_size - 4)
    with pytest.raises(SampleError, match=r"2\.dcm: the file is cut short"):
        read_dicom(tmp_path, series=True)[0]

    os.truncate(paths[2], 0)
    write_slice(tmp_path / "other/0.dcm", 9, 0, "1.9")
    with pytest.raises(DataError, match=r"2\.dcm as DICOM"):
        read_dicom(tmp_path, series=True)
    assert firsts(read_dicom(tmp_path, True, "stored", irregular="keep")) == [[0, 1], [9]]
    assert firsts(read_dicom(tmp_path, True, "stored", irregular="drop")) == [[9]]


class Spots(Kind):
    def follow(self, points, record):
        return record.move(points)


def test_a_column_follows_images_without_their_being_decoded(tmp_path, monkeypatch):
    write_scan(tmp_path / "a.dcm", np.stack([RAMP, RAMP]))
    write_scan(tmp_path / "b.dcm", RAMP[:20, :30])
    (tmp_path / "c.dcm").write_bytes(b"damaged")
    data = read_dicom(tmp_path).with_columns(spots=np.full((4, 1, 2), 10.0)).cast(spots=Spots(of="image"))
    data = data.transform(T.CenterCrop(16)).select("spots")
    monkeypatch.setattr(sources, "decode", None)

    (batch,) = Loader(data.subset([2, 0, 1]), 3)

    assert batch["spots"].tolist() == [[[10 - 7, 10 - 2]], [[10 - 24, 10 - 16]], [[10 - 24, 10 - 16]]]
    with pytest.raises(SampleError, match=r"cannot read .*c\.dcm as DICOM"):
        data[3]
