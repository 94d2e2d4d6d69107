"""Groups the lowered nodes into regions, and orders those among PyTorch's ops.

A node's *wave* is the greatest number of PyTorch ops on a path to it. A path that leaves a wave
through PyTorch never comes back to it, so the connected nodes of one wave form a region without
a cycle. Views belong to no region: whoever needs one derives it from its base. Likewise a value
that is cheaper to compute again than to store and load is repeated in each region that needs it.

Each barrier, and each stretch between two, has waves of its own. So no region spans a barrier.
"""

import itertools
import operator
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

import networkx
import torch
from networkx.utils import UnionFind
from torch import fx

from solder.torch._effects import epochs, is_ordered
from solder.torch._graph import aten, example, first_argument, is_mutation, is_view
from solder.torch._lowering import Lowering
from solder.torch._symbols import estimate

# Bounds on the ops that are repeated for one value, and on the tensors that are kept alive so that
# it can be computed late.
_MOST_REPEATED_OPS = 24
_MOST_WAITING_TENSORS = 8


@dataclass(eq=False)
class Region:
    """What one Solder program computes."""

    nodes: list[fx.Node]  # In the graph's order, views included.
    inputs: list[fx.Node]
    outputs: list[fx.Node]

    @property
    def device(self) -> torch.device:
        device: torch.device = example(self.outputs[0]).device
        return device


# A region, or a node that PyTorch runs.
Step: TypeAlias = Region | fx.Node


def inputs_of(step: Step) -> list[fx.Node]:
    return step.inputs if isinstance(step, Region) else step.all_input_nodes


def partition(lowering: Lowering) -> list[Step]:
    """The steps that compute the graph, in order, without its inputs and its output node."""
    return _Partitioner(lowering).steps()


def _elements(node: fx.Node) -> int:
    return int(estimate(example(node).numel()))


def _is_written(node: fx.Node) -> bool:
    return any(is_mutation(user) and user.args[:1] == (node,) for user in node.users)


