"""Solder: lazy tensors whose ops are fused into kernels. `solder.torch` serves torch.compile."""

from solder import nn
from solder._arrays import asarray
from solder._core import (
    DType,
    Error,
    Size,
    Tensor,
    __version__,
    abs,
    add,
    all,
    any,
    arange,
    argmax,
    argmin,
    astype,
    atan2,
    bitwise_and,
    bitwise_invert,
    bitwise_left_shift,
    bitwise_or,
    bitwise_right_shift,
    bitwise_xor,
    broadcast_to,
    ceil,
    clip,
    concat,
    cos,
    devices,
    divide,
    equal,
    erf,
    eval,
    exp,
    explain,
    expm1,
    flip,
    floor,
    floor_divide,
    from_dlpack,
    full,
    greater,
    greater_equal,
    isfinite,
    isinf,
    isnan,
    less,
    less_equal,
    log,
    log1p,
    log2,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    logsumexp,
    max,
    max_abs,
    maximum,
    mean,
    min,
    minimum,
    multiply,
    negative,
    not_equal,
    pad,
    permute_dims,
    pow,
    prod,
    reciprocal,
    remainder,
    reshape,
    round,
    rsqrt,
    save_trace,
    sigmoid,
    sign,
    sin,
    slice,
    sqrt,
    square,
    subtract,
    sum,
    take,
    take_along_axis,
    tan,
    tanh,
    trunc,
    var,
    where,
)
from solder._jit import Jitted, jit

bool = DType.bool
int8 = DType.int8
int16 = DType.int16
int32 = DType.int32
int64 = DType.int64
uint8 = DType.uint8
uint16 = DType.uint16
uint32 = DType.uint32
uint64 = DType.uint64
float16 = DType.float16
bfloat16 = DType.bfloat16
float32 = DType.float32
float64 = DType.float64

# fmt: off
__all__ = [
    "DType", "Error", "Jitted", "Size", "Tensor", "__version__", "abs", "add", "all", "any",
    "arange", "argmax", "argmin", "asarray", "astype", "atan2", "bfloat16", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "bool", "broadcast_to", "ceil", "clip", "concat", "cos", "devices", "divide", "equal", "erf",
    "eval", "exp", "explain", "expm1", "flip", "float16", "float32", "float64", "floor",
    "floor_divide", "from_dlpack", "full", "greater", "greater_equal", "int8", "int16", "int32",
    "int64", "isfinite", "isinf", "isnan", "jit", "less", "less_equal", "log", "log1p", "log2",
    "logical_and", "logical_not", "logical_or", "logical_xor", "logsumexp", "max", "max_abs",
    "maximum", "mean", "min", "minimum", "multiply", "negative", "nn", "not_equal", "pad",
    "permute_dims", "pow", "prod", "reciprocal", "remainder", "reshape", "round", "rsqrt",
    "save_trace", "sigmoid", "sign", "sin", "slice", "sqrt", "square", "subtract", "sum", "take",
    "take_along_axis", "tan", "tanh", "trunc", "uint8", "uint16", "uint32", "uint64", "var",
    "where",
]
# fmt: on
