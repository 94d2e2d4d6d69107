"""Programs for the survey: graphs of well-known shapes, and seeded random ones.

Each takes a namespace, a side `n` that 16 divides, a depth, and the arrays of `inputs`.
"""

import random
from collections.abc import Callable, Sequence
from functools import partial

from namespaces import Array, Namespace

Family = Callable[..., Sequence[Array]]
_ALL = slice(None)


def inputs(n: int, dtype: str) -> list[tuple[str, list[int]]]:
    """Three fields, and a permutation of a field's elements."""
    return [(dtype, [n, n])] * 3 + [("i64", [n * n])]


def _along(x: Array, axis: int, start: int | None, stop: int | None) -> Array:
    return x[(_ALL,) * axis + (slice(start, stop),)]


def _padded(xp: Namespace, x: Array, axis: int) -> Array:
    return xp.pad(x, axis=axis, before=1, after=1)


def _walled(xp: Namespace, x: Array, axis: int) -> Array:
    return xp.concat([_along(x, axis, 0, 1), x, _along(x, axis, -1, None)], axis=axis)


def _smooth(xp: Namespace, x: Array, extend: Callable[..., Array] = _padded) -> Array:
    p = extend(xp, extend(xp, x, 0), 1)
    return (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2]) * 0.25


def _periodic(xp: Namespace, x: Array) -> Array:
    a, b, c, d = (xp.roll(x, shifts=[by], axes=[axis]) for axis in (0, 1) for by in (1, -1))
    return (a + b + c + d) * 0.25


def _normalized(xp: Namespace, x: Array, axis: int | tuple[int, ...]) -> Array:
    return x * xp.rsqrt(xp.mean(x * x, axis=axis, keepdims=True) + 0.1)


def _shuffled(xp: Namespace, n: int, x: Array, order: Array) -> Array:
    return xp.reshape(xp.take(xp.reshape(x, shape=[n * n]), order, axis=0), shape=[n, n])


def _mixed(xp: Namespace, n: int, x: Array, w: Array, terms: int = 32) -> Array:
    """A product with a few of the columns of `x` and `w`."""
    terms = min(terms, n)
    left = xp.reshape(x[:, :terms], shape=[n, 1, terms])
    return xp.mean(left * xp.reshape(w[:, :terms], shape=[1, n, terms]), axis=2)


