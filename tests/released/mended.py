"""Inputs whose default reading has been mended since bundles of version 1 were trained on them.

`stored/mended-bundles.json` holds what release 0.1 exported for each, without the model, and the model's inputs that
it then made. `python -m tests.released.mended` wrote it, with that release installed.
"""

import io
import json
import tarfile
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

import stoker
from stoker import transforms as T

RECORDED = Path(__file__).parent / "stored" / "mended-bundles.json"
CASES = {}


def case(make):
    """`make(folder)` writes raw input, and gives it with a function that reads the one column of training."""
    CASES[make.__name__] = make
    return make


def _clear_png():
    content = io.BytesIO()
    Image.fromarray(np.uint8([[[9, 20, 30, 0], [40, 50, 60, 128]]])).save(content, "PNG")
    return content.getvalue()


def _pictures(path, **options):
    return path, lambda: stoker.read_images(path, **options).select("image")


def _table(path, text, column):
    path.write_text(text)
    return path, lambda: stoker.read_table(path).select(column)


@case
def transparent_png(folder):
    (folder / "a.png").write_bytes(_clear_png())
    return _pictures(folder / "a.png")


@case
def transparent_png_as_bytes(folder):
    return [_clear_png()], transparent_png(folder)[1]


@case
def transparent_png_in_a_tar(folder):
    with tarfile.open(folder / "a.tar", "w") as shard:
        member = tarfile.TarInfo("a.png")
        member.size = len(_clear_png())
        shard.addfile(member, io.BytesIO(_clear_png()))
    return folder / "a.tar", lambda: stoker.read_webdataset(folder / "a.tar").select("png")


@case
def transparent_png_from_hugging_face(folder):
    import datasets

    raw = datasets.Dataset.from_dict({"image": [{"bytes": _clear_png(), "path": None}]})
    raw = raw.cast_column("image", datasets.Image(mode="RGB"))
    return raw, lambda: stoker.from_dataset(raw)


@case
def float_tiff(folder):
    Image.fromarray(np.float32([[0.5, 1.04, 77]])).save(folder / "a.tif")
    return _pictures(folder / "a.tif", mode="L")


@case
def tiff_of_pages(folder):
    first, *rest = (Image.new("L", (2, 2), level) for level in (1, 2, 3))
    first.save(folder / "a.tif", save_all=True, append_images=rest)
    return _pictures(folder / "a.tif", mode=None)


@case
def normalize_in_levels(folder):
    raw, read = transparent_png(folder)
    return raw, lambda: read().transform(T.Normalize(127.5, 127.5))


@case
def packed_hdf5_in_parts(folder):
    import h5py

    for number in (9, 10):
        with h5py.File(folder / f"part.{number}.h5", "w") as file:
            file["x"] = np.int16([[number, -1], [3, 4]])
            file["x"].attrs.update(scale_factor=0.5, add_offset=10.0, _FillValue=np.int16(-1))
    return folder, lambda: stoker.read_hdf5(folder)


@case
def nifti_of_two_orientations(folder):
    import nibabel

    for name, side in (("a", 1), ("b", -1)):
        scan = nibabel.Nifti1Image(np.int16([[[1]], [[2]]]), np.diag([side, 1, 1, 1]))
        nibabel.save(scan, folder / f"{name}.nii")
    return folder, lambda: stoker.read_nifti(folder).select("volume")


@case
def numbers_as_json_strings(folder):
    return _table(folder / "a.jsonl", '{"x": " 18"}\n{"x": "3.50"}\n', "x")


@case
def table_with_totals(folder):
    return _table(folder / "a.csv", "item,x\nnails,120\nbolts,35\nnuts,7\nTotal,162\n", "x")


@case
def workbook_with_a_hidden_sheet(folder):
    import pandas as pd

    with pd.ExcelWriter(folder / "a.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"x": [1, 2]}).to_excel(book, sheet_name="shown", index=False)
        pd.DataFrame({"x": [3, 4], "y": [5, 6]}).to_excel(book, sheet_name="hidden", index=False)
        book.sheets["hidden"].sheet_state = "hidden"
    return folder / "a.xlsx", lambda: stoker.read_table(folder / "a.xlsx").select("x")


@case
def windows_newest_first(folder):
    (folder / "a.csv").write_text("date,x\n2024-01-03,3\n2024-01-02,2\n2024-01-01,1\n")
    return folder / "a.csv", lambda: stoker.read_table(folder / "a.csv").windows(2).select("x")


def inputs_of(bundle, raw):
    return [values.tolist() for batch in bundle.batches(raw, batch_size=1) for values in batch.values()]


def _recorded(make, folder):
    import torch

    class Echo(torch.nn.Module):
        def forward(self, x):
            return x + 0

    raw, read = make(Path(tempfile.mkdtemp(dir=folder)))
    path = stoker.train.export(Echo(), read(), folder)
    with zipfile.ZipFile(path) as archive:
        return {"bundle": json.loads(archive.read("bundle.json")), "inputs": inputs_of(stoker.train.load(path), raw)}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        lines = [f" {json.dumps(name)}: {json.dumps(_recorded(make, scratch))}" for name, make in CASES.items()]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
