"""NVIDIA's assembler accepts the PTX for each kind of kernel and architecture."""

import os
import re
import subprocess
from pathlib import Path

import pytest

PTXAS = os.environ.get("SOLDER_PTXAS", "")
if not os.path.exists(PTXAS):
    pytest.skip("needs ptxas", allow_module_level=True)

FUNCTIONS = ["sqrt", "expm1", "log1p", "sin", "tan", "tanh", "erf", "sigmoid", "round"]


def functions(solder, dtype):
    ops = [(name, name, ["x"], {}) for name in FUNCTIONS] + [("pow", "pow", ["x", "x"], {})]
    return solder.trace([("x", dtype, [4096])], ops, [op[0] for op in ops])


def one_op(op, shape, dtype="f32", **attributes):
    return lambda solder: solder.trace([("x", dtype, shape)], [("y", op, ["x"], attributes)])


def scatter_add(**attributes):
    inputs = [("x", "f32", [100, 64]), ("i", "i64", [5000]), ("v", "f32", [5000, 64])]
    op = ("y", "scatter_at", ["x", "i", "v"], {"axes": [0], "combine": "add"} | attributes)
    return lambda solder: solder.trace(inputs, [op])


def many_sums(solder):
    """With more than 4 KiB of parameters."""
    inputs = [(f"x{i}", "f32", [1000 * (i + 1)]) for i in range(300)]
    ops = [(f"y{name}", "sum", [name], {}) for name, *_ in inputs]
    return solder.trace(inputs, ops, [op[0] for op in ops])


def quantized_noise(solder):
    ops = [
        ("bits", "random_bits", ["key"], {"shape": [4096]}),
        ("z", "multiply", ["x", "bits"], {}),
    ]
    ops.append(("y", "astype", ["z"], {"dtype": "f8e4m3"}))
    return solder.trace([("x", "f8e5m2", [4096]), ("key", "i64", [])], ops)


def product(m, n, k, dtype="bf16"):
    inputs = [("x", dtype, [m, k]), ("w", dtype, [k, n])]
    return lambda solder: solder.trace(inputs, [("y", "matmul", ["x", "w"], {})])


def four_bit_product(solder):
    inputs = [("x", "bf16", [16, 1, 4096]), ("p", "u8", [2048, 2048, 1]), ("s", "bf16", [2048, 1])]
    ops = [
        ("low", "bitwise_and", ["p", 15], {}),
        ("high", "bitwise_right_shift", ["p", 4], {}),
        ("both", "concat", ["low", "high"], {"axis": 2}),
        ("q", "reshape", ["both"], {"shape": [2048, 4096]}),
        ("real", "astype", ["q"], {"dtype": "bf16"}),
        ("centred", "subtract", ["real", 8], {}),
        ("w", "multiply", ["centred", "s"], {}),
        ("y", "vecdot", ["x", "w"], {}),
    ]
    return solder.trace(inputs, ops)


def attention(queries, keys, size, is_capped=False):
    shapes = {"q": [8, queries, size], "k": [8, size, keys], "v": [8, keys, size]}
    along = {"axes": [2], "keepdims": True}
    cap = [("wide", "astype", ["dots"], {"dtype": "f32"}), ("unit", "tanh", ["wide"], {})]
    cap.append(("s", "astype", ["unit"], {"dtype": "bf16"}))
    ops = [
        ("dots" if is_capped else "s", "matmul", ["q", "k"], {}),
        *(cap if is_capped else []),
        ("top", "max", ["s"], along),
        ("d", "subtract", ["s", "top"], {}),
        ("e", "exp", ["d"], {}),
        ("total", "sum", ["e"], along),
        ("p", "divide", ["e", "total"], {}),
        ("y", "matmul", ["p", "v"], {}),
    ]
    return lambda solder: solder.trace([(x, "bf16", shapes[x]) for x in "qkv"], ops)


def loss(solder):
    inputs = [("x", "bf16", [8192, 768]), ("w", "bf16", [768, 50264])]
    ops = [
        ("s", "matmul", ["x", "w"], {}),
        ("top", "max", ["s"], {"axes": [1], "keepdims": True}),
        ("d", "subtract", ["s", "top"], {}),
        ("e", "exp", ["d"], {}),
        ("y", "sum", ["e"], {"axes": [1]}),
    ]
    return solder.trace(inputs, ops)


