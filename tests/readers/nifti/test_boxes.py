"""A crop reads only its box, and holds what nibabel finds there."""

import gzip

import nibabel
import numpy as np
import pytest

import stoker
from stoker import transforms as T
from stoker.readers.nifti import files


def centre(values, size):
    corner = (np.array(values.shape[:3]) - size) // 2
    return values[tuple(map(slice, corner, corner + size))]


@pytest.mark.parametrize("orient", ["RAS", "PIL"])
@pytest.mark.parametrize("times", [1, 2])
@pytest.mark.parametrize(
    ("dtype", "scaling"), [("<i2", (1, 0)), (">i2", (1, -1024)), ("<f8", (1, 0)), ("<u2", (0.3, 7))]
)
def test_a_box_of_an_uncompressed_file(tmp_path, monkeypatch, dtype, scaling, times, orient):
    stored = np.random.default_rng(0).integers(0, 3000, (160, 120, 20, times)).astype(dtype)
    image = nibabel.Nifti1Image(stored, np.eye(4), nibabel.Nifti1Header(endianness=dtype[0]), dtype=dtype)
    image.header.set_slope_inter(*scaling)
    nibabel.save(image, tmp_path / "a.nii")
    turn = nibabel.orientations.ornt_transform(*map(nibabel.orientations.axcodes2ornt, ("RAS", orient)))
    whole = nibabel.apply_orientation(nibabel.load(tmp_path / "a.nii").get_fdata(), turn).transpose(2, 1, 0, 3)
    data, read, fill = stoker.read_nifti(tmp_path, orient=orient), [], files._fill
    monkeypatch.setattr(files, "_fill", lambda out, *where: read.append(out.nbytes) or fill(out, *where))

    box = data.transform(T.CenterCrop((4, 6, 8)))[0]["volume"]

    assert np.array_equal(box, centre(whole, (4, 6, 8)).astype(np.float32))
    assert sum(read) <= stored.nbytes / 40
    assert np.array_equal(data[0]["volume"], whole.astype(np.float32))


@pytest.mark.parametrize("members", [1, 2, 3])
def test_a_gzip_file_of_several_members(tmp_path, members):
    stored = np.arange(4 * 5 * 6, dtype=np.int16).reshape(4, 5, 6)
    content = np.frombuffer(nibabel.Nifti1Image(stored, np.eye(4)).to_bytes(), np.uint8)
    pieces = np.split(content, [400, 500][: members - 1])
    (tmp_path / "a.nii.gz").write_bytes(b"".join(gzip.compress(piece.tobytes()) for piece in pieces))

    assert np.array_equal(stoker.read_nifti(tmp_path)[0]["volume"][..., 0], stored.T)


def test_voxels_follow_the_header_where_their_offset_is_left_0(tmp_path):
    stored = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
    content = bytearray(nibabel.Nifti1Image(stored, np.eye(4)).to_bytes())
    content[108:112] = bytes(4)
    (tmp_path / "a.nii").write_bytes(content)

    assert np.array_equal(stoker.read_nifti(tmp_path)[0]["volume"][..., 0], stored.T)
