"""NIfTI and DICOM, and the steps on volumes."""

import os
import tempfile
from functools import partial, wraps
from unittest import mock

import imagecodecs
import nibabel
import numpy as np
import pydicom
import torch
from pydicom.encaps import encapsulate
from scipy import ndimage

import stoker
from benchmarks.breadth.workload import Contest, Goal, Items, epoch, loops, torch_loaders, workload
from stoker import transforms as T

#: How many volumes, and their (depth, height, width).
VOLUMES = {"40x48x40": (48, (40, 48, 40)), "96x160x160": (4, (96, 160, 160))}
SLICES = {"128x128": (96, 128), "512x512": (32, 512)}
SERIES = {"12 of 128x128": (12, 128), "24 of 384x384": (24, 384)}
SPACING, PATCHES = (2.0, 0.8, 0.8), 4
rng = np.random.default_rng(0)


def scan(shape):
    """Noisy tissue in empty air, and the mask of a small organ."""
    radius = sum((axis / side - 0.5) ** 2 for axis, side in zip(np.indices(shape, sparse=True), shape, strict=True))
    tissue = (radius < 0.25) * (900 + 800 * radius + rng.integers(0, 60, shape))
    return tissue.astype(np.int16), (radius < 0.02).astype(np.uint8)


def nifti_files(size, folder, suffix):
    """The dataset, and each case's two files."""
    count, shape = size
    cases = [[folder / part / f"case{number}{suffix}" for part in ("images", "labels")] for number in range(count)]
    for first, values in zip(cases[0], scan(shape), strict=True):
        first.parent.mkdir()
        nibabel.save(nibabel.Nifti1Image(values.T, np.diag([*SPACING[::-1], 1])), first)
    for case in cases[1:]:
        for first, path in zip(cases[0], case, strict=True):
            path.write_bytes(first.read_bytes())
    return stoker.read_nifti(folder / "images", masks=folder / "labels"), cases


def loaded(case):
    volume, mask = map(nibabel.load, case)
    return volume.get_fdata(dtype=np.float32).T, np.asarray(mask.dataobj).T


def tensors(volume, mask):
    volume, mask = np.ascontiguousarray(volume, np.float32), np.ascontiguousarray(mask, np.int32)
    return torch.from_numpy(volume[None]), torch.from_numpy(mask)