def byte_product(solder):
    inputs = [("x", "f8e4m3", [4096, 1, 4096]), ("w", "f8e4m3", [4096, 4096])]
    ops = [(f"wide_{name}", "astype", [name], {"dtype": "bf16"}) for name in "xw"]
    return solder.trace(inputs, [*ops, ("y", "vecdot", ["wide_x", "wide_w"], {})])


def integer_product(left, right):
    inputs = [("x", left, [4096, 1, 4096]), ("w", right, [4096, 4096])]
    ops = [(f"wide_{name}", "astype", [name], {"dtype": "i32"}) for name in "xw"]
    return lambda solder: solder.trace(inputs, [*ops, ("y", "vecdot", ["wide_x", "wide_w"], {})])


TILED = {
    "int8 product": integer_product("i8", "i8"),
    "product of mixed signs": integer_product("u8", "i8"),
    "tf32 product": product(4096, 4096, 4096, "f32"),
    "f32 product": product(4096, 4096, 4096, "f32"),
    "f64 product": product(4096, 4096, 4096, "f64"),
    "large product": product(8192, 4096, 4096),
    "large odd product": product(16384, 3071, 768, "f16"),
    "deep product": product(128, 256, 16384),
    "byte product": byte_product,
    "loss": loss,
    "heads of 64": attention(4096, 1000, 64),
    "heads of 128": attention(4096, 4096, 128),
    "heads of 256": attention(4096, 4096, 256),
    "capped scores": attention(4096, 4096, 128, is_capped=True),
}
INSTRUCTIONS = {
    "byte product": "wgmma.*f32.e4m3.e4m3",
    "int8 product": "wgmma.*s32.s8.s8",
    "product of mixed signs": "wgmma.*s32.u8.s8",
    "tf32 product": "wgmma.*f32.tf32.tf32",
    "f32 product": "fma.rn.f32",
    "f64 product": "mma.sync.aligned.m16n8k8.row.col.f64",
}
PROGRAMS = TILED | {
    "few queries": attention(4, 65536, 128),
    "few rows": product(16, 2048, 8192),
    "odd product": product("m", 1001, 333, "f16"),
    "four-bit product": four_bit_product,
    "f16 functions": lambda solder: functions(solder, "f16"),
    "f64 functions": lambda solder: functions(solder, "f64"),
    "short rows": lambda solder: solder.softmax(["rows", 24]),
    "odd rows": lambda solder: solder.softmax([2048, 50257], "bf16"),
    "long rows": lambda solder: solder.softmax([1024, 262144], "bf16"),
    "columns": lambda solder: solder.softmax([2048, 4096], axis=0),
    "one row": lambda solder: solder.softmax([1 << 22]),
    "column sums": one_op("sum", [65536, 1024], "i8", axes=[0]),
    "argmax": one_op("argmax", [8, 128256], axis=1),
    "variance": one_op("var", [1 << 24], "f64"),
    "transpose": one_op("permute_dims", [4096, 4096], "bf16", axes=[1, 0]),
    "long scan": one_op("cumulative_sum", [1 << 22], "f64", axis=0),
    "short sorts": one_op("argsort", [1024, 1000], axis=1),
    "long sort": one_op("sort", [1 << 20], "bf16", axis=0),
    "histogram": one_op("bincount", [1 << 20], "i32", length=256),
    "repeatable scatter": scatter_add(),
    "atomic scatter": scatter_add(any_order=True),
    "many sums": many_sums,
    "quantized noise": quantized_noise,
}


def ptx_of(solder, name, architecture):
    options = f"--options=tf32={'on' if 'tf32' in name else 'off'}"
    return solder("dump", PROGRAMS[name](solder), f"--arch={architecture}", options)


