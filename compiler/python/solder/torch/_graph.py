"""Questions about the nodes of an ATen graph, and how to add one."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dispatch.python import enable_python_dispatcher
from torch._guards import detect_fake_mode
from torch._higher_order_ops.associative_scan import associative_scan_op

aten = torch.ops.aten
prims = torch.ops.prims
SCAN = associative_scan_op


class Unsupported(Exception):
    """A node stays with PyTorch. The message is the reason that the report gives."""


def example(node: fx.Node) -> Any:
    """The node's result without its data: a fake tensor, a symbolic number or a tuple of them."""
    return node.meta.get("val")


def is_view(node: fx.Node) -> bool:
    """Whether the result shares the memory of the first argument."""
    if node.target is operator.getitem:
        return is_view(first_argument(node))
    shares = node.target is aten._unsafe_view.default or getattr(node.target, "is_view", False)
    return shares and takes_a_node(node)


def takes_a_node(node: fx.Node) -> bool:
    """Where PyTorch wraps a Python number in a tensor, the graph has the bare number."""
    return isinstance(node.args[0], fx.Node)


def is_mutation(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def is_random(node: fx.Node) -> bool:
    tags = getattr(node.target, "tags", ())
    return torch.Tag.nondeterministic_seeded in tags or "is_draw" in node.meta


def is_gradient(node: fx.Node) -> bool:
    """Whether the node is a gradient that the backward pass is given."""
    is_tangent = node.op == "placeholder" and node.name.startswith("tangents")
    return is_tangent and isinstance(example(node), torch.Tensor)


def is_backward(node: fx.Node) -> bool:
    """Whether a node of a joint graph belongs to the backward pass."""
    return node.meta.get("partitioner_tag") in ("is_backward", "must_be_in_backward")


def is_pointwise(node: fx.Node) -> bool:
    """Whether each element of the result comes from the same place in the broadcast arguments."""
    copies = aten.clone.default, aten._to_copy.default, aten.alias.default, aten.expand.default
    return node.target in copies or torch.Tag.pointwise in getattr(node.target, "tags", ())


def first_argument(node: fx.Node) -> fx.Node:
    return node.all_input_nodes[0]


def _parameters(op: Any) -> list[str]:
    return [parameter.name for parameter in op._schema.arguments]


def by_name(op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that a call of an ATen op gives, by name."""
    return dict(zip(_parameters(op), args, strict=False)) | dict(kwargs)


def named_arguments(node: fx.Node) -> dict[str, Any]:
    return by_name(node.target, node.args, node.kwargs)


def set_argument(node: fx.Node, name: str, value: Any) -> None:
    if (index := _parameters(node.target).index(name)) < len(node.args):
        node.update_arg(index, value)
    else:
        node.update_kwarg(name, value)


def owner(node: fx.Node) -> fx.Node:
    """The node whose memory holds this node's result."""
    while is_view(node):
        node = first_argument(node)
    return node


def returned_owners(graph: fx.Graph) -> set[fx.Node]:
    """The nodes whose memory the graph's caller gets to see."""
    return {owner(node) for node in graph.output_node().all_input_nodes}


def bound(function: Callable[..., Any], *leading: Any) -> Callable[..., Any]:
    """A node's target that has its first arguments already, and can be pickled."""
    target: Any = functools.partial(function, *leading)
    target.__name__ = function.__name__  # FX asks for one.
    return target  # type: ignore[no-any-return]


def add_like(model: fx.Node, op: Any, /, *args: Any, **kwargs: Any) -> fx.Node:
    """The same as `add_call`, for a node with the source and the pass of `model`."""
    node = add_call(model.graph, op, *args, **kwargs)
    node.meta = model.meta | node.meta
    node.meta.pop("tensor_meta", None)
    return node


def add_call(graph: fx.Graph, op: Any, /, *args: Any, **kwargs: Any) -> fx.Node:
    """A new node at the graph's point of insertion, with its example."""
    node = graph.call_function(op, args, kwargs)
    args, kwargs = fx.node.map_arg((args, kwargs), example)
    with detect_fake_mode(args), enable_python_dispatcher():
        node.meta["val"] = op(*args, **kwargs)
    return node
