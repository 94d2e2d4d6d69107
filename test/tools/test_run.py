"""solder run and bench, and the tensor files that they read and write."""

import json
import os
import re
from pathlib import Path

import pytest

np = pytest.importorskip("numpy")

DTYPES = {"bool": "?"} | {
    f"{kind}{8 * size}": f"{kind}{size}"
    for kind in "iuf"
    for size in (1, 2, 4, 8)
    if (kind, size) != ("f", 1)
}


def copy_of(solder, dtype, shape):
    return solder.trace([("x", dtype, shape)], [("y", "astype", ["x"], {"dtype": dtype})])


@pytest.mark.parametrize("device", ["cpu", "cuda-sim"])
def test_runs_a_softmax_on_a_file(solder, device):
    x = np.random.default_rng(0).normal(size=(5, 33)).astype("f4")
    np.save("x.npy", x)
    text = solder("run", solder.softmax(["m", "n"]), "-d", device, "-i", "x.npy", "-o", "y.npy")
    assert text.startswith("y: f32[5,33] = [0.")
    np.testing.assert_allclose(np.load("y.npy"), np.exp(x) / np.exp(x).sum(1)[:, None], rtol=2e-5)


@pytest.mark.parametrize("dtype", DTYPES)
def test_reads_every_dtype_big_endian_and_in_fortran_order(solder, dtype):
    x = np.asfortranarray((np.arange(24).reshape(2, 3, 4) % 23).astype(">" + DTYPES[dtype]))
    np.save("x.npy", x)
    solder("run", copy_of(solder, dtype, [2, 3, 4]), "-i", "x=x.npy", "-o", "y=y.npy")
    assert np.load("y.npy").dtype == DTYPES[dtype]
    np.testing.assert_array_equal(np.load("y.npy"), x)


