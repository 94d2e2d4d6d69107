"""Lets a step write straight into an input that the graph updates."""

from torch import fx
from torch.utils._pytree import tree_leaves

from solder.torch._graph import aten, example, owner, returned_owners
from solder.torch._partition import Region, Step, inputs_of
from solder.torch._sizes import same_sizes

# PyTorch's ops that change a few elements, such as those of an attention cache, and that
# AOTAutograd has replaced by forms that copy the whole tensor first.
IN_PLACE_FORMS = {
    aten.index_put.default: aten.index_put_.default,
    aten.index_copy.default: aten.index_copy_.default,
    aten.index_add.default: aten.index_add_.default,
    aten.scatter.src: aten.scatter_.src,
    aten.scatter.value: aten.scatter_.value,
    aten.scatter_add.default: aten.scatter_add_.default,
}


def _can_write(step: Step, target: fx.Node) -> bool:
    if isinstance(step, Region):
        return True
    others = tree_leaves((step.args[1:], step.kwargs))
    return (
        step.target in IN_PLACE_FORMS
        and step.args[0] is target
        and not any(isinstance(each, fx.Node) and owner(each) is target for each in others)
    )


def write_in_place(graph: fx.Graph, steps: list[Step]) -> dict[fx.Node, fx.Node]:
    """Finds the `copy_` nodes that need no work of their own, by the values that they copy.

    AOTAutograd computes an input's new value elsewhere and copies it back at the end. The copy can
    go if nothing reads the old value after the step that makes the new one.
    """
    made_at = {
        node: index
        for index, step in enumerate(steps)
        for node in (step.outputs if isinstance(step, Region) else [step])
    }
    copies = graph.find_nodes(op="call_function", target=aten.copy_.default)
    last_read: dict[fx.Node, int] = {}
    for index, step in enumerate(steps):
        is_copy = isinstance(step, fx.Node) and step.target is aten.copy_.default
        last_read.update((owner(node), index) for node in inputs_of(step)[is_copy:])

    returned = returned_owners(graph)
    written = [owner(copy.args[0]) for copy in copies]
    folded: dict[fx.Node, fx.Node] = {}
    for copy in copies:
        target, value = copy.args[:2]
        if value not in made_at or value in returned or target.op != "placeholder":
            continue
        old, new = example(target), example(value)
        if (
            last_read.get(target, -1) <= made_at[value]
            and _can_write(steps[made_at[value]], target)
            and written.count(target) == 1
            and (old.dtype, old.device) == (new.dtype, new.device)
            and same_sizes((*old.shape, *old.stride()), (*new.shape, *new.stride()))
            # as_strided would count its offset from the start of the input's storage.
            and not any(user.target is aten.as_strided.default for user in value.users)
        ):
            folded.setdefault(value, copy)
    return folded
