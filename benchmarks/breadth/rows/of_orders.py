"""Each order, in a loop over rows in memory, beside torch's samplers and those that users write."""

import random

import numpy as np
import torch
from torch.utils.data import RandomSampler, SequentialSampler, TensorDataset, WeightedRandomSampler

import stoker
from benchmarks.breadth.workload import Contest, Goal, loops, torch_loaders, workload
from stoker.core.protocols import Epoch

BATCH, CLASSES = 64, 100


class Batches:
    """A batch sampler around a function that lists an epoch's batches."""

    def __init__(self, listed):
        self.listed = listed

    def __iter__(self):
        return iter(self.listed())


def members(columns):
    order = columns["label"].argsort()
    return np.split(order, np.bincount(columns["label"]).cumsum()[:-1])


def one_class_each(columns):
    classes, rng = members(columns), np.random.default_rng(0)

    def listed():
        shuffled = [rng.permutation(rows).tolist() for rows in classes]
        batches = [rows[start : start + BATCH] for rows in shuffled for start in range(0, len(rows), BATCH)]
        random.shuffle(batches)
        return batches

    return Batches(listed)


def sixteen_of_four(columns):
    classes, count = [rows.tolist() for rows in members(columns)], len(columns["label"]) // BATCH
    return Batches(
        lambda: [[row for rows in random.sample(classes, 16) for row in random.sample(rows, 4)] for _ in range(count)]
    )


def similar_lengths(columns):
    lengths, rng = columns["length"], np.random.default_rng(0)

    def listed():
        pools = np.split(rng.permutation(len(lengths)), range(100 * BATCH, len(lengths), 100 * BATCH))
        rows = np.concatenate([pool[lengths[pool].argsort()] for pool in pools]).tolist()
        batches = [rows[start : start + BATCH] for start in range(0, len(rows), BATCH)]
        random.shuffle(batches)
        return batches

    return Batches(listed)


def by_weight(weights):
    return WeightedRandomSampler(weights, len(weights))


#: The order, and torch's sampler or batch sampler for the same columns.
ORDERS = {
    "Sequential()": (stoker.Sequential(), lambda columns: SequentialSampler(columns["label"])),
    "Shuffled()": (stoker.Shuffled(), lambda columns: RandomSampler(columns["label"])),
    "Balanced()": (stoker.Balanced(), lambda columns: by_weight(1 / np.bincount(columns["label"])[columns["label"]])),
    'Weighted("weight")': (stoker.Weighted("weight"), lambda columns: by_weight(columns["weight"])),
    "ByClass()": (stoker.ByClass(), one_class_each),
    "ByClass(16, per_class=4)": (stoker.ByClass(16, per_class=4), sixteen_of_four),
    'ByLength("length")': (stoker.ByLength("length"), similar_lengths),
}


def table(count):
    rng = np.random.default_rng(0)
    labels = rng.permutation(count) % CLASSES
    return {"label": labels, "weight": rng.random(count), "length": rng.integers(1, 500, count)}


def add_loop(title, order, sampler_for):
    @workload(f"`{title}`", type(order).__name__, Goal.OWN, {"1,000 rows": 1000, "20,000": 20_000})
    def looping(count, folder):
        columns, x = table(count), torch.rand(count, 16)
        sampler, items = sampler_for(columns), TensorDataset(x, torch.from_numpy(columns["label"]))
        data, own = stoker.from_arrays(x=x.numpy(), **columns), {"order": order, "fields": ("x", "label")}
        if not isinstance(sampler, Batches):
            return loops(data, items, BATCH, {"sampler": sampler}, **own)
        contest = loops(data, items, BATCH, **own)
        contest.plain = torch_loaders(items, 1, batch_sampler=sampler)
        return contest


for title, (order, sampler_for) in ORDERS.items():
    add_loop(title, order, sampler_for)


@workload("Planning an epoch of every order", (), Goal.ONCE, {"1,000 rows": 1000, "200,000": 200_000})
def planning(count, folder):
    columns = table(count)
    data, samplers = stoker.from_arrays(**columns), [sampler_for(columns) for _, sampler_for in ORDERS.values()]

    def ours():
        return len([order.plan(data, Epoch(0, 0, BATCH)) for order, _ in ORDERS.values()])

    return Contest(ours, {"torch's samplers": lambda: len([list(sampler) for sampler in samplers])})