@pytest.mark.parametrize(("version", "shape"), [(1, ()), (2, (0, 3)), (3, (7,))])
def test_reads_each_npy_format(solder, version, shape):
    x = np.full(shape, 2.5, "f4")
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, x, (version, 0))
    solder("run", copy_of(solder, "f32", list(shape)), "-i", "x.npy", "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), x, strict=True)


def test_casting_to_f16_rounds_as_numpy_does(solder):
    halves = np.arange(0x7C01, dtype="u2").view("f2").astype("f8")
    x = np.concatenate([halves, -(halves[:-1] + halves[1:]) / 2, [65519.9, 65520, 1e300, np.nan]])
    np.save("x.npy", x)
    trace = copy_of(solder, "f16", ["n"])
    assert "--cast converts it" in solder.refusal("run", trace, "-i", "x.npy")
    solder("run", trace, "-i", "x.npy", "--cast", "-o", "y.npy")
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(np.load("y.npy"), x.astype("f2"))


def test_bf16_goes_through_npy_as_raw_pairs_of_bytes(solder):
    trace = copy_of(solder, "bf16", [2])
    solder("run", trace, "-i", "x=-1.5", "-o", "y.npy")
    assert list(np.load("y.npy").view("u2")) == [0xBFC0] * 2
    assert solder("run", trace, "-i", "y.npy").startswith("y: bf16[2] = [-1.5, -1.5]\n")


def test_exchanges_safetensors_and_takes_scalars(solder):
    safetensors = pytest.importorskip("safetensors.numpy")
    x = np.arange(6, dtype="f4").reshape(2, 3)
    safetensors.save_file({"x": x, "other": x}, "in.safetensors", metadata={"format": "np"})
    ops = [("y", "multiply", ["x", "k"], {}), ("big", "greater", ["y", 2], {})]
    trace = solder.trace([("x", "f32", [2, 3]), ("k", "f32", None)], ops, ["big", "y"])
    solder("run", trace, "-i", "in.safetensors", "-i", "k=0.5", "-o", "out.safetensors")
    outputs = safetensors.load_file("out.safetensors")
    np.testing.assert_array_equal(outputs["y"], x / 2, strict=True)
    np.testing.assert_array_equal(outputs["big"], x > 4, strict=True)


def test_random_inputs_follow_the_seed_and_make_valid_indices(solder):
    inputs = [("table", "f32", [3, 4]), ("ids", "i64", ["n"])]
    trace = solder.trace(inputs, [("y", "take", ["table", "ids"], {"axis": 0})])
    results = [solder("run", trace, "-s", "n=500", "--seed", seed) for seed in "112"]
    assert results[0] == results[1] != results[2]
    assert "out of range" in solder.refusal("run", trace, "-s", "n=5", "-i", "ids=3")


@pytest.mark.parametrize(
    "op",
    [
        ("take_at", ["table", "ids", "others"], {"axis": 0}),
        ("scatter_at", ["table", "ids", "others", 1.0], {"axes": [0, 1]}),
        ("scatter_along_axis", ["row", "ids", 1.0], {"axis": 0}),
        ("bincount", ["ids"], {"length": 3}),
        ("searchsorted", ["row", "row", "ids"], {}),
    ],
    ids=lambda op: op[0],
)
def test_random_indices_are_valid_for_every_op_that_takes_them(solder, op):
    vectors = [("row", "f32", [20]), ("ids", "i64", [20]), ("others", "i64", [20])]
    trace = solder.trace([("table", "f32", [5, 2]), *vectors], [("y", *op)])
    assert solder("run", trace).startswith("y: ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "add --size rows=N"),
        (["-i", "xx=good.npy"], "did you mean 'x'"),
        (["-i", "good.npy", "-i", "x=1"], "given twice"),
        (["-i", "good.npy", "-s", "rows=9"], "'rows' 2, but it is already 9"),
        (["-i", "wide.npy"], "input 0"),
        (["-i", "flat.npy"], "has rank 2"),
        (["-i", "cut.npy"], "has 20 bytes of data, but f32[2,3] takes 24"),
        (["-i", "complex.npy"], "'<c8'"),
        (["-i", "pickled.npy"], "'|O'"),
        (["-i", "records.npy"], "holds records"),
        (["-i", "trace.json"], "neither a .npy nor a .safetensors"),
        (["-i", "good.npy", "-o", "y.txt"], "must end in .npy or .safetensors"),
        (["-i", "good.npy", "-o", "z=y.npy"], "no output called 'z'"),
        (["-i", "good.npy", "--device", "gpu"], "gpu"),
    ],
)
def test_names_what_is_wrong_and_keeps_old_output(solder, arguments, message):
    files = {
        "good": np.zeros((2, 3), "f4"),
        "wide": np.zeros((2, 4), "f4"),
        "flat": np.zeros(6, "f4"),
        "complex": np.zeros((2, 3), "c8"),
        "pickled": np.zeros((2, 3), object),
        "records": np.zeros(2, [("a", "f4")]),
    }
    for name, array in files.items():
        np.save(name, array)
    Path("cut.npy").write_bytes(Path("good.npy").read_bytes()[:-4])
    Path("old.npy").write_text("kept")
    trace = solder.softmax(["rows", 3])
    assert message in solder.refusal("run", trace, "-o", "old.npy", *arguments)
    assert Path("old.npy").read_text() == "kept"


def test_an_output_file_follows_the_umask_or_keeps_its_mode(solder):
    Path("old.npy").touch(0o640)
    before = os.umask(0o077)
    try:
        for name in ("old.npy", "new.npy"):
            solder("run", solder.softmax([2, 3]), "-o", name)
    finally:
        os.umask(before)
    assert [Path(name).stat().st_mode & 0o777 for name in ("old.npy", "new.npy")] == [0o640, 0o600]


def test_bench_refuses_a_duration_that_is_no_number(solder):
    assert "must be a number" in solder.refusal("bench", solder.softmax([2, 3]), "--seconds", "nan")


