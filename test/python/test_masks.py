"""Attention's masks reach PyTorch's kernels in their cheapest form, and mean the same."""

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from compiling import calls_of, compiled, fresh, kept  # noqa: E402, F401
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.nn.attention import SDPBackend, sdpa_kernel  # noqa: E402

from solder.torch import _masks  # noqa: E402
from solder.torch._masks import simplify_masks  # noqa: E402

LENGTH = 256


def operands(device, dtype=None):
    dtype = dtype or (torch.bfloat16 if device == "cuda" else torch.float32)
    return [torch.randn(2, 4, LENGTH, 64, device=device, dtype=dtype) for _ in range(3)]


def attend_with(make_mask):
    def attend(q, k, v, *others):
        position = torch.arange(LENGTH, device=q.device)
        mask = make_mask(position[:, None], position[None, :], *others)
        return F.scaled_dot_product_attention(q, k, v, mask)

    return attend


def with_gradients(function, tensors, *others):
    tensors = [x.detach().requires_grad_() for x in tensors]
    y = function(*tensors, *others)
    seed = torch.arange(y.numel(), device=y.device).view(y.shape).cos().to(y.dtype)
    return y, *torch.autograd.grad(y, tensors, seed)


def check(attend, tensors, *others):
    """Against the plain formula. Gives the arguments of the forward and the backward kernel."""
    with sdpa_kernel(SDPBackend.MATH):
        expected = with_gradients(attend, tensors, *others)
    fast = compiled(attend)
    tolerance = 1e-4 if tensors[0].dtype == torch.float32 else 4e-2
    results = with_gradients(fast, tensors, *others)
    torch.testing.assert_close(results, expected, rtol=tolerance, atol=tolerance)
    forward, backward = calls_of("attention", lambda: with_gradients(fast, tensors, *others))
    return forward, backward


def mask_of(arguments):
    return arguments.get("attn_mask", arguments.get("attn_bias"))


@pytest.mark.parametrize(
    ("make_mask", "is_causal"),
    [
        (lambda i, j: (i >= 0).expand(2, 1, LENGTH, LENGTH), False),
        (lambda i, j: j <= i, True),
        (lambda i, j: (j <= i).expand(2, 4, LENGTH, LENGTH), True),
        (lambda i, j: (j <= i) & ((i * 0).cumsum(0) == 0), True),
    ],
)
@pytest.mark.parametrize("dtype", [None, torch.float32])
def test_a_flag_stands_for_a_constant_mask(device, dtype, make_mask, is_causal):
    for arguments in check(attend_with(make_mask), operands(device, dtype)):
        assert mask_of(arguments) is None
        assert bool(arguments.get("is_causal")) == is_causal


@pytest.mark.parametrize(
    "make_mask",
    [
        lambda i, j, x: j <= i + 1,
        lambda i, j, x: (j <= i) & (j > i - 100),
        lambda i, j, x: torch.where(j <= i, 0.0, -5.0).to(x.dtype),
        lambda i, j, x: torch.where(j <= i, j / LENGTH, -torch.inf).to(x.dtype),
        lambda i, j, x: j <= i + x.long(),
    ],
)
def test_other_masks_stay(device, make_mask):
    tensors = operands(device)
    for arguments in check(attend_with(make_mask), tensors, tensors[0].new_zeros(())):
        assert mask_of(arguments) is not None and not arguments.get("is_causal")


@pytest.mark.parametrize(("penalty", "is_causal"), [(-1e5, False), (-1e9, True)])
def test_a_large_score_outweighs_a_mild_penalty(penalty, is_causal):
    attend = attend_with(lambda i, j: torch.where(j <= i, 0.0, penalty))
    q, k, v = operands("cpu")
    inputs, fast = (q * 400, k * 400, v), compiled(attend, options={"products": "torch"})
    torch.testing.assert_close(fast(*inputs), attend(*inputs))
    (arguments,) = calls_of("attention", lambda: fast(*inputs))
    assert bool(arguments.get("is_causal")) == is_causal


