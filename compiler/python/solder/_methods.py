"""NumPy's methods and Python's protocols for `Tensor`. Importing this module adds them."""

import functools
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NoReturn

from solder import _ops
from solder._arrays import asarray
from solder._core import Tensor, is_tracing
from solder._inspection import API_VERSIONS

_added: set[str] = set()


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    function.__qualname__ = f"Tensor.{function.__name__}"
    setattr(Tensor, function.__name__, function)
    _added.add(function.__name__)
    return function


def _forward(name: str) -> None:
    function = getattr(_ops, name)

    def method(self: Tensor, *arguments: Any, **keywords: Any) -> Any:
        return function(self, *arguments, **keywords)

    method.__name__, method.__doc__ = name, f"`solder.{name}` of this tensor."
    _method(method)


for _name in _ops._METHODS:
    _forward(_name)


def _one_sequence(items: tuple[Any, ...]) -> Any:
    """Takes `f(2, 3)` as `f((2, 3))`."""
    return items[0] if len(items) == 1 and isinstance(items[0], Sequence) else items


@_method
def reshape(self: Tensor, *shape: Any) -> Tensor:
    """The same elements in another shape, given as sizes or as one tuple."""
    return _ops.reshape(self, _one_sequence(shape))


@_method
def flatten(self: Tensor) -> Tensor:
    """The elements along one axis, in row-major order."""
    return _ops.reshape(self, self.size)


@_method
def ravel(self: Tensor) -> Tensor:
    """The same as `flatten`."""
    return self.flatten()


@_method
def transpose(self: Tensor, *axes: Any) -> Tensor:
    """The axes in this order, or reversed. As in NumPy, it names them all."""
    return _ops.permute_dims(self, _one_sequence(axes) or range(self.ndim)[::-1])


@_method
def swapaxes(self: Tensor, axis1: int, axis2: int) -> Tensor:
    """Swaps two axes."""
    if not all(-self.ndim <= axis < self.ndim for axis in (axis1, axis2)):
        raise IndexError(f"swapaxes: a tensor of rank {self.ndim} lacks axis {axis1} or {axis2}")
    order = list(range(self.ndim))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return _ops.permute_dims(self, order)


@_method
def take(self: Tensor, indices: Any, axis: int | None = None) -> Tensor:
    """The slices at these positions along an axis, or the flattened tensor's elements."""
    if isinstance(indices, (list, tuple)):
        indices = asarray(indices, dtype=None if indices else int, device=self.device)
    return _ops.take(self, indices, axis)


@_method
def var(self: Tensor, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The variance, which divides by the count less `ddof`."""
    return _ops.var(self, axis, keepdims=keepdims, correction=ddof)


@_method
def std(self: Tensor, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The standard deviation, which divides by the count less `ddof`."""
    return _ops.std(self, axis, keepdims=keepdims, correction=ddof)


@_method
def cumsum(self: Tensor, axis: int | None = None, dtype: Any = None) -> Tensor:
    """The running sum along an axis, or of the flattened tensor."""
    return _ops.cumulative_sum(self.flatten() if axis is None else self, axis, dtype=dtype)


@_method
def cumprod(self: Tensor, axis: int | None = None, dtype: Any = None) -> Tensor:
    """The running product along an axis, or of the flattened tensor."""
    return _ops.cumulative_prod(self.flatten() if axis is None else self, axis, dtype=dtype)


@_method
def copy(self: Tensor) -> Tensor:
    """The elements as they are now, in memory that no other library shares."""
    return _ops.positive(self) if is_tracing() else asarray(self, copy=True)


@_method
def __format__(self: Tensor, spec: str) -> str:
    if spec and self.ndim > 0:
        raise TypeError(f"the format {spec!r} takes a tensor without axes, not {self.shape}")
    return format(self.item(), spec) if spec else str(self)


@_method
def __reduce__(self: Tensor) -> tuple[Any, ...]:
    return functools.partial(asarray, dtype=self.dtype.name, device=self.device), (self.numpy(),)


@_method
def __setitem__(self: Tensor, key: object, value: object) -> NoReturn:
    raise TypeError("a tensor can't be changed; for x[i] = v, write x = x.at[i].set(v)")


@_method
def __array_namespace__(self: Tensor, /, *, api_version: str | None = None) -> ModuleType:
    if api_version is not None and api_version not in API_VERSIONS:
        raise ValueError(f"api_version {api_version!r} is not one of {', '.join(API_VERSIONS)}")
    return sys.modules["solder"]


@_method
def __array_function__(
    self: Tensor, function: Any, types: object, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    # `np.mean(x)` would call `x.mean` with NumPy's own keywords, so it gets an array.
    if function.__name__ in _added | {"amax", "amin", "around"}:
        arguments = tuple(map(_as_numpy, arguments[:1])) + arguments[1:]
        keywords = {name: _as_numpy(x) if name == "a" else x for name, x in keywords.items()}
    return getattr(function, "_implementation", function)(*arguments, **keywords)


def _as_numpy(value: object) -> object:
    return value.numpy() if isinstance(value, Tensor) else value
