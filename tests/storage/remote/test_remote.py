import functools
import http.server
import io
import json
import multiprocessing
import os
import pickle
import shutil
import threading

import numpy as np
import pytest
from typer.testing import CliRunner

import stoker
from stoker import DataError, Loader, SampleError
from stoker.cli import build
from stoker.storage.file_types import FileType
from stoker.storage.files.found import Files, find_files
from stoker.storage.remote import place as remote
from tests.samples import assert_same, encoded, photo, write_classes

BLOBS = FileType("blob", (".bin",), lambda head: head.startswith(b"BLOB"))
CONTENT = np.random.default_rng(0).bytes(300_000)


def names(files):
    return files.names(np.arange(len(files)))


def batches(data, count=6):
    rows = np.linspace(0, len(data) - 1, count).astype(int)
    return list(Loader(data.subset(rows), 3, shuffle=True, workers=2, collate=dict.fromkeys(data.schema, list)))


def test_a_listing_of_over_a_thousand_keys_is_whole_and_sorted(bucket, relay):
    expected = [f"{folder}/{number:03}.bin" for folder in ("a", "a/z", "a-b") for number in range(350)]
    for name in [*expected, "a/", ".hidden/x.bin", "a/.x.bin"]:
        bucket.put(f"data/{name}", name.encode())
    bucket.put("data2/other.bin", b"")
    relay.drops = [0.5, 1, 1]

    files = find_files(f"{bucket.url}/data/", BLOBS)

    assert names(files) == expected
    assert files.contents(np.array([1049, 0, 0])) == [b"a-b/349.bin", b"a/000.bin", b"a/000.bin"]
    assert any("continuation-token" in request for request in relay.requests)


def test_urls_may_be_files_globs_braces_and_lists(bucket):
    for name in ["a/1.bin", "a/2.bin", "b/1.bin", "b/é #%+.bin"]:
        bucket.put(name, name.encode())
    bucket.put("b/plain", b"BLOB")
    bucket.put("b/notes.txt", b"")

    for source, expected in [
        ("", ["a/1.bin", "a/2.bin", "b/1.bin", "b/plain", "b/é #%+.bin"]),
        ("/b/plain", ["plain"]),
        ("/*/1.bin", ["a/1.bin", "b/1.bin"]),
        ("/**/2.*", ["a/2.bin"]),
        ("/[a]", ["a/1.bin", "a/2.bin"]),
        ("/a/{1..2}.bin", ["1.bin", "2.bin"]),
    ]:
        assert names(find_files(bucket.url + source, BLOBS)) == expected
    listed = find_files([f"{bucket.url}/b/é #%+.bin", f"{bucket.url}/a"], BLOBS)
    assert listed.contents(np.arange(3)) == ["b/é #%+.bin".encode(), b"a/1.bin", b"a/2.bin"]
    assert Files.named(bucket.url, ["b/notes.txt", "b/plain"]).contents(np.arange(2)) == [b"", b"BLOB"]


def test_what_is_not_there_is_named(bucket):
    bucket.put("a/1.png", encoded(photo(8, 8), "PNG"))
    data = stoker.read_images(f"{bucket.url}/a")
    bucket.delete("a/1.png")

    with pytest.raises(SampleError, match=f"no file or folder at {bucket.url}/a/1.png"):
        data[0]
    for url in (f"{bucket.url}/b", f"{bucket.url}/*.bin", f"{bucket.url}x/a"):
        with pytest.raises(DataError, match=bucket.url):
            find_files(url, BLOBS)
    with pytest.raises(DataError, match="Protocol not known"):
        find_files("nonsense://a/b", BLOBS)


def test_a_batch_of_files_is_fetched_at_once(bucket, relay):
    for number in range(8):
        bucket.put(f"{number}.bin", bytes([number]))
    files = find_files(bucket.url, BLOBS)
    relay.barrier = threading.Barrier(8)

    assert files.contents(np.arange(8)) == [bytes([number]) for number in range(8)]


