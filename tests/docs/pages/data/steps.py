from pathlib import Path

import numpy as np
from PIL import Image

from stoker import transforms as T
from tests.samples import photo, write_classes

rng = np.random.default_rng(0)
rows = (f"{n % 2},{'' if n % 7 == 3 else 20 + n % 40},{5 + n / 4},{'CQS'[n % 3]}\n" for n in range(100))
Path("passengers.csv").write_text("survived,age,fare,port\n" + "".join(rows))

for folder in ("cells/images", "cells/masks", "scans"):
    Path(folder).mkdir(parents=True)
for number in range(4):
    Image.fromarray(photo(40, 48, number)).save(f"cells/images/{number}.png")
    Image.fromarray(rng.choice(np.array([0, 0, 1, 255], np.uint8), (40, 48))).save(f"cells/masks/{number}.png")
    scan = rng.random((12, 20, 20), np.float32)
    np.save(f"scans/{number}.npy", np.stack([scan, scan > 0.9], axis=-1))

write_classes(Path("photos"), {"cat": 2, "dog": 2})
Image.fromarray(photo(40, 48)).save("cat.jpg")
T.save([T.RandomHorizontalFlip()], "recipe.json")
