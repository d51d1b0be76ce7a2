"""Captions, sizes, buckets and previews of a folder of photos."""

import os
import random
import tempfile
from collections import defaultdict
from unittest import mock

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from torchvision.transforms import functional

import stoker
from benchmarks.breadth.workload import Contest, Goal, Items, loops, torch_loaders, workload
from tests.samples import encoded, photo

SHAPES = [(4, 4), (3, 4), (4, 3), (2, 4)]


def captioned(folder, count, side):
    kinds = [encoded(photo(side * high // 4, side * wide // 4, 0), quality=90) for high, wide in SHAPES]
    for number in range(count):
        (folder / f"{number}.jpg").write_bytes(kinds[number % len(kinds)])
        (folder / f"{number}.txt").write_text(f"a photo of the number {number}, in a few words")
    return sorted(folder.glob("*.jpg"))


def upright_size(path):
    with Image.open(path) as image:
        return image.size if image.getexif().get(0x112, 1) > 4 else image.size[::-1]


@workload(
    "Captioned photos in buckets",
    ("Dataset.bucket", "T.CropToAspect"),
    Goal.OWN,
    {"64 pixels": (1024, 64), "768": (64, 768)},
)
def in_buckets(size, folder):
    (count, side), members = size, defaultdict(list)
    paths, boxes = captioned(folder, count, side), [(side * high // 6, side * wide // 6) for high, wide in SHAPES]
    for row, path in enumerate(paths):
        members[min(boxes, key=lambda box: abs(np.divide(*box) - np.divide(*upright_size(path))))].append(row)
    box_of = {row: box for box, rows in members.items() for row in rows}
    batches = [rows[start : start + 16] for rows in members.values() for start in range(0, len(rows), 16)]

    def item(row):
        image = ImageOps.fit(Image.open(paths[row]).convert("RGB"), box_of[row][::-1], Image.BILINEAR)
        return functional.pil_to_tensor(image), paths[row].with_suffix(".txt").read_text().strip()

    data = stoker.read_images(folder, captions=True, sizes=True).bucket(boxes)
    ours = loops(data, Items(count, item), 16, order=stoker.ByClass(column="bucket"), fields=("image", "caption"))
    ours.plain = torch_loaders(Items(count, item), 1, batch_sampler=batches)
    return ours


@workload("The sizes of a folder's photos, the first time", "read_images", Goal.ONCE, {"50 photos": 50, "2,000": 2000})
def measuring(count, folder):
    captioned(folder, count, 256)

    def ours():
        with tempfile.TemporaryDirectory() as cache, mock.patch.dict(os.environ, STOKER_CACHE=cache):
            return len(stoker.read_images(folder, sizes=True).column("height"))

    return Contest(ours, {"Pillow": lambda: len(list(map(upright_size, folder.glob("*.jpg"))))})


@workload("`preview`", "preview", Goal.ONCE, {"64 pixels": 64, "768": 768})
def previewing(side, folder):
    paths, data = captioned(folder, 64, side), stoker.read_images(folder)

    def by_hand():
        draw = ImageDraw.Draw(sheet := Image.new("RGB", (8 * 180, 4 * 200), "white"))
        for place, path in enumerate(random.sample(paths, 32)):
            x, y = place % 8 * 180, place // 8 * 200
            sheet.paste(ImageOps.contain(Image.open(path).convert("RGB"), (176, 176), Image.BILINEAR), (x, y))
            draw.text((x, y + 180), path.name, "black")
        return 1

    return Contest(lambda: int(bool(stoker.preview(data))), {"Pillow": by_hand})
