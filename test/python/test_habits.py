"""What people who come from NumPy write without thinking."""

import copy
import gc
import inspect
import pickle
import weakref
from collections import namedtuple
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import solder

X = np.random.default_rng(0).integers(-9, 9, (3, 4, 5))
PAIR, COLUMN = np.array([2, 0]), np.array([[1], [-1], [0]])


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x.sum(1) + x.mean(axis=(0, 1), keepdims=True) + x.prod(0).max() + x.min(),
        lambda x: x.std() + x.var(0, ddof=1) + x.argmax() + x.argmin(0),
        lambda x: x.any(0) ^ x.all(axis=0),
        lambda x: x.reshape(4, -1).transpose().ravel() + x.reshape((60,)) + (+x).reshape(-1),
        lambda x: x.transpose(1, 0, 2).flatten() - x.swapaxes(0, -1).copy().flatten(),
        lambda x: x.cumsum() + x.cumprod(1).flatten() + x[:, None].squeeze().flatten(),
        lambda x: (x.clip(max=3) / 4).round().astype(np.int8).repeat(2, axis=0),
        lambda x: x.take([7, 1]) + x.take([0, 1], axis=2) + x.nonzero()[2][:2],
        lambda x: (x.flatten() * 100 + x.flatten().cumsum()).astype(float)[:9].argsort(),
    ],
)
def test_methods(use: Callable[[Any], Any]) -> None:
    assert_allclose(use(solder.asarray(X)), use(X), 1e-6)


def test_numpys_functions_give_arrays() -> None:
    for f in (np.mean, np.sum, np.amax, np.std, np.transpose, np.argmax, np.median, np.cumsum):
        assert not isinstance(f(solder.asarray(X)), solder.Tensor)
        assert_allclose(f(solder.asarray(X)), f(X))
    assert_array_equal(np.concatenate([solder.asarray(X), X]), np.concatenate([X, X]))


@pytest.mark.parametrize("dtype", [np.float16, np.dtype("uint8"), float, int, bool, "f4", "int16"])
def test_numpys_dtypes(dtype: Any) -> None:
    for x in (solder.asarray([1], dtype=dtype), solder.ones(1, dtype=dtype)):
        assert_array_equal(x.numpy(), np.ones(1, dtype), strict=True)
    assert solder.arange(2).astype(dtype).dtype.name == np.dtype(dtype).name


@pytest.mark.parametrize("dtype", [complex, object, 3, "U1"])
def test_other_dtypes_are_refused(dtype: Any) -> None:
    with pytest.raises(TypeError, match="none of Solder's dtypes"):
        solder.zeros(1, dtype=dtype)


KEYS = [
    np.s_[[2, 0],],
    np.s_[:, []],
    np.s_[[True, False, True],],
    np.s_[PAIR, PAIR],
    np.s_[:, COLUMN, PAIR],
    np.s_[PAIR, ::-1, COLUMN],
    np.s_[PAIR, ..., 1],
    np.s_[0, :, [1, 2]],
    np.s_[0, 1:, (1, 2)],
    np.s_[1:, 0, PAIR],
    np.s_[X > 0,],
    np.s_[X > 99,],
    np.s_[X[..., 0] > 0, 1:],
    np.s_[:, X[0] > 0],
    np.s_[1, :, X[0, 0] > 0],
    np.s_[np.array(True),],
    np.s_[:, np.array(False)],
]


def on_device(key: tuple[Any, ...], device: str) -> tuple[Any, ...]:
    return tuple(solder.asarray(k, device=device) if isinstance(k, np.ndarray) else k for k in key)


@pytest.mark.parametrize("key", [*KEYS, np.s_[:, PAIR, None, PAIR], np.s_[None, PAIR, PAIR]])
def test_indexing(key: tuple[Any, ...], any_device: str) -> None:
    actual = solder.asarray(X, device=any_device)[on_device(key, any_device)]
    assert_array_equal(actual.numpy(), X[key], strict=True)


