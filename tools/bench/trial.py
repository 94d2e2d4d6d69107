"""A workload with its data, and Solder's runs of it."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import torch
from capi import Library, Program, SolderError
from checking import WrongResult, check, exact_outputs
from timing import GPU_CALLS_PER_ROUND, Call, torch_device
from workloads import Workload

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Compiled:
    program: Program
    rotation: list[Call]


class Trial:
    def __init__(self, workload: Workload, device: str) -> None:
        self.workload = workload
        self.device = device
        # Enough copies to overflow any cache. Small inputs are left in it, as they are in practice.
        size = sum(workload.input_sizes())
        copies = GPU_CALLS_PER_ROUND if 8 * 2**20 <= size <= 100 * 2**20 else 2
        self.inputs = [workload.make_inputs(torch_device(device)) for _ in range(copies)]
        # Two sets, as a caching allocator gives a peer whose last result is still alive.
        self.outputs = [workload.make_outputs(torch_device(device)) for _ in range(2)]

    @cached_property
    def expected(self) -> list[torch.Tensor]:
        return exact_outputs(self.workload.program, self.inputs[0])

    def compile(self, library: Library, options: str) -> Compiled:
        """Creates the program and runs it once, which compiles it."""
        program = Program(library, self.workload.trace(), self.device, options)
        rotation: list[Call] = [
            program.call_with(inputs, self.outputs[turn % 2])
            for turn, inputs in enumerate(self.inputs)
        ]
        rotation[0]()
        return Compiled(program, rotation)

    def check(self, compiled: Compiled) -> None:
        check(compiled.rotation[0], self.expected)


def attempt(label: str, action: Callable[[], Any]) -> bool:
    """Reports a failure of Solder's and goes on, so that one fault doesn't cost a whole run."""
    try:
        action()
    except (SolderError, WrongResult) as error:
        print(f"{label}: {error}"[:400], flush=True)
        return False
    return True


def compile_all(
    items: Iterable[Item], compile_one: Callable[[Item], Result], parallel: bool
) -> dict[Item, Result]:
    """Those of `items` that compile, in their order."""
    items = list(items)
    done: dict[Item, Result] = {}

    def work(item: Item) -> None:
        attempt(str(item), lambda: done.update({item: compile_one(item)}))

    with ThreadPoolExecutor(None if parallel else 1) as pool:
        list(pool.map(work, items))
    return {item: done[item] for item in items if item in done}
