"""Lets a step write straight into an input that the graph updates, or into a spent product."""

import operator
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from torch import fx
from torch._higher_order_ops.auto_functionalize import (
    auto_functionalized_v2,
    auto_functionalized_v2_dense,
)
from torch.utils._pytree import tree_leaves

from solder.torch._effects import is_barrier
from solder.torch._graph import aten, example, first_argument, is_view, owner, returned_owners
from solder.torch._lowering import Lowering
from solder.torch._partition import Region, Step, inputs_of
from solder.torch._symbols import have_one_layout

# What AOTAutograd wraps a custom op in, so that it writes to copies of its arguments.
CUSTOM_WRITE = auto_functionalized_v2

# AOTAutograd has replaced these ops' forms in place. Where Solder leaves one to PyTorch, as for a
# mask or a complex tensor, it would copy the whole tensor first.
IN_PLACE_FORMS = {
    aten.index_put.default: aten.index_put_.default,
    aten.index_copy.default: aten.index_copy_.default,
    aten.index_add.default: aten.index_add_.default,
    aten.scatter.src: aten.scatter_.src,
    aten.scatter.value: aten.scatter_.value,
    aten.scatter_add.default: aten.scatter_add_.default,
}


def _copies(graph: fx.Graph) -> list[fx.Node]:
    return list(graph.find_nodes(op="call_function", target=aten.copy_.default))


def write_before_barriers(graph: fx.Graph) -> None:
    """Moves each write to an input from the graph's end to before the barriers that follow it."""
    barriers: list[fx.Node] = []
    # How many barriers have passed once a node has run, and once some memory was last used.
    made: dict[fx.Node, int] = {}
    used: dict[fx.Node, int] = {}
    for node in list(graph.nodes):
        if is_barrier(node) and node.target is not aten.copy_.default:
            barriers.append(node)
        made[node] = len(barriers)
        if node.target is aten.copy_.default and (target := node.args[0]).op == "placeholder":
            made[node] = max(made.get(node.args[1], 0), used.get(target, 0))
            if made[node] < len(barriers):
                barriers[made[node]].prepend(node)
        if not is_view(node):
            for memory in map(owner, node.all_input_nodes):
                used[memory] = max(used.get(memory, 0), made[node])


def _written_by_custom_op(value: fx.Node) -> fx.Node | None:
    """If `value` is what a custom op made of an argument that it writes to, that argument."""
    if value.target is not operator.getitem or first_argument(value).target is not CUSTOM_WRITE:
        return None
    call, index = value.args
    bases = call.kwargs["_all_bases"]
    from_end = len(example(call)) - index  # The op's own results come first.
    return bases[-from_end] if from_end <= len(bases) else None


def run_custom_write(
    op: Any, copied: tuple[int, ...], offsets: dict[str, tuple[int, int]], arguments: dict[str, Any]
) -> Any:
    """`offsets` places views within their bases, which needn't lie where the traced ones did."""
    bases = arguments["_all_bases"]
    places = {name: bases[index].storage_offset() + by for name, (index, by) in offsets.items()}
    return auto_functionalized_v2_dense(op, copied, **(arguments | places))


@dataclass
class InPlace:
    """The writes that go straight to an input's memory."""

    # The input, or the product, that holds each value.
    targets: dict[fx.Node, fx.Node] = field(default_factory=dict)
    # For each of PyTorch's ops among the writers, the arguments that it overwrites.
    overwritten: dict[fx.Node, list[fx.Node]] = field(default_factory=dict)
    # The `copy_` nodes that are left with no work.
    copies: set[fx.Node] = field(default_factory=set)


def write_in_place(lowering: Lowering, steps: list[Step]) -> InPlace:
    """AOTAutograd computes an input's new value elsewhere, and copies it back at the end.

    The copy can go if nothing reads an old value after the step that makes the next one.
    """
    planner, result = _Planner(lowering, steps), InPlace()
    copies = _copies(lowering.graph)
    written = Counter(owner(copy.args[0]) for copy in copies)
    for copy in copies:
        target, value = copy.args[:2]
        if target.op != "placeholder" or written[target] > 1:
            continue
        writes = planner.chain(value, target)
        if not writes or any(write.new in result.targets for write in writes):
            continue
        result.copies.add(copy)
        for write in writes:
            result.targets[write.new] = target
            if isinstance(write.step, fx.Node):
                result.overwritten.setdefault(write.step, []).append(write.old)
    for scatter, product in planner.scatters_into_products():
        if scatter not in result.targets and product not in result.targets.values():
            result.targets[scatter] = product
    return result


