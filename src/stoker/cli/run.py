"""`stoker run`: a program as it is, with the drop-in behind every torch DataLoader."""

import os
import shutil
import subprocess
import sys
import tempfile
from typing import Annotated

import typer

from stoker.core.errors import DataError
from stoker.integrations import startup

#: Whatever follows the program's name is its own.
CONTEXT = {"allow_interspersed_args": False, "ignore_unknown_options": True, "help_option_names": ["-h", "--help"]}


def command(
    program: Annotated[
        list[str],
        typer.Argument(help="script.py or -m module, or a launcher such as torchrun, and then its arguments."),
    ],
) -> None:
    """Run a program unchanged, with torch's DataLoader sped up in all of its processes."""
    first = program[0]
    places = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])
    # A script or a package here goes before a program of its name. A path may also lead to a Python or a shell script.
    is_python = first.startswith("-") or first.endswith(".py") or os.path.exists(os.path.join(first, "__main__.py"))
    if launcher := not is_python and shutil.which(first, path=places):
        arguments = [launcher, *program[1:]]
    elif first.startswith("-") or os.path.exists(first):
        arguments = [sys.executable, *program]
    else:
        raise DataError(f"there is no file or program named {first}.")
    folders = filter(None, [os.path.dirname(startup.__file__), os.environ.get("PYTHONPATH")])
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(dict.fromkeys(os.pathsep.join(folders).split(os.pathsep)))}
    if "STOKER_RUN" not in variables:
        file, variables["STOKER_RUN"] = tempfile.mkstemp(prefix="stoker-run-")
        variables["STOKER_RUN_FIRST"] = "1"
        os.close(file)
    # Taking this process's place keeps its signals and exit status, which Windows cannot do.
    if os.name == "posix":
        os.execve(arguments[0], arguments, variables)
    sys.exit(subprocess.call(arguments, env=variables))
