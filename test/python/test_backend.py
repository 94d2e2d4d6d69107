"""The torch.compile back end, one behaviour at a time."""

import json

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from compiling import compiled, fresh, graphs  # noqa: E402, F401
from torch.testing import assert_close  # noqa: E402

import solder.torch  # noqa: E402


def ops_of(trace):
    return [op["op"] for op in json.loads(trace)["ops"]]


def check(function, *inputs, **arguments):
    """Compares values and strides with eager's, and gives the graph's report."""
    assert_close(compiled(function, **arguments)(*inputs), function(*inputs), check_stride=True)
    return graphs()[-1]


def test_softmax_is_one_region(device):
    graph = check(lambda x: torch.softmax(x * 0.5, -1), torch.randn(5, 33, device=device))
    assert (graph.regions, graph.kept) == (1, {})


def test_report_names_what_stays_and_why(device):
    x = torch.randn(8, 8, device=device)
    graph = check(lambda x: (torch.histc((x + 1) @ x.t()) * 2, x.to(torch.complex64)), x)
    assert graph.kept == {
        ("aten.mm.default", "matrix product"): 1,
        ("aten.histc.default", "no rule for this op"): 1,
        ("aten._to_copy.default", "dtype torch.complex64"): 1,
    }
    assert (graph.fused, graph.views, graph.regions) == (2, 1, 2)
    assert solder.torch.report().coverage == 3 / 5
    assert "1 x aten.mm.default: matrix product" in str(solder.torch.report())


def test_regions_close_where_they_would_form_a_cycle(device):
    def function(x):
        y = x.sin()
        return y + y @ y

    assert check(function, torch.randn(8, 8, device=device)).regions == 2


def test_readers_of_one_tensor_share_a_region(device):
    assert check(lambda x: (x.sum(0), x.amax(0)), torch.randn(8, 8, device=device)).regions == 1


def test_cheap_values_are_computed_again_rather_than_stored(device):
    def function(x):
        mask = torch.ones(8, 8, dtype=torch.bool, device=x.device).tril()
        y = x.masked_fill(~mask, 0)
        return (y @ y).masked_fill(~mask, 1)

    graph = check(function, torch.randn(8, 8, device=device))
    assert [len(json.loads(trace)["inputs"]) for trace in graph.traces] == [1, 1]


def test_repeated_layers_compile_once(device):
    def function(x, weights):
        for weight in weights:
            x = F.gelu(x @ weight)
        return x

    graph = check(
        function, torch.randn(4, 8, device=device), list(torch.randn(6, 8, 8, device=device))
    )
    assert (graph.regions, len(graph.traces)) == (6, 1)


def test_outputs_have_eagers_strides(device):
    images = torch.randn(2, 3, 4, 5, device=device).contiguous(memory_format=torch.channels_last)
    check(lambda x: (x.relu(), x.mT.exp(), (x + 1).mT.contiguous(), (x * 2)[:, 1, ::2]), images)


def test_inputs_may_have_any_strides(device):
    base = torch.randn(9, 14, device=device)
    check(lambda x, y: (x * y).sum(0), base[1:, 3::2], base[0, :1].expand(8, 6))


def test_outputs_alias_as_in_eager(device):
    def function(x):
        y = x + 1
        return x[1], y, y.t(), y.clone(), x + 1

    x = torch.randn(3, 4, device=device)
    row, y, transposed, *copies = compiled(function)(x)
    assert row.data_ptr() == x[1].data_ptr()
    assert transposed.data_ptr() == y.data_ptr()
    assert len({each.data_ptr() for each in [y, *copies]}) == 3


def updates_in_place(x, y):
    x.mul_(2).add_(y)
    return x.sum()


def updates_a_slice(x, y):
    x[1:, ::2] += y[:-1, 1::2]
    return y + 1


def updates_from_its_own_transpose(x, y):
    x.copy_(x.t() + y)
    return y + 1


