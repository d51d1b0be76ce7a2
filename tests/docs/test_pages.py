"""The Python and the `stoker` commands in the README and the docs run.

A page's blocks run in order, in one namespace, in an empty folder, and then its commands. If `pages/` has a
script of the page's name, that runs there first, to make the files that the page reads.
"""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from stoker.cli import build

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# These start a job or an Accelerator, which lasts as long as the process.
APART = ("many-machines.md", "trainers.md")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run(page):
    name = f"{page.stem.lower().replace('-', '_')}.py"
    setup = next((Path(__file__).parent / "pages").rglob(name), None)
    namespace = runpy.run_path(str(setup), run_name="__main__") if setup else {}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
    assert "stoker" in namespace

    for line in re.findall("^stoker (.*)", "".join(blocks(page, "sh")), re.MULTILINE):
        # This command takes its process's place.
        if line.startswith("run "):
            subprocess.run([sys.executable, "-m", "stoker", *shlex.split(line, comments=True)], check=True, timeout=600)
            continue
        result = CliRunner().invoke(build(), shlex.split(line, comments=True), catch_exceptions=False)
        assert result.exit_code == 0, f"stoker {line}\n{result.output}"


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_code_on_the_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page.name in APART:
        subprocess.run(
            [sys.executable, __file__, page], env={**os.environ, "PYTHONPATH": ROOT}, check=True, timeout=600
        )
    else:
        run(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())

    assert [link for link in links if not (page.parent / link).exists()] == []


if __name__ == "__main__":
    run(Path(sys.argv[1]))
