"""DLPack with NumPy, PyTorch, JAX and CuPy, whose compilers share the process."""

import ctypes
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
    back = np.from_dlpack(tensor, copy=False)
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


def is_flagged_as_copy(capsule):
    get = ctypes.pythonapi["PyCapsule_GetPointer"]
    get.restype, get.argtypes = ctypes.POINTER(ctypes.c_uint64), [ctypes.py_object, ctypes.c_char_p]
    return get(capsule, b"dltensor_versioned")[3] & 2 != 0


def test_an_export_says_whether_it_is_a_copy():
    forward, backward = solder.from_dlpack(np.ones(3)), solder.from_dlpack(np.ones(3)[::-1])
    cases = [(forward, None), (forward, True), (backward, None), (backward, False)]
    capsules = [x.__dlpack__(max_version=(1, 0), copy=copy) for x, copy in cases]
    assert list(map(is_flagged_as_copy, capsules)) == [False, True, True, False]


@pytest.mark.parametrize(
    "use",
    [
        solder.asarray,
        solder.negative,
        lambda a: a + solder.arange(3),
        lambda a: solder.concat([a, a]),
        lambda a: solder.arange(3)[a],
        lambda a: solder.asarray(a, dtype=solder.float32),
        lambda a: solder.asarray(solder.from_dlpack(a), copy=True),
        solder.jit(lambda a: a),
    ],
)
@pytest.mark.parametrize("layout", [np.s_[:, :], np.s_[:1], np.s_[::-1, ::-1], np.s_[:, 1]])
def test_an_array_is_used_as_it_is_at_the_call(use, layout):
    array = (np.arange(9) % 3).reshape(3, 3).T[layout]
    expected, result = use(array.copy()).tolist(), use(array)
    array[...] = 1 - array % 2
    assert result.tolist() == expected


def test_a_pytorch_operand_is_used_as_it_is_at_the_call(device):
    torch = pytest.importorskip("torch")
    x = torch.arange(12.0, device=device).view(3, 4)
    parts = [x, x.t(), x[:, ::2], x[0].expand(5, 4)]
    expected, results = [(-part).tolist() for part in parts], list(map(solder.negative, parts))
    x.zero_()
    assert [result.tolist() for result in results] == expected


def test_sharing_is_asked_for():
    array = np.zeros(2)
    shared = [solder.from_dlpack(array), solder.asarray(array, copy=False)]
    array[0] = 1
    assert [x.tolist() for x in shared] == [[1, 0]] * 2
    for data, keywords in [([1], {}), (array, {"dtype": solder.int8})]:
        with pytest.raises(ValueError, match="copy=False"):
            solder.asarray(data, copy=False, **keywords)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(3, dtype=">i4"),
        np.array([(9, 0), (9, 1), (9, 2)], "i2,f8")["f1"],
        np.frombuffer(b"?" + np.arange(3, dtype="f4").tobytes(), "f4", offset=1),
    ],
    ids=["byte order", "field", "misaligned"],
)
def test_what_cannot_be_shared_is_still_an_operand(array):
    for use in (solder.asarray, solder.abs, solder.jit(solder.abs)):
        assert use(array).tolist() == [0, 1, 2]
    with pytest.raises((BufferError, solder.Error)):
        solder.from_dlpack(array)


def test_a_masked_array_is_refused():
    masked = np.ma.masked_less([1.0, 2.0], 2)
    for use in (solder.asarray, solder.from_dlpack, solder.sum, solder.jit(solder.sum)):
        with pytest.raises(TypeError, match="mask"):
            use(masked)
    with pytest.raises(TypeError, match="mask"):
        solder.asarray([[masked]])


def test_read_only_memory_is_exported_as_such_or_copied():
    array = np.frombuffer(b"abc", np.uint8)
    tensor = solder.from_dlpack(array)
    back = np.from_dlpack(tensor)
    assert np.shares_memory(back, array) and not back.flags.writeable
    assert np.from_dlpack(tensor, copy=True).flags.writeable
    assert np.from_dlpack(solder.asarray(array)).flags.writeable

    class OldConsumersView:
        def __dlpack__(self, **_):
            return tensor.__dlpack__()

    assert not np.shares_memory(np.from_dlpack(OldConsumersView()), array)
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__(copy=False)


def test_pytorch_is_spared_negative_strides():
    torch = pytest.importorskip("torch")
    array = np.arange(6).reshape(2, 3)[:, ::-1]
    assert torch.from_dlpack(solder.from_dlpack(array)).tolist() == array.tolist()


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
    if device == "cpu":
        assert not np.from_dlpack(solder.from_dlpack(x)).flags.writeable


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
