from pathlib import Path

import numpy as np
from PIL import Image

from tests.samples import photo, write_classes

write_classes(Path("pets"), {"cat": 6, "dog": 6})
for folder in ("streets/images", "streets/masks"):
    Path(folder).mkdir(parents=True)
for number in range(4):
    pixels = photo(60, 80, number)
    Image.fromarray(pixels).save(f"streets/images/{number}.png")
    Image.fromarray((pixels[..., 0] > 128).astype(np.uint8)).save(f"streets/masks/{number}.png")
