"""The torch models and runs that the stored bundle and checkpoint come from."""

import shutil

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

import stoker
from stoker import transforms as T
from stoker.train import EarlyStopping, export, fit
from tests.released.states import homes
from tests.released.values import STORED


class Mixed(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.gru, self.head = nn.Embedding(12, 2), nn.GRU(2, 2, batch_first=True), nn.Linear(8, 2)

    def forward(self, image, features, words, lengths):
        state = self.gru(pack_padded_sequence(self.embed(words), lengths, True, enforce_sorted=False))[1][0]
        return self.head(torch.cat([image.mean((2, 3)), features, state], 1))


def with_set_weights(model, factor=1):
    for weight in model.parameters():
        weight.data = factor * torch.arange(weight.numel()).sin().reshape(weight.shape)
    return model


def served():
    data = stoker.read_images(homes(STORED / "data"), path="file", root=STORED / "data" / "pictures")
    columns = T.Impute("area"), T.OneHot("zip"), T.Stack(["zip", "area"]), T.Vocabulary("words"), T.Ordinal("kind")
    data = data.transform(T.Resize((4, 4)), T.Normalize(0.5, 0.25), *T.fit(data, *columns))
    fields = (("image", "features", "words", "words_length"), "kind")
    return with_set_weights(Mixed()), stoker.Loader(data, 3, to="torch", fields=fields)


def train(run, epochs, factor=1):
    data = stoker.from_arrays(x=np.arange(24, dtype="float32").reshape(12, 2) / 8, y=np.arange(12, dtype="float32"))
    parts = (part.transform(T.Standardize("x", mean=1, std=2)) for part in data.split(8, 4))
    loaders = (stoker.Loader(part, 3, shuffle=True, to="torch", fields=("x", "y")) for part in parts)
    model = with_set_weights(nn.Linear(2, 1), factor)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    options = {"scheduler": torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5), "stopping": EarlyStopping(5)}
    return model, fit(model, optimizer, *loaders, epochs=epochs, loss=nn.MSELoss(), run=run, verbose=False, **options)


def bundle_of(version):
    return STORED / "torch" / ("model.stoker" if version == 1 else f"model-{version}.stoker")


def checkpoint_of(version):
    return STORED / "torch" / ("last.safetensors" if version == 1 else f"last-{version}.safetensors")


def write_bundle(path):
    export(*served(), path, assets={"notes.txt": b"An asset."})


def write_checkpoint(path, scratch):
    train(scratch, 1)
    shutil.copy(scratch / "checkpoints" / "last.safetensors", path)
