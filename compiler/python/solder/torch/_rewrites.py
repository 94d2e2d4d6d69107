"""Rewrites of the ATen graph that save whole passes over memory."""

from typing import Any

import torch
from torch import fx

from solder.torch._graph import (
    aten,
    example,
    first_argument,
    is_mutation,
    owner,
    prims,
    returned_owners,
)
from solder.torch._rules import RULES
from solder.torch._sizes import same_sizes

_COPIES = (aten.clone.default, aten._to_copy.default, prims.convert_element_type.default)


def _layout(tensor: torch.Tensor) -> tuple[Any, ...]:
    return (*tensor.shape, *tensor.stride(), tensor.storage_offset())


def remove_needless_copies(graph: fx.Graph) -> None:
    """Drops copies that change nothing, such as what is left of a dropout that is switched off."""
    returned = returned_owners(graph)
    for node in list(graph.nodes):
        if node.target not in _COPIES or node in returned or node.kwargs.get("pin_memory"):
            continue
        source = first_argument(node)
        # An input may be written to while its copy is still needed.
        if owner(source).op != "call_function":
            continue
        before, after = example(source), example(node)
        if (
            (before.dtype, before.device) == (after.dtype, after.device)
            and before.layout == after.layout == torch.strided
            and not (before.is_conj() or before.is_neg())
            and same_sizes(_layout(before), _layout(after))
        ):
            node.replace_all_uses_with(source)
            graph.erase_node(node)


def merge_equal_nodes(graph: fx.Graph) -> None:
    """Computes once what every layer repeats, such as an attention mask."""
    returned = returned_owners(graph)
    first: dict[tuple[Any, str], fx.Node] = {}
    for node in list(graph.nodes):
        if is_mutation(node):
            break
        if node.target in RULES and owner(node) not in returned:
            # The text tells 1 from 1.0 and 0.0 from -0.0, and gives a node by its unique name.
            twin = first.setdefault((node.target, repr((node.args, node.kwargs))), node)
            if twin is not node and twin.meta.get("recompute") == node.meta.get("recompute"):
                node.replace_all_uses_with(twin)
                graph.erase_node(node)
