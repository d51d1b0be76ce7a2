import gzip
import io
import json
import pickle
import tarfile

import msgpack
import numpy as np
import pytest
from PIL import Image

from stoker import ByClass, DataError, Loader, SampleError, read_webdataset
from tests.readers.contract import ReaderContract
from tests.samples import encoded, photo


def write_tar(path, members, mode="w", **options):
    with tarfile.open(path, mode, **options) as archive:
        for name, content in members:
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.LNKTYPE, content
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return path


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def members(rows):
    for row in rows:
        yield f"./v1.0/{row}.PNG", encoded(photo(8, 9 + row, row), "PNG")
        yield f"./v1.0/._{row}.PNG", b"a Mac's own"
        yield f"./v1.0/{row}.seg.png", encoded(np.full((8, 9 + row), row, np.uint8), "PNG")
        yield f"./v1.0/{row}.cls", b"%d\n" % (row % 2)
        yield f"./v1.0/{row}.txt.gz", gzip.compress(f"café {row}".encode())
        yield f"./v1.0/{row}.json", json.dumps({"row": row}).encode()
        yield f"./v1.0/{row}.npy", npy(np.arange(3, dtype=">i4") + row)
        yield f"./v1.0/{row}.pkl", pickle.dumps(row)


class TestShards(ReaderContract):
    @pytest.fixture(params=["", "gz", "bz2", "xz"])
    def case(self, tmp_path, request):
        for shard, rows in enumerate([range(3), range(3, 7)]):
            write_tar(tmp_path / f"shard-{shard:02}.tar", members(rows), f"w:{request.param}")
        rows = range(7)
        return read_webdataset(tmp_path / "shard-{00..01}.tar", masks="seg.png"), {
            "__key__": [f"v1.0/{row}" for row in rows],
            "png": [photo(8, 9 + row, row) for row in rows],
            "seg.png": [np.full((8, 9 + row), row) for row in rows],
            "cls": [row % 2 for row in rows],
            "txt.gz": [f"café {row}" for row in rows],
            "json": [{"row": row} for row in rows],
            "npy": [np.arange(3) + row for row in rows],
            "pkl": [pickle.dumps(row) for row in rows],
        }


def test_class_numbers_are_cheap_enough_to_order_by(tmp_path):
    data = read_webdataset(write_tar(tmp_path / "a.tar", members(range(8))))

    batches = Loader(data, 4, order=ByClass(column="cls"), fields="cls")

    assert sorted(batch.tolist() for batch in batches) == [[0] * 4, [1] * 4]


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_members_meet_by_name_wherever_they_lie(tmp_path, format):
    long = "é" * 120
    listed = [("a.txt", b"A"), (f"{long}.cls", b"2"), ("README", b""), (f"{long}.txt", "a.txt"), ("a.cls", b"1")]

    data = read_webdataset(write_tar(tmp_path / "a.tar", listed, format=format))

    assert list(data) == [{"__key__": "a", "cls": 1, "txt": "A"}, {"__key__": long, "cls": 2, "txt": "A"}]
    assert "README" in data.tree.root.notes()[0]


def test_archives_joined_end_to_end_keep_all_their_samples(tmp_path):
    parts = [write_tar(tmp_path / name, [("0.cls", name.encode()), ("0.txt", b"")]).read_bytes() for name in "12"]
    (tmp_path / "both.tar").write_bytes(b"".join(parts))

    assert read_webdataset(tmp_path / "both.tar").column("cls").tolist() == [1, 2]


def test_a_member_that_is_missing_or_wrong_is_named(tmp_path):
    listed = [("a.cls", b"1"), ("a.txt", b"A"), ("b.cls", b"2"), ("c.txt", b"C"), ("d.cls", b"cat")]
    path = write_tar(tmp_path / "a.tar", listed)
    data = read_webdataset(path)

    assert data[1] == {"__key__": "b", "cls": 2, "txt": None}
    assert read_webdataset(path, raw="cls")[3]["cls"] == b"cat"
    with pytest.raises(SampleError, match=r"(?s)a.tar \(row 2\).*sample c has no cls"):
        data[2]
    with pytest.raises(SampleError, match=r"member d.cls"):
        data[3]


