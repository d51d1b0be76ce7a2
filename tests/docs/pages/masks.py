from pathlib import Path

from tests.samples import encoded, photo

for folder in ("cells/images", "cells/masks"):
    Path(folder).mkdir(parents=True)
for number in range(4):
    pixels = photo(40, 50, number)
    Path(f"cells/images/{number}.jpg").write_bytes(encoded(pixels))
    Path(f"cells/masks/{number}.png").write_bytes(encoded(pixels[..., 0] // 128, "PNG"))
