"""Scans, scatters and selection against NumPy, at sizes that reach each strategy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import solder

SCANS = [((7, 33), 1), ((2, 40000), 1), ((300001,), 0), ((3000, 8), 0), ((3, 700, 64), 1)]
SORTS = [((2,), 0), ((7, 33), 1), ((3, 1000), 1), ((2, 5000), 1), ((4200, 2), 0)]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("shape", "axis"), SCANS)
def test_a_softmax_and_its_running_sum(shape, axis, device, random):
    x = random.standard_normal(shape).astype(np.float32)
    actual = solder.cumulative_sum(solder.nn.softmax(solder.asarray(x, device=device), axis), axis)
    e = np.exp(x.astype(np.float64))
    assert_allclose(actual, np.cumsum(e / e.sum(axis, keepdims=True), axis), 2e-5)


@pytest.mark.parametrize(("shape", "axis"), SCANS)
def test_a_combiner_that_does_not_commute(shape, axis, device, random):
    """Each element takes the last value that was marked."""
    marks, values = random.random(shape) < 0.01, random.integers(0, 1000, shape)
    _, actual = solder.associative_scan(
        lambda a, b: (a[0] | b[0], solder.where(b[0], b[1], a[1])),
        (solder.asarray(marks, device=device), solder.asarray(values, device=device)),
        axis,
    )
    last = np.maximum.accumulate(np.where(marks, np.indices(shape)[axis], 0), axis)
    assert_array_equal(actual, np.take_along_axis(values, last, axis))


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint64"])
@pytest.mark.parametrize(("shape", "axis"), SORTS)
def test_sorts_are_stable(shape, axis, dtype, device, random):
    x = random.integers(-50, 50, shape).astype(dtype)
    tensor = solder.asarray(x, device=device)
    values, order = solder.sort(tensor, axis), solder.argsort(tensor, axis)
    solder.eval(values, order)
    assert_array_equal(values, np.sort(x, axis))
    assert_array_equal(order, np.argsort(x, axis, kind="stable"))


@pytest.mark.parametrize(
    ("length", "k"), [(33, 1), (256, 8), (1000, 20), (40000, 50), (40001, 1100)]
)
def test_top_k_prefers_the_lower_index(length, k, device, random):
    x = random.integers(0, 300, (3, length)).astype(np.float32)
    values, indices = solder.top_k(solder.asarray(x, device=device), k)
    expected = np.argsort(-x, kind="stable")[:, :k]
    assert_array_equal(indices, expected)
    assert_array_equal(values, np.take_along_axis(x, expected, 1))


@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8"])
@pytest.mark.parametrize(("shape", "count"), [((10, 8), 30), ((300, 4), 5000), ((50,), 70000)])
def test_repeated_positions(shape, count, dtype, device, random):
    x = random.integers(0, 9, shape).astype(dtype)
    positions = random.integers(-shape[0], shape[0], count)
    updates = random.integers(0, 3, (count, *shape[1:])).astype(dtype)
    target = solder.asarray(x, device=device).at[solder.asarray(positions, device=device)]
    sums, last = x.copy(), x.copy()
    np.add.at(sums, positions, updates)
    last[positions] = updates
    assert_array_equal(target.add(solder.asarray(updates, device=device)), sums)
    assert_array_equal(target.set(solder.asarray(updates, device=device)), last)


PAIR = np.array([2, 0])


@pytest.mark.parametrize(
    "key", [np.s_[1,], np.s_[::-2, 1:4], np.s_[1:, PAIR], np.s_[PAIR, :, PAIR], np.s_[..., PAIR]]
)
def test_at_indexes_as_numpy_does(key, device, random):
    x = random.integers(0, 9, (4, 5, 6))
    updates, expected = random.integers(0, 99, x[key].shape), x.copy()
    expected[key] += updates
    own = tuple(solder.asarray(k, device=device) if k is PAIR else k for k in key)
    actual = solder.asarray(x, device=device).at[own].add(solder.asarray(updates, device=device))
    assert_array_equal(actual, expected)


@pytest.mark.parametrize("side", ["left", "right"])
def test_searchsorted(side, device, random):
    table, sought = random.integers(0, 50, 100), random.integers(-2, 53, (4, 9))
    tensor = solder.asarray(table, device=device)
    actual = solder.searchsorted(
        tensor, solder.asarray(sought, device=device), side=side, sorter=solder.argsort(tensor)
    )
    assert_array_equal(actual, np.searchsorted(np.sort(table), sought, side))


def test_many_additions_leave_other_elements_alone(device):
    x = solder.asarray(np.array([0.0, -0.0], "float32"), device=device)
    sums = np.asarray(x.at[solder.asarray(np.zeros(70000, "int64"), device=device)].add(1.0))
    assert sums.tolist() == [70000, 0]
    assert np.signbit(sums[1])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_long_sort_whose_upper_digits_differ_only_in_places(dtype, device, random):
    x = np.sort(random.integers(0, 700, 20001)).astype(dtype)
    x[[5, 9000, 20000]] = [1 << 20, -3, 1 << 30]
    tensor = solder.asarray(x, device=device)
    assert_array_equal(solder.argsort(tensor), np.argsort(x, kind="stable"))


def test_counts_of_long_runs(device, random):
    x = np.repeat(random.integers(0, 50, 3000), random.integers(1, 70, 3000))
    weights = random.integers(-9, 9, x.size)
    counts = solder.bincount(
        solder.asarray(x, device=device), 50, solder.asarray(weights, device=device)
    )
    assert_array_equal(counts, np.bincount(x, weights, 50))


def test_a_sort_of_millions(any_device, random):
    x = random.integers(0, 256, 2_200_001).astype(np.uint8)
    assert_array_equal(
        solder.argsort(solder.asarray(x, device=any_device)), x.argsort(kind="stable")
    )


def test_many_wide_slices_in_any_order(any_device, random):
    """The positions are few and skewed, and fill no whole number of tiles."""
    count, width = 8195, 1024
    positions = (100 ** random.random(count)).astype(np.int64) - 3
    factors, line = random.integers(0, 9, (count, 1)).astype(np.float64), np.arange(width) / 4
    sums = solder.scatter_at(
        solder.zeros((100, width), dtype=solder.float64, device=any_device),
        [solder.asarray(positions, device=any_device)],
        solder.asarray(factors, device=any_device) * solder.asarray(line, device=any_device),
        combine="add",
        any_order=True,
    )
    assert_array_equal(sums, np.bincount(positions % 100, factors[:, 0], 100)[:, None] * line)


@pytest.mark.parametrize(("bins", "count"), [(3, 70001), (700, 70001), (5000, 170001)])
def test_many_float_updates_of_few_elements(bins, count, any_device, random):
    positions, terms = random.integers(0, bins, count), random.integers(-9, 9, count)
    sums = solder.scatter_at(
        solder.ones((bins,), dtype=solder.float32, device=any_device),
        [solder.asarray(positions, device=any_device)],
        solder.asarray(terms.astype(np.float32), device=any_device),
        combine="add",
        any_order=True,
    )
    assert_array_equal(sums, 1 + np.bincount(positions, terms, bins))