def test_an_open_file_reads_and_seeks_as_a_local_one_does(bucket):
    bucket.put("a.bin", CONTENT)
    rng = np.random.default_rng(0)

    with find_files(bucket.url, BLOBS).open(0) as ours, io.BytesIO(CONTENT) as theirs:
        for _ in range(25):
            place, count = rng.integers(0, 310_000), rng.choice([-1, 0, 5, 9000, 100_000])
            assert ours.seek(place) == theirs.seek(place)
            assert (ours.read(count), ours.readline(), ours.tell()) == (
                theirs.read(count),
                theirs.readline(),
                theirs.tell(),
            )
        assert ours.seek(-3, os.SEEK_END) == len(CONTENT) - 3


@pytest.mark.parametrize("share", [0, 0.5])
@pytest.mark.parametrize("way", ["contents", "open", "copy"])
def test_dropped_connections_are_tried_again_and_then_named(bucket, relay, cache_home, way, share):
    bucket.put("a.bin", CONTENT)
    files = find_files(bucket.url, BLOBS, local_copy=way == "copy")

    def read():
        return files.open(0).read() if way == "open" else files.contents(np.array([0]))[0]

    relay.drops = [share] * 100
    with pytest.raises(DataError, match=f"cannot read {bucket.url}/a.bin"):
        read()
    assert not list(cache_home.rglob("*a.bin")) + list(cache_home.rglob("*.part"))

    relay.drops = [share] * 3
    assert read() == CONTENT
    assert not relay.drops


def test_a_local_copy_is_made_on_first_read_and_is_never_stale(bucket, relay, cache_home):
    for seed in range(2):
        bucket.put("a.bmp", encoded(photo(8, 8, seed), "BMP"))
        assert_same(stoker.read_images(bucket.url, local_copy=True)[0]["image"], photo(8, 8, seed))

        data = stoker.read_images(bucket.url, local_copy=True)
        relay.requests.clear()
        assert_same(data[0]["image"], photo(8, 8, seed))
        assert relay.requests == []
        assert len(list(cache_home.rglob("*a.bmp"))) == 1


def test_a_cache_of_remote_files_is_never_stale(bucket):
    bucket.put("a.bmp", encoded(photo(8, 8, 5), "BMP"))
    data = stoker.read_images(bucket.url)

    for seed in range(2):
        bucket.put("a.bmp", encoded(photo(8, 8, seed), "BMP"))
        assert_same(data.cache()[0]["image"], photo(8, 8, seed))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_files_work_after_a_fork_and_after_pickling(bucket):
    bucket.put("a.bin", b"a")
    bucket.put("b.bin", b"b")
    files = find_files(bucket.url, BLOBS)

    def check(files):
        assert files.contents(np.arange(2)) == [b"a", b"b"]

    check(files)
    check(pickle.loads(pickle.dumps(files)))
    child = multiprocessing.get_context("fork").Process(target=check, args=(files,), daemon=True)
    child.start()
    child.join(60)

    assert child.exitcode == 0
    check(files)


@pytest.mark.parametrize("local_copy", [False, True])
@pytest.mark.parametrize(
    ("reader", "folder", "inner"),
    [
        ("read_images", "flowers/val", ""),
        ("read_table", "tables/chicago-taxi", ""),
        ("read_table", "csv-bccd", "/counts.csv"),
        ("read_hdf5", "hdf5/coursera", "/test_catvnoncat.h5"),
        ("read_dicom", "dicom-files", "/MR_small*"),
        ("read_nifti", "nifti-hippocampus/images", ""),
        ("read_tfrecord", "tfrecord/cifar10", "/*/*.tfrecord"),
        ("read_tfrecord", "tfrecord/tfrecord_sequence", ""),
        ("read_webdataset", "webdataset", "/sample.tgz"),
        ("read_webdataset", "webdataset", "/clip-retrieval"),
    ],
)
def test_every_reader_gives_from_s3_what_it_gives_from_disk(shared, bucket, reader, folder, inner, local_copy):
    url = bucket.put_tree(shared / folder, "data") + inner
    local = getattr(stoker, reader)(f"{shared / folder}{inner}")

    data = stoker.read(url, local_copy=local_copy)

    assert (len(data), data.schema, data.classes) == (len(local), local.schema, local.classes)
    assert_same(batches(pickle.loads(pickle.dumps(data))), batches(local))
    assert data.tree.root.fingerprint() == local.tree.root.fingerprint()


