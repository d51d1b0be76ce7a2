"""Text where numbers belong, and pixels on the wrong scale."""

import math
import re
from typing import Any

import numpy as np

from stoker.core.values import Array
from stoker.doctor.batch_arrays import is_text, leaves, numbers_of, shape_of
from stoker.doctor.batches.inputs_and_labels import Parts
from stoker.doctor.batches.mismatches import LayerCall
from stoker.doctor.report import Finding, Severity

NUMBERS_FIX = "table = stoker.read_table('labels.csv')  # or float(cell) in the dataset"
_CHANNELS = (1, 3, 4)
_LEAST_SIDE = 8


def text_faults(first: list[Parts], needs_numbers: bool) -> list[Finding]:
    """Text in the input or the labels. Elsewhere in a batch it is a name."""
    findings = []
    for role in ("inputs", "labels"):
        columns = [value for parts in first for value in leaves(getattr(parts, role)) if is_text(value)]
        cells = [cell for column in columns for cell in np.asarray(column).astype(object).ravel().tolist()]
        words = [cell for cell in cells if not _is_number(cell)]
        if cells and len(words) <= len(cells) // 5:
            message = f"the {role} are numbers stored as text, such as {cells[0]!r}, and no tensor can be made of them."
            message += f" One is not a number at all: {words[0]!r}." if words else ""
            findings.append(Finding("numbers_as_text", "error", message, fix=NUMBERS_FIX))
        # Labels repeat, and the names of files do not. Text as the input may be for a tokeniser.
        elif needs_numbers and role == "labels" and len(set(cells)) < len(cells) // 2:
            message = f"the labels are text, such as {words[0]!r}, and must be numbered before torch can use them."
            fix = "number = {name: place for place, name in enumerate(sorted(set(names)))}"
            findings.append(Finding("wrong_type", "warning", message, fix=fix))
    return findings


def _is_number(cell: Any) -> bool:
    if isinstance(cell, str) and re.match(r"0\d", cell):
        return False
    try:
        float(cell.strip(" \"'") if isinstance(cell, str) else cell)
    except (TypeError, ValueError):
        return False
    return True


def pixel_faults(first: list[Parts], entry: LayerCall | None = None) -> list[Finding]:
    """Judge what the model's first layer with weights, its `entry`, was given, if that is the pictures.

    Otherwise the batches are judged.
    """
    # Later pictures in a batch may be depths or densities.
    pictures = [next((each for each in leaves(p.inputs) if len(shape_of(each)) in (3, 4)), None) for p in first]
    shape, reached = shape_of(pictures[0]), numbers_of(entry and entry.given)
    if reached is not None and reached.ndim != 4 and reached.size == math.prod(shape) and shape:
        reached = reached.reshape(shape)
    layer, normalizes = "", False
    if entry and reached is not None and (reached.ndim == 4 or reached.shape == shape):
        pictures, layer, normalizes = [reached], entry.name, "Norm" in type(entry.layer).__name__
    ranges = [found for found in map(_ranges, pictures) if found is not None]
    if not ranges or len({len(low) for low, _ in ranges}) > 1:
        return []
    lows, highs = np.min([low for low, _ in ranges], 0), np.max([high for _, high in ranges], 0)
    low, high, spread = float(lows.min()), float(highs.max()), float((highs - lows).max())
    # Without a channel axis these may be anything, so only the range of bytes counts.
    if len(shape_of(pictures[0])) == 3 and not (low >= 0 and (240 < high <= 255 or 240 < high * 255**2 <= 256)):
        return []
    where = f" where they reach {layer}" if layer else ""
    squashed = low >= 0 and 0.2 / 255 < high <= 1.01 / 255 and spread > 0
    # Normalising moves squashed pixels a little below zero, and stretches them about four times.
    if squashed or (0.2 / 255 < spread < 0.02 and low > -3 and float(lows.max()) < -0.3):
        message = (
            f"pixels lie between {low:.4g} and {high:.4g}{where}, and no channel spans more than {spread:.2g}. "
            "They have been divided by 255 twice. ToTensor, Rescaling and stoker's Normalize each divide once."
        )
        fix = "x = x * 255  # before normalising; better, remove one division"
        return [Finding("scaled_twice", "warning", message, fix=fix)]
    # Bytes that were normalised unscaled reach about 1,100. One channel from zero to past 255 is a scan.
    most = 255 if len(lows) == 1 and low >= 0 else 1200
    if low > -3 and 50 < high <= most and not normalizes:
        # Many models scale their own input.
        severity: Severity = "warning" if layer else "note"
        message = f"pixels run from {low:.4g} to {high:.4g}{where}: they have not been scaled to about 0..1."
        return [Finding("not_scaled", severity, message, fix="x = x / 255  # before normalising")]
    return []


def _ranges(pictures: Any) -> tuple[Array, Array] | None:
    """Each channel's least and greatest value; None for what is not a batch of pictures in floats."""
    pixels = numbers_of(pictures)
    if pixels is None or pixels.dtype.kind != "f":
        return None
    pixels = pixels[:, None] if pixels.ndim == 3 else pixels
    for axis, sides in ((1, (2, 3)), (3, (1, 2))):
        if pixels.shape[axis] in _CHANNELS and min(pixels.shape[side] for side in sides) >= _LEAST_SIDE:
            return pixels.min((0, *sides)), pixels.max((0, *sides))
    return None
