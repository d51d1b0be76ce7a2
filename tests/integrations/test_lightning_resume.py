"""A run under Lightning goes on from any of its checkpoints with the batches that it would have had."""

import lightning
import pytest
import torch
from lightning.pytorch.callbacks import ModelCheckpoint

from stoker import Loader, from_arrays

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning", "ignore::DeprecationWarning")
QUIET = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.seen = []

    def training_step(self, batch, n):
        self.seen.append([rows.tolist() for rows in batch])
        return self.weight.sum()

    def validation_step(self, batch, n):
        pass

    def predict_step(self, batch, n):
        return batch.tolist()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(folder, sizes, validates, resume=None, **options):
    loaders = [Loader(from_arrays(x=range(size)), 4, shuffle=True, fields="x", to="torch") for size in sizes]
    saving = ModelCheckpoint(folder, "{step}", save_top_k=-1, save_on_train_epoch_end=True)
    trainer = lightning.Trainer(accelerator="cpu", callbacks=saving, **QUIET, **options)
    trainer.fit(model := Model(), loaders, Loader(from_arrays(x=range(2)), 2) if validates else None, ckpt_path=resume)
    return model.seen


@pytest.mark.parametrize("validates", [False, True])
@pytest.mark.parametrize("length", [{"max_epochs": 4}, {"max_steps": 20}], ids=["epochs", "steps"])
@pytest.mark.parametrize(
    ("sizes", "limit"),
    [([20], None), ([28], 5), ([20, 12], None), ([20, 8], None), ([20, 4], None)],
    ids=["alone", "limited", "cycled", "cycled to its first batch", "cycled at each step"],
)
def test_a_run_resumes_twice_from_an_epochs_end(tmp_path, sizes, limit, length, validates):
    options = {"sizes": sizes, "validates": validates, "limit_train_batches": limit, **length}
    whole = fit(tmp_path / "whole", **options)

    once = fit(tmp_path / "once", resume=tmp_path / "whole/step=5.ckpt", **options)
    twice = fit(tmp_path / "twice", resume=tmp_path / "once/step=10.ckpt", **options)

    assert (len(whole), once, twice) == (20, whole[5:], whole[10:])


def test_a_run_that_max_steps_ended_within_an_epoch_goes_on_from_there(tmp_path):
    whole = fit(tmp_path / "whole", [20], validates=False, max_steps=20)
    begun = fit(tmp_path, [20], validates=False, max_steps=7)

    rest = fit(tmp_path, [20], validates=False, resume=tmp_path / "step=7.ckpt", max_steps=20)

    assert begun + rest == whole


def test_a_cycled_loader_whose_cycle_had_just_begun_repeats_no_batch(tmp_path):
    seen = fit(tmp_path, [20, 8], validates=False, max_epochs=2)

    short = Loader(from_arrays(x=range(8)), 4, shuffle=True, fields="x")
    places = [(0, 0), (0, 1), (1, 0), (1, 1), (2, 0), (3, 0), (3, 1), (4, 0), (4, 1), (5, 0)]
    assert [rows for _, rows in seen] == [short.batch(*place).tolist() for place in places]


def test_a_run_goes_on_from_an_epochs_end_with_other_data(tmp_path):
    fit(tmp_path, [20], validates=False, max_epochs=1)

    seen = fit(tmp_path, [12], validates=False, resume=tmp_path / "step=5.ckpt", max_epochs=2)

    expected = Loader(from_arrays(x=range(12)), 4, shuffle=True, fields="x")
    assert seen == [[expected.batch(1, n).tolist()] for n in range(3)]


def test_two_calls_of_predict_draw_as_two_plain_loops_do():
    data = from_arrays(x=range(4)).map(lambda sample, rng: {"x": sample["x"] + rng.random()}, random=True)
    loader, plain = (Loader(data, 2, fields="x", to="torch") for _ in range(2))
    trainer = lightning.Trainer(accelerator="cpu", enable_checkpointing=False, **QUIET)

    first, second = (trainer.predict(Model(), loader) for _ in range(2))

    assert [first, second] == [[batch.tolist() for batch in plain] for _ in range(2)]
    assert first != second
