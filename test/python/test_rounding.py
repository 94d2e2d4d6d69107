"""Under torch.compile each op rounds, wraps and refuses numbers as eager's kernel does."""

import math

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from compiling import compiled, fresh, graphs  # noqa: E402, F401
from torch.testing import assert_close  # noqa: E402

HALVES = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)


def assert_same_bits(actual, expected):
    assert_close(actual, expected, atol=0, rtol=0, equal_nan=True)


def results_by_name(formulas):
    """One function for many formulas of x, y and s, so that they compile together."""
    entries = ", ".join(f"{formula!r}: {formula}" for formula in formulas)
    return eval(f"lambda x, y, s=None: {{{entries}}}", {"torch": torch, "F": F})


def assert_all_match(actual, expected, **tolerance):
    tolerance = {"atol": 0, "rtol": 0, "equal_nan": True} | tolerance
    misses = {
        name: int((~torch.isclose(actual[name], value, **tolerance)).sum())
        for name, value in expected.items()
    }
    assert {name: count for name, count in misses.items() if count} == {}


def spread(dtype, device):
    return (torch.randn(2, 2048, device=device) * 3).to(dtype).unbind()


CHAINS = [
    "x * y + x",
    "(x + y) - x",
    "(x / y).floor()",
    "x * y == (x * y).amax()",
    "(x + y).argmax()",
    "(x * 30000).isinf()",
    "(x * y).float()",
    "(x * y).int()",
    "x**3",
    "x**-2",
    "x // (y / 32)",
    "torch.div(x, y / 32, rounding_mode='trunc')",
    "F.pad(x, (1, 1), value=0.1).float()",
    "x.double().div(3).to(x.dtype)",
]


@HALVES
def test_every_op_rounds(dtype, device):
    function, (x, y) = results_by_name(CHAINS), spread(dtype, device)
    assert_all_match(compiled(function)(x, y), function(x, y))
    assert graphs()[0].kept == {}


WITH_A_NUMBER = [
    "x + s",
    "x - s",
    "s - x",
    "x * s",
    "torch.mul(s, x)",
    "x / s",
    "x // s",
    "x % s",
    "x.fmod(s)",
    "torch.div(x, s, rounding_mode='trunc')",
    "x.clamp(max=s) == s",
    "torch.where(x > s, x, s).float()",
]


@HALVES
@pytest.mark.parametrize("kind", ["constant", "changing", "on the host", "on the device"])
def test_numbers_meet_16_bit_tensors_as_in_eager(kind, dtype, device):
    formulas = [each for each in WITH_A_NUMBER if kind != "on the host" or "clamp" not in each]
    function, (x, y) = results_by_name(formulas), spread(dtype, device)
    s = {
        "constant": 0.3137,
        "changing": 2055,
        "on the host": torch.tensor(0.3137),
        "on the device": torch.tensor(0.3137, device=device),
    }[kind]
    assert_all_match(compiled(function, dynamic=kind == "changing")(x, y, s), function(x, y, s))


def test_float32_quotient_by_a_number_has_eagers_bits(device):
    x = torch.arange(4096.0, device=device)
    assert_same_bits(compiled(lambda x: x / 41)(x), x / 41)


@HALVES
@pytest.mark.parametrize(
    "function",
    [lambda x: (x * 1.1 + x).amax(1), lambda x: x.view(64, 8, 3).sum(2).amin(1), torch.max],
)
def test_the_backward_pass_finds_the_extremum_again(function, dtype, device):
    x = torch.randn(64, 24, device=device, dtype=dtype, requires_grad=True)
    assert_close(*(torch.autograd.grad(f(x).sum(), x) for f in (compiled(function), function)))


def test_sums_are_saved_since_another_kernel_may_reorder_them():
    x = torch.randn(8, 2, requires_grad=True)
    compiled(lambda x: x.sum(1).sin() * x.sin()[:, 0])(x).sum().backward()
    assert ['"sum"' in "".join(graph.traces) for graph in graphs()] == [True, False]


