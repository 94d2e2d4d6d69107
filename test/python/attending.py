"""Seeded operands, and attention in plain ops. `xp` is Solder or PyTorch."""

import torch

import solder


def normal(*shape, dtype=torch.bfloat16, seed=0, scale=1.0):
    generator = torch.Generator().manual_seed(seed + sum(shape))
    return (torch.randn(shape, generator=generator) * scale).to(dtype)


def qkv(heads, queries, keys, size, width=None, dtype=torch.bfloat16):
    shapes = [(queries, size), (keys, size), (keys, width or size)]
    return [normal(heads, *shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]


def softmax(xp, x):
    return solder.nn.softmax(x) if xp is solder else x.softmax(-1)


def attend(xp, q, k, v, edit=lambda xp, scores, i, j: scores):
    i, j = xp.arange(q.shape[-2])[:, None], xp.arange(k.shape[-2])
    return softmax(xp, edit(xp, q @ k.mT * 0.125, i, j)) @ v
