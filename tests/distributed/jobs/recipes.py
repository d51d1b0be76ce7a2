"""The usual recipes of the Hugging Face Trainer on tiny models, each with a plain dataset or with a loader of it."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import datasets
import numpy as np
import tokenizers
import torch
import transformers as tf
from transformers import (
    BertForMaskedLM,
    BertForMultipleChoice,
    BertForSequenceClassification,
    BertForTokenClassification,
    LlamaForCausalLM,
    T5ForConditionalGeneration,
    ViTForImageClassification,
)

import stoker
from stoker.torch import TrainerMixin

SPECIAL = {"unk_token": "[UNK]", "eos_token": "[END]", "mask_token": "[MASK]", "pad_token": "[PAD]"}
WORDS = [*SPECIAL.values(), *"abcdefghijkl"]
PAD, ROWS, SIZE = WORDS.index("[PAD]"), 11, 3
TINY = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
TEXT = {"vocab_size": len(WORDS), "pad_token_id": PAD}


def tokenizer(side="right", types=True):
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "[UNK]"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    names = ["input_ids", *["token_type_ids"] * types, "attention_mask"]
    return tf.PreTrainedTokenizerFast(tokenizer_object=words, padding_side=side, model_input_names=names, **SPECIAL)


def texts():
    rng = np.random.default_rng(0)
    return [" ".join(rng.choice(WORDS[len(SPECIAL) :], rng.integers(3, 9))) for _ in range(ROWS)]


def tokenized(types=True, **columns):
    """As after `map(tokenizer)`. Each further column is a function of a row's tokens."""
    encode = tokenizer(types=types)

    def encoded(row):
        found = encode(row["text"])
        return {**found, **{name: make(found["input_ids"]) for name, make in columns.items()}}

    return datasets.Dataset.from_dict({"text": texts()}).map(encoded, new_fingerprint="tokenized")


def tags(tokens):
    return [token % 3 for token in tokens]


classified = partial(tokenized, label=lambda tokens: tokens[0] % 3)
continued = partial(tokenized, False, labels=list)
translated = partial(tokenized, False, labels=lambda tokens: [*tokens[::-2], 1])


def choices():
    pairs = tokenized(False, input_ids=lambda tokens: [tokens, tokens[1:]], label=lambda tokens: len(tokens) % 2)
    return pairs.remove_columns("attention_mask")


def pictures(form=torch.from_numpy):
    pixels = np.random.default_rng(0).normal(size=(ROWS, 3, 4, 4)).astype(np.float32)
    return [{"pixel_values": form(one), "label": n % 3} for n, one in enumerate(pixels)]


def bert(kind=BertForSequenceClassification, labels=3):
    return kind(tf.BertConfig(**TINY, **TEXT, num_labels=labels, max_position_embeddings=16, initializer_range=0.3))


def llama():
    return LlamaForCausalLM(tf.LlamaConfig(**TINY, **TEXT, initializer_range=0.3))


def t5():
    config = tf.T5Config(d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2, decoder_start_token_id=PAD, **TEXT)
    return T5ForConditionalGeneration(config)


def vit():
    return ViTForImageClassification(tf.ViTConfig(**TINY, image_size=4, patch_size=2, num_labels=3))


tagger, masked_bert = partial(bert, BertForTokenClassification), partial(bert, BertForMaskedLM)
masking = partial(tf.DataCollatorForLanguageModeling, mlm_probability=0.5)


class DroppingWords:
    """A collator that is written for lists, and has a generator of its own."""

    def __init__(self, tokenizer):
        self.pad, self.rng = tokenizer.pad, np.random.default_rng(0)

    def __call__(self, samples):
        rows = [sample["input_ids"][self.rng.integers(2) :] + sample["input_ids"][:2] for sample in samples]
        labels = torch.tensor([sample["label"] for sample in samples])
        return {**self.pad({"input_ids": rows}, return_tensors="pt"), "labels": labels}


def stacking(samples):
    pixels = torch.stack([sample["pixel_values"] for sample in samples])
    return {"pixel_values": pixels, "labels": torch.tensor([sample["label"] for sample in samples])}


def doubling(samples):
    """Lists would be repeated, and no error would tell."""
    pixels = np.array([sample["pixel_values"] * 2 for sample in samples], np.float32).reshape(-1, 3, 4, 4)
    return {"pixel_values": torch.from_numpy(pixels), "labels": torch.tensor([sample["label"] for sample in samples])}


