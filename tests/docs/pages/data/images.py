from pathlib import Path

import numpy as np
import tifffile

from tests.samples import write_classes

for split in ("train", "val"):
    write_classes(Path("pets", split), {"cat": 2, "dog": 2})
for folder in ("tiles", "stacks"):
    Path(folder).mkdir()
for number in range(2):
    tifffile.imwrite(f"tiles/{number}.tif", np.ones((64, 64, 13), np.uint16), planarconfig="contig")
    tifffile.imwrite(f"stacks/{number}.tif", np.ones((5, 32, 32), np.uint16))
for name, size in (("wide", (40, 70)), ("tall", (70, 40))):
    for path in write_classes(Path("captioned"), {name: 2}, size).glob(f"{name}/*.jpg"):
        path.with_suffix(".txt").write_text(f"a {name} photo")
