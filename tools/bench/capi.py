"""Solder's C API, on PyTorch tensors."""

import ctypes
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch

# DLPack's numbers for device types and type codes.
_DL_CPU, _DL_CUDA = 1, 2
_DL_INT, _DL_UINT, _DL_FLOAT, _DL_BFLOAT, _DL_BOOL = 0, 1, 2, 4, 6


class SolderError(Exception):
    """A call of the C API failed."""


class _Device(ctypes.Structure):
    _fields_ = (("type", ctypes.c_int32), ("index", ctypes.c_int32))


class _DataType(ctypes.Structure):
    _fields_ = (("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16))


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", _Device),
        ("ndim", ctypes.c_int32),
        ("dtype", _DataType),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def _type_code(dtype: torch.dtype) -> int:
    if dtype == torch.bool:
        return _DL_BOOL
    if dtype.is_floating_point:
        return _DL_BFLOAT if dtype == torch.bfloat16 else _DL_FLOAT
    return _DL_INT if dtype.is_signed else _DL_UINT


def _as_dlpack(tensors: Sequence[torch.Tensor]) -> ctypes.Array[_Tensor]:
    views = (_Tensor * len(tensors))()
    for view, tensor in zip(views, tensors):
        view.data = tensor.data_ptr()
        view.device = _Device(_DL_CUDA if tensor.is_cuda else _DL_CPU, tensor.device.index or 0)
        view.ndim = tensor.ndim
        view.dtype = _DataType(_type_code(tensor.dtype), tensor.itemsize * 8, 1)
        view.shape = (ctypes.c_int64 * tensor.ndim)(*tensor.shape)
        view.strides = (ctypes.c_int64 * tensor.ndim)(*tensor.stride())
    return views


class Library:
    """A loaded libsolder.so. Its calls release the GIL, so threads can compile in parallel."""

    def __init__(self, path: Path) -> None:
        self.c = ctypes.CDLL(str(path))
        self.c.solder_last_error.restype = ctypes.c_char_p
        self.c.solder_program_plan.restype = ctypes.c_char_p
        self.c.solder_program_explain.restype = ctypes.c_char_p

    def check(self, status: int) -> None:
        if status:
            raise SolderError(self.c.solder_last_error().decode(errors="replace"))


class Program:
    """A trace on a device. It runs on the default stream, which is also PyTorch's."""

    def __init__(self, library: Library, trace: str, device: str, options: str = "") -> None:
        self._library = library
        self._handle = ctypes.c_void_p()
        self._arguments: list[object] = []
        library.check(
            library.c.solder_program_create_with_options(
                trace.encode(), device.encode(), options.encode(), ctypes.byref(self._handle)
            )
        )

    def __del__(self) -> None:
        if self._handle:
            self._library.c.solder_program_destroy(self._handle)

    def call_with(
        self, inputs: Sequence[torch.Tensor], outputs: Sequence[torch.Tensor]
    ) -> Callable[[], Sequence[torch.Tensor]]:
        """A function that runs the program on these tensors and returns `outputs`."""
        arguments: list[object] = [self._handle]
        for tensors in (inputs, outputs):
            arguments += [_as_dlpack(tensors), ctypes.c_size_t(len(tensors))]
        self._arguments = arguments

        def call(_alive: object = inputs) -> Sequence[torch.Tensor]:
            self._library.check(self._library.c.solder_program_run(*arguments, None))
            return outputs

        return call

    def plan(self) -> dict[str, Any]:
        return json.loads(self._library.c.solder_program_plan(self._handle))

    def explained(self, field: str) -> list[str]:
        """Each kernel's values of a field such as "schedule", for the latest tensors."""
        text = self._library.c.solder_program_explain(*self._arguments)
        self._library.check(text is None)
        return re.findall(rf"^ +{field}: (.*)$", text.decode(), re.MULTILINE)
