"""Stoker's loaders under the Hugging Face Trainer."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from stoker.core.errors import DataError
from stoker.core.schema import Sequence
from stoker.loading.loader import Loader
from stoker.orders.sequential import Sequential


class TrainerMixin:
    """Lets `transformers.Trainer`, or a subclass of it, take a `stoker.Loader` wherever it takes a dataset.

        class Trainer(stoker.torch.TrainerMixin, transformers.Trainer):
            pass

    The loader batches, shards and shuffles, so the Trainer's collator and sampler are not used.
    Other datasets are treated as usual.
    """

    args: Any
    accelerator: Any
    train_dataset: Any
    eval_dataset: Any
    _signature_columns: list[str]
    _evaluated: "_Feed | None" = None

    def get_train_dataloader(self) -> Any:
        if not isinstance(self.train_dataset, Loader):
            return self._trainer.get_train_dataloader()
        if self.args.auto_find_batch_size:
            raise ValueError("auto_find_batch_size cannot change the batch size of a stoker.Loader.")
        return self._feed(self.train_dataset, "train")

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        chosen = self.eval_dataset if eval_dataset is None else eval_dataset
        chosen = self.eval_dataset[chosen] if isinstance(chosen, str) else chosen
        if not isinstance(chosen, Loader):
            return self._trainer.get_eval_dataloader(eval_dataset)
        return self._feed(chosen, "eval")

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, Loader):
            return self._trainer.get_test_dataloader(test_dataset)
        return self._feed(test_dataset, "eval")

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if not isinstance(dataloader, _Feed):
            return self._trainer.get_resumed_dataloader(dataloader, num_batches)
        return _Feed(dataloader.loader, dataloader.kept, skipped=num_batches)

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        self._evaluated = dataloader if isinstance(dataloader, _Feed) else None
        try:
            return self._trainer.evaluation_loop(dataloader, *args, **kwargs)
        finally:
            self._evaluated = None

    def prediction_step(self, model: Any, inputs: Any, prediction_loss_only: bool, *args: Any, **kwargs: Any) -> Any:
        feed, step = self._evaluated, self._trainer.prediction_step
        loss, *rest = step(model, inputs, prediction_loss_only, *args, **kwargs)
        if feed is None or not feed.short:
            return loss, *rest
        # The Trainer repeats each rank's loss for a full batch, and keeps as many as Accelerate says are real.
        # So in a short batch all ranks give the mean over its real rows.
        self.accelerator.gradient_state.active_dataloader.remainder = feed.short
        if loss is not None:
            rows = len(next(iter(inputs.values())))
            real = min(rows, max(0, feed.short - feed.loader.rank * rows))
            if feed.short < rows * feed.loader.world_size:
                loss = step(model, {name: part[: real or 1] for name, part in inputs.items()}, True)[0]
            loss = self.accelerator.reduce(loss * real if real else torch.zeros_like(loss), "sum") / feed.short
        return loss, *rest

    @property
    def _trainer(self) -> Any:
        return super()

    def _feed(self, loader: Loader, use: str) -> "_Feed":
        size = getattr(self.args, f"{use}_batch_size")
        if loader.batch_size != size:
            raise ValueError(
                f"the loader's batch size is {loader.batch_size}, but the Trainer counts on {size}. "
                f"Make per_device_{use}_batch_size and the loader's agree."
            )
        if loader._settings.to != "torch":
            raise ValueError('the Trainer takes tensors. Build the loader with to="torch".')
        if use == "eval" and (type(loader._settings.order) is not Sequential or loader._settings.remainder == "drop"):
            raise ValueError(
                "the Trainer's predictions are those of every row, in turn. "
                'Build the evaluation loader without shuffle, order or remainder="drop".'
            )
        if use == "eval" and loader._settings.on_error == "replace":
            raise ValueError(
                "the Trainer would give a substitute's prediction as that of the row that failed. "
                'Build the evaluation loader without on_error="replace".'
            )
        if use == "eval" and loader.world_size != self.accelerator.num_processes:
            raise ValueError(
                f"the Trainer joins the predictions of {self.accelerator.num_processes} rank(s), but the loader shards "
                f"for {loader.world_size}. Build the evaluation loader without rank= and world_size=."
            )
        fields, collate = loader._settings.fields, loader._settings.collate
        labels = fields.get("labels") if isinstance(fields, Mapping) else "labels"
        if isinstance(loader.dataset.schema.get(str(labels)), Sequence) and labels not in (collate or {}):
            raise ValueError(
                f"{labels!r} would be padded with 0, which the loss takes for a label. "
                f"Build the loader with collate={{{labels!r}: stoker.Pad(-100)}}."
            )
        if not self.args.remove_unused_columns:
            return _Feed(loader, None, evaluates=use == "eval")
        self._trainer._set_signature_columns_if_needed()
        return _Feed(loader, set(self._signature_columns), evaluates=use == "eval")


class _Feed:
    """A loader's batches as the model's keyword arguments."""

    def __init__(self, loader: Loader, kept: set[str] | None, skipped: int = 0, evaluates: bool = False) -> None:
        self.loader, self.dataset, self.kept = loader, loader.dataset, kept
        self._skipped, self._evaluates = skipped, evaluates
        #: How many real rows the ranks' latest batches hold together, if that is less than a full batch.
        self.short = 0

    def __len__(self) -> int:
        return len(self.loader) - self._skipped

    def set_epoch(self, epoch: int) -> None:
        self.loader._seek(epoch, self._skipped)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        loader = self.loader
        if self._evaluates:
            loader._seek(0, 0)
        left, size = len(self.dataset), loader.batch_size * loader.world_size
        for batch in loader._padded_batches() if self._evaluates else loader:
            self.short, left = left if left < size else 0, left - size
            yield self._inputs(batch)

    def _inputs(self, batch: Any) -> dict[str, Any]:
        if not isinstance(batch, Mapping):
            raise DataError('the Trainer takes dicts. Name the fields, as in fields={"pixel_values": "image"}.')
        inputs = {name: part for name, part in batch.items() if self.kept is None or name in self.kept}
        # As the Trainer's own collators do.
        for name in ("label", "label_ids"):
            if name in inputs and "labels" not in inputs:
                inputs["labels"] = inputs.pop(name)
        if not inputs.keys() - {"labels"}:
            raise DataError(
                f"the model takes none of the batch's {', '.join(batch)}. "
                'Give them its arguments\' names, as in fields={"pixel_values": "image", "labels": "label"}.'
            )
        return inputs
