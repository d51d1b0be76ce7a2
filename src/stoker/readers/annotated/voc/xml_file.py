"""The values in VOC's XML files."""

import math
import re
from collections.abc import Callable, Sequence
from operator import itemgetter
from xml.etree import ElementTree
from xml.parsers.expat import ErrorString

from stoker.core.errors import DataError
from stoker.readers.annotated.label_files.numbers import numbers_of
from stoker.readers.annotated.label_files.reading import as_text

#: After the picture's width and height, a file's values are these for each object.
OF_AN_OBJECT = ("name", "difficult", "xmin", "ymin", "xmax", "ymax")
MOST_DEPTH = 32

_MOST_FORMS = 10_000
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding\s*=\s*["'](?!utf|UTF)([\w.-]+)""")
_TURNED = re.compile(r">rotation</name>\s*<value>(?!0\.0<)")
_Picker = Callable[[list[str]], Sequence[str]]


class Parser:
    """The files of a dataset have the same tags again and again, with other text between them.

    So the XML parser is asked once where the values lie among those tags, and later files are only cut at their tags.
    That is several times as fast as parsing each.
    """

    def __init__(self) -> None:
        self._pickers: dict[str, _Picker | None] = {}
        self._seen: set[int] = set()

    def values(self, content: bytes) -> Sequence[str]:
        """As text, which is empty for a missing tag. An error's message is to follow the file's name."""
        # Expat itself knows no encoding of several bytes but Unicode's, and so neither GBK nor Shift JIS.
        declared = None if content.isascii() else _DECLARED.match(content)
        text = as_text(": it", content, declared[1].decode() if declared else None)
        if "&" not in text and "!" not in text and "<robndbox" not in text and not _TURNED.search(text):
            pieces = text.replace(">", "<").split("<")
            tags = "<".join(pieces[1::2])
            if tags not in self._pickers and len(self._pickers) < _MOST_FORMS and hash(tags) in self._seen:
                self._pickers[tags] = _picker(pieces[1::2])
            if (pick := self._pickers.get(tags)) and not (pieces[0] + pieces[-1]).strip():
                return pick(pieces)
            self._seen.add(hash(tags))
        return _parsed(text)


def _picker(tags: list[str]) -> _Picker | None:
    """Parse the tags with the number of each piece in place of its text. Piece 0, before the first tag, is blank."""
    numbered = "".join(f"{2 * at if tag.startswith('/') else ''}<{tag}>" for at, tag in enumerate(tags))
    try:
        return itemgetter(*[int(value or 0) for value in _parsed(numbered)])
    except (DataError, ValueError):
        return None


def _parsed(text: str) -> list[str]:
    if "<!ENTITY" in text:
        raise DataError(": it declares entities, which stoker does not expand.")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        line = error.position[0] + text.count("\n", 0, len(text) - len(text.lstrip()))
        raise DataError(f", line {line}: it is not valid XML ({ErrorString(error.code)}).") from None
    if root.tag.lower() != "annotation":
        raise DataError(f": it holds <{root.tag[:60]}>, and a VOC file holds <annotation>.")
    level = [root]
    for _ in range(MOST_DEPTH - 1):
        level = [child for element in level for child in element if len(child)]
        if not level:
            break
    else:
        raise DataError(f": it passes the limit of {MOST_DEPTH} levels of nesting.")
    size, is_turned = root.find("size"), "<robndbox" in text or _TURNED.search(text)
    values = ["" if size is None else size.findtext(side, "") for side in ("width", "height")]
    # A `part`, such as a head, has a name and a box too, but lies one level deeper.
    for element in filter(len, root.iter("object")):
        start = element.findtext("name", ""), element.findtext("difficult") or element.findtext("Difficult", "")
        for box in element.findall("bndbox") or element.findall("robndbox") or [element]:
            sides = [box.findtext(side, "") for side in OF_AN_OBJECT[2:]]
            values += (*start, *(_around(element, box, sides) if is_turned else sides))
    if len(values) == 2 and root.find(".//bndbox") is not None:
        raise DataError(": it has a <bndbox> that is in no <object>.")
    return values


def _around(element: ElementTree.Element, box: ElementTree.Element, sides: list[str]) -> list[str]:
    """The box around a turned one. roLabelImg gives a centre, sides and radians, and CVAT the box before its turn."""
    if box.tag == "robndbox":
        x, y, width, height, angle = numbers_of([box.findtext(tag, "") for tag in ("cx", "cy", "w", "h", "angle")])
    else:
        degrees = element.findtext("attributes/attribute[name='rotation']/value") or "0"
        left, top, right, bottom, angle = numbers_of([*sides, degrees]) * (1, 1, 1, 1, math.pi / 180)
        x, y, width, height = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
    if not math.isfinite(x + y + width + height + angle) or min(width, height) < 0:
        return sides
    cos, sin = abs(math.cos(angle)) / 2, abs(math.sin(angle)) / 2
    across, down = width * cos + height * sin, width * sin + height * cos
    return list(map(str, (x - across, y - down, x + across, y + down)))
