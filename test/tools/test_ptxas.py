"""NVIDIA's assembler accepts the PTX for each kind of kernel and architecture."""

import os
import re
import subprocess
from pathlib import Path

import pytest

PTXAS = os.environ.get("SOLDER_PTXAS", "")
if not os.path.exists(PTXAS):
    pytest.skip("needs ptxas", allow_module_level=True)

FUNCTIONS = ["sqrt", "expm1", "log1p", "sin", "tan", "tanh", "erf", "sigmoid", "round"]


def functions(solder, dtype):
    ops = [(name, name, ["x"], {}) for name in FUNCTIONS] + [("pow", "pow", ["x", "x"], {})]
    return solder.trace([("x", dtype, [4096])], ops, [op[0] for op in ops])


def one_op(op, shape, dtype="f32", **attributes):
    return lambda solder: solder.trace([("x", dtype, shape)], [("y", op, ["x"], attributes)])


PROGRAMS = {
    "f16 functions": lambda solder: functions(solder, "f16"),
    "f64 functions": lambda solder: functions(solder, "f64"),
    "short rows": lambda solder: solder.softmax(["rows", 24]),
    "odd rows": lambda solder: solder.softmax([2048, 50257], "bf16"),
    "long rows": lambda solder: solder.softmax([1024, 262144], "bf16"),
    "columns": lambda solder: solder.softmax([2048, 4096], axis=0),
    "one row": lambda solder: solder.softmax([1 << 22]),
    "column sums": one_op("sum", [65536, 1024], "i8", axes=[0]),
    "argmax": one_op("argmax", [8, 128256], axis=1),
    "variance": one_op("var", [1 << 24], "f64"),
    "transpose": one_op("permute_dims", [4096, 4096], "bf16", axes=[1, 0]),
}


@pytest.mark.parametrize("architecture", ["sm_80", "sm_89", "sm_90", "sm_120"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_assembles(solder, name, architecture):
    if architecture not in subprocess.run([PTXAS, "--help"], capture_output=True, text=True).stdout:
        pytest.skip(f"this ptxas doesn't know {architecture}")
    ptx = solder("dump", PROGRAMS[name](solder), f"--arch={architecture}")
    # A program may have several modules, each of which starts with its version.
    for module in re.split(r"(?m)^(?=\.version)", ptx)[1:]:
        Path("kernel.ptx").write_text(module)
        command = [PTXAS, f"--gpu-name={architecture}", "kernel.ptx", "-o", "kernel.cubin"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
    assert Path("kernel.cubin").read_bytes().startswith(b"\x7fELF")
