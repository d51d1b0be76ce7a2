import pytest

from stoker.core.redaction import redacted

AMAZON = (
    "X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=AKIA%2F20270101%2Fs3&X-Amz-Date=20270101T000000Z"
    "&X-Amz-Expires=60&X-Amz-SignedHeaders=host&X-Amz-Signature=0a1b"
)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://ada:hunter2@host/a.png", "https://***@host/a.png"),
        ("https://ghp_token@host/a@2x.png", "https://***@host/a@2x.png"),
        ("ftp://ada@example.com:p@ss@host:21/a", "ftp://***@host:21/a"),
        ("https://ada:1234@host/a", "https://***@host/a"),
        ("https://:hunter2@host/a", "https://***@host/a"),
        ("s3://AKIA:ab/c+d?e#f g@bucket/a", "s3://***@bucket/a"),
        ("zip://a@2x.png::simplecache::sftp://ada:x@host/a.zip", "zip://a@2x.png::simplecache::sftp://***@host/a.zip"),
        ("['http://a:b@one/x', 'http://c:d@two/y']", "['http://***@one/x', 'http://***@two/y']"),
        (f"cannot read https://host/a.npy?{AMAZON}: 403.", "cannot read https://host/a.npy: 403."),
        ("at https://host/a?sv=2022-11-02&sp=r&se=2027-01-01T00:00:00Z&sr=b&sig=a%2Fb%3D.", "at https://host/a."),
        ("url='https://host/get?id=7&access_token=abc'", "url='https://host/get?id=7'"),
        ("https://host/a?t=0a1b2c3d4e5f6a7b8c9d&expires=5", "https://host/a"),
        ("https://host/a?0a1b2c3d4e5f6a7b8c9d", "https://host/a"),
        ("tar://a::https://host/a.tar?token=abc::more", "tar://a::https://host/a.tar::more"),
        ("cat/1.png?token=abc", "cat/1.png"),
        ("https://host/get?key=cats/1.png&api_key=abc", "https://host/get?key=cats/1.png"),
        ("https://proxy/get?path=https%3A%2F%2Fhost%2Fa%3Ftoken%3Dabc", "https://proxy/get"),
    ],
)
def test_secrets_are_removed(text, shown):
    assert redacted(text) == shown
    assert redacted(shown) == shown


@pytest.mark.parametrize(
    "text",
    [
        "/data/ada@example.com/what?.png",
        "http://host:8000/icon@2x.png",
        "http://[::1]:8000/icon@2x.png",
        "http://host:8000 is down: write to ada@example.com",
        "cannot read http://host: write to ada@example.com",
        "abfs://container@account.dfs.core.windows.net/a",
        "hf://datasets/ada/pets@main/a.parquet",
        "s3://bucket/part-?.parquet",
        "s3://bucket/part-?-of-0000000000000016.parquet",
        "https://host/get?id=0a1b2c3d4e5f6a7b8c9d&format=csv",
        "https://host/get?file=scans/2027/0000000001.png",
        "https://host/get?file=IMG_20200101_123456",
        "Is it a table? Pass key=.",
    ],
)
def test_other_text_stays(text):
    assert redacted(text) == text
