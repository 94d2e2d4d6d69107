"""Products, `einsum` and attention, against NumPy and eager PyTorch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpy.typing import NDArray

import solder
from solder import nn

Shape = tuple[int, ...]


def integers(*shapes: Shape) -> list[NDArray[Any]]:
    """Floats whose products are exact in any order."""
    random = np.random.default_rng(1)
    return [random.integers(-4, 5, shape).astype(np.float32) for shape in shapes]


def check(
    ours: Callable[..., Any], theirs: Callable[..., Any], device: str, *shapes: Shape
) -> None:
    arrays = integers(*shapes)
    actual = ours(*(solder.asarray(array, device=device) for array in arrays))
    assert_array_equal(actual.numpy(), theirs(*arrays), strict=True)


@pytest.mark.parametrize(
    "shapes",
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 4, 5), (5,)),
        ((33, 70), (70, 17)),
        ((2, 1, 4, 5), (3, 5, 6)),
        ((3, 0), (0, 2)),
        ((0, 3), (3, 2)),
        ((3, 1), (1, 2)),
    ],
)
def test_matmul(shapes: tuple[Shape, Shape], any_device: str) -> None:
    check(lambda a, b: a @ b, np.matmul, any_device, *shapes)


def test_transposes_and_strides(any_device: str) -> None:
    def product(a: Any, b: Any) -> Any:
        return a.mT[::-1, :, ::2] @ b.T

    check(product, product, any_device, (2, 6, 4), (5, 3))
    a, b = integers((6, 4), (5, 6))
    assert_array_equal(solder.jit(solder.matmul)(a.T[:, ::-2], b.T[::2]), a.T[:, ::-2] @ b.T[::2])
    assert_array_equal(b @ solder.asarray(a, device="cpu"), b @ a)


@pytest.mark.parametrize("axes", [0, 1, ([1, 0], [2, 1]), ([-1], [0])])
def test_tensordot(axes: Any, any_device: str) -> None:
    ours, theirs = (lambda a, b, xp=xp: xp.tensordot(a, b, axes=axes) for xp in (solder, np))
    check(ours, theirs, any_device, (2, 3, 4), (4, 2, 3))


@pytest.mark.parametrize("axis", [-1, -2])
def test_vecdot(axis: int, any_device: str) -> None:
    ours, theirs = (lambda a, b, xp=xp: xp.vecdot(a, b, axis=axis) for xp in (solder, np))
    check(ours, theirs, any_device, (2, 1, 3, 4), (5, 3, 4))


@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk", [(2, 3), (3, 4)]),
        ("ba", [(2, 3)]),
        ("aB,Bc", [(2, 3), (3, 4)]),
        ("ii", [(4, 4)]),
        ("iji->ji", [(3, 2, 3)]),
        ("iii,i->i", [(3, 3, 3), (3,)]),
        ("i,j", [(3,), (2,)]),
        ("ij,ij->ij", [(2, 3), (1, 3)]),
        ("ij,jk->k", [(2, 1), (3, 4)]),
        ("bhqd, bhkd -> bqhk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("bxij,bjiy->ybx", [(2, 3, 4, 5), (2, 5, 4, 6)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...j,j->...i", [(2, 3, 4, 5), (5,)]),
        ("ab,cd,bc,d,->a", [(2, 3), (4, 5), (3, 4), (5,), ()]),
        ("bi,bj,bij->b", [(2, 3), (2, 4), (2, 3, 4)]),
    ],
)
def test_einsum(subscripts: str, shapes: list[Shape], any_device: str) -> None:
    ours, theirs = (lambda *x, xp=xp: xp.einsum(subscripts, *x) for xp in (solder, np))
    check(ours, theirs, any_device, *shapes)


def test_einsum_keeps_the_common_dtype() -> None:
    a, b = np.full((2, 3), 100, np.int8), np.full(3, 200, np.uint8)
    for subscripts, operands in [("ij->", [a]), ("ij,j->", [a, b]), ("ij,j,j", [a, a[0], b])]:
        expected = np.einsum(subscripts, *operands)
        assert_array_equal(solder.einsum(subscripts, *operands).numpy(), expected, strict=True)
    assert solder.einsum(",j", 2, solder.asarray([1.5], dtype=solder.float16)).tolist() == [3]


def test_einsum_avoids_a_huge_intermediate() -> None:
    # From left to right, the first product would pass the limit of 2^48 elements.
    tall = solder.full([1 << 25, 2], 1.0)
    assert solder.einsum("ia,ja,j->i", tall, tall, tall[:, 0]).shape == (1 << 25,)


def test_einsum_leaves_sizes_free_to_vary(any_device: str) -> None:
    traces = []

    @solder.jit(varying=[(0, 0), (0, 2), (1, 0), (1, 1)])
    def product(a: solder.Tensor, b: solder.Tensor) -> solder.Tensor:
        traces.append(a)
        return solder.einsum("bij,bjk->bik", a, b)

    for batch, inner in [(2, 5), (3, 7)]:
        check(product, np.matmul, any_device, (batch, 4, inner), (batch, inner, 6))
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("subscripts", "message"),
    [
        ("ij", "is for 1 operand"),
        ("ijk,jk", "don't fit an operand of rank 2"),
        ("i1,jk", "only letters"),
        ("..i,jk", "only letters"),
        ("ij,ik", "'i' has the sizes 2 and 3"),
        ("ii,jk", "'i' names a diagonal"),
        ("ij,jk->il", "'l', which no operand has"),
        ("ij,jk->ii", "'i' twice"),
    ],
)
def test_einsum_errors(subscripts: str, message: str) -> None:
    with pytest.raises(solder.Error, match=message):
        solder.einsum(subscripts, *integers((2, 3), (3, 4)))


def test_linear(any_device: str) -> None:
    check(nn.linear, lambda x, w, b: x @ w.T + b, any_device, (2, 3, 8), (5, 8), (5,))
    check(nn.linear, lambda x, w: w @ x, any_device, (8,), (5, 8))


@pytest.mark.parametrize(
    ("key_heads", "mask_shape", "kind", "causal", "dtype"),
    [
        (6, None, None, False, "float32"),
        (2, None, None, True, "float32"),
        (1, (5, 7), "bool", False, "float32"),
        (2, (2, 6, 5, 7), "bool", True, "float32"),
        (3, (2, 1, 5, 7), "additive", False, "float32"),
        (2, (6, 5, 7), "additive", False, "bfloat16"),
    ],
)
def test_attention(
    key_heads: int, mask_shape: Shape | None, kind: str, causal: bool, dtype: str, any_device: str
) -> None:
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    shapes = (2, 6, 5, 8), (2, key_heads, 7, 8), (2, key_heads, 7, 4)
    q, k, v = (torch.randn(shape).to(getattr(torch, dtype)) for shape in shapes)
    mask, added = None, torch.zeros(5, 7)
    if mask_shape:
        mask = torch.rand(mask_shape) < 0.7
        mask[..., 1, :] = False
        added = torch.where(mask, torch.randn(mask_shape) if kind == "additive" else 0, -np.inf)
        mask = added if kind == "additive" else mask
    if causal:
        added = added + torch.full((5, 7), -np.inf).triu(1)
    scale = 0.5 if causal else None
    expected = torch.nn.functional.scaled_dot_product_attention(
        q.float(), k.float(), v.float(), added, scale=scale, enable_gqa=True
    )

    placed = (x if x is None else solder.asarray(x, device=any_device) for x in (q, k, v, mask))
    actual = nn.attention(*placed, causal=causal, scale=scale)
    assert actual.dtype == getattr(solder, dtype)
    assert_allclose(actual.numpy(), expected, atol=1e-5 if dtype == "float32" else 2e-2)
    assert mask is None or not actual.numpy()[:, :, 1].any()


def test_a_mask_adds_no_kernels_to_track_an_index_that_is_reported_anyway() -> None:
    table, weight = (solder.asarray(x, device="cpu") for x in integers((50, 64), (64, 64)))
    tokens, mask = (solder.asarray(x, device="cpu") for x in (np.arange(32), np.tri(32) > 0))

    def kernels_added(x: solder.Tensor) -> int:
        keys = nn.linear(x, weight)
        both = solder.explain(keys, nn.attention(keys, keys, keys, mask))
        return int(both.split()[0]) - int(solder.explain(keys).split()[0])

    assert kernels_added(table[tokens]) == kernels_added(table[:32])


def test_attention_errors() -> None:
    q, k = integers((4, 2, 8), (3, 5, 8))
    with pytest.raises(solder.Error, match="4 heads are no multiple of the keys' 3"):
        nn.attention(q, k, k)
    with pytest.raises(solder.Error, match=r"attention: .*cannot broadcast \[3,3\] to \[4,2,2\]"):
        nn.attention(q, q, q, np.ones((3, 3), bool))