@pytest.mark.parametrize("architecture", ["sm_80", "sm_89", "sm_90", "sm_120"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_assembles(solder, name, architecture):
    if architecture not in subprocess.run([PTXAS, "--help"], capture_output=True, text=True).stdout:
        pytest.skip(f"this ptxas doesn't know {architecture}")
    ptx = ptx_of(solder, name, architecture)
    # A program may have several modules, each of which starts with its version.
    for module in re.split(r"(?m)^(?=\.version)", ptx)[1:]:
        Path("kernel.ptx").write_text(module)
        target = "sm_90a" if ".target sm_90a" in module else architecture
        command = [PTXAS, f"--gpu-name={target}", "kernel.ptx", "-o", "kernel.cubin"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
    assert Path("kernel.cubin").read_bytes().startswith(b"\x7fELF")


@pytest.mark.parametrize("name", TILED)
def test_tiles_neither_spill_nor_wait_for_each_product(solder, name):
    """ptxas only mentions that it has serialized `wgmma`, or ignored `setmaxnreg`."""
    ptx = ptx_of(solder, name, "sm_90")
    assert re.search(INSTRUCTIONS.get(name, "wgmma.*f32.b?f16"), ptx)
    Path("kernel.ptx").write_text(ptx)
    command = [PTXAS, "--gpu-name=sm_90a", "--verbose", "kernel.ptx", "-o", "kernel.cubin"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "Performance Loss" not in log
    assert set(re.findall(r"(\d+) bytes spill", log)) == {"0"}
    # The groups wait for registers that the block must have been given.
    if "setmaxnreg" in ptx:
        threads = max(map(int, re.findall(r"\.reqntid (\d+)", ptx)))
        assert f"Used {65536 // threads // 8 * 8} registers" in log


@pytest.mark.parametrize(("name", "copies"), [("heads of 128", 2), ("capped scores", 1)])
def test_long_scores_are_assembled_once(solder, name, copies):
    ptx = solder("dump", TILED[name](solder), "--arch=sm_90")
    # Each copy starts the first product, and the second is started in the loop and after it.
    assert ptx.count("wgmma.commit_group") == copies + 2


@pytest.mark.parametrize("name", ["few rows", "long sort"])
def test_llvm_may_not_copy_what_a_warp_does_together(solder, name):
    code = solder("dump", PROGRAMS[name](solder), "--arch=sm_90", "--stage=llvm")
    groups = set(re.findall(r'(?m)asm sideeffect "[^"]*\.sync.*\)( #\d+)?$', code))
    assert groups
    for group in groups:
        assert re.search(rf"attributes{group} = {{ convergent", code)


def test_a_sort_of_wide_keys_has_the_registers_for_them(solder):
    ptx = solder("dump", one_op("argsort", [1 << 22], "i64", axis=0)(solder), "--arch=sm_90")
    assert set(re.findall(r"\.minnctapersm (\d+)", ptx)) == {"2"}


@pytest.mark.parametrize("name", ["few rows", "few queries"])
def test_a_product_asks_for_the_registers_to_load_early(solder, name):
    assert ".minnctapersm" in solder("dump", PROGRAMS[name](solder), "--arch=sm_90")


def test_a_stencils_repeated_divisions_share_no_reciprocal(solder):
    ops = [("a", "divide", ["x", "h"], {}), ("b", "divide", ["y", "h"], {})]
    ops.append(("flux", "add", ["a", "b"], {}))
    ops += [(f"f{i}", "roll", ["flux"], {"shifts": [i], "axes": [1]}) for i in (1, -1)]
    ops += [("both", "add", ["f1", "f-1"], {}), ("z", "add", ["both", "flux"], {})]
    trace = solder.trace([(name, "f32", [64, 256]) for name in "xyh"], ops)
    ptx = solder("dump", trace, "--arch=sm_90")
    assert "div.rn" in ptx and "fma" not in ptx


def test_dependent_launches_assemble(solder):
    ops = [("h0", "multiply", ["x", 2], {})]
    for i in range(3):
        ops.append((f"p{i}", "multiply", [f"w{i}", f"h{i}"], {}))
        ops.append((f"h{i + 1}", "sum", [f"p{i}"], {"axes": [1]}))
    weights = [(f"w{i}", "f32", [4096, 4096]) for i in range(3)]
    trace = solder.trace([("x", "f32", [4096]), *weights], ops)
    off = "--options=dependent_launch=off"
    assert "griddepcontrol" not in solder("dump", trace, "--arch=sm_90", off)
    assert "griddepcontrol" not in solder("dump", trace, "--arch=sm_80")

    ptx = solder("dump", trace, "--arch=sm_90")
    before, after = ptx.split(".entry")[-1].split("griddepcontrol.wait")
    assert "launch_dependents" in ptx and re.search(r"prefetch|ld\.global", before)
    assert "st.global" not in before and ".nc" not in before
    assert re.search(r"ld\.global(?!\.nc)", after)
    Path("kernel.ptx").write_text(ptx)
    subprocess.run([PTXAS, "--gpu-name=sm_90", "kernel.ptx", "-o", "kernel.cubin"], check=True)
