"""Rewrites of gradients that are zero nearly everywhere, so that no kernel goes over the zeros."""

from typing import Any

import torch
from torch import fx

from solder.torch._graph import add_like, aten, example, named_arguments
from solder.torch._symbols import have_one_layout, same_sizes


def skip_zeros(joint: fx.Graph) -> None:
    for node in joint.find_nodes(op="call_function", target=aten.sum.dim_IntList):
        _sum_one_hot(node)
    for node in joint.find_nodes(op="call_function", target=aten.embedding_dense_backward.default):
        _add_rows_directly(node)


def _is_call(node: Any, op: Any) -> bool:
    return isinstance(node, fx.Node) and node.target is op


def _sum_one_hot(total: fx.Node) -> None:
    """Cross entropy sums `where(arange(classes) == target, term, 0)` over the classes."""
    named, terms = named_arguments(total), total.args[0]
    cast: Any = terms if _is_call(terms, aten._to_copy.default) else None
    choice: Any = cast.args[0] if cast else terms
    if not _is_call(choice, aten.where.self) or not named.get("keepdim") or named.get("dtype"):
        return
    is_target, term, zero = choice.args
    if not (_is_call(is_target, aten.eq.Tensor) and _is_call(zero, aten.scalar_tensor.default)):
        return
    classes, target = is_target.args
    counter: Any = classes.args[0] if _is_call(classes, aten.view.default) else None
    are_tensors = isinstance(target, fx.Node) and isinstance(term, fx.Node)
    if not (are_tensors and _is_call(counter, aten.arange.default)):
        return
    shape, out = example(choice).shape, example(total)
    is_over_classes = (
        named["dim"] in ([-1], [len(shape) - 1])
        and same_sizes(example(classes).shape, shape[-1:])
        and same_sizes(example(target).shape, out.shape)
        and (example(term).ndim == 0 or same_sizes(example(term).shape, out.shape))
    )
    are_integers = example(target).dtype == example(counter).dtype == torch.int64
    keeps_floats = example(choice).is_floating_point() and out.is_floating_point()
    if not (is_over_classes and are_integers and keeps_floats and zero.args[0] == 0):
        return
    with total.graph.inserting_before(total):
        from_first = add_like(total, aten.ge.Scalar, target, 0)
        to_last = add_like(total, aten.lt.Scalar, target, counter.args[0])
        is_class = add_like(total, aten.logical_and.default, from_first, to_last)
        result = add_like(total, aten.where.self, is_class, term, zero)
        if cast:
            result = add_like(total, aten._to_copy.default, result, **cast.kwargs)
    result.meta["val"] = out  # Its readers were traced with these strides.
    total.replace_all_uses_with(result)
    total.graph.erase_node(total)


def _add_rows_directly(gradient: fx.Node) -> None:
    """An embedding that is also the last layer's weight adds its rows to that one's gradient."""
    named, graph = named_arguments(gradient), gradient.graph
    if len(gradient.users) != 1 or named["scale_grad_by_freq"]:
        return
    (total,) = gradient.users
    if total.target is not aten.add.Tensor or total.kwargs or len(total.all_input_nodes) != 2:
        return
    (dense,) = (each for each in total.all_input_nodes if each is not gradient)
    if not have_one_layout(dense, gradient):
        return
    rows, indices, padding = named["grad_output"], named["indices"], named["padding_idx"]
    with graph.inserting_before(total):
        if padding != -1:
            column = add_like(gradient, aten.unsqueeze.default, indices, -1)
            is_padding = add_like(gradient, aten.eq.Scalar, column, padding)
            zero = add_like(gradient, aten.new_zeros.default, rows, [])
            rows = add_like(gradient, aten.where.self, is_padding, zero, rows)
        updated = add_like(gradient, aten.index_put.default, dense, [indices], rows, True)
    total.replace_all_uses_with(updated)
    graph.erase_node(total)
    graph.erase_node(gradient)
