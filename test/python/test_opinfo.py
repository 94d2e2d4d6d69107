"""PyTorch's own samples for every ATen op that the back end takes, against eager PyTorch.

By default each op runs its largest sample. `--full` runs them all, and in more dtypes. With
pytest-xdist, `-n 16` spreads them over processes, and the summary totals their counts.
"""

import copy
import functools
import operator
from collections import Counter
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")

from torch._functorch.aot_autograd import aot_function  # noqa: E402
from torch._functorch.compilers import nop  # noqa: E402
from torch._subclasses.fake_tensor import DynamicOutputShapeException  # noqa: E402
from torch.testing._internal.common_methods_invocations import op_db  # noqa: E402
from torch.utils import _pytree as pytree  # noqa: E402

import solder.torch  # noqa: E402
from solder.torch._autograd import own_gradients  # noqa: E402
from solder.torch._backend import aot_arguments  # noqa: E402
from solder.torch._decompositions import decompositions  # noqa: E402
from solder.torch._rules import RULES  # noqa: E402

# The ops that have a rule or a decomposition. The list is kept apart so that losing one shows.
CLAIMED = set(Path(__file__).with_name("claimed_ops.txt").read_text().split())

NAMES = """
    abs acos acosh add addcdiv addcmul asin asinh atan atan2 atanh bitwise_and bitwise_left_shift
    bitwise_not bitwise_or bitwise_right_shift bitwise_xor ceil clamp clamp_max clamp_min cos cosh
    deg2rad div eq erf erfc exp exp2 expm1 floor floor_divide fmod frac ge gt heaviside isfinite
    isinf isnan isneginf isposinf le lerp log log10 log1p log2 logaddexp logical_and logical_not
    logical_or logical_xor logit lt masked_fill maximum minimum mul nan_to_num ne neg pow __rpow__
    rad2deg reciprocal remainder round rsqrt rsub sgn sigmoid sign sin sinh sqrt square sub tan tanh
    trunc where xlogy arange fill full full_like new_full new_ones new_zeros ones ones_like
    scalar_tensor zero_ zeros zeros_like bfloat16 bool byte char clone contiguous double float half
    int long short __getitem__ as_strided cat chunk constant_pad_nd expand flatten flip gather
    index_select permute repeat reshape roll select select_scatter slice slice_scatter split
    split_with_sizes squeeze stack t transpose tril triu unbind unsqueeze view all amax amin aminmax
    any argmax argmin count_nonzero linalg.vector_norm logsumexp max mean min nansum prod std
    std_mean sum var var_mean log_softmax softmax _softmax_backward_data native_batch_norm
    _native_batch_norm_legit native_dropout_backward native_layer_norm
    torch.ops.aten._safe_softmax.default cumsum cumprod cummax cummin logcumsumexp index_add
    index_copy index_fill index_put index_reduce scatter scatter_add scatter_reduce sort argsort
    topk searchsorted bucketize copysign unfold mm bmm addmm baddbmm matmul diagonal masked_scatter
    cdist grid_sampler_2d
""".split()  # noqa: SIM905
NAMES += [
    f"nn.functional.{name}"
    for name in """
    batch_norm binary_cross_entropy binary_cross_entropy_with_logits celu cross_entropy elu
    embedding gelu glu group_norm hardshrink hardsigmoid hardswish hardtanh huber_loss layer_norm
    leaky_relu logsigmoid mish mse_loss nll_loss pixel_shuffle pixel_unshuffle prelu relu rms_norm
    silu smooth_l1_loss soft_margin_loss softplus softshrink threshold pad unfold max_pool1d
    max_pool2d max_pool3d avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d
    adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d interpolate
    pdist embedding_bag grid_sample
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
    "empty": (lambda x: torch.empty(x.shape, device=x.device).copy_(x), INFOS["abs"]),
    "empty_strided": (
        lambda x: torch.empty_strided([x.numel()], [1], device=x.device).copy_(x.flatten()),
        INFOS["abs"],
    ),
    "_embedding_bag": (
        # PyTorch picks its op by whether the table has a gradient.
        torch.no_grad()(INFOS["nn.functional.embedding_bag"].op),
        INFOS["nn.functional.embedding_bag"],
    ),
}

# Why an op that has a rule may still stay with PyTorch.
EXPECTED_REASONS = {
    "an empty result",
    "indexing by a mask",
    "a source that may be empty",
    "an integer range with fractional bounds",
    "a number that may not fit its dtype",
    "a factor that only some of eager's kernels heed",
    "a last offset that only some of eager's kernels heed",
    "reads memory by address",
    "a size or number that depends on a tensor's contents",  # In the gradient of `index_fill`.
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


def name_of(op):
    return str(getattr(op, "overloadpacket", op))


@pytest.fixture
def reached(monkeypatch):
    """The ATen ops whose rule or decomposition has been used."""
    names = set()

    def noting(op, function, *args, **kwargs):
        names.add(name_of(op))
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


def as_function(op, sample):
    """A function of the sample's tensors alone, and those tensors."""
    leaves, layout = pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]

    def function(*tensors):
        given = dict(zip(places, tensors, strict=True))
        filled = [given.get(place, leaf) for place, leaf in enumerate(leaves)]
        first, args, kwargs = pytree.tree_unflatten(filled, layout)
        # A view that is only returned would never reach a kernel.
        return pytree.tree_map_only(torch.Tensor, torch.clone, op(first, *args, **kwargs))

    return function, [leaves[place] for place in places]


