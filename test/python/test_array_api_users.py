"""Libraries that are written for the array API standard, on Solder's tensors."""

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it when it is imported.

import array_api_extra as xpx
import numpy as np
import pytest
import scipy.special
import scipy.stats
from einops import array_api as einops
from numpy.testing import assert_allclose

import solder

DATA = np.random.default_rng(0).normal(size=(4, 6))
USES = {
    "rearrange": lambda x: einops.rearrange(x, "a (b c) -> c (b a)", c=2),
    "reduce": lambda x: einops.reduce(x, "a (b c) -> b", "max", c=3),
    "repeat": lambda x: einops.repeat(x, "a b -> (n a) b", n=2),
    "stack": lambda x: einops.rearrange([x, x * 2], "n a b -> a (n b)"),
    "pack": lambda x: einops.pack([x, x[:, 0]], "a *")[0],
    "cov": xpx.cov,
    "kron": lambda x: xpx.kron(x, x[:2, :2]),
    "sinc": xpx.sinc,
    "nunique": lambda x: xpx.nunique(x > 0),
    "atleast_nd": lambda x: xpx.atleast_nd(x, ndim=4),
    "softmax": lambda x: scipy.special.softmax(x, axis=1),
    "gmean": lambda x: scipy.stats.gmean(abs(x), axis=1),
}


@pytest.mark.parametrize("name", USES)
def test_as_on_numpys_arrays(name: str, any_device: str) -> None:
    actual = USES[name](solder.asarray(DATA, device=any_device))
    assert isinstance(actual, solder.Tensor)
    assert_allclose(actual.numpy(), USES[name](DATA), 1e-10, strict=True)


@pytest.mark.parametrize("name", ["rearrange", "reduce", "repeat", "kron", "softmax"])
def test_inside_jit(name: str) -> None:
    assert_allclose(solder.jit(USES[name])(DATA), USES[name](DATA), 1e-10)