def reads_the_old_value_later(x, y):
    old = x.clone()
    x.add_(1)
    return (x @ y) * old


def scatters_and_reads_the_old_value(x, y):
    old = x.clone()
    x.index_copy_(0, torch.arange(2, device=x.device), y[:2] + x[1:3])
    return (x @ y) * old


def swaps(x, y):
    old = x.clone()
    x.copy_(y)
    y.copy_(old)
    return x - y


@pytest.mark.parametrize(
    "function",
    [
        updates_in_place,
        updates_a_slice,
        updates_from_its_own_transpose,
        reads_the_old_value_later,
        scatters_and_reads_the_old_value,
        swaps,
    ],
)
def test_input_mutation(function, device):
    ours = [torch.randn(6, 6, device=device) for _ in range(2)]
    theirs = [x.clone() for x in ours]
    assert_close(compiled(function)(*ours), function(*theirs))
    assert_close(ours, theirs)


def test_an_update_is_written_straight_into_the_input(device):
    x = torch.ones(6, device=device)
    compiled(lambda x: x.mul_(3))(x)
    assert (x.tolist(), graphs()[0].kept) == ([3.0] * 6, {})
    assert x._version > 0


def test_a_cache_is_updated_without_copying_it(device):
    def append(cache, position, row):
        cache[position] = row * 2
        return cache.sum(0)

    cache = torch.zeros(4, 2, device=device)
    total = compiled(append)(cache, torch.tensor([2], device=device), torch.ones(2, device=device))
    assert (cache[:, 0].tolist(), total.tolist()) == ([0, 0, 2, 0], [2, 2])
    assert graphs()[0].kept == {}


def test_mutation_of_overlapping_inputs(device):
    def function(x, y):
        x.add_(1)
        return y * 2

    ours = torch.randn(10, device=device)
    theirs = ours.clone()
    assert_close(compiled(function)(ours[:6], ours[4:]), function(theirs[:6], theirs[4:]))
    assert_close(ours, theirs)


def test_optimizer_step(device):
    def train(compile_step):
        parameter = torch.nn.Parameter(torch.linspace(-1, 1, 10, device=device))
        optimizer = torch.optim.AdamW([parameter], lr=0.1, foreach=False)
        step = compile_step(optimizer.step)
        for _ in range(3):
            parameter.grad = parameter.detach().cos()
            step()
        return parameter

    assert_close(
        train(lambda step: torch.compile(step, backend=solder.torch.backend)),
        train(lambda step: step),
    )
    assert sum(graph.fused for graph in graphs()) > 10


def flattens_around_a_product(x, weight):
    return F.layer_norm(F.gelu(x @ weight) + x, [8]).mean(1)


def shifts_and_joins(x, weight):
    steps = torch.arange(x.shape[1] - 1, device=x.device)[:, None]
    y = torch.cat([x[:, 1:] * steps, x[:, :-1], x[:, ::2]], 1) @ weight
    return F.pad(y, [0, 0, 1, x.shape[0]]).flatten(0, 1) / x.shape[1]


