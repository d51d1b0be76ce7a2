"""Fonts for a sheet's words. Pillow's own has hardly more than ASCII."""

from functools import cache
from typing import Any

#: Those of Linux, macOS and Windows that cover many scripts.
_FILES = (
    *("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "wqy-microhei.ttc"),
    *("Arial Unicode.ttf", "arial.ttf", "msyh.ttc", "malgun.ttf"),
)
#: No font has it, so it shows what a font draws for a letter that it lacks.
_UNASSIGNED, _PROBED_SIZE = "\U0010ffff", 13


def font_for(text: str, size: int) -> Any:
    """The first font that has all the letters, or else Pillow's."""
    return _font(next((file for file in (None, *_FILES) if _has(file, text)), None), size)


def is_legible(text: str) -> bool:
    return any(_has(file, text) for file in (None, *_FILES))


def _has(file: str | None, text: str) -> bool:
    return all(_has_letter(file, letter) for letter in text if not letter.isascii())


@cache
def _has_letter(file: str | None, letter: str) -> bool:
    font = _font(file, _PROBED_SIZE)
    return font is not None and bytes(font.getmask(letter)) != bytes(font.getmask(_UNASSIGNED))


@cache
def _font(file: str | None, size: int) -> Any:
    from PIL import ImageFont

    try:
        return ImageFont.truetype(file, size) if file else ImageFont.load_default(size)
    except (OSError, ImportError):
        return None
