"""The main job, as a program that needs only the base install.

`python job.py native` or `python job.py plain` also checks which kernels were installed.
"""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from importlib.resources import files
from pathlib import Path
from unittest import mock

import numpy as np
from PIL import Image

import stoker
from stoker import transforms as T

CLASSES = ("cats", "größere Hunde")


def write_pictures(root):
    rng = np.random.default_rng(0)
    for number in range(12):
        folder = root / CLASSES[number % 2]
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (40 + number, 56, 3), dtype=np.uint8)).save(folder / f"{number}.jpg")


def check_pixels(root):
    with stoker.Loader(stoker.read_images(root).transform(T.CenterCrop(32)), 4, shuffle=True) as loader:
        rows = [row for batch in loader for row in zip(batch["path"], batch["image"], batch["label"], strict=True)]
    assert len({path for path, _, _ in rows}) == 12
    for path, image, label in rows:
        with Image.open(root / path) as picture:
            top = round((picture.height - 32) / 2)
            np.testing.assert_array_equal(image, np.asarray(picture)[top : top + 32, 12:44])
        assert path.startswith(f"{CLASSES[label]}/")


def check_executors(root):
    steps = T.RandomResizedCrop(24), T.RandomHorizontalFlip(), T.ColorJitter(0.2), T.Normalize([0.5] * 3, [0.25] * 3)
    data = stoker.read_images(root).transform(*steps)
    epochs = []
    for executor in ("threads", "processes"):
        with stoker.Loader(data, 3, order=stoker.ByClass(), executor=executor, workers=1) as loader:
            batches = list(loader)
        assert [len(set(batch["label"])) for batch in batches] == [1] * 4
        epochs.append(np.concatenate([batch["image"] for batch in batches]))
    np.testing.assert_array_equal(*epochs)


def check_twins(root):
    """Pillow's versions resize in different orders of passes. The twins must equal the native code under any."""
    for size in ((5, 50), (39, 6), (90, 20), (9, 9)):
        data = stoker.read_images(root).transform(T.Resize(size))
        [native] = stoker.Loader(data, 12)
        with mock.patch.dict(os.environ, STOKER_KERNELS="plain"):
            [plain] = stoker.Loader(data, 12)
        np.testing.assert_array_equal(native["image"], plain["image"])


def check_decoders(folder):
    """Without libdeflate the pixels would still be right, and nobody would notice."""
    folder.mkdir()
    pixels = np.random.default_rng(0).integers(0, 256, (40, 56, 3), dtype=np.uint8)
    for name in ("a.jpg", "b.png", "c.webp"):
        Image.fromarray(pixels).save(folder / name, progressive=True)
    with stoker.Loader(stoker.read_images(folder, labels=False), 3) as loader:
        [batch] = loader
        assert loader.stats.decoded["libdeflate"] == 1
    for path, image in zip(batch["path"], batch["image"], strict=True):
        with Image.open(folder / path) as picture:
            np.testing.assert_array_equal(image, np.asarray(picture))


def check_table(path):
    path.write_bytes("town;size\nKöln;3\nOslo;4\n".encode("windows-1252"))
    [batch] = stoker.Loader(stoker.read_table(path), 2)
    assert (list(batch["town"]), list(batch["size"])) == (["Köln", "Oslo"], [3, 4])


def check_commands(folder):
    def run(*arguments):
        command = [sys.executable, "-c", "from stoker.cli import main; main()", *arguments]
        return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout

    assert b"demo" in run("--help")
    assert json.loads(run("demo", "pictures", "--seconds", "0.1", "--json"))["samples"] == 12
    assert (folder / "demo.png").is_file()


def check_page(folder):
    stoker.doctor.check_data(stoker.read_images(folder / "pictures")).write_html(folder / "page.html")
    assert "<html" in (folder / "page.html").read_text("utf-8")


def main(kernels):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = Path(scratch)
        write_pictures(folder / "pictures")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            check_pixels(folder / "pictures")
        said = any("without its native code" in str(warning.message) for warning in caught)
        assert said == (kernels == "plain"), [str(warning.message) for warning in caught]
        check_executors(folder / "pictures")
        if kernels == "native":
            check_twins(folder / "pictures")
            check_decoders(folder / "encodings")
        check_table(folder / "towns.csv")
        check_commands(folder)
        check_page(folder)
    assert files("stoker").joinpath("py.typed").is_file()
    print(f"stoker ran on its {kernels} kernels, from {Path(stoker.__file__).parent}")


if __name__ == "__main__":
    main(sys.argv[1])
