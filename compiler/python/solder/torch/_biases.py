"""Takes the bias, and its gradient, out of the convolutions that PyTorch runs on a GPU.

PyTorch spends a pass over memory on either. As ops of their own they join a neighbour's kernel.
"""

import operator
from collections.abc import Callable

import torch
from torch import fx

from solder.torch._graph import (
    add_like,
    aten,
    example,
    first_argument,
    named_arguments,
    set_argument,
)
from solder.torch._rules import has_rule
from solder.torch._symbols import same_sizes

_BIAS_RESULT = 2


def split_off_biases(graph: fx.Graph, is_gpu: Callable[[torch.Tensor], bool]) -> None:
    for op, split in [
        (aten.convolution.default, _split_off_sum),
        (aten.convolution_backward.default, _split_off_gradient),
    ]:
        for node in graph.find_nodes(op="call_function", target=op):
            x = example(first_argument(node))
            if is_gpu(x) and x.is_floating_point() and not has_rule(node):
                split(node)


def _split_off_sum(convolution: fx.Node) -> None:
    bias, out = named_arguments(convolution)["bias"], example(convolution)
    # PyTorch refuses any other bias.
    if bias is None or example(bias).dtype != out.dtype:
        return
    if example(bias).ndim != 1 or not same_sizes(example(bias).shape, [out.shape[1]]):
        return
    readers = list(convolution.users)
    with convolution.graph.inserting_before(convolution.next):
        for _ in range(out.ndim - 2):
            bias = add_like(convolution, aten.unsqueeze.default, bias, -1)
        total = add_like(convolution, aten.add.Tensor, convolution, bias)
    total.meta["val"] = out  # Its readers were traced with these strides.
    set_argument(convolution, "bias", None)
    for reader in readers:
        reader.replace_input_with(convolution, total)


def _split_off_gradient(backward: fx.Node) -> None:
    wanted = named_arguments(backward)["output_mask"]
    if not wanted[_BIAS_RESULT] or any(u.target is not operator.getitem for u in backward.users):
        return
    gradient = first_argument(backward)
    for pick in [user for user in backward.users if user.args[1] == _BIAS_RESULT]:
        with backward.graph.inserting_before(backward):
            axes = [0, *range(2, example(gradient).ndim)]
            pick.replace_all_uses_with(add_like(backward, aten.sum.dim_IntList, gradient, axes))
        backward.graph.erase_node(pick)
    set_argument(backward, "output_mask", [*wanted[:_BIAS_RESULT], False])
    backward.meta["val"] = (*example(backward)[:_BIAS_RESULT], None)
