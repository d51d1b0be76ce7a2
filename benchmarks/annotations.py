"""Opening generated annotations of COCO's size, against pycocotools. Each opening has a fresh process.

python -m benchmarks.annotations [share of COCO's size]
"""

import contextlib
import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

PICTURES, OBJECTS = 118_287, 860_001
HEIGHT, WIDTH = 480, 640
SIDES = {
    "pycocotools": None,
    "read_coco, first opening": {},
    "read_coco, reopening": {},
    "read_coco(masks=True), first opening": {"masks": True},
    "read_coco(masks=True), reopening": {"masks": True},
}


def write(folder: Path, pictures: int, objects: int, photo: bytes, size: tuple[int, int] = (HEIGHT, WIDTH)) -> Path:
    """A dataset as COCO's own is laid out, with its fields, and about 26 points to a polygon."""
    random, (height, width) = np.random.default_rng(0), size
    (folder / "train2017").mkdir(), (folder / "annotations").mkdir()
    ids = (random.permutation(5 * pictures)[:pictures] + 1).tolist()
    images = []
    for number, id in enumerate(ids):
        path = folder / "train2017" / f"{id:012}.jpg"
        if number % 1000:
            os.link(folder / "train2017" / images[number // 1000 * 1000]["file_name"], path)
        else:
            path.write_bytes(photo)
        urls = {f"{site}_url": f"http://images.{site}.example/train2017/{path.name}" for site in ("coco", "flickr")}
        told = {"height": height, "width": width, "date_captured": "2013-11-14 11:18:45"}
        images.append({"license": 3, "file_name": path.name, **urls, **told, "id": id})
    boxes = (random.uniform(0.02, 0.5, (objects, 4)) * [width, height, width, height]).round(2)
    owners, labels = random.choice(ids, objects).tolist(), random.integers(1, 81, objects).tolist()
    circles = [np.exp(2j * np.pi * np.arange(n) / n).view(float).reshape(-1, 2) / 2 + 0.5 for n in range(6, 47)]
    crowd = {"counts": [height * width // 1000] * 999, "size": [height, width]}
    crowd["counts"].append(height * width - sum(crowd["counts"]))
    with open(path := folder / "annotations" / "instances_train2017.json", "w") as file:
        file.write(f'{{"images":{json.dumps(images)},"annotations":[')
        for number, box in enumerate(boxes):
            is_crowd = number % 86 == 85
            polygon = (box[:2] + circles[number % len(circles)] * box[2:]).round(2).ravel().tolist()
            annotation = {"segmentation": crowd if is_crowd else [polygon], "area": box[2] * box[3] * np.pi / 4}
            annotation |= {"iscrowd": int(is_crowd), "image_id": owners[number], "bbox": box.tolist()}
            annotation |= {"category_id": labels[number], "id": number + 1}
            file.write("," * bool(number) + json.dumps(annotation, separators=(",", ":")))
        file.write(f'],"categories":{json.dumps([{"id": id, "name": f"class {id}"} for id in range(1, 81)])}}}')
    return path


def open_once(side: str, path: str) -> None:
    """Prints the seconds to the first picture's objects, without imports, and the process's peak memory with them."""
    if SIDES[side] is None:
        from pycocotools.coco import COCO

        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            coco = COCO(path)
        coco.loadAnns(coco.getAnnIds(next(iter(coco.imgs))))
    else:
        from stoker import read_coco

        start = time.perf_counter()
        read_coco(path, **SIDES[side]).select("boxes", "labels")[0]
    seconds = time.perf_counter() - start
    # `getrusage` would count the parent's memory from before the exec.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    print(seconds, int(status["VmHWM"].split()[0]) / 1024, flush=True)
    os._exit(0)


def main(share: float) -> None:
    from PIL import Image

    Image.new("RGB", (WIDTH, HEIGHT)).save(photo := io.BytesIO(), "JPEG")
    pictures, objects = round(PICTURES * share), round(OBJECTS * share)
    with tempfile.TemporaryDirectory() as scratch:
        path = write(Path(scratch), pictures, objects, photo.getvalue())
        print(f"{pictures:,} pictures and {objects:,} objects, in {path.stat().st_size / 1e6:,.0f} MB of JSON\n")
        print("| | Seconds | Times as fast | Peak MB | Share of the memory |\n|---|--:|--:|--:|--:|")
        figures = {}
        for side in SIDES:
            command = [sys.executable, "-m", "benchmarks.annotations", side, str(path)]
            output = subprocess.check_output(command, env={**os.environ, "STOKER_CACHE": f"{scratch}/cache"})
            seconds, peak = figures[side] = list(map(float, output.split()))
            theirs, their_peak = figures["pycocotools"]
            print(f"| {side} | {seconds:.2f} | {theirs / seconds:.1f} | {peak:,.0f} | {peak / their_peak:.0%} |")


if __name__ == "__main__":
    open_once(*sys.argv[1:]) if len(sys.argv) == 3 else main(float(sys.argv[1]) if sys.argv[1:] else 1)
