"""The ATen ops that are split into simpler ones while the graph is traced.

Only ops whose parts all have rules are listed. Splitting any other would trade one of PyTorch's
fused kernels for several slower ones.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch._decomp.decompositions import _softmax as plain_softmax
from torch._decomp.decompositions import nll_loss2d_forward, nll_loss_forward, pw_cast_for_opmath
from torch._prims_common import suggest_memory_format
from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true

from solder.torch._aliases import KEEP_STORAGE
from solder.torch._graph import aten
from solder.torch._rules import RULES
from solder.torch._symbols import hint
from solder.torch._values import fitting

_WITH_BACKWARD = """
    elu gelu glu hardsigmoid hardswish hardtanh leaky_relu logit mish silu softplus threshold
    _prelu_kernel binary_cross_entropy huber_loss mse_loss smooth_l1_loss soft_margin_loss
    native_group_norm native_layer_norm _fused_rms_norm
""".split()  # noqa: SIM905
_OTHERS = """
    addcdiv addcmul celu deg2rad frac heaviside isneginf isposinf lerp log_sigmoid_forward logaddexp
    masked_fill nan_to_num rad2deg xlogy binary_cross_entropy_with_logits log_sigmoid_backward
    native_dropout_backward sigmoid_backward tanh_backward _log_softmax _log_softmax_backward_data
    _safe_softmax _softmax _softmax_backward_data
    native_batch_norm_backward _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training aminmax count_nonzero linalg_vector_norm logsumexp nansum
    std detach select_backward slice_backward stack transpose tril triu pixel_shuffle
    pixel_unshuffle
""".split()  # noqa: SIM905

_MEAN = 1  # Of the enumeration that a loss takes for its reduction.


def _split_with_sizes(x: Tensor, sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    parts, start = [], 0
    for size in sizes:
        parts.append(aten.slice(x, dim, start, start + size))
        start += size
    return parts


def _split(x: Tensor, size: int, dim: int = 0) -> list[Tensor]:
    length = x.shape[dim]
    whole = int((length - 1) // size) if length else 0
    return _split_with_sizes(x, [size] * whole + [length - whole * size], dim)


def _unbind(x: Tensor, dim: int = 0) -> list[Tensor]:
    return [x.select(dim, index) for index in range(x.shape[dim])]


def _with_mean(
    spread: Any, x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    return spread(x, dim, correction=correction, keepdim=keepdim), x.mean(dim, keepdim)


def _with_index(
    extremum: Any, index: Any, x: Tensor, dim: int, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    comparable = x.to(torch.uint8) if x.dtype == torch.bool else x
    return extremum(x, [dim], keepdim), index(comparable, dim, keepdim)


def _nll_loss(
    loss: Any, x: Tensor, target: Tensor, weight: Tensor | None, *args: int
) -> tuple[Tensor, ...]:
    """PyTorch's decomposition rounds the sum and the count to 16 bits before it divides them."""
    wide = torch.promote_types(x.dtype, torch.float32)
    weight = None if weight is None else weight.to(wide)
    return tuple(each.to(x.dtype) for each in loss(x.to(wide), target, weight, *args))


def _nll_loss_backward(
    gradient: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignore_index: int,
    total_weight: Tensor,
) -> Tensor:
    """Compares each class with the target, where PyTorch scatters into a tensor of zeros."""
    axis = min(1, x.dim() - 1)
    along_classes = [-1] + [1] * (x.dim() - 1 - axis)
    if reduction == _MEAN:
        gradient = gradient / total_weight
    if x.dim() > 1:
        target = target.unsqueeze(axis)
        gradient = gradient.unsqueeze(axis) if gradient.dim() else gradient
    if weight is not None:
        gradient = gradient * weight.view(along_classes)
    classes = torch.arange(x.shape[axis], device=x.device).view(along_classes)
    return torch.where(
        classes == torch.where(target == ignore_index, -1, target.long()), -gradient, 0
    )


