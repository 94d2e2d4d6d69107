"""Solder: lazy tensors whose ops are fused into kernels. `solder.torch` serves torch.compile."""

from math import e, inf, nan, pi

from solder import _methods, _ops, nn, random  # noqa: F401
from solder._arrays import asarray, from_dlpack
from solder._core import (
    DType,
    Error,
    KernelTime,
    Profile,
    Size,
    Tensor,
    __version__,
    associative_scan,
    counters,
    default_float,
    devices,
    einsum,
    eval,
    explain,
    explain_json,
    load_npy,
    load_safetensors,
    profile,
    result_type,
    save_npy,
    save_safetensors,
    save_trace,
    set_default_float,
)
from solder._inspection import API_VERSIONS as _API_VERSIONS
from solder._inspection import __array_namespace_info__, can_cast, finfo, iinfo, isdtype
from solder._jit import Jitted, jit
from solder._ops import *  # noqa: F403
from solder._scopes import named_scope
from solder._unique import unique_all, unique_counts, unique_inverse

__array_api_version__ = _API_VERSIONS[-1]
newaxis = None

__all__ = [
    "DType",
    "Error",
    "Jitted",
    "KernelTime",
    "Profile",
    "Size",
    "Tensor",
    "__array_api_version__",
    "__array_namespace_info__",
    "__version__",
    "asarray",
    "associative_scan",
    "can_cast",
    "counters",
    "default_float",
    "devices",
    "e",
    "einsum",
    "eval",
    "explain",
    "explain_json",
    "finfo",
    "from_dlpack",
    "iinfo",
    "inf",
    "isdtype",
    "jit",
    "load_npy",
    "load_safetensors",
    "named_scope",
    "nan",
    "newaxis",
    "nn",
    "pi",
    "profile",
    "random",
    "result_type",
    "save_npy",
    "save_safetensors",
    "save_trace",
    "set_default_float",
    "unique_all",
    "unique_counts",
    "unique_inverse",
]
__all__ += _ops.__all__
