"""Uses AOTAutograd's cache, so that a later process neither traces nor lowers a graph again.

PyTorch's key has Dynamo's graph, the inputs' layouts, and its own source and settings, and an entry
holds its guards on sizes. This adds the rest, and keeps out the graphs that no key could describe.
"""

import contextlib
import functools
import hashlib
import pickle
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import fx
from torch._functorch import config as aot_config
from torch._functorch._aot_autograd import graph_compile
from torch._functorch._aot_autograd.autograd_cache import (
    AOTAutogradCache,
    BypassAOTAutogradCache,
    check_node_safe,
    should_bundle_autograd_cache,
)
from torch._guards import TracingContext
from torch._inductor import codecache

import solder
from solder.torch._programs import Settings
from solder.torch._sources import sources_in

_cache_autograd_info = graph_compile._cache_autograd_info
_pickle_entry = AOTAutogradCache._pickle_entry


@contextlib.contextmanager
def caching(module: fx.GraphModule, inputs: Sequence[Any], settings: Settings) -> Iterator[None]:
    """Within this, AOTAutograd looks Dynamo's graph up, and stores what it compiles."""
    if TracingContext.try_get() is None or not _is_described_by_key(module, inputs):
        yield
        return
    ours = _source_digest(), settings, _tracing_state(), _assumptions(inputs), sources_in(module)
    # With this name, PyTorch would keep a copy of each entry for a package that nobody asked for.
    name = getattr(module, "_backend_id", None) if should_bundle_autograd_cache() else None
    with (
        torch.compiler.config.patch(cache_key_tag=f"{torch.compiler.config.cache_key_tag}{ours}"),
        aot_config.patch(force_autograd_cache=True),
        mock.patch.object(module, "_backend_id", name, create=True),
        mock.patch.object(graph_compile, "_cache_autograd_info", _store_after_backward),
        # The key would spend a second on loading Inductor's code generators, and hashing Triton.
        mock.patch.object(codecache, "init_backend_registration"),
        mock.patch.object(codecache.CacheBase, "get_system", return_value={}),
        _storing(),
    ):
        yield


def _is_described_by_key(module: fx.GraphModule, inputs: Sequence[Any]) -> bool:
    """The key has no code from outside PyTorch, no tensor's values, and no shared memory."""
    tensors = [x for x in inputs if isinstance(x, torch.Tensor)]
    if not all(isinstance(x, (torch.Tensor, torch.SymInt, int)) for x in inputs):
        return False
    for x in tensors:
        is_plain = type(x) in (torch.Tensor, torch.nn.Parameter) and x.layout == torch.strided
        if not is_plain or x.is_nested or torch._C._functorch.is_functorch_wrapped_tensor(x):
            return False
    if len({x.untyped_storage()._cdata for x in tensors}) < len(tensors):
        return False
    return all(
        isinstance(part, fx.GraphModule) and all(map(_is_described_by_text, part.graph.nodes))
        for part in module.modules()
    )


def _is_described_by_text(node: fx.Node) -> bool:
    try:
        check_node_safe(node)  # PyTorch itself asks this only of the outermost graph.
    except BypassAOTAutogradCache:
        return False
    if node.op == "get_attr":
        held = fx.graph_module._get_attr(node.graph.owning_module, str(node.target))
        return isinstance(held, fx.GraphModule)
    # A custom op's gradient, or its parts, may have been edited since.
    if isinstance(node.target, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        return str(node.target).startswith(("aten.", "prims."))
    # An entry holds no guards on floats.
    return not isinstance(node.meta.get("example_value"), torch.SymFloat)


@functools.cache
def _source_digest() -> str:
    digest = hashlib.sha256(solder.__version__.encode())
    package = Path(solder.__file__).parent
    for path in sorted([*package.glob("*.py"), *package.glob("torch/*.py")]):
        digest.update(path.read_bytes())
    digest.update(Path(solder._core.__file__).read_bytes())
    return digest.hexdigest()


def _tracing_state() -> list[Any]:
    """What decides the ops that a graph is traced to, and how Solder draws a dropout's mask."""
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    return [
        torch.get_default_dtype(),
        torch.is_inference_mode_enabled(),
        [(torch.is_autocast_enabled(on), torch.get_autocast_dtype(on)) for on in ("cpu", "cuda")],
        torch.is_autocast_cache_enabled(),
        torch.nn.attention._cur_sdpa_kernel_backends(with_priority=True),
        torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed(),
        torch.backends.cudnn.enabled,
        torch.backends.mkldnn.enabled,
        torch.backends.cpu.get_cpu_capability(),
        [
            (gpu.name, gpu.multi_processor_count)
            for gpu in map(torch.cuda.get_device_properties, gpus)
        ],
    ]


def _assumptions(inputs: Sequence[Any]) -> list[Any]:
    """What tracing takes for granted without a guard, such as the bounds of `mark_dynamic`."""
    fake_mode: Any = TracingContext.get().fake_mode
    bounds = sorted(map(str, fake_mode.shape_env.var_to_range.items()))
    return [bounds, [x.storage_offset() for x in inputs if isinstance(x, torch.Tensor)]]


@contextlib.contextmanager
def _storing() -> Iterator[None]:
    """Entries hold the compiled graphs themselves, and a checksum."""
    with (
        aot_config.patch(bundled_autograd_cache=True),
        mock.patch.object(AOTAutogradCache, "_pickle_entry", _pickle_with_checksum),
    ):
        yield


def _store_after_backward(*args: Any, **kwargs: Any) -> tuple[Callable[..., Any] | None, Any]:
    """A training graph is stored at its first backward pass, when `caching` is long over."""
    store: Any
    store, entry = _cache_autograd_info(*args, **kwargs)
    is_deterministic = torch.are_deterministic_algorithms_enabled()

    def store_later(*args: Any, **kwargs: Any) -> None:
        if torch.are_deterministic_algorithms_enabled() == is_deterministic:  # As the key says.
            with _storing():
                store(*args, **kwargs)

    return store and store_later, entry


def _pickle_with_checksum(entry: Any, remote: bool) -> bytes | None:
    # Solder overwrites no saved tensor. Unless told so, PyTorch refuses `retain_graph` after a hit.
    entry.runtime_metadata.bw_donated_idxs = []
    content = _pickle_entry(entry, remote)
    return None if content is None else pickle.dumps(_Checked(content))


class _Checked:
    """Unpickles to the entry in `content`, or raises, which PyTorch takes for a miss."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_if_whole, (self._content, hashlib.sha256(self._content).digest())


def _unpickle_if_whole(content: bytes, checksum: bytes) -> Any:
    if hashlib.sha256(content).digest() != checksum:
        raise pickle.UnpicklingError("the entry is damaged")
    return pickle.loads(content)
