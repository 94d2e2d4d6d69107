"""PyTorch's own samples for every ATen op that the back end takes, against eager PyTorch.

By default each op runs its largest sample. `--full` runs them all, with gradients and more dtypes.
"""

import copy
import functools
import operator
from collections import Counter

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")

from torch._functorch.aot_autograd import aot_function  # noqa: E402
from torch._subclasses.fake_tensor import DynamicOutputShapeException  # noqa: E402
from torch.testing._internal.common_methods_invocations import op_db  # noqa: E402
from torch.utils import _pytree as pytree  # noqa: E402

import solder.torch  # noqa: E402
from solder.torch._backend import aot_arguments  # noqa: E402
from solder.torch._decompositions import decompositions  # noqa: E402
from solder.torch._rules import RULES  # noqa: E402

NAMES = """
    abs acos add addcdiv addcmul asin atan atan2 atanh bitwise_and bitwise_left_shift bitwise_not
    bitwise_or bitwise_right_shift bitwise_xor ceil clamp clamp_max clamp_min cos cosh deg2rad div
    eq erf exp exp2 expm1 floor floor_divide fmod frac ge gt heaviside isfinite isinf isnan isneginf
    isposinf le lerp log log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor
    logit lt masked_fill maximum minimum mul nan_to_num ne neg pow __rpow__ rad2deg reciprocal
    remainder round rsqrt rsub sgn sigmoid sign sin sinh sqrt square sub tan tanh trunc where xlogy
    arange fill full full_like new_full new_ones new_zeros ones ones_like scalar_tensor zero_ zeros
    zeros_like bfloat16 bool byte char clone contiguous double float half int long short __getitem__
    as_strided cat chunk constant_pad_nd expand flatten flip gather index_select permute repeat
    reshape roll select select_scatter slice slice_scatter split split_with_sizes squeeze stack t
    transpose tril triu unbind unsqueeze view all amax amin aminmax any argmax argmin count_nonzero
    linalg.vector_norm logsumexp max mean min nansum prod std std_mean sum var var_mean log_softmax
    softmax _softmax_backward_data native_batch_norm _native_batch_norm_legit
    native_dropout_backward native_layer_norm torch.ops.aten._safe_softmax.default
""".split()  # noqa: SIM905
NAMES += [
    f"nn.functional.{name}"
    for name in """
    batch_norm binary_cross_entropy binary_cross_entropy_with_logits celu cross_entropy elu
    embedding gelu glu group_norm hardshrink hardsigmoid hardswish hardtanh huber_loss layer_norm
    leaky_relu logsigmoid mish mse_loss nll_loss prelu relu rms_norm silu smooth_l1_loss
    soft_margin_loss softplus softshrink threshold
    """.split()  # noqa: SIM905
]
NAMES += ["nn.functional.upsample_nearest"]
INFOS = {op.full_name: op for op in op_db if op.name in NAMES}
# Each case is a function, and the OpInfo with its samples. Ops that have none borrow another's.
CASES = {name: (op, op) for name, op in INFOS.items()} | {
    "__lshift__": (operator.lshift, INFOS["bitwise_left_shift"]),
    "__rshift__": (operator.rshift, INFOS["bitwise_right_shift"]),
    "_unsafe_view": (torch.ops.aten._unsafe_view, INFOS["view"]),
    "copy": (lambda x, y: (x * y).copy_(y), INFOS["mul"]),
}

# Why an op that has a rule may still stay with PyTorch.
EXPECTED_REASONS = {
    "an empty result",
    "an integer range with fractional bounds",
    "reads memory by address",
    "tensors on several devices",  # A GPU tensor with indices on the CPU.
}

# The share of |expected| + its root mean square by which a result may differ, and a floor for
# results that are zero but for rounding.
TOLERANCES = {
    torch.float64: (1e-11, 1e-13),
    torch.float32: (2e-5, 1e-6),
    torch.float16: (2e-3, 1e-4),
    torch.bfloat16: (1.6e-2, 1e-3),
}


@pytest.fixture
def reached(monkeypatch):
    """The ATen ops whose rule or decomposition has been used."""
    names = set()

    def noting(op, function, *args, **kwargs):
        names.add(str(op.overloadpacket))
        return function(*args, **kwargs)

    for table in (RULES, decompositions()):
        for op, function in table.items():
            monkeypatch.setitem(table, op, functools.partial(noting, op, function))
    return names