@pytest.mark.parametrize("key", [*KEYS, np.s_[0, :, PAIR]])
def test_updates(key: tuple[Any, ...], device: str) -> None:
    elements = solder.asarray(X, device=device).at[on_device(key, device)]
    updates = np.arange(X[key].size).reshape(X[key].shape)
    filled, raised = X.copy(), X.copy()
    filled[key] = 77
    raised[key] += updates
    assert_array_equal(elements.set(77), filled)
    assert_array_equal(elements.add(solder.asarray(updates, device=device)), raised)


def test_an_order_of_axes_that_is_not_numpys_is_never_silent() -> None:
    x = solder.asarray(X)
    with pytest.warns(UserWarning, match="NumPy puts them first"):
        assert_array_equal(x[0, :, PAIR], X[0][:, PAIR])
    assert_array_equal(x[[0], :, PAIR], X[0, :, PAIR])
    with pytest.raises(IndexError, match="stands for no axis"):
        x[:, PAIR, ..., PAIR]


def test_a_mask_must_fit() -> None:
    with pytest.raises(solder.Error, match=r"mask of shape \[1\] doesn't fit"):
        solder.asarray(X).at[[True]].set(0)


def test_jit_takes_lists_and_sets_a_number_under_a_mask() -> None:
    assert_array_equal(solder.jit(lambda x: x.at[x < 0].set(0)[[2, 0]])(X), X.clip(0)[[2, 0]])


def test_assignment_shows_the_way() -> None:
    with pytest.raises(TypeError, match=r"x = x\.at\[i\]\.set\(v\)"):
        solder.zeros(2)[0] = 1


def test_a_tensor_without_axes_acts_as_a_number() -> None:
    three = solder.arange(3).sum()
    assert f"{three / 2:.2f} {three:03d} {three}" == f"1.50 003 {three!s}"
    assert list(range(three)) == [0, 1, 2]
    with pytest.raises(TypeError, match="without axes"):
        f"{solder.ones(2):.2f}"
    with pytest.raises(TypeError, match="integer tensor"):
        range(three / 1)


@pytest.mark.parametrize("dtype", ["bool", "uint64", "bfloat16", "float8_e5m2", "float64"])
def test_pickling(dtype: str, any_device: str) -> None:
    x = solder.asarray(abs(X), device=any_device).astype(dtype).mT
    for y in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        assert (y.dtype, y.device, y.tolist()) == (x.dtype, x.device, x.tolist())


def test_every_function_has_a_docstring() -> None:
    spaces = (solder, solder.nn, solder.random)
    functions = [(name, getattr(space, name)) for space in spaces for name in space.__all__]
    functions += [item for item in vars(solder.Tensor).items() if not item[0].startswith("_")]
    for name, function in functions:
        if callable(function) and not inspect.isclass(function):
            lines = (function.__doc__ or "").splitlines()
            assert [line for line in lines if line and not line.startswith(f"{name}(")], name


Point = namedtuple("Point", "x y")


def test_jit_takes_and_gives_nested_containers() -> None:
    traces = []

    @solder.jit
    def step(layers: Any, bias: Any = None, *, extra: Any = None, mode: str = "add") -> Any:
        traces.append(mode)
        total = sum(layer["w"] * layer["rate"] for layer in layers)
        total = total if bias is None else total + bias.x * bias.y
        return {"total": total, "rest": [None, Point(total + 1, extra)]}

    for rate in (2, 3):
        result = step([{"w": X, "rate": rate}, {"w": solder.asarray(X), "rate": 1}], None)
        assert_array_equal(result["total"], X * (rate + 1))
        assert_array_equal(result["rest"][1].x, X * (rate + 1) + 1)
        assert (result["rest"][0], result["rest"][1].y) == (None, None)
    for sign in (1, -1):
        result = step([{"w": X, "rate": 1}], Point(X, sign), extra=X * sign, mode="other")
        assert_array_equal(result["total"], X + X * sign)
        assert_array_equal(result["rest"][1].y, X * sign)
    assert traces == ["add", "other"]


