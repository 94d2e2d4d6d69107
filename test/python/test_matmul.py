"""The matrix products and the attention that the torch.compile back end takes."""

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from compiling import compiled, fresh, graphs, kept, placed  # noqa: E402, F401


def normal(*shape, device="cpu", dtype=torch.bfloat16):
    return torch.randn(shape, device=device).to(dtype)


def assert_near(actual, expected):
    scale = expected.float().square().mean().sqrt().item()
    torch.testing.assert_close(actual, expected, rtol=2e-2, atol=2e-2 * scale)


def gated(x, gain, weight, bias):
    gate, up = F.linear(F.rms_norm(x, gain.shape, gain), weight, bias).chunk(2, -1)
    return F.silu(gate) * up


@pytest.mark.parametrize("rows", [1, 8])
def test_a_layer_is_one_region(any_device, rows):
    where, options = placed(any_device)
    inputs = [normal(*shape, device=where) for shape in [(rows, 64), (64,), (96, 64), (96,)]]
    assert_near(compiled(gated, options=options | {"products": "solder"})(*inputs), gated(*inputs))
    assert (kept(), graphs()[0].regions) == ([], 1)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("key_heads", [2, 8])
def test_attention_of_a_decoding_step(any_device, key_heads, masked):
    where, options = placed(any_device)
    q = normal(2, 8, 1, 32, device=where)
    k, v = (normal(2, key_heads, 80, 32, device=where) for _ in range(2))
    mask = (torch.arange(80, device=where) < 50).view(1, 1, 1, 80) if masked else None

    def attend(q, k, v, mask):
        return F.scaled_dot_product_attention(q, k, v, mask, scale=0.2, enable_gqa=key_heads < 8)

    function = compiled(attend, options=options | {"products": "solder"})
    assert_near(function(q, k, v, mask), attend(q, k, v, mask))
    assert kept() == []


def test_attention_beside_effects():
    def step(q, k, v):
        k[:, :, 5:6] = q
        return q + F.scaled_dot_product_attention(q, k, v), torch.rand(3)

    q, k, v = normal(2, 4, 1, 32), normal(2, 4, 40, 32), normal(2, 4, 40, 32)
    results = []
    for function in (compiled(step), step):
        torch.manual_seed(1)
        results.append([*function(q, cache := k.clone(), v), cache])
    for actual, expected in zip(*results, strict=True):
        assert_near(actual, expected)
    assert not any("attention" in op for op in kept())


def test_scores_that_are_all_minus_infinity_give_zeros():
    q, k = torch.ones(1, 1, 1, 16).bfloat16(), torch.full((1, 1, 20, 16), -torch.inf).bfloat16()
    result = compiled(lambda q, k: F.scaled_dot_product_attention(q, k, k.sign()))(q, k)
    assert torch.equal(result, F.scaled_dot_product_attention(q, k, k.sign()))


@pytest.mark.parametrize(
    ("queries", "is_causal", "needs_gradient"),
    [(100, False, False), (8, True, False), (8, False, True)],
)
def test_other_attention_stays(queries, is_causal, needs_gradient):
    q = normal(1, 2, queries, 16).requires_grad_(needs_gradient)

    def attend(q):
        return F.scaled_dot_product_attention(q, q, q, is_causal=is_causal)

    assert torch.equal(compiled(attend, options={"products": "solder"})(q), attend(q))
    assert "attention" in kept()[0]


@pytest.mark.parametrize(
    ("rows", "options", "is_taken"),
    [
        (4, {}, True),
        (4, {"products": "torch"}, False),
        (4, {"host_device": "cuda-sim"}, False),
        (200, {}, False),
        (200, {"products": "solder"}, True),
    ],
)
def test_who_runs_a_product(rows, options, is_taken):
    x, w = normal(rows, 64), normal(48, 64)
    assert_near(compiled(lambda x, w: F.linear(x, w), options=options)(x, w), F.linear(x, w))
    assert kept() == ([] if is_taken else ["aten.mm.default"])


@pytest.mark.parametrize("rows", [24, 136])
def test_a_product_of_bytes_takes_its_scales(any_device, rows):
    def layer(x, w, scales):
        return torch._int_mm(x, w.mT) * scales

    device, options = placed(any_device)
    x, w = ((normal(n, 64, device=device) * 30).to(torch.int8) for n in (rows, 72))
    scales = normal(72, device=device, dtype=torch.float32)
    result = compiled(layer, options=options | {"products": "solder"})(x, w, scales)
    assert torch.equal(result, layer(x, w, scales)) and kept() == []


def test_an_unknown_choice_is_refused():
    with pytest.raises(Exception, match="products is 'auto', 'solder' or 'torch'"):
        compiled(lambda x: x @ x, options={"products": "fast"})(normal(4, 4))


def written_attention(q, k, v):
    return (q @ k.mT * 0.125).float().softmax(-1).to(v.dtype) @ v


LARGE = {
    "gelu": (lambda x, w, b: F.gelu(F.linear(x, w, b)), [(300, 96), (200, 96), (200,)], None),
    "gate": (lambda x, w, v: F.silu(x @ w) * (x @ v), [(300, 96), (96, 80), (96, 80)], None),
    "loss": (
        lambda x, w: F.cross_entropy(F.linear(x, w).float(), torch.arange(300, device=x.device)),
        [(300, 96), (1001, 96)],
        None,
    ),
    "written attention": (written_attention, [(2, 3, 130, 64)] * 3, None),
    "attention": (F.scaled_dot_product_attention, [(2, 3, 136, 64)] * 3 + [(1, 3, 136, 136)], None),
    "causal attention": (
        lambda *x: F.scaled_dot_product_attention(*x, is_causal=True),
        [(2, 3, 130, 64)] * 3,
        None,
    ),
    "bytes": (
        lambda x, w: torch._int_mm((x * 50).char(), (w * 50).char().mT).float(),
        [(304, 96), (200, 96)],
        None,
    ),
    "alone": (F.linear, [(300, 96), (200, 96)], "there is nothing to fuse it with"),
    "normed": (
        lambda x, w: F.layer_norm(x + F.linear(x, w), [96]),
        [(300, 96), (96, 96)],
        "a kernel that it can't join reads its result",
    ),
    "deep": (lambda x, w: F.linear(x, w).relu(), [(1024, 32768)] * 2, "fusing would save only"),
    "many keys": (F.scaled_dot_product_attention, [(1, 2, 600, 64)] * 3, "with many keys"),
    "wide heads": (F.scaled_dot_product_attention, [(1, 2, 130, 256)] * 3, "its heads are not"),
}


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", LARGE)
def test_large_products_are_taken_where_fusing_wins(name, device, monkeypatch):
    if device == "cpu":
        if name in ("attention", "causal attention", "deep", "many keys", "wide heads"):
            pytest.skip("needs a GPU's attention, or its speed")
        monkeypatch.setattr("solder.torch._gains._is_measured", lambda device: True)
    elif not torch.cuda.is_available() or torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs an H100")
    function, shapes, why_kept = LARGE[name]
    tensors = [normal(*shape, device=device) * 0.3 for shape in shapes]
    assert_near(compiled(lambda *x: function(*x))(*tensors), function(*tensors))
    assert why_kept in str(graphs()[0]) if why_kept else kept() == []