def without_ties(name, sample):
    """Eager leaves open which of equal elements comes first, unless it is asked to be stable."""
    x = sample.input
    if name == "topk" and len(sample.args) == 4:
        sample.args = (*sample.args[:3], True)  # Sorted.
    if x.dtype == torch.bool or x.numel() > 256:
        sample.kwargs |= dict(zip(["dim", "descending"], sample.args, strict=False), stable=True)
        sample.args = ()
        return sample if name != "topk" else None
    distinct = torch.randperm(x.numel(), device=x.device).view(x.shape).to(x.dtype)
    sample.input = distinct.requires_grad_(x.requires_grad)
    return sample


def check_sample(op, sample):
    """Gives the outcome, for the count."""
    function, tensors = as_function(op, sample)
    try:
        with own_gradients():
            actual = run(aot_function(function, **aot_arguments({"products": "solder"})), tensors)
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
        more = ["float16", "bool"] if metafunc.config.getoption("--full") else []
        metafunc.parametrize("dtype", ["float32", "bfloat16", "int32", *more])


def test_every_name_is_known_to_pytorch():
    assert set(NAMES) == {op.name for op in INFOS.values()}


def test_no_rule_is_lost_or_unlisted():
    ops = [op for op in (*RULES, *decompositions()) if isinstance(op, torch._ops.OperatorBase)]
    assert set(map(name_of, ops)) == CLAIMED


def test_every_core_op_is_taken():
    """But for convolutions, FFTs and shapes that depend on data; draws keep eager's numbers."""
    left_out = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}
    left_out.add(torch.Tag.nondeterministic_seeded)
    core, missing = 0, []
    for name in torch._C._dispatch_get_all_op_names():
        packet, _, overload = name.removeprefix("aten::").partition(".")
        if not name.startswith("aten::") or packet.startswith(("_fft_", "convolution")):
            continue
        op = getattr(getattr(torch.ops.aten, packet), overload or "default")
        if torch.Tag.core not in op.tags or left_out.intersection(op.tags):
            continue
        core += 1
        # Tracing replaces these with other ops.
        is_replaced = op._schema.is_mutable or op.has_kernel_for_dispatch_key(
            torch.DispatchKey.CompositeImplicitAutograd
        )
        if not (is_replaced or op in RULES or op in decompositions()):
            missing.append(name)
    assert core > 150 and missing == []


@pytest.mark.parametrize("name", CASES)
def test_samples(name, device, dtype, full, reached, record_property):
    (function, op), dtype = CASES[name], getattr(torch, dtype)
    if not op.supports_dtype(dtype, device):
        pytest.skip("PyTorch lacks this dtype")
    with_gradients = op.supports_autograd and dtype in op.supported_backward_dtypes(device)
    with_gradients &= name != "_softmax_backward_data"  # Itself a gradient.
    with_gradients &= name != "nn.functional.embedding_bag"  # Training stays with PyTorch.
    torch.manual_seed(0)
    samples = list(op.sample_inputs(device, dtype, requires_grad=with_gradients))
    if name == "_softmax_backward_data":
        # On a GPU some samples pair a float32 gradient with a float16 output, which eager refuses.
        samples = [sample for sample in samples if sample.args[0].dtype == dtype]
    if name in ("sort", "argsort", "topk"):
        samples = list(filter(None, (without_ties(name, sample) for sample in samples)))
    if name.startswith("nn.functional.max_pool"):
        samples = samples[::23]  # They are a grid of thousands.
    if not full:
        samples = [max(reversed(samples), key=lambda sample: getattr(sample.input, "nbytes", 0))]

    solder.torch.report(clear=True)
    outcomes = Counter(f"{device} {dtype}: {check_sample(function, each)}" for each in samples)
    graphs = solder.torch.report().graphs
    kept = [(op, reason) for graph in graphs for op, reason in graph.kept]
    expected = EXPECTED_REASONS | (set() if dtype.is_floating_point else {"matrix product"})
    unexpected = [(op, reason) for op, reason in kept if reason not in expected]
    assert [each for each in unexpected if each[0].rpartition(".")[0] in CLAIMED] == []
    record_property("samples", dict(outcomes))
    record_property("reached", sorted(reached))
    record_property("claimed", sorted(CLAIMED))


def raises(function, tensors):
    try:
        function(*tensors)
    except Exception:
        return True
    return False


@pytest.mark.parametrize("name", [name for name, op in INFOS.items() if op.error_inputs_func])
def test_error_inputs(name, device, record_property):
    """What eager refuses is refused, unless tracing alone hides the fault, as it does overlaps."""
    outcomes = Counter()
    for case in INFOS[name].error_inputs(device):
        function, tensors = as_function(INFOS[name], case.sample_input)
        if raises(aot_function(function, **aot_arguments()), tensors):
            outcomes[f"{device} error inputs: are refused"] += 1
        else:
            assert not raises(aot_function(function, nop), tensors), case.error_regex
            outcomes[f"{device} error inputs: pass AOTAutograd without Solder too"] += 1
    record_property("samples", dict(outcomes))
