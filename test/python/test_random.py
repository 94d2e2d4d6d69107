"""Random numbers: their bits, their distributions, and what they depend on."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import solder
from solder import random

COUNT = 1 << 18


@pytest.fixture
def key(any_device):
    return solder.asarray(7, device=any_device)


def host(x):
    return np.array(solder.asarray(x, device="cpu"))


def assert_uniform(shares):
    """Kolmogorov and Smirnov's test at the level of 0.001, and one for correlations."""
    count = len(shares)
    assert np.abs(np.sort(shares) - (np.arange(count) + 0.5) / count).max() < 1.95 / count**0.5
    for lag in (1, 2, 3, 4, 128):
        assert abs(np.corrcoef(shares[lag:], shares[:-lag])[0, 1]) < 4 / count**0.5


def shares_below(x):
    return np.vectorize(math.erfc)(-x.astype(np.float64) / 2**0.5) / 2


def test_the_first_words_are_philoxs_published_ones(key):
    assert host(solder.random_bits(key * 0, [4])).tolist() == [
        0x6627E8D5,
        0xE169C58D,
        0xBC57AC4C,
        0x9B00DBD8,
    ]


@pytest.mark.parametrize("dtype", [solder.float32, solder.float64])
def test_uniform_and_normal(key, dtype):
    assert_uniform(host(random.uniform(key, [COUNT], dtype)))
    assert_uniform(shares_below(host(random.normal(key, [COUNT], dtype))))


def test_a_normal_draw_is_the_quantile_of_its_bits(key):
    bits, draws = host(solder.random_bits(key, [COUNT])), host(random.normal(key, [COUNT]))
    assert_allclose(2 * shares_below(-np.abs(draws)), (bits | 1) / 2**32, 5e-5)


@pytest.mark.parametrize(
    ("dtype", "steps"), [(solder.bfloat16, 256), (solder.float16, 2048), (solder.float8_e5m2, 8)]
)
def test_a_narrow_uniform_takes_even_steps_and_never_reaches_one(key, dtype, steps):
    draws = host(solder.astype(random.uniform(key, [COUNT], dtype), solder.float32))
    assert_array_equal(np.unique(draws), np.arange(steps) / steps)


def test_bernoulli(key):
    p = np.array([0, 0.001, 0.3, 1], np.float32)
    shares = host(random.bernoulli(key, [COUNT // 4, 4], solder.asarray(p, device=key.device)))
    assert (np.abs(shares.mean(0) - p) <= 4 * np.sqrt(p * (1 - p) * 4 / COUNT)).all()


@pytest.mark.parametrize(
    ("low", "high"), [(0, 1), (-3, 4), (0, 2**32 - 1), (5, 2**40), (-(2**63), 2**62 + 1)]
)
def test_integers_are_the_whole_part_of_a_fraction_of_the_range(key, low, high):
    first, more = (
        host(solder.random_bits(key, [999], dtype=solder.uint64, stream=s)) for s in (0, 2)
    )
    fractions = first.astype(object) * 2**64 + more.astype(object) * (high - low >= 2**32)
    assert_array_equal(
        host(random.integers(key, [999], low, high)), low + fractions * (high - low) // 2**128
    )


def test_a_draw_depends_on_its_key_and_position_alone(key):
    flat = np.array(random.uniform(solder.asarray(7, device="cpu"), [7 * 33 + 5]))
    draws = random.uniform(key, [7, 33])
    assert_array_equal(host(draws[::2, 1:]), flat[:-5].reshape(7, 33)[::2, 1:])
    assert_array_equal(host(solder.max(draws, 0)), flat[:-5].reshape(7, 33).max(0))
    assert_array_equal(host(random.uniform(7, [9])), flat[:9])


def test_split_keys_and_neighbouring_keys_are_independent(key):
    keys = random.split(key, 3)
    others = [keys[0], keys[1], keys[2:], random.split(keys[0])[0], key + 1, key]
    draws = np.array([host(random.uniform(each, [COUNT // 8])) for each in others])
    assert_uniform(draws.T.ravel())
    assert not set(host(keys)) & set(host(solder.random_bits(key, [8], dtype=solder.uint64)))


def test_a_draw_fuses_and_follows_a_varying_shape(key):
    @solder.jit
    def dropped_sums(key, x):
        return solder.sum(solder.where(random.bernoulli(key, x.shape, 0.9), x, 0), -1)

    for rows in (3, 5):
        x = solder.full([rows, 512], 1.0, device=key.device)
        assert_array_equal(
            host(dropped_sums(key, x)), host(random.bernoulli(key, [rows, 512], 0.9)).sum(-1)
        )
    assert "1 kernel" in dropped_sums.explain(key, x)


@pytest.mark.parametrize(
    ("draw", "why"),
    [
        (lambda: random.uniform(0.5, [3]), "a key is one integer"),
        (lambda: random.uniform(random.split(1), [3]), "a key is one integer"),
        (lambda: random.normal(1, [3], solder.int32), "gives floats"),
        (lambda: random.uniform(1, [-3]), "negative"),
        (lambda: random.integers(1, [3], 2, 2), "not empty"),
        (lambda: random.integers(1, [3], 0, 300, solder.uint8), "u8 holds"),
        (lambda: random.bernoulli(1, [3], np.zeros((2, 3))), "cannot broadcast"),
    ],
)
def test_refusals(draw, why):
    with pytest.raises(solder.Error, match=why):
        draw()
