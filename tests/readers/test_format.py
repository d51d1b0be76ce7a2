"""A format is its source, its reader and its record. All the rest of stoker learns it from the record."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import stoker
from stoker.cli import build
from stoker.core.errors import Refusal
from stoker.doctor import check_data
from stoker.readers.detect import format_of
from stoker.readers.format import Format
from stoker.readers.registry import FORMATS
from stoker.storage.files.found import find_files
from stoker.train import export, load
from tests.samples import write_classes


def read_toy(source, *, scale=1):
    """A file is a sample: the letters TOY, then three bytes."""
    return stoker.Dataset(Toys(find_files(source, TOY), scale))


TOY = Format(
    "toy",
    (".toy",),
    lambda head: head.startswith(b"TOY"),
    reader=read_toy,
    file_is_sample=True,
    value_options=("scale",),
)


class Toys:
    format = TOY

    def __init__(self, files, scale):
        self.files, self.scale = files, scale
        self.schema = {"levels": stoker.Plain((3,), "float32")}

    def __len__(self):
        return len(self.files)

    def read(self, rows, names):
        contents = self.files.contents(rows)
        if any(len(content) < 6 for content in contents):
            raise stoker.DataError("the file is cut short.")
        return {"levels": np.float32([list(content[3:]) for content in contents]) * self.scale}

    def locate(self, row):
        return self.files.locate(row)

    def reader_options(self, names):
        return {"scale": self.scale}


@pytest.fixture
def add(monkeypatch):
    """Does what a line in the list, and a public name, would."""
    before = list(FORMATS)

    def add(format):
        FORMATS.append(format)
        monkeypatch.setattr(stoker, format.reader_name, format.reader, raising=False)

    yield add
    FORMATS[:] = before


@pytest.fixture
def toys(add, tmp_path):
    add(TOY)
    (folder := tmp_path / "toys").mkdir()
    for name, levels in {"a.toy": [1, 2, 3], "b.toy": [4, 5, 6], "no suffix": [7, 8, 9]}.items():
        (folder / name).write_bytes(b"TOY" + bytes(levels))
    return folder


def printed(*arguments):
    return json.loads(CliRunner().invoke(build(), [*map(str, arguments), "--json"], catch_exceptions=False).stdout)


def test_read_finds_a_new_format_by_suffix_and_by_first_bytes(toys):
    assert [sample["levels"].tolist() for sample in stoker.read(toys, scale=2)] == [
        [2, 4, 6],
        [8, 10, 12],
        [14, 16, 18],
    ]
    assert stoker.read(toys / "no suffix")[0]["levels"].tolist() == [7, 8, 9]


def test_the_command_line_knows_a_new_format_and_its_options(toys):
    found = printed("inspect", toys, "--option", "scale=2")

    assert (found["reader"], found["samples"], list(found["columns"])) == ("read_toy", 3, ["levels"])
    with pytest.raises(stoker.DataError, match=r"read_toy has no argument 'size'\. It has scale"):
        printed("inspect", toys, "--option", "size=2")


def test_the_doctor_checks_a_new_format_and_its_fix_runs(toys):
    (toys / "cut.toy").write_bytes(b"TOY\1")

    report = check_data(toys)
    (finding,) = report.findings
    exec("\n".join([*report.setup, finding.fix]), names := {})

    assert (finding.kind, [Path(file).name for file in finding.files]) == ("truncated", ["cut.toy"])
    assert [sample["levels"][0] for sample in names["data"]] == [1, 4, 7]


def test_a_bundle_reads_a_new_format_as_training_did(toys, tmp_path):
    torch = pytest.importorskip("torch")

    bundle = load(export(torch.nn.ReLU(), read_toy(toys, scale=10), tmp_path / "out", inputs="levels"))

    assert bundle.predict([toys / "b.toy", toys / "a.toy"]).tolist() == [[40, 50, 60], [10, 20, 30]]
    with pytest.raises(Refusal, match="read with scale=10"):
        bundle.predict(read_toy(toys))
    FORMATS.remove(TOY)
    with pytest.raises(stoker.DataError, match="no reader called read_toy"):
        bundle.predict(toys)


def read_album(source):
    """Pictures anywhere under a folder that has an album.txt."""
    return stoker.read_images(f"{source}/**/*.jpg", labels=False)


ALBUM = Format(
    "album", (".jpg",), lambda head: False, reader=read_album, layout=lambda path: Path(path, "album.txt").is_file()
)


def test_a_layout_comes_before_the_format_of_the_files_in_it(add, tmp_path):
    add(ALBUM)
    for split in ("train", "val"):
        write_classes(tmp_path / split, {"cat": 2})
    assert format_of(tmp_path).reader_name == "read_images"

    (tmp_path / "album.txt").write_text("holiday")

    assert len(stoker.read(tmp_path)) == printed("inspect", tmp_path)["samples"] == 4
    assert check_data(tmp_path).setup[1:] == [f"data = stoker.read_album({str(tmp_path)!r})"]
    assert format_of(tmp_path / "train").reader_name == "read_images"


def test_a_folder_that_fits_two_layouts_is_refused(add, tmp_path):
    add(ALBUM)
    add(replace(ALBUM, name="toy box", reader=read_toy))
    (tmp_path / "album.txt").touch()

    with pytest.raises(Refusal, match="read_album or read_toy"):
        stoker.read(tmp_path)


@pytest.mark.parametrize("format", FORMATS, ids=lambda format: format.name)
def test_a_record_fits_its_reader(format):
    implied = {
        "class_folders": ["labels"],
        "pairs_masks": ["masks", "missing"],
        "group_tags": ["tags"],
        "named_arrays": ["columns", "sample"],
    }
    needed = [argument for field, arguments in implied.items() if getattr(format, field) for argument in arguments]
    functions = (format.reader, format.named_as_masks, format.serving_reader, format.version_1_reader)

    assert format.reader_name in stoker.__all__
    assert {*needed, *format.value_options, *(format.last_resort or ())} <= set(format.arguments)
    assert all(callable(getattr(function, "__wrapped__", function)) for function in functions if function)


def test_finding_a_format_loads_no_reader_and_no_heavy_library(tmp_path):
    (tmp_path / "scan.dcm").write_bytes(bytes(128) + b"DICM")
    program = (
        "import sys; from stoker.readers.detect import format_of; print(format_of(sys.argv[1]).name, *sys.modules)"
    )

    name, *modules = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True).split()

    assert name == "DICOM"
    assert [
        name for name in modules if name.startswith("stoker.readers") and name.endswith((".reader", ".index"))
    ] == []
    assert {"PIL", "h5py", "nibabel", "pyarrow", "pydicom"}.isdisjoint(modules)
