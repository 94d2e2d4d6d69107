import os
from collections import Counter

import pytest

import solder


def pytest_addoption(parser):
    parser.addoption(
        "--full",
        action="store_true",
        help="run every OpInfo sample, and more random programs",
    )


def pytest_configure(config):
    # JAX would otherwise take most of a GPU's memory for itself.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def pytest_terminal_summary(terminalreporter):
    """Counts the OpInfo samples that passed, and names the claimed ops that none of them used."""
    samples, reached, claimed = Counter(), set(), set()
    for report in terminalreporter.stats.get("passed", []):
        if "samples" in (properties := dict(report.user_properties)):
            samples.update(properties["samples"])
            reached.update(properties.get("reached", ()))
            claimed.update(properties.get("claimed", ()))
    for kind, count in sorted(samples.items()):
        terminalreporter.write_line(f"OpInfo: {count:5} samples on {kind}")
    if claimed and terminalreporter.config.getoption("--full"):
        missed = ", ".join(sorted(claimed - reached)) or "none"
        terminalreporter.write_line(f"OpInfo reached {len(reached)} of {len(claimed)} ops")
        terminalreporter.write_line(f"OpInfo missed: {missed}")


@pytest.fixture(autouse=True)
def empty_graph_cache(tmp_path_factory, monkeypatch):
    """A graph from PyTorch's cache would skip the code that a test is about."""
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.mktemp("graphs")))


@pytest.fixture(scope="session")
def full(request):
    return request.config.getoption("--full")


@pytest.fixture(params=["cpu", "cuda-sim", "cuda"])
def any_device(request):
    if request.param == "cuda" and not any(name.startswith("cuda:") for name in solder.devices()):
        pytest.skip("needs a GPU")
    return request.param


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """A device that both Solder and PyTorch know."""
    if request.param == "cuda" and not any(name.startswith("cuda:") for name in solder.devices()):
        pytest.skip("needs a GPU")
    return request.param


@pytest.fixture(params=["cuda-sim", "cuda"])
def gpu(request):
    if request.param == "cuda" and not any(name.startswith("cuda:") for name in solder.devices()):
        pytest.skip("needs a GPU")
    return request.param
