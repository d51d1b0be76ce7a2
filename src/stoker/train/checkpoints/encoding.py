"""Nested state as JSON and named arrays, so that nothing has to be pickled.

None, booleans, text, finite numbers and lists stand for themselves. Anything else is an object with one of the
keys "dict" (a list of pairs), "counter", "tuple", "float", "bytes", "array", "scalar", "jax" or "tensor". The last
four name an array and give its "dtype". Types that safetensors has no NumPy form of are stored as their bits.
"""

import math
import sys
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from stoker.core.extras import require
from stoker.core.values import Array
from stoker.train.checkpoints.jax_values import branches_of, from_host, is_jax_array, on_host

_FLOATS = ("float16", "float32", "float64")


def encode(value: Any, path: str, arrays: dict[str, Array]) -> Any:
    """`value` as JSON. Its arrays are added to `arrays`, named by their paths."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        dtype = str(value.dtype).removeprefix("torch.")
        dense = value.detach().to_dense().cpu().contiguous()
        bits = dense if _is_common(dtype) else dense.unsqueeze(-1).view(torch.uint8)
        return {"tensor": _add(bits.numpy(), path, arrays), "dtype": dtype, "sparse": value.is_sparse}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OSTU":
        array, dtype = np.asarray(value, value.dtype.newbyteorder("="), order="C"), value.dtype.name
        name = _add(array if _is_common(dtype) else array[..., None].view(np.uint8), path, arrays)
        return {"array" if isinstance(value, np.ndarray) else "scalar": name, "dtype": dtype}
    if is_jax_array(value):
        array, details = on_host(value)
        node = encode(array, path, arrays)
        return {"jax": node.pop("array"), **node, **details}
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": repr(value)}
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, Mapping):
        pairs = [[encode(key, path, arrays), encode(part, f"{path}/{key}", arrays)] for key, part in value.items()]
        return {"counter" if isinstance(value, Counter) else "dict": pairs}
    if isinstance(value, list | tuple):
        fields = {"fields": value._fields} if hasattr(value, "_fields") else {}
        names = fields.get("fields") or range(len(value))
        parts = [encode(part, f"{path}/{name}", arrays) for name, part in zip(names, value, strict=True)]
        return parts if isinstance(value, list) else {"tuple": parts, **fields}
    if branches := branches_of(value):
        return encode(branches.children, path, arrays)
    raise TypeError(
        f"cannot save {path}, which is a {type(value).__name__}. A checkpoint holds numbers, text, arrays and "
        "tensors, in lists, tuples, dicts and JAX's trees."
    )


def decode(node: Any, arrays: Mapping[str, Array], like: Any = None) -> Any:
    """What `encode` was given, in plain containers. A JAX array goes to the devices of `like`."""
    match node:
        case list():
            return [decode(part, arrays) for part in node]
        case {"tuple": parts}:
            return tuple(decode(parts, arrays))
        case {"dict": pairs}:
            return dict(decode(pairs, arrays))
        case {"counter": pairs}:
            return Counter(dict(decode(pairs, arrays)))
        case {"float": text}:
            return float(text)
        case {"bytes": text}:
            return bytes.fromhex(text)
        case {"array": name, "dtype": dtype}:
            return _array(arrays[name], dtype)
        case {"scalar": name, "dtype": dtype}:
            return _array(arrays[name], dtype)[()]
        case {"jax": name, "dtype": dtype}:
            return from_host(_array(arrays[name], dtype), node.get("key"), node.get("weak", False), like)
        case {"tensor": name, "dtype": dtype, "sparse": sparse}:
            torch = require("torch", "train")
            tensor = torch.from_numpy(arrays[name]).clone(memory_format=torch.contiguous_format)
            tensor = tensor if _is_common(dtype) else tensor.view(getattr(torch, dtype)).squeeze(-1)
            return tensor.to_sparse() if sparse else tensor
    return node


def _is_common(dtype: str) -> bool:
    return dtype in _FLOATS or (dtype.rstrip("123468") in ("bool", "int", "uint") and hasattr(np, dtype))


def _add(array: Array, name: str, arrays: dict[str, Array]) -> str:
    while name in arrays:
        name += "'"
    arrays[name] = array
    return name


def _array(stored: Array, dtype: str) -> Array:
    if _is_common(dtype):
        return stored
    if ("float" in dtype or "int" in dtype) and not hasattr(np, dtype):
        # Importing it teaches NumPy bfloat16, the 8-bit floats and the 4-bit integers.
        require("ml_dtypes", "keras")
    return stored.view(dtype)[..., 0]