def _roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Any:
    """With eager's layout, on which the order of later draws depends."""
    is_joined = x.is_cpu and dims and all(n % x.shape[d] for n, d in zip(shifts, dims, strict=True))
    if not is_joined or x.is_contiguous():
        return NotImplemented
    return x.contiguous().roll(shifts, dims).contiguous(memory_format=suggest_memory_format(x))


def _smooth_l1_loss_backward(
    gradient: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float
) -> Tensor:
    """PyTorch's decomposition loses a NaN."""
    difference = x - target
    slope = torch.where(difference >= beta, 1, difference / beta)
    slope = torch.where(difference <= -beta, -1, slope)
    return slope * (gradient / x.numel() if reduction == _MEAN else gradient)


def _softmax(x: Tensor, dim: int, half_to_float: bool) -> Any:
    """An axis whose size comes from data may prove empty, and then would have no maximum."""
    if x.dim() == 0 or hint(x.shape[dim]) is not None:
        return plain_softmax(x, dim, half_to_float)
    widths = [0, 0] * (x.dim() - 1 - dim % x.dim()) + [0, 1]
    padded = plain_softmax(aten.constant_pad_nd(x, widths, -torch.inf), dim, half_to_float)
    return aten.slice(padded, dim, 0, x.shape[dim]).clone(memory_format=torch.contiguous_format)


def _repeats(size: int, stride: int) -> bool:
    return statically_known_true(stride == 0) and guard_or_false(size > 1)


def _unless_expanded(op: Any, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    """The traced op would keep a stride of 0, which the real one doesn't."""
    if not any(map(_repeats, x.shape, x.stride())):
        return NotImplemented
    return op(x.clone(), *args, **kwargs)


_OURS: dict[Any, Callable[..., Any]] = {
    # A rule has one result, so ops with several are taken apart.
    aten.split_with_sizes.default: _split_with_sizes,
    aten.split.Tensor: _split,
    aten.unbind.int: _unbind,
    aten.var_mean.correction: functools.partial(_with_mean, aten.var.correction),
    aten.std_mean.correction: functools.partial(_with_mean, aten.std.correction),
    aten.max.dim: functools.partial(_with_index, aten.amax, aten.argmax),
    aten.min.dim: functools.partial(_with_index, aten.amin, aten.argmin),
    aten.smooth_l1_loss_backward.default: pw_cast_for_opmath(_smooth_l1_loss_backward),
    aten._softmax.default: _softmax,
    aten._efficientzerotensor.default: aten.zeros.default,
    aten.nll_loss_forward.default: functools.partial(_nll_loss, nll_loss_forward),
    aten.nll_loss2d_forward.default: functools.partial(_nll_loss, nll_loss2d_forward),
    aten.nll_loss_backward.default: _nll_loss_backward,
    aten.nll_loss2d_backward.default: _nll_loss_backward,
}


def _attempt(op: Any, decompose: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Leaves the op whole if it can't be split. PyTorch then takes it, or says why not."""
    tensors = [arg for arg in args if isinstance(arg, Tensor)]
    if any(x.is_complex() for x in tensors):
        return NotImplemented
    try:
        for parameter, arg in zip(op._schema.arguments, args, strict=False):
            if parameter.type.kind() == "NumberType":
                fitting(arg, tensors[0].dtype)
        return decompose(*args, **kwargs)
    except Exception:
        return NotImplemented


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    names = _WITH_BACKWARD + [f"{name}_backward" for name in _WITH_BACKWARD] + _OTHERS
    table = get_decompositions([getattr(aten, name) for name in names]) | _OURS
    return {
        op: functools.partial(_attempt, op, decompose)
        for op, decompose in table.items()
        if op not in RULES
    }


def corrections() -> dict[Any, Callable[..., Any]]:
    """For the ops that stay whole, but would be traced with the wrong layout."""
    scatters = [op for op in KEEP_STORAGE if op is not aten.as_strided_scatter.default]
    return {
        aten.roll.default: functools.partial(_attempt, aten.roll.default, _roll),
        **{op: functools.partial(_unless_expanded, op) for op in scatters},
    }
