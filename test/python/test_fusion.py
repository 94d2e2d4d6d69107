"""Programs that are large enough for the cost model and the rewrites to act, against NumPy."""

import re
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import solder
from solder.nn import log_softmax, softmax

ONE_PASS = "one pass for a sum that a softmax weighs"


@pytest.fixture(params=["cpu", "cuda-sim", "cuda"])
def device(request):
    if request.param == "cuda" and not any(name.startswith("cuda:") for name in solder.devices()):
        pytest.skip("needs a GPU")
    return request.param


def data(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def run(function, device, *arrays, **options):
    """Gives the results, and the plan's description."""
    fast = solder.jit(function, **options)
    arguments = [solder.asarray(x, device=device) for x in arrays]
    results = fast(*arguments)
    results = [y.numpy() for y in results] if isinstance(results, tuple) else results.numpy()
    return results, fast.explain(*arguments)


def kernels(plan):
    return int(re.match(r"(\d+) kernel", plan)[1])


def exact_log_softmax(x):
    shifted = x.astype(np.float64) - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def streamed(device):
    """A schedule that doesn't keep a row at hand."""
    return "staged:1" if device == "cpu" else "keep:none threads:64 parts:2"


def entropy(x):
    return -solder.sum(solder.exp(log_softmax(x, -1)) * log_softmax(x, -1), -1)


def divergence(x, y):
    p, q = (z - solder.logsumexp(z, -1, keepdims=True) for z in (x, y))
    return solder.sum(softmax(x, -1) * (p - q), -1)


@pytest.mark.parametrize("offset", [0, 1e4, -1e6])
def test_entropy_in_one_pass_loses_nothing_to_an_offset(device, offset):
    x = data(3, 5003) * np.float32([[0.1], [3], [30]]) + np.float32(offset)
    result, plan = run(entropy, device, x, schedule=streamed(device))
    assert ONE_PASS in plan
    log_p = exact_log_softmax(x)
    assert_allclose(result, -(np.exp(log_p) * log_p).sum(-1), rtol=2e-5, atol=1e-6)


def test_divergence_in_one_pass_with_masks(device):
    x, y = data(5, 5003), data(5, 5003, seed=1)
    lowest = np.finfo(np.float32).min
    x[1, :3000], y[1, :3000:2] = lowest, lowest
    y[2, 7], x[3, 4000], x[4] = -np.inf, -np.inf, -np.inf
    result, plan = run(divergence, device, x, y, schedule=streamed(device))
    assert ONE_PASS in plan
    with np.errstate(invalid="ignore"):
        p, q = exact_log_softmax(x), exact_log_softmax(y)
        assert_allclose(result, (np.exp(p) * (p - q)).sum(-1), rtol=2e-5)


def test_mean_under_a_softmax_ignores_what_is_masked(device):
    x = np.ones((2, 5003), np.float32)
    x[:, 2500:] = np.finfo(np.float32).min
    weigh = lambda x: solder.sum(softmax(x, -1) * x, -1)  # noqa: E731
    assert_allclose(run(weigh, device, x, schedule=streamed(device))[0], [1, 1], rtol=2e-5)


def test_a_guarded_max_leaves_an_empty_row_at_zero(device):
    def weigh(x, y):
        top = solder.max(x, -1, keepdims=True)
        weights = solder.exp(x - solder.where(solder.isfinite(top), top, 0))
        return solder.sum(weights * log_softmax(y, -1), -1)

    x = np.full((1, 5003), -np.inf, np.float32)
    assert run(weigh, device, x, data(1, 5003), schedule=streamed(device))[0] == [0]


@pytest.mark.parametrize(
    "view",
    [
        lambda xp, x: xp.roll(x[0], 1, 0),
        lambda xp, x: xp.roll(x[0, 2:], 1, 0),
        lambda xp, x: xp.tile(x[0], (3,)),
        lambda xp, x: xp.reshape(x, (-1,)),
    ],
)
def test_padding_of_a_view_that_turns_out_empty(device, view):
    padded = solder.jit(lambda x: solder.pad(view(solder, x), 0, 1, 1), varying=[(0, 1)])
    for length in (0, 1, 2, 5, 0):
        x = data(8, length)
        assert_array_equal(padded(solder.asarray(x, device=device)).numpy(), np.pad(view(np, x), 1))


@pytest.mark.parametrize("shape", [(64, 96), (6, 35), (5, 1), (3, 130)])
def test_periodic_fields_are_stacked_by_one_kernel(device, shape):
    def step(xp, state):
        h, p = state[0], state[1]
        return [xp.roll(h, 1, 0) - xp.roll(p * h, -1, 1), xp.roll(p, 1, 1) + xp.roll(h, -3, 1)]

    state = data(2, *shape)
    stacked = lambda x: solder.concat([y[None] for y in step(solder, x)], axis=0)  # noqa: E731
    result, plan = run(stacked, device, state)
    assert_array_equal(result, np.stack(step(np, state)))
    assert kernels(plan) == 1


def test_a_solver_along_a_short_axis_is_one_kernel(device):
    def solve(b, d):
        b, d = (solder.reshape(each, (-1, 16)) for each in (b, d))
        for i in [*range(1, 16), *range(15, 0, -1)]:
            line = d[:, i : i + 1] - b[:, i : i + 1] * d[:, i - 1 : i]
            d = solder.slice_update(d, line, axis=1, start=i)
        return d

    b, d = data(40, 64) * 0.3, data(40, 64, seed=1)
    result, plan = run(solve, device, b, d)
    b, d = b.reshape(-1, 16), d.reshape(-1, 16)
    for i in [*range(1, 16), *range(15, 0, -1)]:
        d[:, i] -= b[:, i] * d[:, i - 1]
    assert_array_equal(result, d)
    assert kernels(plan) == 1


@pytest.mark.parametrize("pieces", [2, 3, 5, 8, 12, 16])
def test_interleaved_pieces(device, pieces):
    x = data(1003)
    weave = lambda x: solder.concat([(x + i)[:, None] for i in range(pieces)], axis=1)  # noqa: E731
    assert_array_equal(run(weave, device, x)[0], x[:, None] + np.arange(pieces, dtype=np.float32))


@pytest.mark.parametrize("width, taken", [(16, 16), (16, 5), (12, 9), (32, 9)])
def test_the_first_columns_of_short_rows(device, width, taken):
    x = np.arange(203 * width, dtype=np.float32).reshape(-1, width)
    total = lambda x: sum(x[:, i] * (i + 1) for i in range(taken))  # noqa: E731
    assert_array_equal(run(total, device, x)[0], total(x))


def test_values_that_are_stored_for_several_reasons_stay_apart(device):
    def mix(x):
        a, b = solder.materialize(x + 1), solder.materialize(x * 3)
        return solder.materialize(a - solder.max(b)) + solder.min(a * b) + b

    x = data(50)
    a, b = x + 1, x * 3
    assert_array_equal(run(mix, device, x)[0], a - b.max() + (a * b).min() + b)


@pytest.mark.parametrize("sizes", [(24, 36, 40), (18, 10, 7), (33, 20, 130)])
@pytest.mark.parametrize("transposed", [False, True])
def test_all_pairs(device, sizes, transposed):
    m, n, k = sizes
    p, c = data(2, m, k), data(2, n, k, seed=1)

    def farthest(p, c):
        c = solder.permute_dims(c, (0, 2, 1)) if transposed else c
        return solder.max(abs(p[:, :, None] - c[:, None]), -1)

    result, plan = run(farthest, device, p, c.swapaxes(1, 2).copy() if transposed else c)
    assert_array_equal(result, abs(p[:, :, None] - c[:, None]).max(-1))
    assert device == "cpu" or "both operands reused" in plan


def test_a_narrow_slice_that_every_row_goes_over(device):
    x, w = np.arange(40 * 5).reshape(40, 1, 5), np.arange(70 * 33).reshape(70, 33)
    product = lambda xp, x, w: xp.sum(x * w[1:, 3:8], -1)  # noqa: E731
    assert_array_equal(run(partial(product, solder), device, x, w)[0], product(np, x, w))


def test_a_costly_end_of_short_rows(device):
    x, scale = data(2051, 24), data(2051, seed=1)
    end = lambda x, s: (solder.tanh(solder.sum(x, 1) * s), solder.argmax(x, 1))  # noqa: E731
    (bent, best), _ = run(end, device, x, scale)
    assert_allclose(bent, np.tanh(x.sum(1, np.float64) * scale), atol=1e-5)
    assert_array_equal(best, x.argmax(1))


@pytest.mark.parametrize("shape", [(4301, 260), (270, 8203)])
def test_extrema_along_both_axes_read_once(device, shape):
    x = data(*shape) - 9
    x[77, 5] = np.nan
    (rows, columns), plan = run(lambda x: (solder.min(x, 1), solder.max(x, 0)), device, x)
    assert "column sums" in plan
    assert_array_equal(rows, x.min(1))
    assert_array_equal(columns, x.max(0))


def test_batch_statistics_of_small_images(device):
    x = data(330, 260, 7, 7) + np.float32(1e4)
    x[:, 3] = 0.1
    statistics = lambda x: (*solder.var_mean(x, (0, 2, 3)), solder.max(x, (0, 2, 3)))  # noqa: E731
    (variance, mean, top), _ = run(statistics, device, x)
    assert_allclose(variance, x.var((0, 2, 3), np.float64), rtol=5e-5, atol=1e-20)
    assert_allclose(mean, x.mean((0, 2, 3), np.float64), rtol=2e-7)
    assert_array_equal(top, x.max((0, 2, 3)))


@pytest.mark.parametrize("shape", [(510 * 1021,), (510, 1021)])
def test_a_long_chain_of_shuffles_that_keep_the_shape(device, shape):
    def shuffle(xp, x):
        for _ in range(8):
            x = xp.reshape(xp.permute_dims(xp.reshape(x, (510, 1021)), (1, 0)), shape)
        return x

    x = data(*shape)
    assert_array_equal(run(lambda x: shuffle(solder, x), device, x)[0], shuffle(np, x))


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("shape", [(1003, 1001), (36, 2048)])
@pytest.mark.parametrize("dtype", [solder.float32, solder.float16])
@pytest.mark.parametrize("filler", [0, 1.5])
def test_a_later_pass_reads_back_what_was_written(device, shape, axis, dtype, filler):
    def centre(a, b, gate):
        kept = solder.where(gate > 0, solder.astype(a + b, dtype), filler)
        wide = solder.astype(kept, solder.float32)
        return kept, wide - solder.mean(wide, axis, keepdims=True)

    a, b, gate = (data(*shape, seed=seed) for seed in range(3))
    (kept, centred), plan = run(centre, device, a, b, gate, schedule=streamed(device))
    expected = np.where(gate > 0, (a + b).astype(dtype.name), filler)
    assert_array_equal(kept, expected)
    wide = expected.astype(np.float64)
    assert_allclose(centred, wide - wide.mean(axis, keepdims=True), atol=1e-5)
    assert ("reads back" in plan) == (device != "cpu")
