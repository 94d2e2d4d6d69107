"""Messages and profilers lead back to the line that an op was written on."""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import solder
import solder.torch

LINES = Path(__file__).read_text().splitlines()


def at(marker):
    """The place of the line that ends in this comment."""
    (number,) = (n for n, line in enumerate(LINES, 1) if line.endswith(f"# {marker}"))
    return f"at {__file__}:{number}"


def message_of(work):
    with pytest.raises(solder.Error) as caught:
        work()
    return str(caught.value)


def model(table, tokens, weights, *, temperature=0.5):
    with solder.named_scope("embed"):
        x = table[tokens]  # token
        x = x + table[solder.zeros_like(tokens)]
    with solder.named_scope("block"):
        centred = x - solder.mean(x, -1, keepdims=True)
        x = centred * solder.rsqrt(solder.mean(centred * centred, -1, keepdims=True) + 1e-5)
        with solder.named_scope("gate"):
            x = solder.tanh(x) * solder.sqrt(weights)  # root
            x = x * (1 + solder.erf(x * 0.7071)) / 2
        x = solder.where(x > 0, x, solder.expm1(x))
    scores = x / temperature  # temperature
    e = solder.exp(scores - solder.max(scores, -1, keepdims=True))
    chances = e / solder.sum(e, -1, keepdims=True)
    return -solder.sum(chances * solder.log(chances + 1e-9), -1)


def inputs(device, token=3, weight=2.0):
    table = np.random.default_rng(0).normal(size=(10, 16)).astype("f4")
    weights = np.r_[np.ones(15), weight].astype("f4")
    return [solder.asarray(x, device=device) for x in (table, np.array([1, token, 2]), weights)]


def test_the_model_has_thirty_ops():
    assert len(json.loads(solder.save_trace(model(*inputs("cpu"))))["ops"]) >= 30


def test_explain_has_the_lines_and_scopes(any_device):
    function, arguments = solder.jit(model), inputs(any_device)
    assert re.search(r"scopes: .*block/gate", function.explain(*arguments))
    assert f"source: {__file__}:" in solder.explain(model(*arguments))
    kernels = json.loads(function.explain_json(*arguments))["kernels"]
    origins = [origin for kernel in kernels for origin in kernel["origins"]]
    assert (at("root"), "block/gate") in [
        (f"at {o['file']}:{o['line']}", o["scope"]) for o in origins
    ]


def test_a_planted_nan_is_named(any_device):
    checked = solder.jit(model, check_finite=True)
    good = inputs(any_device)
    np.testing.assert_array_equal(checked(*good).numpy(), solder.jit(model)(*good).numpy())
    message = message_of(lambda: checked(*inputs(any_device, weight=-1)))
    assert message.startswith(f"sqrt {at('root')} in block/gate: it made a NaN")


@pytest.mark.parametrize("wrap", [solder.jit, lambda f: f], ids=["jit", "lazy"])
@pytest.mark.parametrize("token", [12, -11, 2**40])
def test_a_planted_index_is_named(any_device, wrap, token):
    message = message_of(lambda: wrap(model)(*inputs(any_device, token)).numpy())
    assert (
        f"{at('token')} in embed: index {token} is out of range for an axis of size 10" in message
    )


