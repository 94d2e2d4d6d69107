"""Errors that eager's CPU kernels raise for the values that they meet, and Solder's don't."""

from torch import Tensor, fx

from solder.torch._graph import add_call, aten, example
from solder.torch._symbols import simplified

_DIVISIONS = (aten.div, aten.floor_divide, aten.remainder, aten.fmod)


def check_divisors(graph: fx.Graph) -> None:
    """Asserts before each division of integers by a tensor that it holds no zero."""
    for node in list(graph.nodes):
        if getattr(node.target, "overloadpacket", None) not in _DIVISIONS:
            continue
        result, divisor = example(node), node.args[1]
        is_tensor = isinstance(divisor, fx.Node) and isinstance(example(divisor), Tensor)
        is_integer = not (result.is_floating_point() or result.is_complex())
        if is_tensor and is_integer and result.is_cpu and simplified(result.numel()) != 0:
            with graph.inserting_before(node):
                is_valid = add_call(graph, aten.all.default, divisor)
                add_call(graph, aten._assert_async.msg, is_valid, "ZeroDivisionError")
