"""Products take their own kernels, with what comes before and after them, and are right.

The operands are small integers, so every order of summing gives the same bits.
"""

import random
import re

import pytest
import torch

import solder

MECHANISMS = {"cpu": "tiles of registers", "cuda-sim": "tensor cores", "cuda": "tensor cores"}
BF16 = solder.bfloat16


def integers(*shape, dtype=torch.bfloat16, high=4):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randint(-high, high + 1, shape, generator=generator).to(dtype)


def product(x, w):
    """x @ w.T, as a multiply and a sum in float32."""
    terms = solder.astype(x, solder.float32)[..., :, None, :] * w[..., None, :, :]
    return solder.sum(terms, -1)


def run(function, device, *tensors, **options):
    """The result as float64, and what `explain` says."""
    compiled = solder.jit(function, **options)
    inputs = [solder.from_dlpack(x) for x in tensors]
    inputs = inputs if device == "cpu" else [x.to_device(device) for x in inputs]
    result = solder.astype(compiled(*inputs), solder.float64)
    return torch.from_numpy(result.numpy()), compiled.explain(*inputs)


def check(function, device, tensors, expected, kernels=1, **options):
    result, explanation = run(function, device, *tensors, **options)
    torch.testing.assert_close(result, expected.double(), rtol=0, atol=0, equal_nan=True)
    assert MECHANISMS[device] in explanation
    assert explanation.count("schedule") == kernels, explanation


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("turned", ["", "x", "w", "xw"])
@pytest.mark.parametrize(
    ("m", "n", "k"), [(16, 64, 512), (5, 37, 83), (70, 200, 264), (40, 9, 32), (3, 18, 2100)]
)
def test_each_layout(any_device, m, n, k, turned, dtype):
    x, w = integers(m, k, dtype=dtype), integers(n, k, dtype=dtype)

    def function(x, w):
        x = solder.permute_dims(x, (1, 0)) if "x" in turned else x
        return product(x, solder.permute_dims(w, (1, 0)) if "w" in turned else w)

    stored = [
        t.T.contiguous() if name in turned else t for name, t in zip("xw", (x, w), strict=True)
    ]
    check(function, any_device, stored, x.double() @ w.double().T)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_wide_floats_on_the_cpu(dtype):
    x, w = integers(150, 600, dtype=dtype), integers(210, 600, dtype=dtype)
    check(lambda x, w: solder.sum(x[:, None] * w, -1), "cpu", (x, w), x @ w.T)


@pytest.mark.parametrize("seed", range(24))
def test_many_tasks_in_each_layout_on_the_cpu(seed):
    pick = random.Random(seed).choice
    m, n = (pick((145, 160, 256, 300, 433)) for _ in range(2))
    dtype, k = pick((torch.float32, torch.float64)), pick((16, 64, 270))
    x, w = integers(m, k, dtype=dtype), integers(n, k, dtype=dtype)
    stored = [t.T.contiguous().T if seed >> bit & 1 else t for bit, t in enumerate((x, w))]
    options = {"varying": [(0, 0), (1, 0)]} if seed & 4 else {}
    check(lambda x, w: x @ w.T, "cpu", stored, x @ w.T, **options)


@pytest.mark.parametrize("k", [64, 4999])
def test_one_row_on_the_cpu(k):
    x, w = integers(1, k), integers(103, k)
    check(product, "cpu", (x, w), x.double() @ w.double().T)


def test_batches_broadcast(any_device):
    x, w = integers(3, 2, 6, 48), integers(3, 1, 40, 48)
    check(product, any_device, (x, w), x.double() @ w.double().mT)


def test_sizes_that_vary(any_device):
    compiled = solder.jit(product, varying=[(0, 0), (0, 1), (1, 0), (1, 1)])
    for m, n, k in [
        (9, 50, 64),
        (10, 48, 72),
        (33, 17, 41),
        (4, 300, 0),
        (0, 20, 16),
        (160, 24, 9),
    ]:
        x, w = integers(m, k), integers(n, k)
        result = compiled(*(solder.asarray(t).to_device(any_device) for t in (x, w))).numpy()
        assert torch.equal(torch.from_numpy(result), x.float() @ w.float().T)


def test_a_factor_that_is_not_zero_past_the_end(any_device):
    x, w = integers(8, 21), integers(32, 21)
    w[3, 20] = torch.inf
    expected = (x.double() + 5) @ w.double().T
    check(lambda x, w: product(solder.astype(x + 5, BF16), w), any_device, (x, w), expected)


