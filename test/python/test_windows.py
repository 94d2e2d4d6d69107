"""Windows, padding, pooling and resizing, against NumPy and eager PyTorch."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from compiling import compiled, fresh, kept, placed  # noqa: E402, F401

import solder  # noqa: E402
from solder import nn  # noqa: E402


def host(x):
    return torch.from_dlpack(solder.asarray(x, device="cpu"))


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize(("size", "before", "after"), [(1, 2, 3), (5, 4, 0), (5, 5, 5), (3, 8, 11)])
def test_padding_modes(mode, size, before, after, any_device):
    x = np.arange(2 * size).reshape(2, size)
    padded = solder.pad(solder.asarray(x, device=any_device), 1, before, after, mode=mode)
    assert padded.tolist() == np.pad(x, [(0, 0), (before, after)], mode).tolist()


def test_a_window_slides_over_a_varying_axis(any_device):
    windows = solder.jit(lambda x: solder.sliding_window(x, 0, 3, 2, 2))
    for count in (5, 6, 40):
        x = np.arange(count * 2).reshape(count, 2)
        expected = np.lib.stride_tricks.sliding_window_view(x, 5, 0)[::2, :, ::2]
        assert windows(solder.asarray(x, device=any_device)).tolist() == expected.tolist()
    with pytest.raises(solder.Error, match="doesn't fit"):
        windows(solder.asarray(x[:4], device=any_device))


COMPOSITES = {
    "max_pool": (
        lambda x, w: nn.max_pool(x, [3, 2], [2, 1], [1, 0], [1, 2]),
        lambda x, w: F.max_pool2d(x, [3, 2], [2, 1], [1, 0], [1, 2]),
    ),
    "avg_pool": (lambda x, w: nn.avg_pool(x, [2, 3]), lambda x, w: F.avg_pool2d(x, [2, 3])),
    "padded_avg_pool": (
        lambda x, w: nn.avg_pool(x, [3, 3, 5], [1, 2, 2], [0, 1, 2]),
        lambda x, w: F.avg_pool3d(x, [3, 3, 5], [1, 2, 2], [0, 1, 2], count_include_pad=False),
    ),
    "depthwise_conv": (
        lambda x, w: nn.depthwise_conv(x, w, padding=[1, 2]),
        lambda x, w: F.conv2d(x, w[:, None], padding=[1, 2], groups=4),
    ),
    "adaptive_max_pool": (
        lambda x, w: nn.adaptive_max_pool(x, [4, 5]),
        lambda x, w: F.adaptive_max_pool2d(x, [4, 5]),
    ),
    "adaptive_avg_pool": (
        lambda x, w: nn.adaptive_avg_pool(x, [2, 13, 6]),
        lambda x, w: F.adaptive_avg_pool3d(x, [2, 13, 6]),
    ),
    "linear": (
        lambda x, w: nn.resize(x, [20, 7]),
        lambda x, w: F.interpolate(x, [20, 7], mode="bilinear"),
    ),
    "nearest": (
        lambda x, w: nn.resize(x, [5, 32], "nearest"),
        lambda x, w: F.interpolate(x, [5, 32], mode="nearest-exact"),
    ),
}


@pytest.mark.parametrize("name", COMPOSITES)
def test_composites(name, any_device):
    ours, theirs = COMPOSITES[name]
    inputs = torch.randn(2, 4, 9, 20), torch.randn(4, 3, 5)
    actual = ours(*(solder.asarray(x, device=any_device) for x in inputs))
    torch.testing.assert_close(host(actual), theirs(*inputs))


@pytest.mark.parametrize("dtype", [solder.int8, solder.bfloat16, solder.float8_e4m3fn])
def test_padding_is_never_the_maximum(dtype):
    assert nn.max_pool(solder.full([3], -96, dtype=dtype), [3], [1], [1]).tolist() == [-96] * 3


@pytest.mark.parametrize(
    ("call", "why"),
    [
        (lambda x: solder.sliding_window(x, 0, 0), "must be positive"),
        (lambda x: solder.sliding_window(x, 0, 2, 0), "must be positive"),
        (lambda x: solder.sliding_window(x, 0, 3, 1, 2**62), "limit"),
        (lambda x: solder.pad(x, 0, 1, 1, mode="mirror"), "is not one of"),
        (lambda x: solder.pad(x[:0], 0, 1, 1, mode="edge"), "an empty axis"),
        (lambda x: nn.max_pool(x, [2, 2, 2]), "rank 2"),
        (lambda x: nn.avg_pool(x, [2, 2], [1]), "each need 2"),
        (lambda x: nn.depthwise_conv(x, x[:3]), "channels"),
        (lambda x: nn.avg_pool(x, [2], padding=[2]), "nothing but the padding"),
        (lambda x: nn.resize(x, [0]), "into 0"),
    ],
)
def test_refusals(call, why):
    with pytest.raises(solder.Error, match=why):
        call(solder.full([4, 4], 1.0))


LAYERS = {
    "max_pool": lambda x, w: F.max_pool2d(x.relu(), 3, 2, 1, ceil_mode=True),
    "dense_max_pool": lambda x, w: F.max_pool2d(x, 3, 1, 1),
    "avg_pool": lambda x, w: F.avg_pool2d(x, 3, 2, 1, True, False),
    "depthwise": lambda x, w: F.conv2d(x, w, w[:, 0, 0, 0], padding=1, groups=8),
    "strided": lambda x, w: F.conv2d(
        x, w, stride=(2, 3), padding=(0, 4), dilation=(2, 1), groups=8
    ),
    "overpadded": lambda x, w: F.conv2d(x, w, padding=(5, 0), dilation=2, groups=8),
    "causal": lambda x, w: F.conv1d(x[:, :, 0], w[:, :, 0], padding=2, groups=8)[..., :-2],
    "volume": lambda x, w: F.conv3d(x[:, :, None], w[:, :, None], padding=(0, 1, 1), groups=8),
    "reflect": lambda x, w: F.pad(x, (2, -1, 1, 3), "reflect"),
    "replicate": lambda x, w: F.pad(x, (2, -1, 1, 3), "replicate"),
    "circular": lambda x, w: F.pad(x, (2, 1, 1, 3), "circular"),
    "unfold": lambda x, w: x.unfold(2, 3, 2).sin(),
    "bilinear": lambda x, w: F.interpolate(x, scale_factor=2, mode="bilinear"),
    "bicubic": lambda x, w: F.interpolate(x, (7, 21), mode="bicubic", align_corners=True),
    "nearest": lambda x, w: F.interpolate(x, scale_factor=2),
}


def with_gradients(function, *inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    y = function(*inputs)
    seed = torch.arange(y.numel(), device=y.device).view(y.shape).cos()
    return y, torch.autograd.grad(y, inputs, seed, materialize_grads=True)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("kind", ["contiguous", "channels_last", "dynamic"])
def test_layers_and_their_gradients(name, kind, any_device):
    device, options = placed(any_device)
    function = compiled(LAYERS[name], dynamic=False, options=options)
    for sizes in [(11, 16), (14, 13)][: 1 + (kind == "dynamic")]:
        x, w = torch.randn(2, 8, *sizes, device=device), torch.randn(8, 1, 3, 3, device=device)
        if kind == "channels_last":
            x = x.contiguous(memory_format=torch.channels_last)

        def call(x, w):
            if kind == "dynamic":
                torch._dynamo.maybe_mark_dynamic(x, (2, 3))
            return function(x, w)

        # On a GPU, PyTorch 2.11's own gradient of a padded, channels-last average is wrong.
        expected = with_gradients(LAYERS[name], x.cpu(), w.cpu())
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            found = with_gradients(call, x, w)
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4, check_device=False)
    is_cudnns = device == "cuda" and kind == "channels_last"
    left = {"aten.convolution_backward.default"} if is_cudnns else set()
    assert {op for op in kept() if "empty" not in op} <= left


def test_the_index_of_a_maximum_is_eagers_with_ties_nans_and_infinities(any_device):
    device, options = placed(any_device)
    choices = torch.tensor([-torch.inf] * 12 + [0, 0, 1, torch.nan], device=device)
    x = choices[torch.randint(16, (3, 20, 20))]

    def pools(x):
        return F.max_pool2d_with_indices(x, 3, 2, 1), F.adaptive_max_pool2d_with_indices(x, 7)

    torch.testing.assert_close(compiled(pools, options=options)(x), pools(x), equal_nan=True)


def test_other_convolutions_stay_whole():
    x, w = torch.randn(1, 4, 5, 5), torch.randn(4, 2, 3, 3)
    with_gradients(compiled(lambda x, w: F.conv2d(x, w, groups=2)), x, w)
    assert kept() == ["aten.convolution.default", "aten.convolution_backward.default"]
    assert [sum(graph.kept.values()) for graph in solder.torch.report().graphs] == [1, 1]


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
@pytest.mark.parametrize(("batch", "factor"), [(1, 1.05), (1, 2.05), (1, (1.009, 2)), (0, 2)])
def test_resizing_where_eagers_kernels_take_short_cuts(mode, batch, factor):
    def resize(x):
        return F.interpolate(x, scale_factor=factor, mode=mode)

    x = torch.randn(batch, 2, 10, 7)
    torch.testing.assert_close(with_gradients(compiled(resize), x), with_gradients(resize, x))


def test_a_convolution_of_small_integers_is_exact():
    x, weight = (solder.full([1, 2], value, dtype=solder.int8) for value in (100, 2))
    assert nn.depthwise_conv(x, weight).tolist() == [[400]]
