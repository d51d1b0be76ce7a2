"""A bundle's model gets the training loader's batch, however training read the pictures and however they come."""

import tarfile

import datasets
import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageOps
from torch.utils.data import Subset
from torchvision.datasets import ImageFolder

import stoker
from stoker import transforms as T
from stoker.train import export, load
from stoker.train.serving.raw import read_raw
from tests.train.serving.bundles import recipe_for
from tests.train.serving.test_bundle import Echo

MIXED = ["RGB.jpg", "turned.jpg", "turned.png", "L.jpg", "L.png", "P.png", "RGBA.png", "LA.png", "CMYK.jpg", "1.png"]


def written(folder, names):
    """Random pictures in the modes that they are named for, in a class folder."""
    (folder / "a").mkdir(parents=True)
    rng, files = np.random.default_rng(0), []
    for number, name in enumerate(names):
        mode, exif = name.partition(".")[0], Image.Exif()
        if mode == "turned":
            mode, exif[0x0112] = "RGB", 6
        files.append(folder / "a" / f"{number}-{name}")
        picture = Image.fromarray(rng.integers(0, 256, (40, 56, 4 if "A" in mode else 3), np.uint8))
        picture.convert(mode).save(files[-1], exif=exif)
    return files


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return written(tmp_path_factory.mktemp("pictures") / "all", MIXED)


def hugging(files, mode=None):
    return datasets.Dataset.from_dict({"image": list(map(str, files))}).cast_column("image", datasets.Image(mode))


def shard(files):
    if not (path := files[0].parents[2] / "shard.tar").exists():
        with tarfile.open(path, "w") as tar:
            for number, file in enumerate(files):
                tar.add(file, f"{number}.png")
    return path


class Opening:
    def __init__(self, items, opener):
        self.items, self.opener = items, opener

    def __len__(self):
        return len(self.items)

    def __getitem__(self, row):
        return self.opener(self.items[row]), 0


def upright(file):
    return ImageOps.exif_transpose(Image.open(file)).convert("RGB")


SOURCES = {
    "read_images": lambda files: stoker.read_images(files),
    "fast_decode": lambda files: stoker.read_images(files, fast_decode=True),
    "grey on black": lambda files: stoker.read_images(files, mode="L", exif=False, background="black"),
    "as stored": lambda files: stoker.read_images(files, mode=None),
    "ImageFolder": lambda files: stoker.from_dataset(ImageFolder(files[0].parents[1])),
    "own": lambda files: stoker.from_dataset(Opening(files, lambda file: Image.open(file).convert("RGB"))),
    "own grey": lambda files: stoker.from_dataset(Opening(files, lambda file: Image.open(file).convert("L"))),
    "own upright": lambda files: stoker.from_dataset(Opening(files, upright)),
    "Hugging Face": lambda files: stoker.from_dataset(hugging(files)),
    "Hugging Face grey": lambda files: stoker.from_dataset(hugging(files, "L")),
    "Hugging Face in a Subset": lambda files: stoker.from_dataset(Subset(hugging(files, "RGB"), range(len(files)))),
    "Hugging Face in own": lambda files: stoker.from_dataset(
        Opening(hugging(files), lambda r: r["image"].convert("RGB"))
    ),
    "bytes": lambda files: stoker.from_arrays(image=[file.read_bytes() for file in files]).cast(image=stoker.Image()),
    "bytes in a table": lambda files: (
        stoker.read_table(pd.DataFrame({"content": [file.read_bytes() for file in files]}))
        .rename(content="image")
        .cast(image=stoker.Image())
    ),
    "webdataset": lambda files: stoker.read_webdataset(shard(files), background="black").rename(png="image"),
}


def forms(files, name):
    """The same pictures in each form that keeps their files' contents, for a raw column of this name."""
    folder, paths, contents = files[0].parents[1], list(map(str, files)), [file.read_bytes() for file in files]
    odd = stoker.read_images(files, mode="L", exif=False, background=None, fast_decode=True)
    return {
        "folder": folder,
        "glob": f"{folder}/a/*",
        "paths": files,
        "bytes": contents,
        "records of bytes": [{name: content} for content in contents],
        "records of paths": [{name: path} for path in paths],
        "frame of paths": pd.DataFrame({"path": paths}),
        "dataset": stoker.read_images(files).rename(image=name),
        "dataset read otherwise": odd.rename(image=name),
        "dataset of bytes": stoker.from_arrays(**{name: contents}),
        "dataset of a shard": stoker.read_webdataset(shard(files)).rename(png=name),
        "dataset of an ImageFolder": stoker.from_dataset(ImageFolder(folder), (name, "label")),
        "dataset of Hugging Face": stoker.from_dataset(hugging(files)).rename(image=name),
        "Hugging Face": hugging(files, "L").rename_columns({"image": name} if name != "image" else {}),
    }