def tokenizing(tokenizer):
    def collate(samples):
        inputs = tokenizer([sample["text"] for sample in samples], padding=True, return_tensors="pt")
        return {**inputs, "labels": torch.tensor([sample["label"] for sample in samples])}

    return collate


def metrics(found):
    predictions = found.predictions[0] if isinstance(found.predictions, tuple) else found.predictions
    return {"rows": len(predictions), "labels": float(np.maximum(found.label_ids, 0).sum())}


@dataclass
class Recipe:
    model: Callable = bert
    data: Callable = classified
    #: Makes the collator of the tokenizer. With `plain_only`, the mixin is given none, and has to pad by itself.
    collator: Callable | None = None
    plain_only: bool = False
    side: str | None = "right"
    arguments: dict[str, Any] = field(default_factory=dict)
    loader: dict[str, Any] = field(default_factory=dict)
    #: Makes the loader's dataset of the plain one.
    wrap: Callable = stoker.from_dataset
    gpus: int = 0

    def trainer(self, mixin, folder, **options):
        generates = self.model is t5
        options = {
            **dict.fromkeys(["per_device_train_batch_size", "per_device_eval_batch_size"], SIZE),
            "optim": "sgd",
            "learning_rate": 0.1,
            "num_train_epochs": 2,
            "train_sampling_strategy": "sequential",
            "use_cpu": True,
            "disable_tqdm": True,
            "logging_steps": 1,
            "save_strategy": "no",
            **({"predict_with_generate": True, "generation_max_length": 4} if generates else {}),
            **self.arguments,
            **options,
        }
        arguments = (tf.Seq2SeqTrainingArguments if generates else tf.TrainingArguments)(folder, **options)
        # Without a GPU, DataParallel runs the whole batch where the model is. All else is as with several.
        arguments._n_gpu = self.gpus or arguments.n_gpu
        tf.set_seed(0)
        model, data, kind = self.model(), self.data(), tf.Seq2SeqTrainer if generates else tf.Trainer
        encode = self.side and tokenizer(self.side, types=model.config.model_type == "bert")
        collator = self.collator and not (mixin and self.plain_only) and self.collator(encode)
        both = [data, data]
        if mixin:
            kind = type("Trainer", (TrainerMixin, kind), {})
            data = self.wrap(data)
            each = (self.loader, {**self.loader, "shuffle": False})
            both = [stoker.Loader(data, SIZE, to="torch", **settings) for settings in each]
        made = kind(model, arguments, collator or None, *both, processing_class=encode, compute_metrics=metrics)
        made.remove_callback(tf.PrinterCallback)
        return made

    def run(self, mixin):
        with tempfile.TemporaryDirectory() as folder:
            trainer = self.trainer(mixin, folder)
            found = trained(trainer)
            output = trainer.predict(trainer.eval_dataset)
        scores = {name: output.metrics[f"test_{name}"] for name in ("loss", "rows", "labels")}
        return {**found, **scores, "predictions": output.predictions.tolist(), "truth": output.label_ids.tolist()}

    def loss(self, mixin, count, **options):
        """Of the untrained model on the first rows."""
        with tempfile.TemporaryDirectory() as folder:
            first = replace(self, data=lambda: self.data().select(range(count)))
            return first.trainer(mixin, folder, **options).evaluate()["eval_loss"]

    def resumed(self, folder, steps, **options):
        """An unbroken run, and those that go on from its checkpoints."""
        whole = trained(self.trainer(True, folder, save_strategy="steps", save_steps=1, **options))
        return [whole, *(trained(self.trainer(True, folder, **options), f"{folder}/checkpoint-{n}") for n in steps)]


def trained(trainer, checkpoint=None):
    trainer.train(checkpoint)
    losses = [line.get("loss", line.get("eval_loss")) for line in trainer.state.log_history[:-1]]
    return {"losses": losses, "weights": torch.nn.utils.parameters_to_vector(trainer.model.parameters()).tolist()}


def only_tokens(data):
    return stoker.from_arrays(tokens=[np.uint16(row) for row in data["input_ids"]]).cast(tokens=stoker.Sequence())


def of_arrays(data):
    return stoker.from_arrays(**{name: np.array([row[name] for row in data]) for name in data[0]})


def of_columns(data):
    """A worker process has no need to import `datasets` for this."""
    columns = {name: data.data[name].to_numpy() for name in data.column_names if name != "text"}
    lists = {name: stoker.Sequence() for name, values in columns.items() if values.dtype == object}
    return stoker.from_arrays(**columns).cast(**lists)


