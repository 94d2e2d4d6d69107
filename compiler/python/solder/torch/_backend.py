"""The torch.compile back end: the one place that orders its steps."""

import copy
import functools
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from unittest import mock

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._inductor import config as inductor_config

from solder._core import Error
from solder._options import check_options, format_options
from solder.torch._aliases import mark_reads_by_address, return_views_of_inputs
from solder.torch._autograd import own_gradients
from solder.torch._biases import split_off_biases
from solder.torch._cache import caching
from solder.torch._checks import check_divisors
from solder.torch._control_flow import compile_bodies, inline_regions
from solder.torch._decompositions import corrections, decompositions
from solder.torch._dropout import fusable_dropouts, reserve_numbers
from solder.torch._effects import remove_dead_code
from solder.torch._emit import Emitter
from solder.torch._foreach import split_lists
from solder.torch._function import Function
from solder.torch._gains import mark_gains
from solder.torch._graph import first_argument, is_view
from solder.torch._lowering import Lowering
from solder.torch._masks import lay_out_masks, simplify_masks
from solder.torch._matmul import choose_products, is_faster, is_possible
from solder.torch._mutation import (
    CUSTOM_WRITE,
    IN_PLACE_FORMS,
    write_before_barriers,
    write_in_place,
)
from solder.torch._partition import Region, partition
from solder.torch._products import align_products
from solder.torch._programs import Launcher, Settings, compile_all, distinct, make_request
from solder.torch._replay import Replay, Replayer, run_backward_plainly
from solder.torch._report import HISTORY, GraphReport
from solder.torch._results import split_results
from solder.torch._rewrites import merge_equal_nodes, remove_needless_copies
from solder.torch._saving import CompiledGraph
from solder.torch._sparsity import skip_zeros
from solder.torch._streams import order_streams
from solder.torch._trace import Trace
from solder.torch._training import split_passes

