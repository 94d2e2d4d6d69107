"""Files that are large, damaged or unwritable."""

import json
import struct

import pytest

MIB = 1 << 20


@pytest.fixture
def trace(solder):
    return solder.trace([("x", "u8", [3])], [("y", "add", ["x", 1], {})])


def test_only_the_wanted_part_of_a_checkpoint_is_read(solder, trace):
    unused = 4096 * MIB
    header = {
        "unused": {"dtype": "U8", "shape": [unused], "data_offsets": [0, unused]},
        "x": {"dtype": "U8", "shape": [3], "data_offsets": [unused, unused + 3]},
    }
    text = json.dumps(header).encode()
    with open("model.safetensors", "wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.seek(unused, 1)
        file.write(bytes([4, 5, 6]))
    solder.heap_limit = 512 * MIB
    assert "[5, 6, 7]" in solder("run", trace, "-d", "cpu", "-i", "model.safetensors")


def test_8_bit_floats_go_through_safetensors_and_not_through_npy(solder):
    narrow = solder.trace([("x", "f32", [2])], [("q", "astype", ["x"], {"dtype": "f8e4m3"})])
    assert "can't hold f8e4m3" in solder.refusal("run", narrow, "-i", "x=-300", "-o", "q.npy")
    solder("run", narrow, "-i", "x=-300", "-o", "q.safetensors")
    assert b'"F8_E4M3"' in (solder.folder / "q.safetensors").read_bytes()
    wide = solder.trace([("q", "f8e4m3", [2])], [("y", "astype", ["q"], {"dtype": "f32"})])
    assert "[-288, -288]" in solder("run", wide, "-i", "q.safetensors")


def test_a_trace_past_the_limit_is_not_read(solder):
    with open("huge.json", "wb") as file:
        file.truncate(257 * MIB)
    solder.heap_limit = 128 * MIB
    assert "limit of 256 MiB" in solder.refusal("explain", "huge.json")


def test_an_endless_trace_is_refused_at_the_limit(solder):
    assert "limit of 256 MiB" in solder.refusal("explain", "/dev/zero")


def test_a_list_past_the_limit_is_refused(solder):
    (solder.folder / "long.json").write_text('{"ops": [' + "0," * 2_000_000 + "0]}")
    assert "longer than the limit" in solder.refusal("explain", "long.json")


@pytest.mark.parametrize("kind", ["trace", "safetensors"])
def test_json_that_exhausts_the_memory_is_an_error(solder, trace, kind):
    row = "[" + "{}," * 1000 + "0]"
    text = ('{"comment": [' + ",".join([row] * 4000) + "]}").encode()
    solder.heap_limit = 128 * MIB
    if kind == "trace":
        (solder.folder / trace).write_bytes(text)
    (solder.folder / "x.safetensors").write_bytes(struct.pack("<Q", len(text)) + text)
    assert "out of memory" in solder.refusal("run", trace, "-d", "cpu", "-i", "x.safetensors")


def test_a_cache_that_cannot_be_written_only_costs_time(solder, trace):
    (solder.folder / "cache").write_text("a file in the folder's place")
    assert "[2, 2, 2]" in solder("run", trace, "-d", "cuda-sim", "-i", "x=1", "--options", "tune")


@pytest.mark.parametrize("options", ["", "tune"])
@pytest.mark.parametrize("damage", ["schedule", "nesting", "truncation", "size"])
def test_a_damaged_tuning_file_only_costs_time(solder, trace, damage, options):
    command = "run", trace, "-d", "cuda-sim", "-i", "x=1", "--options"
    solder(*command, "tune,disk_cache=off")
    [path] = (solder.folder / "cache" / "tuning").iterdir()
    [key] = json.loads(path.read_text())["winners"]
    if damage == "schedule":
        path.write_text(json.dumps({"version": 1, "winners": {key: {"schedule": "lanes:9"}}}))
    elif damage == "nesting":
        path.write_text('{"winners": ' + "[" * 500_000 + "]" * 500_000 + ', "version": 1}')
    else:
        with path.open("r+b") as file:
            file.truncate(20 if damage == "truncation" else 4096 * MIB)
    solder.heap_limit = 2048 * MIB
    assert "[2, 2, 2]" in solder(*command, options)


def test_a_cache_entry_of_absurd_size_is_replaced(solder, trace):
    command = "run", trace, "-d", "cpu", "-i", "x=1"
    solder(*command)
    [path] = solder.folder.glob("cache/plans/*/*.entry")
    with path.open("r+b") as file:
        file.truncate(4096 * MIB)
    solder.heap_limit = 512 * MIB
    assert "[2, 2, 2]" in solder(*command)
    assert path.stat().st_size < MIB
