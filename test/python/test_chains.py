"""On a GPU, a product, any score, its softmax and a second product are one kernel."""

import math
import random

import pytest
import torch
from attending import attend, normal, qkv

import solder

ONE_PASS = "one pass for two products and a softmax"


def check(function, gpu, tensors, expected=None, is_chained=True, **options):
    """`function` takes the library first. Gives what `explain` says."""
    compiled = solder.jit(lambda *x: function(solder, *x), **options)
    inputs = [solder.asarray(x).to_device(gpu) for x in tensors]
    result = torch.from_numpy(solder.astype(compiled(*inputs), solder.float64).numpy())
    if expected is None:
        expected = function(torch, *(x.double() if x.is_floating_point() else x for x in tensors))
    step = torch.finfo(tensors[0].dtype).eps
    torch.testing.assert_close(result, expected, rtol=step, atol=step, equal_nan=True)
    explanation = compiled.explain(*inputs)
    assert (ONE_PASS in explanation) == is_chained, explanation
    assert not is_chained or explanation.count("schedule") == 1, explanation
    return explanation


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(
    "sizes",
    [
        (2, 4, 256, 128),
        (3, 1, 77, 64),
        (1, 70, 70, 32),
        (1, 9, 100, 256),
        (2, 5, 45, 40, 24),
        (1, 3, 33, 19, 17),
    ],
)
def test_each_size(gpu, sizes, dtype):
    check(attend, gpu, qkv(*sizes, dtype=dtype))


EDITS = {
    "causal": lambda xp, scores, i, j: xp.where(j <= i, scores, -math.inf),
    "capped window": lambda xp, scores, i, j: xp.where(
        (j > i) | (i - j >= 20), -math.inf, 2 * xp.tanh(scores / 2)
    ),
    "rows wholly masked": lambda xp, scores, i, j: xp.where(j < i - 3, scores, -math.inf),
    "large scores": lambda xp, scores, i, j: scores + 30 * (j % 7) - 1000 * (i % 2),
    "an infinite score": lambda xp, scores, i, j: xp.where(i * j == 94, math.inf, scores),
}


@pytest.mark.parametrize("name", EDITS)
def test_each_score(gpu, name):
    check(lambda *x: attend(*x, edit=EDITS[name]), gpu, qkv(2, 90, 90, 32))


def test_a_bias_from_memory_and_an_epilogue(gpu):
    def function(xp, q, k, v, bias, gate):
        return attend(xp, q, k, v, lambda xp, scores, i, j: scores + bias) * gate

    check(function, gpu, [*qkv(2, 20, 50, 32), normal(20, 50), normal(2, 1, 32)])


def test_heads_side_by_side(gpu):
    def function(_, q, k, v):
        mixed = solder.nn.attention(q, k, v, mask=solder.arange(48) < 40)
        return solder.reshape(solder.permute_dims(mixed, (1, 0, 2)), (20, -1))

    q, k, v = qkv(3, 20, 48, 64)
    mixed = attend(torch, q.double(), k[:, :40].double(), v[:, :40].double())
    check(function, gpu, [q, k, v], mixed.transpose(0, 1).flatten(1))


@pytest.mark.parametrize("length", [0, 1, 40, 255])
def test_keys_past_a_length_on_the_device_are_not_read(gpu, length):
    def function(_, q, k, v, length):
        return solder.nn.attention(q, k, v, mask=solder.arange(k.shape[-2]) < length)

    q, (_, k, v) = normal(8, 1, 64), qkv(2, 1, 512, 64)
    seen = [x[:, :length].double().repeat_interleave(4, 0) for x in (k, v)]
    expected = attend(torch, q.double(), *seen)
    v[:, 256:] = math.nan
    explanation = check(function, gpu, [q, k, v, torch.tensor(length)], expected)
    assert "masked columns skipped" in explanation


def test_a_cache_in_eight_bits(gpu):
    def function(xp, q, k, v):
        widened = (solder.astype(x, q.dtype) if xp is solder else x for x in (k, v))
        return attend(xp, q, *widened)

    q, k, v = qkv(2, 4, 96, 64)
    check(function, gpu, [q, k.to(torch.float8_e4m3fn), v.to(torch.float8_e4m3fn)])


def test_sizes_that_vary(gpu):
    varying = [(0, 0), (1, 0), (2, 0), (0, 1), (1, 1), (2, 1)]
    compiled = solder.jit(lambda *x: attend(solder, *x), varying=varying)
    for heads, queries, keys in [(2, 5, 64), (3, 7, 37), (2, 80, 200)]:
        tensors = qkv(heads, queries, keys, 32)
        inputs = [solder.asarray(x).to_device(gpu) for x in tensors]
        result = torch.from_numpy(solder.astype(compiled(*inputs), solder.float64).numpy())
        expected = attend(torch, *(x.double() for x in tensors))
        torch.testing.assert_close(result, expected, rtol=2**-7, atol=2**-7)
        assert ONE_PASS in compiled.explain(*inputs)


def test_weights_that_are_needed_too_are_stored(gpu):
    def function(xp, q, k, v):
        scores = q @ k.mT * 0.125
        weights = solder.nn.softmax(scores) if xp is solder else scores.softmax(-1)
        return weights @ v + weights[..., :32]

    check(function, gpu, qkv(2, 8, 64, 32), is_chained=False)


@pytest.mark.parametrize("options", [{"one_pass": False}, {"schedule": "unfused"}])
def test_the_plain_form(gpu, options):
    check(attend, gpu, qkv(2, 4, 96, 32), is_chained=False, **options)


@pytest.mark.parametrize("seed", range(8))
def test_any_schedule(gpu, seed):
    pick = random.Random(seed).choice
    choices = {"rows": (2, 8, 16), "depth": (1, 2, 4), "threads": (32, 64, 256), "groups": (1, 4)}
    choices |= {"parts": (1, 2, 4), "join": ("cluster", "grid")}
    schedule = " ".join(f"{word}:{pick(x)}" for word, x in choices.items())
    tensors = qkv(2, pick((1, 12, 40)), pick((9, 300)), pick((32, 80)))
    check(lambda *x: attend(*x, edit=EDITS["causal"]), gpu, tensors, schedule=schedule)
