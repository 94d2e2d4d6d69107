"""solder run and bench, and the tensor files that they read and write."""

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
    assert solder("run", trace, "-i", "y.npy") == "y: bf16[2] = [-1.5, -1.5]\n"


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
