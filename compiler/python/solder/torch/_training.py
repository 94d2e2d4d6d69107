"""Splits a training graph into its two passes, with PyTorch's min-cut partitioner.

That saves the fewest bytes, and leaves the backward pass to compute the rest again as it fuses.
The steps here keep it from changing a value or an effect that way.
"""

from typing import Any

import torch
from torch import fx
from torch._functorch import config as aot_config
from torch._functorch._aot_autograd.descriptors import GradAOTOutput
from torch._functorch.partitioners import min_cut_rematerialization_partition, must_recompute
from torch._prims_common import clone_preserve_strides
from torch.utils.checkpoint import CheckpointPolicy

from solder.torch._aliases import final_values
from solder.torch._effects import is_ordered
from solder.torch._graph import (
    add_call,
    aten,
    example,
    first_argument,
    is_backward,
    is_gradient,
    is_mutation,
    is_view,
    owner,
    returned_owners,
    takes_a_node,
)
from solder.torch._recomputing import narrow_pooling_indices, recompute_from_what_is_read

# Another kernel may take their terms in another order, and so give other bits.
_ORDER_MATTERS = (
    *(aten.sum, aten.mean, aten.prod, aten.var, aten.cumsum, aten.cumprod, aten.logcumsumexp),
    *(aten.scatter, aten.scatter_add, aten.scatter_reduce, aten.index_add, aten.index_put),
)


def split_passes(
    joint: fx.GraphModule, inputs: Any, *, num_fwd_outputs: int, **arguments: Any
) -> tuple[fx.GraphModule, fx.GraphModule]:
    roles = joint.graph.output_node().meta["desc"]
    _tag_custom_gradients(joint.graph)
    changing = _inputs_that_may_change(joint.graph)
    _forbid_unsafe_recomputation(joint.graph)
    narrow_pooling_indices(joint.graph)
    recompute_from_what_is_read(joint.graph)
    # Its result has a made-up size, which the backward pass would take for true if it were saved.
    for node in joint.graph.find_nodes(op="call_function", target=aten._unique.default):
        node.meta["partitioner_tag"] = "must_be_in_backward"
    anchor = _pin_effects(joint.graph)
    with aot_config.patch(recompute_views=True, cse=False):
        forward, backward = min_cut_rematerialization_partition(
            joint, inputs, num_fwd_outputs=num_fwd_outputs, **arguments
        )
    for node in list(backward.graph.nodes):
        if anchor is not None and node.name == anchor.name:
            backward.graph.erase_node(node)
    # The partitioner loses these where a checkpoint holds a draw.
    forward.graph.output_node().meta.setdefault("desc", roles[:num_fwd_outputs])
    _save_copies(forward.graph, num_fwd_outputs, changing)
    forward.recompile()
    backward.recompile()
    return forward, backward


def _tag_custom_gradients(joint: fx.Graph) -> None:
    """AOTAutograd leaves the nodes of an `autograd.Function`'s backward method without a tag."""
    for node in reversed(joint.nodes):
        if node.meta.get("partitioner_tag") == "is_forward":
            break
        if node.op == "call_function" and not is_mutation(node):
            node.meta["partitioner_tag"] = node.meta.get("partitioner_tag") or "is_backward"


def _inputs_that_may_change(joint: fx.Graph) -> set[str]:
    """The inputs whose memory the backward pass must not rely on, by name.

    These are the ones that the forward pass updates, and those without a gradient that eager's
    backward pass doesn't read, such as running statistics, which the caller is free to update.
    """
    roles = joint.output_node().meta["desc"]
    differentiable = {role.grad_of for role in roles if isinstance(role, GradAOTOutput)}
    read_late: set[Any] = set()
    written_late: set[Any] = set()
    for node in joint.nodes:
        if is_backward(node) or must_recompute(node):
            read_late.update(map(owner, node.all_input_nodes))
        if is_backward(node) and node.target is aten.copy_.default:
            written_late.add(first_argument(node))
    changing = set(final_values(joint).values())
    for node in joint.find_nodes(op="placeholder"):
        if node not in read_late and node.meta.get("desc") not in differentiable:
            changing.add(node)
    return {node.name for node in changing - written_late}


def _forbid_unsafe_recomputation(joint: fx.Graph) -> None:
    visible = returned_owners(joint) | set(joint.find_nodes(op="placeholder"))
    for node in joint.nodes:
        if is_backward(node):
            continue
        is_sum = getattr(node.target, "overloadpacket", None) in _ORDER_MATTERS
        # A model copies a tensor so that the original may change.
        is_snapshot = (
            node.target is aten.clone.default
            and takes_a_node(node)
            and "memory_format" not in node.kwargs
            and not must_recompute(node)
            and owner(first_argument(node)) in visible
        )
        if is_snapshot or (is_sum and example(node).is_floating_point()):
            node.meta["recompute"] = CheckpointPolicy.MUST_SAVE


def _pin_effects(joint: fx.Graph) -> fx.Node | None:
    """Keeps each effect in its own pass and in its turn. Gives the node that it added for that.

    The partitioner puts an effect that needs no gradient into both passes. Then it drops or
    reorders all of the backward pass that comes before the first use of a gradient. So the first
    node of that pass becomes such a use.
    """
    late = [node for node in joint.nodes if is_backward(node)]
    for node in filter(is_ordered, late):
        node.meta["partitioner_tag"] = "must_be_in_backward"
    gradients = list(filter(is_gradient, joint.nodes))
    if not (gradients and any(map(is_ordered, joint.nodes))):
        return None
    first = next((node for node in late if node.op == "call_function"), joint.output_node())
    with joint.inserting_before(first):
        return add_call(joint, aten._assert_tensor_metadata.default, gradients[0])


def _first_reader_after(saved: fx.Node) -> fx.Node:
    node = saved.next
    while is_view(node) or owner(saved) not in map(owner, node.all_input_nodes):
        node = node.next
    return node


def _save_copies(forward: fx.Graph, result_count: int, changing: set[str]) -> None:
    """Saves a copy in place of each input that may change, taken as the pass first reads it."""
    output = forward.output_node()
    results = list(output.args[0])
    for index, saved in enumerate(results[result_count:], result_count):
        memory = owner(saved)
        if memory.name not in changing or not isinstance(example(saved), torch.Tensor):
            continue
        copy = clone_preserve_strides if memory.meta.get("read_by_address") else aten.clone.default
        with forward.inserting_before(_first_reader_after(saved)):
            results[index] = add_call(forward, copy, saved)
    output.args = (tuple(results),)
