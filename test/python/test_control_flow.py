"""Branches, loops, nested regions, and sizes that depend on a tensor's contents."""

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from compiling import compiled, fresh, graphs, kept, placed  # noqa: E402, F401
from torch._dynamo.decorators import mark_unbacked  # noqa: E402
from torch.utils._pytree import tree_leaves  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402


@pytest.fixture(autouse=True)
def traces_data_dependence():
    with torch._dynamo.config.patch(
        capture_scalar_outputs=True, capture_dynamic_output_shape_ops=True
    ):
        yield


def outcome(function, inputs, backward):
    inputs = [x.clone().requires_grad_(backward and x.is_floating_point()) for x in inputs]
    results = tree_leaves(function(*inputs))
    if backward:
        sum(y.sum() for y in results).backward()
    return results, inputs, [x.grad for x in inputs]


def check(function, *calls, backward=False, reference=None, **arguments):
    fast = compiled(function, **arguments)
    for inputs in calls:
        expected = outcome(reference or function, inputs, backward)
        torch.testing.assert_close(outcome(fast, inputs, backward), expected, equal_nan=True)


def assert_fused(*names):
    traces = "".join(trace for graph in graphs() for trace in graph.traces)
    assert [name for name in names if f'"{name}"' not in traces] == []
    assert [op for op in kept() if op.startswith(tuple(f"aten.{name}." for name in names))] == []


def if_else(test, then, otherwise, operands):
    return (then if test else otherwise)(*operands)


def python_loop(goes_on, body, state):
    while goes_on(*state):
        state = body(*state)
    return state


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("backward", [False, True])
def test_cond(any_device, backward, dynamic):
    device, options = placed(any_device)

    def function(x, cond=torch.cond):
        branches = lambda x: x.sin().softmax(-1) * x.shape[0], lambda x: x.tanh() + 1
        return cond(x.sum() > 0, *branches, (x,)) * x

    x = torch.rand(5, 8, device=device)
    arguments = {"backward": backward, "dynamic": dynamic, "options": options}
    check(function, [x], [-x], [x[:3]], reference=lambda x: function(x, if_else), **arguments)
    assert_fused("sin", "tanh")


def test_nested_cond_whose_branches_differ_in_size():
    def function(x, cond=torch.cond):
        def inner(x):
            return cond(x[0, 0] > 1, lambda x: x[:2].sin(), lambda x: x.cos(), (x,))

        return cond(x.sum() > 0, inner, lambda x: x[1:].tanh(), (x,)).exp()

    x = torch.rand(5, 8)
    check(function, [x], [x + 1], [-x], reference=lambda x: function(x, if_else))
    assert_fused("sin", "cos", "tanh", "exp")


@pytest.mark.parametrize("backward", [False, True])
def test_while_loop(any_device, backward):
    device, options = placed(any_device)

    def function(x, turns, loop=torch.while_loop):
        def body(turn, y):
            return turn + 1, (y.t() * x).tanh().contiguous() + y

        return loop(lambda turn, y: turn < turns, body, (torch.zeros_like(turns), x.sin()))[1]

    x = torch.randn(6, 6, device=device)
    calls = [[x, torch.tensor(turns, device=device)] for turns in (3, 1, 0)[: 3 - backward]]
    reference = lambda *inputs: function(*inputs, python_loop)  # noqa: E731
    check(function, *calls, reference=reference, backward=backward, options=options)
    assert_fused("tanh")


def test_while_loop_that_counts_in_an_integer():
    def function(x, loop=torch.while_loop):
        turns, y = loop(lambda i, y: i < 3, lambda i, y: (i + 1, y.sin() * i + 1), (0, x))
        return y.cos() + turns

    check(function, [torch.randn(8)], reference=lambda x: function(x, python_loop))
    assert_fused("sin", "cos")


@pytest.mark.parametrize("backward", [False, True])
def test_nested_regions(any_device, backward):
    device, options = placed(any_device)
    block = torch.compiler.nested_compile_region(lambda x: F.gelu(x).softmax(-1) * x)

    def function(x):
        return checkpoint(block, block(block(x)), use_reentrant=False)

    check(function, [torch.randn(4, 8, device=device)], backward=backward, options=options)
    assert kept() == []