def test_a_gate_joins_the_product(any_device):
    def gated(x, w, bias, residual):
        h = product(x, w) + bias
        return solder.maximum(h[:, :48], 0) * h[:, 48:] + residual

    x, w, bias, residual = integers(12, 64), integers(96, 64), integers(96), integers(12, 48)
    gate, up = (x.double() @ w.double().T + bias).chunk(2, -1)
    check(gated, any_device, (x, w, bias, residual), gate.relu() * up + residual)


def test_a_residual_is_stored_by_each_product(any_device):
    def layers(x, w):
        for _ in range(12):
            x = x + product(solder.astype(solder.sign(x), BF16), w)
        return x

    x, w = integers(8, 32, dtype=torch.float32), integers(32, 32)
    expected = x
    for _ in range(12):
        expected = expected + expected.sign() @ w.float().T
    result, explanation = run(layers, any_device, x, w)
    assert torch.equal(result, expected.double())
    # If each layer added up all those before it, no two kernels would be the same.
    assert len(set(re.findall(r"(?m)^\w+$", explanation))) <= 5, explanation


def test_a_rotation_joins_the_product(any_device):
    def rotated(x, w, cos, sin):
        h = solder.reshape(product(x, w), (8, 4, 32))
        a, b = h[..., :16], h[..., 16:]
        return solder.concat([a * cos - b * sin, b * cos + a * sin], -1)

    x, w, cos, sin = integers(8, 64), integers(128, 64), integers(8, 1, 16), integers(8, 1, 16) + 1
    a, b = (x.double() @ w.double().T).reshape(8, 4, 32).chunk(2, -1)
    expected = torch.cat([a * cos - b * sin, b * cos + a * sin], -1)
    check(rotated, any_device, (x, w, cos, sin), expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("bits", "k"), [(4, 256), (4, 96), (2, 128)])
def test_packed_weights_are_never_stored(any_device, bits, k, dtype):
    each, group, own = 8 // bits, 32, getattr(solder, str(dtype).removeprefix("torch."))

    def dequantized(x, packed, scales):
        fields = [(packed >> (bits * i) & (2**bits - 1))[..., None] for i in range(each)]
        q = solder.reshape(solder.concat(fields, -1), (64, k // group, group))
        w = solder.astype((solder.astype(q, own) - 2) * scales[..., None], own)
        return product(x, solder.reshape(w, (64, k)))

    # One-hot rows give back single weights, whose rounding then shows.
    x = torch.eye(k, dtype=dtype)[:: k // 16]
    packed = torch.randint(256, (64, k // each), dtype=torch.uint8)
    scales = torch.randn(64, k // group).to(dtype)
    q = torch.stack([packed >> (bits * i) & (2**bits - 1) for i in range(each)], -1)
    w = ((q.reshape(64, -1, group).to(dtype) - 2) * scales[..., None]).flatten(1)
    for shift in range(k // 16):
        rows = x.roll(shift, 1)
        check(dequantized, any_device, (rows, packed, scales), rows.double() @ w.double().T)


@pytest.mark.parametrize("stored", [torch.int8, torch.float8_e4m3fn])
def test_byte_weights(any_device, stored):
    x, w = integers(8, 96), integers(48, 96, dtype=stored, high=16)
    function = lambda x, w: product(x, solder.astype(w, BF16))  # noqa: E731
    check(function, any_device, (x, w), x.double() @ w.double().T)


@pytest.mark.parametrize("seed", range(12))
def test_any_schedule_of_the_tensor_cores(gpu, seed):
    pick = random.Random(seed).choice
    choices = {"rows": (2, 4, 8), "depth": (1, 2, 8), "columns": (8, 16, 32), "unroll": (1, 3)}
    choices |= {"threads": (32, 64, 256), "groups": (1, 4), "parts": (1, 1, 2, 4)}
    choices |= {"join": ("cluster", "grid"), "resident": (1, 4)}
    schedule = " ".join(["cores:tensor"] + [f"{word}:{pick(x)}" for word, x in choices.items()])
    k = pick((7, 200, 1024))
    x, w = integers(pick((1, 8, 23)), k), integers(pick((16, 35, 128)), k)
    check(product, gpu, (x, w), x.double() @ w.double().T, schedule=schedule)
