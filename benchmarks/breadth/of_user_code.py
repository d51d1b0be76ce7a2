"""The user's own Python, for each row."""

import torch

import stoker
from benchmarks.breadth.workload import Goal, Items, loops, workload


@workload("`from_dataset` over pairs of tensors", "from_dataset", Goal.USERS, {"16 floats": 16, "16,384": 16_384})
def pairs_of_tensors(width, folder):
    x, y = torch.rand(4096, width), torch.arange(4096)
    items = Items(len(x), lambda row: (x[row], y[row]))
    return loops(stoker.from_dataset(items), items, 64)
