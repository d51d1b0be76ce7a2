"""Seeded damage to what stoker parses itself. Each ends in a stoker error, or in what another reader finds."""

import contextlib
import io
import json
import os
import random
import re
import tarfile
import traceback
import warnings
import zipfile
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import stoker
from stoker import Loader, StokerError
from stoker import transforms as T
from stoker.train import Checkpoints, load
from tests.faults import formats
from tests.faults.apart import AT_LENGTH, apart, cap_memory
from tests.faults.formats import entry, field, framed, tarred
from tests.released.values import STORED
from tests.samples import assert_same, encoded, photo

ROUNDS = 1000 if AT_LENGTH else 40
TOKENS = [
    b"\0",
    b"\xff" * 4,
    b"\x7f\xff\xff\xff",
    b"\x80",
    b"-",
    b"9" * 20,
    b'"',
    b",",
    b"\n",
    b"[",
    b"{",
    b"null",
    b"1e999",
]


def mutated(content, dice, span=None, resizes=True):
    content = bytearray(content)
    for _ in range(dice.choice([0, 1, 1, 1, 1, 1, 2, 5])):
        at = dice.randrange(*(span or (0, len(content) or 1)))
        token, move = dice.choice(TOKENS), dice.randrange(8 if resizes else 4)
        if move < 2:
            content[at : at + 1] = bytes(byte ^ 1 << dice.randrange(8) for byte in content[at : at + 1])
        elif move < 4:
            token = (token if move == 2 else dice.randbytes(1))[: max(0, len(content) - at)]
            content[at : at + len(token)] = token
        elif move < 6:
            content[at:at] = token if move == 4 else content[dice.randrange(at + 1) :][:16]
        else:
            del content[at : at + dice.randrange(1, 9) if move == 6 else None]
    return bytes(content)


def rows_of(data):
    return [data[row] for row in range(min(len(data), 16))]


def outcome(read):
    """What is read, or None after a stoker error."""
    with contextlib.suppress(StokerError):
        return read()
    return None


# Each of these takes a folder, and gives a function that makes and checks one mutation.


def tfrecord_frames(folder):
    records = [framed(field(1, entry(b"n", 3, bytes([n])) + entry(b"b", 1, bytes([n]) * 9))) for n in range(5)]

    def check(dice):
        (folder / "a.tfrecord").write_bytes(mutated(b"".join(records), dice))
        data = stoker.read_tfrecord(folder / "a.tfrecord")
        found = list(filter(None, (outcome(lambda row=row: data[row]) for row in range(len(data)))))
        numbers = [int(sample["n"]) for sample in found]
        assert numbers == sorted(set(numbers) & set(range(5)))
        assert [sample["b"] for sample in found] == [bytes([n]) * 9 for n in numbers]

    return check


