"""Scans and updates in place under torch.compile. OpInfo has each op alone."""

import pytest

torch = pytest.importorskip("torch")

from compiling import compiled, fresh, graphs  # noqa: E402, F401
from torch._higher_order_ops.associative_scan import associative_scan_op  # noqa: E402
from torch.profiler import profile  # noqa: E402
from torch.testing import assert_close  # noqa: E402

import solder  # noqa: E402


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_users_combiner_is_fused(dynamic, device):
    def recurrence(decay, x):
        # PyTorch's wrapper of this op takes only GPU tensors.
        _, h = associative_scan_op(
            lambda a, b, c, d: [a * c, b * c + d], [decay.sigmoid(), x], additional_inputs=()
        )
        return h * 2

    decay, x = torch.randn(2, 50, 6, device=device).unbind()
    expected = x.clone()
    for t in range(1, len(x)):
        expected[t] += decay[t].sigmoid() * expected[t - 1]
    assert_close(compiled(recurrence, dynamic=dynamic)(decay, x), expected * 2)
    assert (graphs()[-1].regions, graphs()[-1].kept) == (1, {})


def test_the_gradient_of_a_16_bit_running_logsumexp_is_rounded_once(device):
    def gradient(function, x):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(function(x).sum(), x)[0]

    def scan(x):
        return x.logcumsumexp(1)

    x = (4 * torch.randn(16, 16, device=device)).bfloat16()
    assert_close(
        gradient(compiled(scan), x).double(), gradient(scan, x.double()), rtol=5e-3, atol=1e-5
    )


def write_caches(keys, values, slots, new):
    keys.index_copy_(0, slots, new * 2)
    values[slots] = new + keys[slots]


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_cache_is_not_copied(dynamic, device):
    caches = [torch.randn(4096, 64, device=device) for _ in range(2)]
    expected = [each.clone() for each in caches]
    given = torch.tensor([7, 2, 900], device=device), torch.randn(3, 64, device=device)
    write = compiled(write_caches, dynamic=dynamic)
    write(*caches, *given)
    with profile(profile_memory=True) as record:
        write(*caches, *given)
    write_caches(*expected, *given)
    assert_close(caches, expected, rtol=0, atol=0)
    assert all(op.startswith("aten.copy_") for op, _ in graphs()[-1].kept)
    sizes = [max(each.cpu_memory_usage, each.device_memory_usage) for each in record.events()]
    assert max(sizes) < caches[0].nbytes


def test_a_counter_moves_on_in_place_after_its_last_reader(device):
    def step(counter, x):
        now = counter.clone()
        counter.add_(1)
        return (x @ x) * now

    x = torch.randn(8, 8, device=device)
    counters = [torch.tensor(3, device=device) for _ in range(2)]
    assert_close(compiled(step)(counters[0], x), step(counters[1], x))
    assert counters[0] == 4
    assert not [op for op, _ in graphs()[-1].kept if op.startswith("aten.copy_")]


def test_an_update_reads_another_input_before_that_is_updated(device):
    def step(weights, total, x):
        new_total = weights.sum() + total
        weights.copy_(x @ x)
        total.copy_(new_total)

    inputs = [torch.randn(shape, device=device) for shape in ([5, 5], [3], [5, 5])]
    expected = [each.clone() for each in inputs]
    compiled(step)(*inputs)
    step(*expected)
    assert_close(inputs, expected, rtol=1e-4, atol=1e-4)


def test_the_old_elements_of_an_updated_input_stay_readable(device):
    def function(x, slots):
        old = x * 2
        x.index_add_(0, slots, x[slots.flip(0)])
        return old, x.sum()

    x, slots = torch.randn(64, 8, device=device), torch.tensor([1, 5, 9], device=device)
    ours = x.clone()
    assert_close((compiled(function)(ours, slots), ours), (function(x, slots), x))


def test_a_negative_position_is_refused_where_eager_refuses_it():
    x = torch.zeros(4)
    with pytest.raises(solder.Error, match="out of range"):
        compiled(lambda x, i: x.index_add_(0, i, torch.ones(1)))(x, torch.tensor([-1]))
    assert not x.any()


def test_the_gradient_of_a_fill_counts_each_position_once(device):
    x, slots = torch.randn(5, 3, device=device), torch.tensor([0, 1, 1, 4, 0], device=device)
    value = torch.tensor(2.0, device=device, requires_grad=True)
    compiled(lambda v: x.index_fill(0, slots, v))(value).sum().backward()
    assert value.grad == 9
