"""The data side of problems that people had with HDF5, DICOM and npy files."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import h5py
import numpy as np
import pytest
from PIL import Image

import stoker
from stoker import transforms as T
from stoker.readers.dicom import sources
from tests.readers.scans import write_scan
from tests.samples import assert_same, photo


def test_captioned_images_are_the_same_on_threads_and_in_spawned_processes(tmp_path):
    photos = np.stack([photo(16, 16, seed) for seed in range(4)])
    with h5py.File(tmp_path / "images.h5", "w") as file:
        file["image"] = photos.transpose(0, 3, 1, 2)
    captions = [[[10 * image + number] * (1 + (image + number) % 4) for number in range(5)] for image in range(4)]
    (tmp_path / "captions.json").write_text(json.dumps(captions))

    data = stoker.read_hdf5(tmp_path / "images.h5", images="image", channels="first")
    data = data.with_columns(captions=json.loads((tmp_path / "captions.json").read_text()))
    data = data.spread("captions", into="caption").cast(caption=stoker.Sequence())
    options = {"shuffle": True, "collate": {"captions": list}}
    batches = list(stoker.Loader(data, 5, workers=2, **options))

    assert len(data) == 20
    for batch in batches:
        for slot, (image, number) in enumerate(zip(*divmod(batch["index"], 5), strict=True)):
            assert_same(batch["image"][slot], photos[image])
            assert batch["caption"][slot, : batch["caption_length"][slot]].tolist() == captions[image][number]
            assert [list(caption) for caption in batch["captions"][slot]] == captions[image]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        remote = pool.submit(stoker.Loader, data, 5, **options).result()
        assert_same(list(pool.map(stoker.Loader.batch, [remote] * 4, [0] * 4, range(4))), batches)


def test_mammograms_are_decoded_once_upright_in_polarity_and_labelled_by_name(tmp_path, monkeypatch):
    expected, rows = {}, []
    for number, (patient, image) in enumerate([(10, 7), (10, 31), (9, 7), (9, 200)]):
        pixels = photo(300, 200, number)[..., 0].astype(np.uint16) * 16
        colours, stored = ("MONOCHROME1", 4095 - pixels) if number % 2 else ("MONOCHROME2", pixels)
        write_scan(tmp_path / f"scans/{patient}/{image}.dcm", stored, colours, 12, WindowCenter=2048, WindowWidth=4096)
        small = Image.fromarray(pixels / np.float32(4095)).resize((128, 128), Image.Resampling.BILINEAR)
        expected[number] = np.asarray(small)[..., None]
        rows.insert(0, f"{patient},{image},{number}\n")
    (tmp_path / "train.csv").write_text("patient_id,image_id,cancer\n" + "".join(rows))

    data = stoker.read_dicom(tmp_path / "scans").join(tmp_path / "train.csv", on="{patient_id}/{image_id}.dcm")
    loader = stoker.Loader(data.transform(T.Resize((128, 128))).cache(), 4, shuffle=True, fields=("image", "cancer"))

    for _ in range(2):
        ((images, labels),) = loader
        assert sorted(labels) == [0, 1, 2, 3]
        np.testing.assert_allclose(images, [expected[label] for label in labels], atol=1e-6)
        monkeypatch.setattr(sources, "decode", None)


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_recordings_are_cut_into_windows_that_equal_their_slices(tmp_path, compression):
    signals = np.random.default_rng(0).integers(0, 4, (2, 48_000, 16)).astype(np.float32)
    for name, signal in zip("ab", signals, strict=True):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file.create_dataset("signal", data=signal, compression=compression)
    labels = stoker.from_arrays(file=["b", "a"], label=[0, 1])
    data = stoker.read_hdf5(tmp_path, sample="file").join(labels, on="file")
    slices = [[signal[start : start + 3200] for start in range(0, 48_000, 3200)] for signal in signals]

    def windows(batch):
        signal = batch["signal"].reshape(-1, 15, 3200, 16).swapaxes(2, 3)[..., None]
        return {"signal": signal, "label": np.eye(2)[batch["label"]]}

    ((together, one_hot),) = stoker.Loader(data.map_batch(windows), 2, fields=("signal", "label"))
    ((apart, repeated),) = stoker.Loader(data.segments("signal", 3200, axis=0), 30, fields=("signal", "label"))

    assert together.shape == (2, 15, 16, 3200, 1)
    assert_same(together[..., 0].swapaxes(2, 3), np.array(slices))
    assert one_hot.tolist() == [[0, 1], [1, 0]]
    assert_same(apart, np.concatenate(slices))
    assert repeated.tolist() == [1] * 15 + [0] * 15


def test_a_scan_and_its_mask_come_apart_from_one_array(tmp_path):
    rng = np.random.default_rng(0)
    scans, masks = rng.random((3, 4, 5, 6), np.float32), rng.integers(0, 3, (3, 4, 5, 6), np.uint8)
    for row in range(3):
        np.save(tmp_path / f"{row}.npy", np.stack([scans[row], masks[row]], axis=-1))

    data = stoker.read_npy(tmp_path).map(lambda x: {"volume": x["array"][..., 0], "mask": x["array"][..., 1]})
    data = data.cast(volume=stoker.Volume(), mask=stoker.Mask(dtype="uint8"))
    (batch,) = stoker.Loader(data, 3, fields=("volume", "mask"), channels="first")

    assert_same(batch, (scans[:, None], masks))
