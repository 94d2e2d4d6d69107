"""On a GPU, large products go through shared memory in tiles."""

import math

import pytest
import torch
from attending import attend, normal, qkv, softmax

import solder

ENGINE = "tiles by TMA and wgmma"
LANES = "tiles by cp.async and mma.sync"


@pytest.fixture(params=["engine", "lanes"])
def feed(request):
    return f"feed:{request.param}"


def factors(m, n, k, dtype=torch.bfloat16):
    return [normal(m, k, dtype=dtype), normal(n, k, dtype=dtype, seed=1, scale=k**-0.5)]


def wide(xp, x):
    return solder.astype(x, solder.float32) if xp is solder else x


def narrow(xp, x):
    return solder.astype(x, solder.bfloat16) if xp is solder else x.bfloat16().double()


def rounded(xp, x):
    """What a product makes of a computed factor."""
    return x if xp is solder else x.bfloat16().double()


def run(compiled, gpu, tensors):
    inputs = [solder.asarray(x).to_device(gpu) for x in tensors]
    result = solder.astype(compiled(*inputs), solder.float64).numpy()
    return torch.from_numpy(result), compiled.explain(*inputs)


def check(function, gpu, tensors, schedule="", kernels=1, expected=None, steps=1, **options):
    """`function` takes Solder or PyTorch first. Gives what `explain` says."""
    if schedule:
        options["schedule"] = schedule
    compiled = solder.jit(lambda *x: function(solder, *x), **options)
    result, explanation = run(compiled, gpu, tensors)
    if expected is None:
        expected = function(torch, *(x.double() if x.is_floating_point() else x for x in tensors))
    step = steps * torch.finfo(tensors[0].dtype).eps
    torch.testing.assert_close(result, expected.double(), rtol=step, atol=step, equal_nan=True)
    assert (LANES if "lanes" in schedule else ENGINE) in explanation, explanation
    assert explanation.count("schedule") == kernels, explanation
    return explanation


def linear(xp, x, w):
    return x @ w.mT


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("left", ["rows", "columns"])
@pytest.mark.parametrize("right", ["rows", "columns"])
def test_all_four_layouts_are_loaded_as_they_lie(gpu, feed, dtype, left, right):
    x, w = factors(136, 200, 152, dtype)
    x, w = (t if way == "rows" else t.mT.contiguous() for t, way in ((x, left), (w, right)))

    def product(xp, x, w):
        return (x if left == "rows" else x.mT) @ (w.mT if right == "rows" else w)

    check(product, gpu, [x, w], f"{feed} rows:128 columns:128 groups:2 teams:1")


@pytest.mark.parametrize(
    "schedule",
    [
        "rows:128 columns:256 groups:2 teams:1 parts:1",
        "rows:256 columns:128 groups:2 teams:1 parts:1",
        "rows:128 columns:128 groups:2 teams:2 parts:1 depth:3",
        "rows:64 columns:96 groups:2 teams:2 parts:3",
        "rows:192 columns:160 groups:3 teams:1 parts:2 depth:2",
        "rows:64 columns:32 groups:3 teams:3 parts:1",
        "rows:64 columns:64 groups:1 resident:3 parts:7",
        "rows:9999 columns:9999 groups:99 teams:99 parts:0 depth:0 resident:99",
    ],
)
def test_any_schedule_gives_the_product(gpu, feed, schedule):
    check(linear, gpu, factors(200, 264, 328), f"{feed} {schedule}")


@pytest.mark.parametrize("teams", [1, 2])
def test_a_block_takes_one_tile_after_another(gpu, feed, teams):
    schedule = f"{feed} rows:64 columns:32 groups:{teams} teams:{teams} depth:3 parts:1"
    check(linear, gpu, factors(2200, 400, 72), schedule)


@pytest.mark.parametrize(
    ("sizes", "kernels"), [((67, 131, 64), 1), ((129, 66, 72), 1), ((270, 188, 177), 2)]
)
def test_odd_sizes(gpu, feed, sizes, kernels):
    x, w = factors(*sizes)
    explanation = check(linear, gpu, [x, w], feed, kernels)
    assert ("loads it in tiles" in explanation) == (kernels > 1)


def test_what_lies_beside_a_factor_does_not_count(gpu, feed):
    x, w = factors(80, 96, 128)
    x[:, 100:], x[70:], w[:, 100:], w[:8] = math.nan, math.nan, math.inf, math.nan
    check(lambda xp, x, w: x[:70, :100] @ w[8:, :100].mT, gpu, [x, w], feed)


def test_batches_may_be_permuted_and_shared(gpu, feed):
    x, w = normal(2, 72, 3, 40), normal(3, 40, 80, scale=0.15)
    swap = {solder: solder.permute_dims, torch: torch.permute}
    check(lambda xp, x, w: swap[xp](x, (0, 2, 1, 3)) @ w, gpu, [x, w], feed)


