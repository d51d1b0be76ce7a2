"""Opening YOLO and VOC datasets, for the first time and again."""

import os
import tempfile
from functools import partial
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

import numpy as np

import stoker
from benchmarks.breadth.workload import Contest, Goal, workload
from tests.samples import encoded, photo

SIDES = ("xmin", "ymin", "xmax", "ymax")
DISTINCT = 250


def written(folder, count, suffix, text_of):
    """Pictures with one to a dozen objects. Most files are links, which are quick to make and no quicker to read."""
    rng = np.random.default_rng(0)
    for name in ("images", "labels"):
        (folder / name).mkdir()
    pictures, labels = f"{folder}/images/{{:012}}.jpg".format, f"{folder}/labels/{{:012}}{suffix}".format
    Path(pictures(0)).write_bytes(encoded(photo(48, 64)))
    for number in range(count):
        if number:
            os.link(pictures(0), pictures(number))
        if number < DISTINCT:
            Path(labels(number)).write_text(text_of(rng, rng.integers(1, 13)))
        else:
            os.link(labels(number % DISTINCT), labels(number))


def yolo_text(rng, count, polygons=False):
    rows = (rng.uniform(0.1, 0.5, 2 * rng.integers(4, 40) if polygons else 4) for _ in range(count))
    return "".join(f"{rng.integers(80)} {' '.join(f'{value:.6f}' for value in row)}\n" for row in rows)


def voc_text(rng, count):
    """As labelImg writes it."""
    text = (
        "<annotation>\n\t<folder>images</folder>\n\t<filename>a.jpg</filename>\n\t<path>C:\\images\\a.jpg</path>\n"
        "\t<source>\n\t\t<database>Unknown</database>\n\t</source>\n\t<size>\n\t\t<width>64</width>\n"
        "\t\t<height>48</height>\n\t\t<depth>3</depth>\n\t</size>\n\t<segmented>0</segmented>\n"
    )
    for box in rng.integers((0, 0, 24, 24), (24, 24, 64, 48), (count, 4)):
        sides = "".join(f"\t\t\t<{side}>{value}</{side}>\n" for side, value in zip(SIDES, box, strict=True))
        text += (
            f"\t<object>\n\t\t<name>class {rng.integers(20)}</name>\n\t\t<pose>Unspecified</pose>\n\t\t<truncated>0"
            f"</truncated>\n\t\t<difficult>0</difficult>\n\t\t<bndbox>\n{sides}\t\t</bndbox>\n\t</object>\n"
        )
    return text + "</annotation>\n"


def yolo_loop(folder):
    samples = []
    for name in sorted(os.listdir(f"{folder}/images")):
        with open(f"{folder}/labels/{os.path.splitext(name)[0]}.txt") as file:
            samples.append((name, [list(map(float, line.split())) for line in file]))
    return len(samples)


def voc_loop(folder):
    samples, classes = [], {}
    for name in sorted(os.listdir(f"{folder}/images")):
        objects = ElementTree.parse(f"{folder}/labels/{os.path.splitext(name)[0]}.xml").getroot().findall("object")
        boxes = [[float(box.findtext(side)) for side in SIDES] for box in (each.find("bndbox") for each in objects)]
        labels = [classes.setdefault(each.findtext("name"), len(classes)) for each in objects]
        samples.append((name, boxes, labels, [each.findtext("difficult") == "1" for each in objects]))
    return len(samples)


def add(what, reader, suffix, text_of, loop, sizes):
    def build(is_first, count, folder):
        (root := folder / "set").mkdir()
        written(root, count, suffix, text_of)

        def opening():
            return len(getattr(stoker, reader)(root))

        def first_opening():
            with mock.patch.dict(os.environ, STOKER_CACHE=tempfile.mkdtemp(dir=folder)):
                return opening()

        return Contest(first_opening if is_first else opening, {"a loop over the files": partial(loop, root)})

    workload(f"Opening {what} for the first time", reader, Goal.ONCE, sizes)(partial(build, True))
    workload(f"Reopening {what}", reader, Goal.OWN, sizes)(partial(build, False))


add("YOLO boxes", "read_yolo", ".txt", yolo_text, yolo_loop, {"500 files": 500, "10,000": 10_000})
add(
    "YOLO polygons",
    "read_yolo",
    ".txt",
    partial(yolo_text, polygons=True),
    yolo_loop,
    {"500 files": 500, "3,000": 3000},
)
add("VOC boxes", "read_voc", ".xml", voc_text, voc_loop, {"500 files": 500, "3,000": 3000})
