"""Evaluating rows in order, and following a schedule, on each rank of a torchrun job."""

import contextlib
import queue
import threading

import lightning
import torch
import torch.distributed as dist
import transformers
from accelerate import Accelerator, DataLoaderConfiguration
from problem import failure, report
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader, IterableDataset

from stoker import Loader, from_arrays


def numbers(count=10, size=2, **options):
    return Loader(from_arrays(x=range(count)), size, to="torch", **{"fields": "x", **options})


def plain(**options):
    steps = []
    for batch in numbers(**options):
        dist.all_reduce(torch.zeros(1))
        steps.append(batch.tolist())
    return steps


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def training_step(self, batch):
        return self.weight.sum()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

    def predict_step(self, batch):
        return batch

    def validation_step(self, batch):
        self.log("mean", batch.float().mean(), sync_dist=True)


def under_lightning():
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_checkpointing"], False)
    trainer = lightning.Trainer(accelerator="cpu", devices=4, strategy="ddp", **quiet)
    overfitting = lightning.Trainer(
        accelerator="cpu", devices=4, strategy="ddp", overfit_batches=1, max_epochs=1, **quiet
    )
    return {
        "predicted": [batch.tolist() for batch in trainer.predict(Model(), numbers())],
        "mean": trainer.validate(Model(), numbers(), verbose=False)[0]["mean"],
        "one a step": failure(lambda: trainer.predict(Model(), numbers(size=1))),
        "overfit": [failure(lambda s=s: overfitting.fit(Model(), numbers(shuffle=s))) for s in (True, False)],
    }


def gathering(accelerator):
    ways = {
        "for metrics": accelerator.gather_for_metrics,
        "plainly": accelerator.gather,
        "nested": lambda x: accelerator.gather_for_metrics({"a": (x[:, None],)})["a"][0][:, 0],
        "objects": lambda x: torch.tensor(accelerator.gather_for_metrics(x.tolist())),
        "padded": lambda x: accelerator.gather_for_metrics(accelerator.pad_across_processes(x)),
        "repeated": lambda x: accelerator.gather_for_metrics(x.float().mean().repeat(2)),
    }
    found = {name: torch.cat([way(x) for x in numbers()]).tolist() for name, way in ways.items()}
    found["reduced"] = accelerator.reduce(sum(x.sum() for x in numbers()), "sum").item()
    found["one a step"] = torch.cat([accelerator.gather_for_metrics(x) for x in numbers(size=1)]).tolist()
    return found


def rates(build, accumulated=1, loader=None):
    """The rate after each update of two epochs, which have six batches on each rank."""
    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=accumulated)
    loader, optimizer = loader or numbers(48, shuffle=True), torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], 1)
    scheduler = build(optimizer, 2 * len(loader) // accumulated)
    optimizer, loader, scheduler = accelerator.prepare(optimizer, loader, scheduler)
    found = []
    for _ in range(2):
        for _ in loader:
            with accelerator.accumulate():
                optimizer.step()
                scheduler.step()
            found += scheduler.get_last_lr() * accelerator.sync_gradients
    return found


def scheduling():
    def linear(optimizer, steps):
        return transformers.get_linear_schedule_with_warmup(optimizer, 0, steps)

    def own_rule(optimizer, steps):
        return lr_scheduler.LambdaLR(optimizer, lambda n: max(0, 1 - n / steps))

    def in_parts(optimizer, steps):
        parts = [own_rule(optimizer, steps), lr_scheduler.LinearLR(optimizer, 4 / steps, 0, 4)]
        return lr_scheduler.SequentialLR(optimizer, parts, [steps - 4])

    validation = numbers()
    len(validation)
    return {
        "only validating with stoker": rates(own_rule, loader=DataLoader(range(48), 2)),
        "own rule": rates(own_rule),
        "in parts": rates(in_parts),
        "torch's": rates(lambda optimizer, steps: lr_scheduler.LinearLR(optimizer, 1, 0, steps)),
        "transformers'": rates(linear),
        "accumulated": rates(linear, 2),
        "five steps times the ranks": rates(lambda optimizer, _: linear(optimizer, 5 * 4)),
    }


class Stream(IterableDataset):
    def __init__(self, batches):
        self.batches = batches

    def __iter__(self):
        return iter(self.batches())


class Batches:
    def __init__(self, loader):
        self.loader = loader

    def __len__(self):
        return len(self.loader)

    def __getitem__(self, n):
        return self.loader.batch(0, n)


def read_ahead(loader):
    handed = queue.SimpleQueue()
    threading.Thread(target=lambda: handed.put(failure(lambda: list(loader)))).start()
    raise RuntimeError(handed.get())


def sharding_again():
    accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(dispatch_batches=False))

    def prepared(dataset):
        return [int(x) for x in accelerator.prepare(DataLoader(dataset, 1))]

    with contextlib.closing(iter(numbers(64, 1))) as begun:
        next(begun)
        found = {"begun": failure(lambda: prepared(Stream(lambda: begun)))}
    splitting = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(split_batches=True))
    return found | {
        "by number": failure(lambda: prepared(Batches(numbers(64, 1)))),
        "on a thread": failure(lambda: prepared(Stream(lambda: read_ahead(numbers(64, 1))))),
        "left to Accelerate": prepared(Stream(lambda: numbers(8, 1, world_size=1))),
        "split": failure(lambda: splitting.prepare(numbers())),
    }


early = [batch.tolist() for batch in numbers()]
dist.init_process_group("gloo")
report("before the group", early)
report("plain", plain())
report("on processes", plain(executor="processes", workers=1, timeout=300))
report("lightning", under_lightning())
report("gathered", gathering(Accelerator(cpu=True)))
report("rates", scheduling())
report("sharded again", sharding_again())
dist.barrier()