def test_nested_region_reads_a_buffer_that_then_changes():
    block = torch.compiler.nested_compile_region(lambda x, count: x * (count + 1))

    def function(x, count):
        y = block(x, count)
        count.add_(1)
        return y

    check(function, [torch.randn(8), torch.arange(8)], backward=True)


def test_nested_region_with_a_size_of_its_own():
    block = torch.compiler.nested_compile_region(lambda x: x[x > 0].sin().sum())
    check(lambda x: block(x) + block(x - 1), [torch.randn(16)], [torch.randn(16)])
    assert_fused("sin")


def test_unbacked_input(any_device):
    device, options = placed(any_device)

    def function(x):
        return (x * 2).softmax(-1), x.sin().sum(0), x.flatten().cos() / x.shape[0]

    fast = compiled(function, options=options)
    for rows in (5, 1, 0, 300):
        x = torch.randn(rows, 8, device=device)
        mark_unbacked(x, 0)
        torch.testing.assert_close(fast(x), function(x))
    assert len(graphs()) == 1
    assert_fused("exp", "sin", "sum", "cos")


SELECTIONS = {
    "rows": lambda x: x[x[:, 0] > 0].sin().softmax(-1),
    "columns": lambda x: x[:, x[0] > 0].sin().sum(1),
    "mean": lambda x: x[x > 0].sin().mean(),
    "joined": lambda x: torch.cat([x[x > 0], x[x > 1], x[0]]).sin().cumsum(0),
    "range": lambda x: torch.arange(x[x > 0].shape[0], device=x.device).sin().sum() * x,
    "number": lambda x: x.sin() * (x > 0).sum().item(),
    "softmax": lambda x: x[x > 0].sin().softmax(0).square().sum(),
    "norm": lambda x: F.layer_norm(x[x[:, 0] > 0].sin(), [8]).exp(),
    "extremes": lambda x: x[x[:, 0] > 0].sin().sort(1).values.max(1).values,
    "lookup": lambda x: x.sin().index_add(0, (x[:, 0] > 0).nonzero()[:, 0], x[x[:, 0] > 0]),
}


@pytest.mark.parametrize("name", SELECTIONS)
def test_sizes_from_contents(any_device, name):
    device, options = placed(any_device)
    x = torch.randn(6, 8, device=device)
    just_one = -x.abs()
    just_one[0, 0] = 2
    calls = [x], [just_one], [-x.abs()], [x.abs()]
    check(SELECTIONS[name], *calls, options=options, backward=any_device == "cpu")
    assert_fused("sin")


def test_float_from_contents():
    check(lambda x: x.sin() * x.max().item(), [torch.randn(8)], [torch.randn(8)])
    assert_fused("sin")


@pytest.mark.parametrize("holds", [lambda n: n == 3, lambda n: n <= 3], ids=["equal", "bounded"])
def test_failed_check_comes_before_the_kernels(holds):
    def function(x, count):
        n = count.sum().item()
        torch._check(n >= 0)
        torch._check(holds(n))
        return x.narrow(0, 0, n).sin()

    x, fast = torch.randn(4), compiled(function)
    torch.testing.assert_close(fast(x, torch.tensor([1, 2])), x[:3].sin())
    with pytest.raises(RuntimeError, match="Runtime assertion failed"):
        fast(x, torch.tensor([1, 999]))
    assert_fused("sin")


def test_a_size_that_tracing_equates_with_another_is_checked():
    x, function = torch.randn(6, 3), compiled(lambda x, mask: x[mask].t() @ x)
    torch.testing.assert_close(function(x, torch.arange(6) < 6), x.t() @ x)
    with pytest.raises(RuntimeError, match="from data is 3"):
        function(x, torch.arange(6) < 3)


def test_so_is_a_number():
    function = compiled(lambda x, n: x + torch.arange(n.item()))
    with pytest.raises(RuntimeError, match="from data is 1"):
        function(torch.ones(3), torch.tensor(1))


def test_a_stepped_slice_of_no_rows():
    function = compiled(lambda x, mask: x[mask][::2] + 1)
    assert function(torch.ones(6, 3), torch.zeros(6, dtype=torch.bool)).shape == (0, 3)
