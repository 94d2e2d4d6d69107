"""Whole models under torch.compile, against eager PyTorch."""

import copy

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
torchvision = pytest.importorskip("torchvision")

import solder.torch  # noqa: E402


def language_model(model_class, config, device):
    batch, length = (2, 128) if device == "cuda" else (2, 12)
    tokens = torch.randint(config.vocab_size, (batch, length), device=device)
    mask = torch.ones_like(tokens)
    mask[0, -3:] = 0
    config.use_cache = False

    def step(model):
        output = model(input_ids=tokens, attention_mask=mask, labels=tokens)
        return output.logits, output.loss

    return model_class(config), step


def small_unless_on_gpu(device, **gpu_sizes):
    if device == "cuda":
        return gpu_sizes
    sizes = {"hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2}
    return {
        "vocab_size": 101,
        "bos_token_id": 1,
        "eos_token_id": 2,
        "intermediate_size": 64,
        **sizes,
    }


def gpt2(device):
    config = transformers.GPT2Config(**small_unless_on_gpu(device))
    return language_model(transformers.GPT2LMHeadModel, config, device)


def bert(device):
    config = transformers.BertConfig(**small_unless_on_gpu(device))
    return language_model(transformers.BertForMaskedLM, config, device)


def llama(device):
    sizes = {"hidden_size": 1024, "num_attention_heads": 8, "num_hidden_layers": 4}
    sizes = small_unless_on_gpu(device, intermediate_size=2816, **sizes)
    config = transformers.LlamaConfig(num_key_value_heads=2, **sizes)
    return language_model(transformers.LlamaForCausalLM, config, device)


def resnet18(device):
    batch, side = (8, 224) if device == "cuda" else (4, 64)
    # In f32, rounding flips a few of the ReLUs, and then no two implementations' gradients agree.
    images = torch.randn(batch, 3, side, side, device=device, dtype=torch.float64)
    labels = torch.randint(1000, (batch,), device=device)

    def step(model):
        logits = model(images)
        return logits, torch.nn.functional.cross_entropy(logits, labels)

    return torchvision.models.resnet18().double(), step


MODELS = [gpt2, bert, llama, resnet18]


def assert_near(actual, expected, name, floor=0.0):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), name
    error = (actual - expected).abs().max().item()
    assert error <= 1e-4 * expected.abs().max().item() + floor, name


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()
    solder.torch.report(clear=True)


def check_report():
    report = solder.torch.report()
    print(report, f"coverage: {report.coverage:.1%}", sep="\n")
    assert report.coverage >= 0.9
    assert "refused" not in str(report)


@pytest.mark.parametrize("make", MODELS)
def test_inference(make, device):
    model, step = make(device)
    model.to(device).eval()
    with torch.no_grad():
        results = step(torch.compile(model, backend=solder.torch.backend))
        for actual, expected in zip(results, step(model), strict=True):
            assert_near(actual, expected, "outputs")
            assert actual.stride() == expected.stride()
    check_report()


@pytest.mark.parametrize("make", MODELS)
def test_training(make, device):
    eager, step = make(device)
    eager.to(device).train()
    ours = copy.deepcopy(eager)

    results = []
    for model in (torch.compile(ours, backend=solder.torch.backend), eager):
        torch.manual_seed(1)  # Dropout draws the same numbers under Solder.
        logits, loss = step(model)
        loss.backward()
        results.append((logits, loss))

    for actual, expected in zip(*results, strict=True):
        assert_near(actual, expected, "outputs")
    # Some gradients are zero but for rounding, such as that of the bias of attention's keys.
    floor = 1e-7 * max(parameter.grad.abs().max().item() for parameter in eager.parameters())
    for name, parameter in ours.named_parameters():
        assert_near(parameter.grad, eager.get_parameter(name).grad, name, floor)
    for name, buffer in ours.named_buffers():
        assert_near(buffer, eager.get_buffer(name), name)
    check_report()