def test_an_epilogue_reads_along_both_sides(gpu, feed):
    tensors = [*factors(100, 136, 64), normal(136), normal(100, 1), normal(100, 136)]
    check(lambda xp, x, w, b, s, r: xp.tanh(x @ w.mT + b) * s + r, gpu, tensors, feed)


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_gate_joins_two_halves(gpu, feed, is_transposed):
    def gated(xp, x, w):
        both = x @ (w if is_transposed else w.mT)
        return xp.tanh(both[:, :104]) * both[:, 104:]

    x, w = factors(130, 208, 96)
    check(gated, gpu, [x, w.mT.contiguous() if is_transposed else w], feed)


def test_an_epilogue_may_call_long_functions(gpu):
    def waves(xp, x, w):
        product = x @ w.mT
        return xp.sin(product) + xp.cos(product * 2) + xp.sin(product * 3) + xp.tan(product / 8)

    check(waves, gpu, factors(130, 256, 64), "rows:128 columns:256 groups:2 teams:1")


def test_a_computed_factor_is_stored_first(gpu):
    def scaled(xp, x, w, s):
        return rounded(xp, x * s) @ w.mT

    check(scaled, gpu, [*factors(296, 280, 128), normal(128)], kernels=2)


def test_a_product_of_products_stores_halves(gpu):
    def layers(xp, x, w, v):
        return rounded(xp, x @ w.mT) @ v.mT

    check(layers, gpu, [*factors(96, 80, 64), normal(264, 80, scale=0.1)], kernels=2)


def test_a_replayed_graph_follows_its_factors(gpu):
    def layers(xp, x, w):
        for _ in range(5):
            x = rounded(xp, xp.tanh(x @ w.mT))
        return x

    compiled = solder.jit(lambda *x: layers(solder, *x), cuda_graph=True)
    w = normal(96, 96, scale=0.1)
    # All stay alive, so that each has an address of its own.
    tensors = [normal(130, 96, seed=seed) for seed in range(5)]
    inputs = [solder.asarray(x).to_device(gpu) for x in (w, *tensors)]
    for x, own in zip(tensors, inputs[1:], strict=True):
        result = torch.from_numpy(solder.astype(compiled(own, inputs[0]), solder.float64).numpy())
        expected = layers(torch, x.double(), w.double())
        torch.testing.assert_close(result, expected, rtol=2**-5, atol=2**-5)


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
@pytest.mark.parametrize("is_transposed", [False, True])
def test_bytes_are_multiplied_as_they_are(gpu, dtype, is_transposed):
    def product(xp, scale, x, w):
        x, w = narrow(xp, x), narrow(xp, w)
        return x @ (w if is_transposed else w.mT) * scale

    x, w = normal(150, 400, dtype=dtype), normal(144, 400, dtype=dtype)
    tensors = [normal(144, scale=0.03), x, w.mT.contiguous() if is_transposed else w]
    check(product, gpu, tensors, kernels=1 + is_transposed)


def test_one_plan_serves_many_sizes(gpu):
    compiled = solder.jit(lambda x, w: x @ w.mT)
    for sizes in [
        (70, 72, 64),
        (90, 80, 72),
        (101, 96, 88),
        (299, 183, 161),
        (3, 72, 64),
        (0, 72, 64),
    ]:
        x, w = factors(*sizes)
        result, explanation = run(compiled, gpu, [x, w])
        torch.testing.assert_close(result, x.double() @ w.double().mT, rtol=2**-7, atol=2**-7)
        assert (ENGINE in explanation) == (sizes[0] > 64)


@pytest.mark.parametrize("schedule", ["", "parts:1 columns:256", "parts:3 rows:256 columns:64"])
def test_a_loss_stores_no_logits(gpu, feed, schedule):
    def loss(xp, x, w, targets):
        logits = wide(xp, x @ w.mT)
        if xp is torch:
            return logits.logsumexp(-1) - logits.gather(-1, targets)[:, 0]
        top = solder.max(logits, -1, keepdims=True)
        total = solder.log(solder.sum(solder.exp(logits - top), -1)) + top[:, 0]
        return total - solder.take_along_axis(logits, targets, axis=-1)[:, 0]

    targets = torch.arange(150)[:, None] * 37 % 601
    check(loss, gpu, [*factors(150, 601, 136), targets], f"{feed} {schedule}")


@pytest.mark.parametrize("parts", [1, 2])
def test_the_nearest_centre_is_the_first_of_equals(gpu, feed, parts):
    def nearest(xp, x, centres, norms):
        return xp.argmin(norms - 2 * wide(xp, x @ centres.mT), axis=-1)

    x, centres = normal(140, 32).round(), normal(150, 32).round().repeat(2, 1)
    norms = centres.float().square().sum(-1)
    check(nearest, gpu, [x, centres, norms], f"{feed} parts:{parts}", steps=0)