@pytest.mark.parametrize("local_copy", [False, True])
def test_arrays_and_labelled_pictures_come_from_s3_too(bucket, tmp_path, local_copy):
    import h5py

    array = np.arange(600, dtype=np.float32).reshape(6, 100)
    write_classes(tmp_path / "images", {"a": 3}, (8, 8))
    (tmp_path / "masks/a").mkdir(parents=True)
    for number in range(3):
        (tmp_path / f"masks/a/{number:03}.png").write_bytes(encoded(np.full((8, 8), number, np.uint8), "PNG"))
    (tmp_path / "labels.csv").write_text("file,count\na/002.jpg,5\na/000.jpg,6\n")
    np.save(tmp_path / "x.npy", array)
    np.savez_compressed(tmp_path / "x.npz", x=array)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", data=array, chunks=(2, 100), compression="gzip")
    url = bucket.put_tree(tmp_path, "data")

    for read in [
        lambda root, **options: stoker.read_npy(f"{root}/x.npy", **options),
        lambda root, **options: stoker.read_npy(f"{root}/x.npz", **options),
        lambda root, **options: stoker.read_npy(f"{root}/*.npy", **options),
        lambda root, **options: stoker.read_hdf5(f"{root}/x.h5", **options),
        lambda root, **options: stoker.read_images(f"{root}/images", masks=f"{root}/masks", **options),
        lambda root, **options: stoker.read_images(f"{root}/labels.csv", path="file", root=f"{root}/images", **options),
    ]:
        assert_same(batches(read(url, local_copy=local_copy).cache()), batches(read(tmp_path)))


def test_the_commands_take_urls(bucket, tmp_path):
    url = bucket.put_tree(write_classes(tmp_path, {"cat": 2, "dog": 1}), "data")

    found = json.loads(CliRunner().invoke(build(), ["inspect", url, "--json"]).stdout)
    timed = json.loads(CliRunner().invoke(build(), ["bench", url, "--seconds", "0", "--json"]).stdout)

    assert found["classes"] == {"cat": 2, "dog": 1}
    assert timed["stage_seconds_per_sample"]["read"] > 0


def test_pictures_are_read_from_inside_a_zip_file(tmp_path):
    local = stoker.read_images(write_classes(tmp_path / "all/train", {"cat": 3, "dog": 3}))
    archive = shutil.make_archive(tmp_path / "all", "zip", tmp_path / "all")

    for inner in ("train", "train/*/*.jpg"):
        assert_same(batches(stoker.read_images(f"zip://{inner}::{archive}")), batches(local))
    assert len(stoker.read_images([f"zip://train/{name}/000.jpg::{archive}" for name in ("cat", "dog")])) == 2
    assert len(stoker.read_images(f"zip://::{archive}", labels=False)) == 6


@pytest.mark.parametrize("local_copy", [False, True])
def test_a_web_server_need_not_know_ranges_nor_always_answer(tmp_path, monkeypatch, local_copy):
    (tmp_path / "a.bin").write_bytes(CONTENT)
    monkeypatch.setattr(remote, "RETRY_WAITS", (0, 0, 0))
    busy = [503] * 3

    class Handler(http.server.SimpleHTTPRequestHandler):
        def send_head(self):
            return self.send_error(busy.pop()) if busy else super().send_head()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{web.server_address[1]}"
        try:
            for source in ("/a.bin", "/", "/*.bin", "/a.bin?signature=1"):
                with find_files(url + source, FileType("any", (), bool), local_copy).open(0) as file:
                    file.seek(200_000)
                    assert file.read(10) == CONTENT[200_000:200_010]
            with pytest.raises(DataError, match="no file or folder"):
                find_files(f"{url}/b.bin", BLOBS)
        finally:
            web.shutdown()
