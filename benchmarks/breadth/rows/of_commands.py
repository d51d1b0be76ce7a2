"""Each command in a process of its own, beside the short script that a user would run. Imports count on both sides."""

import os
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

import stoker
from benchmarks.breadth.workload import Contest, Goal, workload
from stoker import transforms as T
from tests.samples import encoded, photo

PHOTOS = {"40 photos": 40, "1,000": 1000}
ROWS = {"100 rows": 100, "300,000": 300_000}

LOADER = """
import sys, torch
from torchvision import datasets, transforms as t, utils
recipe = t.Compose([t.RandomResizedCrop(224), t.RandomHorizontalFlip(), t.ToTensor(), t.Normalize(0.5, 0.25)])
loader = torch.utils.data.DataLoader(datasets.ImageFolder(sys.argv[1], recipe), 64, True, num_workers={workers})
"""
FIRST_BATCH = LOADER.format(workers=0) + "images, labels = next(iter(loader))\n"
EPOCH = LOADER.format(workers="torch.get_num_threads()") + "for batch in loader: pass\n"
SHEET = """
import sys, glob, random, cv2, numpy as np
tiles = [cv2.resize(cv2.imread(path), (176, 176)) for path in random.sample(glob.glob(sys.argv[1] + "/*/*"), 32)]
cv2.imwrite("sheet.png", np.vstack([np.hstack(tiles[start : start + 8]) for start in range(0, 32, 8)]))
"""
CHECK = """
import sys, glob, hashlib, collections
from PIL import Image
seen = collections.Counter()
for path in glob.glob(sys.argv[1] + "/*/*"):
    image = Image.open(path)
    seen[image.size, image.mode, hashlib.md5(image.tobytes()).digest()] += 1
print(seen.most_common(3))
"""
PREDICT = """
import sys, pandas as pd, torch
model, frame = torch.nn.Linear(3, 1), pd.read_csv(sys.argv[1])
model.load_state_dict(torch.load("weights.pt"))
with torch.no_grad():
    predicted = model(torch.tensor(((frame[list("abc")] - 0.5) / 0.3).to_numpy("float32")))
pd.DataFrame(predicted.numpy()).to_csv(sys.stdout)
"""
DISK_USE = """
import os
for entry in os.scandir(os.environ["STOKER_CACHE"]):
    print(entry.name, sum(os.path.getsize(os.path.join(at, name)) for at, _, names in os.walk(entry) for name in names))
"""


def contest(folder, arguments, peer, script, *given):
    (folder / "script.py").write_text(script)
    # Installed packages have their bytecode.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

    def run(*command):
        done = subprocess.run([sys.executable, *command], cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr or done.stdout
        return 1

    return Contest(partial(run, "-m", "stoker", *arguments), {peer: partial(run, "script.py", *given)})


@cache
def jpeg(number: int) -> bytes:
    return encoded(photo(240, 320, number), quality=90)


def photos(folder: Path, count: int) -> str:
    for number in range(count):
        (place := folder / "photos" / f"class{number % 4}").mkdir(parents=True, exist_ok=True)
        (place / f"{number}.jpg").write_bytes(jpeg(number))
    return "photos"


def table(folder: Path, rows: int) -> str:
    pd.DataFrame(np.random.default_rng(0).random((rows, 3)), columns=list("abc")).to_csv(folder / "t.csv", index=False)
    return "t.csv"


def on_photos(arguments, peer, script, count, folder):
    return contest(folder, [*arguments, photos(folder, count)], peer, script, "photos")


for arguments, peer, script in (
    (["preview"], "OpenCV", SHEET),
    (["doctor"], "Pillow", CHECK),
    (["bench", "--seconds=0", "--no-compare"], "DataLoader", FIRST_BATCH),
    (["demo", "--seconds=0"], "DataLoader", FIRST_BATCH + "utils.save_image(images[:48], 'sheet.png')"),
    (["run", "script.py"], "The script alone", EPOCH),
):
    name = f"stoker {arguments[0]}"
    workload(f"`{name}`", name, Goal.ONCE, PHOTOS)(partial(on_photos, arguments, peer, script))


@workload("`stoker inspect` of a CSV file", "stoker inspect", Goal.ONCE, ROWS)
def inspecting(rows, folder):
    return contest(folder, ["inspect", table(folder, rows)], "pandas", "import pandas; pandas.read_csv('t.csv').info()")


@workload("`stoker predict`", "stoker predict", Goal.ONCE, ROWS)
def predicting(rows, folder):
    data, model = stoker.read_table(folder / table(folder, rows)), torch.nn.Linear(3, 1)
    torch.save(model.state_dict(), folder / "weights.pt")
    steps = T.Standardize(list("abc"), mean=0.5, std=0.3), T.Stack(list("abc"))
    stoker.train.export(model, data.transform(*steps), folder / "model.stoker")
    return contest(folder, ["predict", "model.stoker", "t.csv"], "pandas and torch", PREDICT, "t.csv")


@workload("`stoker cache`", "stoker cache", Goal.ONCE, PHOTOS)
def listing_the_cache(count, folder):
    list(stoker.read_images(folder / photos(folder, count), local_copy=True).scan("image"))
    return contest(folder, ["cache"], "os.walk", DISK_USE)
