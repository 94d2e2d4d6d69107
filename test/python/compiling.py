"""What the tests of the torch.compile back end share."""

import pytest
import torch

import solder.torch


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()
    solder.torch.report(clear=True)
    yield
    assert "refused" not in str(solder.torch.report())


def compiled(function, **arguments):
    return torch.compile(function, backend=solder.torch.backend, fullgraph=True, **arguments)


def graphs():
    return solder.torch.report().graphs


def kept():
    return [op for graph in graphs() for op, _ in graph.kept]


def placed(any_device):
    """Where PyTorch's tensors go, and the options that then run them on one of Solder's devices."""
    return ("cuda", {}) if any_device == "cuda" else ("cpu", {"host_device": any_device})
