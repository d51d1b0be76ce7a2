import json
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stoker
from stoker import DataError, Loader, SampleError, StokerWarning, read_tfrecord
from stoker.core.errors import Refusal
from stoker.readers.tfrecord import source as tfrecord_source
from stoker.readers.tfrecord.protobuf import MalformedError, parse
from tests.readers.contract import ReaderContract
from tests.readers.tfrecord.write_tfrecords import GAPS, INTEGERS, outline, scene, tensors
from tests.samples import assert_same, photo


@pytest.fixture(scope="session")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tfrecords")
    command = [sys.executable, "-m", "tests.readers.tfrecord.write_tfrecords", str(folder)]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[3])
    return folder


@pytest.fixture
def five(written, tmp_path):
    """A copy of five records of one size, its bytes, and that size."""
    path = Path(shutil.copy(written / "five.tfrecord", tmp_path))
    content = bytearray(path.read_bytes())
    return path, content, struct.unpack_from("<Q", content)[0] + 16


class TestExamples(ReaderContract):
    @pytest.fixture(params=["", "GZIP", "ZLIB"])
    def case(self, written, request):
        rows = range(9)
        return read_tfrecord(written / f"mixed{request.param}", masks="outline"), {
            "label": [row % 3 for row in rows],
            "big": [[INTEGERS[row % 7], row] for row in rows],
            "weight": [row / 4 for row in rows],
            "name": [f"café {row}" for row in rows],
            "story": ["word " * 40 * row for row in rows],
            "picture": [photo(8 + row, 9, row) for row in rows],
            "outline": [outline(row) for row in rows],
            "blob": [bytes([0, 255]) * row for row in rows],
            "tokens": [np.arange(row % 4) for row in rows],
            "tags": [["a", "bc"][: row % 3] for row in rows],
            "note": ["odd" if row % 2 else None for row in rows],
        }


def test_printable_bytes_can_be_cast_to_pixels(written):
    data = read_tfrecord(written / "mixed").cast(name=stoker.Mask((1, 7), "uint8"))

    assert data[3]["name"].tolist() == [list("café 3".encode())]


def test_a_file_of_something_else_is_called_so(tmp_path):
    (tmp_path / "a.tfrecord").write_text("version 1, a pointer to a file that was never downloaded")

    with pytest.raises(DataError, match="damaged or not TFRecord"):
        read_tfrecord(tmp_path)


def test_features_get_their_kinds_without_a_schema(written):
    data = read_tfrecord(written / "mixed", raw="name")

    assert data.schema["label"] == stoker.Plain((), "int64")
    assert data.schema["big"] == stoker.Plain((2,), "int64")
    assert data.schema["tokens"] == stoker.Sequence((None,), "int64")
    assert data.schema["picture"] == stoker.Image((None, None, 3), "uint8")
    assert data[1]["name"] == "café 1".encode()
    assert data.column("label").tolist() == [0, 1, 2] * 3
    np.testing.assert_array_equal(data.cast(outline=stoker.Mask())[3]["outline"], outline(3))


@pytest.mark.parametrize("straight_after_reading", [True, False])
def test_raw_features_come_once_each_from_one_record_in_their_declared_form(written, straight_after_reading):
    data = read_tfrecord(written / "scenes.tfrecord")
    data = (data if straight_after_reading else data.subset(slice(None))).cast(
        image=stoker.Image((12, 16, 3), "uint8"),
        label=stoker.Mask((12, 16), "int32"),
        edges=stoker.Plain((12, 16), "float32"),
    )

    batches = list(Loader(data, 32, shuffle=True, fields=("index", "image", "label", "edges")))

    assert sorted(np.concatenate([batch[0] for batch in batches])) == list(range(260))
    for rows, *fields in batches:
        assert_same(fields, [np.stack(parts) for parts in zip(*map(scene, rows), strict=True)])


