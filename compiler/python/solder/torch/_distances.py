"""Rules for the distances between rows."""

import math
from typing import Any

import torch
from torch import Tensor

import solder
from solder.torch._graph import aten
from solder.torch._rules import lowers
from solder.torch._values import Argument, Value, cast, length, reshape


def _norm(differences: Value, p: float) -> Value:
    """Along the last axis."""
    if p == 2:
        return solder.sqrt(solder.sum(differences * differences, -1))
    lengths = abs(differences)
    if p == math.inf:
        return solder.max(lengths, -1)
    if p == 0:
        return solder.sum(solder.minimum(solder.ceil(lengths), 1), -1)
    return solder.sum(lengths, -1) if p == 1 else solder.sum(lengths**p, -1) ** (1 / p)


@lowers(aten._cdist_forward.default)
def _between_all(out: Tensor, x: Argument, y: Argument, p: float, _: Any) -> Value:
    rows = reshape(x, [*x.sizes[:-1], 1, x.sizes[-1]])
    columns = reshape(y, [*y.sizes[:-2], 1, *y.sizes[-2:]])
    return _norm(rows - columns, p)


@lowers(aten._pdist_forward.default)
def _between_pairs(out: Tensor, x: Argument, p: float = 2) -> Value:
    """The pairs run (0, 1), (0, 2), ..., (1, 2), ..., so a quadratic gives the first of each."""
    pair, rows = solder.arange(length(out.shape[0])), cast(x.sizes[0], torch.int64)
    middle = cast(rows, torch.float64) - 0.5
    root = solder.sqrt(middle * middle - cast(pair, torch.float64) * 2 - 1)
    first = cast(middle - root, torch.int64)
    second = pair - first * rows + first * (first + 3) // 2 + 1
    return _norm(solder.take(x, first, 0) - solder.take(x, second, 0), p)
