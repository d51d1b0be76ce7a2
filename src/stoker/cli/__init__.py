"""The `stoker` command. Each file here that has a `command` is the subcommand of its name."""

import atexit
import gc
import importlib
import pkgutil
import sys

import typer

from stoker.core.errors import StokerError, printable


def build(only: str | None = None) -> typer.Typer:
    """If `only` is a command's name, the others are left out, since importing them takes time."""
    app = typer.Typer(
        help="Look at training data, and measure how fast it loads.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    # Without a callback, typer would take a lone command for the program itself.
    app.callback()(lambda: None)
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    for name in [only] if only in names else names:
        file = importlib.import_module(f"{__name__}.{name}")
        command = getattr(file, "command", None)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        elif command is not None:
            app.command(name, context_settings=getattr(file, "CONTEXT", None))(command)
    return app


def main() -> None:
    # Imports make many objects and hardly any garbage, and at exit Python would search them all once more.
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        build(*sys.argv[1:2])()
    except StokerError as error:
        typer.echo(printable(f"error: {error}"), err=True)
        sys.exit(1)
    finally:
        gc.set_threshold(*usual)