@HALVES
def test_a_mean_loss_is_rounded_once(dtype, device):
    scores = torch.full((70001, 2), -3.0, device=device, dtype=dtype)
    assert compiled(F.nll_loss)(scores, torch.zeros(70001, dtype=torch.long, device=device)) == 3


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8, torch.int16], ids=str)
def test_floats_wrap_on_the_way_to_a_narrow_integer(dtype, device):
    function = results_by_name([f"x.{op}(dtype={dtype})" for op in ("sum", "prod", "to")])
    x = torch.tensor([300.0, 70001, 3], device=device)
    assert_all_match(compiled(function)(x, x), function(x, x))


@pytest.mark.parametrize(
    ("dtype", "formula"),
    [
        (torch.uint8, "x.clamp(0, s)"),
        (torch.int8, "x.clamp_min(-s)"),
        (torch.int8, "F.hardtanh(x, 0, s)"),
        (torch.uint8, "x.masked_fill(y, s)"),
        (torch.uint8, "torch.where(y, x, s)"),
        (torch.uint8, "torch.full_like(x, s)"),
        (torch.uint8, "x.add(x, alpha=s)"),
        (torch.uint8, "x**s"),
        (torch.uint8, "F.pad(x, (1, 0), value=s)"),
        (torch.float16, "x.masked_fill(y, -s)"),
        (torch.float16, "torch.full_like(x, s)"),
    ],
)
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_number_beyond_the_dtype_is_refused(dtype, formula, dynamic, device):
    function, x = results_by_name([formula]), torch.tensor([1, 5], dtype=dtype, device=device)
    fast = compiled(function, dynamic=dynamic)
    assert_all_match(fast(x, x > 2, 3), function(x, x > 2, 3))
    for each in (function, fast):
        with pytest.raises(RuntimeError, match="overflow"):
            each(x, x > 2, 70000)


@pytest.mark.parametrize("formula", ["x // y", "x % y", "x.fmod(y)", "x // 0", "x ** -s"])
def test_integers_are_not_divided_by_zero_on_the_cpu(formula):
    x = torch.tensor([4, 0])
    with pytest.raises(RuntimeError, match=r"ZeroDivisionError|negative integer powers"):
        compiled(results_by_name([formula]))(x, x, 1)


FUNCTIONS = """
    abs acos acosh asin asinh atan atanh cosh sinh erf exp exp2 expm1 frac log log10 log1p logit
    nan_to_num reciprocal rsqrt sigmoid sign sqrt tanh
""".split()  # noqa: SIM905
ACTIVATIONS = """
    celu elu hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish relu silu softplus
""".split()  # noqa: SIM905
LOSSES = "huber_loss mse_loss smooth_l1_loss".split()  # noqa: SIM905
OF_TWO = "atan2 fmod heaviside logaddexp maximum xlogy".split()  # noqa: SIM905


@pytest.mark.parametrize(
    "formula",
    [
        *(f"torch.{name}(x)" for name in FUNCTIONS),
        *(f"F.{name}(x)" for name in ACTIVATIONS),
        *(f"F.{name}(x, y, reduction='none')" for name in LOSSES),
        *(f"torch.{name}(x, y)" for name in OF_TWO),
        "F.smooth_l1_loss(x, y, reduction='none', beta=0.25)",
        "F.binary_cross_entropy_with_logits(x, y, reduction='none')",
        "F.threshold(x, 0.5, 2)",
        "torch.lerp(x, y, 0.75)",
    ],
)
def test_nan_and_infinity_pass_through_values_and_gradients(formula, device):
    values = torch.tensor([math.nan, math.inf, -math.inf, 0, 1, -1, 0.5, -3, 100, -100])
    # Long enough for eager's vector code.
    x, y = torch.cartesian_prod(values, values).repeat(8, 1)[:768].to(device).T.contiguous()
    function = results_by_name([formula])

    def value_and_gradient(function, x):
        value = function(x.requires_grad_("heaviside" not in formula), y)[formula]
        gradient = torch.autograd.grad(value.sum(), x) if x.requires_grad else ()
        return torch.stack([value, *gradient])

    ours = value_and_gradient(compiled(function), x)
    # Eager's scalar code, which a strided tensor gets, has other gradients at NaN.
    scalar = value_and_gradient(function, x.detach().repeat_interleave(2)[::2])
    expected = torch.where(ours == scalar, scalar, value_and_gradient(function, x))
    assert_close(ours, expected, equal_nan=True)
