"""Large products of f32, f64 and integers, and TF32 on request."""

import math

import pytest
import torch
from attending import normal

import solder

FEEDS = pytest.mark.parametrize("feed", ["cores:tiles feed:engine", "cores:tiles feed:lanes"])
WIDE = {torch.float32: "FMA", torch.float64: "mma.sync", torch.int32: "FMA", torch.int64: "FMA"}
BYTES = [torch.int8, torch.uint8]


def numbers(*shape, dtype, seed=0):
    """They use all of the dtype's digits."""
    generator = torch.Generator().manual_seed(seed)
    if dtype.is_floating_point:
        return torch.randn(shape, dtype=dtype, generator=generator)
    limits = torch.iinfo(dtype)
    return torch.randint(limits.min, limits.max, shape, dtype=dtype, generator=generator)


def factors(m, n, k, dtype, right=None):
    return numbers(m, k, dtype=dtype), numbers(n, k, dtype=right or dtype, seed=1)


def run(function, gpu, tensors, **options):
    compiled = solder.jit(function, **{name: x for name, x in options.items() if x})
    inputs = [solder.asarray(x).to_device(gpu) for x in tensors]
    return torch.from_numpy(compiled(*inputs).numpy()), compiled.explain(*inputs)


def assert_product(result, x, w):
    if not x.is_floating_point():
        assert torch.equal(result, (x.long() @ w.long().mT).to(result.dtype))
        return
    x, w = x.double(), w.double()
    bound = 4 * torch.finfo(result.dtype).eps * (x.abs() @ w.abs().mT)
    assert ((result - x @ w.mT).abs() <= bound).all()


def linear(x, w):
    return x @ w.mT


def in_32_bits(x, w):
    return solder.astype(x, solder.int32) @ solder.astype(w, solder.int32).mT


def lying(left, right, function=linear):
    """For factors that lie along k, or with "across" the other way."""

    def turn(*tensors):
        return [
            x.mT if way == "across" else x for x, way in zip(tensors, (left, right), strict=True)
        ]

    return (lambda *x: function(*turn(*x))), (lambda *x: [each.contiguous() for each in turn(*x)])


@FEEDS
@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize("left", ["along", "across"])
@pytest.mark.parametrize("right", ["along", "across"])
def test_wide_factors_are_loaded_as_they_lie(gpu, feed, dtype, left, right):
    x, w = factors(132, 100, 76, dtype)
    product, arrange = lying(left, right)
    result, explanation = run(
        product, gpu, arrange(x, w), schedule=f"{feed} rows:128 columns:64 groups:1"
    )
    assert_product(result, x, w)
    assert f" and {WIDE[dtype]}" in explanation and explanation.count("schedule") == 1, explanation


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "schedule",
    [
        "",
        "rows:256 columns:128 groups:2 teams:1 parts:1",
        "rows:128 columns:256 groups:2 teams:1 parts:1",
        "rows:64 columns:96 groups:2 teams:2 parts:3",
        "rows:192 columns:32 groups:3 teams:1 parts:2 depth:2",
        "feed:lanes rows:9999 columns:9999 groups:99 teams:99 parts:0 depth:0 resident:99",
    ],
)
def test_any_schedule_gives_the_wide_product(gpu, dtype, schedule):
    x, w = factors(201, 267, 100, dtype)
    result, explanation = run(linear, gpu, [x, w], schedule=f"cores:tiles {schedule}")
    assert_product(result, x, w)
    assert "cores:tiles" in explanation


@FEEDS
@pytest.mark.parametrize("left", BYTES)
@pytest.mark.parametrize("right", BYTES)
def test_bytes_of_either_sign_are_exact(gpu, feed, left, right):
    x, w = factors(131, 200, 304, left, right)
    result, explanation = run(in_32_bits, gpu, [x, w], schedule=feed)
    assert_product(result, x, w)
    assert "tensor cores" in explanation and explanation.count("schedule") == 1, explanation


