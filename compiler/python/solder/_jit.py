"""Functions that are traced once."""

import functools
import numbers
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar, overload

from solder._core import Function, Tensor, is_tracing
from solder._options import check_options, format_options

_Result = TypeVar("_Result")


def _identity(value: object) -> object:
    """Tells apart constants that compare equal but trace differently, such as (2,) and (2.0,)."""
    if isinstance(value, (tuple, frozenset)):
        return type(value), tuple(map(_identity, value))
    return type(value), repr(value) if isinstance(value, numbers.Real) else None


class _Variant:
    """The function for one choice of its keyword arguments."""

    def __init__(self, call: Callable[..., Any], function: Function) -> None:
        self.call, self.function = call, function
        self.result_type: type | None = None

    def trace(self, inputs: list[Tensor]) -> Sequence[Tensor]:
        result = self.call(*inputs)
        outputs = result if isinstance(result, (tuple, list)) else [result]
        if not all(isinstance(output, Tensor) for output in outputs):
            raise TypeError("a jit function returns a tensor, or a tuple or list of tensors")
        if self.result_type not in (None, type(result)):
            raise TypeError("a jit function returns the same type for every input")
        self.result_type = type(result)
        return outputs

    def pack(self, outputs: list[Tensor]) -> Any:
        if self.result_type is Tensor:
            return outputs[0]
        make: Any = getattr(self.result_type, "_make", self.result_type)  # Named tuples too.
        return make(outputs)


class Jitted(Generic[_Result]):
    """What `jit` gives."""

    def __init__(
        self, function: Callable[..., _Result], varying: Sequence[tuple[int, int]], settings: str
    ) -> None:
        functools.update_wrapper(self, function)
        self._function = function

        @functools.lru_cache(maxsize=256)
        def variant(identity: object, /, **constants: Any) -> _Variant:
            return _Variant(functools.partial(function, **constants), Function(varying, settings))

        self._variant = variant

    def __call__(self, *inputs: Any, **constants: Any) -> _Result:
        if is_tracing():
            return self._function(*inputs, **constants)
        variant = self._find(constants)
        result: _Result = variant.pack(variant.function.run(variant.trace, inputs))
        return result

    def explain(self, *inputs: Any, **constants: Any) -> str:
        """The kernels of such a call, their schedules, and why each fusion ended."""
        variant = self._find(constants)
        return variant.function.explain(variant.trace, inputs)

    def _find(self, constants: dict[str, Any]) -> _Variant:
        for name, value in constants.items():
            if hasattr(value, "__dlpack__"):
                raise TypeError(f"pass the tensor {name!r} by position; keywords are constants")
        return self._variant(_identity(tuple(constants.values())), **constants)


@overload
def jit(
    function: Callable[..., _Result],
    /,
    *,
    varying: Sequence[tuple[int, int]] = (),
    **options: object,
) -> Jitted[_Result]: ...
@overload
def jit(
    *, varying: Sequence[tuple[int, int]] = (), **options: object
) -> Callable[[Callable[..., _Result]], Jitted[_Result]]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    varying: Sequence[tuple[int, int]] = (),
    **options: object,
) -> Any:
    """Traces `function` at its first call, and runs it as fused kernels from then on.

    Positional arguments are tensors, other libraries' arrays, or numbers that may change freely.
    Keyword arguments are constants: each choice of them is traced anew. `varying` lists the
    (argument, axis) pairs whose sizes change between calls; any other size is fixed until it is
    seen to change. `options` are the compiler's, such as `batch_invariant=True`.
    """
    settings = format_options(options)
    check_options(settings)
    decorate = functools.partial(Jitted, varying=tuple(varying), settings=settings)
    return decorate if function is None else decorate(function)
