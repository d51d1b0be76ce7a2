import shutil
from pathlib import Path

import numpy as np
import pydicom
import tifffile
from pydicom.data import get_testdata_file

from tests.samples import encoded, photo, write_classes

for number, split in enumerate(["train"] * 8 + ["val"] * 4):
    folder = Path("pets", split, ["cat", "dog"][number % 2])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{number}.jpg").write_bytes(encoded(photo(48, 48, number)))
shutil.copyfile("pets/train/cat/0.jpg", "pets/val/cat/copy.jpg")
Path("pets/train/dog/1.jpg").write_bytes(Path("pets/train/dog/1.jpg").read_bytes()[:800])

write_classes(Path("flowers"), {"daisy": 4, "rose": 4})
write_classes(Path("photos"), {".": 3})
Path("counts.csv").write_text("file,cells\n000.jpg,4\n001.jpg,9\n002.jpg,7\n")
for split, name in (("train", "CT_small.dcm"), ("val", "MR_small.dcm")):
    Path("scans", split).mkdir(parents=True)
    pydicom.dcmread(get_testdata_file(name, download=False)).save_as(f"scans/{split}/1.dcm")

for folder in ("stacks", "scenes", "cells/images", "cells/masks"):
    Path(folder).mkdir(parents=True)
tifffile.imwrite("stacks/0.tif", np.zeros((5, 16, 16), np.uint8), photometric="minisblack")
tifffile.imwrite("scenes/0.tif", np.zeros((16, 16, 6), np.uint8), photometric="minisblack", planarconfig="contig")
Path("cells/images/0.jpg").write_bytes(encoded(photo(16, 16)))
Path("cells/masks/0.png").write_bytes(encoded(255 * np.eye(16, dtype=np.uint8), "PNG"))
Path("homes.csv").write_text("zip,price\n10115,3\n80331,5\n")
