"""Each function of the array API standard against array-api-strict, on seeded data."""

import inspect
import itertools
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import solder

FUNCTIONS = sorted(
    name
    for name in strict.__all__
    if inspect.isfunction(getattr(strict, name)) and "strict_flags" not in name
)
DTYPES = [name for name in strict.__array_namespace_info__().dtypes() if "complex" not in name]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, np.inf, -np.inf, np.nan, 3e38, 1e-30]


class Inputs:
    """The same seeded arrays for either library."""

    def __init__(self, xp: Any, seed: int, device: str | None) -> None:
        self.xp, self.device = xp, device
        self.random = np.random.default_rng(seed)

    def of(self, values: Any, dtype: str | None = None) -> Any:
        return self.xp.asarray(np.asarray(values, dtype), device=self.device)

    def reals(self, *shape: int, dtype: str = "float32") -> Any:
        return self.of(self.random.normal(size=shape), dtype)

    def integers(self, *shape: int, dtype: str = "int32", low: int = -4, high: int = 5) -> Any:
        return self.of(self.random.integers(0 if "u" in dtype else low, high, shape), dtype)

    def bools(self, *shape: int) -> Any:
        return self.of(self.random.random(shape) < 0.5)

    def edges(self, dtype: str) -> Any:
        return self.of([*SPECIAL, *self.random.normal(size=9) * 2], dtype)


# Each takes the function, the inputs and the namespace, and gives some results.
Case = Callable[[Any, Inputs, Any], Any]
CASES: dict[str, list[Case]] = {}


def case(names: str, body: Case) -> None:
    for name in names.split():
        CASES.setdefault(name, []).append(body)


case(
    """abs acos acosh asin asinh atan atanh ceil conj cos cosh exp expm1 floor isfinite isinf isnan
    log log10 log1p log2 negative positive real reciprocal round sign signbit sin sinh sqrt square
    tan tanh trunc""",
    lambda f, a, xp: [f(a.edges("float32")), f(a.edges("float64"))],
)
case(
    "abs bitwise_invert ceil floor isfinite isnan negative positive round sign square trunc",
    lambda f, a, xp: [f(a.integers(9)), f(a.integers(9, dtype="uint8"))],
)
case(
    """add atan2 copysign divide equal floor_divide greater greater_equal hypot less less_equal
    logaddexp maximum minimum multiply nextafter not_equal pow remainder subtract""",
    lambda f, a, xp: [
        f(a.edges("float32")[:, None], a.edges("float32")),
        f(a.edges("float64")[:, None], a.edges("float32")),
        f(a.reals(5), 1.5),
        f(2.0, a.reals(5)),
    ],
)
case(
    """add bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor equal
    floor_divide greater greater_equal less less_equal maximum minimum multiply not_equal pow
    remainder subtract""",
    lambda f, a, xp: [
        f(a.integers(4, 1, dtype="int8"), a.integers(5, dtype="uint8", high=3) + 1),
        f(a.integers(5), 2),
    ],
)
case("logical_and logical_or logical_xor", lambda f, a, xp: [f(a.bools(3, 1), a.bools(8))])
case("logical_not bitwise_invert", lambda f, a, xp: f(a.bools(8)))
# array-api-strict takes only complex numbers here.
case("imag", lambda f, a, xp: f(xp.astype(a.reals(3), getattr(xp, "complex64", xp.float32))))
case("where", lambda f, a, xp: [f(a.bools(4), a.reals(3, 1), y) for y in (a.reals(4), 2.0)])
case(
    "clip",
    lambda f, a, xp: [
        f(a.edges("float32"), -1.0, 0.5),
        f(a.reals(3, 4), min=a.reals(4)),
        f(a.integers(9), max=1),
        f(a.integers(9), None, 2),
        f(a.reals(3)),
    ],
)

