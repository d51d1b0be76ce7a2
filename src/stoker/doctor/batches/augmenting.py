"""Augmentation that is the same in every epoch, or that draws from a generator of its own."""

import hashlib
import os
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from stoker.core.errors import some
from stoker.doctor.batch_arrays import is_text, leaves, numbers_of, rows_in
from stoker.doctor.batches.generators import Held, advance, mark_of, own_generators
from stoker.doctor.pipelines import is_a, is_tf_data, is_torch, replaying, twin_of, where_it_loads
from stoker.doctor.report import Finding, Severity
from stoker.doctor.speed import tf_data
from stoker.doctor.speed.evidence import Recorder
from stoker.doctor.user_code import is_users_class
from stoker.integrations.generators.states import global_generators
from stoker.integrations.keras.internals import workers_of
from stoker.loading.loader import Loader

# Fewer samples could flip the same way twice by chance.
_SAMPLES, _MOST_BATCHES = 32, 32
_SEEDS = re.compile(r"\b(seed|manual_seed|set_seed|default_rng|RandomState|Random)\(\s*[^\s)]")
_VALIDATION = "That suits only validation data."
_FROM_THE_KEY = "data = data.map(lambda sample, rng: {'image': augment(sample['image'], rng)}, random=True)"
_ALBUMENTATIONS = (
    "self.transform.set_random_state(np.random.default_rng(n := random.getrandbits(62)), random.Random(n))"
    "  # in each call"
)
_FROM_TORCH = "rng = np.random.default_rng(torch.randint(2**62, ()).item())  # in each call"


class _Own(NamedTuple):
    """A generator of the pipeline's own that was drawn from."""

    name: str
    package: str
    in_transform: bool
    start: bytes


class _Look(NamedTuple):
    """The start of one epoch."""

    digests: list[bytes]
    samples: int
    #: Where each generator that was drawn from has got to.
    drawn: set[bytes]
    #: The line that seeds a generator while samples are made.
    seeding: str
    own: list[_Own]


def augmentation_faults(pipeline: Any) -> list[Finding]:
    if is_tf_data(pipeline):
        return list(_in_graphs(pipeline))
    if isinstance(pipeline, Loader):
        with twin_of(pipeline, inline=True) as twin:
            own = _look(twin, twin.dataset.tree.root).own
            why = "Its draws depend on the order of the workers, and neither the seed nor a resume restores them."
            return _own(own, why, _FROM_THE_KEY)
    if isinstance(pipeline, Iterator):
        return []
    if is_torch(pipeline):
        # All looks read the same samples.
        twin = replaying(pipeline, _MOST_BATCHES)
        vars(twin).update(num_workers=pipeline.num_workers)

    def look(stirred: bool = False) -> _Look:
        if is_torch(pipeline):
            return where_it_loads(twin, partial(_look_at_torch, stirred=stirred), _MOST_BATCHES)
        return _look(pipeline, pipeline, stirred=stirred)

    one, two = look(), look()
    copied = bool(getattr(pipeline, "num_workers", 0) or workers_of(pipeline)[1])
    findings = _own_generators(one, two, copied, is_torch(pipeline))
    restarts = not getattr(pipeline, "persistent_workers", False) or bool(one.seeding)
    if one.digests == two.digests and one.samples >= _SAMPLES and (one.drawn or one.seeding) and restarts:
        why = f"A generator is seeded in {one.seeding}." if one.seeding else "Its generator starts from the same seed."
        message = f"random numbers are drawn, yet the first {one.samples} samples are the same in two epochs. {why}"
        fix = _FROM_TORCH if is_torch(pipeline) else "rng = np.random.default_rng()  # once, outside the loop"
        fix = findings[0].fix if findings else fix
        validates = one.seeding and is_a(getattr(pipeline, "sampler", None), "torch", "SequentialSampler")
        severity: Severity = "note" if validates else "warning"
        findings.append(Finding("repeated_augmentation", severity, f"{message} {_VALIDATION}", fix=fix))
    if findings and one.digests == two.digests and not one.seeding:
        # Steps that always apply, such as Albumentations' Resize, draw numbers that decide nothing.
        other = look(stirred=True)
        if other.digests == one.digests and other.drawn.isdisjoint(one.drawn):
            return []
    return findings


