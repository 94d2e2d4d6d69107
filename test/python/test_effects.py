"""Under torch.compile, writes, aliases, draws and waits mean what they mean in eager mode."""

import json
import subprocess
import sys

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from compiling import compiled, fresh, graphs  # noqa: E402, F401
from torch.testing import assert_close  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

import solder.torch  # noqa: E402
from solder.torch._rules import RULES  # noqa: E402

EVENTS = []
MAILBOX = {}


@torch.library.custom_op("effects::signal", mutates_args=())
def _signal(name: str) -> None:
    """Like an event: it reads and writes memory that the graph knows nothing of."""
    EVENTS.append((name, [each.tolist() for each in MAILBOX.values()]))
    if name == "deliver":
        MAILBOX["letter"].fill_(100)


@torch.library.custom_op("effects::tagged", mutates_args=())
def tagged(x: torch.Tensor, name: str) -> torch.Tensor:
    """Like a collective: declared pure, but all ranks must call it in one order."""
    EVENTS.append(name)
    return x.clone()


@torch.library.custom_op("effects::append", mutates_args=("cache",))
def append(cache: torch.Tensor, row: torch.Tensor) -> None:
    EVENTS.append(cache.data_ptr())
    cache[-1] = row


_signal.register_fake(lambda name: None)
tagged.register_fake(lambda x, name: torch.empty_like(x))
signal = torch.fx.has_side_effect(torch.ops.effects.signal.default)


@pytest.fixture(autouse=True)
def no_events():
    EVENTS.clear()
    MAILBOX.clear()


def assert_same_story(story, function, **arguments):
    """`story` calls the function that it is given, and returns what it saw."""
    seen = []
    for each in (compiled(function, **arguments), function):
        torch.manual_seed(5)
        EVENTS.clear()
        seen.append((story(each), list(EVENTS)))
    assert_close(seen[0][0], seen[1][0], atol=1e-5, rtol=1e-4)
    assert seen[0][1] == seen[1][1]


def gradient_of(function, x, *others):
    x = x.clone().requires_grad_()
    function(x, *others).sum().backward()
    return x.grad


def test_unknown_ops_keep_their_order(device):
    def function(x, y):
        late = (x @ x).exp()
        return tagged(late.sum(0), "first") + 1, late * tagged(y, "second")

    x = torch.eye(3, device=device)
    assert_same_story(lambda f: f(x, x[0]), function)


def test_no_read_crosses_a_wait(device):
    def function(letter, x):
        before, small = letter * 2, letter.sum()
        signal("deliver")
        return before + letter * 2 + small * x

    def story(f):
        MAILBOX["letter"] = torch.ones(4, device=device)
        return f(MAILBOX["letter"], torch.ones(4, device=device))

    assert_same_story(story, function)
    assert graphs()[0].regions == 2


@pytest.mark.parametrize("view", [lambda x: x, torch.t], ids=["whole", "through a view"])
def test_no_write_crosses_a_signal(view, device):
    def function(x):
        y = x + 1
        signal("before")
        view(x).mul_(y.t())
        signal("after")
        return y

    def story(f):
        MAILBOX["x"] = torch.arange(4.0, device=device).view(2, 2)
        return f(MAILBOX["x"])

    assert_same_story(story, function)