@pytest.mark.parametrize("dtype", [*BYTES, torch.bool])
def test_bytes_that_lie_across_are_stored_first(gpu, dtype):
    x, w = factors(230, 210, 201, torch.int8, torch.uint8)
    x, w = (x, w > 99) if dtype == torch.bool else (x, w.to(dtype))
    product, arrange = lying("along", "across", in_32_bits)
    result, explanation = run(product, gpu, arrange(x, w), schedule="parts:2")
    assert_product(result, x, w)
    assert "tensor cores" in explanation and "loads it in tiles" in explanation


@FEEDS
def test_sums_of_bytes_wrap(gpu, feed):
    x = torch.full((65, 34000), 255, dtype=torch.uint8)
    assert_product(run(in_32_bits, gpu, [x, x], schedule=f"{feed} parts:1")[0], x, x)
    x, w = factors(70, 80, 96, torch.int8)
    result, explanation = run(linear, gpu, [x, w], schedule=feed)
    assert result.dtype == torch.int8 and "tensor cores" in explanation
    assert_product(result, x, w)


def test_a_quantized_layer_is_two_kernels(gpu):
    def layer(xp, convert, x, w, scales):
        step = (
            xp.amax(abs(x), -1, keepdims=True) if xp is torch else xp.max(abs(x), -1, keepdims=True)
        )
        q = convert(xp.round(x / step * 127), xp.int8)
        sums = convert(q, xp.int32) @ convert(w, xp.int32).mT
        return convert(sums, xp.float32) * step * scales

    tensors = [
        numbers(260, 256, dtype=torch.float32),
        numbers(272, 256, dtype=torch.int8),
        normal(272).float(),
    ]
    result, explanation = run(lambda *x: layer(solder, solder.astype, *x), gpu, tensors)
    assert torch.equal(result, layer(torch, torch.Tensor.to, *tensors))
    assert "wgmma" in explanation and explanation.count("schedule") == 2, explanation


def to_tf32(x):
    return ((x.view(torch.int32) + 0x1000) & -0x2000).view(torch.float32)


@FEEDS
@pytest.mark.parametrize("right", ["along", "across"])
def test_tf32_rounds_to_the_nearest_and_only_on_request(gpu, feed, right):
    # The last bit rules out halves, which the two feeds round differently.
    x, w = (
        (each.view(torch.int32) | 1).view(torch.float32)
        for each in factors(260, 200, 164, torch.float32)
    )
    product, arrange = lying("along", right)
    result, explanation = run(product, gpu, arrange(x, w), schedule=feed, tf32=True)
    torch.testing.assert_close(
        result.double(), to_tf32(x).double() @ to_tf32(w).double().mT, rtol=0, atol=2e-4
    )
    assert "in TF32" in explanation
    result, explanation = run(product, gpu, arrange(x, w), schedule=feed)
    assert_product(result, x, w)
    assert "tensor cores" not in explanation


@FEEDS
def test_tf32_keeps_nans_and_infinities(gpu, feed):
    x, w = torch.ones(70, 32), torch.ones(72, 32)
    x.view(torch.int32)[0, 0], x.view(torch.int32)[1, 1] = 0x7FFFFFFF, -1
    x[2, 2], x[3, 3] = math.inf, -math.inf
    result, explanation = run(linear, gpu, [x, w], schedule=feed, tf32=True)
    torch.testing.assert_close(result, x @ w.mT, rtol=0, atol=0, equal_nan=True)
    assert "in TF32" in explanation


def test_tf32_leaves_f64_alone(gpu):
    x, w = factors(70, 72, 32, torch.float64)
    assert_product(run(linear, gpu, [x, w], tf32=True)[0], x, w)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("right", ["along", "across"])
def test_a_wide_gate(gpu, dtype, right):
    def gate(xp, both):
        return xp.tanh(both[:, :104]) * both[:, 104:]

    x, w = factors(130, 208, 48, dtype)
    gated, arrange = lying("along", right, lambda x, w: gate(solder, x @ w.mT))
    result, explanation = run(
        gated, gpu, arrange(x / 7, w), schedule="cores:tiles rows:128 groups:1"
    )
    torch.testing.assert_close(result, gate(torch, x / 7 @ w.mT))
    assert "cores:tiles" in explanation and explanation.count("schedule") == 1, explanation