case(
    "zeros ones",
    lambda f, a, xp: [f(3), f((2, 0)), f((), dtype=xp.bool), f(2, dtype=xp.uint8, device=a.device)],
)
case("zeros_like ones_like", lambda f, a, xp: [f(a.bools(2, 3)), f(a.reals(2), dtype=xp.int8)])
case("empty", lambda f, a, xp: [xp.ones_like(x) for x in (f(3), f((2, 1), dtype=xp.int8))])
case("empty_like", lambda f, a, xp: xp.ones_like(f(a.integers(2, 3))))
case("full", lambda f, a, xp: [f(2, 7), f((2, 1), fill_value=0.1), f((), True, dtype=None)])
case("full_like", lambda f, a, xp: [f(a.integers(3), 7), f(a.bools(2), 0.1, dtype=xp.float32)])
case(
    "arange",
    lambda f, a, xp: [
        *(f(*bounds) for bounds in [(4,), (-3,), (2.5,), (5, -2, -3), (0, 1, 0.3), (1.0, 0.0)]),
        f(7, step=2, dtype=xp.int8, device=a.device),
        f(1, stop=4, dtype=xp.float32),
        f(3, dtype=None),
    ],
)
case(
    "linspace",
    lambda f, a, xp: [
        *(f(0.1, -7, count, device=a.device) for count in (0, 1, 50)),
        f(0, 1, num=4, endpoint=False, dtype=xp.float32),
    ],
)
case("eye", lambda f, a, xp: [f(3, device=a.device), f(2, 4, k=1, dtype=xp.int8), f(3, 2, k=-1)])
case("tril triu", lambda f, a, xp: [f(a.reals(2, 3, 4)), f(a.bools(4, 3), k=-1)])
case(
    "meshgrid",
    lambda f, a, xp: [
        f(a.reals(2), a.reals(3), a.reals(4)),
        f(a.reals(2), a.reals(3), indexing="ij"),
    ],
)
case("asarray", lambda f, a, xp: [f([[0.1]]), f(3), f([True]), f(a.reals(2), dtype=xp.float64)])
case("from_dlpack", lambda f, a, xp: [f(np.arange(3)), f(np.ones(2), copy=True)])

case(
    "astype",
    lambda f, a, xp: [
        f(a.reals(9) * 4, xp.int8),
        f(a.integers(9), xp.bool, copy=False),
        f(a.bools(3), xp.float64, device=a.device),
    ],
)
case(
    "can_cast", lambda f, a, xp: [f(getattr(xp, x), getattr(xp, y)) for x in DTYPES for y in DTYPES]
)
case(
    "result_type",
    lambda f, a, xp: [
        *(f(*pair) for pair in itertools.combinations((xp.int8, xp.uint8, xp.int64, xp.uint32), 2)),
        f(a.reals(1), xp.float64),
        f(a.reals(1), 1.0, 1),
        f(xp.uint8, 1),
    ],
)
KINDS = ["bool", "signed integer", "unsigned integer", "integral", "real floating", "numeric"]
case(
    "isdtype",
    lambda f, a, xp: [
        f(getattr(xp, name), kind)
        for name in DTYPES
        for kind in (*KINDS, "complex floating", xp.int8, ("bool", xp.float32))
    ],
)
case(
    "finfo",
    lambda f, a, xp: [
        (x.bits, x.eps, x.max, x.min, x.smallest_normal, x.dtype)
        for x in (f(xp.float64), f(a.reals(1)))
    ],
)
case(
    "iinfo",
    lambda f, a, xp: [
        (x.bits, x.max, x.min, x.dtype) for x in (f(getattr(xp, n)) for n in DTYPES if "int" in n)
    ],
)
case(
    "__array_namespace_info__",
    lambda f, a, xp: [
        sorted(f().capabilities()),
        sorted(f().dtypes(kind=("bool", "integral", "real floating")).items()),
        [f().default_dtypes()[kind] for kind in ("real floating", "integral", "indexing")],
        f().default_device() in f().devices(),
    ],
)

