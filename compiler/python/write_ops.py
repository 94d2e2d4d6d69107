"""Writes `solder/_ops.py` and its stub, from the ops and dtypes that the built extension has.

Usage: write_ops.py FOLDER, where FOLDER holds the extension module.
"""

import importlib
import re
import sys
import textwrap
from pathlib import Path

NOTICE = '"""The ops and dtypes. Generated from the tables by write_ops.py."""'
# The functions that are also methods of a tensor, since NumPy's arrays have them.
METHODS = """
    all any argmax argmin argsort astype clip conj max mean min nonzero prod repeat round squeeze
    sum
"""
STUB_IMPORTS = """
import builtins
import collections.abc
import enum
import typing

from solder._core import Size, Tensor
from solder._core import _DTypeLike as DTypeLike
from solder._core import _Operand as Operand
"""


def stubs_of(name: str, docstring: str) -> list[str]:
    """From the signatures in a docstring by nanobind. The dtype `bool` hides Python's type."""
    text = re.sub(r"\bbool\b", "builtins.bool", docstring.replace("_core.", ""))
    text = re.sub(r"\(\*(\w+)", r"(*\1: typing.Any", text)
    signatures = [line for line in text.splitlines() if line.startswith(f"{name}(")]
    decorator = "@typing.overload\n" if len(signatures) > 1 else ""
    summary = docstring.partition("\n\n")[2]
    return [f"{decorator}def {signature}:\n    {summary!r}" for signature in signatures]


def as_method(stub: str) -> str:
    """A function's stub, with `self` as its first operand."""
    return textwrap.indent(re.sub(r"\(\w+: Operand", "(self", stub, count=1), "    ")


def main(folder: Path) -> None:
    sys.path.insert(0, str(folder))
    core = importlib.import_module("_core")
    ops = {name: op for name, op in vars(core.ops).items() if not name.startswith("_")}
    dtypes = [dtype.name for dtype in core.DType]
    exports = f"__all__ = {sorted([*ops, *dtypes])}"

    module = [NOTICE, "from solder._core import DType, ops", exports]
    module += [f"{name} = ops.{name}" for name in ops]
    module += [f"{name} = DType.{name}" for name in dtypes]
    module += [f"_METHODS = {METHODS.split()}"]
    (folder / "_ops.py").write_text("\n".join(module) + "\n")

    stub = [NOTICE, STUB_IMPORTS, exports, "class DType(enum.Enum):"]
    stub += [f"    {dtype.name} = {dtype.value}" for dtype in core.DType]
    stub += [line for name, op in ops.items() for line in stubs_of(name, op.__doc__)]
    stub += [f"{name}: DType" for name in dtypes]
    stub += ["_METHODS: list[str]", "class _TensorMethods:"]
    for name in METHODS.split():
        stub += map(as_method, stubs_of(name, ops[name].__doc__))
    (folder / "_ops.pyi").write_text("\n".join(stub) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