def test_a_cast_that_does_not_fit_names_the_file(written):
    data = read_tfrecord(written / "scenes.tfrecord").cast(image=stoker.Image((12, 15, 3), "uint8"))

    with pytest.raises(SampleError, match=r"(?s)scenes.tfrecord \(row 0\).*declared with shape"):
        data[0]


def test_sequence_examples_keep_their_frames(written):
    data = read_tfrecord(written / "frames.tfrecord")

    (batch,) = Loader(data, 2)

    assert [sample["frames"].shape for sample in data] == [(3, 2), (1, 2)]
    assert batch["frames"].tolist() == [[[1, 2], [3, 4], [5, 6]], [[7, 8], [0, 0], [0, 0]]]
    assert batch["frames_length"].tolist() == [3, 1]
    assert (batch["id"].tolist(), batch["id_steps"].tolist()) == ([1, 2], [[7, 8], [0, 0]])
    assert batch["words"] == [["a", "b"], []]
    assert [step.tolist() for step in data[0]["boxes"]] == [[1, 2], [], [3]]
    assert data[1]["boxes"] == []


def test_a_feature_that_is_empty_or_absent_has_length_zero(written):
    data = read_tfrecord(written / "gaps.tfrecord")

    (batch,) = Loader(data, 4)

    assert batch["x_length"].tolist() == [2, 0, 0, 1]
    assert batch["x"].tolist() == [[4, 5], [0, 0], [0, 0], [9, 0]]
    assert data[2]["x"].dtype == np.int64


@pytest.mark.parametrize("case", ["absent label", "empty label", "absent target"])
def test_a_record_without_its_label_is_refused(written, case):
    path, (name, values, _) = written / f"{case}.tfrecord", GAPS[case]

    with pytest.raises(Refusal, match=rf"{name!r} is missing from 1 record of 4, first from record 2"):
        read_tfrecord(path)
    (dropped,), (kept,) = (Loader(read_tfrecord(path, missing=missing), 4) for missing in ("drop", "keep"))
    (listed,) = Loader(read_tfrecord(path, lists=name), 4)

    assert dropped["row"].tolist() == [0, 1, 3]
    assert dropped[name].reshape(3, -1).tolist() == [values] * 3
    assert dropped[name].dtype.kind == np.array(values).dtype.kind
    assert np.isnan(kept[name]).reshape(4, -1).all(axis=1).tolist() == [False, False, True, False]
    assert listed[f"{name}_length"].tolist() == [len(values), len(values), 0, len(values)]


def test_so_is_a_sequence_example_whose_context_lacks_it(written):
    with pytest.raises(Refusal, match="'label' is missing"):
        read_tfrecord(written / "no label in context.tfrecord")


@pytest.mark.parametrize("case", ["absent int", "empty float", "absent vector"])
def test_another_missing_number_is_nan(written, case):
    name, values, _ = GAPS[case]
    data = read_tfrecord(written / f"{case}.tfrecord")
    expected = np.array([values, values, [np.nan] * len(values), values]).squeeze()

    np.testing.assert_array_equal(next(iter(Loader(data, 4, fields=name))), expected)
    np.testing.assert_array_equal(data[2][name], expected[2])
    assert len(data.cast(**{name: stoker.Sequence()})[2][name]) == 0


def test_a_shard_that_lacks_a_number_has_nan_in_its_rows(written):
    with pytest.warns(StokerWarning, match="may not belong together"):
        data = read_tfrecord([written / "five.tfrecord", written / "empty float.tfrecord"])

    np.testing.assert_array_equal(data.column("fare"), [np.nan] * 5 + [1.5, 1.5, np.nan, 1.5])


@pytest.mark.parametrize(("case", "value"), [("empty list", []), ("no objects", []), ("absent text", None)])
def test_empty_lists_and_missing_text_are_ordinary(written, case, value):
    np.testing.assert_equal(read_tfrecord(written / f"{case}.tfrecord")[2][GAPS[case][0]], value)


