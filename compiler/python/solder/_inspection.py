"""The array API standard's questions about dtypes and about the library."""

from typing import Any, NamedTuple

from solder._core import (
    DType,
    Tensor,
    _can_cast,
    _dtype,
    _finfo,
    _iinfo,
    _isdtype,
    default_float,
    devices,
)
from solder._ops import full

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

_Kind = DType | str | tuple[DType | str, ...]


class FloatInfo(NamedTuple):
    """What `finfo` gives."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType


class IntegerInfo(NamedTuple):
    """What `iinfo` gives."""

    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(given: Any) -> DType:
    is_array = isinstance(given, Tensor) or (
        hasattr(given, "__dlpack__") and not isinstance(given, type)
    )
    return _dtype(given.dtype if is_array else given)


def finfo(type: Any, /) -> FloatInfo:
    """The range and precision of a float dtype, or of a tensor's."""
    return FloatInfo(*_finfo(_dtype_of(type)))


def iinfo(type: Any, /) -> IntegerInfo:
    """The range of an integer dtype, or of a tensor's."""
    return IntegerInfo(*_iinfo(_dtype_of(type)))


def can_cast(from_: Any, to: Any, /) -> bool:
    """Whether `to` is of the same kind as a dtype or a tensor's, and holds all its values."""
    return _can_cast(_dtype_of(from_), to)


def isdtype(dtype: DType, kind: _Kind) -> bool:
    """Whether `dtype` is a given one, or of a kind such as 'integral' or 'real floating'.

    A tuple stands for any of its members.
    """
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    return _isdtype(dtype, kind) if isinstance(kind, str) else _dtype(dtype) == _dtype(kind)


def _is_standard(dtype: DType) -> bool:
    return not isdtype(dtype, "real floating") or finfo(dtype).bits >= 32


class Info:
    """What `__array_namespace_info__` gives. Every device has every dtype."""

    def capabilities(self) -> dict[str, bool | int]:
        """Which optional parts of the standard there are."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 16}

    def default_device(self) -> str:
        """Where numbers and lists go."""
        return full((), 0).device

    def devices(self) -> tuple[str, ...]:
        """The devices present."""
        return tuple(devices())

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        """The dtypes of results that no tensor decides on."""
        full((), 0, device=device)  # Refuses an unknown device.
        return {"real floating": default_float(), "integral": DType.int64, "indexing": DType.int64}

    def dtypes(self, *, device: str | None = None, kind: _Kind | None = None) -> dict[str, DType]:
        """The standard's dtypes by name, or those of a kind."""
        full((), 0, device=device)
        return {
            dtype.name: dtype
            for dtype in DType
            if _is_standard(dtype) and (kind is None or isdtype(dtype, kind))
        }


def __array_namespace_info__() -> Info:
    """The library's capabilities, devices and dtypes."""
    return Info()