def uses_sizes_alone(x, weight):
    return torch.full([x.shape[0] * 2, x.shape[1] // 2], 1.5, device=x.device) * (
        x.sum() + weight[0, 0]
    )


@pytest.mark.parametrize(
    "function", [flattens_around_a_product, shifts_and_joins, uses_sizes_alone]
)
def test_dynamic_shapes(function, device):
    fast = compiled(function, dynamic=True)
    weight = torch.randn(8, 8, device=device, requires_grad=True)
    for batch, length in [(3, 5), (4, 7), (2, 19)]:
        x = torch.randn(batch, length, 8, device=device, requires_grad=True)
        actual, expected = fast(x, weight), function(x, weight)
        assert_close(actual, expected, atol=1e-4, rtol=1e-4)
        seed = torch.randn_like(expected)
        gradients = [torch.autograd.grad(y, (x, weight), seed) for y in (actual, expected)]
        assert_close(*gradients, atol=1e-4, rtol=1e-4)
    assert [graph.kind for graph in graphs()] == ["forward", "backward"]
    assert solder.torch.report().coverage == 1


def test_changing_numbers_compile_once(device):
    fast = compiled(lambda x, scale, shift: x * scale + shift, dynamic=True)
    x = torch.randn(5, device=device)
    for scale, shift in [(0.5, 3), (2.5, -7), (-1.25, 9)]:
        assert_close(fast(x, scale, shift), x * scale + shift)
    assert [graph.kept for graph in graphs()] == [{}]


def test_cpu_scalar_meets_any_device(device):
    graph = check(lambda x, s: x * s.sqrt() + s, torch.randn(5, device=device), torch.tensor(2.0))
    assert graph.kept == {}


@torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True)
def test_sizes_that_depend_on_data_stay_with_pytorch(device):
    graph = check(lambda x: (x[x > 0] * 2).sum() + x.argmax().item(), torch.randn(9, device=device))
    assert any("contents" in reason for _, reason in graph.kept)


def test_random_draws_keep_their_order(device):
    def function(x):
        return torch.rand_like((x + 1) @ x), F.dropout(x, 0.5) + torch.rand_like(x)

    x = torch.randn(8, 8, device=device)
    results = []
    for each in (compiled(function), function):
        torch.manual_seed(3)
        results.append(each(x))
    assert_close(*results)


def test_autocast_and_checkpointing(device):
    layer = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.SiLU(), torch.nn.LayerNorm(8)).to(
        device
    )

    def function(x):
        with torch.autocast(device, torch.bfloat16):
            return torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=False)

    x = torch.randn(4, 8, device=device, requires_grad=True)
    outputs = [each(x) for each in (compiled(function), function)]
    assert_close(*outputs, atol=3e-2, rtol=3e-2)
    assert_close(*(torch.autograd.grad(y[:, 0].sum(), x) for y in outputs), atol=3e-2, rtol=3e-2)


@pytest.mark.parametrize(
    ("columns", "has_bias", "padded_graphs"),
    [
        (515, True, ["forward", "backward"]),
        (515, False, ["backward"]),  # The forward product runs in phases.
        (518, False, ["backward"]),
        (512, True, []),
    ],
)
def test_products_with_odd_rows_are_aligned_for_the_gpu(columns, has_bias, padded_graphs, device):
    shapes = [(389, 384), (columns, 384), (columns,)][: 2 + has_bias]
    # Small integers keep the products exact.
    inputs = [
        torch.nn.Parameter(torch.randint(-1, 2, each, device=device).bfloat16()) for each in shapes
    ]
    actual = compiled(lambda *x: F.linear(*x), options={"host_device": "cuda-sim"})(*inputs)
    expected = F.linear(*inputs)
    assert_close(actual, expected, check_stride=True)
    seed = torch.randint_like(expected, -1, 2)
    assert_close(*(torch.autograd.grad(y, inputs, seed) for y in (actual, expected)))
    padded = [each.kind for each in graphs() if any("pad" in ops_of(t) for t in each.traces)]
    assert padded == padded_graphs


@pytest.mark.parametrize("index", [4, -1])
def test_index_out_of_range_is_an_error(index, device):
    lookup = compiled(F.embedding)
    table = torch.randn(4, 3, device=device)
    with pytest.raises(solder.Error, match="out of range"):
        lookup(torch.tensor([0, index], device=device), table).tolist()
        lookup(torch.tensor([0, 1], device=device), table)  # A GPU's error comes at the next call.
    assert_close(lookup(torch.tensor([3, 0], device=device), table), table[[3, 0]])


def test_a_refused_op_stays_with_pytorch():
    check(lambda x: x.exp() + 1, torch.randn([1] * 20 + [3]))
    assert "rank 21 is above the limit" in str(solder.torch.report(clear=True))