def assert_matches(actual, expected, what, slack=0.0):
    if not isinstance(expected, torch.Tensor):
        assert actual == expected, what
        return
    share, floor = TOLERANCES.get(expected.dtype, (0, 0))
    finite = expected.detach()[expected.isfinite()].double()
    scale = finite.square().mean().sqrt().item() if finite.numel() else 0
    torch.testing.assert_close(
        actual,
        expected,
        rtol=share,
        atol=share * scale + floor + slack if share else 0,
        equal_nan=True,
        msg=lambda message: f"{what}\n{message}",
    )


def run(function, tensors):
    """The outputs and the inputs after the call, then the gradients."""
    tensors = [copy.deepcopy(x.detach()).requires_grad_(x.requires_grad) for x in tensors]
    outputs = pytree.tree_leaves(function(*tensors))
    results = [*outputs, *tensors]
    outputs = [y for y in outputs if isinstance(y, torch.Tensor) and y.requires_grad]
    if outputs:
        generator = torch.Generator().manual_seed(0)
        seeds = [torch.randn(y.shape, generator=generator).bfloat16().to(y) for y in outputs]
        inputs = [x for x in tensors if x.requires_grad]
        results += torch.autograd.grad(outputs, inputs, seeds, materialize_grads=True)
    return results


def check_sample(op, sample):
    """Gives the outcome, for the count."""
    leaves, layout = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def function(*tensors):
        given = dict(zip(places, tensors, strict=True))
        filled = [given.get(place, leaf) for place, leaf in enumerate(leaves)]
        first, args, kwargs = pytree.tree_unflatten(filled, layout)
        # A view that is only returned would never reach a kernel.
        return pytree.tree_map_only(torch.Tensor, torch.clone, op(first, *args, **kwargs))

    tensors = [leaves[place] for place in places]
    try:
        actual = run(aot_function(function, **aot_arguments()), tensors)
    except DynamicOutputShapeException:
        return "excluded (AOTAutograd cannot trace a mask as an index)"
    outcome = "match eager"
    for index, (ours, theirs) in enumerate(zip(actual, run(function, tensors), strict=True)):
        what = f"result {index} of {sample.summary()}"
        try:
            assert_matches(ours, theirs, what)
        except AssertionError:
            # Where terms cancel, eager's own rounding exceeds the tolerance.
            exact = run(function, [x.double() if x.is_floating_point() else x for x in tensors])
            eagers_error = (theirs - exact[index]).abs().nan_to_num(0, 0, 0).max().item()
            assert_matches(ours, exact[index].to(theirs.dtype), what, slack=eagers_error)
            outcome = "differ from eager, but are as near to its float64 result"
    return outcome


def pytest_generate_tests(metafunc):
    if "dtype" in metafunc.fixturenames:
        more = ["bfloat16", "bool"] if metafunc.config.getoption("--full") else []
        metafunc.parametrize("dtype", ["float32", "int32", *more])


def test_every_name_is_known_to_pytorch():
    assert set(NAMES) == {op.name for op in INFOS.values()}


@pytest.mark.parametrize("name", CASES)
def test_samples(name, device, dtype, full, reached, record_property):
    (function, op), dtype = CASES[name], getattr(torch, dtype)
    if not op.supports_dtype(dtype, device):
        pytest.skip("PyTorch lacks this dtype")
    with_gradients = full and dtype == torch.float32 and op.supports_autograd
    with_gradients &= name != "_softmax_backward_data"  # Itself a gradient.
    torch.manual_seed(0)
    samples = list(op.sample_inputs(device, dtype, requires_grad=with_gradients))
    if name == "_softmax_backward_data":
        # On a GPU some samples pair a float32 gradient with a float16 output, which eager refuses.
        samples = [sample for sample in samples if sample.args[0].dtype == dtype]
    if not full:
        samples = [max(reversed(samples), key=lambda sample: getattr(sample.input, "nbytes", 0))]

    solder.torch.report(clear=True)
    outcomes = Counter(f"{device} {dtype}: {check_sample(function, each)}" for each in samples)
    graphs = solder.torch.report().graphs
    kept = [(op, reason) for graph in graphs for op, reason in graph.kept]
    claimed = {str(each) for each in (*RULES, *decompositions())}
    assert {reason for op, reason in kept if op in claimed} <= EXPECTED_REASONS
    record_property("samples", dict(outcomes))
    record_property("reached", sorted(reached))
    record_property("claimed", sorted({name.rpartition(".")[0] for name in claimed}))
