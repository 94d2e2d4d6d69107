"""`solder.jit`, and Python's threads."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import solder


def data(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


def test_traces_once_while_numbers_change(device):
    traced = []

    @solder.jit
    def scaled_norm(x, scale):
        """Its own docstring."""
        traced.append(x.shape)
        return scale * solder.sqrt(solder.sum(x * x, -1))

    x = solder.asarray(data(3, 5), device=device)
    for scale in (0.5, 2.0, -3.0):
        assert_allclose(scaled_norm(x, scale), scale * np.linalg.norm(data(3, 5), axis=-1), 1e-5)
    assert traced == [(3, 5)]
    assert scaled_norm.__doc__ == "Its own docstring."
    assert "1 kernel" in scaled_norm.explain(x, 1.0)


def test_keywords_are_constants():
    total = solder.jit(lambda x, axis: solder.sum(x, axis))
    for axis in (0, 1, 0):
        assert_allclose(total(data(3, 5), axis=axis), data(3, 5).sum(axis), 1e-5)


def test_varying_sizes_stay_symbolic():
    traced = []

    @solder.jit(varying=[(0, 0)])
    def differences(x):
        traced.append(None)
        rows, columns = x.shape
        return solder.reshape(x[1:] - x[:-1], [(rows - 1) * columns]), x[-1]

    for rows in (4, 9, 30):
        flat, last = differences(data(rows, 3))
        assert_allclose(flat, np.diff(data(rows, 3), axis=0).ravel(), 1e-5)
        assert_allclose(last, data(rows, 3)[-1])
    assert len(traced) == 1


@pytest.mark.parametrize(
    "body",
    [
        lambda xp, x, w: x[:1] * w,
        lambda xp, x, w: x[-1:] + x,
        lambda xp, x, w: xp.broadcast_to(x[2:3], (3, 4)) - w,
        lambda xp, x, w: xp.where(w > 0, x[::100], w),
        lambda xp, x, w: x[: x.shape[0] - 7] * 2,
        lambda xp, x, w: xp.reshape(x, (x.shape[0] // 2, -1)),
    ],
)
def test_what_works_at_a_fixed_size_works_once_it_has_changed(body):
    function, w = solder.jit(lambda x, w: body(solder, x, w)), data(3, 4)
    for rows in (4, 6, 10):
        assert_allclose(function(data(rows, 4), w), body(np, data(rows, 4), w), 1e-6, strict=True)


def test_an_error_at_a_changed_size_names_the_real_sizes():
    function = solder.jit(lambda x: x + solder.arange(4))
    function(data(4))
    with pytest.raises(solder.Error, match=r"cannot broadcast \[5\] with \[4\]"):
        function(data(5))


def test_a_size_used_as_a_number_is_never_stale():
    function = solder.jit(lambda x: x * x.shape[0] ** -0.5 + 1.0 * len(x), varying=[(0, 0)])
    for rows in (4, 9):
        assert_allclose(function(data(rows)), data(rows) * rows**-0.5 + rows, 1e-5)


def test_calls_nest_and_keep_their_result_type():
    inner = solder.jit(lambda x: [x + 1, x * 2])
    outer = solder.jit(lambda x: tuple(inner(x)))
    results = inner(np.ones(1)), outer(np.ones(1))
    assert [type(result) for result in results] == [list, tuple]
    assert [y.item() for result in results for y in result] == [2, 2, 2, 2]


def test_errors_pass_through_and_leave_it_usable():
    @solder.jit
    def only_vectors(x):
        if x.ndim != 1:
            raise KeyError("not a vector")
        return -x

    with pytest.raises(KeyError, match="not a vector"):
        only_vectors(data(2, 2))
    assert_allclose(only_vectors(data(2)), -data(2))
    with pytest.raises(TypeError, match="returns a tensor"):
        solder.jit(lambda x: 3)(data(2))
    with pytest.raises(TypeError, match="by position"):
        only_vectors(object())
    with pytest.raises(solder.Error, match="fuson"):
        solder.jit(fuson=False)


def test_threads_share_a_function(device):
    function = solder.jit(solder.nn.softmax)

    def total(rows):
        return float(solder.sum(function(solder.asarray(data(rows, 7), device=device))))

    with ThreadPoolExecutor(4) as pool:
        assert_allclose(list(pool.map(total, [1, 2, 3] * 8)), [1, 2, 3] * 8, 1e-5)


def test_other_threads_run_while_it_compiles():
    """With a switch interval this long, only a call that drops the GIL lets the other thread in."""
    function = solder.jit(lambda x: solder.nn.log_softmax(x) * 1.2345, disk_cache=False)
    x, ticks, done = solder.asarray(data(5, 129)), [], threading.Event()

    def tick():
        while not done.is_set():
            ticks.append(None)
            time.sleep(1e-4)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    thread = threading.Thread(target=tick)
    try:
        thread.start()
        before = len(ticks)
        function(x)
        during = len(ticks) - before
    finally:
        done.set()
        sys.setswitchinterval(interval)
        thread.join()
    assert during > 0


def test_constants_that_compare_equal_get_their_own_traces():
    scaled = solder.jit(lambda x, *, by: x * by[0])
    x = np.array([100], np.int8)
    assert [scaled(x, by=by).item() for by in [(2,), (2.0,)]] == [-56, 200]
    inverse = solder.jit(lambda x, *, zero: x / zero)
    assert [inverse(x, zero=zero).item() for zero in (0.0, -0.0)] == [np.inf, -np.inf]


def test_a_traced_tensor_unpacks_and_its_sizes_shift():
    @solder.jit
    def mixed(x):
        first, second = x
        return first * second + (abs(x.shape[1]) >> 1)

    assert mixed(np.full((2, 4), 3, np.float32)).tolist() == [11] * 4
    with pytest.raises(TypeError, match="no length"):
        list(solder.asarray(1.0))


def test_threads_may_read_one_pending_tensor():
    x = solder.asarray(np.zeros(200_000, np.float32))
    with ThreadPoolExecutor(4) as pool:
        for i in range(100):
            y = solder.exp(x) + i
            assert [z[0] for z in pool.map(solder.Tensor.numpy, [y] * 4)] == [i + 1] * 4


def test_threads_may_record_from_a_tensor_that_another_evaluates():
    with ThreadPoolExecutor(4) as pool:
        for i in range(100):
            y = solder.asarray(np.zeros(100_000, np.float32)) + i
            results = pool.map(lambda k, y=y: (y * k if k > 1 else y).numpy(), [1, 2, 1, 3])
            assert [set(z[::999]) for z in results] == [{i}, {2 * i}, {i}, {3 * i}]


def test_a_daemon_thread_lets_the_process_exit():
    program = """if True:
        import threading, time, numpy, solder
        def work():
            while True:
                (solder.asarray(numpy.ones(8, "f4")) + 1).numpy()
        threading.Thread(target=work, daemon=True).start()
        time.sleep(0.5)"""
    assert subprocess.run([sys.executable, "-c", program], timeout=60, check=False).returncode == 0
