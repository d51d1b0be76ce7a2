"""What the readers of TFRecord and tar files share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from stoker.columns.kinds import Image, Kind, Mask
from stoker.columns.pending import Pending
from stoker.core.arguments import no_column, one_of
from stoker.core.errors import Refusal, warn
from stoker.dataset.sources.masks import EncodedMasks
from stoker.kernels.codecs.options import AS_BANDS, PixelOptions
from stoker.kernels.encoded import Encoded
from stoker.storage.files.found import Files


@dataclass(frozen=True)
class Decoding:
    """How pictures are decoded, which of them are masks, which columns stay bytes, and what a missing value does."""

    mode: str | None
    masks: tuple[str, ...]
    raw: tuple[str, ...]
    missing: str
    pixels: PixelOptions

    def __post_init__(self) -> None:
        one_of("mode", self.mode, ("RGB", "L", None))
        one_of("pages", self.pixels.pages, (None, "first", *AS_BANDS))
        self.pixels.check_mode(self.mode)

    def check(self, columns: Collection[str]) -> None:
        for name in (*self.masks, *self.raw):
            if name not in columns:
                raise no_column(name, columns)

    def picture_kind(self, name: str) -> Kind:
        if name in self.masks:
            return Mask((None, None))
        return Image() if self.mode is None else Image((None, None, len(self.mode)), "uint8")

    def pictures(self, name: str, contents: list[bytes]) -> Pending:
        if name in self.masks:
            return Pending.of(EncodedMasks(contents, options=self.pixels), len(contents), True)
        return Pending.of(Encoded(contents, self.mode, options=self.pixels), len(contents))


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def check_alike(
    files: Files, everywhere: Sequence[Collection[str]], anywhere: Sequence[Collection[str]], needed: Collection[str]
) -> None:
    """Look for a column that every sample of one file has, and no sample of another. Empty files have no columns.

    A sample cannot do without one that is `needed`. Another is delivered as missing, which is right but suspicious.
    """
    holders = {name: file for file, names in reversed(list(enumerate(everywhere))) for name in names}
    gaps = [(name, file) for file, names in enumerate(anywhere) if names for name in sorted(holders.keys() - names)]
    if gaps:
        name, file = max(gaps, key=lambda gap: gap[0] in needed)
        message = (
            f"the files in {files.root} may not belong together: every sample of {files.name(holders[name])} has "
            f"{name!r}, and none of {files.name(file)} does. Read each kind by itself"
        )
        if name in needed:
            raise Refusal(f'{message}, or pass missing="drop" to leave those samples out.')
        warn(f"{message}, if so.")
