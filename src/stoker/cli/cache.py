"""`stoker cache`: what stoker keeps on disk."""

from pathlib import Path
from typing import Annotated, Any

import typer

from stoker.cli.reporting import AsJson, show
from stoker.core.cache_folder import cache_home
from stoker.core.errors import StokerError, some
from stoker.storage.cache.home import size_text
from stoker.storage.cache.inventory import KINDS, Item, items_in

Folder = Annotated[
    Path | None, typer.Option(exists=True, file_okay=False, help="A folder that was given to cache(folder=...).")
]

command = typer.Typer(help="List and clear what stoker keeps on disk.")


@command.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context, folder: Folder = None, as_json: AsJson = False) -> None:
    # Options count on either side of the subcommand: a --folder that was overlooked would clear the wrong one.
    context.obj = folder, as_json
    if context.invoked_subcommand is None:
        list_entries(context)


@command.command("list")
def list_entries(context: typer.Context, folder: Folder = None, as_json: AsJson = False) -> None:
    """List cached results, local copies, inflated files, indexes, listings and the index of JPEGs."""
    folder, as_json = folder or context.obj[0], as_json or context.obj[1]
    _show("Kept", folder, [_entry(item) for item in items_in(folder)], as_json)


@command.command()
def clear(
    context: typer.Context,
    names: Annotated[
        list[str] | None, typer.Argument(help="Names or kinds from the list. By default, everything.")
    ] = None,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Delete entries. Each is made again when it is next needed."""
    folder, as_json = folder or context.obj[0], as_json or context.obj[1]
    found = list(items_in(folder))
    unknown = set(names or ()) - {*KINDS, *(item.name for item in found)}
    if unknown:
        raise StokerError(f"there is no entry named {some(sorted(unknown))}. `stoker cache` lists them.")
    chosen = [item for item in found if not names or item.name in names or item.kind in names]
    entries = [_entry(item) for item in chosen]
    for item in chosen:
        try:
            item.clear()
        except OSError as error:
            raise StokerError(f"cannot delete {item.path}: {error.strerror}.") from error
    _show("Cleared", folder, entries, as_json)


def _entry(item: Item) -> dict[str, Any]:
    described = {"source": item.source, "detail": item.detail, "path": str(item.path)}
    return {"name": item.name, "kind": item.kind, "bytes": item.size(), **described}


def _show(verb: str, folder: Path | None, entries: list[dict[str, Any]], as_json: bool) -> None:
    total, place = sum(entry["bytes"] for entry in entries), str(folder or cache_home())
    lines = [f"{verb} in {place}: {size_text(total) if entries else 'nothing'}"]
    lines += [
        f"  {e['name']}  {e['kind']:8}  {size_text(e['bytes']):>10}  {e['source']}  {e['detail']}".rstrip()
        for e in entries
    ]
    show({"folder": place, "bytes": total, "entries": entries}, lines, as_json)
