"""solder dump, explain and compile."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest


@pytest.mark.parametrize(
    ("stage", "marker"),
    [
        ("trace", '"op": "exp"'),
        ("expr", "expr.reduce"),
        ("fused", "expr.fusion"),
        ("kernel", "kernel.load"),
        ("llvm", "ptx_kernel"),
        ("ptx", ".target sm_90"),
    ],
)
def test_dumps_each_stage_without_a_gpu(solder, stage, marker):
    assert marker in solder("dump", solder.softmax([64, 1024]), f"--stage={stage}")


def test_a_dumped_trace_loads_again_from_standard_input(solder):
    text = solder("dump", solder.softmax(["rows", 8]), "--stage=trace")
    assert json.loads(text)["inputs"][0]["shape"] == ["rows", 8]
    assert solder("dump", "-", "--stage=trace", stdin=text) == text


def test_dumps_the_ir_after_each_pass(solder):
    text = solder("dump", solder.softmax([64, 1024]), "--stage=kernel", "--after-each-pass")
    assert "merge-copies" in text
    assert text.index("expr.fusion") < text.index("kernel.load")


@pytest.mark.parametrize("stage", ["expr", "fused", "kernel"])
def test_ops_keep_their_names_and_sources(solder, stage):
    ops = [("grown", "exp", ["x"], {"source": "model.py:12"})]
    trace = solder.trace([("x", "f32", [8])], ops)
    text = solder("dump", trace, f"--stage={stage}", "--locations")
    assert '"grown"' in text
    assert '"model.py":12' in text
    assert "model.py" not in solder("dump", trace, f"--stage={stage}")


def test_says_which_size_it_assumed(solder):
    trace = solder.softmax(["rows", 256])
    assert "assuming --size rows=1024" in solder.start("dump", trace).stderr
    assert solder.start("dump", trace, "--size", "rows=3").stderr == ""


def test_explains_kernels_bytes_and_endings(solder):
    trace = solder.softmax(["rows", 1000])
    text = solder("explain", trace, "--size", "rows=2000")
    assert text.startswith("1 kernel for NVIDIA H100")
    assert "rows = 2000: reads 8 MB, writes 8 MB" in text
    assert re.search(r"computes +max, subtract, exp, sum, divide", text)
    assert re.search(r"launch +\d+ blocks of \d+ threads", text)
    assert "candidate" not in text
    assert re.search(r"candidate +unfused", solder("explain", trace, "--candidates"))

    unfused = solder("explain", trace, "--size", "rows=2000", "--options", "fusion=off")
    assert unfused.startswith("5 kernels")
    assert re.findall(r"computes +(.*)", unfused) == ["max", "subtract", "exp", "sum", "divide"]
    assert re.search(r"ends +\w", unfused)
    assert re.search(r"launch +\d+ task", solder("explain", trace, "--device", "cpu"))


def test_the_launches_of_a_split_fusion_count_their_own_bytes(solder):
    ops = [("top", "max", ["x"], {}), ("y", "subtract", ["x", "top"], {})]
    trace = solder.trace([("x", "f32", [1 << 20])], ops)
    kernels = json.loads(solder("explain", trace, "--device=cpu", "--format=json"))["kernels"]
    moved = [(kernel["bytes_read"] >> 20, kernel["bytes_written"] >> 20) for kernel in kernels]
    assert moved == [(4, 0), (0, 0), (4, 4)]


def test_a_forced_cpu_schedule_survives_the_one_pass_rewrite(solder):
    text = solder(
        "explain", solder.softmax([2, 1 << 22]), "-d", "cpu", "--options=schedule=width:4"
    )
    assert "one pass" in text
    assert "width:4" in text
    assert "computes   max, " in text


def test_schedules_within_each_architectures_limits(solder):
    trace = solder.softmax([1024, 262144], "bf16")
    assert "clusters of" in solder("explain", trace, "--arch=sm_90")
    assert "clusters of" not in solder("explain", trace, "--arch=sm_86")
    assert "sm_80" in solder.refusal("explain", trace, "--arch=sm_70")


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_draws_hostile_names_as_they_are(solder):
    name = 'a"]; b -> c [x="\\N &lt; <b>\\'
    ops = [("e", "exp", [name], {}), ("y}", "sum", ["e"], {})]
    graph = solder("explain", solder.trace([(name, "f32", [8, 8])], ops), "--format=dot")
    svg = subprocess.run(["dot", "-Tsvg"], input=graph, capture_output=True, text=True, check=True)
    texts = {element.text for element in ElementTree.fromstring(svg.stdout).iter()}
    assert {name, "e = exp", "y} = sum"} <= texts
    assert svg.stdout.count('class="edge"') == 3
    assert svg.stdout.count('class="cluster"') == 1


@pytest.mark.parametrize("number", [87, 88, 103, 110, 121, 150])
def test_compiles_for_any_later_architecture(solder, number):
    trace = solder.softmax([2, 262144])
    solder("compile", trace, f"--arch=sm_{number}", "-o", "p")
    assert (b".target sm_90" if number >= 90 else b".target sm_80") in Path("p").read_bytes()


@pytest.mark.parametrize(("length", "plans"), [(512, 1), (128256, 2), (1 << 22, 2)])
def test_adds_a_plan_that_fits_any_part_of_a_gpu_where_one_is_needed(solder, length, plans):
    text = solder("compile", solder.softmax([1, length]), "--arch=sm_90", "-o", "p")
    assert text.startswith(f"p: {plans} plan")


def test_compiles_a_few_plans_for_a_range_of_sizes(solder):
    trace = solder.softmax(["rows", 512])
    text = solder("compile", trace, "--arch=sm_80", "--arch=sm_90", "-s", "rows=1..4096", "-o", "p")
    assert 2 <= int(re.match(r"p: (\d+) plans", text)[1]) <= 8
    plans = Path("p").read_bytes()
    assert 0 < plans.index(b".target sm_90") < plans.index(b".target sm_80")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dump", "missing.json"], "cannot read missing.json: No such file"),
        (["dump", "."], "Is a directory"),
        (["dump", "trace.json", "--stage=sass"], "sass"),
        (["dump", "trace.json", "--size", "row=3"], "did you mean 'rows'"),
        (["dump", "trace.json", "--size", "rows=-3"], "'-3' is not a size"),
        (["dump", "trace.json", "--size", "rows="], "'' is not a size"),
        (["dump", "trace.json", "--size", "rows=1,2"], "only `solder compile`"),
        (["dump", "trace.json", "--options", "fuse=off"], "unknown option 'fuse'"),
        (["dump", "trace.json", "--arch=sm_80", "--device=cpu"], "excludes"),
        (["compile", "trace.json", "-o", "p"], "add --size rows=N"),
        (["compile", "trace.json", "-o", "p", "-s", "rows=9..2"], "is empty"),
        (["compile", "trace.json", "-o", "p", "-s", "rows=1..99999999999"], "list fewer"),
        (["compile", "trace.json", "-o", "no/p", "-s", "rows=1"], "cannot write no/p"),
    ],
)
def test_names_what_is_wrong(solder, arguments, message):
    solder.softmax(["rows", 8])
    assert message in solder.refusal(*arguments)


def chain_from(solder, *origins):
    """A trace of one kernel, with an op for each (name, source)."""
    names = ["x"] + [name for name, _ in origins]
    ops = [
        (name, "sin", [earlier], {"source": source} if source else {})
        for earlier, (name, source) in zip(names, origins, strict=False)
    ]
    return solder.trace([("x", "f32", [8])], ops)


LAYER = [
    ("layer3/attention/q", "model.py:13"),
    ("layer3/attention/k", "model.py:12"),
    ("layer3/attention/v", "model.py:12"),
    ("layer3/norm", "norm.py"),
    ("layer3/gate", None),
    ("layer3/mlp", "model.py:20"),
]


def test_says_once_where_a_kernels_ops_were_written(solder):
    trace = chain_from(solder, *LAYER)
    text = solder("explain", trace)
    assert "  names      layer3/{attention/q, attention/k, attention/v, norm, gate, mlp}\n" in text
    assert re.findall(r"source +(.*)", text) == ["model.py:12-13, 20", "norm.py"]
    apart = solder("explain", trace, "--options", "fusion=off")
    assert re.findall(r"names +(.*)", apart) == [name for name, _ in LAYER]
    assert re.findall(r"source +(.*)", apart) == [source for _, source in LAYER if source]
    graph = solder("explain", trace, "--format=dot")
    assert r"\nmodel.py:12-13, 20\nnorm.py\n" in graph
    assert graph.count("attention/q") == 1
    assert "at model.py:12-13, 20; norm.py" in solder("bench", trace, "--seconds=0")


def test_long_lists_of_places_are_cut_short(solder):
    lines = [(f"a{i}", f"main.py:{2 * i + 1}") for i in range(15)]
    files = [(f"b{i}", f"f{i}.py:1") for i in range(9)]
    text = solder("explain", chain_from(solder, *lines, *files))
    assert "a6, a7 and 16 more\n" in text
    assert "21, 23 and 3 more\n" in text
    assert "f4.py:1\n  source     and 4 more files\n" in text


def test_odd_names_and_paths_stay_text(solder):
    name, file = 'a"\\\n  ends       b\x1b', 'C:\\d "é"\n.py'
    trace = chain_from(solder, (name, f"{file}:7"))
    text = solder("explain", trace)
    assert 'names      a"\\\\x0a  ends       b\\x1b\n' in text
    assert 'source     C:\\d "é"\\x0a.py:7\n' in text
    assert r"C:\\d \"é\"\\x0a.py:7" in solder("explain", trace, "--format=dot")
    [kernel] = json.loads(solder("explain", trace, "--format=json"))["kernels"]
    assert kernel["origins"] == [{"name": name, "scope": None, "file": file, "line": 7}]


def test_explains_as_json(solder):
    arguments = ["explain", solder.softmax(["rows", 1000]), "-s", "rows=2000"]
    arguments += ["--options", "fusion=off"]
    text, whole = solder(*arguments), json.loads(solder(*arguments, "--format=json"))
    kernels = whole["kernels"]
    assert (whole["device"], whole["sizes"]) == (None, {"rows": 2000})
    assert whole["temporary_bytes"] == 2 * 8_000_000 + 2 * 8000
    assert whole["bytes_written"] == sum(kernel["bytes_written"] for kernel in kernels)
    assert [kernel["ops"] for kernel in kernels] == [
        ["max"],
        ["subtract"],
        ["exp"],
        ["sum"],
        ["divide"],
    ]
    assert kernels[0]["origins"] == [{"name": "top", "scope": None, "file": None, "line": None}]
    assert [kernel["schedule"] for kernel in kernels] == re.findall(r"schedule +(.*)", text)
    grids = [(str(kernel["blocks"]), str(kernel["threads"])) for kernel in kernels]
    assert grids == re.findall(r"(\d+) blocks of (\d+) threads", text)
    manual = (Path(__file__).parents[2] / "docs" / "tools.md").read_text()
    assert [key for key in [*whole, *kernels[0]] if f"`{key}`" not in manual] == []


def test_a_cached_plan_is_explained_at_the_present_sizes(solder):
    trace = solder.softmax(["rows", 1000])
    for rows in (2, 3):
        text = solder("explain", trace, "-d", "cpu", "-s", f"rows={rows}000")
        assert f"reads {4 * rows} MB, writes {4 * rows} MB" in text


@pytest.mark.parametrize("dtype", ["bf16", "f32", "f64"])
def test_four_products_take_tiles_only_where_they_fit(solder, dtype):
    inputs = [(f"{side}{i}", dtype, [1024, 1024]) for i in range(4) for side in "xw"]
    ops = [(f"p{i}", "matmul", [f"x{i}", f"w{i}"], {}) for i in range(4)]
    ops += [("a", "add", ["p0", "p1"], {}), ("b", "add", ["p2", "p3"], {})]
    trace = solder.trace(inputs, [*ops, ("y", "add", ["a", "b"], {})])
    assert "cores:tiles" in solder("explain", trace, "--arch=sm_90")
    assert "cores:tiles" not in solder("explain", trace, "--arch=sm_86")


def test_tf32_has_a_tuning_key_of_its_own(solder):
    inputs = [(name, "f32", [1024, 1024]) for name in "xw"]
    trace = solder.trace(inputs, [("y", "matmul", ["x", "w"], {})])
    assert "x1024 tf32:1\n" in solder("explain", trace, "--arch=sm_90", "--options=tf32=on")
    assert "x1024\n" in solder("explain", trace, "--arch=sm_90")
