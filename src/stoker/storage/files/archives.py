"""Noticing that the archive at the end of a chain, as in "zip://folder::s3://bucket/a.zip", has been replaced.

Its list of members is read once, so they would seem the same.
"""

import os

from stoker.storage.files.finding import place_at
from stoker.storage.places import Sighting, Version
from stoker.storage.remote.failures import if_readable
from stoker.storage.urls import is_url, normal, split_path


class Archive:
    def __init__(self, url: str) -> None:
        self._url = normal(url)
        folder, self._name = split_path(self._url)
        self._place = place_at(folder, {self._name: self._url})
        self._opened = self._now()

    def replaced(self) -> bool:
        old, new = self._opened, self._now()
        if isinstance(old, Sighting) and isinstance(new, Sighting):
            return old.differs(new)
        return None not in (old, new) and old != new

    def _now(self) -> Sighting | Version | None:
        """None if it cannot be told, as where the chain ends in a folder."""
        with if_readable():
            if is_url(self._url):
                return self._place.version(self._name)
            return Sighting.of(os.stat(self._url)) if os.path.isfile(self._url) else None
        return None
