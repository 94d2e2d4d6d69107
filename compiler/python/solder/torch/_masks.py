"""Gets attention onto PyTorch's fastest kernels, whatever form its mask has.

While a model is traced it can't look at its mask, so libraries spell one out even where it hides
nothing, or only the future. A kernel with a mask skips no block, and with a mask of the wrong
layout PyTorch has no fused kernel at all.
"""

import functools
from typing import Any

import torch
import torch.nn.functional as F
from torch import fx
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._python_dispatch import _disable_current_modes

from solder.torch._graph import (
    add_call,
    aten,
    example,
    is_pointwise,
    is_view,
    named_arguments,
    set_argument,
)
from solder.torch._rules import has_rule

_FUSED = [
    getattr(aten, f"_scaled_dot_product_{kernel}{direction}").default
    for kernel in ("cudnn_attention", "efficient_attention", "flash_attention_for_cpu")
    for direction in ("", "_backward")
]
_PARAMETERS = ("query", "key", "value", "attn_mask", "dropout_p", "is_causal")
# A large score can outweigh a milder penalty. For cuDNN, PyTorch spells a boolean mask with one.
_HIDDEN = -1e9
_HIDDEN_FOR_CUDNN = -65504.0
# What the host may spend on working out a mask.
_MOST_BYTES = 1 << 30
# Ops that read nothing of the tensor that they are given, and what they fill theirs with.
_FILLS = {
    **dict.fromkeys([aten.new_zeros.default, aten.zeros_like.default], 0),
    **dict.fromkeys([aten.new_ones.default, aten.ones_like.default], 1),
}


def lay_out_masks(module: fx.GraphModule) -> None:
    """Gives the masks of Dynamo's graph dense rows, before PyTorch chooses kernels for them."""
    for part in module.modules():
        if not isinstance(part, fx.GraphModule):
            continue
        calls = part.graph.find_nodes(op="call_function", target=F.scaled_dot_product_attention)
        if any([_lay_out(call) for call in calls]):  # noqa: C419 (each call is visited)
            part.recompile()


def _needs_dense_rows(mask: torch.Tensor) -> bool:
    return mask.is_cuda and mask.ndim > 0 and not statically_known_true(mask.stride(-1) == 1)


def _lay_out(call: fx.Node) -> bool:
    named: dict[str, Any] = dict(zip(_PARAMETERS, call.args, strict=False)) | dict(call.kwargs)
    mask, graph = named.get("attn_mask"), call.graph
    # Another kernel would drop other elements.
    if mask is None or named.get("dropout_p"):
        return False
    given = mask.meta.get("example_value")
    if not isinstance(given, torch.Tensor) or given.is_nested or not _needs_dense_rows(given):
        return False
    # Of a row that a finite penalty hides wholly, only the plain formula has eager's gradient.
    if given.is_floating_point() and call.meta["example_value"].requires_grad:
        return False
    with graph.inserting_before(call):
        query, dense = named["query"], graph.call_method("contiguous", (mask,))
        if given.dtype == torch.bool:
            # With PyTorch's finite stand-in, a query that sees no key would not give 0.
            zero = graph.call_method("new_zeros", (query, ()))
            dense = graph.call_function(torch.where, (dense, zero, -torch.inf))
        else:
            query, dense = _without_hidden_rows(query, dense)
    for place, (name, value) in enumerate((named | {"query": query, "attn_mask": dense}).items()):
        if place < len(call.args):
            call.update_arg(place, value)
        else:
            call.update_kwarg(name, value)
    return True


def _without_hidden_rows(query: fx.Node, mask: fx.Node) -> tuple[fx.Node, fx.Node]:
    """A huge penalty on a whole row absorbs the plain formula's scores, so the keys count alike.

    A fused kernel might overflow instead. It gets no penalty there, and a query of zeros.
    """
    tracer = fx.proxy.GraphAppendingTracer(mask.graph)
    queries, added = fx.Proxy(query, tracer), fx.Proxy(mask, tracer)
    top = added.amax(-1, keepdim=True)
    is_hidden = (top <= _HIDDEN) & (top > -torch.inf)
    zeroed = torch.where(is_hidden, 0, queries)  # type: ignore[call-overload]
    return zeroed.node, (added - top.where(is_hidden, 0)).node