def batches(data):
    return [(batch.dtype, batch.tolist()) for batch in stoker.Loader(data, 1, fields="image", workers=0)]


def differing(raw, files):
    """The forms of the files that do not give the batches of training."""
    data = raw.transform(T.Resize((8, 8)))
    recipe, expected = recipe_for(data, ["image"]), batches(data)
    (name,) = recipe.columns
    given = forms(files, name)
    if not (recipe.reader and recipe.reader["options"]["fast_decode"]):
        given["Pillow"] = list(map(Image.open, files))
        given["records of Pillow"] = [{name: Image.open(file)} for file in files]
        given["arrays"] = [raw[row]["image"] for row in range(len(raw))]
    if not recipe.reader:
        given["frame of bytes"] = pd.DataFrame({name: given["bytes"]})
        given["frame that names them"] = pd.DataFrame({name: list(map(str, files))})
    return [form for form, each in given.items() if batches(recipe.applied(read_raw(each, recipe, None))) != expected]


@pytest.mark.parametrize("source", SOURCES)
def test_every_form_of_mixed_pictures_gives_trainings_batches(files, source):
    assert differing(SOURCES[source](files), files) == []


@pytest.mark.parametrize("mode", ["L", "P", "RGBA"])
def test_pictures_that_training_left_in_one_mode_are_served_in_it(tmp_path, mode):
    files = written(tmp_path / "all", [f"{mode}.png"] * 2)

    for obj in (hugging(files), Opening(files, Image.open)):
        assert differing(stoker.from_dataset(obj), files) == []


def test_a_bundle_of_an_image_folder_opens_files_as_torchvision_does(files, tmp_path):
    data = stoker.from_dataset(ImageFolder(files[0].parents[1])).transform(T.Resize((8, 8)))
    Image.fromarray(np.full((8, 8), 200, np.uint16)).save(deep := tmp_path / "deep.png")

    bundle = load(export(Echo(), data, tmp_path / "out"))

    assert bundle.classes == ["a"]
    assert bundle.predict(files).tolist() == [
        x.ravel().tolist() for x in stoker.Loader(data, 1, to="torch", fields="image")
    ]
    assert bundle.predict(deep).tolist() == [np.ravel(Image.open(deep).convert("RGB")).tolist()]


def test_a_bundle_without_a_reader_predicts_for_every_picture_of_an_annotated_folder(tmp_path):
    for level, split in enumerate(["train", "val"]):
        for sort in ("images", "labels"):
            (tmp_path / "set" / sort / split).mkdir(parents=True)
        Image.new("L", (1, 1), level).save(tmp_path / "set/images" / split / "a.png")
        (tmp_path / "set/labels" / split / "a.txt").write_text("0 0.5 0.5 0.2 0.2")
    (tmp_path / "set/data.yaml").write_text("train: images/train\nval: images/val\nnames: [cat]")
    data = stoker.from_arrays(image=np.zeros((2, 1, 1, 1), np.uint8)).cast(image=stoker.Image())

    assert load(export(Echo(), data, tmp_path / "out")).predict(tmp_path / "set").tolist() == [[0], [1]]


def test_a_hugging_face_transform_of_pictures_is_refused(files):
    cropped = hugging(files).with_transform(lambda rows: {"image": [one.crop((0, 0, 8, 8)) for one in rows["image"]]})
    numbers = hugging(files).with_transform(lambda rows: {"width": [one.width for one in rows["image"]]})

    with pytest.raises(stoker.StokerError, match="transform of the Hugging Face dataset"):
        recipe_for(stoker.from_dataset(cropped), ["image"])
    assert list(recipe_for(stoker.from_dataset(numbers), ["width"]).columns) == ["width"]


def test_cached_pixels_that_were_decoded_otherwise_are_refused(files, tmp_path):
    data = stoker.read_images(files)
    recipe = recipe_for(data, ["image"])

    assert batches(read_raw(data.cache(tmp_path / "same"), recipe, None)) == batches(data)
    with pytest.raises(stoker.DataError, match="read with exif=True"):
        read_raw(stoker.read_images(files, exif=False).cache(tmp_path / "other"), recipe, None)