def half(shape):
    return tuple(side // 2 for side in shape)


def boxes(shape, size, mask=None, count=1):
    """Random boxes. With a mask, half of them are around its foreground."""
    spare, found = np.subtract(shape, size), None
    for _ in range(count):
        corner = np.random.randint(spare + 1)
        if mask is not None and np.random.random() < 0.5:
            found = np.flatnonzero(mask) if found is None else found
            corner = np.clip(np.subtract(np.unravel_index(np.random.choice(found), shape), half(size)), 0, spare)
        yield tuple(map(slice, corner, corner + size))


def patch(volume, mask):
    (box,) = boxes(volume.shape, half(volume.shape), mask)
    return volume[box], mask[box]


def flips(volume, mask):
    axes = tuple(axis for axis in range(3) if np.random.random() < 0.5)
    return np.flip(volume, axes), np.flip(mask, axes)


def resize(volume, mask):
    """Smoothed as it shrinks, which torch does for two axes at a time."""
    (depth, height, width), stretch = half(volume.shape), torch.nn.functional.interpolate
    volume = stretch(torch.from_numpy(volume)[None], (height, width), mode="bilinear", antialias=True)
    volume = stretch(volume.flatten(2)[None], (depth, height * width), mode="bilinear", antialias=True)
    mask = stretch(torch.from_numpy(mask)[None, None], (depth, height, width), mode="nearest-exact")
    return volume.view(depth, height, width), mask[0, 0]


def rotate(volume, mask):
    turn = partial(ndimage.rotate, angle=np.random.uniform(-20, 20), axes=(1, 2), reshape=False, order=0)
    return turn(volume), turn(mask)


def pad(volume, mask):
    return np.pad(volume, 4), np.pad(mask, 4)


def normalize(volume, mask):
    return (volume - volume.mean()) / volume.std(), mask


def normalize_tissue(volume, mask):
    inside = volume != 0
    tissue = volume[inside]
    volume[inside] = (tissue - tissue.mean()) / tissue.std()
    return volume, mask


def rescale(volume, mask):
    low, high = np.percentile(volume, (0.5, 99.5)).astype(np.float32)
    return (volume.clip(low, high) - low) / (high - low), mask


def resample(volume, mask):
    zoom = partial(ndimage.zoom, zoom=np.divide(SPACING, 1.6), mode="nearest", grid_mode=True)
    return zoom(volume, order=1), zoom(mask, order=0)


def on_nifti(suffix, steps, plain, size, folder):
    data, cases = nifti_files(size, folder, suffix)
    items = Items(len(cases), lambda row: tensors(*plain(*loaded(cases[row]))))
    return loops(data.transform(*steps(size[1])), items, 2, fields=("volume", "mask"))


FLIPS = T.RandomDepthFlip(), T.RandomVerticalFlip(), T.RandomHorizontalFlip()
for title, covers, steps, plain in [
    ("`read_nifti`, .nii", "read_nifti", lambda shape: (), lambda *both: both),
    ("`RandomPatch` on the foreground", "T.RandomPatch", lambda shape: [T.RandomPatch(half(shape))], patch),
    ("Flipping volumes", "T.RandomDepthFlip", lambda shape: FLIPS, flips),
    ("Resizing volumes", "T.Resize", lambda shape: [T.Resize(half(shape))], resize),
    ("Rotating volumes", "T.RandomRotation", lambda shape: [T.RandomRotation(20)], rotate),
    ("Padding volumes", "T.PadToSize", lambda shape: [T.PadToSize([side + 8 for side in shape])], pad),
    ("`NormalizeIntensity`", "T.NormalizeIntensity", lambda shape: [T.NormalizeIntensity()], normalize),
    ("`NormalizeIntensity`, non-zero", (), lambda shape: [T.NormalizeIntensity(nonzero=True)], normalize_tissue),
    ("`RescaleIntensity`", "T.RescaleIntensity", lambda shape: [T.RescaleIntensity((0.5, 99.5))], rescale),
    ("`Resample`", "T.Resample", lambda shape: [T.Resample(1.6)], resample),
]:
    workload(title, covers, Goal.OWN, VOLUMES)(wraps(on_nifti)(partial(on_nifti, ".nii", steps, plain)))


@workload("`read_nifti`, .nii.gz", "read_nifti", Goal.LIBRARY, VOLUMES)
def gzipped(size, folder):
    return on_nifti(".nii.gz", lambda shape: (), lambda *both: both, size, folder)


@workload("`RandomCrop` of a .nii file", "T.RandomCrop", Goal.OWN, VOLUMES)
def crop_of_a_file(size, folder):
    data, cases = nifti_files(size, folder, ".nii")

    def item(row):
        (box,) = boxes(size[1], half(size[1]))
        return tensors(*(np.asarray(nibabel.load(path).dataobj).T[box] for path in cases[row]))

    return loops(data.transform(T.RandomCrop(half(size[1]))), Items(len(cases), item), 2, fields=("volume", "mask"))


@workload("`patches` of scaled .nii.gz files", "Dataset.patches", Goal.OWN, VOLUMES)
def patches(size, folder):
    data, cases = nifti_files(size, folder, ".nii.gz")
    data = data.transform(T.NormalizeIntensity()).patches(half(size[1]), PATCHES)

    def item(row):
        volume, mask = normalize(*loaded(cases[row]))
        cut = [tensors(volume[box], mask[box]) for box in boxes(size[1], half(size[1]), mask, PATCHES)]
        return tuple(map(torch.stack, zip(*cut, strict=True)))

    plain = torch_loaders(Items(len(cases), item), 2)
    ours = partial(stoker.Loader, data, 2 * PATCHES, shuffle=True, to="torch", fields=("volume", "mask"))
    in_patches = {name: lambda turn=turn: PATCHES * turn() for name, turn in plain.items()}
    return Contest(partial(epoch, ours()), in_patches, partial(epoch, ours(workers=0)))


def dicom_files(folder, series, count, side, compressed=False):
    """The files of each series, with about as many elements as a scanner writes."""
    pixels, file = scan((3, side, side))[0][1].astype(np.uint16), pydicom.Dataset()
    file.file_meta = pydicom.FileMetaDataset()
    file.set_pixel_data(pixels, "MONOCHROME2", 12)
    if compressed:
        file.PixelData = encapsulate([imagecodecs.jpeg2k_encode(pixels, codecformat="j2k", bitspersample=12)])
        file["PixelData"].VR, file.file_meta.TransferSyntaxUID = "OB", pydicom.uid.JPEG2000Lossless
    file.SOPClassUID, file.Modality, file.PatientID = pydicom.uid.CTImageStorage, "CT", "1"
    file.RescaleSlope, file.RescaleIntercept, file.WindowCenter, file.WindowWidth = 1, -1024, 40, 400
    file.ImageOrientationPatient, file.PixelSpacing = [1, 0, 0, 0, 1, 0], [0.8, 0.8]
    for element in range(60):
        file.private_block(0x0009, "SCANNER", create=True).add_new(element, "LO", "a setting")
    paths = [[folder / str(one) / f"{number}.dcm" for number in range(count)] for one in range(series)]
    for one, own in enumerate(paths):
        own[0].parent.mkdir()
        for number, path in enumerate(own):
            file.SeriesInstanceUID, file.SOPInstanceUID = f"2.25.{one + 1}", pydicom.uid.generate_uid()
            file.ImagePositionPatient, file.InstanceNumber = [0, 0, 2 * number], number + 1
            file.save_as(path, enforce_file_format=True)
    return paths


def windowed(file):
    values = file.pixel_array.astype(np.float32) * float(file.RescaleSlope) + float(file.RescaleIntercept)
    centre, width = float(file.WindowCenter), float(file.WindowWidth)
    return ((values - (centre - width / 2)) / (width - 1)).clip(0, 1)


def dicom_slices(compressed, size, folder):
    (paths,) = dicom_files(folder, 1, size[0] // (4 if compressed else 1), size[1], compressed)
    items = Items(len(paths), lambda row: torch.from_numpy(windowed(pydicom.dcmread(paths[row]))[None]))
    return loops(stoker.read_dicom(folder), items, 4 if compressed else 16, fields="image")


workload("`read_dicom`, slices", "read_dicom", Goal.OWN, SLICES)(wraps(dicom_slices)(partial(dicom_slices, False)))
workload("`read_dicom`, JPEG 2000", "read_dicom", Goal.LIBRARY, SLICES)(
    wraps(dicom_slices)(partial(dicom_slices, True))
)


@workload("`read_dicom`, series", "read_dicom", Goal.OWN, SERIES)
def dicom_series(size, folder):
    paths = dicom_files(folder, 4, *size)

    def item(row):
        files = sorted(map(pydicom.dcmread, paths[row]), key=lambda file: file.ImagePositionPatient[2])
        return torch.from_numpy(np.stack(list(map(windowed, files)))[None])

    return loops(stoker.read_dicom(folder, series=True), Items(len(paths), item), 2, fields="volume")


@workload("Opening DICOM series, first time", "read_dicom", Goal.ONCE, {"24 files": 2, "240": 20})
def opening_series(count, folder):
    (root := folder / "scans").mkdir()
    dicom_files(root, count, 12, 64)

    def ours():
        with mock.patch.dict(os.environ, STOKER_CACHE=tempfile.mkdtemp(dir=folder)):
            return len(stoker.read_dicom(root, series=True))

    def plain():
        series = {}
        for path in root.rglob("*.dcm"):
            file = pydicom.dcmread(path, stop_before_pixels=True)
            series.setdefault(file.SeriesInstanceUID, []).append((file.ImagePositionPatient[2], path))
        return len(list(map(sorted, series.values())))

    return Contest(ours, {"pydicom": plain})
