"""Fused dropout. Without a GPU, a model of eager's kernel and of its generator stands in."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from compiling import compiled, fresh, graphs, kept  # noqa: E402, F401

import solder  # noqa: E402
from solder.torch import _dropout  # noqa: E402

THREADS = 24


class Generator:
    offset = 0

    def initial_seed(self):
        return 2**63 + 9

    def get_offset(self):
        return self.offset

    def set_offset(self, offset):
        self.offset = offset

    def dropout(self, x, p):
        """Goes through the memory of `x` thread by thread."""
        run, first = 16 // x.itemsize, self.offset
        bits = np.zeros((x.numel() // run, run), np.uint32)
        for thread in range(THREADS):
            own = bits[thread::THREADS]
            words = solder.random_bits(self.initial_seed(), [first + own.size], stream=thread)
            own[:] = np.reshape(words.tolist()[first:], own.shape)
        self.offset += 4 * -(-x.numel() // (4 * THREADS))
        is_kept = torch.tensor((bits + 0.5) / 2**32 < 1 - p).as_strided(x.shape, x.stride())
        return (x.float() * is_kept * (1 / torch.tensor(1 - p))).to(x.dtype)


@pytest.fixture
def generator(monkeypatch):
    generator = Generator()
    monkeypatch.setattr(_dropout, "_threads", lambda device: THREADS)
    monkeypatch.setattr(_dropout, "_generator", lambda device: generator)
    monkeypatch.setattr(_dropout, "_draws_as_eager", lambda device, dtype: True)
    return generator


def native(x, p):
    return torch.native_dropout(x, p, True)[0]


def block(x, dropout=native):
    dropout(x, 0.5)  # Unused, but it moves the generator on.
    return (dropout(x.permute(2, 0, 1), 0.25).permute(1, 2, 0) + dropout(x * 2, 0.1)).relu()


def with_gradient(function, x):
    x = x.detach().requires_grad_()
    y = function(x)
    return y, *torch.autograd.grad(y.sum(), x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("host_device", ["cpu", "cuda-sim"])
def test_it_is_one_region_with_the_models_numbers(generator, dtype, host_device):
    function, model = compiled(block, options={"host_device": host_device}), Generator()
    for _ in range(2):
        x = torch.randn(5, 7, 16).to(dtype)
        assert function(x).equal(block(x, model.dropout))
        assert generator.offset == model.offset
    assert [graph.regions for graph in graphs()] == [1]


def test_gradients_and_varying_sizes(generator):
    function, model = compiled(block), Generator()
    for rows in (3, 5, 9):
        x = torch.randn(rows, 7, 16)
        expected = with_gradient(lambda x: block(x, model.dropout), x)
        torch.testing.assert_close(with_gradient(function, x), expected)
    assert "aten.native_dropout.default" not in kept()


@pytest.mark.parametrize("why", ["capture", "misaligned", "odd", "gaps"])
def test_where_eager_draws_otherwise_pytorch_draws(generator, why, monkeypatch):
    function, x = compiled(lambda x: native(x, 0.5) + 1), torch.randn(65)
    function(x[:64])
    monkeypatch.setattr(_dropout, "_is_capturing", lambda: why == "capture")
    x = {"capture": x[:64], "misaligned": x[1:], "odd": x, "gaps": x[:64:2]}[why]
    offset = generator.offset
    torch.manual_seed(1)
    actual = function(x)
    torch.manual_seed(1)
    assert actual.equal(native(x, 0.5) + 1)
    assert generator.offset == offset


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("rows", [5, 30001])
def test_a_seed_gives_eagers_numbers(dtype, rows):
    def function(x):
        return block(x, F.dropout) + torch.rand_like(x)

    x, results = torch.randn(rows, 7, 16, device="cuda", dtype=dtype), []
    for each in (compiled(function), function):
        torch.manual_seed(3)
        results.append((each(x), each(x), torch.rand(3, device="cuda")))
    torch.testing.assert_close(*results, rtol=0, atol=0)
    assert "aten.native_dropout.default" not in kept()
