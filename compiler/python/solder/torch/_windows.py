"""Sliding windows, and for gradients their transposes, which gather and so need no scatter."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

import solder
from solder.torch._graph import aten
from solder.torch._movement import at_least_vector, narrow
from solder.torch._rules import lowers
from solder.torch._symbols import Size, simplified
from solder.torch._values import Argument, Value, cast, fixed, length, operand, reshape


@dataclass(frozen=True)
class Window:
    """Along one axis, of which there are `count`, over `extent` elements."""

    size: int
    step: int
    padding: int
    dilation: int
    extent: Size
    count: Size

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def depth(self) -> int:
        """How many windows may hold one element."""
        return self.size if self.step == 1 else -(-self.span // self.step)

    def holders(self) -> tuple[Value, Value, Value]:
        """For each element, `depth` windows, its place in each, and whether it has one there.

        At the ends some of those windows don't exist.
        """
        place = solder.reshape(solder.arange(length(self.extent)), [-1, 1]) + self.padding
        back = (self.depth - 1 - solder.arange(self.depth)) * (
            self.dilation if self.step == 1 else 1
        )
        offset = place % self.step + back * self.step
        is_there = (offset < self.span) & (offset % self.dilation == 0)
        tap = solder.minimum(offset // self.dilation, self.size - 1)
        return place // self.step - back, tap, is_there


def windows_for(
    extents: Sequence[Size], counts: Sequence[Size], *lists: Sequence[Size]
) -> list[Window]:
    """From PyTorch's sizes, steps, paddings and dilations, where one number may stand for all."""
    size, step, padding, dilation = (
        [fixed(number, "a window") for number in each] * (len(extents) if len(each) == 1 else 1)
        for each in lists
    )
    return list(map(Window, size, step or size, padding, dilation, extents, counts))


def last_axes(count: int) -> list[int]:
    return list(range(-count, 0))


def slide(x: Value, windows: Sequence[Window], fill: Any) -> Value:
    """Along the last axes. Each window's own axis is added at the end."""
    first = x.ndim - len(windows)
    for axis, window in enumerate(windows, first):
        reach = (window.count - 1) * window.step + window.span - window.padding
        after = simplified(reach - window.extent)
        if not isinstance(after, int):  # No window lies further out than this.
            after = abs(window.padding) + 2 * window.span + window.step
        if window.padding > 0 or after > 0:
            x = solder.pad(x, axis, max(window.padding, 0), max(after, 0), fill)
        if window.padding < 0:
            x = solder.slice(x, axis, -window.padding)
    for axis, window in enumerate(windows, first):
        x = solder.sliding_window(x, axis, window.size, window.step, window.dilation)
        x = narrow(x, axis, 0, window.count)
    return x


def moved_last(x: Value, axis: int) -> Value:
    axis %= x.ndim
    return solder.permute_dims(x, [*range(axis), *range(axis + 1, x.ndim), axis])


def along(x: Value, axis: int, rank: int) -> Value:
    """Shapes `x` to broadcast in a tensor of `rank`, with its first axis at `axis`."""
    return solder.reshape(x, [*x.shape, *[1] * (rank - axis - x.ndim)])


def gather(x: Value, positions: Sequence[tuple[Value, Value | None]], fill: Any = 0) -> Value:
    """As `slide`, but each axis has a table of positions, and perhaps of which of them count."""
    for axis, (table, counts) in enumerate(positions, x.ndim - len(positions)):
        x = solder.take(x, table, axis)
        if counts is not None:
            x = solder.where(along(counts, axis, x.ndim), x, fill)
        x = moved_last(x, axis + 1)
    return x


def spread(x: Value, windows: Sequence[Window], fill: Any) -> Value:
    """From a value for each window, those near each element, in the order of `holders`."""
    reverse = [
        Window(w.size, 1, w.span - 1 - w.padding, w.dilation, w.count, w.extent)
        if w.step == 1
        else Window(w.depth, 1, w.depth - 1, 1, w.count, (w.extent + w.padding - 1) // w.step + 1)
        for w in windows
    ]
    first, x = x.ndim - len(windows), slide(x, reverse, fill)
    for axis, window in enumerate(windows, first):
        if window.step > 1:
            outer, inner = x.shape[: axis + 1], x.shape[axis + 1 :]
            x = solder.broadcast_to(
                solder.reshape(x, [*outer, 1, *inner]), [*outer, window.step, *inner]
            )
            x = solder.reshape(x, [*outer[:-1], outer[-1] * window.step, *inner])
            x = narrow(x, axis, window.padding, window.padding + window.extent)
    return x


def only_held(terms: Value, windows: Sequence[Window]) -> Value:
    """Clears the terms, laid out by `spread`, of windows that pass an element by."""
    for axis, window in enumerate(windows):
        if window.step > 1 and (window.dilation > 1 or window.size % window.step):
            shape = [1] * (2 * len(windows))
            shape[axis], shape[len(windows) + axis] = length(window.extent), window.depth
            terms = solder.where(solder.reshape(window.holders()[2], shape), terms, 0)
    return terms


def _fold(x: Value, axis: int, window: Window) -> Value:
    """Adds up what the windows have for each element. Their own axis follows `axis`."""
    holder, tap, is_there = window.holders()
    last = operand(window.count - 1, torch.int64)
    is_there &= (holder >= 0) & (holder <= last)
    terms = solder.take_at(x, [solder.clip(holder, 0, last), tap], axis)
    return solder.sum(solder.where(along(is_there, axis, x.ndim), terms, 0), axis + 1)


@lowers(aten.unfold.default)
def _unfold(out: Tensor, x: Argument, axis: int, size: Size, step: Size) -> Value:
    windows = solder.sliding_window(at_least_vector(x), axis, length(size), fixed(step, "a step"))
    return windows if x.rank else reshape(windows, out.shape)


@lowers(aten.unfold_backward.default)
def _unfold_backward(
    out: Tensor, gradient: Argument, _: Any, axis: int, size: Size, step: Size
) -> Value:
    if not out.ndim or not fixed(size, "a window"):
        return solder.broadcast_to(solder.sum(gradient), [length(each) for each in out.shape])
    axis %= out.ndim
    (window,) = windows_for([out.shape[axis]], [gradient.sizes[axis]], [size], [step], [0], [1])
    order = [*range(axis + 1), out.ndim, *range(axis + 1, out.ndim)]
    return _fold(solder.permute_dims(gradient, order), axis, window)


def _image_windows(extents: Sequence[Size], *lists: Sequence[Size]) -> list[Window]:
    size, dilation, padding, step = lists
    return [
        Window(w.size, w.step, w.padding, w.dilation, w.extent, count)
        for w in windows_for(extents, extents, size, step, padding, dilation)
        for count in [(w.extent + 2 * w.padding - w.span) // w.step + 1]
    ]


@lowers(aten.im2col.default)
def _im2col(out: Tensor, x: Argument, *lists: Sequence[Size]) -> Value:
    windows = slide(x, _image_windows(x.sizes[-2:], *lists), 0)
    return reshape(moved_last(moved_last(windows, -4), -4), out.shape)


@lowers(aten.col2im.default)
def _col2im(out: Tensor, x: Argument, _: Any, *lists: Sequence[Size]) -> Value:
    down, across = _image_windows(out.shape[-2:], *lists)
    first = out.ndim - 2
    terms = reshape(x, [*out.shape[:first], down.size, across.size, down.count, across.count])
    terms = solder.permute_dims(terms, [*range(first), -2, -4, -1, -3])
    return cast(_fold(_fold(terms, first + 2, across), first, down), out.dtype)
