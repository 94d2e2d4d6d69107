"""The subcommands on a plan file."""

import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("device", ["cpu", "cuda-sim"])
def test_a_plan_gives_what_its_trace_does_on_the_device_that_it_suits(solder, device):
    trace = solder.softmax(["rows", 40])
    solder("compile", trace, "-d", device, "-s", "rows=1..64", "-o", "softmax.plan")
    expected = solder("run", trace, "-d", device, "-s", "rows=7", "-o", "from-trace.npy")
    Path(trace).unlink()
    assert solder("run", "softmax.plan", "-s", "rows=7", "-o", "y=from-plan.npy") == expected
    assert Path("from-plan.npy").read_bytes() == Path("from-trace.npy").read_bytes()
    assert "y: f32[7,40]" in solder("run", "softmax.plan", "-i", "from-plan.npy")


def test_random_inputs_of_a_plan_are_valid_indices(solder):
    inputs = [("table", "f32", [2, 4]), ("ids", "i64", [500])]
    trace = solder.trace(inputs, [("y", "take", ["table", "ids"], {"axis": 0})])
    solder("compile", trace, "-o", "p")
    assert "0 NaN" in solder("run", "p")
    assert "out of range" in solder.refusal("run", "p", "-i", "ids=2")


def test_bench_times_a_plans_kernels(solder):
    ops = [("e", "exp", ["x"], {}), ("y", "sum", ["e"], {"axes": [1]})]
    trace = solder.trace([("x", "f32", [250, 100])], ops)
    solder("compile", trace, "-d", "cpu", "--options", "fusion=off", "-o", "p")
    text = solder("bench", "p", "--seconds=0")
    assert "from the plan file" in text
    assert re.findall(r"% +(\d+ kB)", text) == ["200 kB", "101 kB", "301 kB"]


def test_explain_and_dump_show_what_a_plan_file_holds(solder):
    trace = solder.softmax(["rows", 4096], "bf16")
    made = solder("compile", trace, "--arch=sm_90", "-s", "rows=1,8192", "--unaligned", "-o", "p")
    count = int(re.match(r"p: (\d+) plans", made)[1])
    text = solder("explain", "p")
    assert text.startswith(f"{count} plans\n  input      x: bf16[rows, 4096]\n  output     y: ")
    assert text.count("for sm_90, as PTX") == count
    assert "unaligned  x, y" in text
    assert re.search(r"launch +\S+: rows blocks of \d+ threads", text)
    ranges = [
        range(
            max(map(int, re.findall(r"needs +rows >= (\d+)", plan)), default=0),
            min(map(int, re.findall(r"needs +rows <= (\d+)", plan))) + 1,
        )
        for plan in text.split("\nplan ")[1:]
    ]
    assert any(1 in served and 8192 not in served for served in ranges)
    assert any(8192 in served and 1 not in served for served in ranges)
    assert solder("dump", "p").count(".target sm_90") == count


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "p", "--device=cuda-sim"], "runs on cuda-sim: it is for cpu"),
        (["run", "p", "--print", "e"], "--print needs a trace, but p is a plan file"),
        (["run", "p", "--options", "fusion=off"], "--options needs a trace"),
        (["bench", "p", "--tune"], "--tune needs a trace"),
        (["explain", "p", "--format=dot"], "--format=dot needs a trace"),
        (["dump", "p", "--stage=expr"], "--stage=expr needs a trace"),
        (["dump", "p"], "holds machine code"),
        (["compile", "p", "-o", "q"], "`solder compile` needs a trace"),
        (["run", "cut"], "cut: cannot read the plan file"),
    ],
)
def test_names_what_a_plan_cannot_do(solder, arguments, message):
    solder("compile", solder.softmax([2, 8]), "-d", "cpu", "-o", "p")
    Path("cut").write_bytes(Path("p").read_bytes()[:-9])
    assert message in solder.refusal(*arguments)
