"""Laying annotations on their picture, which EXIF may turn, and which may not have the size that they state."""

from dataclasses import dataclass

from stoker.core.arguments import one_of
from stoker.core.errors import Refusal
from stoker.kernels.codecs.page import Page, size_text, turned_size, undoing
from stoker.kernels.geometry import same_shape
from stoker.readers.picture_modes import MODES

Size = tuple[int, int]


@dataclass(frozen=True)
class Viewing:
    """The readers' arguments of these names."""

    mode: str | None = "RGB"
    exif: bool | None = None
    resized: bool | None = None
    fast_decode: bool = False

    def __post_init__(self) -> None:
        one_of("mode", self.mode, MODES)
        one_of("exif", self.exif, (None, True, False))
        one_of("resized", self.resized, (None, True, False))

    def frame(self, page: Page, stated: Size | None) -> tuple[int, ...]:
        """The height and width that a picture's coordinates count in, and the orientation that then turns them.

        Args:
            page: The picture's header.
            stated: Its height and width in the annotations, or None if coordinates are shares of them.
        """
        turn, stored = page.orientation, page.size
        if stated is None:
            return 1, 1, 1
        if turn == 1 and stated == stored:
            return *stored, 1
        upright = turned_size(stored, turn)
        # Whether they may have been drawn on the stored pixels, and the size that the picture then had.
        frames = {False: upright, True: stored} if turn != 1 else {False: upright}
        fitting = [each for each, size in frames.items() if size == stated]
        is_scaled = not fitting and all(stated)
        if is_scaled and self.resized is None:
            raise Refusal(
                f"the picture is {size_text(upright)}, and its annotations are for one of {size_text(stated)}. If it "
                "was resized after they were made, pass resized=True to the reader, which scales them. If only the "
                "stated size is wrong, pass resized=False."
            )
        if is_scaled and self.resized:
            fitting = [each for each, size in frames.items() if same_shape(size, stated)]
        if len(fitting := fitting or list(frames)) > 1 and self.exif is None:
            raise Refusal(
                f"the picture has the EXIF orientation {turn}, and its annotations fit it both turned and not. Pass "
                "exif=True to the reader if they were drawn on upright pictures, or exif=False if on the stored pixels."
            )
        on_stored = fitting[0] if len(fitting) == 1 else not self.exif
        size = stated if is_scaled and self.resized else frames[on_stored]
        if self.exif is False:
            return *size, 1 if on_stored else undoing(turn)
        return *size, turn if on_stored else 1
