"""The docs build as a site with no broken link, and its reference has every public name."""

import runpy
import subprocess
import sys
from pathlib import Path

import stoker
import stoker.geometry

ROOT = Path(__file__).resolve().parents[2]


def test_the_site_builds(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, timeout=600)

    for page, module in (("stoker", stoker), ("transforms", stoker.transforms), ("geometry", stoker.geometry)):
        text = (tmp_path / "reference" / f"{page}.html").read_text()
        assert [name for name in set(module.__all__) - {"transforms"} if f"{module.__name__}.{name}<" not in text] == []
    assert "--sample" in (tmp_path / "reference" / "commands.html").read_text()
    assert "Dataset.tree" not in (text := (tmp_path / "reference" / "stoker.html").read_text())
    assert "Loader.engine" not in text


def test_the_reference_lists_each_argument_and_keeps_examples_as_code():
    docstring = (
        "Add.\n\nArgs:\n    a, b: Two numbers: both\n        whole.\n    **more: Others.\n\n>>> add(1, 2)\n3\n\nDone."
    )

    text = runpy.run_path(str(ROOT / "docs" / "generate.py"))["markdown"](docstring)

    assert [line for line in text.splitlines() if line] == [
        "Add.",
        "**Arguments**",
        "- `a, b`: Two numbers: both whole.",
        "- `**more`: Others.",
        *("```", ">>> add(1, 2)", "3", "```"),
        "Done.",
    ]