@pytest.mark.parametrize(
    ("dtype", "tf32"),
    [(torch.float32, False), (torch.float32, True), (torch.float64, False), (torch.int8, False)],
)
def test_a_nearest_centre_stores_no_distances(gpu, dtype, tf32):
    def nearest(x, centres, norms):
        return solder.argmin(
            norms - 2 * (linear if dtype.is_floating_point else in_32_bits)(x, centres), axis=-1
        )

    x, centres = (normal(n, 48, scale=9, seed=n).to(torch.int32) for n in (140, 300))
    norms = centres.square().sum(-1, dtype=torch.int32)
    tensors = [
        x.to(dtype),
        centres.to(dtype),
        norms.to(dtype) if dtype.is_floating_point else norms,
    ]
    result, explanation = run(nearest, gpu, tensors, tf32=tf32)
    assert torch.equal(result, (norms - 2 * x @ centres.mT).argmin(-1))
    assert "a product reduced in registers" in explanation and ("in TF32" in explanation) == tf32


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int32])
def test_a_reduced_product_keeps_its_tiles_when_storing_merges_its_batch(gpu, dtype):
    x, w = (normal(*shape, scale=9).to(torch.int32) for shape in [(16, 9, 41, 17), (40, 17)])
    result, explanation = run(
        lambda x, w: solder.max(x[:, :8, :40] @ w.mT, axis=-1), gpu, [x.to(dtype), w.to(dtype)]
    )
    assert torch.equal(result, (x[:, :8, :40] @ w.mT).amax(-1).to(dtype))
    assert "a product reduced in registers" in explanation


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8])
@pytest.mark.parametrize(("m", "n"), [(20, 3100), (3100, 20), (2, 3100)])
def test_a_few_rows_against_wide_weights(gpu, dtype, m, n):
    x, w = factors(m, n, 1120, dtype)
    result, explanation = run(linear if dtype.is_floating_point else in_32_bits, gpu, [x, w])
    assert_product(result, x, w)
    assert ("cores:tiles" in explanation) == (m > 4)


def test_a_brief_f32_product_is_a_plain_reduction(gpu):
    x, w = factors(128, 128, 128, torch.float32)
    result, explanation = run(linear, gpu, [x, w])
    assert_product(result, x, w)
    assert "cores:tiles" not in explanation


@pytest.mark.parametrize("side", [12, 40])
def test_blocks_share_a_deep_product_of_short_sides(gpu, side):
    x = numbers(50000, side, dtype=torch.float32)
    result, explanation = run(lambda x: x.mT @ x, gpu, [x])
    assert_product(result, x.mT, x.mT)
    assert "parts:1 " not in explanation and ("cores:tiles" in explanation) == (side > 32)


def test_windows_are_not_stored_for_a_few_filters(gpu):
    signal, filters = numbers(3000, dtype=torch.float32), numbers(12, 128, dtype=torch.float32)
    result, explanation = run(
        lambda x, w: solder.sliding_window(x, 0, 128) @ w.mT, gpu, [signal, filters]
    )
    assert_product(result, signal.unfold(0, 128, 1), filters)
    assert explanation.count("schedule") == 1, explanation


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int32])
def test_one_wide_plan_serves_many_sizes(gpu, dtype):
    compiled = solder.jit(linear, schedule="cores:tiles")
    for sizes in [
        (70, 72, 64),
        (90, 80, 72),
        (101, 96, 88),
        (299, 183, 161),
        (3, 72, 64),
        (0, 72, 64),
    ]:
        x, w = factors(*sizes, dtype)
        result = compiled(*(solder.asarray(each).to_device(gpu) for each in (x, w)))
        assert_product(torch.from_numpy(result.numpy()), x, w)


@pytest.mark.parametrize("dtype", [*BYTES, torch.int32, torch.int64])
@pytest.mark.parametrize("m", [3, 70])
def test_the_cpu_multiplies_integers_in_tiles(dtype, m):
    x, w = factors(m, 90, 1100, dtype)
    result, explanation = run(in_32_bits if dtype in BYTES else linear, "cpu", [x, w])
    assert_product(result, x, w)
    assert "tile:" in explanation, explanation
