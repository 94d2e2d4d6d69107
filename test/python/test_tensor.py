"""Lazy tensors, against NumPy."""

import ast
import json
import operator
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import solder

REALS = np.random.default_rng(0).uniform(0.5, 2, (2, 3, 4)).astype(np.float32)
INTEGERS = np.arange(1, 25, dtype=np.int32).reshape(2, 3, 4)


def test_ops_are_lazy_and_fuse(device):
    x = solder.asarray(REALS, device=device)
    e = solder.exp(x - solder.max(x, -1, keepdims=True))
    y = e / solder.sum(e, -1, keepdims=True)
    assert (y.shape, y.ndim, y.size, y.dtype) == ((2, 3, 4), 3, 24, solder.float32)
    assert y.device.startswith(device)
    ops = [op["op"] for op in json.loads(solder.save_trace(y))["ops"]]
    assert ops == ["max", "subtract", "exp", "sum", "divide"]
    assert "1 kernel" in solder.explain(y)
    assert_allclose(y, np.exp(REALS) / np.exp(REALS).sum(-1, keepdims=True), 1e-5)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "or_", "xor"]
    + ["lshift", "rshift", "eq", "ne", "lt", "le", "gt", "ge"]
)  # fmt: skip
def test_operators(name):
    apply, x = getattr(operator, name), INTEGERS % 5 + 1
    tensor = solder.asarray(x)
    assert_allclose(apply(tensor, 3), apply(x, 3), 1e-6)
    assert_allclose(apply(3, tensor), apply(3, x), 1e-6)
    mixed = apply(x[0], tensor)
    assert isinstance(mixed, solder.Tensor)
    assert_allclose(mixed, apply(x[0], x), 1e-6)


@pytest.mark.parametrize(
    ("name", "arguments", "keywords"),
    [
        ("log1p", (), {}),
        ("maximum", (np.float32(1),), {}),
        ("clip", (1, 1.5), {}),
        ("reshape", ((4, -1),), {}),
        ("broadcast_to", ((2, 2, 3, 4),), {}),
        ("permute_dims", ((2, 0, 1),), {}),
        ("flip", (), {}),
        ("flip", (), {"axis": 1}),
        ("take", (np.array([[3, 0]]),), {"axis": 2}),
        ("take_along_axis", (INTEGERS % 3,), {"axis": 1}),
        ("sum", (), {}),
        ("mean", ((0, 2),), {"keepdims": True}),
        ("var", (), {"axis": 1, "correction": 1}),
        ("argmax", (), {"axis": -1}),
    ],
)
def test_functions_follow_the_array_api(name, arguments, keywords):
    actual = getattr(solder, name)(solder.asarray(REALS), *arguments, **keywords).numpy()
    assert_allclose(actual, getattr(np, name)(REALS, *arguments, **keywords), 1e-5, strict=True)


@pytest.mark.parametrize("bounds", [(4,), (-2, 3), (0, 64, 7), (5, -1, -2), (3, 1)])
def test_arange(bounds: tuple[int, ...]) -> None:
    assert solder.arange(*bounds, dtype=solder.int8).tolist() == list(range(*bounds))


def test_sources_and_joins(device):
    parts = [solder.arange(3, device=device), solder.full([2], 7)]
    assert solder.pad(solder.concat(parts), 0, 1, 0, -1).tolist() == [-1, 0, 1, 2, 7, 7]
    assert solder.slice(parts[0], 0, 1).tolist() == [1, 2]
    assert solder.nn.relu(parts[0] - 1).tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    "key",
    [
        np.s_[1],
        np.s_[-1, :, -1],
        np.s_[..., 1::2],
        np.s_[None, :, None, 1:],
        np.s_[:, ::-1],
        np.s_[..., 2:0:-1],
        np.s_[..., -1:-9:-2],
        np.s_[:, np.array([2, 0, 0])],
        np.s_[:, 5:],
    ],
    ids=str,
)
def test_indexing(key):
    assert_array_equal(solder.asarray(INTEGERS)[key].numpy(), INTEGERS[key], strict=True)


def test_reading_numbers():
    x = solder.asarray([[1.5, 2], [3, 4]])
    assert x.dtype == solder.float32
    assert [row.tolist() for row in x] == [[1.5, 2], [3, 4]]
    assert (len(x), float(x[0, 0]), int(x[1, 1]), bool(solder.any(x > 4))) == (2, 1.5, 4, False)
    assert solder.asarray(1 + 2**-9, dtype=solder.bfloat16).item() == 1
    assert "1.5" in repr(x)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x: x + solder.arange(5), solder.Error, r"add: cannot broadcast \[2,3,4\] with"),
        (lambda x: solder.sum(x, 3), solder.Error, "axis 3 is out of range"),
        (lambda x: x + 2**70, solder.Error, "64 bits"),
        (lambda x: x + "one", TypeError, "unsupported operand"),
        (lambda x: x + np.complex64(1j), TypeError, "real number"),
        (lambda x: solder.from_dlpack([1]), TypeError, "asarray takes lists"),
        (lambda x: solder.jit(abs)({x.ndim}), TypeError, "can't take a set by position"),
        (lambda x: x[2], IndexError, "index 2 is out of range"),
        (lambda x: x[0, 0, 0, 0], IndexError, "too many"),
        (lambda x: x[1.5], IndexError, "integers"),
        (lambda x: x[solder.asarray([9], device="cpu")].tolist(), solder.Error, "out of range"),
        (lambda x: bool(x), ValueError, "size 1"),
        (lambda x: x.to_device("tpu"), solder.Error, "tpu"),
        (lambda x: solder.asarray(["one"]), TypeError, "real numbers"),
        (lambda x: solder.asarray(np.ones(2, np.complex64)), solder.Error, "type"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(solder.asarray(REALS))


def test_stubs_name_what_the_module_has():
    stub = ast.parse((Path(solder.__file__).parent / "_core.pyi").read_text())
    kinds = (ast.FunctionDef, ast.ClassDef)
    declared = {node.name: node for node in stub.body if isinstance(node, kinds)}
    public = {name for name in dir(solder._core) if not name.startswith("_")}
    public -= {"DType", "ops"}  # Their stubs are written from the tables.
    assert {name for name in declared if not name.startswith("_")} == public
    internal = {
        "Function",
        "Program",
        "Scope",
        "TraceBuilder",
        "is_tracing",
        "record_lines_outside",
    }
    assert public - internal <= {*solder.__all__, *solder.nn.__all__, *solder.random.__all__}
    for name in ("Tensor", "Size", "Function", "Program"):
        methods = {node.name for node in declared[name].body if isinstance(node, kinds)}
        methods |= set(solder._ops._METHODS if name == "Tensor" else ())
        actual = set(vars(getattr(solder._core, name)))
        assert {each for each in actual if not each.startswith("_")} <= methods <= actual
