"""Solder: lazy tensors whose ops are fused into kernels. `solder.torch` serves torch.compile."""

from solder import _ops, nn, random
from solder._arrays import asarray
from solder._core import (
    DType,
    Error,
    Size,
    Tensor,
    __version__,
    associative_scan,
    devices,
    einsum,
    eval,
    explain,
    from_dlpack,
    load_npy,
    load_safetensors,
    save_npy,
    save_safetensors,
    save_trace,
)
from solder._jit import Jitted, jit
from solder._ops import *  # noqa: F403

__all__ = [
    "DType",
    "Error",
    "Jitted",
    "Size",
    "Tensor",
    "__version__",
    "asarray",
    "associative_scan",
    "devices",
    "einsum",
    "eval",
    "explain",
    "from_dlpack",
    "jit",
    "load_npy",
    "load_safetensors",
    "nn",
    "random",
    "save_npy",
    "save_safetensors",
    "save_trace",
]
__all__ += _ops.__all__
