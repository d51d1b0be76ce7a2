"""The breadth benchmark has a row for everything that users call. It is not run here."""

import inspect

import stoker
import stoker.tensorflow
from stoker import cli
from stoker import transforms as T
from tests.faults.apart import apart

# These describe, save or load something, and do no work for each row.
NO_WORK = {"T.save", "T.load", "T.to_json", "T.from_json"}


def covered():
    from benchmarks.breadth.breadth import workloads

    return [[work.title, work.covers, len(work.sizes)] for work in workloads()]


def public_names():
    things = {name: getattr(stoker, name) for name in stoker.__all__}
    commands = cli.build()
    return {
        *(name for name, thing in things.items() if inspect.isfunction(thing) or hasattr(thing, "plan")),
        *(f"Dataset.{name}" for name, _ in inspect.getmembers(stoker.Dataset, inspect.isfunction) if name[0] != "_"),
        *(f"T.{name}" for name in T.__all__ if callable(getattr(T, name))),
        *(f"stoker {command.name}" for command in (*commands.registered_commands, *commands.registered_groups)),
        *(f"to={framework}" for framework in ("numpy", "torch", "jax")),
        *(f"executor={executor}" for executor in ("threads", "processes", "ray")),
        "keras.Feed",
        *(f"tensorflow.{name}" for name in stoker.tensorflow.__all__),
    } - {"Order", *NO_WORK}


def test_each_public_reader_method_step_order_framework_executor_and_command_has_a_row_of_two_sizes():
    titles, covers, sizes = zip(*apart(covered), strict=True)

    assert public_names() - {name for names in covers for name in names} == set()
    assert len(set(titles)) == len(titles)
    assert set(sizes) == {2}