@cache
def example_class():
    """tf.train.Example, as its .proto files describe it."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file, kinds = descriptor_pb2.FileDescriptorProto(name="e", syntax="proto3"), descriptor_pb2.FieldDescriptorProto
    messages = {
        "Bytes": [("value", "BYTES", True)],
        "Floats": [("value", "FLOAT", True)],
        "Ints": [("value", "INT64", True)],
        "Feature": [("bytes", "Bytes", False), ("float32", "Floats", False), ("int64", "Ints", False)],
        "Entry": [("key", "STRING", False), ("value", "Feature", False)],
        "Features": [("feature", "Entry", True)],
        "Example": [("features", "Features", False)],
    }
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for number, (label, kind, repeated) in enumerate(fields, 1):
            typed = {"type": getattr(kinds, f"TYPE_{kind}")} if kind.isupper() else {"type_name": f".{kind}"}
            message.field.add(name=label, number=number, label=3 if repeated else 1, **typed)
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def examples(folder):
    from google.protobuf.message import DecodeError

    features = entry(b"i", 3, b"\1\x96\1\7") + entry(b"f", 2, np.float32([1.5, -2]).tobytes())
    original = field(1, features + entry(b"blobs", 1, b"\0\1", b"\2"))

    def check(dice):
        record = mutated(original, dice, resizes=dice.random() < 0.3)
        (folder / "a.tfrecord").write_bytes(framed(record))
        sample = stoker.read_tfrecord(folder / "a.tfrecord")[0]
        # protobuf is the stricter about names that are not UTF-8, and about fields that are skipped.
        with contextlib.suppress(DecodeError):
            for name, feature in {e.key: e.value for e in example_class().FromString(record).features.feature}.items():
                expected = [*feature.bytes.value, *feature.float32.value, *feature.int64.value]
                values = sample.get(name, []) if not expected else sample[name]
                values = [] if values is None else values if isinstance(values, list | np.ndarray) else [values]
                np.testing.assert_equal([v.encode() if isinstance(v, str) else v for v in values], expected)

    return check


def tar_headers(folder):
    original = tarred({"0.bin": b"a" * 9, "0.cls": b"3", "d" * 120 + "/1.bin": b"b" * 600, "1.cls": b"4"})
    heads = [at for at in range(0, len(original), 512) if original[at + 257 : at + 262] == b"ustar"]

    def check(dice):
        at = dice.choice(heads)
        content = bytearray(mutated(original, dice, (at, at + dice.choice([160, 700])), dice.random() < 0.2))
        if dice.random() < 0.8:
            content[at + 148 : at + 156] = b" " * 8
            content[at + 148 : at + 155] = b"%06o\0" % sum(content[at : at + 512])
        (folder / "a.tar").write_bytes(content)
        data = stoker.read_webdataset(folder / "a.tar")
        found = [sample["bin"] for sample in rows_of(data.select("bin")) if sample["bin"] is not None]
        with tarfile.open(folder / "a.tar", ignore_zeros=True) as archive:
            members = [m for m in archive if m.name.lower().endswith(".bin") and not m.isdir()]
            expected = [file.read() for file in map(archive.extractfile, members) if file]
        assert set(found) <= set(expected)

    return check


def npy_headers(folder):
    np.save(file := io.BytesIO(), np.arange(1200, dtype="<i2").reshape(2, 3, 200))

    def check(dice):
        (folder / "a.npy").write_bytes(mutated(file.getvalue(), dice, (0, 128)))
        found = [sample["array"] for sample in rows_of(stoker.read_npy(folder / "a.npy"))]
        expected = np.load(folder / "a.npy")[:16]
        if expected.dtype.kind in "biufc":
            np.testing.assert_array_equal(found, expected)

    return check


def npz_archives(folder):
    values, originals = np.arange(24).reshape(2, 12), []
    for save in (np.savez, np.savez_compressed):
        save(file := io.BytesIO(), x=values)
        originals.append(file.getvalue())

    def check(dice):
        original = dice.choice(originals)
        # The values of a stored member are read where they lie, without its checksum.
        around = [(0, 170), (original.index(b"PK\x01\x02"), len(original))]
        span = dice.choice(around) if original is originals[0] else None
        (folder / "a.npz").write_bytes(mutated(original, dice, span, resizes=span is None))
        found = rows_of(stoker.read_npy(folder / "a.npz"))
        np.testing.assert_array_equal([next(iter(sample.values())) for sample in found], values)

    return check


def hdf5_chunks(folder):
    import h5py

    values = np.arange(2400, dtype="i4").reshape(4, 600)
    with h5py.File(folder / "a.h5", "w") as file:
        chunk = file.create_dataset(
            "x", data=values, chunks=(2, 400), compression="gzip", shuffle=True
        ).id.get_chunk_info(0)
    original = (folder / "a.h5").read_bytes()
    tree = original.rindex(b"TREE")

    def check(dice):
        in_index = dice.random() < 0.5
        span = (tree, tree + 200) if in_index else (chunk.byte_offset, chunk.byte_offset + chunk.size)
        (folder / "a.h5").write_bytes(mutated(original, dice, span, resizes=False))
        found = [sample["x"] for sample in rows_of(stoker.read_hdf5(folder / "a.h5"))]
        if not np.array_equal(found, values):
            # The index has no checksum, so HDF5 too takes a chunk that is missing from it for one never written.
            assert in_index and set(np.asarray(found)[found != values].tolist()) <= {0}

    return check


def dicom_headers(folder):
    from tests.readers.scans import item, write_scan

    extra = {"RescaleSlope": 2, "RescaleIntercept": -5, "ReferencedImageSequence": [item(PatientID="x")]}
    original = write_scan(folder / "a.dcm", np.arange(12, dtype=np.uint16).reshape(3, 4), **extra).read_bytes()

    def read():
        return rows_of(stoker.read_dicom(folder / "a.dcm", values="modality"))

    def check(dice):
        (folder / "a.dcm").write_bytes(content := mutated(original, dice, (128, len(original))))
        found = read()
        (folder / "a.dcm").unlink()
        (folder / "a.dcm").write_bytes(content)
        with mock.patch("stoker.readers.dicom.header.skim", return_value=None), fresh_cache(folder, dice):
            if expected := outcome(read):
                assert_same(found, expected)

    return check


def fresh_cache(folder, dice):
    return mock.patch.dict(os.environ, STOKER_CACHE=str(folder / f".{dice.random()}"))


def nifti_headers(folder):
    import nibabel

    original = nibabel.Nifti1Image(np.arange(24, dtype="i2").reshape(2, 3, 4), np.eye(4)).to_bytes()

    def check(dice):
        (folder / "a.nii").write_bytes(content := mutated(original, dice, dice.choice([(40, 124), None]), False))
        found = stoker.read_nifti(folder / "a.nii")[0]["volume"]
        expected = nibabel.Nifti1Image.from_bytes(content).get_fdata().astype("f4")
        np.testing.assert_allclose(found.transpose(2, 1, 0, 3).ravel("F"), expected.ravel("F"), 1e-6)

    return check


def jpegs(folder):
    from PIL import Image

    original = encoded(photo(24, 33), quality=80)

    def check(dice):
        (folder / "a.jpg").write_bytes(content := mutated(original, dice))
        found = stoker.read_images(folder / "a.jpg")[0]["image"]
        with Image.open(io.BytesIO(content + b"\xff\xd9")) as picture:
            np.testing.assert_array_equal(found, picture.convert("RGB"))

    return check


def delimited(folder):
    """The reference is Python's csv module and the careful typing of cells, in place of the quick paths."""
    rows = (f'{n},{n / 4},"a, {n}",2024-01-{n + 1:02},{n % 2 == 0},x{n}.jpg\n' for n in range(6))
    original = ("id,size,text,day,flag,file\n" + "".join(rows)).encode()

    def check(dice):
        (folder / "a.csv").write_bytes(mutated(original, dice))
        found = rows_of(stoker.read_table(folder / "a.csv"))
        with mock.patch("stoker.tables.dialects.splitting.grid_of", return_value=None):
            assert repr(found) == repr(rows_of(stoker.read_table(folder / "a.csv")))

    return check


