"""A compiled graph in the form that AOTAutograd's cache stores: its Python code, and its traces.

The machine code for the traces is in Solder's own cache, which knows what processor it suits.
"""

import importlib
import io
import operator
import pickle
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch
from torch import fx
from torch._functorch._aot_autograd.autograd_cache import BypassAOTAutogradCache
from torch._inductor.output_code import OutputCode
from torch._subclasses.fake_tensor import unset_fake_temporarily

from solder._core import Error
from solder.torch._programs import Launcher, Request, Settings, compile_all
from solder.torch._report import HISTORY, GraphReport


def _find_op(name: str) -> Any:
    return operator.attrgetter(name)(torch.ops)


class _Writer(pickle.Pickler):
    """Sets the programs' requests aside, so that they can be compiled side by side."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.requests: dict[Request, int] = {}

    def persistent_id(self, part: Any) -> int | None:
        if not isinstance(part, Launcher):
            return None
        return self.requests.setdefault(part.request, len(self.requests))

    def reducer_override(self, part: Any) -> Any:
        if isinstance(part, ModuleType):
            return importlib.import_module, (part.__name__,)
        if isinstance(part, torch._ops.OpOverload):
            return _find_op, (str(part),)
        if isinstance(part, fx.GraphModule):
            raise BypassAOTAutogradCache("loading a graph would trace it anew")
        return NotImplemented


class _Reader(pickle.Unpickler):
    def __init__(self, code: bytes, launchers: Sequence[Any]) -> None:
        super().__init__(io.BytesIO(code))
        self._launchers = launchers

    def persistent_load(self, index: int) -> Any:
        return self._launchers[index]


class CompiledGraph(OutputCode):
    """What the back end gives AOTAutograd for a graph."""

    def __init__(
        self, function: Callable[[list[Any]], Any], settings: Settings, reports: list[GraphReport]
    ) -> None:
        super().__init__()
        self._function, self._settings, self._reports = function, settings, reports
        self._boxed_call = True

    def __call__(self, arguments: Any) -> Any:
        return self._function(arguments)

    def prepare_for_serialization(self) -> None:
        """AOTAutograd calls this on a copy."""
        reasons = (reason for report in self._reports for _, reason in report.kept)
        if any(reason.startswith("Solder refused its region") for reason in reasons):
            raise BypassAOTAutogradCache("another process may be able to compile every region")
        file = io.BytesIO()
        writer = _Writer(file)
        with unset_fake_temporarily():  # Pickling a constant copies it from its GPU.
            writer.dump(self._function)
        self._code, self._requests = file.getvalue(), list(writer.requests)
        del self._function

    def post_compile(self, example_inputs: Any, constants: Any, graph_kwargs: Any) -> None:
        """Follows a hit in the cache. After an exception, AOTAutograd compiles the graph anew."""
        results = compile_all(self._requests, self._settings)
        for result in results.values():
            if isinstance(result, Error):
                raise result
        with unset_fake_temporarily():
            loaded = _Reader(self._code, [results[request] for request in self._requests]).load()

        def first_call(arguments: list[Any]) -> Any:
            HISTORY.extend(self._reports)
            self._function = loaded
            return loaded(arguments)

        self._function = first_call
