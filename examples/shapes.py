"""Pictures for the examples that read a folder of classes, when they are given none."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

CORNERS = {"circle": 48, "hexagon": 6, "square": 4, "triangle": 3}


def write_shapes(root: Path, each: int, width: int = 320, height: int = 240) -> Path:
    """A subfolder of JPEGs for each kind of shape, which also has its own range of colours."""
    rng = np.random.default_rng(0)
    for kind, (name, corners) in enumerate(CORNERS.items()):
        (root / name).mkdir(parents=True, exist_ok=True)
        for number in range(each):
            picture = Image.fromarray(rng.integers(180, 210, (height, width, 3), np.uint8))
            for x, y, radius, angle in rng.uniform((0, 0, height / 12, 0), (width, height, height / 5, 360), (9, 4)):
                colour = f"hsv({90 * kind + rng.integers(30)}, 80%, {rng.integers(50, 100)}%)"
                ImageDraw.Draw(picture).regular_polygon((x, y, radius), corners, angle, colour, "black", 2)
            picture.save(root / name / f"{number:03}.jpg", quality=92)
    return root


def write_captioned(root: Path) -> Path:
    """Pictures of several aspect ratios, each with a text file that says what it shows."""
    for width, height in ((320, 240), (200, 300), (256, 250)):
        for path in write_shapes(root / f"{width}x{height}", 4, width, height).glob("*/*.jpg"):
            path.with_suffix(".txt").write_text(f"nine {path.parent.name}s on grey")
    return root