@dataclass
class _Write:
    step: Step
    old: fx.Node
    new: fx.Node


class _Planner:
    def __init__(self, lowering: Lowering, steps: list[Step]) -> None:
        self.returned = returned_owners(lowering.graph)
        self.turn = {step: turn for turn, step in enumerate(steps)}
        self.scatters = {node for node, lowered in lowering.lowered.items() if lowered.is_scatter}
        self.region_of: dict[fx.Node, Region] = {}
        self.last_read: dict[fx.Node, int] = {}
        self.readers: dict[fx.Node, set[Step]] = defaultdict(set)
        # The nodes whose errors a caller can catch and carry on from, and their turns.
        self.checks: list[tuple[fx.Node, int]] = []
        for step, turn in self.turn.items():
            is_copy = isinstance(step, fx.Node) and step.target is aten.copy_.default
            self.last_read.update((owner(node), turn) for node in inputs_of(step)[is_copy:])
            for node in inputs_of(step):
                self.readers[owner(node)].add(step)
            if isinstance(step, Region):
                self.region_of.update(dict.fromkeys(step.outputs, step))
                lookups = [node for node in step.nodes if lowering.lowered[node].checks_indices]
                self.checks += [(node, turn) for node in lookups if step.device.type == "cpu"]
            elif step.target is aten._assert_async.msg:
                self.checks.append((step, turn))

    def chain(self, value: fx.Node, target: fx.Node) -> list[_Write]:
        """The writes that turn `target` into `value`, last first. None, unless all can be made."""
        writes = []
        while value is not target:
            write = self._write_of(value, target)
            if write is None or not self._is_safe(write, target):
                return []
            writes.append(write)
            value = write.old
        return writes

    def scatters_into_products(self) -> Iterator[tuple[fx.Node, fx.Node]]:
        """Those that no other step reads, which needn't be copied. Their memory is surely new."""
        for scatter, region in self.region_of.items():
            if scatter not in self.scatters:
                continue
            updated = first_argument(scatter)
            product = owner(updated)
            if (
                product.target in (aten.mm.default, aten.addmm.default)
                and self.readers[product] == {region}
                and product not in self.returned
                and have_one_layout(product, updated)
                and have_one_layout(product, scatter)
            ):
                yield scatter, product

    def _write_of(self, value: fx.Node, target: fx.Node) -> _Write | None:
        if value in self.region_of:
            return _Write(self.region_of[value], target, value)
        if value.target in IN_PLACE_FORMS:
            step, old = value, first_argument(value)
        elif (old := _written_by_custom_op(value)) is not None:
            step = first_argument(value)
        else:
            return None
        arguments = [
            each for each in tree_leaves((step.args, step.kwargs)) if isinstance(each, fx.Node)
        ]
        # Unlike a region, PyTorch's kernel can't read what it overwrites.
        return _Write(step, old, value) if list(map(owner, arguments)).count(old) == 1 else None

    def _is_safe(self, write: _Write, target: fx.Node) -> bool:
        turn = self.turn[write.step]
        return (
            write.new not in self.returned
            and self.last_read.get(write.old, -1) <= turn
            and have_one_layout(target, write.new)
            # Eager would have stopped at a failed check, before this write.
            and not any(self._may_fail_first(check, at, write) for check, at in self.checks)
        )

    def _may_fail_first(self, check: fx.Node, turn: int, write: _Write) -> bool:
        """Scatters of one region go together. Eager too may stop half way through one."""
        own = self.turn[write.step]
        are_scatters = {check, write.new} <= self.scatters
        return bool(check <= write.new) and turn >= own and not (turn == own and are_scatters)
