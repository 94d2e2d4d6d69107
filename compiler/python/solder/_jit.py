"""Functions that are traced once."""

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Generic, TypeVar, overload

import numpy as np

from solder._attributes import Attributes
from solder._core import DType, Function, Profile, Tensor, is_tracing
from solder._options import check_options, format_options
from solder._trees import flatten, sequence_of, unflatten

_Result = TypeVar("_Result")
_Answer = TypeVar("_Answer")

# The types of arguments that need no flattening. Other libraries' arrays join as they are met.
_input_types: set[type] = {Tensor, bool, int, float}


def _is_array(value: object) -> bool:
    return hasattr(type(value), "__dlpack__") and not isinstance(value, np.generic)


def _is_input(value: object) -> bool:
    """For what is passed by position."""
    if value is None or isinstance(value, (str, DType)):
        return False
    if not _is_array(value) and not hasattr(type(value), "__float__"):
        raise TypeError(
            f"a jit function can't take a {type(value).__name__} by position; pass a constant by "
            "keyword, and tensors in a tuple, a list or a dict"
        )
    _input_types.add(type(value))
    return True


def _is_output(value: object) -> bool:
    if value is not None and not isinstance(value, Tensor):
        raise TypeError(
            "a jit function returns a tensor, or tuples, lists and dicts of tensors and None, "
            f"not a {type(value).__name__}"
        )
    return value is not None


class _Variant:
    """The function for one layout of its arguments, with the constants among them.

    Without a layout, the arguments are the inputs themselves.
    """

    def __init__(self, layout: tuple[Hashable, Hashable] | None, function: Function) -> None:
        self.layout, self.function = layout, function
        # A type stands for a tensor, or for a flat sequence, whose length may follow the sizes.
        self.results: Any = None

    def trace(self, body: Callable[..., Any], inputs: list[Tensor]) -> Sequence[Tensor]:
        arguments, keywords = inputs, {}
        if self.layout is not None:
            leaves = iter(inputs)
            arguments, keywords = [unflatten(part, leaves) for part in self.layout]
        result = body(*arguments, **keywords)
        outputs: list[Tensor] = []
        results: Any = flatten(result, _is_output, outputs)
        parts = result if isinstance(result, (tuple, list)) else [result]
        if all(isinstance(part, Tensor) for part in parts):
            results = type(result)
        if self.results not in (None, results):
            raise TypeError("a jit function returns the same containers for every input")
        self.results = results
        return outputs

    def pack(self, outputs: list[Tensor]) -> Any:
        if self.results is Tensor:
            return outputs[0]
        if isinstance(self.results, type):
            return sequence_of(self.results, outputs)
        return unflatten(self.results, iter(outputs))


class _Variants:
    """The traces of one function, or of a method for one object."""

    def __init__(self, varying: Sequence[tuple[int, int]], settings: str) -> None:
        def make(layout: tuple[Hashable, Hashable] | None) -> _Variant:
            return _Variant(layout, Function(varying, settings))

        self._plain = make(None)
        self._others = functools.lru_cache(maxsize=256)(make)

    def find(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[_Variant, tuple[Any, ...]]:
        """The variant for a call, and the inputs among its arguments."""
        if not keywords and _input_types.issuperset(map(type, arguments)):
            return self._plain, arguments
        inputs: list[Any] = []
        layout = flatten(arguments, _is_input, inputs), flatten(keywords, _is_array, inputs)
        # Flattening may have met a new type of input.
        is_plain = not keywords and _input_types.issuperset(map(type, arguments))
        return self._plain if is_plain else self._others(layout), tuple(inputs)


class Jitted(Generic[_Result]):
    """What `jit` gives."""

    def __init__(
        self, function: Callable[..., _Result], varying: Sequence[tuple[int, int]], settings: str
    ) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._new_variants = functools.partial(_Variants, varying, settings)
        self._variants = self._new_variants()
        self._is_method = True
        self._by_owner: dict[int, tuple[Attributes, _Variants]] = {}

    def __call__(self, /, *arguments: Any, **keywords: Any) -> _Result:
        if is_tracing():
            return self._function(*arguments, **keywords)
        variant, inputs = self._find(arguments, keywords)
        trace = functools.partial(variant.trace, self._function)
        result: _Result = variant.pack(variant.function.run(trace, inputs))
        return result

    def explain(self, /, *arguments: Any, **keywords: Any) -> str:
        """The kernels of such a call, their schedules, and why each fusion ended."""
        return self._ask(Function.explain, arguments, keywords)

    def explain_json(self, /, *arguments: Any, **keywords: Any) -> str:
        """What `explain` says, as a JSON object."""
        return self._ask(Function.explain_json, arguments, keywords)

    def profile(self, /, *arguments: Any, **keywords: Any) -> Profile:
        """Each kernel's time in such a call, beside its floor. It makes the call many times."""
        return self._ask(Function.profile, arguments, keywords)

    def save_trace(self, /, *arguments: Any, **keywords: Any) -> str:
        """The JSON trace of such a call. Captured tensors are inputs after the function's own."""
        return self._ask(Function.save_trace, arguments, keywords)

    def __set_name__(self, kind: type, name: str) -> None:
        """A function that is only kept in a class takes no `self`."""
        home, _, own = getattr(self._function, "__qualname__", "").rpartition(".")
        self._is_method = home.rpartition(".")[2] not in ("", "<locals>") and own != "<lambda>"

    def __get__(self, owner: object, kind: type | None = None) -> "Jitted[_Result]":
        return self if owner is None or not self._is_method else _Method(self, owner)

    def _find(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[_Variant, tuple[Any, ...]]:
        return self._variants.find(arguments, keywords)

    def _ask(
        self, method: Callable[..., _Answer], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> _Answer:
        variant, inputs = self._find(arguments, keywords)
        return method(variant.function, functools.partial(variant.trace, self._function), inputs)

    def _variants_for(self, owner: object) -> _Variants:
        """A trace holds the attributes that it saw, so new ones need new traces."""
        attributes, known = Attributes(owner), self._by_owner.get(id(owner))
        if known is not None and known[0].are(attributes):
            return known[1]
        if known is None:
            try:
                weakref.finalize(owner, self._by_owner.pop, id(owner), None)
            except TypeError:
                name = type(owner).__name__
                raise TypeError(f"a jit method needs '__weakref__' among {name}'s slots") from None
        variants = self._new_variants()
        self._by_owner[id(owner)] = attributes, variants
        return variants


class _Method(Jitted[_Result]):
    """A `jit` method of one object."""

    def __init__(self, unbound: Jitted[_Result], owner: object) -> None:
        self._function = functools.partial(unbound._function, owner)
        self._unbound, self._owner = unbound, owner
        self.__doc__ = unbound.__doc__

    def __get__(self, owner: object, kind: type | None = None) -> Jitted[_Result]:
        return self

    def _find(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[_Variant, tuple[Any, ...]]:
        return self._unbound._variants_for(self._owner).find(arguments, keywords)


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

    Arguments may be nested in tuples, lists and dicts. Tensors and other libraries' arrays are
    inputs, and so are numbers that are passed by position. All else is constant: each choice of
    None, strings and numbers by keyword is traced anew. `varying` lists the
    (input, axis) pairs whose sizes change between calls; any other size is fixed until it is
    seen to change. `options` are the compiler's, such as `batch_invariant=True`.
    """
    settings = format_options(options)
    check_options(settings)
    decorate = functools.partial(Jitted, varying=tuple(varying), settings=settings)
    return decorate if function is None else decorate(function)
