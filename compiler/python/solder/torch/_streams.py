"""Keeps a model's use of several streams in order.

AOTAutograd forgets calls such as `stream.wait_stream(other)`, and only notes which stream an op was
meant for. So before it traces, those calls become ops. All kernels then run in the caller's stream,
which is joined with the others wherever the model changes streams, waits or records an event.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.graph_bytecode_inputs import get_external_object_by_index
from torch._dynamo.variables import streams as _  # noqa: F401 (it defines `torch.ops.streams`)


def _look_up(number: int) -> Any:
    """Dynamo numbers the streams and events of a graph, and looks them up anew at each call."""
    found = get_external_object_by_index(number)
    if isinstance(found, torch.Stream) and found.device.type == "cuda":
        # A plain `torch.Stream` silently neither records nor waits for a `torch.cuda.Event`.
        return torch.cuda.Stream(  # type: ignore[no-untyped-call]
            stream_id=found.stream_id,
            device_index=found.device_index,
            device_type=found.device_type,
        )
    return found


@torch.library.custom_op("solder::call_method", mutates_args=())
def _call_method(name: str, objects: Sequence[int]) -> None:
    receiver, *arguments = map(_look_up, objects)
    getattr(receiver, name)(*arguments)


@torch.library.custom_op("solder::join_streams", mutates_args=())
def _join_streams(streams: Sequence[int]) -> None:
    for stream in map(get_external_object_by_index, streams):
        if stream.device.type != "cpu":
            ours = torch.accelerator.current_stream(stream.device)
            ours.wait_stream(stream)
            stream.wait_stream(ours)


_call_method.register_fake(lambda name, objects: None)
_join_streams.register_fake(lambda streams: None)
_CALL_METHOD = fx.has_side_effect(torch.ops.solder.call_method.default)
_JOIN_STREAMS = fx.has_side_effect(torch.ops.solder.join_streams.default)


def _is_method_of_stream_or_event(node: fx.Node) -> bool:
    if node.op != "call_method":
        return False
    return isinstance(
        node.all_input_nodes[0].meta.get("example_value"), (torch.Stream, torch.Event)
    )


def _record_call(graph: fx.Graph, call: fx.Node) -> None:
    objects = call.all_input_nodes
    known = [each for each in objects if each.target is get_external_object_by_index]
    numbers = [each.args[0] for each in known]
    if known == objects and call.target in ("wait_stream", "wait_event", "synchronize"):
        graph.call_function(_CALL_METHOD, (call.target, numbers))
    elif known and isinstance(known[0].meta["example_value"], torch.Stream):
        # An event from `record_event` has no number. Joining its streams orders no less.
        graph.call_function(_JOIN_STREAMS, (numbers[:1],))


def _take_stream(node: fx.Node) -> Any:
    """Removes the note, for which AOTAutograd would add waits to the backward pass."""
    notes = dict(node.meta.pop("custom", {}))
    stream = notes.pop("stream", None)
    if notes:
        node.meta["custom"] = notes
    return stream


def order_streams(module: fx.GraphModule) -> None:
    """Changes Dynamo's graph."""
    graph = module.graph
    stream_of = {node: _take_stream(node) for node in graph.nodes if node.op != "placeholder"}
    streams = sorted(set(stream_of.values()) - {None})
    nodes_before = list(graph.nodes)
    last_stream, follows_wait = None, False
    for node, stream in stream_of.items():
        is_method = _is_method_of_stream_or_event(node)
        is_wait = is_method or str(node.target).startswith("streams.")
        with graph.inserting_before(node):
            if streams and (stream != last_stream or is_wait or follows_wait):
                graph.call_function(_JOIN_STREAMS, (streams,))
            if is_method:
                _record_call(graph, node)
            elif node.target in (torch.ops.streams.wait_event, torch.ops.streams.record_event):
                event, waiting = node.args
                graph.call_function(_CALL_METHOD, (node.target.__name__, [waiting, event]))
                graph.erase_node(node)
        last_stream, follows_wait = stream, is_wait
    if list(graph.nodes) != nodes_before:
        module.recompile()
