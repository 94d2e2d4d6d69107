"""What an object holds, so that a `jit` method can tell when an attribute has been set anew."""

import functools
import operator
import weakref
from collections import deque
from types import FunctionType, MappingProxyType, MethodType, ModuleType

from solder._core import Tensor

_OPAQUE = (Tensor, int, float, str, type, ModuleType, FunctionType)
_CONTAINERS = (dict, tuple, list, MethodType)
_END = object()


def _items_of(holder: object) -> list[object]:
    if isinstance(holder, (dict, MappingProxyType)):
        return [*holder, *holder.values()]
    if isinstance(holder, (tuple, list, set, frozenset, deque)):
        return list(holder)
    if isinstance(holder, MethodType):
        return [holder.__self__, holder.__func__]
    if isinstance(holder, functools.partial):
        return [holder.func, holder.args, holder.keywords]
    return []


def _parts_of(holder: object) -> list[object]:
    parts = _items_of(holder)
    if type(holder) in (dict, tuple, list, set, MethodType):
        return parts
    # What pickling would save: the instance's dict and slots.
    try:
        state = object.__getstate__(holder)
    except TypeError:
        state = getattr(holder, "__dict__", None)
    tables = [table or {} for table in (state if isinstance(state, tuple) else (state,))]
    if "__wrapped__" in tables[0]:  # A decorated function, whose caches come and go.
        return []
    parts += [part for table in tables for part in _items_of(table)]
    for kind in type(holder).__mro__[:-1]:
        parts += [value for name, value in vars(kind).items() if not name.startswith("__")]
    return parts


def _mark_of(part: object) -> object:
    """What stands for a part without keeping it alive, since it may lead back to the owner."""
    if isinstance(part, _CONTAINERS):
        return type(part)  # Its own parts follow.
    return weakref.ref(part) if type(part).__weakrefoffset__ else part


class Attributes:
    """All that an object refers to, through containers and other objects' attributes."""

    def __init__(self, owner: object) -> None:
        self._marks: list[object] = []
        # Which of the holders each is, in the order in which they were first met.
        self._numbers: list[int] = []
        numbers, waiting = {id(owner): 0}, [owner]
        while waiting:
            for part in _parts_of(waiting.pop()):
                self._marks.append(_mark_of(part))
                if isinstance(part, _OPAQUE):
                    continue
                if id(part) not in numbers:
                    waiting.append(part)
                self._numbers.append(numbers.setdefault(id(part), len(numbers)))
            self._marks.append(_END)

    def are(self, other: "Attributes") -> bool:
        mine, theirs = self._marks, other._marks
        is_alike = len(mine) == len(theirs) and self._numbers == other._numbers
        return is_alike and all(map(operator.is_, mine, theirs))
