"""The modes of torch.compile: the tuner, and CUDA graphs."""

import copy

import pytest

torch = pytest.importorskip("torch")

from compiling import compiled, fresh, graphs, kept  # noqa: E402, F401
from torch._dynamo.utils import counters  # noqa: E402
from torch._inductor import compile_fx  # noqa: E402

import solder  # noqa: E402
from solder.torch import _replay  # noqa: E402

MODES = ["default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"]
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def small_model():
    return torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), torch.nn.GELU())


def recordings():
    from torch._inductor.cudagraph_trees import get_manager

    manager = get_manager(0, create_if_none_exists=False)
    return len(list(manager.get_roots())) if manager else 0


@pytest.mark.parametrize("mode", MODES)
def test_training(device, mode):
    model = small_model().to(device)
    reference, fast = copy.deepcopy(model), compiled(model, mode=mode)
    for _ in range(4):
        x = torch.randn(16, 8, device=device)
        for each in (fast, reference):
            each.zero_grad()
            each(x).square().sum().backward()
        torch.testing.assert_close(
            model[0].weight.grad, reference[0].weight.grad, atol=1e-4, rtol=0
        )
        torch.testing.assert_close(model.state_dict(), reference.state_dict())
    assert all(graph.fused for graph in graphs())
    if device == "cuda" and mode in ("reduce-overhead", "max-autotune"):
        assert recordings()


@pytest.fixture
def plans(monkeypatch):
    """What the trees would be told if the CPU were a GPU. The graphs run plainly."""
    told = []

    def cudagraphify(function, **plan):
        told.append(plan)
        return function

    monkeypatch.setattr(_replay, "get_device_node_mapping", lambda _: [torch.device("cuda:0")])
    monkeypatch.setattr(compile_fx, "cudagraphify", cudagraphify)
    return told


@pytest.mark.parametrize("dynamic", [False, True])
def test_trees_learn_of_parameters_and_writes(plans, dynamic):
    model, x = small_model(), torch.randn(16, 8)
    for _ in ("compiled", "loaded"):
        torch._dynamo.reset()
        counters.clear()
        compiled(model, mode="reduce-overhead", dynamic=dynamic)(x).sum().backward()
    assert counters["aot_autograd"]["autograd_cache_hit"] == 1 and plans[2:] == plans[:2]
    forward, backward = plans[:2]
    assert len(forward["static_input_idxs"]) == len(model.state_dict())
    assert len(forward["mutated_input_idxs"]) == len(list(model.buffers()))
    assert backward["is_backward"] and not forward["is_backward"]


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: x[x > 0].sin(), torch.ones(4)),
        (lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), torch.ones(4)),
        (lambda x: x.sin(), torch.ones(8).unfold(0, 4, 1)),
    ],
    ids=["size from contents", "branch", "overlapping input"],
)
def test_what_cannot_be_recorded(plans, function, x):
    counters.clear()
    assert compiled(function, mode="reduce-overhead")(x).equal(compiled(function)(x))
    assert plans == [] and counters["inductor"]["cudagraph_skips"] == 1


@needs_gpu
def test_replay_follows_its_inputs_and_sizes():
    fast = compiled(lambda x: x.sin().softmax(-1), mode="reduce-overhead", dynamic=True)
    for rows in (4, 4, 4, 9, 9, 9, 4):
        x = torch.randn(rows, 64, device="cuda")
        torch.testing.assert_close(fast(x), x.sin().softmax(-1))
    assert recordings() == 2


@needs_gpu
def test_overwritten_output_is_refused():
    fast, x = compiled(lambda x: x.sin(), mode="reduce-overhead"), torch.ones(8, device="cuda")
    results = [fast(x) for _ in range(4)]
    # The trees mark the outputs of the warm-up and of the recording, but not those of a replay.
    for stale in results[:2]:
        with pytest.raises(RuntimeError, match="overwritten"):
            stale + 1


@needs_gpu
def test_write_reaches_the_callers_tensor():
    fast = compiled(lambda x: x.add_(1) * 2, mode="reduce-overhead")
    for _ in range(4):
        x = torch.zeros(8, device="cuda")
        assert fast(x).tolist() == [2] * 8 and x.tolist() == [1] * 8


@needs_gpu
def test_replay_reports_a_bad_index():
    fast = compiled(lambda x, index: x[index] * 2, mode="reduce-overhead")
    x = torch.ones(4, device="cuda")
    with pytest.raises(solder.Error, match="out of range"):
        for index in (0, 1, 2, 9, 0):
            fast(x, torch.tensor([index], device="cuda")).tolist()


def test_deterministic_mode_fills_no_output_first(device):
    x = torch.arange(6.0, device=device)
    torch.use_deterministic_algorithms(True)
    try:
        function = compiled(lambda x: x.cumsum(0))
        function(x)
        with torch.profiler.profile() as profile:
            result = function(x)
    finally:
        torch.use_deterministic_algorithms(False)
    assert result.tolist() == [0, 1, 3, 6, 10, 15]
    assert "aten::fill_" not in {event.name for event in profile.events()}
