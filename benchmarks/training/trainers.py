"""Both loaders beside torch's under each trainer: `python -m benchmarks.training.trainers [TRAINER ...]`.

The model costs next to nothing, so a rate is that of the loader and the trainer's loop. Each turn is a whole run
of one epoch on ImageNet's training recipe, with the trainer's set-up and the workers' start.
"""

import contextlib
import io
import logging
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import torch

import stoker
from benchmarks.compare import race, report
from benchmarks.drop_in import CORES, TRAIN, photos
from benchmarks.peers import BATCH, MEAN, STD
from stoker import transforms as T

COUNT = 10 * BATCH
FIELDS = {"images": "image", "labels": "label"}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(3)), 0

    def forward(self, images, labels):
        self.seen += len(images)
        return {"loss": (images[:, :, 0, 0] @ self.weight - labels).square().mean()}


def under_lightning(loader, model):
    import lightning

    class Module(lightning.LightningModule):
        def training_step(self, batch, n):
            return model(*batch)

        def configure_optimizers(self):
            return torch.optim.SGD(model.parameters(), 0.01)

    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary", "enable_checkpointing"], False)
    lightning.Trainer(accelerator="cpu", max_epochs=1, **quiet).fit(Module(), loader)


def under_accelerate(loader, model):
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True)
    model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.01), loader)
    for batch in loader:
        accelerator.backward(model(*batch)["loss"])
        optimizer.step()
        optimizer.zero_grad()


def under_transformers(loader, model):
    import transformers

    class Trainer(stoker.torch.TrainerMixin, transformers.Trainer):
        def get_train_dataloader(self):
            native = isinstance(loader, stoker.Loader)
            return super().get_train_dataloader() if native else self.accelerator.prepare(loader)

    options = {"num_train_epochs": 1, "per_device_train_batch_size": BATCH, "save_strategy": "no"}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        arguments = transformers.TrainingArguments(folder, use_cpu=True, disable_tqdm=True, **options)
        Trainer(model, arguments, train_dataset=loader).train()


def named(samples):
    return dict(zip(FIELDS, torch.utils.data.default_collate(samples), strict=True))


def run(train, loader):
    model = Model()
    train(loader, model)
    assert model.seen == COUNT
    return COUNT


TRAINERS = {"lightning": under_lightning, "accelerate": under_accelerate, "transformers": under_transformers}


def compare(name, scratch):
    folder, dicts = photos(scratch, COUNT, TRAIN), name == "transformers"
    data = stoker.read_images(scratch / "photos")
    data = data.with_columns(label=[0] * len(data))
    data = data.subset([row % len(data) for row in range(COUNT)])
    data = data.transform(T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.Normalize(MEAN, STD))
    options = {"num_workers": CORES, "collate_fn": named if dicts else None}
    loaders = {
        "stoker": stoker.Loader(data, BATCH, shuffle=True, to="torch", fields=FIELDS if dicts else ("image", "label")),
        "stoker.torch": stoker.torch.DataLoader(folder, BATCH, True, **options),
        "torch": torch.utils.data.DataLoader(folder, BATCH, True, **options),
    }
    # The first run imports the trainer.
    run(TRAINERS[name], loaders["stoker"])
    rates = race({kind: partial(run, TRAINERS[name], loader) for kind, loader in loaders.items()}, 3, warm_up=False)
    report(f"Under {name}", rates)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.filterwarnings("ignore", module="lightning")
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or TRAINERS:
            compare(name, Path(scratch))
