"""Rewrites of a training step that save passes over memory, and where they must not act."""

import json

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from compiling import calls_of, compiled, fresh, graphs, placed  # noqa: E402, F401


def with_gradients(function, *inputs):
    inputs = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    y = function(*inputs)
    seed = torch.arange(y.numel(), device=y.device).view(y.shape).cos().to(y.dtype)
    return y, torch.autograd.grad(y, [x for x in inputs if x.requires_grad], seed)


def check(function, *inputs, tolerance=1e-4, **arguments):
    fast = compiled(function, **arguments)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        results, expected = (with_gradients(f, *inputs) for f in (fast, function))
    torch.testing.assert_close(results, expected, rtol=tolerance, atol=tolerance)
    return fast


def backward_traces():
    return [json.loads(trace) for trace in graphs()[-1].traces]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    ("convolve", "image", "kernel"),
    [
        (F.conv1d, [9], [3]),
        (F.conv2d, [9, 8], [3, 3]),
        (F.conv2d, [3, 3], [3, 3]),
        (F.conv_transpose2d, [5, 4], [2, 2]),
        (F.conv3d, [4, 5, 4], [2, 2, 2]),
    ],
)
def test_a_bias_leaves_its_convolution_on_a_gpu(any_device, convolve, image, kernel, dynamic):
    device, options = placed(any_device)
    x, w, b = (torch.randn(s, device=device) for s in ([2, 6, *image], [6, 6, *kernel], [6]))
    if len(image) == 2:
        x = x.contiguous(memory_format=torch.channels_last)
    fast = check(lambda *xs: convolve(*xs).tanh(), x, w, b, options=options, dynamic=dynamic)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        forward, backward = calls_of("convolution", lambda: with_gradients(fast, x, w, b))
    assert (forward["bias"] is None) == (any_device != "cpu")
    assert backward["output_mask"][2] == (any_device == "cpu")


def test_only_a_bias_may_need_a_gradient():
    x, w = torch.randn(2, 4, 6, 6), torch.randn(3, 4, 3, 3)
    check(lambda b: F.conv2d(x, w, b), torch.randn(3), options={"host_device": "cuda-sim"})


def test_a_relus_gradient_reads_only_what_its_norms_gradient_does(any_device):
    def block(x, scale, shift, w):
        return F.conv2d(F.batch_norm(x, None, None, scale, shift, training=True).relu(), w)

    device, options = placed(any_device)
    shapes = [4, 8, 6, 6], [8], [8], [3, 8, 1, 1]
    check(block, *(torch.randn(shape, device=device) for shape in shapes), options=options)
    (trace,) = backward_traces()
    assert [each["shape"] for each in trace["inputs"]].count(shapes[0]) == 2


def test_a_relu_of_two_tensors_is_not_computed_again():
    def block(x, y, w):
        return F.conv2d((x * y + y).relu(), w)

    check(block, torch.randn(4, 8, 6, 6), torch.randn(4, 8, 6, 6), torch.randn(3, 8, 1, 1))
    assert not [op for t in backward_traces() for op in t["ops"] if op["op"] == "maximum"]


def test_what_is_computed_again_ignores_a_later_update_of_a_buffer():
    shift = torch.randn(8, 1, 1)

    def block(x, scale, w):
        return F.conv2d((x * scale + shift).relu(), w)

    shapes = [4, 8, 6, 6], [8, 1, 1], [3, 8, 1, 1]
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    losses = [f(*inputs).sum() for f in (compiled(block), block)]
    shift.neg_()
    torch.testing.assert_close(*(torch.autograd.grad(loss, inputs) for loss in losses))


def test_a_result_may_be_overwritten_before_the_backward_pass():
    def function(x, b, w):
        shift = b * 2
        return (x + shift).relu() @ w + x * x, shift

    def then_overwriting(first):
        def run(*inputs):
            y, shift = first(*inputs)
            shift.detach().add_(5)
            return y

        return run

    inputs = torch.randn(64, 8), torch.randn(8), torch.randn(8, 8)
    results = (with_gradients(then_overwriting(f), *inputs) for f in (compiled(function), function))
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


