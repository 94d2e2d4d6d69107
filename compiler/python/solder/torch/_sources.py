"""Where a graph's nodes were written: the user's line, and the module's path."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import fx

_FRAME = re.compile(r'^\s*File "(.*)", line (\d+), in ', re.MULTILINE)
_TORCH = os.path.join(os.path.dirname(torch.__file__), "")
# Dynamo writes paths such as "L['self'].layers[0]._modules['attention']".
_PATH_ROOT = re.compile(r"getattr\(|\b[LG]\['self'\]|\b[LG](?=\[')|\._modules\b")
_IN_TRACE = re.compile(r', "(?:source|scope)": "(?:[^"\\]|\\.)*"')


class Source(NamedTuple):
    scope: str
    file: str
    line: int


def source_of(node: fx.Node) -> Source:
    """A gradient's is that of the op that it comes from. Parts that are unknown are empty."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(_TORCH)]
    file, line = (own or frames or [("", 0)])[-1]
    modules = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or {}
    path = next(reversed(modules.values()), ("",))[0]
    scope = "/".join(re.findall(r"[\w-]+", _PATH_ROOT.sub("", path)))
    return Source(scope, file.encode(errors="replace").decode(), int(line))


def label_of(nodes: Iterable[fx.Node]) -> str:
    """What a profiler calls a region: the place of its last node that has one."""
    scope, file, line = next(
        (source for source in map(source_of, reversed(list(nodes))) if source.file), ("", "", 0)
    )
    place = f" at {os.path.basename(file)}:{line}" if file else ""
    return f"solder::region{place}{f' in {scope}' if scope else ''}"


def sources_in(module: fx.GraphModule) -> list[tuple[str, str, int]]:
    """For a cache's key. It has no folders, so that a program may be installed elsewhere."""
    graphs = (part.graph for part in module.modules() if isinstance(part, fx.GraphModule))
    sources = (source_of(node) for graph in graphs for node in graph.nodes)
    return [(scope, os.path.basename(file), line) for scope, file, line in sources]


def without_sources(trace: str) -> str:
    return _IN_TRACE.sub("", trace)
