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