def logged(program, **environment):
    start = "import numpy as np, solder\nfrom test_debugging import inputs, model\n"
    path = os.pathsep.join([os.path.dirname(__file__), os.environ.get("PYTHONPATH", "")])
    settings = {"SOLDER_LOG": "compiles", "SOLDER_CACHE_MAX_MB": "0", "SOLDER_DEVICE": "cpu"}
    done = subprocess.run(
        [sys.executable, "-c", start + program],
        env=os.environ | settings | {"PYTHONPATH": path} | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    return re.findall(r"solder: plan (\d+ .*)\n  because (.*)", done.stderr)


def test_the_log_says_why_each_plan_was_compiled(tmp_path):
    program = """
f, (table, tokens, weights) = solder.jit(model), inputs("cpu")
for temperature in (0.5, 0.5, 0.25):
    f(table, tokens, weights, temperature=temperature)
f(table, np.array([1, 2]), weights, temperature=0.25)
f(table, tokens, np.ones(32, "f4")[::2])
f(table, tokens, np.ones(17, "f4")[1:])
solder.jit(model, one_pass=False)(table, tokens, weights, temperature=0.25)
solder.jit(solder.cos)(table)
"""
    cache = {"SOLDER_CACHE_MAX_MB": "64", "SOLDER_CACHE_DIR": str(tmp_path)}
    plans, reasons = zip(*logged(program, **cache), strict=True)
    assert re.fullmatch(
        r"1 compiled in [\d.]+ ms: \d+ ops at .*:\d.* in .*, as .* on cpu", plans[0]
    )
    assert reasons[0] == reasons[-1] == "these ops are new"
    assert reasons[1] == (
        f"it is like plan 1, but the constant 0.5 is now 0.25, for divide {at('temperature')}"
    )
    assert "input 1 was i64[3] and is now i64[n0], for " in reasons[2]
    assert at("token") in reasons[2]
    assert reasons[3] == "these ops have 1 plan, but input 2 ('x2') now has the strides [2]"
    assert re.search(r"input 2 \('x2'\) (is aligned to 4 bytes|now has the strides)", reasons[4])
    assert reasons[5] == "it is like plan 2, but the options differ: one_pass=off"
    assert all("read from disk" in plan for plan, _ in logged(program, **cache))


def test_the_log_names_the_line_that_needs_a_plan_for_lazy_tensors():
    plans = logged("""
solder.sin(solder.asarray(np.ones(8, "f4"))).numpy()
solder.sin(solder.from_dlpack(np.ones(16, "f4")[::2])).numpy()
""")
    assert [re.search(r"<string>:(\d+)", plan)[1] for plan, _ in plans] == ["4", "5"]


def test_equal_lazy_graphs_from_other_lines_share_a_plan():
    def ones(size):
        return solder.asarray(np.ones(size, "f4"))

    for size in (4, 5):
        solder.sum(solder.erfc(ones(size))).numpy()
    # The first size keeps the plan that was made for it alone.
    assert json.loads(solder.explain_json(solder.sum(solder.erfc(ones(4)))))["sizes"] == {}
    assert json.loads(solder.explain_json(solder.sum(solder.erfc(ones(5)))))["sizes"] == {"n0": 5}


def test_ops_are_recorded_without_the_gil_beside_a_second_interpreter():
    name = "_interpreters" if sys.version_info >= (3, 13) else "_xxsubinterpreters"
    pytest.importorskip(name)
    ((plan, _), *_) = logged(f"""
second = __import__("{name}").create()
x = solder.asarray([1.0, 2.0])
assert x[x > 1].tolist() == [2]
""")
    assert "<string>:6" in plan


def test_the_log_is_off_by_default_and_refuses_other_words(monkeypatch, capfd):
    x = solder.asarray([1.0])
    solder.jit(lambda x: x * 1.0625, disk_cache=False)(x)
    assert capfd.readouterr().err == ""
    monkeypatch.setenv("SOLDER_LOG", "compile")
    assert "only value is compiles" in message_of(lambda: solder.jit(lambda x: x * 1.125)(x))


def test_equal_programs_keep_their_own_lines(any_device):
    x, good, bad = (solder.asarray(v, device=any_device) for v in ([1.0, 2.0], [0], [5]))
    first = x[good] * 2
    second = x[bad] * 2  # second
    first.numpy()
    assert at("second") in message_of(second.numpy)


@pytest.mark.parametrize("bad", range(3))
def test_layers_that_share_a_kernel_keep_their_own_scopes(any_device, bad):
    def layers(x, *indices):
        for number, index in enumerate(indices):
            with solder.named_scope(f"layer{number}"):
                x = solder.materialize(solder.sin(x[index]))
        return x

    indices = [np.r_[np.arange(39), 40 if n == bad else 0] for n in range(3)]
    arguments = [solder.asarray(v, device=any_device) for v in (np.ones(40, "f4"), *indices)]
    assert f"in layer{bad}: index 40 " in message_of(lambda: solder.jit(layers)(*arguments).numpy())


@pytest.mark.parametrize(
    ("function", "op"),
    [
        (lambda x, i: x.at[i].add(1.0), "scatter_at"),
        (lambda x, i: x[i * 0, i], "take_at"),
        (lambda x, i: solder.take_along_axis(x, i[:, None], axis=1), "take_along_axis"),
        (lambda x, i: solder.bincount(i, 7), "bincount"),
        (lambda x, i: solder.searchsorted(x[0], x[1], sorter=i), "searchsorted"),
        (lambda x, i: solder.where(i[:, None] < 50, x[i % 60] + 1, 0), "take"),
        (lambda x, i: solder.where(i < 50, solder.flip(x[solder.flip(i)]).T, 0), "take"),
    ],
)
def test_every_op_that_takes_indices_is_named(any_device, function, op):
    x = solder.asarray(np.ones((7, 7), "f4"), device=any_device)
    i = solder.asarray([0, 1, 2, 9, 4, 5, 6], device=any_device)
    message = message_of(lambda: function(x, i).numpy())
    assert re.match(f"{op} at .*: index 9 is out of range for an axis of size 7", message)


@pytest.mark.parametrize("index", [7, 2**63, 2**64 - 1])
@pytest.mark.parametrize(
    "function",
    [lambda x, i: x[i], lambda x, i: x.at[i].add(1.0), lambda x, i: solder.where(i > 0, x[i], 0)],
    ids=["gather", "scatter", "where"],
)
def test_an_unsigned_index_is_named_as_it_is(any_device, function, index):
    x = solder.asarray(np.ones(7, "f4"), device=any_device)
    i = solder.asarray(np.array([0, index], "u8"), device=any_device)
    message = message_of(lambda: solder.jit(function, varying=[(0, 0)])(x, i).numpy())
    assert f"index {index} is out of range for an axis of size 7" in message


def test_a_negative_bin_is_named_as_it_is(any_device):
    bins = solder.asarray([0, -2], device=any_device)
    assert "index -2 is out of range" in message_of(solder.bincount(bins, 7).numpy)


def test_a_discarded_index_is_not_the_one_that_is_named(any_device):
    x = solder.asarray(np.ones(7, "f4"), device=any_device)
    i = solder.asarray([-100] * 20 + [9] + [-100] * 20, device=any_device)
    assert "index 9 " in message_of(solder.where(i != -100, x[i], 0).numpy)


def test_past_a_reduction_the_op_is_named_without_its_index(any_device):
    x = solder.asarray(np.ones((7, 3), "f4"), device=any_device)
    i = solder.asarray([1, 9], device=any_device)
    rows = x[i]  # rows
    message = message_of(solder.where(i > 0, solder.sum(rows, 1), 0).numpy)
    assert f"{at('rows')}: an index is out of range" in message


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: solder.exp(x * 100) - solder.exp(x * 101), "exp .* an infinity"),
        (lambda x: solder.argmax(solder.log(x - 1.5), 0), "log .* a NaN"),
        (lambda x: solder.sum(x * 1e38), "sum .* an infinity"),
        (lambda x: solder.astype(x * 4e4, solder.float16)[::-1], "astype .* an infinity"),
        (lambda x: solder.cumulative_prod(x * 1e30), "cumulative_prod .* an infinity"),
        (lambda x: solder.where(x > 0, -np.inf, x) + solder.full([], np.inf), "add .* a NaN"),
        (lambda x: solder.where(x > 1, solder.log(x - 1), 0) + 1 / (x - 3), "divide .* an inf"),
        (lambda x: solder.where(x > 1, x.astype(solder.float16), -1e9), "where .* an infinity"),
        (lambda x: x.astype(solder.float16).at[0].set(1e9), r"\w+ .* an infinity"),
        (lambda x: solder.nn.softmax(solder.where(x > 1, x.astype(solder.float16), -1e9)), None),
        (lambda x: solder.where(x > 1, solder.log(x - 1), 0), None),
        (lambda x: solder.nn.softmax(solder.where(x > 1, x, -np.inf)), None),
        (lambda x: solder.where(x > 1, x, -np.inf) * 2, None),
        (lambda x: 1 / (1 + solder.exp(x * 100)), None),
        (lambda x: solder.isnan(solder.sqrt(-x)), None),
        (lambda x: solder.sqrt(x - 2)[1:], None),
        (lambda x: solder.sum(solder.sqrt(-x)[:0]), None),
        (lambda x: solder.where(x < 3, x[solder.astype(x, solder.int64)], 0), None),
        (lambda x: solder.associative_scan(lambda a, b: (a[0] + b[0],), (x,))[0], None),
    ],
)
def test_only_what_reaches_an_output_is_blamed(any_device, function, expected):
    checked = solder.jit(function, check_finite=True)
    x = solder.asarray([1.0, 2.0, 3.0], device=any_device)
    if expected:
        assert re.match(expected, message_of(lambda: checked(x)))
    else:
        np.testing.assert_array_equal(checked(x).numpy(), solder.jit(function)(x).numpy())