class Noisy(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        signal("forward")
        return x + torch.rand_like(x)

    @staticmethod
    def backward(ctx, gradient):
        signal("backward")
        first, second = (torch.rand(3, device=gradient.device) for _ in range(2))
        return gradient * second - first


def test_effects_stay_in_their_own_pass(device):
    def story(f):
        x = torch.ones(3, device=device, requires_grad=True)
        y = f(x)
        EVENTS.append("between")
        between = torch.rand(3, device=device)
        y.backward(between)
        return y, between, x.grad

    assert_same_story(story, lambda x: Noisy.apply(x) * 2)


def test_unused_and_checkpointed_draws_are_made_in_turn(device):
    def function(x):
        torch.randn(7, device=x.device)
        kept = checkpoint(lambda v: F.dropout(v, 0.3).exp(), x @ x, use_reentrant=False)
        return kept * torch.rand_like(x)

    x = torch.eye(6, device=device)
    assert_same_story(lambda f: (gradient_of(f, x), torch.rand(2, device=device)), function)


@pytest.mark.parametrize("shift", [0, 2])
def test_roll_has_eagers_layout(shift, device):
    x = torch.randn(2, 3, 4, 5, device=device).contiguous(memory_format=torch.channels_last)
    assert_close(compiled(torch.roll)(x, shift, 3), x.roll(shift, 3), check_stride=True)


@pytest.mark.parametrize("in_the_graph", [True, False])
def test_gradient_uses_a_statistic_as_it_was(in_the_graph, device):
    def function(x, level):
        y = x * (level + 1)
        if in_the_graph:
            level.mul_(3)
        return y

    x, level = torch.ones(4, device=device, requires_grad=True), torch.ones(4, device=device)
    y = compiled(function)(x, level)
    level.zero_()
    y.sum().backward()
    assert x.grad.tolist() == [2] * 4


def test_a_clone_keeps_its_value_for_the_backward_pass(device):
    def function(x):
        hidden = x @ x
        return hidden, hidden.clone().sin()

    def story(f):
        x = torch.eye(2, device=device, requires_grad=True)
        hidden, y = f(x)
        hidden.mul_(5)
        return torch.autograd.grad(y.sum(), x)

    assert_same_story(story, function)


def test_autograd_notices_a_write_through_a_returned_view(device):
    def function(x, weight):
        hidden = x @ weight
        return hidden.detach()[1:], hidden.sin()

    x = torch.ones(3, 3, device=device, requires_grad=True)
    view, y = compiled(function)(x, torch.eye(3, device=device))
    view.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "function",
    [
        lambda rows, n: rows.mul_(2)[:n],
        lambda rows, n: rows.index_fill_(0, torch.arange(1, device=rows.device), -1)[n],
        lambda rows, n: (rows[n].neg_(), rows.as_strided((3,), (2,), 1) + 1),
        lambda rows, n: rows.as_strided((4, 2), (2, 1), 0) * n,
        lambda rows, n: (append(rows[1:3], rows[0] + n), rows + 1)[1],
        lambda rows, n: (append(rows[:, n % 2], rows[0, 0] + 1), rows + 1)[1],
    ],
)
def test_each_layer_of_a_cache_keeps_its_place(function, dynamic, device):
    def story(f):
        layers = torch.arange(32.0, device=device).view(4, 4, 2)
        results = [f(layers[layer], n) for layer, n in [(0, 1), (2, 1), (1, 2), (3, 3), (2, 2)]]
        EVENTS.clear()
        return results, layers

    assert_same_story(story, function, dynamic=dynamic)


def test_custom_ops_write_to_the_input_itself(device):
    def function(cache, row):
        append(cache[0], row)
        append(cache[1], cache[0].sum(0))
        return cache

    cache = torch.zeros(2, 3, 2, device=device)
    assert compiled(function)(cache, torch.ones(2, device=device)) is cache
    assert [cache[0].data_ptr(), cache[1].data_ptr()] == EVENTS
    assert cache[:, -1].tolist() == [[1, 1], [1, 1]]
    assert not any("copy_" in op for op, _ in graphs()[0].kept)


def test_scatter_into_a_broadcast(device):
    def function(x, row):
        return torch.select_scatter(x.expand(3, 2), row, 0, 1).t()

    assert_same_story(lambda f: f(*torch.randn(2, 2, device=device)), function)


def test_start_of_a_slice_is_not_taken_from_the_first_call(device):
    x = torch.arange(9.0, device=device)
    with torch.fx.experimental._config.patch(backed_size_oblivious=True):
        assert_same_story(lambda f: [f(x[:3]), f(x)], lambda x: x.neg()[-5:] * 2, dynamic=True)