def test_an_array_of_objects_is_not_unpickled(tmp_path):
    data = read_webdataset(write_tar(tmp_path / "a.tar", [("a.npy", npy(np.array([{}], object)))]))

    with pytest.raises(SampleError, match=r"a.npy"):
        data[0]


@pytest.mark.parametrize("damage", ["header", 1024, 1100, 1540, 0])
def test_a_damaged_archive_never_just_ends_early(tmp_path, damage):
    path = write_tar(tmp_path / "a.tar", [(f"{row}.txt", b"some words") for row in range(4)], format=tarfile.GNU_FORMAT)
    content = path.read_bytes()
    path.write_bytes(content[:1030] + b"?" + content[1031:] if damage == "header" else content[:damage])

    with pytest.raises(DataError, match=r"a.tar .*damaged or cut short"):
        read_webdataset(path)


def test_a_shard_that_changes_after_opening_is_not_read_by_its_old_index(tmp_path):
    data = read_webdataset(write_tar(tmp_path / "a.tar", [("a.txt", b"old")]))

    write_tar(tmp_path / "a.tar", [("a.txt", b"new" * 9000)])

    with pytest.raises(SampleError, match="has changed"):
        data[0]


def test_real_shards_agree_with_their_facts_and_with_tarfile(shared):
    decoders = {
        "cls": int,
        "mp": msgpack.unpackb,
        "txt.gz": lambda content: gzip.decompress(content).decode(),
        **dict.fromkeys(("jpg", "png"), lambda content: np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))),
    }
    for name, fact in json.loads((shared / "webdataset/facts.json").read_text()).items():
        data = read_webdataset(shared / "webdataset" / name)

        assert len(data) == fact["samples"]
        assert set(data.schema) == {"__key__", *fact["extensions"]}
        assert data[0]["__key__"] == fact["first"].partition(".")[0]
        with tarfile.open(shared / "webdataset" / name) as archive:
            for sample in data:
                for suffix in fact["extensions"]:
                    content = archive.extractfile(f"{sample['__key__']}.{suffix}").read()
                    np.testing.assert_array_equal(sample[suffix], decoders[suffix](content))


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz"])
def test_random_members_are_what_tarfile_extracts(tmp_path, format, mode):
    rng = np.random.default_rng(0)
    keys = ["007", " café 猫", "v1.2/a", "long" * 70, "A", "a"]
    words = ["", " 18\r\n", "3.50", "猫\n\n", "null", "\0"]
    written = []
    for key, word, number in zip(keys, words, [0, -1, 2**63 - 1, -(2**63), 7, 999], strict=True):
        array = np.frombuffer(rng.bytes(48), rng.choice([">i8", "u8", "f2", "u1"])).reshape(2, -1, order="F")
        written += [(f"{key}.txt", word.encode()), (f"{key}.cls", b"%d" % number), (f"{key}.npy", npy(array))]
        written += [(f"{key}.json", json.dumps([word, 2**70, None]).encode()), (f"{key}.bin", rng.bytes(512))]
    path = write_tar(tmp_path / "a.tar", [written[at] for at in rng.permutation(len(written))], mode, format=format)
    samples = {sample["__key__"]: sample for sample in read_webdataset(path)}
    decoders = {"txt": bytes.decode, "cls": int, "json": json.loads, "bin": bytes}

    assert samples.keys() == set(keys)
    with tarfile.open(path) as archive:
        for member in archive:
            (key, _, suffix), file = member.name.rpartition("."), archive.extractfile(member)
            expected = decoders[suffix](file.read()) if suffix in decoders else np.load(io.BytesIO(file.read()))
            np.testing.assert_equal(samples[key][suffix], expected, member.name)
