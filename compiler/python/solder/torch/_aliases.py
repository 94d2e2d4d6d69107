"""Values that stand for an updated input, and ops that read memory by its address.

AOTAutograd turns `x.add_(1)` into a new tensor, which it copies to `x` at the end. That tensor
lacks the place that `x` has in its storage, and some of what follows relies on that place.
"""

from torch import fx
from torch._functorch._aot_autograd.descriptors import InputMutationAOTOutput, PlainAOTOutput

from solder.torch._graph import add_call, aten, first_argument, is_view, owner

_BY_ADDRESS = (
    aten.as_strided.default,
    aten.as_strided_copy.default,
    aten.as_strided_scatter.default,
)
# PyTorch's kernels for these copy their first argument's whole storage, and keep its offset.
KEEP_STORAGE = (
    aten.copy.default,
    aten.slice_scatter.default,
    aten.select_scatter.default,
    aten.diagonal_scatter.default,
    aten.as_strided_scatter.default,
)


def final_values(graph: fx.Graph) -> dict[fx.Node, fx.Node]:
    """The input that each value is copied to, whether by the graph or by its caller."""
    copies = graph.find_nodes(op="call_function", target=aten.copy_.default)
    pairs = [(copy.args[1], copy.args[0]) for copy in copies]
    inputs = {node.meta.get("desc"): node for node in graph.find_nodes(op="placeholder")}
    output = graph.output_node()
    for index, role in enumerate(output.meta.get("desc", ())):
        if isinstance(role, InputMutationAOTOutput) and role.mutated_input in inputs:
            pairs.append((output.args[0][index], inputs[role.mutated_input]))
    return {value: target for value, target in pairs if value.op == "call_function"}


def mark_reads_by_address(graph: fx.Graph) -> None:
    """Notes which memory `as_strided` and its kin read, and which of it mirrors an input's."""
    updates = final_values(graph)
    for node in graph.nodes:
        if node.target not in _BY_ADDRESS:
            continue
        memory = owner(first_argument(node))
        node.meta["reads_an_input"] = (
            memory.op != "call_function" or memory in updates or memory.target in KEEP_STORAGE
        )
        memory.meta["read_by_address"] = True
        while memory.target in KEEP_STORAGE:
            memory = owner(first_argument(memory))
            memory.meta["read_by_address"] = True


def _replay_views(graph: fx.Graph, view: fx.Node, bases: dict[fx.Node, fx.Node]) -> fx.Node | None:
    """If `view` derives from a key of `bases`, adds the same view of that key's value."""
    if view in bases:
        return bases[view]
    if not is_view(view) or (base := _replay_views(graph, first_argument(view), bases)) is None:
        return None
    return add_call(graph, view.target, base, *view.args[1:], **view.kwargs)


def return_views_of_inputs(graph: fx.Graph) -> None:
    """Takes each returned view of an updated input from the input itself.

    AOTAutograd gives its caller a view of that input with the offset and strides that it gets.
    """
    inputs = final_values(graph)
    output = graph.output_node()
    results = list(output.args[0])
    with graph.inserting_before(output):
        for index, role in enumerate(output.meta["desc"]):
            if isinstance(role, PlainAOTOutput) and isinstance(results[index], fx.Node):
                results[index] = _replay_views(graph, results[index], inputs) or results[index]
    output.args = (tuple(results),)
