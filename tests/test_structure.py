"""The rules of the tree that import-linter does not hold. It holds the order of the layers."""

import ast
import graphlib
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).resolve().parents[1]
SOURCE = ROOT / "src" / "stoker"
# What Python gives every named tuple.
NAMED_TUPLE = {"_asdict", "_fields", "_make", "_replace"}
# Other libraries' names that some package of stoker's happens to have too.
OTHER_LIBRARIES = {"_C", "_Loss", "_batch_size", "_buffers", "_fill", "_find", "_key", "_mode", "_workers"}


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def defined_and_used(tree):
    """The private names that a file gives to things of its own, and those that it takes from other objects."""
    defined, used = set(), set()
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
                defined.add(name)
            case ast.Attribute(value=ast.Name(id="self" | "cls"), ctx=ast.Store()):
                defined.add(node.attr)
            case ast.Attribute(value=ast.Name(id="self" | "cls")):
                pass
            case ast.Attribute():
                used.add(node.attr)
            case ast.Call(func=ast.Name(id="getattr" | "hasattr" | "setattr"), args=[_, ast.Constant(value=name), *_]):
                used.add(name)
            case ast.Call(func=ast.Name(id="settle")):
                defined.update(keyword.arg or "" for keyword in node.keywords)
            case ast.ImportFrom():
                used.update(alias.name for alias in node.names)
    return set(filter(is_private, defined)), set(filter(is_private, used)) - NAMED_TUPLE - OTHER_LIBRARIES


def test_the_search_for_private_names_finds_each_way_to_use_one():
    code = "from a import _b\nclass C:\n  def _d(self, e):\n    self._f = e._g, getattr(e, '_h'), self._i, e.__j__"

    assert defined_and_used(ast.parse(code)) == ({"_d", "_f"}, {"_b", "_g", "_h"})


def test_no_package_uses_the_private_names_of_another():
    owners, uses = defaultdict(set), []
    for file in sorted(SOURCE.rglob("*.py")):
        path = file.relative_to(SOURCE)
        defined, used = defined_and_used(ast.parse(file.read_bytes()))
        for name in defined:
            owners[name].add(path.parts[0])
        uses += [(path, name) for name in sorted(used)]

    # A name that no package defines is another library's.
    assert [f"{path}: {name}" for path, name in uses if owners[name] and path.parts[0] not in owners[name]] == []


def test_no_imports_run_in_a_circle():
    graph = grimp.build_graph("stoker", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}

    assert set(graphlib.TopologicalSorter(imports).static_order()) == graph.modules


def test_no_folder_has_more_than_twenty_files():
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    files = subprocess.run(["git", "ls-files", "-z"], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    counts = Counter(str(Path(file).parent) for file in files.split("\0") if file)
    # Examples are copied one at a time, and their README is the index.
    del counts["examples"]

    assert {folder: count for folder, count in counts.items() if count > 20} == {}
