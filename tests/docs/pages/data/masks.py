from pathlib import Path

import numpy as np

from tests.samples import encoded, photo

for folder in ("cells/images", "cells/masks", "roads/images", "roads/colours", "roads/jpegs"):
    Path(folder).mkdir(parents=True)
for number in range(4):
    pixels = photo(40, 50, number)
    Path(f"cells/images/{number}.jpg").write_bytes(encoded(pixels))
    Path(f"cells/masks/{number}.png").write_bytes(encoded(pixels[..., 0] // 128, "PNG"))

lanes = np.tile(np.arange(50) // 17, (40, 1))
Path("roads/images/a.jpg").write_bytes(encoded(photo(40, 50)))
Path("roads/colours/a.png").write_bytes(encoded(np.uint8([(0, 0, 0), (255, 0, 0), (0, 0, 255)])[lanes], "PNG"))
Path("roads/jpegs/a.jpg").write_bytes(encoded(np.uint8([0, 255, 0])[lanes]))
