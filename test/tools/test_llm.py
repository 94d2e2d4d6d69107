"""`example-llm`, against transformers."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

PROMPT = [1, 17, 5, 90, 33, 5, 61]
TINY = {
    "vocab_size": 101,
    "hidden_size": 32,
    "intermediate_size": 56,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}


def start(folder: Path, *options: object, prompt: list[int] = PROMPT) -> Any:
    tokens = ",".join(map(str, prompt))
    command = [os.environ["SOLDER_LLM"], folder, "--tokens", tokens, *map(str, options)]
    return subprocess.run(command, capture_output=True, text=True)


def generate(folder: Path, device: str, *options: object, prompt: list[int] = PROMPT) -> list[int]:
    result = start(folder, "--device", device, *options, prompt=prompt)
    assert result.returncode == 0, result.stderr
    assert "a token: " in result.stderr
    return [int(token) for token in result.stdout.splitlines()[-1].split(",")]


def save(folder: Path, kind: str = "llama", shard_size: str = "1GB", **settings: Any) -> None:
    """A random model, whose weights are large enough that each of them sways the tokens."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **TINY | settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for name, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, mean=1 if "norm" in name else 0, std=0.3)
    model.bfloat16().save_pretrained(folder, max_shard_size=shard_size)


def edit_config(folder: Path, **changes: Any) -> None:
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def logits_before(folder: Path, tokens: list[int], prompt: list[int] = PROMPT) -> Any:
    """What transformers makes of the text before each of the new tokens."""
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        return model(torch.tensor([prompt + tokens[:-1]])).logits[0, len(prompt) - 1 :]


def check_greedy(folder: Path, device: str, prompt: list[int] = PROMPT) -> None:
    tokens = generate(folder, device, "--generate", 20, "--dtype", "f32", prompt=prompt)
    assert len(tokens) == 20
    assert tokens == logits_before(folder, tokens, prompt).argmax(-1).tolist()


@pytest.fixture(params=["cpu", "cuda-sim", "cuda"])
def device(request: pytest.FixtureRequest) -> str:
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return str(request.param)


def test_grouped_heads_and_untied_embeddings(tmp_path: Path, device: str) -> None:
    save(tmp_path)
    check_greedy(tmp_path, device)
    check_greedy(tmp_path, device, prompt=[3])


def test_llama3_in_shards_with_both_spellings(tmp_path: Path, device: str) -> None:
    save(
        tmp_path,
        shard_size="20KB",
        tie_word_embeddings=True,
        head_dim=16,
        rope_parameters=dict(LLAMA3_ROPE),
    )
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    check_greedy(tmp_path, device)
    scaling = dict(LLAMA3_ROPE)
    theta = scaling.pop("rope_theta")
    edit_config(tmp_path, rope_parameters=None, rope_theta=theta, rope_scaling=scaling)
    check_greedy(tmp_path, device)


@pytest.mark.parametrize(
    "settings",
    [
        {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 4},
        {"kind": "qwen2", "num_key_value_heads": 1},
        {"kind": "mistral"},
    ],
    ids=["biases", "qwen2", "mistral"],
)
def test_relatives(tmp_path: Path, settings: dict[str, Any]) -> None:
    save(tmp_path, **settings)
    check_greedy(tmp_path, "cpu")


def test_bf16_picks_a_token_near_the_best(tmp_path: Path, device: str) -> None:
    save(tmp_path)
    tokens = generate(tmp_path, device, "--dtype", "bf16")
    logits = logits_before(tmp_path, tokens)
    assert (logits.amax(-1) - logits[range(len(tokens)), tokens]).max() < 0.2


def test_top_p_draws_from_the_likeliest_tokens(tmp_path: Path, device: str) -> None:
    save(tmp_path)
    options = "--dtype", "f32", "--generate", 40, "--top-p", 0.6, "--seed"
    tokens = generate(tmp_path, device, *options, 1)
    chances = logits_before(tmp_path, tokens).softmax(-1)
    chosen = chances[range(len(tokens)), tokens]
    likelier = (chances * (chances > chosen[:, None])).sum(-1)
    assert 0.4 < likelier.max() < 0.6001
    assert likelier.min() == 0
    assert generate(tmp_path, device, *options, 1) == tokens
    assert generate(tmp_path, device, *options, 2) != tokens


def test_random_weights_need_only_the_config(tmp_path: Path, device: str) -> None:
    transformers.LlamaConfig(**TINY).save_pretrained(tmp_path)
    assert "has no .safetensors file" in start(tmp_path, "--device", device).stderr
    tokens = generate(tmp_path, device, "--random-weights", "--generate", 5)
    assert len(tokens) == 5
    assert all(0 <= token < TINY["vocab_size"] for token in tokens)


def test_refusals_name_the_cause(tmp_path: Path) -> None:
    save(tmp_path)
    original = (tmp_path / "config.json").read_text()
    for changes, message in [
        ({"model_type": "gpt2"}, 'model_type of "gpt2" is not supported'),
        ({"hidden_act": "gelu"}, "hidden_act"),
        ({"rope_scaling": {"type": "linear", "factor": 2.0}}, 'rope_type of "linear"'),
        ({"sliding_window": 4}, "sliding_window"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"num_hidden_layers": 3}, "lacks model.layers.2.input_layernorm.weight"),
        ({"intermediate_size": 64}, "gate_proj.weight doesn't have the config's shape"),
        ({"vocab_size": 50}, "there is no token 90"),
    ]:
        (tmp_path / "config.json").write_text(original)
        edit_config(tmp_path, **changes)
        result = start(tmp_path, "--device", "cpu")
        assert result.returncode == 1
        assert message in result.stderr


def test_smollm2() -> None:
    from huggingface_hub import snapshot_download

    wanted = ["config.json", "*.safetensors", "tokenizer*"]
    folder = Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=wanted))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    check_greedy(folder, "cpu", tokenizer.encode("The tallest mountain on Earth is"))
