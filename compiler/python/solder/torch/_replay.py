"""Runs graphs as CUDA graphs, through the trees that Inductor uses.

The trees copy inputs to fixed addresses, record again when a parameter has moved,
and run a graph plainly if it writes to an input that they would have copied.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.cudagraphs import (
    find_input_mutations,
    get_device_node_mapping,
    get_stack_traces,
)
from torch._guards import TracingContext
from torch._inductor.cudagraph_utils import (
    get_placeholder_info,
    log_cudagraph_skip_and_bump_counter,
)
from torch._inductor.utils import count_tangents, get_first_incompatible_cudagraph_node

from solder.torch._control_flow import CONTROL_FLOW
from solder.torch._function import Function
from solder.torch._graph import aten, example
from solder.torch._programs import Launcher
from solder.torch._symbols import estimate

# These wait for the GPU, or read the host's memory.
_UNRECORDABLE = (*CONTROL_FLOW, aten._unique.default)


def obstacle(module: fx.GraphModule) -> str | None:
    """What in a graph can't be recorded, apart from its devices."""
    if node := get_first_incompatible_cudagraph_node(module):
        return f"the op {node.target}"
    for node in module.graph.nodes:
        value = example(node)
        uses_streams = getattr(node.target, "namespace", None) in ("solder", "streams")
        if node.target in _UNRECORDABLE or uses_streams:
            return f"the op {node.target}"
        if node.op == "placeholder" and not isinstance(value, (torch.Tensor, torch.SymInt, int)):
            return "an input that is no tensor or integer"
        if node.op == "placeholder" and isinstance(value, torch.Tensor) and _overlaps(value):
            return "an input that overlaps itself"
    return None


def _overlaps(x: torch.Tensor) -> bool:
    """Other than by a stride of 0, which the trees' copy allows for."""
    if x.layout != torch.strided:
        return True
    axes = sorted(zip(map(estimate, x.stride()), map(estimate, x.shape), strict=True))
    steps = [(stride, size) for stride, size in axes if stride and size > 1]
    return any(outer < inner * size for (inner, size), (outer, _) in itertools.pairwise(steps))


@dataclass
class Replayer:
    """Serves the passes of one of Dynamo's graphs."""

    # Where the forward pass is recorded, if it is.
    gpu: int | None = None

    def plan(self, kind: str, module: fx.GraphModule) -> dict[str, Any] | None:
        """The trees' arguments for a graph that isn't lowered yet, or None if it can't replay."""
        devices = list(get_device_node_mapping(module))
        is_backward = kind == "backward"
        if all(device.type != "cuda" for device in devices) or (is_backward and self.gpu is None):
            return None
        if reason := "several devices" if len(devices) > 1 else obstacle(module):
            log_cudagraph_skip_and_bump_counter(f"skipping cudagraphs due to {reason}")
            return None
        self.gpu = devices[0].index
        metadata: Any = TracingContext.get().fw_metadata
        fixed = range(count_tangents(module)) if is_backward else metadata.static_input_indices
        return {
            "static_input_idxs": list(fixed),
            "device_index": self.gpu,
            "is_backward": is_backward,
            "is_inference": kind == "inference",
            "stack_traces": get_stack_traces(module),
            "placeholders": tuple(get_placeholder_info(module.graph)),
            "mutated_input_idxs": tuple(find_input_mutations(module.graph)),
        }


class Replay:
    """Is recorded at its second call with the same sizes."""

    def __init__(self, function: Function, plan: dict[str, Any]) -> None:
        from torch._inductor.compile_fx import cudagraphify  # It takes long to import.

        self._function, self._plan = function, plan
        held = function.attributes.values()
        constants = tuple(each for each in held if isinstance(each, torch.Tensor))
        self._launcher = next((each for each in held if isinstance(each, Launcher)), None)
        self._run = cudagraphify(function, constants=constants, **plan)

    def __call__(self, arguments: list[Any]) -> Any:
        if self._launcher is not None:
            self._launcher.program.poll()  # Reports an index out of range in an earlier replay.
        return self._run(arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Replay, (self._function, self._plan)


def run_backward_plainly(gpu: int, function: Any, arguments: list[Any]) -> Any:
    """The trees keep a forward pass's results until they hear that its backward pass has begun."""
    from torch._inductor.cudagraph_trees import get_manager

    if manager := get_manager(gpu, create_if_none_exists=False):
        manager.set_to_running_backward()
    return function(arguments)
