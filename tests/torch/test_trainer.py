"""The Hugging Face Trainer gives the same losses, weights and predictions with a loader as with a plain dataset."""

import gc
import json
import os
import random
import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from accelerate.state import AcceleratorState, GradientState

import stoker
from stoker import transforms as T
from tests.distributed.jobs import recipes
from tests.distributed.jobs.recipes import PAD, RECIPES, RESUMED, ROWS, Recipe, trained
from tests.released.values import STORED


@pytest.fixture(scope="module", autouse=True)
def _no_accelerator_is_left():
    # The Trainer collects garbage before each run, which takes longer than the run.
    gc.freeze()
    with mock.patch.dict(os.environ):
        yield
    gc.unfreeze()
    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=1e-5, atol=1e-6, equal_nan=False, err_msg=name)


def batches(recipe, folder, **options):
    return list(recipe.trainer(True, str(folder), **options).get_train_dataloader())


def of_tokens(**columns):
    return lambda _: stoker.from_arrays(**columns).cast(**dict.fromkeys(columns, stoker.Sequence()))


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_gives_what_it_gives_without_stoker(name):
    assert_same(RECIPES[name].run(mixin=True), RECIPES[name].run(mixin=False))


@pytest.mark.parametrize("name", RESUMED)
def test_a_resumed_run_ends_as_the_unbroken_one(name, tmp_path):
    shuffled = replace(RECIPES[name], loader={"shuffle": True})

    whole, *resumed = shuffled.resumed(str(tmp_path), (1, 3, 4), **RESUMED[name])

    for run in resumed:
        assert_same(run, whole)


class Drawing:
    """Draws from every kind of generator."""

    def __init__(self, tokenizer):
        self.pad = transformers.DataCollatorWithPadding(tokenizer)
        self.python, self.numpy, self.system = random.Random(0), np.random.RandomState(0), random.SystemRandom()

    def __call__(self, samples):
        shift = sum(generator.random() for generator in (random, np.random, self.python, self.numpy))
        return self.pad([{**sample, "label": sample["label"] + shift} for sample in samples])


def test_a_resumed_collator_goes_on_with_pythons_and_numpys_generators(tmp_path):
    whole, resumed = replace(RECIPES["regression"], collator=Drawing).resumed(str(tmp_path), [2])

    assert_same(resumed, whole)


def test_a_checkpoint_without_the_collators_draws_resumes_as_it_does_without_stoker(tmp_path):
    recipe, checkpoint = RECIPES["masking"], str(tmp_path / "checkpoint-2")
    recipe.trainer(False, str(tmp_path), save_strategy="steps", save_steps=2).train()
    found, expected = (trained(recipe.trainer(mixin, str(tmp_path)), checkpoint) for mixin in (True, False))

    assert_same(found, expected)


def test_training_again_after_a_finished_runs_checkpoint_draws_afresh(tmp_path):
    def weights(mixin):
        RECIPES["masking"].trainer(mixin, str(tmp_path), save_strategy="epoch", num_train_epochs=1).train()
        trainer = RECIPES["masking"].trainer(mixin, str(tmp_path), num_train_epochs=1)
        trainer.train(resume_from_checkpoint=True)
        return trained(trainer)

    assert_same(weights(mixin=True), weights(mixin=False))


class Noting:
    """Notes a draw from each kind of generator that a checkpoint holds."""

    def __init__(self, tokenizer):
        self.pad, self.draws = transformers.DataCollatorWithPadding(tokenizer), []
        self.seed(0)

    def seed(self, seed):
        transformers.set_seed(seed)
        self.python, self.legacy = random.Random(seed + 10), np.random.RandomState(seed + 20)
        self.numpy, self.torch = np.random.default_rng(seed + 30), torch.Generator().manual_seed(seed + 40)

    def draw(self):
        others = [one.random() for one in (random, np.random, self.python, self.legacy, self.numpy)]
        return [*others, *(torch.rand((), generator=one).item() for one in (None, self.torch))]

    def __call__(self, samples):
        self.draws.append(self.draw())
        return self.pad(samples)


def test_the_stored_draws_of_version_1_resume(tmp_path):
    """The file was saved after `seed(1)` for the batch that is ahead, and `seed(2)` for the next. Never rewrite it."""
    recipe, checkpoint = Recipe(collator=Noting), tmp_path / "checkpoint-1"
    recipe.trainer(False, str(tmp_path), save_strategy="steps", max_steps=1).train()
    shutil.copy(STORED / "torch" / "draws-1.json", checkpoint / "stoker_draws_0.json")
    trainer = recipe.trainer(True, str(tmp_path), max_steps=2)

    trainer.train(str(checkpoint))

    collator = trainer.data_collator
    for seed, found in zip((1, 2), collator.draws[-2:], strict=True):
        collator.seed(seed)
        assert found == collator.draw()


def test_draws_of_a_newer_version_are_refused(tmp_path):
    RECIPES["masking"].resumed(str(tmp_path), [], max_steps=1)
    path = tmp_path / "checkpoint-1" / "stoker_draws_0.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "version": 2}))

    with pytest.raises(stoker.DataError, match="version 2"):
        RECIPES["masking"].trainer(True, str(tmp_path)).train(str(path.parent))


