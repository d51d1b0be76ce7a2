"""The `stoker` command. Each file here that has a `command` is the subcommand of its name."""

import importlib
import pkgutil
import sys

import typer

from stoker.core.errors import StokerError, printable


def build() -> typer.Typer:
    app = typer.Typer(
        help="Look at training data, and measure how fast it loads.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(__path__):
        file = importlib.import_module(f"{__name__}.{module.name}")
        command = getattr(file, "command", None)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=module.name)
        elif command is not None:
            app.command(module.name, context_settings=getattr(file, "CONTEXT", None))(command)
    return app


def main() -> None:
    try:
        build()()
    except StokerError as error:
        typer.echo(printable(f"error: {error}"), err=True)
        sys.exit(1)
