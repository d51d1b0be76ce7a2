"""The `mode` argument of the readers that decode pictures."""

from stoker.columns.kinds import Image
from stoker.kernels.codecs.options import Mode

MODES = ("RGB", "L", None)


def reader_mode(mode: Mode) -> Mode:
    """What a reader is given for a mode that only bundles and Hugging Face datasets have, such as "index"."""
    return mode if mode in MODES else None


def image_kind(mode: Mode) -> Image:
    """The kind of pictures that are decoded in a mode."""
    return Image((None, None, len(mode)), "uint8") if mode in ("RGB", "L") else Image()
