"""A small regression for the tests of `fit`."""

from unittest import mock

import numpy as np
import torch
from torch import nn

import stoker


def table(rows=50):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 4)).astype("float32")
    y = (x @ [1, -2, 0.5, 0] + rng.normal(size=rows)).astype("float32")
    return stoker.from_arrays(x=x, y=y, label=np.digitize(y, [-2, 0.5]))


def loaders(batch_size=8, *, split_seed=0, fields=("x", "y"), data=None, **options):
    """37 training rows and 13 for validation, so that last batches are short."""
    train, validation = (table() if data is None else data).split(37, 13, seed=split_seed)
    options = {"to": "torch", "fields": fields, **options}
    return stoker.Loader(train, batch_size, shuffle=True, **options), stoker.Loader(validation, batch_size, **options)


def network(dropout=0.0, outputs=1, norm=False):
    torch.manual_seed(0)
    middle = nn.BatchNorm1d(8) if norm else nn.Identity()
    return nn.Sequential(nn.Linear(4, 8), middle, nn.Tanh(), nn.Dropout(dropout), nn.Linear(8, outputs))


def pretend_lag(patch):
    """Has `fit` read losses late on the CPU, as it does on a GPU. Gives the event that it waits for."""
    from stoker.train.fitting import job

    class Lagging(job.Job):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.lag = 2

    stream = mock.Mock()
    patch(job, "Job", Lagging)
    patch(torch.cuda, "current_stream", lambda: stream)
    return stream.record_event()


def weights(model):
    return torch.cat([value.flatten().float() for value in model.state_dict().values()]).tolist()


def untimed(history):
    return [{k: v for k, v in row.items() if k not in ("seconds", "wait_share")} for row in history.rows]
