"""Published models, with their own code and weights, give eager's outputs with nothing left to eager."""

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
from torch import nn, randn
from torch.utils._pytree import tree_leaves

from torch_backend import compiled, fresh_dynamo, programs  # noqa: F401

pytestmark = pytest.mark.full

# Of the largest magnitude in each output.
TOLERANCE = 1e-4


def pretrained(kind, name):
    return getattr(transformers, kind).from_pretrained(name)


def tokens(name, *texts):
    return dict(
        transformers.AutoTokenizer.from_pretrained(name)(list(texts), padding=len(texts) > 1, return_tensors="pt")
    )


def minilm():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    return pretrained("AutoModel", name), tokens(name, "A compiler searches for its kernels.", "Padded.")


def gpt2():
    name = "openai-community/gpt2"
    return pretrained("AutoModelForCausalLM", name), tokens(name, "The capital of France is the city of")


def t5():
    name = "google-t5/t5-small"
    inputs = tokens(name, "translate English to German: The house is small.")
    return pretrained("AutoModelForSeq2SeqLM", name), {**inputs, "decoder_input_ids": torch.tensor([[0, 644, 4598]])}


def vit():
    model = pretrained("AutoModelForImageClassification", "google/vit-base-patch16-224")
    return model, {"pixel_values": randn(1, 3, 224, 224)}


def resnet():
    return pretrained("AutoModelForImageClassification", "microsoft/resnet-50"), {"pixel_values": randn(1, 3, 64, 64)}


def whisper():
    inputs = {"input_features": randn(1, 80, 3000) / 2, "decoder_input_ids": torch.tensor([[50258, 50259, 50359]])}
    return pretrained("AutoModelForSpeechSeq2Seq", "openai/whisper-tiny"), inputs


def lstm():
    return nn.LSTM(16, 32, num_layers=2, bidirectional=True, batch_first=True), {"input": randn(2, 6, 16)}


def unet():
    model = pytest.importorskip("diffusers").UNet2DModel(
        block_out_channels=(16, 32),
        down_block_types=("DownBlock2D", "AttnDownBlock2D"),
        up_block_types=("AttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        norm_num_groups=8,
    )
    return model, {"sample": randn(1, 3, 16, 16), "timestep": torch.tensor([10])}


def tensors(output):
    """With the keys and values of a cache."""
    if isinstance(output, torch.Tensor):
        return [output]
    if isinstance(output, transformers.Cache):
        return [leaf for layer in output for leaf in tree_leaves(layer) if isinstance(leaf, torch.Tensor)]
    return [tensor for part in (output.values() if isinstance(output, dict) else output) for tensor in tensors(part)]


CASES = [(build, "cpu") for build in (minilm, gpt2, t5, vit, resnet, whisper, lstm, unet)]
CASES += [(build, "vulkan") for build in (minilm, t5, lstm, unet)]


@pytest.mark.parametrize(("build", "device"), CASES)
def test_model(build, device, programs):
    model, inputs = build()
    model.eval()
    expected, got = tensors(model(**inputs)), tensors(compiled(model, device=device)(**inputs))
    errors = [((a - b).abs().max() / b.abs().max()).item() for a, b in zip(got, expected, strict=True)]
    print(f"{len(errors)} outputs, worst error {max(errors):.1e}, {programs[0].report['kernels']} kernels")
    assert [(a.shape, a.dtype) for a in got] == [(b.shape, b.dtype) for b in expected]
    assert all(error < TOLERANCE for error in errors), errors
    [program] = programs
    assert len(program.inputs) <= len(inputs), "the weights are packed"