@pytest.mark.parametrize("axis", [0, 1])
def test_either_side_is_reduced_at_any_size(gpu, axis):
    compiled = solder.jit(lambda x, w: solder.sum(solder.tanh(wide(solder, x @ w.mT)), axis))
    for sizes in [(70, 72, 64), (90, 80, 64), (101, 99, 64), (300, 260, 64)]:
        x, w = factors(*sizes)
        result, explanation = run(compiled, gpu, [x, w])
        expected = (x.double() @ w.double().mT).tanh().sum(axis)
        torch.testing.assert_close(result, expected, rtol=1e-3, atol=1e-3)
        assert "a product reduced in registers" in explanation


def test_a_product_that_is_needed_anyway_is_stored(gpu):
    check(lambda xp, x, w: softmax(xp, x @ w.mT), gpu, factors(80, 96, 32), kernels=2)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    "sizes",
    [
        (2, 128, 256, 128),
        (1, 77, 301, 64),
        (1, 130, 70, 32),
        (1, 70, 150, 256),
        (1, 65, 45, 40, 72),
    ],
)
def test_attention_is_one_kernel(gpu, feed, sizes, dtype):
    check(attend, gpu, qkv(*sizes, dtype=dtype), feed)


@pytest.mark.parametrize("parts", [2, 7])
def test_blocks_may_share_the_keys(gpu, parts):
    def causal(xp, *x):
        return attend(xp, *x, MASKS["causal"])

    check(causal, gpu, qkv(2, 200, 300, 32), f"columns:32 parts:{parts}")


def test_many_short_heads(gpu):
    check(attend, gpu, qkv(140, 49, 49, 32))


def hiding(shows):
    return lambda xp, scores, i, j: xp.where(shows(i, j), scores, -math.inf)


MASKS = {
    "causal": hiding(lambda i, j: j <= i),
    "window": hiding(lambda i, j: (j <= i) & (i - j < 70)),
    "band": hiding(lambda i, j: abs(i - j) < 20),
    "sink": hiding(lambda i, j: (j < 4) | ((j <= i) & (i - j < 30))),
    "empty rows": hiding(lambda i, j: j < i - 150),
    "wrapping": hiding(lambda i, j: i * 2**62 + j >= 0),
    "capped": lambda xp, s, i, j: xp.where(j > i, -math.inf, 3 * xp.tanh(s / 3)),
    "added": lambda xp, s, i, j: s + narrow(xp, xp.where(j > i, -math.inf, 0.0)),
    "distance": lambda xp, s, i, j: s - narrow(xp, abs(i - j) * 0.0625),
}


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize(
    "schedule", ["columns:64", "groups:1 columns:32 depth:3", "groups:3 teams:1"]
)
def test_any_score(gpu, mask, schedule):
    check(lambda xp, *x: attend(xp, *x, MASKS[mask]), gpu, qkv(1, 270, 270, 32), schedule)


@pytest.mark.parametrize("keys", [30, 200])
@pytest.mark.parametrize("schedule", ["", "columns:32 depth:3", "columns:32 parts:3"])
def test_long_scores_keep_an_infinite_value(gpu, keys, schedule):
    """Their first tile of values is also multiplied by weights of 0."""

    def capped(xp, *x):
        return attend(xp, *x, lambda xp, s, i, j: 3 * xp.tanh(s / 3))

    q, k, v = qkv(2, 140, keys, 32)
    v[0, 1, 2] = math.inf
    check(capped, gpu, [q, k, v], schedule)


def test_long_scores_in_several_tiles_of_queries(gpu):
    def capped(xp, *x):
        return attend(xp, *x, MASKS["capped"])

    check(capped, gpu, qkv(89, 130, 70, 32), "groups:2 teams:2 columns:32 depth:3")


def test_an_added_mask_hides_a_nan_key(gpu):
    q, k, v = qkv(1, 70, 300, 32)

    def added(xp, *x):
        return attend(xp, *x, MASKS["added"])

    expected = added(torch, q.double(), k.double(), v.double())
    k[:, 70:] = math.nan
    check(added, gpu, [q, k, v], expected=expected)


def test_hidden_tiles_are_not_read(gpu, feed):
    q, k, v = qkv(1, 128, 512, 32)

    def middle(xp, *x):
        return attend(xp, *x, hiding(lambda i, j: (j >= 140) & (j < i + 200)))

    expected = middle(torch, q.double(), k.double(), v.double())
    v[:, :128], v[:, 384:] = math.nan, math.nan
    check(middle, gpu, [q, k, v], feed, expected=expected)


