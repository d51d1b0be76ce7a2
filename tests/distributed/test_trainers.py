"""Both loaders under Lightning, Accelerate and the Hugging Face Trainer, on two real ranks."""

import numpy as np
import pytest

from stoker import Loader
from tests.distributed.jobs.problem import rows, training
from tests.distributed.launching import JOBS, Reports, joined, launch
from tests.samples import write_classes

PICTURES = list(range(12))


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trainers")
    write_classes(folder / "pictures", {f"{n:02}": 1 for n in PICTURES}, size=(8, 8))
    return Reports(folder, launch(folder, JOBS / "trainers.py")[1])


def assert_as_one_process(ranks, start=0):
    """The ranks saw one process's three epochs from step `start` on, and made what gradient descent does of them."""
    loader, weights = Loader(training(), 6, shuffle=True, fields=("x", "y")), np.zeros(3)
    batches = [*loader, *loader, *loader]
    for x, y in batches:
        weights -= 0.1 * 2 * x.T @ (x @ weights - y) / len(x)

    assert joined(rank["seen"] for rank in ranks) == [x.tolist() for x, _ in batches[start:]]
    np.testing.assert_allclose([rank["weights"] for rank in ranks], [weights] * len(ranks), rtol=1e-5)


@pytest.mark.parametrize("name", ["lightning", "lightning launched", "accelerate", "trainer"])
def test_two_ranks_train_as_one_process(reports, name):
    assert len(reports[name]) == 2
    assert_as_one_process(reports[name])


@pytest.mark.parametrize("saved", ["step 1", "step 4", "step 6", "validation 4", "epoch 4"])
def test_lightning_resumes_from_each_kind_of_checkpoint(reports, saved):
    assert_as_one_process([rank[saved] for rank in reports["lightning resumed"]], int(saved[-1]))


def test_lightning_resumes_a_run_that_is_counted_in_steps(reports):
    for saved, run in reports["lightning by steps"][0].items():
        assert_as_one_process([run], int(saved[-1]))


@pytest.mark.parametrize("name", ["lightning moved", "accelerate resumed"])
def test_a_run_resumes_in_the_middle_of_its_second_epoch(reports, name):
    assert_as_one_process(reports[name], 6)


@pytest.mark.parametrize("step", [4, 6])
def test_the_trainer_resumes(reports, step):
    assert_as_one_process([rank[str(step)] for rank in reports["trainer resumed"]], step)


@pytest.mark.parametrize("name", ["classes", "tags, without a collator", "masking", "next token", "translation"])
def test_under_torchrun_the_trainers_recipes_give_what_they_give_without_stoker(reports, name):
    for found, expected in (rank[name] for rank in reports["recipes"]):
        for part in ("losses", "weights"):
            np.testing.assert_allclose(found[part], expected[part], rtol=1e-5, atol=1e-6, equal_nan=False)
        # Without stoker, Seq2SeqTrainer gives a twelfth row, which is padding.
        assert found["rows"] == 11
        # The last batch has other filler, which changes its width and its masks.
        if name == "classes":
            np.testing.assert_allclose(found["predictions"], expected["predictions"], atol=1e-5)
        if name != "masking":
            assert found["labels"] == np.maximum(expected["truth"][:11], 0).sum()


def test_under_torchrun_the_trainer_resumes_with_the_same_masks(reports):
    for whole, *resumed in reports["recipes resumed"]:
        assert resumed == [whole, whole]


@pytest.mark.parametrize("count", [7, 11])
def test_the_trainers_loss_over_tokens_leaves_out_filler(reports, count):
    expected = reports["recipes evaluated alone"][0][str(count)]

    assert [rank[str(count)] for rank in reports["recipes evaluated"]] == pytest.approx([expected] * 2, rel=1e-5)


def test_the_trainer_refuses_to_split_a_loaders_batches(reports):
    assert "in place of split_batches" in reports["recipes split"][0]


def test_a_loader_that_lightning_cycles_beside_a_longer_one_repeats_no_epoch(reports):
    loader = Loader(training(12), 3, shuffle=True, fields="x")

    assert reports["lightning cycled"][0] == [x.tolist() for _ in range(6) for x in loader]


def test_after_load_state_only_training_on_loaders_that_nothing_has_placed_is_refused(reports):
    for rank in reports["accelerate parts"]:
        assert "register_for_checkpointing(loader)" in rank["unregistered"]
        assert (rank["in turn"], rank["evaluating"], rank["placed"]) == (2, 3, [True, 4])


def test_lightnings_metrics_count_each_sample_once(reports):
    assert [rank["means"][1:] for rank in reports["lightning"]] == [[4, 4, 4]] * 2


def test_gather_for_metrics_leaves_out_filler_wherever_it_is(reports):
    for rank in reports["accelerate parts"]:
        assert rank["keep"] == rank["fill"] == sorted(rank["by class"]) == list(range(11))


def test_accumulation_ends_with_the_epoch_and_not_at_filler(reports):
    for rank in reports["accelerate parts"]:
        assert rank["synced"] == [False, False, True, False, False, True, True]


@pytest.mark.parametrize("count", [11, 10, 9])
def test_the_trainer_predicts_each_row_once_and_gives_their_mean_loss(reports, count):
    x, y = map(rows(count).column, "xy")

    for rank in reports["trainer evaluated"]:
        predictions, loss = rank[str(count)]
        np.testing.assert_allclose(predictions, x.sum(1), atol=1e-6)
        assert loss == pytest.approx(((x.sum(1) - y) ** 2).mean(), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "case", "message"),
    [
        ("accelerate parts", "skip", "register_for_checkpointing(loader)"),
        ("accelerate parts", "wrapped", "is not a dataset"),
        ("accelerate parts", "stream", "a second time"),
        ("trainer evaluated", "unsharded", "without rank= and world_size="),
        ("trainer refusals", "replaced", 'without on_error="replace"'),
        ("trainer refusals", "no mixin", "TrainerMixin"),
        ("trainer refusals", "random steps", "same in every epoch"),
        ("trainer refusals", "size", "per_device_train_batch_size"),
        ("trainer refusals", "numpy", 'to="torch"'),
        ("trainer refusals", "tuples", "takes dicts"),
        ("trainer refusals", "names", "takes none of"),
        ("trainer refusals", "padding", "stoker.Pad(value)"),
        ("trainer refusals", "shuffled", "without shuffle"),
    ],
)
def test_a_missing_line_of_set_up_is_named(reports, name, case, message):
    assert message in reports[name][0][case]


@pytest.mark.parametrize("name", ["lightning drop-in", "lightning hook", "trainer drop-in"])
def test_the_drop_in_is_sharded_once_and_reshuffled(reports, name):
    first, second, *_ = np.reshape(joined(reports[name]), (-1, len(PICTURES))).tolist()

    assert sorted(first) == sorted(second) == PICTURES
    assert first != second


def test_the_drop_in_that_lightning_rebuilds_keeps_the_engine(reports):
    assert ["stoker's engine" in text for text in reports["lightning rebuilt"]] == [True, True]


@pytest.mark.parametrize("workers", [0, 1])
def test_accelerate_prepares_and_skips_the_drop_in(reports, workers):
    first, second, rest = reports["accelerate parts"][0][f"drop-in {workers}"]

    assert sorted(first) == sorted(second) == PICTURES
    assert first != second
    assert len(set(rest)) == len(rest) == 6
