"""Trains a compiled model under DistributedDataParallel, on two gloo ranks of this machine.

Across machines, start `train` with torchrun and the nccl back end instead. Nothing else changes.
"""

import copy
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

import solder.torch

RANKS = 2


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(512, 512) for _ in range(3))
        self.norm, self.head = nn.LayerNorm(512), nn.Linear(512, 4)

    def forward(self, x):
        for layer in self.layers:
            x = x + nn.functional.gelu(layer(self.norm(x)))
        return self.head(x)


def fit(model, batches, rows):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    for x, labels in batches:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[rows]), labels[rows]).backward()
        optimizer.step()


def train(rank, meeting_point):
    dist.init_process_group("gloo", meeting_point, rank=rank, world_size=RANKS)
    torch.manual_seed(0)
    model = Classifier()
    reference = copy.deepcopy(model)
    batches = [(torch.randn(8, 512), torch.randint(4, (8,))) for _ in range(5)]

    # With buckets this small, PyTorch splits the graph to overlap gradients with their exchange.
    parallel = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
    fit(torch.compile(parallel, backend="solder"), batches, rows=slice(rank, None, RANKS))

    # One eager process on the whole batches must arrive at the same weights.
    fit(reference, batches, rows=slice(None))
    torch.testing.assert_close(model.state_dict(), reference.state_dict())
    graphs = solder.torch.report().graphs
    assert {graph.kind for graph in graphs if graph.fused} == {"forward", "backward"}
    print(f"rank {rank} matches eager, with {len(graphs)} compiled graphs")
    dist.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(train, (Path(folder, "ranks").as_uri(),), RANKS)
