"""Imports the trainers once, and has torchrun fork four ranks."""

import accelerate  # noqa: F401
import lightning  # noqa: F401
import torch._dynamo  # noqa: F401
import transformers.optimization  # noqa: F401
from problem import torchrun

torchrun("evaluate.py", 4)
