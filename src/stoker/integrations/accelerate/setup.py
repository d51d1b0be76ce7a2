"""Keeping a program's set-up right under Accelerate, which takes it that every loader is its own to shard and save.

`prepare` hands back a loader that is not torch's as it is. Accelerate's hooks belong to one Accelerator, which a loader
never sees, so the methods themselves are wrapped. Otherwise `load_state` would leave a loader at epoch 0,
`split_batches` would be ignored, and a scheduler would run out early, all in silence.
"""

import math
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from stoker.core.errors import StokerError
from stoker.integrations.loader_protocol import Cursor, Loader
from stoker.integrations.patching import wrap
from stoker.integrations.schedulers import parts_of

_ACCELERATOR = "accelerate.accelerator"
#: The cursors of the loaders whose epochs differ, and those among them that the latest `load_state` found.
_CURSORS: "weakref.WeakSet[Cursor]" = weakref.WeakSet()
_RESUMED: "weakref.WeakSet[Cursor]" = weakref.WeakSet()
#: The lengths that sharding loaders have told the program, by cursor.
_LENGTHS: "weakref.WeakKeyDictionary[Cursor, int]" = weakref.WeakKeyDictionary()
#: Where torch's schedulers, and those of Transformers, keep the number of steps that they last.
_SPANS = ("total_steps", "T_max", "total_iters", "num_training_steps")


def watch_accelerate(cursor: Cursor, epochs_differ: bool) -> None:
    wrap(_ACCELERATOR, "Accelerator.load_state", _load_state)
    wrap(_ACCELERATOR, "Accelerator.prepare", _prepare)
    if epochs_differ:
        _CURSORS.add(cursor)


def note_length(cursor: Cursor, length: int) -> None:
    """The program has learnt how many steps a rank takes in an epoch, and may size a scheduler by it."""
    wrap(_ACCELERATOR, "Accelerator.prepare_scheduler", _prepare_scheduler)
    _LENGTHS[cursor] = length


def check_resumed(cursor: Cursor) -> None:
    """Refuse to train from the first batch again after `load_state`, unless the program has placed some loader."""
    if cursor in _RESUMED and not any(other.moved for other in _RESUMED) and sys.modules["torch"].is_grad_enabled():
        raise StokerError(
            "accelerator.load_state did not restore this loader, so it would give the batches of epoch 0 again. "
            "Call accelerator.register_for_checkpointing(loader) before both save_state and load_state. "
            "With a checkpoint that was saved without it, or to start afresh, call loader.set_epoch(epoch)."
        )


def _load_state(load_state: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    result = load_state(*args, **kwargs)
    _RESUMED.clear()
    _RESUMED.update(_CURSORS)
    return result


def _prepare(prepare: Callable[..., Any], accelerator: Any, *objects: Any, **kwargs: Any) -> Any:
    if accelerator.split_batches and any(isinstance(given, Loader) and given.world_size > 1 for given in objects):
        raise StokerError(
            "split_batches=True does not split a stoker.Loader's batches, whose batch_size is per rank. "
            "Leave it out, and divide the loader's batch_size by accelerator.num_processes."
        )
    return prepare(accelerator, *objects, **kwargs)


def _prepare_scheduler(prepare: Callable[..., Any], accelerator: Any, scheduler: Any) -> Any:
    """Accelerate steps a scheduler once for each rank, taking it to be sized by a loader that was not yet sharded.

    Beside a loader that shuffles, or one of torch's, those in order are for evaluation, and have sized nothing.
    """
    prepared = prepare(accelerator, scheduler)
    ranks, accumulated = accelerator.num_processes, accelerator.gradient_accumulation_steps
    spans = list(_spans(prepared.scheduler))
    told = dict(_LENGTHS)
    in_order = () if accelerator._dataloaders else told.values()
    for length in [told[cursor] for cursor in told if cursor in _CURSORS] or in_order:
        # A number of steps that the program chose by itself, and multiplied by the ranks for Accelerate, is left alone.
        if sum(spans) % ranks or any(_are_epochs(span, length, accumulated, ranks) for span in (*spans, sum(spans))):
            prepared.split_batches = True
    return prepared


def _spans(scheduler: Any) -> Iterator[int]:
    """How many steps each part lasts. 0, which passes for whole epochs, if it does not say."""
    for part in parts_of(scheduler):
        rules = getattr(part, "lr_lambdas", ())
        settings = {**vars(part), **(getattr(rules[0], "keywords", {}) if rules else {})}
        if "_schedulers" not in settings:
            yield next((settings[name] for name in _SPANS if settings.get(name)), 0)


def _are_epochs(steps: int, length: int, accumulated: int, ranks: int) -> bool:
    """Whether `steps` are whole epochs of `length` batches, in any of the ways that programs round them."""
    sharded_again = math.ceil(math.ceil(length / ranks) / accumulated) * ranks
    epochs = (length / accumulated, math.ceil(length / accumulated), length // accumulated or 1, sharded_again)
    return any(abs(steps - round(steps / epoch) * epoch) < 1 for epoch in epochs)
