"""FSDP2 and tensor parallelism, with a compiled optimizer, on two gloo ranks of this machine."""

import copy
import datetime
import os

import pytest

torch = pytest.importorskip("torch")

import torch.distributed as dist  # noqa: E402
from torch import nn  # noqa: E402
from torch.distributed.device_mesh import init_device_mesh  # noqa: E402
from torch.distributed.fsdp import fully_shard  # noqa: E402
from torch.distributed.tensor import DTensor, Replicate, Shard, parallel  # noqa: E402

import solder.torch  # noqa: E402

RANKS = 2


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up, self.down = nn.Linear(width, 32), nn.Linear(32, width)

    def forward(self, x):
        return x + self.down(nn.functional.gelu(self.up(self.norm(x))))


def compiled(function):
    return torch.compile(function, backend=solder.torch.backend)


def fully_sharded(model, mesh):
    """Each rank takes its own rows of a batch. The last layer leaves one rank an empty shard."""
    for block in model[:-1]:
        block.compile(backend=solder.torch.backend, fullgraph=True)
        fully_shard(block, mesh=mesh)
    return fully_shard(model, mesh=mesh), slice(dist.get_rank(), None, RANKS)


def tensor_parallel(model, mesh):
    for block in model[:-1]:
        plan = {"up": parallel.ColwiseParallel(), "down": parallel.RowwiseParallel()}
        parallel.parallelize_module(block, mesh, plan)
    return compiled(model), slice(None)


def sequence_parallel(model, mesh):
    """Between the products, each rank has half of the positions."""
    for block in model[:-1]:
        plan = {
            "norm": parallel.SequenceParallel(),
            "up": parallel.ColwiseParallel(input_layouts=Shard(1)),
            "down": parallel.RowwiseParallel(output_layouts=Shard(1)),
        }
        parallel.parallelize_module(block, mesh, plan)
    split = parallel.PrepareModuleInput(
        input_layouts=Replicate(), desired_input_layouts=Shard(1), use_local_output=True
    )
    join = parallel.PrepareModuleOutput(output_layouts=Shard(1), desired_output_layouts=Replicate())
    parallel.parallelize_module(model, mesh, {"0": split, "1": join})
    return compiled(model), slice(None)


def fit(model, batches, rows, wrap, foreach):
    # A list of tensors must be all sharded or all plain.
    groups = [
        {"params": group}
        for is_sharded in (True, False)
        if (group := [p for p in model.parameters() if isinstance(p, DTensor) == is_sharded])
    ]
    optimizer = torch.optim.AdamW(groups, lr=0.01, eps=1e-3, foreach=foreach)
    step = wrap(optimizer.step)
    for x in batches:
        optimizer.zero_grad()
        model(x[rows]).square().mean().backward()
        step()


def check(shard, width, foreach, mesh):
    torch.manual_seed(0)
    torch.compiler.reset()
    reference = nn.Sequential(Block(width), Block(width), nn.Linear(width, 1))
    batches = [torch.randn(4, 6, width) for _ in range(3)]
    model, rows = shard(copy.deepcopy(reference), mesh)
    fit(model, batches, rows, compiled, foreach)
    fit(reference, batches, slice(None), lambda step: step, foreach)

    assert any(isinstance(each, DTensor) for each in model.parameters())
    for ours, theirs in zip(model.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(
            ours.full_tensor() if isinstance(ours, DTensor) else ours, theirs
        )
    report = solder.torch.report(clear=True)
    for kind, op in [("forward", "erf"), ("backward", "exp"), ("inference", "sqrt")]:
        graphs = [graph for graph in report.graphs if graph.kind == kind]
        assert any(f'"{op}"' in trace for graph in graphs for trace in graph.traces), report
    for graph in report.graphs:
        reasons = {reason for op, reason in graph.kept if "c10d" not in op} - {"matrix product"}
        assert reasons in (set(), {"an empty result", "writes to an input"}), graph


def run_rank(rank, meeting_point):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    patience = datetime.timedelta(minutes=5)
    dist.init_process_group("gloo", meeting_point, patience, rank=rank, world_size=RANKS)
    mesh = init_device_mesh("cpu", (RANKS,))
    check(fully_sharded, 9, True, mesh)
    check(tensor_parallel, 8, False, mesh)
    check(sequence_parallel, 8, True, mesh)
    dist.destroy_process_group()


def test_training_matches_one_eager_process(tmp_path):
    torch.multiprocessing.spawn(run_rank, ((tmp_path / "ranks").as_uri(),), RANKS)
