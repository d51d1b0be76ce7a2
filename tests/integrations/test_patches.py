"""Patches of other libraries and looks at the call stack are all in integrations/, and in its table."""

import ast
import re
from pathlib import Path

import pytest

import stoker.integrations

SOURCE = Path(stoker.__file__).parent
TESTS = Path(__file__).parents[1]
TABLE = stoker.integrations.__doc__

#: These read the stack only to name a line: in a warning, a stall, and the doctor's profile.
DIAGNOSTICS = {"core/errors.py", "loading/executors/stalls.py", "doctor/speed/tracing.py"}
#: These change a copy that stoker or torch has made, which the program never sees.
ON_COPIES = {"loading/executors/shipping/shipment.py", "train/serving/recurrent.py"}
#: These are used by the files in the table.
TOOLS = {"call_stack.py", "patching.py", "reachable.py"}

LOOKS = {"_getframe", "_current_frames", "currentframe", "walk_stack", "extract_stack", "format_stack", "f_back"}
MODULES = ("sys.modules", "require(", "import_module(", "importlib.import_module(")


def imported(tree):
    """The full name of each import, by the name that the file knows it under."""
    names = {}
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            full = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            names[alias.asname or alias.name.partition(".")[0]] = full
    return names


def reads_the_stack(tree):
    used = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute))
    names = [*imported(tree).values(), *(f"{getattr(node.value, 'id', '')}.{node.attr}" for node in used)]
    return any(name.rpartition(".")[2] in LOOKS or name == "inspect.stack" or ".call_stack" in name for name in names)


def patches(tree):
    imports = imported(tree)
    if any(re.search(r"\b(patching|mock|overwrite|Replacement|Redirected)\b", name) for name in imports.values()):
        return True
    assignments = [ast.unparse(node).split(" = ") for node in ast.walk(tree) if isinstance(node, ast.Assign)]
    foreign = {name for name, full in imports.items() if not full.startswith("stoker")}
    foreign |= {target for target, *_, value in assignments if value.startswith(MODULES)}
    for *targets, value in assignments:
        is_function = value.startswith(("lambda", "MethodType("))
        for target in targets:
            owner = re.match(r"(\w+)\.[\w.]+$", target)
            if owner and (owner[1] in foreign or (is_function and owner[1] != "self")):
                return True
            if target.startswith(MODULES) or re.match(r"vars\((?!self\))", target):
                return True
    return any(
        getattr(node.func, "id", "") == "setattr" and ast.unparse(node.args[0]) != "self"
        for node in ast.walk(tree)
        if isinstance(node, ast.Call)
    )


@pytest.fixture(scope="module")
def trees():
    return {path.relative_to(SOURCE).as_posix(): ast.parse(path.read_bytes()) for path in SOURCE.rglob("*.py")}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import sys\nsys._getframe(1)", (True, False)),
        ("from inspect import stack", (True, False)),
        ("from stoker.integrations.call_stack import called_from", (True, False)),
        ("import numpy as np\nnp.stack([])", (False, False)),
        ("from PIL import Image\nImage.open = opening", (False, True)),
        ("kind = sys.modules['a'].B\nkind.call = call", (False, True)),
        ("layer.forward = lambda x: x", (False, True)),
        ("vars(layer)['call'] = call", (False, True)),
        ("setattr(os, name, function)", (False, True)),
        ("setattr(self, name, 1)\nself.key = lambda: 1\nwork.stage = 'read'", (False, False)),
    ],
)
def test_the_search_tells_patches_and_looks_from_plain_code(code, expected):
    assert (reads_the_stack(ast.parse(code)), patches(ast.parse(code))) == expected


@pytest.mark.parametrize(("does", "allowed"), [(reads_the_stack, DIAGNOSTICS), (patches, ON_COPIES)])
def test_no_other_package_patches_a_library_or_reads_the_stack(trees, does, allowed):
    assert {name for name, tree in trees.items() if not name.startswith("integrations/") and does(tree)} == allowed


def test_the_table_lists_each_file_that_does_and_its_tests_exist(trees):
    own = {name.removeprefix("integrations/"): tree for name, tree in trees.items() if name.startswith("integrations/")}
    found = {name for name, tree in own.items() if patches(tree) or reads_the_stack(tree)}
    listed = set(re.findall(r"^(\S+\.py) +(?:patch|stack|both) ", TABLE, re.MULTILINE))

    assert found - TOOLS <= listed <= own.keys()
    assert [test for test in re.findall(r" (\w+/[\w/]+\.py)", TABLE) if not (TESTS / test).exists()] == []