def test_an_id_is_not_rounded_to_make_room_for_nan(written):
    with pytest.raises(Refusal, match=rf"lists=.*{2**60 + 1}"):
        read_tfrecord(written / "huge id.tfrecord")

    assert read_tfrecord(written / "huge id.tfrecord", lists="id")[0]["id"].tolist() == [2**60 + 1]


def test_a_record_without_its_picture_is_never_replaced_and_can_be_left_out(written):
    path = written / "absent picture.tfrecord"

    with pytest.raises((Refusal, SampleError), match=r'record 2 .*missing="drop"'):
        list(Loader(read_tfrecord(path), 4, on_error="replace"))
    (batch,) = Loader(read_tfrecord(path, missing="drop"), 4)

    assert batch["row"].tolist() == [0, 1, 3]
    assert_same(batch["image"], np.stack([photo(8, 9, 0)] * 3))


@pytest.mark.parametrize("name", ["tensors", "saved"])
def test_serialized_arrays_come_without_their_headers(written, name):
    data = read_tfrecord(written / f"{name}.tfrecord")

    for row, sample in enumerate(data):
        for column, expected in tensors(row).items():
            np.testing.assert_array_equal(sample[column], expected, strict=True)
    assert data.schema["steps"] == stoker.Sequence((None, 2), "float32")
    for source in (data, data.subset([0, 1, 2])):
        cast = source.cast(steps=stoker.Sequence(dtype="float32"), u1=stoker.Sequence(dtype="uint8"))
        assert_same([cast[2][column] for column in ("steps", "u1")], [tensors(2)[column] for column in ("steps", "u1")])
    assert isinstance(read_tfrecord(written / f"{name}.tfrecord", raw="f4")[0]["f4"], bytes)


@pytest.mark.parametrize("name", ["x", "words"])
def test_a_tensor_of_another_type_is_not_cast_with_its_header(written, name):
    path, kinds = written / "other tensors.tfrecord", {name: stoker.Sequence(dtype="uint8")}
    data = read_tfrecord(path)

    for rows in (data, data.subset([0]), stoker.concat(data, data)):
        with pytest.raises(Refusal, match=rf"serialized tensors.*raw='{name}'"):
            rows.cast(**kinds)
    with pytest.raises(stoker.StokerError, match="serialized tensors"):
        data.map(lambda sample: {"other": 1}).cast(**kinds)[0]
    assert len(data.map(lambda sample: {name: sample[name][-2:]}).cast(**kinds)[0][name]) == 2
    assert read_tfrecord(path, raw=name).cast(**kinds)[0][name][0] == 8


def test_printable_bytes_are_parsed_only_as_a_single_number(written):
    data = read_tfrecord(written / "printable.tfrecord")

    for kind in (stoker.Sequence(dtype="uint8"), stoker.Plain((3,), "uint8")):
        assert data.cast(x=kind)[0]["x"].tolist() == list(b"123")
    assert data.cast(x=stoker.Plain((), "int64"))[0]["x"] == 123


def test_bytes_that_only_begin_like_a_tensor_stay_bytes(written):
    assert len(read_tfrecord(written / "like tensors.tfrecord").cast(x=stoker.Sequence(dtype="uint8"))[0]["x"]) == 20


def test_intact_records_of_another_message_are_not_called_damaged(written):
    with pytest.raises(Refusal, match=r"not a tf.train.Example or SequenceExample. Only those"):
        read_tfrecord(written / "bare tensors.tfrecord")


@pytest.mark.parametrize("place", [0, 5, 9, 20, -1], ids=["length", "huge length", "its CRC", "data", "data's CRC"])
def test_a_flipped_byte_costs_only_its_record(five, place):
    path, content, size = five
    content[2 * size + place % size] ^= 0x10
    path.write_bytes(content)
    data = read_tfrecord(path)

    with pytest.raises(SampleError, match=re.escape(f"record 2 of {path}, at offset {2 * size}") + ".*checksum"):
        list(Loader(data, 5, fields="row"))
    loader = Loader(data, 5, on_error="replace")
    (batch,) = loader

    assert batch["row"][batch["valid"]].tolist() == [0, 1, 3, 4]
    assert [error.index for error in loader.errors] == [2]