def json_tables(folder):
    records = [{"n": n, "at": {"box": [n, 2.5]}, "text": f"é{n}\U0001f600"} for n in range(3)]
    split = {"columns": ["n", "m"], "data": [[n, [n]] for n in range(3)]}
    originals = {
        "a.json": json.dumps(records),
        "b.json": json.dumps(split),
        "c.jsonl": "\n".join(map(json.dumps, records)),
    }

    def check(dice):
        name = dice.choice(list(originals))
        (folder / name).write_bytes(content := mutated(originals[name].encode(), dice))
        found = rows_of(stoker.read_table(folder / name))
        if name == "a.json" and isinstance(parsed := json.loads(content.decode("latin-1")), list):
            for sample, record in zip(found, parsed, strict=True):
                if isinstance(record, dict) and record.get("n") in range(99) and "n" in sample:
                    assert float(sample["n"]) == record["n"]

    return check


def the_cache_folder(folder):
    """Results, indexes and listings. Damage to these must not even be an error."""
    writers = formats.tar, formats.tfrecord, formats.dicom, formats.npz
    for write in writers:
        (folder / write.__name__).mkdir()
    openers = [write(folder / write.__name__, [1, 2, 3, 4]) for write in writers]
    openers[-1] = lambda plain=openers[-1]: plain().cache()
    originals = []
    for number, opener in enumerate(openers):
        with mock.patch.dict(os.environ, STOKER_CACHE=str(home := folder / f"cache{number}")):
            rows_of(opener())
        kept = [p for p in sorted(home.rglob("*")) if p.suffix in (".index", ".stoker-cache") and p.is_file()]
        originals += [(home, opener, path, path.read_bytes()) for path in kept]

    def check(dice):
        home, opener, path, original = dice.choice(originals)
        span = dice.choice([(0, 200), (4096, 4300), None]) if path.suffix == ".stoker-cache" else None
        path.write_bytes(mutated(original, dice, span))
        with mock.patch.dict(os.environ, STOKER_CACHE=str(home)):
            found = outcome(lambda: [int(sample["image"].max()) for sample in rows_of(opener())])
        assert found == [1, 2, 3, 4]

    return check


def loader_states(folder):
    loader = Loader(stoker.from_arrays(x=range(9)), 2, shuffle=True, fields="x")
    batches = iter(loader)
    next(batches), next(batches)
    original = loader.state_dict()

    def check(dice):
        state = {
            **original,
            dice.choice(sorted(original)): dice.choice([None, -1, 1, 99, 2**70, 1.5, "", [], {}, True]),
        }
        loader.load_state_dict(state)
        rest = np.concatenate(list(loader)).tolist()
        assert len(rest) == len(set(rest)) == 9 - state["position"]

    return check


