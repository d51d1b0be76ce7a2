"""Stoker's loaders under the Hugging Face Trainer."""

import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch

from stoker.columns.fields import names_in
from stoker.core.protocols import Columns, Epoch, Order, Plan
from stoker.devices.nesting import to_device
from stoker.integrations.transformers.draws import Draws
from stoker.integrations.transformers.inputs import Inputs, inputs_for
from stoker.loading.engine import Engine
from stoker.loading.loader import Loader
from stoker.orders.by_length import ByLength
from stoker.orders.lazy import cycled
from stoker.orders.sequential import Sequential
from stoker.orders.shuffled import Shuffled
from stoker.torch.trainer_feed import TrainerFeed, first_rows, offer_of

#: For each loader and use, its latest changes and the twin that has them, whose workers outlive one evaluation.
_TWINS: "weakref.WeakKeyDictionary[Loader, dict[str, tuple[dict[str, Any], Engine]]]" = weakref.WeakKeyDictionary()


class TrainerMixin:
    """Lets `transformers.Trainer`, or a subclass of it, take a `stoker.Loader` wherever it takes a dataset.

        class Trainer(stoker.torch.TrainerMixin, transformers.Trainer):
            pass

    The loader reads, shards and shuffles. The model gets what the Trainer's `data_collator` makes of those samples.
    Other datasets are treated as usual.

    With the default collator, tokens get the tokenizer's padding token and side, and labels -100. As usual, keys that
    the model does not take are left out, `label` becomes `labels`, and narrow integers become int64.

    It adds no arguments. Build each loader with `to="torch"` and the Trainer's per-device batch size, and the
    evaluation loader without shuffling. The methods here are the Trainer's own hooks, and are not for users to call.
    """

    args: Any
    accelerator: Any
    train_dataset: Any
    eval_dataset: Any
    gather_function: Callable[..., Any]
    get_total_train_batch_size: Callable[[Any], int]
    _get_train_sampler: Callable[[Any], Any]
    _train_batch_size: int
    _evaluated: TrainerFeed | None = None
    #: While a short batch's loss is found: this rank's real rows, as a multiple of the ranks' mean.
    _real_share: float | None = None

    def get_train_dataloader(self) -> Any:
        loader = self.train_dataset
        if not isinstance(loader, Loader):
            return self._trainer.get_train_dataloader()
        size, seed = self._train_batch_size, self.args.data_seed
        replicas = self.get_total_train_batch_size(self.args) // (size * self.args.gradient_accumulation_steps)
        if loader.world_size > replicas:
            raise ValueError(
                f"the Trainer takes {replicas} different batch(es) a step, but the loader shards for "
                f"{loader.world_size}. Build it with the rank= and world_size= of data parallelism."
            )
        if seed is not None and loader.engine.seed not in (0, seed):
            raise ValueError(
                f"data_seed is {seed}, but the loader's seed is {loader.engine.seed}. Give only one of them."
            )
        inputs = self._inputs(loader, "train")
        order = self._order(loader, masks_filler="valid" in names_in(inputs.settings["fields"]))
        twin = self._adapted(loader, "train", batch_size=size, order=order, **inputs.settings)
        twin.seed = loader.engine.seed if seed is None else seed
        return TrainerFeed(twin, inputs, self._draws)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        chosen = self.eval_dataset if eval_dataset is None else eval_dataset
        chosen = self.eval_dataset[chosen] if isinstance(chosen, str) else chosen
        if not isinstance(chosen, Loader):
            return self._trainer.get_eval_dataloader(eval_dataset)
        return self._evaluation(chosen)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, Loader):
            return self._trainer.get_test_dataloader(test_dataset)
        return self._evaluation(test_dataset)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if not isinstance(dataloader, TrainerFeed):
            return self._trainer.get_resumed_dataloader(dataloader, num_batches)
        return replace(dataloader, skipped=num_batches)

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        self._evaluated = dataloader if isinstance(dataloader, TrainerFeed) else None
        pads = self._evaluated is not None and dataloader.engine.settings.remainder == "fill"
        if pads and self.gather_function == self.accelerator.gather:
            # Seq2SeqTrainer would keep the last batch's padding rows among its predictions.
            self.gather_function = self.accelerator.gather_for_metrics
        if self._evaluated is not None and dataloader.engine.settings.detection:
            self.gather_function = partial(_gather_targets, self.accelerator)
        try:
            return self._trainer.evaluation_loop(dataloader, *args, **kwargs)
        finally:
            self._evaluated = None

    def prediction_step(self, model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        feed, step = self._evaluated, self._trainer.prediction_step
        loss, *rest = step(model, inputs, *args, **kwargs)
        if feed is None or not feed.short:
            return loss, *rest
        # The Trainer repeats each rank's loss for a full batch, and keeps as many as Accelerate says are real.
        # So in a short batch all ranks give the mean over its real rows.
        self.accelerator.gradient_state.active_dataloader.remainder = feed.short
        if loss is not None and feed.engine.settings.remainder == "fill":
            size = feed.engine.settings.batch_size
            real = min(size, max(0, feed.short - feed.engine.rank * size))
            self._real_share = share = real * feed.engine.world_size / feed.short
            try:
                loss = step(model, feed.first_rows(real or 1), *args, **kwargs)[0]
            finally:
                self._real_share = None
            loss = self.accelerator.reduce(loss * share if real else torch.zeros_like(loss), "mean")
        return loss, *rest

    def _get_num_items_in_batch(self, batch_samples: list[Any], device: Any) -> Any:
        share, count = self._real_share, self._trainer._get_num_items_in_batch
        if share is None or not self.args.average_tokens_across_devices:
            return count(batch_samples, device)
        # A loss that is divided by all ranks' tokens has its weight already. Dividing by the share keeps it.
        items = count(batch_samples if share else [first_rows(dict(batch), 0) for batch in batch_samples], device)
        return None if items is None else items * (share or 1)

    def _save_rng_state(self, output_dir: str) -> None:
        self._trainer._save_rng_state(output_dir)
        self._draws.save(self._draws_file(output_dir))

    def _prepare_for_training(self, max_steps: int, train_dataloader: Any, resume_from_checkpoint: str | None) -> Any:
        # Every run comes here before it asks for a batch, so none gets the draws that an earlier one left unused.
        resumes = resume_from_checkpoint if isinstance(self.train_dataset, Loader) else None
        self._draws.load(self._draws_file(resumes) if resumes else None)
        return self._trainer._prepare_for_training(max_steps, train_dataloader, resume_from_checkpoint)

    def _load_rng_state(self, checkpoint: str | None) -> None:
        with self._draws.kept():
            self._trainer._load_rng_state(checkpoint)

    def _draws_file(self, checkpoint: str) -> Path:
        return Path(checkpoint, f"stoker_draws_{self.args.process_index}.json")

    @cached_property
    def _draws(self) -> Draws:
        return Draws()

    @property
    def _trainer(self) -> Any:
        return super()

    def _order(self, loader: Loader, masks_filler: bool) -> Order:
        """The loader's order, with what the Trainer's arguments ask of a plain one."""
        given, data = loader.engine.settings, loader.dataset
        if type(given.order) not in (Sequential, Shuffled):
            return given.order
        sampler_for = self._get_train_sampler
        plain = (torch.utils.data.RandomSampler, torch.utils.data.SequentialSampler, type(None))
        if not sampler_for.__module__.startswith("transformers.") and type(sampler_for(data)) not in plain:
            raise ValueError(
                f"{sampler_for.__qualname__} cannot choose a stoker.Loader's rows. Remove it, "
                "and give the loader an order such as stoker.Weighted or stoker.Balanced."
            )
        if getattr(self.args, "train_sampling_strategy", None) == "group_by_length":
            fields = given.fields if isinstance(given.fields, Mapping) else {}
            for name in (self.args.length_column_name, fields.get("input_ids", "input_ids")):
                if name in data.schema and data.tree.stored(name) is not None:
                    return ByLength(name)
        wraps = loader.world_size > 1 and given.remainder == "keep" and not self.args.dataloader_drop_last
        return _WrappedAround(given.order) if wraps and not masks_filler else given.order

    def _evaluation(self, loader: Loader) -> TrainerFeed:
        given = loader.engine.settings
        if type(given.order) is not Sequential or (given.remainder == "drop" and not self.args.dataloader_drop_last):
            raise ValueError(
                "the Trainer's predictions are those of every row, in turn. "
                'Build the evaluation loader without shuffle, order or remainder="drop".'
            )
        if given.on_error == "replace":
            raise ValueError(
                "the Trainer would give a substitute's prediction as that of the row that failed. "
                'Build the evaluation loader without on_error="replace".'
            )
        if loader.world_size != self.accelerator.num_processes:
            raise ValueError(
                f"the Trainer joins the predictions of {self.accelerator.num_processes} rank(s), but the loader shards "
                f"for {loader.world_size}. Build the evaluation loader without rank= and world_size=."
            )
        inputs, remainder = self._inputs(loader, "eval"), "fill" if loader.world_size > 1 else given.remainder
        twin = self._adapted(
            loader, "eval", batch_size=self.args.eval_batch_size, remainder=remainder, **inputs.settings
        )
        return TrainerFeed(twin, inputs)

    def _inputs(self, loader: Loader, use: str) -> Inputs:
        # A process that sees several GPUs takes a batch for all of them, and DataParallel divides it.
        size = getattr(self.args, f"per_device_{use}_batch_size")
        if loader.batch_size not in (size, getattr(self.args, f"{use}_batch_size")):
            raise ValueError(
                f"the loader's batch size is {loader.batch_size}, but the Trainer counts on {size}. "
                f"Make per_device_{use}_batch_size and the loader's agree."
            )
        if self.accelerator.split_batches and loader.world_size > 1:
            raise ValueError("a stoker.Loader's batch size is that of one rank. Divide it, in place of split_batches.")
        if loader.engine.settings.to != "torch":
            raise ValueError('the Trainer takes tensors. Build the loader with to="torch".')
        return inputs_for(self, offer_of(loader.engine))

    def _adapted(self, loader: Loader, use: str, **changes: Any) -> Engine:
        if self.args.dataloader_drop_last:
            changes["remainder"] = "drop"
        twins = _TWINS.setdefault(loader, {})
        if use not in twins or twins[use][0] != changes:
            twins[use] = changes, loader.engine.twin(**changes)
        return twins[use][1]


def _gather_targets(accelerator: Any, part: Any) -> Any:
    """Accelerate would take the first axis of each target for its samples, and cut objects off in a short batch."""
    if isinstance(part, list) and part and isinstance(part[0], Mapping) and "origin" in part[0]:
        return accelerator.gather_for_metrics(to_device(part, "cpu"), use_gather_object=True)
    return accelerator.gather_for_metrics(part)


@dataclass(frozen=True)
class _WrappedAround:
    """An order whose last batch is filled with its first rows, as the Trainer fills it on several ranks."""

    order: Order

    def plan(self, data: Columns, epoch: Epoch) -> Plan:
        return Plan(cycled(self.order.plan(data, epoch).indices, len(data) + -len(data) % epoch.batch_size))
