"""Forks, signals, memory and exit. Each case has a process of its own."""

import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np

def deep(x, layers=150):
    for _ in range(layers):
        x = solder.sin(x) + solder.max(x, 0, keepdims=True)
    return x

def compilations():
    import ctypes
    library = ctypes.CDLL(solder._core.__file__)
    count = ctypes.c_int64()
    assert library.solder_counter(b"compilations", ctypes.byref(count)) == 0
    return count.value

def wait_for_compilation(before):
    while compilations() == before:
        time.sleep(0.001)

def start_compiling(work, **options):
    before, thread = compilations(), threading.Thread(target=work, **options)
    thread.start()
    wait_for_compilation(before)
    return thread

def interrupt_once_compiling():
    def interrupt():
        wait_for_compilation(0)
        os.kill(os.getpid(), signal.SIGALRM)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    threading.Thread(target=interrupt, daemon=True).start()

def in_child(work):
    child = os.fork()
    if child == 0:
        signal.alarm(100)
        os._exit(0 if work() else 1)
    assert os.waitpid(child, 0)[1] == 0
"""
WITH_SOLDER = 'import solder\nx = solder.asarray(np.ones((4, 16), "f4"))\n'


def run(program, start=WITH_SOLDER):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + start + textwrap.dedent(program)],
        env=os.environ | {"SOLDER_CACHE_MAX_MB": "0", "SOLDER_DEVICE": "cpu"},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("start", ["import solder\n", ""], ids=["before", "after"])
def test_a_child_of_a_user_of_openmp_whenever_it_imported_solder(start):
    pytest.importorskip("torch")
    program = """
        import torch
        torch.set_num_threads(2)
        torch.ones(1 << 21).sin()
        def total():
            import solder
            return solder.sum(solder.asarray(np.ones((1000, 1000), "f4")) + 1).item() == 2e6
        in_child(total)
    """
    run(program, start)


@pytest.mark.parametrize("call", ["pending.numpy()", "function(x).numpy()"])
def test_a_child_finishes_what_another_thread_was_compiling(call):
    run(f"""
        pending, function = deep(x, 40), solder.jit(lambda x: deep(x, 40))
        start_compiling(lambda: {call})
        in_child(lambda: np.isfinite({call}).all())
    """)


def test_forks_amid_warm_calls():
    run("""
        double = solder.jit(lambda x: x * 2)
        def work():
            return double(x + 1).numpy().min() == 4
        def repeat():
            while True:
                work()
        work()
        for _ in range(2):
            threading.Thread(target=repeat, daemon=True).start()
        for _ in range(50):
            in_child(work)
    """)


@pytest.mark.parametrize(
    "slow", ["captured.numpy", "lambda: solder.jit(lambda y: y + captured)(x)"]
)
def test_warm_calls_go_on_while_another_thread_compiles(slow):
    run(f"""
        double, captured = solder.jit(lambda x: x * 2), deep(x, 1000)
        def warm():
            assert double(x + 1).numpy().min() == 4
        warm()
        thread = start_compiling({slow}, daemon=True)
        for _ in range(20):
            warm()
        assert thread.is_alive() and compilations() == 3
    """)


@pytest.mark.parametrize("is_shared", [False, True], ids=["its own", "another thread's"])
def test_a_signal_ends_the_wait_for_a_compilation(is_shared):
    run(f"""
        slow = deep(x, 1000)
        if {is_shared}:
            start_compiling(slow.numpy, daemon=True)
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            slow.numpy()
        except KeyboardInterrupt:
            assert '"sin"' in solder.save_trace(slow), "it is no longer pending"
            assert (x + 1).numpy().min() == 2
        else:
            sys.exit("it was not interrupted")
    """)


def test_an_interrupted_call_can_be_made_again():
    run("""
        function = solder.jit(lambda x: deep(x, 1000))
        interrupt_once_compiling()
        try:
            function(x)
        except KeyboardInterrupt:
            pass
        else:
            sys.exit("it was not interrupted")
        expected = np.float32(1)
        for _ in range(1000):
            expected += np.sin(expected)
        np.testing.assert_allclose(function(x), expected, 1e-5)
    """)


@pytest.mark.parametrize("seconds", [0, 0.01, 0.03, 0.1])
def test_exit_while_a_daemon_thread_traces_and_compiles(seconds):
    run(f"""
        def work():
            for layers in range(1, 1000):
                solder.jit(deep)(x, layers=layers)
        start_compiling(work, daemon=True)
        time.sleep({seconds})
    """)


def test_exit_while_a_daemon_thread_runs_python_code_under_a_call():
    run("""
        inside = threading.Event()
        class Slow:
            __dlpack__ = None
            def __dlpack_device__(self):
                inside.set()
                while True:
                    time.sleep(0.0001)
        threading.Thread(target=solder.from_dlpack, args=[Slow()], daemon=True).start()
        inside.wait()
    """)


@pytest.mark.parametrize("spare_mib", [80, 150])
def test_a_compilation_that_runs_out_of_memory_gives_it_back(spare_mib):
    run(f"""
        import resource
        def shuffles(y):
            for step in range(60):
                halves = solder.reshape(y, (-1, 2, 2 ** (step % 9)))
                top, bottom = halves[:, :1], halves[:, 1:]
                y = solder.reshape(solder.concat([top * bottom, top - bottom], 1), (-1,))
            return y
        wide = solder.asarray(np.ones(512, "f4"))
        (x + 1).numpy()
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + ({spare_mib} << 20), -1))
        try:
            solder.jit(shuffles)(wide)
        except MemoryError:
            pass
        assert solder.sum(x * 3).item() == 192
    """)


def test_a_warm_call_takes_the_pages_of_the_last_result():
    run("""
        import resource
        parts = [solder.asarray(np.ones(1 << 21, "f4")) for _ in range(2)]
        join = solder.jit(lambda *xs: solder.concat([solder.tanh(x) for x in xs]))
        def new_pages(calls):
            before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
            for _ in range(calls):
                join(*parts)
            return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
        new_pages(3)
        assert new_pages(8) < 2 * (1 << 24) // resource.getpagesize()
    """)
