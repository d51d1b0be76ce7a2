"""Choosing a torch device, and saying why one is missing."""

import os
import platform
from typing import Any

from stoker.core.errors import StokerError
from stoker.core.extras import require
from stoker.devices.ranks import local_rank

# The oldest macOS that any torch has run MPS on. Newer releases of torch need newer ones.
_OLDEST_MACOS = (12, 3)


def best_device() -> Any:
    """This rank's GPU, else Apple's MPS, else the CPU, as a `torch.device`.

    The GPU is the one with this process's local rank, unless the program has chosen another than the first with
    `torch.cuda.set_device`. It becomes the current device, so `.cuda()` and NCCL use it too.
    """
    device = own_device()
    # The first GPU is only chosen while it is the current one, and setting it would start CUDA for nothing.
    if device.index:
        require("torch", "torch").cuda.set_device(device.index)
    return device


def claim_gpu() -> None:
    """Make this rank's GPU current at once, for a `model.cuda()` that comes before the loader's first batch.

    The first rank has its GPU already, and may be a launcher that has yet to fork, which asking CUDA would spoil.
    """
    if local_rank():
        best_device()


def own_device() -> Any:
    """What `best_device` gives, without making it the current device."""
    torch = require("torch", "torch")
    if torch.cuda.is_available():
        # A program that has called torch.cuda.set_device has chosen already.
        chosen = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
        return torch.device("cuda", chosen or local_rank() % torch.cuda.device_count())
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def torch_device(device: Any) -> Any:
    """The device that a name, number or `torch.device` stands for, if it is there. None is the CPU."""
    torch = require("torch", "torch")
    if device == "auto":
        return best_device()
    try:
        device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device or "cpu")
    except (RuntimeError, TypeError) as error:
        raise ValueError(f'device must be "auto", "cpu", "cuda", "cuda:1", "mps" or such; got {device!r}.') from error
    lack = _cuda_lack(torch, device.index) if device.type == "cuda" else _mps_lack(torch, device.type)
    if lack:
        raise StokerError(
            f'there is no device "{device}" here: {lack}\n'
            f'  Use device="auto", which takes the best there is: here, "{own_device()}".'
        )
    # Each thread has a current device of its own, and a worker's would be the first.
    unnumbered = device.type == "cuda" and device.index is None
    return torch.device("cuda", torch.cuda.current_device()) if unnumbered else device


def _cuda_lack(torch: Any, index: int | None) -> str | None:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    hidden = "" if visible is None else f" CUDA_VISIBLE_DEVICES is {visible!r}."
    if torch.cuda.is_available():
        count = torch.cuda.device_count()
        return f"torch finds {count} GPU(s), numbered from 0.{hidden}" if (index or 0) >= count else None
    if platform.system() == "Darwin":
        return "this is a Mac, and CUDA needs an NVIDIA GPU on Linux or Windows."
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA. It needs a CUDA build of torch, and an NVIDIA GPU."
    return (
        f"torch {torch.__version__} finds no GPU. It needs one, with a driver for "
        f"CUDA {torch.version.cuda}; `nvidia-smi` shows both.{hidden}"
    )


def _mps_lack(torch: Any, kind: str) -> str | None:
    if kind != "mps" or torch.backends.mps.is_available():
        return None
    if platform.system() != "Darwin":
        return f"this is {platform.system()}, and MPS needs a Mac with macOS 12.3 or later."
    version, machine = platform.mac_ver()[0], platform.machine()
    if tuple(int(part) for part in version.split(".")[:2] if part) < _OLDEST_MACOS:
        return f"this is macOS {version}, and MPS needs 12.3 or later (torch 2.11 needs 14). Update macOS."
    if not torch.backends.mps.is_built():
        return f"torch {torch.__version__} for {machine} was built without MPS. It needs an arm64 Python and torch."
    return (
        f"torch {torch.__version__} cannot use Metal on macOS {version} ({machine}). It needs Apple silicon, "
        "outside a virtual machine, and a macOS that this torch supports (14 or later for 2.11)."
    )
