"""Imports the trainers once, and forks their jobs."""

import torch._dynamo  # noqa: F401
import torchvision  # noqa: F401
import under_accelerate
import under_lightning
import under_trainer
from problem import forked, torchrun

forked(under_lightning.on_two_ranks, 2)
forked(under_lightning.on_one_rank, 1)
forked(under_lightning.own_launcher, 1)
forked(under_accelerate.on_two_ranks, 2)
forked(under_trainer.on_two_ranks, 2)
forked(under_trainer.on_one_rank, 1)
torchrun("under_trainer.py", 2)
