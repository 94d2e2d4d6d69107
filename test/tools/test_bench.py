"""The scripts in tools/bench, on the CPU with little data. Times aren't judged."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

if not all(map(find_spec, ["torch", "jax", "matplotlib"])):
    pytest.skip("needs PyTorch, JAX and Matplotlib", allow_module_level=True)

FOLDER = Path(__file__).parents[2] / "tools/bench"


def bench(folder, command, *arguments):
    common = ["--library", os.environ["SOLDER_LIBRARY"], "--device=cpu", "--json", folder / "json"]
    subprocess.run([sys.executable, FOLDER / "bench.py", command, *arguments, *common], check=True)
    return json.loads((folder / "json").read_text())


def chart(folder):
    command = [sys.executable, FOLDER / "chart.py", folder / "json", folder / "chart.svg"]
    subprocess.run(command, check=True)
    return (folder / "chart.svg").read_text()


def test_every_workload_is_right_and_runs_in_the_peers(tmp_path):
    rows = bench(tmp_path, "compare", "--scale=0.001", "--peers", "eager", "xla")["workloads"]
    assert len(rows) == 31  # An embedding table stays too large for the CPU at any scale.
    assert all(row["speedup"] > 0 and row["solder"]["schedules"] for row in rows.values())
    assert all(row["wall_speedup"] == row["speedup"] for row in rows.values())
    assert "nearest_centre" in chart(tmp_path)


def test_sweeps_row_lengths(tmp_path):
    series = bench(tmp_path, "sweep", "--scale=0.001", "--lengths", "1", "129")["sweep"]
    assert {name: list(points) for name, points in series.items()} == {
        f"{op} {dtype}": ["1", "129"] for op in ("softmax", "sum") for dtype in ("f32", "bf16")
    }
    assert "softmax bf16" in chart(tmp_path)


def test_options_reach_the_compiler(tmp_path):
    rows = bench(tmp_path, "options", "fusion=off", "--scale=0.001", "--only=^softmax_1k")[
        "options"
    ]
    assert rows["softmax_1k"][""]["launches"] == 1 < rows["softmax_1k"]["fusion=off"]["launches"]


def test_f32_functions_are_within_a_few_ulps(tmp_path):
    rows = bench(tmp_path, "accuracy", "--scale=0.01")["ulps"]
    assert all(0.4 < row["ordinary"] <= 8 for row in rows.values()), rows


def test_surveys_programs_at_two_sizes(tmp_path):
    sizes = bench(tmp_path, "survey", "--scale=0.05", "--programs=25")["survey"]
    assert [len(rows) for rows in sizes.values()] == [44, 44]
    assert all(rows["chain"]["launches"] == [1, 18] for rows in sizes.values())


def test_measures_growth(tmp_path):
    row = bench(tmp_path, "growth", "--scale=0.05", "--only=^chain")["growth"]["chain"]
    assert row["ops"][1] == 10 * row["ops"][0] and min(row["mib"]) > 1


def test_a_wrong_result_is_not_timed(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    import torch
    from checking import WrongResult, check

    expected, output = torch.ones(100, dtype=torch.float64), torch.ones(100)
    check(lambda: [output.fill_(1)], [expected])
    with pytest.raises(WrongResult, match="100 wrong"):
        check(lambda: [output], [expected])  # It writes nothing.
    with pytest.raises(WrongResult):
        check(lambda: [output.fill_(1.001)], [expected])
