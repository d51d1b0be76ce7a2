"""Real signals and real gloo ranks. `fit_forks` runs them all at once."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forks")
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": loopback, "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "tests.train.fitting.fit_forks", folder]
    subprocess.run(command, cwd=Path(__file__).parents[3], env=environment, check=True, timeout=1200)
    return json.loads((folder / "results.json").read_text())


def test_a_run_killed_at_any_moment_resumes_to_the_same_bits_and_files(results):
    whole = results["whole"]

    assert whole["best"] != whole["last"]
    assert [epoch for epoch, _ in whole["csv"]] == ["1", "2", "3"]
    assert whole["files"] == ["best.safetensors", "last.safetensors", "model.safetensors"]
    assert len(results["kills"]) > 40
    assert [moment for moment, outcome in enumerate(results["kills"]) if outcome != whole] == []


# An epoch has five steps and then two batches of validation.
@pytest.mark.parametrize(("moment", "steps"), [(0, 1), (3, 4), (4, 5), (5, 5), (6, 5), (7, 6), (20, 15)])
def test_sigterm_saves_at_the_batch_under_way(results, moment, steps):
    outcome = results["terminated"][str(moment)]

    assert (outcome["codes"], outcome["steps"]) == ([143], steps)
    assert outcome["resumed"] == [results["whole"]]


@pytest.mark.parametrize(("job", "steps"), [("terminated on three", 3), ("terminated late", 2)])
def test_sigterm_on_one_rank_stops_all_and_they_resume_to_the_same_bits(results, job, steps):
    outcome = results[job]

    assert (outcome["codes"], outcome["steps"]) == ([143, 143, 143], steps)
    assert outcome["resumed"] == results["whole on three"]


@pytest.mark.parametrize(
    "name",
    [
        "plain",
        "the same model again",
        "filled and clipped",
        "unsharded validation",
        "substitutes",
        "unused parameters",
        "class weights",
        "a loss a token",
    ],
)
@pytest.mark.parametrize("job", ["three", "three, reading late"])
def test_three_ranks_match_one_process_though_two_have_only_filler_in_last_batches(results, job, name):
    one, three = results["one"][name], [rank[name] for rank in results[job]]

    assert three[0] == three[1] == three[2]
    np.testing.assert_allclose(three[0]["weights"], one["weights"], atol=1e-5)
    np.testing.assert_allclose(three[0]["history"], one["history"], rtol=1e-5, atol=1e-5)


def test_a_run_goes_on_with_another_number_of_ranks(results):
    np.testing.assert_allclose(results["elastic"], [results["one"]["plain"]["weights"]] * 3, atol=1e-5)


def test_shards_are_disjoint_and_reshuffled(results):
    first, second = (rank["seen"] for rank in results["rank by rank"])
    epochs = [[np.concatenate(seen[start : start + 2]) for seen in (first, second)] for start in (0, 2)]

    assert all(sorted(np.concatenate(shards)) == list(range(37)) for shards in epochs)
    assert set(epochs[0][0]) != set(epochs[1][0])


def test_ranks_draw_their_own_numbers_and_end_with_one_model(results):
    first, second = results["rank by rank"]

    assert set(first["dropped"]).isdisjoint(second["dropped"])
    assert first["weights"] == second["weights"]


def test_ranks_share_the_physical_cores_while_they_train(results):
    assert [rank["threads"] for rank in results["rank by rank"]] == [[3, 1], [3, 1]]


def test_only_rank_0_writes_and_reads_and_all_hear_its_refusal(results):
    first, second = results["rank by rank"]

    assert ("last.safetensors" in first["files"], second["files"]) == (True, [])
    assert "training.data_or_split" in first["refusal"]
    assert "validation.val_loss: was" in first["edited"]
    assert (first["refusal"], first["edited"]) == (second["refusal"], second["edited"])


def test_a_metric_that_fails_on_rank_0_leaves_no_rank_waiting(results):
    assert ["ZeroDivisionError" in rank["failure"] for rank in results["rank by rank"]] == [True, True]


def test_tensorboard_has_each_epoch_once_after_a_resume(results):
    expected = [[row["epoch"], row["val_loss"]] for row in results["whole"]["history"]]

    np.testing.assert_allclose(results["board"], expected, rtol=1e-6)