def _own_generators(one: _Look, two: _Look, copied: bool, torch: bool) -> list[Finding]:
    if not copied:
        why = "The global seed does not reach it, and worker processes would each draw the same numbers from it."
        return _own([own for own in one.own if own.in_transform], why, _FROM_TORCH if torch else _FROM_THE_KEY)
    # One that `worker_init_fn` seeds starts elsewhere in each epoch.
    unseeded = [own for own in one.own if not torch or own in two.own]
    fix = _ALBUMENTATIONS if any(own.package == "albumentations" for own in unseeded) else _FROM_TORCH
    why = "Each worker process starts with a copy of it, so they all draw the same numbers."
    return _own(unseeded, why, fix if torch else "dataset.use_multiprocessing = False")


def _own(generators: list[_Own], why: str, fix: str) -> list[Finding]:
    names = some(dict.fromkeys(own.name for own in generators), limit=4)
    message = f"the pipeline keeps a random generator of its own: {names}. {why}"
    return [Finding("own_generator", "warning", message, fix=fix)] if generators else []


def _look_at_torch(loader: Any, stirred: bool) -> _Look:
    return _look(loader, loader.dataset, loader.collate_fn, stirred=stirred)


def _look(pipeline: Any, *roots: Any, stirred: bool = False) -> _Look:
    own = own_generators(*roots)
    generators = [*global_generators(), *(held.value for held in own)]
    for generator in generators if stirred else ():
        advance(generator)
    starts = [mark_of(held.value) for held in own]
    recorder, iterator = Recorder(rows_in), iter(pipeline)
    recorder.new_loop()
    digests: list[bytes] = []
    samples, marks = 0, []
    for batch in _batches(recorder, iterator):
        # Shuffling draws before the first batch, so draws count from there on.
        marks.append(set(map(mark_of, generators)))
        digests.append(_digest(batch))
        samples += rows_in(batch)
        if samples >= _SAMPLES and len(digests) > 1:
            break
    lines = [line for line in recorder.evidence.loops[0] if line is not None]
    seeding = next((str(line) for line in lines if _SEEDS.search(line.text)), "")
    named = [
        _Own(_name(held), type(held.holder).__module__.partition(".")[0], _in_transform(held, roots), start)
        for held, start in zip(own, starts, strict=True)
        if mark_of(held.value) != start
    ]
    return _Look(digests, samples, marks[-1] - marks[0] if marks else set(), seeding, named)


def _batches(recorder: Recorder, iterator: Iterator[Any]) -> Iterator[Any]:
    for number in range(_MOST_BATCHES):
        try:
            # The recorder traces its second call.
            yield recorder.run(iterator.__next__) if number < 2 else next(iterator)
        except StopIteration:
            return


def _name(held: Held) -> str:
    holder = getattr(held.holder, "__name__", None)
    return f"{held.name} in {holder}" if holder else f"{type(held.holder).__name__}.{held.name}"


def _in_transform(held: Held, roots: tuple[Any, ...]) -> bool:
    """A dataset's own generator does no harm in one process, and a library seeds its own as it sees fit."""
    is_root = any(held.holder is root for root in roots)
    return callable(held.holder) and is_users_class(type(held.holder)) and not is_root


def _digest(batch: Any) -> bytes:
    digest = hashlib.blake2b()
    for value in leaves(batch):
        numbers = numbers_of(value)
        if numbers is not None:
            digest.update(numbers.tobytes())
        elif is_text(value) or isinstance(value, str | bytes | int | float | None):
            digest.update(repr(value).encode())
        else:
            # What cannot be compared is taken to differ.
            digest.update(os.urandom(8))
    return digest.digest()


def _in_graphs(dataset: Any) -> Iterator[Finding]:
    drawing = [step for step in tf_data.maps(dataset) if any("Random" in name for name in step.operations)]
    cached = next((step for step in drawing if step.cached), None)
    if cached is not None:
        message = f"{cached.line.place} draws random numbers before cache(), which keeps one draw for every epoch."
        fix = "dataset = dataset.cache().map(augment)  # in place of dataset.map(augment).cache()"
        yield Finding("repeated_augmentation", "warning", message, fix=fix)
    elif drawing:
        one, two = (list(islice(dataset, _MOST_BATCHES // 4)) for _ in range(2))
        if sum(map(rows_in, one)) >= _SAMPLES and list(map(_digest, one)) == list(map(_digest, two)):
            message = f"{drawing[0].line.place} draws random numbers, yet two epochs start with the same batches."
            message += f" {_VALIDATION}"
            fix = "dataset = tf.data.Dataset.zip(dataset, tf.data.Dataset.random(rerandomize_each_iteration=True))"
            yield Finding("repeated_augmentation", "warning", message, fix=f"{fix}  # a seed for each sample")
