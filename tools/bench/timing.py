"""The one way in which everything is timed."""

import itertools
import statistics
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

Call = Callable[[], Any]
# The same job on different copies of its inputs. Taken in turn, they keep the cache cold.
Rotation = Sequence[Call]

ROUNDS = 5
GPU_CALLS_PER_ROUND = 12
# A round of wall time has so many times as many, so that the wait at its end is a small part.
_WALL_FACTOR = 4
_SEPARATOR = "spin_kernel"  # What torch.cuda._sleep launches.


@dataclass(frozen=True)
class Timing:
    microseconds: float
    # With the gaps between launches, and the host's time where the device has to wait for it.
    wall_microseconds: float
    launches: float | None = None


def finish(result: Any = ()) -> None:
    """Waits for the device, and for JAX's own queue if `result` came from there."""
    for array in result if isinstance(result, list | tuple) else ():
        if hasattr(array, "block_until_ready"):
            array.block_until_ready()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def wall_seconds(call: Call) -> float:
    start = time.perf_counter()
    finish(call())
    return time.perf_counter() - start


def _take_turns(rotation: Rotation, count: int) -> list[Call]:
    return list(itertools.islice(itertools.cycle(rotation), count))


def _covered_nanoseconds(events: Sequence[Any]) -> int:
    """The length of the union of the events' intervals, which come sorted by their start."""
    total = frontier = 0
    for event in events:
        end = event.start_ns() + event.duration_ns()
        if end > frontier:
            total += end - max(frontier, event.start_ns())
            frontier = end
    return total


def _wall_microseconds(rotation: Rotation, calls: int) -> float:
    """The median of ROUNDS rounds, in each of which `calls` calls are made without a wait."""
    turns = itertools.cycle(rotation)

    def one_round() -> Any:
        for call in itertools.islice(turns, calls):
            result = call()
        return result

    return 1e6 * statistics.median(wall_seconds(one_round) for _ in range(ROUNDS)) / calls


def _gpu_rounds(rotations: Sequence[Rotation], calls: int) -> list[tuple[float, float]]:
    """Busy microseconds and launches per call, for ROUNDS rounds of each rotation.

    They come from a single profile, since starting one is slow.
    """
    warnings.filterwarnings("ignore", ".*Profiler clears events")  # There is only one cycle.
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        for rotation in rotations:
            for _ in range(ROUNDS):
                for call in _take_turns(rotation, calls):
                    result = call()
                finish(result)
                torch.cuda._sleep(1)
                finish()
    events = [
        event
        for event in profiler.profiler.kineto_results.events()
        if event.device_type() == torch.autograd.DeviceType.CUDA
    ]
    events.sort(key=lambda event: event.start_ns())
    groups = itertools.groupby(events, key=lambda event: _SEPARATOR in event.name())
    rounds = [list(group) for is_separator, group in groups if not is_separator]
    if len(rounds) != ROUNDS * len(rotations):
        raise RuntimeError(f"the profiler saw {len(rounds)} of {ROUNDS * len(rotations)} rounds")
    return [(_covered_nanoseconds(one) / 1e3 / calls, len(one) / calls) for one in rounds]


def measure(
    rotations: Sequence[Rotation], device: str, gpu_calls: int = GPU_CALLS_PER_ROUND
) -> list[Timing]:
    """The median time per call of each rotation.

    On a GPU that is the time for which the device is busy, and wall time is taken apart from it,
    since the profiler slows the host. On a host device the two are the same.
    """
    for call in itertools.chain.from_iterable(rotations):
        finish(call())
    if device != "cuda":
        walls = [_wall_microseconds(rotation, 1) for rotation in rotations]
        return [Timing(wall, wall) for wall in walls]
    walls = [_wall_microseconds(rotation, _WALL_FACTOR * gpu_calls) for rotation in rotations]
    rounds = _gpu_rounds(rotations, gpu_calls) if rotations else []
    medians = [
        sorted(rounds[start : start + ROUNDS])[ROUNDS // 2]
        for start in range(0, len(rounds), ROUNDS)
    ]
    return [Timing(busy, wall, launches) for (busy, launches), wall in zip(medians, walls)]


def torch_device(device: str) -> str:
    return "cuda" if device == "cuda" else "cpu"


def describe_machine(device: str, scale: float) -> dict[str, Any]:
    """The device's name and the speed of a large copy, counting bytes read and bytes written."""
    source = torch.ones(
        round(2**30 * min(scale, 1)), dtype=torch.uint8, device=torch_device(device)
    )
    target = torch.zeros_like(source)
    (copy,) = measure([[lambda: target.copy_(source)]], device)
    threads = torch.get_num_threads()
    name = torch.cuda.get_device_name() if device == "cuda" else f"{device}, {threads} threads"
    speed = 2 * source.nbytes / copy.microseconds
    print(f"{name}; a copy moves {speed / 1e3:.0f} GB/s", flush=True)
    return {"device": name, "torch": torch.__version__, "copy_bytes_per_us": speed}
