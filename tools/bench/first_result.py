#!/usr/bin/env python3
"""Times a new process's first softmax, with cold caches and then from the disk cache.

The clock starts once CUDA has a context and the tensors exist, and covers loading the library.
"""

import argparse
import ctypes as c
import itertools
import json
import os
import statistics
import struct
import subprocess
import sys
import tempfile
import time

SHAPE = (64, 1024)
TRACE = {
    "version": 1,
    "inputs": [{"name": "x", "dtype": "f32", "shape": SHAPE}],
    "ops": [
        {"out": "top", "op": "max", "args": ["x"], "axes": [-1], "keepdims": True},
        {"out": "d", "op": "subtract", "args": ["x", "top"]},
        {"out": "e", "op": "exp", "args": ["d"]},
        {"out": "total", "op": "sum", "args": ["e"], "axes": [-1], "keepdims": True},
        {"out": "y", "op": "divide", "args": ["e", "total"]},
    ],
    "outputs": ["y"],
}
STAGES = ("load library", "create", "run", "wait")


def start_cuda(size: int) -> int:
    """Makes a context, and gives the address of `size` zeroed bytes."""
    cuda = c.CDLL("libcuda.so.1")
    context, address = c.c_void_p(), c.c_uint64()
    if (
        cuda.cuInit(0)
        or cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0)
        or cuda.cuCtxSetCurrent(context)
        or cuda.cuMemAlloc_v2(c.byref(address), c.c_size_t(size))
        or cuda.cuMemsetD8_v2(address, 0, c.c_size_t(size))
        or cuda.cuCtxSynchronize()
    ):
        sys.exit("CUDA did not start")
    return address.value


def time_stages(library: str, device: str) -> list[float]:
    size = SHAPE[0] * SHAPE[1] * 4
    host, shape = c.create_string_buffer(2 * size), (c.c_int64 * 2)(*SHAPE)
    base, kind = (start_cuda(2 * size), 2) if device == "cuda" else (c.addressof(host), 1)
    # Two dense f32 DLTensors.
    x, y = (
        struct.pack("PiiiBBHPPQ", address, kind, 0, 2, 2, 32, 1, c.addressof(shape), 0, 0)
        for address in (base, base + size)
    )
    trace, program, one = json.dumps(TRACE).encode(), c.c_void_p(), c.c_size_t(1)

    marks = [time.perf_counter()]
    solder = c.CDLL(library)
    marks.append(time.perf_counter())
    solder.solder_last_error.restype = c.c_char_p
    for function, *arguments in (
        (solder.solder_program_create, trace, device.encode(), c.byref(program)),
        (solder.solder_program_run, program, x, one, y, one, None),
        (solder.solder_program_synchronize, program, None),
    ):
        if function(*arguments):
            sys.exit(solder.solder_last_error().decode())
        marks.append(time.perf_counter())
    return [(end - start) * 1e3 for start, end in itertools.pairwise(marks)]


def run_process(cache: str) -> list[float]:
    environment = os.environ | {"SOLDER_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
    output = subprocess.check_output([sys.executable, *sys.argv, "--once"], env=environment)
    return list(json.loads(output))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", default="build/lib/libsolder.so")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.once:
        print(json.dumps(time_stages(args.library, args.device)))
        return

    rows: dict[str, list[list[float]]] = {"cold": [], "disk cache": []}
    for _ in range(args.rounds):
        with tempfile.TemporaryDirectory() as cache:
            for runs in rows.values():
                stages = run_process(cache)
                runs.append([*stages, sum(stages)])
    print(f"{'median ms':12}" + "".join(f"{name:>14}" for name in (*STAGES, "total")))
    for name, runs in rows.items():
        medians = (statistics.median(column) for column in zip(*runs, strict=True))
        print(f"{name:12}" + "".join(f"{median:14.2f}" for median in medians))


if __name__ == "__main__":
    main()
