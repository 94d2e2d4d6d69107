"""What a later process takes from AOTAutograd's cache, and what it must not."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from compiling import compiled, fresh, graphs  # noqa: E402, F401
from torch._dynamo.utils import counters  # noqa: E402

import solder.torch  # noqa: E402
from solder.torch import _cache  # noqa: E402


def hits(function, *inputs, backward=False, **arguments):
    """Compiles as a new process would, checks against eager, and tells whether the cache served."""

    def outcome(function):
        torch.manual_seed(1)
        result = function(*inputs)
        if not backward:
            return result
        return result, torch.autograd.grad(result.sum(), inputs[0])

    torch._dynamo.reset()
    solder.torch.report(clear=True)
    counters.clear()
    torch.testing.assert_close(outcome(compiled(function, **arguments)), outcome(function))
    return counters["aot_autograd"]["autograd_cache_hit"] == 1


def layer(x):
    hidden = F.dropout(F.gelu(x @ x.t()), 0.5).softmax(-1)
    return hidden[1:].sort().values * x.shape[0] + torch.tensor([1.0], device=x.device)


def entries():
    return list(Path(os.environ["TORCHINDUCTOR_CACHE_DIR"]).glob("aotautograd/*/*"))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("backward", [False, True])
def test_second_compilation_hits(device, backward, dynamic):
    x = torch.randn(6, 8, device=device, requires_grad=backward)
    assert not hits(layer, x, backward=backward, dynamic=dynamic)
    cold = graphs()
    assert hits(layer, x, backward=backward, dynamic=dynamic)
    assert graphs() == cold


def test_what_pytorch_runs_is_stored_too():
    def function(x, counts):
        return torch._foreach_add([x.to(torch.complex64), counts], 1), x[:0].sort()

    inputs = torch.randn(4, 3), torch.arange(3)
    assert [hits(function, *inputs) for _ in range(2)] == [False, True]


def test_graph_is_retained_after_a_hit():
    def function(x):
        return (x @ x).tanh() @ x

    x = torch.randn(4, 4, requires_grad=True)
    assert [hits(function, x, backward=True) for _ in range(2)] == [False, True]
    loss = compiled(function)(x).sum()
    first, second = (torch.autograd.grad(loss, x, retain_graph=True) for _ in range(2))
    torch.testing.assert_close(first, second)


def test_guards_on_sizes_hold():
    def function(x):
        return x[:5].contiguous().view(-1).sin() + x.squeeze(0).sum()

    def sized(rows):
        return torch.randn(rows, 3)

    assert not hits(function, sized(8), dynamic=True)
    assert hits(function, sized(9), dynamic=True)
    hits(function, sized(4), dynamic=True)


def test_bounds_on_sizes_are_in_the_key():
    def bounded(most):
        x = torch.randn(8)
        torch._dynamo.mark_dynamic(x, 0, min=2, max=most)
        return x

    assert [hits(lambda x: x.sin(), bounded(most)) for most in (99, 999, 99)] == [0, 0, 1]


def test_options_and_source_are_in_the_key(monkeypatch):
    x = torch.randn(6, 8)
    assert not hits(layer, x)
    assert not hits(layer, x, options={"host_device": "cuda-sim"})
    assert not hits(layer, x, options={"batch_invariant": True})
    assert hits(layer, x)
    monkeypatch.setattr(_cache, "_source_digest", lambda: "another release")
    assert not hits(layer, x)


def test_autocast_is_in_the_key():
    for dtype in (torch.bfloat16, torch.float16):
        with torch.autocast("cpu", dtype):
            assert not hits(lambda x: x @ x, torch.eye(4))


def test_inputs_that_share_memory_are_traced_anew():
    def function(x, y):
        x.add_(1)
        return y * 2

    compiled(function)(torch.zeros(4), torch.zeros(4))
    torch._dynamo.reset()
    shared = torch.zeros(4)
    assert compiled(function)(shared[:], shared[:]).tolist() == [2] * 4


def test_custom_op_may_be_edited():
    for factor in (2, 3):
        with torch.library._scoped_library("edited", "DEF") as library:
            library.define("scale(Tensor x) -> Tensor")
            library.impl("scale", lambda x, by=factor: x * by, "CompositeImplicitAutograd")
            assert not hits(lambda x: torch.ops.edited.scale(x), torch.ones(3))


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: data.replace(b'"sin"', b'"cos"')],
    ids=["cut short", "changed"],
)
def test_damaged_entry_only_costs_time(damage):
    x = torch.randn(8)
    hits(lambda x: x.sin(), x)
    (entry,) = entries()
    whole = entry.read_bytes()
    assert damage(whole) != whole
    entry.write_bytes(damage(whole))
    assert [hits(lambda x: x.sin(), x) for _ in range(2)] == [False, True]


STEP = """
import pathlib, sys, torch
from torch._dynamo.utils import counters

artifacts = pathlib.Path(sys.argv[1])
if artifacts.exists():
    torch.compiler.load_cache_artifacts(artifacts.read_bytes())
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU(), torch.nn.LayerNorm(8))
torch.compile(model, backend="solder")(torch.randn(4, 8)).sin().sum().backward()
artifacts.write_bytes(torch.compiler.save_cache_artifacts()[0])
print(counters["aot_autograd"]["autograd_cache_hit"], model[0].bias.grad.tolist())
"""


def test_artifacts_warm_another_machine(tmp_path):
    def step(machine):
        caches = dict.fromkeys(["TORCHINDUCTOR_CACHE_DIR", "SOLDER_CACHE_DIR"], tmp_path / machine)
        command = [sys.executable, "-c", STEP, tmp_path / "artifacts"]
        return subprocess.check_output(command, env=os.environ | caches, text=True).split(" ", 1)

    (cold, gradient), warm = step("first"), step("second")
    assert cold == "0" and warm == ["1", gradient]


def test_the_back_end_may_be_called_without_dynamo():
    x = torch.randn(4)
    function = solder.torch.backend(torch.fx.symbolic_trace(lambda x: (x * 2 + 1,)), [x])
    assert torch.equal(function(x)[0], x * 2 + 1)
