""".safetensors and .npy files, against the libraries that define them."""

import json
import struct
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import solder

safetensors = pytest.importorskip("safetensors")

from safetensors.numpy import load_file, save_file  # noqa: E402

ARRAYS = {
    "matrix": np.arange(6, dtype=np.float16).reshape(2, 3),
    "flags": np.array([True, False, True]),
    "größe": np.array(-(2**40)),
    "empty": np.zeros((0, 4), np.float32),
}


def assert_same(tensors: dict[str, Any], arrays: dict[str, Any]) -> None:
    assert tensors.keys() == arrays.keys()
    for name, array in arrays.items():
        assert_array_equal(np.asarray(tensors[name]), array, strict=True)


def write_index(folder: Path, places: dict[str, Any]) -> None:
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))


def test_safetensors_go_both_ways(tmp_path: Path, any_device: str) -> None:
    save_file(ARRAYS, tmp_path / "theirs.safetensors")
    tensors = solder.load_safetensors(tmp_path, any_device)
    assert_same(tensors, ARRAYS)
    assert tensors["matrix"].device.startswith(any_device)

    path = tmp_path / "ours.safetensors"
    solder.save_safetensors(path, tensors | {"turned": ARRAYS["matrix"].T}, {"format": "pt"})
    assert_same(load_file(path), ARRAYS | {"turned": ARRAYS["matrix"].T})
    assert safetensors.safe_open(path, "numpy").metadata() == {"format": "pt"}
    with pytest.raises(solder.Error, match=r"several \.safetensors files"):
        solder.load_safetensors(tmp_path)


def test_a_mapping_is_exported_read_only(tmp_path: Path) -> None:
    save_file(ARRAYS, tmp_path / "x.safetensors")
    assert not np.from_dlpack(solder.load_safetensors(tmp_path, "cpu")["matrix"]).flags.writeable


def test_unaligned_data(tmp_path: Path, any_device: str) -> None:
    entries = {
        "byte": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
        "x": {"dtype": "F64", "shape": [2], "data_offsets": [1, 17]},
    }
    header = json.dumps(entries).encode().ljust(256)
    data = struct.pack("<Bdd", 7, 1.5, -2)
    (tmp_path / "x.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + data)
    tensors = solder.load_safetensors(tmp_path, any_device)
    assert (tensors["x"] * tensors["byte"]).tolist() == [10.5, -14]


def test_shards(tmp_path: Path) -> None:
    first, second = np.arange(3), np.ones(2)
    save_file({"a": first, "b": first}, tmp_path / "1.safetensors")
    save_file({"b": second}, tmp_path / "2.safetensors")
    write_index(tmp_path, {"a": "1.safetensors", "b": "2.safetensors"})
    for path in (tmp_path, tmp_path / "model.safetensors.index.json"):
        assert_same(solder.load_safetensors(path, "cpu"), {"a": first, "b": second})
    write_index(tmp_path, {"a": "2.safetensors"})
    with pytest.raises(solder.Error, match="lacks the tensor 'a'"):
        solder.load_safetensors(tmp_path)
    write_index(tmp_path, {"a": "3.safetensors"})
    with pytest.raises(solder.Error, match=r"3\.safetensors: No such file"):
        solder.load_safetensors(tmp_path)


def test_transformers_reads_saved_shards(tmp_path: Path) -> None:
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 9, "hidden_size": 8, "intermediate_size": 64, "num_attention_heads": 2}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(num_hidden_layers=1, **sizes))
    model.config.save_pretrained(tmp_path)
    arrays = {name: weight.numpy() for name, weight in model.state_dict().items()}
    index = tmp_path / "model.safetensors.index.json"
    solder.save_safetensors(index, arrays, {"format": "pt"}, shard_bytes=1000)
    shards = [load_file(path).values() for path in tmp_path.glob("model-*-of-*.safetensors")]
    assert max(sum(x.nbytes for x in shard) for shard in shards if len(shard) > 1) <= 1000

    # The last tensor fails, after the other shards have been written.
    spoiled = {name: -array for name, array in arrays.items()}
    spoiled["model.norm.weight"] = solder.asarray([1.0], device="cpu")[solder.arange(8)]
    with pytest.raises(solder.Error, match="out of range"):
        solder.save_safetensors(index, spoiled, shard_bytes=1000)
    assert not list(tmp_path.glob("*.tmp"))
    assert_same(solder.load_safetensors(tmp_path, "cpu"), arrays)
    assert_same(transformers.LlamaForCausalLM.from_pretrained(tmp_path).state_dict(), arrays)


def test_a_shard_must_lie_in_the_folder(tmp_path: Path) -> None:
    outside, folder = tmp_path / "x.safetensors", tmp_path / "model"
    save_file(ARRAYS, outside)
    (folder / "sub").mkdir(parents=True)
    for shard in (str(outside), "../x.safetensors", "sub/../../x.safetensors", "", 3):
        write_index(folder, {"matrix": shard})
        with pytest.raises(solder.Error, match="not a file in the index's folder"):
            solder.load_safetensors(folder)


@pytest.mark.parametrize(
    ("kept", "message"), [(0, "not a .safetensors"), (20, "header claims"), (-1, "truncated")]
)
def test_a_truncated_file_is_named(tmp_path: Path, kept: int, message: str) -> None:
    path = tmp_path / "x.safetensors"
    save_file(ARRAYS, path)
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(solder.Error, match=f"x.safetensors: .*{message}"):
        solder.load_safetensors(path)


@pytest.mark.parametrize(("dtype", "order"), [("<f4", "C"), (">i2", "C"), ("<f8", "F"), ("?", "F")])
def test_npy_goes_both_ways(tmp_path: Path, dtype: str, order: Any, any_device: str) -> None:
    array = np.arange(24).reshape(2, 3, 4).astype(dtype, order)
    np.save(tmp_path / "theirs.npy", array)
    solder.save_npy(tmp_path / "ours.npy", solder.load_npy(tmp_path / "theirs.npy", any_device))
    native = array.astype(array.dtype.newbyteorder("="))
    assert_array_equal(np.load(tmp_path / "ours.npy"), native, strict=True)
