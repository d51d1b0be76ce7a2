"""Handing batches to torch: on the CPU, on CUDA, and on other devices."""

import threading
from typing import Any

import torch

from stoker.core.nested import map_leaves
from stoker.core.values import Array
from stoker.devices.nesting import map_tensors
from stoker.devices.openmp import without_a_team
from stoker.devices.target import Pixels, Target
from stoker.devices.torch_device import torch_device

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_OPENING = threading.Lock()


def torch_target(device: Any, dtype: str | None, memory_format: str | None) -> Target:
    place = torch_device(device)
    return {"cpu": TorchTarget, "cuda": CudaTarget}.get(place.type, DeviceTarget)(place, dtype, memory_format)


class TorchTarget(Target):
    """Tensors on the CPU, which share the arrays' memory."""

    convert: Any = staticmethod(torch.from_numpy)

    def __init__(self, device: torch.device, dtype: str | None, memory_format: str | None) -> None:
        super().__init__(dtype)
        self.device = device
        self.turns = memory_format in ("channels_last", "channels_last_3d")

    def send(self, values: Any, batch_axis: int = 0) -> Any:
        return map_tensors(lambda tensor: tensor, values)

    def on_host(self, array: Array) -> Any:
        return torch.from_numpy(array)

    def finish(self, pictures: Any) -> Any:
        if isinstance(pictures, Pixels):
            tensor: Any = pictures.array
            if pictures.tone is not None:
                # Two roundings, as in the native kernel. A fused multiply-add would give other values.
                tensor = tensor.to(torch.float32).mul_(pictures.tone[0]).add_(pictures.tone[1])
            pictures = tensor if pictures.in_place else tensor.movedim(-1, -3)
        elif self.turns and isinstance(pictures, torch.Tensor) and pictures.ndim in _CHANNELS_LAST:
            pictures = pictures.contiguous(memory_format=_CHANNELS_LAST[pictures.ndim])
        return map_leaves(self._cast, pictures) if self.dtype else pictures

    def _cast(self, value: Any) -> Any:
        floating = isinstance(value, torch.Tensor) and value.is_floating_point()
        return value.to(getattr(torch, str(self.dtype))) if floating else value


class DeviceTarget(TorchTarget):
    """A device that only the consumer's thread may touch, as MPS is."""

    convert = None
    normalises = waits = True

    def send(self, values: Any, batch_axis: int = 0) -> Any:
        return map_tensors(self._checked, values)

    def receive(self, values: Any, mark: Any) -> Any:
        return map_tensors(lambda tensor: tensor.to(self.device), values)

    def _checked(self, tensor: Any) -> Any:
        if self.device.type == "mps" and getattr(tensor, "dtype", None) == torch.float64:
            raise TypeError('MPS has no float64. Convert the column with T.Cast, to "float32".')
        return tensor


class CudaTarget(DeviceTarget):
    """Workers copy batches ahead, through pinned memory and on a stream of their own."""

    def __init__(self, device: torch.device, dtype: str | None, memory_format: str | None) -> None:
        super().__init__(device, dtype, memory_format)
        self._stream: Any = None

    def send(self, values: Any, batch_axis: int = 0) -> Any:
        # torch keeps pinned memory from reuse until the copy out of it has ended.
        def upload(tensor: Any) -> Any:
            ahead = _goes_ahead(tensor) and tensor.is_cpu
            return tensor.pin_memory().to(self.device, non_blocking=True) if ahead else tensor

        # Without the device, pinning on a worker would open a context on the first GPU.
        with torch.cuda.device(self.device), torch.cuda.stream(self._side_stream()), without_a_team():
            return map_tensors(upload, values)

    def mark(self) -> Any:
        return self._side_stream().record_event()

    def receive(self, values: Any, mark: Any) -> Any:
        stream = torch.cuda.current_stream(self.device)
        stream.wait_event(mark)

        def claim(tensor: Any) -> Any:
            if _goes_ahead(tensor) and tensor.device == self.device:
                # Its memory would otherwise go to the next copy as soon as it is dropped, with work on it still queued.
                tensor.record_stream(stream)
            return tensor.to(self.device)

        return map_tensors(claim, values)

    def _side_stream(self) -> Any:
        with _OPENING:
            if self._stream is None:
                self._stream = torch.cuda.Stream(self.device)  # type: ignore[no-untyped-call]
        return self._stream


def _goes_ahead(value: Any) -> bool:
    """Sparse, packed and wrapped tensors cannot all be pinned or claimed, so they cross when they are delivered."""
    return type(value) is torch.Tensor and value.layout == torch.strided and not value.is_nested