case("broadcast_arrays", lambda f, a, xp: f(a.reals(3, 1), a.bools(4), a.integers()))
case("broadcast_shapes", lambda f, a, xp: [f((3, 1), (2, 1, 0)), f(), f(())])
case("broadcast_to", lambda f, a, xp: f(a.reals(3, 1), shape=(2, 3, 4)))
case("concat", lambda f, a, xp: [f([a.reals(2, 3), a.reals(2, 3)], axis=i) for i in (0, -1, None)])
case("stack", lambda f, a, xp: [f((a.reals(2, 3), a.reals(2, 3)), axis=i) for i in (0, 1, -1)])
case("unstack", lambda f, a, xp: [f(a.reals(2, 3)), f(a.reals(2, 3), axis=-1), f(a.reals(0))])
case("expand_dims", lambda f, a, xp: [f(a.reals(2, 3), axis=i) for i in (0, -1, (3, 0), (-1, 1))])
case("squeeze", lambda f, a, xp: [f(a.reals(1, 3, 1), axis=i) for i in (0, (-1, 0), ())])
case("flip", lambda f, a, xp: [f(a.reals(2, 3), axis=i) for i in (None, 1, (0, -1))])
case("moveaxis", lambda f, a, xp: [f(a.reals(2, 3, 4), *i) for i in [(0, -1), ((0, 1), (2, 0))]])
case("permute_dims", lambda f, a, xp: f(a.reals(2, 3, 4), axes=(2, 0, 1)))
case("reshape", lambda f, a, xp: [f(a.reals(2, 3), (-1, 2), copy=c) for c in (None, True, False)])
case("roll", lambda f, a, xp: [f(a.reals(3, 4), 5), f(a.reals(3, 4), (1, -2), axis=(0, 1))])
case("tile", lambda f, a, xp: [f(a.reals(2, 3), counts) for counts in [(2,), (2, 1, 2), (0, 1)]])
case(
    "repeat",
    lambda f, a, xp: [
        f(a.reals(2, 3), 2),
        f(a.reals(2, 3), 0, axis=0),
        f(a.reals(2, 5), a.integers(5, low=0), axis=-1),
        f(a.reals(2, 2), a.of([3])),
    ],
)
case(
    "take",
    lambda f, a, xp: [
        f(a.reals(5), a.integers(7), axis=None),
        f(a.reals(2, 5), a.integers(3), axis=1),
    ],
)
case("take_along_axis", lambda f, a, xp: f(a.reals(2, 5), a.integers(2, 3)))

case(
    "matmul", lambda f, a, xp: [f(a.reals(2, 3, 4), a.reals(4, 5)), f(a.integers(4), a.integers(4))]
)
case("matrix_transpose", lambda f, a, xp: f(a.reals(2, 3, 4)))
case(
    "vecdot",
    lambda f, a, xp: [f(a.reals(3, 4), a.reals(4)), f(a.reals(3, 4), a.reals(3, 1), axis=-2)],
)
case(
    "tensordot",
    lambda f, a, xp: [f(a.reals(2, 3, 4), a.reals(3, 4), axes=i) for i in (0, 2, ((1,), (0,)))],
)

