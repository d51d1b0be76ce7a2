"""The copies that `local_copy=True` makes."""

from pathlib import Path

from stoker.core.cache_folder import room
from stoker.core.errors import DataError
from stoker.storage.cache.derived_files import keep, kept_path
from stoker.storage.cache.home import size_text
from stoker.storage.files.finding import Place
from stoker.storage.places import Version, changed


def copy_path(root: str, name: str, version: Version) -> Path:
    """Where the copy is, if it has been made."""
    return kept_path("copies", root, name, version)


def copy_of(place: Place, root: str, name: str, version: Version) -> str:
    """The path of a file's copy, which is made now if there is none."""
    path = copy_path(root, name, version)

    def write(draft: Path) -> None:
        if version.size > room(draft.parent):
            raise OSError(f"it takes {size_text(version.size)}, and the disk is too full")
        place.download(name, draft)
        if draft.stat().st_size != version.size or place.version(name) != version:
            raise changed(place.locate(name))

    try:
        keep(path, root, place.locate(name), write)
    except OSError as error:
        raise DataError(
            f"cannot copy {place.locate(name)} to {path.parents[2]}: {error.strerror or error}. "
            "Set STOKER_CACHE to another folder, or leave out local_copy."
        ) from error
    return str(path)
