"""DLPack with NumPy, PyTorch, JAX and CuPy, whose compilers share the process."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import solder

on_gpu = pytest.mark.parametrize("device", ["cuda"], indirect=True)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "uint64", "float16", "float64"])
def test_numpy_shares_memory_both_ways(dtype):
    array = np.arange(24).astype(dtype).reshape(4, 6)[::-1, 1::2]
    tensor = solder.from_dlpack(array)
    assert tensor.dtype.name == dtype
    back = np.from_dlpack(tensor)
    assert (back.ctypes.data, back.strides) == (array.ctypes.data, array.strides)
    assert_array_equal(np.from_dlpack(solder.flip(tensor)), np.flip(array), strict=True)


def test_read_only_empty_and_rank_0_arrays():
    assert solder.sum(np.broadcast_to(np.arange(3), (2, 3))).item() == 6
    assert np.from_dlpack(solder.from_dlpack(np.ones((0, 3))) + 1).shape == (0, 3)
    assert np.from_dlpack(solder.from_dlpack(np.array(2.0)) + 1) == 3


def test_a_copy_is_made_only_on_request():
    tensor = solder.asarray(np.zeros(3)) + 1
    np.from_dlpack(tensor, copy=True)[0] = 5
    np.from_dlpack(tensor)[1] = 7
    assert tensor.tolist() == [1, 7, 1]


def test_memory_lives_as_long_as_it_is_needed():
    array = np.arange(3.0)
    alive = weakref.ref(array)
    pending = solder.from_dlpack(array) * 2
    del array
    gc.collect()
    assert alive() is not None
    result = np.from_dlpack(pending)
    del pending
    gc.collect()
    assert alive() is None
    assert result.tolist() == [0, 2, 4]


def test_pytorch(device):
    torch = pytest.importorskip("torch")
    x = torch.arange(12, dtype=torch.bfloat16, device=device).view(3, 4).t()
    tensor = solder.from_dlpack(x)
    assert torch.from_dlpack(tensor).data_ptr() == x.data_ptr()
    torch.testing.assert_close(torch.from_dlpack(tensor * 2), x * 2)
    assert_array_equal(np.from_dlpack(tensor > 5, device="cpu"), (x > 5).cpu())


def test_jax_and_its_compiler(device):
    jax = pytest.importorskip("jax")
    if device == "cuda" and jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU support here")
    x = jax.device_put(np.linspace(-1, 1, 64, dtype=np.float32), jax.devices(device)[0])
    tensor = solder.from_dlpack(jax.jit(jax.numpy.sin)(x))
    result = jax.numpy.from_dlpack(solder.nn.softmax(tensor))
    assert_allclose(result, jax.jit(lambda x: jax.nn.softmax(jax.numpy.sin(x)))(x), 1e-5)
    assert (
        jax.numpy.from_dlpack(solder.from_dlpack(x)).unsafe_buffer_pointer()
        == x.unsafe_buffer_pointer()
    )


def test_tritons_compiler(tmp_path, monkeypatch):
    """Compiles for a GPU, which it doesn't need, between two of Solder's compilations."""
    triton = pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))

    @triton.jit
    def kernel(pointer):
        triton.language.store(pointer, 1.0)

    function = solder.jit(lambda x, k: x * k, disk_cache=False)
    assert function(np.ones(1), k=1.25).item() == 1.25
    source = triton.compiler.ASTSource(kernel, {"pointer": "*fp32"})
    assert (
        ".entry kernel"
        in triton.compile(source, triton.backends.compiler.GPUTarget("cuda", 90, 32)).asm["ptx"]
    )
    assert function(np.ones(1), k=1.75).item() == 1.75


@on_gpu
def test_solder_waits_for_the_producers_stream(device):
    torch = pytest.importorskip("torch")
    double = solder.jit(lambda x: x * 2)
    x = torch.zeros(1 << 20, device=device)
    double(x)
    x.add_(0)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        result = double(x.add_(1))
    assert_array_equal(result, 2)


@on_gpu
def test_the_consumers_stream_waits_for_solder(device):
    torch = pytest.importorskip("torch")
    shift = solder.jit(solder.add)
    x = solder.full([1 << 20], 1.0, device=device)
    assert torch.from_dlpack(shift(x, 1.0)).min() == 2
    torch.cuda._sleep(100_000_000)  # In the default stream, which is Solder's.
    result = shift(x, 4.0)
    with torch.cuda.stream(torch.cuda.Stream()):
        assert torch.from_dlpack(result).min() == 5


@on_gpu
def test_cupy(device):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.arange(1 << 20, dtype=cupy.float32)
        tensor = solder.from_dlpack(x)
        assert cupy.from_dlpack(tensor).data.ptr == x.data.ptr
        assert bool((cupy.from_dlpack(tensor + 1) == x + 1).all())


def test_a_negated_view_of_pytorchs_keeps_its_sign():
    torch = pytest.importorskip("torch")
    assert solder.from_dlpack(torch.tensor([1 + 2j]).conj().imag).tolist() == [-2]
