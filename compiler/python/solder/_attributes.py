"""What an object holds, so that a `jit` method can tell when an attribute has been set anew."""

import operator
from types import FunctionType, ModuleType

from solder._core import Tensor

_OPAQUE = (Tensor, int, float, str, type, ModuleType, FunctionType)
_END = object()


def _parts_of(holder: object) -> list[object]:
    if isinstance(holder, dict):
        return [*holder, *holder.values()]
    if isinstance(holder, (tuple, list, set)):
        return list(holder)
    if hasattr(holder, "__wrapped__"):  # A decorated function, whose caches come and go.
        return []
    # What pickling would save: the instance's dict and slots.
    if hasattr(holder, "__dict__") or hasattr(holder, "__slots__"):
        try:
            state = object.__getstate__(holder)
        except TypeError:
            state = getattr(holder, "__dict__", None)
        tables = state if isinstance(state, tuple) else (state,)
        return [part for table in tables for part in _parts_of(table or {})]
    return []


class Attributes:
    """All that an object refers to, through containers and other objects' attributes."""

    def __init__(self, owner: object) -> None:
        self._held: list[object] = []
        seen, waiting = {id(owner)}, [owner]
        while waiting:
            for part in _parts_of(waiting.pop()):
                # Holding the owner would keep it alive.
                self._held.append(_END if part is owner else part)
                if not isinstance(part, _OPAQUE) and id(part) not in seen:
                    seen.add(id(part))
                    waiting.append(part)
            self._held.append(_END)

    def are(self, other: "Attributes") -> bool:
        mine, theirs = self._held, other._held
        return len(mine) == len(theirs) and all(map(operator.is_, mine, theirs))
