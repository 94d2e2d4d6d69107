"""Rewrites of a joint graph after which the backward pass reads less.

PyTorch's partitioner counts only the bytes that are saved, and not how often they are read.
"""

import math
import operator

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils.checkpoint import CheckpointPolicy

from solder.torch._graph import (
    add_like,
    aten,
    example,
    first_argument,
    is_backward,
    is_pointwise,
    is_view,
    named_arguments,
    owner,
    returned_owners,
    set_argument,
)
from solder.torch._rules import has_rule
from solder.torch._symbols import estimate

_POOLING_GRADIENTS = {
    aten.max_pool2d_with_indices_backward.default: 2,
    aten.max_pool3d_with_indices_backward.default: 3,
}
# Ops that cost about an instruction.
_CHEAP = (
    *(aten.add, aten.sub, aten.mul, aten.neg, aten.relu, aten.clamp, aten.clamp_min),
    *(aten.clamp_max, aten._to_copy, aten.alias),
)
_MOST_OPS = 12
# A tensor this many times smaller than another costs nothing to read beside it.
_NEGLIGIBLE = 16


def narrow_pooling_indices(joint: fx.Graph) -> None:
    """Saves the positions of a pooling's maxima in as few bits as hold them."""
    for op, rank in _POOLING_GRADIENTS.items():
        for gradient in joint.find_nodes(op="call_function", target=op):
            named = named_arguments(gradient)
            # `Size.numel` would fix each symbolic size to its present value.
            indices, places = named["indices"], math.prod(example(named["self"]).shape[-rank:])
            fitting = [
                dtype
                for dtype in (torch.int16, torch.int32)
                if statically_known_true(places <= torch.iinfo(dtype).max)
            ]
            if not fitting or indices.target is not operator.getitem or is_backward(indices):
                continue
            with joint.inserting_before(indices.next):
                narrow = add_like(indices, aten._to_copy.default, indices, dtype=fitting[0])
            with joint.inserting_before(gradient):
                wide = add_like(gradient, aten._to_copy.default, narrow, dtype=torch.int64)
            wide.meta["partitioner_tag"] = "must_be_in_backward"
            set_argument(gradient, "indices", wide)


def recompute_from_what_is_read(joint: fx.Graph) -> None:
    """Derives a value again from one tensor that the backward pass reads anyway.

    The result of `relu(norm(x))` is saved for the next convolution, so the partitioner takes it to
    be free for the ReLU's gradient too. But that kernel also reads `x`, for the norm's gradient.
    """
    readers = [n for n in joint.nodes if is_backward(n) and has_rule(n) and not is_view(n)]
    read = {owner(source) for reader in readers for source in reader.all_input_nodes}
    # The caller is free to overwrite these before the backward pass.
    unsafe = returned_owners(joint) - read
    # A cast that both passes need is the forward pass's node, and is always computed again.
    casts = [node for node in read if node.target is aten._to_copy.default]
    read.update(source for cast in casts for source in cast.all_input_nodes)
    copies: dict[fx.Node, fx.Node] = {}
    for reader in readers:
        for source in reader.all_input_nodes:
            value = source
            while value.target is aten.alias.default:
                value = first_argument(value)
            steps = _cheap_steps(value, read)
            leaves = {each for step in steps for each in step.all_input_nodes}.difference(steps)
            if not steps or not unsafe.isdisjoint(map(owner, leaves)):
                continue
            for step in (step for step in steps if step not in copies):
                with joint.inserting_before(reader):
                    copies[step] = joint.node_copy(step, lambda each: copies.get(each, each))
                copies[step].meta["partitioner_tag"] = "must_be_in_backward"
            reader.replace_input_with(source, copies[value])


def _bytes(node: fx.Node) -> int:
    value = example(node)
    return estimate(value.numel()) * value.element_size() if torch.is_tensor(value) else 0


def _is_cheap(node: fx.Node) -> bool:
    return (
        getattr(node.target, "overloadpacket", None) in _CHEAP
        and has_rule(node)
        and is_pointwise(node)
        and not is_backward(node)
        and node.meta.get("recompute") in (None, CheckpointPolicy.PREFER_SAVE)
        and not node.meta.get("read_by_address")
    )


def _cheap_steps(value: fx.Node, read: set[fx.Node]) -> list[fx.Node]:
    """The ops that make `value` from small tensors and one of `read`, if there are such."""
    if not _is_cheap(value):
        return []
    steps, large, pending = {value}, set(), list(value.all_input_nodes)
    while pending:
        node = pending.pop()
        if node in steps or _bytes(node) * _NEGLIGIBLE <= _bytes(value):
            continue
        if node in read and _bytes(node) <= _bytes(value):
            large.add(node)
        elif _is_cheap(node) and len(steps) < _MOST_OPS:
            steps.add(node)
            pending += node.all_input_nodes
        else:
            return []
    return sorted(steps) if len(large) == 1 else []