@pytest.mark.parametrize("kept", [3, 12, 30, -1])
def test_a_file_cut_inside_its_last_record_keeps_the_others(five, kept):
    path, content, size = five
    path.write_bytes(content[: 4 * size + kept % size])
    data = read_tfrecord(path)

    assert [data[row]["bytes"] for row in range(4)] == [bytes([row]) * 20 for row in range(4)]
    with pytest.raises(SampleError, match=re.escape(f"record 4 of {path}, at offset {4 * size}: the file is cut")):
        data[4]


def test_a_file_that_changes_is_noticed_and_indexed_again(five):
    path, content, size = five
    before = read_tfrecord(path)

    path.write_bytes(content[size:] + content[:size])

    with pytest.raises(SampleError, match=r"opened|opening"):
        before[0]
    assert read_tfrecord(path).column("row").tolist() == [1, 2, 3, 4, 0]


def test_files_are_inflated_and_indexed_once_and_say_so(written, caplog, monkeypatch, cache_home):
    first = read_tfrecord(written / "mixedGZIP")
    assert caplog.text.count("inflating") == 1
    monkeypatch.setattr(tfrecord_source, "scan", None)

    assert_same(read_tfrecord(written / "mixedGZIP")[5], first[5])
    assert caplog.text.count("inflating") == 1

    shutil.rmtree(cache_home)
    assert first[5]["story"] == "word " * 200


def test_a_shard_that_is_damaged_at_its_start_is_not_left_out_in_silence(written, tmp_path):
    folder = shutil.copytree(written / "mixed", tmp_path / "mixed")
    shard = folder / "part-00002-of-00003"
    shard.write_bytes(b"?" + shard.read_bytes()[1:])

    with pytest.raises(DataError, match=shard.name):
        read_tfrecord(folder)
    assert len(read_tfrecord([folder / "part-00000-of-00003"])) == 4


def test_shards_come_in_natural_order_and_splits_are_not_mixed(written, tmp_path, shared):
    shutil.copy(written / "five.tfrecord", tmp_path / "part-10.tfrecord")
    (tmp_path / "part-9.tfrecord").write_bytes((written / "five.tfrecord").read_bytes()[:-1])

    assert read_tfrecord(tmp_path).tree.root.locate(0).endswith("part-9.tfrecord")
    with pytest.raises(Refusal, match="look like splits"):
        read_tfrecord(shared / "tfrecord/cifar10")


def test_records_of_two_datasets_are_refused(shared):
    with pytest.raises(Refusal, match=r"'image_class' is missing .*flowers\.tfrecord"):
        read_tfrecord([shared / "tfrecord/mnist.tfrecord", shared / "tfrecord/flowers.tfrecord"])


def test_files_that_cannot_be_read_say_why(written, tmp_path):
    (tmp_path / "empty.tfrecord").touch()
    (tmp_path / "cut.tfrecord.gz").write_bytes((written / "mixedGZIP/part-00000-of-00003").read_bytes()[:-30])

    for path, why in [
        (written / "kinds.tfrecord", "'x' is float32 in some records and int64 in others"),
        (written / "lines.tfrecord", "record 0 .* not a tf.train.Example"),
        (tmp_path / "empty.tfrecord", "no features"),
        (tmp_path / "cut.tfrecord.gz", "cannot inflate .*cut.tfrecord.gz.* damaged"),
    ]:
        with pytest.raises(DataError, match=why):
            read_tfrecord(path)


def test_a_record_that_is_no_example_fails_alone(written):
    data = read_tfrecord(written / "foreign.tfrecord")

    assert (data[0]["x"], data[2]["x"]) == (1, 3)
    with pytest.raises(SampleError, match=r"record 1 .* not a tf.train.Example"):
        data[1]


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


def example(*features):
    return field(1, b"".join(field(1, field(1, name) + field(2, feature)) for name, feature in features))


