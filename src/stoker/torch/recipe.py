"""A dataset's whole transform as stoker's steps."""

from functools import lru_cache
from typing import Any, NamedTuple

from stoker import transforms as T
from stoker.columns.action import NO_KEYS, Action, Step
from stoker.columns.kinds import Image
from stoker.columns.pending import Pending
from stoker.columns.schema import Schema
from stoker.core.errors import DataError, reason
from stoker.core.keys import key_of
from stoker.core.values import Indices
from stoker.kernels.draws import keys_at
from stoker.torch.recognising import Unsure
from stoker.torch.steps import Floats, LateNormalize, Margins, call_of, variant_of
from stoker.transforms.foreign.known import ERASERS, TO_FLOATS, Form, translated
from stoker.transforms.foreign.parts import Part, Unknown, leaves, parts_of


class Recipe(NamedTuple):
    """Steps that end in what the transform gives: a tensor, which is a `tv_tensors.Image` if `wrapped`."""

    steps: tuple[Any, ...]
    wrapped: bool
    #: Those of the uint8 pictures that it takes: 3 for RGB, or 1 for Pillow's mode "L".
    channels: int = 3
    #: The transforms that are then called on each tensor, since stoker has no steps for them.
    rest: tuple[Any, ...] = ()
    #: Whether it has transforms of timm's, which follow Python's generator.
    has_timms: bool = False
    #: Whether torchvision's tensor has its channels last in memory, which shows in the sums that `rest` may take.
    interleaved: bool = False

    @property
    def actions(self) -> tuple[Action, ...]:
        return _actions(self.steps, self.channels)

    def applied(self, pictures: Pending, seed: int, slots: range | Indices) -> Pending:
        """The pictures at these slots of a batch, with the steps added."""
        for number, action in enumerate(self.actions):
            keys = keys_at(key_of(seed, number), slots) if action.random else NO_KEYS
            pictures = action.run({"image": pictures}, keys)["image"]
        return pictures


def recipe_of(transform: Any, channels: int = 3, may_leave_rest: bool = False) -> Recipe:
    steps: list[Any] = []
    form = Form(channels=channels, warps_exactly=True)
    parts, known = list(parts_of([] if transform is None else [transform])), []
    try:
        for part in parts:
            try:
                form = _add(steps, part, form)
            except Unknown:
                if may_leave_rest and form.dtype is not None:
                    break
                raise
            known.append(part.name)
        _actions(tuple(steps), channels)
    except Unknown as error:
        raise Unsure(*error.args) from None
    except (AttributeError, DataError, TypeError, ValueError) as error:
        raise Unsure(f"stoker's steps do not take the transform's arguments ({reason(error).rstrip('.')})") from None
    if form.dtype is None:
        raise Unsure("the transform does not end in a tensor")
    rest = tuple(part.transform for part in parts[len(known) :])
    has_timms = any(name.startswith("timm.Rand") for name in known)
    return Recipe(tuple(steps), form.wrapped, channels, rest, has_timms, not {*known} & {*TO_FLOATS})


def _add(steps: list[Step], part: Part, form: Form) -> Form:
    if part.name == "Pad" and form.dtype is None:
        steps.append(Margins.of(part))
        return form
    step, after = translated(part, form, variant_of)
    if isinstance(step, T.Normalize):
        call = call_of(part)
        if form.dtype != "float32":
            steps.append(Floats((call,)))
        elif isinstance(steps[-1], Floats):
            steps[-1] = Floats((*steps[-1].calls, call))
        else:
            steps.append(LateNormalize(step.mean, step.std))
    elif step is not None:
        if form.dtype == "float32" and any(leaf.name not in ERASERS for leaf in leaves([part])):
            raise Unknown(f"{part.name} comes after the picture has become floats")
        steps.append(step)
    return after


@lru_cache(maxsize=64)
def _actions(steps: tuple[Step, ...], channels: int) -> tuple[Action, ...]:
    schema, actions = Schema({"image": Image((None, None, channels), "uint8")}), []
    for step in steps:
        actions.append(step.bind(schema))
        schema = Schema(actions[-1].writes or {})
    return tuple(actions)