PROCESSES = {"executor": "processes", "workers": 1}
ACCUMULATING, EVALUATING = {"gradient_accumulation_steps": 3}, {"eval_strategy": "steps", "eval_steps": 1}
Tagging = partial(Recipe, tagger, partial(tokenized, labels=tags), tf.DataCollatorForTokenClassification)
Masking = partial(Recipe, masked_bert, tokenized, masking)
Continuing = partial(Recipe, llama, continued, tf.DataCollatorForSeq2Seq)
Translating = partial(Recipe, t5, translated, tf.DataCollatorForSeq2Seq)
Seeing = partial(Recipe, vit, pictures, side=None)

RECIPES = {
    "classes": Recipe(),
    "classes, padded on the left": Recipe(side="left"),
    "classes, in torch's format": Recipe(data=lambda: classified().with_format("torch")),
    "classes, from a list of dicts": Recipe(data=lambda: classified().to_list()),
    "classes, without a mask": Recipe(data=lambda: classified().remove_columns("attention_mask")),
    "classes, in label and labels": Recipe(data=partial(classified, labels=lambda tokens: 0)),
    "classes, on processes": Recipe(wrap=of_columns, loader=PROCESSES),
    "padding to a multiple": Recipe(collator=partial(tf.DataCollatorWithPadding, pad_to_multiple_of=5)),
    "regression": Recipe(partial(bert, labels=1), partial(tokenized, label=lambda tokens: tokens[0] / 7)),
    "several labels": Recipe(data=partial(tokenized, label=lambda tokens: [token % 2.0 for token in tokens[:3]])),
    "multiple choice": Recipe(partial(bert, BertForMultipleChoice), choices, tf.DataCollatorForMultipleChoice),
    "accumulation": Recipe(arguments=ACCUMULATING),
    "label smoothing": Recipe(arguments={"label_smoothing_factor": 0.2}),
    "evaluation between steps": Recipe(arguments={**EVALUATING, "max_steps": 5}),
    "dropping the last batch": Recipe(arguments={"dataloader_drop_last": True}),
    "finding the batch size": Recipe(arguments={"auto_find_batch_size": True}),
    "two GPUs": Recipe(gpus=2),
    "two GPUs, with a collator": Masking(gpus=2),
    "tags": Tagging(),
    "tags, without a collator": Tagging(plain_only=True),
    "tags, on the left": Tagging(plain_only=True, side="left", loader={"collate": {"labels": stoker.Pad(-100)}}),
    "tags, in label": Tagging(wrap=lambda data: stoker.from_dataset(data).rename(labels="label")),
    "tags, in label, without a collator": Tagging(
        plain_only=True, wrap=lambda data: stoker.from_dataset(data).rename(labels="label")
    ),
    "masking": Masking(),
    "masking, with accumulation and evaluation": Masking(arguments={**ACCUMULATING, **EVALUATING}),
    "masking, on processes": Masking(wrap=of_columns, loader=PROCESSES),
    "masking, with a seed": Recipe(masked_bert, tokenized, partial(masking, seed=1)),
    "masking, of padded columns": Masking(loader={"collate": {"input_ids": stoker.Pad(7, length=12)}}),
    "next token": Recipe(llama, partial(tokenized, False), partial(masking, mlm=False), arguments=ACCUMULATING),
    "next token, flattened": Recipe(
        llama,
        partial(classified, False),
        lambda _: tf.DataCollatorWithFlattening(),
        arguments={"label_smoothing_factor": 0.1},
    ),
    "next token, from one column": Continuing(
        plain_only=True, side="left", wrap=only_tokens, loader={"fields": {"input_ids": "tokens", "labels": "tokens"}}
    ),
    "translation": Translating(),
    "translation, without a collator": Translating(plain_only=True),
    "a collator of lists": Recipe(collator=DroppingWords),
    "a collator of text": Recipe(collator=tokenizing, arguments={"remove_unused_columns": False}),
    "a collator of tensors": Seeing(lambda _: stacking),
    "a collator of tensors, from arrays": Seeing(lambda _: stacking, wrap=of_arrays),
    "a collator of arrays": Recipe(vit, partial(pictures, np.ravel), lambda _: doubling, side=None),
    "pictures": Seeing(),
}
ON_TWO_RANKS = ("classes", "tags, without a collator", "masking", "next token", "translation")
#: Recipes that draw, and the arguments that move their draws.
RESUMED = {
    "classes": {},
    "masking": {},
    "masking, with a seed": EVALUATING,
    "a collator of lists": {"gradient_accumulation_steps": 2},
}
