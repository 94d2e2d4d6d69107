"""What helps a newcomer: examples, suggestions and the list of devices."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
SUBCOMMANDS = ["dump", "explain", "run", "bench", "compile", "devices"]


def test_the_help_lists_these_subcommands(solder):
    listing = solder("--help").partition("Subcommands:")[2].partition("Example")[0]
    assert re.findall(r"(?m)^  (\w+)", listing) == SUBCOMMANDS


@pytest.mark.parametrize("command", ["", *SUBCOMMANDS])
def test_each_help_has_examples_that_work(solder, command):
    np = pytest.importorskip("numpy")
    safetensors = pytest.importorskip("safetensors.numpy")
    shutil.copy(EXAMPLES / "softmax.json", ".")
    scores = np.ones((2, 4096), "f4")
    np.save("scores.npy", scores)
    safetensors.save_file({"layers.0.scores": scores}, "model.safetensors")
    text = solder(*command.split(), "--help").partition("Example")[2]
    examples = re.findall(r"(?m)^  solder (.*)", text)
    assert examples
    for example in examples:
        assert example.startswith(command)
        assert solder(*shlex.split(example))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explian", "trace.json"], "did you mean 'explain'?"),
        (["benchmark"], "the subcommands are dump, explain, run, bench, compile, devices"),
        (["run", "trace.json", "--seeds=3"], "unknown flag '--seeds'; did you mean '--seed'?"),
        (["run", "trace.json", "surplus"], "surplus"),
        ([], "subcommand is required"),
    ],
)
def test_a_slip_is_named(solder, arguments, message):
    result = solder.start(*arguments)
    assert result.returncode == 2
    assert message in result.stderr


def test_lists_the_devices_and_marks_the_default(solder, monkeypatch):
    monkeypatch.setenv("SOLDER_DEVICE", "cuda-sim")
    monkeypatch.setenv("SOLDER_NUM_THREADS", "1")
    result = solder.start("devices")
    *gpus, cpu, simulator = result.stdout.splitlines()
    assert re.match(r"cpu +1 thread\b", cpu)
    assert re.match(r"cuda-sim \(default\) +simulates", simulator)
    assert all(re.match(r"cuda:\d+ .*sm_\d+", line) for line in gpus)
    assert gpus or "cannot use cuda:0" in result.stderr
