"""`help()` and the reference explain every argument of every public function, class and method."""

import importlib
import inspect
import operator
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.released import surface

# The methods of these are explained once, and not again for each transform and order.
PROTOCOLS = ("stoker.Step.bind", "stoker.Order.plan")


def explained(docstring):
    """The names that have an entry under `Args:`."""
    section = re.search(r"^Args:\n((?: {4}.*\n?)+)", docstring or "", re.MULTILINE)
    entries = re.findall(r"^ {4}([\w*][\w*, ]*): \S", section[1], re.MULTILINE) if section else ()
    return {name.strip("* ") for entry in entries for name in entry.split(",")}


def unexplained(lines):
    found = {}
    for name, _, rest in (line.partition("(") for line in lines):
        if rest and " " not in name and (name in PROTOCOLS or not name.endswith((".bind", ".plan"))):
            value = public(name)
            arguments = {p for p in inspect.signature(value).parameters if p != "self" and not p.startswith("_")}
            docstring = inspect.getdoc(value)
            if missing := arguments - explained(docstring) or ({"itself"} if not docstring else None):
                found[name] = sorted(missing)
    return found


def public(name):
    given = surface.given()
    starts = (*surface.OTHER_MODULES, *surface.KERAS_MODULES, *given)
    start = max((start for start in starts if name.startswith(f"{start}.")), key=len)
    return operator.attrgetter(name.removeprefix(f"{start}."))(given.get(start) or importlib.import_module(start))


def test_entries_are_found_only_under_args():
    docstring = "Does a: b.\n\nArgs:\n    c: One.\n    d, *e: Two, and\n        f: more.\n\ng: h"

    assert explained(docstring) == {"c", "d", "e"}


def test_every_argument_is_explained():
    assert unexplained(line for line in surface.recorded() if not surface.needs_keras(line)) == {}


def test_every_argument_is_explained_for_keras():
    """Apart, since importing Keras settles its back end for the whole process."""
    code = f"from {__name__} import *; print(unexplained(filter(surface.needs_keras, surface.recorded())))"
    options = {"cwd": Path(__file__).parents[2], "env": os.environ | {"KERAS_BACKEND": "tensorflow"}, "timeout": 600}

    assert subprocess.check_output([sys.executable, "-c", code], text=True, **options).strip() == "{}"
