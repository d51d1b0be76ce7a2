"""Captioned pictures in batches of one aspect ratio, as a text-to-image model is fine-tuned on.

Usage: python examples/aspect_buckets.py [FOLDER] [--side PIXELS] [--out SHEET]

FOLDER has a .txt file beside each picture. Without it, some are generated: copy shapes.py with this file.
"""

import argparse
from pathlib import Path

from shapes import write_captioned

import stoker
from stoker import transforms as T


def main(argv: list[str] | None = None) -> stoker.Loader:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--side", type=int, default=128, help="the side of the square bucket")
    parser.add_argument("--out", type=Path, default=Path("runs/buckets.png"))
    options = parser.parse_args(argv)

    folder, side = options.folder or write_captioned(Path("runs/captioned")), options.side
    data = stoker.read_images(folder, captions=True, sizes=True, labels=False)
    data = data.bucket([(side, side), (side * 3 // 4, side * 5 // 4), (side * 5 // 4, side * 3 // 4)])
    data = data.transform(T.RandomHorizontalFlip(), T.Normalize(0.5, 0.5))
    loader = stoker.Loader(data, 8, order=stoker.ByClass(column="bucket"), to="torch", fields=("image", "caption"))

    options.out.parent.mkdir(parents=True, exist_ok=True)
    stoker.preview(loader).save(options.out)
    for images, captions in loader:
        print(tuple(images.shape), captions[0])
    return loader


if __name__ == "__main__":
    try:
        main()
    except stoker.StokerError as error:
        raise SystemExit(f"error: {error}") from None