def test_a_tokenizers_types_are_stored_as_int8_and_reach_the_model_as_int64(tmp_path):
    assert recipes.classified().features["token_type_ids"].feature.dtype == "int8"
    assert batches(Recipe(), tmp_path)[0]["token_type_ids"].dtype == torch.int64


@pytest.mark.parametrize(("side", "step"), [("right", 1), ("left", -1), (None, 1)])
def test_tokens_and_labels_are_padded_as_the_tokenizer_or_else_the_model_says(side, step, tmp_path):
    recipe = Recipe(recipes.tagger, side=side, wrap=of_tokens(input_ids=[[5, PAD], [6]], label=[[0, 0], [0]]))

    (batch,) = batches(recipe, tmp_path)

    assert {name: part.tolist() for name, part in batch.items()} == {
        "input_ids": [[5, PAD], [6, PAD][::step]],
        "attention_mask": [[1, 1], [1, 0][::step]],
        "labels": [[0, 0], [0, -100][::step]],
    }


def test_a_padding_value_of_the_users_own_is_kept(tmp_path):
    collate = {"input_ids": stoker.Pad(9), "labels": stoker.Pad(-1.0)}
    recipe = Recipe(wrap=of_tokens(input_ids=[[5, 5], [6]], labels=[[0.5, 0.5], [0.5]]), loader={"collate": collate})

    (batch,) = batches(recipe, tmp_path)

    assert (batch["input_ids"][1].tolist(), batch["labels"][1].tolist()) == ([6, 9], [0.5, -1])


@pytest.mark.parametrize("collator", [None, lambda _: recipes.stacking])
def test_pictures_from_files_reach_the_model_as_the_loader_gives_them(collator, root, tmp_path):
    data = stoker.read_images(root).transform(T.RandomResizedCrop(4), T.Normalize(0.5, 0.5))
    options = {"shuffle": True, "dtype": "bfloat16", "fields": {"pixel_values": "image", "label": "label"}}

    found = batches(Recipe(recipes.vit, list, collator, side=None, wrap=lambda _: data, loader=options), tmp_path)

    for batch, expected in zip(found, stoker.Loader(data, 3, to="torch", **options), strict=True):
        torch.testing.assert_close(list(batch.values()), list(expected.values()), rtol=0, atol=0)


@pytest.mark.parametrize("size", [3, 6])
def test_on_two_gpus_a_loader_may_have_the_batch_size_of_one_or_of_both(size, tmp_path):
    trainer = RECIPES["two GPUs"].trainer(True, str(tmp_path))
    trainer.train_dataset = stoker.Loader(trainer.train_dataset.dataset, size, to="torch")

    assert [len(batch["labels"]) for batch in trainer.get_train_dataloader()] == [6, 5]


def test_data_seed_seeds_a_loader_that_has_no_seed_of_its_own(tmp_path):
    def tokens(seed, **options):
        found = batches(Recipe(loader={"shuffle": True, "seed": seed}), tmp_path, **options)
        return [batch["input_ids"].tolist() for batch in found]

    assert tokens(0, data_seed=5) == tokens(5, data_seed=5) == tokens(5) != tokens(0)
    with pytest.raises(ValueError, match="Give only one of them"):
        tokens(4, data_seed=5)


def test_group_by_length_gives_every_row_with_less_padding(tmp_path):
    grouped, plain = (batches(Recipe(), tmp_path, train_sampling_strategy=how) for how in ("group_by_length", "random"))

    def total(found, measure):
        return sum(measure(batch["attention_mask"]) for batch in found)

    assert (total(grouped, len), total(grouped, torch.sum)) == (ROWS, total(plain, torch.sum))
    assert total(grouped, torch.numel) < total(plain, torch.numel)


def test_a_sampler_of_the_users_own_is_refused_unless_it_is_a_plain_one(tmp_path):
    trainer = Recipe().trainer(True, str(tmp_path))

    trainer._get_train_sampler = lambda data: torch.utils.data.SequentialSampler(data)
    assert len(trainer.get_train_dataloader()) == 4
    trainer._get_train_sampler = lambda data: torch.utils.data.WeightedRandomSampler([1] * len(data), len(data))
    with pytest.raises(ValueError, match=r"stoker\.Weighted"):
        trainer.get_train_dataloader()


def test_a_collator_that_reads_other_keys_is_named_with_those_that_there_are(tmp_path):
    with pytest.raises(stoker.DataError, match=r"stacking fails on the loader's samples, which hold input_ids"):
        batches(Recipe(collator=lambda _: recipes.stacking), tmp_path)


def test_closing_the_loader_stops_the_workers_that_fed_the_trainer(tmp_path):
    trainer = Recipe(loader={"workers": 2}).trainer(True, str(tmp_path))

    with trainer.train_dataset:
        loop = iter(trainer.get_train_dataloader())
        next(loop)

    with pytest.raises(stoker.StokerError, match="closed"):
        list(loop)
