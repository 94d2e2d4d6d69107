"""Python's numbers and lists keep their values, or are refused."""

import math

import numpy as np
import pytest

import solder


@pytest.mark.parametrize(
    ("data", "dtype", "expected"),
    [
        ([2**64 - 1, 0], None, solder.uint64),
        ([[2**63 + 5], [7]], solder.uint64, solder.uint64),
        ([2**53 + 1, 2.0], solder.int64, solder.int64),
        ([-(2**63), 2**63 - 1], None, solder.int64),
        ([2**70, 0.5], None, solder.float32),
        ([2**70], solder.float64, solder.float64),
        ([-128, 127], solder.int8, solder.int8),
        ([math.inf, 65504], solder.float16, solder.float16),
        ([True, False], None, solder.bool),
        ([], None, solder.float32),
        (np.float64(1e300), None, solder.float64),
        (np.uint8(200), None, solder.uint8),
    ],
    ids=str,
)
def test_asarray_keeps_what_fits(data, dtype, expected):
    tensor = solder.asarray(data, dtype=dtype)
    assert (tensor.dtype, tensor.tolist()) == (expected, data)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        ([1, 256], solder.uint8),
        ([[-1]], solder.uint64),
        (np.int64(300), solder.int8),
        ([np.array([1, 300])], solder.uint8),
        ([-1, 2**63], None),
        ([2**64], None),
        ([1.0, math.nan], solder.int32),
        ([3e9], solder.int32),
        ([1e300, math.inf], None),
        ([70000], solder.float16),
        ([3.4e38], solder.bfloat16),
    ],
    ids=str,
)
def test_asarray_refuses_what_does_not(data, dtype):
    with pytest.raises(solder.Error, match=r"asarray: the number .* overflows"):
        solder.asarray(data, dtype=dtype)


@pytest.mark.parametrize(
    ("dtype", "fitting", "excessive"),
    [
        (solder.uint8, 255, 256),
        (solder.uint32, 0, -1),
        (solder.int64, 2**63 - 1, 2**63),
        (solder.int32, -(2.0**31), -math.inf),
        (solder.float16, -math.inf, -1e9),
    ],
    ids=str,
)
def test_full_and_pad(dtype, fitting, excessive):
    one = solder.full([1], fitting, dtype=dtype)
    assert solder.pad(one, 0, 0, 1, fitting).tolist() == [fitting] * 2
    with pytest.raises(solder.Error, match=r"full: the number .* overflows"):
        solder.full([1], excessive, dtype=dtype)
    with pytest.raises(solder.Error, match=r"pad: the number .* overflows"):
        solder.pad(one, 0, 0, 1, excessive)


def test_a_numpy_scalar_that_offers_dlpack_is_still_a_number():
    class Exporting(np.float64):
        def __dlpack__(self, **keywords):
            return np.array(self).__dlpack__(**keywords)

        def __dlpack_device__(self):
            return np.array(self).__dlpack_device__()

    x = solder.asarray([1.0, 2.0])
    for product in (x * Exporting(2), solder.jit(solder.multiply)(x, Exporting(2))):
        assert (product.dtype, product.tolist()) == (solder.float32, [2, 4])