_MODES: dict[str, dict[str, Any]] = {
    "default": {},
    "reduce-overhead": {"replays": True},
    "max-autotune": {"tunes": True, "replays": True},
    "max-autotune-no-cudagraphs": {"tunes": True},
}


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="solder")` calls.

    `options` are Solder's compiler options; `host_device`, which runs the CPU's tensors; and
    `products`, which says who runs matrix products.
    """
    settings = _settings(options, mode)
    inline_regions(module)
    order_streams(module)
    lay_out_masks(module)
    with (
        # Otherwise PyTorch drops unused draws, and gives checkpointed ones their own generator.
        inductor_config.patch(fallback_random=True),
        # It misplaces a slice that a custom op writes to, if the sliced tensor has an offset.
        mock.patch("torch._higher_order_ops.auto_functionalize.try_use_slice", return_value=None),
        own_gradients(),
        caching(module, example_inputs, settings),
    ):
        return aot_autograd(**_aot_arguments(settings))(module, example_inputs)


def aot_arguments(options: Mapping[str, Any] | None = None) -> dict[str, Any]:
    return _aot_arguments(_settings(options))


def _settings(options: Mapping[str, Any] | None, mode: str | None = None) -> Settings:
    if (mode := mode or "default") not in _MODES:
        raise ValueError(f"mode is one of {', '.join(_MODES)}, not {mode!r}")
    options = dict(options or {})
    own = options.pop("host_device", "cpu"), options.pop("products", "auto")
    settings = Settings(*own, format_options(options), **_MODES[mode])
    if settings.products not in ("auto", "solder", "torch"):
        raise ValueError(f"products is 'auto', 'solder' or 'torch', not {settings.products!r}")
    if settings.host_device not in ("cpu", "cuda-sim"):
        raise ValueError(f"host_device is 'cpu' or 'cuda-sim', not {settings.host_device!r}")
    check_options(settings.compiler_options)
    return settings


def _aot_arguments(settings: Settings) -> dict[str, Any]:
    compile_pass = functools.partial(_compile, settings, Replayer())
    return {
        "decompositions": decompositions() | corrections(),
        "partition_fn": functools.partial(_split_passes, settings),
        "inference_compiler": functools.partial(compile_pass, "inference"),
        "fw_compiler": functools.partial(compile_pass, "forward"),
        "bw_compiler": functools.partial(compile_pass, "backward"),
        "keep_inference_input_mutations": True,
    }


def _rewrite(settings: Settings, graph: fx.Graph, is_inference: bool = False) -> None:
    mark_reads_by_address(graph)
    remove_needless_copies(graph)

    def is_gpu(tensor: torch.Tensor) -> bool:
        return tensor.is_cuda or settings.host_device == "cuda-sim"

    if settings.products == "auto" and is_inference:
        mark_gains(graph)
    if settings.products != "solder":
        align_products(graph, is_gpu)
    split_off_biases(graph, is_gpu)
    merge_equal_nodes(graph)
    simplify_masks(graph)


def _split_passes(
    settings: Settings, joint: fx.GraphModule, inputs: Any, **arguments: Any
) -> tuple[fx.GraphModule, fx.GraphModule]:
    _rewrite(settings, joint.graph)
    skip_zeros(joint.graph)
    return split_passes(joint, inputs, **arguments)


def _compile(
    settings: Settings, replayer: Replayer, kind: str, module: fx.GraphModule, _: Any
) -> CompiledGraph:
    if kind == "inference":
        _rewrite(settings, module.graph, is_inference=True)
    if kind != "backward":
        return_views_of_inputs(module.graph)
        check_divisors(module.graph)
    reports: list[GraphReport] = []
    function: Callable[[list[Any]], Any]
    if settings.replays and (plan := replayer.plan(kind, module)):
        function = Replay(_lower(settings, kind, module, reports), plan)
    else:
        function = _lower_with_dropouts(settings, kind, module, reports)
        if replayer.gpu is not None:
            function = functools.partial(run_backward_plainly, replayer.gpu, function)
    HISTORY.extend(reports)
    return CompiledGraph(function, settings, reports)


def _compile_body(
    settings: Settings, kind: str, reports: list[GraphReport], body: fx.GraphModule
) -> Callable[[list[Any]], Any]:
    body = _copy_of(body)  # The other pass may have it too.
    _rewrite(settings, body.graph)
    if kind != "backward":
        check_divisors(body.graph)
    return _lower_with_dropouts(settings, kind, body, reports)


def _lower_with_dropouts(
    settings: Settings, kind: str, module: fx.GraphModule, reports: list[GraphReport]
) -> Callable[[list[Any]], Any]:
    if not fusable_dropouts(module.graph):
        return _lower(settings, kind, module, reports)
    # Both are compiled now, since the first call that needs the plain one may be under capture.
    plain = _lower(settings, kind, _copy_of(module), [])
    may_fuse = reserve_numbers(module.graph)
    return functools.partial(_run_either, may_fuse, _lower(settings, kind, module, reports), plain)


def _run_either(test: Any, then: Function, otherwise: Function, arguments: list[Any]) -> Any:
    return (then if test(arguments) else otherwise)(arguments)


def _copy_of(module: fx.GraphModule) -> fx.GraphModule:
    return fx.GraphModule(module, copy.deepcopy(module.graph))


def _lower(
    settings: Settings, kind: str, module: fx.GraphModule, reports: list[GraphReport]
) -> Function:
    if settings.products == "solder":
        choose_products(module.graph, is_possible)
    elif settings.products == "auto" and kind == "inference" and settings.host_device == "cpu":
        choose_products(module.graph, is_faster)
    split_lists(module.graph)
    split_results(module)
    remove_dead_code(module.graph)
    write_before_barriers(module.graph)
    compile_bodies(module, functools.partial(_compile_body, settings, kind, reports))
    lowering = Lowering(module.graph)
    while (function := _assemble(settings, kind, module, lowering, reports)) is None:
        pass
    return function


def _assemble(
    settings: Settings,
    kind: str,
    module: fx.GraphModule,
    lowering: Lowering,
    reports: list[GraphReport],
) -> Function | None:
    """Gives None if Solder refused a region, whose nodes `lowering` now leaves to PyTorch."""
    steps = partition(lowering)
    in_place = write_in_place(lowering, steps)
    targets, folded = in_place.targets, in_place.copies
    traces = {}
    for region in (step for step in steps if isinstance(step, Region)):
        try:
            traces[region] = Trace(lowering.symbols, region.inputs, region.nodes, region.outputs)
        except Error as refusal:
            _give_up(region, refusal, lowering)
            return None
    requests = {region: make_request(region, trace, targets) for region, trace in traces.items()}
    results = compile_all(list(requests.values()), settings)
    launchers = {key: result for key, result in results.items() if isinstance(result, Launcher)}
    if len(launchers) < len(results):
        for region, request in requests.items():
            if isinstance(error := results[request], Error):
                _give_up(region, error, lowering)
        return None

    emitter = Emitter(module, lowering)
    for step in steps:
        if isinstance(step, Region):
            emitter.add_region(step, traces[step], launchers[requests[step]], targets)
        elif step in folded:
            emitter.add_alias(step, first_argument(step))
        elif step.target is CUSTOM_WRITE:
            emitter.add_custom_write(step, in_place.overwritten.get(step, ()))
        elif step in in_place.overwritten:
            emitter.add_node(step, IN_PLACE_FORMS[step.target])
        else:
            emitter.add_node(step, step.meta.get("replacement"))

    fused = folded.union(*(region.nodes for region in traces))
    views = [node for node in lowering.lowered if is_view(node) and node not in fused]
    kept = Counter((_name(n), reason) for n, reason in lowering.kept.items() if n not in folded)
    programs = tuple(request.trace for request in distinct(launchers))
    reports.append(GraphReport(kind, len(fused), len(views), dict(kept), len(traces), programs))
    return emitter.finish()


def _give_up(region: Region, error: Error, lowering: Lowering) -> None:
    warnings.warn(f"Solder leaves a region to PyTorch: {error}", RuntimeWarning, stacklevel=1)
    for node in region.nodes:
        if not is_view(node):
            lowering.keep(node, f"Solder refused its region: {error}")


def _name(node: fx.Node) -> str:
    is_op = isinstance(node.target, torch._ops.OperatorBase)
    return str(node.target) if is_op else getattr(node.target, "__name__", str(node.target))