def test_a_nan_that_came_in_is_nobodys_fault():
    checked = solder.jit(lambda x: solder.sum(x * 2), check_finite=True, varying=[(0, 0)])
    assert np.isnan(checked(np.array([1, np.nan], "f4")).item())
    assert checked(np.zeros(0, "f4")).item() == 0


def test_a_scope_is_text_and_ends_with_its_block():
    x = solder.asarray([1.0])

    @solder.named_scope('a "b"\nc')
    def inner():
        raise KeyError(solder.exp(x))

    with pytest.raises(KeyError) as caught:
        inner()
    ops = json.loads(solder.save_trace(solder.sin(caught.value.args[0])))["ops"]
    assert [op.get("scope") for op in ops] == ['a "b"\nc', None]
    with pytest.raises(TypeError, match="string, not a function"):
        solder.named_scope(inner)


def test_a_trace_with_a_long_scope_can_be_loaded():
    with solder.named_scope("long" * 500):
        y = solder.sin(solder.asarray([1.0]))
    solder._core.Program(text := solder.save_trace(y), "cpu", "")
    assert "long" * 500 in text


def test_scopes_end_in_any_order_and_on_any_thread():
    def scope_of_next_op():
        return json.loads(solder.save_trace(solder.sin(solder.asarray([1.0]))))["ops"][0].get(
            "scope"
        )

    def holding(name):
        with solder.named_scope(name):
            yield

    first, second, third = generators = [holding(name) for name in "abc"]
    for generator in generators:
        next(generator)
    assert scope_of_next_op() == "a/b/c"
    first.close()
    assert scope_of_next_op() == "b/c"
    with ThreadPoolExecutor(1) as other:
        other.submit(third.close).result()
        assert other.submit(scope_of_next_op).result() is None
    assert scope_of_next_op() == "b"
    second.close()
    assert scope_of_next_op() is None


