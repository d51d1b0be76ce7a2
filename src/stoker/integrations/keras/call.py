"""What Keras was asked to do.

Keras tells neither its input nor its callbacks the arguments of `fit`, nor even whether it is fitting. Unread,
`class_weight` would be ignored in silence and `initial_epoch` would repeat epochs. So they are read from the stack.
What is read there, or set in Keras's objects, must exist: a Keras that has changed then gives an error.
"""

import sys
import traceback
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

from stoker.core.errors import StokerError
from stoker.integrations.call_stack import called_from

_METHODS = ("fit", "evaluate", "predict")
_JAX_STATE = {
    "fit": ("trainable", "non_trainable", "optimizer", "metrics"),
    "evaluate": ("trainable", "non_trainable", "metrics"),
    "predict": ("trainable", "non_trainable"),
}
_TESTED = "3.16"
ONLY_IN_KERAS = (
    "a Feed and a Checkpoint work only in Keras's own fit, evaluate and predict, which a subclass must reach through "
    "super(). In a loop of your own, loop over feed.loader, and save with stoker.train.keras.save."
)


class _Variables(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise changed(f"has no variable {name!r} in its loop")


class Call(NamedTuple):
    method: str
    #: The method's arguments, with the model as "self". Once `fit` trains, "epoch" is there too.
    variables: Mapping[str, Any]
    #: Keras wants a batch only to build the model from its shapes.
    peeking: bool


def keras_calls() -> Iterator[Call]:
    """Each `Model.fit`, `evaluate` or `predict` that this thread is in, from the innermost out."""
    peeking = False
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        if str(frame.f_globals.get("__name__")).startswith("keras."):
            name = frame.f_code.co_name
            if name in _METHODS:
                yield Call(name, _Variables(frame.f_locals), peeking)
            peeking = peeking or name.endswith("symbolic_build")


def keras_call() -> Call:
    for call in keras_calls():
        return call
    raise StokerError(ONLY_IN_KERAS)


def keeping_jax_state(batches: Iterator[Any]) -> Iterator[Any]:
    """On JAX, Keras takes the weights out of the model while it loops, and an error in a batch would lose them."""
    try:
        yield from batches
    except (Exception, KeyboardInterrupt):
        method, variables, _ = keras_call()
        model = variables["self"]
        if "state" in variables and not model._jax_state_synced:
            names = [f"{kind}_variables" for kind in _JAX_STATE[method]]
            model._jax_state = dict(zip(names, variables["state"], strict=True))
            model.state_sync()
        raise


def overwrite(owner: Any, **values: Any) -> None:
    """Set attributes that Keras does not promise to have."""
    for name, value in values.items():
        if not hasattr(owner, name):
            raise changed(f"has no {type(owner).__name__}.{name}")
        setattr(owner, name, value)


def changed(how: str) -> StokerError:
    version = sys.modules["keras"].__version__
    return StokerError(f'Keras {version} {how}. Upgrade stoker, or pip install "keras=={_TESTED}.*".')


def not_a_feed(given: object) -> TypeError:
    return TypeError(
        f"Keras takes a stoker {type(given).__name__} only through a Feed, as in "
        'model.fit(stoker.keras.Feed(stoker.Loader(data, 32, shuffle=True, fields=("image", "label")))).'
    )


def check_not_given_to_keras(given: object) -> None:
    """For `__format__`, which Keras calls as it refuses data of a type that it does not know.

    Keras has no way to register a type of data, and its own error would not name `Feed`.
    """
    if called_from("keras.src.trainers.data_adapters"):
        raise not_a_feed(given)