class _Partitioner:
    def __init__(self, lowering: Lowering) -> None:
        self.lowered = lowering.lowered
        nodes = [node for node in lowering.graph.nodes if node not in lowering.numbers]
        self.position = {node: index for index, node in enumerate(nodes)}
        self.base: dict[fx.Node, fx.Node] = {}
        for node in nodes:
            is_ours = node in self.lowered and is_view(node)
            self.base[node] = self.base[first_argument(node)] if is_ours else node
        self.nodes = [node for node in nodes if self.base[node] is node]
        self.computed = [node for node in self.nodes if node in self.lowered]
        # What each node needs in memory, and what it can take from the same kernel.
        self.needs = {node: self._bases(self._memory_reads(node)) for node in self.nodes}
        self.reads = {node: self._bases(self.lowered[node].reads) for node in self.computed}
        self.stored = {base for bases in self.needs.values() for base in bases}
        for earlier, later in itertools.pairwise(filter(is_ordered, self.nodes)):
            self.needs[later].append(earlier)
        self.epoch = epochs(lowering.graph)
        self.last_position = {self.epoch[node]: index for node, index in self.position.items()}
        # These can't be computed where they are read, since what they read may have changed.
        self.read_after_barrier = {
            read
            for node in self.computed
            for read in self.reads[node]
            if self.epoch[read] != self.epoch[node]
        }

        # What a node reads once the values in `repeated` have been expanded.
        self.sources: dict[fx.Node, set[fx.Node]] = {}
        self.repeated: set[fx.Node] = set()
        self._choose_repeated()
        # The nodes that belong to exactly one region, or that one region stores.
        self.homed = [n for n in self.computed if n in self.stored or n not in self.repeated]
        self.wave: dict[fx.Node, int] = {}
        self._assign_waves()
        self._delay_unanchored()

    def _memory_reads(self, node: fx.Node) -> list[fx.Node]:
        if node not in self.lowered:
            return node.all_input_nodes
        # On the CPU a lookup's error must come first, or the input could not be updated in place.
        lowered = self.lowered[node]
        if lowered.is_scatter and example(node).is_cpu and _is_written(first_argument(node)):
            return lowered.host_reads + lowered.reads
        return lowered.host_reads

    def _bases(self, nodes: Iterable[fx.Node]) -> list[fx.Node]:
        return [self.base[node] for node in nodes if node in self.base]

    def _traffic(self, node: fx.Node) -> int:
        """The bytes that move so that a later region can read the node's result."""
        trips = 1 if node in self.stored or node not in self.lowered else 2
        return trips * _elements(node) * int(example(node).element_size())

    def _choose_repeated(self) -> None:
        work: dict[fx.Node, set[fx.Node]] = {}
        for node in self.computed:
            self.sources[node], work[node] = set(), {node}
            for read in self.reads[node]:
                self.sources[node] |= self.sources[read] if read in self.repeated else {read}
                work[node] |= work[read] if read in self.repeated else set()
            if (
                not (self.lowered[node].is_reduction or self.needs[node])
                and not (node in self.read_after_barrier and self.sources[node])
                and len(work[node]) <= _MOST_REPEATED_OPS
                and sum(map(self._traffic, self.sources[node])) < self._traffic(node)
            ):
                self.repeated.add(node)

    def _assign_waves(self) -> None:
        first_wave = 0
        for _, stretch in itertools.groupby(self.nodes, self.epoch.__getitem__):
            last_wave = first_wave
            for node in stretch:
                after = [self.wave[need] + 1 for need in self.needs[node]]
                after += [self.wave[read] for read in self.reads.get(node, [])]
                self.wave[node] = max([first_wave, *after])
                last_wave = max(last_wave, self.wave[node])
            first_wave = last_wave + 1

    def _delay_unanchored(self) -> None:
        """Moves what is computed from memory alone to its first reader, and saves storing it.

        The backward pass is full of these: the forward values that it computes again.
        """
        waiting: dict[fx.Node, set[fx.Node]] = {}
        readers = defaultdict(list)
        for node in self.homed:
            for source in self.sources[node]:
                readers[source].append(node)
            is_anchored = node in self.stored or node in self.read_after_barrier
            if is_anchored or self.lowered[node].is_reduction:
                continue
            tensors = set().union(*(waiting.get(each, {each}) for each in self.sources[node]))
            if len(tensors) <= _MOST_WAITING_TENSORS and tensors.isdisjoint(self.reads):
                waiting[node] = tensors
        for node in reversed(waiting):
            self.wave[node] = min((self.wave[each] for each in readers[node]), default=0)

    def _group(self) -> list[list[fx.Node]]:
        """Joins producers with their readers, and readers of the same op's large results."""
        groups = UnionFind(self.homed)
        first_reader: dict[tuple[fx.Node, int], fx.Node] = {}
        for node in self.homed:
            largest = max(map(_elements, self.sources[node] | {node}))
            for source in self.sources[node]:
                if source in self.lowered and self.wave[source] == self.wave[node]:
                    groups.union(node, source)
                    continue
                self.stored.add(source)
                if _elements(source) == largest > 1:
                    origin = first_argument(source) if source.target is operator.getitem else source
                    groups.union(node, first_reader.setdefault((origin, self.wave[node]), node))
        members = defaultdict(list)
        for node in self.homed:
            members[groups[node]].append(node)
        return self._join_repeats(members.values())

    def _join_repeats(self, groups: Iterable[list[fx.Node]]) -> list[list[fx.Node]]:
        """Joins the groups that update many tensors alike, which can then share their launches."""
        joined: dict[object, list[fx.Node]] = defaultdict(list)
        for group in groups:
            is_update = any(
                node.meta.get("is_one_of_many") or any(map(is_mutation, node.users))
                for node in group
            )
            work = self.wave[group[0]], example(group[0]).device, *(node.target for node in group)
            joined[work if is_update else group[0]] += group
        return [sorted(group, key=self.position.__getitem__) for group in joined.values()]

    def _region(self, members: list[fx.Node]) -> Region:
        outputs = [node for node in members if node in self.stored]
        own, inside, pending = set(members), set(outputs), list(outputs)
        inputs: dict[fx.Node, None] = {}
        while pending:
            lowered = self.lowered[pending.pop()]
            inputs.update(dict.fromkeys(lowered.host_reads))
            for read in lowered.reads:
                if not (read in own or read in self.repeated or self.base[read] is not read):
                    inputs[read] = None
                elif read not in inside:
                    inside.add(read)
                    pending.append(read)
        return Region(sorted(inside, key=self.position.__getitem__), list(inputs), outputs)

    def steps(self) -> list[Step]:
        """Keeps to the graph's order as far as the regions allow, and so crosses no barrier."""
        regions = [self._region(members) for members in self._group()]
        # A step goes by its first node.
        step_at: dict[fx.Node, Step] = {n: n for n in self.nodes if n not in self.lowered}
        producer = {node: node for node in step_at}
        for region in regions:
            if region.outputs:
                step_at[region.outputs[0]] = region
                producer.update(dict.fromkeys(region.outputs, region.outputs[0]))

        waits = networkx.DiGraph()
        waits.add_nodes_from(step_at)
        for node, step in step_at.items():
            needs = self._bases(step.inputs) if isinstance(step, Region) else self.needs[node]
            waits.add_edges_from((producer[need], node) for need in needs)
        order = networkx.lexicographical_topological_sort(
            waits, key=lambda node: self._turn(node, step_at[node])
        )
        return [step_at[node] for node in order if node.op not in ("placeholder", "output")]

    def _turn(self, first: fx.Node, step: Step) -> tuple[int, int]:
        """A region that only updates inputs waits for their other readers, and so needs no copy.

        It waits until the end of its stretch, since the next barrier may change what it reads.
        """
        outputs = step.outputs if isinstance(step, Region) else []
        users = [user for node in outputs for user in node.users]
        if users and all(user.target is aten.copy_.default for user in users):
            return self.last_position[self.epoch[first]], min(self.position[u] for u in users)
        return self.position[first], 0
