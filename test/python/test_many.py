"""The same work on many tensors: its results, and its launches."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

torch = pytest.importorskip("torch")

from compiling import compiled, fresh, graphs, kept, placed  # noqa: E402, F401

import solder  # noqa: E402

SHAPES = [(300, 700), (2,), (7,), (64, 64), (1000,), (33, 31), (16,), (4097,), (3, 5, 7), (64, 64)]


def kernels_in(explanation):
    return int(re.search(r"(\d+) kernel", explanation)[1])


def arrays(seed, shapes=SHAPES):
    random = np.random.default_rng(seed)
    return [random.standard_normal(shape).astype(np.float32) for shape in shapes]


def clipped_steps(library, weights, gradients):
    norm = library.sqrt(sum(library.sum(g * g) for g in gradients))
    return [w - g * library.minimum(1, 1 / norm) for w, g in zip(weights, gradients, strict=True)]


def own_scales(library, weights, gradients):
    pairs = enumerate(zip(weights, gradients, strict=True))
    return [w - (1 + i / 8) * g / library.sqrt(library.mean(g * g)) for i, (w, g) in pairs]


def positions(library, weights, _):
    return [library.argmax(library.reshape(w, [-1]), 0) for w in weights]


def chain(library, weights, gradients):
    """Each needs the one before, so none can run beside another."""
    totals = [0]
    for w, g in zip(weights, gradients, strict=True):
        totals.append(library.max(w * g + totals[-1]))
    return totals[1:]


@pytest.mark.parametrize(
    ("step", "most_kernels"), [(clipped_steps, 5), (own_scales, 6), (positions, 2), (chain, 10)]
)
def test_a_plain_loop(step, most_kernels, any_device):
    lists = arrays(0), arrays(1)
    results = step(
        solder, *([solder.asarray(x, device=any_device) for x in each] for each in lists)
    )
    assert kernels_in(solder.explain(*results)) <= most_kernels
    solder.eval(*results)
    for actual, expected in zip(results, step(np, *lists), strict=True):
        assert_allclose(solder.asarray(actual, device="cpu"), expected, 1e-5, 1e-5)


def test_more_tensors_than_one_launch_can_name(any_device):
    given = arrays(0, [(5 + i,) for i in range(1600)])
    results = [solder.asarray(x, device=any_device) * 2 for x in given]
    assert kernels_in(solder.explain(*results)) <= 3
    solder.eval(*results)
    assert [x.tolist() for x in results] == [(x * 2).tolist() for x in given]


@pytest.mark.parametrize("foreach", [True, False])
@pytest.mark.parametrize("kind", ["AdamW", "SGD", "RMSprop"])
def test_optimizers(kind, foreach, any_device):
    device, options = placed(any_device)
    both = []
    for wrap in (
        lambda step: torch.compile(step, backend="solder", options=options),
        lambda step: step,
    ):
        weights = [torch.tensor(x, device=device) for x in arrays(0, SHAPES[1:7])]
        optimizer = getattr(torch.optim, kind)(weights, 0.1, weight_decay=0.1, foreach=foreach)
        step = wrap(optimizer.step)
        for seed in (1, 2):
            for weight, gradient in zip(weights, arrays(seed, SHAPES[1:7]), strict=True):
                weight.grad = torch.tensor(gradient, device=device)
            step()
        both.append(weights)
    torch.testing.assert_close(*both, rtol=1e-4, atol=1e-4)
    assert not [op for op in kept() if "foreach" in op]
    assert max(graph.regions for graph in graphs()) <= 2


def every_form(op, xs, ys):
    forms = [
        (),
        (ys,),
        (1.5,),
        ([0.3, 2, 3],),
        (ys[0][0],),
        (ys, 0.3),
        (ys, xs),
        (ys, [0.3, 0.8, 2]),
    ]
    forms += [(ys, xs, 0.3), (ys, xs, [0.3, 2, 3])]
    for form in forms:
        try:
            op(xs, *form)
        except (TypeError, RuntimeError):
            continue
        yield form


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_every_op_on_lists(dtype, device):
    from torch._functorch.aot_autograd import aot_function

    from solder.torch._backend import aot_arguments
    from solder.torch._foreach import _RULES

    xs, ys = ([torch.rand(n, device=device).to(dtype) for n in (5, 9, 40)] for _ in range(2))
    for name in sorted(_RULES):
        op = getattr(torch.ops.aten, f"_foreach_{name}")
        forms = [(1,), (2,), (torch.inf,)] if name == "norm" else list(every_form(op, xs, ys))
        assert forms, name

        def all_forms(xs, forms, op=op):
            return [op(xs, *form) for form in forms]

        actual = aot_function(all_forms, **aot_arguments())(xs, forms)
        torch.testing.assert_close(
            actual, all_forms(xs, forms), msg=lambda text, name=name: f"{name}: {text}"
        )
    assert not kept()
