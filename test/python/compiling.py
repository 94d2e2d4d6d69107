"""What the tests of the torch.compile back end share."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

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


def calls_of(word, run):
    """The arguments, by name, of each op with that word in its name that PyTorch runs."""
    calls = []

    class Spy(TorchDispatchMode):
        @classmethod
        def ignore_compile_internals(cls):
            return True

        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if word in op.name():
                names = (parameter.name for parameter in op._schema.arguments)
                calls.append(dict(zip(names, args, strict=False)) | (kwargs or {}))
            return op(*args, **(kwargs or {}))

    with Spy():
        run()
    return calls