def test_values_need_not_be_packed_and_the_last_of_a_name_stands():
    integers = field(3, b"\x08\x01\x08\xac\x02" + field(1, b"\x05\x06"))
    floats = field(2, b"\x0d" + struct.pack("<f", 1.5) + b"\x0d" + struct.pack("<f", -2))
    unknown_field = b"\x48\x07"

    features = parse([example((b"i", floats), (b"f", floats), (b"i", integers)) + unknown_field])

    assert features["i", False].numbers("int64").tolist() == [1, 300, 5, 6]
    assert features["i", False].counts.tolist() == [4]
    assert features["f", False].numbers("float32").tolist() == [1.5, -2]


def test_garbled_messages_parse_or_are_refused():
    rng = np.random.default_rng(0)
    message = example((b"i", field(3, field(1, b"\x05\x86\x01"))), (b"b", field(1, field(1, b"xy"))))
    refused = 0

    for _ in range(400):
        garbled = np.frombuffer(message, np.uint8).copy()
        garbled[rng.integers(0, len(message), 2)] = rng.integers(0, 256, 2)
        try:
            assert all((f.runs.stops <= len(message)).all() for f in parse([garbled.tobytes()]).values())
        except MalformedError:
            refused += 1

    assert refused > 200


def test_real_files_agree_with_their_facts(shared):
    facts = json.loads((shared / "tfrecord/facts.json").read_text())
    readable = {name: fact for name, fact in facts.items() if "records" in fact}
    assert len(readable) == 19

    for name, fact in readable.items():
        texts = {column.removeprefix("list:"): text for column, text in fact["features"].items()}
        raw = [column for column, text in texts.items() if text.startswith("bytes")]
        data = read_tfrecord(shared / "tfrecord" / name)
        as_bytes = read_tfrecord(shared / "tfrecord" / name, raw=raw)
        (batch,) = Loader(as_bytes, len(data), collate=dict.fromkeys(texts, list))

        assert (len(data), set(data.schema)) == (fact["records"], set(texts))
        for column, text in texts.items():
            total = float(text.rpartition(" ")[2])
            assert isinstance(data.schema[column], stoker.Image) == ("PNG" in text or "JPEG" in text)
            if column in raw:
                items = [item for value in batch[column] for item in (value if isinstance(value, list) else [value])]
                assert sum(len(item or b"") for item in items) == total
            else:
                assert np.nansum(np.hstack(batch[column]), dtype=np.float64) == pytest.approx(total, rel=0, abs=1e-3)


def test_real_pictures_have_the_sizes_that_their_records_give(shared):
    for sample in read_tfrecord(shared / "tfrecord/flowers.tfrecord"):
        assert sample["image_raw"].shape == (sample["height"], sample["width"], 3)


def test_a_real_file_with_converted_line_endings_says_which_checksum_is_wrong(shared):
    data = read_tfrecord(shared / "tfrecord/damaged")

    with pytest.raises(SampleError, match=r"record 0 of .*pets_examples.record, at offset 0: its data .* checksum"):
        data[0]


@pytest.mark.parametrize("case", ["absent text label", "absent camel label"])
def test_a_label_is_needed_as_text_and_in_any_spelling(written, case):
    path, name = written / f"{case}.tfrecord", GAPS[case][0]

    with pytest.raises(Refusal, match=f"{name!r} is missing"):
        read_tfrecord(path)
    dropped = read_tfrecord(path, missing="drop")
    assert [(sample["row"], sample[name]) for sample in dropped] == [(row, dropped[0][name]) for row in (0, 1, 3)]
    assert len(read_tfrecord(path, missing="keep")) == 4


def test_leaving_records_out_does_not_change_what_a_cast_does(written):
    kind = stoker.Sequence(dtype="uint8")

    assert read_tfrecord(written / "printable.tfrecord", missing="drop").cast(x=kind)[0]["x"].tolist() == list(b"123")
    with pytest.raises(Refusal, match="serialized tensors"):
        read_tfrecord(written / "other tensors.tfrecord", missing="drop").cast(x=kind)
