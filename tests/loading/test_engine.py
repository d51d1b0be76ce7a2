import copy
import gc
import pickle
import weakref

import pytest

import stoker
from stoker import Loader, StokerWarning
from stoker.loading.plan.cursor import Place

DATA = stoker.from_arrays(x=range(5))


class Doubling(Loader):
    def __init__(self, data, factor=2):
        super().__init__(data, 2, fields="x")
        self.factor = factor

    def __iter__(self):
        return (batch * self.factor for batch in super().__iter__())


def rows(batches):
    return [batch.tolist() for batch in batches]


def filling():
    return Loader(DATA, 2, fields="x", remainder="fill")


def test_each_way_of_treating_padding():
    assert rows(filling().engine.loop("keep")) == [[0, 1], [2, 3], [4, 4]]
    assert [(x.tolist(), count) for x, count in filling().engine.loop("cut")] == [([0, 1], 2), ([2, 3], 2), ([4], 1)]
    with pytest.warns(StokerWarning, match="repeats as filler"):
        assert rows(filling().engine.loop("avoid")) == [[0, 1], [2, 3], [4, 4]]


def test_a_loop_over_a_given_schedule_leaves_the_cursor_alone():
    loader = Loader(DATA, 2, fields="x")
    before = loader.state_dict()

    assert rows(loader.engine.loop(schedule=loader.engine.schedule(Place(3, 2)))) == [[2, 3], [4]]
    assert loader.state_dict() == before


@pytest.mark.parametrize(("counted", "samples"), [(True, 5), (False, 0)])
def test_a_twin_has_settings_and_a_place_of_its_own(counted, samples):
    loader = Loader(DATA, 2, fields="x")

    assert rows(loader.engine.twin(counted=counted, batch_size=3).loop()) == [[0, 1, 2], [3, 4]]
    assert (loader.batch_size, loader.epoch, loader.stats.samples) == (2, 0, samples)


@pytest.mark.parametrize("again", [copy.copy, copy.deepcopy, lambda loader: pickle.loads(pickle.dumps(loader))])
def test_a_copy_of_a_subclass_keeps_its_attributes_and_place_and_has_its_own_workers(again):
    loader = Doubling(DATA, factor=3)
    list(loader)

    other = again(loader)

    assert (type(other), other.epoch) == (Doubling, 1)
    assert other.engine.workers is not loader.engine.workers
    assert rows(other) == [[0, 3], [6, 9], [12]]


def test_a_dropped_loader_is_freed_without_the_garbage_collector():
    loader = Loader(DATA.map(lambda sample: {}), 2, workers=1)
    list(loader)
    workers = weakref.ref(loader.engine.workers)

    gc.disable()
    try:
        del loader
        assert workers() is None
    finally:
        gc.enable()
