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

from solder.torch._graph import aten
from solder.torch._rules import RULES

_WITH_BACKWARD = """
    elu gelu glu hardsigmoid hardswish hardtanh leaky_relu logit mish silu softplus threshold
    _prelu_kernel binary_cross_entropy huber_loss mse_loss smooth_l1_loss soft_margin_loss
    native_group_norm native_layer_norm _fused_rms_norm
""".split()  # noqa: SIM905
_OTHERS = """
    addcdiv addcmul celu deg2rad frac heaviside isneginf isposinf lerp log_sigmoid_forward logaddexp
    masked_fill nan_to_num rad2deg xlogy binary_cross_entropy_with_logits log_sigmoid_backward
    native_dropout_backward sigmoid_backward tanh_backward _log_softmax _log_softmax_backward_data
    _safe_softmax _softmax _softmax_backward_data nll_loss_forward nll_loss2d_forward
    native_batch_norm_backward _native_batch_norm_legit _native_batch_norm_legit_functional
    _native_batch_norm_legit_no_training aminmax count_nonzero linalg_vector_norm logsumexp nansum
    std detach roll select_backward slice_backward stack transpose tril triu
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


_OURS: dict[Any, Callable[..., Any]] = {
    # A rule has one result, so ops with several are taken apart.
    aten.split_with_sizes.default: _split_with_sizes,
    aten.split.Tensor: _split,
    aten.unbind.int: _unbind,
    aten.var_mean.correction: functools.partial(_with_mean, aten.var.correction),
    aten.std_mean.correction: functools.partial(_with_mean, aten.std.correction),
    aten.max.dim: functools.partial(_with_index, aten.amax, aten.argmax),
    aten.min.dim: functools.partial(_with_index, aten.amin, aten.argmin),
    aten.nll_loss_backward.default: _nll_loss_backward,
    aten.nll_loss2d_backward.default: _nll_loss_backward,
}


def _unless_complex(decompose: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if any(isinstance(arg, Tensor) and arg.is_complex() for arg in args):
        return NotImplemented
    return decompose(*args, **kwargs)


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    names = _WITH_BACKWARD + [f"{name}_backward" for name in _WITH_BACKWARD] + _OTHERS
    table = get_decompositions([getattr(aten, name) for name in names]) | _OURS
    return {
        op: functools.partial(_unless_complex, decompose)
        for op, decompose in table.items()
        if op not in RULES
    }
