import json

import numpy as np
import pytest
from typer.testing import CliRunner

from stoker.cli import build
from tests.samples import write_classes


def report(*arguments):
    result = CliRunner().invoke(build(), [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    ("path", "reader", "samples"),
    [
        ("tables/titanic.csv", "read_table", 891),
        ("hdf5/coursera/train_catvnoncat.h5", "read_hdf5", 209),
        ("dicom-series-ct", "read_dicom", 28),
        ("nifti-hippocampus/images", "read_nifti", 16),
        ("tfrecord/cifar10", "read_tfrecord", 256),
        ("tfrecord/tfrecord_sequence", "read_tfrecord", 4500),
        ("webdataset/sample.tgz", "read_webdataset", 90),
    ],
)
def test_every_format_can_be_inspected_and_timed(shared, path, reader, samples):
    found = report("inspect", shared / path)
    timed = report("bench", shared / path, "--seconds", 0, "--size", 16, "--batch-size", 4)

    assert (found["reader"], found["samples"]) == (reader, samples)
    assert timed["samples_per_second"] > 0
    assert timed["torch_samples_per_second"] is None


def test_inspect_says_what_was_left_out(shared):
    assert "list_classes" in " ".join(report("inspect", shared / "hdf5/coursera/train_catvnoncat.h5")["notes"])


def test_inspect_doubts_a_lone_class(tmp_path):
    assert "only class" in report("inspect", write_classes(tmp_path, {"holiday": 2}))["notes"][-1]


def test_bench_goes_on_past_a_damaged_file_and_names_it(tmp_path):
    folder = write_classes(tmp_path / "pictures", {"cat": 3, "dog": 3})
    (folder / "cat/001.jpg").write_bytes(b"")

    timed = report("bench", folder, "--seconds", 0, "--no-compare")

    assert timed["samples_per_second"] > 0
    assert "1 sample failed" in timed["warnings"][0] and "001.jpg" in timed["warnings"][0]


def test_warnings_are_shown_when_a_command_fails(tmp_path):
    (tmp_path / "prices.csv").write_text("price,size\n1,2 kg\n3,4 kg\n")

    result = CliRunner().invoke(build(), ["preview", str(tmp_path / "prices.csv")])

    assert result.exit_code and "its numbers have a unit" in result.output


def test_bench_takes_arrays_of_different_shapes_and_a_column_named_index(tmp_path):
    for size in (2, 3):
        np.save(tmp_path / f"{size}.npy", np.zeros(size))
    (tmp_path / "table.csv").write_text("index,x\n0,1.5\n1,2.5\n")

    for path in (tmp_path, tmp_path / "table.csv"):
        assert report("bench", path, "--seconds", 0)["samples_per_second"] > 0
