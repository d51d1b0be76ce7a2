"""What the steps that pick their operations at random share."""

from dataclasses import dataclass, field

from stoker.columns.action import Action
from stoker.columns.kinds import Image, Volume
from stoker.columns.schema import Schema
from stoker.core.arguments import settle, whole
from stoker.core.errors import DataError
from stoker.core.keys import Keys
from stoker.core.protocols import describe
from stoker.core.values import Array
from stoker.kernels.colour import check_colours
from stoker.transforms.geometry.base import Geometric
from stoker.transforms.targets import targets


@dataclass(frozen=True)
class Policy(Geometric):
    """A step that both moves pixels and changes their colours, and so is for images and their masks."""

    mask_fill: int = field(default=0, kw_only=True)

    _random = True

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, mask_fill=whole("mask_fill", self.mask_fill, None))

    def bind(self, schema: Schema) -> Action:
        targets(self, schema, None, Image)
        action = super().bind(schema)
        for name in set(action.writes or ()).intersection(schema.named(Volume)):
            raise DataError(f"{describe(self)} acts on images, and {name!r} is a volume. Name the images in columns=.")
        return action


def checked(pictures: list[Array], keys: Keys) -> list[Array]:
    check_colours(pictures)
    return pictures
