from pathlib import PurePosixPath, PureWindowsPath

import pytest

from stoker.storage.urls import path_of


@pytest.mark.parametrize("path", [r"C:\data\big cat\café #1.png", "d:\\", r"\\server\share\100%.png"])
def test_a_file_url_gives_back_its_windows_path(path):
    assert PureWindowsPath(path_of(PureWindowsPath(path).as_uri(), windows=True)) == PureWindowsPath(path)


@pytest.mark.parametrize("url", ["file://C:/data", r"file://C:\data", "file://localhost/C:/data", "file:///C%3A/data"])
def test_a_drive_may_be_spelt_as_other_programs_do(url):
    assert PureWindowsPath(path_of(url, windows=True)) == PureWindowsPath(r"C:\data")


@pytest.mark.parametrize("path", ["/C:/data", "/big cat/café #1.png", "/a\udcff"])
def test_a_file_url_gives_back_its_posix_path(path):
    assert path_of(PurePosixPath(path).as_uri(), windows=False) == path
