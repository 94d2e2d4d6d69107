"""Which nodes may move, and how far. An op keeps its place unless it is known to be pure."""

import operator

import torch
from torch import fx

from solder.torch._graph import SCAN, aten, example, is_mutation, is_random
from solder.torch._symbols import SYMBOLIC

_CHECKPOINTED_DRAWS = ("run_and_save_rng_state", "run_with_rng_state")


def is_barrier(node: fx.Node) -> bool:
    """Whether nothing may cross the node, which might read or write any memory at all.

    Such are collectives, waits, writes to inputs, and every op from outside PyTorch's core.
    Nor may a kernel run before a size that it needs has been found and checked.
    """
    finds_a_size = "gives_a_symbol" in node.meta or node.meta.get("unbacked_bindings")
    if finds_a_size or node.target is aten._assert_scalar.default:
        return True
    if node.op != "call_function" or node.target in (operator.getitem, SCAN):
        return False
    if "is_pure" in node.meta or "is_draw" in node.meta:
        return False
    if isinstance(node.target, torch._ops.OpOverload):
        return node.target.namespace not in ("aten", "prims") or is_mutation(node)
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        return node.target.name() not in _CHECKPOINTED_DRAWS
    return not isinstance(example(node), (*SYMBOLIC, int, float))


def is_ordered(node: fx.Node) -> bool:
    """Whether the node must run, used or not, and in its turn among such nodes.

    Apart from barriers these are draws and assertions, which pure ops may cross.
    """
    if node.op != "call_function" or node.target is SCAN:
        return False
    if node.meta.get("is_our_product"):  # Attention is tagged as a draw even without dropout.
        return False
    is_higher_order = isinstance(node.target, torch._ops.HigherOrderOperator)
    return is_barrier(node) or is_higher_order or is_random(node) or node.is_impure()


def epochs(graph: fx.Graph) -> dict[fx.Node, int]:
    """Numbers the stretches between barriers. Each barrier is a stretch of its own."""
    epoch, result = 0, {}
    for node in graph.nodes:
        step = int(is_barrier(node))
        result[node] = epoch + step
        epoch += 2 * step
    return result


def remove_dead_code(graph: fx.Graph) -> None:
    graph.eliminate_dead_code(lambda node: node.op in ("placeholder", "output") or is_ordered(node))