def simplify_masks(graph: fx.Graph) -> None:
    """Drops the masks that a flag can stand for, and stores once those that a batch shares."""
    flag_for = functools.cache(_causal_flag_for)
    shared_form: dict[fx.Node, fx.Node] = {}
    for node in [node for node in graph.nodes if node.target in _FUSED]:
        named = named_arguments(node)
        name = "attn_mask" if "attn_mask" in named else "attn_bias"
        if (mask := named.get(name)) is None or named.get("dropout_p"):
            continue
        lengths = example(named["query"]).shape[-2], example(named["key"]).shape[-2]
        is_square = statically_known_true(lengths[0] == lengths[1])
        hidden = _HIDDEN_FOR_CUDNN if "cudnn" in str(node.target) else _HIDDEN
        with unset_fake_temporarily(), _disable_current_modes():
            is_causal = flag_for(mask, hidden)
        if is_causal is False or (is_causal and is_square):
            set_argument(node, name, None)
            set_argument(node, "is_causal", is_causal or bool(named.get("is_causal")))
        elif _is_same_for_batch(mask):
            if mask not in shared_form:
                shared_form[mask] = _stored_once(mask)
            set_argument(node, name, shared_form[mask])


def _causal_flag_for(mask: fx.Node, hidden: float) -> bool | None:
    """False if the mask adds nothing, True if it hides just the later keys, and otherwise None."""
    if not example(mask).is_floating_point() or (whole := _constant_value(mask)) is None:
        return None
    # Spelt out for every head of a batch, a mask may be larger than the host's memory.
    added = whole[tuple(slice(1 if stride == 0 else None) for stride in whole.stride())]
    if not added.any():
        return False
    if whole.ndim < 2 or added.shape[-2:] != (whole.shape[-1], whole.shape[-1]):
        return None
    is_later = torch.ones(added.shape[-2:], dtype=torch.bool, device="cpu").triu(1)
    is_hidden = added <= max(hidden, torch.finfo(added.dtype).min)
    return bool(torch.where(is_later, is_hidden, added == 0).all()) or None


def _constant_value(result: fx.Node) -> torch.Tensor | None:
    """Works out on the host a tensor that depends on no input."""
    needed, pending, size = set(), [result], 0
    while pending:
        if (node := pending.pop()) in needed:
            continue
        value = example(node)
        if not (has_rule(node) and isinstance(value, torch.Tensor)):
            return None
        if not isinstance(count := value.numel(), int):
            return None
        size += 0 if is_view(node) else count * value.element_size()
        needed.add(node)
        if node.target not in _FILLS:
            pending += node.all_input_nodes
    if size > _MOST_BYTES:
        return None
    values: dict[fx.Node, torch.Tensor] = {}
    for node in sorted(needed):
        try:
            values[node] = _run_on_host(node, values)
        except (RuntimeError, IndexError):  # The run will report it.
            return None
    return values[result]


def _run_on_host(node: fx.Node, values: dict[fx.Node, torch.Tensor]) -> torch.Tensor:
    if node.target in _FILLS:
        out = example(node)
        return torch.full(out.shape, _FILLS[node.target], dtype=out.dtype, device="cpu")
    args, kwargs = fx.node.map_arg((node.args, node.kwargs), values.__getitem__)
    on_host = {"device": torch.device("cpu")} if "device" in kwargs else {}
    result: torch.Tensor = node.target(*args, **{**kwargs, **on_host})
    return result


def _is_same_for_batch(mask: fx.Node) -> bool:
    whole = example(mask)
    return (
        whole.ndim == 4
        and all(isinstance(size, int) for size in (*whole.shape, *whole.stride()))
        and whole.shape[0] > 1
        and whole.is_contiguous()
        and _repeats(mask, -4)
    )


def _repeats(node: fx.Node, axis: int) -> bool:
    """Whether the value is known not to vary along an axis, which counts from the last."""
    value = example(node)
    if not isinstance(value, torch.Tensor) or value.ndim < -axis:
        return True
    if statically_known_true(value.shape[axis] == 1):
        return True
    if statically_known_true(value.stride(axis) == 0):
        return True
    is_row_maximum = node.target is aten.amax.default and node.args[1:] == ([-1], True)
    is_pure = has_rule(node) and (is_pointwise(node) or is_row_maximum)
    return is_pure and all(_repeats(each, axis) for each in node.all_input_nodes)


def _stored_once(mask: fx.Node) -> fx.Node:
    graph = mask.graph
    with graph.inserting_before(mask.next):
        first = add_call(graph, aten.slice.Tensor, mask, 0, 0, 1)
        dense = add_call(graph, aten.clone.default, first, memory_format=torch.contiguous_format)
        return add_call(graph, aten.expand.default, dense, list(example(mask).shape))