case(
    "all any count_nonzero max mean min prod std sum var",
    lambda f, a, xp: [
        f(xp.round(a.reals(3, 4))),
        f(xp.round(a.reals(2, 3, 4, dtype="float64")), axis=(0, -1), keepdims=True),
    ],
)
case("std var", lambda f, a, xp: f(a.reals(3, 4), axis=1, correction=1))
case(
    "sum prod cumulative_sum cumulative_prod",
    lambda f, a, xp: [
        f(a.integers(9, dtype="int8")),
        f(a.integers(9, dtype="uint8") + 1),
        f(a.integers(3, 90, dtype="uint8"), axis=1, dtype=xp.uint8),
        f(a.reals(9), dtype=xp.float64),
        f(a.reals(9), dtype=None),
    ],
)
case(
    "cumulative_sum cumulative_prod",
    lambda f, a, xp: f(a.reals(3, 4), axis=0, include_initial=True),
)
case(
    "argmax argmin",
    lambda f, a, xp: [
        f(a.integers(3, 4)),
        f(a.reals(3, 4), keepdims=True),
        f(a.reals(3, 4), axis=0),
    ],
)
case(
    "diff",
    lambda f, a, xp: [
        *(f(a.integers(2, 4), n=n) for n in (0, 2, 9)),
        f(a.reals(3, 2), axis=0, prepend=a.reals(2, 2), append=a.reals(1, 2)),
    ],
)
case(
    "sort argsort",
    lambda f, a, xp: [f(a.reals(2, 9)), f(a.integers(9, 2), axis=0, descending=True, stable=True)],
)
case(
    "searchsorted",
    lambda f, a, xp: [
        f(xp.sort(a.integers(9)), a.integers(2, 3), side="right"),
        f(x := a.reals(9), 0.5, sorter=xp.argsort(x)),
    ],
)
case(
    "isin",
    lambda f, a, xp: [
        f(a.integers(3, 4), a.integers(2, 2, dtype="int8")),
        f(a.integers(9), 1),
        f(1, a.integers(9)),
        f(a.integers(3), a.integers(0)),
    ],
)
case(
    "nonzero",
    lambda f, a, xp: [f(a.bools(2, 3, 4)), f(a.edges("float32")), f(a.reals(2, 0)), f(a.of([0]))],
)
UNIQUE_INPUTS = [
    [[3, 1, 3], [0, 1, 3]],
    [np.nan, 2.0, np.nan, 2.0, -1.0],
    [True, False, True],
    [],
    5,
]
case(
    "unique_all unique_counts unique_inverse", lambda f, a, xp: [f(a.of(x)) for x in UNIQUE_INPUTS]
)
# The standard leaves the order open.
case("unique_values", lambda f, a, xp: xp.sort(f(a.integers(4, 5))))


def assert_same(name: str, actual: Any, expected: Any) -> None:
    if isinstance(expected, (tuple, list)):
        assert isinstance(actual, tuple) == isinstance(expected, tuple)
        assert getattr(actual, "_fields", None) == getattr(expected, "_fields", None)
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(name, ours, theirs)
    elif isinstance(actual, solder.DType):
        assert getattr(strict, actual.name) == expected
    elif isinstance(actual, solder.Tensor):
        assert_same_elements(name, actual.numpy(), np.from_dlpack(expected))
    else:
        assert actual == expected


def assert_same_elements(name: str, actual: np.ndarray, expected: np.ndarray) -> None:
    if name in ("sum", "prod") and expected.dtype == np.uint64:
        expected = expected.astype(np.int64)  # The one dtype that differs, as docs/numpy.md says.
    if expected.dtype.kind != "f" or name == "nextafter":
        assert_array_equal(actual, expected, strict=True)
        return
    tolerance = 2e-5 if expected.dtype == np.float32 else 1e-11
    cancels = name in ("matmul", "vecdot", "tensordot", "sum", "cumulative_sum", "logaddexp")
    floor = tolerance / 10 if cancels else np.finfo(expected.dtype).smallest_normal
    assert_allclose(actual, expected, tolerance, floor, strict=True)


def tensors_in(results: Any) -> Iterator[solder.Tensor]:
    if isinstance(results, solder.Tensor):
        yield results
    elif isinstance(results, (tuple, list)):
        for result in results:
            yield from tensors_in(result)


@pytest.fixture
def float64_by_default() -> Iterator[None]:
    """As in array-api-strict."""
    solder.set_default_float(solder.float64)
    yield
    solder.set_default_float(solder.float32)