def test_bench_reports_times_and_then_uses_the_disk_cache(solder):
    arguments = ["bench", solder.softmax([64, 125]), "--seconds=0.01", "--device=cpu"]
    first = solder(*arguments)
    assert re.search(r"per call +[0-9.]+ [um]s", first)
    assert "over 64 kB of inputs and outputs" in first
    assert "disk cache" not in first
    assert "from the disk cache" in solder(*arguments)


def test_bench_shows_the_tuners_progress_and_keeps_its_winner(solder):
    arguments = ["bench", solder.softmax([8, 512]), "--seconds=0", "--device=cuda-sim"]
    progress = solder.start(*arguments, "--tune").stderr
    assert re.search(r"tuning \[#+\] (\d+)/\1", progress)
    winner = re.search(r"best for .*?: (.*)", progress)[1]
    forced = solder(*arguments, "--options", f"schedule={winner}")
    assert re.findall("kernel .*", solder(*arguments)) == re.findall("kernel .*", forced)


def test_bench_gives_each_kernels_time_beside_its_floor(solder):
    trace = solder.softmax([250, 100])
    text = solder("bench", trace, "--seconds=0", "--device=cpu", "--options", "fusion=off")
    units = {"us": 1e-6, "ms": 1e-3, "s": 1, "kB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12}

    def value(cell):
        number, unit = cell.split()
        return float(number) * units[unit]

    head, *rows, total, foot = text.partition("\n\n")[2].splitlines()
    rows, total = [re.split(r"  +", row) for row in rows], re.split(r"  +", total)
    assert head.split() == ["name", "time", "floor", "floor/time", "moves", "from"]
    assert [row[5] for row in rows] == ["top", "d", "e", "total", "y"]
    assert [row[4] for row in rows] == ["101 kB", "201 kB", "200 kB", "101 kB", "201 kB"]
    assert value(total[1]) == pytest.approx(sum(value(row[1]) for row in rows), rel=0.02)
    speed = value(re.search(r"at (.*)/s, the measured speed of a copy on cpu", foot)[1])
    for row in rows:
        assert value(row[2]) == pytest.approx(value(row[4]) / speed, rel=0.02)


@pytest.mark.parametrize(
    ("dtype", "values", "summary"),
    [
        ("f32", [np.nan, -2, np.inf, 5, np.nan], "min -2, max 5, mean 1.5, 2 NaN, 1 infinite"),
        ("f16", [3, -np.inf, 3, np.nan, -0.75], "min -0.75, max 3, mean 1.75, 1 NaN, 1 infinite"),
        ("f64", [np.nan, np.nan], "2 NaN, 0 infinite"),
        ("f64", [1.5e308] * 2, "min 1.5e+308, max 1.5e+308, mean 1.5e+308, 0 NaN, 0 infinite"),
        ("i8", [-128, 127, 4], "min -128, max 127, mean 1"),
        ("u64", [2**64 - 1, 1], "min 1, max 18446744073709551615, mean 9.22337e+18"),
        ("bool", [True, False, True], "2 of 3 true"),
        ("f32", [4], None),
        ("f32", [], None),
    ],
)
def test_summarizes_each_output(solder, dtype, values, summary):
    np.save("x.npy", np.array(values, DTYPES[dtype]))
    lines = solder("run", copy_of(solder, dtype, ["n"]), "-i", "x.npy").splitlines()
    assert lines[1:] == ([f"  {summary}"] if summary else [])


def printed(text):
    return re.findall(r"(?m)^(\S+): ", text)


def test_prints_and_saves_intermediates(solder):
    safetensors = pytest.importorskip("safetensors.numpy")
    x = np.array([[1, 2, 4], [0, -1, 0]], "f4")
    np.save("x.npy", x)
    run = ["run", solder.softmax([2, 3]), "-i", "x.npy"]
    text = solder(*run, "-p", "y", "-p", "d", "-p", "x", "-p", "d", "-o", "y.npy", "-o", "d=d.npy")
    assert printed(text) == ["x", "d", "y"]
    assert text.endswith(solder(*run))
    np.testing.assert_array_equal(np.load("d.npy"), x - x.max(1, keepdims=True))
    text = solder(*run, "--print-all", "-o", "all.safetensors")
    assert printed(text) == ["top", "d", "e", "total", "y"]
    values = safetensors.load_file("all.safetensors")
    np.testing.assert_allclose(values["e"] / values["total"], np.load("y.npy"), rtol=1e-6)
    assert "no value called 'totl'; did you mean 'total'" in solder.refusal(*run, "-p", "totl")


def test_prints_scalars_and_unused_values_but_not_a_combiners(solder):
    ops = [
        ("unused", "multiply", ["k", 2], {}),
        ("a", "scan_argument", [], {"value": 0, "dtype": "f32"}),
        ("b", "scan_argument", [], {"value": 1, "dtype": "f32"}),
        ("ab", "add", ["a", "b"], {}),
        ("y", "associative_scan", ["x", "ab"], {"axis": 0}),
    ]
    run = ["run", solder.trace([("x", "f32", [3]), ("k", "f32", None)], ops), "-i", "k=1.5"]
    text = solder(*run, "--print-all", "-p", "k")
    assert text.startswith("k: f32[] = [1.5]\nunused: f32[] = [3]\ny: ")
    assert "inside a scan's combiner" in solder.refusal(*run, "-p", "ab")


@pytest.fixture
def checkpoint(solder):
    """Two layers' tensors in one file, and in a folder of shards. Gives a trace of `w - b`."""
    safetensors = pytest.importorskip("safetensors.numpy")
    values = {"layers.0.w": 1, "layers.0.b": 10, "layers.1.w": 300, "layers.1.b": 20, "dense:0": 7}
    tensors = {key: np.full(1, value, "f4") for key, value in values.items()}
    safetensors.save_file(tensors, "step:5.safetensors")
    Path("lr=3").mkdir()
    shards = {key: f"{key[-1]}.safetensors" for key in tensors}
    for shard in set(shards.values()):
        held = {key: tensors[key] for key in tensors if shards[key] == shard}
        safetensors.save_file(held, f"lr=3/{shard}")
    shards["lost"] = "w.safetensors"
    Path("lr=3/model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    np.save("w.npy", tensors["dense:0"])
    inputs = [("w", "f32", ["n"]), ("b", "f32", ["n"])]
    return solder.trace(inputs, [("y", "subtract", ["w", "b"], {})])


@pytest.mark.parametrize(
    "path", ["step:5.safetensors", "lr=3", "lr=3/model.safetensors.index.json"]
)
def test_takes_inputs_from_a_checkpoint_by_key_or_prefix(solder, checkpoint, path):
    by_key = solder("run", checkpoint, "-i", f"w={path}:layers.1.w", "-i", f"b={path}:dense:0")
    assert by_key == "y: f32[1] = [293]\n"
    assert solder("run", checkpoint, "-i", f"{path}:layers.0.") == "y: f32[1] = [-9]\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("w=lr=3:layer.1.w", "no tensor called 'layer.1.w'; did you mean 'layers.1.w'?"),
        ("w=step:5.safetensors", "no tensor called 'w' (NAME=FILE:KEY takes another)"),
        ("lr=3:layers.0", "an input's name after 'layers.0'; did you mean 'layers.0.w'?"),
        ("w=lr=3:lost", "w.safetensors lacks the tensor 'lost', which its index lists"),
        ("w=w.npy:key", "which has no key"),
        ("w=missing.safetensors:key", "cannot read missing.safetensors"),
        ("w=..", "has no .safetensors file"),
    ],
)
def test_names_what_a_checkpoint_lacks(solder, checkpoint, source, message):
    assert message in solder.refusal("run", checkpoint, "-i", source)
