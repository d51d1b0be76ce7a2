import os

import numpy as np
import torch

import stoker

os.environ.update(RANK="0", WORLD_SIZE="1", MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
model = torch.nn.Linear(4, 2)
data = stoker.from_arrays(image=np.zeros((100, 4), np.float32), label=np.arange(100) % 2)
