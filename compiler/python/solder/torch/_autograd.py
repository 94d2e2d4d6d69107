"""Changes what autograd sees of a few ops, and with that their gradients."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch._C import DispatchKey

from solder.torch._graph import aten
from solder.torch._resizing import KINDS
from solder.torch._values import HALF_PRECISION


def _whole_if_fixed(
    op: Any, key: DispatchKey, decomposition: Any, x: Tensor, *args: Any, **kwargs: Any
) -> Any:
    """PyTorch's tracer would split a resize before autograd, whose gradients then are scatters.

    It still does where sizes vary, since the gradients' own ops would fix them.
    """
    numbers = torch.utils._pytree.tree_leaves((list(x.shape), args, kwargs))
    varies = any(isinstance(n, (torch.SymInt, torch.SymFloat)) for n in numbers)
    if varies or not x.is_floating_point() or x.numel() == 0:
        return decomposition(x, *args, **kwargs)
    return op._op_dk(
        key if op._overloadname == "default" else DispatchKey.CompositeImplicitAutograd,
        x,
        *args,
        **kwargs,
    )


def _wide_logcumsumexp(x: Tensor, dim: int) -> Any:
    """The gradient exponentiates differences of logarithms, which 16 bits would leave 10% off."""
    op = aten.logcumsumexp.default
    if x.dtype in HALF_PRECISION:
        return op(x.float(), dim).to(x.dtype)
    return op._op_dk(DispatchKey.Autograd, x, dim)


def _kernels() -> Iterator[tuple[Any, dict[DispatchKey, Any]]]:
    yield aten.logcumsumexp.default, {DispatchKey.Autograd: _wide_logcumsumexp}
    for op in (getattr(getattr(aten, name), kind) for name in KINDS for kind in ("default", "vec")):
        keys = {DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd} & set(op.py_kernels)
        yield op, {key: partial(_whole_if_fixed, op, key, op.py_kernels[key]) for key in keys}


@contextlib.contextmanager
def own_gradients() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for op, kernels in _kernels():
            stack.callback(op._dispatch_cache.clear)
            stack.enter_context(mock.patch.dict(op.py_kernels, kernels))
            op._dispatch_cache.clear()
        yield
