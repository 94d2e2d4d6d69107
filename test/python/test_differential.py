"""Random programs with writes, views, draws and gradients, under torch.compile and in eager mode.

A seed picks a program over square matrices. Its inputs are views that lie at another offset in each
call, and under dynamic shapes have another size. `--full` runs ten times as many seeds.
"""

import random
from dataclasses import dataclass, field

import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402
from torch.testing import assert_close  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

import solder.torch  # noqa: E402

SEEDS = 40
INPUTS = ["a", "b", "c"]
LOG = []


@torch.library.custom_op("differential::accumulate", mutates_args=("total",))
def accumulate(total: torch.Tensor, term: torch.Tensor) -> None:
    total.add_(term)


@torch.library.custom_op("differential::note", mutates_args=())
def note(x: torch.Tensor) -> None:
    LOG.append(x.clone())


note.register_fake(lambda x: None)
torch.fx.has_side_effect(torch.ops.differential.note.default)

# {x} and {y} are matrices, {part} selects some of one, and k is an integer that changes.
VALUES = [
    "{x} + {y}",
    "{x} * {y}",
    "{x} / ({y}.square() + 1)",
    "({x} * 2).sin()",
    "({x} @ {y}).tanh()",
    "{x} - {y}.mean(0)",
    "{x}.softmax(1)",
    "{x}.cumsum(0)",
    "{x}.clone()",
    "{x}.contiguous()",
    "{x}.roll(1, 1)",
    "{x}[order]",
    "torch.cat([{x}[k:], {y}[:k]])",
    "torch.slice_scatter({x}, {y}[-2:], 0, -2)",
    "torch.select_scatter({x}, {y}[0], 1, k)",
    "{x}.index_copy(0, order[:2], {y}[:2])",
    "{x} * {y}.sum()",
    "{x} + torch.rand({y}.shape, device={y}.device)",
    "{x} * torch.rand_like({y})",
    "{x} + torch.randn_like({y}).shape[0]",
    "F.dropout({x}, 0.5)",
    "checkpoint(lambda v: F.dropout(v.sin(), 0.5).cos(), {x} + 1, use_reentrant=False)",
]
VIEWS = ["{x}.t()", "{x}.detach()", "{x}[k].expand_as({y})", "{x}[None].squeeze(0)"]
WRITES = [
    "{x}.add_({y} * 2)",
    "{x}.mul_(0.5)",
    "{x}.copy_({y}.cos())",
    "{x}.lerp_({y}.detach().sin(), 0.25)",
    "{x}{part}.mul_(-1)",
    "{x}{part} = 0.25",
    "{x}{part} = {y}{part} + 1",
    "{x}[order[:2]] = {y}[:2] - 1",
    "{x}.index_put_([order], {y} * 0.5, accumulate=True)",
    "accumulate({x}.detach(), {y}.detach() * 2)",
    "accumulate({x}{part}, {y}{part}.detach() + 1)",
    "torch.ops.differential.note.default({x}.detach())",
]
PARTS = ["[k]", "[1:]", "[: k + 1]", "[:, ::2]", "[-2:, k]", ".diagonal()[1:]"]


@dataclass
class Program:
    has_gradients: bool
    is_dynamic: bool
    layouts: list[str]
    lines: list[str] = field(default_factory=list)
    results: list[str] = field(default_factory=list)

    def __str__(self):
        body = [*self.lines, f"return [{', '.join(self.results)}]"]
        return "\n    ".join(["def program(a, b, c, order, k):", *body])

    def function(self):
        names = {"torch": torch, "F": F, "checkpoint": checkpoint, "accumulate": accumulate}
        exec(str(self), names)
        return names["program"]


def view_of(buffer, layout, size, offset):
    strides = {"rows": (size, 1), "columns": (1, size), "gaps": (size + 3, 1)}[layout]
    return buffer.as_strided((size, size), strides, offset)


def observe(program, function, device, call):
    """All that a caller could tell from one call."""
    size, k = (5 + call, 2 + call) if program.is_dynamic else (5, 2)
    torch.manual_seed(call)
    LOG.clear()
    buffers = [torch.randn(128, device=device) for _ in INPUTS]
    buffers[0].requires_grad_(program.has_gradients)
    memory = [each.clone() for each in buffers]
    inputs = [
        view_of(each, layout, size, 3 + 7 * call)
        for each, layout in zip(memory, program.layouts, strict=True)
    ]
    results = function(*inputs, torch.randperm(size, device=device), k)
    seen = {"results": [y.detach().clone() for y in results], "notes": list(LOG)}
    seen["order of axes"] = [sorted(range(y.dim()), key=y.stride) for y in results]
    if differentiable := [y for y in results if y.requires_grad]:
        sum((y * (index + 1)).sum() for index, y in enumerate(differentiable)).backward()
    everything = [*results, *memory]
    seen["aliases"] = [
        [x.untyped_storage().data_ptr() == y.untyped_storage().data_ptr() for y in everything]
        for x in results
    ]
    gradient = buffers[0].grad if buffers[0].grad is not None else torch.zeros_like(buffers[0])
    next_draw = torch.rand(4, device=device)
    return seen | {"memory": memory, "gradient": gradient, "next draw": next_draw}


def is_valid(program):
    """Eager refuses some writes, such as one to a tensor that the backward pass needs."""
    try:
        observe(program, program.function(), "cpu", 0)
    except RuntimeError:
        return False
    return True


def generate(seed):
    choose = random.Random(seed)
    layouts = choose.choices(["rows", "rows", "columns", "gaps"], k=len(INPUTS))
    program = Program(choose.random() < 0.5, choose.random() < 0.3, layouts)
    names, expanded, length = list(INPUTS), set(), choose.randint(3, 9)
    while len(program.lines) < length:
        kind = choose.choices([VALUES, VIEWS, WRITES], [4, 1, 4])[0]
        x, y = choose.choice([name for name in names if name not in expanded]), choose.choice(names)
        line = choose.choice(kind).format(x=x, y=y, part=choose.choice(PARTS))
        new = [] if kind is WRITES else [f"v{len(names)}"]
        program.lines.append(" = ".join([*new, line]))
        program.results = names + new
        if not is_valid(program):
            program.lines.pop()
            continue
        names += new
        expanded.update(new if "expand" in line else [])
    chosen = [names[-1], *choose.sample(names, 2)]
    program.results = [name + choose.choice(["", "", *PARTS[:4]]) for name in chosen]
    return program


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(SEEDS * (10 if metafunc.config.getoption("--full") else 1)))


def compare(program, device, **settings):
    torch.compiler.reset()
    fast = torch.compile(program.function(), fullgraph=True, dynamic=program.is_dynamic, **settings)
    for call in range(3):
        actual, expected = (observe(program, f, device, call) for f in (fast, program.function()))
        assert_close(
            actual,
            expected,
            atol=1e-4,
            rtol=1e-4,
            msg=lambda text: f"{text}\n{program!r}\n{program}",
        )


def test_program(seed, device):
    solder.torch.report(clear=True)
    options = {"host_device": "cuda-sim" if seed % 4 == 0 else "cpu"}
    compare(generate(seed), device, backend=solder.torch.backend, options=options)
    assert "refused" not in str(solder.torch.report())
    assert "failed" not in str(solder.torch.report())
