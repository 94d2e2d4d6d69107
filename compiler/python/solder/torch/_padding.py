"""Rules for padding, and for the gradients of the kinds that repeat elements."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

import solder
from solder.torch._graph import Unsupported, aten
from solder.torch._movement import narrow
from solder.torch._rules import lowers
from solder.torch._symbols import Size, same_sizes
from solder.torch._values import Argument, Value, fitting, length, operand

_Pair = tuple[Size, Size]


def _sides(widths: list[Size]) -> Iterator[tuple[int, _Pair, _Pair]]:
    """Each axis, with what is added at its two ends, and what negative widths then cut off."""
    for axis, pair in enumerate(zip(widths[::2], widths[1::2], strict=True)):
        before, after = (width if statically_known_true(width >= 0) else 0 for width in pair)
        cuts = before - pair[0], after - pair[1]
        if not all(statically_known_true(cut >= 0) for cut in cuts):
            raise Unsupported("a padding width of unknown sign")
        yield -1 - axis, (before, after), cuts


def _padded(x: Value, axis: int, widths: _Pair, fill: Any = 0, mode: str = "constant") -> Value:
    if same_sizes(widths, [0, 0]):
        return x
    return solder.pad(x, axis, length(widths[0]), length(widths[1]), fill, mode)


def _pad(mode: str, out: Tensor, x: Value, widths: list[Size], value: Any = 0) -> Value:
    fill = operand(fitting(value, out.dtype), out.dtype)
    if isinstance(fill, Value):
        raise Unsupported("a padding value that changes between calls")
    for axis, added, cuts in _sides(widths):
        x = _padded(x, axis, added, fill, mode)
        if not same_sizes(cuts, [0, 0]):
            x = narrow(x, axis, cuts[0], cuts[0] + out.shape[axis])
    return x


def _pad_backward(
    mode: str, out: Tensor, gradient: Value, _: Argument, widths: list[Size]
) -> Value:
    """Adds the gradient of each margin to the elements that it repeats."""
    for axis, (before, after), cuts in _sides(widths):
        whole, size = _padded(gradient, axis, cuts), out.shape[axis]
        gradient = narrow(whole, axis, before, before + size)
        for start, width, direction in [(0, before, 1), (before + size, after, -1)]:
            if same_sizes([width], [0]):
                continue
            margin = narrow(whole, axis, start, start + width)
            if mode == "edge":
                part, room = solder.sum(margin, axis, keepdims=True), (0, size - 1)
            else:
                part, room = solder.flip(margin, axis), (1, size - 1 - width)
            gradient = gradient + _padded(part, axis, room if direction > 0 else (room[1], room[0]))
    return gradient


lowers(aten.constant_pad_nd.default)(partial(_pad, "constant"))
for _kind, _mode in [("reflection", "reflect"), ("replication", "edge")]:
    for _name in (f"{_kind}_pad{rank}d" for rank in (1, 2, 3)):
        lowers(getattr(aten, _name).default)(partial(_pad, _mode))
        lowers(getattr(aten, f"{_name}_backward").default)(partial(_pad_backward, _mode))
