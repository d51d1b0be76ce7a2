"""A bundle's file: a zip archive whose manifest gives the version, and a checksum for each member."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path

from stoker.core.errors import DataError, reason
from stoker.core.file_check import open_file
from stoker.storage.atomic import atomic_write

FORMAT, VERSION = "stoker.bundle", 3
FILE_NAME = "model.stoker"
_MANIFEST = "manifest.json"


def is_inside(name: object) -> bool:
    """Whether a name stays within the folder that it is unpacked in, on every system.

    >>> is_inside("plots/a.png"), is_inside("../a.png"), is_inside("C:a.png")
    (True, False, False)
    """
    if not isinstance(name, str) or not name.isprintable() or any(mark in name for mark in "\\:"):
        return False
    return all(part.strip(". ") for part in name.split("/"))


def write_archive(path: Path, members: Mapping[str, bytes]) -> None:
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    manifest = json.dumps({"format": FORMAT, "version": VERSION, "sha256": sums}, indent=1).encode()
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in {_MANIFEST: manifest, **members}.items():
            archive.writestr(name, content)


def read_archive(path: Path) -> dict[str, bytes]:
    """The members that the manifest lists, each checked."""
    try:
        with open_file(str(path)) as file, zipfile.ZipFile(file) as archive:
            manifest = json.loads(_stored(archive, _MANIFEST, path)) if _MANIFEST in archive.namelist() else None
            if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
                raise DataError(f"{path} is not a bundle. stoker.train.export writes one.")
            if manifest.get("version") not in range(1, VERSION + 1):
                raise DataError(
                    f"{path} is a bundle of version {manifest.get('version')!r}, "
                    f"and this stoker reads up to version {VERSION}. Upgrade stoker."
                )
            members = {}
            for name, expected in manifest["sha256"].items():
                if not is_inside(name):
                    raise damaged(path, f"the member {name!r} would lie outside it")
                members[name] = _stored(archive, name, path)
                if hashlib.sha256(members[name]).hexdigest() != expected:
                    raise damaged(path, f"{name} does not match its checksum")
            return members
    except (FileNotFoundError, PermissionError) as error:
        raise DataError(f"cannot open the bundle {path}: {error.strerror}.") from None
    except (zipfile.BadZipFile, OSError, EOFError, ValueError, LookupError, AttributeError, RuntimeError) as error:
        raise damaged(path, reason(error)) from error


def _stored(archive: zipfile.ZipFile, name: str, path: Path) -> bytes:
    """A member's bytes, which take no more memory than the file's own size."""
    member = archive.getinfo(name)
    if member.compress_type != zipfile.ZIP_STORED:
        raise damaged(path, f"{name} is compressed")
    if member.compress_size > path.stat().st_size:
        raise damaged(path, f"{name} is said to be larger than the file")
    return archive.read(member)


def damaged(path: Path, detail: str) -> DataError:
    return DataError(f"{path} is damaged, or is not a bundle: {detail.rstrip('.')}. Copy or export it again.")
