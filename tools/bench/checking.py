"""A time counts only if the result is right."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from namespaces import Torch

# Solder's documented bounds: a share of an element's size plus the output's root mean square.
_TOLERANCES = {torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
# An integer that comes from floats (a rounded value, an argmin) may fall the other way at a near
# tie. This share of such elements may differ.
_NEAR_TIES = 1e-3


class WrongResult(Exception):
    pass


def exact_outputs(
    program: Callable[..., list[Any]], inputs: Sequence[torch.Tensor]
) -> list[torch.Tensor]:
    """The program's outputs, computed by PyTorch in float64."""
    widened = [x.double() if x.is_floating_point() else x for x in inputs]
    return program(Torch(inputs[0].device.type, exact=True), *widened)


def check(
    call: Callable[[], Sequence[torch.Tensor]], expected_outputs: Sequence[torch.Tensor]
) -> None:
    """Raises WrongResult unless `call` writes the expected values to all of its outputs."""
    for output in call():
        output.fill_(torch.nan if output.is_floating_point() else 111)
    for index, (actual, expected) in enumerate(zip(call(), expected_outputs)):
        if actual.is_floating_point():
            spread = torch.linalg.vector_norm(expected) / expected.numel() ** 0.5
            bound = _TOLERANCES[actual.dtype] * (expected.abs() + spread)
            right, excused = (actual - expected).abs() <= bound, 0.0
        else:
            right, excused = actual == expected, _NEAR_TIES * actual.numel()
        wrong = actual.numel() - int(right.count_nonzero())
        if wrong > excused:
            raise WrongResult(f"output {index} has {wrong} wrong elements of {actual.numel()}")
