"""What ran where, and why."""

from collections import Counter, deque
from dataclasses import dataclass

from solder.torch._lowering import LIBRARY_WORK


@dataclass(frozen=True)
class GraphReport:
    """What became of the nodes of one ATen graph."""

    kind: str
    """"inference", "forward" or "backward"."""
    fused: int
    """The nodes that Solder's kernels compute."""
    views: int
    """The views that only PyTorch reads. Each becomes strides and an offset, and runs no kernel."""
    kept: dict[tuple[str, str], int]
    """How many nodes stay with PyTorch, by op and reason."""
    regions: int
    """The calls of Solder in one run of the graph."""
    traces: tuple[str, ...]
    """The trace of each distinct program among those calls, as `solder explain` takes it."""

    def __str__(self) -> str:
        lines = [
            f"{self.kind} graph: {self.fused} nodes fused into {self.regions} regions "
            f"({len(self.traces)} distinct), {self.views} free views, "
            f"{sum(self.kept.values())} left to PyTorch"
        ]
        for (op, reason), count in Counter(self.kept).most_common():
            lines.append(f"  {count:4} x {op}: {reason}")
        return "\n".join(lines)


@dataclass(frozen=True)
class Report:
    """The graphs that the back end has compiled, oldest first."""

    graphs: tuple[GraphReport, ...]

    @property
    def coverage(self) -> float:
        """Solder's share of all nodes but matrix products, convolutions and attention."""
        ours = sum(graph.fused + graph.views for graph in self.graphs)
        theirs = sum(
            count
            for graph in self.graphs
            for (_, reason), count in graph.kept.items()
            if reason.partition(":")[0] not in LIBRARY_WORK
        )
        return ours / (ours + theirs) if theirs else 1.0

    def __str__(self) -> str:
        return "\n".join(map(str, self.graphs)) or "no graph has been compiled"


HISTORY: deque[GraphReport] = deque(maxlen=1024)


def report(*, clear: bool = False) -> Report:
    """Describes the last 1024 graphs. With `clear`, later reports leave them out.

    A backward graph is compiled, and so appears, at the first backward pass.
    """
    result = Report(tuple(HISTORY))
    if clear:
        HISTORY.clear()
    return result
