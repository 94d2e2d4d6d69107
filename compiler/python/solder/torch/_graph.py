"""Questions about the nodes of an ATen graph."""

import operator
from typing import Any

import torch
from torch import fx

aten = torch.ops.aten
prims = torch.ops.prims


class Unsupported(Exception):
    """A node stays with PyTorch. The message is the reason that the report gives."""


def example(node: fx.Node) -> Any:
    """The node's result without its data: a fake tensor, a symbolic number or a tuple of them."""
    return node.meta.get("val")


def is_view(node: fx.Node) -> bool:
    """Whether the result shares the memory of the first argument."""
    if node.target is operator.getitem:
        return is_view(first_argument(node))
    return node.target is aten._unsafe_view.default or getattr(node.target, "is_view", False)


def is_mutation(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def is_random(node: fx.Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def first_argument(node: fx.Node) -> fx.Node:
    return node.all_input_nodes[0]


def owner(node: fx.Node) -> fx.Node:
    """The node whose memory holds this node's result."""
    while is_view(node):
        node = first_argument(node)
    return node


def returned_owners(graph: fx.Graph) -> set[fx.Node]:
    """The nodes whose memory the graph's caller gets to see."""
    return {owner(node) for node in graph.output_node().all_input_nodes}