def saved_steps(folder):
    original = T.to_json([T.Resize((8, 9)), T.RandomApply([T.RandomRotation(9)]), T.Normalize((0.5,), (2,))]).encode()

    def check(dice):
        steps = T.from_json(mutated(b"".join(original.split()), dice, resizes=dice.random() < 0.3))
        assert T.to_json(T.from_json(T.to_json(steps))) == T.to_json(steps)

    return check


def checkpoints(folder):
    weights = {
        "w": np.arange(6, dtype="f4").reshape(2, 3),
        "b": np.arange(2),
        "z": np.complex64([1j]),
        "none": np.zeros(0),
    }
    parts = {"model": weights, "epoch": 3, "best": (0.25, float("inf")), "scale": np.float16(2)}
    (kept := Checkpoints(folder)).save("last", **parts)
    original = kept.path("last").read_bytes()
    types = [found.span(1) for found in re.finditer(rb'"dtype":"(\w+)"', original)]

    def check(dice):
        if dice.random() < 0.3:
            # safetensors itself takes any other type of the same width.
            start, stop = dice.choice(types)
            other = dice.choice([b"I32", b"U64", b"BF16", b"F8_E4M3", b"BOOL", b"C64"])
            size = int.from_bytes(original[:8], "little") + len(other) - (stop - start)
            content = size.to_bytes(8, "little") + original[8:start] + other + original[stop:]
        else:
            span = dice.choice([None, (len(original) - 50, len(original))])
            content = mutated(original, dice, span, resizes=dice.random() < 0.3)
        kept.path("last").write_bytes(content)
        assert repr(kept.load("last")) == repr(parts)

    return check


def bundles(folder):
    """Predictions follow from the model's files and its inputs, so no framework is needed to see that they stay."""
    original, table = (STORED / "torch/model.stoker").read_bytes(), STORED / "data/homes.csv"
    with zipfile.ZipFile(io.BytesIO(original)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
        heads = [(member.header_offset, member.header_offset + 50) for member in archive.infolist()]
        listing = (archive.start_dir, len(original))
    inputs = list(load(STORED / "torch").batches(table, root=STORED / "data/pictures"))

    def check(dice):
        if dice.random() < 0.3:
            # Packing it again gives the damaged member a right CRC.
            damaged = dice.choice(list(members))
            with zipfile.ZipFile(folder / "model.stoker", "w") as archive:
                for name, content in members.items():
                    archive.writestr(name, mutated(content, dice) if name == damaged else content)
        else:
            span = dice.choice([None, dice.choice(heads), listing, listing])
            (folder / "model.stoker").write_bytes(mutated(original, dice, span, resizes=dice.random() < 0.2))
        bundle = load(folder)
        assert bundle._files == {"model.pt2": members["model/model.pt2"]}
        assert (bundle.classes, bundle.assets) == (["flat", "house"], {"notes.txt": b"An asset."})
        assert_same(list(bundle.batches(table, root=STORED / "data/pictures")), inputs)

    return check


PARSERS = [tfrecord_frames, examples, tar_headers, npy_headers, npz_archives, hdf5_chunks, dicom_headers, nifti_headers]
PARSERS += [jpegs, delimited, json_tables, the_cache_folder, loader_states, saved_steps, checkpoints, bundles]


def mutate_all(folder):
    warnings.simplefilter("ignore")
    stoker.storage.files.listing.SETTLING_SECONDS = 0
    cap_memory(1500 << 20)
    results = {}
    for parser in PARSERS:
        (home := Path(folder) / parser.__name__).mkdir()
        check, read, failures = parser(home), 0, []
        for seed in range(ROUNDS):
            dice = random.Random(seed)
            try:
                # A file that is written twice within one tick of the clock would keep its index.
                with fresh_cache(home, dice):
                    check(dice)
                read += 1
            except StokerError as error:
                if isinstance(error.__cause__, MemoryError):
                    failures.append(f"seed {seed}: {error}")
            except Exception:
                failures.append(f"seed {seed}: {traceback.format_exc(-3)}")
        results[parser.__name__] = read, failures
    return results


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return apart(mutate_all, tmp_path_factory.mktemp("mutations"))


@pytest.mark.parametrize("parser", PARSERS)
def test_damage_ends_in_a_stoker_error_or_a_right_result(results, parser):
    read, failures = results[parser.__name__]

    assert not failures, "\n".join(failures[:4])
    assert read