def test_the_namespace_is_whole() -> None:
    assert solder.__array_api_version__ == strict.__array_api_version__
    assert sorted(CASES) == FUNCTIONS
    assert len(FUNCTIONS) == 136  # With __array_namespace_info__.
    assert {*FUNCTIONS, *DTYPES} <= set(solder.__all__)
    for name in ("e", "inf", "nan", "pi", "newaxis"):
        assert repr(getattr(solder, name)) == repr(getattr(strict, name))
    assert solder.zeros(1).__array_namespace__(api_version="2025.12") is solder


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.usefixtures("float64_by_default")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name: str, any_device: str) -> None:
    def results_of(xp: Any, device: str | None) -> list[Any]:
        inputs = Inputs(xp, zlib.crc32(name.encode()), device)
        return [body(getattr(xp, name), inputs, xp) for body in CASES[name]]

    actual = results_of(solder, any_device)
    for _, together in itertools.groupby(tensors_in(actual), lambda x: x.device):
        solder.eval(*together)  # One compilation is quicker than several.
    assert_same(name, actual, results_of(strict, None))


def test_isin_compares_floats_as_equal_does(any_device: str) -> None:
    x = solder.asarray([np.nan, 0.0, 1.0, np.inf], device=any_device)
    assert solder.isin(x, -x).tolist() == [False, True, False, False]
    # array-api-strict ignores `invert`.
    assert solder.isin(x, -x, invert=True).tolist() == [True, False, True, True]
    assert solder.isin(x, 1, invert=True).tolist() == [True, True, False, True]


def test_a_number_in_a_stack_stays_weak() -> None:
    assert_array_equal(
        solder.stack([solder.ones(()), 2.5]).numpy(), np.float32([1, 2.5]), strict=True
    )


@pytest.mark.parametrize(
    "use",
    [
        solder.nonzero,
        solder.unique_values,
        solder.unique_counts,
        lambda x: solder.repeat(x, x),
        lambda x: x[x > 0],
        lambda x: x.at[x > 0].set(x),
    ],
)
def test_jit_refuses_a_shape_that_depends_on_data(use: Callable[[solder.Tensor], Any]) -> None:
    with pytest.raises(solder.Error, match="shape depends on the elements"):
        solder.jit(use)(np.arange(3))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: solder.squeeze(x, 0), "squeeze: axis 0 has size 2, not 1"),
        (lambda x: solder.expand_dims(x, (0, -4)), "expand_dims: axis 0 is named twice"),
        (lambda x: solder.moveaxis(x, (0, 1), 0), "moveaxis: 2 axes need as many places"),
        (lambda x: solder.stack([x, x.T]), "stack: "),
        (lambda x: solder.stack([]), "stack: .*at least one"),
        (lambda x: solder.unstack(x, axis=2), "unstack: axis 2 is out of range"),
        (lambda x: solder.repeat(x, -1), "cannot repeat -1 times"),
        (lambda x: solder.repeat(x, solder.asarray([1, -2]), axis=0), "cannot repeat -2 times"),
        (lambda x: solder.repeat(x, solder.asarray([2**63 - 1] * 2), axis=0), "limit of 2\\^48"),
        (lambda x: solder.repeat(x, 1.5), "must be integers"),
        (lambda x: solder.tril(x[0]), "tril: needs at least two axes"),
        (lambda x: solder.diff(x, n=-1), "must not be negative"),
        (lambda x: solder.nonzero(x[0, 0]), "nonzero: needs at least one axis"),
        (lambda x: solder.meshgrid(x), "takes vectors"),
        (lambda x: solder.broadcast_shapes((2,), (3,)), "broadcast_shapes: "),
        (lambda x: solder.linspace(0, 300, 3, dtype=solder.uint8), "300 overflows u8"),
        (lambda x: solder.arange(0, 3, 0.5, dtype=int), "fraction"),
        (lambda x: solder.arange(0, solder.inf), "must be finite"),
        (lambda x: solder.arange(0, 2.0**50), "at most 2.48 numbers"),
        (lambda x: solder.finfo(int), "takes a float dtype"),
        (lambda x: solder.isdtype(x.dtype, "float"), "is not one of"),
        (lambda x: solder.set_default_float(solder.float16), "takes f32 or f64"),
    ],
)
def test_mistakes_are_named(mistake: Callable[[solder.Tensor], Any], message: str) -> None:
    with pytest.raises(solder.Error, match=message):
        mistake(solder.ones((2, 3)))


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_narrow_floats(name: str, any_device: str) -> None:
    torch = pytest.importorskip("torch")
    ours, theirs = solder.finfo(name), torch.finfo(getattr(torch, name))
    assert ours[:5] == (theirs.bits, theirs.eps, theirs.max, theirs.min, theirs.smallest_normal)
    x = solder.asarray([1, -1, 0], dtype=name, device=any_device)
    steps = [1 + ours.eps, ours.eps / 2 - 1, ours.smallest_normal * ours.eps]
    assert solder.nextafter(x, 2).tolist() == steps
    assert solder.hypot(x * 192, x * 256).tolist() == [320, 320, 0]
    assert solder.signbit(-x).tolist() == [True, False, True]