def _butterfly(xp: Namespace, n: int, x: Array, span: int) -> Array:
    pairs = xp.reshape(x, shape=[n * n // (2 * span), 2, span])
    a, b = pairs[:, :1], pairs[:, 1:]
    return xp.reshape(xp.concat([(a + b) * 0.7, (a - b) * 0.7], axis=1), shape=[n, n])


def _swept(xp: Namespace, n: int, x: Array, y: Array, length: int) -> Array:
    """A recurrence along a short last axis, by assignment into slices."""
    x, y = (xp.reshape(each, shape=[n * n // length, length]) for each in (x, y))
    for i in range(1, length):
        line = x[:, i : i + 1] - y[:, i : i + 1] * x[:, i - 1 : i] * 0.5
        x = xp.slice_update(x, line, axis=1, start=i)
    return xp.reshape(x, shape=[n, n])


def _pixel_shuffle(xp: Namespace, n: int, x: Array) -> Array:
    planes = xp.reshape(x, shape=[2, 2, n // 2, n // 2])
    return xp.reshape(xp.permute_dims(planes, axes=[2, 0, 3, 1]), shape=[n, n])


def _pooled(xp: Namespace, n: int, x: Array) -> Array:
    """Each 4 x 4 patch less its maximum."""
    patches = xp.reshape(x, shape=[n // 4, 4, n // 4, 4])
    return xp.reshape(patches - xp.max(patches, axis=(1, 3), keepdims=True), shape=[n, n])


def _repeat(step: Callable[..., Array]) -> Family:
    def program(xp: Namespace, n: int, depth: int, x: Array, *others: Array) -> list[Array]:
        for turn in range(depth):
            x = step(xp, n, turn, x, *others)
        return [x]

    return program


def _escape(xp: Namespace, n: int, depth: int, a: Array, b: Array, *_: Array) -> list[Array]:
    x, y, count = a, b, a * 0
    for _turn in range(depth):
        x, y = (x * x - y * y) * 0.2 + a * 0.1, x * y * 0.4 + b * 0.1
        count = count + xp.astype(x * x + y * y > 0.01, dtype="f32")
    return [count]


def _waves(xp: Namespace, n: int, depth: int, *fields: Array) -> list[Array]:
    """Coupled fields with costly fluxes, as in the stages of a Runge-Kutta step."""
    state = fields[:3]
    for _ in range(depth):
        h, p, q = (_walled(xp, _walled(xp, each, 0), 1) for each in state)
        h = xp.abs(h) + 1
        speed, u, v = xp.sqrt(h), p / h, q / h
        fluxes = (p, q), (p * u + speed, p * v), (q * u, q * v + speed)
        state = tuple(
            each - (f[2:, 1:-1] - f[:-2, 1:-1] + g[1:-1, 2:] - g[1:-1, :-2]) * 0.01
            for each, (f, g) in zip(state, fluxes, strict=True)
        )
    return list(state)


def _fan_out(xp: Namespace, n: int, depth: int, x: Array, y: Array, *_: Array) -> list[Array]:
    shared = xp.sin(x) * xp.tanh(y)
    return [xp.max(shared * (1 + turn) - x, axis=turn % 2) for turn in range(depth)]


def _fan_in(xp: Namespace, n: int, depth: int, x: Array, *_: Array) -> list[Array]:
    rows = [turn % 16 * n // 16 for turn in range(4 * depth)]
    pieces = [xp.tanh(x[row : row + n // 16, :] * (1 + turn)) for turn, row in enumerate(rows)]
    return [xp.concat(pieces, axis=0)]


def _jumps(xp: Namespace, n: int, depth: int, *arrays: Array) -> list[Array]:
    order = arrays[3]
    for _ in range(depth):
        order = xp.take(order, order, axis=0)
    return [order]


def _entropy(xp: Namespace, n: int, depth: int, x: Array, y: Array, *_: Array) -> list[Array]:
    results = []
    for turn in range(depth):
        p, q = (z * (1 + turn) for z in (x, y))
        p, q = (z - xp.logsumexp(z, axis=1, keepdims=True) for z in (p, q))
        results.append(xp.sum(xp.exp(p) * (p - q), axis=1))
    return results


FAMILIES: dict[str, Family] = {
    "chain": _repeat(lambda xp, n, turn, x, y, *_: xp.tanh(x * 1.1 + y)),
    "padded_stencil": _repeat(lambda xp, n, turn, x, *_: _smooth(xp, x)),
    "walled_stencil": _repeat(lambda xp, n, turn, x, *_: _smooth(xp, x, _walled)),
    "periodic_stencil": _repeat(lambda xp, n, turn, x, *_: _periodic(xp, x)),
    "costly_stencil": _repeat(lambda xp, n, turn, x, *_: _smooth(xp, xp.sin(x))),
    "butterfly": _repeat(lambda xp, n, turn, x, *_: _butterfly(xp, n, x, 1 << turn % 8)),
    "norms": _repeat(lambda xp, n, turn, x, y, *_: _normalized(xp, x + y, 1)),
    "sinkhorn": _repeat(lambda xp, n, turn, x, *_: _normalized(xp, x, turn % 2)),
    "layers": _repeat(lambda xp, n, turn, x, y, *_: _mixed(xp, n, xp.erf(x), y)),
    "gathers": _repeat(lambda xp, n, turn, x, y, z, order: x - _shuffled(xp, n, x, order) * 0.5),
    "solver": _repeat(lambda xp, n, turn, x, y, *_: _swept(xp, n, x, y, 8)),
    "transposes": _repeat(lambda xp, n, turn, x, *_: (x + xp.permute_dims(x, axes=[1, 0])) * 0.6),
    "pixel_shuffle": _repeat(lambda xp, n, turn, x, *_: _pixel_shuffle(xp, n, x) * 0.9),
    "escape": _escape,
    "waves": _waves,
    "fan_out": _fan_out,
    "fan_in": _fan_in,
    "jumps": _jumps,
    "entropy": _entropy,
}


def _random_step(xp: Namespace, n: int, draw: random.Random, *arrays: Array) -> Array:
    x, y, order = arrays
    axis = draw.randrange(2)
    function = getattr(xp, draw.choice(["tanh", "sin", "sigmoid", "erf", "abs"]))
    edge, half = draw.choice([1, 3, n // 4]), n // 2
    steps: list[tuple[int, Callable[[], Array]]] = [
        (8, lambda: function(x)),
        (8, lambda: (x + y) * 0.5),
        (4, lambda: x * xp.tanh(y)),
        (3, lambda: x / (xp.abs(y) + 1)),
        (2, lambda: xp.where(x > y, x, y * 0.5)),
        (3, lambda: _smooth(xp, x, draw.choice([_padded, _walled]))),
        (2, lambda: _periodic(xp, x)),
        (2, lambda: xp.permute_dims(x, axes=[1, 0])),
        (1, lambda: xp.flip(x, axes=[axis])),
        (4, lambda: _normalized(xp, x, axis)),
        (1, lambda: _normalized(xp, x, (0, 1))),
        (2, lambda: x * function(_along(y, axis, 0, 1))),
        (1, lambda: function(xp.max(x, axis=0, keepdims=True) + xp.mean(y, axis=1, keepdims=True))),
        (1, lambda: _shuffled(xp, n, x, order)),
        (1, lambda: xp.take(x, xp.remainder(order[(slice(n),)], n), axis=axis)),
        (2, lambda: xp.concat([_along(x, axis, half, n), _along(y, axis, 0, half)], axis=axis)),
        (2, lambda: xp.slice_update(x, function(_along(y, axis, 0, edge)), axis=axis, start=edge)),
        (1, lambda: _butterfly(xp, n, x, draw.choice([1, 2, 8, n]))),
        (1, lambda: _mixed(xp, n, x, y, draw.choice([4, 32]))),
        (1, lambda: _swept(xp, n, x, y, draw.choice([4, 16]))),
        (1, lambda: _pixel_shuffle(xp, n, x)),
        (1, lambda: _pooled(xp, n, x)),
    ]
    weights, makers = zip(*steps, strict=True)
    return draw.choices(makers, weights)[0]()


def _random_program(seed: int, xp: Namespace, n: int, depth: int, *arrays: Array) -> list[Array]:
    draw, values = random.Random(seed), list(arrays[:3])
    for _ in range(draw.randint(2, 2 * depth)):
        x = values[-1] if draw.random() < 0.75 else draw.choice(values)
        values.append(_random_step(xp, n, draw, x, draw.choice(values[-5:]), arrays[3]))
    return [values[-1], *(each for each in values[3:-1] if draw.random() < 0.1)]


def random_program(seed: int) -> Family:
    return partial(_random_program, seed)
