"""The Hugging Face Trainer's jobs."""

import gc

import torch
import transformers
from problem import drop_in, failure, report, rows, training
from recipes import ON_TWO_RANKS, RECIPES, RESUMED

import stoker
from stoker import Loader
from stoker.torch import TrainerMixin

FIELDS = {"x": "x", "label": "y", "unused": "row"}


class Trainer(TrainerMixin, transformers.Trainer):
    pass


class DropIn(transformers.Trainer):
    def get_train_dataloader(self):
        def collate(samples):
            return {
                "x": torch.tensor([[label] * 3 for _, label in samples]).float(),
                "labels": torch.zeros(len(samples)),
            }

        return self.accelerator.prepare(drop_in(shuffle=True, collate_fn=collate))


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(3)), []

    def forward(self, x, labels):
        if self.training:
            self.seen.append(x.tolist())
        return {"loss": ((x @ self.weight - labels) ** 2).mean(), "logits": x @ self.weight}


def trainer(data, kind=Trainer, **options):
    options = {"per_device_train_batch_size": 3, "per_device_eval_batch_size": 4, "save_strategy": "no", **options}
    plain = {"optim": "sgd", "learning_rate": 0.1, "lr_scheduler_type": "constant", "max_grad_norm": 0}
    arguments = transformers.TrainingArguments("trainer", use_cpu=True, disable_tqdm=True, **plain, **options)
    return kind(Model(), arguments, train_dataset=data)


def train(resume=None, **options):
    run = trainer(Loader(training(), 3, shuffle=True, to="torch", fields=FIELDS), **options)
    run.train(resume)
    return run, {"seen": run.model.seen, "weights": run.model.weight.tolist()}


def on_two_ranks():
    run, found = train(save_strategy="steps", save_steps=2)
    report("trainer", found)
    report("trainer resumed", {step: train(f"trainer/checkpoint-{step}")[1] for step in (4, 6)})

    run.model.weight.data = torch.ones(3)
    found = {}
    for count, remainder in [(11, "keep"), (10, "keep"), (9, "fill")]:
        loader = Loader(rows(count), 4, to="torch", fields=FIELDS, remainder=remainder)
        output = run.predict(loader)
        found[count] = [output.predictions.tolist(), run.evaluate({"all": loader})["eval_all_loss"]]
    found["unsharded"] = failure(lambda: run.predict(Loader(rows(9), 4, to="torch", world_size=1)))
    report("trainer evaluated", found)

    run = trainer(None, DropIn, num_train_epochs=2)
    run.train()
    report("trainer drop-in", [[int(x[0]) for x in batch] for batch in run.model.seen])


def on_one_rank():
    def refused(data, kind=Trainer):
        return failure(trainer(data, kind).train)

    tokens = stoker.from_arrays(x=[[1] * 3] * 2, labels=[[0.5], [2.0, 3.0]]).cast(labels=stoker.Sequence())
    found = {
        "no mixin": refused(Loader(rows(9), 3), transformers.Trainer),
        "random steps": refused(training(), transformers.Trainer),
        "size": refused(Loader(rows(9), 2, to="torch")),
        "numpy": refused(Loader(rows(9), 3)),
        "tuples": refused(Loader(rows(9), 3, to="torch", fields=("x", "y"))),
        "names": refused(Loader(rows(9).rename(x="image"), 3, to="torch")),
        "padding": refused(Loader(tokens, 3, to="torch")),
        "replaced": failure(lambda: trainer(None).predict(Loader(rows(9), 4, to="torch", on_error="replace"))),
        "shuffled": failure(lambda: trainer(None).predict(Loader(rows(9), 4, to="torch", shuffle=True))),
    }
    report("trainer refusals", found)
    losses = {count: RECIPES["next token"].loss(False, count, per_device_eval_batch_size=6) for count in (7, 11)}
    report("recipes evaluated alone", losses)


def under_torchrun():
    # The Trainer collects garbage before each run, which takes longer than the run.
    gc.freeze()
    report("recipes", {name: [RECIPES[name].run(mixin) for mixin in (True, False)] for name in ON_TWO_RANKS})
    report("recipes resumed", RECIPES["masking"].resumed("masking", (1, 2), **RESUMED["masking"]))
    report("recipes evaluated", {count: RECIPES["next token"].loss(True, count) for count in (7, 11)})
    splitting = {"accelerator_config": {"split_batches": True}}
    report("recipes split", failure(RECIPES["classes"].trainer(True, "split", **splitting).train))
    torch.distributed.barrier()


if __name__ == "__main__":
    under_torchrun()
