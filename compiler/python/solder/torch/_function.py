"""The Python function that runs a graph."""

from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

import torch
from torch import fx


class Function:
    """Takes its arguments as one list and empties it, to free them early.

    `source` defines `forward(self, arguments)`, for a `self` that has the `attributes`.
    """

    def __init__(self, source: str, names: dict[str, Any], attributes: Mapping[str, Any]) -> None:
        self._source, self._names, self.attributes = source, names, attributes
        self._holder = SimpleNamespace(**attributes)
        self._forward = fx.graph_module._forward_from_src(source, names)

    def __call__(self, arguments: list[Any]) -> Any:
        if not torch._C._is_any_autocast_enabled():
            return self._forward(self._holder, arguments)
        with torch._C._DisableAutocast():  # The graph holds its casts already.
            return self._forward(self._holder, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self._source, self._names, self.attributes)
