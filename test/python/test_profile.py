"""`profile`, `explain_json`, `save_trace` on a jit function, and the counters."""

import json

import numpy as np
import pytest

import solder


def ones(device: str, *shape: int) -> solder.Tensor:
    return solder.asarray(np.ones(shape, np.float32), device=device)


def test_each_time_belongs_to_its_own_kernel(device: str) -> None:
    @solder.jit(fusion=False)
    def chain(small: solder.Tensor, large: solder.Tensor) -> solder.Tensor:
        return solder.exp(solder.max(large + solder.exp(small), -1)[:1])

    profile = chain.profile(ones(device, 1), ones(device, 4096, 4096))
    heavy = [kernel.seconds for kernel in profile.kernels if kernel.bytes > 1 << 24]
    light = [kernel.seconds for kernel in profile.kernels if kernel.bytes < 100]
    assert len(heavy) == 2
    assert len(light) >= 2
    assert min(heavy) > max(light) > 0


def test_a_profile_prints_as_a_table(any_device: str) -> None:
    profile = solder.profile(ones(any_device, 1000) + 1)
    [kernel] = profile.kernels
    assert kernel.bytes == 8000
    assert kernel.floor_seconds == pytest.approx(8000 / profile.copy_bytes_per_second)
    assert "bytes=8000" in repr(kernel)
    head, row, foot = str(profile).split("\n")
    assert head.split()[:3] == ["name", "time", "floor"]
    assert row.startswith(kernel.name)
    assert "8 kB" in row
    assert foot.endswith(f"the measured speed of a copy on {profile.device}.")


def test_explain_json_agrees_with_the_text_and_follows_the_sizes(any_device: str) -> None:
    @solder.jit(varying=[(0, 0)])
    def totals(x: solder.Tensor, *, axis: int) -> solder.Tensor:
        return solder.sum(solder.exp(x), axis)

    for rows in (200, 300):
        x = ones(any_device, rows, 32)
        explanation = json.loads(totals.explain_json(x, axis=1))
        [kernel] = explanation["kernels"]
        assert explanation["device"] == x.device
        assert list(explanation["sizes"].values()) == [rows]
        assert (kernel["bytes_read"], kernel["bytes_written"]) == (rows * 32 * 4, rows * 4)
        assert kernel["ops"] == ["exp", "sum"]
        assert f"schedule: {kernel['schedule']}\n" in totals.explain(x, axis=1)
    assert json.loads(solder.explain_json(-x))["kernels"][0]["ops"] == ["negative"]


def test_a_jit_method_saves_its_trace_with_captures_last() -> None:
    class Layer:
        def __init__(self) -> None:
            self.weight = ones("cpu", 3)

        @solder.jit
        def apply(self, x: solder.Tensor, scale: float) -> solder.Tensor:
            return x * self.weight + scale

    launches = solder.counters()["launches"]
    trace = json.loads(Layer().apply.save_trace(ones("cpu", 2, 3), 0.5))
    assert [each["shape"] for each in trace["inputs"]] == [[2, 3], [], [3]]
    assert [op["op"] for op in trace["ops"]] == ["multiply", "add"]
    assert solder.counters()["launches"] == launches


def test_counters_tell_a_compilation_from_a_warm_call() -> None:
    function = solder.jit(lambda x: solder.tanh(x) * 0.8125, disk_cache=False)
    x = ones("cpu", 77)
    start = solder.counters()
    first = function(x)
    cold = solder.counters()
    function(first)
    warm = solder.counters()
    assert [now["compilations"] - start["compilations"] for now in (cold, warm)] == [1, 1]
    assert [now["launches"] - start["launches"] for now in (cold, warm)] == [1, 2]
    assert set(start) == {
        "compilations",
        "memory_hits",
        "disk_hits",
        "launches",
        "allocations",
        "bytes_allocated",
        "bytes_in_use",
    }


def test_a_traced_tensor_cannot_be_profiled() -> None:
    with pytest.raises(solder.Error, match="being traced"):
        solder.jit(lambda x: solder.profile(x + 1))(ones("cpu", 2))
