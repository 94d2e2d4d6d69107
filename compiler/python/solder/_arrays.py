"""Tensors from Python's and other libraries' data."""

from typing import Any

import numpy as np

from solder._core import DType, Tensor, astype, from_dlpack, full


def asarray(data: Any, *, dtype: DType | None = None, device: str | None = None) -> Tensor:
    """A tensor of `data`: an array, a number or nested lists of numbers.

    An array is shared unless it has to move to `device`. Numbers and lists go to the default
    device, and their floats become float32.
    """
    if not hasattr(data, "__dlpack__"):
        is_numpy = isinstance(data, np.generic)
        data = np.array(data)
        if data.dtype.kind not in "biuf":
            raise TypeError(f"a tensor holds real numbers, not {data.dtype}")
        if dtype is None and data.dtype.kind == "f" and not is_numpy:
            data = data.astype(np.float32)
        device = device or full((), 0).device
    tensor = data if isinstance(data, Tensor) else from_dlpack(data)
    if device is not None and full((), 0, device=device).device != tensor.device:
        tensor = tensor.to_device(device)
    return tensor if dtype in (None, tensor.dtype) else astype(tensor, dtype)