@pytest.mark.parametrize("fail", [lambda x, i: x[i], lambda x, i: 7 // (i - 5)])
def test_an_error_leaves_later_writes_undone(fail):
    total, x = torch.ones(2), torch.ones(3)
    with pytest.raises(RuntimeError, match=r"out of range|ZeroDivisionError"):
        compiled(lambda total, x, i: total.add_(fail(x, i)))(total, x, torch.tensor([0, 5]))
    assert total.tolist() == [1, 1]


def test_tensors_at_odd_addresses():
    x = torch.frombuffer(bytearray(19), dtype=torch.float32, offset=3)
    assert compiled(lambda x: x.add_(2) * 3)(x).tolist() == [6] * 4
    assert x.tolist() == [2] * 4


def lazily_negated(y):
    return torch.complex(y, y).conj().imag


@pytest.mark.parametrize(
    "make", [lambda y: torch._efficientzerotensor(y.shape, device=y.device), lazily_negated]
)
def test_gradients_that_are_not_plain_memory(make, device):
    x = torch.ones(1, device=device, requires_grad=True)
    assert_same_story(lambda f: torch.autograd.grad(f(x), x, make(x.detach())), lambda x: x.exp())


def test_autocast_around_the_backward_pass_changes_nothing(device):
    x = torch.randn(4, 4, device=device, requires_grad=True)
    y = compiled(lambda x: (x.exp() @ x).sin())(x).sum()
    expected = torch.autograd.grad(y, x, retain_graph=True)
    with torch.autocast(device):
        assert_close(torch.autograd.grad(y, x), expected, atol=0, rtol=0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.vmap(lambda each: each / 4)(x),
        lambda x: (x * 2j).exp().imag + 1,
        lambda x: x * torch.empty_like(x).copy_(3),
        lambda x: x.sgn() + x,
    ],
)
def test_numbers_in_the_place_of_tensors(function, device):
    assert_same_story(lambda f: gradient_of(f, torch.randn(3, device=device)), function)


def test_a_failing_rule_leaves_its_node_to_pytorch(monkeypatch):
    monkeypatch.setitem(RULES, torch.ops.aten.sin.default, lambda out, x: x.no_such_thing)
    assert_same_story(lambda f: f(torch.ones(2)), lambda x: x.sin() + 1)
    assert "aten.sin.default: its rule failed with AttributeError" in str(solder.torch.report())


def test_calls_on_streams_are_not_lost():
    first, second = torch.Stream("cpu"), torch.Stream("cpu")

    def function(x):
        y = x + 1
        first.wait_stream(second)
        return y * x

    with pytest.raises(RuntimeError, match=r"(?i)event"):  # The CPU's streams can't wait.
        first.wait_stream(second)
    with pytest.raises(RuntimeError, match=r"(?i)event"):
        compiled(function)(torch.ones(2))


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("way", ["event", "stream waits for event", "stream", "inside"])
def test_waits_for_another_stream(way, device):
    side, event = torch.cuda.Stream(), torch.cuda.Event()

    def function(x, late):
        y = x * 2
        if way == "event":
            event.wait()
        elif way == "stream waits for event":
            torch.cuda.current_stream().wait_event(event)
        elif way == "stream":
            torch.cuda.current_stream().wait_stream(side)
        else:
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                late = late * y / 2
            torch.cuda.current_stream().wait_stream(side)
        return y + late

    fast, x = compiled(function), torch.ones(4, device=device)
    late = torch.zeros_like(x)
    for value in (1, 2, 3):
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.cuda._sleep(100_000_000)
            late.fill_(value)
            event.record()
        assert fast(x, late).tolist() == [2 + value] * 4


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("kind", [torch.cuda.Event, torch.Event])
def test_records_an_event_for_another_stream(kind, device):
    side, event = torch.cuda.Stream(), kind()

    def function(x):
        x.add_(1)
        event.record()
        return x * 2

    fast, x = compiled(function), torch.zeros(4, device=device)
    for value in (1, 2, 3):
        torch.cuda.synchronize()
        torch.cuda._sleep(100_000_000)
        fast(x)
        with torch.cuda.stream(side):
            event.wait(side)
            assert x.tolist() == [value] * 4


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_temporaries_that_do_not_fit_raise_pytorchs_error(device):
    x = torch.ones(1, device=device).expand(1 << 19, 1 << 19)
    with pytest.raises(torch.OutOfMemoryError):
        compiled(lambda x: (x + 1).sum(), options={"fusion": False})(x)
    assert compiled(lambda x: x + 1)(x[0, :2]).tolist() == [2, 2]


def test_temporaries_that_do_not_fit_the_host_raise_pytorchs_error():
    x = torch.ones(1).expand(1 << 23, 1 << 23)
    with pytest.raises(torch.OutOfMemoryError):
        compiled(lambda x: (x + 1).sum(), options={"fusion": False})(x)


def test_the_allocators_own_error_reaches_the_caller():
    def refuse(size, stream):
        raise torch.OutOfMemoryError("not today")

    x = torch.ones(64, 64)
    compiled(lambda x: (x + 1).sum())(x)
    trace = graphs()[0].traces[0]
    assert len(json.loads(trace)["inputs"]) == 1
    program = solder._core.Program(trace, "cpu", "fusion=off")
    program.set_allocator(refuse, print)
    with pytest.raises(torch.OutOfMemoryError, match="not today"):
        program.run((x,), (torch.empty(()),), 0)


def test_compiling_after_the_main_thread_has_ended():
    script = """
import threading, torch, solder.torch
def work(x):
    return torch.compile(lambda x: (x.exp() @ x).sum(), backend=solder.torch.backend)(x)
work(torch.zeros(2, 2))
def later():
    threading.main_thread().join()
    print(work(torch.zeros(3, 3)))
threading.Thread(target=later).start()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "tensor(0.)\n", done.stderr
