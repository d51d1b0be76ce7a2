"""Rows 0 to 9 in order, and schedules of the learning rate, on four ranks under torchrun."""

import numpy as np
import pytest

from tests.distributed.launching import JOBS, Reports, joined, launch

STEPS = [[[0, 1], [6]], [[2, 3], [7]], [[4], [8]], [[5], [9]]]


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluating")
    return Reports(folder, launch(folder, JOBS / "evaluating.py")[1])


@pytest.mark.parametrize("name", ["plain", "on processes"])
def test_a_plain_loop_gives_each_row_once_in_equal_numbers_of_steps(reports, name):
    assert reports[name] == STEPS


def test_torchruns_variables_shard_before_the_group_has_started(reports):
    assert reports["before the group"] == STEPS


def test_lightning_predicts_each_row_once_and_logs_their_mean(reports):
    ranks = reports["lightning"]

    assert joined(rank["predicted"] for rank in ranks) == [[0, 1, 2, 3, 4, 5], [6, 7, 8, 9]]
    assert [rank["mean"] for rank in ranks] == [4.5] * 4
    assert all('Add "valid" to fields' in rank["one a step"] for rank in ranks)


def test_lightning_overfits_only_on_rows_in_order(reports):
    shuffled, in_order = reports["lightning"][0]["overfit"]

    assert ("without shuffle" in shuffled, in_order) == (True, "no error")


@pytest.mark.parametrize("way", ["for metrics", "plainly", "nested", "objects", "padded", "one a step"])
def test_accelerate_gathers_each_row_once(reports, way):
    assert [rank[way] for rank in reports["gathered"]] == [list(range(10))] * 4


def test_sums_and_repeated_means_count_each_row_once_under_accelerate(reports):
    for rank in reports["gathered"]:
        assert (rank["reduced"], len(rank["repeated"]), np.mean(rank["repeated"])) == (45, 10, 4.5)


@pytest.mark.parametrize(
    ("name", "updates", "span"),
    [
        ("only validating with stoker", 12, 12),
        ("own rule", 12, 12),
        ("in parts", 12, 12),
        ("torch's", 12, 12),
        ("transformers'", 12, 12),
        ("accumulated", 6, 6),
        ("five steps times the ranks", 12, 5),
    ],
)
def test_a_prepared_scheduler_reaches_zero_where_it_was_sized_to(reports, name, updates, span):
    expected = np.maximum(0, 1 - np.arange(1, updates + 1) / span)

    np.testing.assert_allclose([rank[name] for rank in reports["rates"]], [expected] * 4, atol=1e-9)


@pytest.mark.parametrize(
    ("case", "message"),
    [("begun", "second time"), ("by number", "second time"), ("on a thread", "second time"), ("split", "per rank")],
)
def test_accelerate_cannot_shard_a_loader_again(reports, case, message):
    assert all(message in rank[case] for rank in reports["sharded again"])


def test_a_loader_that_does_not_shard_may_be_sharded_by_accelerate(reports):
    assert [rank["left to Accelerate"] for rank in reports["sharded again"]] == [[0, 4], [1, 5], [2, 6], [3, 7]]
