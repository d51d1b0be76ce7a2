"""What a store tells about its files, and the versions that follow from it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from stoker.core.keys import key_of
from stoker.storage.files.places import Version

#: What a store tells about a file or a folder, under the keys that fsspec uses.
Info = Mapping[str, Any]

# Where the file systems of fsspec put what tells one version of a file from the next, best first.
_TAGS = "ETag etag md5Hash generation blob_id sha CRC mtime modify LastModified Last-Modified last_modified created"


def listed_version(info: Info) -> Version | None:
    tag = next((info[key] for key in _TAGS.split() if info.get(key) is not None), None)
    # A listing and a look at one file may spell the same tag differently.
    tag = tag.timestamp() if isinstance(tag, datetime) else tag
    if tag is None or info.get("size") is None:
        return None
    return Version(info["size"], key_of(str(tag).removeprefix("W/").strip('"') + info.get("query", "")))


def files_among(infos: Mapping[str, Info]) -> dict[str, Version | None]:
    return {name: listed_version(info) for name, info in infos.items() if info["type"] == "file"}
