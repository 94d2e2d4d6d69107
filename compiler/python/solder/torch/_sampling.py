"""The rule for `grid_sample`, which reads images between their pixels."""

import functools
import operator

import torch
from torch import Tensor

import solder
from solder.torch._graph import aten
from solder.torch._movement import narrow
from solder.torch._rules import lowers
from solder.torch._values import Argument, Value, cast, dtype_of, length, reshape

# PyTorch's enumerations.
_BILINEAR, _NEAREST, _BICUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
_CUBIC_SLOPE = -0.75


def _padded(position: Value, size: Value, padding: int, aligned: bool) -> Value:
    """Brings a position into the image, unless zeros surround that."""
    if padding == _ZEROS:
        return position
    if padding == _REFLECTION:
        edge, period = (0.0, (size - 1) * 2) if aligned else (-0.5, size * 2)
        beyond = solder.fmod(abs(position - edge), period)
        position = solder.minimum(beyond, period - beyond) + edge
    # A NaN becomes 0, as does the reflection within a single pixel.
    return solder.minimum(solder.where(position > 0, position, 0), size - 1)


def _cubic(distance: Value, is_near: bool) -> Value:
    a = _CUBIC_SLOPE
    if is_near:
        return ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a


def _taps(
    coordinate: Value, size: Value, kind: int, padding: int, aligned: bool
) -> list[tuple[Value, Value | float]]:
    """The pixels along one axis and their weights, for a coordinate that spans it from -1 to 1."""
    position = (coordinate + 1) * ((size - 1 if aligned else size) / 2) - (0 if aligned else 0.5)
    if kind != _BICUBIC:
        position = _padded(position, size, padding, aligned)
    if kind == _NEAREST:
        return [(solder.round(position), 1.0)]
    before = solder.floor(position)
    share = position - before
    if kind == _BILINEAR:
        return [(before, 1 - share), (before + 1, share)]
    return [
        (_padded(before + step, size, padding, aligned), _cubic(abs(share - step), step in (0, 1)))
        for step in range(-1, 3)
    ]


@lowers(aten.grid_sampler_2d.default)
def _grid_sample(
    out: Tensor, images: Argument, grid: Argument, kind: int, padding: int, aligned: bool
) -> Value:
    wide = torch.promote_types(dtype_of(grid), torch.float32)
    count, channels, *extents = images.sizes
    height, width = (cast(extent, wide) for extent in extents)
    x, y = (
        reshape(cast(narrow(grid, 3, axis, axis + 1), wide), [count, 1, *out.shape[2:]])
        for axis in (0, 1)
    )
    image = reshape(solder.arange(length(count)), [count, 1, 1, 1])
    channel = reshape(solder.arange(length(channels)), [1, channels, 1, 1])

    def pixel(row: Value, column: Value) -> Value:
        is_inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
        place = [cast(solder.where(is_inside, each, 0), torch.int64) for each in (row, column)]
        value = cast(solder.take_at(images, [image, channel, *place]), wide)
        return solder.where(is_inside, value, 0)

    columns = _taps(x, width, kind, padding, aligned)
    terms = [
        pixel(row, column) * (row_weight * column_weight)
        for row, row_weight in _taps(y, height, kind, padding, aligned)
        for column, column_weight in columns
    ]
    return functools.reduce(operator.add, terms)
