import math

import pytest

from stoker.train import EarlyStopping


@pytest.mark.parametrize(
    ("stopping", "values", "stops_after", "best_epoch"),
    [
        (EarlyStopping(5), [3, 1, 2, 2], None, 2),
        (EarlyStopping(2), [3, 1, 2, 2, 0], 4, 2),
        (EarlyStopping(2), [3, 4, 2, 4, 4], 5, 3),
        (EarlyStopping(0), [3, 2, 2], 3, 2),
        (EarlyStopping(), [1, *[2] * 50], None, 1),
        (EarlyStopping(2, min_delta=0.5), [3, 2.75, 2.5, 0], 3, 1),
        (EarlyStopping(2, min_delta=0.5), [3, 2.75, 2.25], None, 3),
        (EarlyStopping(1, monitor="val_r2", mode="max", min_delta=0.25), [-1, 0.5, 0.75], 3, 2),
        (EarlyStopping(2), [math.nan, 5, -math.inf, math.nan], 4, 2),
        (EarlyStopping(2), [math.nan, math.nan], 2, None),
    ],
)
def test_it_stops_when_patience_runs_out(stopping, values, stops_after, best_epoch):
    for value in values:
        stopping.update({stopping.monitor: value})
        if stopping.should_stop:
            break

    assert (stopping.epochs if stopping.should_stop else None, stopping.best_epoch) == (stops_after, best_epoch)


def test_a_resumed_run_keeps_its_best_and_takes_the_new_patience():
    first, second = EarlyStopping(1), EarlyStopping(2)
    first.update(1), first.update(2)

    second.load_state_dict(first.state_dict())

    assert (first.should_stop, second.should_stop) == (True, False)
    assert (second.update(1.5), second.should_stop) == (False, True)


def test_mistakes_are_refused():
    with pytest.raises(ValueError, match="should fall or rise"):
        EarlyStopping(3, monitor="val_accuracy")
    with pytest.raises(ValueError, match="min_delta"):
        EarlyStopping(3, min_delta=-0.1)
    with pytest.raises(ValueError, match="Did you mean 'valid_loss'"):
        EarlyStopping(3).update({"valid_loss": 1})
