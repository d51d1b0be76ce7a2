"""The columns of picture files and of mask files, and the look at a few of each that is taken at opening."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from stoker.columns.kinds import Kind, Mask
from stoker.columns.pending import Pending
from stoker.core.digest import digest
from stoker.core.errors import DataError, Refusal
from stoker.core.values import Array, Batch, Indices, evenly_spread
from stoker.dataset.sources.masks import EncodedMasks, masks_in
from stoker.kernels.codecs.colours import check_bands, pixels_in
from stoker.kernels.codecs.mask_agreement import Coding, check_agreement, commonest
from stoker.kernels.codecs.options import DEFAULTS, Mode, PixelOptions
from stoker.kernels.codecs.picture_file import opened
from stoker.kernels.encoded import Encoded
from stoker.readers.images.format import EVERYDAY, PICTURES
from stoker.readers.late_refusals import early_check
from stoker.readers.picture_modes import image_kind
from stoker.storage.files.found import Files
from stoker.storage.remote.failures import OutageError, if_readable

_FILES_SAMPLED = 8
_PIXELS_SAMPLED = 16 << 20
_LEVELS_OF_A_PICTURE = 64


class ImageFiles:
    """The `image` column. Its files are opened only when the fused kernel runs."""

    format = PICTURES

    def __init__(self, files: Files, mode: Mode, fast_decode: bool, options: PixelOptions = DEFAULTS) -> None:
        self.files, self.mode, self.fast_decode = files, mode, fast_decode
        self.options = self.pixel_options = options
        self.schema: dict[str, Kind] = {"image": image_kind(mode)}

    def __len__(self) -> int:
        return len(self.files)

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        pictures = Encoded(items_of(self.files, rows), self.mode, self.fast_decode, self.options)
        return {"image": Pending.of(pictures, len(rows))}

    def stamp(self) -> str:
        return digest(self.files.stamp(), self.mode, self.fast_decode, self.options)

    def locate(self, row: int) -> str:
        return self.files.locate(row)

    def file_of(self, row: int, name: str) -> str:
        return self.files.locate(row)

    def reader_options(self, names: Sequence[str]) -> dict[str, Any]:
        return {"mode": self.mode, "fast_decode": self.fast_decode, "labels": False}

    def check(self, rows: Indices | None = None) -> None:
        """Refuse now what a few of these files, or of all, would be refused for when they are read."""
        if self.options.version_1:
            return
        sampled = _spread(len(self)) if rows is None else rows[_spread(len(rows))]
        exact, budget = self.options.wants_stored_values(self.mode), _PIXELS_SAMPLED
        for row, name in zip(sampled.tolist(), self.files.names(sampled), strict=True):
            if name.lower().endswith(EVERYDAY) and not self.options.bands:
                continue
            with _naming(self.files, row), opened(self.files.open(row), self.options, exact) as pages:
                page = pages[0]()
                check_bands(page, self.mode, self.options)
                # The header does not tell whether these fit 8 bits, or whether their alpha is one.
                if self.mode and (page.dtype not in (np.uint8, np.uint16) or page.alpha):
                    budget -= page.size[0] * page.size[1]
                    if budget >= 0:
                        pixels_in(page, self.mode, self.options)
        if self.mode:
            self._check_not_black(sampled)

    def _check_not_black(self, rows: Indices) -> None:
        """Refuse 8-bit levels in files of 16 bits. One such file among brighter ones is only a dark picture."""
        lowest, highest = 255, 0
        for row in rows.tolist():
            values = None
            with suppress(OSError), if_readable():
                values = self._deep_values(row)
            if values is None or values.max() > 255:
                return
            lowest, highest = min(lowest, int(values.min())), max(highest, int(values.max()))
        if highest - lowest >= _LEVELS_OF_A_PICTURE:
            with early_check():
                raise Refusal(
                    f"cannot read {self.files.locate(int(rows[0]))}: it has 16 bits, but the values here reach only "
                    f'{highest}, which is black in mode="{self.mode}". Pass mode=None to keep them as they are.'
                )

    def _deep_values(self, row: int) -> Array | None:
        """The colours of a 16-bit file that is small enough to decode now."""
        name = self.files.name(row).lower()
        if name.endswith(".png"):
            with self.files.open(row) as file:
                if file.read(25)[24:] != b"\x10":
                    return None
        elif name.endswith(EVERYDAY):
            return None
        with opened(self.files.open(row), self.options, exact=True) as pages:
            page = pages[0]()
            if page.top < 32767 or page.palette is not None or page.size[0] * page.size[1] > _PIXELS_SAMPLED:
                return None
            return page.load()[..., list(self.options.bands or range(page.colour_channels))]


class MaskFiles:
    """The `mask` column: each pixel's stored number, which in a palette file is its index."""

    def __init__(self, files: Files, options: PixelOptions = DEFAULTS) -> None:
        self.files, self.options = files, options
        self.schema: dict[str, Kind] = {"mask": Mask((None, None))}
        self.sample: list[Coding] = []

    def __len__(self) -> int:
        return len(self.files)

    def read(self, rows: Indices, names: Sequence[str]) -> Batch:
        file = self.files.locate(int(rows[0])) if len(rows) == 1 else None
        masks = EncodedMasks(items_of(self.files, rows), file, self.options, self.sample)
        return {"mask": Pending.of(masks, len(rows), is_mask=True)}

    def stamp(self) -> str:
        return digest(self.files.stamp(), self.options)

    def file_of(self, row: int, name: str) -> str:
        return self.files.locate(row)

    def check(self, rows: Indices, pictures: Files, picture_rows: Indices) -> None:
        """Read a few of these masks beside their pictures, and keep how they write their classes."""
        sampled, budget = _spread(len(rows)), _PIXELS_SAMPLED
        found: dict[int, Coding] = {}
        for row, picture_row in zip(rows[sampled].tolist(), picture_rows[sampled].tolist(), strict=True):
            if budget < 0 and len(found) > 1:
                break
            with _naming(self.files, row), pictures.open(picture_row) as picture:
                ((page, mask),) = masks_in(self.files.open(row), picture, self.options, (), [0])
                budget -= mask.size
                found[row] = Coding.of(self.files.locate(row), page, mask)
        if self.options.mask_colors is None:
            self.sample = list({(coding.numbers, coding.palette): coding for coding in found.values()}.values())
        for row, coding in found.items():
            with _naming(self.files, row):
                check_agreement(coding, self.sample)
        # Where the doctor opens masks that disagree, the rarer ones are those that are refused when read.
        self.sample = commonest(self.sample, list(found.values()))


def items_of(files: Files, rows: Indices) -> list[str] | list[bytes]:
    return files.paths(rows) if files.on_disk else files.contents(rows)


def _spread(count: int) -> Indices:
    return evenly_spread(count, _FILES_SAMPLED)


@contextmanager
def _naming(files: Files, row: int) -> Iterator[None]:
    """A refusal names the file. Damage waits for its batch, where `on_error` applies."""
    try:
        with early_check():
            yield
    except Refusal as error:
        raise Refusal(f"cannot read {files.locate(row)}: {error}") from None
    except OutageError:
        raise
    except (DataError, OSError):
        pass
