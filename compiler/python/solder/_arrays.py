"""Tensors from Python's and other libraries' data."""

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from solder import _core
from solder._core import DType, Error, Tensor, _copy, _dtype, default_float
from solder._ops import astype, full


def _has_mask(data: object) -> bool:
    if not isinstance(data, (list, tuple)):
        return isinstance(data, np.ma.MaskedArray)
    return not set(map(type, data)) <= {bool, int, float} and any(map(_has_mask, data))


def _exact_array(data: Any) -> NDArray[Any]:
    """The numbers in an array, of objects where NumPy would round an integer to a float."""
    values = np.array(data)
    if _has_mask(data):
        raise TypeError("a tensor has no mask; fill the masked array first, as with filled(value)")
    if values.dtype == np.float64 and (np.abs(values) >= 2**53).any():
        return np.array(data, object)
    is_real = values.dtype.kind in "biuf" or (
        values.dtype == object and all(isinstance(x, numbers.Real) for x in values.flat)
    )
    if not is_real:
        raise TypeError(f"a tensor holds real numbers, not {values.dtype}")
    return values


def _default_dtype(values: NDArray[Any], is_numpy_scalar: bool) -> DType:
    if values.dtype == object and all(isinstance(x, (int, np.integer)) for x in values.flat):
        return DType.uint64 if values.min() >= 0 else DType.int64
    if values.dtype.kind in "fO" and not is_numpy_scalar:
        return default_float()
    return DType[values.dtype.name] if values.dtype != object else DType.float64


def _check_range(values: NDArray[Any], dtype: DType) -> None:
    if "float" in dtype.name:
        values = values.astype(np.float64)
        values = values[np.isfinite(values)]
    if values.size == 0:
        return
    with np.errstate(invalid="ignore"):
        extremes = values.min(), values.max()
    for number in extremes:
        try:
            full((), number, dtype=dtype)
        except Error:
            raise Error(f"asarray: the number {number} overflows {dtype.name}") from None


def _array_of_numbers(data: Any, dtype: DType | None) -> tuple[NDArray[Any], DType]:
    """A number or nested lists as an array, and the dtype that the tensor is to have."""
    values = _exact_array(data)
    if dtype is None:
        dtype = _default_dtype(values, isinstance(data, np.generic))
    _check_range(values, dtype)
    return values.astype(getattr(np, dtype.name, np.float64), copy=False), dtype


def _share(data: Any, dtype: DType | None, device: str | None) -> Tensor:
    if not hasattr(data, "__dlpack__"):
        raise ValueError("asarray: copy=False needs an array, since numbers and lists are copied")
    tensor = data if isinstance(data, Tensor) else _core.from_dlpack(data)
    if dtype not in (None, tensor.dtype) or device not in (None, tensor.device):
        raise ValueError("asarray: copy=False cannot change the dtype or the device")
    return tensor


def asarray(
    data: Any, *, dtype: Any = None, device: str | None = None, copy: bool | None = None
) -> Tensor:
    """A tensor of what `data` holds now: an array, a number or nested lists of numbers.

    An array is copied on its device, unless `copy` is False. Numbers and lists go to the default
    device, and their floats become the default float. A number that its dtype can't hold is an
    error.
    """
    if dtype is not None:
        dtype = _dtype(dtype)
    if device is not None:
        device = full((), 0, device=device).device  # Its full name.
    if copy is False:
        return _share(data, dtype, device)
    if isinstance(data, np.generic) or not hasattr(data, "__dlpack__"):
        data, dtype = _array_of_numbers(data, dtype)
        device = device or full((), 0).device
    is_ready = isinstance(data, Tensor) and not copy and device in (None, data.device)
    tensor: Tensor = data if is_ready else _copy(data, device or "")
    return tensor if dtype in (None, tensor.dtype) else astype(tensor, dtype)


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """Shares the memory of a NumPy, PyTorch, JAX or CuPy array, or copies it if asked to."""
    shared = _core.from_dlpack(x)
    return shared if device is None and not copy else asarray(shared, device=device, copy=copy)
