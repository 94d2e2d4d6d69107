"""Array namespaces, so that one function runs in Solder, PyTorch and JAX.

A workload takes a namespace `xp` and its arrays. It uses Python's operators and slices, and
functions of the array API standard, whose names Solder's ops share. Dtypes are Solder's names.
"""

import json
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

Array = Any
Namespace = Any

DTYPE_NAMES = {
    "u8": "uint8",
    "i8": "int8",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
}


def torch_dtype(name: str) -> torch.dtype:
    return getattr(torch, DTYPE_NAMES[name])


def _operator(op: str, swapped: bool = False) -> Callable[["Recorded", Any], "Recorded"]:
    return lambda x, y: x.recorder.record(op, *((y, x) if swapped else (x, y)))


class Recorded:
    """A name in a trace."""

    def __init__(self, recorder: "Recorder", name: str) -> None:
        self.recorder = recorder
        self.name = name

    __add__ = _operator("add")
    __sub__ = _operator("subtract")
    __mul__ = _operator("multiply")
    __truediv__ = _operator("divide")
    __gt__ = _operator("greater")
    __ge__ = _operator("greater_equal")
    __radd__ = _operator("add", swapped=True)
    __rsub__ = _operator("subtract", swapped=True)
    __rmul__ = _operator("multiply", swapped=True)

    def __neg__(self) -> "Recorded":
        return self.recorder.record("negative", self)

    def __getitem__(self, parts: tuple[slice, ...]) -> "Recorded":
        result = self
        for axis, part in enumerate(parts):
            if part != slice(None):
                result = self.recorder.record(
                    "slice", result, axis=axis, start=part.start, stop=part.stop, step=1
                )
        return result


class Recorder:
    """The namespace that writes a Solder trace."""

    def __init__(self) -> None:
        self.ops: list[dict[str, Any]] = []

    def __getattr__(self, op: str) -> Callable[..., Recorded]:
        return partial(self.record, op)

    def record(self, op: str, *args: Any, **attributes: Any) -> Recorded:
        if "axis" in attributes and op in ("sum", "mean", "max", "min", "logsumexp"):
            axis = attributes.pop("axis")
            attributes["axes"] = axis if isinstance(axis, tuple) else [axis]
        operands = [self._spell(arg) for arg in args]
        name = f"{op}{len(self.ops)}"
        self.ops.append({"out": name, "op": op, "args": operands, **attributes})
        return Recorded(self, name)

    def concat(self, arrays: Sequence[Recorded], axis: int) -> Recorded:
        return self.record("concat", *arrays, axis=axis)

    @staticmethod
    def _spell(arg: Recorded | float) -> str | float:
        if isinstance(arg, Recorded):
            return arg.name
        return arg if math.isfinite(arg) else str(arg)


def record_trace(
    function: Callable[..., Sequence[Array]], inputs: Sequence[tuple[str, Sequence[int]]]
) -> str:
    """The JSON trace of `function`, for inputs of these dtypes and shapes."""
    recorder = Recorder()
    declared = [
        {"name": f"in{index}", "dtype": dtype, "shape": shape}
        for index, (dtype, shape) in enumerate(inputs)
    ]
    results = function(recorder, *(Recorded(recorder, str(entry["name"])) for entry in declared))
    outputs = [result.name for result in results]
    return json.dumps({"version": 1, "inputs": declared, "ops": recorder.ops, "outputs": outputs})


class Torch:
    """PyTorch's namespace. With `exact`, every cast to a float is to float64."""

    def __init__(self, device: str, exact: bool = False) -> None:
        self.device = device
        self.exact = exact
        self.max, self.min, self.equal = torch.amax, torch.amin, torch.eq
        self.maximum = torch.clamp_min

    def __getattr__(self, name: str) -> Any:
        return getattr(torch, name)

    def astype(self, x: Array, dtype: str) -> Array:
        target = torch_dtype(dtype)
        return x.to(torch.float64 if self.exact and target.is_floating_point else target)

    def arange(self, stop: int, dtype: str) -> Array:
        return torch.arange(stop, dtype=torch_dtype(dtype), device=self.device)

    def concat(self, arrays: Sequence[Array], axis: int) -> Array:
        return torch.cat(arrays, axis)

    def permute_dims(self, x: Array, axes: Sequence[int]) -> Array:
        return x.permute(axes)

    def flip(self, x: Array, axes: Sequence[int]) -> Array:
        return x.flip(axes)

    def roll(self, x: Array, shifts: Sequence[int], axes: Sequence[int]) -> Array:
        return x.roll(shifts, axes)

    def pad(self, x: Array, axis: int, before: int, after: int) -> Array:
        return torch.nn.functional.pad(x, [0, 0] * (x.ndim - 1 - axis) + [before, after])

    def slice_update(self, x: Array, part: Array, axis: int, start: int) -> Array:
        return x.slice_scatter(part, axis, start, start + part.shape[axis])

    def take(self, x: Array, indices: Array, axis: int) -> Array:
        return x.index_select(axis, indices)

    def take_along_axis(self, x: Array, indices: Array, axis: int) -> Array:
        return x.gather(axis, indices)


class Jax:
    """JAX's namespace."""

    def __init__(self) -> None:
        import jax

        jax.config.update("jax_enable_x64", True)  # Indices are 64 bits wide for everyone.
        self.jnp = jax.numpy
        self.erf, self.rsqrt = jax.lax.erf, jax.lax.rsqrt
        self.sigmoid, self.logsumexp = jax.nn.sigmoid, jax.nn.logsumexp

    def __getattr__(self, name: str) -> Any:
        return getattr(self.jnp, name)

    def astype(self, x: Array, dtype: str) -> Array:
        return x.astype(DTYPE_NAMES[dtype])

    def arange(self, stop: int, dtype: str) -> Array:
        return self.jnp.arange(stop, dtype=DTYPE_NAMES[dtype])

    def permute_dims(self, x: Array, axes: Sequence[int]) -> Array:
        return self.jnp.transpose(x, axes)