@pytest.mark.usefixtures("float64_by_default")
def test_the_default_float_decides_where_no_tensor_does(any_device: str) -> None:
    count = solder.arange(1, 4, device=any_device)
    expected = np.arange(1, 4)
    for f in (lambda x: x * 0.1, lambda x: x / 3, lambda x: x.mean(), lambda x: (x > 1) * 0.1):
        assert_array_equal(f(count), f(expected), strict=True)
        assert_array_equal(solder.jit(f)(count), f(expected), strict=True)
    assert solder.where(count > 2, 0.1, 0.2).tolist() == [0.2, 0.2, 0.1]
    assert solder.bincount(count, 3 + 1, 0.1).tolist() == [0, 0.1, 0.1, 0.1]
    assert (count + 2**24 > 2**24 + 0.5).tolist() == [True] * 3
    for wide in (solder.sqrt(count), solder.hypot(count, 1), solder.random.normal(1, 2)):
        assert wide.dtype == solder.float64
    assert (count.astype(solder.float32) * 0.1).dtype == solder.float32


@pytest.mark.usefixtures("float64_by_default")
def test_the_default_float_leaves_torch_compile_alone() -> None:
    torch = pytest.importorskip("torch")
    x = torch.arange(5)
    torch.testing.assert_close(torch.compile(lambda x: x / 3 + 1, backend="solder")(x), x / 3 + 1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_erfinv_and_lgamma(dtype: str, any_device: str) -> None:
    special, torch = pytest.importorskip("scipy.special"), pytest.importorskip("torch")
    random = np.random.default_rng(1)
    small = 10 ** random.uniform(-16, 0, 2000)
    wide = 10 ** random.uniform(-30, 30, 2000)
    tolerance = 2e-7 if dtype == "float32" else 1e-11

    x = np.concatenate([SPECIAL, small, small - 1, random.uniform(-1, 1, 2000)]).astype(dtype)
    actual = solder.erfinv(solder.asarray(x, device=any_device))
    assert_allclose(actual, special.erfinv(x.astype(float)), tolerance)

    x = np.concatenate([SPECIAL[:-2], wide, -wide, 1 + small, 2 - small, random.normal(0, 9, 2000)])
    x = x.astype(dtype)
    # SciPy's is not accurate enough near 1 and 2.
    expected = torch.lgamma(torch.tensor(x, dtype=torch.float64)).numpy()
    actual = solder.lgamma(solder.asarray(x, device=any_device)).numpy()
    is_near_root = (x < 0) & (abs(expected) < 1e-2)
    assert_allclose(actual[~is_near_root], expected[~is_near_root], tolerance)
    assert_allclose(actual[is_near_root], expected[is_near_root], 0, tolerance / 100)