def test_a_jit_function_forgets_the_scope_of_its_first_call():
    function, x = solder.jit(lambda x, i: x[i]), solder.asarray([1.0])
    with solder.named_scope("first"):
        function(x, np.array([0]))
    assert "first" not in message_of(lambda: function(x, np.array([1])).numpy()).split(".py")[-1]


def test_perf_learns_the_kernels_names():
    path = Path(f"/tmp/perf-{os.getpid()}.map")
    x = solder.asarray(np.ones(8, "f4"), device="cpu")
    solder.jit(lambda x: solder.cosh(x) * 3)(x)
    assert not path.exists()
    solder.jit(lambda x: solder.cosh(x) * 3, line_info=True)(x)  # perf
    text = path.read_text()
    path.unlink()
    start, size, label = text.rstrip("\n").split(" ", 2)
    assert label == f"solder_cosh_multiply_0 {at('perf')}"
    maps = re.findall(r"^(\w+)-(\w+) r-x", Path("/proc/self/maps").read_text(), re.MULTILINE)
    first, last = int(start, 16), int(start, 16) + int(size, 16)
    assert any(int(begin, 16) <= first < last <= int(end, 16) for begin, end in maps)


class Block(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.table = torch.nn.Embedding(10, 4)

    def forward(self, tokens, shift):
        x = self.table(tokens)  # lookup
        return torch.sqrt(x.abs() + shift)  # shifted


class Blocks(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.ModuleList([Block(), Block()])
        self.mix = torch.nn.Linear(4, 4)

    def forward(self, first, second, shift):
        return self.mix(self.layers[0](first, 0)), self.mix(self.layers[1](second, shift))


def test_torch_compile_names_lines_and_modules(device):
    torch.compiler.reset()
    fast = torch.compile(Blocks().to(device), backend="solder", options={"check_finite": True})
    good, bad, zero, minus = (torch.tensor(v, device=device) for v in ([3], [12], [0.0], [-99.0]))

    def run(*arguments):
        for _ in range(2):
            fast(*arguments)[1].tolist()

    assert f"sqrt {at('shifted')} in layers/1: it made a NaN" in message_of(
        lambda: run(good, good.clone(), minus)
    )
    assert f"{at('lookup')} in layers/1/table: index 12 is out of range for an axis of size 10" in (
        message_of(lambda: run(good, bad, zero))
    )
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        run(good, good.clone(), zero)
    place = at("shifted").replace(__file__, os.path.basename(__file__))
    assert f"solder::region {place} in layers/1" in [event.name for event in profile.events()]


class Keyed(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = torch.nn.ModuleDict({"word-table": torch.nn.Embedding(3, 2)})

    def forward(self, tokens):
        return self.parts["word-table"](tokens) * 2


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_torch_compile_names_a_negative_index_and_a_modules_key(dtype):
    torch.compiler.reset()
    fast = torch.compile(Keyed(), backend="solder")
    assert "in parts/word-table: index -2 is out of range for an axis of size 3" in message_of(
        lambda: fast(torch.tensor([1, -2], dtype=dtype))
    )


def test_a_gradient_has_its_ops_line():
    torch.compiler.reset()
    x = torch.zeros(3, requires_grad=True)
    fast = torch.compile(lambda x: x.sqrt(), backend="solder", options={"check_finite": 1})  # grad
    assert f"{at('grad')}: it made an infinity" in message_of(fast(x).sum().backward)
