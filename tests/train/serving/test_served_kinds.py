"""A bundle keeps what a column belongs to, and refuses a kind whose code it cannot hold."""

import numpy as np
import pytest

import stoker
from stoker import transforms as T
from tests.train.serving.bundles import recipe_for, server

SMALL = np.arange(16, dtype=np.uint8).reshape(1, 4, 4, 1)
LARGE = np.arange(64, dtype=np.uint8).reshape(1, 8, 8, 1)


def test_an_image_follows_its_owner_at_serving():
    data = stoker.from_arrays(image=SMALL, fine=LARGE).cast(image=stoker.Image(), fine=stoker.Image(of="image"))

    served = server(data.transform(T.CenterCrop(2)), "fine")({"image": SMALL, "fine": LARGE})

    assert served == [[f"{LARGE[0, 2:6, 2:6].tolist()} uint8"]]


def test_a_kind_with_code_of_its_own_is_refused_only_if_the_model_takes_it():
    class Points(stoker.Kind):
        def follow(self, points, record):
            return record.move(points)

    data = stoker.from_arrays(image=SMALL, points=[[[1.0, 2.0]]]).cast(image=stoker.Image(), points=Points())
    data = data.transform(T.CenterCrop(2))

    assert list(recipe_for(data, ["image"]).columns) == ["image"]
    with pytest.raises(stoker.StokerError, match="cannot export a column of kind Points"):
        recipe_for(data, ["image", "points"])