def test_a_poolings_gradient_keeps_its_sizes_symbolic():
    fast = compiled(lambda x: F.max_pool2d(x, 2), dynamic=True)
    for side in (8, 12, 200):
        x = torch.randn(2, 3, side, side + 2)
        expected = with_gradients(lambda x: F.max_pool2d(x, 2), x)
        torch.testing.assert_close(with_gradients(fast, x), expected)
    assert len(graphs()) == 2


@pytest.mark.parametrize(("side", "dtype"), [(181, "i16"), (182, "i32")])
def test_a_poolings_indices_are_saved_narrow(any_device, side, dtype):
    device, options = placed(any_device)
    x = torch.randn(1, 2, side, side, device=device)
    check(lambda x: F.max_pool2d(x, 3, 2, 1), x, options=options)
    dtypes = {each["dtype"] for trace in backward_traces() for each in trace["inputs"]}
    assert dtypes == {"f32", dtype}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_cross_entropys_gradient_sums_no_row(any_device, reduction, dynamic):
    def loss(x, target):
        return F.cross_entropy(x, target, reduction=reduction, ignore_index=5)

    device, options = placed(any_device)
    x, target = torch.randn(4, 37, device=device), torch.tensor([0, 5, 36, 7], device=device)
    check(loss, x, target, options=options, dynamic=dynamic)
    assert not [op for trace in backward_traces() for op in trace["ops"] if op["op"] == "sum"]


def test_a_one_hot_sum_counts_no_target_beyond_the_classes():
    def picked(term, target):
        is_target = torch.arange(5).view(-1) == target
        return torch.where(is_target, term, 0).sum(-1, keepdim=True)

    check(picked, torch.randn(4, 1), torch.tensor([[-1], [0], [4], [5]]))


@pytest.mark.parametrize("padding", [None, 3])
def test_a_tied_embedding_adds_its_rows_to_the_products_gradient(any_device, padding):
    def model(table, tokens):
        return F.linear(F.embedding(tokens, table, padding).tanh(), table)

    device, options = placed(any_device)
    table, tokens = torch.randn(50, 8, device=device), torch.tensor([[3, 9, 9], [0, 49, 3]])
    fast = check(model, table, tokens.to(device), options=options)
    ops = [op for trace in backward_traces() for op in trace["ops"]]
    assert not [op for op in ops if op["op"] == "full" and op["shape"] == [50, 8]]
    check(fast, table, tokens.flip(0).to(device))


@pytest.mark.parametrize("use", ["none", "returned", "read later", "read beside"])
def test_a_scatter_overwrites_only_a_product_that_is_spent(any_device, use):
    def function(x, index):
        product = x @ x.t()
        updated = product.index_add(0, index, product[:2] if use == "read beside" else x[:2])
        other = {"returned": product, "read later": updated @ product}.get(use, x)
        return updated, other

    device, options = placed(any_device)
    inputs = torch.randn(6, 6, device=device), torch.tensor([1, 0], device=device)
    torch.testing.assert_close(compiled(function, options=options)(*inputs), function(*inputs))


def test_the_gradient_of_an_odd_bias_sums_the_padded_gradient():
    def head(x, w, b):
        return F.linear(x, w, b).float().tanh()

    x, w, b = (torch.randn(s).bfloat16() / 20 for s in ([512, 512], [515, 512], [515]))
    check(head, x, w, b, tolerance=3e-2, options={"host_device": "cuda-sim"})
    (ops,) = (t["ops"] for t in backward_traces() if "sum" in (op["op"] for op in t["ops"]))
    source = next(op for op in ops if op["op"] == "sum")
    while source["op"] in ("sum", "astype"):
        source = next(op for op in ops if op["out"] == source["args"][0])
    assert source["op"] == "pad"


def test_readers_of_one_ops_results_share_a_region():
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q.sin(), k.cos(), v.exp())

    check(attend, *(torch.randn(1, 2, 80, 8) for _ in range(3)))
    assert graphs()[-1].regions == 1
