"""Keeps the user's cache out of every test: the doctests in src too, and whatever runs while tests are collected."""

import os
import tempfile


def pytest_configure(config):
    cache = tempfile.TemporaryDirectory(prefix="stoker-tests-", ignore_cleanup_errors=True)
    config.add_cleanup(cache.cleanup)
    os.environ["STOKER_CACHE"] = cache.name
    os.environ.pop("STOKER_JPEG_INDEX", None)
