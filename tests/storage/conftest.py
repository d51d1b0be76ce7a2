import fsspec
import pytest
import s3fs

from stoker.storage.remote import place as remote
from tests.storage.remote.s3 import Bucket, serving
from tests.storage.remote.web import Site


@pytest.fixture(scope="module")
def server():
    with serving() as relay:
        yield relay


@pytest.fixture
def relay(server, monkeypatch):
    """Only stoker tries again here: the retries of s3fs and botocore are off."""
    options = {
        "endpoint_url": f"http://127.0.0.1:{server.server_address[1]}",
        "key": "dummy",
        "secret": "dummy",
        "client_kwargs": {"region_name": "us-east-1"},
        "config_kwargs": {"retries": {"total_max_attempts": 1}, "proxies": {}},
    }
    monkeypatch.setitem(fsspec.config.conf, "s3", options)
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    monkeypatch.setattr(remote, "RETRY_WAITS", (0, 0, 0))
    server.reset()
    return server


@pytest.fixture
def bucket(relay):
    return Bucket()


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "RETRY_WAITS", (0,))
    with Site(tmp_path / "site") as serving_site:
        yield serving_site
