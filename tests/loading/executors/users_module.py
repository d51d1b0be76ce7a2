"""A module of the user's, which workers import for themselves."""

import threading

import numpy as np

SCALE = 1
RNG = np.random.default_rng(0)
_NOTHING, _LOCK = object(), threading.Lock()


class Config:
    shift = 0


def scaled(sample, default=_NOTHING):
    with _LOCK:
        return {"y": sample["x"] * SCALE + Config.shift + (default is not _NOTHING)}


def noise():
    return RNG.random()
