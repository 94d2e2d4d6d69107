"""A function of many equal layers: its results, and how few kernels it compiles."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import solder

WIDTH, HEADS, CONTEXT = 64, 4, 48
# A layer's two norms, its seven products, and its two caches.
SHAPES = [(WIDTH,)] * 2 + [(WIDTH, WIDTH)] * 4 + [(96, WIDTH)] * 2 + [(WIDTH, 96)]
SHAPES += [(CONTEXT, WIDTH)] * 2


def updated(cache, position, row):
    if isinstance(cache, solder.Tensor):
        return cache.at[position].set(row)
    cache = cache.copy()
    cache[position] = row
    return cache


def decode(xp, x, position, *tensors, between=lambda x: x):
    def linear(w, x):
        return xp.sum(w * x, axis=-1)

    def norm(x, weight):
        return x / xp.sqrt(xp.mean(x * x) + 1e-5) * weight

    def by_head(x):
        return xp.reshape(x, (-1, HEADS, WIDTH // HEADS))

    caches = []
    for first in range(0, len(tensors), len(SHAPES)):
        before, after, q, k, v, o, gate, up, down, keys, values = tensors[first:][: len(SHAPES)]
        h = norm(x, before)
        keys = updated(keys, position, linear(k, h))
        values = updated(values, position, linear(v, h))
        scores = linear(by_head(keys), by_head(linear(q, h)))
        e = xp.exp(scores - xp.max(scores, axis=0))
        mixed = xp.sum((e / xp.sum(e, axis=0))[:, :, None] * by_head(values), axis=0)
        x = x + linear(o, xp.reshape(mixed, (WIDTH,)))
        h = norm(x, after)
        x = x + linear(down, xp.tanh(linear(gate, h)) * linear(up, h))
        x = between(x)
        caches += [keys, values]
    return [x, *caches]


def model(layers, seed=0):
    random = np.random.default_rng(seed)
    x, *tensors = (
        random.standard_normal(shape).astype(np.float32) / 8
        for shape in [(WIDTH,), *SHAPES * layers]
    )
    return [x, np.array([5 + seed]), *tensors]


def placed(arrays, device):
    return [solder.asarray(each, device=device) for each in arrays]


def assert_decodes(step, arrays, device):
    results = step(*placed(arrays, device))
    for actual, expected in zip(results, decode(np, *arrays), strict=True):
        assert_allclose(actual.numpy(), expected, 1e-4, 1e-5)


def kernels_of(explanation):
    return re.findall(r"(?m)^(\w+)$", explanation)


@pytest.mark.parametrize(
    "options",
    [{}, {"fusion": False}, {"schedule": "unfused"}, {"dependent_launch": False}],
    ids=str,
)
def test_each_layer_has_its_own_tensors(options, any_device):
    step = solder.jit(lambda *x: decode(solder, *x), verify=True, **options)
    assert_decodes(step, model(5), any_device)


def test_more_layers_add_launches_but_no_kernels(any_device):
    # Stored, so that no layer's kernels add up the earlier layers' results again.
    step = solder.jit(lambda *x: decode(solder, *x, between=solder.materialize))
    few, many = (kernels_of(step.explain(*placed(model(n), any_device))) for n in (5, 10))
    assert len(many) > 1.5 * len(few)
    assert len(set(many)) == len(set(few))


@pytest.mark.parametrize("overlaps", [False, True])
def test_a_graph_follows_its_arguments(overlaps, any_device):
    step = solder.jit(lambda *x: decode(solder, *x), cuda_graph=True, dependent_launch=overlaps)
    for seed in range(4):
        assert_decodes(step, model(2, seed), any_device)


def test_each_layer_has_its_own_numbers(any_device):
    def shifted(library, x, *numbers):
        for number in numbers:
            x = library.cumulative_sum(library.flip(x, axis=0) - library.max(x), axis=0) % number
        return x

    x, numbers = np.arange(5000), (101, 103, 107, 109, 113, 127)
    step = solder.jit(lambda *given: shifted(solder, *given))
    actual = step(solder.asarray(x, device=any_device), *numbers)
    assert_array_equal(actual.numpy(), shifted(np, x, *numbers))
