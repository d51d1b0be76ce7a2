"""stoker for PyTorch: a drop-in `DataLoader`, and moving batches to a device."""

from stoker.core.extras import require

require("torch", "torch")

from stoker.devices.nesting import to_device  # noqa: E402
from stoker.devices.torch_device import best_device  # noqa: E402
from stoker.torch.loader import DataLoader  # noqa: E402
from stoker.torch.trainer import TrainerMixin  # noqa: E402

__all__ = ["DataLoader", "TrainerMixin", "best_device", "to_device"]
