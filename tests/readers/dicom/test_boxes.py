"""A crop of a series decodes only its slices, and is windowed as the whole is."""

import numpy as np
import pytest

import stoker
from stoker import transforms as T
from stoker.readers.dicom import sources
from tests.readers.scans import AXIAL, write_scan


@pytest.fixture
def decoded(monkeypatch):
    calls, decode = [], sources.decode
    monkeypatch.setattr(sources, "decode", lambda *given: calls.append(given) or decode(*given))
    return calls


def write(folder, windowed):
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 900, (12, 8, 10), np.uint16)):
        place = {"ImagePositionPatient": [0, 0, number], "ImageOrientationPatient": AXIAL, "PixelSpacing": [1, 1]}
        window = {"WindowCenter": 400 + number, "WindowWidth": 500} if windowed else {}
        write_scan(folder / f"{number}.dcm", pixels + 9 * number, SeriesInstanceUID="1.2", **place, **window)


@pytest.mark.parametrize("orient", [None, "RAI"])
@pytest.mark.parametrize(("windowed", "most"), [(True, 3), (False, 12)])
def test_a_crop_is_part_of_the_whole(tmp_path, decoded, windowed, most, orient):
    write(tmp_path, windowed)
    data = stoker.read_dicom(tmp_path, series=True, orient=orient)
    apart = data.map(lambda sample: {}).transform(step := T.RandomCrop((2, 3, 4)))

    for epoch in range(4):
        wanted = stoker.Loader(apart, fields="volume").batch(epoch, 0)
        decoded.clear()

        assert np.array_equal(stoker.Loader(data.transform(step), fields="volume").batch(epoch, 0), wanted)
        assert len(decoded) <= most


def test_patches_decode_each_slice_once(tmp_path, decoded):
    write(tmp_path, True)

    list(stoker.Loader(stoker.read_dicom(tmp_path, series=True).patches((8, 4, 4), 6, foreground=0), 4, shuffle=True))

    assert len(decoded) <= 12