def test_a_mask_is_not_spelt_out_for_each_head_while_compiling():
    def attend(q):
        position = torch.arange(LENGTH)
        mask = torch.where(position <= position[:, None], 0.0, -torch.inf)
        mask = mask.expand(*q.shape[:2], LENGTH, LENGTH)
        return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, q, q, attn_mask=mask)

    q = torch.zeros(LENGTH, 8).expand(1 << 16, 1 << 16, LENGTH, 8)
    graph = make_fx(attend, tracing_mode="fake")(q).graph
    simplify_masks(graph)
    (call,) = (node for node in graph.nodes if "attention" in str(node.target))
    assert call.kwargs == {"attn_mask": None, "is_causal": True}


@pytest.mark.parametrize("rows", [1, 2])
def test_a_mask_that_the_batch_shares_is_stored_once(device, rows):
    def make_mask(i, j, bias):
        return torch.where((j <= i).expand(2, 1, LENGTH, LENGTH), bias, -torch.inf)

    tensors = operands(device)
    bias = torch.randn(rows, 4, LENGTH, LENGTH, device=device, dtype=tensors[0].dtype)
    for arguments in check(attend_with(make_mask), tensors, bias):
        assert (mask_of(arguments).stride(0) == 0) == (rows == 1)


@pytest.fixture
def dense_rows(monkeypatch):
    """Lays masks out on the CPU as on a GPU."""
    monkeypatch.setattr(_masks, "_needs_dense_rows", lambda mask: mask.stride(-1) != 1)


def seen_keys(device):
    """Transposed, so that a query is a column."""
    is_seen = torch.rand(2, 1, LENGTH, LENGTH, device=device) > 0.3
    is_seen[..., 3] = False  # A query that sees no key.
    is_seen[..., : LENGTH - 1, 7] = False  # One that sees only the last.
    return is_seen


@pytest.mark.parametrize("dtype", [None, torch.float16, torch.float32])
def test_a_transposed_mask_gets_a_fused_kernel_and_an_empty_row_gives_zeros(
    device, dtype, dense_rows
):
    tensors = operands(device, dtype if device == "cuda" else None)
    check(attend_with(lambda i, j, mask: mask.mT), tensors, seen_keys(device))
    assert not [op for op in kept() if "bmm" in op]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("penalty", [-torch.inf, torch.finfo(torch.bfloat16).min, -1e12])
def test_a_row_that_a_penalty_hides_wholly_is_as_in_the_plain_formula(
    device, dtype, penalty, dense_rows
):
    inputs = *operands(device, dtype), torch.where(seen_keys(device), 0, penalty).to(dtype)
    attend = attend_with(lambda i, j, mask: mask.mT)
    with sdpa_kernel(SDPBackend.MATH):
        expected = attend(*inputs)
    tolerance = 1e-4 if dtype == torch.float32 else 4e-2
    torch.testing.assert_close(compiled(attend)(*inputs), expected, rtol=tolerance, atol=tolerance)
    assert not [op for op in kept() if "bmm" in op]


def test_a_transposed_bias_that_the_batch_shares_is_stored_once(device, dense_rows):
    tensors = operands(device, torch.float32)
    bias = torch.randn(LENGTH, LENGTH, 4, device=device)
    fast = compiled(attend_with(lambda i, j, bias: bias.permute(2, 0, 1).expand(2, -1, -1, -1)))
    fast(*tensors, bias)
    (arguments,) = calls_of("attention", lambda: fast(*tensors, bias))
    assert mask_of(arguments).stride(0) == 0


def test_a_transposed_bias_has_its_gradient(device):
    tensors = operands(device, torch.float32)
    bias = torch.randn(LENGTH, LENGTH, 4, device=device)
    attend = attend_with(lambda i, j, bias: bias.permute(2, 0, 1)[None])
    results, expected = (with_gradients(f, [*tensors, bias]) for f in (compiled(attend), attend))
    torch.testing.assert_close(results, expected, rtol=1e-4, atol=1e-4)


def test_dropout_keeps_eagers_kernel(device):
    def attend(q, k, v, mask):
        return F.scaled_dot_product_attention(q, k, v, mask.mT, dropout_p=0.5)

    inputs = *operands(device, torch.float32), torch.rand(LENGTH, LENGTH, device=device) > 0.3
    results = [(torch.manual_seed(1), f(*inputs))[1] for f in (compiled(attend), attend)]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