def test_a_refused_region_stays_with_pytorch():
    options = {"schedule": "treads:4", "host_device": "cuda-sim"}
    with pytest.warns(RuntimeWarning, match="treads"):
        compiled = torch.compile(torch.exp, backend="solder", options=options)
        assert_close(compiled(torch.ones(3)), torch.ones(3).exp())
    assert "refused its region" in str(solder.torch.report(clear=True))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int32], ids=str)
def test_update_scaled_by_a_tensor(dtype):
    def function(x, y, factor):
        return x.clone().addcmul_(y, y, value=factor), torch.ops.prims.fma(x, y, x)

    x, y, factor = torch.arange(8).to(dtype), torch.arange(8).flip(0).to(dtype), torch.tensor(3)
    assert not check(function, x, y, factor).kept


def test_profiler_shows_the_regions():
    fast, x = compiled(lambda x: (x.sin() @ x).cos()), torch.ones(4, 4)
    fast(x)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        fast(x)
    assert sum(event.name.startswith("solder::region at ") for event in profile.events()) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": {"fuson": False}}, "fuson"),
        ({"options": {"host_device": "cuda"}}, "host_device"),
        ({"mode": "fastest"}, "reduce-overhead"),
    ],
)
def test_bad_settings_are_named(arguments, message):
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=message):
        compiled(lambda x: x + 1, **arguments)(torch.ones(2))


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_runs_on_pytorchs_stream_and_allocator(device):
    fast = compiled(lambda x: (x - x.mean()).square().sum(0), options={"fusion": False})
    x = torch.zeros(2048, 2048, device=device)
    with torch.cuda.stream(torch.cuda.Stream()):
        fast(x)
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        torch.cuda._sleep(50_000_000)
        x[0] = 2048
        result = fast(x)
        assert torch.cuda.max_memory_allocated() >= before + x.nbytes  # The temporaries.
        assert_close(result, (x - x.mean()).square().sum(0))


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_capture_in_a_cuda_graph(device):
    fast = compiled(lambda x: x.softmax(-1) * x.sum())
    x = torch.randn(64, 4096, device=device)
    fast(x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = fast(x)
    x.uniform_()
    graph.replay()
    assert_close(result, x.softmax(-1) * x.sum())


def test_a_scalar_is_not_rounded_to_half_before_it_is_used():
    x = torch.tensor([1000.0]).half()
    check(lambda x, s: x / s, x, torch.tensor(65536.0))
    scale = compiled(lambda x, s: x * s)
    for s in (1e-8, 2e-8, 1e-8):
        assert_close(scale(x, s), x * s, rtol=1e-2, atol=0)


@pytest.mark.parametrize("shape", [(6, 8), (4, 6, 8), (4, 6, 10, 8)])
def test_a_transposed_tensor_cut_at_a_varying_size(shape, device):
    def function(x, like):
        return x[: like.shape[0]].contiguous()

    x = torch.randn(shape, device=device).transpose(0, -1)
    fast = compiled(function, dynamic=True, options={"host_device": "cuda-sim"})
    for like in torch.empty(2), torch.empty(5), torch.empty(12):
        assert torch.equal(fast(x, like), function(x, like))


def test_index_put_refuses_updates_of_another_dtype():
    put = compiled(lambda x, index, value: x.index_put((index,), value))
    with pytest.raises(RuntimeError, match="dtypes match"):
        put(torch.arange(3), torch.tensor([1]), torch.tensor([3.5]))


def test_searchsorted_refuses_a_negative_sorter():
    search = compiled(lambda table, x, sorter: torch.searchsorted(table, x, sorter=sorter))
    with pytest.raises(solder.Error, match="out of range"):
        search(torch.arange(3), torch.tensor([2]), torch.tensor([0, 1, -1]))
