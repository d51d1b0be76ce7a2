"""The kind of a column that stacks several views of each sample."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from stoker.columns.kinds import Image, Kind
from stoker.core.keys import Keys, key_of, keys_at


class _ByView:
    def channels_first(self, values: Any) -> Any:
        if not isinstance(values, np.ndarray):
            return [Image().channels_first(np.asarray(views)) for views in values]
        turned = Image().channels_first(values.reshape(-1, *values.shape[2:]))
        return turned.reshape(*values.shape[:2], *turned.shape[1:])


class ImageStack(_ByView, Image):
    """Views of one image, shaped (views, height, width, channels). Channels first puts those after the views."""

    def with_view(self, view: Kind) -> "ImageStack":
        return ImageStack((self.shape[0] if self.shape else None, *(view.shape or (None,) * 3)), view.dtype)

    @property
    def view(self) -> Image:
        return Image(self.shape and self.shape[1:], self.dtype)


def view_keys(name: str, places: Iterable[int], keys: Keys) -> Keys:
    """For each sample in turn, the key of each of these views."""
    return np.stack([keys_at(key_of("view", name, place), keys) for place in places], axis=1).ravel()