def test_jit_follows_the_names_of_keywords_and_keys() -> None:
    by_keyword, by_key = solder.jit(lambda a, b: a - b), solder.jit(lambda d: d["a"] - d["b"])
    for given in ({"a": X, "b": 2 * X}, {"b": 2 * X, "a": X}):
        assert_array_equal(by_keyword(**given), -X)
        assert_array_equal(by_key(given), -X)


class Layer:
    __slots__ = ("weight",)

    def __init__(self, weight: int) -> None:
        self.weight = solder.asarray(weight)


def test_a_jit_method_sees_its_objects_present_attributes() -> None:
    traces = []

    class Model:
        def __init__(self, weight: int) -> None:
            self.layers, self.shift, self.itself = [Layer(weight)], 0, self

        @solder.jit
        def __call__(self, x: solder.Tensor) -> solder.Tensor:
            traces.append(None)
            return x * self.layers[0].weight + self.shift

    first, second = Model(2), Model(3)
    for _ in range(2):
        assert_array_equal(first(X), 2 * X)
        assert_array_equal(second(X), 3 * X)
    assert len(traces) == 2
    first.layers[0].weight = solder.asarray(5)
    assert_array_equal(first(X), 5 * X)
    first.shift = 1
    assert_array_equal(first(X), 5 * X + 1)
    assert "kernel" in first.__call__.explain(X)

    watcher = weakref.ref(first)
    del first
    gc.collect()
    assert watcher() is None


def test_a_jit_method_sees_class_attributes_and_objects_behind_methods() -> None:
    class Part:
        scale = 2

        def get(self) -> int:
            return self.scale

    class Model(dict):
        shift = 1

        @solder.jit
        def apply(self, x):
            return x * self.get_scale() + self.shift + self.lists[2][0]

    model, part, x = Model(), Part(), solder.asarray([1.0])
    model.get_scale, (a, b) = part.get, ([0], [10])
    model.lists = [a, b, a]
    results = [model.apply(x).item()]
    for change in [(part, "scale", 3), (Model, "shift", 2), (model, "lists", [a, b, b])]:
        setattr(*change)
        results.append(model.apply(x).item())
    assert results == [3, 4, 5, 15]


def test_an_object_that_refers_to_itself_is_freed_after_its_jit_method() -> None:
    class Model:
        def activate(self, x):
            return x

        @solder.jit
        def apply(self, x):
            return self.parts[0](x * 2)

    model = Model()
    model.parts = [model.activate, Model()]
    model.parts[1].parent = model
    model.apply(solder.asarray([1.0]))
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def test_jit_leaves_alone_a_function_in_a_class_and_a_tuple_of_ones_own() -> None:
    class Sizes(tuple):
        def __new__(cls, *sizes):
            return super().__new__(cls, sizes)

    class Kernels:
        scale = solder.jit(lambda x, sizes: x * len(sizes))

    assert Kernels().scale(solder.asarray([1.0]), sizes=Sizes(4, 5, 6)).item() == 3


def test_extreme_steps_and_bounds() -> None:
    assert solder.arange(4)[:: -(2**63)].tolist() == [3]
    with pytest.raises(solder.Error, match="must fit int64"):
        solder.arange(2**63, 2**63 + 3, dtype=solder.uint64)


def test_a_tensor_does_not_repeat_a_list() -> None:
    for multiply in (lambda x: x * [1, 2], lambda x: (1, 2) * x):
        with pytest.raises(TypeError, match="asarray"):
            multiply(solder.asarray(2))


@pytest.mark.parametrize(
    "source", [np.full((1, 5000), 7), np.broadcast_to(np.ones(5000), (3, 5000))]
)
def test_a_bad_index_is_reported_where_its_value_would_not_matter(source) -> None:
    pick = solder.jit(lambda x, i: solder.broadcast_to(x[:1], x.shape)[i])
    with pytest.raises(solder.Error, match="index"):
        pick(solder.asarray(source, device="cpu"), solder.asarray([5, 5, 5], device="cpu")).numpy()