def test_a_block_takes_several_tiles_of_queries(gpu):
    def causal(xp, *x):
        return attend(xp, *x, MASKS["causal"])

    check(causal, gpu, qkv(89, 130, 40, 32), "groups:1 resident:1 columns:32")


@pytest.mark.parametrize("keys", [160, 151])
def test_a_bias_and_a_mask_from_memory(gpu, feed, keys):
    def biased(xp, q, k, v, bias, shown):
        return softmax(xp, xp.where(shown, q @ k.mT * 0.125 + bias, -math.inf)) @ v

    tensors = [*qkv(2, 90, keys, 64), normal(2, 90, keys), normal(keys) > -1]
    check(biased, gpu, tensors, feed)


def test_a_bias_from_a_table_is_stored_first(gpu):
    def biased(xp, q, k, v, table, places):
        return softmax(xp, q @ k.mT * 0.125 + table[places]) @ v

    places = (torch.arange(70)[:, None] - torch.arange(90)).abs() // 4
    check(biased, gpu, [*qkv(2, 70, 90, 32), normal(32), places], kernels=2)


def test_gathered_keys_and_values_are_stored_first(gpu):
    def paged(xp, q, k, v, places):
        return attend(xp, q, k[:, places], v[:, places])

    check(paged, gpu, [*qkv(2, 70, 200, 32), torch.arange(90) * 7 % 200], kernels=2)


def test_attention_serves_many_lengths(gpu):
    compiled = solder.jit(lambda *x: solder.nn.attention(*x, causal=True))
    for sizes in [(2, 70, 80), (3, 90, 100), (4, 101, 99), (2, 200, 170), (2, 5, 90)]:
        tensors = qkv(*sizes, 32)
        result, explanation = run(compiled, gpu, tensors)
        expected = torch.nn.functional.scaled_dot_product_attention(
            *(x.double() for x in tensors), is_causal=True
        )
        torch.testing.assert_close(result, expected, rtol=2**-7, atol=2**-7)
        assert explanation.count("schedule") == 1, explanation


def test_a_mask_that_is_stored_leaves_the_scores_unstored(gpu):
    blocks = hiding(lambda i, j: (i // 16 == j // 16) | (j == 0))
    compiled = solder.jit(lambda *x: attend(solder, *x, blocks))
    for sizes in [(130, 72), (200, 66)]:
        tensors = [x[0] for x in qkv(1, *sizes, 32)]
        result, explanation = run(compiled, gpu, tensors)
        expected = attend(torch, *(x.double() for x in tensors), blocks)
        torch.testing.assert_close(result, expected, rtol=2**-7, atol=2**-7)
        assert "one pass for two products and a softmax" in explanation


def test_rows_of_the_lowest_number_have_even_weights(gpu):
    bias = torch.zeros(80, 200, dtype=torch.bfloat16)
    bias[:40], bias[40:60, :150] = torch.finfo(bias.dtype).min, torch.finfo(bias.dtype).min
    check(lambda xp, q, k, v, b: softmax(xp, q @ k.mT + b) @ v, gpu, [*qkv(1, 80, 200, 32), bias])


@pytest.mark.parametrize("sign", [1, -1])
def test_a_rounded_penalty_absorbs_the_scores(gpu, sign):
    def penalized(xp, q, k, v, penalty):
        scores = q @ k.mT * 0.125
        return softmax(xp, narrow(xp, scores + penalty if sign > 0 else scores - penalty)) @ v

    penalty = torch.full((80, 200), -1e4 * sign, dtype=torch.bfloat16)
    penalty[40:, :150] = 0
    check(penalized, gpu, [*qkv(1, 80, 200, 32), penalty])


def test_grouped_heads_and_rows_that_see_nothing(gpu):
    q, k, v = normal(4, 100, 32), normal(2, 140, 32, seed=1), normal(2, 140, 32, seed=2)
    shown = (torch.arange(100) % 7 != 0)[:, None].expand(100, 140).contiguous()
    expected = torch.nn.functional.scaled_dot_product_attention(
        q.double(), k.double(), v.double(), shown.tril(), enable_gqa=True
    )

    def attention(xp, q, k, v, shown):
        return solder.nn.attention(q, k, v, mask=shown, causal=True)

    check(attention, gpu, [q, k, v, shown], expected=expected)


def test_computed_queries_and_odd_heads_are_stored_first(gpu):
    def scaled(xp, q, k, v):
        return softmax(xp, rounded(xp, q * 0.3) @ k.mT) @ v

    check(scaled, gpu, qkv(2, 70, 90, 20, 19), kernels=2)


def test_a_chain_needs_no_softmax(gpu, feed):
    def squashed(xp, q, k, v):
        return rounded(xp, xp.tanh(q @ k.mT)) @ v * 0.1

    assert "one pass for two products" in check(squashed, gpu, qkv(2, 70, 150, 32), feed)
